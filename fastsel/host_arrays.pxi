# New NumPy arrays, for both back ends and the short cuts.

from cpython.ref cimport Py_INCREF

cdef extern from "numpy/arrayobject.h":  # it takes over a reference to the dtype
    object PyArray_Empty(int ndim, const cnp.npy_intp* shape, cnp.dtype dtype, int fortran)
    object PyArray_NewFromDescr(
        void* kind, cnp.dtype dtype, int ndim, const void* shape, const void* strides, void* data, int flags, void* base
    )

cdef enum:
    HUGE_PAGE = 1 << 21
    FEWEST_ALIGNED_BYTES = 16 * HUGE_PAGE  # an allocator takes these fresh from the system each time


cdef cnp.ndarray allocate(int ndim, const cnp.npy_intp* shape, cnp.dtype dtype):
    """From NumPy, which asks the system for huge pages."""
    cdef double size = dtype.itemsize
    cdef int dim
    for dim in range(ndim):
        size *= shape[dim]
    if not FEWEST_ALIGNED_BYTES <= size < 1e15 or dtype.hasobject:
        Py_INCREF(dtype)
        return <cnp.ndarray>PyArray_Empty(ndim, shape, dtype, False)
    # Unaligned ends would take hundreds of small page faults, each end on one thread.
    cdef cnp.ndarray memory = np.empty((<Py_ssize_t>size + 2 * HUGE_PAGE - 1) & -HUGE_PAGE, np.uint8)
    return np.ndarray([shape[dim] for dim in range(ndim)], dtype, memory, -<size_t>memory.data % HUGE_PAGE)


cdef inline cnp.ndarray view_memory(
    void* data, int ndim, const int64_t* sizes, const int64_t* steps, cnp.dtype dtype, owner
):
    """Read-only, as far as NumPy knows."""
    Py_INCREF(dtype)
    array = PyArray_NewFromDescr(<void*>cnp.ndarray, dtype, ndim, sizes, steps, data, 0, NULL)
    cnp.set_array_base(<cnp.ndarray>array, owner)
    return <cnp.ndarray>array
