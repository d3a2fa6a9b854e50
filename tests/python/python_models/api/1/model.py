"""The request's `case` parameter names a method, whose result is sent as a tensor, a response or JSON."""

import json
import os
import sys
import time

import helper
import numpy as np
import triton_python_backend_utils as pb

from . import near


def raises(action):
    try:
        action()
    except Exception as error:
        return type(error).__name__


class TritonPythonModel:
    def initialize(self, args):
        self.args, self.kept, self.buffer, self.ready, self.cancelled = args, [], np.zeros(1 << 16, np.float32), True, 0
        self.families = [
            pb.MetricFamily(name=f"test_{name.lower()}", description="Of the test", kind=getattr(pb.MetricFamily, name))
            for name in ("COUNTER", "GAUGE", "HISTOGRAM")
        ]
        self.counter, self.gauge = (family.Metric(labels={"model": 'a"b'}) for family in self.families[:2])
        self.histogram = self.families[2].Metric(labels={}, buckets=[1, 10])

    def execute(self, requests):
        (request,) = requests
        result = getattr(self, json.loads(request.parameters())["case"])(request, request.inputs()[0].as_numpy())
        if isinstance(result, np.ndarray):
            result = pb.Tensor("Y", result)
        elif isinstance(result, dict):
            result = pb.Tensor("JSON", np.array([json.dumps(result)], dtype=object))
        if isinstance(result, pb.Tensor):
            result = pb.InferenceResponse([result])
        return [result] if isinstance(result, pb.InferenceResponse) else result

    def is_ready(self):
        return self.ready

    def finalize(self):
        pb.Logger.log_info("finalized api")

    def echo(self, request, x):
        return x

    def arguments(self, request, x):
        config = json.loads(self.args["model_config"])
        return {
            **self.args,
            "model_config": {k: config[k] for k in ("name", "backend", "max_batch_size", "input", "output", "parameters")},
            "group": {k: config["instance_group"][0][k] for k in ("name", "kind", "count", "gpus")},
            "dir": pb.get_model_dir(),
            "dims": pb.get_input_config_by_name(config, "X")["dims"],
            "dtype": pb.triton_string_to_numpy(pb.get_output_config_by_name(config, "Y")["data_type"]).__name__,
            "absent": pb.get_output_config_by_name(config, "Z"),
            "decoupled": pb.using_decoupled_model_transaction_policy(config),
            "imports": [helper.WHOSE, near.WHOSE],
        }

    def request(self, request, x):
        tensor = pb.get_input_tensor_by_name(request, "X")
        return {
            "id": request.request_id(),
            "correlation": request.correlation_id(),
            "flags": request.flags(),
            "timeout": request.timeout(),
            "parameters": json.loads(request.parameters()),
            "outputs": [type(request.requested_output_names()).__name__, *sorted(request.requested_output_names())],
            "cancelled": request.is_cancelled(),
            "context": request.trace().get_context(),
            "tensor": [tensor.name(), repr(tensor.shape()), tensor.is_cpu(), x.flags.writeable],
            "absent": pb.get_input_tensor_by_name(request, "Z"),
        }

    def helpers(self, request, x):
        encoded = pb.serialize_byte_tensor(np.array([[b"a\0", "é"], [7, b""]], dtype=object))
        response = pb.InferenceResponse(output_tensors=[], error=pb.TritonError("no", pb.TritonError.NOT_FOUND))
        return {
            "bytes": [encoded.hex(), repr(pb.deserialize_bytes_tensor(encoded).tolist())],
            "types": [pb.numpy_to_triton_type(pb.triton_to_numpy_type(code)) for code in range(1, 14)],
            "error": [response.has_error(), response.error().message(), int(response.error().code())],
            "constants": {name: int(getattr(pb, name)) for name in dir(pb) if name.startswith("TRITONSERVER_RE")},
        }

    def misuse(self, request, x):
        text, sender = pb.Tensor("T", np.array([b"a"], dtype=object)), request.get_response_sender()
        actions = [
            lambda: pb.Tensor("", x),
            lambda: pb.Tensor("T", [1]),
            lambda: pb.Tensor("T", x.astype(complex)),
            text.to_dlpack,
            lambda: pb.InferenceResponse([None]),
            lambda: sender.send(None, 0),
            lambda: sender.send(None, 1),
        ]
        return {"raised": [raises(action) for action in actions]}

    def both(self, request, x):
        return pb.InferenceResponse([pb.Tensor("Y", x), pb.Tensor("JSON", np.array([b"1"])), pb.Tensor("UNLISTED", x)])

    def wrong_shape(self, request, x):
        return np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3))

    def dlpack(self, request, x):
        doubled = np.from_dlpack(request.inputs()[0]) * 2
        return pb.Tensor.from_dlpack("Y", pb.Tensor("T", doubled[1:]).to_dlpack())

    def by_sender(self, request, x):
        request.get_response_sender().send(pb.InferenceResponse([pb.Tensor("Y", x)]), pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)

    def error(self, request, x):
        codes = "UNKNOWN INTERNAL NOT_FOUND INVALID_ARG UNAVAILABLE UNSUPPORTED ALREADY_EXISTS CANCELLED".split()  # noqa: SIM905
        return pb.InferenceResponse(error=pb.TritonError("as asked", getattr(pb.TritonError, codes[int(x[0])])))

    def throw(self, request, x):
        raise ValueError("thrown by the model")

    def too_many(self, request, x):
        return [pb.InferenceResponse([]), pb.InferenceResponse([])]

    def not_a_list(self, request, x):
        return (pb.InferenceResponse([]),)

    def metrics(self, request, x):
        self.counter.increment(2)
        self.gauge.set(5)
        self.gauge.increment(-1.5)
        self.histogram.observe(3)
        return {"values": [self.counter.value(), self.gauge.value()]}

    def noisy(self, request, x):
        print("printed by the model")
        os.write(1, b"\0\xff" * 100)
        pb.Logger.log("warned by the model", pb.Logger.WARNING)
        pb.Logger.log_verbose("whispered by the model")
        return x

    def keep(self, request, x):
        self.kept.append(x)
        return {"sums": [float(kept.sum()) for kept in self.kept]}

    def write_after(self, request, x):
        request.get_response_sender().send(pb.InferenceResponse([pb.Tensor("Y", x)]), pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
        x[:] = -1

    def part(self, request, x):
        return x[len(x) // 3 :]

    def reuse(self, request, x):
        self.buffer[:] = x[0]
        return self.buffer

    def await_cancel(self, request, x):
        while not request.is_cancelled():
            time.sleep(0.005)
        self.cancelled += 1
        return x

    def count_cancels(self, request, x):
        return {"count": self.cancelled}

    def set_ready(self, request, x):
        self.ready = bool(x[0])
        return x

    def with_parameters(self, request, x):
        return pb.InferenceResponse([], parameters={"text": "é", "number": 7, "flag": True})

    def leave(self, request, x):
        sys.exit(3)

    def fork(self, request, x):
        if (child := os.fork()) == 0:
            pb.Logger.log_info("logged by a child")
            self.kept.clear()  # which must not end the parent's loans
            os._exit(0)
        os.waitpid(child, 0)
        return x
