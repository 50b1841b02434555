"""Short cuts for calls that need no conversion. The front's own steps take longer than a small call itself.

Each function returns None for anything unusual, bad arguments too, and the front then takes over.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport INT64_MAX, int64_t

import sys

from . import _groups
from ._host import NUMPY
from ._keys import BOOL, ELEMENTS, INT64
from ._packing import key_dtype
from ._sites import device_module

cnp.import_array()

include "wanted.pxi"

cdef enum:
    MOST_READ_ACROSS = 1 << 13  # items of a transposed matrix; the front reads more in the order in which they lie

cdef dict modules = sys.modules
cdef object empty_on_host = NUMPY.empty


@cython.final
@cython.freelist(4)
cdef class Call:
    """The few methods of a site that are needed here, for arrays of exactly one type."""

    cdef object kind, backend
    cdef object device_site, from_numpy  # None unless they apply

    cdef view(self, x):
        """None unless the back end can read it as it is."""
        if type(x) is not self.kind:
            return None
        if self.device_site is not None:
            return self.device_site.view_plain(x)
        if self.from_numpy is not None:
            try:
                x = x.numpy()
            except (TypeError, RuntimeError):  # it needs a gradient, or NumPy has no such dtype or layout
                return None
        return x if cnp.PyArray_ISBEHAVED_RO(x) else None

    cdef empty(self, tuple shape, cnp.dtype dtype):
        return empty_on_host(shape, dtype) if self.device_site is None else self.device_site.empty(shape, dtype)

    cdef give(self, array):
        if self.device_site is not None:
            return self.device_site.give(array)
        return array if self.from_numpy is None else self.from_numpy(array)

    cdef close(self):
        if self.device_site is not None:
            self.device_site.close()


cdef Call open_call(x, threads):
    cdef Call call = Call.__new__(Call)
    call.kind = type(x)
    if call.kind is not cnp.ndarray:
        torch = modules.get("torch")
        if torch is not None and call.kind is torch.Tensor:
            if x.is_cuda:
                call.device_site = device_module().TorchSite(x, threads)
            else:
                call.from_numpy = torch.from_numpy
        elif call.kind is getattr(modules.get("cupy"), "ndarray", None):
            call.device_site = device_module().CupySite(x, threads)
        else:
            return None
    call.backend = (NUMPY if call.device_site is None else call.device_site).backend
    return call


cdef inline element_of(array):
    """None for an empty array too."""
    return ELEMENTS[array.dtype] if array is not None and array.size else None


def top_k(a, k, axis, where, int order, bint ordered, method, threads):
    cdef Call call = open_call(a, threads)
    if call is None:
        return None
    cdef list sizes
    try:
        source, mask = call.view(a), None if where is None else call.view(where)
        element = element_of(source)
        if element is None or type(axis) is not int:
            return None
        sizes = list(source.shape)
        if where is not None and (mask is None or mask.dtype is not BOOL or mask.shape != source.shape):
            return None
        if axis < 0:
            axis += len(sizes)
        if not 0 <= axis < len(sizes) or not 0 < k <= sizes[axis]:
            return None
        sizes[axis] = k
        shape = tuple(sizes)
        values, indices = call.empty(shape, source.dtype), call.empty(shape, INT64)
        key = (<tuple>element)[order]
        if not call.backend.top_k(source, mask, values, indices, axis, key, ordered, method, threads):
            return None
        return call.give(values), call.give(indices)
    finally:
        call.close()


def unique(ar, int wanted, bint consecutive, bint ordered, threads):
    """Without an axis, and with equal NaNs."""
    cdef Call call = open_call(ar, threads)
    if call is None:
        return None
    cdef tuple found
    try:
        flat = source = call.view(ar)
        element = element_of(source)
        if element is None or source.ndim not in (1, 2):
            return None
        key, is_matrix = (<tuple>element)[0], source.ndim == 2
        if is_matrix and abs(source.strides[0]) < abs(source.strides[1]) and source.size > MOST_READ_ACROSS:
            return None
        if is_matrix and call.device_site is not None:
            flat = call.device_site.flatten(source)
        if consecutive:
            found = call.backend.runs(flat, False, key, True, False, wanted, threads)
        elif ordered:
            found = call.backend.unique(flat, key, wanted, 0, _groups.REGIME, threads)
        elif call.device_site is not None or (found := call.backend.unique_as_met(flat, key, wanted)) is None:
            return None
        if wanted == VALUES:
            return call.give(found[0])
        if is_matrix and wanted & INVERSE:
            found = found[0], found[1], found[2].reshape(source.shape), found[3]
        return tuple([call.give(part) for part in found if part is not None])
    finally:
        call.close()


cdef int64_t count_cells(shape) noexcept:
    """Zero unless it is a tuple of sizes whose product fits."""
    cdef int64_t size, cells = 1
    if type(shape) is not tuple:
        return 0
    for given in <tuple>shape:
        if type(given) is not int or not 0 < given <= INT64_MAX // cells:
            return 0
        size = given
        cells *= size
    return cells


cdef inline bint holds_integers(array, int ndim) except -1:
    return array is not None and (<cnp.dtype?>array.dtype).kind in b"iu" and array.ndim == ndim and array.size


def flatten_indices(indices, shape, threads):
    cdef Call call = open_call(indices, threads) if count_cells(shape) else None
    if call is None:
        return None
    try:
        columns = call.view(indices)
        if not holds_integers(columns, 2):
            return None
        ndim, count = columns.shape
        if ndim != len(shape):
            return None
        keys = call.empty((count,), INT64)
        return call.give(keys) if call.backend.flatten(columns, shape, keys, threads) < 0 else None
    finally:
        call.close()


def unflatten_indices(flat, shape, threads):
    cdef Call call = open_call(flat, threads) if count_cells(shape) else None
    if call is None:
        return None
    try:
        keys = call.view(flat)
        if not holds_integers(keys, 1):
            return None
        columns = call.empty((len(shape), keys.size), INT64)
        return call.give(columns) if call.backend.unflatten(keys, shape, columns, True, threads) < 0 else None
    finally:
        call.close()


def coalesce(indices, values, shape, plan_reduction, reduce, threads):
    """Of one number for each entry."""
    cdef int64_t cells = count_cells(shape)
    cdef Call call = open_call(indices, threads) if cells else None
    if call is None:
        return None
    cdef list owned_keys
    try:
        columns, numbers = call.view(indices), call.view(values)
        if not holds_integers(columns, 2) or numbers is None or (<cnp.dtype?>numbers.dtype).kind not in b"iuf":
            return None
        if element_of(numbers) is None or numbers.ndim != 1 or columns.shape != (len(shape), numbers.size):
            return None
        how = plan_reduction(numbers.dtype, reduce)
        if how.given_dtype is not numbers.dtype:
            return None
        dtype = key_dtype(cells)
        owned_keys = [(NUMPY if call.device_site is None else call.device_site).scratch(numbers.shape, dtype)]
        if call.backend.flatten(columns, shape, owned_keys[0], threads) >= 0:
            return None
        keys, reduced = call.backend.reduce_by_key(owned_keys, ELEMENTS[dtype].ascending, cells, numbers, how, threads)
        columns = call.empty((len(shape), keys.size), INT64)
        call.backend.unflatten(keys, shape, columns, False, threads)
        return call.give(columns), call.give(reduced)
    finally:
        call.close()
