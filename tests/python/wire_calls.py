"""Adds cases to the differential test. Each calls a server and returns what a client could tell of the answer."""

import gzip
import json
import zlib

import grpc
import numpy as np
from google.protobuf.json_format import MessageToDict
from tritonclient.grpc import service_pb2 as pb
from tritonclient.grpc.service_pb2_grpc import GRPCInferenceServiceStub
from wire import LENGTH, message, send

CASES = {}

# Clients match these texts. Other error messages need only be there.
MATCHED = ["Request for unknown model", "it failed", "below zero", "already in manager", "failed to load"]


def case(name, call):
    assert name not in CASES, name
    CASES[name] = call


def gist(text):
    return next((known for known in MATCHED if known in text), "some error") if text else ""


def parse(text):
    """Reads JSON, with FP32 data rounded to FP32, since the servers print different numbers of digits."""

    def tidy(value):
        if "error" in value:
            value["error"] = gist(value["error"])
        value.pop("max_inflight_requests", None)  # newer than Triton 2.51
        if value.get("datatype") == "FP32" and "data" in value:
            value["data"] = [repr(np.float32(x)) for x in value["data"]]
        return value

    return json.loads(text, object_hook=tidy, parse_constant=str) if text else None


def by_name(body, blobs):
    """Pairs outputs with their bytes, since neither server promises their order."""
    outputs = {}
    if body.get("model_name") == "chain":  # Triton's ensembles add empty sequence parameters
        body.pop("parameters", None)
    for output in body.pop("outputs", []):
        outputs[output["name"]] = output, blobs(output)
    return body | {"outputs": outputs} if outputs else body


def http(name, method, path, body=None, headers=(), pick=lambda body: body):
    def call(server):
        status, reply, data = send(server, method, path, body(server) if callable(body) else body, headers)
        encoding = reply["Content-Encoding"]
        data = {None: bytes, "gzip": gzip.decompress, "deflate": zlib.decompress}[encoding](data)
        if data.startswith(b"data: "):
            return status, reply["Content-Type"], [parse(event.removeprefix(b"data: ")) for event in data.split(b"\n\n")]
        size = int(reply.get(LENGTH, len(data)))
        parsed, rest = parse(data[:size]), bytearray(data[size:])

        def blob(output):
            taken = rest[: output.get("parameters", {}).get("binary_data_size", 0)]
            del rest[: len(taken)]
            return bytes(taken)

        if path.endswith(("/live", "/ready")):
            return (status,)
        if status != 200:
            return status, parsed
        parsed = pick(by_name(parsed, blob) if path.endswith("/infer") else parsed)
        return status, reply["Content-Type"] if data else None, encoding, parsed, bytes(rest)

    case(f"http {name}", call)


def infer(name, model, inputs, headers=(), **fields):
    """Adds an HTTP case. An input's data goes after the JSON if it is bytes."""
    blobs = [t["data"] for t in inputs if isinstance(t.get("data"), bytes)]
    listed = [
        {k: v for k, v in t.items() if k != "data"} | {"parameters": {"binary_data_size": len(t["data"])}}
        if isinstance(t.get("data"), bytes)
        else t
        for t in inputs
    ]
    text = json.dumps({"inputs": listed, **fields}).encode()
    headers = ({LENGTH: len(text)} if blobs else {}) | dict(headers)
    http(name, "POST", f"/v2/models/{model}/infer", text + b"".join(blobs), headers)


def plain(reply):
    body = MessageToDict(reply, preserving_proto_field_name=True)
    blobs = iter(body.pop("raw_output_contents", []))
    return by_name(body, lambda _: next(blobs, "")) if isinstance(reply, pb.ModelInferResponse) else body


def rpc(name, method, request, pick=lambda body: body, **options):
    def call(server):
        stub = GRPCInferenceServiceStub(server.channel)
        try:
            return "OK", pick(plain(getattr(stub, method)(request(server) if callable(request) else request, 60, **options)))
        except grpc.RpcError as error:
            return error.code().name, gist(error.details())

    case(f"grpc {name}", call)


def stream(name, requests, **options):
    def call(server):
        replies = []
        try:
            for reply in GRPCInferenceServiceStub(server.channel).ModelStreamInfer(iter(requests), 60, **options):
                failed = reply.error_message and (gist(reply.error_message), reply.infer_response.id)
                replies.append(failed or plain(reply.infer_response))
        except grpc.RpcError as error:
            return error.code().name, gist(error.details())
        return "OK", replies

    case(f"stream {name}", call)


def both(name, model, inputs, **fields):
    infer(name, model, inputs, **fields)
    rpc(name, "ModelInfer", message(model, inputs, **fields))
