"""The one ordered way to the server, for any thread and any __del__."""

from __future__ import annotations

import os
import struct
import threading
from collections import deque

# The descriptors, kinds and flags of backends/worker/message.go.
SOCKET, SLABS, ASIDES, LIBRARY = range(3, 7)
LOAD, REQUEST, EXECUTE = range(1, 4)
CANCEL, HURRY, ANSWER, PROBE = range(33, 37)
READY, RESPONSE, DONE, ALLOCATE, RELEASE, INFER, ABANDON, QUERY, NOTE, PROBED = range(65, 75)
FINAL, FAILURE = 1, 2
HEADER = struct.Struct("<IBBHQQQ")

# False in a unit test, and in a process that a model forks.
connected = False
# True while the main thread is sure to flush soon.
corked = False

_messages: deque[bytes] = deque()
_writing = threading.Lock()
append = _messages.append


def pad(data: bytes) -> bytes:
    return data + bytes(-len(data) & 7)


def encode(kind: int, flags: int = 0, id: int = 0, arg: int = 0, meta: bytes = b"") -> bytes:
    """Returns a message that has no tensors."""
    padded = pad(meta)
    return HEADER.pack(HEADER.size - 4 + len(padded), kind, flags, 0, id, arg, len(meta)) + padded


def send(message: bytes) -> None:
    append(message)
    flush()


def flush() -> None:
    """Writes what has been appended, or leaves that to the thread that is writing. So it cannot deadlock."""
    while _messages and _writing.acquire(False):
        try:
            data = b"".join([_messages.popleft() for _ in range(len(_messages))])
            while data and connected:
                data = data[os.write(SOCKET, data) :]
        except ConnectionError:
            pass  # the server is gone, which the main thread will read
        finally:
            _writing.release()
