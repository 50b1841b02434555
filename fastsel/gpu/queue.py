"""One call's use of a GPU: its context, its stream, its memory and its launches."""

from ctypes import addressof, c_uint64
from functools import cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import driver
from .arguments import ceil_div, pack
from .array import DeviceArray
from .modules import Module, cached_image, copy_module

LEGACY_DEFAULT_STREAM = 1
_MOST_COPY_DIMS = 32


@cache
def _library(variant: Module, architecture: str) -> tuple[Any, bytes]:
    image = cached_image(variant, architecture, driver.compile_source)
    return driver.load_library(image), image


@cache
def _kernel(variant: Module, name: str, device: driver.Device) -> Any:
    return driver.find_kernel(_library(variant, device.architecture)[0], name, device, variant.shared_bytes)


class _Scratch:
    """Memory that returns to the pool in stream order."""

    __slots__ = ("context", "pointer", "stream")
    _free = staticmethod(driver.free_on_stream)  # still there while the interpreter shuts down

    def __init__(self, pointer: int, context: int, stream: int) -> None:
        self.pointer, self.context, self.stream = pointer, context, stream

    def __del__(self) -> None:
        self._free(self.pointer, self.context, self.stream)


class Queue:
    """Work on one stream, from construction until `close`."""

    def __init__(self, ordinal: int, stream: int, context: int | None = None) -> None:
        self.device = driver.get_device(ordinal)
        self.context = context or self.device.primary_context
        self.stream = stream
        driver.push_context(self.context)

    def close(self) -> None:
        driver.pop_context()

    def allocate(self, size: int) -> tuple[int, Any]:
        """Scratch memory: its address, and an object that keeps it."""
        pointer = driver.allocate_on_stream(self.device, max(size, 1), self.stream)
        return pointer, _Scratch(pointer, self.context, self.stream)

    def scratch(self, shape: tuple[int, ...], dtype: "np.dtype[Any]") -> DeviceArray:
        pointer, owner = self.allocate(prod(shape) * dtype.itemsize)
        return DeviceArray(pointer, shape, None, dtype, owner, self.device.ordinal)

    def empty(self, shape: tuple[int, ...], dtype: "np.dtype[Any]") -> DeviceArray:
        """Memory for a result."""
        return self.scratch(shape, dtype)

    def carve(self, *sizes: int) -> tuple[list[int], Any]:
        """Several aligned areas of scratch, from one allocation."""
        starts = [0]
        for size in sizes:
            starts.append(starts[-1] + (size + 255 & -256))
        pointer, owner = self.allocate(starts.pop())
        return [pointer + start for start in starts], owner

    def launch(self, variant: Module, name: str, blocks: int, argument: bytes, shared_bytes: int | None = None) -> None:
        kernel = _kernel(variant, name, self.device)
        if shared_bytes is None:
            shared_bytes = variant.shared_bytes
        driver.launch(kernel, blocks, variant.threads, shared_bytes, self.stream, argument)

    def blocks_for(self, items: int, items_per_block: int) -> int:
        """For a kernel that strides over the grid: enough blocks to fill the card several times."""
        return max(1, min(ceil_div(items, items_per_block), 32 * self.device.multiprocessors))

    def fill(self, pointer: int, byte: int, size: int) -> None:
        driver.fill(pointer, byte, size, self.stream)

    def zeros(self, size: int) -> tuple[int, Any]:
        pointer, owner = self.allocate(size)
        self.fill(pointer, 0, size)
        return pointer, owner

    def read_words(self, pointer: int, count: int) -> list[int]:
        """Waits for the stream."""
        words = (c_uint64 * count)()
        driver.copy(addressof(words), pointer, 8 * count, self.stream)
        driver.synchronize(self.stream)
        return list(words)

    def upload(self, array: NDArray[Any]) -> DeviceArray:
        """Keeps the order of the dimensions in memory, so that Fortran arrays need no transposition."""
        uploaded = self.scratch(array.shape, array.dtype)
        if not (array.flags.c_contiguous or array.flags.f_contiguous):
            array = array.copy("K")
        if array.size:
            driver.copy(uploaded.pointer, array.ctypes.data, array.nbytes, self.stream)
            driver.synchronize(self.stream)  # pinned memory is still being read until then
        return uploaded.restride(array.shape, array.strides)

    def download(self, array: DeviceArray) -> NDArray[Any]:
        result = np.empty(array.shape, array.dtype)
        if result.size:
            dense = self.contiguous(array)
            driver.copy(result.ctypes.data, dense.pointer, result.nbytes, self.stream)
            driver.synchronize(self.stream)
        return result

    def contiguous(self, array: DeviceArray) -> DeviceArray:
        return array if array.is_contiguous() else self.copy_into(self.scratch(array.shape, array.dtype), array)

    def copy_into(self, target: DeviceArray, source: DeviceArray) -> DeviceArray:
        """The target is contiguous."""
        dims = [dim for dim in zip(source.shape, source.strides) if dim[0] != 1] or [(1, 0)]
        if len(dims) > _MOST_COPY_DIMS:
            raise ValueError(f"the GPU takes strided arrays of up to {_MOST_COPY_DIMS} dimensions, not {len(dims)}")
        if source.size:
            shape, strides = zip(*dims, *[(0, 0)] * (_MOST_COPY_DIMS - len(dims)))
            argument = pack(source.pointer, target.pointer, source.size, len(dims), *shape, *strides)
            variant = copy_module(source.dtype.itemsize)
            self.launch(variant, "copy_to_c_order", self.blocks_for(source.size, variant.threads), argument)
        return target
