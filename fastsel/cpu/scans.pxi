# Vector passes over arrays of ranks.

cdef enum:
    WORD = 64  # items whose comparisons fill one 64-bit mask
    MOST_COUNTED = 64  # the most items that are ever ranked against each other, pair by pair
    MOST_COUNTED_FOR_KTH = 48  # a bisection's steps wait for each other, so wider vectors hardly move this
    FEWEST_INTERPOLATED = 128  # fewer ranks are counted sooner than a division ends


cdef inline uint64_t low_bits(Py_ssize_t count) noexcept nogil:
    """A mask of 1 to 64 bits."""
    return ~<uint64_t>0 >> (64 - count)


cdef inline uint64_t first_bits(uint64_t bits, Py_ssize_t most) noexcept nogil:
    """Up to `most` of them, from the lowest on."""
    cdef uint64_t surplus = bits if count_bits(bits) > most else 0
    for _ in range(most if surplus else 0):
        surplus &= surplus - 1
    return bits ^ surplus


cdef inline int64_t vec_greatest(vec v, int width) noexcept nogil:
    return ~vec_least(vec_xor(v, vec_splat(-1, width)), width)


cdef inline void pad_ranks(rank_t* ranks, Py_ssize_t count) noexcept nogil:
    """Fills the last vector with the top rank, so that loops over whole vectors need no tail."""
    vec_store(ranks + count, vec_splat(top_rank(sizeof(rank_t)), sizeof(rank_t)))


cdef inline void find_extremes(
    const rank_t* ranks, Py_ssize_t count, rank_t* least, rank_t* greatest
) noexcept nogil:
    cdef int width = sizeof(rank_t), lanes = VEC_BYTES // width
    cdef vec first, second, low = vec_splat(ranks[0], width), high = low
    cdef Py_ssize_t i, whole = count & -2 * lanes
    for i in range(whole // (2 * lanes)):  # two at a time, to hide the latency of 64-bit comparisons
        first, second = vec_load(ranks + 2 * i * lanes), vec_load(ranks + (2 * i + 1) * lanes)
        low = vec_min(low, vec_min(first, second, width), width)
        high = vec_max(high, vec_max(first, second, width), width)
    cdef rank_t lowest = <rank_t>vec_least(low, width), highest = <rank_t>vec_greatest(high, width)
    for i in range(whole, count):
        lowest, highest = min(lowest, ranks[i]), max(highest, ranks[i])
    least[0], greatest[0] = lowest, highest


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


cdef inline Py_ssize_t counting_limit(int width) noexcept nogil:
    """Up to this many items, comparing all pairs beats any algorithm that branches."""
    return min(<int>MOST_COUNTED, 8 * VEC_BYTES // width)


cdef inline vec vec_count_lower(vec these, const rank_t* padded, Py_ssize_t count) noexcept nogil:
    """For each lane, how many of the ranks are lower."""
    cdef int width = sizeof(rank_t)
    cdef vec lower = vec_splat(0, width)
    cdef Py_ssize_t i = 0
    while i < count:
        for _ in range(min(4, VEC_BYTES // width)):
            lower = vec_sub(lower, vec_greater(these, vec_splat(padded[i], width), width), width)
            i += 1
    return lower


cdef inline Py_ssize_t count_at_most(const rank_t* padded, Py_ssize_t count, rank_t limit) noexcept nogil:
    cdef int width = sizeof(rank_t)
    cdef vec bound = vec_splat(limit, width)
    cdef Py_ssize_t part, lane, i = 0, above = 0, lanes = VEC_BYTES // width
    cdef vec sums = vec_splat(0, width)
    cdef rank_t[VEC_BYTES] lane_sums
    while count - i >= WORD:  # lanes count as far as they can, which is faster than counting bits
        for _ in range(min((count - i) // WORD, top_rank(min(width, 4)) // (WORD // lanes))):
            for part in range(WORD // lanes):
                sums = vec_sub(sums, vec_greater(vec_load(padded + i + part * lanes), bound, width), width)
            i += WORD
        vec_store(lane_sums, sums)
        sums = vec_splat(0, width)
        for lane in range(lanes):
            above += lane_sums[lane]
    while i < count:
        above += count_bits(vec_greater_bits(vec_load(padded + i), bound, width))
        i += lanes
    return i - above


cdef inline bint find_repeat(const rank_t* ranks, Py_ssize_t count, rank_t* repeated) noexcept nogil:
    """Whether a glance shows a rank that may be common."""
    cdef int at = 0, lanes = VEC_BYTES // sizeof(rank_t)
    cdef uint64_t equal = 0
    while at < 32 and at + lanes < count:
        equal |= vec_equal_bits(vec_load(ranks + at), vec_load(ranks + at + 1), sizeof(rank_t)) << at
        at += lanes
    if count_bits(equal) < 2:
        return False
    repeated[0] = ranks[lowest_bit(equal)]
    return True


cdef inline void snap_to_ranks(const rank_t* padded, Py_ssize_t count, rank_t* low, rank_t* high) noexcept nogil:
    """Shrinks [low, high] to the least and the greatest rank inside it."""
    cdef int width = sizeof(rank_t)
    cdef vec floor = vec_splat(low[0], width), ceiling = vec_splat(high[0], width)
    cdef vec least = ceiling, greatest = floor, ranks
    cdef Py_ssize_t i = 0
    cdef uint64_t start = low[0], stop = high[0], above_low = stop - start, below_high = stop - start
    if VEC_BYTES // width == 2:
        for i in range(count):  # ranks outside wrap round to greater distances
            above_low, below_high = min(above_low, padded[i] - start), min(below_high, stop - padded[i])
        low[0], high[0] = <rank_t>(start + above_low), <rank_t>(stop - below_high)
        return
    while i < count:
        ranks = vec_load(padded + i)
        least = vec_min(least, vec_where_greater(floor, ranks, ceiling, ranks, width), width)
        greatest = vec_max(greatest, vec_where_greater(ranks, ceiling, floor, ranks, width), width)
        i += VEC_BYTES // width
    low[0], high[0] = <rank_t>vec_least(least, width), <rank_t>vec_greatest(greatest, width)


cdef rank_t bisect_ranks(const rank_t* padded, Py_ssize_t count, Py_ssize_t k, Py_ssize_t slack) noexcept nogil:
    cdef rank_t high = <rank_t>top_rank(sizeof(rank_t)), low = ~high, middle
    cdef Py_ssize_t found, below_low = 0, up_to_high = count
    cdef uint64_t span, share  # the latter in 256ths
    cdef int step = 0
    if find_repeat(padded, count, &middle):
        if (found := count_at_most(padded, count, middle)) < k:
            low, below_low = middle + 1, found
        elif middle == low or (found := count_at_most(padded, count, <rank_t>(middle - 1))) < k:
            return middle
        else:
            high, up_to_high = middle - 1, found
    while True:
        # Halving alone takes a step for each bit of the rank when the k-th one ties.
        if step % 8 == 0:
            snap_to_ranks(padded, count, &low, &high)
        if low >= high:
            return high
        span = <uint64_t>high - <uint64_t>low
        if count < FEWEST_INTERPOLATED or step >= 8 or not span >> 16:
            middle = <rank_t>(<uint64_t>low + span // 2)
        else:  # as if the ranks were spread evenly, which saves steps unless many tie or it goes on for long
            share = clamp(<Py_ssize_t>(256.0 * (k + slack // 2 - below_low) / (up_to_high - below_low)), 16, 240)
            middle = <rank_t>(<uint64_t>low + span // 256 * share + span % 256 * share // 256)
        found = count_at_most(padded, count, middle)
        if <size_t>(found - k) <= <size_t>slack:
            return middle
        low, below_low = middle + 1 if found < k else low, found if found < k else below_low
        high, up_to_high = high if found < k else middle, up_to_high if found < k else found
        step += 1


cdef inline rank_t kth_bound(const rank_t* padded, Py_ssize_t count, Py_ssize_t k, Py_ssize_t slack) noexcept nogil:
    """A rank with k to k + slack of the ranks at or below it or, where ties forbid that, the k-th."""
    cdef int width = sizeof(rank_t)
    if count > MOST_COUNTED_FOR_KTH:
        return bisect_ranks(padded, count, k, slack)
    cdef vec bound = vec_splat(~top_rank(width), width), these
    cdef Py_ssize_t i = 0
    while i < count:
        these = vec_load(padded + i)
        bound = vec_where_greater(
            vec_splat(k, width), vec_count_lower(these, padded, count), vec_max(bound, these, width), bound, width
        )
        i += VEC_BYTES // width
    return <rank_t>vec_greatest(bound, width)


cdef inline uint64_t word_at_most(const VecOrder* order, const rank_t* items, vec raw_bound) noexcept nogil:
    """A bit for each of WORD items whose raw rank is at most the bound."""
    cdef int i, width = sizeof(rank_t), lanes = VEC_BYTES // width
    cdef uint64_t above = 0
    for i in range(WORD // lanes):
        above |= vec_greater_bits(vec_raw_rank(order, vec_load(items + i * lanes), width), raw_bound, width) << (
            i * lanes
        )
    return ~above


cdef inline uint64_t word_equals(const rank_t* ranks, rank_t rank) noexcept nogil:
    cdef int i, width = sizeof(rank_t), lanes = VEC_BYTES // width
    cdef uint64_t bits = 0
    for i in range(WORD // lanes):
        bits |= vec_equal_bits(vec_load(ranks + i * lanes), vec_splat(rank, width), width) << i * lanes
    return bits


cdef inline uint64_t word_nonzero(const uint8_t* flags) noexcept nogil:
    cdef int i
    cdef uint64_t bits = 0
    for i in range(WORD // VEC_BYTES):
        bits |= vec_equal_bits(vec_load(flags + i * VEC_BYTES), vec_splat(0, 1), 1) << (i * VEC_BYTES)
    return ~bits


cdef int64_t[256][8] BIT_POSITIONS  # of the set bits of each byte


cdef void list_bit_positions() noexcept:
    cdef int byte, bit
    for byte in range(256):
        for bit in range(8):
            BIT_POSITIONS[byte][count_bits(byte & ((1 << bit) - 1))] = bit


list_bit_positions()


cdef inline Py_ssize_t append_bit_positions(uint64_t bits, int64_t first, int64_t* positions) noexcept nogil:
    """Writes `first` plus the position of each set bit, and up to eight more words after them."""
    # Fixed groups, because the exit of a loop over the bits would be mispredicted on every word.
    cdef Py_ssize_t i, done = 4, count = count_bits(bits)
    cdef int part
    cdef vec offsets
    if count > 20:  # then a byte at a time is faster
        done = 0
        for i in range(8):
            for part in range(64 // VEC_BYTES):
                offsets = vec_load(<char*>BIT_POSITIONS[bits & 255] + part * VEC_BYTES)
                vec_store(<char*>(positions + done) + part * VEC_BYTES, vec_add(offsets, vec_splat(first, 8), 8))
            done += count_bits(bits & 255)
            bits, first = bits >> 8, first + 8
        return count
    for i in range(4):
        positions[i] = first + lowest_bit(bits)
        bits &= bits - 1
    while done < count:
        for i in range(8):
            positions[done + i] = first + lowest_bit(bits)
            bits &= bits - 1
        done += 8
    return count


cdef inline uint64_t mix_bits(uint64_t x) noexcept nogil:
    """A bijection in which every input bit reaches the high bits."""
    x *= 0x9E3779B97F4A7C15ULL
    return (x ^ (x >> 32)) * 0xD6E8FEB86659FD93ULL
