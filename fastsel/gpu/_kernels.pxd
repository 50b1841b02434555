cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from ..dlpack cimport Tensor

ctypedef uint64_t Address  # on the device, or mapped to it

cdef struct Report:  # see cuda/kernels/common.cuh
    Address words, host

cdef enum:
    SLOTS = 16  # for pieces of host arrays on their way; see transfer.pxi

cdef struct Pinned:  # what kernels write to the host; its size keeps what follows aligned
    uint64_t[1007] reported
    uint64_t first_bad  # of the rows of a packing, inverted
    uint64_t[SLOTS] transferred  # for each slot


cdef class DeviceArray:
    cdef readonly Address pointer
    cdef int64_t[64] sizes, steps  # of MOST_DIMS; steps are in bytes
    cdef readonly cnp.dtype dtype
    cdef readonly object owner
    cdef readonly int ordinal, ndim, itemsize
    cdef readonly int64_t size
    cdef bint is_owner  # `owner` is an array that sees the memory in just this way

    cpdef bint is_contiguous(self)
    cpdef DeviceArray restride(self, tuple shape, tuple strides, int64_t offset=*)


cpdef int current_ordinal() noexcept
cdef tuple as_tuple(const int64_t* numbers, int count, int divisor=*)
cdef DeviceArray dense_array(Address pointer, int ndim, const int64_t* sizes, cnp.dtype dtype, owner, int ordinal)
cdef int64_t bytes_in(tuple shape, cnp.dtype dtype) except -1
cdef DeviceArray view_bytes(DeviceArray memory, tuple shape, cnp.dtype dtype)
cdef DeviceArray array_of_tensor(const Tensor* tensor, cnp.dtype dtype, owner, int ordinal)
cdef DeviceArray device_array(Address pointer, tuple shape, tuple strides, cnp.dtype dtype, owner, int ordinal)


cdef class Card:
    cdef readonly object device
    cdef readonly int ordinal, multiprocessors, shared_bytes
    cdef bint overlaps_launches
    cdef Address primary_context
    cdef readonly dict kernels
    cdef list mailboxes


cdef class Mailbox:
    cdef Report report
    cdef Pinned* pinned
    cdef char* slots
    cdef DeviceArray arena  # for calls on host arrays, which all use one stream


cdef class Queue:
    cdef readonly Card card
    cdef readonly Address context, stream
    cdef Py_ssize_t threads
    cdef Mailbox held
    cdef DeviceArray arena
    cdef int64_t arena_left, mapped_bytes
    cdef int awaited, next_slot
    cdef bint in_primary_context, has_pushed, is_busy
    cdef bint returns_copies  # so room to spare in a result is not kept

    cdef int open(self, int ordinal, Address stream, Address context, Py_ssize_t threads) except -1
    cpdef close(self)
    cdef DeviceArray fresh_bytes(self, int64_t size)
    cdef DeviceArray allocate(self, int64_t size)
    cpdef DeviceArray scratch(self, tuple shape, cnp.dtype dtype)
    cpdef DeviceArray empty(self, tuple shape, cnp.dtype dtype)
    cdef DeviceArray shorten(self, DeviceArray vector, int64_t size)
    cdef Mailbox mailbox(self)
    cdef int request(self, variant, str name, int64_t blocks, void* argument, int count, int shared_bytes=*) except -1
    cdef const uint64_t* answer(self) except NULL
    cdef const uint64_t* ask(
        self, variant, str name, int64_t blocks, void* argument, int count, int shared_bytes=*
    ) except NULL
    cdef DeviceArray mapped(self, tuple shape, cnp.dtype dtype, int64_t most_bytes)
    cdef int launch(self, variant, str name, int64_t blocks, void* argument, int shared_bytes=*) except -1
    cdef int64_t blocks_for(self, int64_t items, int64_t items_per_block) noexcept
    cdef int fill_zeros(self, Address pointer, int64_t size) except -1
    cdef int copy(self, Address target, Address source, int64_t size) except -1
    cpdef DeviceArray contiguous(self, DeviceArray array)
    cpdef DeviceArray copy_into(self, DeviceArray target, DeviceArray source)
