# Top-k over ragged rows. Rows of about the same length share a plan, and each is then scanned as
# the only row of a dense array.

cdef enum:
    LENGTH_CLASSES = 64  # class c holds lengths above 2**(c - 1), up to 2**c

cdef struct Ragged:
    TopK whole  # the values and the results, each as one row
    const int64_t* offsets
    const int64_t* result_offsets
    const int64_t* task_starts
    Py_ssize_t longest  # rows beyond this are shared between threads afterwards
    uint64_t classes  # a bit for each that occurs
    Plan[LENGTH_CLASSES] plans


cdef inline void point_at_row(TopK* job, const Ragged* ragged, Py_ssize_t row) noexcept nogil:
    cdef const TopK* whole = &ragged.whole
    cdef int64_t start = ragged.offsets[row], result_start = ragged.result_offsets[row]
    job.source.data = whole.source.data + start * whole.source.stride
    job.source.length = ragged.offsets[row + 1] - start
    job.values.data = whole.values.data + result_start * whole.values.stride
    job.indices.data = whole.indices.data + result_start * whole.indices.stride
    job.k, job.first_index = ragged.result_offsets[row + 1] - result_start, start


cdef Py_ssize_t carve_classes(const Ragged* ragged, char* free, Workspace* spaces) noexcept nogil:
    cdef TopK job = ragged.whole
    cdef Workspace unused
    cdef Py_ssize_t size = 0
    cdef int length_class
    for length_class in range(LENGTH_CLASSES):
        if ragged.classes >> length_class & 1:
            job.plan, job.k = ragged.plans[length_class], min(ragged.whole.k, <Py_ssize_t>1 << length_class)
            if free:
                carve_workspace(&job, free + size, spaces + length_class)
                spaces[length_class].rows.order = &ragged.whole.order  # `job` is about to go
            size += carve_workspace(&job, NULL, &unused)
    return size


cdef void scan_ragged(const Ragged* ragged, Py_ssize_t task, rank_t* scratch) noexcept nogil:
    cdef Workspace[LENGTH_CLASSES] spaces
    cdef TopK job = ragged.whole
    cdef Py_ssize_t row, length
    cdef Workspace* space
    carve_classes(ragged, <char*>scratch, spaces)
    for row in range(ragged.task_starts[task], ragged.task_starts[task + 1]):
        length = ragged.offsets[row + 1] - ragged.offsets[row]
        if 0 < length <= ragged.longest:
            point_at_row(&job, ragged, row)
            job.plan, space = ragged.plans[length_class_of(length)], spaces + length_class_of(length)
            scan_rows(&job, space, 0, 0, 1, 0, 0, length, <rank_t*>space.staged)


cdef inline int length_class_of(Py_ssize_t length) noexcept nogil:
    return bit_length((length - 1) | 15)


cdef inline double cost_before(const Ragged* ragged, Py_ssize_t row) noexcept nogil:
    """Nanoseconds, roughly, for the rows before this one."""
    return 0.3 * (ragged.offsets[row] - ragged.offsets[0]) + 10.0 * ragged.result_offsets[row] + 30.0 * row


cdef int run_ragged(Ragged* ragged, Py_ssize_t rows, int threads, rank_t* _width) except -1:
    cdef double cost = cost_before(ragged, rows), passed = 0
    threads = useful_threads(cost, threads)
    cdef Py_ssize_t row, length, k = ragged.whole.k, task = 0, tasks = threads * TASKS_PER_THREAD if threads > 1 else 1
    ragged.longest = SHARED_SORT_K if k >= SHARED_SORT_K else <Py_ssize_t>max(1e5, cost / (0.3 * 2 * tasks))
    ragged.classes = 0
    cdef list long_rows = []
    for row in range(rows):
        length = ragged.offsets[row + 1] - ragged.offsets[row]
        if length > ragged.longest:
            long_rows.append(row)
            cost -= cost_before(ragged, row + 1) - cost_before(ragged, row)
        elif length:
            ragged.classes |= <uint64_t>1 << length_class_of(length)

    cdef cnp.ndarray bounds = np.full(tasks + 1, rows, np.int64)
    cdef int64_t* task_starts = <int64_t*>bounds.data
    for row in range(rows):
        while task < tasks and passed * tasks >= cost * task:
            task_starts[task] = row
            task += 1
        if ragged.offsets[row + 1] - ragged.offsets[row] <= ragged.longest:
            passed += cost_before(ragged, row + 1) - cost_before(ragged, row)
    ragged.task_starts = task_starts

    cdef TopK job = ragged.whole
    cdef int length_class
    for length_class in range(bit_length(ragged.classes)):
        job.source.length = <Py_ssize_t>1 << length_class
        ragged.plans[length_class] = plan_top_k(&job.source, min(k, job.source.length), False, AUTO, 1)
    parallel_for(<Task>scan_ragged[rank_t], ragged, tasks, threads, carve_classes(ragged, NULL, NULL))
    for row in long_rows:
        point_at_row(&job, ragged, row)
        job.plan = plan_top_k(&job.source, job.k, False, AUTO, threads)
        run_top_k(&job, _width)
    return 0


def segment_top_k(cnp.ndarray source not None, offsets, Py_ssize_t k, key, bint ordered, Py_ssize_t threads):
    # A private copy, so that what was checked is what is used.
    cdef const int64_t[::1] starts = np.array(offsets, np.int64)
    cdef Py_ssize_t row, rows = len(starts) - 1, length = source.shape[0]
    cdef cnp.ndarray result_offsets = new_array(rows + 1, 8)
    cdef int64_t* result_starts = <int64_t*>result_offsets.data
    result_starts[0] = 0
    for row in range(rows + 1):
        if not (starts[row - 1] if row else 0) <= starts[row] <= length:
            return row
        if row:
            result_starts[row] = result_starts[row - 1] + min(k, starts[row] - starts[row - 1])
    cdef cnp.npy_intp total = result_starts[rows]
    values, indices = allocate(1, &total, source.descr), new_array(total, 8)
    if total == 0:
        return values, indices, result_offsets

    cdef Ragged ragged
    memset(&ragged.whole, 0, sizeof(TopK))
    ragged.whole.source = view_layout(host_view(source, 0))
    ragged.whole.values, ragged.whole.indices = array_layout(values, 0), array_layout(indices, 0)
    ragged.whole.order, ragged.whole.k, ragged.whole.ordered = read_order(key), k, ordered
    ragged.whole.first_limit = ragged.whole.order.highest
    ragged.offsets, ragged.result_offsets = &starts[0], result_starts
    cdef int width = ragged.whole.source.width, allowed = allowed_threads(threads)
    if width == 1:
        run_ragged(&ragged, rows, allowed, <int8_t*>NULL)
    elif width == 2:
        run_ragged(&ragged, rows, allowed, <int16_t*>NULL)
    elif width == 4:
        run_ragged(&ragged, rows, allowed, <int32_t*>NULL)
    else:
        run_ragged(&ragged, rows, allowed, <int64_t*>NULL)
    return values, indices, result_offsets
