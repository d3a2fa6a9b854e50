"""Every Python model of the chaos run. Its name says what it does."""

import threading
import time
from pathlib import Path

import numpy as np
import triton_python_backend_utils as pb


def respond(values):
    return pb.InferenceResponse([pb.Tensor("OUTPUT0", values)])


class TritonPythonModel:
    def initialize(self, args):
        self.name, self.totals = args["model_name"], {}
        Path("/proc/self/comm").write_text(self.name)  # tells the killer whose worker this is

    def execute(self, requests):
        responses = [getattr(self, self.name)(r, pb.get_input_tensor_by_name(r, "INPUT0").as_numpy()) for r in requests]
        return None if self.name == "repeater" else responses

    def doubler(self, request, values):
        return respond(2 * values)

    cached = doubler

    def caller(self, request, values):
        inner = pb.InferenceRequest(
            model_name="openvino", requested_output_names=["OUTPUT0"], inputs=[pb.Tensor("INPUT0", values)]
        ).exec()
        if inner.has_error():
            return pb.InferenceResponse(error=inner.error())
        return respond(pb.get_output_tensor_by_name(inner, "OUTPUT0").as_numpy())

    def summer(self, request, values):
        key, flags = request.correlation_id(), request.flags()
        total = values + (0 if flags & pb.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START else self.totals.pop(key))
        if not flags & pb.TRITONSERVER_REQUEST_FLAG_SEQUENCE_END:
            self.totals[key] = np.array(total)
        return respond(total)

    def repeater(self, request, values):
        """Reads its input after execute has returned, from a thread."""
        sender = request.get_response_sender()

        def repeat():
            for factor in (1, 2, 3):
                time.sleep(0.001)
                sender.send(respond(factor * values))
            sender.send(flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)

        threading.Thread(target=repeat).start()
