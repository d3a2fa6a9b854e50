"""The conversation with the server: sending tensors, asking for things, and hearing asides."""

from __future__ import annotations

import itertools
import json
import struct
import threading
from functools import lru_cache
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from . import outbox
from .errors import TritonError, TritonModelException
from .inbox import TENSOR, Inbox
from .outbox import FAILURE, FINAL, HEADER, pad
from .slabs import THRESHOLD, Loan, extent_of

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from .inbox import Message
    from .tensor import Tensor

_MAX_ERROR = 1 << 20  # characters

# What the server has said: the calls that nobody waits for, the last batch to
# hurry for, and the slabs that it offers for the outputs of the running batch.
cancelled: frozenset[int] = frozenset()
hurry = 0
offers: list[Loan] = []

_offers_lock = threading.Lock()
_ids = itertools.count(1)
_listeners: dict[int, Callable[[Message], object]] = {}


@lru_cache(1024)
def _head(name: str, code: int, shape: tuple[int, ...], size: int) -> bytes:
    descriptor = struct.pack(f"<BB6x{len(shape)}q", code, len(shape), *shape) + name.encode()
    return TENSOR.pack(len(descriptor), size >= THRESHOLD, size) + pad(descriptor)


def post(kind: int, flags: int, id: int, arg: int, meta: bytes, tensors: Sequence[Tensor]) -> None:
    """Appends a message to the outbox. The tensors may change once it returns."""
    body, loans = [pad(meta)] if meta else [], []
    for tensor in tensors:
        data = tensor._data
        size = data.nbytes
        body.append(_head(tensor._name, tensor._code, tensor._array.shape, size))
        if size < THRESHOLD:
            body.append(pad(data.tobytes()) if size & 7 else data.tobytes())
        elif extent := extent_of(data):
            body.append(extent)
        else:
            loans.append(_allocate(size))  # released after the message that mentions it
            body.append(loans[-1].fill(data))
    rest = b"".join(body)
    outbox.append(HEADER.pack(HEADER.size - 4 + len(rest), kind, flags, len(tensors), id, arg, len(meta)) + rest)


def failure(kind: int, flags: int, id: int, error: TritonError) -> bytes:
    text = error.message()[:_MAX_ERROR].encode(errors="backslashreplace")
    return outbox.encode(kind, flags | FAILURE, id, meta=bytes([error.code()]) + text)


def error_of(flags: int, meta: bytes) -> TritonError | None:
    return TritonError(meta[1:].decode(errors="replace"), meta[0]) if flags & FAILURE else None


def withdraw(spare: list[Loan]) -> None:
    """Gives back the offers that a batch has not used."""
    if spare:
        with _offers_lock:
            spare.clear()


def _allocate(size: int) -> Loan:
    with _offers_lock:
        spare = offers
        if fits := [loan for loan in spare if size <= loan.size <= 2 * size]:
            spare.remove(best := min(fits, key=lambda loan: loan.size))
            return best
    allocated: Loan = _wait(outbox.ALLOCATE, size, b"")[4][0]
    return allocated


def ask(kind: int, arg: int, meta: bytes, tensors: Sequence[Tensor], listener: Callable[[Message], object]) -> int:
    """Sends a message and returns its ID. Another thread passes its answers to listener."""
    if not outbox.connected:
        raise TritonModelException("this call needs the server, and works only in the process that the server started")
    id = next(_ids)
    _listeners[id] = listener
    try:
        post(kind, 0, id, arg, meta, tensors)
    except BaseException:
        del _listeners[id]
        raise
    outbox.flush()
    return id


def _wait(kind: int, arg: int, meta: bytes) -> Message:
    answers: SimpleQueue[Message] = SimpleQueue()
    ask(kind, arg, meta, (), answers.put)
    answer = answers.get()
    if error := error_of(answer[1], answer[3]):
        raise TritonModelException(error.message())
    return answer


def query(**fields: Any) -> Any:
    """Asks for one of the services in backends/python/services.go."""
    return json.loads(_wait(outbox.QUERY, 0, json.dumps(fields).encode())[3])


def note(**fields: Any) -> None:
    """Is query without the wait."""
    outbox.send(outbox.encode(outbox.NOTE, meta=json.dumps(fields).encode()))


def hear_asides(probe: Callable[[int], object]) -> None:
    """Runs on a thread of its own, which sleeps through all plain requests."""
    inbox, last_cancel = Inbox(outbox.ASIDES), 0

    def hear() -> None:  # a frame of its own, so that no tensor outlives its use
        global cancelled, hurry
        nonlocal last_cancel
        for message in inbox.messages():
            kind, flags, id, meta, _ = message
            if kind == outbox.ANSWER:
                (_listeners.pop(id) if flags & FINAL else _listeners[id])(message)
            elif kind == outbox.HURRY:
                hurry = max(hurry, id)
                outbox.flush()
            elif kind == outbox.CANCEL and id > last_cancel:
                cancelled, last_cancel = frozenset(memoryview(meta).cast("Q")), id
            elif kind == outbox.PROBE:
                probe(id)

    while inbox.fill():
        hear()
