"""What the tests of metrics, traces and devices share."""

import json
import urllib.error
import urllib.request

PORTS = """input { name: "INPUT0" data_type: TYPE_FP32 dims: 2 } output { name: "OUTPUT0" data_type: TYPE_FP32 dims: 2 }"""


def identity(name, extra=""):
    return {f"{name}/config.pbtxt": f'backend: "identity" max_batch_size: 8 {PORTS} {extra}', f"{name}/1/.keep": ""}


def fetch(address, path, body=None):
    """Returns the status and the text. A body makes it a POST."""
    data = None if body is None else json.dumps(body).encode()
    try:
        with urllib.request.urlopen(f"http://{address}{path}", data) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def infer(server, model, rows=1):
    tensor = {"name": "INPUT0", "datatype": "FP32", "shape": [rows, 2], "data": list(range(2 * rows))}
    status, text = fetch(server.http, f"/v2/models/{model}/infer", {"id": "r", "inputs": [tensor]})
    return json.loads(text) if status == 200 else status
