# The items of one row that may still be among its best k, and the filter that admits them.

cdef struct Chunk:  # a contiguous stretch of a row
    const void* items
    const uint8_t* eligible  # NULL: all are. Items that are not have been given the highest rank.
    int64_t first
    Py_ssize_t count
    const char* upcoming  # memory to prefetch while the filter works in cache

cdef struct Candidates:
    const Order* order
    Pairs held  # equal ranks are always in position order
    Py_ssize_t k, count, capacity
    int64_t limit  # the highest rank that may enter
    Py_ssize_t quota  # after this many more have entered, an item at the limit can only lose the tie
    bint closed  # nothing can enter any more
    void* lane_minima
    bint lanes_started

cdef enum:
    FILTER_BATCH = 32  # positions gathered before their ranks are read and the limit is revised
    FILTER_SLACK = FILTER_BATCH + 2 * WORD + 8  # room that the filter needs beyond `capacity`


cdef inline void reset_candidates(Candidates* found, int64_t limit) noexcept nogil:
    found.count = 0
    found.limit = limit
    found.quota = found.k
    found.closed = found.lanes_started = False


cdef inline void lower_limit(Candidates* found, int64_t limit) noexcept nogil:
    if limit < found.limit:
        found.limit = limit
        found.quota = found.k


cdef inline void admit_only_below(Candidates* found, int64_t rank) noexcept nogil:
    if rank == found.order.lowest:
        found.closed = True
    else:
        lower_limit(found, rank - 1)


cdef void keep_best(Candidates* found, rank_t* ranks, Py_ssize_t slack) noexcept nogil:
    """Drops all but the best k to k + slack of more than k candidates, and keeps their order."""
    cdef int64_t* positions = found.held.positions
    cdef Py_ssize_t i, slot, listed, start = 0, kept = 0, count = found.count, ties = found.k
    cdef int64_t[WORD + 8] slots
    pad_ranks(ranks, count)
    cdef rank_t bound = kth_bound(ranks, count, found.k, slack)
    if bound > found.order.lowest:
        ties = max(0, ties - count_at_most(ranks, count, <rank_t>(bound - 1)))
    cdef int part, width = sizeof(rank_t), lanes = VEC_BYTES // width
    cdef vec these, limit = vec_splat(bound, width)
    cdef uint64_t below, tied
    while start < count:
        below = tied = 0
        for part in range(min(<Py_ssize_t>WORD // lanes, ceil_div(count - start, lanes))):
            these = vec_load(ranks + start + part * lanes)
            below |= vec_greater_bits(limit, these, width) << part * lanes
            tied |= vec_equal_bits(limit, these, width) << part * lanes
        tied = first_bits(tied, ties)
        ties -= count_bits(tied)
        listed = append_bit_positions(below | tied, start, slots)
        for i in range(listed):
            slot = slots[i]
            ranks[kept + i], positions[kept + i] = ranks[slot], positions[slot]
        kept += listed
        start += WORD
    found.count = kept
    admit_only_below(found, bound)


cdef inline uint64_t passing_bits(
    const VecOrder* order, const Chunk* chunk, const rank_t* items, Py_ssize_t start, vec raw_bound
) noexcept nogil:
    """A bit for each eligible item within the bound, among the up to WORD items from `start`."""
    cdef Py_ssize_t left = chunk.count - start
    cdef uint64_t bits
    if left >= WORD:
        bits = word_at_most(order, items + start, raw_bound)
    elif chunk.count >= WORD:
        bits = word_at_most(order, items + chunk.count - WORD, raw_bound) >> (WORD - left)
    else:
        bits = short_word_at_most(order, items, left, raw_bound)
    # Flags are always in carved scratch, where a whole word can be read.
    return bits & word_nonzero(chunk.eligible + start) if chunk.eligible else bits


cdef inline uint64_t short_word_at_most(
    const VecOrder* order, const rank_t* items, Py_ssize_t count, vec raw_bound
) noexcept nogil:
    cdef int width = sizeof(rank_t), lanes = VEC_BYTES // width
    cdef char[VEC_BYTES] copy
    cdef uint64_t above = 0
    cdef Py_ssize_t at, i = 0
    if count < lanes:
        memset(copy, 0, VEC_BYTES)
        memcpy(copy, items, count * width)
        items = <const rank_t*>copy
    while i < count:
        at = max(0, min(i, count - lanes))
        above |= vec_greater_bits(vec_raw_rank(order, vec_load(items + at), width), raw_bound, width) << at
        i += lanes
    return ~above & low_bits(count)


cdef inline void admit(Candidates* found, const Chunk* chunk, const rank_t* items, Py_ssize_t count) noexcept nogil:
    """Takes in the `count` positions that were written after those held."""
    cdef Order order = found.order[0]
    cdef rank_t* ranks = <rank_t*>found.held.ranks
    cdef const int64_t* positions = found.held.positions
    cdef Py_ssize_t i, first = chunk.first
    if found.k < 8:  # a vector load would wait for the few stores before it
        for i in range(found.count, found.count + count):
            ranks[i] = rank_of(&order, items[positions[i] - first])
    else:
        for i in range(found.count, found.count + count):
            ranks[i] = items[positions[i] - first]
        write_ranks(&order, ranks + found.count, round_up(count, VEC_BYTES // sizeof(rank_t)), ranks + found.count)
    found.count += count
    found.quota -= count
    if found.quota <= 0:
        admit_only_below(found, found.limit)
    if found.count > found.capacity >= found.k:
        keep_best(found, ranks, found.k >> 4)
    elif found.count > found.capacity:  # that was a guess, and the driver starts again
        found.closed = True


cdef void filter_words(
    Candidates* found, Chunk* chunk, const rank_t* items, const uint32_t* listed, Py_ssize_t words
) noexcept nogil:
    """Admits what passes the limit in the `listed` words of a chunk, or in its first `words`."""
    cdef int line, width = sizeof(rank_t)
    cdef VecOrder order = vec_order(found.order, width)
    cdef Chunk local = chunk[0]
    cdef Py_ssize_t start, passed, word = 0
    cdef int64_t* positions
    cdef vec raw_bound
    while word < words and not found.closed:
        raw_bound = vec_splat(raw_limit(found.order, found.limit, width), width)
        positions = found.held.positions + found.count
        passed = 0
        while word < words and passed < FILTER_BATCH:
            start = (listed[word] if listed else word) * WORD
            passed += append_bit_positions(
                passing_bits(&order, &local, items, start, raw_bound), local.first + start, positions + passed
            )
            if local.upcoming:
                for line in range(width):
                    prefetch(local.upcoming + line * CACHE_LINE)
                local.upcoming += width * CACHE_LINE
            word += 1
        admit(found, chunk, items, passed)
    chunk.upcoming = local.upcoming


cdef void admit_ties(Candidates* found, const Chunk* chunk, const rank_t* items, rank_t tied) noexcept nogil:
    """Brings fewer than k candidates, which are all that rank below `tied`, up to k with the first at that rank."""
    cdef int width = sizeof(rank_t)
    cdef VecOrder order = vec_order(found.order, width)
    cdef vec at_most = vec_splat(raw_limit(found.order, tied, width), width)
    cdef Py_ssize_t i, start = 0, count = found.count
    cdef uint64_t bits
    while count < found.k and start < chunk.count:
        bits = passing_bits(&order, chunk, items, start, at_most)
        if found.count:
            bits &= ~passing_bits(&order, chunk, items, start, vec_splat(tied - 1, width))
        count += append_bit_positions(bits, chunk.first + start, found.held.positions + count)
        start += WORD
    count = min(count, found.k)
    for i in range(found.count, count):
        (<rank_t*>found.held.ranks)[i] = tied
    found.count = count
    if count < found.k:
        found.limit, found.quota, found.closed = tied, found.k, False


cdef void admit_all(Candidates* found, Chunk* chunk, const rank_t* items) noexcept nogil:
    """There must be room for the whole row."""
    if chunk.eligible:
        found.quota = found.capacity + 1
        filter_words(found, chunk, items, NULL, ceil_div(chunk.count, WORD))
        return
    cdef int64_t* positions = found.held.positions + found.count
    cdef Py_ssize_t i, first = chunk.first, count = chunk.count
    write_ranks(found.order, items, count, <rank_t*>found.held.ranks + found.count)
    for i in range(count):
        positions[i] = first + i
    found.count += count
