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

cdef enum:
    LINES_AHEAD = 4


cdef inline int widened_bits(int width) noexcept nogil:
    return 8 * max(0, 4 - width)


cdef inline Columns carve_columns(char** free, Py_ssize_t rows, Py_ssize_t k, int width) noexcept nogil:
    cdef Py_ssize_t size = round_up(rows * max(width, 4), VEC_BYTES)
    cdef Columns columns
    columns.guards = carve(free, size)
    columns.ranks = carve(free, size * k)
    columns.positions = carve(free, size * k)
    columns.line = carve(free, size)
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


cdef void select_in_columns(
    const Order* narrow, const Layout* source, const rank_t* first, Py_ssize_t rows, Py_ssize_t length,
    Py_ssize_t k, const Columns* columns, lane_t* guards,
) noexcept nogil:
    cdef int width = sizeof(lane_t), step = VEC_BYTES // width
    cdef Order wide = widen_order(narrow, widened_bits(sizeof(rank_t)))
    cdef VecOrder order = vec_order(&wide, width)
    cdef lane_t* ranks = <lane_t*>columns.ranks
    cdef lane_t* positions = <lane_t*>columns.positions
    cdef rank_t* gathered = <rank_t*>columns.line
    cdef Py_ssize_t stride = source.stride, row_stride = source.inner_stride, at, row, last
    # Rows up to here are loaded where they lie.
    cdef Py_ssize_t direct = rows & -step if row_stride == sizeof(rank_t) else 0
    # In the first few k lines, some lane nearly always changes, and the guard only mispredicts.
    cdef Py_ssize_t unguarded = 2 * k * step, line_bytes = rows * sizeof(rank_t)
    cdef const rank_t* line
    cdef vec rank, position
    memset(gathered, 0, round_up(rows, step) * sizeof(rank_t))
    for at in range(length):
        line = <const rank_t*>(<const char*>first + at * stride)
        for row in range(direct, rows):
            gathered[row] = (<const rank_t*>(<const char*>line + row * row_stride))[0]
        if llabs(row_stride) > llabs(stride):  # short rows: fetch a share of the next tile
            for row in range(at * line_bytes // CACHE_LINE, (at + 1) * line_bytes // CACHE_LINE):
                prefetch(<const char*>first + rows * row_stride + row * CACHE_LINE)
        position, last = vec_splat(at, width), min(at, k - 1)
        row = 0
        while row < rows:
            rank = vec_rank(&order, vec_load_high((line if row < direct else gathered) + row, sizeof(rank_t)), width)
            if row < direct:
                prefetch(<const char*>(line + row) + LINES_AHEAD * stride)
            if at < unguarded or vec_greater_bits(vec_load(guards + row), rank, width):
                insert_lanes(ranks + row * k, positions + row * k, last, rank, position, at < k)
                vec_store(guards + row, vec_load(ranks + row * k + last * step))
            row += step


cdef inline void read_column(
    const Columns* columns, Py_ssize_t row, Py_ssize_t k, int64_t first, rank_t* ranks,
    int64_t* positions, const lane_t* lane_ranks,
) noexcept nogil:
    cdef int step = VEC_BYTES // sizeof(lane_t)
    cdef Py_ssize_t i, at = (row & -step) * k + (row & (step - 1))
    for i in range(k):
        ranks[i] = <rank_t>(lane_ranks[at + i * step] >> widened_bits(sizeof(rank_t)))
        positions[i] = first + (<const lane_t*>columns.positions)[at + i * step]
