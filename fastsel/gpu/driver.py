"""The CUDA driver: PyCUDA for devices, contexts and compilation, and ctypes for what it lacks.

PyCUDA cannot launch on another library's stream or allocate in stream order, and its context
stack must be empty at exit in every thread. Those calls go to the driver library directly.
"""

import ctypes
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p, cast
from functools import cache, cached_property
from pathlib import Path
from typing import Any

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
_PORTABLE_AND_MAPPED = 3
_POOL_RELEASE_THRESHOLD = 4
# Scratch that stays in the pool between calls; getting it from the driver again takes milliseconds.
_POOL_KEEPS_BYTES = 256 << 20


def check(status: int) -> None:
    if status == _OUT_OF_MEMORY:
        raise MemoryError("the GPU is out of memory")
    if status:
        text = c_char_p()
        _cuda.cuGetErrorString(status, byref(text))
        raise RuntimeError(f"CUDA error {status}: {(text.value or b'unknown').decode()}")


def function_address(name: str) -> int:
    """For the calls that every operation makes, which `_kernels` calls directly."""
    return cast(getattr(_cuda, name), c_void_p).value or 0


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
        # Older drivers cannot capture such launches in a graph.
        self.overlaps_launches = (
            self._device.compute_capability() >= (9, 0) and pycuda.driver.get_driver_version() >= 12030
        )

    @cached_property
    def primary_context(self) -> int:
        """The context that PyTorch, CuPy and JAX use. It is retained for the life of the process."""
        context = c_void_p()
        check(_cuda.cuDevicePrimaryCtxRetain(byref(context), self.ordinal))
        return context.value or 0

    @cached_property
    def pool(self) -> int:
        # CUmemPoolProps: pinned allocations, no export handles, located on this device.
        properties = (c_int * 22)(1, 0, 1, self.ordinal)
        pool = c_void_p()
        check(_cuda.cuMemPoolCreate(byref(pool), properties))
        check(_cuda.cuMemPoolSetAttribute(pool, _POOL_RELEASE_THRESHOLD, byref(c_uint64(_POOL_KEEPS_BYTES))))
        return pool.value or 0


get_device = cache(Device)


@contextmanager
def _primary_context(device: Device) -> Iterator[None]:
    check(_cuda.cuCtxPushCurrent_v2(c_void_p(device.primary_context)))
    try:
        yield
    finally:
        _cuda.cuCtxPopCurrent_v2(None)


def locate(pointer: int) -> tuple[int, int | None]:
    """The device that holds this memory, and the context that owns it, if any does."""
    ordinal, context = c_int(), c_void_p()
    check(_cuda.cuPointerGetAttribute(byref(ordinal), _POINTER_DEVICE, c_uint64(pointer)))
    _cuda.cuPointerGetAttribute(byref(context), _POINTER_CONTEXT, c_uint64(pointer))
    return ordinal.value, context.value


def allocate(size: int) -> int:
    pointer = c_uint64()
    check(_cuda.cuMemAlloc_v2(byref(pointer), c_size_t(size)))
    return pointer.value


def free(pointer: int) -> None:
    """Waits for work on any stream that may still use the memory."""
    _cuda.cuMemFree_v2(c_uint64(pointer))


def allocate_pinned(device: Device, size: int) -> int:
    """Host memory that kernels in any context can write. It is kept for the life of the process."""
    pointer = c_void_p()
    with _primary_context(device):
        check(_cuda.cuMemHostAlloc(byref(pointer), c_size_t(size), _PORTABLE_AND_MAPPED))
    return pointer.value or 0


def compile_source(source: str, options: list[str], architecture: str, include: Path) -> bytes:
    if shutil.which("nvcc") is None:
        raise RuntimeError("fastsel compiles GPU kernels with nvcc: install the CUDA Toolkit, with nvcc on PATH")
    return pycuda.compiler.compile(  # type: ignore[no-any-return]
        source, options=options, no_extern_c=True, arch=architecture, cache_dir=False, include_dirs=[str(include)]
    )


def load_library(image: bytes) -> Any:
    """Its kernels run in any context. `image` must stay alive."""
    library = c_void_p()
    check(_cuda.cuLibraryLoadData(byref(library), image, None, None, 0, None, None, 0))
    return library


def find_kernel(library: Any, name: str, device: Device, shared_bytes: int) -> tuple[int, int]:
    """Its handle for any context, and that for the primary one."""
    kernel, function = c_void_p(), c_void_p()
    check(_cuda.cuLibraryGetKernel(byref(kernel), library, name.encode()))
    check(_cuda.cuKernelSetAttribute(_MAX_DYNAMIC_SHARED, shared_bytes, kernel, device.ordinal))
    with _primary_context(device):
        check(_cuda.cuKernelGetFunction(byref(function), kernel))
    return kernel.value or 0, function.value or 0
