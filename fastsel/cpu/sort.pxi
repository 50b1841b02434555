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
    MOST_INSERTED = 16
    # A radix sort needs enough items to pay for its counters, and few enough to stay in cache.
    FEWEST_RADIX = 192
    MOST_RADIX = 1 << 16
    RADIX_BITS = 11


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
    return carve(free, (count + min(count, <Py_ssize_t>MOST_RADIX)) * sizeof(uint64_t))


cdef inline Py_ssize_t sort_bytes(Py_ssize_t count, int width, bint with_positions) noexcept nogil:
    """Scratch for one copy of the pairs and for the words."""
    cdef char* size = NULL
    carve_pairs(&size, count, width, with_positions)
    carve_sort_words(&size, count)
    return <Py_ssize_t>size


cdef inline void sort_by_counting(
    const rank_t* ranks, const int64_t* positions, Py_ssize_t count, Pairs out
) noexcept nogil:
    cdef rank_t[MOST_COUNTED] lower
    cdef uint8_t[MOST_COUNTED] ties
    cdef Py_ssize_t i = 0, slot
    cdef uint64_t taken = 0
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


cdef inline void sort_by_insertion(rank_t* ranks, int64_t* positions, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(1, count):
        j = i
        while j > 0 and ranks[j] < ranks[j - 1]:
            ranks[j], ranks[j - 1] = ranks[j - 1], ranks[j]
            if positions:
                positions[j], positions[j - 1] = positions[j - 1], positions[j]
            j -= 1


cdef void radix_sort(word_t* words, Py_ssize_t count, int first_bit, int digit_bits) noexcept nogil:
    """Sorts on two digits above `first_bit`. There must be room for `count` more words."""
    cdef uint32_t[2][1 << RADIX_BITS] starts
    cdef uint32_t size, total, digits = 1 << digit_bits, mask = digits - 1
    cdef word_t* spare = words + count
    cdef word_t word
    cdef uint32_t* cursors
    cdef uint32_t[BATCH] slots
    cdef Py_ssize_t i, start, batch, value
    cdef int digit, shift
    memset(starts[0], 0, digits * sizeof(uint32_t))
    memset(starts[1], 0, digits * sizeof(uint32_t))
    for i in range(count):
        word = words[i] >> first_bit
        starts[0][word & mask] += 1
        starts[1][word >> digit_bits] += 1
    for digit in range(2):
        total = 0
        for i in range(digits):
            size, starts[digit][i] = starts[digit][i], total
            total += size
        shift = first_bit + digit * digit_bits
        # Words get their slots a batch at a time, and only then move. In one loop, the processor would
        # wait for each move's address before it reads the next cursor, at three times the cost.
        cursors, start = starts[digit], 0
        while start < count:
            batch = min(<Py_ssize_t>BATCH, count - start)
            for i in range(batch):
                value = (words[start + i] >> shift) & mask
                slots[i] = cursors[value]
                cursors[value] += 1
            for i in range(batch):
                spare[slots[i]] = words[start + i]
            start += batch
        words, spare = spare, words


cdef inline uint64_t rank_offset(rank_t rank, rank_t least, int dropped) noexcept nogil:
    if rank_t is int64_t:
        return (<uint64_t>rank - <uint64_t>least) >> dropped
    else:
        return (<uint32_t>rank - <uint32_t>least) >> dropped


cdef inline void sort_packed(
    const rank_t* ranks, const int64_t* positions, Py_ssize_t count, Pairs out, word_t* words,
    rank_t least, int dropped, int slot_bits, int digit_bits,
) noexcept nogil:
    cdef word_t slot_mask = (<word_t>1 << slot_bits) - 1
    cdef rank_t* out_ranks = <rank_t*>out.ranks
    cdef Py_ssize_t i
    for i in range(count):
        words[i] = <word_t>rank_offset(ranks[i], least, dropped) << slot_bits | (<word_t>i & slot_mask)
    if digit_bits:
        radix_sort(words, count, slot_bits, digit_bits)
    else:
        numpy_sort(words, count)
    if positions:
        for i in range(count):
            out_ranks[i] = ranks[words[i] & slot_mask]
            out.positions[i] = positions[words[i] & slot_mask]
    elif slot_bits:
        for i in range(count):
            out_ranks[i] = ranks[words[i] & slot_mask]
    else:
        for i in range(count):
            out_ranks[i] = <rank_t>(<uint64_t>least + words[i])


cdef inline Py_ssize_t next_descent(const rank_t* ranks, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    """The first i >= start with ranks[i] > ranks[i + 1], or `count`."""
    cdef Py_ssize_t lanes = VEC_BYTES // sizeof(rank_t)
    cdef uint64_t descents
    while start + lanes < count:
        descents = vec_greater_bits(vec_load(ranks + start), vec_load(ranks + start + 1), sizeof(rank_t))
        if descents:
            return start + lowest_bit(descents)
        start += lanes
    while start + 1 < count and ranks[start] <= ranks[start + 1]:
        start += 1
    return start if start + 1 < count else count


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
        if stop - start <= MOST_INSERTED:
            sort_by_insertion(ranks + start, run.positions, stop - start)
        else:
            copy_pairs(run, spare, stop - start, sizeof(rank_t))
            sort_pairs(<rank_t*>spare.ranks, spare.positions, stop - start, run, words, SPARE_BITS_EVEN)
        start = next_descent(ranks, stop, count)


cdef inline int spare_bits_for(int width) noexcept nogil:
    return SPARE_BITS_64 if width == 8 else SPARE_BITS_32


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
    cdef rank_t least, greatest
    find_extremes(ranks, count, &least, &greatest)
    cdef int slot_bits = bit_length(count - 1), span_bits = bit_length(rank_offset(greatest, least, 0))
    cdef int key_bits = min(span_bits, slot_bits + spare_bits), digit_bits = 0
    # NumPy's sort wins with AVX-512. With narrower vectors, two scalar radix passes do.
    if VEC_BYTES < 64 and FEWEST_RADIX <= count <= MOST_RADIX and key_bits <= 2 * RADIX_BITS:
        digit_bits = (key_bits + 1) // 2
    # Ranks without positions need no slots if they fit a word whole.
    if positions == NULL and (span_bits <= 32 or (not digit_bits and slot_bits + key_bits > 32)):
        slot_bits, key_bits = 0, span_bits
        digit_bits = (key_bits + 1) // 2 if digit_bits and key_bits <= 2 * RADIX_BITS else 0
    cdef bint narrow = slot_bits + key_bits <= 32
    if not digit_bits:
        key_bits = min(span_bits, (32 if narrow else 64) - slot_bits)
    cdef int dropped = span_bits - key_bits
    if narrow:
        sort_packed(ranks, positions, count, out, <uint32_t*>words, least, dropped, slot_bits, digit_bits)
    else:
        sort_packed(ranks, positions, count, out, <uint64_t*>words, least, dropped, slot_bits, digit_bits)
    if dropped:
        fix_tied_runs(<rank_t*>out.ranks, out.positions, count, Pairs(ranks, positions), words, least, dropped)
