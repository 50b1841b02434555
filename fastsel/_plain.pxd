cimport numpy as cnp
from libc.stdint cimport int64_t

from .dlpack cimport Tensor


cdef struct Seen:  # of an array, while that lives
    int ndim
    const int64_t* sizes
    const int64_t* steps
    int64_t size
    void* dtype
    int64_t start


cdef class Call:
    cdef object backend

    cdef steps(self, threads)
    cdef view(self, x, Seen* seen)
    cdef view_target(self, x, Seen* seen)
    cdef empty(self, int ndim, const int64_t* sizes, cnp.dtype dtype)
    cdef scratch(self, int64_t size, cnp.dtype dtype)
    cdef flatten(self, array)
    cdef bint pack_in_range(self, columns, tuple shape, keys, threads) except -1
    cdef bint packed_in_range(self) except -1
    cdef tuple give(self, tuple arrays)
    cdef close(self)


cdef cnp.dtype describe_tensor(x, Tensor* tensor)
cdef bint lie_apart(const Seen* first, const Seen* second) noexcept
