# Sorts keys with their positions, and launches cuda/kernels/reduce.cu on the runs.

cdef enum:
    MOST_LEVELS = 8
    MOST_UNPACKED = 6  # dimensions; more take a launch of their own
    CHECKED_FIRST = 4096

# Sorting fewer keys takes little longer than waiting to hear whether they are in order.
FEWEST_CHECKED = 1 << 18
FEWEST_WITHOUT_STARTS = 1 << 22  # for fewer, listing them takes no longer than waiting to hear if that is needed
FEWEST_WIDE_STARTS = 1 << 32

cdef struct Reduce:
    Address values, entries, keys
    int64_t key_bytes, index_bits, rows, columns, stride, part_stride
    Address words
    Starts starts
    Address word_groups
    int64_t groups
    Address out
    int64_t level
    Address[MOST_LEVELS] blocks
    Address coordinates
    int64_t dimensions
    Divider[MOST_UNPACKED] sizes


cdef Marks mark_if_in_order(Queue queue, DeviceArray keys, const Key* key):
    if keys.size < FEWEST_CHECKED or run_marks(queue, keys[:CHECKED_FIRST], key).count(queue).descended:
        return None
    cdef Marks marks = run_marks(queue, keys, key).count(queue)
    return None if marks.descended else marks


cdef int reduce_runs(Queue queue, Reduce* job, variant, int64_t parts, bint has_gap) except -1:
    cdef DeviceArray blocks
    cdef list levels = []
    job.level = 1
    while has_gap and job.rows - job.groups >= <int64_t>1 << 5 * job.level:  # else no run holds such a block
        blocks = queue.allocate(8 * parts * (job.rows >> 5 * job.level))
        levels.append(blocks)
        job.blocks[job.level - 1] = blocks.pointer
        name, threads = ("reduce_lanes", blocks.size) if job.columns == 1 else ("reduce_blocks", blocks.size // 8)
        queue.launch(variant, name, queue.blocks_for(threads, variant.threads), job)
        job.level += 1
    if job.word_groups:
        return queue.launch(variant, "reduce_marked", ceil_div(job.rows, variant.threads), job)
    return queue.launch(variant, "reduce_runs", ceil_div(job.groups * job.columns, variant.threads), job)


cdef list find_runs(Queue queue, Reduce* job, DeviceArray keys, const Key* key, const Entries* made):
    """Returns the memory that the job then reads, the first of which has the marks if there are any."""
    cdef DeviceArray entries, starts
    cdef Few few
    if fits_one_block(queue, job.rows, made):
        entries, starts = queue.allocate(job.rows * made.entry_bytes), queue.allocate(4 * (job.rows + 1))
        job.entries, job.starts = entries.pointer, Starts(starts.pointer, False)
        few = Few(item_sort_job(keys, made), Report(0, 0), Outputs(0, 0, 0, 0), starts.pointer, False)
        few.sort.target = job.entries
        job.groups = count_few(queue, &few, made)
        return [entries, starts]
    cdef Marks marks = mark_if_in_order(queue, keys, key)
    if marks is None:
        marks = sort_and_mark(queue, keys, made)
        job.entries = marks.source.pointer
    cdef bint wide = job.rows >= FEWEST_WIDE_STARTS, counted = not job.entries or job.rows >= FEWEST_WITHOUT_STARTS
    if job.entries and counted:
        marks.count(queue)
    job.keys, job.words = keys.pointer, marks.job.words
    if counted and job.columns == 1 and 4 * marks.total > 3 * job.rows and not marks.has_gap and not wide:
        starts = queue.allocate(2 * marks.words.size)
        job.word_groups = marks.job.word_groups = starts.pointer
        marks.job.kind = BITMAP
    else:
        starts = queue.allocate((8 if wide else 4) * ((marks.total if counted else job.rows) + 1))
        job.starts = marks.job.starts = Starts(starts.pointer, wide)
    if counted:
        marks.expand(queue, 0, keys.dtype)
    else:
        marks.count_and_expand(queue, 0, keys.dtype)
    job.groups = marks.total
    return [marks, starts]


def reduce_by_key(
    Queue queue, list owned_keys, given_key, uint64_t cells, tuple sizes, DeviceArray values, how, _threads
):
    cdef Key key = read_key(given_key)
    cdef Reduce job
    memset(&job, 0, sizeof(Reduce))
    job.rows, job.stride, job.part_stride = values.sizes[0], values.steps[0], values.steps[values.ndim - 1]
    cdef int64_t parts = values.size // job.rows
    job.values, job.columns = values.pointer, parts // 2 if how.in_pairs else parts
    job.key_bytes, job.index_bits = key.width, bit_length(job.rows)
    cdef Entries made = entries_in_range(&key, key.shift, cells - 1, job.rows, True)
    memory = find_runs(queue, &job, owned_keys.pop(), &key, &made)
    cdef bint has_gap = not job.words or (<Marks>memory[0]).has_gap

    cdef DeviceArray out = queue.empty((job.groups,) + values.shape[1:], how.result_dtype)
    cdef DeviceArray coordinates = queue.empty((len(sizes), job.groups), INT64)
    cdef DeviceArray flat = None if len(sizes) <= MOST_UNPACKED else queue.scratch((job.groups,), INT64)
    for size in sizes if flat is None else (cells,):
        job.sizes[job.dimensions] = divider_by(size)
        job.dimensions += 1
    job.out, job.coordinates = out.pointer, coordinates.pointer if flat is None else flat.pointer
    reduce_runs(queue, &job, variants.reduce_module(how, made.entry_bytes), parts, has_gap)
    if flat is not None:
        unpack_digits(queue, coordinates, sizes, flat, 0)
    return coordinates, out
