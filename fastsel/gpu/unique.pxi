# Chooses a regime for unique from a look at the data. A regime that finds the look was wrong gives
# up, and the next one takes over; the sort always finishes.

# A sort of fewer bytes than this takes no longer than a look and a table.
FEWEST_LOOKED_BYTES = 6 << 20

cdef enum:
    # A glance settles few values. Telling many apart takes a look in which some draws are equal: the more
    # the longer the input, as a table of the wrong size then costs more.
    GLANCE = 512
    FEWEST_PAIRS = 8
    MOST_PAIRS = 48
    ITEMS_PER_PAIR = 1 << 20
    # A table pays while each value comes up this often, and while most of it stays in the L2 cache.
    FEWEST_REPEATS = 20
    MOST_HASHED = 1_800_000
    SLOTS_PER_VALUE = 2
    # Collisions cost a whole warp another round, so tables are sparse while that takes little memory.
    SPARSE_SLOTS = 1 << 18
    SPARSENESS = 16
    BITS_PER_ITEM = 8  # bitmaps up to this sparse are expanded faster than their input is sorted
    MOST_FORCED_CELLS = 1 << 20


cdef Groups group_by_sorting(
    Queue queue, DeviceArray source, const Key* key, Entries made, int wanted, bint unrepeated
):
    if fits_one_block(queue, source.size, &made):
        return group_few(queue, source, &made, wanted)
    if wanted != VALUES or not unrepeated or source.itemsize != made.entry_bytes:
        return sort_and_mark(queue, source, &made).expand(queue, wanted, source.dtype)
    # The sorted items are likely to be the result as they stand.
    cdef Groups groups = allocate_groups(queue, wanted, source.size, 0, source.dtype)
    made = whole_keys(key)
    cdef Marks marks = sort_and_mark(queue, source, &made, groups.values)
    return groups if marks.total == source.size else marks.expand(queue, wanted, source.dtype)


cdef inline double most_hashed(int64_t n) noexcept:
    return min(<int64_t>MOST_HASHED, n // FEWEST_REPEATS)


cdef Groups try_tables(Queue queue, DeviceArray source, const Key* key, int wanted, const Look* look, str regime):
    cdef double most = most_hashed(source.size) if regime == "auto" else MOST_HASHED
    cdef double slots, cells = <double>(look.greatest - look.least) + 1, distinct = look.distinct
    cdef uint64_t margin
    cdef Groups groups = None
    if regime == "counting" or (regime == "auto" and cells <= min(2 * most, max(<double>CACHED_SLOTS, 4 * distinct))):
        cells = min(cells, 2 * most, 4.0 * source.size)
        slots = max(<double>CACHED_SLOTS, cells + cells / 16)
        margin = min(look.least, <uint64_t>((slots - cells) / 2))
        groups = group_by_hashing(queue, source, key, wanted, slots, True, look.least - margin)
    while groups is None and regime in ("auto", "hashing") and distinct <= most:
        slots = max(SLOTS_PER_VALUE * distinct, min(<double>SPARSE_SLOTS, SPARSENESS * distinct))
        groups = group_by_hashing(queue, source, key, wanted, slots, False, 0)
        distinct = 8 * max(slots, <double>CACHED_SLOTS)
    return groups


cdef Groups find_groups(Queue queue, DeviceArray source, given_key, int wanted, uint64_t cells, str regime):
    cdef Key key = read_key(given_key)
    cdef int64_t n = source.size
    cdef bint auto = regime == "auto"
    cdef int index_bits = bit_length(n) if wanted & (INDEX | INVERSE) else 0
    cdef uint64_t least = key.shift if cells else 0, span = cells - 1 if cells else key.highest
    cdef Entries made = entries_in_range(&key, least, span, index_bits)
    cdef bint small = auto and n * made.entry_bytes < FEWEST_LOOKED_BYTES
    if small and key.width <= 2 and not fits_one_block(queue, n, &made):  # their whole range needs no look
        if not wanted & (INDEX | COUNTS):
            return group_by_bitmap(queue, source, &key, wanted, 0, key.highest + 1)
        if key.width == 1:
            return group_by_hashing(queue, source, &key, wanted, CACHED_SLOTS, True, 0)
    if regime == "sorting" or small:
        return group_by_sorting(queue, source, &key, made, wanted, False)

    cdef uint64_t most_cells = min(BITS_PER_ITEM * n, <int64_t>1 << 31) if auto else MOST_FORCED_CELLS
    if wanted & (INDEX | COUNTS):
        most_cells = 0
    if auto and SPARSE_SLOTS < cells <= most_cells:
        return group_by_bitmap(queue, source, &key, wanted, least, cells)
    cdef int64_t pairs = min(max(n // ITEMS_PER_PAIR, <int64_t>FEWEST_PAIRS), <int64_t>MOST_PAIRS)
    cdef int64_t draws = max(<int64_t>GLANCE, <int64_t>sqrt(2 * pairs * most_hashed(n)))
    cdef Look look = look_at(queue, source, &key, GLANCE if draws > 4 * GLANCE else draws)
    if draws > 4 * GLANCE and look.distinct > 16 * GLANCE and not look.ascending:
        look = look_at(queue, source, &key, draws)
    cdef Marks marks
    if regime == "in order" or (auto and look.ascending and look.least < look.greatest):
        marks = mark_items(queue, source, &key)
        if not marks.descended:
            return marks.expand(queue, wanted, source.dtype)
    cdef uint64_t seen_span = look.greatest - look.least
    # A bitmap needs the exact range, which costs a pass, so a table goes first where it is small.
    if not (auto and seen_span < most_cells and look.distinct > SPARSE_SLOTS):
        groups = try_tables(queue, source, &key, wanted, &look, regime)
        if groups is not None:
            return groups
    cdef bint narrower = entries_in_range(&key, 0, seen_span, index_bits).entry_bytes < made.entry_bytes
    if not cells and (seen_span < most_cells or narrower):
        least, greatest, _ = column_ranges(queue, source[:, None], given_key, 0)[0]
        span = greatest - least
    if span < most_cells:
        return group_by_bitmap(queue, source, &key, wanted, least, span + 1)
    return group_by_sorting(
        queue, source, &key, entries_in_range(&key, least, span, index_bits), wanted, look.unrepeated
    )


def unique(Queue queue, DeviceArray source, key, int wanted, uint64_t cells, str regime, _threads):
    return find_groups(queue, source, key, wanted, cells, regime).arrays()
