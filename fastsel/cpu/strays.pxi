# A stray is a least or greatest rank that lies far from all others, as NaN and fill values do.
# Bins or cells that reached out to it would be mostly empty.

cdef struct Bounds:
    int64_t least, low, high, greatest  # low and high stop short of strays, at ranks that no item has


cdef inline Bounds plain_bounds(int64_t least, int64_t greatest) noexcept nogil:
    return Bounds(least, least, greatest, greatest)


cdef inline bint has_strays(const Bounds* bounds) noexcept nogil:
    return bounds.least != bounds.low or bounds.greatest != bounds.high


cdef inline bint is_far(int64_t lower, int64_t upper, uint64_t span) noexcept nogil:
    return lower < upper and (<uint64_t>upper - <uint64_t>lower) // 8 > span


cdef Bounds find_strays(
    const rank_t* padded, Py_ssize_t count, rank_t least, rank_t greatest, int margin_shift
) noexcept nogil:
    """Towards a stray, the bounds leave a margin: the span of the other ranks, shifted right, and one more."""
    cdef Bounds bounds = plain_bounds(least, greatest)
    if not is_far(least, greatest, 1):
        return bounds
    cdef rank_t low = least + 1, high = greatest - 1
    snap_to_ranks(padded, count, &low, &high)
    cdef uint64_t span = <uint64_t>high - <uint64_t>low
    if low <= high and is_far(least, low, span):
        bounds.low = low - <int64_t>(span >> margin_shift) - 1
    if low <= high and is_far(high, greatest, span):
        bounds.high = high + <int64_t>(span >> margin_shift) + 1
    return bounds


cdef inline bint may_have_strays(const rank_t* ranks, Py_ssize_t count, rank_t least, rank_t greatest) noexcept nogil:
    """From a glance at both ends of more than a word of ranks."""
    cdef int glanced = max(8, <int>(VEC_BYTES // sizeof(rank_t)))
    cdef rank_t[VEC_BYTES * 2] ends
    memcpy(ends, ranks, glanced * sizeof(rank_t))
    memcpy(ends + glanced, ranks + count - glanced, glanced * sizeof(rank_t))
    cdef Bounds bounds = find_strays(<rank_t*>ends, 2 * glanced, least, greatest, 0)
    return has_strays(&bounds)


cdef void swap_values(const rank_t* items, Py_ssize_t count, rank_t one, rank_t other, rank_t* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = items[i] ^ (-<rank_t>((items[i] == one) | (items[i] == other)) & (one ^ other))


cdef inline const rank_t* swap_strays(
    const Bounds* bounds, const rank_t* items, Py_ssize_t count, rank_t* out
) noexcept nogil:
    """Strays change places with `low` and `high`, and back again on a second call. `out` may be `items`."""
    if bounds.least != bounds.low:
        swap_values(items, count, <rank_t>bounds.least, <rank_t>bounds.low, out)
        items = out
    if bounds.greatest != bounds.high:
        swap_values(items, count, <rank_t>bounds.greatest, <rank_t>bounds.high, out)
        items = out
    return items
