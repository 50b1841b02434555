# Launches cuda/kernels/table.cu: the look at the data, and the regimes of unique that do not sort it.

cdef enum:
    TABLE_THREADS = 512
    TABLE_TILE = 4096
    CACHED_SLOTS = 4096
    CACHE_BYTES = 12 * CACHED_SLOTS
    MOST_SEEDS = 1 << 12
    SMALL_BITMAP = 1 << 18  # cells
    GLANCE = TABLE_THREADS  # draws
    # A glance settles up to this many values. Telling more apart takes a look in which some draws are equal: the
    # more the longer the input, as a table of the wrong size then costs more.
    MOST_GLANCED = 8192
    FEWEST_PAIRS = 16
    MOST_PAIRS = 256
    ITEMS_PER_PAIR = 1 << 18
    REPEAT_WORDS = 4
    TABLE_WORDS = 5  # see ReportWord

cdef struct Table:
    Address source
    int64_t stride, length, share, slice_bits, lines, most_outliers
    Order order
    uint64_t lowest
    int64_t size, direct
    Address keys, slot_counts, slot_firsts
    Report report
    Shares offsets
    int64_t room
    Address distinct, sorted
    int64_t groups, offsets_met
    Address slot_groups, item_slots, bitmap, word_groups
    int64_t cells
    Outputs out

cdef struct Look:
    uint64_t least, greatest, commonest
    double distinct, common_share, changing_share
    bint ascending, unrepeated


cdef inline table_variant(Queue queue, const Key* key):
    return variants.table_module(key.width, queue.card.shared_bytes)


cdef inline int64_t most_lines(Queue queue, const Key* key, int wanted) except -1:
    """The offsets that one block can count."""
    return table_variant(queue, key).shared_bytes // (8 if wanted & INDEX else 4)


cdef Table table_job(Queue queue, DeviceArray source, const Key* key, uint64_t least) except *:
    cdef Table job
    memset(&job, 0, sizeof(Table))
    job.source, job.stride, job.length, job.order = source.pointer, source.steps[0], source.size, order_of(key)
    job.share = TABLE_TILE * min(1 << 19, ceil_div(source.size, TABLE_TILE * 6 * queue.card.multiprocessors))
    job.lowest = least << key_padding(key.width)
    return job


cdef int64_t begin_counting_repeats(Queue queue, Table job, variant, double most) except -1:
    """Returns the number of draws."""
    cdef int64_t pairs = min(max(job.length // ITEMS_PER_PAIR, <int64_t>FEWEST_PAIRS), <int64_t>MOST_PAIRS)
    job.groups = min(job.length, 1 + <int64_t>sqrt(2 * pairs * most))
    job.size, job.report = 16 * job.groups, queue.held.report
    cdef DeviceArray slots = queue.allocate(8 * job.size)
    job.item_slots = slots.pointer
    queue.fill_zeros(slots.pointer, slots.size)
    queue.launch(variant, "count_repeats", ceil_div(job.groups, TABLE_THREADS), &job, 0)
    return job.groups


cdef cnp.ndarray look_at(Queue queue, DeviceArray source, const Key* key, double most, Look* look):
    """Returns the keys of its glance. A table should take no more than `most` values."""
    cdef Table job = table_job(queue, source, key, 0)
    cdef cnp.npy_intp count = min(<int64_t>GLANCE, source.size)
    job.groups, job.report.host = count, queue.mailbox().report.host + 8 * REPEAT_WORDS
    variant = table_variant(queue, key)
    queue.request(variant, "draw_keys", 1, &job, REPEAT_WORDS + 1 + count, 0)
    # The closer look is not always needed, but it runs while the host waits for the glance and judges it.
    cdef int64_t draws = begin_counting_repeats(queue, job, variant, most)
    cdef const uint64_t* glanced = queue.held.pinned.reported + <int>REPEAT_WORDS
    await_words(queue.stream, glanced, 1 + count)
    cdef void* keys = <void*>(glanced + 1)
    cdef cnp.ndarray glance = cnp.PyArray_Copy(cnp.PyArray_SimpleNewFromData(1, &count, cnp.NPY_UINT64, keys))
    look[0] = cpu.kernels.judge_keys(glance, glanced[0], source.size)
    cdef const uint64_t* repeats = queue.answer()
    cdef int64_t seen = draws - repeats[3]
    cdef double cells = 1.0 + (look.greatest - look.least)
    if min(look.distinct, cells) > MOST_GLANCED and not look.ascending:
        look.distinct = cpu.kernels.estimate_distinct(
            draws, seen, seen - repeats[1], repeats[1] - repeats[2], source.size
        )[0]
        if 3 * seen < draws:  # the length of a tail is a guess, and a table takes the frequent values at little cost
            look.distinct = min(look.distinct, most)
        look.unrepeated = seen == draws
    look.distinct = min(look.distinct, cells, source.size * look.changing_share)
    return glance


cdef int count_offsets(Queue queue, Table* job, const Key* key, int wanted) except -1:
    variant = table_variant(queue, key)
    job.slice_bits = bit_length((job.direct - 1) // most_lines(queue, key, wanted))
    job.lines, job.most_outliers = ceil_div(job.direct, 1 << job.slice_bits), 1024 + (job.length >> 12)
    cdef int size = job.lines * (8 if wanted & INDEX else 4)
    cdef int64_t shares
    if job.direct > CACHED_SLOTS:  # each block then has much to add to the table, so there is only one round of them
        shares = max(1, queue.card.multiprocessors * min(3, variant.shared_bytes // size) >> job.slice_bits)
        job.share = TABLE_TILE * min(1 << 19, ceil_div(job.length, TABLE_TILE * shares))
        job.most_outliers = job.length // (GLANCE // 8)
    return queue.launch(variant, "count_offsets", ceil_div(job.length, job.share) << job.slice_bits, job, size)


cdef int fill_table(Queue queue, Table* job, variant) except -1:
    """Without slots that go by offset, it also reports."""
    job.groups = min(<int64_t>MOST_SEEDS, job.length)
    queue.launch(variant, "seed_table", ceil_div(job.groups, TABLE_THREADS), job, 0)
    name, size = ("fill_and_tally", CACHE_BYTES) if job.slot_counts or job.slot_firsts else ("fill_table", 0)
    return queue.request(variant, name, ceil_div(job.length, job.share), job, 0 if job.direct else TABLE_WORDS, size)


cdef Groups group_by_hashing(
    Queue queue, DeviceArray source, const Key* key, int wanted, double slots, int64_t direct=0, uint64_t least=0,
    bint by_offset=False,
):
    """The `direct` keys from `least` on have slots of their own, beside those given. None if these prove too few."""
    variant = table_variant(queue, key)
    if direct:  # offsets that wrapped round would be out of order
        least = min(least, key.highest - min(key.highest, <uint64_t>direct - 1))
    cdef Table job = table_job(queue, source, key, least)
    job.size, job.direct = direct + max(<int64_t>CACHED_SLOTS, <int64_t>slots), direct
    cdef bint counted = by_offset or wanted & COUNTS != 0
    cdef int64_t size = job.size + 1, tallies = counted + (wanted & INDEX != 0)
    job.room = 4 * (size - direct) // 5
    cdef DeviceArray zeroed = queue.allocate(256 + size * (8 * tallies + max(4, key.width)))
    job.report = Report(zeroed.pointer, queue.mailbox().report.host)
    job.keys = zeroed.pointer + 256 + 8 * tallies * size
    job.slot_counts = zeroed.pointer + 256 if counted else 0
    job.slot_firsts = job.keys - 8 * size if wanted & INDEX else 0
    cdef DeviceArray distinct = queue.scratch((job.room,), source.dtype)
    cdef DeviceArray slot_groups = queue.allocate(4 * size) if wanted & INVERSE else None
    cdef DeviceArray item_slots = queue.allocate(4 * source.size) if wanted & INVERSE else None
    job.distinct, job.slot_groups, job.item_slots = distinct.pointer, address_of(slot_groups), address_of(item_slots)
    queue.fill_zeros(zeroed.pointer, zeroed.size)
    if by_offset:
        count_offsets(queue, &job, key, wanted)
    else:
        fill_table(queue, &job, variant)
    cdef int64_t offset_blocks = 0
    if direct:
        _share_memory = cut_shares(queue, &job.offsets, direct, variant, &offset_blocks)
        job.offsets.report = job.report
        queue.request(variant, "count_offsets_met", offset_blocks, &job, TABLE_WORDS, 0)
    cdef const uint64_t* report = queue.answer()
    if report[3]:
        return None

    job.offsets_met, job.groups = report[1], report[2]
    cdef Entries made = whole_keys(key)
    distinct = distinct.restride((job.groups,), None)
    cdef DeviceArray sorted = sort_items(queue, distinct, &made, 0) if job.groups else None
    cdef Groups groups = allocate_groups(queue, wanted, job.offsets_met + job.groups, source.size, source.dtype)
    job.sorted, job.out = address_of(sorted), groups.outputs()
    if job.groups:
        queue.launch(variant, "write_groups", ceil_div(job.groups, TABLE_THREADS), &job, 0)
    if direct:
        queue.launch(variant, "write_offsets", offset_blocks, &job, 0)
    if wanted & INVERSE:
        queue.launch(variant, "look_up_slots", ceil_div(source.size, TABLE_TILE), &job, 0)
    return groups


cdef Groups group_by_bitmap(Queue queue, DeviceArray source, const Key* key, int wanted, uint64_t least, int64_t cells):
    variant = table_variant(queue, key)
    cdef Table job = table_job(queue, source, key, least)
    cdef DeviceArray bitmap = allocate_words(queue, cells)
    cdef DeviceArray word_groups = queue.allocate(2 * bitmap.size) if wanted & INVERSE else None
    job.cells, job.bitmap, job.word_groups = cells, bitmap.pointer, address_of(word_groups)
    queue.fill_zeros(bitmap.pointer, bitmap.size)
    if cells <= SMALL_BITMAP:
        queue.launch(variant, "fill_small_bitmap", ceil_div(source.size, job.share), &job, bitmap.size)
    else:
        queue.launch(variant, "fill_bitmap", ceil_div(source.size, job.share), &job, 0)
    cdef Entries made = whole_keys(key, least)
    cdef Marks marks = new_marks(queue, BITMAP, bitmap, bitmap, cells, &made)
    marks.job.word_groups = job.word_groups
    cdef Groups groups = marks.count_and_expand(queue, wanted & VALUES, source.dtype)
    if wanted & INVERSE:
        groups.inverse = queue.empty(source.shape, INT64)
        job.groups, job.out = marks.total, groups.outputs()
        queue.launch(variant, "look_up_in_bitmap", ceil_div(source.size, job.share), &job, 0)
    return groups
