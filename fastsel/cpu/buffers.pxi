# Memory: the caller's arrays as (outer, length, inner) layouts, and scratch space.

# (outer, length, inner, the bytes of an item): one memoryview type for every dtype.
ctypedef const uint8_t[:, :, :, :] HostView


cdef extern from "numpy/arrayobject.h":
    object PyArray_New(
        type kind, int ndim, cnp.npy_intp* shape, int typenum, cnp.npy_intp* strides, void* data,
        int itemsize, int flags, void* base,
    )


cdef Layout array_layout(cnp.ndarray array, int axis) noexcept:
    """Of an array of at most three dimensions. The last one that is not `axis` is the inner one."""
    cdef Layout layout = Layout(
        array.data, 1, array.shape[axis], 1, 0, array.strides[axis], 0, cnp.PyArray_ITEMSIZE(array)
    )
    cdef int dim
    for dim in range(array.ndim):
        if dim != axis:
            layout.outer, layout.outer_stride = layout.inner, layout.inner_stride
            layout.inner, layout.inner_stride = array.shape[dim], array.strides[dim]
    return layout


cdef HostView host_view(cnp.ndarray array, int axis):
    return view_of(array_layout(array, axis))


cdef HostView view_of(Layout layout):
    """A read-only view that is valid while the caller keeps the array alive."""
    cdef cnp.npy_intp[4] shape = [layout.outer, layout.length, layout.inner, layout.width]
    cdef cnp.npy_intp[4] strides = [layout.outer_stride, layout.stride, layout.inner_stride, 1]
    return PyArray_New(cnp.ndarray, 4, shape, cnp.NPY_UINT8, strides, layout.data, 0, 0, NULL)


cdef inline Layout view_layout(HostView view) noexcept nogil:
    return Layout(
        <char*>&view[0, 0, 0, 0], view.shape[0], view.shape[1], view.shape[2],
        view.strides[0], view.strides[1], view.strides[2], view.shape[3],
    )


cdef inline char* row_start(const Layout* layout, Py_ssize_t outer, Py_ssize_t inner) noexcept nogil:
    return layout.data + outer * layout.outer_stride + inner * layout.inner_stride


cdef cnp.ndarray new_array(cnp.npy_intp count, int width):
    """Uninitialised signed integers, from NumPy, which asks the system for huge pages."""
    cdef int typenum = (
        cnp.NPY_INT8 if width == 1 else cnp.NPY_INT16 if width == 2
        else cnp.NPY_INT32 if width == 4 else cnp.NPY_INT64
    )
    return cnp.PyArray_EMPTY(1, &count, typenum, 0)


cdef inline cnp.ndarray new_zeros(Py_ssize_t count, int width):
    cdef cnp.ndarray array = new_array(count, width)
    memset(array.data, 0, count * width)
    return array


cdef inline char* line_aligned(char* address) noexcept nogil:
    return <char*>((<uintptr_t>address + CACHE_LINE - 1) & ~(<uintptr_t>CACHE_LINE - 1))


cdef inline void* carve(char** free, Py_ssize_t size) noexcept nogil:
    """Takes `size` bytes off a scratch area, with a spare line for whole-vector overruns.

    Carving from address zero measures the area that the same calls will need.
    """
    cdef char* start = free[0]
    free[0] = line_aligned(<char*>(<uintptr_t>start + size + CACHE_LINE))
    return start
