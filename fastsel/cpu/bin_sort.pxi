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
    COARSER_BITS = 2  # uneven bins are redrawn from this power of two fewer bins and words
    EXPONENT_BITS = 11  # of a double
    UNEVEN_BIN = 8  # other keys in the average word's bin
    CLUSTER_BITS = 8  # a cluster is this power of two narrower than a bin

ctypedef fused count_t:
    uint16_t
    uint32_t

cdef struct BinSpace:
    uint16_t* bins  # one for each word
    char* counts
    Py_ssize_t bytes_left  # for counts


cdef inline BinSpace carve_bin_space(char** free, Py_ssize_t count) noexcept nogil:
    cdef BinSpace space
    space.bytes_left = min(10 * count, 10 << MOST_BINS_BITS)
    space.bins = <uint16_t*>carve(free, count * sizeof(uint16_t))
    space.counts = <char*>carve(free, space.bytes_left)
    return space


cdef inline uint64_t rank_offset(rank_t rank, rank_t least, int dropped) noexcept nogil:
    if rank_t is int64_t:
        return (<uint64_t>rank - <uint64_t>least) >> dropped
    else:
        return (<uint32_t>rank - <uint32_t>least) >> dropped


cdef inline void count_group(const uint16_t* bins, int size, count_t* counts) noexcept nogil:
    cdef size_t[GROUP] held
    cdef int i
    for i in range(size):
        held[i] = bins[i]
    for i in range(size):
        counts[held[i]] += 1


cdef inline void move_group(
    const word_t* words, const uint16_t* bins, int size, count_t* cursors, word_t* out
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


cdef inline void counts_to_starts(count_t* counts, Py_ssize_t size) noexcept nogil:
    """For a multiple of GROUP. One multiplication sums all the counts that a word holds."""
    cdef int bits = 8 * sizeof(count_t), part, parts = GROUP * sizeof(count_t) // 8
    cdef uint64_t ones = ~<uint64_t>0 // low_bits(bits), own, total = 0
    cdef uint64_t* words = <uint64_t*>counts
    for _ in range(size // GROUP):
        for part in range(parts):
            own = words[part]
            words[part] = (own + total) * ones - own
            total += own * ones >> (64 - bits)
        words += parts


cdef void count_bins(const uint16_t* bins, Py_ssize_t count, count_t* counts, Py_ssize_t size) noexcept nogil:
    """Finds where each of `size` bins starts."""
    cdef Py_ssize_t i
    memset(counts, 0, size * sizeof(count_t))
    for i in range(count // GROUP):
        count_group(bins + i * GROUP, GROUP, counts)
    for i in range(count & -GROUP, count):
        count_group(bins + i, 1, counts)
    counts_to_starts(counts, size)


cdef inline bint are_uneven(const word_t* words, const uint16_t* bins, Py_ssize_t count, int slot_bits) noexcept nogil:
    """Setting each word against one other shows how many share its bin. Repeats are in order as they come."""
    cdef Py_ssize_t i, apart = count // 16 + 1
    cdef uint16_t clashes = 0
    for i in range(count - apart):
        clashes += bins[i] == bins[i + apart]
    if clashes < UNEVEN_BIN:
        return False
    clashes = 0
    for i in range(count - apart):
        clashes += (bins[i] == bins[i + apart]) & ((words[i] ^ words[i + apart]) >> slot_bits != 0)
    return clashes >= UNEVEN_BIN


cdef inline bint are_clustered(const word_t* words, Py_ssize_t count, int shift, int slot_bits) noexcept nogil:
    """Whether several of a few pairs differ too little for redrawn bins to part them."""
    cdef Py_ssize_t i, apart = count // 2, pairs = min(apart, 256)
    cdef word_t differing, close = 0
    for i in range(pairs if shift > CLUSTER_BITS else 0):
        differing = words[i] ^ words[i + apart]
        close += (differing >> (shift - CLUSTER_BITS) == 0) & (differing >> slot_bits != 0)
    return close > 2


cdef inline uint16_t redrawn_bin(word_t word, word_t least, int shift, uint32_t bounds) noexcept nogil:
    """Divides the word's even bin among the slots that it has. `bounds` holds its start and that of the next."""
    cdef uint32_t fraction = <uint16_t>(<uint32_t>rank_offset(word, least, max(0, shift - 16)) << max(0, 16 - shift))
    return bounds + (fraction * ((bounds >> 16) - <uint16_t>bounds) >> 16)


cdef inline uint32_t bounds_of(const uint16_t* starts, size_t bin) noexcept nogil:
    cdef uint32_t pair
    memcpy(&pair, starts + bin, sizeof(pair))
    return pair


cdef inline void bound_group(const uint16_t* starts, const uint16_t* bins, int size, uint32_t* bounds) noexcept nogil:
    cdef int i
    for i in range(size):
        bounds[i] = bounds_of(starts, bins[i])


cdef inline void redraw_bins(
    const word_t* words, Py_ssize_t count, word_t least, int shift, uint16_t* bins, uint16_t* starts, Py_ssize_t size,
    uint32_t* bounds,
) noexcept nogil:
    """Estimates from a sample where each of `size` even bins starts."""
    cdef Py_ssize_t i
    memset(starts, 0, size * sizeof(uint16_t))
    for i in range(count // (GROUP << COARSER_BITS)):
        count_group(bins + i * (GROUP << COARSER_BITS), GROUP, starts)
    for i in range(size):
        starts[i] <<= COARSER_BITS
    counts_to_starts(starts, size)
    for i in range(count // GROUP):
        bound_group(starts, bins + i * GROUP, GROUP, bounds + i * GROUP)
    bound_group(starts, bins + (count & -GROUP), count % GROUP, bounds + (count & -GROUP))
    for i in range(count):
        bins[i] = redrawn_bin(words[i], least, shift, bounds[i])


cdef inline void transpose_pairs(word_t* words, Py_ssize_t count) noexcept nogil:
    """Orders words 2i and 2i + 1, of at least a vector."""
    cdef Py_ssize_t i = 0, lanes = VEC_BYTES // sizeof(word_t)
    cdef word_t first, second
    if lanes == 2:  # scalars order one pair sooner
        for i in range(count // 2):
            first, second = words[2 * i], words[2 * i + 1]
            words[2 * i], words[2 * i + 1] = min(first, second), max(first, second)
        return
    while i + 4 * lanes <= count:
        for _ in range(4):
            vec_store(words + i, vec_order_pairs(vec_load(words + i), sizeof(word_t)))
            i += lanes
    while i + 1 < count:
        i = min(i, (count - lanes) & -2)
        vec_store(words + i, vec_order_pairs(vec_load(words + i), sizeof(word_t)))
        i += lanes


cdef inline void transpose_while_it_pays(word_t* words, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, lanes = VEC_BYTES // sizeof(word_t), descents = count, before = 2 * count
    while descents * WORDS_PER_DESCENT > count and 4 * descents <= 3 * before:
        for i in range(TRANSPOSITIONS):
            transpose_pairs(words + i % 2, count - i % 2)
        before, descents = descents, 0
        for i in range(count - 1 if lanes == 2 else 0):
            descents += words[i] > words[i + 1]
        for i in range(0 if lanes == 2 else (count - 1) // lanes):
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


cdef inline void sort_words(
    word_t* words, Py_ssize_t count, word_t least, word_t greatest, int slot_bits, BinSpace space, word_t* out
) noexcept nogil:
    """Of words within these bounds, which it may overwrite. Their low `slot_bits` are no part of their keys."""
    if numpy_sort_wins(count, sizeof(word_t), False) or count >> 31:
        sort_by_numpy(words, count, out)
    elif count <= 2 << MOST_BINS_BITS:
        sort_in_bins(words, count, least, greatest, slot_bits, space, <uint16_t*>space.counts, out)
    else:
        sort_in_bins(words, count, least, greatest, slot_bits, space, <uint32_t*>space.counts, out)


cdef void sort_in_bins(
    word_t* words, Py_ssize_t count, word_t least, word_t greatest, int slot_bits, BinSpace space, count_t* cursors,
    word_t* out,
) noexcept nogil:
    cdef bint fine = count_t is uint16_t
    cdef int bits = min(bit_length(count - 1), <int>MOST_BINS_BITS) if fine else COARSE_BINS_BITS
    cdef int shift = max(0, bit_length(rank_offset(greatest, least, 0)) - bits)
    cdef Py_ssize_t i, start, size, bins = round_up(rank_offset(greatest, least, shift) + 2, GROUP)
    if (bins + fine * (count + GROUP)) * <int>sizeof(count_t) > space.bytes_left:
        sort_by_numpy(words, count, out)
        return
    for i in range(count):
        space.bins[i] = <uint16_t>rank_offset(words[i], least, shift)
    cdef const uint16_t* even_starts = NULL
    if fine and shift and are_uneven(words, space.bins, count, slot_bits):
        if numpy_sort_wins(count, sizeof(word_t), True) or (
            VEC_BYTES == 32 and are_clustered(words, count, shift, slot_bits)
        ):
            sort_by_numpy(words, count, out)
            return
        if shift + bits < 63 or bits > EXPONENT_BITS:  # doubles that pass through zero use few bins as it is
            shift += COARSER_BITS
            for i in range(count):
                space.bins[i] >>= COARSER_BITS
        bins = round_up(rank_offset(greatest, least, shift) + 2, GROUP)
        redraw_bins(words, count, least, shift, space.bins, <uint16_t*>cursors, bins, <uint32_t*>out)
        even_starts, cursors, bins = <uint16_t*>cursors, cursors + bins, round_up(count + 1, GROUP)
    count_bins(space.bins, count, cursors, bins)
    for i in range(count // GROUP):
        move_group(words + i * GROUP, space.bins + i * GROUP, GROUP, cursors, out)
    for i in range(count // GROUP * GROUP, count):
        move_group(words + i, space.bins + i, 1, cursors, out)

    cdef Py_ssize_t at = next_descent(out, 0, count) if shift else count
    if at < count and fine:
        transpose_while_it_pays(out, count)
        at = next_descent(out, 0, count)
    cdef word_t low, high
    space.bytes_left -= <char*>(cursors + bins) - space.counts
    space.counts = <char*>(cursors + bins)
    while at < count:
        i = rank_offset(out[at], least, shift)
        if even_starts:
            i = redrawn_bin(out[at], least, shift, bounds_of(even_starts, i))
        start = cursors[i - 1] if i else 0
        size = cursors[i] - start
        if size <= MOST_INSERTED:
            sort_by_insertion(out + start, NULL, size)
        elif size <= MOST_IN_NETWORK:
            numpy_sort(out + start, size)
        else:
            memcpy(words, out + start, size * sizeof(word_t))
            find_extremes(words, size, &low, &high)
            sort_words(words, size, low, high, slot_bits, space, out + start)
        at = next_descent(out, start + size, count)
