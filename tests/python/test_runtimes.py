"""The official client against the identity backend and both native runtimes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from conftest import serve, write_files
from onnx import TensorProto, helper
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

TYPES = ["BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64", "FP16", "FP32", "FP64", "BYTES"]
BACKENDS = ["identity", "onnxruntime", "openvino"]
CASES = [(b, t) for b in BACKENDS for t in TYPES if b != "openvino" or t in ("UINT8", "INT32", "INT64", "FP16", "FP32")]


def onnx_model(op, element, shape, inputs=("INPUT0",)):
    node = helper.make_node(op, inputs, ["OUTPUT0"])
    values = [helper.make_tensor_value_info(name, element, shape) for name in ("INPUT0", "OUTPUT0")]
    graph = helper.make_graph([node], "test", values[:1], values[1:])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    files = {}
    for backend, datatype in CASES:
        name, spelt = f"{backend}_{datatype}", "TYPE_" + datatype.replace("BYTES", "STRING")
        element = helper.np_dtype_to_tensor_dtype(np.dtype(triton_to_np_dtype(datatype)))
        files[f"{name}/1/model.onnx"] = onnx_model("Identity", element, ["a", "b"])
        files[f"{name}/config.pbtxt"] = f"""backend: "{backend}" default_model_filename: "model.onnx"
            input {{ name: "INPUT0" data_type: {spelt} dims: [-1, -1] }}
            output {{ name: "OUTPUT0" data_type: {spelt} dims: [-1, -1] }}"""
    for backend in BACKENDS[1:]:
        files[f"{backend}_double/1/model.onnx"] = onnx_model("Add", TensorProto.FLOAT, ["n", "k"], ["INPUT0"] * 2)
        files[f"{backend}_double/config.pbtxt"] = f"""backend: "{backend}" default_model_filename: "model.onnx"
            max_batch_size: 8 dynamic_batching {{ max_queue_delay_microseconds: 20000 }}"""
    files["scalar/1/model.onnx"] = onnx_model("Neg", TensorProto.FLOAT, [])
    with serve(write_files(tmp_path_factory.mktemp("models"), files)) as running:
        yield running


def infer(server, wire, model, datatype, array):
    module = tritonclient.grpc if wire == "grpc" else tritonclient.http
    options = {"binary_data": False} if wire == "json" else {}
    tensor = module.InferInput("INPUT0", list(array.shape), datatype).set_data_from_numpy(array, **options)
    with module.InferenceServerClient(server.grpc if wire == "grpc" else server.http) as client:
        return client.infer(model, [tensor], outputs=[module.InferRequestedOutput("OUTPUT0", **options)]).as_numpy("OUTPUT0")


@pytest.mark.parametrize("wire", ["json", "binary", "grpc"])
@pytest.mark.parametrize(("backend", "datatype"), CASES)
def test_every_datatype_comes_back_the_same(server, wire, backend, datatype):
    for shape in (2, 3), (2, 0), (3, 12000):
        numbers = np.arange(np.prod(shape)).reshape(shape) % 100
        array = numbers.astype(bytes).astype(object) if datatype == "BYTES" else numbers.astype(triton_to_np_dtype(datatype))
        if (wire, datatype) == ("json", "FP16"):
            with pytest.raises(InferenceServerException, match="use binary data"):
                infer(server, wire, f"{backend}_{datatype}", datatype, array)
            return
        got = infer(server, wire, f"{backend}_{datatype}", datatype, array)
        assert got.shape == shape
        np.testing.assert_array_equal(
            got.astype(numbers.dtype if datatype == "BYTES" else array.dtype),
            numbers.astype(numbers.dtype if datatype == "BYTES" else array.dtype),
        )


@pytest.mark.parametrize("backend", BACKENDS[1:])
def test_a_batch_gives_each_caller_its_own_rows(server, backend):
    rng = np.random.default_rng(0)
    arrays = [rng.random((1 + i % 3, (5, 9000)[i // 20]), np.float32) for i in range(40)]
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda array: infer(server, "grpc", f"{backend}_double", "FP32", array), arrays)
    for array, result in zip(arrays, results, strict=True):
        np.testing.assert_array_equal(result, 2 * array)
    stats = tritonclient.http.InferenceServerClient(server.http).get_inference_statistics(f"{backend}_double")["model_stats"][0]
    assert stats["inference_count"] == sum(map(len, arrays))
    assert stats["execution_count"] < stats["inference_stats"]["success"]["count"] == len(arrays)


def test_a_scalar_model_needs_no_config(server):
    assert infer(server, "json", "scalar", "FP32", np.float32([2.5])).tolist() == [-2.5]
