# Arrays in device memory.

DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "V": 4, "c": 5, "b": 6}


cdef tuple c_strides(tuple shape, int64_t stride):
    cdef Py_ssize_t dim
    cdef list strides = [None] * len(shape)
    for dim in range(len(shape) - 1, -1, -1):
        strides[dim] = stride
        stride *= <int64_t>shape[dim]
    return tuple(strides)


cdef DeviceArray device_array(Address pointer, tuple shape, tuple strides, cnp.dtype dtype, owner, int ordinal):
    """Without `strides`, it is contiguous."""
    cdef DeviceArray array = DeviceArray.__new__(DeviceArray)
    array.pointer, array.shape, array.dtype, array.owner, array.ordinal = pointer, shape, dtype, owner, ordinal
    array.ndim, array.itemsize, array.size = len(shape), dtype.itemsize, 1
    array.strides = c_strides(shape, array.itemsize) if strides is None else strides
    for size in shape:
        array.size *= <int64_t>size
    return array


def array_from_dlpack(capsule, int ordinal):
    pointer, shape, strides, code, bits = read_capsule(capsule)
    kinds = [kind for kind, known in DLPACK_CODES.items() if known == code]
    if not kinds or bits < 8:
        raise TypeError(f"DLPack type {code} of {bits} bits is not supported")
    dtype = BFLOAT16 if kinds[0] == "V" else np.dtype(f"{kinds[0]}{bits // 8}")
    byte_strides = None if strides is None else tuple([stride * dtype.itemsize for stride in strides])
    return device_array(pointer, shape, byte_strides, dtype, capsule, ordinal)


@cython.final
cdef class DeviceArray:
    """A strided view of device memory that `owner` keeps alive.

    Callers get one when their input is not a PyTorch, CuPy or PyCUDA array. It exports DLPack and
    `__cuda_array_interface__`, and its contents are complete by then.
    """

    def __init__(self):
        raise TypeError("a DeviceArray comes only from fastsel's functions")

    @property
    def nbytes(self):
        return self.size * self.itemsize

    cpdef bint is_contiguous(self):
        cdef int64_t size, dense = self.itemsize
        cdef int dim
        for dim in range(self.ndim - 1, -1, -1):
            size = self.shape[dim]
            if size != 1 and <int64_t>self.strides[dim] != dense:
                return False
            dense *= size
        return True

    def bounds(self):
        """The lowest address, and one past the highest."""
        spans = [(size - 1) * stride for size, stride in zip(self.shape, self.strides)]
        low, high = sum([min(span, 0) for span in spans]), sum([max(span, 0) for span in spans])
        return self.pointer + low, self.pointer + high + self.itemsize

    cpdef DeviceArray restride(self, tuple shape, tuple strides, int64_t offset=0):
        return device_array(self.pointer + offset, shape, strides, self.dtype, self.owner, self.ordinal)

    def reshape(self, tuple shape):
        """Of a contiguous array."""
        return self if shape == self.shape else self.restride(shape, None)

    def transpose(self, order):
        return self.restride(
            tuple([self.shape[dim % self.ndim] for dim in order]),
            tuple([self.strides[dim % self.ndim] for dim in order]),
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
                chosen, stride = range(self.shape[dim])[part], self.strides[dim]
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
        code = DLPACK_CODES.get(chr(self.dtype.kind))
        if copy or dl_device not in (None, self.__dlpack_device__()) or code is None:
            raise BufferError(f"{self} can be exported only in place, and only if DLPack has its dtype")
        strides = tuple([stride // self.itemsize for stride in self.strides])
        return make_capsule(self, self.pointer, self.ordinal, self.shape, strides, code, 8 * self.itemsize)
