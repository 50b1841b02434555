# Top-k over ragged rows: each class of lengths runs as a dense call whose rows are listed.

cdef enum:
    CLASSES = 24

cdef struct Segments:
    Shares shares
    Address offsets
    int64_t items, k
    Address class_rows, result_offsets, listed


def segment_top_k(Queue queue, DeviceArray source, DeviceArray offsets, int64_t k, key, bint ordered, _threads):
    cdef DeviceArray starts = queue.scratch(offsets.shape, INT64)  # a copy, so that what was checked is what is used
    pack_digits(queue, [offsets], (1 << 63,), starts, False)
    cdef Segments job
    cdef int64_t blocks, rows = offsets.size - 1
    _share_memory = cut_shares(queue, &job.shares, rows, variants.SEGMENTS, &blocks)
    job.offsets, job.items, job.k, job.class_rows = starts.pointer, source.size, k, job.shares.report.words + 3 * 8
    cdef const uint64_t* report = queue.ask(variants.SEGMENTS, "measure_rows", blocks, &job, 3 + CLASSES)
    if report[2]:
        return ~report[2]

    total, class_rows = report[1], [report[3 + number] for number in range(<int>CLASSES)]
    class_starts = np.cumsum([0, *class_rows], dtype=INT64)
    cdef DeviceArray cursors = upload(queue, class_starts), listed = queue.scratch((rows,), INT64)
    cdef DeviceArray values = queue.empty((total,), source.dtype), indices = queue.empty((total,), INT64)
    cdef DeviceArray result_offsets = queue.empty(offsets.shape, INT64)
    job.class_rows, job.result_offsets, job.listed = cursors.pointer, result_offsets.pointer, listed.pointer
    queue.launch(variants.SEGMENTS, "list_rows", blocks, &job)

    cdef TopK dense
    cdef int number
    cdef Key read = read_key(key)
    cdef int64_t stride = source.steps[0]
    memset(&dense, 0, sizeof(TopK))
    dense.source, dense.values, dense.indices, dense.index_bytes = source.pointer, values.pointer, indices.pointer, 8
    dense.offsets, dense.result_offsets = starts.pointer, result_offsets.pointer
    # A ragged row's offset takes the place of a dense row's number.
    dense.source_strides, dense.index_strides = Strides(0, stride, stride), Strides(0, 8, 8)
    dense.value_strides = Strides(0, values.itemsize, values.itemsize)
    for number in range(<int>CLASSES):
        if class_rows[number] and k:
            dense.rows = dense.inner = class_rows[number]
            dense.length = <int64_t>32 << 2 * number
            dense.k, dense.listed = min(k, dense.length), listed.pointer + 8 * <int64_t>class_starts[number]
            launch_top_k(queue, &dense, &read, ordered, "auto", dense.length // 4 if number else 1)
    return values, indices, result_offsets
