"""Tensors and their types."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import TritonModelException

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = NDArray[Any]

TRITON_STRING_TO_NUMPY: dict[str, Any] = {
    "TYPE_BOOL": bool,
    **{f"TYPE_UINT{bits}": getattr(np, f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"TYPE_INT{bits}": getattr(np, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"TYPE_FP{bits}": getattr(np, f"float{bits}") for bits in (16, 32, 64)},
    "TYPE_STRING": np.object_,
}

# A type's code is its place in the table above, from 1. numpy has no BF16, so its bits are kept as uint16.
BYTES, BF16 = 13, 14
DTYPES = {code: np.dtype(kind) for code, kind in enumerate(TRITON_STRING_TO_NUMPY.values(), 1)}
_CODES = {dtype: code for code, dtype in DTYPES.items()}
TYPE_NAMES = {**dict(enumerate(TRITON_STRING_TO_NUMPY, 1)), BF16: "TYPE_BF16"}
STORAGE = {**DTYPES, BF16: np.dtype(np.uint16)}


def triton_string_to_numpy(triton_type_string: str) -> Any:
    return TRITON_STRING_TO_NUMPY[triton_type_string]


def triton_to_numpy_type(data_type: int) -> Any:
    return DTYPES[data_type].type if data_type in DTYPES else None


def numpy_to_triton_type(data_type: Any) -> int | None:
    dtype = np.dtype(data_type)
    return BYTES if dtype.kind in "SU" else _CODES.get(dtype)


def serialize_byte_tensor(input_tensor: Array) -> bytes | None:
    """Returns each element after its length, or None for an array of numbers."""
    if input_tensor.dtype.kind not in "OSU":
        return None
    parts: list[bytes] = []
    for element in input_tensor.ravel().tolist():
        data = element if isinstance(element, (bytes, bytearray)) else str(element).encode()
        parts += len(data).to_bytes(4, "little"), bytes(data)
    return b"".join(parts)


def deserialize_bytes_tensor(encoded_tensor: Any) -> Array:
    data, elements, end = bytes(encoded_tensor), [], 0
    while end < len(data):
        start = end + 4
        end = start + int.from_bytes(data[end:start], "little")
        elements.append(data[start:end])
    return np.array(elements, dtype=np.object_)


class Tensor:
    """A named array. It shares the memory of an array that is contiguous."""

    __slots__ = ("_array", "_code", "_data", "_name")
    _data: Array  # what travels: _array itself, unless the type is BYTES

    def __init__(self, name: str, numpy_array: Array) -> None:
        if not name:
            raise TritonModelException("Tensor name cannot be an empty string.")
        if type(numpy_array) is not np.ndarray and not isinstance(numpy_array, (np.ndarray, np.generic)):
            raise TypeError(f"tensor '{name}' needs a numpy array, got {type(numpy_array).__name__}; or use Tensor.from_dlpack")
        self._name = name
        self._array = self._data = array = np.asarray(numpy_array, order="C")
        self._code = _CODES.get(array.dtype, BYTES)
        if self._code == BYTES:
            data = serialize_byte_tensor(array)
            if data is None:
                raise TritonModelException(f"NumPy dtype is not supported: tensor '{name}' is {array.dtype}")
            self._data = np.frombuffer(data, np.uint8)

    def name(self) -> str:
        return self._name

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def triton_dtype(self) -> int:
        return self._code

    def is_cpu(self) -> bool:
        return True

    def as_numpy(self) -> Array:
        if self._code == BF16:
            raise TritonModelException("Tensor dtype is BF16 and cannot be converted to NumPy. Use to_dlpack() instead.")
        return self._array

    @staticmethod
    def from_dlpack(name: str, tensor: Any) -> Tensor:
        """Takes a capsule, or anything that has __dlpack__. What is on a GPU is copied to the CPU."""
        from .dlpack import from_dlpack

        array, code = from_dlpack(tensor)
        result = Tensor(name, array)
        result._code = code
        return result

    def to_dlpack(self) -> Any:
        from .dlpack import to_dlpack

        return to_dlpack(self._array, self._code)

    def __dlpack__(self, stream: Any = None, **options: Any) -> Any:
        if options.get("copy"):
            return received(self._name, self._code, self._array.copy(), self._data).to_dlpack()
        return self.to_dlpack()

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # the CPU


def received(name: str, code: int, array: Array, data: Array) -> Tensor:
    """Returns a tensor whose parts need no checks."""
    tensor = Tensor.__new__(Tensor)
    tensor._name, tensor._code, tensor._array, tensor._data = name, code, array, data
    return tensor
