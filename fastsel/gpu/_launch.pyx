"""The driver calls that every operation makes. Through ctypes they would take a sixth of a small one."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.long cimport PyLong_AsUnsignedLongLongMask
from libc.stdint cimport uintptr_t

ctypedef int (*ReadContext)(void**) noexcept nogil
ctypedef int (*PushContext)(void*) noexcept nogil
ctypedef int (*LaunchKernel)(
    void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**
) noexcept nogil

cdef ReadContext pop
cdef PushContext push
cdef LaunchKernel launch_kernel
cdef object check


def bind(uintptr_t push_address, uintptr_t pop_address, uintptr_t launch_address, check_status) -> None:
    global push, pop, launch_kernel, check
    push, pop, launch_kernel = <PushContext>push_address, <ReadContext>pop_address, <LaunchKernel>launch_address
    check = check_status


def push_context(uintptr_t context) -> None:
    cdef int status = push(<void*>context)
    if status:
        check(status)


def pop_context() -> None:
    pop(NULL)


def launch(
    uintptr_t kernel, unsigned blocks, unsigned threads, unsigned shared_bytes, uintptr_t stream,
    bytes argument not None,
) -> None:
    cdef void* address = <char*>argument
    cdef int status
    with nogil:  # a full queue blocks
        status = launch_kernel(<void*>kernel, blocks, 1, 1, threads, 1, 1, shared_bytes, <void*>stream, &address, NULL)
    if status:
        check(status)


def pack(*fields) -> bytes:
    """A kernel's argument, or part of it: 64-bit fields, signed or not."""
    cdef bytes packed = PyBytes_FromStringAndSize(NULL, 8 * len(fields))
    cdef Py_ssize_t i
    for i in range(len(fields)):
        (<unsigned long long*><char*>packed)[i] = PyLong_AsUnsignedLongLongMask(fields[i])
    return packed
