# What the kernels share with fastsel.cython_api.

from libc.stdint cimport int64_t


cdef struct Layout:
    char* data
    Py_ssize_t outer, length, inner
    Py_ssize_t outer_stride, stride, inner_stride  # in bytes
    int width

cdef struct Order:  # see keys.pxi
    bint floating
    int64_t flip, shift
    int64_t lowest, highest  # every NaN is clamped to one of these
    int64_t nan
    int64_t filler  # bits, not a rank

cdef struct SerialFunctions:  # see serial.pxi
    Order (*read_order)(object key) except *
    bint (*top_k)(const Layout* source, const Layout* values, const Layout* indices, const Order* order) noexcept nogil
    Py_ssize_t (*flatten)(const Layout* indices, const Order* order, const int64_t* shape, int64_t* flat) noexcept nogil
