# Chooses a regime for unique from a look at the data. A regime that finds the look was wrong gives
# up early, and the next one takes over; the sort always finishes.

cdef enum Regime:
    ANY_REGIME, IN_ORDER, COUNTING, BITMAP, HASHING, SORTING, COMMON

REGIMES = {
    "auto": ANY_REGIME, "in order": IN_ORDER, "counting": COUNTING, "bitmap": BITMAP, "hashing": HASHING,
    "sorting": SORTING, "common": COMMON, "windows": COUNTING,  # the last is the GPU's way to count a wide range
}

cdef enum:
    SMALL_RANGE = 1 << 12  # cells that are counted however few of them are met
    # Sparser than these, cells fall out of cache sooner than a hash table does.
    COUNTED_CELLS_PER_VALUE = 24
    BITS_PER_VALUE = 256
    SMALL_BITMAP = 1 << 17  # bytes, with its marks
    FEWEST_BITS = 1 << 17  # fewer cells stay in cache, and in a bitmap their updates would wait for each other
    MOST_HASHED = 1 << 21  # values in one share's table
    BYTES_PER_HASHED = 96  # a value's slots, and its part in the merge
    FEWEST_LOOKED = 256  # items; fewer are sorted in little more time than a look takes
    MOST_FORCED_CELLS = 1 << 24
    # Items, and twice as many with an inverse. Beyond, other regimes gain more than ordering the groups costs.
    MOST_AS_MET = 1 << 15
    MOST_COUNTABLE_AS_MET = 2000  # distinct values that lie densely, beyond which an inverse makes no difference
    FEWEST_TRIED = 1 << 22  # items in a share
    ITEMS_PER_TRIED_VALUE = 256
    FEWEST_WITH_COMMON = 2048  # items, to repay a second look at most of them


cdef inline double cells_between(int64_t least, int64_t greatest) noexcept nogil:
    return <double>(<uint64_t>greatest - <uint64_t>least) + 1


cdef inline Regime dense_regime(
    const Bounds* bounds, double distinct, Regime forced, const Shares* shares, int width, int wanted
) noexcept nogil:
    """COUNTING or BITMAP if the tables are small, or no larger than a copy of the input; otherwise ANY_REGIME."""
    cdef double cells = cells_between(bounds.low, bounds.high)
    cdef bint needs_counts = wanted & (INDEX | COUNTS)
    if forced and cells <= MOST_FORCED_CELLS:
        return COUNTING if needs_counts else forced
    cdef double small = min((32.0 if wanted & ~VALUES else 20.0) * shares.total, <double>L2_BYTES)
    cdef double budget = max(small, <double>shares.total * max(width, 2)) / shares.count
    cdef double most_counted = max(SMALL_RANGE, COUNTED_CELLS_PER_VALUE * distinct) if needs_counts else FEWEST_BITS
    if 4 * cells <= budget and cells <= most_counted:
        return COUNTING
    budget = max(<double>shares.total * max(width, 2) / shares.count, min(3.0 * shares.total, <double>SMALL_BITMAP))
    if not needs_counts and cells / 4 <= budget and cells <= BITS_PER_VALUE * distinct:
        return BITMAP
    return ANY_REGIME


cdef inline Bounds with_margin(Bounds bounds, const Order* order) noexcept:
    cdef double cells = cells_between(bounds.low, bounds.high)
    cdef uint64_t margin = 16 + <uint64_t>max(min(cells, SMALL_RANGE), min(cells / 64, 1e15))
    cdef int64_t low = <int64_t>(<uint64_t>bounds.low - min(margin, <uint64_t>bounds.low - <uint64_t>order.lowest))
    cdef int64_t high = <int64_t>(<uint64_t>bounds.high + min(margin, <uint64_t>order.highest - <uint64_t>bounds.high))
    return Bounds(min(bounds.least, low), low, high, max(bounds.greatest, high))


cdef int cut_off_strays(
    const Layout* source, const Order* order, const Bounds* sampled, Bounds* exact, int threads
) except -1:
    cdef uint64_t span = <uint64_t>sampled.high - <uint64_t>sampled.low
    if is_far(exact.least, sampled.low, span // 2):
        exact.low = find_neighbour(source, order, exact.least, False, threads) - 1
    if is_far(sampled.high, exact.greatest, span // 2):
        exact.high = find_neighbour(source, order, exact.greatest, True, threads) + 1
    return 0


cdef Groups try_dense(
    const Layout* source, const Order* order, const Look* look, Regime forced, int wanted, Shares shares, rank_t* _width
):
    """First in the sample's range with a margin, which saves a pass; then in the true range."""
    cdef Bounds bounds = plain_bounds(look.bounds.least, look.bounds.greatest)
    if not dense_regime(&bounds, look.distinct, forced, &shares, source.width, wanted):
        bounds = look.bounds
        if not dense_regime(&bounds, look.distinct, forced, &shares, source.width, wanted):
            return None
    cdef Regime regime
    cdef Groups groups
    cdef Range exact
    # A long tail is likely to escape that range, and clearing many cells twice costs more than the pass.
    cdef bint guessing = not look.growth or 8 * cells_between(bounds.low, bounds.high) < shares.total
    cdef bint expects_strays = not look.growth or has_strays(&bounds)
    bounds = with_margin(bounds, order)
    for _ in range(2 if guessing else 1):
        if not guessing:
            exact = find_range(source, order, shares.threads)
            bounds = plain_bounds(exact.least, exact.greatest)
            if expects_strays and not dense_regime(&bounds, look.distinct, forced, &shares, source.width, wanted):
                cut_off_strays(source, order, &look.bounds, &bounds, shares.threads)
        regime = dense_regime(&bounds, look.distinct, forced, &shares, source.width, wanted)
        if regime:
            groups = group_densely(source, order, bounds, regime == COUNTING, wanted, shares, _width)
            if groups is not None:
                return groups
        guessing = False
    return None


cdef inline Tracking tracking_for(int wanted) noexcept:
    return POSITIONS if wanted & INDEX else INVERSE_ONLY if wanted & INVERSE else RANKS_ONLY


cdef Groups try_hashing(
    const Layout* source, const Order* order, const Look* look, bint forced, int wanted, int threads, rank_t* _width
):
    cdef Shares shares = cut_shares(flat_size(source), 1.5, threads, 1)
    cdef double items = min(shares.size, shares.total), distinct = look.distinct / pow(shares.count, look.growth)
    if not look.growth:  # a short share misses many of the values
        distinct *= 1 - exp(-items * look.changing_share / distinct)
    cdef Tracking tracking = tracking_for(wanted)
    # Tables may take as much memory as a sort would.
    cdef double most = max(<double>L2_BYTES, shares.total * (source.width + 16.0 * (tracking != RANKS_ONLY)))
    most = MOST_HASHED if forced else min(most / (BYTES_PER_HASHED * shares.count), MOST_HASHED)
    cdef double nanoseconds = table_nanoseconds(items * look.changing_share, distinct)
    cdef double sorting = sort_nanoseconds(shares.total, source.width, tracking, threads)
    # The length of a tail is a guess, and a table that is begun may outgrow its limit by half before it gives up.
    if not forced and (distinct > (1.5 if look.growth else 1) * most or nanoseconds > sorting):
        if not look.growth or items < FEWEST_TRIED:
            return None
        # A sample cannot show that a tail ends, as a vocabulary's does. A small table finds that out cheaply.
        most = min(most, items / ITEMS_PER_TRIED_VALUE)
    # Once begun, a table goes on past the point at which it pays, as starting again would cost more.
    most = most if forced else min(most, max(2 * distinct, items / 6))
    return group_by_hashing(source, order, min(distinct, most), <Py_ssize_t>most, wanted, shares, _width)


cdef Groups group_by_sorting(const Layout* source, const Order* order, int wanted, int threads, rank_t* _width):
    cdef OwnedPairs sorted = sort_flat(source, order, tracking_for(wanted), threads, _width)
    return group_sorted(sorted, mark_sorted(sorted, threads), order, wanted)


cdef inline bint looks_in_order(const Look* look) noexcept:
    """Not if all items look alike, because counting reads those only once."""
    return look.ascending and look.bounds.least < look.bounds.greatest


cdef Groups group_if_in_order(const Layout* source, const Order* order, int wanted, int threads):
    cdef bint descended
    cdef Marks marks = mark_changes(source, order, threads, &descended)
    return None if descended else group_marked(source, order, marks, wanted)


cdef Groups find_groups(
    const Layout* source, const Order* order, int wanted, Regime forced, int threads, rank_t* _width,
    bint may_set_aside=True,
):
    cdef Py_ssize_t n = flat_size(source)
    if forced == SORTING or (not forced and n < FEWEST_LOOKED):
        return group_by_sorting(source, order, wanted, threads, _width)
    cdef Look look = look_at_items(source, order, threads, _width)
    cdef Groups groups = None
    if forced == IN_ORDER or (not forced and looks_in_order(&look) and source.width > 1):  # bytes are counted sooner
        groups = group_if_in_order(source, order, wanted, threads)
    may_set_aside &= not forced
    # Counting stumbles at each item that breaks a run of the common value, unless those come in runs too.
    cdef bint speckled = may_set_aside and n >= 4 * FEWEST_WITH_COMMON and look.common_share > 0.85
    speckled &= look.changing_share > max(0.01, 1 - look.common_share)
    if groups is None and forced in (ANY_REGIME, COUNTING, BITMAP) and not speckled:
        groups = try_dense(source, order, &look, forced, wanted, cut_shares(n, 1.0, threads, 1), _width)
    # A table that stays in the L1 cache takes a common value almost as fast as it can be set aside.
    may_set_aside &= look.common_share > (0.75 if look.distinct < 256 or n < FEWEST_WITH_COMMON else 0.25)
    # So does any table that is small beside the input, unless that value fills most of it.
    cdef bint hashes_first = not may_set_aside or (look.common_share < 0.5 and 32 * look.distinct < n)
    if groups is None and forced in (ANY_REGIME, HASHING) and hashes_first:
        groups = try_hashing(source, order, &look, forced, wanted, threads, _width)
    if groups is None and (forced == COMMON or may_set_aside):
        return group_around_common(source, order, <rank_t>look.commonest, wanted, threads)
    return group_by_sorting(source, order, wanted, threads, _width) if groups is None else groups


def unique(cnp.ndarray source not None, key, int wanted, _cells, str regime, Py_ssize_t threads):
    cdef Layout flat = flat_layout(source)
    cdef Order order = read_order(key)
    cdef Regime forced = REGIMES[regime]
    cdef int allowed = allowed_threads(threads)
    if flat.width == 1:
        return find_groups(&flat, &order, wanted, forced, allowed, <int8_t*>NULL).arrays(source.descr)
    if flat.width == 2:
        return find_groups(&flat, &order, wanted, forced, allowed, <int16_t*>NULL).arrays(source.descr)
    if flat.width == 4:
        return find_groups(&flat, &order, wanted, forced, allowed, <int32_t*>NULL).arrays(source.descr)
    return find_groups(&flat, &order, wanted, forced, allowed, <int64_t*>NULL).arrays(source.descr)


cdef Groups find_as_met(const Layout* source, const Order* order, int wanted, int threads, rank_t* _width):
    cdef Py_ssize_t n = flat_size(source)
    cdef Look look
    look.distinct, look.ascending = n, False
    if n >= BATCH // 4:
        look = look_at_items(source, order, threads, _width)
    if looks_in_order(&look) and (groups := group_if_in_order(source, order, wanted, threads)) is not None:
        return groups
    if n > MOST_AS_MET * (2 if wanted & INVERSE else 1):
        return None
    if n > MOST_AS_MET and look.distinct > MOST_COUNTABLE_AS_MET:
        if cells_between(look.bounds.low, look.bounds.high) < 4 * n:
            return None
    return group_by_hashing(source, order, look.distinct, n, wanted, cut_shares(n, 1.0, 1), _width, as_met=True)


def unique_as_met(cnp.ndarray source not None, key, int wanted, Py_ssize_t threads):
    cdef Layout flat = flat_layout(source)
    cdef Order order = read_order(key)
    cdef int allowed = allowed_threads(threads)
    cdef Groups groups = (
        find_as_met(&flat, &order, wanted, allowed, <int8_t*>NULL) if flat.width == 1
        else find_as_met(&flat, &order, wanted, allowed, <int16_t*>NULL) if flat.width == 2
        else find_as_met(&flat, &order, wanted, allowed, <int32_t*>NULL) if flat.width == 4
        else find_as_met(&flat, &order, wanted, allowed, <int64_t*>NULL)
    )
    return None if groups is None else groups.arrays(source.descr)


def judge_keys(cnp.ndarray sample not None, Py_ssize_t changes, Py_ssize_t n):
    cdef Py_ssize_t i, count = cnp.PyArray_NBYTES(sample) // 8
    cdef char* free
    _scratch = new_scratch(look_bytes(count, 8), &free)
    cdef int64_t* ranks = <int64_t*>carve(&free, count * 8)
    for i in range(count):
        ranks[i] = rank_of_key((<const uint64_t*>sample.data)[i], 8)
    cdef Look look = judge_sample(ranks, count, changes, n, free)
    return {
        "least": key_of_rank(look.bounds.least, 8), "greatest": key_of_rank(look.bounds.greatest, 8),
        "commonest": key_of_rank(look.commonest, 8), "distinct": look.distinct, "common_share": look.common_share,
        "changing_share": look.changing_share, "ascending": look.ascending, "unrepeated": look.unrepeated,
    }
