"""Python models on Neso, most of them beside the real Triton. NESO_PYTHON chooses the workers' interpreter."""

import json
import os
import queue
import shutil
import subprocess
import sys
import tarfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from zlib import crc32

import numpy as np
import pytest
import tritonclient.grpc as grpc
import tritonclient.http as http
from conftest import NESO, ROOT, TRITON, serve, write_files
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

PYTHON = "--python=" + os.environ.get("NESO_PYTHON", sys.executable)
SMALL, LARGE = np.arange(5, dtype=np.float32), np.arange(300_001, dtype=np.float32) % 7
sizes = pytest.mark.parametrize("x", [SMALL, LARGE], ids=["inline", "slab"])


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return shutil.copytree(ROOT / "tests/python/python_models", tmp_path_factory.mktemp("python") / "models")


@pytest.fixture(scope="module")
def neso(repository):
    with serve(repository, PYTHON, "--model-control-mode=explicit", "--load-model=*") as server:
        yield server


@pytest.fixture(scope="module")
def triton(repository):
    with serve(repository, "--model-control-mode=explicit", "--load-model=*", "--exit-timeout-secs=1", program=TRITON) as server:
        yield server


@pytest.fixture
def same(neso, triton):
    """Runs a function of a server on both, and returns the result that they agree on."""

    def run(action, *args, **options):
        ours, theirs = action(neso, *args, **options), action(triton, *args, **options)
        assert ours == theirs
        return ours

    return run


def tensor(name, array, datatype=None):
    return grpc.InferInput(name, array.shape, datatype or np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)


def plain(result):
    """Returns each output as its type, shape and checksum; or, for the one called JSON, its value."""
    response = result.get_response()
    pairs = zip(response.outputs, response.raw_output_contents, strict=True)
    outputs = {t.name: (t.datatype, list(t.shape), crc32(raw)) for t, raw in pairs}
    return json.loads(result.as_numpy("JSON")[0]) if list(outputs) == ["JSON"] else outputs


def only_y(array):
    return {"Y": ("FP32", list(array.shape), crc32(array.tobytes()))}


def infer(server, model, inputs, **options):
    with grpc.InferenceServerClient(server.grpc) as client:
        try:
            return plain(client.infer(model, inputs, **{"client_timeout": 60, **options}))
        except InferenceServerException as error:
            return error.status().removeprefix("StatusCode."), error.message()


def case(server, model, name, x=SMALL, parameters=(), **options):
    return infer(server, model, [tensor("X", x)], parameters={"case": name, **dict(parameters)}, **options)


def stream(server, name, x=SMALL):
    """Returns each response, up to the final one, or to an error that is not the one that error_first sends."""
    results, seen = queue.Queue(), []
    with grpc.InferenceServerClient(server.grpc) as client:
        client.start_stream(lambda result, error: results.put((result, error)))
        client.async_stream_infer("stream", [tensor("X", x)], parameters={"case": name}, enable_empty_final_response=True)
        while True:
            result, error = results.get(timeout=60)
            seen.append(error.message() if error else plain(result))
            if name != "error_first" if error else result.get_response().parameters["triton_final_response"].bool_param:
                return seen


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_initialize_gets_tritons_arguments(same, repository):
    args = same(case, "api", "arguments")
    assert (args["model_instance_name"], args["model_repository"]) == ("api_0_0", str(repository / "api"))
    assert (args["dims"], args["imports"]) == ([-1], ["api", "relative"])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"request_id": "é1", "timeout": 9_000_000, "parameters": {"text": 'a"é', "number": -(2**62), "flag": False}},
        {"sequence_id": 2**53 + 1, "sequence_start": True, "outputs": [grpc.InferRequestedOutput("JSON")]},
        {"sequence_id": "name", "sequence_end": True, "priority": 1},
    ],
)
def test_a_request_shows_its_fields(same, options):
    assert same(case, "api", "request", **options)["correlation"] == options.get("sequence_id", 0)


def test_helpers_and_misuse(same):
    assert same(case, "api", "helpers")["types"] == list(range(1, 14))
    assert None not in same(case, "api", "misuse")["raised"]


def test_auto_complete_makes_the_config(same):
    def config(server):
        with http.InferenceServerClient(server.http) as client:
            whole = client.get_model_config("mirror")
        return {key: whole[key] for key in ("backend", "max_batch_size", "input", "output", "dynamic_batching")}

    assert same(config)["max_batch_size"] == 4


@pytest.mark.parametrize("count", [0, 3, 40_001])
def test_every_type_comes_back_unchanged(same, count):
    values = np.arange(2 * count).reshape(2, count) % 101
    arrays = {"TYPE_" + np_to_triton_dtype(np.dtype(code)): values.astype(code) for code in "?BHILbhilefd"}
    arrays["TYPE_STRING"] = np.array([b"ends in zero\0\0", b"", b"\xff\xfe"], dtype=object)[values % 3]
    inputs = [tensor(name, array) for name, array in arrays.items()]
    bf16 = grpc.InferInput("TYPE_BF16", values.shape, "BF16")
    bf16._raw_content = values.astype(np.uint16).tobytes()
    inputs.append(bf16)
    expected = {t.name() + "_OUT": (t.datatype(), list(values.shape), crc32(t._raw_content)) for t in inputs}
    assert same(infer, "mirror", inputs) == expected


@sizes
def test_outputs(same, x):
    assert same(case, "api", "by_sender", x) == only_y(x)
    assert same(case, "api", "part", x) == only_y(x[len(x) // 3 :])
    assert same(case, "api", "dlpack", x) == only_y(2 * x[1:])
    assert same(case, "api", "both", x).keys() == {"Y", "JSON"}
    assert same(case, "api", "both", x, outputs=[grpc.InferRequestedOutput("Y")]) == only_y(x)


def test_an_output_need_not_match_the_config(same):
    assert same(case, "api", "wrong_shape") == only_y(np.arange(6, dtype=np.float32).reshape(2, 3))


@pytest.mark.parametrize("code", range(7))
def test_an_error_keeps_its_code(same, code):
    assert same(case, "api", "error", np.float32([code]))[1] == "as asked"


@pytest.mark.parametrize(
    ("name", "text"),
    [("throw", "ValueError: thrown by the model"), ("too_many", "do not match the number"), ("not_a_list", "Expected a list")],
)
def test_a_fault_in_execute_fails_the_request(neso, triton, name, text):
    for server in neso, triton:
        status, message = case(server, "api", name)
        assert status == "INTERNAL" and message.startswith("Failed to process the request(s) for model ") and text in message


def test_a_traceback_reaches_the_caller_and_the_log(neso):
    line = 'raise ValueError("thrown by the model")'
    assert line in case(neso, "api", "throw")[1]
    wait_for(lambda: line in neso.log().replace("\\", ""))
    assert "SystemExit: 3" in case(neso, "api", "leave")[1]


def test_metrics(same):
    def lines(server):
        with urllib.request.urlopen(f"http://{server.metrics}/metrics") as page:
            return sorted(line for line in page.read().decode().splitlines() if "test_" in line)

    assert same(case, "api", "metrics") == {"values": [2, 3.5]}
    assert {'test_counter{model="a\\"b"} 2', 'test_histogram_bucket{le="10"} 1'} <= set(same(lines))


def test_prints_and_logs_go_to_the_log(same, neso):
    assert same(case, "api", "noisy") == only_y(SMALL)
    assert "printed by the model" in neso.log() and "warned by the model" in neso.log() and "whispered" not in neso.log()


@sizes
@pytest.mark.parametrize("name", ["inline", "threaded", "coroutine", "one_buffer", "error_first", "nothing"])
def test_decoupled(same, name, x):
    responses = [only_y(x + i) for i in range(3)]
    expected = {"one_buffer": responses, "error_first": ["not fatal", *responses, {}], "nothing": [{}]}
    assert same(stream, name, x) == expected.get(name, [*responses, {}])


def test_a_decoupled_request_that_can_never_end_fails(neso):
    assert "without sending its final response" in stream(neso, "forget")[0]
    assert "ValueError: thrown later" in stream(neso, "throw_later")[0]


@sizes
def test_calls_to_other_models(same, x):
    totals = [[float(x.sum()) + i * len(x)] for i in range(8)]
    assert same(case, "caller", "plain", x) == only_y(x + 1)
    assert same(case, "caller", "together", x) == totals
    assert same(case, "caller", "streamed", x) == [[*totals[:3], []]] * 2
    assert same(case, "caller", "failing", x) == [True, True]


def test_control_of_other_models(same):
    assert same(case, "caller", "readiness") == [True, False, "caller"]
    assert same(case, "caller", "cycle") == [False, True]


def test_a_model_sees_its_caller_leave(same):
    # gRPC lets a server reset a call at its deadline, which a client on a busy machine can report as either.
    assert same(lambda server: case(server, "api", "await_cancel", client_timeout=1)[0] in {"DEADLINE_EXCEEDED", "CANCELLED"})
    assert same(case, "api", "count_cancels") == {"count": 1}


def test_what_is_newer_than_this_triton(neso):
    assert case(neso, "caller", "abandon") == [10]
    assert case(neso, "caller", "forward") == {"text": "é", "number": 7, "flag": True}
    with grpc.InferenceServerClient(neso.grpc) as client:
        for ready in 0, 1:
            case(neso, "api", "set_ready", np.float32([ready]))
            assert client.is_model_ready("api") == ready


def test_a_kept_input_stays_as_it_was(neso):
    for i in range(4):
        sums = case(neso, "api", "keep", LARGE + i)["sums"]
        assert case(neso, "api", "fork", LARGE - i) == only_y(LARGE - i)
    assert sums == [float((LARGE + i).sum()) for i in range(4)]


@sizes
def test_nobody_else_sees_a_write_to_an_input(neso, x):
    changed = np.append(x[:-1], x[-1] + 1)
    for _ in range(3):  # later rounds reuse the slabs and their mappings
        result = infer(neso, "siblings", [tensor("X", x)])
        assert result == {"FIRST": only_y(changed)["Y"], "SECOND": only_y(changed)["Y"], "SAME": only_y(x)["Y"]}
        assert case(neso, "api", "write_after", x) == only_y(x)
        assert case(neso, "api", "echo", x + 1) == only_y(x + 1)


def test_a_model_may_reuse_its_output_buffer(neso):
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda i: case(neso, "api", "reuse", np.float32([i])), range(32))
    assert list(results) == [only_y(np.full(1 << 16, i, np.float32)) for i in range(32)]


def test_sigterm_lets_a_request_call_another_model(repository):
    flags = ["--model-control-mode=explicit", *(f"--load-model={name}" for name in ("caller", "mirror", "api"))]
    with serve(repository, PYTHON, *flags) as server, ThreadPoolExecutor() as pool:
        reply = pool.submit(case, server, "caller", "late")
        wait_for(lambda: "sleeping before the call" in server.log())
        server.process.terminate()
        assert reply.result() == only_y(SMALL + 1)
        assert server.process.wait(60) == 0 and "finalized api" in server.log()


def model_files(name, body, config=""):
    """Returns a model whose output is the JSON of an expression."""
    return {
        f"{name}/config.pbtxt": 'backend: "python" input { name: "X" data_type: TYPE_FP32 dims: -1 } '
        'output { name: "JSON" data_type: TYPE_STRING dims: 1 } ' + config,
        f"{name}/1/model.py": "import json, sys, numpy, triton_python_backend_utils as pb\n"
        "class TritonPythonModel:\n"
        "    def execute(self, requests):\n"
        f"        return [pb.InferenceResponse([pb.Tensor('JSON', numpy.array([json.dumps({body})], object))])]\n",
    }


def test_environments_and_files_as_editors_save_them(tmp_path):
    venv = tmp_path / "models/folder/env"
    subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", venv], check=True)
    next(venv.glob("lib/*/site-packages")).joinpath("only_here.py").write_text("VALUE = 7")
    with tarfile.open(tmp_path / "env.tar.gz", "w:gz") as archive:
        archive.add(venv, ".")
    body, files = "[__import__('only_here').VALUE, 'é', sys.prefix]", {}
    for name, path in ("folder", "$$TRITON_MODEL_DIRECTORY/env"), ("packed", tmp_path / "env.tar.gz"):
        files |= model_files(name, body, f'parameters {{ key: "EXECUTION_ENV_PATH" value {{ string_value: "{path}" }} }}')
    files["folder/1/model.py"] = files["folder/1/model.py"].replace("\n", "\r\n").encode("utf-8-sig")
    files["packed/1/model.py"] = ("# coding: latin-1\n" + files["packed/1/model.py"]).encode("latin-1")
    with serve(write_files(tmp_path / "models", files), "--python=/absent") as server:
        assert case(server, "folder", "") == [7, "é", str(venv)]
        *values, unpacked = case(server, "packed", "")
        assert values == [7, "é"] and os.path.isdir(unpacked)
    assert not os.path.exists(unpacked)


def test_a_model_that_cannot_load_says_why(tmp_path):
    def environment(path):
        return f'parameters {{ key: "EXECUTION_ENV_PATH" value {{ string_value: "$$TRITON_MODEL_DIRECTORY/{path}" }} }}'

    files = (
        model_files("syntax", "1 +")
        | model_files("no_env", "1", environment("1"))
        | model_files("gpu", "1", "instance_group { kind: KIND_GPU gpus: 99 }")
    )
    files |= (
        model_files("no_archive", "1", environment("config.pbtxt")) | model_files("conflict", "1") | model_files("crash", "1")
    )
    files["conflict/1/model.py"] += (
        "    def auto_complete_config(config):\n        config.add_input({'name': 'X', 'data_type': 'TYPE_INT8', 'dims': [-1]})\n"
    )
    files["crash/1/model.py"] = "import os, sys; print('last words', file=sys.stderr); os._exit(9)"
    command = [
        *NESO,
        f"--model-repository={write_files(tmp_path, files)}",
        PYTHON,
        "--allow-metrics=false",
        "--allow-grpc=false",
        "--http-port=0",
    ]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    for text in (
        'model.py", line 4',
        "is not a Python environment",
        "asks for",
        "unpack ",
        "input 'X' has data_type TYPE_FP32 in the config, but TYPE_INT8 in the model",
        "exit status 9; its last output was:",
    ):
        assert text in result.stderr


def test_the_bytecode_cache_causes_no_reload(tmp_path):
    env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    files = model_files("m", "[__import__('late').__name__, __import__('os').getpid()]") | {"m/1/late.py": ""}
    with serve(write_files(tmp_path, files), PYTHON, "--model-control-mode=poll", "--repository-poll-secs=1", env=env) as server:
        first = case(server, "m", "")
        assert list(tmp_path.glob("m/1/__pycache__/late.*"))
        write_files(tmp_path, model_files("z", "1"))  # its load shows that the repository has been looked at
        wait_for(lambda: case(server, "z", "") == 1)
        assert case(server, "m", "") == first


def test_the_examples_load_as_they_are():
    with serve(ROOT / "model_repository", PYTHON) as server:
        ones = np.ones((1, 4), np.float32)
        assert infer(server, "add_sub", [tensor("A", 3 * ones), tensor("B", ones)])["DIFFERENCE"] == only_y(2 * ones)["Y"]
        assert infer(server, "echo", [tensor("INPUT0", ones)])["OUTPUT0"] == only_y(ones)["Y"]
        with urllib.request.urlopen(f"http://{server.http}/v2/models/words/generate_stream", b'{"text_input": "a b"}') as events:
            assert [json.loads(line[5:])["text_output"] for line in events if line.strip()] == ["a", "b"]
