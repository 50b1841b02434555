"""The CUDA driver: PyCUDA for devices, contexts and compilation, and ctypes for what it lacks.

PyCUDA cannot launch on another library's stream or allocate in stream order, and its context
stack must be empty at exit in every thread. Those calls go to the driver library directly.
"""

import ctypes
import shutil
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p, cast
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from . import _launch

_NEEDS_DRIVER = "fastsel's GPU back end needs an NVIDIA GPU and a driver for CUDA 12 or later"
try:
    import pycuda.compiler
    import pycuda.driver
except ModuleNotFoundError as error:
    raise ImportError("fastsel's GPU back end needs PyCUDA: install fastsel with its `cuda` extra") from error
except ImportError as error:
    raise RuntimeError(f"{_NEEDS_DRIVER} ({error})") from error

try:
    pycuda.driver.init()
    _cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    _cuda.cuLibraryLoadData  # noqa: B018 (new in CUDA 12)
except (pycuda.driver.Error, OSError, AttributeError) as error:
    raise RuntimeError(f"{_NEEDS_DRIVER} ({error})") from error

_OUT_OF_MEMORY = 2
_POINTER_CONTEXT, _POINTER_DEVICE = 1, 9
_MAX_DYNAMIC_SHARED = 8
_POOL_RELEASE_THRESHOLD = 4
# Scratch that stays in the pool between calls; getting it from the driver again takes milliseconds.
_POOL_KEEPS_BYTES = 256 << 20


def _check(status: int) -> None:
    if status == _OUT_OF_MEMORY:
        raise MemoryError("the GPU is out of memory")
    if status:
        text = c_char_p()
        _cuda.cuGetErrorString(status, byref(text))
        raise RuntimeError(f"CUDA error {status}: {(text.value or b'unknown').decode()}")


def _address(function: Any) -> int:
    return cast(function, c_void_p).value or 0


_launch.bind(
    _address(_cuda.cuCtxPushCurrent_v2), _address(_cuda.cuCtxPopCurrent_v2), _address(_cuda.cuLaunchKernel), _check
)
launch, push_context, pop_context = _launch.launch, _launch.push_context, _launch.pop_context


class Device:
    def __init__(self, ordinal: int) -> None:
        if ordinal >= pycuda.driver.Device.count():
            raise ValueError(f"device is cuda:{ordinal}, but there are {pycuda.driver.Device.count()} GPUs")
        self._device = pycuda.driver.Device(ordinal)
        self.ordinal = ordinal
        self.name: str = self._device.name()
        self.architecture = "sm_{}{}".format(*self._device.compute_capability())
        self.multiprocessors: int = self._device.multiprocessor_count
        self.shared_bytes: int = self._device.max_shared_memory_per_block_optin

    @cached_property
    def primary_context(self) -> int:
        """The context that PyTorch, CuPy and JAX use. It is retained for the life of the process."""
        context = c_void_p()
        _check(_cuda.cuDevicePrimaryCtxRetain(byref(context), self.ordinal))
        return context.value or 0

    @cached_property
    def pool(self) -> c_void_p:
        # CUmemPoolProps: pinned allocations, no export handles, located on this device.
        properties = (c_int * 22)(1, 0, 1, self.ordinal)
        pool = c_void_p()
        _check(_cuda.cuMemPoolCreate(byref(pool), properties))
        _check(_cuda.cuMemPoolSetAttribute(pool, _POOL_RELEASE_THRESHOLD, byref(c_uint64(_POOL_KEEPS_BYTES))))
        return pool


get_device = cache(Device)


def current_ordinal() -> int:
    """The device of this thread's context, or 0 if it has none."""
    context, ordinal = c_void_p(), c_int()
    _cuda.cuCtxGetCurrent(byref(context))
    if context.value:
        _check(_cuda.cuCtxGetDevice(byref(ordinal)))
    return ordinal.value


def locate(pointer: int) -> tuple[int, int | None]:
    """The device that holds this memory, and the context that owns it, if any does."""
    if not pointer:
        return current_ordinal(), None
    ordinal, context = c_int(), c_void_p()
    _check(_cuda.cuPointerGetAttribute(byref(ordinal), _POINTER_DEVICE, c_uint64(pointer)))
    _cuda.cuPointerGetAttribute(byref(context), _POINTER_CONTEXT, c_uint64(pointer))
    return ordinal.value, context.value


def allocate(size: int) -> int:
    pointer = c_uint64()
    _check(_cuda.cuMemAlloc_v2(byref(pointer), c_size_t(size)))
    return pointer.value


def free(pointer: int) -> None:
    """Waits for work on any stream that may still use the memory."""
    _cuda.cuMemFree_v2(c_uint64(pointer))


def allocate_on_stream(device: Device, size: int, stream: int) -> int:
    pointer = c_uint64()
    _check(_cuda.cuMemAllocFromPoolAsync(byref(pointer), c_size_t(size), device.pool, c_void_p(stream)))
    return pointer.value


def free_on_stream(pointer: int, context: int, stream: int) -> None:
    if not _cuda.cuCtxPushCurrent_v2(c_void_p(context)):
        _cuda.cuMemFreeAsync(c_uint64(pointer), c_void_p(stream))
        pop_context()


def copy(target: int, source: int, size: int, stream: int) -> None:
    """In any direction between host and device."""
    _check(_cuda.cuMemcpyAsync(c_uint64(target), c_uint64(source), c_size_t(size), c_void_p(stream)))


def fill(pointer: int, byte: int, size: int, stream: int) -> None:
    _check(_cuda.cuMemsetD8Async(c_uint64(pointer), byte, c_size_t(size), c_void_p(stream)))


def synchronize(stream: int) -> None:
    _check(_cuda.cuStreamSynchronize(c_void_p(stream)))


def compile_source(source: str, options: list[str], architecture: str, include: Path) -> bytes:
    if shutil.which("nvcc") is None:
        raise RuntimeError("fastsel compiles GPU kernels with nvcc: install the CUDA Toolkit, with nvcc on PATH")
    return pycuda.compiler.compile(  # type: ignore[no-any-return]
        source, options=options, no_extern_c=True, arch=architecture, cache_dir=False, include_dirs=[str(include)]
    )


def load_library(image: bytes) -> Any:
    """Its kernels run in any context. `image` must stay alive."""
    library = c_void_p()
    _check(_cuda.cuLibraryLoadData(byref(library), image, None, None, 0, None, None, 0))
    return library


def find_kernel(library: Any, name: str, device: Device, shared_bytes: int) -> int:
    kernel = c_void_p()
    _check(_cuda.cuLibraryGetKernel(byref(kernel), library, name.encode()))
    _check(_cuda.cuKernelSetAttribute(_MAX_DYNAMIC_SHARED, shared_bytes, kernel, device.ordinal))
    return kernel.value or 0
