# A narrow range: each share counts into an array of cells, or only sets bits in a bitmap.

cdef struct Dense:
    Layout source
    Order order
    Bounds ranks, codes  # strays are counted in the first and the last cell
    uint64_t span
    Py_ssize_t cells  # more than the span, and a multiple of WORD
    Shares shares, cell_shares
    uint32_t* counts  # (share, cell); NULL with a bitmap
    uint32_t* firsts  # (share, cell): the offset in the share of the first item, if an index is wanted
    uint64_t* bitmaps  # (share, cell)
    bint counting  # otherwise any count above zero will do
    bint escaped  # an item lay outside the range
    uint64_t* words  # the cells that any share met
    int64_t* before
    # For an inverse: each cell's group in place of the first share's count, or else the groups before each word.
    uint32_t* cell_groups
    int64_t* word_groups
    Outputs out


cdef inline bint tally_group(
    const rank_t* codes, int size, rank_t least, uint64_t span, uint32_t* counts, bint counting, uint32_t* firsts,
    uint32_t offset,
) noexcept nogil:
    cdef uint64_t[GROUP] cells
    cdef int i
    for i in range(size):
        cells[i] = code_distance(codes[i], least)
        if cells[i] > span:
            return False
    for i in range(size):
        if firsts and rarely(counts[cells[i]] == 0):
            firsts[cells[i]], counts[cells[i]] = offset + i, not counting
        if counting or not firsts:
            counts[cells[i]] = counts[cells[i]] + 1 if counting else 1
    return True


cdef inline bint tally_plainly(
    const rank_t* codes, const Batch* batch, rank_t least, uint64_t span, uint32_t* counts, bint counting,
    uint32_t* firsts, uint32_t offset,
) noexcept nogil:
    """For a batch without runs. False if a code lies outside the span."""
    cdef Py_ssize_t at = 0, heads = batch.heads
    cdef const char* upcoming = batch.upcoming
    while at + GROUP <= heads:
        prefetch(upcoming + at * sizeof(rank_t))
        if not tally_group(codes + at, GROUP, least, span, counts, counting, firsts, offset + at):
            return False
        at += GROUP
    for at in range(at, heads):
        if not tally_group(codes + at, 1, least, span, counts, counting, firsts, offset + at):
            return False
    return True


cdef void count_cells(Dense* job, Py_ssize_t share, rank_t* buffer) noexcept nogil:
    cdef Py_ssize_t i, first = share * job.shares.size, start = first, stop = share_stop(&job.shares, share)
    cdef rank_t least = <rank_t>job.codes.low
    cdef uint64_t cell, span = job.span
    cdef uint32_t* counts = job.counts + share * job.cells if job.counts else <uint32_t*>NULL
    cdef uint32_t* firsts = job.firsts + share * job.cells if job.firsts else <uint32_t*>NULL
    cdef uint64_t* bitmap = job.bitmaps + share * job.cells // WORD if job.bitmaps else <uint64_t*>NULL
    cdef Py_ssize_t heads
    cdef bint inside = True, cold = counts != NULL and 4 * job.cells > L2_BYTES
    cdef const rank_t* codes
    cdef Batch batch
    if counts:
        memset(counts, 0, job.cells * sizeof(uint32_t))
    else:
        memset(bitmap, 0, job.cells // 8)
    while start < stop and inside and not job.escaped:
        codes = read_batch(&job.source, &job.order, start, min(<Py_ssize_t>BATCH, stop - start), &batch, buffer)
        codes = swap_strays(&job.codes, codes, batch.heads, buffer)
        if counts and firsts and job.counting and not batch.has_runs:
            inside = tally_plainly(codes, &batch, least, span, counts, True, firsts, start - first)
        elif counts and firsts and not batch.has_runs:
            inside = tally_plainly(codes, &batch, least, span, counts, False, firsts, start - first)
        elif counts and job.counting and not batch.has_runs:
            inside = tally_plainly(codes, &batch, least, span, counts, True, NULL, 0)
        elif counts and not batch.has_runs:
            inside = tally_plainly(codes, &batch, least, span, counts, False, NULL, 0)
        else:
            heads = batch.heads
            for i in range(heads):
                cell = code_distance(codes[i], least)
                if cell > span:
                    inside = False
                elif bitmap:
                    bitmap[cell // WORD] |= <uint64_t>1 << cell % WORD
                else:
                    if cold:
                        prefetch(counts + min(span, code_distance(codes[min(i + SCATTER_AHEAD, heads - 1)], least)))
                    if firsts and counts[cell] == 0:
                        firsts[cell] = start - first + head_offset(&batch, i)
                    counts[cell] += head_weight(&batch, i)
        start += BATCH
    if not inside:
        job.escaped = True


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
                values[i] = <rank_t>(<uint64_t>job.ranks.low + cells[i])
            swap_strays(&job.ranks, values, met, values)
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
        if job.cell_groups:
            for i in range(met):
                job.cell_groups[cells[i]] = group + i
        group += met
        start += count


cdef inline void look_up_group(
    const rank_t* codes, int size, rank_t least, uint64_t last, const uint32_t* cell_groups, int64_t* inverse
) noexcept nogil:
    cdef int i
    prefetch(codes + BATCH)
    for i in range(size):
        inverse[i] = cell_groups[min(code_distance(codes[i], least), last)]


cdef void look_up_cells(const Dense* job, Py_ssize_t share, rank_t* buffer) noexcept nogil:
    cdef Py_ssize_t i, heads, start = share * job.shares.size, stop = share_stop(&job.shares, share)
    cdef rank_t least = <rank_t>job.codes.low
    cdef const rank_t* codes
    cdef uint64_t cell, last = job.span
    cdef int64_t last_group = job.before[job.cell_shares.count] - 1
    cdef const uint64_t* words = job.words
    cdef const int64_t* word_groups = job.word_groups
    cdef const uint32_t* cell_groups = job.cell_groups
    cdef int64_t* inverse
    cdef Batch batch
    while start < stop:
        codes = read_batch(&job.source, &job.order, start, min(<Py_ssize_t>BATCH, stop - start), &batch, buffer)
        codes = swap_strays(&job.codes, codes, batch.heads, buffer)
        inverse, heads = job.out.inverse + start, batch.heads
        # The bounds matter only if the input has changed since it was counted.
        if cell_groups:
            for i in range(heads // GROUP):
                look_up_group(codes + i * GROUP, GROUP, least, last, cell_groups, inverse + i * GROUP)
            look_up_group(codes + (heads & -GROUP), heads % GROUP, least, last, cell_groups, inverse + (heads & -GROUP))
        else:
            for i in range(heads):
                cell = min(code_distance(codes[i], least), last)
                inverse[i] = min(
                    last_group,
                    word_groups[cell // WORD] + count_bits(words[cell // WORD] & ((<uint64_t>1 << cell % WORD) - 1)),
                )
        spread_over_runs(&batch, inverse)
        start += BATCH


cdef Groups group_densely(
    const Layout* source, const Order* order, Bounds bounds, bint counted, int wanted, Shares shares, rank_t* _width
):
    """None if an item that is no stray lies outside the bounds, or has a rank that stands for one."""
    cdef Dense job
    memset(&job, 0, sizeof(Dense))
    job.source, job.order, job.ranks, job.shares, job.counting = source[0], order[0], bounds, shares, wanted & COUNTS
    job.codes = Bounds(
        code_of_rank(order, <rank_t>bounds.least), code_of_rank(order, <rank_t>bounds.low),
        code_of_rank(order, <rank_t>bounds.high), code_of_rank(order, <rank_t>bounds.greatest),
    )
    job.span = <uint64_t>bounds.high - <uint64_t>bounds.low
    job.cells = round_up(job.span + 1, WORD)
    if shares.count > 1:
        job.cells += 1024  # keeps each thread's prefetcher off the next one's cells
    cdef Py_ssize_t all_cells = shares.count * job.cells
    if not counted:
        _tables = new_scratch(all_cells // 8, &job.bitmaps)
    else:
        _tables = new_scratch(all_cells * (8 if wanted & INDEX else 4), &job.counts)
        if wanted & INDEX:
            job.firsts = job.counts + all_cells
    for_shares(<Task>count_cells[rank_t], &job, &shares)
    if job.escaped:
        return None

    cdef Marks marks = new_marks(job.cells, 0.3 * shares.count if counted else 0.1, shares.threads)
    job.cell_shares, job.words, job.before = marks.shares, marks.words, marks.before
    for_shares(<Task>merge_cells, &job, &job.cell_shares)
    marks.count_marks()
    cdef Groups groups = Groups.__new__(Groups)
    groups.allocate(wanted, marks.total, shares.total, sizeof(rank_t))
    job.out = groups.out
    if wanted & INVERSE and counted and 4 * job.cells <= L2_BYTES:
        job.cell_groups = job.counts
    elif wanted & INVERSE:
        _word_groups = new_scratch(job.cells // 8, &job.word_groups)
    for_shares(<Task>write_cells[rank_t], &job, &job.cell_shares)
    if wanted & INVERSE:
        for_shares(<Task>look_up_cells[rank_t], &job, &shares)
    return groups
