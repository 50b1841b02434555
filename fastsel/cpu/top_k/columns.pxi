# Small k across many rows at once: each vector lane keeps one row's best k, sorted by insertion.
# It serves axes other than the last, where neighbouring rows are adjacent in memory, and rows too
# short to fill vectors by themselves. Items narrower than 4 bytes are widened, so that a lane
# can hold a position too.

ctypedef fused lane_t:
    int32_t
    int64_t

cdef struct Columns:
    void* guards  # (row): a copy of the k-th rank, packed densely for the common case of no change
    void* ranks  # (vector of rows, k, lane)
    void* positions  # the same
    void* line  # one item of each row, gathered
    void* floors  # one for each row, from the mask

cdef enum:
    LINES_AHEAD = 4
    LINE_GROUP = 8  # lines that share one test, once changes have become rare


cdef inline int widened_bits(int width) noexcept nogil:
    return 8 * max(0, 4 - width)


cdef inline Columns carve_columns(char** free, Py_ssize_t rows, Py_ssize_t k, int width) noexcept nogil:
    cdef Py_ssize_t size = round_up(rows * max(width, 4), VEC_BYTES)
    cdef Columns columns
    columns.guards = carve(free, size)
    columns.ranks = carve(free, size * k)
    columns.positions = carve(free, size * k)
    columns.line = carve(free, size)
    columns.floors = carve(free, size)
    return columns


cdef inline void insert_lanes(
    lane_t* ranks, lane_t* positions, Py_ssize_t last, vec rank, vec position, bint vacant
) noexcept nogil:
    """Inserts behind equal ranks in lists of `last` + 1 entries, whose last may be vacant."""
    cdef int width = sizeof(lane_t), step = VEC_BYTES // width
    cdef Py_ssize_t at = last * step
    cdef vec here = rank if vacant else vec_load(ranks + at), above, above_position
    cdef vec new_position = position
    if not vacant:
        new_position = vec_where_greater(here, rank, position, vec_load(positions + at), width)
    while at > 0:
        above, above_position = vec_load(ranks + at - step), vec_load(positions + at - step)
        vec_store(ranks + at, vec_max(above, vec_min(here, rank, width), width))
        vec_store(positions + at, vec_where_greater(above, rank, above_position, new_position, width))
        new_position = vec_where_greater(above, rank, position, above_position, width)
        here = above
        at -= step
    vec_store(ranks, vec_min(here, rank, width))
    vec_store(positions, new_position)


cdef inline uint64_t insert_line(
    const VecOrder* order, const rank_t* items, lane_t* guards, lane_t* ranks, lane_t* positions, Py_ssize_t k,
    Py_ssize_t at, bint guarded, bint filling, const lane_t* floors,
) noexcept nogil:
    """Of one vector of rows. A floor at the top rank keeps an item out. Returns the lanes that had that rank."""
    cdef int width = sizeof(lane_t), step = VEC_BYTES // width
    cdef vec rank = vec_rank(order, vec_load_high(items, sizeof(rank_t)), width)
    cdef Py_ssize_t last = min(at, k - 1) if filling else k - 1
    cdef uint64_t at_top = vec_equal_bits(rank, vec_splat(top_rank(width), width), width)
    if floors:
        rank = vec_max(rank, vec_load(floors), width)
    if not guarded or vec_greater_bits(vec_load(guards), rank, width):
        insert_lanes(ranks, positions, last, rank, vec_splat(at, width), filling and at < k)
        vec_store(guards, vec_load(ranks + last * step))
    return at_top


cdef inline void insert_line_group(
    const VecOrder* order, const char* first, Py_ssize_t stride, Py_ssize_t rows, Py_ssize_t k, Py_ssize_t at,
    const Columns* columns, lane_t* guards, rank_t* _width,
) noexcept nogil:
    """Of lines that can be loaded where they lie, without a mask."""
    cdef int i, width = sizeof(lane_t), step = VEC_BYTES // width
    cdef Py_ssize_t row = 0, ahead = stride * max(<Py_ssize_t>LINE_GROUP, READ_AHEAD // stride)
    cdef const char* items
    cdef vec least
    while row < rows:
        items, least = first + at * stride + row * sizeof(rank_t), vec_load(guards + row)
        for i in range(LINE_GROUP):
            least = vec_min(least, vec_raw_rank(order, vec_load_high(items + i * stride, sizeof(rank_t)), width), width)
            prefetch_to_l2(items + i * stride + ahead)
        if vec_greater_bits(vec_load(guards + row), vec_clamp_rank(order, least, width), width):
            for i in range(LINE_GROUP):
                insert_line(
                    order, <const rank_t*>(items + i * stride), guards + row, <lane_t*>columns.ranks + row * k,
                    <lane_t*>columns.positions + row * k, k, at + i, True, False, <lane_t*>NULL,
                )
        row += step


cdef inline bint is_eligible(const Layout* mask, Py_ssize_t at, Py_ssize_t row) noexcept nogil:
    return mask.data[at * mask.stride + row * mask.inner_stride] != 0


cdef bint select_in_columns(
    const Order* narrow, const Layout* source, const Layout* mask, Py_ssize_t rows, Py_ssize_t length,
    Py_ssize_t k, const Columns* columns, lane_t* guards, rank_t* gathered,
) noexcept nogil:
    """The layouts start at the first row's first item.

    With a mask, vacant entries have position -1, and the result says whether any item had their rank.
    """
    cdef int width = sizeof(lane_t), step = VEC_BYTES // width
    cdef Order wide = widen_order(narrow, widened_bits(sizeof(rank_t)))
    cdef VecOrder order = vec_order(&wide, width)
    cdef lane_t* ranks = <lane_t*>columns.ranks
    cdef lane_t* positions = <lane_t*>columns.positions
    cdef lane_t* floors = <lane_t*>columns.floors
    cdef Py_ssize_t stride = source.stride, row_stride = source.inner_stride, at, row, direct
    cdef Py_ssize_t lanes = round_up(rows, step), line_bytes = rows * sizeof(rank_t)
    # A last, partial vector is loaded where it lies as long as later lines follow it in memory.
    cdef Py_ssize_t overread_lines = length - ceil_div(VEC_BYTES, stride) if stride > 0 else 0
    # In the first few k lines, some lane nearly always changes, and the guard only mispredicts.
    cdef Py_ssize_t unguarded = 2 * k * step
    cdef const char* first = source.data
    cdef Py_ssize_t ahead = stride * max(<Py_ssize_t>LINES_AHEAD, READ_AHEAD // max(1, llabs(stride)))
    cdef const rank_t* line
    cdef const rank_t* items
    cdef uint64_t at_top = 0
    memset(gathered, 0, lanes * sizeof(rank_t))
    if mask.data:
        memset(positions, -1, lanes * k * width)
        for row in range(lanes * k):
            ranks[row] = <lane_t>top_rank(width)
    cdef Py_ssize_t ungrouped = LINE_GROUP * unguarded if row_stride == sizeof(rank_t) and not mask.data else length
    at = 0
    while at < length:
        if ungrouped <= at <= overread_lines - LINE_GROUP:
            insert_line_group(&order, first, stride, rows, k, at, columns, guards, gathered)
            at += LINE_GROUP
            continue
        line = <const rank_t*>(first + at * stride)
        direct = 0 if row_stride != sizeof(rank_t) else lanes if at < overread_lines else rows & -step
        if direct < rows:
            copy_strided(<const char*>line + direct * row_stride, row_stride, rows - direct, gathered + direct)
        if llabs(row_stride) > llabs(stride):  # short rows: fetch a share of the next tile
            for row in range(at * line_bytes // CACHE_LINE, (at + 1) * line_bytes // CACHE_LINE):
                prefetch(first + rows * row_stride + row * CACHE_LINE)
        if mask.data:
            for row in range(rows):
                floors[row] = <lane_t>top_rank(width) ^ -<lane_t>is_eligible(mask, at, row)
        row = 0
        while row < rows:
            items = (line if row < direct else gathered) + row
            if row < direct:
                prefetch(<const char*>items + ahead)
            if mask.data:
                at_top |= insert_line(
                    &order, items, guards + row, ranks + row * k, positions + row * k, k, at, at >= unguarded, False,
                    floors + row,
                )
            else:
                insert_line(
                    &order, items, guards + row, ranks + row * k, positions + row * k, k, at, at >= unguarded, True,
                    <lane_t*>NULL,
                )
            row += step
        at += 1
    return at_top != 0


cdef inline Py_ssize_t column_slot(Py_ssize_t row, Py_ssize_t k, int width) noexcept nogil:
    """Where a row's best entry is. The others follow a vector apart."""
    cdef int step = VEC_BYTES // width
    return (row & -step) * k + (row & (step - 1))


cdef inline void fill_vacancies(
    const Order* order, const Layout* source, const Layout* mask, Py_ssize_t rows, Py_ssize_t length, Py_ssize_t k,
    lane_t* positions, rank_t* _width,
) noexcept nogil:
    """An eligible item with the top rank looks like a vacant entry, so it is found here."""
    cdef int step = VEC_BYTES // sizeof(lane_t)
    cdef Py_ssize_t row, at, slot, stop
    cdef rank_t top = <rank_t>top_rank(sizeof(rank_t))
    cdef const char* item
    for row in range(rows):
        slot = column_slot(row, k, sizeof(lane_t))
        stop = slot + k * step
        if positions[stop - step] >= 0:
            continue
        while positions[slot] >= 0:
            slot += step
        for at in range(length):
            item = source.data + at * source.stride + row * source.inner_stride
            if slot < stop and is_eligible(mask, at, row) and rank_of(order, (<const rank_t*>item)[0]) == top:
                positions[slot] = at
                slot += step
