"""Starts servers for tests that use Python clients. `make test` builds and installs what they need."""

import contextlib
import socket
import subprocess
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
NESO = [ROOT / "bin/race/neso", "serve"]
TRITON = [ROOT / ".deps/triton/bin/tritonserver"]


@dataclass
class Server:
    http: str
    grpc: str
    metrics: str
    process: subprocess.Popen
    log_file: Path

    def log(self):
        return self.log_file.read_text(errors="replace")


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [s.getsockname()[1] for s in sockets]


def write_files(root, files):
    """Writes text or bytes by relative path, and returns root."""
    for name, contents in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return root


@contextlib.contextmanager
def serve(repository, *flags, program=NESO, env=None):
    """Runs a server until the block ends. Neso must then exit cleanly, with no data race."""
    ports = dict(zip(("http", "grpc", "metrics"), free_ports(3), strict=True))
    command = [*program, f"--model-repository={repository}", *(f"--{k}-port={v}" for k, v in ports.items()), *flags]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=env)
        server = Server(*(f"127.0.0.1:{port}" for port in ports.values()), process, Path(log.name))
        try:
            deadline = time.monotonic() + 120
            while not is_live(server):
                assert process.poll() is None and time.monotonic() < deadline, server.log()
                time.sleep(0.02)
            yield server
        finally:
            process.terminate()
            try:
                process.wait(40)
            finally:
                process.kill()
        if program is NESO:
            assert process.returncode == 0 and "DATA RACE" not in server.log(), server.log()


def is_live(server):
    try:
        if server.process.args[0] == TRITON[0]:  # it opens its metrics port last
            socket.create_connection(tuple(server.metrics.split(":"))).close()
        with urllib.request.urlopen(f"http://{server.http}/v2/health/live"):
            return True
    except OSError:
        return False
