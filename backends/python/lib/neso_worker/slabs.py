"""Large tensors: pieces of the server's memory that are on loan for as long as their objects live."""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
from typing import TYPE_CHECKING, Any

import numpy as np

from . import outbox

if TYPE_CHECKING:
    from .tensor import Array

THRESHOLD = 32 << 10  # slab.Threshold
EXTENT = struct.Struct("<QQQ")

# The mmap module would spend a descriptor on each mapping.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64
_libc.madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int

# Addresses by slab. Mappings are kept, since faulting one in costs as much as a copy.
_shared: dict[int, int] = {}
_idle_private: dict[int, list[int]] = {}

# The top bytes of the /proc/self/pagemap entries whose page is absent, or is still the file's.
_PRESENT, _SWAPPED, _FILE = 0x80, 0x40, 0x20
_UNWRITTEN = bytes(top for top in range(256) if top & _FILE or not top & (_PRESENT | _SWAPPED))


def _map(slab: int, size: int, flags: int) -> int:
    address: int = _libc.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, outbox.SLABS, slab)
    if address == -1:
        raise OSError(ctypes.get_errno(), "cannot map tensor memory")
    return address


def _written(address: int, size: int) -> bool:
    """Reports whether a private mapping may differ from its file."""
    first, last = address // mmap.PAGESIZE, (address + size - 1) // mmap.PAGESIZE
    try:
        with open("/proc/self/pagemap", "rb", 0) as pagemap:
            entries = os.pread(pagemap.fileno(), 8 * (last - first + 1), 8 * first)
    except OSError:  # as in some sandboxes
        return True
    return not entries or bool(entries[7::8].translate(None, _UNWRITTEN))


class Loan:
    """A slab on loan. Used as it is, it is a spare one for an output."""

    def __init__(self, slab: int, size: int) -> None:
        self.slab, self.size = slab, size

    def fill(self, data: Array) -> bytes:
        """Copies data in, and returns its extent."""
        if self.slab not in _shared:
            _shared[self.slab] = _map(self.slab, self.size, mmap.MAP_SHARED)
        ctypes.memmove(_shared[self.slab], data.ctypes.data, data.nbytes)
        return EXTENT.pack(self.slab, self.size, 0)

    def __del__(self) -> None:
        outbox.append(outbox.encode(outbox.RELEASE, meta=self.slab.to_bytes(8, "little")))
        if not outbox.corked:
            outbox.flush()


class Input(Loan):
    """A loan that arrays view copy-on-write, through a mapping of its own, so that nobody else sees a write."""

    address = 0

    def __init__(self, slab: int, size: int) -> None:
        super().__init__(slab, size)
        try:
            self.address = _idle_private.setdefault(slab, []).pop()
        except IndexError:
            self.address = _map(slab, size, mmap.MAP_PRIVATE)
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": (self.address, False)}

    def __del__(self) -> None:
        if self.address and outbox.connected:
            if _written(self.address, self.size):
                _libc.madvise(self.address, self.size, mmap.MADV_DONTNEED)
            _idle_private[self.slab].append(self.address)
        super().__del__()


def extent_of(data: Array) -> bytes | None:
    """Returns where data lies, if it is a part of an input that has not been written to."""
    base: Any = data
    while isinstance(base, np.ndarray):
        base = base.base
    if isinstance(base, Input) and not _written(address := data.ctypes.data, data.nbytes):
        return EXTENT.pack(base.slab, base.size, address - base.address)
    return None
