# What one thread does: read a segment of a tile of rows, then finish them or leave them to a merge.

cdef struct Workspace:
    Candidates* rows
    Folding folding
    Columns columns
    char* staged
    uint8_t* staged_flags
    Py_ssize_t staged_stride  # items
    Pairs ordered
    void* sort_words

cdef enum:
    GATHERED_LINES = 32  # at a time, while the next are prefetched


cdef inline Py_ssize_t carve_finish(const TopK* job, char** free, Workspace* space, Py_ssize_t held) noexcept nogil:
    cdef Py_ssize_t sorted_items = held if job.plan.algorithm == SORT else min(held, most_sorted(job.k))
    space.ordered = carve_pairs(free, sorted_items, job.source.width)
    space.sort_words = carve_sort_words(free, sorted_items)
    return <Py_ssize_t>free[0]


cdef inline Py_ssize_t most_sorted(Py_ssize_t k) noexcept nogil:
    """Dropping the surplus before the sort pays only beyond this many candidates."""
    return k + k // 2 + 16


cdef Py_ssize_t carve_workspace(const TopK* job, char* free, Workspace* space) noexcept nogil:
    cdef const Plan* plan = &job.plan
    cdef int width = job.source.width
    cdef bint measuring = free == NULL
    cdef Candidates found
    cdef Py_ssize_t row
    if plan.algorithm == COLUMNS:
        space.columns = carve_columns(&free, plan.tile, job.k, plan.transposed_length, width)
        return <Py_ssize_t>free
    cdef Py_ssize_t held_rows = 1 if plan.best_in_place else plan.tile
    space.rows = <Candidates*>carve(&free, held_rows * sizeof(Candidates))
    found.order, found.k, found.capacity = &job.order, job.k, plan.capacity
    for row in range(held_rows):
        found.held = carve_pairs(&free, 0 if job.partial.ranks else plan.capacity + FILTER_SLACK, width)
        found.lane_minima = carve(&free, plan.lanes * width)
        if not measuring:
            space.rows[row] = found
    space.folding.lanes, space.folding.block = plan.lanes, plan.block
    if plan.block:
        space.folding.block_minima = carve(&free, plan.chunk // plan.block * VEC_BYTES)
        space.folding.listed_words = <uint32_t*>carve(&free, ceil_div(plan.chunk, WORD) * sizeof(uint32_t))
    if plan.staged:
        # An odd number of lines between rows keeps them out of each other's cache sets.
        space.staged_stride = (ceil_div(plan.chunk * width, CACHE_LINE) | 1) * CACHE_LINE // width
        space.staged = <char*>carve(&free, plan.tile * space.staged_stride * width)
        space.staged_flags = <uint8_t*>carve(&free, plan.tile * space.staged_stride if job.mask.data else 0)
    return carve_finish(job, &free, space, 0 if job.partial.ranks else plan.capacity)


cdef void gather_rows(
    const Layout* source, const char* first, Py_ssize_t rows, Py_ssize_t count, rank_t* out, Py_ssize_t out_stride
) noexcept nogil:
    cdef Py_ssize_t row, i, stride = source.stride, row_stride = source.inner_stride
    if stride == sizeof(rank_t) or rows == 1:
        for row in range(rows):
            copy_strided(first + row * row_stride, stride, count, out + row * out_stride)
        return
    cdef Py_ssize_t start = 0, lines = GATHERED_LINES * clamp(CACHE_LINE // max(1, llabs(stride)), 1, 16)
    while start < count:
        for i in range(start + lines, start + 2 * lines if llabs(stride) > CACHE_LINE else 0):
            prefetch(first + i * stride)
            prefetch(first + i * stride + (rows - 1) * row_stride)
        transpose(first + start * stride, min(lines, count - start), stride, rows, row_stride, out + start, out_stride)
        start += lines


cdef void stage_chunk(
    const TopK* job, const Workspace* space, rank_t* staged, Py_ssize_t outer, Py_ssize_t inner, Py_ssize_t rows,
    Py_ssize_t start, Py_ssize_t count,
) noexcept nogil:
    cdef const Layout* source = &job.source
    cdef const Layout* mask = &job.mask
    cdef Py_ssize_t row, i, stride = space.staged_stride
    cdef uint8_t* flags = space.staged_flags
    cdef rank_t item, worst = bits_of(&job.order, <rank_t>job.order.highest)
    gather_rows(source, row_start(source, outer, inner) + start * source.stride, rows, count, staged, stride)
    if mask.data:
        gather_rows(mask, row_start(mask, outer, inner) + start * mask.stride, rows, count, <int8_t*>flags, stride)
        for row in range(rows):
            for i in range(row * stride, row * stride + count):
                item = staged[i]
                staged[i] = item if flags[i] else worst


cdef inline Pairs order_row(const TopK* job, const Workspace* space, Candidates* found, rank_t* ranks) noexcept nogil:
    """Returns pairs that begin with the row's result."""
    cdef bint sorts = job.ordered and found.count > 1
    if found.count > (job.k if not sorts else found.count if job.plan.algorithm == SORT else most_sorted(job.k)):
        keep_best(found, ranks, job.k >> 4 if sorts else 0)
    if not sorts:
        return found.held
    sort_pairs(
        ranks, found.held.positions, found.count, space.ordered, space.sort_words, spare_bits_for(sizeof(rank_t))
    )
    return space.ordered


cdef inline void finish_row(
    const TopK* job, const Workspace* space, Candidates* found, Py_ssize_t outer, Py_ssize_t inner, const rank_t* copy
) noexcept nogil:
    cdef Pairs best = order_row(job, space, found, <rank_t*>found.held.ranks)
    write_result(job, outer, inner, best, found.count, 0, job.k, copy)


cdef void finish_adjacent_rows(
    const TopK* job, const Workspace* space, Py_ssize_t outer, Py_ssize_t inner, Py_ssize_t rows, const rank_t* copies
) noexcept nogil:
    """Their results share cache lines, so a stretch of each is written in turn."""
    cdef Py_ssize_t row, stretch, start, stop, slot
    cdef Candidates* found
    cdef Pairs result
    for row in range(rows):
        found = space.rows + row
        result = order_row(job, space, found, <rank_t*>found.held.ranks)
        if result.ranks != found.held.ranks:
            copy_pairs(result, found.held, min(job.k, found.count), sizeof(rank_t))
    for stretch in range(ceil_div(job.k, WRITE_STRETCH)):
        start, stop = stretch * WRITE_STRETCH, min(job.k, (stretch + 1) * WRITE_STRETCH)
        for slot in range(stop, min(job.k, stop + WRITE_STRETCH)):
            prefetch_slot(&job.values, outer, inner, rows, slot)
            prefetch_slot(&job.indices, outer, inner, rows, slot)
        for row in range(rows):
            write_result(
                job, outer, inner + row, space.rows[row].held, space.rows[row].count, start, stop,
                copies + row * space.staged_stride if copies else copies,
            )


cdef inline Py_ssize_t partial_number(
    const TopK* job, Py_ssize_t outer, Py_ssize_t inner, Py_ssize_t segment
) noexcept nogil:
    return (outer * job.source.inner + inner) * job.plan.segments + segment


cdef inline Pairs partial_pairs(const TopK* job, Py_ssize_t number) noexcept nogil:
    return pairs_from(job.partial, number * job.partial_slots, job.source.width)


cdef inline int64_t limit_from_tail(const TopK* job, const rank_t* end) noexcept nogil:
    """The worst of a stretch's last k items. It is a safe limit, and the exact one if they are in order."""
    cdef rank_t worst = <rank_t>job.order.lowest
    cdef Order order = job.order
    cdef Py_ssize_t i
    for i in range(-job.k, 0):
        worst = max(worst, rank_of(&order, end[i]))
    return worst


cdef inline void scan_rows(
    const TopK* job, Workspace* space, Py_ssize_t outer, Py_ssize_t inner, Py_ssize_t rows, Py_ssize_t segment,
    Py_ssize_t start, Py_ssize_t stop, rank_t* staged,
) noexcept nogil:
    cdef const Plan* plan = &job.plan
    cdef const rank_t* items = <const rank_t*>row_start(&job.source, outer, inner)
    cdef Candidates* found
    cdef Chunk chunk
    cdef Py_ssize_t row, open_rows = rows
    for row in range(rows):
        reset_candidates(space.rows + row, job.first_limit)
        if job.partial.ranks:
            space.rows[row].held = partial_pairs(job, partial_number(job, outer, inner + row, segment))
    if plan.block and not plan.staged:
        lower_limit(space.rows, limit_from_tail(job, items + stop))

    chunk.first, chunk.upcoming = start, NULL
    while chunk.first < stop and open_rows:
        chunk.count = min(plan.chunk, stop - chunk.first)
        if plan.staged:
            stage_chunk(job, space, staged, outer, inner, rows, chunk.first, chunk.count)
        elif chunk.first + chunk.count < stop:
            chunk.upcoming = <const char*>(items + chunk.first + chunk.count)
        elif job.source.inner > 1:
            chunk.upcoming = <const char*>items + job.source.inner_stride
        elif job.first_index:  # ragged rows follow each other
            chunk.upcoming = <const char*>(items + stop)
        open_rows = 0
        for row in range(rows):
            found = space.rows + row
            chunk.items = items + chunk.first
            if plan.staged:
                chunk.items = staged + row * space.staged_stride
            chunk.eligible = space.staged_flags + row * space.staged_stride if job.mask.data else NULL
            if plan.filters:
                select_in_chunk(found, &chunk, <const rank_t*>chunk.items, &space.folding)
            elif plan.algorithm == BEST:
                best_in_chunk(found, &chunk, <const rank_t*>chunk.items)
            elif plan.algorithm == HEAP:
                heap_in_chunk(found, &chunk, <const rank_t*>chunk.items)
            else:
                admit_all(found, &chunk, <const rank_t*>chunk.items)
            open_rows += not found.closed
        chunk.first += chunk.count

    for row in range(rows if plan.algorithm == HEAP else 0):
        unwind_heap(space.rows + row, <rank_t*>space.rows[row].held.ranks)
    if stop > plan.chunk or not plan.staged:
        staged = NULL  # it does not hold the whole rows
    if rows > 1 and job.partial.ranks == NULL and has_adjacent_rows(&job.indices):
        finish_adjacent_rows(job, space, outer, inner, rows, staged)
        return
    for row in range(rows):
        found = space.rows + row
        if job.partial.ranks == NULL:
            finish_row(job, space, found, outer, inner + row, staged + row * space.staged_stride if staged else staged)
            continue
        if found.count > job.k and plan.algorithm != SORT and not plan.row_by_row:
            keep_best(found, <rank_t*>found.held.ranks, 0)
        job.partial_counts[partial_number(job, outer, inner + row, segment)] = found.count


cdef inline void scan_for_best(
    const TopK* job, Py_ssize_t outer, Py_ssize_t inner, Py_ssize_t rows, rank_t* _width
) noexcept nogil:
    """For whole, contiguous rows. It saves the upkeep of candidates, which would take as long as a short row."""
    cdef Layout source = tile_layout(&job.source, outer, inner, 0), values = tile_layout(&job.values, outer, inner, 0)
    cdef Layout indices = tile_layout(&job.indices, outer, inner, 0)
    cdef Order order = job.order
    cdef VecOrder vector = vec_order(&order, sizeof(rank_t))
    cdef const rank_t* items
    cdef Py_ssize_t row, at, count, first = 0
    cdef Py_ssize_t[BEST_ROWS] positions
    if source.length == 1 and values.inner_stride == values.width and indices.inner_stride == indices.width:
        copy_strided(source.data, source.inner_stride, rows, <rank_t*>values.data)
        memset(indices.data, 0, rows * indices.width)
        return
    while first < rows:
        count, items = min(rows - first, <Py_ssize_t>BEST_ROWS), <const rank_t*>row_start(&source, 0, first)
        find_best(&order, &vector, items, source.length, source.inner_stride, count, positions)
        for row in range(first, first + count):
            at = positions[row - first]
            (<rank_t*>row_start(&values, 0, row))[0] = (<const rank_t*>row_start(&source, 0, row))[at]
            store_index(row_start(&indices, 0, row), at + job.first_index, indices.width)
        first += count


cdef void scan_columns(
    const TopK* job, Workspace* space, Py_ssize_t outer, Py_ssize_t inner, Py_ssize_t rows, Py_ssize_t segment,
    Py_ssize_t start, Py_ssize_t stop, rank_t* line, lane_t* positions,
) noexcept nogil:
    cdef Layout source = tile_layout(&job.source, outer, inner, start)
    cdef Layout mask = tile_layout(&job.mask, outer, inner, start)
    cdef Py_ssize_t row, number, slot, found, k = job.k
    cdef const lane_t* ranks = <lane_t*>space.columns.ranks
    cdef Pairs partial
    cdef lane_t* guards = <lane_t*>space.columns.guards
    if job.plan.transposed_length:
        transpose_tile(&source, rows, stop - start, <rank_t*>space.columns.transposed)
    if job.plan.transposed_length and mask.data:
        transpose_tile(&mask, rows, stop - start, <int8_t*>space.columns.transposed_flags)
    if select_in_columns(&job.order, &source, &mask, rows, stop - start, k, &space.columns, guards, line):
        fill_vacancies(&job.order, &source, &mask, rows, stop - start, k, positions, line)
    if job.partial.ranks == NULL:
        write_columns(job, outer, inner, rows, positions, <rank_t>job.order.filler)
        return
    for row in range(rows):
        number = partial_number(job, outer, inner + row, segment)
        partial, slot, found = partial_pairs(job, number), column_slot(row, k, sizeof(lane_t)), 0
        while found < k and positions[slot] >= 0:
            (<rank_t*>partial.ranks)[found] = <rank_t>(ranks[slot] >> widened_bits(sizeof(rank_t)))
            partial.positions[found] = start + positions[slot]
            slot += VEC_BYTES // sizeof(lane_t)
            found += 1
        job.partial_counts[number] = found


cdef void scan_tiles(const TopK* job, Py_ssize_t task, rank_t* scratch) noexcept nogil:
    cdef Workspace space
    carve_workspace(job, <char*>scratch, &space)
    cdef Py_ssize_t segment = task % job.plan.segments, share = task // job.plan.segments
    cdef Py_ssize_t start = share_start(job.source.length, segment, job.plan.segments)
    cdef Py_ssize_t stop = share_start(job.source.length, segment + 1, job.plan.segments)
    cdef Py_ssize_t tile, outer, inner, rows
    for tile in range(
        share_start(job.tiles, share, job.tasks_per_segment), share_start(job.tiles, share + 1, job.tasks_per_segment)
    ):
        if job.source.outer == 1:  # which spares short rows a division
            outer, inner = 0, tile * job.plan.tile
        elif job.plan.outer_first:
            outer, inner = tile % job.source.outer, tile // job.source.outer * job.plan.tile
        else:
            outer, inner = tile // job.tiles_across, tile % job.tiles_across * job.plan.tile
        rows = min(job.plan.tile, job.source.inner - inner)
        if job.plan.best_in_place and job.plan.segments == 1:
            scan_for_best(job, outer, inner, rows, scratch)
        elif job.plan.algorithm != COLUMNS and job.plan.tile == 1:  # a copy without the loops over rows
            scan_rows(job, &space, outer, inner, 1, segment, start, stop, <rank_t*>space.staged)
        elif job.plan.algorithm != COLUMNS:
            scan_rows(job, &space, outer, inner, rows, segment, start, stop, <rank_t*>space.staged)
        elif rank_t is int64_t:
            scan_columns(job, &space, outer, inner, rows, segment, start, stop, <rank_t*>space.columns.line,
                         <int64_t*>space.columns.positions)
        else:
            scan_columns(job, &space, outer, inner, rows, segment, start, stop, <rank_t*>space.columns.line,
                         <int32_t*>space.columns.positions)


cdef void merge_segments(const TopK* job, Py_ssize_t row, rank_t* scratch) noexcept nogil:
    """Moves a row's partial results together, in position order, and finishes it."""
    cdef Workspace space
    cdef char* free = <char*>scratch
    carve_finish(job, &free, &space, job.plan.segments * job.k)
    cdef Py_ssize_t number, count, first = row * job.plan.segments
    cdef Candidates found
    cdef Pairs part
    found.order, found.k, found.held = &job.order, job.k, partial_pairs(job, first)
    reset_candidates(&found, job.order.highest)
    for number in range(first, first + job.plan.segments):
        part, count = partial_pairs(job, number), job.partial_counts[number]
        memmove(<rank_t*>found.held.ranks + found.count, part.ranks, count * sizeof(rank_t))
        memmove(found.held.positions + found.count, part.positions, count * sizeof(int64_t))
        found.count += count
    finish_row(job, &space, &found, row // job.source.inner, row % job.source.inner, <rank_t*>NULL)
