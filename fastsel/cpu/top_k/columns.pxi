# Small k across many rows at once: each vector lane keeps one row's best k, sorted by insertion.
# It serves axes other than the last, where neighbouring rows are adjacent in memory, and rows too
# short to fill vectors by themselves. Items narrower than 4 bytes are widened, so that a lane
# can hold a position too.

ctypedef fused lane_t:
    int32_t
    int64_t

cdef struct Columns:
    void* guards  # (row): what enters must rank below this. Packed densely, for the common case of no change
    void* ranks  # (vector of rows, k, lane)
    void* positions  # the same
    void* line  # one item of each row, gathered, in each of LINES_TOGETHER lines
    void* floors  # one for each row, from the mask, in each of LINES_TOGETHER lines
    void* transposed  # a tile of short rows
    void* transposed_flags

cdef enum Changes:  # how often a line enters some list of a vector of rows
    USUAL, OCCASIONAL, RARE

cdef enum:
    LINES_AHEAD = 4
    # They go through the lists in one pass, while most change something. Four need more than 16 registers.
    LINES_TOGETHER = 2 + 2 * (VEC_BYTES // 64)
    LINE_GROUP = 8  # lines that a vector of rows takes in one go. They share one test, once changes have become rare


cdef inline int widened_bits(int width) noexcept nogil:
    return 8 * max(0, 4 - width)


cdef inline Columns carve_columns(
    char** free, Py_ssize_t rows, Py_ssize_t k, Py_ssize_t transposed_length, int width
) noexcept nogil:
    cdef Py_ssize_t size = round_up(rows * max(width, 4), VEC_BYTES)
    cdef Columns columns
    columns.guards = carve(free, size)
    columns.ranks = carve(free, size * k)
    columns.positions = carve(free, size * k)
    columns.line = carve(free, size * LINES_TOGETHER)
    columns.floors = carve(free, size * LINES_TOGETHER)
    columns.transposed = carve(free, rows * transposed_length * width)
    columns.transposed_flags = carve(free, rows * transposed_length)
    return columns


cdef inline void transpose_tile(Layout* tile, Py_ssize_t rows, Py_ssize_t length, rank_t* copy) noexcept nogil:
    """Points the layout at a copy in which the rows are adjacent."""
    cdef Py_ssize_t line, size = rows * tile.inner_stride
    for line in range(size // CACHE_LINE if size < L2_BYTES // 16 else 0):
        prefetch_to_l2(tile.data + size + line * CACHE_LINE)
    transpose(tile.data, rows, tile.inner_stride, length, tile.stride, copy, rows)
    tile[0] = Layout(<char*>copy, 1, length, rows, 0, rows * sizeof(rank_t), sizeof(rank_t), sizeof(rank_t))


cdef struct Entry:  # of each lane's list
    vec rank, position


cdef inline void exchange(Entry* listed, Entry* carried, vec entering, int width) noexcept nogil:
    """From the first rank above the `entering` one on, each entry gives way to the one before it."""
    cdef Entry old = listed[0]
    listed.position = vec_where_greater(old.rank, entering, carried.position, old.position, width)
    carried.position = vec_where_greater(old.rank, entering, old.position, carried.position, width)
    if width == 8 and VEC_BYTES < 64:  # which has no minimum
        listed.rank = vec_where_greater(old.rank, entering, carried.rank, old.rank, width)
        carried.rank = vec_where_greater(old.rank, entering, old.rank, carried.rank, width)
    else:
        listed.rank, carried.rank = vec_min(old.rank, carried.rank, width), vec_max(old.rank, carried.rank, width)


cdef inline void insert_lanes(
    lane_t* ranks, lane_t* positions, Py_ssize_t filled, Py_ssize_t k, const vec* entering, int lines, Py_ssize_t at
) noexcept nogil:
    """Inserts `lines` ranks, from position `at` on, behind equal ones in lists that have `filled` of k entries."""
    cdef int line, later, width = sizeof(lane_t), step = VEC_BYTES // width
    cdef Py_ssize_t slot
    cdef Entry listed
    cdef Entry[LINES_TOGETHER] carried
    for line in range(lines):
        carried[line] = Entry(entering[line], vec_splat(at + line, width))
    for slot in range(filled):
        listed = Entry(vec_load(ranks + slot * step), vec_load(positions + slot * step))
        for line in range(lines):
            exchange(&listed, carried + line, entering[line], width)
        vec_store(ranks + slot * step, listed.rank)
        vec_store(positions + slot * step, listed.position)
    for line in range(lines):
        if filled + line >= k:
            break
        for later in range(line + 1, lines):
            exchange(carried + line, carried + later, entering[later], width)
        vec_store(ranks + (filled + line) * step, carried[line].rank)
        vec_store(positions + (filled + line) * step, carried[line].position)


cdef inline uint64_t insert_lines(
    const VecOrder* order, const rank_t* items, Py_ssize_t stride, int lines, const lane_t* floors,
    Py_ssize_t floor_stride, lane_t* guards, lane_t* ranks, lane_t* positions, Py_ssize_t k, Py_ssize_t at,
    bint guarded,
) noexcept nogil:
    """Of one vector of rows. A floor at the top rank keeps an item out. Returns the lanes that had that rank."""
    cdef int line, width = sizeof(lane_t), step = VEC_BYTES // width
    cdef vec[LINES_TOGETHER] entering
    cdef uint64_t at_top = 0
    for line in range(lines):
        entering[line] = vec_rank(order, vec_load_high(<const char*>items + line * stride, sizeof(rank_t)), width)
        if floors:
            at_top |= vec_equal_bits(entering[line], vec_splat(top_rank(width), width), width)
            entering[line] = vec_max(entering[line], vec_load(floors + line * floor_stride), width)
    if not guarded or vec_greater_bits(vec_load(guards), entering[0], width):
        insert_lanes(ranks, positions, k if guarded else min(at, k), k, entering, lines, at)
        if guarded:
            vec_store(guards, vec_min(vec_load(guards), vec_load(ranks + (k - 1) * step), width))
    return at_top


cdef inline void insert_line_group(
    const VecOrder* order, const char* first, Py_ssize_t stride, Py_ssize_t rows, Py_ssize_t k, Py_ssize_t at,
    const Columns* columns, lane_t* guards, Changes changes, rank_t* _width,
) noexcept nogil:
    """Of lines that can be loaded where they lie, without a mask."""
    cdef int i, width = sizeof(lane_t), step = VEC_BYTES // width, lines = LINES_TOGETHER if changes == USUAL else 1
    cdef Py_ssize_t row = 0, ahead = stride * max(<Py_ssize_t>LINE_GROUP, READ_AHEAD // stride)
    cdef const char* items
    cdef vec least
    while row < rows:
        items, least = first + at * stride + row * sizeof(rank_t), vec_load(guards + row)
        for i in range(LINE_GROUP):
            least = vec_min(least, vec_raw_rank(order, vec_load_high(items + i * stride, sizeof(rank_t)), width), width)
            prefetch_to_l2(items + i * stride + ahead)
        if changes != RARE or vec_greater_bits(vec_load(guards + row), vec_clamp_rank(order, least, width), width):
            for i in range(LINE_GROUP // lines):
                insert_lines(
                    order, <const rank_t*>(items + i * lines * stride), stride, lines, <lane_t*>NULL, 0, guards + row,
                    <lane_t*>columns.ranks + row * k, <lane_t*>columns.positions + row * k, k, at + i * lines,
                    changes != USUAL,
                )
        row += step


cdef inline vec guard_from_tail(
    const VecOrder* order, const char* end, Py_ssize_t stride, Py_ssize_t k, vec guard, rank_t* _width
) noexcept nogil:
    """No item that is worse than all of k later ones need enter. That spares rows which keep improving."""
    cdef int width = max(4, <int>sizeof(rank_t))
    cdef vec worst = order.lowest
    cdef Py_ssize_t line
    for line in range(-k, 0):
        worst = vec_max(worst, vec_rank(order, vec_load_high(end + line * stride, sizeof(rank_t)), width), width)
    return vec_where_greater(guard, worst, vec_add(worst, vec_splat(1, width), width), guard, width)


cdef inline bint is_eligible(const Layout* mask, Py_ssize_t at, Py_ssize_t row) noexcept nogil:
    return mask.data[at * mask.stride + row * mask.inner_stride] != 0


cdef inline void set_floors(const Layout* mask, Py_ssize_t at, Py_ssize_t rows, lane_t* floors) noexcept nogil:
    cdef const char* flags = mask.data + at * mask.stride
    cdef Py_ssize_t row, stride = mask.inner_stride
    for row in range(rows):  # the compiler makes a vector loop for a stride of one
        floors[row] = <lane_t>top_rank(sizeof(lane_t)) ^ -<lane_t>(flags[row * stride] != 0)


cdef bint select_in_columns(
    const Order* narrow, const Layout* source, const Layout* mask, Py_ssize_t rows, Py_ssize_t length,
    Py_ssize_t k, const Columns* columns, lane_t* guards, rank_t* gathered,
) noexcept nogil:
    """The layouts start at the first row's first item.

    With a mask, vacant entries have position -1, and the result says whether any item had their rank.
    """
    cdef int line, lines, width = sizeof(lane_t), step = VEC_BYTES // width
    cdef Order wide = widen_order(narrow, widened_bits(sizeof(rank_t)))
    cdef VecOrder order = vec_order(&wide, width)
    cdef lane_t* ranks = <lane_t*>columns.ranks
    cdef lane_t* positions = <lane_t*>columns.positions
    cdef lane_t* floors = <lane_t*>columns.floors if mask.data else <lane_t*>NULL
    cdef Py_ssize_t stride = source.stride, row_stride = source.inner_stride, at = 0, row, direct, apart
    cdef Py_ssize_t lanes = round_up(rows, step)
    # A last, partial vector is loaded where it lies as long as later lines follow it in memory.
    cdef Py_ssize_t overread_lines = length - (rows < lanes) * ceil_div(VEC_BYTES, stride) if stride > 0 else 0
    # In the first few k lines, some lane nearly always changes, and the guard only mispredicts.
    cdef Py_ssize_t unguarded = 4 * k * step
    cdef Py_ssize_t grouped_lines = overread_lines if row_stride == sizeof(rank_t) and not floors else 0
    cdef Py_ssize_t ahead = stride * max(<Py_ssize_t>LINES_AHEAD, READ_AHEAD // max(1, llabs(stride)))
    cdef const char* first
    cdef const rank_t* items
    cdef uint64_t at_top = 0
    cdef vec guard
    memset(gathered, 0, LINES_TOGETHER * lanes * sizeof(rank_t))
    while at < length:
        for row in range(lanes // step if at == unguarded else 0):
            guard = vec_load(ranks + (row * k + k - 1) * step)
            if 4 * unguarded <= grouped_lines:
                first = source.data + grouped_lines * stride + row * step * row_stride
                guard = guard_from_tail(&order, first, stride, k, guard, gathered)
            vec_store(guards + row * step, guard)
        if at + LINE_GROUP <= grouped_lines:
            if at < unguarded:
                insert_line_group(&order, source.data, stride, rows, k, at, columns, guards, USUAL, gathered)
            elif at < 4 * unguarded:
                insert_line_group(&order, source.data, stride, rows, k, at, columns, guards, OCCASIONAL, gathered)
            else:
                insert_line_group(&order, source.data, stride, rows, k, at, columns, guards, RARE, gathered)
            at += LINE_GROUP
            continue
        first = source.data + at * stride
        lines = LINES_TOGETHER if at < unguarded and at + LINES_TOGETHER <= length else 1
        direct = 0 if row_stride != sizeof(rank_t) else lanes if at + lines <= overread_lines else rows & -step
        for line in range(lines):
            if direct < rows:
                copy_strided(
                    first + line * stride + direct * row_stride, row_stride, rows - direct,
                    gathered + line * lanes + direct,
                )
            if floors:
                set_floors(mask, at + line, rows, floors + line * lanes)
        row = 0
        while row < rows:
            items, apart = <const rank_t*>first + row, stride
            if row >= direct:
                items, apart = gathered + row, lanes * sizeof(rank_t)
            if lines > 1:
                for line in range(LINES_TOGETHER):
                    prefetch(<const char*>items + line * stride + ahead)
                at_top |= insert_lines(
                    &order, items, apart, LINES_TOGETHER, floors + row if floors else floors, lanes, guards + row,
                    ranks + row * k, positions + row * k, k, at, False,
                )
            else:
                prefetch(<const char*>items + ahead)
                at_top |= insert_lines(
                    &order, items, 0, 1, floors + row if floors else floors, 0, guards + row, ranks + row * k,
                    positions + row * k, k, at, at >= unguarded,
                )
            row += step
        at += lines
    for row in range(lanes * k if floors else 0):
        positions[row] |= -<lane_t>(ranks[row] == <lane_t>top_rank(width))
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
