# Few distinct values: each share fills its own hash table, and only the distinct ranks are sorted.

cdef struct Slot:
    int64_t code
    uint32_t number  # in order of first appearance in the share
    uint32_t count  # zero: the slot is free

cdef struct Table:
    Slot* slots
    const Slot* outgrown  # to be moved into `slots`
    uint32_t* places  # by number: the slot
    uint32_t* firsts  # by number: the offset in the share; NULL unless an index is wanted
    Py_ssize_t size, used
    Py_ssize_t next  # the item at which the share goes on
    Py_ssize_t probes_left
    Py_ssize_t merged_at
    char[CACHE_LINE] apart  # threads write their tables' fields all the time

cdef struct Hashing:
    Layout source
    Order order
    Shares shares
    Table* tables
    bint counting  # otherwise a slot's count stays at one, and its line stays clean
    int64_t* inverse
    bint indexing
    # Values that every table numbers first, in order. If no other turns up, the numbers are the inverse as they stand.
    const void* seeds
    Py_ssize_t seed_count
    # The distinct ranks of all shares, in turn.
    void* merged_ranks
    int64_t* merged_counts
    int64_t* merged_firsts
    const int64_t* merged_groups

cdef enum:
    # A collision costs a mispredicted branch, so a table is kept sparse while that costs no cache.
    SPARSE_SLOTS = 1 << 15
    HOMES = BATCH + SCATTER_AHEAD
    SEEDING_REPEATS = 16  # a stretch this many times the distinct values holds them all, unless some are rare
    PROBES_PER_ITEM = 4  # beyond this average, the keys defeat the hash and the sort takes over


cdef inline double table_nanoseconds(double items, double distinct) noexcept nogil:
    """A look-up slows down as the table leaves each cache. A new value, which is also sorted, costs ten of them."""
    return (1.4 + 0.08 * cbrt(distinct)) * (items + 10 * distinct)


cdef inline Py_ssize_t table_room(const Hashing* job, Py_ssize_t size) noexcept nogil:
    # Clearing and emptying a slot costs as much as an item does.
    cdef Py_ssize_t sparse = min(<Py_ssize_t>SPARSE_SLOTS, job.shares.size // 4)
    return size // 8 if 2 * size <= sparse else size // 4 if size <= sparse else size // 2


cdef inline Py_ssize_t table_size(const Hashing* job, double distinct) noexcept nogil:
    cdef Py_ssize_t size = 128
    while table_room(job, size) < distinct:
        size *= 2
    return size


cdef inline uint32_t home_slot(rank_t code, int shift) noexcept nogil:
    """In 32-bit arithmetic, which vectorises. Keys that defeat it only make the table give up."""
    cdef uint32_t folded = <uint32_t>code * 0x9E3779B1U
    if rank_t is int64_t:
        folded += <uint32_t>(code >> 32) * 0x85EBCA77U
    return (folded ^ (folded >> 15)) * 0xC2B2AE3DU >> shift


cdef inline Slot* probe(Table* table, int64_t code, size_t at) noexcept nogil:
    while table.slots[at].count and table.slots[at].code != code:
        at = (at + 1) & (table.size - 1)
        table.probes_left -= 1
    return table.slots + at


cdef inline void move_into_table(Table* table, int shift, rank_t* _width) noexcept nogil:
    cdef Py_ssize_t i
    cdef const Slot* old
    memset(table.slots, 0, table.size * sizeof(Slot))
    table.slots[0].code = 1  # now no free slot holds a code whose home it is, so a match needs no further test
    for i in range(table.used):
        if table.probes_left > 0:
            old = table.outgrown + table.places[i]
            table.places[i] = probe(table, old.code, home_slot(<rank_t>old.code, shift)) - table.slots
            table.slots[table.places[i]] = old[0]


cdef Slot* find_or_add(
    const Hashing* job, Py_ssize_t share, int64_t code, size_t home, Py_ssize_t offset
) noexcept nogil:
    cdef Table* table = job.tables + share
    cdef Slot* slot = probe(table, code, home)
    if slot.count == 0:
        slot.code, slot.number, slot.count = code, table.used, not job.counting
        table.places[table.used] = slot - table.slots
        if table.firsts:
            table.firsts[table.used] = table.next - share * job.shares.size + offset
        table.used += 1
    return slot


cdef inline void look_up_head(
    const Hashing* job, Py_ssize_t share, Slot* slots, const Batch* batch, Py_ssize_t head, const rank_t* codes,
    const uint32_t* homes, bint counting, bint general, int64_t* numbers,
) noexcept nogil:
    if general:
        prefetch(slots + homes[head + SCATTER_AHEAD])
    cdef Slot* slot = slots + homes[head]
    if rarely(slot.code != codes[head]):
        slot = find_or_add(job, share, codes[head], homes[head], head_offset(batch, head))
    if counting:
        slot.count += head_weight(batch, head) if general else 1
    if numbers:
        numbers[head] = slot.number


cdef inline void look_up_batch(
    const Hashing* job, Py_ssize_t share, const Batch* batch, const rank_t* codes, const uint32_t* homes,
    bint counting, bint general, int64_t* numbers,
) noexcept nogil:
    """Unless `general`, the batch has no runs and the table is in cache."""
    cdef Slot* slots = job.tables[share].slots
    cdef Py_ssize_t i, head = 0, heads = batch.heads
    while head + 4 <= heads and not general:
        for i in range(4):
            look_up_head(job, share, slots, batch, head + i, codes, homes, counting, False, numbers)
        head += 4
    for head in range(head, heads):
        look_up_head(job, share, slots, batch, head, codes, homes, counting, general, numbers)


cdef void fill_table(const Hashing* job, Py_ssize_t share, rank_t* buffer) noexcept nogil:
    """Goes on until the share ends or the table is full. It may pass that mark by less than a batch."""
    cdef Table* table = job.tables + share
    cdef Py_ssize_t i, count, stop = share_stop(&job.shares, share)
    cdef int shift = 33 - bit_length(table.size)
    cdef uint32_t[HOMES] homes
    cdef int64_t* numbers = NULL
    cdef const rank_t* codes
    cdef Batch batch
    if table.next >= stop:
        return
    memset(homes, 0, sizeof(homes))
    move_into_table(table, shift, buffer)
    for i in range(job.seed_count if table.used == 0 else 0):
        codes = to_codes(&job.order, <const rank_t*>job.seeds + i, 1, buffer)
        find_or_add(job, share, codes[0], home_slot(codes[0], shift), 0)
    while table.next < stop and table.used <= table_room(job, table.size) and table.probes_left > 0:
        count = min(<Py_ssize_t>BATCH, stop - table.next, table.size // 4)
        codes = read_batch(&job.source, &job.order, table.next, count, &batch, buffer)
        for i in range(batch.heads):
            homes[i] = home_slot(codes[i], shift)
        for i in range(batch.heads * <int>sizeof(rank_t) // CACHE_LINE):
            prefetch(batch.upcoming + i * CACHE_LINE)
        if job.inverse:
            numbers = job.inverse + table.next
        table.probes_left += PROBES_PER_ITEM * count
        if batch.has_runs or table.size > SPARSE_SLOTS:
            for i in range(<int>SCATTER_AHEAD):
                prefetch(table.slots + homes[i])
            look_up_batch(job, share, &batch, codes, homes, job.counting, True, numbers)
            if numbers:
                spread_over_runs(&batch, numbers)
        elif job.counting:
            look_up_batch(job, share, &batch, codes, homes, True, False, numbers)
        else:
            look_up_batch(job, share, &batch, codes, homes, False, False, numbers)
        table.next += count


cdef void empty_table(const Hashing* job, Py_ssize_t share, rank_t* _scratch) noexcept nogil:
    cdef Table table = job.tables[share]
    cdef Py_ssize_t i
    cdef rank_t* ranks = <rank_t*>job.merged_ranks + table.merged_at
    for i in range(table.used):
        ranks[i] = <rank_t>table.slots[table.places[i]].code
    if not job.order.floating:
        write_ranks(&job.order, ranks, table.used, ranks)
    for i in range(table.used if job.counting else 0):
        job.merged_counts[table.merged_at + i] = table.slots[table.places[i]].count
    for i in range(table.used if job.indexing else 0):
        job.merged_firsts[table.merged_at + i] = share * job.shares.size + table.firsts[i]


cdef void renumber_share(const Hashing* job, Py_ssize_t share, void* _scratch) noexcept nogil:
    cdef const Table* table = job.tables + share
    cdef Py_ssize_t start = share * job.shares.size
    gather_line(
        <const char*>(job.merged_groups + table.merged_at), 8, table.used, job.inverse + start,
        share_stop(&job.shares, share) - start, job.inverse + start,
    )


cdef Py_ssize_t carve_tables(const Hashing* job, char* free) noexcept:
    """For the shares that have items left. Each keeps what it has numbered so far."""
    cdef bint measuring = free == NULL
    cdef Py_ssize_t share, numbers
    cdef Table* table
    cdef Table grown
    for share in range(job.shares.count):
        table = job.tables + share
        if table.next >= share_stop(&job.shares, share):
            continue
        grown, numbers = table[0], table_room(job, table.size) + BATCH
        grown.outgrown, grown.slots = table.slots, <Slot*>carve(&free, table.size * sizeof(Slot))
        grown.places = <uint32_t*>carve(&free, numbers * sizeof(uint32_t))
        grown.firsts = <uint32_t*>carve(&free, numbers * sizeof(uint32_t)) if job.indexing else <uint32_t*>NULL
        if measuring:
            continue
        if table.used:
            memcpy(grown.places, table.places, table.used * sizeof(uint32_t))
        if table.used and job.indexing:
            memcpy(grown.firsts, table.firsts, table.used * sizeof(uint32_t))
        table[0] = grown
    return <Py_ssize_t>free


cdef list fill_tables(Hashing* job, double distinct, Py_ssize_t most_distinct, rank_t* _width):
    """Returns the tables' memory, or None if a share has too many distinct ranks or collisions."""
    cdef Py_ssize_t share, start, stop
    cdef Table* table
    cdef double projected
    cdef char* free
    cdef list owners = [None] * job.shares.count
    cdef bint unfinished = True
    for share in range(job.shares.count):
        job.tables[share].size = table_size(job, distinct)
    while unfinished:
        # One piece for all is large enough for huge pages, where a piece for each would take thousands of faults.
        memory, outgrown = new_scratch(carve_tables(job, NULL) + CACHE_LINE, &free), owners[:]
        for share in range(job.shares.count):
            if job.tables[share].next < share_stop(&job.shares, share):
                owners[share] = memory
        carve_tables(job, line_aligned(free))
        for_shares(<Task>fill_table[rank_t], job, &job.shares)
        del outgrown
        unfinished = False
        for share in range(job.shares.count):
            table, start, stop = job.tables + share, share * job.shares.size, share_stop(&job.shares, share)
            if table.probes_left <= 0 or (table.next < stop and table.used > most_distinct):
                return None
            if table.next < stop:
                projected, unfinished = table.used * <double>(stop - start) / (table.next - start), True
                table.size = table_size(job, max(table.used + 1, min(projected, 3.0 * table.used)))
    return owners


cdef Groups group_by_hashing(
    const Layout* source, const Order* order, double distinct, Py_ssize_t most_distinct, int wanted, Shares shares,
    rank_t* _width, bint as_met=False,
):
    """None if the sort will do better. One share can leave its groups `as_met`, in order of first appearance."""
    cdef int width = sizeof(rank_t)
    cdef Hashing job
    memset(&job, 0, sizeof(Hashing))
    _headers = new_zeros(shares.count * sizeof(Table), &job.tables)
    job.source, job.order, job.shares = source[0], order[0], shares
    cdef Py_ssize_t share, merged = 0
    for share in range(shares.count):
        job.tables[share].next, job.tables[share].probes_left = share * shares.size, 16 * BATCH
    job.counting, job.indexing = wanted & COUNTS != 0, wanted & INDEX != 0
    cdef Groups items = Groups.__new__(Groups)
    items.allocate(wanted & INVERSE, 0, shares.total, width)
    job.inverse = items.out.inverse
    cdef Groups seeds
    cdef Layout first_items
    cdef Py_ssize_t seeding = SEEDING_REPEATS * <Py_ssize_t>distinct + 4 * BATCH
    if wanted == VALUES | INVERSE and not as_met and 32 * seeding < shares.size and seeding < source.inner:
        first_items = line_layout(source.data, seeding, source.inner_stride, width)
        seeds = group_by_hashing(&first_items, order, distinct, seeding, VALUES, cut_shares(seeding, 1, 1), _width)
        if seeds is not None:
            job.seeds, job.seed_count = seeds.out.values, len(seeds.values)
            distinct = max(distinct, job.seed_count)
    # A long share repays a table that takes whole batches, and is sparser still.
    distinct = max(1.1 * distinct, min(4 * distinct + BATCH // 4, SPARSE_SLOTS // 16, shares.size // 64))
    tables = fill_tables(&job, distinct, most_distinct, _width)
    if tables is None:
        return None

    for share in range(shares.count):
        job.tables[share].merged_at = merged
        merged += job.tables[share].used
    cdef Groups partial = Groups.__new__(Groups)
    partial.allocate(VALUES | (wanted & (INDEX | COUNTS)), merged, 0, width)
    job.merged_ranks, job.merged_firsts, job.merged_counts = partial.out.values, partial.out.index, partial.out.counts
    for_shares(<Task>empty_table[rank_t], &job, &shares)
    del tables
    if as_met:
        write_items(order, <rank_t*>partial.out.values, merged)
        partial.inverse = items.inverse
        return partial

    cdef Layout ranks = array_line(partial.values)
    cdef Order identity = identity_order(width)
    cdef OwnedPairs sorted = sort_flat(
        &ranks, &identity, RANKS_ONLY if wanted == VALUES else POSITIONS, shares.threads, _width
    )
    if shares.count == 1 and wanted == VALUES:  # there is nothing to merge
        write_items(order, <rank_t*>sorted.pairs.ranks, merged)
        partial.values, partial.out.values = sorted.own_ranks(), sorted.pairs.ranks
        return partial
    cdef Groups groups = group_sorted(sorted, mark_sorted(sorted, shares.threads), order, wanted, job.merged_counts)
    if wanted & INDEX:
        take(partial.index, groups.index, groups.index, None, shares.threads)
    if wanted & INVERSE:
        job.merged_groups = groups.out.inverse
        if merged > shares.count * job.seed_count:
            for_shares(<Task>renumber_share, &job, &shares)
        groups.inverse = items.inverse
    return groups
