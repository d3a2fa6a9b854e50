"""The repository's modes, API and shutdown, through the official client."""

import json
import signal
import time

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from conftest import NESO, serve, write_files
from onnx import TensorProto
from test_runtimes import onnx_model
from tritonclient.utils import InferenceServerException

NEGATE = onnx_model("Neg", TensorProto.FLOAT, ["n", 1])
ABSOLUTE = onnx_model("Abs", TensorProto.FLOAT, ["n", 1])
PYTHON = """backend: "python" max_batch_size: 4
    input { name: "INPUT0" data_type: TYPE_FP32 dims: 1 } output { name: "OUTPUT0" data_type: TYPE_FP32 dims: 1 }"""
SCALE = """
import triton_python_backend_utils as pb
from helper import FACTOR

class TritonPythonModel:
    def execute(self, requests):
        return [pb.InferenceResponse([pb.Tensor("OUTPUT0", r.inputs()[0].as_numpy() * FACTOR)]) for r in requests]
"""


def connect(server, protocol="grpc"):
    return getattr(tritonclient, protocol).InferenceServerClient(getattr(server, protocol))


def call(server, model):
    tensor = tritonclient.grpc.InferInput("INPUT0", [1, 1], "FP32").set_data_from_numpy(np.float32([[2]]))
    with connect(server) as client:
        return client.infer(model, [tensor]).as_numpy("OUTPUT0").item()


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_load_override_upload_and_unload(tmp_path, protocol):
    flags = ["--model-control-mode", "explicit", "--allow-model-uploads", "true"]
    with serve(write_files(tmp_path, {"m/1/model.onnx": NEGATE}), *flags) as server, connect(server, protocol) as client:

        def index():
            return (
                client.get_model_repository_index(as_json=True)["models"]
                if protocol == "grpc"
                else client.get_model_repository_index()
            )

        assert index() == [{"name": "m"}]
        client.load_model("m")
        assert index() == [{"name": "m", "version": "1", "state": "READY"}] and call(server, "m") == -2
        with pytest.raises(InferenceServerException, match="failed to load 'm'.*'INPUT0' is TYPE_FP32 in the model"):
            client.load_model("m", config=json.dumps({"input": [{"name": "INPUT0", "data_type": "TYPE_INT8"}]}))
        assert call(server, "m") == -2
        client.load_model("m", config='{"max_batch_size": 9}', files={"file:5/model.onnx": ABSOLUTE})
        assert client.is_model_ready("m", "5") and call(server, "m") == 2
        client.unload_model("m", unload_dependents=True)
        assert not client.is_model_ready("m") and client.is_server_ready()
        until(lambda: index() == [{"name": "m", "version": "5", "state": "UNAVAILABLE", "reason": "unloaded"}])


def test_each_model_imports_its_own_helper(tmp_path):
    for name, factor in ("double", 2), ("triple", 3):
        write_files(tmp_path / name, {"config.pbtxt": PYTHON, "1/model.py": SCALE, "1/helper.py": f"FACTOR = {factor}"})
    with serve(tmp_path) as server:
        assert (call(server, "double"), call(server, "triple")) == (4, 6)


def test_the_server_is_unready_but_serving_during_its_exit_delay(tmp_path):
    flags = ["--exit-delay-secs=600", "--exit-on-error=false", "--strict-readiness=false", "--rate-limit=off", "--id=mine"]
    write_files(tmp_path, {"m/1/model.onnx": NEGATE, "plan/1/model.plan": ""})
    with serve(tmp_path, *flags, program=[*NESO]) as server, connect(server) as client:  # a copy, since it will not exit cleanly
        assert client.is_server_ready() and client.get_server_metadata().name == "mine"
        assert server.log().count("--rate-limit") == 1 and "tensorrt models cannot run here" in server.log()
        server.process.send_signal(signal.SIGTERM)
        until(lambda: not client.is_server_ready())
        assert not client.is_model_ready("m") and call(server, "m") == -2
        server.process.kill()


def test_models_load_on_first_use_and_make_room_for_each_other(tmp_path):
    write_files(tmp_path, {"a/1/model.onnx": NEGATE, "b/1/model.onnx": ABSOLUTE})
    flags = ["--model-control-mode=on-demand", "--model-memory-budget=1MB", "--backend-config=default-max-batch-size=16"]
    with serve(tmp_path, *flags) as server, connect(server) as client:

        def loaded():
            return [m.name for m in client.get_model_repository_index().models if m.state == "READY"]

        assert client.is_model_ready("a") and loaded() == []
        assert call(server, "a") == -2 and loaded() == ["a"]
        assert client.get_model_config("b").config.max_batch_size == 16 and loaded() == ["b"]
