"""The request's `case` parameter names a way to call the other models."""

import asyncio
import json
import time

import helper
import numpy as np
import triton_python_backend_utils as pb


def mirror(x, **options):
    options = {"model_name": "mirror", **options}
    return pb.InferenceRequest(inputs=[pb.Tensor("TYPE_FP32", x[None])], requested_output_names=["TYPE_FP32_OUT"], **options)


def call(name, x, **options):
    return pb.InferenceRequest(model_name=name, inputs=[pb.Tensor("X", x)], requested_output_names=["Y"], **options)


def total(response):
    return [float(tensor.as_numpy().sum(dtype=float)) for tensor in response.output_tensors()]


class TritonPythonModel:
    async def execute(self, requests):
        (request,) = requests
        result = await getattr(self, json.loads(request.parameters())["case"])(request.inputs()[0].as_numpy())
        if isinstance(result, np.ndarray):
            return [pb.InferenceResponse([pb.Tensor("Y", result)])]
        return [pb.InferenceResponse([pb.Tensor("JSON", np.array([json.dumps(result)], dtype=object))])]

    async def plain(self, x):
        response = mirror(x + 1, model_version=1, preferred_memory=pb.PreferredMemory(pb.TRITONSERVER_MEMORY_CPU)).exec()
        return pb.get_output_tensor_by_name(response, "TYPE_FP32_OUT").as_numpy()[0]

    async def together(self, x):
        return [total(response) for response in await asyncio.gather(*(mirror(x + i).async_exec() for i in range(8)))]

    async def streamed(self, x):
        request = call("stream", x)
        return [[total(response) for response in responses] for responses in (request.exec(True), await request.async_exec(True))]

    async def failing(self, x):
        return [mirror(x, model_name="absent").exec().has_error(), mirror(x.astype(np.int32)).exec().has_error()]

    async def readiness(self, x):
        return [pb.is_model_ready("mirror"), pb.is_model_ready("mirror", "7"), helper.WHOSE]

    async def abandon(self, x):
        responses = call("stream", x, parameters={"case": "endless"}).exec(decoupled=True)
        first = total(next(responses))
        responses.cancel()
        list(responses)
        return first

    async def forward(self, x):
        request = call("api", x, parameters={"case": "with_parameters"})
        return json.loads(request.exec().parameters())

    async def cycle(self, x):
        pb.unload_model("scribble")
        unloaded = pb.is_model_ready("scribble")
        pb.load_model("scribble")
        return [unloaded, pb.is_model_ready("scribble")]

    async def late(self, x):
        pb.Logger.log_info("sleeping before the call")
        time.sleep(0.5)
        return await self.plain(x)
