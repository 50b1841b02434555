"""Vectors of Python's own strings, which carry their hashes with them."""

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

import numpy as np

cnp.import_array()

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address) noexcept nogil

cdef enum:
    AHEAD = 16  # strings lie anywhere in memory


cdef inline PyObject* item_at(cnp.ndarray objects, Py_ssize_t i) noexcept:
    return (<PyObject**>cnp.PyArray_GETPTR1(objects, i))[0]


def hash_strings(cnp.ndarray objects not None):
    """None unless all are `str` or all are `bytes`, not even of a subclass, whose hash may disagree with its order."""
    kind = type(objects[0])
    if kind is not str and kind is not bytes:
        return None
    cdef Py_ssize_t i, count = len(objects)
    cdef cnp.ndarray hashes = np.empty(count, np.int64)
    for i in range(count):
        prefetch(item_at(objects, min(i + AHEAD, count - 1)))
        if item_at(objects, i) == NULL or type(<object>item_at(objects, i)) is not kind:
            return None
        (<int64_t*>hashes.data)[i] = hash(<object>item_at(objects, i))
    return hashes


def match_values(cnp.ndarray objects not None, cnp.ndarray values not None, cnp.ndarray inverse not None):
    """Whether `objects` equals `values[inverse]`."""
    cdef Py_ssize_t i, count = len(objects)
    cdef const int64_t* groups = <int64_t*>inverse.data
    for i in range(count):
        prefetch(item_at(objects, min(i + AHEAD, count - 1)))
        prefetch(item_at(values, groups[min(i + AHEAD, count - 1)]))
        item, value = <object>item_at(objects, i), <object>item_at(values, groups[i])
        if item is not value and item != value:
            return False
    return True
