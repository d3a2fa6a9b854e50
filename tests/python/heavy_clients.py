"""Clients that are too large to install for every run: `make test-clients`."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import wire
from conftest import NESO, ROOT, serve, write_files

KSERVE = """
import asyncio, json, sys
import numpy as np
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig

def request(model, array, datatype, binary):
    tensor = InferInput("INPUT0", list(array.shape), datatype)
    tensor.set_data_from_numpy(array, binary_data=binary)
    return InferRequest(model, [tensor], request_id="7")

async def main(url, address):
    web, rpc, seen = InferenceRESTClient(RESTConfig(protocol="v2")), InferenceGRPCClient(address), {}
    seen["http health"] = [await web.is_server_live(url), await web.is_server_ready(url), await web.is_model_ready(url, "fp32")]
    seen["grpc health"] = [await rpc.is_server_live(), await rpc.is_server_ready(), await rpc.is_model_ready("fp32")]
    for binary in (False, True):
        replies = [
            await web.infer(url, request("fp32", np.array([1.5, 2], "f4"), "FP32", binary), model_name="fp32"),
            await rpc.infer(request("fp32", np.array([1.5, 2], "f4"), "FP32", binary)),
        ]
        seen[f"binary {binary}"] = [(reply.id, reply.outputs[0].as_numpy().tolist()) for reply in replies]
    print(json.dumps(seen))

asyncio.run(main(*sys.argv[1:]))
"""

ULTRALYTICS = """
import json, sys
from ultralytics import YOLO
from ultralytics.utils import ASSETS

def detect(model):
    result = YOLO(model, task="detect")(ASSETS / "bus.jpg", verbose=False)[0]
    return [(result.names[int(row[5])], row[:5]) for row in result.boxes.data.tolist()]

print(json.dumps([detect(model) for model in sys.argv[1:]]))
"""


def run(environment, script, *args, **variables):
    command = [ROOT / ".deps" / environment / "bin/python", "-c", script, *args]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_kserve(tmp_path):
    with serve(write_files(tmp_path, {"fp32/config.pbtxt": wire.identity(), "fp32/1/.keep": ""})) as server:
        seen = run("kserve", KSERVE, f"http://{server.http}", server.grpc)
    assert seen["http health"] == seen["grpc health"] == [True] * 3
    assert seen["binary False"] == seen["binary True"] == [["7", [1.5, 2]]] * 2


@pytest.mark.skipif("NESO_TESTDATA" not in os.environ, reason="NESO_TESTDATA is not set")
def test_ultralytics_finds_what_it_finds_with_the_file(tmp_path):
    weights, repository = Path(os.environ["NESO_TESTDATA"], "yolo11n/yolo11n.onnx"), tmp_path / "models"
    subprocess.run([NESO[0], "add", weights, "--model-repository", repository], check=True)
    with serve(repository) as server:
        urls = f"http://{server.http}/yolov11", f"grpc://{server.grpc}/yolov11"
        local, *served = run("ultralytics", ULTRALYTICS, weights, *urls, YOLO_OFFLINE="true", YOLO_CONFIG_DIR=str(tmp_path))
    assert {"bus", "person"} <= {label for label, _ in local}
    for boxes in served:
        assert [label for label, _ in boxes] == [label for label, _ in local]
        assert [box for _, box in boxes] == [pytest.approx(box, abs=2) for _, box in local]  # the server may use bfloat16
