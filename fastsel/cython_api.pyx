"""Functions for other Cython extensions to cimport. They are declared and described in cython_api.pxd."""

from libc.stdint cimport INT64_MAX, uintptr_t

from .cpu.structs cimport Layout, Order, SerialFunctions

import numpy as np

from . import cpu
from ._keys import ELEMENTS

cdef SerialFunctions* kernels = <SerialFunctions*><uintptr_t>cpu.kernels.SERIAL_FUNCTIONS_ADDRESS
cdef Order[3][9][2] orders  # by kind, width and whether descending

for kind, dtypes in enumerate([("i1", "i2", "i4", "i8"), ("u1", "u2", "u4", "u8"), ("f4", "f8")]):
    for dtype in map(np.dtype, dtypes):
        orders[kind][dtype.itemsize][0] = kernels.read_order(ELEMENTS[dtype].ascending)
        orders[kind][dtype.itemsize][1] = kernels.read_order(ELEMENTS[dtype].descending)


cdef inline Layout rows_of(const void* data, Py_ssize_t* shape, Py_ssize_t* strides, int width) noexcept nogil:
    return Layout(<char*>data, 1, shape[1], shape[0], 0, strides[1], strides[0], width)


cdef Status top_k(const number[:, :] a, number[:, :] values, int64_t[:, :] indices, bint largest) noexcept nogil:
    cdef Py_ssize_t rows = a.shape[0], k = values.shape[1]
    if k > a.shape[1] or indices.shape[1] != k or values.shape[0] != rows or indices.shape[0] != rows:
        return BAD_SHAPE
    if rows == 0 or k == 0:
        return OK
    cdef int kind = 2 if number is float or number is double else <number>-1 > 0
    cdef Layout source = rows_of(&a[0, 0], a.shape, a.strides, sizeof(number))
    cdef Layout best = rows_of(&values[0, 0], values.shape, values.strides, sizeof(number))
    cdef Layout positions = rows_of(&indices[0, 0], indices.shape, indices.strides, 8)
    return OK if kernels.top_k(&source, &best, &positions, &orders[kind][sizeof(number)][largest != 0]) else NO_MEMORY


cdef Status flatten_indices(const coordinate[:, :] indices, const int64_t[::1] shape, int64_t[::1] flat) noexcept nogil:
    cdef int64_t cells = 1
    cdef Py_ssize_t dim
    if indices.shape[0] != shape.shape[0] or indices.shape[1] != flat.shape[0]:
        return BAD_SHAPE
    for dim in range(shape.shape[0]):
        if shape[dim] < 0 or (cells and shape[dim] > INT64_MAX // cells):
            return BAD_SHAPE
        cells *= shape[dim]
    if flat.shape[0] == 0 or cells == 0:
        return OUT_OF_RANGE if flat.shape[0] else OK
    cdef Layout entries = rows_of(&indices[0, 0], indices.shape, indices.strides, sizeof(coordinate))
    cdef Py_ssize_t bad = kernels.flatten(&entries, &orders[0][sizeof(coordinate)][0], &shape[0], &flat[0])
    return OK if bad == -1 else NO_MEMORY if bad == -2 else OUT_OF_RANGE
