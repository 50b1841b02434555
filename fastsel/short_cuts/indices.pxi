cdef int64_t count_cells(shape) noexcept:
    """Zero unless it is a tuple or list of sizes whose product fits."""
    cdef int64_t size, cells = 1
    if type(shape) is not tuple and type(shape) is not list:
        return 0
    for given in shape:
        size = small_integer(given)
        if not 0 < size <= INT64_MAX // cells:
            return 0
        cells *= size
    return cells


cdef struct Entries:  # the shape in which coordinates or flat indices were given
    int ndim
    int64_t count
    int64_t[MOST_DIMS] sizes


cdef inline bint note_entries(Entries* entries, const Seen* seen, int first) noexcept:
    cdef int dim
    if not first <= seen.ndim <= MOST_DIMS:
        return False
    entries.ndim, entries.count = seen.ndim - first, seen.size // seen.sizes[0] if first else seen.size
    for dim in range(entries.ndim):
        entries.sizes[dim] = seen.sizes[first + dim]
    return True


cdef inline bint are_arrays(indices) noexcept:
    return (type(indices) is tuple or type(indices) is list) and len(indices) and type(indices[0]) is not int


cdef inline Call open_for_coordinates(indices, device, threads):
    return open_call(indices[0] if are_arrays(indices) else indices, device, threads)


cdef view_coordinates(Call call, indices, Py_ssize_t ndim, Entries* entries):
    """An (ndim, nnz) array, or a list of flat ones."""
    cdef Seen seen
    if not are_arrays(indices):
        matrix = call.view(indices, &seen)
        if not holds(matrix, &seen, b"iu") or seen.ndim > 2 or not note_entries(entries, &seen, 1):
            return None
        return None if seen.sizes[0] != ndim else matrix if seen.ndim == 2 else matrix[:, None]
    cdef list columns = []
    for given in indices:
        column = call.view(given, &seen)
        if not holds(column, &seen, b"iu") or not (
            has_shape(column, &seen, entries.ndim, entries.sizes) if columns else note_entries(entries, &seen, 0)
        ):
            return None
        if (column := call.flatten(column)) is None:
            return None
        columns.append(column)
    return columns if len(columns) == ndim else None


cdef inline tuple shape_of(const Entries* entries):
    return tuple([entries.sizes[dim] for dim in range(entries.ndim)])


def flatten_indices(indices, shape, device, threads):
    cdef Call call = open_for_coordinates(indices, device, threads) if count_cells(shape) else None
    if call is None:
        return None
    cdef Entries entries
    try:
        if (columns := view_coordinates(call, indices, len(shape), &entries)) is None:
            return None
        keys = call.empty(1, &entries.count, INT64)
        if call.backend.flatten(columns, tuple(shape), keys, threads) >= 0:
            return None
        return call.give((keys if entries.ndim == 1 else keys.reshape(shape_of(&entries)),))[0]
    finally:
        call.close()


def unflatten_indices(flat, shape, device, threads):
    cdef Call call = open_call(flat, device, threads) if count_cells(shape) else None
    if call is None:
        return None
    cdef Seen seen
    cdef Entries entries
    cdef int64_t[2] sizes
    try:
        keys = call.view(flat, &seen)
        if not holds(keys, &seen, b"iu") or not note_entries(&entries, &seen, 0):
            return None
        if (keys := call.flatten(keys)) is None:
            return None
        sizes[:] = [len(shape), entries.count]
        columns = call.empty(2, sizes, INT64)
        if call.backend.unflatten(keys, tuple(shape), columns, threads) >= 0:
            return None
        return call.give((columns if entries.ndim == 1 else columns.reshape((sizes[0], *shape_of(&entries))),))[0]
    finally:
        call.close()


def coalesce(indices, values, shape, plan_reduction, reduce, device, threads):
    """Of one number for each entry."""
    cdef int64_t cells = count_cells(shape)
    cdef Call call = open_for_coordinates(indices, device, threads) if cells else None
    if call is None:
        return None
    cdef Seen given
    cdef Entries entries
    cdef list owned_keys
    try:
        columns, numbers = view_coordinates(call, indices, len(shape), &entries), call.view(values, &given)
        if columns is None or entries.ndim != 1 or not has_shape(numbers, &given, 1, entries.sizes):
            return None
        if not holds(numbers, &given, b"iuf") or element_of(numbers, &given) is None:
            return None
        how = plan_reduction(<object>given.dtype, reduce)
        if how.given_dtype is not <object>given.dtype:
            return None
        dtype, shape = key_dtype(cells), tuple(shape)
        owned_keys = [call.scratch(given.size, dtype)]
        if not call.pack_in_range(columns, shape, owned_keys[0], threads):
            return None
        merged = call.backend.reduce_by_key(owned_keys, elements[dtype][0], cells, shape, numbers, how, threads)
        return call.give(merged) if call.packed_in_range() else None
    finally:
        call.close()
