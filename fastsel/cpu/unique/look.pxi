# A cheap look at the data. Nothing learnt here decides a result, only which regime is tried first.

cdef struct Look:
    Bounds bounds
    double distinct
    double growth  # the power of the length that the distinct values grow with, if they have a long tail
    int64_t commonest
    double common_share, changing_share  # of the sample; the latter differ from the item before them
    bint ascending, unrepeated

cdef enum:
    FEWEST_LOOKS = 32
    MOST_LOOKS = 1 << 15


cdef inline Py_ssize_t looks_for(Py_ssize_t n) noexcept nogil:
    """With this many draws, about eight pairs are equal where one item in four is distinct."""
    return min(n, clamp(<Py_ssize_t>(2 * sqrt(n)), FEWEST_LOOKS, MOST_LOOKS))


cpdef (double, double) estimate_distinct(
    Py_ssize_t count, Py_ssize_t seen, Py_ssize_t once, Py_ssize_t twice, Py_ssize_t n
) noexcept nogil:
    """Also returns their growth. `count` draws from `n` items have `seen` values, some of them `once` or `twice`."""
    # Chao's estimate of the values that no draw met.
    cdef double distinct = seen + once * (once - 1.0) / (2 * twice + 1)
    # That is far too low for a long tail beside a few frequent values, which grows as a power instead.
    cdef double power = 1 - 2.0 * twice / max(once, 1)
    if power <= 0.5 or count - once - 2 * twice <= 2 * twice + 8:
        return distinct, 0
    return max(distinct, seen + once * (pow(<double>n / count, power) - 1) / power), power


cdef Look judge_sample(rank_t* ranks, Py_ssize_t count, Py_ssize_t changes, Py_ssize_t n, char* free) noexcept nogil:
    """`changes` of the `count` draws differ from the item before them."""
    cdef Look look
    look.ascending = next_descent(ranks, 0, count) == count
    cdef Pairs ordered = carve_pairs(&free, count, sizeof(rank_t), False)
    sort_pairs(ranks, NULL, count, ordered, free, spare_bits_for(sizeof(rank_t)))
    ranks = <rank_t*>ordered.ranks
    look.commonest = ranks[0]
    cdef Py_ssize_t i, length = 0, longest = 0, seen = 0, once = 0, twice = 0
    cdef bint ends
    for i in range(count):
        length += 1
        ends = i + 1 == count or ranks[i + 1] != ranks[i]
        seen += ends
        once += ends & (length == 1)
        twice += ends & (length == 2)
        look.commonest, longest = ranks[i] if length > longest else look.commonest, max(longest, length)
        length *= not ends
    look.unrepeated, look.common_share = seen == count, <double>longest / count
    look.distinct, look.growth = estimate_distinct(count, seen, once, twice, n)
    look.changing_share = min(1.0, (changes + 1.0) / count)
    look.distinct = min(look.distinct, n * look.changing_share)  # there are no more values than runs
    pad_ranks(ranks, count)
    look.bounds = find_strays(ranks, count, ranks[0], ranks[count - 1], 63)
    # What does not repeat at the end of a long tail is only a part of it.
    if look.growth and ranks[0] != ranks[1]:
        look.bounds.low = ranks[0]
    if look.growth and ranks[count - 1] != ranks[count - 2]:
        look.bounds.high = ranks[count - 1]
    return look


cdef inline Py_ssize_t look_bytes(Py_ssize_t count, int width) noexcept nogil:
    return count * width + 3 * CACHE_LINE + sort_bytes(count, width, False)


cdef Look look_at_items(const Layout* source, const Order* order, int threads, rank_t* _width) except *:
    cdef Piece whole = piece_of_items(source)
    cdef Py_ssize_t count = looks_for(whole.count)
    cdef char* free
    _scratch = new_scratch(look_bytes(count, sizeof(rank_t)), &free)
    cdef rank_t* ranks = <rank_t*>carve(&free, count * sizeof(rank_t))
    cdef Py_ssize_t changes = draw_ranks(&whole, whole.count, order, NULL, count, ranks, threads)
    return judge_sample(ranks, count, changes, whole.count, free)
