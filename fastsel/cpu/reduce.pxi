# Reduces the rows of values that share a key.
#
# Rows are taken in sorted order, in chunks of a fixed size, so the order of operations does not
# depend on threads. The part of a chunk before its first mark belongs to a run that began earlier.
# Those leads are reduced first, in parallel, which keeps one huge run fast.

cdef enum Reduction:
    SUM, MEAN, MIN, MAX, PROD, FIRST, LAST

cdef enum:
    REDUCED_CHUNK = 8192

cdef struct Reducing:
    Layout values  # a matrix
    const int64_t* positions  # of the rows, in sorted order; NULL if they are in order
    NumberType given, result
    Reduction reduction
    bint in_pairs  # neighbouring columns are the parts of a complex number
    const uint64_t* words
    Py_ssize_t chunks
    int64_t* groups_before  # each chunk
    void* leads  # (chunk, column)
    bint leading  # the first of the two stages
    char* out


cdef inline number_t combine(Reduction reduction, char kind, number_t a, number_t b) noexcept nogil:
    cdef int64_t bias = ~INT64_MAX if kind == b"u" else 0
    if reduction == FIRST or reduction == LAST:
        return a if reduction == FIRST else b
    if number_t is double:
        if reduction == MIN or reduction == MAX:
            return b if (b < a if reduction == MIN else b > a) | (b != b) else a
        return a * b if reduction == PROD else a + b
    else:
        if kind == b"m" and min(a, b) == ~INT64_MAX:
            return ~INT64_MAX
        if reduction == MIN or reduction == MAX:
            return (min(a ^ bias, b ^ bias) if reduction == MIN else max(a ^ bias, b ^ bias)) ^ bias
        return <int64_t>(<uint64_t>a * <uint64_t>b if reduction == PROD else <uint64_t>a + <uint64_t>b)


cdef inline void combine_complex(Reduction reduction, double* a, const double* b) noexcept nogil:
    if reduction == PROD:
        a[0], a[1] = a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]
        return
    cdef int part = a[0] == b[0]
    cdef bint better = b[part] < a[part] if reduction == MIN else b[part] > a[part]
    if a[0] == a[0] and a[1] == a[1] and (better or b[0] != b[0] or b[1] != b[1]):
        a[0], a[1] = b[0], b[1]


cdef inline void combine_rows(
    const Reducing* job, number_t* total, const number_t* row, Py_ssize_t count
) noexcept nogil:
    cdef Reduction reduction = job.reduction
    cdef char kind = job.given.kind
    cdef Py_ssize_t i
    if number_t is double and job.in_pairs:
        for i in range(count // 2):
            combine_complex(reduction, <double*>total + 2 * i, <const double*>row + 2 * i)
    elif reduction <= MEAN and kind != b"m":
        for i in range(count):
            total[i] = combine(SUM, 0, total[i], row[i])
    else:
        for i in range(count):
            total[i] = combine(reduction, kind, total[i], row[i])


cdef inline void load_tile(
    const Reducing* job, Py_ssize_t start, Py_ssize_t rows, Py_ssize_t column, Py_ssize_t columns, number_t* tile
) noexcept nogil:
    cdef const Layout* values = &job.values
    cdef const char* first = values.data + column * values.inner_stride
    cdef Py_ssize_t row, line, at
    if columns == 1 and job.positions == NULL:
        load_numbers(job.given, first + start * values.stride, values.stride, rows, tile)
        return
    for row in range(start, start + rows):
        at = row
        if job.positions:
            at = job.positions[min(row + 8, values.length - 1)]
            for line in range(min(8, ceil_div(columns * values.width, CACHE_LINE))):
                prefetch(first + at * values.stride + line * CACHE_LINE)
            at = job.positions[row]
        load_numbers(job.given, first + at * values.stride, values.inner_stride, columns, tile)
        tile += columns


cdef inline void store_totals(
    const Reducing* job, number_t* totals, const int64_t* starts, Py_ssize_t count, Py_ssize_t group,
    Py_ssize_t column, Py_ssize_t columns,
) noexcept nogil:
    cdef Py_ssize_t i, j, row_bytes = job.values.inner * job.result.width
    cdef char* out = job.out + group * row_bytes + column * job.result.width
    if job.reduction == MEAN:
        for i in range(count):
            for j in range(i * columns, (i + 1) * columns):
                if number_t is double or totals[j] != ~INT64_MAX:
                    totals[j] = totals[j] / (starts[i + 1] - starts[i])
    if columns == job.values.inner:
        store_numbers(job.result, totals, count * columns, out)
    else:
        for i in range(count):
            store_numbers(job.result, totals + i * columns, columns, out + i * row_bytes)


cdef inline Py_ssize_t chunk_stop(const Reducing* job, Py_ssize_t chunk) noexcept nogil:
    return min(job.values.length, (chunk + 1) * REDUCED_CHUNK)


cdef inline Py_ssize_t chunk_lead(const Reducing* job, Py_ssize_t chunk) noexcept nogil:
    """Where a chunk's first mark is, or its end."""
    cdef Py_ssize_t word, stop = chunk_stop(job, chunk)
    for word in range(chunk * REDUCED_CHUNK // WORD, ceil_div(stop, WORD)):
        if job.words[word]:
            return word * WORD + lowest_bit(job.words[word])
    return stop


cdef inline Py_ssize_t total_long_runs(
    const Reducing* job, Py_ssize_t start, Py_ssize_t rows, const number_t* tile, number_t* totals, int64_t* starts
) noexcept nogil:
    """As `total_runs`, for one column in which a mispredicted branch for each run costs little."""
    cdef uint64_t marks = job.words[start // WORD] >> start % WORD & low_bits(rows)
    cdef Py_ssize_t i, stop, run = 0, at = 0
    cdef number_t total = totals[0]
    while True:
        stop = lowest_bit(marks) if marks else rows
        if job.reduction <= MEAN and job.given.kind != b"m":
            for i in range(at, stop):
                total = combine(SUM, 0, total, tile[i])
        else:
            for i in range(at, stop):
                total = combine(job.reduction, job.given.kind, total, tile[i])
        totals[run] = total
        if not marks:
            return run
        run += 1
        starts[run], total, at, marks = start + stop, tile[stop], stop + 1, marks & (marks - 1)


cdef inline Py_ssize_t total_runs(
    const Reducing* job, Py_ssize_t start, Py_ssize_t rows, Py_ssize_t columns, const number_t* tile,
    number_t* totals, int64_t* starts,
) noexcept nogil:
    """Adds rows to the open run in `totals[0]` and to those that they begin, and returns how many they do."""
    cdef Py_ssize_t run = 0
    cdef size_t at
    cdef bint begins
    cdef number_t total = totals[0], combined
    cdef Reduction reduction = job.reduction
    cdef char kind = job.given.kind
    cdef number_t[2] either
    if columns == 1 and rows == WORD and job.words[start // WORD] == ~<uint64_t>0:  # no duplicates: the usual case
        memcpy(totals + 1, tile, WORD * sizeof(number_t))
        for run in range(WORD):
            starts[run + 1] = start + run
        return WORD
    if columns == 1 and count_bits(job.words[start // WORD]) <= WORD // 8:
        return total_long_runs(job, start, rows, tile, totals, starts)
    for at in range(<size_t>start, <size_t>(start + rows)):
        begins = (job.words[at // WORD] >> at % WORD) & 1
        starts[run + 1] = at
        run += begins
        if columns == 1:
            combined = combine(reduction, kind, total, tile[0])
            either[0], either[1] = combined, tile[0]  # a branch here would be mispredicted
            total = totals[run] = either[begins]
        elif begins:
            memcpy(totals + run * columns, tile, columns * sizeof(number_t))
        else:
            combine_rows(job, totals + run * columns, tile, columns)
        tile += columns
    return run


cdef void reduce_columns(
    const Reducing* job, Py_ssize_t chunk, Py_ssize_t column, Py_ssize_t columns, number_t* totals
) noexcept nogil:
    cdef number_t[BATCH] tile
    cdef int64_t[BATCH + 2] starts
    cdef number_t* leads = <number_t*>job.leads + column
    cdef Py_ssize_t rows, ended, group = job.groups_before[chunk], row_size = job.values.inner
    cdef Py_ssize_t start = chunk_lead(job, chunk), stop = chunk_stop(job, chunk)
    if job.leading:
        start, stop = chunk * REDUCED_CHUNK, start
    if start == stop:
        return
    load_tile(job, start, 1, column, columns, totals)
    starts[0] = start
    start += 1
    while start < stop:
        rows = min(BATCH // columns, WORD - start % WORD, stop - start)
        load_tile(job, start, rows, column, columns, &tile[0])
        ended = total_runs(job, start, rows, columns, &tile[0], totals, starts)
        if ended:
            store_totals(job, totals, starts, ended, group, column, columns)
            memcpy(totals, totals + ended * columns, columns * sizeof(number_t))
            starts[0] = starts[ended]
            group += ended
        start += rows
    if job.leading:
        memcpy(leads + chunk * row_size, totals, columns * sizeof(number_t))
        return
    while stop == (chunk + 1) * REDUCED_CHUNK and chunk + 1 < job.chunks:
        chunk += 1
        stop = chunk_lead(job, chunk)
        if stop > chunk * REDUCED_CHUNK:
            combine_rows(job, totals, leads + chunk * row_size, columns)
    starts[1] = stop
    store_totals(job, totals, starts, 1, group, column, columns)


cdef void reduce_chunk(const Reducing* job, Py_ssize_t task, number_t* totals) noexcept nogil:
    cdef Py_ssize_t chunk = task % job.chunks, column = task // job.chunks * BATCH, word, marked = 0
    reduce_columns(job, chunk, column, min(<Py_ssize_t>BATCH, job.values.inner - column), totals)
    if job.leading and column == 0:
        for word in range(chunk * REDUCED_CHUNK // WORD, ceil_div(chunk_stop(job, chunk), WORD)):
            marked += count_bits(job.words[word])
        job.groups_before[chunk + 1] = marked


cdef int reduce_runs(Reducing* job, Marks marks, int threads) except -1:
    job.words, job.chunks = marks.words, ceil_div(job.values.length, REDUCED_CHUNK)
    _groups_before = new_zeros(8 * (job.chunks + 1), &job.groups_before)
    _leads = new_scratch(8 * job.chunks * job.values.inner, &job.leads)
    cdef Task run = <Task>reduce_chunk[int64_t]
    if job.result.kind == b"f" or job.result.kind == b"g":
        run = <Task>reduce_chunk[double]
    threads = useful_threads(2.0 * job.values.length * job.values.inner, threads)
    cdef Py_ssize_t chunk, tasks = job.chunks * ceil_div(job.values.inner, BATCH)
    job.leading = True
    if job.chunks > 1:
        parallel_for(run, job, tasks, threads, 2 * BATCH_BYTES)
    for chunk in range(job.chunks):
        job.groups_before[chunk + 1] += job.groups_before[chunk]
    job.leading = False
    return parallel_for(run, job, tasks, threads, 2 * BATCH_BYTES)


cdef OwnedPairs sort_keys(const Layout* keys, const Order* order, const Layout* payload, int threads):
    if keys.width == 4:
        return sort_flat(keys, order, POSITIONS, threads, <int32_t*>NULL, payload)
    return sort_flat(keys, order, POSITIONS, threads, <int64_t*>NULL, payload)


cdef inline bint descends_early(const Layout* keys) noexcept:
    """Of contiguous keys, which are their own ranks."""
    cdef Py_ssize_t count = min(flat_size(keys), <Py_ssize_t>REDUCED_CHUNK)
    if keys.width == 4:
        return next_descent(<const int32_t*>keys.data, 0, count) < count
    return next_descent(<const int64_t*>keys.data, 0, count) < count


def reduce_by_key(list owned_keys, key, _cells, tuple sizes, cnp.ndarray values not None, how, Py_ssize_t threads):
    cdef int allowed = allowed_threads(threads)
    cdef cnp.ndarray keys = owned_keys.pop()
    cdef Layout flat = array_line(keys), payload
    cdef Order order = read_order(key)
    cdef Reducing job
    job.values, job.positions = view_layout(host_view(values, 0)), NULL
    cdef str given_kind, result_kind
    cdef cnp.dtype result_dtype
    job.reduction, given_kind, _, result_kind, result_dtype, job.in_pairs = <tuple>how
    job.given = NumberType(ord(given_kind), job.values.width)
    job.result = NumberType(ord(result_kind), result_dtype.itemsize)

    cdef bint descended = descends_early(&flat)
    cdef Marks marks = None if descended else mark_changes(&flat, &order, allowed, &descended)
    cdef OwnedPairs sorted
    if descended:
        # Single values travel with their keys, which saves gathering them afterwards.
        payload = column_layout(&job.values, 0)
        sorted = sort_keys(&flat, &order, &payload if job.values.inner == 1 else <Layout*>NULL, allowed)
        if job.values.inner == 1:
            job.values.data, job.values.stride = <char*>sorted.pairs.positions, 8
        else:
            job.positions = sorted.pairs.positions
        keys, flat = None, sorted.line()
        marks = mark_sorted(sorted, allowed)
    cdef cnp.npy_intp[2] shape = [marks.total, job.values.inner]
    cdef cnp.ndarray out = allocate(values.ndim, shape, result_dtype)
    job.out = out.data
    reduce_runs(&job, marks, allowed)
    if descended:
        sorted.positions = None  # before the coordinates take their memory
    shape[:] = [len(sizes), marks.total]
    cdef cnp.ndarray coordinates = allocate(2, shape, <cnp.dtype>SIGNED[4])
    unpack_keys(&flat, False, marks, sizes, coordinates, allowed)
    return coordinates, out
