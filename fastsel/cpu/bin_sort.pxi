# The serial sort of 32-bit or 64-bit words, for about as many as fit the cache.
#
# One counting pass spreads the words over about as many equal-width bins. A few vector rounds of
# odd-even transposition then order nearly all bins, and each that is left is sorted by itself.

cdef enum:
    GROUP = 8  # items whose counters are all read before any is written, which halves the cost of a scatter
    MOST_BINS_BITS = 14
    COARSE_BINS_BITS = 9  # for more words than the most bins can tell apart
    TRANSPOSITIONS = 6
    MOST_INSERTED = 20

cdef struct BinSpace:
    uint16_t* bins  # one for each word
    uint32_t* counts
    Py_ssize_t counts_left


cdef inline BinSpace carve_bin_space(char** free, Py_ssize_t count) noexcept nogil:
    cdef BinSpace space
    space.counts_left = min(4 * count, 2 << MOST_BINS_BITS)
    space.bins = <uint16_t*>carve(free, count * sizeof(uint16_t))
    space.counts = <uint32_t*>carve(free, space.counts_left * sizeof(uint32_t))
    return space


cdef inline uint64_t rank_offset(rank_t rank, rank_t least, int dropped) noexcept nogil:
    if rank_t is int64_t:
        return (<uint64_t>rank - <uint64_t>least) >> dropped
    else:
        return (<uint32_t>rank - <uint32_t>least) >> dropped


cdef inline void count_group(const uint16_t* bins, int size, uint32_t* counts) noexcept nogil:
    cdef size_t[GROUP] held
    cdef int i
    for i in range(size):
        held[i] = bins[i]
    for i in range(size):
        counts[held[i]] += 1


cdef inline void move_group(
    const word_t* words, const uint16_t* bins, int size, uint32_t* cursors, word_t* out
) noexcept nogil:
    cdef size_t[GROUP] held
    cdef uint32_t slot
    cdef int i
    for i in range(size):
        held[i] = bins[i]
    for i in range(size):
        slot = cursors[held[i]]
        cursors[held[i]], held[i] = slot + 1, slot
    for i in range(size):
        out[held[i]] = words[i]


cdef inline void spread_over_bins(
    const word_t* words, Py_ssize_t count, word_t least, int shift, Py_ssize_t bins, BinSpace space, word_t* out
) noexcept nogil:
    """Leaves each bin's end in `space.counts`."""
    cdef Py_ssize_t i, groups = count // GROUP
    cdef uint32_t size, total = 0
    for i in range(count):
        space.bins[i] = <uint16_t>rank_offset(words[i], least, shift)
    memset(space.counts, 0, bins * sizeof(uint32_t))
    for i in range(groups):
        count_group(space.bins + i * GROUP, GROUP, space.counts)
    for i in range(groups * GROUP, count):
        count_group(space.bins + i, 1, space.counts)
    for i in range(bins):
        size, space.counts[i] = space.counts[i], total
        total += size
    for i in range(groups):
        move_group(words + i * GROUP, space.bins + i * GROUP, GROUP, space.counts, out)
    for i in range(groups * GROUP, count):
        move_group(words + i, space.bins + i, 1, space.counts, out)


cdef inline void transpose_pairs(word_t* words, Py_ssize_t count) noexcept nogil:
    """Orders words 2i and 2i + 1, of at least a vector."""
    cdef Py_ssize_t i, lanes = VEC_BYTES // sizeof(word_t)
    for i in range(count // lanes):
        vec_store(words + i * lanes, vec_order_pairs(vec_load(words + i * lanes), sizeof(word_t)))
    i = (count - lanes) & -2
    vec_store(words + i, vec_order_pairs(vec_load(words + i), sizeof(word_t)))


cdef inline void sort_by_insertion(rank_t* ranks, int64_t* positions, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(1, count):
        j = i
        while j > 0 and ranks[j] < ranks[j - 1]:
            ranks[j], ranks[j - 1] = ranks[j - 1], ranks[j]
            if positions:
                positions[j], positions[j - 1] = positions[j - 1], positions[j]
            j -= 1


cdef void sort_words(word_t* words, Py_ssize_t count, word_t least, word_t greatest, BinSpace space, word_t* out) noexcept nogil:
    """Of more than MOST_INSERTED words within these bounds, which it may overwrite."""
    cdef int bits = bit_length(count - 1) if count <= 2 << MOST_BINS_BITS else COARSE_BINS_BITS
    cdef int shift = max(0, bit_length(rank_offset(greatest, least, 0)) - min(bits, <int>MOST_BINS_BITS))
    cdef Py_ssize_t i, start, size, bins = rank_offset(greatest, least, shift) + 1
    if bins > space.counts_left or count >> 31:
        memcpy(out, words, count * sizeof(word_t))
        numpy_sort(out, count)
        return
    spread_over_bins(words, count, least, shift, bins, space, out)
    if shift == 0:
        return
    cdef Py_ssize_t at = next_descent(out, 0, count)
    if at < count and count <= 2 << MOST_BINS_BITS:
        for i in range(TRANSPOSITIONS):
            transpose_pairs(out + i % 2, count - i % 2)
        at = next_descent(out, 0, count)
    cdef const uint32_t* ends = space.counts
    cdef word_t low, high
    space.counts, space.counts_left = space.counts + bins, space.counts_left - bins
    while at < count:
        i = rank_offset(out[at], least, shift)
        start = ends[i - 1] if i else 0
        size = ends[i] - start
        if size <= MOST_INSERTED:
            sort_by_insertion(out + start, NULL, size)
        else:
            memcpy(words, out + start, size * sizeof(word_t))
            find_extremes(words, size, &low, &high)
            sort_words(words, size, low, high, space, out + start)
        at = next_descent(out, start + size, count)
