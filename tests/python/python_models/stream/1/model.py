"""The request's `case` parameter names a way to send X + 0, X + 1 and X + 2."""

import asyncio
import json
import threading
import time

import triton_python_backend_utils as pb

FINAL = pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL


def response(y):
    return pb.InferenceResponse([pb.Tensor("Y", y)])


class TritonPythonModel:
    def execute(self, requests):
        (request,) = requests
        case = json.loads(request.parameters()).get("case", "inline")
        return getattr(self, case)(request.get_response_sender(), request.inputs()[0].as_numpy())

    def inline(self, sender, x):
        for i in range(3):
            sender.send(response(x + i))
        sender.send(flags=FINAL)

    def threaded(self, sender, x):
        threading.Timer(0.02, self.inline, (sender, x)).start()

    async def coroutine(self, sender, x):
        await asyncio.sleep(0.02)
        self.inline(sender, x)

    def one_buffer(self, sender, x):
        for i in range(3):
            sender.send(response(x), FINAL if i == 2 else 0)
            x += 1

    def error_first(self, sender, x):
        sender.send(pb.InferenceResponse(error=pb.TritonError("not fatal")))
        self.inline(sender, x)

    def nothing(self, sender, x):
        sender.send(flags=FINAL)

    def endless(self, sender, x):
        while not sender.is_cancelled():
            sender.send(response(x))
            time.sleep(0.005)
        sender.send(flags=FINAL)

    def forget(self, sender, x):
        pass

    async def throw_later(self, sender, x):
        await asyncio.sleep(0.02)
        raise ValueError("thrown later")
