# Batches of codes for the counting regimes, with runs of equal items reduced to their heads.

cdef struct Batch:
    Py_ssize_t heads
    bint has_runs  # then head i stands for the items from starts[i] to starts[i + 1]
    const char* upcoming  # worth prefetching, as far as the heads go
    int64_t[BATCH + 16] starts


cdef inline const rank_t* read_batch(
    const Layout* source, const Order* order, Py_ssize_t start, Py_ssize_t count, Batch* batch, rank_t* buffer
) noexcept nogil:
    """Returns the heads' codes."""
    cdef const rank_t* items = read_items(source, start, count, buffer)
    cdef uint64_t[BATCH_WORDS] changes
    cdef Py_ssize_t i, line, heads
    batch.heads, batch.has_runs, batch.upcoming = count, False, <const char*>(items + BATCH)
    # One word tells whether looking at the rest can pay.
    if count == BATCH and count_bits(word_differs(items, items + 1)) <= WORD // 4:
        for i in range(BATCH_WORDS):
            for line in range(<int>sizeof(rank_t)):
                prefetch(<const char*>(items + BATCH + i * WORD) + line * CACHE_LINE)
            changes[i] = word_differs(items + i * WORD - (i > 0), items + i * WORD + (i == 0))
        changes[0] = changes[0] << 1 | 1
        heads = marks_in_batch(changes, count, 0, batch.starts)
        batch.heads, batch.has_runs, batch.starts[heads] = heads, True, count
        for i in range(heads):
            buffer[i] = items[batch.starts[i]]
        items = buffer
    return to_codes(order, items, batch.heads, buffer)


cdef inline uint32_t head_weight(const Batch* batch, Py_ssize_t head) noexcept nogil:
    return batch.starts[head + 1] - batch.starts[head] if batch.has_runs else 1


cdef inline Py_ssize_t head_offset(const Batch* batch, Py_ssize_t head) noexcept nogil:
    return batch.starts[head] if batch.has_runs else head


cdef inline void spread_over_runs(const Batch* batch, int64_t* groups) noexcept nogil:
    """From a group for each head to a group for each item, in place."""
    cdef Py_ssize_t head, i
    cdef int64_t group
    if batch.has_runs:
        for head in range(batch.heads - 1, -1, -1):
            group = groups[head]
            for i in range(batch.starts[head], batch.starts[head + 1]):
                groups[i] = group
