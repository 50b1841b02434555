# From a layout and k to an algorithm, and to the way its work is shared out.

cdef enum Algorithm:
    AUTO, BEST, HEAP, SELECT, SORT, COLUMNS

ALGORITHMS = {"auto": AUTO, "best": BEST, "heap": HEAP, "select": SELECT, "sort": SORT, "columns": COLUMNS}

cdef struct Plan:
    Algorithm algorithm
    int threads
    bint staged  # chunks are gathered into scratch: the row is strided, or has a mask
    bint filters  # otherwise a selection has no limit to begin with, and room for the whole row
    bint row_by_row  # all threads share each row and the sort of its result
    bint best_in_place  # k = 1, where the rows lie
    bint outer_first  # the next tile is that of the next outer number, whose items or results lie closer
    Py_ssize_t transposed_length  # of short rows, which are turned into columns a tile at a time; otherwise zero
    Py_ssize_t tile  # neighbouring rows that are read together
    Py_ssize_t segments  # stretches of a row that go to different tasks
    Py_ssize_t chunk, capacity, lanes, block

cdef enum:
    # Insertion costs k steps for each change, against a transposition and a selection.
    MOST_K_IN_COLUMNS = 32
    MOST_STEPS_FOR_A_LANE = 400  # the length times a k of up to twice that
    SHORT_ROW_BYTES = 320  # up to here, a selection's fixed cost outweighs gathering the rows into lanes
    # Below this length over k, most blocks hold a survivor and their minima save nothing.
    BLOCK_RATIO = 128
    MOST_BLOCK = 512
    # Revisited blocks of a chunk are then still in cache.
    CHUNK_BYTES = 1 << 19
    STAGED_BYTES = 1 << 17
    MOST_SCATTERED_ROWS = 128  # the lines of their results stay in cache until the next tiles have filled them
    COLUMN_STATE_BYTES = 1 << 16
    # From here on the sort of one row's result is worth sharing: when threads would idle, and always.
    SHARED_SORT_K = 1 << 13
    PARTITIONED_SORT_K = 1 << 17


cdef inline bint has_adjacent_rows(const Layout* source) noexcept nogil:
    return source.inner > 1 and llabs(source.inner_stride) < llabs(source.stride)


cdef inline bint is_denser_across(const Layout* layout) noexcept nogil:
    return layout.outer > 1 and llabs(layout.outer_stride) < llabs(layout.inner_stride)


cdef inline bint tiles_across_outer(const Dim* outer, const Dim* inner, Py_ssize_t n, Py_ssize_t stride) noexcept:
    """For short rows that lie in groups too small to fill a tile, and for single items, which are only copied."""
    if n == 1 and outer.size >= 16 and llabs(outer.strides[2]) < llabs(inner.strides[2]):
        return True
    cdef bint adjacent = llabs(inner.strides[0]) < llabs(stride)
    return 8 * n <= SHORT_ROW_BYTES and 2 * inner.size < outer.size and inner.size < (8 if adjacent else 32)


cdef inline bint insertion_pays(const Layout* source, Py_ssize_t k, bint masked) noexcept nogil:
    """For adjacent rows in random order: the cycles that a vector of them takes, against transposing and selecting."""
    cdef Py_ssize_t n = source.length, lanes = VEC_BYTES // max(source.width, 4), rows = min(source.inner, lanes)
    cdef double insertions = min(<double>n, k * lanes * (4 + 0.7 * bit_length(n // (4 * k * lanes))))
    cdef bint grouped = source.inner_stride == source.width and not masked
    cdef double single_lines = min(n, 2 * LINE_GROUP * k * lanes if grouped else n) - min(n, 4 * k * lanes) * 0.75
    single_lines *= 4 if grouped else 5 + 5 * masked + 20.0 * rows / source.inner
    # Up to four rows are gathered by shuffles.
    cdef double selecting = n * (0.2 + 0.3 * source.width) * (0.4 if source.inner <= 4 else 1) + 35 * k + 200
    cdef double exchanging = 1.7 if source.width < 8 else 3.2 if VEC_BYTES == 64 else 2.0
    return insertions * (8 + k * exchanging) + single_lines + 1.8 * n * grouped < rows * selecting


cdef inline Algorithm choose_algorithm(const Layout* source, Py_ssize_t k, bint masked) noexcept nogil:
    cdef Py_ssize_t n = source.length, lanes = VEC_BYTES // max(source.width, 4)
    cdef bint in_columns = n < (1 << 30) and source.inner >= max(2, lanes // 4)
    in_columns &= k <= MOST_K_IN_COLUMNS * (2 if lanes >= 8 and n <= MOST_STEPS_FOR_A_LANE * lanes // k else 1)
    if n == 1 and not masked:
        return BEST
    if in_columns and has_adjacent_rows(source) and insertion_pays(source, k, masked):
        return COLUMNS
    cdef Py_ssize_t shortest_best = max(16, VEC_BYTES // source.width) if source.stride == source.width else WORD
    if lanes <= 4 and source.stride == source.width == 8:  # so few lanes do not repay a transposition
        shortest_best = 2
    if k == 1 and not masked and n >= shortest_best:
        return BEST
    cdef int quarters = 9 if VEC_BYTES == 64 and source.inner >= 2 * lanes else 6
    cdef Py_ssize_t short_bytes = SHORT_ROW_BYTES * (quarters + 3 * masked) // 4
    if in_columns and source.inner >= lanes // 2 and n * max(source.width, 4) <= short_bytes:
        return COLUMNS
    if k == 1 and not masked:
        return BEST
    if n <= MOST_IN_NETWORK:
        return SORT if n <= 16 or n < 4 * k else SELECT
    # A selection pays here too if what it leaves fits a sorting network.
    return SORT if n < 2 * k and k + k // 16 > MOST_IN_NETWORK else SELECT


cdef inline void plan_folding(Plan* plan, Py_ssize_t n, Py_ssize_t k, int width) noexcept nogil:
    cdef Py_ssize_t step = VEC_BYTES // width
    # Four lanes for each result let about 1.15 k items pass; two, about 1.4 k.
    plan.lanes = round_up(min(n // 2, (2 if k <= 16 else 4) * k), step)
    if min(plan.lanes, n - n % step) < k + k // 4:
        plan.lanes = 0
    elif n >= BLOCK_RATIO * k and n >= 16 * WORD:
        plan.block = clamp(1 << bit_length(n // (32 * k)) >> 1, max(<Py_ssize_t>WORD, 4 * step), MOST_BLOCK)
        if n // plan.block * step < plan.lanes:
            plan.block = 0


cdef inline double row_nanoseconds(const Plan* plan, Py_ssize_t n, Py_ssize_t k, int width) noexcept nogil:
    cdef double reading = n * (0.5 if plan.staged else 0.025 * width)
    if plan.algorithm == SELECT:  # the first items are read twice, and some ten candidates are sorted for any k
        reading += min(n, 16 * WORD) * 0.07 * width + 50
    return reading + (10.0 * k + 20 if n > 1 else 1)


cdef Plan plan_top_k(
    const Layout* source, Py_ssize_t k, bint masked, Algorithm algorithm, int threads, bint shares_sorts=True,
    bint outer_first=False,
) noexcept nogil:
    cdef Py_ssize_t n = source.length, rows = source.outer * source.inner, line_rows = CACHE_LINE // source.width
    cdef Plan plan
    memset(&plan, 0, sizeof(Plan))
    plan.algorithm = choose_algorithm(source, k, masked) if algorithm == AUTO else algorithm
    # Only scan_for_best reads several rows of a tile in place.
    cdef bint in_place = source.stride == source.width or (n == 1 and plan.algorithm == BEST)
    plan.staged = plan.algorithm != COLUMNS and (masked or not in_place)
    plan.best_in_place, plan.outer_first = plan.algorithm == BEST and not plan.staged, outer_first
    plan.threads = threads = useful_threads(rows * row_nanoseconds(&plan, n, k, source.width), threads)
    plan.row_by_row = shares_sorts and plan.algorithm in (SELECT, SORT) and (
        (n if plan.algorithm == SORT else k) >= (SHARED_SORT_K if rows < threads else PARTITIONED_SORT_K)
    )

    plan.tile = plan.segments = 1
    if plan.algorithm == COLUMNS and has_adjacent_rows(source):
        # Long stretches of each line keep the hardware prefetcher going.
        plan.tile = min(COLUMN_STATE_BYTES // (2 * k * max(source.width, 4)), ceil_div(rows, threads))
        plan.tile = round_up(clamp(plan.tile, 4 * line_rows, 1024), line_rows)
    elif plan.algorithm == COLUMNS:
        plan.tile = clamp(round_up(1024 // n, 32), 32, 256)
        plan.transposed_length = n if n * source.width <= 3 * SHORT_ROW_BYTES else 0
    elif plan.best_in_place:
        plan.tile = 4096 // n if n <= 1024 else 1  # longer rows may be cut into segments
    elif has_adjacent_rows(source) and not plan.row_by_row:
        plan.tile = line_rows if k * line_rows < n else clamp(rows // threads, 1, line_rows)
    plan.tile = min(plan.tile, source.inner, MOST_SCATTERED_ROWS if outer_first else source.inner)

    cdef Py_ssize_t tiles = 1 if plan.row_by_row else source.outer * ceil_div(source.inner, plan.tile)
    if plan.row_by_row:
        plan.segments = clamp(n // BUCKET_ITEMS, 1, threads)
    elif threads > 1 and tiles < 4 * threads and tiles % threads and plan.algorithm != SORT:
        # Each segment hands k items to the merge, which must stay small beside reading it.
        plan.segments = clamp(n // (64 * k + 1024), 1, threads)
        # More than one for each thread, so that a slow core holds up less.
        plan.segments *= clamp(n // (threads * (4096 * k + (1 << 20))), 1, 4)
    n = ceil_div(n, plan.segments)

    plan.capacity = n if plan.algorithm == SORT or n <= 3 * k else min(n, 2 * k + 256)
    if plan.algorithm == SELECT and not plan.row_by_row:
        plan_folding(&plan, n, k, source.width)
    plan.filters = plan.algorithm == SELECT and (plan.lanes or plan.row_by_row or plan.capacity < n)
    plan.chunk = (STAGED_BYTES // plan.tile if plan.staged else CHUNK_BYTES) // source.width
    # The limit is revised after each chunk, at a cost that grows with the lanes.
    plan.chunk = max(plan.chunk, (4 if plan.staged else 64) * plan.lanes)
    plan.chunk = min(n, round_up(plan.chunk, MOST_BLOCK))
    return plan
