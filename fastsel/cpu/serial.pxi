# Single-threaded entry points that never take the GIL, for fastsel.cython_api.

from libc.stdlib cimport free as free_memory, malloc


cdef bint serial_top_k(
    const Layout* source, const Layout* values, const Layout* indices, const Order* order
) noexcept nogil:
    """False if memory ran out."""
    cdef TopK job
    cdef Workspace unused
    memset(&job, 0, sizeof(TopK))
    job.source, job.values, job.indices, job.order = source[0], values[0], indices[0], order[0]
    job.k, job.ordered, job.first_limit = values.length, True, order.highest
    job.plan = plan_top_k(source, job.k, False, AUTO, 1, shares_sorts=False)
    count_tiles(&job)
    cdef char* scratch = <char*>malloc(carve_workspace(&job, NULL, &unused) + CACHE_LINE)
    if scratch == NULL:
        return False
    by_width(source.width, <void*>scan_tiles[int8_t], <void*>scan_tiles[int16_t], <void*>scan_tiles[int32_t],
             <void*>scan_tiles[int64_t])(&job, 0, line_aligned(scratch))
    free_memory(scratch)
    return True


cdef Py_ssize_t serial_flatten(
    const Layout* indices, const Order* order, const int64_t* shape, int64_t* flat
) noexcept nogil:
    """Entries run along `length`. Returns the first that is out of range, -1 if none is, or -2 without memory."""
    cdef char[BATCH_BYTES] buffer
    cdef Digit* digits = <Digit*>malloc((indices.inner + 1) * sizeof(Digit))
    cdef int64_t first_bad
    cdef Py_ssize_t dim, count = indices.length
    cdef Packing job
    if digits == NULL:
        return -2
    for dim in range(indices.inner):
        digits[dim] = counting_digit(column_layout(indices, dim), order, shape[dim])
    job.digits, job.count, job.first_bad = digits, indices.inner, &first_bad
    job.keys, job.shares = line_layout(flat, count, 8, 8), Shares(count, count, 1, 1)
    pack_share(&job, 0, buffer)
    free_memory(digits)
    return first_bad


cdef SerialFunctions serial_functions
serial_functions.read_order, serial_functions.top_k, serial_functions.flatten = read_order, serial_top_k, serial_flatten
SERIAL_FUNCTIONS_ADDRESS = <uintptr_t>&serial_functions
