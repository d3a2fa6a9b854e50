"""Requests, responses, and the way from one to the other."""

from __future__ import annotations

import json
import threading
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from . import link, outbox, server
from .errors import TritonError, TritonModelException
from .outbox import FINAL, RESPONSE
from .tensor import Tensor

if TYPE_CHECKING:
    from collections.abc import Iterable

_START, _END = 1, 2
_RESERVED = ("sequence_id", "sequence_start", "sequence_end", "priority", "timeout", "triton_enable_empty_final_response")


def _tensors(values: Iterable[Tensor]) -> list[Tensor]:
    tensors = list(values)
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TritonModelException(f"expected a list of pb_utils.Tensor, but it holds {type(tensor).__name__}")
    return tensors


def _scalars(parameters: dict[str, Any] | None) -> dict[str, Any]:
    for key, value in (parameters or {}).items():
        if not isinstance(key, str) or not isinstance(value, (bool, int, float, str)):
            raise TritonModelException(
                f"a parameter needs a str as its key and a bool, int, float or str; got {key!r}: {value!r}"
            )
    return dict(parameters or {})


class InferenceResponse:
    __slots__ = ("_error", "_outputs", "_parameters")

    def __init__(
        self,
        output_tensors: Iterable[Tensor] = (),
        error: TritonError | str | None = None,
        parameters: dict[str, Any] | None = None,
    ) -> None:
        self._outputs = _tensors(output_tensors)
        self._error = error if error is None or isinstance(error, TritonError) else TritonError(error)
        self._parameters = json.dumps(_scalars(parameters)).encode() if parameters else b""

    def output_tensors(self) -> list[Tensor]:
        return list(self._outputs)

    def has_error(self) -> bool:
        return self._error is not None

    def error(self) -> TritonError | None:
        return self._error

    def parameters(self) -> str:
        return self._parameters.decode() or "{}"


def respond(call: int, response: InferenceResponse, flags: int, nanoseconds: int = 0) -> None:
    """Appends a response to the outbox."""
    if response._error is None:
        link.post(RESPONSE, flags, call, nanoseconds, response._parameters, response._outputs)
    else:
        outbox.append(link.failure(RESPONSE, flags, call, response._error))


class InferenceResponseSender:
    """Sends one request's responses, from any thread. For a request that a test made, it adds them to `sent`."""

    def __init__(self, call: int) -> None:
        self._call, self._lock = call, threading.Lock()
        self._closed = False  # to the model
        self._answered = False  # to the server, which needs no second message from a model that is not decoupled
        self.sent: list[InferenceResponse] = []

    def send(self, response: InferenceResponse | None = None, flags: int = 0) -> None:
        if flags not in (0, FINAL):
            raise TritonModelException("Unable to send response. Unsupported flag provided.")
        if not isinstance(response, InferenceResponse) and (response is not None or not flags):
            raise TritonModelException("Unable to send response. Give an InferenceResponse, the final flag, or both.")
        single = self._call and not server.decoupled
        with self._lock:
            if self._closed:
                raise TritonModelException("Unable to send response. Response sender has been closed.")
            if single and self._answered == (response is not None):
                raise TritonModelException("Unable to send response. Non-decoupled model must send exactly one response.")
            if not self._call:
                self.sent += [response] if response else []
            elif not self._answered:
                respond(self._call, response or InferenceResponse(), FINAL if single else flags)
            self._closed, self._answered = bool(flags), bool(flags or single)
        outbox.flush()

    def is_cancelled(self) -> bool:
        return self._call in link.cancelled

    def _fail(self, error: TritonError) -> None:
        with self._lock:
            if self._call and not self._answered:
                outbox.send(link.failure(RESPONSE, FINAL, self._call, error))
            self._closed = self._answered = True

    def __del__(self) -> None:
        if not self._answered and self._call:  # or its caller would wait for ever
            self._fail(TritonError("the model dropped the request without sending its final response"))


class PreferredMemory(NamedTuple):
    """Accepted and ignored: every tensor is on the CPU."""

    preferred_memory_type: int
    preferred_device_id: int = 0


class InferenceTrace:
    def get_context(self) -> None:
        return None


class InferenceRequest:
    """A request to this model, or one that it makes of another."""

    _call = 0  # the server's ID, for a request that came from it
    _encoded = b""  # its RequestMeta, which few models look at
    _sender: InferenceResponseSender | None = None
    _lock = threading.Lock()

    def __init__(
        self,
        request_id: str = "",
        correlation_id: int | str = 0,
        inputs: Iterable[Tensor] = (),
        requested_output_names: Iterable[str] = (),
        model_name: str = "",
        model_version: int = -1,
        flags: int = 0,
        timeout: int = 0,
        preferred_memory: PreferredMemory | None = None,
        trace: InferenceTrace | None = None,
        parameters: dict[str, Any] | None = None,
    ) -> None:
        if not isinstance(correlation_id, (int, str)):
            raise TritonModelException("Correlation ID must be integer or string")
        self._inputs = _tensors(inputs)
        self._meta = {
            "model": model_name,
            "version": str(model_version) if model_version >= 0 else "",
            "id": request_id,
            "outputs": sorted(set(requested_output_names)),
            "parameters": {"sequence_id": correlation_id, "timeout": timeout, **_scalars(parameters)},
        }
        self.set_flags(flags)

    @cached_property
    def _meta(self) -> dict[str, Any]:
        meta = (
            json.loads(self._encoded.decode(errors="replace")) if self._encoded else {"id": "", "outputs": [], "parameters": {}}
        )
        meta["outputs"] = meta["outputs"] or [output["name"] for output in server.config["output"]]
        return {"model": server.config["name"], **meta}

    def inputs(self) -> list[Tensor]:
        return list(self._inputs)

    def request_id(self) -> str:
        return str(self._meta["id"])

    def requested_output_names(self) -> set[str]:
        return set(self._meta["outputs"])

    def correlation_id(self) -> Any:
        return self._meta["parameters"].get("sequence_id", 0)

    def flags(self) -> int:
        parameters = self._meta["parameters"]
        return _START * bool(parameters.get("sequence_start")) | _END * bool(parameters.get("sequence_end"))

    def set_flags(self, flags: int) -> None:
        self._meta["parameters"].update(sequence_start=bool(flags & _START), sequence_end=bool(flags & _END))

    def timeout(self) -> int:
        return int(self._meta["parameters"].get("timeout", 0))

    def parameters(self) -> str:
        own = {key: value for key, value in self._meta["parameters"].items() if key not in _RESERVED}
        return json.dumps(own, separators=(",", ":"), sort_keys=True, ensure_ascii=False)

    def trace(self) -> InferenceTrace:
        return InferenceTrace()

    def set_release_flags(self, flags: int) -> None:
        if flags != 1:
            raise TritonModelException("rescheduling a request is not supported; loop in a decoupled model instead")

    def is_cancelled(self) -> bool:
        return self._call in link.cancelled

    def get_response_sender(self) -> InferenceResponseSender:
        with self._lock:
            if self._sender is None:
                self._sender = InferenceResponseSender(self._call)
            return self._sender

    def exec(self, decoupled: bool = False) -> Any:
        """Runs the request, and returns its response or, if decoupled, an iterator of them."""
        from .calls import ResponseIterator

        responses = ResponseIterator(self, decoupled)
        return responses if decoupled else next(responses)

    def async_exec(self, decoupled: bool = False) -> Any:
        """Starts the request, and returns a future of what exec returns."""
        from .calls import start

        return start(self, decoupled)


def incoming(call: int, meta: bytes, inputs: list[Tensor]) -> InferenceRequest:
    request = InferenceRequest.__new__(InferenceRequest)
    request._call, request._encoded, request._inputs = call, meta, inputs
    return request
