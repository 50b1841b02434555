# Any number of dimensions as (outer, length, inner), which is all that the kernels of top_k know.
# Both back ends include this.

cdef enum:
    MOST_DIMS = 64
    FOLDED_ARRAYS = 4  # the source, the values, the indices and a mask

cdef struct Dim:
    int64_t size
    int64_t[FOLDED_ARRAYS] strides


cdef inline bint continues_dim(const Dim* outer, const Dim* inner) noexcept:
    cdef int array
    for array in range(FOLDED_ARRAYS):
        if outer.strides[array] != inner.size * inner.strides[array]:
            return False
    return True


cdef bint fold_dims(Dim* dims, int count, int axis, Dim* outer, Dim* inner) noexcept:
    """Merges the dimensions other than `axis` into two, the source's densest last. False if more remain."""
    cdef int dim, slot, kept = 0
    cdef Dim moved
    for dim in range(count):
        if dim != axis and dims[dim].size != 1:
            moved, slot = dims[dim], kept
            while slot and llabs(dims[slot - 1].strides[0]) < llabs(moved.strides[0]):
                dims[slot] = dims[slot - 1]
                slot -= 1
            dims[slot] = moved
            kept += 1
    memset(inner, 0, sizeof(Dim))
    inner.size = 1
    outer[0] = inner[0]
    for dim in range(kept):
        if dim and continues_dim(inner, dims + dim):
            dims[dim].size *= inner.size
        elif outer.size > 1:
            return False
        else:
            outer[0] = inner[0]
        inner[0] = dims[dim]
    return True
