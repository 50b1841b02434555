# Whole passes that only measure: the range of each column, and where rows of a group first differ.

cdef enum:
    RANGED_ITEMS = 512  # their ranges stay in the L1 cache

cdef struct Survey:
    Layout source  # flat, or a matrix
    Py_ssize_t columns  # -1 for a flat source
    Order order
    Shares shares
    int64_t* results
    const int64_t* index
    const int64_t* inverse


cdef struct Range:
    int64_t least, greatest
    int64_t any_bits, all_bits  # the OR and the AND of the ranks


cdef inline void widen_range(Range* whole, Range part) noexcept nogil:
    whole.least, whole.greatest = min(whole.least, part.least), max(whole.greatest, part.greatest)
    whole.any_bits, whole.all_bits = whole.any_bits | part.any_bits, whole.all_bits & part.all_bits


cdef inline Range range_of(const rank_t* ranks, Py_ssize_t count) noexcept nogil:
    cdef rank_t least, greatest, any_bits = 0, all_bits = -1
    cdef Py_ssize_t i
    find_extremes(ranks, count, &least, &greatest)
    for i in range(count):
        any_bits |= ranks[i]
        all_bits &= ranks[i]
    return Range(least, greatest, any_bits, all_bits)


cdef void range_across_rows(
    const Survey* job, Py_ssize_t start, Py_ssize_t stop, Range* ranges, rank_t* buffer
) noexcept nogil:
    """Reads a few whole rows at a time, and keeps a range for each of their items."""
    cdef rank_t[RANGED_ITEMS] least, greatest, any_bits, all_bits
    cdef Py_ssize_t i, count, columns = job.columns
    cdef Py_ssize_t items = clamp((stop - start) // 16, 1, RANGED_ITEMS // columns) * columns
    cdef Layout flat = join_lines(job.source)
    cdef const rank_t* ranks = view_ranks(&flat, &job.order, start * columns, items, buffer)
    for i in range(items):
        least[i] = greatest[i] = any_bits[i] = all_bits[i] = ranks[i]
    start, stop = start * columns + items, stop * columns
    while start < stop:
        count = min(items, stop - start)
        ranks = view_ranks(&flat, &job.order, start, count, buffer)
        for i in range(count):
            least[i], greatest[i] = min(least[i], ranks[i]), max(greatest[i], ranks[i])
            any_bits[i], all_bits[i] = any_bits[i] | ranks[i], all_bits[i] & ranks[i]
        start += count
    for start in range(items // columns):
        for i in range(start * columns, (start + 1) * columns):
            widen_range(ranges + i - start * columns, Range(least[i], greatest[i], any_bits[i], all_bits[i]))


cdef void range_share(const Survey* job, Py_ssize_t share, rank_t* ranks) noexcept nogil:
    cdef Py_ssize_t column, count, start = share * job.shares.size, stop = share_stop(&job.shares, share)
    cdef Py_ssize_t columns = llabs(job.columns)
    cdef Range* ranges = <Range*>job.results + share * (columns + 2)  # the gap keeps threads off each other's lines
    cdef Layout line = job.source
    for column in range(columns):
        ranges[column] = Range(job.order.highest, job.order.lowest, 0, -1)
    cdef bint in_long_lines = join_lines(line).inner >= 2 * SHORTEST_COPIED_LINE and line.inner_stride == line.width
    if 1 < job.columns <= RANGED_ITEMS and in_long_lines:
        range_across_rows(job, start, stop, ranges, ranks)
        return
    while start < stop:
        count = min(<Py_ssize_t>BATCH, stop - start)
        for column in range(columns):
            if job.columns >= 0:
                line = column_layout(&job.source, column)
            widen_range(ranges + column, range_of(view_ranks(&line, &job.order, start, count, ranks), count))
        start += count


cdef cnp.ndarray find_ranges(const Layout* source, Py_ssize_t columns, const Order* order, int threads):
    """Memory that begins with a Range for each column."""
    cdef Survey job
    cdef Py_ssize_t share, column, count = llabs(columns)
    job.source, job.columns, job.order = source[0], columns, order[0]
    job.shares = cut_shares(flat_size(source) if columns < 0 else source.length, 0.5 * count, threads, 2)
    cdef cnp.ndarray results = new_array(job.shares.count * (count + 2) * sizeof(Range), 1)
    cdef Range* ranges = <Range*>results.data
    job.results = <int64_t*>ranges
    for_shares(
        by_width(source.width, <void*>range_share[int8_t], <void*>range_share[int16_t], <void*>range_share[int32_t],
                 <void*>range_share[int64_t]),
        &job, &job.shares,
    )
    for share in range(1, job.shares.count):
        for column in range(count):
            widen_range(ranges + column, ranges[share * (count + 2) + column])
    return results


cdef Range find_range(const Layout* flat, const Order* order, int threads) except *:
    cdef cnp.ndarray results = find_ranges(flat, -1, order, threads)
    return (<Range*>results.data)[0]


cdef int64_t find_neighbour(
    const Layout* flat, const Order* order, int64_t extreme, bint is_greatest, int threads
) except? -1:
    """The rank next to the least or the greatest. All are shifted, so that that one wraps round to the other end."""
    cdef int64_t top = top_rank(flat.width), by = (~top if is_greatest else top) - extreme
    cdef Order shifted = order[0]
    shifted.shift, shifted.lowest, shifted.highest = sign_extend(order.shift + by, flat.width), ~top, top
    cdef Range found = find_range(flat, &shifted, threads)
    return sign_extend((found.greatest if is_greatest else found.least) - by, flat.width)


def column_ranges(cnp.ndarray matrix not None, key, Py_ssize_t threads):
    cdef Layout source = view_layout(host_view(matrix, 0))
    cdef Order order = read_order(key)
    cdef cnp.ndarray results = find_ranges(&source, source.inner, &order, allowed_threads(threads))
    cdef Range found
    return [
        (
            key_of_rank(found.least, source.width), key_of_rank(found.greatest, source.width),
            <uint64_t>(found.any_bits ^ found.all_bits),
        )
        for found in (<Range*>results.data)[:source.inner]
    ]


cdef inline Py_ssize_t first_differing(
    const Layout* matrix, const Order* order, Py_ssize_t row, Py_ssize_t other, Py_ssize_t stop, rank_t* ranks
) noexcept nogil:
    """The first column below `stop` in which two rows differ, with their two `ranks` there, or else `stop`."""
    cdef const char* first = matrix.data + row * matrix.stride
    cdef const char* second = matrix.data + other * matrix.stride
    cdef Py_ssize_t column, stride = matrix.inner_stride
    cdef rank_t a, b
    for column in range(stop):
        a, b = (<const rank_t*>(first + column * stride))[0], (<const rank_t*>(second + column * stride))[0]
        if a != b:
            ranks[0], ranks[1] = rank_of(order, a), rank_of(order, b)
            if ranks[0] != ranks[1]:
                return column
    return stop


cdef inline bint have_same_bytes(
    const Layout* matrix, Py_ssize_t row, Py_ssize_t other, Py_ssize_t stop
) noexcept nogil:
    """A quick way to tell that two contiguous rows are equal below column `stop`."""
    return matrix.inner_stride == matrix.width and not memcmp(
        matrix.data + row * matrix.stride, matrix.data + other * matrix.stride, stop * matrix.width
    )


cdef void difference_share(const Survey* job, Py_ssize_t share, rank_t* _scratch) noexcept nogil:
    cdef Layout source = job.source
    cdef Py_ssize_t leader, row = share * job.shares.size, stop = share_stop(&job.shares, share), first = source.inner
    cdef rank_t[2] ranks
    while row < stop and first > 0:
        prefetch(job.index + job.inverse[min(row + 2 * SCATTER_AHEAD, stop - 1)])
        prefetch(source.data + job.index[job.inverse[min(row + SCATTER_AHEAD, stop - 1)]] * source.stride)
        leader = job.index[job.inverse[row]]
        if leader != row and not have_same_bytes(&source, row, leader, first):
            first = first_differing(&source, &job.order, row, leader, first, &ranks[0])
        row += 1
    job.results[share] = first


def first_difference(
    cnp.ndarray matrix not None, key, const int64_t[::1] index, const int64_t[::1] inverse, Py_ssize_t threads
):
    cdef Survey job
    job.source, job.order = view_layout(host_view(matrix, 0)), read_order(key)
    job.index, job.inverse = &index[0], &inverse[0]
    job.shares = cut_shares(job.source.length, 2 + job.source.inner, allowed_threads(threads), 2)
    cdef cnp.ndarray results = new_array(job.shares.count, 8)
    job.results = <int64_t*>results.data
    for_shares(
        by_width(job.source.width, <void*>difference_share[int8_t], <void*>difference_share[int16_t],
                 <void*>difference_share[int32_t], <void*>difference_share[int64_t]),
        &job, &job.shares,
    )
    return int(results.min())


cdef void descents_share(const Survey* job, Py_ssize_t share, rank_t* buffer) noexcept nogil:
    cdef Py_ssize_t i, count, found = 0, start = share * job.shares.size, stop = share_stop(&job.shares, share)
    cdef const rank_t* items
    cdef int in_batch
    while start < stop:
        count, in_batch = min(<Py_ssize_t>BATCH, stop - start), 0
        items = read_items(&job.source, start, count + 1, buffer)
        for i in range(count):
            in_batch += items[i + 1] <= items[i]
        found += in_batch
        start += count
    job.results[share] = found


def count_non_ascents(cnp.ndarray integers not None, Py_ssize_t threads):
    cdef Survey job
    job.source = flat_layout(integers)
    job.shares = cut_shares(max(0, flat_size(&job.source) - 1), 0.3, allowed_threads(threads))
    cdef cnp.ndarray results = new_array(job.shares.count, 8)
    job.results = <int64_t*>results.data
    cdef Task run = <Task>descents_share[int32_t] if job.source.width == 4 else <Task>descents_share[int64_t]
    for_shares(run, &job, &job.shares)
    return int(results.sum())
