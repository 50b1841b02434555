# k = 1: track the best block in one pass, then look for the item inside it.

cdef enum:
    BEST_BLOCK_BYTES = 1024
    BEST_ROWS = 16

cdef struct Best:
    int64_t rank
    Py_ssize_t start  # of the first block that has it


cdef inline Py_ssize_t best_of_few(const Order* order, const rank_t* items, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, at = 0
    cdef rank_t rank, best = rank_of(order, items[0])
    for i in range(1, count):
        rank = rank_of(order, items[i])
        at, best = i if rank < best else at, min(best, rank)
    return at


cdef inline Py_ssize_t first_equal(const rank_t* items, Py_ssize_t start, Py_ssize_t count, rank_t item) noexcept nogil:
    """Among at least a vector of items. Gives the last if none from `start` on is equal."""
    cdef int part, width = sizeof(rank_t), step = VEC_BYTES // width
    cdef vec wanted = vec_splat(item, width)
    cdef uint64_t bits
    cdef Py_ssize_t at
    while count - start >= WORD:
        bits = word_equals(items + start, item)
        if bits:
            return start + lowest_bit(bits)
        start += WORD
    at = count - step
    start = min(start, at)
    bits = vec_equal_bits(vec_load(items + at), wanted, width) << at - start
    for part in range((count - start - 1) // step):
        bits |= vec_equal_bits(vec_load(items + start + part * step), wanted, width) << part * step
    return min(count - 1, start + lowest_bit(bits))


cdef inline Best find_best_block(
    const Order* order, const VecOrder* vector, const rank_t* items, Py_ssize_t count
) noexcept nogil:
    """Among at least a vector of items."""
    cdef int width = sizeof(rank_t), step = VEC_BYTES // width, block = BEST_BLOCK_BYTES // width
    cdef Py_ssize_t start = 0
    cdef Best best = Best(order.highest, 0)
    cdef vec least
    while count - start >= 2 * block and best.rank > order.lowest:
        least = block_minimum(vector, items + start, block)
        if vec_greater_bits(vec_splat(best.rank, width), least, width):
            best = Best(vec_least(least, width), start)
        start += block
    if best.rank == order.lowest:
        return best
    cdef Py_ssize_t at = start + ((count - start) & -WORD)
    least = block_minimum(vector, items + start, at - start)
    while at < count:  # the last vector may overlap the one before
        least = vec_min(least, vec_raw_rank(vector, vec_load(items + min(at, count - step)), width), width)
        at += step
    cdef int64_t rest = max(vec_least(least, width), order.lowest)
    return Best(min(best.rank, rest), start if rest < best.rank else best.start)


cdef inline Py_ssize_t locate_best(
    const Order* order, const VecOrder* vector, const rank_t* items, Py_ssize_t count, Best best
) noexcept nogil:
    if not is_shared_rank(order, <rank_t>best.rank):
        return first_equal(items, best.start, count, bits_of(order, <rank_t>best.rank))
    cdef Chunk chunk = Chunk(items, NULL, 0, count, NULL)
    cdef vec bound = vec_splat(raw_limit(order, best.rank, sizeof(rank_t)), sizeof(rank_t))
    cdef uint64_t bits = 0
    while best.start < count:
        bits = passing_bits(vector, &chunk, items, best.start, bound)
        if bits:
            break
        best.start += WORD
    return min(count - 1, best.start + lowest_bit(bits))


cdef inline void find_best(
    const Order* order, const VecOrder* vector, const rank_t* items, Py_ssize_t count, Py_ssize_t row_stride,
    Py_ssize_t rows, Py_ssize_t* positions,
) noexcept nogil:
    """Of up to BEST_ROWS rows. Each step is one long chain, and the processor overlaps it with the next row's."""
    cdef Best[BEST_ROWS] best
    cdef const char* first = <const char*>items
    cdef Py_ssize_t row
    if count < max(<int>(VEC_BYTES // sizeof(rank_t)), 8):
        for row in range(rows):
            positions[row] = best_of_few(order, <const rank_t*>(first + row * row_stride), count)
        return
    for row in range(rows):
        best[row] = find_best_block(order, vector, <const rank_t*>(first + row * row_stride), count)
    for row in range(rows):
        positions[row] = locate_best(order, vector, <const rank_t*>(first + row * row_stride), count, best[row])


cdef void best_in_chunk(Candidates* found, Chunk* chunk, const rank_t* items) noexcept nogil:
    """For chunks whose items are all eligible."""
    if found.closed:
        return
    cdef VecOrder vector = vec_order(found.order, sizeof(rank_t))
    cdef Py_ssize_t at
    find_best(found.order, &vector, items, chunk.count, 0, 1, &at)
    cdef rank_t best = rank_of(found.order, items[at])
    if best <= found.limit:
        (<rank_t*>found.held.ranks)[0], found.held.positions[0], found.count = best, chunk.first + at, 1
        admit_only_below(found, best)
