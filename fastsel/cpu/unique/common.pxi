# One value fills much of the input, as zero does in sparse data. Only the other items are grouped,
# along with a few of its own.

cdef struct Restoring:
    Shares shares
    const uint64_t* words
    const int64_t* before
    const int64_t* kept_inverse
    int64_t common_group
    int64_t* inverse


cdef void mark_uncommon(Marking* job, Py_ssize_t share, rank_t* buffer) noexcept nogil:
    """Also marks each share's first item that has the common rank."""
    cdef Py_ssize_t word, count, marked = 0, start = share * job.shares.size, stop = share_stop(&job.shares, share)
    cdef rank_t common = <rank_t>job.common
    cdef uint64_t equal, valid
    cdef const rank_t* ranks
    cdef bint met = False
    while start < stop:
        count = min(<Py_ssize_t>BATCH, stop - start)
        ranks = view_words(&job.source, &job.order, start, count, buffer)
        for word in range(ceil_div(count, WORD)):
            equal = word_equals(ranks + word * WORD, common)
            valid = low_bits(min(<Py_ssize_t>WORD, count - word * WORD))
            if rarely(not met) and equal & valid:
                met, equal = True, equal & (equal - 1)
            job.words[start // WORD + word] = valid & ~equal
            marked += count_bits(valid & ~equal)
        start += count
    job.counts[share] = marked


cdef void restore_share(const Restoring* job, Py_ssize_t share, void* _scratch) noexcept nogil:
    cdef int64_t[BATCH + 16] positions
    cdef Py_ssize_t i, count, kept, start = share * job.shares.size, stop = share_stop(&job.shares, share)
    cdef const int64_t* groups = job.kept_inverse + job.before[share]
    cdef int64_t* inverse = job.inverse
    cdef int64_t common = job.common_group
    while start < stop:
        count = min(<Py_ssize_t>BATCH, stop - start)
        for i in range(start, start + count):
            inverse[i] = common
        kept = marks_in_batch(job.words + start // WORD, count, start, positions)
        for i in range(kept):
            inverse[positions[i]] = groups[i]
        groups += kept
        start += count


cdef Py_ssize_t find_group(const Order* order, const rank_t* values, Py_ssize_t count, rank_t rank) noexcept:
    cdef Py_ssize_t middle, low = 0, high = count - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rank_of(order, values[middle]) < rank else (low, middle)
    return low


cdef Groups group_around_common(const Layout* source, const Order* order, rank_t common, int wanted, int threads):
    cdef Py_ssize_t n = flat_size(source)
    cdef Marks marks = new_marks(n, 0.5, threads)
    cdef Marking marking
    marking.source, marking.order, marking.common = source[0], order[0], common
    marking.shares, marking.words, marking.counts = marks.shares, marks.words, marks.before
    for_shares(<Task>mark_uncommon[rank_t], &marking, &marks.shares)
    marks.count_marks()
    cdef Order own_bits = identity_order(sizeof(rank_t))
    cdef Groups kept = group_marked(source, &own_bits, marks, VALUES | (wanted & INDEX))
    cdef Layout items = array_line(kept.values)
    cdef Groups groups = find_groups(&items, order, wanted | VALUES, ANY_REGIME, threads, &common, False)
    cdef Py_ssize_t group = find_group(order, <rank_t*>groups.values.data, len(groups.values), common)
    kept.values = None
    if wanted & COUNTS:
        (<int64_t*>groups.counts.data)[group] += n - marks.total
    if wanted & INDEX:
        take(kept.index, groups.index, groups.index, None, threads)
    cdef cnp.ndarray kept_inverse = groups.inverse
    cdef Restoring job
    if wanted & INVERSE:
        groups.inverse = new_array(n, 8)
        job = Restoring(
            marks.shares, marks.words, marks.before, <int64_t*>kept_inverse.data, group, <int64_t*>groups.inverse.data
        )
        for_shares(<Task>restore_share, &job, &job.shares)
    if not wanted & VALUES:
        groups.values = None
    return groups
