"""DLPack in both directions. It reads the C struct itself, since numpy knows no BF16."""

from __future__ import annotations

import ctypes
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import TritonModelException
from .tensor import BF16, BYTES, STORAGE

if TYPE_CHECKING:
    from .tensor import Array


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("kind", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_CPU_DEVICES = (1, 3)  # plain and pinned memory
_KINDS = {code: 4 if code == BF16 else {"i": 0, "u": 1, "f": 2, "b": 6}[t.kind] for code, t in STORAGE.items() if code != BYTES}
_CODES = {(kind, 8 * STORAGE[code].itemsize, 1): code for code, kind in _KINDS.items()}
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


def _open(capsule: Any) -> _DLTensor:
    try:
        return _DLTensor.from_address(_pointer(capsule, b"dltensor"))
    except ValueError:
        raise TritonModelException(f"expected a DLPack tensor or an unused capsule, got {capsule!r}") from None


def to_dlpack(array: Array, code: int) -> Any:
    if code == BYTES:
        raise TritonModelException("DLPack does not have support for string tensors.")
    capsule = np.require(array, requirements="W").view(f"u{array.itemsize}").__dlpack__()
    _open(capsule).kind = _KINDS[code]
    return capsule


class _Memory:
    """Keeps a capsule, and so its owner's memory, for as long as an array needs it."""

    def __init__(self, capsule: Any, t: _DLTensor, code: int) -> None:
        self.capsule = capsule
        self.__array_interface__ = {
            "version": 3,
            "typestr": STORAGE[code].str,
            "data": (t.data + t.byte_offset, False),
            "shape": tuple(t.shape[i] for i in range(t.ndim)),
            "strides": tuple(t.strides[i] * t.bits // 8 for i in range(t.ndim)) if t.strides else None,
        }


def from_dlpack(source: Any) -> tuple[Array, int]:
    """Returns an array of source's memory, and its type's code."""
    if isinstance(source, np.ndarray):
        source = np.require(source, requirements="W")  # numpy exports nothing that is read-only
    capsule = source.__dlpack__() if hasattr(source, "__dlpack__") else source
    t = _open(capsule)
    if t.device_type not in _CPU_DEVICES:
        return from_dlpack(_to_cpu(capsule))
    code = _CODES.get((t.kind, t.bits, t.lanes))
    if code is None:
        raise TritonModelException(f"DLPack type {t.kind} of {t.bits} bits and {t.lanes} lanes is not supported")
    memory = _Memory(capsule, t, code)
    if not t.data:  # as PyTorch has it for a tensor with no elements
        return np.empty(t.shape[: t.ndim], STORAGE[code]), code
    return np.asarray(memory), code


def _to_cpu(capsule: Any) -> Any:
    if torch := sys.modules.get("torch"):
        return torch.from_dlpack(capsule).cpu()
    if cupy := sys.modules.get("cupy"):
        return cupy.from_dlpack(capsule).get()
    raise TritonModelException("a tensor on a device must come from PyTorch or CuPy; copy any other to the CPU first")
