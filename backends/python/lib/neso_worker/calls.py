"""A model's calls to other models."""

from __future__ import annotations

import json
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from . import link, outbox
from .request import InferenceRequest, InferenceResponse

if TYPE_CHECKING:
    from collections.abc import Callable

    from .inbox import Message


class ResponseIterator:
    """The responses to one call, in order. The last may be empty. Dropping it leaves the call running."""

    def __init__(self, request: InferenceRequest, decoupled: bool, arrived: Callable[[], object] = bool) -> None:
        answers: SimpleQueue[Message] = SimpleQueue()

        def listener(answer: Message) -> None:
            answers.put(answer)
            arrived()

        self._answers, self._finished = answers, False
        self._id = link.ask(outbox.INFER, decoupled, json.dumps(request._meta).encode(), request._inputs, listener)

    def __iter__(self) -> ResponseIterator:
        return self

    def __next__(self) -> InferenceResponse:
        if self._finished:
            raise StopIteration
        _, flags, _, meta, tensors = self._answers.get()
        self._finished = bool(flags & outbox.FINAL)
        response = InferenceResponse(tensors, link.error_of(flags, meta))
        if not response.has_error():
            response._parameters = meta
        return response

    def cancel(self) -> None:
        outbox.send(outbox.encode(outbox.ABANDON, id=self._id))


def start(request: InferenceRequest, decoupled: bool) -> Any:
    """Returns a future that is done at the first response. No thread waits for it, so any number can run at once."""
    import asyncio

    loop = asyncio.get_running_loop()
    future = loop.create_future()

    def settle() -> None:
        if not future.done():
            future.set_result(responses if decoupled else next(responses))

    def arrived() -> None:
        if not future.done() and not loop.is_closed():
            loop.call_soon_threadsafe(settle)

    responses = ResponseIterator(request, decoupled, arrived)
    return future
