cdef (int64_t, int64_t) bounds_of(const Seen* seen) noexcept:
    cdef int64_t low = seen.start, high = seen.start + (<cnp.dtype>seen.dtype).itemsize
    for dim in range(seen.ndim):
        low += min(0, (seen.sizes[dim] - 1) * seen.steps[dim])
        high += max(0, (seen.sizes[dim] - 1) * seen.steps[dim])
    return low, high


cdef bint lie_apart(const Seen* first, const Seen* second) noexcept:
    low, high = bounds_of(first)
    other_low, other_high = bounds_of(second)
    return high <= other_low or other_high <= low


cdef inline bint has_shape(array, const Seen* seen, int ndim, const int64_t* sizes) noexcept:
    if array is None or seen.ndim != ndim:
        return False
    return ndim == 0 or not memcmp(seen.sizes, sizes, 8 * ndim)  # without dimensions, NumPy's sizes are NULL


cdef view_target(Call call, x, const int64_t* sizes, Seen* seen, int others):
    """The `others` before it in `seen`, of which the input is the first, must not share its memory."""
    cdef int other
    cdef Seen* own = seen + others
    target = call.view_target(x, own)
    if not has_shape(target, own, seen.ndim, sizes):
        return None
    for dim in range(own.ndim):
        if own.steps[dim] == 0:
            return None
    for other in range(others):
        if not lie_apart(own, seen + other):
            return None
    return target


def top_k(a, given_k, axis, where, index_dtype, out, int order, ordered, method, device, threads):
    cdef int64_t k = small_integer(given_k), along = small_integer(axis)
    cdef cnp.dtype index_type = INT64 if index_dtype is None else index_dtypes.get(id(index_dtype))
    if index_type is None or not (out is None or (type(out) is tuple and len(<tuple>out) == 2)):
        return None
    cdef Call call = open_call(a, device, threads)
    if call is None:
        return None
    cdef Seen[4] seen  # the input, any mask, and the targets
    cdef int inputs = 1 + (where is not None)
    cdef int64_t[MOST_DIMS] sizes
    try:
        source, mask = call.view(a, seen), None if where is None else call.view(where, seen + 1)
        element = element_of(source, seen)
        along += seen[0].ndim if along < 0 and element is not None else 0
        if element is None or not 0 <= along < seen[0].ndim <= MOST_DIMS or not 0 < k <= seen[0].sizes[along]:
            return None
        if where is not None:
            if not has_shape(mask, seen + 1, seen[0].ndim, seen[0].sizes) or not holds(mask, seen + 1, b"b"):
                return None
        memcpy(sizes, seen[0].sizes, 8 * seen[0].ndim)
        sizes[along] = k
        if out is not None:
            values = view_target(call, (<tuple>out)[0], sizes, seen, inputs)
            indices = None if values is None else view_target(call, (<tuple>out)[1], sizes, seen, inputs + 1)
            if indices is None or seen[inputs].dtype != seen[0].dtype:
                return None
            if index_dtype is None and seen[inputs + 1].dtype == <void*>INT32:
                index_type = INT32
            if seen[inputs + 1].dtype != <void*>index_type:
                return None
        if index_type is INT32 and seen[0].sizes[along] >> 31:
            return None
        if out is None:
            values = call.empty(seen[0].ndim, sizes, <cnp.dtype>seen[0].dtype)
            indices = call.empty(seen[0].ndim, sizes, index_type)
        if not call.backend.top_k(source, mask, values, indices, along, element[order], ordered, method, threads):
            return None
        return call.give((values, indices)) if out is None else out
    finally:
        call.close()


def segment_top_k(values, offsets, k, int order, ordered, device, threads):
    cdef Call call = open_call(values, device, threads)
    if call is None:
        return None
    cdef Seen seen, given
    try:
        source, bounds = call.view(values, &seen), call.view(offsets, &given)
        element = element_of(source, &seen)
        if element is None or seen.ndim != 1 or not holds(bounds, &given, b"iu") or given.ndim != 1:
            return None
        found = call.backend.segment_top_k(source, bounds, min(k, seen.size), element[order], ordered, threads)
        return call.give(found) if type(found) is tuple else None
    finally:
        call.close()
