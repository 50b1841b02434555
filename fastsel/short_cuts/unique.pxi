cdef enum:
    MOST_READ_ACROSS = 1 << 13  # items of a transposed array; the front reads more in the order in which they lie
    MOST_SEARCHED_FOR_NANS = 1 << 14  # the front looks only at the last value
    MOST_UPLOADED_AS_MET = 1 << 12  # the GPU leaves more to the front, which would upload them again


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


cdef inline bint is_transposed(const Seen* seen) noexcept:
    cdef int dim
    for dim in range(1, seen.ndim):
        if llabs(seen.steps[dim - 1]) < llabs(seen.steps[dim]):
            return True
    return False


cdef tuple group_items(Call call, source, const Seen* seen, key, int wanted, bint consecutive, bint ordered, threads):
    if seen.size > MOST_READ_ACROSS and is_transposed(seen) and ordered and not consecutive and not wanted & INDEX:
        return None
    if (flat := call.flatten(source)) is None:
        return None
    return (
        call.backend.runs(flat, False, key, True, False, wanted, threads) if consecutive
        else call.backend.unique(flat, key, wanted, 0, _groups.REGIME, threads) if ordered
        else call.backend.unique_as_met(flat, key, wanted, threads)
    )


cdef find_nans(Call call, source, const Seen* seen, key, threads):
    """Their positions, or None if the front does better."""
    flat = call.flatten(source) if seen.size <= MOST_SEARCHED_FOR_NANS else None
    return None if flat is None else call.backend.runs(flat, False, key, False, True, INDEX, threads)[1]


def unique(ar, tuple flags, axis, bint equal_nan, bint consecutive, bint ordered, device, threads):
    cdef int wanted = VALUES | INDEX * <bint>flags[0] | INVERSE * <bint>flags[1] | COUNTS * <bint>flags[2]
    cdef bint by_rows = type(axis) is int and axis == 0 and ordered and not consecutive
    cdef Call call = open_call(ar, device, threads) if by_rows or axis is None else None
    if call is None:
        return None
    cdef Seen seen
    cdef tuple found
    cdef bint splits_nans = False
    try:
        source = call.view(ar, &seen) if ordered or device is None or ar.size <= MOST_UPLOADED_AS_MET else None
        element = element_of(source, &seen)
        if element is None or seen.ndim == 0 or (by_rows and seen.ndim > 2):
            return None
        by_rows &= seen.ndim == 2
        if element[3] and not equal_nan:
            if (nans := find_nans(call, source, &seen, element[0], threads)) is None:
                return None
            splits_nans = nans.size
            if splits_nans and (by_rows or consecutive or not ordered):
                return None
        if by_rows:
            found = group_few_rows(call, source, &seen, element[0], wanted, threads)
        else:
            found = group_items(call, source, &seen, element[0], wanted, consecutive, ordered, threads)
        if found is None:
            return None
        if splits_nans:
            found = tuple(call.steps(threads).split_nans(found, nans))
        if seen.ndim > 1 and wanted & INVERSE and not by_rows:
            found = found[0], found[1], found[2].reshape(source.shape), found[3]
        return call.give(found[:1])[0] if wanted == VALUES else call.give(found)
    finally:
        call.close()
