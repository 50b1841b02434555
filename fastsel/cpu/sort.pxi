# The serial stable sort of (rank, position) pairs.
#
# Each rank's leading varying bits are packed with its slot into one word, and the words are sorted.
# Where that dropped bits, the runs that tie on the rest are then put right.

cdef struct Pairs:
    void* ranks
    int64_t* positions  # NULL where only ranks are sorted

cdef enum:
    # Slot bits come twice out of a 32-bit word: once to hold the slot, and once as key bits that
    # tell that many items apart. These spare key bits keep ties rare on top of that.
    SPARE_BITS_EVEN = 4  # ranks spread evenly over their range
    SPARE_BITS_32 = 8  # floats crowd into a few of their exponents
    SPARE_BITS_64 = 12
    STRAY_MARGIN_SHIFT = 5  # which leaves a stray a bin of its own


cdef inline Pairs pairs_from(Pairs pairs, Py_ssize_t start, int width) noexcept nogil:
    pairs.ranks = <char*>pairs.ranks + start * width
    if pairs.positions:
        pairs.positions += start
    return pairs


cdef inline void copy_pairs(Pairs source, Pairs target, Py_ssize_t count, int width) noexcept nogil:
    memcpy(target.ranks, source.ranks, count * width)
    if target.positions:
        memcpy(target.positions, source.positions, count * sizeof(int64_t))


cdef inline Pairs carve_pairs(char** free, Py_ssize_t count, int width, bint with_positions=True) noexcept nogil:
    cdef Pairs pairs = Pairs(carve(free, count * width), NULL)
    if with_positions:
        pairs.positions = <int64_t*>carve(free, count * sizeof(int64_t))
    return pairs


cdef inline void* carve_sort_words(char** free, Py_ssize_t count) noexcept nogil:
    """Two arrays of words, and then a BinSpace."""
    cdef void* words = carve(free, 2 * count * sizeof(int64_t))
    carve_bin_space(free, count)
    return words


cdef inline BinSpace bin_space_after(void* words, Py_ssize_t count) noexcept nogil:
    cdef char* free = <char*>words
    carve(&free, 2 * count * sizeof(int64_t))
    return carve_bin_space(&free, count)


cdef inline Py_ssize_t sort_bytes(Py_ssize_t count, int width, bint with_positions) noexcept nogil:
    """Scratch for one copy of the pairs and for the words."""
    cdef char* size = NULL
    carve_pairs(&size, count, width, with_positions)
    if with_positions or width < 4:
        carve_sort_words(&size, count)
    else:  # such ranks are sorted as they are
        carve_bin_space(&size, count)
    return <Py_ssize_t>size


cdef inline void sort_by_counting(rank_t* ranks, const int64_t* positions, Py_ssize_t count, Pairs out) noexcept nogil:
    cdef rank_t[MOST_COUNTED] lower
    cdef uint8_t[MOST_COUNTED] ties
    cdef Py_ssize_t i = 0, slot
    cdef uint64_t taken = 0
    pad_ranks(ranks, count)
    while i < count:
        vec_store(lower + i, vec_count_lower(vec_load(ranks + i), ranks, count))
        i += VEC_BYTES // sizeof(rank_t)
    for i in range(count):
        taken |= <uint64_t>1 << lower[i]
    if count_bits(taken) < count:
        memset(ties, 0, MOST_COUNTED)
        for i in range(count):
            slot = lower[i]
            lower[i] += ties[slot]
            ties[slot] += 1
    for i in range(count):
        (<rank_t*>out.ranks)[lower[i]] = ranks[i]
        if positions:
            out.positions[lower[i]] = positions[i]


cdef inline void sort_packed(
    const rank_t* ranks, const int64_t* positions, Py_ssize_t count, Pairs out, word_t* words,
    rank_t least, rank_t greatest, int dropped, int slot_bits,
) noexcept nogil:
    cdef word_t lowest = <word_t>~top_rank(sizeof(word_t)), slot_mask = (<word_t>1 << slot_bits) - 1
    cdef word_t highest = lowest + (<word_t>rank_offset(greatest, least, dropped) << slot_bits) + slot_mask
    cdef word_t* sorted = words + count
    cdef rank_t* out_ranks = <rank_t*>out.ranks
    cdef Py_ssize_t i
    cdef word_t slot = 0
    for i in range(count):
        words[i] = lowest + (<word_t>rank_offset(ranks[i], least, dropped) << slot_bits) + slot
        slot += 1
    sort_words(words, count, lowest, highest, slot_bits, bin_space_after(words, count), sorted)
    for i in range(count):
        slot = sorted[i] & slot_mask
        out_ranks[i] = ranks[slot]
        if positions:
            out.positions[i] = positions[slot]


cdef void fix_tied_runs(
    rank_t* ranks, int64_t* positions, Py_ssize_t count, Pairs spare, void* words, rank_t least, int dropped
) noexcept nogil:
    cdef Py_ssize_t start = next_descent(ranks, 0, count), stop
    cdef uint64_t leading
    cdef Pairs run
    while start < count:
        leading = rank_offset(ranks[start], least, dropped)
        stop = start + 2
        while start > 0 and rank_offset(ranks[start - 1], least, dropped) == leading:
            start -= 1
        while stop < count and rank_offset(ranks[stop], least, dropped) == leading:
            stop += 1
        run = pairs_from(Pairs(ranks, positions), start, sizeof(rank_t))
        if stop - start <= 2 * MOST_INSERTED:
            sort_by_insertion(ranks + start, run.positions, stop - start)
        else:
            copy_pairs(run, spare, stop - start, sizeof(rank_t))
            sort_pairs(<rank_t*>spare.ranks, spare.positions, stop - start, run, words, SPARE_BITS_EVEN)
        start = next_descent(ranks, stop, count)


cdef bint sort_around_common(
    rank_t* ranks, int64_t* positions, Py_ssize_t count, Pairs out, void* words, int spare_bits, rank_t common
) noexcept nogil:
    """Sorts only the other ranks. False if there are too many of those."""
    cdef int width = sizeof(rank_t)
    pad_ranks(ranks, count)
    cdef Py_ssize_t lower = 0 if common == ~top_rank(width) else count_at_most(ranks, count, <rank_t>(common - 1))
    cdef Py_ssize_t i, kept = 0, tied = min(count, count_at_most(ranks, count, common)) - lower
    cdef rank_t rank
    if 4 * tied < count:
        return False
    for i in range(count):
        rank = ranks[kept] = ranks[i]
        if positions:
            out.positions[i - kept] = positions[kept] = positions[i]
        kept += rank != common
    sort_pairs(ranks, positions, kept, pairs_from(out, tied, width), words, spare_bits)
    memmove(out.ranks, <rank_t*>out.ranks + tied, lower * width)
    for i in range(lower, lower + tied):
        (<rank_t*>out.ranks)[i] = common
    if positions and lower:
        memcpy(positions, out.positions, tied * sizeof(int64_t))
        memmove(out.positions, out.positions + tied, lower * sizeof(int64_t))
        memcpy(out.positions + lower, positions, tied * sizeof(int64_t))
    return True


cdef bint reverse_if_descending(
    const rank_t* ranks, const int64_t* positions, Py_ssize_t count, Pairs out
) noexcept nogil:
    """Equal ranks keep their order."""
    cdef Py_ssize_t i, start, lanes = VEC_BYTES // sizeof(rank_t), stop = count
    for i in range(ceil_div(count - 1, lanes)):
        start = min(i * lanes, count - 1 - lanes)
        if vec_greater_bits(vec_load(ranks + start + 1), vec_load(ranks + start), sizeof(rank_t)):
            return False
    for i in range(count):
        (<rank_t*>out.ranks)[i] = ranks[count - 1 - i]
    while positions and stop:
        start = stop - 1
        out.positions[count - stop] = positions[start]
        while start and ranks[start - 1] == ranks[start]:
            start -= 1
        if stop - start > 1:
            memcpy(out.positions + count - stop, positions + start, (stop - start) * sizeof(int64_t))
        stop = start
    return True


cdef inline int spare_bits_for(int width) noexcept nogil:
    return SPARE_BITS_64 if width == 8 else SPARE_BITS_32


cdef inline void sort_between(
    rank_t* ranks, int64_t* positions, Py_ssize_t count, Pairs out, void* words, int spare_bits, rank_t least,
    rank_t greatest,
) noexcept nogil:
    if rank_t is int32_t or rank_t is int64_t:
        if positions == NULL:
            sort_words(ranks, count, least, greatest, 0, carve_bin_space(<char**>&words, count), <rank_t*>out.ranks)
            return
    cdef int slot_bits = bit_length(count - 1), span_bits = bit_length(rank_offset(greatest, least, 0))
    cdef bint narrow = slot_bits + min(span_bits, slot_bits + spare_bits) <= 32
    cdef int dropped = max(0, span_bits + slot_bits - (32 if narrow else 64))
    if narrow:
        sort_packed(ranks, positions, count, out, <int32_t*>words, least, greatest, dropped, slot_bits)
    else:
        sort_packed(ranks, positions, count, out, <int64_t*>words, least, greatest, dropped, slot_bits)
    if dropped:
        fix_tied_runs(<rank_t*>out.ranks, out.positions, count, Pairs(ranks, positions), words, least, dropped)


cdef void sort_pairs(
    rank_t* ranks, int64_t* positions, Py_ssize_t count, Pairs out, void* words, int spare_bits
) noexcept nogil:
    """Sorts carved `ranks` and `positions`, which it may overwrite, into `out`."""
    if count <= counting_limit(sizeof(rank_t)):
        sort_by_counting(ranks, positions, count, out)
        return
    if next_descent(ranks, 0, count) == count:
        copy_pairs(Pairs(ranks, positions), out, count, sizeof(rank_t))
        return
    cdef rank_t least, greatest, common
    if count > VEC_BYTES and reverse_if_descending(ranks, positions, count, out):
        return
    if find_repeat(ranks, count, &common):
        if sort_around_common(ranks, positions, count, out, words, spare_bits, common):
            return
    find_extremes(ranks, count, &least, &greatest)
    cdef Bounds bounds = plain_bounds(least, greatest)
    if count > MOST_IN_NETWORK and (positions or not numpy_sort_wins(count, sizeof(rank_t), True)):
        if may_have_strays(ranks, count, least, greatest):
            pad_ranks(ranks, count)
            bounds = find_strays(ranks, count, least, greatest, STRAY_MARGIN_SHIFT)
    swap_strays(&bounds, ranks, count, ranks)
    sort_between(ranks, positions, count, out, words, spare_bits, <rank_t>bounds.low, <rank_t>bounds.high)
    swap_strays(&bounds, <rank_t*>out.ranks, count, <rank_t*>out.ranks)
