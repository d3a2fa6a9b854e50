"""Triton's own clients, unchanged, against Neso."""

import asyncio
import contextlib
import http.client
import json
import queue
import re
import subprocess
import time
import uuid

import numpy as np
import pytest
import tritonclient.grpc as tgrpc
import tritonclient.grpc.aio as tgrpc_aio
import tritonclient.http as thttp
import tritonclient.http.aio as thttp_aio
import tritonclient.utils.shared_memory as shm
import wire
from conftest import ROOT, serve, write_files
from numpy.testing import assert_array_equal
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

PY_BYTES = {
    "py_bytes/config.pbtxt": wire.identity("BYTES").replace('"identity"', '"python"'),
    "py_bytes/1/model.py": (ROOT / "perf/bench/peers/models/py_echo/1/model.py").read_text(),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    repository = write_files(tmp_path_factory.mktemp("models"), wire.REPOSITORY | PY_BYTES)
    with serve(repository, "--allow-client-shm=true", *wire.FORWARD) as server:
        yield server


@pytest.fixture(params=[thttp, tgrpc], ids=["http", "grpc"])
def api(request):
    return request.param


@pytest.fixture
def client(api, server):
    with api.InferenceServerClient(server.http if api is thttp else server.grpc) as client:
        yield client


def inputs(api, array, name="INPUT0", **options):
    return [api.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array, **options)]


def wait_for(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline, path
        time.sleep(0.005)


def test_descriptions(api, client):
    as_json = {"as_json": True} if api is tgrpc else {}
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("fp32")
    assert not client.is_model_ready("absent")
    assert client.get_model_metadata("versioned", **as_json)["versions"] == ["1", "3"]
    extensions = client.get_server_metadata(**as_json)["extensions"]
    assert "system_shared_memory" in extensions and "cuda_shared_memory" not in extensions
    with pytest.raises(InferenceServerException, match="Request for unknown model"):
        client.get_model_config("absent")


@pytest.mark.parametrize(
    ("model", "array"),
    [
        *[(name.lower(), np.arange(5).astype(kind)) for name, kind in wire.NUMBERS.items()],
        ("fp32", np.zeros(0, "f4")),
        ("matrix", np.zeros((2, 0), "f4")),
        ("fp32", np.arange(3 * 640 * 640, dtype="f4")),  # 4.9 MB, past gRPC's usual limit
        ("py_bytes", np.array([b"a\0\0", b"", b"\xff\xfe"], object)),
    ],
)
def test_tensors_come_back_exactly(api, client, model, array):
    assert_array_equal(client.infer(model, inputs(api, array)).as_numpy("OUTPUT0"), array, strict=True)


@pytest.mark.parametrize(
    ("model", "array"),
    [
        ("fp32", np.array([np.nan, np.inf, -np.inf, 0.1], "f4")),
        ("int64", np.array([2**53 + 1])),
        ("matrix", np.zeros((2, 0), "f4")),
    ],
)
def test_json_tensors_come_back_exactly(server, model, array):
    with thttp.InferenceServerClient(server.http) as client:
        result = client.infer(model, inputs(thttp, array), outputs=[thttp.InferRequestedOutput("OUTPUT0", binary_data=False)])
    assert isinstance(result.get_output("OUTPUT0")["data"], list)
    assert_array_equal(result.as_numpy("OUTPUT0"), array, strict=True)


def test_256_is_no_uint8(server):
    status, _, body = wire.send(server, "POST", "/v2/models/uint8/infer", {"inputs": [wire.tensor([256], "UINT8")]})
    assert status == 400 and b"256" in body


def test_only_an_outputs_own_flag_overrides_the_requests(server):
    outputs = [{"name": "SUM"}, {"name": "DIFF", "parameters": {"binary_data": False}}]
    request = {"inputs": [wire.tensor([7], "INT32", name="A")], "outputs": outputs, "parameters": {"binary_data_output": True}}
    _, headers, body = wire.send(server, "POST", "/v2/models/add/infer", request)
    size = int(headers[wire.LENGTH])
    assert [output.get("data") for output in json.loads(body[:size])["outputs"]] == [None, [7]]
    assert body[size:] == wire.raw("INT32", [7])


def test_a_configs_64_bit_values_are_numbers(server):
    assert json.loads(wire.send(server, "GET", "/v2/models/pairs/config")[2])["input"][0]["dims"] == [-1, 2]


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_compression(api, client, algorithm):
    array = np.arange(100_000, dtype="f4")
    keys = ["request_compression_algorithm", "response_compression_algorithm"] if api is thttp else ["compression_algorithm"]
    assert_array_equal(client.infer("fp32", inputs(api, array), **dict.fromkeys(keys, algorithm)).as_numpy("OUTPUT0"), array)


def test_classification(api, client):
    scores = np.array([[0.1, 0.2, 0.7, 0], [1, 0, 0, 2]], "f4")
    result = client.infer("batched", inputs(api, scores), outputs=[api.InferRequestedOutput("OUTPUT0", class_count=2)])
    assert result.as_numpy("OUTPUT0").tolist() == [
        [b"0.700000:2:traffic light", b"0.200000:1:dog"],
        [b"2.000000:3", b"1.000000:0:cat"],
    ]


def test_parameters_and_headers_reach_the_model(api, client):
    result = client.infer("add", inputs(api, np.ones(1, "i4"), "A"), parameters={"n": 1}, headers={"x-pass-a": "b", "x-c": "d"})
    assert json.loads(result.as_numpy("SEEN")[0]) == {"n": 1, "x-pass-a": "b"}


def test_shared_memory(api, client):
    array, key = np.arange(50_000, dtype="f4"), f"/neso-test-{uuid.uuid4().hex}"
    handle = shm.create_shared_memory_region("r", key, 2 * array.nbytes)
    try:
        shm.set_shared_memory_region(handle, [array])
        client.register_system_shared_memory("r", key, 2 * array.nbytes)
        source, target = api.InferInput("INPUT0", array.shape, "FP32"), api.InferRequestedOutput("OUTPUT0")
        source.set_shared_memory("r", array.nbytes)
        target.set_shared_memory("r", array.nbytes, array.nbytes)
        client.infer("fp32", [source], outputs=[target])
        assert shm.get_contents_as_numpy(handle, np.float32, array.shape, array.nbytes).tolist() == array.tolist()
    finally:
        client.unregister_system_shared_memory()
        shm.destroy_shared_memory_region(handle)


def test_a_client_that_unlinks_and_shrinks_its_region_hurts_only_itself(api, client):
    size = 1 << 20
    with wire.shared_file(b"\7" * size) as path, path.open("r+b") as file:
        client.register_system_shared_memory("r", path.name, size)
        source, target = api.InferInput("INPUT0", [size], "UINT8"), api.InferRequestedOutput("OUTPUT0")
        source.set_shared_memory("r", size)
        target.set_shared_memory("r", size)
        path.unlink()
        assert client.infer("uint8", [source]).as_numpy("OUTPUT0").tobytes() == b"\7" * size
        file.truncate(0)
        for call in [{"inputs": [source]}, {"inputs": inputs(api, np.ones(size, "u1")), "outputs": [target]}]:
            with pytest.raises(InferenceServerException, match="has shrunk"):
                client.infer("uint8", **call)
        client.unregister_system_shared_memory("r")


def test_streaming(server):
    results = queue.Queue()
    with tgrpc.InferenceServerClient(server.grpc) as client:
        client.start_stream(lambda result, error: results.put(error or result))
        client.async_stream_infer("repeat", inputs(tgrpc, np.array([4, -1, 5], "i4"), "VALUES"), enable_empty_final_response=True)
        four, error, five, last = (results.get(timeout=60) for _ in range(4))
    assert [four.as_numpy("VALUE")[0], five.as_numpy("VALUE")[0]] == [4, 5] and "below zero" in error.message()
    assert [r.get_response().parameters["triton_final_response"].bool_param for r in (five, last)] == [False, True]


def test_asyncio(server):
    arrays = [np.full(3, i, "f4") for i in range(20)]

    async def requests():
        for array in arrays:
            yield {"model_name": "fp32", "inputs": inputs(tgrpc_aio, array)}

    async def call():
        async with thttp_aio.InferenceServerClient(server.http) as web, tgrpc_aio.InferenceServerClient(server.grpc) as rpc:
            return [
                await asyncio.gather(*(web.infer("fp32", inputs(thttp_aio, array)) for array in arrays)),
                await asyncio.gather(*(rpc.infer("fp32", inputs(tgrpc_aio, array)) for array in arrays)),
                [result async for result, _ in rpc.stream_infer(requests())],
            ]

    for results in asyncio.run(call()):
        assert_array_equal([result.as_numpy("OUTPUT0") for result in results], arrays)


def test_cancelling_a_stream_reaches_the_running_model(server, tmp_path):
    with tgrpc.InferenceServerClient(server.grpc) as client:
        client.start_stream(lambda result, error: None)
        client.async_stream_infer("repeat", inputs(tgrpc, np.ones(1, "i4"), "VALUES"), parameters={"note": str(tmp_path / "a")})
        wait_for(tmp_path / "a.started")
        client.stop_stream(cancel_requests=True)
        wait_for(tmp_path / "a")


def test_events_arrive_as_they_are_made_and_hanging_up_reaches_the_running_model(server, tmp_path):
    with contextlib.closing(http.client.HTTPConnection(server.http, timeout=60)) as connection:
        connection.request("POST", "/v2/models/repeat/generate_stream", json.dumps({"VALUES": 4, "note": str(tmp_path / "a")}))
        with connection.getresponse() as response:
            assert json.loads(response.readline().removeprefix(b"data: "))["VALUE"] == 4
    wait_for(tmp_path / "a")


@pytest.mark.parametrize("flags", ["-i http", "-i grpc --streaming", "-i grpc --shared-memory system"])
def test_perf_analyzer(server, flags):
    address = server.http if "http" in flags else server.grpc
    command = [ROOT / ".deps/triton/bin/perf_analyzer", "-m", "batched", "-u", address, "--request-count", "20", *flags.split()]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0 and re.search(r"Request count: 20\b.*Successful request count: [1-9]", run.stdout, re.S), (
        run.stdout + run.stderr
    )
