# Indexing by arrays of positions. Reads are clamped, because positions that come from an input
# that was being written to may point anywhere.

cdef struct Gather:
    Layout source  # a matrix
    const int64_t* index
    void* out
    int64_t first
    Order order  # if it is that of floats, zeros and NaNs come out alike
    Shares shares


cdef inline const char* clamped_row(const char* first, Py_ssize_t stride, size_t last, int64_t row) noexcept nogil:
    return first + <Py_ssize_t>min(<size_t>row, last) * stride


cdef inline void gather_line(
    const char* source, Py_ssize_t stride, Py_ssize_t length, const int64_t* index, Py_ssize_t count, rank_t* out
) noexcept nogil:
    """`out` may be `index`."""
    cdef Py_ssize_t i, prefetching = max(0, count - SCATTER_AHEAD) if length * llabs(stride) > L2_BYTES else 0
    for i in range(prefetching):
        prefetch(clamped_row(source, stride, length - 1, index[i + SCATTER_AHEAD]))
        out[i] = (<const rank_t*>clamped_row(source, stride, length - 1, index[i]))[0]
    for i in range(prefetching, count):
        out[i] = (<const rank_t*>clamped_row(source, stride, length - 1, index[i]))[0]


cdef void take_share(const Gather* job, Py_ssize_t share, rank_t* _scratch) noexcept nogil:
    cdef Layout source = job.source
    cdef Py_ssize_t i, column, start = share * job.shares.size, stop = share_stop(&job.shares, share)
    cdef rank_t* out = <rank_t*>job.out + start * source.inner
    cdef size_t last = source.length - 1
    cdef const char* row
    if source.inner == 1:
        gather_line(source.data, source.stride, source.length, job.index + start, stop - start, out)
    for i in range(start, stop if source.inner > 1 else start):
        prefetch(clamped_row(source.data, source.stride, last, job.index[min(i + SCATTER_AHEAD, stop - 1)]))
        row = clamped_row(source.data, source.stride, last, job.index[i])
        if source.inner >= SHORTEST_COPIED_LINE:
            copy_strided(row, source.inner_stride, source.inner, out + (i - start) * source.inner)
            continue
        for column in range(source.inner):
            out[(i - start) * source.inner + column] = (<const rank_t*>(row + column * source.inner_stride))[0]
    if job.order.floating:
        write_ranks(&job.order, out, (stop - start) * source.inner, out)
        write_items(&job.order, out, (stop - start) * source.inner)


def take(cnp.ndarray source not None, cnp.ndarray index not None, cnp.ndarray out not None, key, Py_ssize_t threads):
    cdef Gather job
    job.order = identity_order(8) if key is None else read_order(key)
    job.source, job.index, job.out = view_layout(host_view(source, 0)), <int64_t*>index.data, out.data
    job.shares = cut_shares(len(index), 1 + job.source.inner, allowed_threads(threads))
    for_shares(
        by_width(job.source.width, <void*>take_share[int8_t], <void*>take_share[int16_t], <void*>take_share[int32_t],
                 <void*>take_share[int64_t]),
        &job, &job.shares,
    )


cdef void number_share(const Gather* job, Py_ssize_t share, void* _scratch) noexcept nogil:
    cdef Py_ssize_t i, stop = share_stop(&job.shares, share)
    cdef int64_t* out = <int64_t*>job.out
    for i in range(share * job.shares.size, stop):
        prefetch(out + job.index[min(i + SCATTER_AHEAD, stop - 1)])
        out[job.index[i]] = job.first + i


def put_numbers(int64_t[::1] out, const int64_t[::1] index, int64_t first, Py_ssize_t threads):
    cdef Gather job
    job.index, job.out, job.first = &index[0], &out[0], first
    job.shares = cut_shares(len(index), 2, allowed_threads(threads))
    for_shares(<Task>number_share, &job, &job.shares)


cdef void copy_share(const Gather* job, Py_ssize_t share, rank_t* _scratch) noexcept nogil:
    cdef Py_ssize_t start = share * job.shares.size, count = share_stop(&job.shares, share) - start
    cdef rank_t* out = <rank_t*>job.out + start
    cdef const rank_t* items = read_items(&job.source, job.first + start, count, out)
    if items != out:
        memcpy(out, items, count * sizeof(rank_t))


def copy_flat(cnp.ndarray source not None, int64_t first, cnp.ndarray out not None, Py_ssize_t threads):
    cdef Gather job
    job.source, job.out, job.first = flat_layout(source), out.data, first
    job.shares = cut_shares(len(out), 0.3 * job.source.width, allowed_threads(threads), 1)
    for_shares(
        by_width(job.source.width, <void*>copy_share[int8_t], <void*>copy_share[int16_t], <void*>copy_share[int32_t],
                 <void*>copy_share[int64_t]),
        &job, &job.shares,
    )
