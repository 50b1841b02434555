# Threshold selection.
#
# A row is folded into a few times k lanes, each holding the least rank that fell on it. The lanes
# hold distinct items, so their k-th least is a safe limit in any input order, and little more
# than k items pass it. Where k is a small part of the row, the fold goes by way of the minima of
# blocks, and only blocks whose minimum passes are read again.

cdef struct Folding:
    Py_ssize_t lanes  # a whole number of vectors; 0: no fold
    Py_ssize_t block  # items, a multiple of WORD; 0: no block minima
    void* block_minima  # one vector for each block of a chunk
    uint32_t* listed_words

cdef enum:
    FOLD_STREAMS = 8  # stretches that are folded side by side; the hardware prefetcher follows this many
    READ_AHEAD = 2048  # bytes


cdef inline void fold_vectors(
    const VecOrder* order, const rank_t* items, Py_ssize_t vectors, rank_t* minima, Py_ssize_t lanes
) noexcept nogil:
    cdef int width = sizeof(rank_t), step = VEC_BYTES // width
    cdef Py_ssize_t at, lane, stop, start = 0, count = vectors * step
    cdef vec least
    while start < count:
        stop = min(count, start + FOLD_STREAMS * lanes)
        lane = 0
        while lane < lanes:
            least = vec_load(minima + lane)
            at = start + lane
            while at < stop:
                least = vec_min(least, vec_raw_rank(order, vec_load(items + at), width), width)
                at += lanes
            vec_store(minima + lane, vec_clamp_rank(order, least, width))
            lane += step
        start = stop


cdef inline vec block_minimum(const VecOrder* order, const rank_t* items, Py_ssize_t count) noexcept nogil:
    """The least rank in each lane of `count` items, a multiple of WORD."""
    cdef int i, width = sizeof(rank_t), step = VEC_BYTES // width
    cdef vec ranks, least = vec_splat(top_rank(width), width), other = least
    cdef const rank_t* stop = items + count
    while items < stop:
        for i in range(WORD // step // (2 if width == 8 else 1)):
            # Two chains hide the latency of the minimum. For 64 bits it is twice as long, and pairs go first.
            ranks = vec_raw_rank(order, vec_load(items + i * step), width)
            if width == 8:
                ranks = vec_min(ranks, vec_raw_rank(order, vec_load(items + WORD // 2 + i * step), width), width)
            least, other = other, vec_min(least, ranks, width)
        for i in range(width):
            prefetch(<const char*>items + READ_AHEAD + i * CACHE_LINE)
        items += WORD
    return vec_clamp_rank(order, vec_min(least, other, width), width)


cdef inline Py_ssize_t list_passing_words(
    const Folding* folding, const rank_t* minima, Py_ssize_t start, Py_ssize_t stop, rank_t limit
) noexcept nogil:
    """Of blocks `start` to `stop`."""
    cdef int width = sizeof(rank_t), step = VEC_BYTES // width
    cdef Py_ssize_t block, word, listed = 0, block_words = folding.block // WORD
    cdef uint32_t* words = folding.listed_words
    cdef vec bound = vec_splat(limit, width)
    for block in range(start, stop):
        words[listed] = block * block_words
        listed += vec_greater_bits(vec_load(minima + block * step), bound, width) != low_bits(step)
    if block_words > 1:
        for block in range(listed - 1, -1, -1):
            for word in range(block_words - 1, -1, -1):
                words[block * block_words + word] = words[block] + word
    return listed * block_words


cdef inline void filter_blocks(
    Candidates* found, Chunk* chunk, const rank_t* items, const Folding* folding, Py_ssize_t blocks
) noexcept nogil:
    cdef Py_ssize_t word, listed, stop, start = 0
    while start < blocks:
        # Blocks are listed a stretch at a time: once k ties are held, the limit drops and spares the rest.
        stop = min(blocks, 4 * start + 32)
        listed = list_passing_words(folding, <rank_t*>folding.block_minima, start, stop, <rank_t>found.limit)
        if stop == blocks:
            for word in range(blocks * folding.block // WORD, ceil_div(chunk.count, WORD)):
                folding.listed_words[listed] = word
                listed += 1
        filter_words(found, chunk, items, folding.listed_words, listed)
        start = stop


cdef void select_in_chunk(
    Candidates* found, Chunk* chunk, const rank_t* items, const Folding* folding
) noexcept nogil:
    cdef int width = sizeof(rank_t), step = VEC_BYTES // width
    cdef VecOrder order = vec_order(found.order, width), as_ranks
    cdef Order identity = identity_order(width)
    cdef rank_t* lane_minima = <rank_t*>found.lane_minima
    cdef rank_t* block_minima = <rank_t*>folding.block_minima
    cdef Py_ssize_t i, blocks = 0, lanes = folding.lanes, block = folding.block
    cdef bint first = not found.lanes_started
    if first:
        found.lanes_started = True
        for i in range(lanes // step):
            pad_ranks(lane_minima, i * step)
    if block:
        blocks = chunk.count // block
        for i in range(blocks):
            vec_store(block_minima + i * step, block_minimum(&order, items + i * block, block))
        as_ranks = vec_order(&identity, width)
        fold_vectors(&as_ranks, block_minima, blocks, lane_minima, lanes)
    elif lanes:
        fold_vectors(&order, items, chunk.count // step, lane_minima, lanes)
    cdef rank_t limit = 0
    cdef bint flooded = False
    # Later chunks seldom lower the limit enough to repay the search.
    if lanes and (first or count_at_most(lane_minima, lanes, <rank_t>found.limit) > found.k + found.k // 2):
        limit = kth_bound(lane_minima, lanes, found.k, found.k >> 4)
        # If every lane reaches the limit, most items may tie with it. Then the better ones are taken first.
        flooded = first and limit <= found.limit and count_at_most(lane_minima, lanes, limit) == lanes
        lower_limit(found, limit)
    if flooded:
        admit_only_below(found, limit)
    if blocks:
        filter_blocks(found, chunk, items, folding, blocks)
    else:
        filter_words(found, chunk, items, NULL, ceil_div(chunk.count, WORD))
    if flooded and found.count < found.k:
        admit_ties(found, chunk, items, limit)
