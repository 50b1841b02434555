from libc.stdint cimport int32_t, int64_t, uint8_t

from fastsel.cython_api cimport flatten_indices, top_k

ctypedef fused item:
    float
    double
    uint8_t
    int64_t


def select(const item[:, :] a, item[:, :] values, int64_t[:, :] indices, bint largest):
    with nogil:
        status = top_k(a, values, indices, largest)
    return <int>status


def flatten(const int32_t[:, :] indices, const int64_t[::1] shape, int64_t[::1] flat):
    with nogil:
        status = flatten_indices(indices, shape, flat)
    return <int>status
