# Bitmaps with a running count, and the runs of equal items or rows that they mark.

@cython.final
@cython.no_gc
cdef class Marks:
    """One bit for each position. After `count_marks`, `before[s]` marks precede share `s`."""

    cdef object storage
    cdef uint64_t* words
    cdef int64_t* before
    cdef Shares shares
    cdef Py_ssize_t total

    cdef void count_marks(self) noexcept:
        """Each share's task has left its own count in `before`."""
        cdef Py_ssize_t share
        self.total = 0
        for share in range(self.shares.count):
            self.before[share], self.total = self.total, self.total + self.before[share]
        self.before[self.shares.count] = self.total


cdef Marks new_marks(Py_ssize_t length, double nanoseconds_each, int threads):
    cdef Marks marks = Marks.__new__(Marks)
    marks.shares = cut_shares(length, nanoseconds_each, threads)
    marks.storage = new_scratch(8 * (marks.shares.count + 1 + ceil_div(length, WORD)), &marks.before)
    marks.words = <uint64_t*>marks.before + marks.shares.count + 1
    return marks


cdef inline Py_ssize_t marks_in_batch(
    const uint64_t* words, Py_ssize_t count, int64_t first, int64_t* positions
) noexcept nogil:
    cdef Py_ssize_t word, found = 0
    for word in range(ceil_div(count, WORD)):
        found += append_bit_positions(words[word], first + word * WORD, positions + found)
    return found


cdef enum:
    FEWEST_IN_WIDE_ROW = 16  # columns, which then cost more one by one than a call that compares a whole row
    LEADING_COLUMNS = 3  # these tell most rows apart, without a branch for each

cdef struct Marking:
    Layout source  # flat, or a matrix
    Py_ssize_t columns  # -1 for a flat source
    Order order
    bint changes, nans  # what to mark
    int64_t common  # the one rank that `mark_uncommon` passes over
    bint descended  # set if a flat source is not in order, and beforehand if nobody asks
    Shares shares
    uint64_t* words
    int64_t* counts


cdef inline uint64_t word_greater(const rank_t* first, const rank_t* second) noexcept nogil:
    cdef int i, lanes = VEC_BYTES // sizeof(rank_t)
    cdef uint64_t bits = 0
    for i in range(WORD // lanes):
        bits |= vec_greater_bits(vec_load(first + i * lanes), vec_load(second + i * lanes), sizeof(rank_t)) << i * lanes
    return bits


cdef inline uint64_t word_differs(const rank_t* first, const rank_t* second) noexcept nogil:
    cdef int i, lanes = VEC_BYTES // sizeof(rank_t)
    cdef uint64_t bits = 0
    for i in range(WORD // lanes):
        bits |= vec_equal_bits(vec_load(first + i * lanes), vec_load(second + i * lanes), sizeof(rank_t)) << i * lanes
    return ~bits


cdef inline bint mark_batch(
    Marking* job, const Layout* line, Py_ssize_t start, Py_ssize_t count, uint64_t* words, rank_t* buffer
) noexcept nogil:
    """Adds one column's marks, and returns whether any position is still unmarked."""
    cdef Py_ssize_t word, lead = start == 0
    cdef uint64_t valid, descents, any_descent = 0, unmarked = 0
    cdef const rank_t* ranks = buffer
    if count == BATCH and not lead:
        ranks = view_ranks(line, &job.order, start - 1, count + 1, buffer)
    else:  # whole words are read, so these must be in the buffer
        read_ranks(line, &job.order, start + lead - 1, count + 1 - lead, buffer + lead)
        buffer[0] = buffer[lead]
    for word in range(ceil_div(count, WORD)):
        valid = low_bits(min(<Py_ssize_t>WORD, count - word * WORD))
        if job.changes and job.descended:
            words[word] |= word_differs(ranks, ranks + 1) & valid
        elif job.changes:
            descents = word_greater(ranks, ranks + 1) & valid
            words[word] |= descents | (word_greater(ranks + 1, ranks) & valid)
            any_descent |= descents
        if job.nans:
            words[word] |= word_equals(ranks + 1, <rank_t>job.order.nan) & valid
        unmarked |= valid & ~words[word]
        ranks += WORD
    if any_descent and not job.descended:
        job.descended = True
    return unmarked != 0


cdef inline void mark_whole_rows(
    const Marking* job, Py_ssize_t start, Py_ssize_t count, uint64_t* words, rank_t* ranks
) noexcept nogil:
    """Compares each row that is not yet marked with the one before."""
    cdef Py_ssize_t i, row, columns = job.columns
    for i in range(count):
        row = start + i
        if not words[i // WORD] >> i % WORD & 1 and not have_same_bytes(&job.source, row, row - 1, columns):
            if first_differing(&job.source, &job.order, row, row - 1, columns, ranks) < columns:
                words[i // WORD] |= <uint64_t>1 << i % WORD


cdef void mark_share(Marking* job, Py_ssize_t share, rank_t* ranks) noexcept nogil:
    cdef Py_ssize_t i, count, marked = 0, start = share * job.shares.size, stop = share_stop(&job.shares, share)
    cdef uint64_t* words
    cdef Layout column
    cdef bint wide = job.columns >= FEWEST_IN_WIDE_ROW and job.source.inner_stride == job.source.width
    while start < stop:
        count, words = min(<Py_ssize_t>BATCH, stop - start), job.words + start // WORD
        memset(words, 0, ceil_div(count, WORD) * sizeof(uint64_t))
        words[0] = start == 0 and job.changes
        if job.columns < 0:
            mark_batch(job, &job.source, start, count, words, ranks)
        for i in range(job.columns):
            column = column_layout(&job.source, i)
            if not mark_batch(job, &column, start, count, words, ranks):
                break
            if wide and i + 1 == LEADING_COLUMNS and job.changes and not job.nans:
                mark_whole_rows(job, start, count, words, ranks)
                break
        for i in range(ceil_div(count, WORD)):
            marked += count_bits(words[i])
        start += count
    job.counts[share] = marked


cdef Marks mark(Marking* job, int threads):
    cdef Py_ssize_t length = flat_size(&job.source) if job.columns < 0 else job.source.length
    if job.descended and not job.order.floating and not job.nans:  # equal integers need no ranks
        job.order = identity_order(job.source.width)
    cdef Marks marks = new_marks(length, 0.3 + 0.5 * max(1, job.columns), threads)
    job.shares, job.words, job.counts = marks.shares, marks.words, marks.before
    for_shares(
        by_width(job.source.width, <void*>mark_share[int8_t], <void*>mark_share[int16_t], <void*>mark_share[int32_t],
                 <void*>mark_share[int64_t]),
        job, &job.shares,
    )
    marks.count_marks()
    return marks


cdef Marks mark_changes(const Layout* flat, const Order* order, int threads, bint* descended=NULL):
    cdef Marking job
    job.source, job.columns, job.order, job.changes, job.nans = flat[0], -1, order[0], True, False
    job.descended = descended == NULL
    cdef Marks marks = mark(&job, threads)
    if descended:
        descended[0] = job.descended
    return marks
