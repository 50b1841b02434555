# Stretches of input, and random samples of them.

cdef enum:
    MOST_SAMPLES = 1 << 14  # from which to guess the k-th rank

cdef struct Piece:  # a stretch of the input, and one task's share of a pass
    Layout items  # flat
    Layout payload  # what goes into `positions`, if not the items' own: flat, of any width
    Py_ssize_t start, count

cdef struct Sampling:
    const Piece* pieces
    Py_ssize_t total
    const Order* order
    const Layout* mask  # of the one piece, or NULL; what it leaves out gets the highest rank
    Shares shares  # of the draws
    void* ranks
    Py_ssize_t changes  # draws that differ from the item before them


cdef inline Piece piece_of_pairs(Pairs pairs, Py_ssize_t count, int width) noexcept nogil:
    return Piece(line_layout(pairs.ranks, count, width, width), line_layout(pairs.positions, count, 8, 8), 0, count)


cdef inline Piece piece_of_items(const Layout* flat) noexcept nogil:
    return Piece(flat[0], line_layout(NULL, 0, 0, 0), 0, flat_size(flat))


cdef void draw_share(Sampling* job, Py_ssize_t share, rank_t* _scratch) noexcept nogil:
    """One draw from each of equal stretches, at a scrambled position so that no period hides."""
    cdef Py_ssize_t i, at, passed = 0, changes = 0, start = share * job.shares.size, stop = share_stop(
        &job.shares, share
    )
    cdef double stretch = <double>job.total / job.shares.total
    cdef const Piece* piece = job.pieces
    cdef rank_t* ranks = <rank_t*>job.ranks
    cdef rank_t worst = bits_of(job.order, <rank_t>job.order.highest)
    for i in range(start, stop):
        at = clamp(<Py_ssize_t>((i + (mix_bits(i + 1) >> 40) / 16777216.0) * stretch), passed, job.total - 1)
        while at >= passed + piece.count:
            passed += piece.count
            piece += 1
        at += piece.start - passed
        ranks[i] = (<const rank_t*>flat_address(&piece.items, at))[0]
        changes += ranks[i] != (<const rank_t*>flat_address(&piece.items, at - (at > 0)))[0]
        if job.mask and not flat_address(job.mask, at)[0]:
            ranks[i] = worst
    write_ranks(job.order, ranks + start, stop - start, ranks + start)
    fetch_and_add(&job.changes, changes)


cdef Py_ssize_t draw_ranks(
    const Piece* pieces, Py_ssize_t total, const Order* order, const Layout* mask, Py_ssize_t draws, rank_t* ranks,
    int threads,
) except -1:
    """Returns how many draws differ from the item before them."""
    cdef double nanoseconds_each = 30 if total * <int>sizeof(rank_t) > 16 * L2_BYTES else 4
    cdef Sampling job = Sampling(pieces, total, order, mask, cut_shares(draws, nanoseconds_each, threads, 1), ranks, 0)
    for_shares(<Task>draw_share[rank_t], &job, &job.shares, 0)
    return job.changes


cdef inline double most_likely(double expected) noexcept nogil:
    """A count of draws exceeds this with odds of about 1 in 30,000."""
    return expected + 4 * sqrt(expected) + 4
