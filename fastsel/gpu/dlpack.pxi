# DLPack capsules, in both directions.

from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.stdint cimport int32_t, uint8_t, uint16_t, uintptr_t

cdef extern from "Python.h":
    bint Py_IsInitialized() nogil

cdef enum:
    CUDA_DEVICE = 2

cdef struct Tensor:  # DLTensor, with its nested structs written out
    void* data
    int32_t device_type, device_id, ndim
    uint8_t code, bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides
    uint64_t byte_offset

cdef struct ManagedTensor:
    Tensor tensor
    void* owner
    void (*deleter)(ManagedTensor*) noexcept nogil


cdef tuple read_capsule(capsule):
    """(pointer, shape, strides in items or None, type code, bits), valid while the capsule lives."""
    cdef Tensor* tensor = &(<ManagedTensor*>PyCapsule_GetPointer(capsule, "dltensor")).tensor
    shape = tuple([tensor.shape[i] for i in range(tensor.ndim)])
    strides = tuple([tensor.strides[i] for i in range(tensor.ndim)]) if tensor.strides else None
    return <uintptr_t>tensor.data + tensor.byte_offset, shape, strides, tensor.code, tensor.bits * tensor.lanes


cdef void release_tensor(ManagedTensor* managed) noexcept nogil:
    if Py_IsInitialized():
        with gil:
            Py_XDECREF(<PyObject*>managed.owner)
    PyMem_RawFree(managed)


cdef void release_unused_capsule(object capsule) noexcept:
    # A consumer renames the capsule, and from then on calls the deleter itself.
    if PyCapsule_IsValid(capsule, "dltensor"):
        release_tensor(<ManagedTensor*>PyCapsule_GetPointer(capsule, "dltensor"))


cdef make_capsule(owner, uintptr_t pointer, int device, tuple shape, tuple strides, int code, int bits):
    """A capsule that keeps `owner` alive. Strides are in items."""
    cdef int i, ndim = len(shape)
    cdef ManagedTensor* managed = <ManagedTensor*>PyMem_RawMalloc(sizeof(ManagedTensor) + 16 * ndim)
    if managed == NULL:
        raise MemoryError
    cdef int64_t* sizes = <int64_t*>(managed + 1)
    for i in range(ndim):
        sizes[i], sizes[ndim + i] = shape[i], strides[i]
    managed.tensor = Tensor(<void*>pointer, CUDA_DEVICE, device, ndim, code, bits, 1, sizes, sizes + ndim, 0)
    managed.owner, managed.deleter = <void*>owner, release_tensor
    Py_INCREF(owner)
    return PyCapsule_New(managed, "dltensor", release_unused_capsule)
