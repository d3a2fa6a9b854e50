"""A repository that both Neso and Triton serve, and plain callers of both protocols."""

import contextlib
import http.client
import json
import os
import struct
import uuid
from pathlib import Path

import numpy as np
from tritonclient.grpc import service_pb2 as pb

LENGTH = "Inference-Header-Content-Length"
NUMBERS = {
    "BOOL": "?", "UINT8": "u1", "UINT16": "u2", "UINT32": "u4", "UINT64": "u8", "INT8": "i1", "INT16": "i2", "INT32": "i4",
    "INT64": "i8", "FP16": "f2", "FP32": "f4", "FP64": "f8",
}  # fmt: skip
TYPES = [*NUMBERS, "BF16", "BYTES"]


def identity(datatype="FP32", dims="-1", batch=0, output=""):
    kind = "TYPE_STRING" if datatype == "BYTES" else f"TYPE_{datatype}"
    return f"""backend: "identity" max_batch_size: {batch} instance_group {{ kind: KIND_CPU }}
        input {{ name: "INPUT0" data_type: {kind} dims: [{dims}] }}
        output {{ name: "OUTPUT0" data_type: {kind} dims: [{dims}] {output} }}"""


IDENTITIES = {
    **{datatype.lower(): identity(datatype) for datatype in TYPES},
    "matrix": identity(dims="-1, -1"),
    "pairs": identity(dims="-1, 2"),
    "word": identity("BYTES", dims="1"),
    "batched": identity(dims="4", batch=8, output='label_filename: "labels.txt"'),
    "versioned": identity() + " version_policy { all {} }",
}

# Returns A + B and A - B, and its request's parameters. B is optional. The parameter "fail" makes it fail, and "sleep" wait.
ADD = """
import json, time
import numpy as np
import triton_python_backend_utils as pb

class TritonPythonModel:
    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        parameters = json.loads(request.parameters())
        time.sleep(parameters.get("sleep", 0) / 1000)
        if "fail" in parameters:
            return pb.InferenceResponse(error=pb.TritonError("it failed", getattr(pb.TritonError, parameters["fail"])))
        a, b = (pb.get_input_tensor_by_name(request, name) for name in "AB")
        a, b = a.as_numpy(), b.as_numpy() if b else 0
        seen = np.array([json.dumps(parameters, sort_keys=True)], object)
        return pb.InferenceResponse([pb.Tensor("SUM", a + b), pb.Tensor("DIFF", a - b), pb.Tensor("SEEN", seen)])
"""

# Sends each of VALUES in a response of its own, or an error for a negative one. With the parameter "note", it
# then waits to be cancelled, and creates that file.
REPEAT = """
import json, pathlib, time
import numpy as np
import triton_python_backend_utils as pb

class TritonPythonModel:
    def execute(self, requests):
        for request in requests:
            sender = request.get_response_sender()
            for value in pb.get_input_tensor_by_name(request, "VALUES").as_numpy():
                if value < 0:
                    sender.send(pb.InferenceResponse(error=pb.TritonError("below zero")))
                else:
                    sender.send(pb.InferenceResponse([pb.Tensor("VALUE", np.array([value]))]))
            if note := json.loads(request.parameters()).get("note"):
                pathlib.Path(note + ".started").touch()
                while not request.is_cancelled():
                    time.sleep(0.005)
                pathlib.Path(note).touch()
            sender.send(flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
"""

REPOSITORY = {
    **{f"{name}/config.pbtxt": config for name, config in IDENTITIES.items()},
    **{f"{name}/1/.keep": "" for name in [*IDENTITIES, "chain"]},
    "versioned/3/.keep": "",
    "batched/labels.txt": "cat\ndog\ntraffic light\n",
    "chain/config.pbtxt": """platform: "ensemble" max_batch_size: 8
        input { name: "INPUT0" data_type: TYPE_FP32 dims: 4 } output { name: "OUTPUT0" data_type: TYPE_FP32 dims: 4 }
        ensemble_scheduling { step { model_name: "batched" model_version: -1
            input_map { key: "INPUT0" value: "INPUT0" } output_map { key: "OUTPUT0" value: "OUTPUT0" } } }""",
    "add/1/model.py": ADD,
    "add/config.pbtxt": """backend: "python" instance_group { kind: KIND_CPU }
        input [{ name: "A" data_type: TYPE_INT32 dims: -1 }, { name: "B" data_type: TYPE_INT32 dims: -1 optional: true }]
        output [{ name: "SUM" data_type: TYPE_INT32 dims: -1 }, { name: "DIFF" data_type: TYPE_INT32 dims: -1 },
                { name: "SEEN" data_type: TYPE_STRING dims: 1 }]""",
    "repeat/1/model.py": REPEAT,
    "repeat/config.pbtxt": """backend: "python" instance_group { kind: KIND_CPU } model_transaction_policy { decoupled: true }
        input { name: "VALUES" data_type: TYPE_INT32 dims: -1 } output { name: "VALUE" data_type: TYPE_INT32 dims: 1 }""",
}
FORWARD = ["--http-header-forward-pattern=^x-pass-", "--grpc-header-forward-pattern=^x-pass-"]


def raw(datatype, values):
    """Returns the values as a tensor's bytes."""
    if datatype == "BYTES":
        return b"".join(struct.pack("<I", len(value)) + value for value in values)
    return np.array(values, NUMBERS.get(datatype, "u2")).tobytes()


def send(server, method, path, body=None, headers=()):
    """Makes one HTTP request, with no header but those given, and returns the status, headers and body."""
    with contextlib.closing(http.client.HTTPConnection(server.http, timeout=60)) as connection:
        connection.request(method, path, json.dumps(body) if isinstance(body, dict | list) else body, dict(headers))
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def tensor(data, datatype="FP32", shape=None, name="INPUT0"):
    return {"name": name, "datatype": datatype, "shape": [len(data)] if shape is None else shape, "data": data}


def set_parameters(target, values):
    for key, value in values.items():
        kind = {bool: "bool_param", int: "int64_param", float: "double_param", str: "string_param"}[type(value)]
        setattr(target[key], kind, value)


def message(model, inputs, outputs=(), parameters=None, **fields):
    """Returns a gRPC request from tensors in their JSON form, whose data may also be bytes or a dict of typed contents."""
    request = pb.ModelInferRequest(model_name=model, **fields)
    set_parameters(request.parameters, parameters or {})
    for t in inputs:
        data = t.get("data")
        added = request.inputs.add(
            name=t["name"], datatype=t["datatype"], shape=t["shape"], contents=data if isinstance(data, dict) else None
        )
        set_parameters(added.parameters, t.get("parameters", {}))
        if isinstance(data, bytes | list):
            request.raw_input_contents.append(data if isinstance(data, bytes) else raw(t["datatype"], data))
    for output in outputs:
        set_parameters(request.outputs.add(name=output["name"]).parameters, output.get("parameters", {}))
    return request


@contextlib.contextmanager
def shared_file(contents):
    """Yields a new POSIX shared-memory object, whose key is its name."""
    path = Path("/dev/shm", f"neso-test-{os.getpid()}-{uuid.uuid4().hex}")
    path.write_bytes(contents)
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def region(name, size, offset=0):
    return {"shared_memory_region": name, "shared_memory_byte_size": size, "shared_memory_offset": offset}
