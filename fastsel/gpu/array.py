"""Arrays in device memory."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from .._keys import BFLOAT16
from . import _dlpack

_DLPACK_CUDA = 2
_DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "V": 4, "c": 5, "b": 6}


@lru_cache(1024)
def c_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    strides = [itemsize] * len(shape)
    for dim in range(len(shape) - 1, 0, -1):
        strides[dim - 1] = strides[dim] * shape[dim]
    return tuple(strides)


class DeviceArray:
    """A strided view of device memory that `owner` keeps alive.

    Callers get one when their input is not a PyTorch, CuPy or PyCUDA array. It exports DLPack and
    `__cuda_array_interface__`, and its contents are complete by then.
    """

    __slots__ = ("dtype", "ordinal", "owner", "pointer", "shape", "strides")

    def __init__(
        self,
        pointer: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...] | None,
        dtype: "np.dtype[Any]",
        owner: Any,
        ordinal: int,
    ) -> None:
        self.pointer, self.shape, self.dtype, self.owner, self.ordinal = pointer, shape, dtype, owner, ordinal
        self.strides = c_strides(shape, dtype.itemsize) if strides is None else strides

    @classmethod
    def from_dlpack(cls, capsule: Any, ordinal: int) -> "DeviceArray":
        pointer, shape, strides, code, bits = _dlpack.read_capsule(capsule)
        kind = next((kind for kind, known in _DLPACK_CODES.items() if known == code), None)
        if kind is None or bits < 8:
            raise TypeError(f"DLPack type {code} of {bits} bits is not supported")
        dtype = BFLOAT16 if kind == "V" else np.dtype(f"{kind}{bits // 8}")
        byte_strides = None if strides is None else tuple(stride * dtype.itemsize for stride in strides)
        return cls(pointer, shape, byte_strides, dtype, capsule, ordinal)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def is_contiguous(self) -> bool:
        dense = c_strides(self.shape, self.dtype.itemsize)
        return all(size == 1 or a == b for size, a, b in zip(self.shape, self.strides, dense))

    def bounds(self) -> tuple[int, int]:
        """The lowest address, and one past the highest."""
        spans = [(size - 1) * stride for size, stride in zip(self.shape, self.strides)]
        low, high = sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)
        return self.pointer + low, self.pointer + high + self.dtype.itemsize

    def restride(self, shape: tuple[int, ...], strides: tuple[int, ...] | None, offset: int = 0) -> "DeviceArray":
        return DeviceArray(self.pointer + offset, shape, strides, self.dtype, self.owner, self.ordinal)

    def reshape(self, shape: tuple[int, ...]) -> "DeviceArray":
        """Of a contiguous array."""
        return self.restride(shape, None)

    def transpose(self, order: Sequence[int]) -> "DeviceArray":
        return self.restride(tuple([self.shape[dim] for dim in order]), tuple([self.strides[dim] for dim in order]))

    def view(self, dtype: "np.dtype[Any]") -> "DeviceArray":
        """A dtype of another size needs a contiguous array, and changes its last dimension."""
        shape, strides = self.shape, self.strides
        if dtype.itemsize != self.dtype.itemsize:
            shape = (*shape[:-1], shape[-1] * self.dtype.itemsize // dtype.itemsize)
            strides = c_strides(shape, dtype.itemsize)
        return DeviceArray(self.pointer, shape, strides, dtype, self.owner, self.ordinal)

    def __getitem__(self, index: Any) -> "DeviceArray":
        """Takes integers, slices, None and a final ellipsis, as NumPy does."""
        dims, kept, offset = list(zip(self.shape, self.strides)), [], 0
        for part in index if isinstance(index, tuple) else (index,):
            if part is None:
                kept.append((1, 0))
            elif part is not ...:
                size, stride = dims.pop(0)
                chosen = range(size)[part]
                if isinstance(chosen, range):
                    kept.append((len(chosen), stride * chosen.step))
                offset += stride * (chosen.start if isinstance(chosen, range) else chosen)
        kept += dims
        return self.restride(tuple([size for size, _ in kept]), tuple([stride for _, stride in kept]), offset)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device='cuda:{self.ordinal}')"

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self.shape,
            "strides": None if self.is_contiguous() else self.strides,
            "typestr": self.dtype.str,
            "data": (self.pointer if self.size else 0, False),
            "stream": None,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self.ordinal

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: Any = None
    ) -> Any:
        if copy or dl_device not in (None, self.__dlpack_device__()) or self.dtype.kind not in _DLPACK_CODES:
            raise BufferError(f"{self} can be exported only in place, and only if DLPack has its dtype")
        strides = tuple(stride // self.dtype.itemsize for stride in self.strides)
        code, bits = _DLPACK_CODES[self.dtype.kind], 8 * self.dtype.itemsize
        return _dlpack.make_capsule(self, self.pointer, self.ordinal, self.shape, strides, code, bits)
