# Chooses a regime for unique from a look at the data. A regime that finds the look was wrong gives
# up, and the next one takes over; the sort always finishes.

# A sort of fewer bytes than this takes no longer than a look and a table.
FEWEST_LOOKED_BYTES = 6 << 20
# With fewer items, each block has more offsets than items to count.
FEWEST_SLICED = 2_000_000
# Up to here, counting all of a known range costs less than a look that might narrow it.
MOST_COUNTED_UNSEEN = 6_000_000

cdef enum:
    # A table pays while each value comes up this often, and while most of it stays in the L2 cache. Counts
    # halve what it can take; positions, which slow the sort more, double it.
    FEWEST_REPEATS = 32
    MOST_HASHED = 1_800_000
    SLOTS_PER_VALUE = 2
    # Collisions cost a whole warp another round, so tables are sparse while that takes little memory.
    SPARSE_SLOTS = 1 << 18
    SPARSENESS = 16
    BITS_PER_ITEM = 8  # bitmaps up to this sparse are expanded faster than their input is sorted
    BITS_PER_VALUE = 64  # and than a table is filled
    MOST_SLICES = 4  # each reads the whole input
    MOST_FORCED_CELLS = 1 << 20
    FEWEST_UNCROWDED = 24_000_000  # floats, for which windows then gain more than setting a value aside costs
cdef double COMMON_SHARE = 0.35  # from here on, setting a value aside costs less than sorting it
cdef double CROWDING_SHARE = 0.03  # and from here on, it rules out windows


cdef inline double most_hashed(int64_t n, int wanted) noexcept:
    if wanted & (INDEX | INVERSE):
        return min(<int64_t>MOST_HASHED, 2 * n // FEWEST_REPEATS)
    return min(<int64_t>MOST_HASHED, n // FEWEST_REPEATS) // (2 if wanted & COUNTS else 1)


cdef Groups try_tables(Queue queue, DeviceArray source, const Key* key, int wanted, const Look* look, str regime):
    cdef double most = most_hashed(source.size, wanted) if regime == "auto" else MOST_HASHED
    cdef double slots, cells = <double>(look.greatest - look.least) + 1, distinct = look.distinct
    cdef Groups groups = None
    cdef double room = most_lines(queue, key, wanted)
    cdef bint sliced = wanted & (INDEX | COUNTS) != 0 and source.size >= FEWEST_SLICED and cells <= MOST_SLICES * room
    sliced &= regime == "counting" or distinct > CACHED_SLOTS // 2  # the cache of slots takes fewer
    cdef bint dense = cells <= min(2 * most, max(<double>CACHED_SLOTS, 4 * distinct))
    if regime == "counting" or (regime == "auto" and (dense or sliced)):
        cells = cells if sliced else min(cells, 2 * most, 4.0 * source.size)
        slots = max(<double>CACHED_SLOTS, cells + cells / 16)
        if sliced and slots > CACHED_SLOTS:  # outliers cost more there, and a wider margin little
            slots = min(1.5 * slots, room * (1 << bit_length(<int64_t>((cells - 1) / room))))
        groups = group_by_hashing(
            queue, source, key, wanted, source.size // (GLANCE // 2) if slots > CACHED_SLOTS else 0, <int64_t>slots,
            look.least - min(look.least, <uint64_t>((slots - cells) / 2)), sliced or slots == CACHED_SLOTS,
        )
    while groups is None and regime in ("auto", "hashing") and distinct <= most:
        slots = max(SLOTS_PER_VALUE * distinct, min(<double>SPARSE_SLOTS, SPARSENESS * distinct))
        groups = group_by_hashing(queue, source, key, wanted, slots)
        distinct = 8 * max(slots, <double>CACHED_SLOTS)
    return groups


cdef inline bint setting_aside_pays(const Look* look, const Key* key, int64_t n, int wanted) noexcept:
    if key.width <= 2 or look.ascending:  # all such narrow keys can be counted
        return False
    if look.common_share > COMMON_SHARE:
        return look.distinct > CACHED_SLOTS
    cdef bint wants_windows = key.floating and key.width == 4 and not wanted & (INDEX | INVERSE)
    wants_windows &= n >= FEWEST_UNCROWDED and look.distinct > most_hashed(n, wanted)
    return wants_windows and look.common_share > CROWDING_SHARE


cdef Groups group_around_common(
    Queue queue, DeviceArray source, given_key, int wanted, uint64_t cells, uint64_t common
):
    """Groups only the other items, along with a few that have the `common` key."""
    cdef Key key = read_key(given_key)
    cdef Marks marks = item_marks(queue, source, &key)
    cdef Runs* job = &marks.job
    job.uncommon, job.common = True, common << key_padding(key.width)
    cdef Groups kept = marks.count(queue).expand(queue, VALUES | (wanted & INDEX), source.dtype)
    cdef Groups groups = find_groups(queue, kept.values, given_key, wanted | VALUES, cells, "auto", False)
    cdef DeviceArray common_group = queue.allocate(8), marked_groups = groups.inverse
    if wanted & INDEX:
        take(queue, kept.index, groups.index, groups.index, None, 0)
    if wanted & (INVERSE | COUNTS):
        job.out, job.common_group = groups.outputs(), common_group.pointer
        job.groups, job.unmarked = groups.values.size, source.size - marks.total
        queue.fill_zeros(job.common_group, 8)
        queue.launch(marks.variant, "restore_common", ceil_div(job.groups, marks.variant.threads), job)
    if wanted & INVERSE:
        job.marked_groups = marked_groups.pointer
        groups.inverse = marks.expand(queue, INVERSE, source.dtype).inverse
    if not wanted & VALUES:
        groups.values = None
    return groups


cdef (uint64_t, uint64_t) exact_range(Queue queue, DeviceArray source, given_key) except *:
    """The least key, and how far the greatest lies above it."""
    least, greatest, _ = column_ranges(queue, source[:, None], given_key, 0)[0]
    return least, greatest - least


cdef Groups find_groups(
    Queue queue, DeviceArray source, given_key, int wanted, uint64_t cells, str regime, bint may_set_aside=True
):
    cdef Key key = read_key(given_key)
    cdef int64_t n = source.size
    cdef bint auto = regime == "auto", indexed = wanted & (INDEX | INVERSE) != 0
    cdef uint64_t least = key.shift if cells else 0, span = cells - 1 if cells else key.highest
    cdef Entries made = entries_in_range(&key, least, span, n, indexed)
    cdef bint small = auto and n * made.entry_bytes < FEWEST_LOOKED_BYTES
    cdef uint64_t most_cells = min(BITS_PER_ITEM * n, <int64_t>1 << 31) if auto else MOST_FORCED_CELLS
    most_cells = 0 if wanted & (INDEX | COUNTS) else max(most_cells, <uint64_t>SMALL_BITMAP)
    if auto and not fits_one_block(queue, n, &made):  # a range that is known needs no look
        if span < (min(most_cells, <uint64_t>SMALL_BITMAP) if small else most_cells) and (cells or key.width <= 2):
            return group_by_bitmap(queue, source, &key, wanted, least, span + 1)
        if span < <uint64_t>(2 * most_lines(queue, &key, 0) if n < MOST_COUNTED_UNSEEN else CACHED_SLOTS):
            if (groups := group_by_hashing(queue, source, &key, wanted, 0, span + 1, least, True)) is not None:
                return groups
    if regime == "sorting" or small:
        return group_by_sorting(queue, source, &key, made, wanted, False)

    cdef Look look
    cdef cnp.ndarray glance = look_at(queue, source, &key, most_hashed(n, wanted), &look)
    if regime == "common" or (auto and may_set_aside and setting_aside_pays(&look, &key, n, wanted)):
        return group_around_common(queue, source, given_key, wanted, cells, look.commonest)
    cdef Marks marks
    if regime == "in order" or (auto and look.ascending and look.least < look.greatest):
        marks = run_marks(queue, source, &key).count(queue)
        if not marks.descended:
            return marks.expand(queue, wanted, source.dtype)
    cdef uint64_t seen_span = look.greatest - look.least
    # A bitmap needs the exact range, which costs a pass, so a table goes first where it is small.
    cdef bint dense = seen_span < most_cells and seen_span < BITS_PER_VALUE * look.distinct
    if not (auto and dense and look.distinct > SPARSE_SLOTS):
        groups = try_tables(queue, source, &key, wanted, &look, regime)
        if groups is not None:
            return groups
    cdef bint narrower = entries_in_range(&key, 0, seen_span, n, indexed).entry_bytes < made.entry_bytes
    if not cells and narrower:
        least, span = exact_range(queue, source, given_key)
        made = entries_in_range(&key, least, span, n, indexed)
    if made.entry_bytes == 4 and (regime == "windows" or (auto and n >= FEWEST_WINDOWED and not look.ascending)):
        groups = group_by_windows(queue, source, &made, wanted, glance, look.distinct, not auto)
        if groups is not None:
            return groups
    if not cells and not narrower and seen_span < most_cells:
        least, span = exact_range(queue, source, given_key)
    if span < most_cells:
        return group_by_bitmap(queue, source, &key, wanted, least, span + 1)
    # So many narrower keys nearly always have a few repeats that no draw met.
    return group_by_sorting(queue, source, &key, made, wanted, look.unrepeated and key.width == 8)


def unique(Queue queue, DeviceArray source, key, int wanted, uint64_t cells, str regime, _threads):
    return find_groups(queue, source, key, wanted, cells, regime).arrays()


def unique_as_met(Queue queue, DeviceArray source, given_key, int wanted, _threads):
    cdef Key key = read_key(given_key)
    cdef Entries made = entries_in_range(&key, 0, key.highest, source.size, True)
    return group_few(queue, source, &made, wanted, True).arrays() if fits_one_block(queue, source.size, &made) else None
