# Runs a top-k plan: allocates what it needs and starts its parallel stages.

cdef enum:
    TASKS_PER_THREAD = 16  # lets a thread that was held up fall behind without holding the rest
    WRITE_SHARE = 1 << 15
    DIRECT_SPLIT = 4  # below this length over k, reading a row twice costs less than collecting candidates

cdef struct SortedRow:
    const TopK* job
    Pairs pairs
    Py_ssize_t found


cdef inline void count_tiles(TopK* job) noexcept nogil:
    job.tiles_across = ceil_div(job.source.inner, job.plan.tile)
    job.tiles = job.source.outer * job.tiles_across
    job.tasks_per_segment = 1 if job.plan.threads == 1 else min(job.tiles, job.plan.threads * TASKS_PER_THREAD)


cdef int scan_all(TopK* job, rank_t* _width) except -1:
    cdef Workspace unused
    count_tiles(job)
    return parallel_for(
        <Task>scan_tiles[rank_t], job, job.tasks_per_segment * job.plan.segments, job.plan.threads,
        carve_workspace(job, NULL, &unused),
    )


cdef allocate_partials(TopK* job, Py_ssize_t rows):
    cdef Py_ssize_t parts = rows * job.plan.segments
    cdef char* free = NULL
    job.partial_slots = job.k + WORD if job.plan.algorithm == COLUMNS else job.plan.capacity + FILTER_SLACK
    for measuring in (True, False):
        job.partial = carve_pairs(&free, parts * job.partial_slots, job.source.width)
        job.partial_counts = <int64_t*>carve(&free, parts * sizeof(int64_t))
        if measuring:
            storage = new_scratch(<Py_ssize_t>free + CACHE_LINE, &free)
            free = line_aligned(free)
    return storage


cdef int guess_limit(TopK* job, rank_t* _width) except -1:
    """From a sample: a rank that k items of the row reach, and room for those in any segment.

    Each guess fails with odds of about 1 in 30,000.
    """
    cdef Py_ssize_t n = job.source.length, samples = clamp(n // 32, 1, MOST_SAMPLES)
    cdef Py_ssize_t wanted = <Py_ssize_t>most_likely(<double>job.k * samples / n)
    if wanted >= samples:
        return 0
    cdef rank_t* ranks
    _sample = new_scratch(samples * sizeof(rank_t) + VEC_BYTES, &ranks)
    cdef Layout items = column_layout(&job.source, 0), mask = column_layout(&job.mask, 0)
    cdef Piece row = piece_of_items(&items)
    draw_ranks(&row, n, &job.order, &mask if mask.data else <Layout*>NULL, samples, ranks, job.plan.threads)
    pad_ranks(ranks, samples)
    cdef rank_t limit = kth_bound(ranks, samples, wanted, wanted >> 7)
    cdef Py_ssize_t i, segment, passing, most = 0, segments = job.plan.segments
    for segment in range(segments):
        passing = 0
        for i in range(segment * samples // segments, (segment + 1) * samples // segments):
            passing += ranks[i] <= limit
        most = max(most, passing)
    cdef Py_ssize_t room = <Py_ssize_t>(most_likely(most + 4) * n / samples)
    job.first_limit, job.plan.capacity = limit, min(job.plan.capacity, room if room < job.k else n)
    return 0


cdef Pieces collect_candidates(TopK* job, bint guessing, rank_t* _width):
    """None if the guess was wrong."""
    cdef Py_ssize_t segment, count, total = 0
    if guessing:
        guess_limit(job, _width)
    partials = allocate_partials(job, 1)
    scan_all(job, _width)
    for segment in range(job.plan.segments):
        total += job.partial_counts[segment]
        if guessing and job.partial_counts[segment] > job.plan.capacity:
            return None
    if total < job.k and job.first_limit < job.order.highest:
        return None
    # If the row is in order, one segment holds them all.
    cdef Py_ssize_t parts = pieces_for(total, job.plan.threads)
    cdef Pieces pieces = Pieces(job.plan.segments + parts)
    pieces.owner = partials
    for segment in range(job.plan.segments):
        count = job.partial_counts[segment]
        pieces.add(
            piece_of_pairs(partial_pairs(job, segment), count, sizeof(rank_t)),
            max(1, (count * parts + total // 2) // max(total, 1)),
        )
    return pieces


cdef void write_sorted_share(const SortedRow* row, Py_ssize_t task, rank_t* _scratch) noexcept nogil:
    write_result(
        row.job, 0, 0, row.pairs, row.found, task * WRITE_SHARE, min(row.job.k, (task + 1) * WRITE_SHARE),
        <rank_t*>NULL,
    )


cdef int share_one_row(TopK* job, rank_t* _width) except -1:
    cdef Order order = job.order
    cdef int threads = job.plan.threads
    cdef Pieces pieces
    cdef Layout items
    cdef TopK guessed = job[0]
    cdef bint splits = not job.ordered, is_large = DIRECT_SPLIT * job.k > job.source.length
    if not job.mask.data and (job.plan.algorithm == SORT or (splits and is_large)):
        items = column_layout(&job.source, 0)
        pieces = cut_pieces(piece_of_items(&items), threads)
    else:
        order = identity_order(sizeof(rank_t))
        pieces = collect_candidates(&guessed, job.plan.algorithm != SORT, _width)
        if pieces is None:
            guessed = job[0]
            pieces = collect_candidates(&guessed, False, _width)
    if splits and pieces.total >= job.k and split_pieces(job, pieces, &order, threads, _width):
        return 0
    cdef SortedRow row = SortedRow(job, Pairs(NULL, NULL), min(job.k, pieces.total))
    cdef OwnedPairs result
    if row.found:
        result = sort_pieces(pieces, &order, POSITIONS, row.found, threads, _width)
        row.pairs = result.pairs
    return parallel_for(<Task>write_sorted_share[rank_t], &row, ceil_div(job.k, WRITE_SHARE), threads)


cdef inline Layout one_row(const Layout* layout, Py_ssize_t row, Py_ssize_t inner) noexcept nogil:
    cdef char* start = row_start(layout, row // inner, row % inner) if layout.data else NULL
    return Layout(start, 1, layout.length, 1, 0, layout.stride, 0, layout.width)


cdef int run_top_k(TopK* job, rank_t* _width) except -1:
    cdef Py_ssize_t row, inner = job.source.inner, rows = job.source.outer * inner
    cdef TopK single
    cdef Workspace unused
    cdef char* size = NULL
    job.partial.ranks, job.first_limit = NULL, job.order.highest
    if job.plan.row_by_row:
        single = job[0]
        for row in range(rows):
            single.source, single.mask = one_row(&job.source, row, inner), one_row(&job.mask, row, inner)
            single.values, single.indices = one_row(&job.values, row, inner), one_row(&job.indices, row, inner)
            share_one_row(&single, _width)
        return 0
    if job.plan.segments == 1:
        return scan_all(job, _width)
    _partials = allocate_partials(job, rows)
    scan_all(job, _width)
    return parallel_for(
        <Task>merge_segments[rank_t], job, rows, job.plan.threads,
        carve_finish(job, &size, &unused, job.plan.segments * job.k),
    )


cdef int top_k_of_view(HostView source, TopK* job, Algorithm algorithm, int threads) except -1:
    job.source = view_layout(source)
    cdef bint outer_first = is_denser_across(&job.source) or is_denser_across(&job.indices)
    job.plan = plan_top_k(&job.source, job.k, job.mask.data != NULL, algorithm, threads, True, outer_first)
    if job.source.width == 1:
        return run_top_k(job, <int8_t*>NULL)
    if job.source.width == 2:
        return run_top_k(job, <int16_t*>NULL)
    if job.source.width == 4:
        return run_top_k(job, <int32_t*>NULL)
    return run_top_k(job, <int64_t*>NULL)


cdef inline Layout folded_layout(cnp.ndarray array, int axis, const Dim* outer, const Dim* inner, int number) noexcept:
    return Layout(
        array.data, outer.size, array.shape[axis], inner.size, outer.strides[number], array.strides[axis],
        inner.strides[number], cnp.PyArray_ITEMSIZE(array),
    )


def top_k(
    cnp.ndarray source, cnp.ndarray mask, cnp.ndarray values, cnp.ndarray indices,
    int axis, key, bint ordered, str method, Py_ssize_t threads,
):
    cdef Dim[MOST_DIMS] dims
    cdef Dim outer, inner
    cdef int dim
    for dim in range(source.ndim):
        dims[dim].size = source.shape[dim]
        dims[dim].strides[:] = [
            source.strides[dim], values.strides[dim], indices.strides[dim], 0 if mask is None else mask.strides[dim]
        ]
    if not fold_dims(dims, source.ndim, axis, &outer, &inner):
        return False
    if tiles_across_outer(&outer, &inner, source.shape[axis], source.strides[axis]):
        outer, inner = inner, outer
    cdef TopK job
    memset(&job, 0, sizeof(TopK))
    if mask is not None:
        job.mask = view_layout(view_of(folded_layout(mask, axis, &outer, &inner, 3)))
    job.values = folded_layout(values, axis, &outer, &inner, 1)
    job.indices = folded_layout(indices, axis, &outer, &inner, 2)
    job.order, job.k, job.ordered = read_order(key), job.values.length, ordered
    top_k_of_view(
        view_of(folded_layout(source, axis, &outer, &inner, 0)), &job, ALGORITHMS[method], allowed_threads(threads)
    )
    return True
