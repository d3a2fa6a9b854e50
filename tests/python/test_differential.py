"""Sends the same requests to the real Triton and to Neso, and compares their statuses and bodies."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import wire
from conftest import NESO, ROOT, TRITON, serve, write_files
from wire_cases import CASES

# Each intended difference, by its name in docs/compatibility.md, with the cases that show it and Neso's status in each.
DIFFERENCES = {
    "Values out of range": {"http 256 as UINT8": 400, "grpc 256 as UINT8": "INVALID_ARGUMENT"},
    "Broken bodies": {
        "http BYTES cut short": 400,
        "grpc BYTES cut short": "INVALID_ARGUMENT",
        "http broken gzip": 400,
        "http broken deflate": 400,
        "http no body": 500,
    },
    "The client's mistakes": {
        "http -1 as UINT32": 400,
        "http required left out": 400,
        "grpc required left out": "INVALID_ARGUMENT",
        "http version x": 400,
        "http top text": 400,
        "http text priority": 400,
        "http no inputs key": 400,
        "http register too much": 400,
        "http register nothing": 400,
        "http index not JSON": 400,
        'http logging {"log_format": "x"}': 400,
        "http load with a number for a config": 400,
    },
    "Empty batches": {"http batch of none": 200, "grpc batch of none": "OK"},
    "Binary outputs": {"http binary for listed outputs": 200},
    "Raw bodies": {"http raw to bytes": 200, "http raw to add": 200},
    "Generate's status": {
        "http generate failure": 503,
        "http generate_stream failure": 503,
        "http generate three responses": 500,
        "http generate late error": 500,
    },
    "CUDA shared memory": {"grpc CUDA register": "UNIMPLEMENTED"},
}
INTENDED = {case: status for cases in DIFFERENCES.values() for case, status in cases.items()}


def answers(folder, program, *flags):
    """Runs the cases in order, since some change the server's state."""
    flags = "--model-control-mode=explicit", "--load-model=*", *wire.FORWARD, *flags
    with (
        serve(write_files(folder, wire.REPOSITORY), *flags, program=program) as server,
        wire.shared_file(bytes(8) + wire.raw("FP32", [3, 4]) + bytes(48)) as server.shared,
        grpc.insecure_channel(server.grpc) as server.channel,
    ):
        found = {}
        for name, call in CASES.items():
            try:
                found[name] = call(server)
            except OSError as error:
                server.process.kill()  # a Triton that has crashed ignores SIGTERM
                raise ConnectionError(f"no answer to '{name}':\n{server.log()[-2000:]}") from error
        return found


def tritons_answers(folder):
    """Triton 2.51 now and then crashes or hangs on the way, so it gets three tries. Neso gets one."""
    for _ in range(2):
        try:
            return answers(folder, TRITON)
        except ConnectionError as error:
            warnings.warn(f"Triton gave {error}", stacklevel=1)
    return answers(folder, TRITON)


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with ThreadPoolExecutor() as pool:
        triton = pool.submit(tritons_answers, tmp_path_factory.mktemp("triton"))
        return answers(tmp_path_factory.mktemp("neso"), NESO, "--allow-client-shm=true"), triton.result()


@pytest.mark.parametrize("case", CASES)
def test_neso_answers_as_triton_does(servers, case):
    neso, triton = (answer[case] for answer in servers)
    if case in INTENDED:
        assert neso != triton and neso[0] == INTENDED[case]
    else:
        assert neso == triton


def test_each_difference_is_documented():
    page = (ROOT / "docs/compatibility.md").read_text()
    assert [name for name in DIFFERENCES if f"| {name} |" not in page] == []
    assert INTENDED.keys() <= CASES.keys()
