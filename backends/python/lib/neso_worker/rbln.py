"""The rbln backend: a file compiled for Rebellions' NPUs, run by their SDK."""

from __future__ import annotations

import json
import os

import rebel

from . import binding, server
from .errors import TritonModelException
from .request import InferenceRequest, InferenceResponse
from .tensor import Tensor


class TritonPythonModel:
    async def initialize(self, args: dict[str, str]) -> None:  # on the event loop that will use the runtime
        config, device = json.loads(args["model_config"]), int(args["model_instance_device_id"])
        if device >= rebel.device_count():
            raise TritonModelException(f"the instance is on NPU {device}, but the RBLN SDK sees {rebel.device_count()} NPUs")
        self._types, names = binding.output_types(config), binding.input_names(config)
        found = binding.positions("input", names, [()] * len(names))
        self._inputs = sorted(found, key=found.__getitem__)
        file = os.path.join(server.version_dir, config["default_model_filename"])
        self._runtime = rebel.AsyncRuntime(file, device=device, tensor_type="np", parallel=server.lanes)

    async def execute(self, requests: list[InferenceRequest]) -> list[InferenceResponse]:
        return [await self._run(request) for request in requests]

    async def _run(self, request: InferenceRequest) -> InferenceResponse:
        inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        result = await self._runtime.async_run(*(inputs[name] for name in self._inputs))
        arrays = result if isinstance(result, (list, tuple)) else [result]
        found = binding.positions("output", self._types, [()] * len(arrays))
        # The copies are safe from a run that overlaps this one's response and reuses its buffers.
        return InferenceResponse(binding.check_types([Tensor(name, arrays[i].copy()) for name, i in found.items()], self._types))
