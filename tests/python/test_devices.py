"""Pinning on this machine's cores, devices that it lacks, and the runtimes' parameters."""

import json
import os
from pathlib import Path

import pytest
from conftest import serve, write_files
from observed import PORTS, fetch, infer
from onnx import TensorProto
from test_runtimes import onnx_model

CORES = sorted(os.sched_getaffinity(0))[:2]


def negation(name, backend, extra="", shape=("n", 2), **parameters):
    extra += "".join(f' parameters {{ key: "{k}" value {{ string_value: "{v}" }} }}' for k, v in parameters.items())
    config = f'backend: "{backend}" default_model_filename: "model.onnx" max_batch_size: 4 {PORTS} {extra}'
    return {f"{name}/config.pbtxt": config, f"{name}/1/model.onnx": onnx_model("Neg", TensorProto.FLOAT, shape)}


@pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")
def test_each_core_range_gets_a_pinned_worker(tmp_path):
    with serve(write_files(tmp_path, negation("m", "onnxruntime")), *(f"--core-ranges={core}" for core in CORES)) as server:
        assert infer(server, "m")["outputs"][0]["data"] == [0, -1]
        workers = [
            pid for task in Path(f"/proc/{server.process.pid}/task").iterdir() for pid in (task / "children").read_text().split()
        ]
        masks = [{tuple(os.sched_getaffinity(int(thread))) for thread in os.listdir(f"/proc/{pid}/task")} for pid in workers]
        assert sorted(masks, key=min) == [{(core,)} for core in CORES]
        assert os.sched_getaffinity(server.process.pid) == os.sched_getaffinity(0)


WORKING = {
    "padded": negation("padded", "openvino", shape=(4, 2), ENABLE_BATCH_PADDING="YES", NUM_STREAMS="NUMA"),
    "reshaped": negation("reshaped", "openvino", shape=(1, 7), RESHAPE_IO_LAYERS="YES", SKIP_OV_DYNAMIC_BATCHSIZE="YES"),
    "virtual": negation("virtual", "openvino", TARGET_DEVICE="AUTO:CPU", PERFORMANCE_HINT="LATENCY", COMPILATION_NUM_THREADS="1"),
    "shrinking": negation("shrinking", "onnxruntime", **{"memory.enable_memory_arena_shrinkage": "cpu:0", "execution_mode": "1"}),
}
OPENVINO_PROVIDER = 'optimization { execution_accelerators { cpu_execution_accelerator { name: "openvino" } } }'
REFUSED = {
    "asks for NPU.7, but OpenVINO finds only CPU": negation("npu", "openvino", TARGET_DEVICE="NPU.7"),
    "CPU_EXTENSION_PATH": negation("extension", "openvino", CPU_EXTENSION_PATH="layers.so"),
    "onnxruntime-gpu": negation("cuda", "onnxruntime", "instance_group { kind: KIND_GPU }"),
    "the openvino execution provider did not start": negation("provider", "onnxruntime", OPENVINO_PROVIDER),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    files = {name: text for model in (WORKING | REFUSED).values() for name, text in model.items()}
    with serve(write_files(tmp_path_factory.mktemp("models"), files), "--exit-on-error=false") as running:
        yield running


@pytest.mark.parametrize("model", WORKING)
def test_a_parameter_is_honoured(server, model):
    for rows in 1, 3, 4:
        reply = infer(server, model, rows)
        assert isinstance(reply, dict), server.log()
        assert (reply["outputs"][0]["shape"], reply["outputs"][0]["data"]) == ([rows, 2], [-i for i in range(2 * rows)])


@pytest.mark.parametrize("reason", REFUSED)
def test_what_is_absent_fails_the_load(server, reason):
    problems = {p["name"]: p["reason"] for p in json.loads(fetch(server.metrics, "/status.json")[1])["problems"]}
    assert reason in problems[next(iter(REFUSED[reason])).split("/")[0]]
