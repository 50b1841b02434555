# Plans and launches the sample sort of cuda/kernels/sort.cu.

# With either pair of oversampling and fill, about one leaf in 20,000 outgrows shared memory. The first has
# the least work; the second has a sample that one block sorts, and so the fewest launches.
cdef int OVERSAMPLING = 32, LIGHT_OVERSAMPLING = 8
LEAF_FILL, LIGHT_LEAF_FILL = 0.55, 0.33

cdef enum:
    MOST_LEAF_BYTES = 64

cdef struct Sort:
    Address source, target, lengths, sample, bounds, cursors, described
    int64_t rows, stride, leaves, levels, oversampling, fan, span, blocks_per_row, skip, keep
    Address words
    int64_t to_items
    Address items
    int64_t item_stride
    Packing packing


cdef inline Sort sort_job(int64_t rows, int64_t stride) noexcept:
    cdef Sort job
    memset(&job, 0, sizeof(Sort))
    job.rows, job.stride, job.keep = rows, stride, stride
    return job


cdef inline Sort item_sort_job(DeviceArray source, const Entries* made) except *:
    cdef Sort job = sort_job(1, source.size)
    job.items, job.item_stride, job.packing = source.pointer, source.strides[0], made.packing
    return job


cdef inline tuple sort_variant(Queue queue, int entry_bytes, int width):
    return variants.sort_module(entry_bytes, width, queue.card.shared_bytes)


cdef void plan_levels(Sort* job, int64_t leaves, int most_fan) noexcept:
    job.levels, job.fan, job.leaves = 0, 1, 1
    while pow(most_fan, job.levels) < leaves:
        job.levels += 1
    if job.levels:
        job.fan = <int64_t>pow(leaves, 1.0 / job.levels)
        job.fan += pow(job.fan, job.levels) < leaves
        job.leaves = <int64_t>pow(job.fan, job.levels)


cdef plan_sort(Queue queue, Sort* job, int entry_bytes, int width):
    """Returns the compiled variant, which is all that `width` picks."""
    cdef int64_t capacity
    variant, capacity = sort_variant(queue, entry_bytes, width)
    cdef int64_t leaves = <int64_t>ceil(job.stride / (LIGHT_LEAF_FILL * capacity))
    job.oversampling = LIGHT_OVERSAMPLING
    if job.rows * leaves > variant.threads:
        job.oversampling, leaves = OVERSAMPLING, <int64_t>ceil(job.stride / (LEAF_FILL * capacity))
    plan_levels(job, leaves if job.stride > capacity else 1, variant.threads)
    job.blocks_per_row = min(ceil_div(job.stride, capacity), ceil_div(8 * queue.card.multiprocessors, job.rows))
    return variant


cdef Address sort_rows(Queue queue, Sort job, Address entries, Address spare, int entry_bytes, int width) except? 0:
    """Returns `entries` or `spare`, whichever holds the sorted rows."""
    variant = plan_sort(queue, &job, entry_bytes, width)
    cdef int64_t samples = job.leaves * job.oversampling, cursor_bytes = 8 * job.rows * job.leaves
    cdef int64_t capacity = sort_variant(queue, entry_bytes, width)[1]
    cdef DeviceArray sample, sample_spare, tables, described
    cdef Sort sampling
    job.source = job.target = entries
    if not job.levels:
        queue.launch(variant, "sort_few", job.rows, &job)
        return entries
    described = queue.allocate(job.rows * job.leaves * MOST_LEAF_BYTES)
    tables = queue.allocate((job.levels + 1) * cursor_bytes + 8 * job.rows)
    job.described, job.cursors = described.pointer, tables.pointer
    job.bounds = job.cursors + job.levels * cursor_bytes
    sample, sampling = queue.allocate(job.rows * samples * entry_bytes), job
    job.sample = sampling.target = sample.pointer
    sampling.span = samples if samples <= capacity else max(2 * variant.threads, min(samples // 128, capacity))
    sampling.blocks_per_row = ceil_div(samples, sampling.span)
    queue.launch(variant, "sample_rows", job.rows * sampling.blocks_per_row, &sampling)
    if samples > capacity:
        sample_spare = queue.allocate(sample.size)
        job.sample = sort_rows(
            queue, sort_job(job.rows, samples), sample.pointer, sample_spare.pointer, entry_bytes, width
        )
    job.span = job.leaves
    for _ in range(job.levels):
        job.target, job.span = spare, job.span // job.fan
        queue.launch(variant, "count_parts", job.rows * job.blocks_per_row, &job)
        queue.launch(variant, "place_parts", job.rows * job.leaves // (job.span * job.fan), &job, 0)
        queue.launch(variant, "scatter_parts", job.rows * job.blocks_per_row, &job)
        job.source, spare, job.items, job.cursors = spare, job.source, 0, job.cursors + cursor_bytes
    job.target = job.source
    queue.launch(variant, "sort_leaves", job.rows * job.leaves, &job)
    return job.target


cdef DeviceArray sort_items(Queue queue, DeviceArray source, const Entries* made, Address words, DeviceArray out=None):
    """Returns the memory of the sorted entries. If they are whole keys, `out` may take the sorted items instead."""
    cdef Sort job = item_sort_job(source, made)
    job.words, job.to_items = words, out is not None
    plan_sort(queue, &job, made.entry_bytes, made.width)
    cdef int64_t size = source.size * made.entry_bytes
    cdef DeviceArray result = queue.allocate(size) if out is None else out
    cdef DeviceArray other = queue.allocate(size) if job.levels > 1 else None
    entries, spare = (other, result) if job.levels % 2 else (result, other)
    sort_rows(queue, job, address_of(entries), address_of(spare), made.entry_bytes, made.width)
    return result


cdef int place_groups(
    Queue queue, DeviceArray pairs, Address spare, int shift, int64_t groups, int width
) except -1:
    """Replaces 64-bit pairs, `position << shift | group`, by each position's group."""
    variant, capacity = sort_variant(queue, 8, width)
    cdef Sort job = sort_job(1, pairs.size), spacing
    cdef int64_t windows = ceil_div(pairs.size, capacity)
    plan_levels(&job, max(2, windows), variant.threads)
    cdef DeviceArray tables = queue.allocate(24 * job.leaves + 8)
    job.sample, job.bounds = tables.pointer, tables.pointer + 8 * job.leaves
    job.cursors = job.bounds + 8 * job.leaves
    job.oversampling, job.keep, job.packing.index_bits = 1, groups, shift
    job.source, job.span, job.blocks_per_row = pairs.pointer, job.leaves, min(windows, 8 * queue.card.multiprocessors)
    spacing = job
    spacing.target = job.sample
    for _ in range(job.levels):
        job.target, job.span = spare, job.span // job.fan
        queue.launch(variant, "space_leaves", ceil_div(job.leaves, variant.threads), &spacing)
        queue.launch(variant, "scatter_parts", job.blocks_per_row, &job)
        job.source, spare = spare, job.source
    job.target = pairs.pointer
    return queue.launch(variant, "place_groups", windows, &job)
