# Launches cuda/kernels/rows.cu.

# Comparing rows takes less time than packing and sorting them up to this many for each key that they fill.
COMPARED_ROWS_PER_KEY = 400_000
MOST_SAMPLED_ROWS = 2048

cdef enum:
    MOST_COMPARED_COLUMNS = 256
    MOST_PAIRED_ITEMS = 1 << 24  # if all rows are compared with each other
    MOST_COMPARED_ROWS = 1_000_000  # the largest bucket then keeps one block busy for too long

cdef struct Rows:
    Address source
    int64_t rows, columns, stride, column_stride
    Order order
    Report report
    Address index, inverse
    int64_t samples
    Address ranks, splitters, starts, buckets, members


cdef Rows rows_job(Queue queue, DeviceArray matrix, key) except *:
    cdef Key read = read_key(key)
    return Rows(
        matrix.pointer, matrix.sizes[0], matrix.sizes[1], matrix.steps[0], matrix.steps[1], order_of(&read),
        queue.mailbox().report, 0, 0, 0, 0, 0, 0, 0, 0,
    )


def first_difference(Queue queue, DeviceArray matrix, key, DeviceArray index, DeviceArray inverse, _threads):
    cdef Rows job = rows_job(queue, matrix, key)
    job.index, job.inverse = index.pointer, inverse.pointer
    variant = variants.rows_module(matrix.itemsize)
    # Few blocks, because an early difference spares the later rows.
    cdef int64_t blocks = min(ceil_div(job.rows, variant.threads), 2 * queue.card.multiprocessors)
    return job.columns - <int64_t>queue.ask(variant, "find_difference", blocks, &job, 2)[1]


def rank_rows(Queue queue, DeviceArray matrix, key, double keys, _threads):
    cdef Rows job = rows_job(queue, matrix, key)
    keys = keys or min(0.7, 0.15 + job.columns * matrix.itemsize / 80.0)  # narrow rows are likely to pack well
    if job.columns > MOST_COMPARED_COLUMNS or job.rows > min(keys * <double>COMPARED_ROWS_PER_KEY, MOST_COMPARED_ROWS):
        return None
    cdef DeviceArray ranks = queue.scratch((job.rows,), INT32), memory
    job.ranks, job.samples = ranks.pointer, job.rows
    if job.rows > MOST_SAMPLED_ROWS or job.rows * matrix.size > MOST_PAIRED_ITEMS:
        job.samples = min(MOST_SAMPLED_ROWS, <int64_t>(3 * sqrt(job.rows)))
        memory = queue.allocate(4 * (3 * job.samples + 2 + 2 * job.rows))
        job.buckets, job.members = memory.pointer, memory.pointer + 4 * job.rows
        job.splitters, job.starts = job.members + 4 * job.rows, job.members + 4 * (job.rows + job.samples)
    variant = variants.rows_module(matrix.itemsize)
    queue.launch(variant, "rank_sample", job.samples, &job)
    if job.samples < job.rows:
        queue.launch(variant, "find_buckets", ceil_div(job.rows, variant.threads), &job)
        queue.launch(variant, "list_buckets", ceil_div(job.rows, variant.threads), &job)
        queue.launch(variant, "rank_in_buckets", job.samples + 1, &job)
    return ranks
