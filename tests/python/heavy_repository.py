"""Slow checks of the repository. scripts/make/repository.mk has a target for each, which installs what it needs."""

import os
import re
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc
from conftest import NESO, ROOT, free_ports, serve, write_files
from test_repository import ABSOLUTE, NEGATE, call, connect, until

DEPS = ROOT / ".deps"
TORCH = DEPS / "ultralytics/bin/python"  # it has PyTorch and ONNX Runtime
RELEASE = [ROOT / "bin/neso", "serve"]


def infer(client, model, arrays, output):
    inputs = [tritonclient.grpc.InferInput(name, a.shape, "INT64").set_data_from_numpy(a) for name, a in arrays.items()]
    return client.infer(model, inputs).as_numpy(output)


ALONE = """
import sys, numpy as np, onnxruntime
session, ids = onnxruntime.InferenceSession(sys.argv[1]), np.load(sys.argv[2])
run = lambda a: session.run(None, {"input_ids": a, "attention_mask": np.ones_like(a), "token_type_ids": np.zeros_like(a)})[0]
np.savez(sys.argv[3], **{key: run(a) for key, a in ids.items()})
"""


@pytest.mark.parametrize("config", [None, "max_batch_size: 16 dynamic_batching { max_queue_delay_microseconds: 20000 }"])
def test_text_model_gives_each_caller_its_own_rows(tmp_path, config):
    weights, random = DEPS / "models/all-MiniLM-L6-v2.onnx", np.random.default_rng(0)
    ids = {str(i): random.integers(1000, 30000, (random.integers(1, 3), random.choice([5, 12, 33]))) for i in range(96)}
    np.savez(tmp_path / "ids.npz", **ids)
    subprocess.run([TORCH, "-c", ALONE, weights, tmp_path / "ids.npz", tmp_path / "alone.npz"], check=True)
    (tmp_path / "text/1").mkdir(parents=True)
    (tmp_path / "text/1/model.onnx").symlink_to(weights)
    write_files(tmp_path, {"text/config.pbtxt": config} if config else {})
    with serve(tmp_path) as server, connect(server) as client, ThreadPoolExecutor(16) as pool:

        def embed(a):
            arrays = {"input_ids": a, "attention_mask": np.ones_like(a), "token_type_ids": np.zeros_like(a)}
            return infer(client, "text", arrays, "last_hidden_state")

        for got, want in zip(pool.map(embed, ids.values()), np.load(tmp_path / "alone.npz").values(), strict=True):
            np.testing.assert_allclose(got, want, atol=1e-4, strict=True)
        assert client.get_inference_statistics("text").model_stats[0].execution_count < len(ids)


def test_memory_levels_off_over_600_loads(tmp_path):
    write_files(tmp_path, {"m/1/model.onnx": NEGATE})
    with serve(tmp_path, "--model-control-mode=explicit", program=RELEASE) as server, connect(server) as client:
        proc, samples = Path(f"/proc/{server.process.pid}"), []
        for _ in range(600):
            client.load_model("m")
            assert call(server, "m") == -2
            client.unload_model("m")
            kilobytes = int(re.search(r"VmRSS:\s*(\d+)", (proc / "status").read_text())[1])
            samples.append((kilobytes, len(os.listdir(proc / "fd"))))
        # The first loads fill the heap up to where the collector holds it.
        (early, early_files), (late, late_files) = np.median(samples[300:400], axis=0), np.median(samples[500:], axis=0)
        print(f"\nresident: {early:.0f} kB at load 350, {late:.0f} kB at load 550")
        assert late < early + 4096 and late_files <= early_files + 1


@pytest.fixture
def s3(tmp_path):
    """SeaweedFS on loopback. The keys and settings are all given, so that no client looks for any."""
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    env = {k: v for k, v in os.environ.items() if not k.startswith("AWS_")} | {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "testsecret",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    command = [
        DEPS / "s3/bin/weed",
        "server",
        f"-dir={tmp_path}",
        "-ip=127.0.0.1",
        "-master.telemetry=false",
        "-s3",
        "-s3.port.iceberg=0",
    ]
    with subprocess.Popen(
        [*command, *(f"-{k}={v}" for k, v in ports.items())], env=env, cwd=tmp_path, stderr=subprocess.DEVNULL
    ) as weed:
        try:
            yield f"127.0.0.1:{ports['s3.port']}", env
        finally:
            weed.kill()


def test_s3_repository_is_polled(s3, tmp_path):
    address, env = s3

    def send(method, path, body=b""):
        sign = [
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "--user",
            "test:testsecret",
            "-H",
            "x-amz-content-sha256: UNSIGNED-PAYLOAD",
        ]
        command = ["curl", "-fs", "--noproxy", "*", "-X", method, *sign, "--data-binary", "@-", f"http://{address}/{path}"]
        return subprocess.run(command, input=body, stdout=subprocess.DEVNULL).returncode == 0

    until(lambda: send("PUT", "bucket"))
    until(lambda: send("PUT", "bucket/team/models/m/1/model.onnx", NEGATE))
    root, copies = f"s3://{address}/bucket/team/models", tmp_path / "copies"
    copies.mkdir()
    env["TMPDIR"] = str(copies)
    with serve(root, "--model-control-mode=poll", "--repository-poll-secs=1", env=env) as server, connect(server) as client:
        assert call(server, "m") == -2
        assert send("PUT", "bucket/team/models/m/2/model.onnx", ABSOLUTE)
        until(lambda: call(server, "m") == 2)
        assert send("DELETE", "bucket/team/models/m/2/model.onnx") and send("DELETE", "bucket/team/models/m/1/model.onnx")
        until(lambda: not client.is_model_ready("m"))
    assert not list(copies.iterdir())
    refused = subprocess.run(
        [NESO[0], "check", root], env=env | {"AWS_SECRET_ACCESS_KEY": "wrong"}, capture_output=True, text=True
    )
    assert refused.returncode == 1 and root in refused.stderr and "403" in refused.stderr


def test_start_up_time(tmp_path):
    write_files(tmp_path, {f"m{i}/1/model.onnx": NEGATE for i in range(4)})
    seconds = []
    for _ in range(9):
        start = time.monotonic()
        with serve(tmp_path, program=RELEASE) as server:
            seconds.append(time.monotonic() - start)
            assert call(server, "m3") == -2
    print(f"\nfour small ONNX models were ready after {statistics.median(seconds):.2f} s (median of 9; the target is 0.5)")
