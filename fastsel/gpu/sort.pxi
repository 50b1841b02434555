# Plans and launches the sample sort of cuda/kernels/sort.cu.

# Draws for each part, and the share of a block's capacity that the average part fills. Sorts of one level use the
# first pair if one block can then sort their sample, and else the second; about one leaf in 20,000 outgrows the
# block. With more levels, parts are small and are then packed into leaves.
LIGHT_PARTS, FULL_PARTS, PACKED_PARTS = (8, 0.33), (32, 0.55), (6, 0.22)
MOST_FAN = 512  # and no more than a block has threads
SPREAD_LEAVES = 64  # a short sort ends sooner with this many small leaves than with a few full ones

cdef enum:
    GROUP_BYTES = 24
    TILE_BYTES = 48
    MOST_TILES_PER_BLOCK = 6

cdef struct Sort:
    Address source, target, lengths, sample, source_cuts, source_groups, cuts, groups, tiles
    int64_t rows, stride, parts, oversampling, source_fan, fan, span, blocks_per_row, tiles_per_block, tile_count
    int64_t listers, skip, keep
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
    job.items, job.item_stride, job.packing = source.pointer, source.steps[0], made.packing
    return job


cdef inline tuple sort_variant(Queue queue, int entry_bytes, int width, int64_t length=0):
    return variants.sort_module(entry_bytes, width, length >> 31 != 0, queue.card.shared_bytes)


cdef list plan_fans(int64_t parts, int most_fan):
    """For each level. The last is the widest, as its runs are the cheapest to gather."""
    cdef int levels = 1
    while pow(most_fan, levels) < parts:
        levels += 1
    cdef int64_t last = <int64_t>min(most_fan, parts, ceil(1.5 * pow(parts, 1.0 / levels)))
    return [last] if levels == 1 else [*plan_fans(max(2, ceil_div(parts, last)), most_fan), last]


cdef inline int listers_for(int64_t runs, variant) except -1:
    return min(<int64_t>variant.threads, 32 * (runs // 30 + 1))


cdef list cut_into_parts(Queue queue, Sort* job, variant, int64_t capacity, list fans, Address spare):
    """Leaves the job ready for a last kernel to gather from `spare` into its target, while the result is kept."""
    cdef Address target = job.target
    cdef int64_t groups = job.rows, tiles_in_row = ceil_div(job.stride, capacity)
    cdef int64_t most_blocks = 12 * queue.card.multiprocessors
    cdef DeviceArray tables
    cdef list kept = []
    job.span, job.tile_count = job.parts, job.rows * tiles_in_row
    for level, job.fan in enumerate(fans):
        job.target, job.span = spare if (len(fans) - level) % 2 else target, job.span // job.fan
        if level:
            groups *= job.source_fan
            job.tile_count = job.rows * job.stride // capacity + groups
            tables = queue.allocate(GROUP_BYTES * groups + TILE_BYTES * job.tile_count)
            kept.append(tables)
            job.groups, job.tiles = tables.pointer, tables.pointer + GROUP_BYTES * groups
            queue.fill_zeros(job.tiles, TILE_BYTES * job.tile_count)
            queue.launch(variant, "plan_tiles", groups, job, 0)
        tables = queue.allocate(2 * (job.fan + 1) * job.tile_count)
        kept.append(tables)
        job.cuts = tables.pointer
        if level:
            job.tiles_per_block = min(<int64_t>MOST_TILES_PER_BLOCK, ceil_div(job.tile_count, most_blocks))
            job.listers = listers_for(job.source_fan, variant)
            queue.launch(variant, "cut_groups", ceil_div(job.tile_count, job.tiles_per_block), job)
        else:
            job.blocks_per_row = min(tiles_in_row, ceil_div(most_blocks, job.rows))
            queue.launch(variant, "cut_rows", job.rows * job.blocks_per_row, job)
        job.source, job.source_cuts, job.source_groups, job.source_fan = job.target, job.cuts, job.groups, job.fan
    job.target, job.tiles, job.listers = target, 0, listers_for(job.tile_count // groups, variant)
    return kept


cdef DeviceArray sort_sample(Queue queue, Sort job, variant, int64_t capacity, int entry_bytes, int width):
    cdef int64_t draws = job.parts * job.oversampling
    cdef DeviceArray sample = queue.allocate(job.rows * draws * entry_bytes)
    job.target = sample.pointer
    job.span = draws if draws <= capacity else max(2 * variant.threads, min(draws // 256, capacity))
    job.blocks_per_row = ceil_div(draws, job.span)
    queue.launch(variant, "sample_rows", job.rows * job.blocks_per_row, &job)
    if draws > capacity:
        sort_rows(queue, sort_job(job.rows, draws), sample.pointer, entry_bytes, width)
    return sample


cdef int sort_rows(Queue queue, Sort job, Address entries, int entry_bytes, int width) except -1:
    """In place, or into `entries` if the job has items. `width` only picks a compiled variant."""
    cdef int64_t capacity
    variant, capacity = sort_variant(queue, entry_bytes, width, job.stride)
    job.source = job.target = entries
    if job.stride <= capacity:
        return queue.launch(variant, "sort_few", job.rows, &job)
    cdef int most_fan = min(MOST_FAN, variant.threads)
    cdef double fill, tiles = <double>job.stride / capacity
    job.oversampling, fill = LIGHT_PARTS
    if job.rows * tiles / fill > most_fan:
        job.oversampling, fill = FULL_PARTS
    if tiles / fill > most_fan:
        job.oversampling, fill = PACKED_PARTS
    cdef double spread = min(<double>SPREAD_LEAVES / job.rows, <double>job.stride / variant.threads)
    if job.oversampling == LIGHT_PARTS[0]:  # a few more parts make a leaf that outgrows its block far rarer
        spread = max(spread, 1.2 * tiles / fill)
    cdef list fans = plan_fans(<int64_t>max(2, min(spread, most_fan), ceil(tiles / fill)), most_fan)
    job.parts = math.prod(fans)
    cdef DeviceArray sample = sort_sample(queue, job, variant, capacity, entry_bytes, width)
    cdef DeviceArray spare = queue.allocate(job.rows * job.stride * entry_bytes), leaves
    job.sample = sample.pointer
    _tables = cut_into_parts(queue, &job, variant, capacity, fans, spare.pointer)
    cdef int64_t blocks = job.rows * job.parts, groups = blocks // job.fan
    if len(fans) > 1:
        # Only the device knows how many there are, but any two neighbours outgrow a block.
        blocks = min(blocks, <int64_t>(2 * job.rows * tiles) + groups + 1)
        leaves = queue.allocate(TILE_BYTES * (1 + blocks))
        job.tiles = leaves.pointer
        queue.fill_zeros(job.tiles, leaves.size)
        queue.launch(variant, "pack_leaves", groups, &job, 0)
    return queue.launch(variant, "sort_leaves", blocks, &job)


cdef DeviceArray sort_items(Queue queue, DeviceArray source, const Entries* made, Address words, DeviceArray out=None):
    """Returns the memory of the sorted entries. If they are whole keys, `out` may take the sorted items instead."""
    cdef Sort job = item_sort_job(source, made)
    job.words, job.to_items = words, out is not None
    cdef DeviceArray result = queue.allocate(source.size * made.entry_bytes) if out is None else out
    sort_rows(queue, job, result.pointer, made.entry_bytes, made.width)
    return result


cdef int place_groups(Queue queue, DeviceArray pairs, Address spare, int shift, int width) except -1:
    """Replaces 64-bit pairs, `position << shift | group`, by each position's group."""
    variant, capacity = sort_variant(queue, 8, width)
    cdef Sort job = sort_job(1, pairs.size)
    cdef int64_t windows = ceil_div(pairs.size, capacity)
    cdef list fans = plan_fans(max(2, windows), min(MOST_FAN, variant.threads))
    job.source, job.target, job.parts, job.packing.index_bits = pairs.pointer, pairs.pointer, math.prod(fans), shift
    _tables = cut_into_parts(queue, &job, variant, capacity, fans, spare)
    return queue.launch(variant, "place_groups", windows, &job)
