"""One instance of a model: its life, and what becomes of each thing that execute may do."""

from __future__ import annotations

import json
import threading
from functools import cached_property
from time import perf_counter_ns
from types import CoroutineType
from typing import Any

from . import link, outbox, server
from .errors import TritonError, TritonModelException, describe
from .outbox import FINAL
from .request import InferenceRequest, InferenceResponse, respond


class Instance:
    def __init__(self, model_class: Any, args: dict[str, str], auto_complete: bool) -> None:
        completed = None
        if auto_complete and hasattr(model_class, "auto_complete_config"):
            from .model_config import ModelConfig

            draft = ModelConfig(args["model_config"])
            completed = (model_class.auto_complete_config(draft) or draft).as_dict()
        args["model_config"] = link.query(complete={"config": completed})
        server.config = json.loads(args["model_config"])
        server.decoupled = server.config.get("model_transaction_policy", {}).get("decoupled", False)
        self._name = args["model_instance_name"]
        self._tasks: set[Any] = set()  # the event loop holds only weak references
        self._model = model_class()
        self._execute = self._model.execute
        self.has_probe = hasattr(self._model, "is_ready")
        if hasattr(self._model, "initialize"):
            self._result(self._model.initialize(args))

    def finalize(self) -> None:
        try:
            if hasattr(self._model, "finalize"):
                self._result(self._model.finalize())
        except Exception as error:
            server.Logger.log_error("finalize failed: " + describe(error))

    def execute(self, requests: list[InferenceRequest]) -> None:
        """Runs one batch. Its responses go to the outbox, or are left to its senders."""
        start = perf_counter_ns()
        try:
            responses = self._execute(requests[:])
            if type(responses) is not list or len(responses) != len(requests) or server.decoupled:
                responses = self._unusual(requests, responses)
        except BaseException as error:
            self._fail(requests, error)
            return
        took = perf_counter_ns() - start
        for request, response in zip(requests, responses):
            try:
                if request._sender is None and type(response) is InferenceResponse:
                    respond(request._call, response, FINAL, took)
                    request._sender = _ANSWERED
                elif response is None:
                    request.get_response_sender()  # which fails the request if the model drops it
                elif isinstance(response, InferenceResponse):
                    request.get_response_sender().send(response, FINAL)
                else:
                    raise TritonModelException(
                        f"Expected an 'InferenceResponse' in the execute return list, found {type(response)}"
                    )
            except Exception as error:
                self._fail([request], error)

    def _unusual(self, requests: list[InferenceRequest], result: Any) -> list[Any]:
        """Returns a response or None for each request."""
        if server.decoupled and isinstance(result, CoroutineType):
            task = self._start(self._guarded(requests[:], result))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            result = None
        result = self._result(result)
        if result is None:
            return [None] * len(requests)
        if server.decoupled:
            raise TritonModelException("The model is using the decoupled mode and the execute function must return None.")
        if not isinstance(result, list):
            raise TritonModelException(f"Expected a list in the execute return, found type '{type(result)}'.")
        if len(result) != len(requests):
            raise TritonModelException(
                "Number of InferenceResponse objects do not match the number of InferenceRequest objects: "
                f"{len(result)} for {len(requests)}"
            )
        return result

    async def _guarded(self, requests: list[InferenceRequest], coroutine: Any) -> None:
        try:
            await coroutine
        except BaseException as error:
            self._fail(requests, error)

    def _fail(self, requests: list[InferenceRequest], error: BaseException) -> None:
        text = f"Failed to process the request(s) for model instance '{self._name}', message: {describe(error)}"
        server.Logger.log_error(text)
        for request in requests:
            request.get_response_sender()._fail(TritonError(text))

    def probe(self, id: int) -> None:
        """Answers a Probe with what is_ready says."""
        try:
            error = None if self._result(self._model.is_ready()) else "is_ready returned False"
        except Exception as raised:
            error = "is_ready failed: " + describe(raised)
        unready = error and link.failure(outbox.PROBED, 0, id, TritonError(error, TritonError.UNAVAILABLE))
        outbox.send(unready or outbox.encode(outbox.PROBED, id=id))

    def _result(self, value: Any) -> Any:
        return self._start(value).result() if isinstance(value, CoroutineType) else value

    def _start(self, coroutine: Any) -> Any:
        import asyncio

        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    @cached_property
    def _loop(self) -> Any:
        """Runs on a thread of its own, so that tasks go on between batches."""
        import asyncio

        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        return loop


# The sender of every request that execute has answered by returning.
_ANSWERED = InferenceRequest().get_response_sender()
_ANSWERED.send(flags=FINAL)
