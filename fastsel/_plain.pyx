"""Short cuts for calls that need no conversion. The front's own steps take longer than a small call itself.

Each function returns None for anything unusual, bad arguments too, and the front then takes over.
"""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport INT64_MAX, INT64_MIN
from libc.stdlib cimport llabs
from libc.string cimport memcmp, memcpy

from .dlpack cimport CPU_DEVICE, ExchangeAPI

import sys

import numpy as np

from . import _groups
from ._host import NUMPY, TORCH_HOST
from ._keys import DLPACK_DTYPES, ELEMENTS
from ._packing import key_dtype
from ._sites import device_module

cnp.import_array()

include "wanted.pxi"
include "host_arrays.pxi"

cdef enum:
    MOST_DIMS = 8
    MOST_LISTED = 1 << 10  # numbers; if the short cut gives up, the front converts them again

cdef dict modules = sys.modules, dlpack_dtypes = DLPACK_DTYPES
cdef object host = NUMPY, elements = ELEMENTS
cdef cnp.dtype INT32 = np.dtype(np.int32), INT64 = np.dtype(np.int64)
cdef dict index_dtypes = {id(name): np.dtype(name) for name in (INT32, INT64, np.int32, np.int64)}
# Set once a call has met PyTorch, if that has DLPack's C interface.
cdef object tensor_type = None, from_numpy = None
cdef const ExchangeAPI* exchange = NULL


@cython.freelist(4)
@cython.no_gc
cdef class Call:
    """The few methods of a site that are needed here, without Python's cost. These serve NumPy's arrays."""

    cdef steps(self, threads):
        return _groups.Steps(host, threads)

    cdef view(self, x, Seen* seen):
        """None unless the back end can read it as it is, and it is not empty."""
        if type(x) is cnp.ndarray:
            return see_array(x, seen)
        return see_array(cnp.PyArray_FROM_O(x), seen) if are_few_numbers(x) else None

    cdef view_target(self, x, Seen* seen):
        return see_array(x, seen) if type(x) is cnp.ndarray and cnp.PyArray_ISWRITEABLE(x) else None

    cdef empty(self, int ndim, const int64_t* sizes, cnp.dtype dtype):
        return allocate(ndim, <const cnp.npy_intp*>sizes, dtype)

    cdef scratch(self, int64_t size, cnp.dtype dtype):
        return self.empty(1, &size, dtype)

    cdef flatten(self, array):
        """As the back end reads items in C order, or None if that takes more thought."""
        if 1 <= cnp.PyArray_NDIM(array) <= 2:
            return array
        is_cheap = cnp.PyArray_IS_C_CONTIGUOUS(array) or cnp.PyArray_SIZE(array) <= MOST_LISTED
        return cnp.PyArray_Ravel(array, cnp.NPY_CORDER) if is_cheap else None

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


cdef bint are_few_numbers(x) noexcept:
    if type(x) is not list and type(x) is not tuple:
        return type(x) is int or isinstance(x, cnp.integer)
    if len(x) > MOST_LISTED:
        return False
    for item in x:
        if type(item) is not int and type(item) is not float:
            return False
    return True


cdef inline see_array(cnp.ndarray array, Seen* seen):
    seen[0] = Seen(
        array.ndim, <const int64_t*>array.shape, <const int64_t*>array.strides, cnp.PyArray_SIZE(array),
        <void*>array.descr, <int64_t>array.data,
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
        if dtype is None or tensor.device_type != CPU_DEVICE:
            return None
        cdef int64_t[MOST_DIMS] steps
        for dim in range(tensor.ndim):
            steps[dim] = tensor.strides[dim] * dtype.itemsize
        cdef char* data = <char*>tensor.data + tensor.byte_offset
        return see_array(view_memory(data, tensor.ndim, tensor.shape, steps, dtype, x), seen)

    cdef view_target(self, x, Seen* seen):
        return self.view(x, seen)

    cdef tuple give(self, tuple arrays):
        return tuple([
            TORCH_HOST.give(array) if cnp.PyArray_TYPE(array) == cnp.NPY_VOID else from_numpy(array)
            for array in arrays if array is not None
        ])


cdef meet_torch(torch):
    global tensor_type, from_numpy, exchange
    if capsule := getattr(torch.Tensor, "__dlpack_c_exchange_api__", None):
        exchange = <const ExchangeAPI*>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
        if exchange.major == 1 and exchange.describe != NULL:
            index_dtypes.update({id(torch.int32): INT32, id(torch.int64): INT64})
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
    elif are_few_numbers(x):
        call = Call.__new__(Call)
    else:
        return device_module().cupy_call(x, threads) if kind is getattr(modules.get("cupy"), "ndarray", None) else None
    call.backend = host.backend
    return call


cdef inline tuple element_of(array, const Seen* seen):
    if array is None:
        return None
    return <tuple>((<dict>elements).get(<object>seen.dtype) or elements[<object>seen.dtype])


cdef inline bint holds(array, const Seen* seen, bytes kinds) except -1:
    return array is not None and (<cnp.dtype>seen.dtype).kind in kinds


cdef inline int64_t small_integer(x) noexcept:
    """The least int64 for anything else."""
    cdef int overflow = True
    cdef int64_t value = PyLong_AsLongLongAndOverflow(x, &overflow) if type(x) is int else 0
    return INT64_MIN if overflow else value


include "short_cuts/top_k.pxi"
include "short_cuts/unique.pxi"
include "short_cuts/indices.pxi"
