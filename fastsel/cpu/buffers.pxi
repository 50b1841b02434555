# Memory: the caller's arrays as (outer, length, inner) layouts, and scratch space.

# (outer, length, inner, the bytes of an item): one memoryview type for every dtype.
ctypedef const uint8_t[:, :, :, :] HostView


cdef extern from "numpy/arrayobject.h":  # it takes over a reference to the dtype
    object PyArray_View(cnp.ndarray array, cnp.dtype dtype, void* kind)

cdef enum:
    FEWEST_FAULTED_BYTES = 3 * HUGE_PAGE  # fewer may hold only one whole huge page

cdef tuple SIGNED = (None, *map(np.dtype, ("i1", "i2", "i4", "i8")))  # by the bit length of the width
cdef HostView blank_view = np.empty((1, 1, 1, 1), np.uint8)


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
    """Valid while the caller keeps the array alive. NumPy cannot export every dtype, and takes long for the others."""
    cdef HostView view = blank_view
    view._data = layout.data
    view.shape[0], view.shape[1], view.shape[2], view.shape[3] = layout.outer, layout.length, layout.inner, layout.width
    view.strides[0], view.strides[1], view.strides[2] = layout.outer_stride, layout.stride, layout.inner_stride
    return view


cdef inline Layout view_layout(HostView view) noexcept nogil:
    return Layout(
        <char*>&view[0, 0, 0, 0], view.shape[0], view.shape[1], view.shape[2],
        view.strides[0], view.strides[1], view.strides[2], view.shape[3],
    )


cdef inline char* row_start(const Layout* layout, Py_ssize_t outer, Py_ssize_t inner) noexcept nogil:
    return layout.data + outer * layout.outer_stride + inner * layout.inner_stride


def empty(tuple shape not None, cnp.dtype dtype not None):
    cdef cnp.npy_intp[MOST_DIMS] sizes
    cdef Py_ssize_t dim
    if len(shape) > MOST_DIMS:
        raise ValueError(f"the result would have {len(shape)} dimensions, but at most {<int>MOST_DIMS} are supported")
    for dim in range(len(shape)):
        sizes[dim] = shape[dim]
    return allocate(len(shape), sizes, dtype)


def restride(cnp.ndarray array not None, tuple shape not None, tuple strides not None):
    cdef int64_t[MOST_DIMS] sizes, steps
    cdef Py_ssize_t dim
    for dim in range(min(len(shape), <Py_ssize_t>MOST_DIMS)):  # NumPy refuses more
        sizes[dim], steps[dim] = shape[dim], strides[dim]
    return view_memory(array.data, len(shape), sizes, steps, array.descr, array)


cdef inline cnp.ndarray new_array(cnp.npy_intp count, int width):
    """Uninitialised signed integers."""
    return allocate(1, &count, <cnp.dtype>SIGNED[bit_length(width)])


cdef inline as_dtype(cnp.ndarray array, cnp.dtype dtype):
    if array.descr is dtype:
        return array
    Py_INCREF(dtype)
    return PyArray_View(array, dtype, NULL)


cdef inline object new_scratch(Py_ssize_t size, void* pointer):
    """Sets a pointer to memory that lasts as long as the result. Small pieces come several times faster than arrays."""
    owner = PyBytes_FromStringAndSize(NULL, size) if size < HUGE_PAGE else new_array(size, 1)
    (<void**>pointer)[0] = PyBytes_AS_STRING(owner) if size < HUGE_PAGE else cnp.PyArray_BYTES(<cnp.ndarray>owner)
    return owner


cdef inline object new_zeros(Py_ssize_t size, void* pointer):
    owner = new_scratch(size, pointer)
    memset((<void**>pointer)[0], 0, size)
    return owner


cdef void touch_page(char* memory, Py_ssize_t page, void* _scratch) noexcept nogil:
    memory[page * HUGE_PAGE] = 0


cdef int fault_in(cnp.ndarray array, int threads) except -1:
    """For fresh memory that all threads are about to write all over, which would have several clear each page."""
    if array is None or threads == 1 or cnp.PyArray_NBYTES(array) < FEWEST_FAULTED_BYTES:
        return 0
    return parallel_for(<Task>touch_page, array.data, ceil_div(cnp.PyArray_NBYTES(array), HUGE_PAGE), threads)


def clear_pages(cnp.ndarray array not None, Py_ssize_t threads):
    fault_in(array, allowed_threads(threads))


cdef inline char* line_aligned(char* address) noexcept nogil:
    return <char*>((<uintptr_t>address + CACHE_LINE - 1) & ~(<uintptr_t>CACHE_LINE - 1))


cdef inline void* carve(char** free, Py_ssize_t size) noexcept nogil:
    """Takes `size` bytes off a scratch area, with a spare line for whole-vector overruns.

    Carving from address zero measures the area that the same calls will need.
    """
    cdef char* start = free[0]
    free[0] = line_aligned(<char*>(<uintptr_t>start + size + CACHE_LINE))
    return start
