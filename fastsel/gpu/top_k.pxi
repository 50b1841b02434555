# Launches a top-k plan.

cdef enum:
    ROW_STATE_BYTES = 48
    DIGITS = 257

cdef struct Strides:
    int64_t outer, along, inner

cdef struct TopK:
    Address source, mask, values, indices, listed, offsets, result_offsets, candidates, candidate_counts, states
    Strides source_strides, mask_strides, value_strides, index_strides
    int64_t rows, inner, length, k, outers
    Divider band, band_rows
    int64_t index_bits, index_bytes
    Order order
    int64_t sample_rounds, sample_rank, sure_rank, blocks_per_row, candidate_slots, lane_bits

cdef struct Pass:
    TopK job
    Address positions, counts
    int64_t share, shift, is_last


cdef int launch_pass(Queue queue, variant, Pass* step) except -1:
    cdef int64_t blocks = step.job.rows * step.job.blocks_per_row
    if step.counts:
        queue.launch(variant, "count_digits", blocks, step)
        queue.launch(variant, "sum_digits", ceil_div(32 * DIGITS * step.job.rows, variant.threads), step)
    return queue.launch(variant, "place_digits", blocks, step)


cdef int sort_by_digits(Queue queue, variant, const TopK* job, int width, int64_t share, bint counts_first) except -1:
    cdef DeviceArray counts = queue.allocate(4 * DIGITS * job.rows * (job.blocks_per_row + 1)) if counts_first else None
    cdef Pass last = Pass(job[0], 0, address_of(counts), share, 24, True), lower = last
    cdef int64_t n = job.length
    if width == 2:
        between = queue.allocate(6 * job.rows * n)
        lower.job.indices = last.positions = between.pointer
        lower.job.values = last.job.source = between.pointer + 4 * job.rows * n
        lower.job.value_strides = last.job.source_strides = Strides(2 * n * job.inner, 2, 2 * n)
        lower.job.index_strides = Strides(4 * n * job.inner, 4, 4 * n)
        lower.job.k, lower.job.index_bytes, lower.shift, lower.is_last, last.job.mask = n, 4, 16, False, 0
        launch_pass(queue, variant, &lower)
    return launch_pass(queue, variant, &last)


cdef int launch_top_k(Queue queue, TopK* job, const Key* key, bint ordered, str method, int64_t shortest) except -1:
    """For a job whose arrays and sizes are set."""
    adjacent = job.inner > 1 and llabs(job.source_strides.inner) < llabs(job.source_strides.along)
    plan = plan_top_k(
        job.rows, job.length, job.k, key.width, adjacent, method, queue.card.multiprocessors, queue.card.shared_bytes,
        shortest, ordered,
    )
    (kernel, variant, blocks, job.sample_rounds, job.sample_rank, job.blocks_per_row, job.candidate_slots, finisher,
     entry_bytes, job.lane_bits, job.sure_rank, share) = <tuple>plan
    job.order, job.index_bits = order_of(key), bit_length(job.length)
    if share:
        return sort_by_digits(queue, variant, job, key.width, share, kernel == "count_digits")
    if kernel != "filter_candidates" and job.blocks_per_row == 1:
        return queue.launch(variant, kernel, blocks, job)

    cdef DeviceArray candidates = queue.allocate(job.rows * job.candidate_slots * entry_bytes)
    job.candidates = candidates.pointer
    if kernel != "filter_candidates":
        queue.launch(variant, kernel, blocks, job)
        return queue.launch(variant, "merge_segments", ceil_div(32 * job.rows, variant.threads), job)
    cdef DeviceArray states = queue.allocate((ROW_STATE_BYTES + 8) * job.rows)
    job.states, job.candidate_counts = states.pointer, states.pointer + ROW_STATE_BYTES * job.rows
    if job.sample_rank or job.sure_rank or job.mask or job.candidate_slots < job.length:
        queue.launch(variant, "guess_limit", job.rows, job)
        queue.launch(variant, kernel, blocks, job)
    else:
        queue.launch(variant, "list_all_items", blocks, job, 0)
    if finisher:
        return queue.launch(finisher, "top_k_of_candidates", job.rows, job)
    cdef Sort sorting = sort_job(job.rows, job.candidate_slots)
    sorting.lengths, sorting.keep = job.candidate_counts, job.k
    sorting.skip = 0 if ordered or job.sure_rank else job.k - 1
    sort_rows(queue, sorting, candidates.pointer, entry_bytes, 4)
    blocks = queue.blocks_for(job.rows * min(job.k, job.candidate_slots), 4 * variant.threads)
    return queue.launch(variant, "write_candidates", job.rows * ceil_div(blocks, job.rows), job)


cdef inline int64_t band_for(const TopK* job, const Dim* outer, const Dim* inner) noexcept:
    """Where the results lie closer across the outer rows, those that share a cache line are written together."""
    if llabs(inner.strides[2]) <= llabs(outer.strides[2]):
        return inner.size
    return 8 if job.length < 32 * job.k else 32  # narrower bands favour writing, wider ones reading


def top_k(
    Queue queue, DeviceArray source, DeviceArray mask, DeviceArray values, DeviceArray indices, int axis, key,
    bint ordered, str method, _threads,
):
    cdef Dim[MOST_DIMS] dims
    cdef Dim outer, inner, along = Dim(1, [0, 0, 0, 0])
    cdef int dim
    for dim in range(source.ndim):
        dims[dim].size = source.sizes[dim]
        dims[dim].strides[:] = [
            source.steps[dim], values.steps[dim], indices.steps[dim], 0 if mask is None else mask.steps[dim]
        ]
        if dim == axis:
            along = dims[dim]
    if not fold_dims(dims, source.ndim, axis, &outer, &inner):
        return False
    cdef TopK job
    cdef Key read = read_key(key)
    memset(&job, 0, sizeof(TopK))
    job.source, job.values, job.indices, job.mask = source.pointer, values.pointer, indices.pointer, address_of(mask)
    job.source_strides = Strides(outer.strides[0], along.strides[0], inner.strides[0])
    job.value_strides = Strides(outer.strides[1], along.strides[1], inner.strides[1])
    job.index_strides = Strides(outer.strides[2], along.strides[2], inner.strides[2])
    job.mask_strides = Strides(outer.strides[3], along.strides[3], inner.strides[3])
    job.rows, job.inner, job.length = outer.size * inner.size, inner.size, along.size
    job.k, job.index_bytes = values.sizes[axis], indices.itemsize
    job.outers = outer.size
    if outer.size > 1:
        job.band = divider_by(min(inner.size, band_for(&job, &outer, &inner)))
        job.band_rows = divider_by(job.band.radix * outer.size)
    launch_top_k(queue, &job, &read, ordered, method, job.length)
    return True
