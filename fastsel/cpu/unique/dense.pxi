# A narrow range: each share counts into an array of cells, or only sets bits in a bitmap.

cdef struct Dense:
    Layout source
    Order order
    int64_t least
    Py_ssize_t cells  # a multiple of WORD
    Shares shares, cell_shares
    uint32_t* counts  # (share, cell); NULL with a bitmap
    uint32_t* firsts  # (share, cell): the offset in the share of the first item, if an index is wanted
    uint64_t* bitmaps  # (share, cell)
    bint escaped  # an item lay outside the range
    uint64_t* words  # the cells that any share met
    int64_t* before
    int64_t* word_groups  # the groups before each word, if an inverse is wanted
    Outputs out


cdef inline bint are_inside(const Dense* job, const rank_t* ranks, Py_ssize_t count) noexcept nogil:
    cdef rank_t low, high
    find_extremes(ranks, count, &low, &high)
    return low >= job.least and <uint64_t>high - <uint64_t>job.least < <uint64_t>job.cells


cdef void count_cells(Dense* job, Py_ssize_t share, rank_t* ranks) noexcept nogil:
    cdef Py_ssize_t i, count, first = share * job.shares.size, start = first, stop = share_stop(&job.shares, share)
    cdef uint64_t cell, least = job.least
    cdef uint32_t* counts = job.counts + share * job.cells
    cdef uint32_t* firsts = job.firsts + share * job.cells
    cdef uint64_t* bitmap = job.bitmaps + share * job.cells // WORD
    cdef Batch batch
    if job.counts:
        memset(counts, 0, job.cells * sizeof(uint32_t))
    else:
        memset(bitmap, 0, job.cells // 8)
    while start < stop and not job.escaped:
        count = min(<Py_ssize_t>BATCH, stop - start)
        read_batch(&job.source, &job.order, start, count, &batch, ranks)
        count = batch.heads
        if not are_inside(job, ranks, count):
            job.escaped = True
        elif job.counts == NULL:
            for i in range(count):
                cell = <uint64_t>ranks[i] - least
                bitmap[cell // WORD] |= <uint64_t>1 << cell % WORD
        elif job.firsts or batch.has_runs:
            for i in range(count):
                cell = <uint64_t>ranks[i] - least
                if job.firsts and counts[cell] == 0:
                    firsts[cell] = start - first + head_offset(&batch, i)
                counts[cell] += head_weight(&batch, i)
        else:
            for i in range(count // 4):
                add_four(counts, least, ranks + 4 * i)
            for i in range(count & -4, count):
                counts[<uint64_t>ranks[i] - least] += 1
        start += BATCH


cdef inline void add_four(uint32_t* counts, uint64_t least, const rank_t* ranks) noexcept nogil:
    cdef uint64_t a = ranks[0], b = ranks[1], c = ranks[2], d = ranks[3]
    counts[a - least] += 1
    counts[b - least] += 1
    counts[c - least] += 1
    counts[d - least] += 1


cdef void merge_cells(const Dense* job, Py_ssize_t part, void* _scratch) noexcept nogil:
    cdef Py_ssize_t word, share, met = 0, words = job.cells // WORD
    cdef uint64_t bits
    cdef int32_t[WORD] zeros
    cdef const int32_t* counts
    memset(zeros, 0, sizeof(zeros))
    for word in range(part * job.cell_shares.size // WORD, share_stop(&job.cell_shares, part) // WORD):
        bits = 0
        for share in range(job.shares.count):
            if job.counts:
                counts = <const int32_t*>job.counts + share * job.cells + word * WORD
                bits |= word_differs(counts, <const int32_t*>zeros)
            else:
                bits |= job.bitmaps[share * words + word]
        job.words[word] = bits
        met += count_bits(bits)
    job.before[part] = met


cdef void write_cells(const Dense* job, Py_ssize_t part, rank_t* _scratch) noexcept nogil:
    cdef int64_t[BATCH + 16] cells
    cdef Py_ssize_t i, word, share, count, met, group = job.before[part]
    cdef Py_ssize_t start = part * job.cell_shares.size, stop = share_stop(&job.cell_shares, part)
    cdef rank_t* values
    if job.word_groups:
        for word in range(start // WORD, stop // WORD):
            job.word_groups[word] = group
            group += count_bits(job.words[word])
        group = job.before[part]
    while start < stop:
        count = min(<Py_ssize_t>BATCH, stop - start)
        met = marks_in_batch(job.words + start // WORD, count, start, cells)
        if job.out.values:
            values = <rank_t*>job.out.values + group
            for i in range(met):
                values[i] = <rank_t>(<uint64_t>job.least + cells[i])
            write_items(&job.order, values, met)
        if job.out.counts:
            memset(job.out.counts + group, 0, met * sizeof(int64_t))
            for share in range(job.shares.count):
                for i in range(met):
                    job.out.counts[group + i] += job.counts[share * job.cells + cells[i]]
        if job.out.index:
            for i in range(met):
                share = 0
                while job.counts[share * job.cells + cells[i]] == 0:
                    share += 1
                job.out.index[group + i] = share * job.shares.size + job.firsts[share * job.cells + cells[i]]
        group += met
        start += count


cdef void look_up_cells(const Dense* job, Py_ssize_t share, rank_t* ranks) noexcept nogil:
    cdef Py_ssize_t i, start = share * job.shares.size, stop = share_stop(&job.shares, share)
    cdef uint64_t cell, least = job.least, last = job.cells - 1
    cdef int64_t last_group = job.before[job.cell_shares.count] - 1
    cdef const uint64_t* words = job.words
    cdef const int64_t* word_groups = job.word_groups
    cdef int64_t* inverse
    cdef Batch batch
    while start < stop:
        read_batch(&job.source, &job.order, start, min(<Py_ssize_t>BATCH, stop - start), &batch, ranks)
        inverse = job.out.inverse + start
        for i in range(batch.heads):
            # Both bounds matter only if the input has changed since it was counted.
            cell = min(<uint64_t>ranks[i] - least, last)
            inverse[i] = min(
                last_group,
                word_groups[cell // WORD] + count_bits(words[cell // WORD] & ((<uint64_t>1 << cell % WORD) - 1)),
            )
        spread_over_runs(&batch, inverse)
        start += BATCH


cdef Groups group_densely(
    const Layout* source, const Order* order, int64_t least, Py_ssize_t cells, bint counted, int wanted,
    Shares shares, rank_t* _width,
):
    """None if an item lies outside the `cells` ranks from `least` on."""
    cdef Dense job
    memset(&job, 0, sizeof(Dense))
    job.source, job.order, job.least, job.cells, job.shares = source[0], order[0], least, round_up(cells, WORD), shares
    cdef Py_ssize_t all_cells = shares.count * job.cells
    cdef cnp.ndarray tables = new_array(all_cells * (2 if wanted & INDEX else 1) if counted else all_cells // 32, 4)
    if not counted:
        job.bitmaps = <uint64_t*>tables.data
    else:
        job.counts = <uint32_t*>tables.data
        if wanted & INDEX:
            job.firsts = job.counts + all_cells
    for_shares(<Task>count_cells[rank_t], &job, &shares)
    if job.escaped:
        return None

    cdef Marks marks = Marks(job.cells, 0.3 * shares.count if counted else 0.1, shares.threads)
    job.cell_shares, job.words, job.before = marks.shares, marks.words, marks.before
    for_shares(<Task>merge_cells, &job, &job.cell_shares)
    marks.count_marks()
    cdef Groups groups = Groups()
    groups.allocate(wanted, marks.total, shares.total, sizeof(rank_t))
    job.out = groups.out
    cdef cnp.ndarray word_groups
    if wanted & INVERSE:
        word_groups = new_array(job.cells // WORD, 8)
        job.word_groups = <int64_t*>word_groups.data
    for_shares(<Task>write_cells[rank_t], &job, &job.cell_shares)
    if wanted & INVERSE:
        for_shares(<Task>look_up_cells[rank_t], &job, &shares)
    return groups
