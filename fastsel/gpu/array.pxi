# Arrays in device memory.

from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM


cdef tuple as_tuple(const int64_t* numbers, int count, int divisor=1):
    cdef tuple made = PyTuple_New(count)
    for i in range(count):
        number = <object>(numbers[i] // divisor)
        Py_INCREF(number)
        PyTuple_SET_ITEM(made, i, number)
    return made


cdef DeviceArray dense_array(Address pointer, int ndim, const int64_t* sizes, cnp.dtype dtype, owner, int ordinal):
    if ndim > MOST_DIMS:
        raise ValueError(f"an array has {ndim} dimensions, but at most {<int>MOST_DIMS} are supported")
    cdef DeviceArray array = DeviceArray.__new__(DeviceArray)
    array.pointer, array.dtype, array.owner, array.ordinal = pointer, dtype, owner, ordinal
    array.ndim, array.itemsize, array.size = ndim, dtype.itemsize, 1
    for dim in range(ndim - 1, -1, -1):
        array.sizes[dim], array.steps[dim] = sizes[dim], array.size * array.itemsize
        array.size *= sizes[dim]
    return array


cdef DeviceArray device_array(Address pointer, tuple shape, tuple strides, cnp.dtype dtype, owner, int ordinal):
    """Without `strides`, it is contiguous."""
    cdef int64_t[MOST_DIMS] sizes
    for dim in range(min(len(shape), <Py_ssize_t>MOST_DIMS)):
        sizes[dim] = shape[dim]
    cdef DeviceArray array = dense_array(pointer, len(shape), sizes, dtype, owner, ordinal)
    for dim in range(0 if strides is None else array.ndim):
        array.steps[dim] = strides[dim]
    return array


cdef int64_t bytes_in(tuple shape, cnp.dtype dtype) except -1:
    cdef double size = dtype.itemsize
    for length in shape:
        size *= <double>length
    if size > 9e15:  # below this, a double is exact
        raise MemoryError(f"the GPU has no room for an array of shape {shape}")
    return <int64_t>size


cdef DeviceArray view_bytes(DeviceArray memory, tuple shape, cnp.dtype dtype):
    return device_array(memory.pointer, shape, None, dtype, memory.owner, memory.ordinal)


@cython.freelist(16)
@cython.no_gc
@cython.final
cdef class DeviceArray:
    """A strided view of device memory that `owner` keeps alive.

    Callers get one when their input is not a PyTorch, CuPy or PyCUDA array. It exports DLPack and
    `__cuda_array_interface__`, and its contents are complete by then.
    """

    def __init__(self):
        raise TypeError("a DeviceArray comes only from fastsel's functions")

    @property
    def shape(self):
        return as_tuple(self.sizes, self.ndim)

    @property
    def strides(self):
        return as_tuple(self.steps, self.ndim)

    @property
    def nbytes(self):
        return self.size * self.itemsize

    cpdef bint is_contiguous(self):
        cdef int64_t size, dense = self.itemsize
        cdef int dim
        for dim in range(self.ndim - 1, -1, -1):
            size = self.sizes[dim]
            if size != 1 and self.steps[dim] != dense:
                return False
            dense *= size
        return True

    cpdef DeviceArray restride(self, tuple shape, tuple strides, int64_t offset=0):
        return device_array(self.pointer + offset, shape, strides, self.dtype, self.owner, self.ordinal)

    def reshape(self, tuple shape):
        """Of a contiguous array."""
        return self if shape == self.shape else self.restride(shape, None)

    def transpose(self, order):
        return self.restride(
            tuple([self.sizes[<int>(dim % self.ndim)] for dim in order]),
            tuple([self.steps[<int>(dim % self.ndim)] for dim in order]),
        )

    def view(self, cnp.dtype dtype):
        """A dtype of another size needs a contiguous array, and changes its last dimension."""
        if dtype is self.dtype:
            return self
        shape, strides = self.shape, self.strides
        if dtype.itemsize != self.itemsize:
            shape, strides = (*shape[:self.ndim - 1], shape[self.ndim - 1] * self.itemsize // dtype.itemsize), None
        return device_array(self.pointer, shape, strides, dtype, self.owner, self.ordinal)

    def __getitem__(self, index):
        """Takes integers, slices, None and a final ellipsis, as NumPy does."""
        cdef list sizes = [], strides = []
        cdef int64_t offset = 0
        cdef int dim = 0
        for part in index if isinstance(index, tuple) else (index,):
            if part is None:
                sizes.append(1)
                strides.append(0)
            elif part is not ...:
                if dim == self.ndim:
                    raise IndexError(f"too many indices for {self}")
                chosen, stride = range(self.sizes[dim])[part], self.steps[dim]
                if isinstance(part, slice):
                    sizes.append(len(chosen))
                    strides.append(stride * chosen.step)
                    chosen = chosen.start
                offset += stride * chosen
                dim += 1
        return self.restride(tuple(sizes) + self.shape[dim:], tuple(strides) + self.strides[dim:], offset)

    def __repr__(self):
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device='cuda:{self.ordinal}')"

    @property
    def __cuda_array_interface__(self):
        return {
            "version": 3,
            "shape": self.shape,
            "strides": None if self.is_contiguous() else self.strides,
            "typestr": self.dtype.str,
            "data": (self.pointer if self.size else 0, False),
            "stream": None,
        }

    def __dlpack_device__(self):
        return <int>CUDA_DEVICE, self.ordinal

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        codes = [known >> 8 for known, dtype in DLPACK_DTYPES.items() if dtype == self.dtype]
        if copy or dl_device not in (None, self.__dlpack_device__()) or not codes:
            raise BufferError(f"{self} can be exported only in place, and only if DLPack has its dtype")
        return make_capsule(self, codes[0])
