"""Calls that run on the GPU: each library's arrays, current stream and allocator."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ._plain cimport Call, Seen, describe_tensor, lie_apart
from .dlpack cimport CUDA_DEVICE, Tensor
from .gpu._kernels cimport (
    DeviceArray, Queue, array_of_tensor, as_tuple, bytes_in, current_ordinal, dense_array, device_array, view_bytes,
)

import sys
from functools import cache

import numpy as np

from ._groups import Steps
from ._host import NUMPY, check_dense_tensor
from ._keys import BFLOAT16, ELEMENTS, dtype_name
from ._sites import is_on_device, is_tensor
from .gpu import _kernels, driver

cnp.import_array()

cdef extern from "Python.h":
    object PyMethod_New(object function, object first)

cdef enum:
    LEGACY_DEFAULT_STREAM = 1
    # Bytes that kernels reach across the bus in less time than a copy takes. An input is read more than once.
    MOST_MAPPED_INPUT = 1 << 13
    MOST_MAPPED_RESULT = 1 << 15
    MOST_PLAIN_UPLOAD = 1 << 20  # a short cut that gives up has uploaded in vain

cdef cnp.dtype BYTE = np.dtype(np.uint8)
cdef dict kernels = vars(_kernels), torch_dtypes = {}
cdef object current_torch_stream = None, empty_tensor = None
cdef object cupy_array = None, cupy_allocate = None, current_cupy_stream = None
cdef bint has_several_gpus


@cache
def _numpy_dtype(torch_dtype):
    name = str(torch_dtype).removeprefix("torch.")
    if name == "bfloat16":
        return BFLOAT16
    if not hasattr(np, name):
        raise TypeError(f"tensors of {torch_dtype} are not supported")
    return np.dtype(name)


cdef torch_dtype_of(dtype):
    if (known := torch_dtypes.get(dtype)) is None:
        known = torch_dtypes[dtype] = getattr(sys.modules["torch"], dtype_name(dtype))
    return known


cdef DeviceArray view_tensor(tensor, int ordinal):
    cdef cnp.dtype dtype = _numpy_dtype(tensor.dtype)
    if tensor.is_neg() or (dtype.kind == b"c" and tensor.is_conj()):
        tensor = tensor.resolve_neg().resolve_conj()
    strides = tuple([<int64_t>stride * dtype.itemsize for stride in <tuple>tensor.stride()])
    return device_array(tensor.data_ptr(), tuple(tensor.shape), strides, dtype, tensor, ordinal)


cdef inline Seen seen_of(DeviceArray array) noexcept:
    return Seen(array.ndim, &array.sizes[0], &array.steps[0], array.size, <void*>array.dtype, array.pointer)


cdef bint is_instance(x, str module, str name):
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


@cython.freelist(4)
@cython.no_gc
cdef class Backend:
    """The back end's functions take a queue first. This binds them to one."""

    cdef Queue queue

    def __getattribute__(self, name):
        return PyMethod_New(kernels[name], self.queue)


@cython.no_gc
cdef class DeviceSite(Queue):
    """What all GPU calls share. It has the same methods as HostSite."""

    on_host = False

    @property
    def backend(self):
        cdef Backend backend = Backend.__new__(Backend)
        backend.queue = self
        return backend

    def view(self, x, str name):
        """Further arguments of a call may be on the host, or belong to another library."""
        if not is_on_device(x):
            return NUMPY.view(x, name)
        cdef DeviceArray array = self.view_device_array(x, name)
        if array.size and array.ordinal != self.card.ordinal:
            raise ValueError(f"{name} is on cuda:{array.ordinal}, but the call runs on cuda:{self.card.ordinal}")
        return array

    cdef DeviceArray view_device_array(self, x, str name):
        if is_tensor(x):
            check_dense_tensor(x, name)
            return view_tensor(x, x.get_device())
        if hasattr(x, "__dlpack__"):
            capsule = x.__dlpack__(stream=self.stream or LEGACY_DEFAULT_STREAM)
            return readable(_kernels.array_from_dlpack(capsule, x.__dlpack_device__()[1]), name)
        interface = x.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise TypeError(f"{name} is a masked array; pass its data, with `where=` for top_k")
        if interface.get("stream") is not None and interface["stream"] != self.stream:
            _kernels.synchronize(interface["stream"])
        pointer, strides = int(interface["data"][0]), interface.get("strides")
        array = device_array(
            pointer, tuple(map(int, interface["shape"])), tuple(map(int, strides)) if strides else None,
            np.dtype(interface["typestr"]), x, driver.locate(pointer)[0] if pointer else self.card.ordinal,
        )
        return readable(array, name)

    cdef DeviceArray view_plain(self, x):
        """None for one that the front must look at."""

    cpdef give(self, array):
        return array

    def view_target(self, x, name):
        if not is_on_device(x):
            raise TypeError(f"{name} must be an array on the GPU, as the input is")
        if not is_tensor(x) and getattr(x, "__cuda_array_interface__", {"data": (0, True)})["data"][1]:
            raise ValueError(f"{name} is read-only")
        return self.view(x, name)

    def overlap(self, first, second):
        if isinstance(second, np.ndarray) or not (first.size and second.size):
            return False
        cdef Seen one = seen_of(first), other = seen_of(second)
        return not lie_apart(&one, &other)

    def element(self, array, name):
        element = ELEMENTS[array.dtype]
        if element is None:
            raise TypeError(f"{name} has dtype {array.dtype}, which the GPU does not support")
        return element

    def place(self, array):
        return array if type(array) is DeviceArray else _kernels.upload(self, NUMPY.place(array))

    def is_placed(self, array):
        return type(array) is DeviceArray

    def download(self, array):
        return _kernels.download(self, (array,))[0]

    cpdef fetch(self, arrays):
        return arrays

    def is_contiguous(self, DeviceArray array):
        return array.is_contiguous()

    cpdef flatten(self, DeviceArray array):
        return array if array.ndim == 1 else self.contiguous(array).restride((array.size,), None)

    def restride(self, DeviceArray array, shape, strides):
        return array.restride(shape, strides)


cdef DeviceArray readable(DeviceArray array, str name):
    cdef int64_t steps = array.pointer
    for dim in range(array.ndim):
        steps |= array.steps[dim]
    if not cnp.PyArray_ISNBO(array.dtype.byteorder) or steps & (array.dtype.alignment - 1):
        raise ValueError(f"{name} is unaligned or byte-swapped, which the GPU cannot read in place")
    return array


@cython.no_gc
cdef class UploadSite(DeviceSite):
    """Host input with device="cuda"."""

    cdef object host

    def __init__(self, host, ordinal, threads):
        self.host, self.returns_copies = host, True
        self.open(current_ordinal() if ordinal is None else ordinal, LEGACY_DEFAULT_STREAM, 0, threads)

    def place(self, array):
        if type(array) is DeviceArray or array.nbytes > MOST_MAPPED_INPUT or array.dtype.hasobject:
            return DeviceSite.place(self, array)
        cdef cnp.ndarray dense = cnp.PyArray_GETCONTIGUOUS(NUMPY.place(array))
        cdef DeviceArray placed = self.mapped(array.shape, dense.descr, MOST_MAPPED_INPUT)
        if placed is None:
            return DeviceSite.place(self, array)
        memcpy(<void*>placed.pointer, dense.data, cnp.PyArray_NBYTES(dense))
        return placed

    cdef DeviceArray view_plain(self, x):
        if type(x) is not cnp.ndarray or cnp.PyArray_NBYTES(x) > MOST_PLAIN_UPLOAD or not cnp.PyArray_ISBEHAVED_RO(x):
            return None
        return None if ELEMENTS[x.dtype] is None else self.place(x)

    cpdef DeviceArray empty(self, tuple shape, cnp.dtype dtype):
        cdef DeviceArray array = self.mapped(shape, dtype, MOST_MAPPED_RESULT)
        return self.scratch(shape, dtype) if array is None else array

    def view_target(self, x, name):
        return self.host.view_target(x, name)

    def overlap(self, first, second):
        return isinstance(second, np.ndarray) and self.host.overlap(first, second)

    cpdef fetch(self, arrays):
        return _kernels.download(self, arrays)

    cpdef give(self, array):
        return self.host.give(array)


@cython.no_gc
cdef class TorchSite(DeviceSite):
    cdef object first

    def __init__(self, tensor, threads):
        self.open_for(tensor, threads)

    cdef TorchSite open_for(self, tensor, threads):
        global current_torch_stream, empty_tensor, has_several_gpus
        if empty_tensor is None:
            # These are the calls that torch.compile's code makes. The public ones take several microseconds more.
            bindings = sys.modules["torch"]._C
            has_several_gpus = sys.modules["torch"].cuda.device_count() > 1
            current_torch_stream = bindings._cuda_getCurrentRawStream
            empty_tensor = bindings._dynamo.guards._empty_strided_cuda
        self.first, ordinal = tensor, tensor.get_device() if has_several_gpus else 0
        self.open(ordinal, current_torch_stream(ordinal), 0, threads)
        return self

    cdef DeviceArray view_plain(self, x):
        cdef Tensor tensor
        cdef cnp.dtype dtype = describe_tensor(x, &tensor)
        if dtype is None or tensor.device_type != CUDA_DEVICE or tensor.device_id != self.card.ordinal:
            return None
        return array_of_tensor(&tensor, dtype, x, tensor.device_id)

    cdef DeviceArray fresh_bytes(self, int64_t size):
        return self.empty((size,), BYTE)

    cpdef DeviceArray empty(self, tuple shape, cnp.dtype dtype):
        cdef DeviceArray array = owned(device_array(0, shape, None, dtype, None, self.card.ordinal))
        try:
            # This knows only the current device.
            tensor = empty_tensor(shape, as_tuple(array.steps, array.ndim, array.itemsize), torch_dtype_of(dtype))
            if not array.size or (has_several_gpus and tensor.get_device() != array.ordinal):
                tensor = self.first.new_empty(shape, dtype=tensor.dtype)
        except sys.modules["torch"].cuda.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None
        array.pointer, array.owner = tensor.data_ptr(), tensor
        return array

    cdef DeviceArray shorten(self, DeviceArray vector, int64_t size):
        vector.owner.resize_(size)
        return owned(Queue.shorten(self, vector, size))

    cpdef give(self, result):
        """A result starts where the tensor that `empty` made does, but may see it otherwise."""
        cdef DeviceArray array = result
        tensor = array.owner
        if array.is_owner:
            return tensor
        dtype = torch_dtype_of(array.dtype)
        if tensor.dtype is not dtype:
            tensor = tensor.view(dtype)
        return tensor.as_strided(array.shape, as_tuple(array.steps, array.ndim, array.itemsize))


cdef inline DeviceArray owned(DeviceArray array):
    array.is_owner = True
    return array


@cython.no_gc
cdef class CupySite(DeviceSite):
    def __init__(self, array, threads):
        self.open_for(array, threads)

    cdef CupySite open_for(self, array, threads):
        global cupy_array, cupy_allocate, current_cupy_stream
        if cupy_array is None:
            cuda = sys.modules["cupy"].cuda
            cupy_allocate, current_cupy_stream = cuda.alloc, cuda.get_current_stream
            cupy_array = sys.modules["cupy"].ndarray
        ordinal = array.data.device_id
        self.open(ordinal, current_cupy_stream(ordinal).ptr, 0, threads)
        return self

    cdef DeviceArray view_device_array(self, x, str name):
        if not isinstance(x, cupy_array):
            return DeviceSite.view_device_array(self, x, name)
        memory = x.data
        return readable(device_array(memory.ptr, x.shape, x.strides, x.dtype, memory, memory.device_id), name)

    cdef DeviceArray view_plain(self, x):
        if type(x) is not cupy_array:
            return None
        try:
            array = self.view_device_array(x, "")
        except ValueError:
            return None
        return array if array.ordinal == self.card.ordinal else None

    cdef DeviceArray fresh_bytes(self, int64_t size):
        memory = cupy_allocate(size)
        return dense_array(memory.ptr, 1, &size, BYTE, memory, self.card.ordinal)

    cpdef DeviceArray empty(self, tuple shape, cnp.dtype dtype):
        return view_bytes(self.fresh_bytes(bytes_in(shape, dtype)), shape, dtype)

    cpdef give(self, result):
        cdef DeviceArray array = result
        if array.is_contiguous():  # which CuPy then need not find out
            return cupy_array(as_tuple(array.sizes, array.ndim), array.dtype, array.owner)
        return cupy_array(array.shape, array.dtype, array.owner, array.strides)


class _Result:
    """Memory whose next users, and their streams, are unknown."""

    __slots__ = ("pointer",)
    _free = staticmethod(driver.free)  # still there while the interpreter shuts down

    def __init__(self, pointer):
        self.pointer = pointer

    def __del__(self):
        self._free(self.pointer)


cdef class ForeignSite(DeviceSite):
    """Arrays known only by DLPack or `__cuda_array_interface__`, such as JAX's and Numba's."""

    def __init__(self, array, threads):
        if hasattr(array, "__dlpack_device__"):
            ordinal, context = array.__dlpack_device__()[1], None
        else:
            pointer = int(array.__cuda_array_interface__["data"][0])
            ordinal, context = driver.locate(pointer) if pointer else (current_ordinal(), None)
        self.open(ordinal, LEGACY_DEFAULT_STREAM, context or 0, threads)

    cpdef close(self):
        # Their owner may free the inputs, or read the results, on a stream that is not ordered with ours.
        try:
            _kernels.synchronize(self.stream)
        finally:
            Queue.close(self)

    cpdef DeviceArray empty(self, tuple shape, cnp.dtype dtype):
        memory = _Result(driver.allocate(max(1, bytes_in(shape, dtype))))
        return device_array(memory.pointer, shape, None, dtype, memory, self.card.ordinal)


cdef class PycudaSite(ForeignSite):
    cpdef give(self, array):
        return sys.modules["pycuda.gpuarray"].GPUArray(
            array.shape, array.dtype, gpudata=array.pointer, base=array, strides=array.strides
        )


def open_device_site(x, ordinal, threads):
    cdef DeviceSite site
    if is_instance(x, "torch", "Tensor"):
        site = TorchSite(x, threads)
    elif is_instance(x, "cupy", "ndarray"):
        site = CupySite(x, threads)
    elif is_instance(x, "pycuda.gpuarray", "GPUArray"):
        site = PycudaSite(x, threads)
    else:
        site = ForeignSite(x, threads)
    if ordinal is not None and ordinal != site.card.ordinal:
        site.close()
        raise ValueError(f"device is cuda:{ordinal}, but the array is on cuda:{site.card.ordinal}")
    return site


@cython.no_gc
cdef class DeviceCall(Call):
    """A site, as the short cuts use it."""

    cdef DeviceSite site

    cdef steps(self, threads):
        return Steps(self.site, threads)

    cdef view(self, x, Seen* seen):
        cdef DeviceArray array = self.site.view_plain(x)
        if array is None or not array.size:
            return None
        seen[0] = seen_of(array)
        return array

    cdef view_target(self, x, Seen* seen):
        return None if self.site.returns_copies else self.view(x, seen)

    cdef empty(self, int ndim, const int64_t* sizes, cnp.dtype dtype):
        return self.site.empty(as_tuple(sizes, ndim), dtype)

    cdef scratch(self, int64_t size, cnp.dtype dtype):
        return self.site.scratch((size,), dtype)

    cdef flatten(self, array):
        return self.site.flatten(array)

    cdef bint pack_in_range(self, columns, tuple shape, keys, threads) except -1:
        _kernels.begin_flatten(self.site, columns, shape, keys)
        return True

    cdef bint packed_in_range(self) except -1:
        return _kernels.first_bad_row(self.site) < 0

    cdef tuple give(self, tuple arrays):
        return tuple([self.site.give(array) for array in self.site.fetch(arrays) if array is not None])

    cdef close(self):
        self.site.close()


cdef DeviceCall call_at(DeviceSite site):
    cdef DeviceCall call = DeviceCall.__new__(DeviceCall)
    call.site, call.backend = site, site.backend
    return call


def torch_call(tensor, threads):
    return call_at((<TorchSite>TorchSite.__new__(TorchSite)).open_for(tensor, threads))


def cupy_call(array, threads):
    return call_at((<CupySite>CupySite.__new__(CupySite)).open_for(array, threads))


def upload_call(threads):
    return call_at(UploadSite(NUMPY, None, threads))
