# k = 1: track the best block in one pass, then look for the item inside it.

cdef enum:
    BEST_BLOCK_BYTES = 1024


cdef inline Py_ssize_t best_of_few(const Order* order, const rank_t* items, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, at = 0
    cdef rank_t rank, best = rank_of(order, items[0])
    for i in range(1, count):
        rank = rank_of(order, items[i])
        at, best = i if rank < best else at, min(best, rank)
    return at


cdef inline Py_ssize_t find_best(
    const Order* order, const VecOrder* vector, const rank_t* items, Py_ssize_t count
) noexcept nogil:
    cdef int width = sizeof(rank_t), step = VEC_BYTES // width, block = BEST_BLOCK_BYTES // width
    if count < max(step, 8):
        return best_of_few(order, items, count)
    cdef Py_ssize_t start = 0, best_start = 0
    cdef int64_t best = order.highest
    cdef vec least
    while count - start >= 2 * block and best > order.lowest:
        least = block_minimum(vector, items + start, block)
        if vec_greater_bits(vec_splat(best, width), least, width):
            best, best_start = vec_least(least, width), start
        start += block
    cdef Py_ssize_t at = start + ((count - start) & -WORD)
    if best > order.lowest:
        least = block_minimum(vector, items + start, at - start)
        while at < count:  # the last vector may overlap the one before
            least = vec_min(least, vec_rank(vector, vec_load(items + min(at, count - step)), width), width)
            at += step
        best_start, best = start if vec_least(least, width) < best else best_start, min(best, vec_least(least, width))
    cdef Chunk chunk = Chunk(items, NULL, 0, count, NULL)
    cdef uint64_t bits = 0
    while best_start < count:
        bits = passing_bits(vector, &chunk, items, best_start, vec_splat(raw_limit(order, best, width), width))
        if bits:
            break
        best_start += WORD
    return min(count - 1, best_start + lowest_bit(bits))


cdef void best_in_chunk(Candidates* found, Chunk* chunk, const rank_t* items) noexcept nogil:
    """For chunks whose items are all eligible."""
    if found.closed:
        return
    cdef VecOrder vector = vec_order(found.order, sizeof(rank_t))
    cdef Py_ssize_t at = find_best(found.order, &vector, items, chunk.count)
    cdef rank_t best = rank_of(found.order, items[at])
    if best <= found.limit:
        (<rank_t*>found.held.ranks)[0], found.held.positions[0], found.count = best, chunk.first + at, 1
        admit_only_below(found, best)
