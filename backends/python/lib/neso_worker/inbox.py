"""Reading the server's messages."""

from __future__ import annotations

import os
import struct
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from .outbox import HEADER
from .slabs import EXTENT, Input, Loan
from .tensor import BYTES, STORAGE, deserialize_bytes_tensor, received

if TYPE_CHECKING:
    from collections.abc import Iterator

    # Kind, flags, ID, meta, and Tensors or spare Loans.
    Message = tuple[int, int, int, bytes, list[Any]]

TENSOR = struct.Struct("<IIQ")
_READ_SIZE = 64 << 10  # malloc would map anything much larger afresh each time


@lru_cache(1024)
def _describe(descriptor: bytes) -> tuple[str, int, tuple[int, ...], Any]:
    code, rank = descriptor[:2]
    return descriptor[8 + 8 * rank :].decode(), code, struct.unpack_from(f"<{rank}q", descriptor, 8), STORAGE.get(code)


class Inbox:
    def __init__(self, fd: int) -> None:
        self._fd, self._data = fd, b""

    def fill(self) -> bool:
        """Waits for at least one whole message. It returns False at the end of the stream."""
        parts, have = [self._data], len(self._data)
        need = 4 + int.from_bytes(self._data[:4], "little") if have >= 4 else 4
        while have < need:
            try:
                part = os.read(self._fd, _READ_SIZE)
            except ConnectionError:
                return False
            if not part:
                return False
            parts.append(part)
            have += len(part)
            if need == 4 <= have:
                need += int.from_bytes(b"".join(parts)[:4], "little")
        self._data = b"".join(parts)
        return True

    def messages(self) -> Iterator[Message]:
        """Yields the whole messages that have been read. It must run to its end."""
        data, start = self._data, 0
        while len(data) - start >= HEADER.size:
            size, kind, flags, count, id, _, meta_size = HEADER.unpack_from(data, start)
            if start + 4 + size > len(data):
                break
            at, start = start + HEADER.size, start + 4 + size
            yield kind, flags, id, data[at : at + meta_size], _tensors(data, at + (meta_size + 7 & -8), count) if count else []
        self._data = data[start:]


def _tensors(message: bytes, at: int, count: int) -> list[Any]:
    tensors: list[Any] = []
    for _ in range(count):
        descriptor_size, in_slab, size = TENSOR.unpack_from(message, at)
        at += TENSOR.size
        name, code, shape, dtype = _describe(message[at : at + descriptor_size])
        at += descriptor_size + 7 & -8
        stored_shape, stored_type = ((size,), np.uint8) if code == BYTES else (shape, dtype)
        if in_slab:
            slab, slab_size, offset = EXTENT.unpack_from(message, at)
            at += EXTENT.size
            if dtype is None:
                tensors.append(Loan(slab, slab_size))
                continue
            data = np.asarray(Input(slab, slab_size))[offset : offset + size].view(stored_type).reshape(stored_shape)
        else:
            data = np.ndarray(stored_shape, stored_type, message, at).copy()
            at += size + 7 & -8
        tensors.append(received(name, code, deserialize_bytes_tensor(data).reshape(shape) if code == BYTES else data, data))
    return tensors
