"""The requests of the differential test."""

import gzip
import json
import zlib

import grpc
import numpy as np
from tritonclient.grpc import service_pb2 as pb
from wire import LENGTH, NUMBERS, TYPES, message, raw, region, tensor
from wire_calls import CASES, both, case, http, infer, rpc, stream

__all__ = ["CASES"]


def output(name="OUTPUT0", **parameters):
    return [{"name": name, "parameters": parameters}]


ONE = [tensor([1.5, -2.0])]
A, B = tensor([5, 7], "INT32", name="A"), tensor([1, 2], "INT32", name="B")
ROWS = [tensor([0.1, 0.7, 0.2, -1.0, 4.0, 3.0, 2.0, 8.5], shape=[2, 4])]
BINARY = {"binary_data_output": True}


def values(datatype):
    if datatype == "BYTES":
        return [b"", b"a\0", 'é"\\\n'.encode()]
    kind = np.dtype(NUMBERS.get(datatype, "u2"))
    if kind.kind in "iu":
        return [int(np.iinfo(kind).min), 1, int(np.iinfo(kind).max)]
    return [True, False, True] if datatype == "BOOL" else [0.1, -3.0, float(np.finfo(kind).max)]


def datatypes():
    contents = {"BOOL": "bool", "INT64": "int64", "UINT64": "uint64", "FP32": "fp32", "FP64": "fp64", "BYTES": "bytes"}
    for t in TYPES:
        model, data = t.lower(), values(t)
        text = [tensor([v.decode() for v in data] if t == "BYTES" else data, t)]
        blob = [tensor(raw(t, data), t, [3])]
        infer(f"{t} JSON to JSON", model, text)
        infer(f"{t} JSON to binary", model, text, outputs=output(binary_data=True))
        infer(f"{t} binary to JSON", model, blob)
        both(f"{t} binary", model, blob, parameters=BINARY)
        both(f"{t} cut short", model, [tensor(raw(t, data)[:-1], t, [3])], parameters=BINARY)
        if t != "BYTES":  # that ends Triton 2.51
            both(f"{t} top 2", model, blob, outputs=output(classification=2))
        field = contents.get(t, "uint" if t.startswith("U") else "fp32" if t.endswith("P16") else "int")
        rpc(f"{t} typed", "ModelInfer", message(model, [tensor({f"{field}_contents": data}, t, [3])]))
    for name, t, data in [
        ("256 as UINT8", "UINT8", [256]),
        ("-1 as UINT32", "UINT32", [-1]),
        ("2^53+1 as INT64", "INT64", [2**53 + 1]),
        ("1.5 as INT32", "INT32", [1.5]),
        ("1 as FP32", "FP32", [1]),
        ("1 as BOOL", "BOOL", [1]),
        ("text as FP32", "FP32", ["1"]),
        ("1 as BYTES", "BYTES", [1]),
        ("null as FP32", "FP32", [None]),
        ("NaN and infinities", "FP32", [float("nan"), float("inf"), float("-inf")]),
    ]:
        infer(name, t.lower(), [tensor(data, t)])
    rpc("256 as UINT8", "ModelInfer", message("uint8", [tensor({"uint_contents": [256]}, "UINT8", [1])]))
    rpc("wrong typed field", "ModelInfer", message("fp32", [tensor({"int_contents": [1]}, "FP32", [1])]))
    rpc("too few typed", "ModelInfer", message("fp32", [tensor({"fp32_contents": [1]}, "FP32", [2])]))
    rpc("typed beside raw", "ModelInfer", message("add", [A, B | {"data": {"int_contents": [1, 2]}}]))
    both("BYTES not UTF-8", "bytes", [tensor(raw("BYTES", [b"\xff\0"]), "BYTES", [1])], parameters=BINARY)


def shapes_and_names():
    both("empty", "fp32", [tensor([])])
    both("empty rows", "matrix", [tensor([], shape=[2, 0])])
    both("batch", "batched", ROWS)
    both("batch too large", "batched", [tensor([0.0] * 36, shape=[9, 4])])
    both("batch of none", "batched", [tensor([], shape=[0, 4])])
    both("no batch dimension", "batched", [tensor([0.0] * 4)])
    both("wrong dimension", "batched", [tensor([0.0] * 3, shape=[1, 3])])
    both("scalar", "fp32", [tensor([1.0], shape=[])])
    both("negative dimension", "fp32", [tensor([1.0], shape=[-1])])
    both("too few elements", "fp32", [tensor([1.0], shape=[2])])
    both("too many elements", "fp32", [tensor([1.0, 2.0], shape=[1])])
    both("wrong datatype", "fp32", [tensor([1], "INT32")])
    both("unknown datatype", "fp32", [tensor(b"1234", "FLOAT", [1])])
    both("unknown input", "fp32", [tensor([1.0], name="other")])
    both("input twice", "add", [A, A])
    both("no inputs", "fp32", [])
    both("two inputs", "add", [B, A])
    both("optional left out", "add", [A])
    both("required left out", "add", [B])
    both("one output", "add", [A, B], outputs=output("DIFF"))
    both("unknown output", "fp32", ONE, outputs=output("other"))
    both("unknown model", "absent", ONE)
    both("id", "fp32", ONE, id='a "b" é')
    both("ensemble", "chain", ROWS)
    both("unary to decoupled", "repeat", [tensor([1], "INT32", name="VALUES")])
    infer("nested", "matrix", [tensor([[1, 2], [3, 4]], shape=[2, 2])])
    infer("mixed encodings", "add", [A, tensor(raw("INT32", [1, 2]), "INT32", [2], "B")])
    infer("mixed outputs", "add", [A], outputs=output("SUM", binary_data=True) + output("DIFF"))
    infer("binary for listed outputs", "fp32", ONE, parameters=BINARY, outputs=[{"name": "OUTPUT0"}])
    infer("output overrides binary", "fp32", ONE, parameters=BINARY, outputs=output(binary_data=False))
    infer("empty binary", "fp32", [tensor([])], parameters=BINARY)
    infer("data beside binary", "fp32", [ONE[0] | {"parameters": {"binary_data_size": 0}}])
    for version in ["1", "2", "3", "0", "x"]:
        infer(f"version {version}", f"versioned/versions/{version}", ONE)
        rpc(f"version {version}", "ModelInfer", message("versioned", ONE, model_version=version))
    both("latest version", "versioned", ONE)
    for k in [1, 4, 9]:
        both(f"top {k} with labels", "batched", ROWS, outputs=output(classification=k))
    both("top 2 of an ensemble", "chain", ROWS, outputs=output(classification=2))
    both("top 2 of a matrix", "matrix", ROWS, outputs=output(classification=2))
    both("top text", "fp32", ONE, outputs=output(classification="2"))


def parameters():
    both("parameters", "add", [A], parameters={"text": "é", "whole": -3, "flag": True})
    both("float parameter", "add", [A], parameters={"real": 0.25})
    both("priority and timeout", "add", [A], parameters={"priority": 1, "timeout": 10**7})
    both("text priority", "add", [A], parameters={"priority": "high"})
    both("reserved parameter", "add", [A], parameters={"triton_other": 1})
    both("sequence of a stateless model", "fp32", ONE, parameters={"sequence_id": 7, "sequence_start": True})
    infer("object parameter", "add", [A], parameters={"nested": {}})
    for kind in ["UNKNOWN", "INTERNAL", "NOT_FOUND", "INVALID_ARG", "UNAVAILABLE", "UNSUPPORTED", "ALREADY_EXISTS"]:
        both(f"model fails with {kind}", "add", [A], parameters={"fail": kind})
    infer("forwarded header", "add", [A], {"X-pass-TOKEN": "a b", "X-Other": "no"})
    rpc("forwarded header", "ModelInfer", message("add", [A]), metadata=[("x-pass-token", "a b"), ("x-other", "no")])


def bodies():
    good, path = json.dumps({"inputs": ONE}).encode(), "/v2/models/fp32/infer"
    for name, body in [("no body", b""), ("cut JSON", good[:-3]), ("not JSON", b"hello"), ("text after JSON", good + b"x")]:
        http(name, "POST", path, body)
    http("no inputs key", "POST", path, {})
    http("unknown key", "POST", path, {"inputs": ONE, "other": [{}]})
    http("byte-order mark", "POST", path, b"\xef\xbb\xbf" + good)
    http("form content type", "POST", path, good, {"Content-Type": "application/x-www-form-urlencoded"})
    http("chunked", "POST", path, lambda _: iter([good[:9], good[9:]]))
    for key in ["name", "datatype", "shape", "data"]:
        infer(f"input with no {key}", "fp32", [{k: v for k, v in ONE[0].items() if k != key}])
    for length in ["-1", "x", "9999", str(len(good))]:
        http(f"header length {length}", "POST", path, good, {LENGTH: length})
    http("bytes left over", "POST", path, good + b"1234", {LENGTH: len(good)})
    for encoding, pack in [("gzip", gzip.compress), ("deflate", zlib.compress)]:
        http(f"{encoding} request", "POST", path, pack(good), {"Content-Encoding": encoding})
        http(f"broken {encoding}", "POST", path, good, {"Content-Encoding": encoding})
        infer(f"{encoding} binary reply", "fp32", ONE, {"Accept-Encoding": encoding}, parameters=BINARY)
        rpc(f"{encoding} request", "ModelInfer", message("fp32", ONE), compression=getattr(grpc.Compression, encoding.title()))
    http("unknown encoding", "POST", path, good, {"Content-Encoding": "br"})
    for accept in ["gzip", "br", "identity", "deflate, gzip", "gzip;q=0.2, deflate;q=0.8", "br, gzip;q=0.5", "gzip;q=0"]:
        http(f"accept {accept}", "POST", path, good, {"Accept-Encoding": accept})
    four = raw("FP32", [1, 2, 3, 4])
    for model in ["fp32", "batched", "pairs", "matrix", "word", "bytes", "add", "absent"]:
        http(f"raw to {model}", "POST", f"/v2/models/{model}/infer", four, {LENGTH: 0})
    http("raw cut short", "POST", path, four[:-1], {LENGTH: 0})


def generation():
    for route in ["generate", "generate_stream"]:
        for name, model, body in [
            ("scalar", "word", {"INPUT0": "héllo"}),
            ("array", "int32", {"INPUT0": [1, 2, 3]}),
            ("fixed dimensions", "pairs", {"INPUT0": [1, 2, 3, 4]}),
            ("no fit", "pairs", {"INPUT0": [1, 2, 3]}),
            ("batch", "batched", {"INPUT0": [1, 2, 3, 4]}),
            ("parameters", "add", {"A": 1, "top": 5, "parameters": {"B": 2, "style": "x"}}),
            ("id", "word", {"id": "7", "INPUT0": "a"}),
            ("object", "add", {"A": 1, "other": {}}),
            ("wrong type", "add", {"A": "x"}),
            ("missing input", "word", {"other": 1}),
            ("failure", "add", {"A": 1, "fail": "UNAVAILABLE"}),
            ("unknown model", "absent", {}),
            ("not JSON", "add", b"{"),
            ("one response", "repeat", {"VALUES": 4}),
            ("three responses", "repeat", {"VALUES": [1, 2, 3]}),
            ("late error", "repeat", {"VALUES": [1, -1, 3]}),
        ]:
            http(f"{route} {name}", "POST", f"/v2/models/{model}/{route}", body)
        http(f"{route} GET", "GET", f"/v2/models/word/{route}")


def streams():
    def repeat(values, **fields):
        return message("repeat", [tensor(values, "INT32", name="VALUES")], id="r", **fields)

    good, slow = message("fp32", ONE, id="good"), message("add", [A], parameters={"sleep": 100}, id="slow")
    bad, failing = message("fp32", [A], id="bad"), message("add", [A], parameters={"fail": "NOT_FOUND"}, id="failing")
    final, strict = {"triton_enable_empty_final_response": True}, [("triton_grpc_error", "true")]
    stream("nothing", [])
    stream("one", [good])
    stream("order", [slow, good, slow, good])
    stream("refused", [bad, good])
    stream("failing", [failing, good])
    stream("unknown model", [message("absent", ONE, id="lost"), good])
    stream("strict", [failing], metadata=strict)
    stream("strict and good", [good], metadata=strict)
    stream("classes", [message("batched", ROWS, output(classification=2))])
    stream("forwarded header", [message("add", [A])], metadata=[("x-pass-token", "a")])
    stream("decoupled", [repeat([1, 2, 3])])
    stream("decoupled with final", [repeat([1, 2], parameters=final)])
    stream("decoupled silent", [repeat([])])
    stream("decoupled silent with final", [repeat([], parameters=final)])
    stream("decoupled error", [repeat([1, -1, 2], parameters=final)])


def descriptions():
    for path in ["health/live", "health/ready", "health/other", "other", "models", "models/fp32/other", "models/fp32/infer"]:
        http(f"GET {path}", "GET", f"/v2/{path}")
    for path in ["", "/health/live", "/models/fp32", "/models/fp32/config", "/models/stats"]:
        http(f"POST /v2{path}", "POST", f"/v2{path}", b"")
    http("server", "GET", "/v2", pick=sorted)
    http("extensions", "GET", "/v2", pick=lambda body: set(body["extensions"]) - {"cuda_shared_memory"})
    rpc("live", "ServerLive", pb.ServerLiveRequest())
    rpc("ready", "ServerReady", pb.ServerReadyRequest())
    rpc("server", "ServerMetadata", pb.ServerMetadataRequest(), sorted)

    def counts(body):
        return [(s["name"], s["version"], sorted(s), sorted(s["inference_stats"])) for s in body["model_stats"]]

    for name, version in [(m, "") for m in ["batched", "add", "chain", "repeat", "versioned", "absent"]] + [
        ("versioned", "1"),
        ("versioned", "2"),
    ]:
        path, fields = name + (version and f"/versions/{version}"), {"name": name, "version": version}
        for route, method in [("", "Metadata"), ("/ready", "Ready"), ("/config", "Config")]:
            http(f"GET {path}{route}", "GET", f"/v2/models/{path}{route}")
            rpc(f"{method} of {path}", f"Model{method}", getattr(pb, f"Model{method}Request")(**fields))
        http(f"GET {path}/stats", "GET", f"/v2/models/{path}/stats", pick=counts)
    http("all stats", "GET", "/v2/models/stats", pick=counts)
    rpc("stats of absent", "ModelStatistics", pb.ModelStatisticsRequest(name="absent"))


def control():
    for name, body in [("", None), (" ready", {"ready": True}), (" not JSON", b"{")]:
        http(f"index{name}", "POST", "/v2/repository/index", body)
    http("GET index", "GET", "/v2/repository/index")
    rpc("index", "RepositoryIndex", pb.RepositoryIndexRequest())
    config = json.dumps({"backend": "identity", "max_batch_size": 3} | {
        key + "put": [{"name": key.upper() + "PUT0", "data_type": "TYPE_FP32", "dims": [2]}] for key in ["in", "out"]
    } | {"instance_group": [{"kind": "KIND_CPU"}]})  # fmt: skip
    models = "/v2/repository/models"
    http("load with a config", "POST", f"{models}/pairs/load", {"parameters": {"config": config}})
    http("metadata after load", "GET", "/v2/models/pairs")
    http("load with a number for a config", "POST", f"{models}/pairs/load", {"parameters": {"config": 1}})
    http("load absent", "POST", f"{models}/absent/load")
    http("unload absent", "POST", f"{models}/absent/unload")
    http("unload", "POST", f"{models}/pairs/unload", {"parameters": {"unload_dependents": True}})
    http("ready after unload", "GET", "/v2/models/pairs/ready")
    rpc("load", "RepositoryModelLoad", pb.RepositoryModelLoadRequest(model_name="pairs"))
    http("metadata after reload", "GET", "/v2/models/pairs")
    rpc("load absent", "RepositoryModelLoad", pb.RepositoryModelLoadRequest(model_name="absent"))
    for route, changes in [
        ("logging", [{"log_verbose_level": 0, "log_info": False}, {"log_format": "x"}, {"log_file": "f"}, {"log_info": True}]),
        ("trace/setting", [{"trace_rate": "7", "trace_level": ["OFF"]}, {"trace_rate": "x"}, {"trace_file": "f"}]),
        ("models/fp32/trace/setting", [{"trace_count": "5"}, {"trace_count": None}]),
        ("models/absent/trace/setting", []),
    ]:
        http(f"GET {route}", "GET", f"/v2/{route}")
        for change in changes:
            http(f"{route} {json.dumps(change)}", "POST", f"/v2/{route}", change)
    rpc("log settings", "LogSettings", pb.LogSettingsRequest())
    rpc("trace settings", "TraceSetting", pb.TraceSettingRequest())


def shared_memory():
    """Each server has an object of its own, of 64 bytes, which starts with two FP32 values at byte 8."""
    base = "/v2/systemsharedmemory"

    def register(name, case_name, **fields):
        http(
            case_name, "POST", f"{base}/region/{name}/register", lambda s: {"key": "/" + s.shared.name, "byte_size": 64} | fields
        )

    def keyless(body):
        return [{k: v for k, v in r.items() if k != "key"} for r in body]

    def at(*place):
        return [{"name": "INPUT0", "datatype": "FP32", "shape": [2], "parameters": region(*place)}]

    http("no regions", "GET", f"{base}/status")
    register("all", "register", offset=0)
    register("all", "register twice")
    register("x", "register an absent key", key="/neso-test-absent")
    register("x", "register too much", byte_size=1 << 20)
    register("x", "register nothing", byte_size=0)
    http("register with no key", "POST", f"{base}/region/x/register", {"byte_size": 8})
    rpc("register", "SystemSharedMemoryRegister", lambda s: pb.SystemSharedMemoryRegisterRequest(
        name="half", key=s.shared.name, byte_size=32))  # fmt: skip
    http("regions", "GET", f"{base}/status", pick=keyless)
    http("one region", "GET", f"{base}/region/half/status", pick=keyless)
    http("absent region", "GET", f"{base}/region/x/status")
    rpc("regions", "SystemSharedMemoryStatus", pb.SystemSharedMemoryStatusRequest(), lambda body: sorted(body["regions"]))
    rpc("absent region", "SystemSharedMemoryStatus", pb.SystemSharedMemoryStatusRequest(name="x"))
    both("input in a region", "fp32", at("all", 8, 8))
    both("output in a region", "fp32", ONE, outputs=output(**region("all", 16, 40)))
    case("region after output", lambda server: ("OK", server.shared.read_bytes()))
    both("input in an absent region", "fp32", at("x", 8))
    both("input past its region", "fp32", at("half", 8, 28))
    both("input of the wrong size", "fp32", at("all", 12))
    both("output too large for its region", "fp32", ONE, outputs=output(**region("all", 4)))
    both("classes in a region", "fp32", ONE, outputs=output(classification=1, **region("all", 64)))
    http("unregister", "POST", f"{base}/region/half/unregister")
    http("unregister absent", "POST", f"{base}/region/half/unregister")
    rpc("unregister all", "SystemSharedMemoryUnregister", pb.SystemSharedMemoryUnregisterRequest())
    http("no regions left", "GET", f"{base}/status")
    http("CUDA regions", "GET", "/v2/cudasharedmemory/status")
    http("CUDA unregister", "POST", "/v2/cudasharedmemory/unregister")
    rpc("CUDA regions", "CudaSharedMemoryStatus", pb.CudaSharedMemoryStatusRequest())
    rpc("CUDA unregister", "CudaSharedMemoryUnregister", pb.CudaSharedMemoryUnregisterRequest())
    rpc(
        "CUDA register",
        "CudaSharedMemoryRegister",
        pb.CudaSharedMemoryRegisterRequest(name="g", raw_handle=bytes(64), byte_size=8),
    )


for group in [descriptions, datatypes, shapes_and_names, parameters, bodies, generation, streams, shared_memory, control]:
    group()
