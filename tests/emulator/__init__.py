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


def install():
    sys.modules["fastsel.gpu.driver"] = fastsel.gpu.driver = sys.modules[__name__]


class Device:
    name = architecture = "emulator"
    multiprocessors = 2
    shared_bytes = 227 << 10
    primary_context = None

    def __init__(self, ordinal):
        self.ordinal = ordinal


get_device = functools.cache(Device)


def current_ordinal():
    return 0


def locate(pointer):
    return 0, None


def push_context(*arguments):
    pass


pop_context = synchronize = push_context


def allocate(size):
    pointer = _libc.memalign(256, ctypes.c_size_t(size))
    if not pointer:
        raise MemoryError("the GPU is out of memory")
    ctypes.memset(pointer, 0xA5, size)  # exposes reads of memory that nothing wrote
    return pointer


def allocate_on_stream(device, size, stream):
    return allocate(size)


def free(pointer, *arguments):
    _libc.free(ctypes.c_void_p(pointer))


free_on_stream = free


def copy(target, source, size, stream):
    ctypes.memmove(target, source, size)


def fill(pointer, byte, size, stream):
    ctypes.memset(pointer, byte, size)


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
    return library.run_grid, getattr(library, name)


def launch(kernel, blocks, threads, shared_bytes, stream, argument):
    assert 0 < blocks < 1 << 31
    run_grid, function = kernel
    with _one_launch:
        run_grid(function, blocks, argument)
