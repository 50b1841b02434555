"""Calls that run on the GPU: each library's arrays, current stream and allocator."""

import sys
from functools import cache
from math import prod
from typing import Any

import numpy as np

from ._host import NUMPY, HostSite, check_dense_tensor
from ._keys import BFLOAT16
from ._sites import is_on_device, is_tensor
from .gpu import columns, driver, reduce, runs, segments, top_k, unique
from .gpu.array import DeviceArray, c_strides
from .gpu.queue import LEGACY_DEFAULT_STREAM, Queue

_Shape = tuple[int, ...]


@cache
def _numpy_dtype(torch_dtype: Any) -> "np.dtype[Any]":
    name = str(torch_dtype).removeprefix("torch.")
    if name == "bfloat16":
        return BFLOAT16
    if not hasattr(np, name):
        raise TypeError(f"tensors of {torch_dtype} are not supported")
    return np.dtype(name)


@cache
def _torch_dtype(dtype: "np.dtype[Any]") -> Any:
    return getattr(sys.modules["torch"], "bfloat16" if dtype == BFLOAT16 else dtype.name)


def _view_tensor(tensor: Any, name: str) -> DeviceArray:
    check_dense_tensor(tensor, name)
    dtype = _numpy_dtype(tensor.dtype)
    if tensor.is_neg() or (dtype.kind == "c" and tensor.is_conj()):
        tensor = tensor.resolve_neg().resolve_conj()
    strides = None if tensor.is_contiguous() else tuple([stride * dtype.itemsize for stride in tensor.stride()])
    return DeviceArray(tensor.data_ptr(), tuple(tensor.shape), strides, dtype, tensor, tensor.get_device())


def _is_instance(x: Any, module: str, name: str) -> bool:
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


class DeviceSite(Queue):
    """What all GPU calls share. It has the same methods as HostSite."""

    on_host = False
    # The back end's functions take a queue first, so they serve as methods.
    top_k, segment_top_k = top_k.top_k, segments.segment_top_k
    unique, runs, reduce_by_key = unique.unique, runs.runs, reduce.reduce_by_key
    pack, unpack, take, put_numbers = columns.pack, columns.unpack, columns.take, columns.put_numbers
    column_ranges, first_difference = columns.column_ranges, columns.first_difference

    @property
    def backend(self) -> "DeviceSite":
        return self

    def view(self, x: Any, name: str) -> Any:
        """Further arguments of a call may be on the host, or belong to another library."""
        if not is_on_device(x):
            return NUMPY.view(x, name)
        array = self._view_device_array(x, name)
        if array.size and array.ordinal != self.device.ordinal:
            raise ValueError(f"{name} is on cuda:{array.ordinal}, but the call runs on cuda:{self.device.ordinal}")
        if not array.dtype.isnative or any(step % array.dtype.alignment for step in (array.pointer, *array.strides)):
            raise ValueError(f"{name} is unaligned or byte-swapped, which the GPU cannot read in place")
        return array

    def _view_device_array(self, x: Any, name: str) -> DeviceArray:
        if is_tensor(x):
            return _view_tensor(x, name)
        if hasattr(x, "__dlpack__"):
            capsule = x.__dlpack__(stream=self.stream or LEGACY_DEFAULT_STREAM)
            return DeviceArray.from_dlpack(capsule, x.__dlpack_device__()[1])
        interface = x.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise TypeError(f"{name} is a masked array; pass its data, with `where=` for top_k")
        if interface.get("stream") not in (None, self.stream):
            driver.synchronize(interface["stream"])
        pointer, strides = int(interface["data"][0]), interface.get("strides")
        return DeviceArray(
            pointer, tuple(map(int, interface["shape"])), tuple(map(int, strides)) if strides else None,
            np.dtype(interface["typestr"]), x, driver.locate(pointer)[0],
        )  # fmt: skip

    def view_target(self, x: Any, name: str) -> Any:
        if not is_on_device(x):
            raise TypeError(f"{name} must be an array on the GPU, as the input is")
        if not is_tensor(x) and getattr(x, "__cuda_array_interface__", {"data": (0, True)})["data"][1]:
            raise ValueError(f"{name} is read-only")
        return self.view(x, name)

    def overlap(self, first: Any, second: Any) -> bool:
        if isinstance(second, np.ndarray) or not (first.size and second.size):
            return False
        (low, high), (other_low, other_high) = first.bounds(), second.bounds()
        return bool(low < other_high and other_low < high)

    def place(self, array: Any) -> DeviceArray:
        return array if type(array) is DeviceArray else self.upload(NUMPY.place(array))

    def is_placed(self, array: Any) -> bool:
        return type(array) is DeviceArray

    def fetch(self, array: DeviceArray) -> Any:
        return array

    def give(self, array: Any) -> Any:
        raise NotImplementedError

    def is_contiguous(self, array: DeviceArray) -> bool:
        return array.is_contiguous()

    def flatten(self, array: DeviceArray) -> DeviceArray:
        return array if array.ndim == 1 else self.contiguous(array).reshape((array.size,))

    def restride(self, array: DeviceArray, shape: _Shape, strides: _Shape) -> DeviceArray:
        return array.restride(shape, strides)


class UploadSite(DeviceSite):
    """Host input with device="cuda"."""

    def __init__(self, host: HostSite, ordinal: int | None) -> None:
        super().__init__(driver.current_ordinal() if ordinal is None else ordinal, LEGACY_DEFAULT_STREAM)
        self.host = host

    def view_target(self, x: Any, name: str) -> Any:
        return self.host.view_target(x, name)

    def overlap(self, first: Any, second: Any) -> bool:
        return isinstance(second, np.ndarray) and self.host.overlap(first, second)

    def fetch(self, array: DeviceArray) -> Any:
        return self.download(array)

    def give(self, array: Any) -> Any:
        return self.host.give(array)


class TorchSite(DeviceSite):
    def __init__(self, tensor: Any) -> None:
        self.torch, self.first = sys.modules["torch"], tensor
        ordinal = tensor.get_device()
        # torch.cuda.current_stream builds a Stream object, which takes several microseconds.
        super().__init__(ordinal, self.torch._C._cuda_getCurrentRawStream(ordinal))

    def view(self, x: Any, name: str) -> Any:
        return _view_tensor(x, name) if x is self.first else super().view(x, name)

    def _tensor(self, shape: _Shape, dtype: Any) -> Any:
        try:
            return self.first.new_empty(shape, dtype=dtype)
        except self.torch.cuda.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None

    def allocate(self, size: int) -> tuple[int, Any]:
        tensor = self._tensor((size,), self.torch.uint8)
        return tensor.data_ptr(), tensor

    def empty(self, shape: _Shape, dtype: "np.dtype[Any]") -> DeviceArray:
        tensor = self._tensor(shape, _torch_dtype(dtype))
        return DeviceArray(tensor.data_ptr(), shape, None, dtype, tensor, self.device.ordinal)

    def give(self, array: DeviceArray) -> Any:
        """A result covers all of the tensor that `empty` made, but may see it otherwise."""
        tensor, dtype = array.owner, _torch_dtype(array.dtype)
        if tensor.dtype is not dtype:
            tensor = tensor.view(dtype)
        if tensor.shape == array.shape and array.strides == c_strides(array.shape, array.dtype.itemsize):
            return tensor
        return tensor.as_strided(array.shape, [stride // array.dtype.itemsize for stride in array.strides])


class CupySite(DeviceSite):
    def __init__(self, array: Any) -> None:
        self.cupy = sys.modules["cupy"]
        super().__init__(array.device.id, self.cupy.cuda.get_current_stream(array.device.id).ptr)

    def _view_device_array(self, x: Any, name: str) -> DeviceArray:
        if isinstance(x, self.cupy.ndarray):
            return DeviceArray(x.data.ptr, x.shape, x.strides, x.dtype, x, x.device.id)
        return super()._view_device_array(x, name)

    def allocate(self, size: int) -> tuple[int, Any]:
        memory = self.cupy.cuda.alloc(size)
        return memory.ptr, memory

    def empty(self, shape: _Shape, dtype: "np.dtype[Any]") -> DeviceArray:
        array = self.cupy.empty(shape, dtype)
        return DeviceArray(array.data.ptr, shape, None, dtype, array, self.device.ordinal)

    def give(self, array: DeviceArray) -> Any:
        return self.cupy.ndarray(array.shape, array.dtype, array.owner.data, array.strides)


class _Result:
    """Memory whose next users, and their streams, are unknown."""

    __slots__ = ("pointer",)
    _free = staticmethod(driver.free)  # still there while the interpreter shuts down

    def __init__(self, pointer: int) -> None:
        self.pointer = pointer

    def __del__(self) -> None:
        self._free(self.pointer)


class ForeignSite(DeviceSite):
    """Arrays known only by DLPack or `__cuda_array_interface__`, such as JAX's and Numba's."""

    def __init__(self, array: Any) -> None:
        if hasattr(array, "__dlpack_device__"):
            ordinal, context = array.__dlpack_device__()[1], None
        else:
            ordinal, context = driver.locate(int(array.__cuda_array_interface__["data"][0]))
        super().__init__(ordinal, LEGACY_DEFAULT_STREAM, context)

    def close(self) -> None:
        # Their owner may free the inputs, or read the results, on a stream that is not ordered with ours.
        try:
            driver.synchronize(self.stream)
        finally:
            super().close()

    def empty(self, shape: _Shape, dtype: "np.dtype[Any]") -> DeviceArray:
        memory = _Result(driver.allocate(max(1, prod(shape) * dtype.itemsize)))
        return DeviceArray(memory.pointer, shape, None, dtype, memory, self.device.ordinal)

    def give(self, array: DeviceArray) -> Any:
        return array


class PycudaSite(ForeignSite):
    def give(self, array: DeviceArray) -> Any:
        return sys.modules["pycuda.gpuarray"].GPUArray(
            array.shape, array.dtype, gpudata=array.pointer, base=array, strides=array.strides
        )


def open_device_site(x: Any, ordinal: int | None) -> DeviceSite:
    site: DeviceSite
    if is_tensor(x):
        site = TorchSite(x)
    elif _is_instance(x, "cupy", "ndarray"):
        site = CupySite(x)
    else:
        site = (PycudaSite if _is_instance(x, "pycuda.gpuarray", "GPUArray") else ForeignSite)(x)
    if ordinal not in (None, site.device.ordinal):
        site.close()
        raise ValueError(f"device is cuda:{ordinal}, but the array is on cuda:{site.device.ordinal}")
    return site
