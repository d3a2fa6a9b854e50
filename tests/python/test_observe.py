"""Metrics and settings beside the real Triton's, and the trace file."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tritonclient.grpc
import tritonclient.http
from conftest import NESO, TRITON, serve, write_files
from observed import fetch, identity, infer

CHANGES = [
    ("/v2/trace/setting", None),
    ("/v2/models/echo/trace/setting", {"trace_rate": "7", "trace_level": ["TIMESTAMPS"]}),
    ("/v2/trace/setting", {"trace_count": "5", "trace_rate": "3"}),
    ("/v2/models/echo/trace/setting", None),
    ("/v2/models/echo/trace/setting", {"trace_rate": None}),
    ("/v2/trace/setting", {"trace_rate": None}),
    ("/v2/trace/setting", {"trace_rate": "many"}),
    ("/v2/trace/setting", {"trace_count": "-2"}),
    ("/v2/trace/setting", {"trace_file": "other"}),
    ("/v2/trace/setting", {"trace_level": ["OFF", "TENSORS"]}),
    ("/v2/logging", {"log_warning": False, "log_format": "ISO8601"}),
    ("/v2/logging", {"log_file": "other"}),
    ("/v2/logging", None),
]


def observe(program, root):
    repository, trace = write_files(root / "models", identity("echo", 'metric_tags { key: "team" value: "a" }')), root / "trace"
    settings = [f"triton,file={trace}", "rate=1", "level=TIMESTAMPS", "level=TENSORS"]
    flags = ["--metrics-config=summary_latencies=true", *(f"--trace-config={s}" for s in settings)]
    with serve(repository, *flags, *(f"--{p}-address=127.0.0.1" for p in ("http", "grpc", "metrics")), program=program) as server:
        assert infer(server, "echo", 3)["id"] == "r"
        assert infer(server, "echo", 9) == 400
        deadline = time.monotonic() + 30
        while not re.search(r"nv_inference_exec_count.* 1\n", text := fetch(server.metrics, "/metrics")[1]):
            assert time.monotonic() < deadline  # Triton counts after it replies
            time.sleep(0.02)
        replies = [fetch(server.http, *change) for change in CHANGES]
    lines = re.findall(r"^(nv_\w+)(?:\{(.*)\})? (\S+)$", text, re.MULTILINE)
    return {
        "types": set(re.findall(r"# TYPE (nv_.*)", text)),
        "metrics": {(name, frozenset(labels.split(","))): value for name, labels, value in lines},
        "settings": [json.loads(body.replace(str(trace), "FILE")) if status == 200 else "refused" for status, body in replies],
    }


def test_we_report_what_triton_does(tmp_path):
    with ThreadPoolExecutor() as pool:
        ours, theirs = pool.map(observe, (NESO, TRITON), (tmp_path / "neso", tmp_path / "triton"))
    assert len(theirs["types"]) > 15 and theirs["types"] <= ours["types"]
    assert theirs["metrics"].keys() <= ours["metrics"].keys()
    for key, value in theirs["metrics"].items():
        if key[0].endswith(("_count", "_success", "_failure")):
            assert ours["metrics"][key] == value, key
    assert ours["settings"] == theirs["settings"]
    trace = [entry for entry in json.loads((tmp_path / "neso/trace").read_text()) if entry["id"] == 1]
    assert {"id": 1, "model_name": "echo", "model_version": 1, "request_id": "r"} in trace
    at = {t["name"]: t["ns"] for entry in trace for t in entry.get("timestamps", [])}
    assert at["REQUEST_START"] <= at["QUEUE_START"] <= at["COMPUTE_START"] <= at["COMPUTE_END"] <= at["REQUEST_END"]
    tensor = {"name": "INPUT0", "dtype": "FP32", "shape": "3,2", "data": "0.0,1.0,2.0,3.0,4.0,5.0"}
    assert {"id": 1, "activity": "TENSOR_QUEUE_INPUT", "tensor": tensor} in trace
    assert {"id": 1, "activity": "TENSOR_BACKEND_OUTPUT", "tensor": tensor | {"name": "OUTPUT0"}} in trace


def test_both_transports_name_the_caller_and_its_trace(tmp_path):
    trace_id = "0af7651916cd43dd8448eb211c80319c"
    with serve(write_files(tmp_path / "models", identity("echo")), f"--access-log={tmp_path}/access") as server:
        for module, address in (tritonclient.http, server.http), (tritonclient.grpc, server.grpc):
            tensor = module.InferInput("INPUT0", [1, 2], "FP32").set_data_from_numpy(np.zeros((1, 2), np.float32))
            with module.InferenceServerClient(address) as client:
                client.infer("echo", [tensor], headers={"traceparent": f"00-{trace_id}-b7ad6b7169203331-01"})
                client.update_log_settings({"log_verbose_level": 1})
    lines = [json.loads(line) for line in (tmp_path / "access").read_text().splitlines()]
    got = [(line["protocol"], line["client"].split(":")[0], line["trace_id"], line["status"]) for line in lines]
    assert got == [(protocol, "127.0.0.1", trace_id, 200) for protocol in ("http", "grpc")]
