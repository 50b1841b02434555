# The serial sort of 32-bit or 64-bit words, for about as many as fit the cache.
#
# One counting pass spreads the words over about as many equal-width bins. A few vector rounds of
# odd-even transposition then order nearly all bins, and each that is left is sorted by itself.
# Uneven bins, as floats give, are first redrawn to hold about one word each.

cdef enum:
    GROUP = 8  # items whose counters are all read before any is written, which halves the cost of a scatter
    MOST_BINS_BITS = 14
    COARSE_BINS_BITS = 9  # for more words than the most bins can tell apart
    TRANSPOSITIONS = 6  # rounds between looks at what is left
    WORDS_PER_DESCENT = 80  # mending one bin by itself costs as much as those rounds on this many words
    MOST_INSERTED = 8
    MOST_IN_NETWORK = 128  # NumPy sorts this many without a branch
    UNEVEN_BIN = 16  # the size of the average word's bin

cdef struct BinSpace:
    uint16_t* bins  # one for each word
    uint32_t* counts
    Py_ssize_t counts_left


cdef inline BinSpace carve_bin_space(char** free, Py_ssize_t count) noexcept nogil:
    cdef BinSpace space
    space.counts_left = min(5 * count, 4 << MOST_BINS_BITS)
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


cdef inline uint32_t sum_group(uint32_t* counts, int size, uint32_t total) noexcept nogil:
    cdef int i
    for i in range(size):
        counts[i], total = total, total + counts[i]
    return total


cdef inline uint64_t count_bins(
    const uint16_t* bins, Py_ssize_t count, uint32_t* starts, Py_ssize_t size
) noexcept nogil:
    """Finds where each of `size` bins starts, and returns the sum of their squared sizes."""
    cdef Py_ssize_t i, groups = count // GROUP
    cdef uint32_t total = 0
    cdef uint64_t squares = 0
    memset(starts, 0, size * sizeof(uint32_t))
    for i in range(groups):
        count_group(bins + i * GROUP, GROUP, starts)
    for i in range(groups * GROUP, count):
        count_group(bins + i, 1, starts)
    for i in range(size):
        squares += <uint64_t>starts[i] * starts[i]
    for i in range(size // GROUP):
        total = sum_group(starts + i * GROUP, GROUP, total)
    sum_group(starts + size // GROUP * GROUP, size % GROUP, total)
    return squares


cdef inline uint32_t bin_and_fraction(word_t word, word_t least, int shift) noexcept nogil:
    return <uint32_t>rank_offset(word, least, max(0, shift - 16)) << max(0, 16 - shift)


cdef inline uint16_t redrawn_bin(uint32_t position, const uint32_t* starts) noexcept nogil:
    """Divides each bin evenly among the slots that it has."""
    cdef const uint32_t* bounds = starts + (position >> 16)
    return bounds[0] + (<uint16_t>position * (bounds[1] - bounds[0]) >> 16)


cdef inline void transpose_pairs(word_t* words, Py_ssize_t count) noexcept nogil:
    """Orders words 2i and 2i + 1, of at least a vector."""
    cdef Py_ssize_t i, lanes = VEC_BYTES // sizeof(word_t)
    for i in range(count // lanes):
        vec_store(words + i * lanes, vec_order_pairs(vec_load(words + i * lanes), sizeof(word_t)))
    i = (count - lanes) & -2
    vec_store(words + i, vec_order_pairs(vec_load(words + i), sizeof(word_t)))


cdef inline void transpose_while_it_pays(word_t* words, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, lanes = VEC_BYTES // sizeof(word_t), descents = count, before = 2 * count
    while descents * WORDS_PER_DESCENT > count and 4 * descents <= 3 * before:
        for i in range(TRANSPOSITIONS):
            transpose_pairs(words + i % 2, count - i % 2)
        before, descents = descents, 0
        for i in range((count - 1) // lanes):
            descents += count_bits(
                vec_greater_bits(vec_load(words + i * lanes), vec_load(words + i * lanes + 1), sizeof(word_t))
            )


cdef inline void sort_by_insertion(rank_t* ranks, int64_t* positions, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(1, count):
        j = i
        while j > 0 and ranks[j] < ranks[j - 1]:
            ranks[j], ranks[j - 1] = ranks[j - 1], ranks[j]
            if positions:
                positions[j], positions[j - 1] = positions[j - 1], positions[j]
            j -= 1


cdef inline bint numpy_sort_wins(Py_ssize_t count, int width, bint uneven) noexcept nogil:
    if VEC_BYTES == 64:
        return width == 4 or uneven or count <= 4 * MOST_IN_NETWORK
    return count <= MOST_IN_NETWORK


cdef inline void sort_by_numpy(const word_t* words, Py_ssize_t count, word_t* out) noexcept nogil:
    memcpy(out, words, count * sizeof(word_t))
    numpy_sort(out, count)


cdef void sort_words(
    word_t* words, Py_ssize_t count, word_t least, word_t greatest, BinSpace space, word_t* out
) noexcept nogil:
    """Of words within these bounds, which it may overwrite."""
    cdef bint fine = count <= 2 << MOST_BINS_BITS
    cdef int bits = min(bit_length(count - 1), <int>MOST_BINS_BITS) if fine else COARSE_BINS_BITS
    cdef int shift = max(0, bit_length(rank_offset(greatest, least, 0)) - bits)
    cdef Py_ssize_t i, start, size, bins = rank_offset(greatest, least, shift) + 2
    if numpy_sort_wins(count, sizeof(word_t), False) or bins + fine * count > space.counts_left or count >> 31:
        sort_by_numpy(words, count, out)
        return
    for i in range(count):
        space.bins[i] = <uint16_t>rank_offset(words[i], least, shift)
    cdef uint32_t* cursors = space.counts
    cdef const uint32_t* even_starts = NULL
    if count_bins(space.bins, count, cursors, bins) > <uint64_t>(UNEVEN_BIN * count) and shift and fine:
        if numpy_sort_wins(count, sizeof(word_t), True):
            sort_by_numpy(words, count, out)
            return
        even_starts, cursors, bins = cursors, cursors + bins, bins + count
        for i in range(count):
            (<uint32_t*>out)[i] = bin_and_fraction(words[i], least, shift)
        for i in range(count):
            space.bins[i] = redrawn_bin((<uint32_t*>out)[i], even_starts)
        count_bins(space.bins, count, cursors, count)
    for i in range(count // GROUP):
        move_group(words + i * GROUP, space.bins + i * GROUP, GROUP, cursors, out)
    for i in range(count // GROUP * GROUP, count):
        move_group(words + i, space.bins + i, 1, cursors, out)

    cdef Py_ssize_t at = next_descent(out, 0, count) if shift else count
    if at < count and fine:
        transpose_while_it_pays(out, count)
        at = next_descent(out, 0, count)
    cdef word_t low, high
    space.counts, space.counts_left = space.counts + bins, space.counts_left - bins
    while at < count:
        i = rank_offset(out[at], least, shift)
        if even_starts:
            i = redrawn_bin(bin_and_fraction(out[at], least, shift), even_starts)
        start = cursors[i - 1] if i else 0
        size = cursors[i] - start
        if size <= MOST_INSERTED:
            sort_by_insertion(out + start, NULL, size)
        elif size <= MOST_IN_NETWORK:
            numpy_sort(out + start, size)
        else:
            memcpy(words, out + start, size * sizeof(word_t))
            find_extremes(words, size, &low, &high)
            sort_words(words, size, low, high, space, out + start)
        at = next_descent(out, start + size, count)
