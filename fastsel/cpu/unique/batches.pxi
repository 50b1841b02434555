# Batches of ranks for the counting regimes, with runs of equal items reduced to their heads.

cdef struct Batch:
    Py_ssize_t heads
    bint has_runs  # then head i stands for the items from starts[i] to starts[i + 1]
    int64_t[BATCH + 16] starts


cdef inline void read_batch(
    const Layout* source, const Order* order, Py_ssize_t start, Py_ssize_t count, Batch* batch, rank_t* ranks
) noexcept nogil:
    cdef const rank_t* items = read_items(source, start, count, ranks)
    cdef uint64_t[BATCH_WORDS] changes
    cdef Py_ssize_t i, heads = 0
    if items != ranks:
        for i in range(BATCH * <Py_ssize_t>sizeof(rank_t) // CACHE_LINE):
            prefetch(<const char*>(items + BATCH) + i * CACHE_LINE)
    batch.heads, batch.has_runs = count, False
    # One word tells whether looking at the rest can pay.
    if count == BATCH and count_bits(word_differs(items, items + 1)) <= WORD // 2:
        changes[0] = word_differs(items, items + 1) << 1 | 1
        for i in range(1, BATCH_WORDS):
            changes[i] = word_differs(items + i * WORD - 1, items + i * WORD)
        heads = marks_in_batch(changes, count, 0, batch.starts)
        batch.heads, batch.has_runs, batch.starts[heads] = heads, True, count
        for i in range(heads):
            ranks[i] = items[batch.starts[i]]
        items = ranks
    write_ranks(order, items, batch.heads, ranks)


cdef inline uint64_t word_differs(const rank_t* first, const rank_t* second) noexcept nogil:
    return word_greater(first, second) | word_greater(second, first)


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
