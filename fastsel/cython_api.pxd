# fastsel for other Cython extensions. Each function runs on the calling thread, needs no GIL, and
# returns OK or an error code. Outputs must not overlap inputs.

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

ctypedef fused number:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float
    double

ctypedef fused coordinate:
    int32_t
    int64_t

cdef enum Status:
    OK = 0
    BAD_SHAPE = 1
    OUT_OF_RANGE = 2
    NO_MEMORY = 3

# The best k = values.shape[1] of each row of `a`, in order. Ties go to the lower index, and NaN comes last.
cdef Status top_k(const number[:, :] a, number[:, :] values, int64_t[:, :] indices, bint largest) noexcept nogil

# The row-major flat index of each column of the (ndim, nnz) `indices`.
cdef Status flatten_indices(const coordinate[:, :] indices, const int64_t[::1] shape, int64_t[::1] flat) noexcept nogil
