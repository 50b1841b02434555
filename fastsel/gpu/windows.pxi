# Plans and launches cuda/kernels/windows.cu, for values and counts of keys that lie densely.

# With fewer items, the sort has one level too.
FEWEST_WINDOWED = 4_000_000

cdef enum:
    WINDOW_WARPS = 32
    LEAST_WINDOW_SHIFT = 13  # a tile of cells for each warp
    CELLS_PER_ITEM = 8  # sparser windows take longer to expand than their items take to sort
    MARGIN = 5  # windows beyond the outermost draws
    WIDEST_BRIDGE = 64  # windows without a draw, between two that have one
    # A gap between draws holds about as many items as a draw stands for, and those are sorted.
    MOST_GAPS = GLANCE // 10
    CROWDED_DRAWS = 14  # a window with this many would keep one block busy long after the others
    MOST_VECTORS = 1 << 13  # of a part in 32 tiles, which is an eighth of them
    DENSITY_DRAWS = 64

cdef cnp.dtype UINT32 = np.dtype(np.uint32)

cdef struct Windows:
    Shares shares
    Address entries, splitters, schedule, cuts
    int64_t parts, tiles, tile_size, counter_shift, lowest_bits, most_vectors, rest_room
    Packing packing
    Address counters, rest, rest_counts
    int64_t rest_groups
    Address rest_before, values, counts

cdef struct Cover:  # of the draws by windows of 1 << shift keys
    int shift, parts, gaps
    uint32_t[2 * GLANCE + 1] splitters  # and after them the schedule


cdef inline void add_part(Cover* cover, int64_t window) noexcept:
    if window > 0 and not (window << cover.shift) >> 32:
        cover.splitters[min(cover.parts, <int>GLANCE)] = window << cover.shift
        cover.parts += 1


cdef bint cover_draws(Cover* cover, const uint64_t* draws, int count, int bridge, int most_parts) noexcept:
    """False if that takes too many parts."""
    cdef int64_t window, reached = <int64_t>(draws[0] >> cover.shift) - MARGIN
    cdef int i
    cover.parts, cover.gaps, cover.splitters[0] = 1, 0, 0
    for i in range(count + 1):
        window = (draws[min(i, count - 1)] >> cover.shift) + (MARGIN if i == count else 0)
        if window - reached > bridge and 0 < i < count:
            add_part(cover, reached)
            reached, cover.gaps = window, cover.gaps + 1
        while reached <= window:
            add_part(cover, reached)
            reached += 1
        if cover.parts > most_parts:
            return False
    return True


cdef int counter_shift_for(const uint64_t* draws, int count, int64_t n, double distinct) noexcept:
    """Counters of 1 << shift bits are unlikely to overflow where the draws lie closest."""
    cdef double repeats = n / (2 * distinct)
    cdef int i
    for i in range(count - DENSITY_DRAWS):
        repeats = max(repeats, <double>n * DENSITY_DRAWS / count / (draws[i + DENSITY_DRAWS] - draws[i] + 1))
    return min(5, max(2, bit_length(bit_length(<uint64_t>(repeats + 6 * sqrt(repeats))) - 1)))


cdef int widest_bridge(const uint64_t* draws, int count, int shift, int most_parts) noexcept:
    """With which a cover has few enough parts, or -1."""
    cdef int[WIDEST_BRIDGE + 3] steps  # between the windows of neighbouring draws, by their length
    cdef int i, bridge
    memset(steps, 0, sizeof(steps))
    for i in range(count - 1):
        steps[min(<uint64_t>WIDEST_BRIDGE + 2, (draws[i + 1] >> shift) - (draws[i] >> shift))] += 1
    cdef int parts = 2 * MARGIN + 2 + 2 * (count - 1 - steps[0]) - steps[1]  # a gap and its end are two
    for bridge in range(WIDEST_BRIDGE + 1):
        parts += max(0, bridge - 1) * steps[bridge + 1]
        if parts > most_parts:
            return bridge - 1
    return WIDEST_BRIDGE


cdef bint plan_windows(Cover* cover, const uint64_t* draws, int count, int most_shift, int most_parts) noexcept:
    """The narrowest windows that leave hardly a gap, or else the widest. False if those do not pay."""
    cdef int i
    for i in range(count - CROWDED_DRAWS):
        most_shift = min(most_shift, bit_length(draws[i + CROWDED_DRAWS] - draws[i]) - 1)
    cover.shift = max(<int>LEAST_WINDOW_SHIFT, most_shift)
    cdef int bridge = widest_bridge(draws, count, cover.shift, most_parts)
    if not cover_draws(cover, draws, count, max(0, bridge), most_parts):
        cover.parts = most_parts
        return False
    cdef Cover narrower = cover[0]
    while bridge == WIDEST_BRIDGE and narrower.gaps < 3:
        cover[0] = narrower
        narrower.shift -= 1
        if narrower.shift < LEAST_WINDOW_SHIFT or not cover_draws(&narrower, draws, count, bridge, most_parts):
            break
    return cover.gaps <= MOST_GAPS and cover.shift <= most_shift


cdef bint wanders(const uint64_t* drawn, uint64_t median, int count) noexcept:
    """Whether neighbours lie close, so that each window's items would crowd into few tiles."""
    cdef int i, crossings = 0
    for i in range(count - 1):
        crossings += (drawn[i] < median) != (drawn[i + 1] < median)
    return 5 * crossings < count


cdef int schedule_parts(Cover* cover, const uint64_t* draws, int count) except -1:
    """Gaps come first, and then the windows in which the draws lie closest."""
    cdef cnp.npy_intp parts = cover.parts
    cdef cnp.ndarray ranked = cnp.PyArray_EMPTY(1, &parts, cnp.NPY_INT64, False)
    cdef int64_t spread
    cdef int part, first, below = 0, nearest = min(<int>CROWDED_DRAWS, count - 1)
    for part in range(parts):
        while below < count and draws[below] < cover.splitters[part]:
            below += 1
        first = max(0, min(below - nearest // 2, count - 1 - nearest))
        spread = draws[first + nearest] - draws[first]
        if part + 1 == parts or (cover.splitters[part + 1] - cover.splitters[part] - 1) >> cover.shift:
            spread = 0
        (<int64_t*>ranked.data)[part] = spread << 16 | part
    ranked.sort()
    for part in range(parts):
        cover.splitters[parts + part] = (<int64_t*>ranked.data)[part] & 0xFFFF
    return 0


cdef Groups group_by_windows(
    Queue queue, DeviceArray source, const Entries* made, int wanted, cnp.ndarray glance, double distinct, bint forced
):
    """For 32-bit entries, and the keys drawn by a look. None if they do not lie densely, or evenly enough."""
    cdef int64_t n = source.size, capacity
    cdef cnp.ndarray offsets = cnp.PyArray_Copy(glance)
    cdef uint64_t* draws = <uint64_t*>offsets.data
    cdef int i, count = len(glance)
    for i in range(count):
        draws[i] = <uint32_t>(draws[i] - (made.packing.base >> key_padding(made.width)))
    offsets.sort()
    cutter, capacity = sort_variant(queue, 4, made.width)
    variant = variants.windows_module(made.width, queue.card.shared_bytes)
    cdef int most_parts = min(MOST_FAN, cutter.threads), bits_shift = bit_length(8 * variant.shared_bytes) - 1
    cdef int most_shift = bits_shift - (counter_shift_for(draws, count, n, distinct) if wanted & COUNTS else 0)
    if not forced:
        most_shift = min(most_shift, bit_length(CELLS_PER_ITEM * n // most_parts) - 1)
        median = draws[count // 2] + (made.packing.base >> key_padding(made.width))
        if most_shift < LEAST_WINDOW_SHIFT or wanders(<const uint64_t*>glance.data, median, count):
            return None
    cdef Cover cover
    if not plan_windows(&cover, draws, count, most_shift, most_parts) and not forced:
        return None
    schedule_parts(&cover, draws, count)

    cdef Windows job
    memset(&job, 0, sizeof(Windows))
    job.parts, job.tiles, job.tile_size, job.packing = cover.parts, ceil_div(n, capacity), capacity, made.packing
    job.counter_shift = min(5, bits_shift - cover.shift) if wanted & COUNTS else 0
    job.lowest_bits = 0xFFFFFFFFLL // ((<int64_t>1 << (1 << job.counter_shift)) - 1)
    job.most_vectors, job.rest_room = n if forced else MOST_VECTORS, n if forced else n // 4
    cdef DeviceArray splitters = queue.allocate(8 * job.parts), entries = queue.allocate(4 * n + 16)
    queue.copy(splitters.pointer, <Address>cover.splitters, splitters.size)
    cdef Sort cutting = item_sort_job(source, made)
    cutting.sample, cutting.parts, cutting.oversampling = splitters.pointer, job.parts, 1
    _cuts = cut_into_parts(queue, &cutting, cutter, capacity, [job.parts], entries.pointer)
    cdef DeviceArray sums = queue.allocate(8 * (job.parts * (WINDOW_WARPS + 2) + 1))
    cdef DeviceArray counters = queue.allocate(job.parts << (cover.shift + job.counter_shift - 3))
    cdef DeviceArray rest = queue.scratch((job.rest_room,), UINT32)
    job.shares = Shares(queue.mailbox().report, sums.pointer, job.parts << cover.shift, 1 << cover.shift - 5)
    job.entries, job.splitters, job.cuts = entries.pointer, splitters.pointer, cutting.cuts
    job.schedule, job.counters, job.rest = job.splitters + 4 * job.parts, counters.pointer, rest.pointer
    job.rest_before = sums.pointer + sums.size - 8 * job.parts
    cdef const uint64_t* report = queue.ask(variant, "count_windows", job.parts, &job, 4)
    entries = None
    if report[3]:
        return None
    return expand_windows(queue, &job, variant, report[1], rest[:report[2]], wanted, source.dtype)


cdef Groups expand_windows(
    Queue queue, Windows* job, variant, int64_t met, DeviceArray rest, int wanted, cnp.dtype dtype
):
    cdef Key key = ascending_key(rest)
    cdef Groups others
    if rest.size:
        others = group_by_sorting(queue, rest, &key, whole_keys(&key), wanted | VALUES, False)
        job.rest, job.rest_groups = others.values.pointer, others.values.size
        job.rest_counts = address_of(others.counts)
    cdef Groups groups = allocate_groups(queue, wanted, met + job.rest_groups, 0, dtype)
    job.values, job.counts = address_of(groups.values), address_of(groups.counts)
    if rest.size:
        queue.launch(variant, "merge_rest", queue.blocks_for(job.rest_groups, 4 * variant.threads), job, 0)
    queue.launch(variant, "expand_windows", job.parts, job)
    return groups
