from __future__ import annotations

import time

import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests: list[pb_utils.InferenceRequest]) -> list[pb_utils.InferenceResponse]:
        end = time.monotonic() + (10 + 0.5 * len(requests)) / 1000
        arrays = (pb_utils.get_input_tensor_by_name(r, "x").as_numpy() for r in requests)
        responses = [pb_utils.InferenceResponse([pb_utils.Tensor("y", a)]) for a in arrays]
        time.sleep(max(0, end - time.monotonic()))
        return responses
