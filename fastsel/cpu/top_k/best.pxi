# k = 1: track the best block in one pass, then look for the item inside it.

cdef enum:
    BEST_BLOCK_BYTES = 1024


cdef inline void best_of_few(Candidates* found, const Chunk* chunk, const rank_t* items) noexcept nogil:
    cdef rank_t[WORD] ranks
    cdef Py_ssize_t i, at = 0
    write_ranks(found.order, items, chunk.count, ranks)
    cdef rank_t best = ranks[0]
    for i in range(1, chunk.count):
        at, best = i if ranks[i] < best else at, min(best, ranks[i])
    if best <= found.limit:
        (<rank_t*>found.held.ranks)[0], found.held.positions[0], found.count = best, chunk.first + at, 1
        admit_only_below(found, best)


cdef void best_in_chunk(Candidates* found, Chunk* chunk, const rank_t* items) noexcept nogil:
    """For chunks whose items are all eligible."""
    cdef int width = sizeof(rank_t), step = VEC_BYTES // width
    cdef VecOrder order = vec_order(found.order, width)
    cdef Py_ssize_t size, at, start = 0, best_start = -1, count = chunk.count
    cdef int64_t best = found.limit
    cdef vec least
    cdef uint64_t bits = 0
    if count < WORD:
        best_of_few(found, chunk, items)
        return
    while start < count and not found.closed:
        at = min(start, count - WORD)  # the last word may overlap the one before
        size = min(BEST_BLOCK_BYTES // width, count - at) & -WORD
        least = block_minimum(&order, items + at, size)
        if vec_greater_bits(least, vec_splat(found.limit, width), width) != low_bits(step):
            best, best_start = vec_least(least, width), at
            admit_only_below(found, best)
        start = at + size
    if best_start < 0:
        return
    while best_start < count:
        bits = passing_bits(&order, chunk, items, best_start, vec_splat(raw_limit(found.order, best, width), width))
        if bits:
            break
        best_start += WORD
    (<rank_t*>found.held.ranks)[0] = <rank_t>best
    found.held.positions[0] = chunk.first + min(count - 1, best_start + lowest_bit(bits))
    found.count = 1
