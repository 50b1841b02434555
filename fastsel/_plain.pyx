"""Short cuts for calls that need no conversion. The front's own steps take longer than a small call itself.

Each function returns None for anything unusual, bad arguments too, and the front then takes over.
"""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport INT64_MAX, INT64_MIN
from libc.string cimport memcmp, memcpy

from .dlpack cimport CPU_DEVICE, ExchangeAPI

import sys

import numpy as np

from . import _groups
from ._host import NUMPY
from ._keys import DLPACK_DTYPES, ELEMENTS
from ._packing import key_dtype
from ._sites import device_module

cnp.import_array()

include "wanted.pxi"
include "host_arrays.pxi"

cdef extern from "numpy/arrayobject.h":  # it takes over a reference to the dtype
    object PyArray_NewFromDescr(
        void* kind, cnp.dtype dtype, int ndim, const void* shape, const void* strides, void* data, int flags, void* base
    )

cdef enum:
    MOST_DIMS = 8
    MOST_READ_ACROSS = 1 << 13  # items of a transposed matrix; the front reads more in the order in which they lie
    MOST_UPLOADED_AS_MET = 1 << 12  # the GPU leaves more to the front, which would upload them again

cdef dict modules = sys.modules, dlpack_dtypes = DLPACK_DTYPES
cdef object host = NUMPY, elements = ELEMENTS
cdef cnp.dtype INT64 = np.dtype(np.int64)
# Set once a call has met PyTorch, if that has DLPack's C interface.
cdef object tensor_type = None, from_numpy = None
cdef const ExchangeAPI* exchange = NULL


@cython.freelist(4)
@cython.no_gc
cdef class Call:
    """The few methods of a site that are needed here, without Python's cost. These serve NumPy's arrays."""

    cdef view(self, x, Seen* seen):
        """None unless the back end can read it as it is, and it is not empty."""
        return see_array(x, seen) if type(x) is cnp.ndarray else None

    cdef empty(self, int ndim, const int64_t* sizes, cnp.dtype dtype):
        return allocate(ndim, <const cnp.npy_intp*>sizes, dtype)

    cdef scratch(self, int64_t size, cnp.dtype dtype):
        return self.empty(1, &size, dtype)

    cdef flatten(self, matrix):
        return matrix

    cdef bint pack_in_range(self, columns, tuple shape, keys, threads) except -1:
        """Flattens coordinates. The GPU does not wait to say False, and `packed_in_range` does so later."""
        return self.backend.flatten(columns, shape, keys, threads) < 0

    cdef bint packed_in_range(self) except -1:
        return True

    cdef tuple give(self, tuple arrays):
        """Those that are not None, in the caller's kind."""
        for array in arrays:
            if array is None:
                return tuple([array for array in arrays if array is not None])
        return arrays

    cdef close(self):
        pass


cdef inline see_array(cnp.ndarray array, Seen* seen):
    seen[0] = Seen(
        array.ndim, <const int64_t*>array.shape, <const int64_t*>array.strides, cnp.PyArray_SIZE(array),
        <void*>array.descr,
    )
    return array if seen.size and cnp.PyArray_ISBEHAVED_RO(array) else None


cdef cnp.dtype describe_tensor(x, Tensor* tensor):
    """Returns its dtype, or None unless it is a dense tensor whose memory holds its values and needs no gradient."""
    if type(x) is not tensor_type or x.requires_grad or x.is_neg():
        return None
    try:
        exchange.describe(x, tensor)
    except (BufferError, RuntimeError):
        return None
    if tensor.data == NULL or tensor.strides == NULL or tensor.ndim > MOST_DIMS or tensor.lanes != 1:
        return None
    cdef cnp.dtype dtype = <cnp.dtype>dlpack_dtypes.get(tensor.code << 8 | tensor.bits)
    return None if dtype is None or dtype.kind == b"c" else dtype


@cython.no_gc
cdef class TensorCall(Call):
    """For tensors on the CPU."""

    cdef view(self, x, Seen* seen):
        cdef Tensor tensor
        cdef cnp.dtype dtype = describe_tensor(x, &tensor)
        if dtype is None or dtype.kind == b"V" or tensor.device_type != CPU_DEVICE:
            return None
        cdef int64_t[MOST_DIMS] steps
        for dim in range(tensor.ndim):
            steps[dim] = tensor.strides[dim] * dtype.itemsize
        Py_INCREF(dtype)
        cdef char* data = <char*>tensor.data + tensor.byte_offset
        array = PyArray_NewFromDescr(<void*>cnp.ndarray, dtype, tensor.ndim, tensor.shape, steps, data, 0, NULL)
        cnp.set_array_base(<cnp.ndarray>array, x)
        return see_array(<cnp.ndarray>array, seen)

    cdef tuple give(self, tuple arrays):
        return tuple([from_numpy(array) for array in arrays if array is not None])


cdef meet_torch(torch):
    global tensor_type, from_numpy, exchange
    if capsule := getattr(torch.Tensor, "__dlpack_c_exchange_api__", None):
        exchange = <const ExchangeAPI*>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
        if exchange.major == 1 and exchange.describe != NULL:
            from_numpy, tensor_type = torch.from_numpy, torch.Tensor


cdef Call open_call(x, device, threads):
    cdef Call call
    kind = type(x)
    if kind is not cnp.ndarray and tensor_type is None and kind is getattr(modules.get("torch"), "Tensor", None):
        meet_torch(modules["torch"])
    if device is not None:
        uploads = kind is cnp.ndarray and type(device) is str and device == "cuda"
        return device_module().upload_call(threads) if uploads else None
    if kind is cnp.ndarray:
        call = Call.__new__(Call)
    elif kind is tensor_type and x.is_cuda:
        return device_module().torch_call(x, threads)
    elif kind is tensor_type:
        call = TensorCall.__new__(TensorCall)
    else:
        return device_module().cupy_call(x, threads) if kind is getattr(modules.get("cupy"), "ndarray", None) else None
    call.backend = host.backend
    return call


cdef inline tuple element_of(array, const Seen* seen):
    if array is None:
        return None
    return <tuple>((<dict>elements).get(<object>seen.dtype) or elements[<object>seen.dtype])


cdef inline bint holds(array, const Seen* seen, int ndim, bytes kinds) except -1:
    return array is not None and seen.ndim == ndim and (<cnp.dtype>seen.dtype).kind in kinds


cdef inline int64_t small_integer(x) noexcept:
    """The least int64 for anything else."""
    cdef int overflow = True
    cdef int64_t value = PyLong_AsLongLongAndOverflow(x, &overflow) if type(x) is int else 0
    return INT64_MIN if overflow else value


def top_k(a, given_k, axis, where, int order, ordered, method, device, threads):
    cdef int64_t k = small_integer(given_k), along = small_integer(axis)
    cdef Call call = open_call(a, device, threads)
    if call is None:
        return None
    cdef Seen seen, flags
    cdef int64_t[MOST_DIMS] sizes
    try:
        source, mask = call.view(a, &seen), None if where is None else call.view(where, &flags)
        element = element_of(source, &seen)
        along += seen.ndim if along < 0 and element is not None else 0
        if element is None or not 0 <= along < seen.ndim <= MOST_DIMS or not 0 < k <= seen.sizes[along]:
            return None
        if where is not None:
            if not holds(mask, &flags, seen.ndim, b"b") or memcmp(flags.sizes, seen.sizes, 8 * seen.ndim):
                return None
        memcpy(sizes, seen.sizes, 8 * seen.ndim)
        sizes[along] = k
        values, indices = call.empty(seen.ndim, sizes, <cnp.dtype>seen.dtype), call.empty(seen.ndim, sizes, INT64)
        if not call.backend.top_k(source, mask, values, indices, along, element[order], ordered, method, threads):
            return None
        return call.give((values, indices))
    finally:
        call.close()


def segment_top_k(values, offsets, k, int order, ordered, device, threads):
    cdef Call call = open_call(values, device, threads)
    if call is None:
        return None
    cdef Seen seen, given
    try:
        source, bounds = call.view(values, &seen), call.view(offsets, &given)
        element = element_of(source, &seen)
        if element is None or seen.ndim != 1 or not holds(bounds, &given, 1, b"iu"):
            return None
        found = call.backend.segment_top_k(source, bounds, min(k, seen.size), element[order], ordered, threads)
        return call.give(found) if type(found) is tuple else None
    finally:
        call.close()


cdef tuple group_few_rows(Call call, matrix, const Seen* seen, key, int wanted, threads):
    if (ranks := call.backend.rank_rows(matrix, key, 0, threads)) is None:
        return None
    rank_key = elements[ranks.dtype][0]
    _, index, inverse, counts = call.backend.unique(
        ranks, rank_key, wanted & ~VALUES | INDEX, seen.sizes[0], _groups.REGIME, threads
    )
    cdef int64_t[2] sizes = [index.size, seen.sizes[1]]
    values = call.empty(2, sizes, <cnp.dtype>seen.dtype)
    call.backend.take(matrix, index, values, key, threads)
    return values, index if wanted & INDEX else None, inverse, counts


cdef tuple group_items(Call call, source, const Seen* seen, key, int wanted, bint consecutive, bint ordered, threads):
    cdef bint transposed = seen.ndim == 2 and abs(seen.steps[0]) < abs(seen.steps[1])
    if transposed and seen.size > MOST_READ_ACROSS and ordered and not consecutive and not wanted & INDEX:
        return None
    flat = call.flatten(source)
    cdef tuple found = (
        call.backend.runs(flat, False, key, True, False, wanted, threads) if consecutive
        else call.backend.unique(flat, key, wanted, 0, _groups.REGIME, threads) if ordered
        else call.backend.unique_as_met(flat, key, wanted)
    )
    if found is not None and seen.ndim == 2 and wanted & INVERSE:
        return found[0], found[1], found[2].reshape(source.shape), found[3]
    return found


def unique(ar, tuple flags, axis, bint consecutive, bint ordered, device, threads):
    """With equal NaNs."""
    cdef int wanted = VALUES | INDEX * <bint>flags[0] | INVERSE * <bint>flags[1] | COUNTS * <bint>flags[2]
    cdef bint by_rows = type(axis) is int and axis == 0 and ordered and not consecutive
    cdef Call call = open_call(ar, device, threads) if by_rows or axis is None else None
    if call is None:
        return None
    cdef Seen seen
    cdef tuple found
    try:
        source = call.view(ar, &seen) if ordered or device is None or ar.size <= MOST_UPLOADED_AS_MET else None
        element = element_of(source, &seen)
        if element is None or seen.ndim not in (1, 2):
            return None
        if by_rows and seen.ndim == 2:
            found = group_few_rows(call, source, &seen, element[0], wanted, threads)
        else:
            found = group_items(call, source, &seen, element[0], wanted, consecutive, ordered, threads)
        if found is None:
            return None
        return call.give(found[:1])[0] if wanted == VALUES else call.give(found)
    finally:
        call.close()


cdef int64_t count_cells(shape) noexcept:
    """Zero unless it is a tuple of sizes whose product fits."""
    cdef int64_t size, cells = 1
    if type(shape) is not tuple:
        return 0
    for given in <tuple>shape:
        size = small_integer(given)
        if not 0 < size <= INT64_MAX // cells:
            return 0
        cells *= size
    return cells


def flatten_indices(indices, shape, device, threads):
    cdef Call call = open_call(indices, device, threads) if count_cells(shape) else None
    if call is None:
        return None
    cdef Seen seen
    try:
        columns = call.view(indices, &seen)
        if not holds(columns, &seen, 2, b"iu") or seen.sizes[0] != len(<tuple>shape):
            return None
        keys = call.empty(1, seen.sizes + 1, INT64)
        return call.give((keys,))[0] if call.backend.flatten(columns, shape, keys, threads) < 0 else None
    finally:
        call.close()


def unflatten_indices(flat, shape, device, threads):
    cdef Call call = open_call(flat, device, threads) if count_cells(shape) else None
    if call is None:
        return None
    cdef Seen seen
    cdef int64_t[2] sizes
    try:
        keys = call.view(flat, &seen)
        if not holds(keys, &seen, 1, b"iu"):
            return None
        sizes[:] = [len(<tuple>shape), seen.size]
        columns = call.empty(2, sizes, INT64)
        return call.give((columns,))[0] if call.backend.unflatten(keys, shape, columns, threads) < 0 else None
    finally:
        call.close()


def coalesce(indices, values, shape, plan_reduction, reduce, device, threads):
    """Of one number for each entry."""
    cdef int64_t cells = count_cells(shape)
    cdef Call call = open_call(indices, device, threads) if cells else None
    if call is None:
        return None
    cdef Seen seen, given
    cdef list owned_keys
    try:
        columns, numbers = call.view(indices, &seen), call.view(values, &given)
        if not holds(columns, &seen, 2, b"iu") or not holds(numbers, &given, 1, b"iuf"):
            return None
        if element_of(numbers, &given) is None or seen.sizes[0] != len(<tuple>shape) or seen.sizes[1] != given.size:
            return None
        how = plan_reduction(<object>given.dtype, reduce)
        if how.given_dtype is not <object>given.dtype:
            return None
        dtype = key_dtype(cells)
        owned_keys = [call.scratch(given.size, dtype)]
        if not call.pack_in_range(columns, shape, owned_keys[0], threads):
            return None
        merged = call.backend.reduce_by_key(owned_keys, elements[dtype][0], cells, shape, numbers, how, threads)
        return call.give(merged) if call.packed_in_range() else None
    finally:
        call.close()
