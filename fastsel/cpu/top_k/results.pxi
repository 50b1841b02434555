# A top-k call, and how the best of its rows reach its values and indices.

cdef struct TopK:
    Layout source, mask, values, indices  # mask.data is NULL without a mask
    Order order
    Py_ssize_t k
    bint ordered
    int64_t first_limit
    int64_t first_index  # added to every index
    Plan plan
    Py_ssize_t tiles_across, tiles, tasks_per_segment
    # With several segments, each leaves its candidates here, as (row, segment, slot).
    Pairs partial
    Py_ssize_t partial_slots
    int64_t* partial_counts

cdef enum:
    WRITE_STRETCH = 16


cdef inline Layout tile_layout(
    const Layout* layout, Py_ssize_t outer, Py_ssize_t inner, Py_ssize_t start
) noexcept nogil:
    cdef Layout tile = layout[0]
    if tile.data:
        tile.data = row_start(layout, outer, inner) + start * tile.stride
    return tile


cdef inline void store_index(char* target, int64_t index, int width) noexcept nogil:
    if width == 8:
        (<int64_t*>target)[0] = index
    else:
        (<int32_t*>target)[0] = <int32_t>index


cdef inline void prefetch_slot(
    const Layout* result, Py_ssize_t outer, Py_ssize_t inner, Py_ssize_t rows, Py_ssize_t slot
) noexcept nogil:
    cdef const char* first = row_start(result, outer, inner) + slot * result.stride
    cdef Py_ssize_t line
    for line in range(rows * result.width // CACHE_LINE + 1):
        prefetch_to_l2(first + line * CACHE_LINE)


cdef void write_contiguous(
    const Order* given, const rank_t* ranks, const int64_t* positions, Py_ssize_t count, int64_t first_index,
    rank_t* values, int64_t* indices, const char* row, Py_ssize_t stride,
) noexcept nogil:
    """In loops that vectorise. Only zeros and NaNs are read from the row again."""
    cdef Order order = given[0]
    cdef rank_t any_shared = 0, nan = <rank_t>order.nan, zero = rank_of(&order, <rank_t>0)
    cdef Py_ssize_t i
    for i in range(count):
        values[i] = bits_of(&order, ranks[i])
        any_shared |= (ranks[i] == nan) | (ranks[i] == zero)
    for i in range(count):
        indices[i] = positions[i] + first_index
    for i in range(count if any_shared and order.floating else 0):
        if ranks[i] == nan or ranks[i] == zero:
            values[i] = (<const rank_t*>(row + positions[i] * stride))[0]


cdef inline void write_result(
    const TopK* job, Py_ssize_t outer, Py_ssize_t inner, Pairs best, Py_ssize_t found, Py_ssize_t start,
    Py_ssize_t stop, const rank_t* copy,
) noexcept nogil:
    """Fills slots `start` to `stop` of a row's result, given its `found` best and any contiguous copy of it."""
    cdef Order order = job.order
    cdef const rank_t* ranks = <const rank_t*>best.ranks
    cdef const int64_t* positions = best.positions
    cdef const char* row = <const char*>copy if copy else row_start(&job.source, outer, inner)
    cdef char* values = row_start(&job.values, outer, inner)
    cdef char* indices = row_start(&job.indices, outer, inner)
    cdef Py_ssize_t i, value_stride = job.values.stride, index_stride = job.indices.stride
    cdef Py_ssize_t stride = <Py_ssize_t>sizeof(rank_t) if copy else job.source.stride
    cdef Py_ssize_t filled = clamp(found, start, stop)
    cdef int64_t position, first_index = job.first_index
    cdef int index_width = job.indices.width
    cdef rank_t value
    cdef bint in_cache = job.source.length * llabs(stride) <= CHUNK_BYTES
    if not in_cache and value_stride == sizeof(rank_t) and index_stride == index_width == 8:
        write_contiguous(
            &order, ranks + start, positions + start, filled - start, first_index, <rank_t*>values + start,
            <int64_t*>indices + start, row, stride,
        )
        start = filled
    elif in_cache and index_width == 8:  # the usual case, in a loop without tests
        for i in range(start, filled):
            position = positions[i]
            (<rank_t*>(values + i * value_stride))[0] = (<const rank_t*>(row + position * stride))[0]
            store_index(indices + i * index_stride, position + first_index, 8)
        start = filled
    for i in range(start, filled):
        value = bits_of(&order, ranks[i])
        if is_shared_rank(&order, ranks[i]):
            value = (<const rank_t*>(row + positions[i] * stride))[0]
        (<rank_t*>(values + i * value_stride))[0] = value
        store_index(indices + i * index_stride, positions[i] + first_index, index_width)
    for i in range(filled, stop):
        (<rank_t*>(values + i * value_stride))[0] = <rank_t>order.filler
        store_index(indices + i * index_stride, -1, index_width)


cdef inline void write_lanes(
    Layout source, Layout values, Layout indices, int rows, const lane_t* positions, bint masked, rank_t filler
) noexcept nogil:
    cdef int row
    cdef int64_t position
    cdef rank_t item, vacant
    for _ in range(values.length):
        for row in range(rows):
            position = positions[row]
            vacant = <rank_t>(position >> 63) if masked else 0  # a branch here would be mispredicted
            item = (<const rank_t*>(row_start(&source, 0, row) + (position & ~<int64_t>vacant) * source.stride))[0]
            (<rank_t*>row_start(&values, 0, row))[0] = (item & ~vacant) | (filler & vacant)
            store_index(row_start(&indices, 0, row), position, indices.width)
        positions += VEC_BYTES // sizeof(lane_t)
        values.data += values.stride
        indices.data += indices.stride


cdef void write_columns(
    const TopK* job, Py_ssize_t outer, Py_ssize_t inner, Py_ssize_t rows, const lane_t* positions, rank_t filler
) noexcept nogil:
    cdef int step = VEC_BYTES // sizeof(lane_t)
    cdef Layout source = tile_layout(&job.source, outer, inner, 0), values = tile_layout(&job.values, outer, inner, 0)
    cdef Layout indices = tile_layout(&job.indices, outer, inner, 0)
    while rows > 0:
        if rows >= step and indices.width == 8 and not job.mask.data:  # the usual case unrolls
            write_lanes(source, values, indices, step, positions, False, filler)
        else:
            write_lanes(source, values, indices, min(rows, step), positions, True, filler)
        rows -= step
        positions += values.length * step
        source.data += step * source.inner_stride
        values.data += step * values.inner_stride
        indices.data += step * indices.inner_stride
