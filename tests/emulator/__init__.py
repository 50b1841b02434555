"""A stand-in for fastsel.gpu.driver that runs the real CUDA sources on the CPU.

It checks the kernels' logic and the launch plans where there is no GPU. It cannot show races,
speed or anything about streams. It needs g++ on x86-64.
"""

import ctypes
import functools
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import fastsel.gpu

_libc = ctypes.CDLL(None)
_libc.memalign.restype = ctypes.c_void_p
_one_launch = threading.Lock()
_kernels = []


def install():
    sys.modules["fastsel.gpu.driver"] = fastsel.gpu.driver = sys.modules[__name__]


class Device:
    name = architecture = "emulator"
    multiprocessors = 2
    shared_bytes = 227 << 10
    primary_context = pool = 0
    overlaps_launches = False

    def __init__(self, ordinal):
        self.ordinal = ordinal


get_device = functools.cache(Device)


def locate(pointer):
    return 0, None


def check(status):
    raise MemoryError("the GPU is out of memory") if status == 2 else RuntimeError(f"CUDA error {status}")


def allocate(size):
    pointer = _libc.memalign(256, ctypes.c_size_t(size))
    if not pointer:
        raise MemoryError("the GPU is out of memory")
    ctypes.memset(pointer, 0xA5, size)  # exposes reads of memory that nothing wrote
    return pointer


def allocate_pinned(device, size):
    return allocate(size)


def free(pointer, *arguments):
    _libc.free(ctypes.c_void_p(pointer))


def compile_source(source, options, architecture, include):
    header = Path(__file__).with_name("cuda_on_cpu.h")
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O1", "-w", "-shared", "-fPIC", "-fno-strict-aliasing", "-fno-gnu-unique", "-include", header]
        command = ["g++", *flags, *options, f"-I{include}", "-xc++", "-", "-o", f"{folder}/kernels.so"]
        subprocess.run(command, input=source.encode(), check=True)
        return Path(folder, "kernels.so").read_bytes()


def load_library(image):
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.write(image)
        file.flush()
        return ctypes.CDLL(file.name)


def find_kernel(library, name, device, shared_bytes):
    _kernels.append((library.run_grid, getattr(library, name)))
    return len(_kernels), len(_kernels)


def _launch(configuration, kernel, arguments, _extra):
    blocks = ctypes.c_uint32.from_address(configuration).value
    assert blocks > 0
    run_grid, function = _kernels[kernel - 1]
    with _one_launch:
        run_grid(function, blocks, ctypes.c_void_p.from_address(arguments))


def _allocate_from_pool(result, size, pool, stream):
    ctypes.c_uint64.from_address(result).value = allocate(size)


_FUNCTIONS = {
    "cuCtxGetCurrent": lambda result: None,
    "cuCtxGetDevice": lambda result: None,
    "cuCtxPushCurrent_v2": lambda context: None,
    "cuCtxPopCurrent_v2": lambda context: None,
    "cuStreamSynchronize": lambda stream: None,
    "cuMemAllocFromPoolAsync": _allocate_from_pool,
    "cuMemFreeAsync": lambda pointer, stream: free(pointer),
    "cuMemcpyAsync": lambda target, source, size, stream: ctypes.memmove(target, source, size),
    "cuMemsetD8Async": lambda pointer, byte, size, stream: ctypes.memset(pointer, byte % 256, size),
    "cuLaunchKernelEx": _launch,
}


@functools.cache
def _callback(name):
    function = _FUNCTIONS[name]

    @ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * function.__code__.co_argcount)
    def with_status(*arguments):
        try:
            function(*arguments)
        except Exception as error:
            return 2 if isinstance(error, MemoryError) else 1
        return 0

    return with_status


def function_address(name):
    return ctypes.cast(_callback(name), ctypes.c_void_p).value
