# The parallel stable sort: partition, then sort each bucket in cache.

cdef enum:
    PIECES_PER_THREAD = 2
    FEWEST_PARTITIONED = 1 << 14  # on one thread; half as many repay sharing
    FEWEST_CROWDED = 1 << 16  # a bucket that is also far over its share is partitioned again

cdef enum Tracking:  # what a sort keeps besides the ranks
    RANKS_ONLY, POSITIONS, INVERSE_ONLY


cdef class Pieces:
    """Items to sort, as stretches in position order."""

    cdef object storage, owner  # the latter of the items, if they are scratch
    cdef Piece* each
    cdef Py_ssize_t count, total

    def __cinit__(self, Py_ssize_t most):
        self.storage = new_scratch(most * sizeof(Piece), &self.each)

    cdef void add(self, Piece whole, Py_ssize_t parts) noexcept:
        cdef Py_ssize_t part, total = whole.count
        for part in range(parts):
            whole.start = share_start(total, part, parts)
            whole.count = share_start(total, part + 1, parts) - whole.start
            self.each[self.count + part] = whole
        self.count += parts
        self.total += total


cdef inline Py_ssize_t pieces_for(Py_ssize_t total, int threads) noexcept:
    return threads * clamp(total // (threads * BUCKET_ITEMS), 1, PIECES_PER_THREAD if threads > 1 else 1)


cdef Pieces cut_pieces(Piece whole, int threads):
    cdef Pieces pieces = Pieces(pieces_for(whole.count, threads))
    pieces.add(whole, pieces_for(whole.count, threads))
    return pieces


cdef inline Py_ssize_t note_groups(
    Pairs sorted, Py_ssize_t count, uint32_t* groups, const rank_t* ranks
) noexcept nogil:
    cdef Py_ssize_t i, group = 0
    groups[sorted.positions[0]] = 0
    for i in range(1, count):
        group += ranks[i] != ranks[i - 1]
        groups[sorted.positions[i]] = group
    return group + 1


cdef void sort_bucket(const Partition* job, Py_ssize_t bucket, rank_t* scratch) noexcept nogil:
    cdef Py_ssize_t i, start = job.starts[bucket]
    cdef Py_ssize_t count = job.starts[bucket + 1] - start
    if not 0 < count <= job.most_sorted:
        return
    cdef char* free = <char*>scratch
    cdef Pairs home = pairs_from(job.out, start, sizeof(rank_t))
    cdef Pairs copy = carve_pairs(&free, count, sizeof(rank_t), home.positions or job.bucket_groups)
    copy_pairs(home, Pairs(copy.ranks, NULL) if job.bucket_groups else copy, count, sizeof(rank_t))
    if job.bucket_groups:
        home.positions = <int64_t*>carve(&free, count * sizeof(int64_t))
        for i in range(count):
            copy.positions[i] = i
    # Of few buckets, the one in which doubles pass through zero would hold up the rest.
    cdef bint uneven = rank_t is int64_t and job.order.floating and job.buckets < 32
    sort_pairs(<rank_t*>copy.ranks, copy.positions, count, home, free, SPARE_BITS_64 if uneven else SPARE_BITS_EVEN)
    if job.bucket_groups:
        job.groups_before[bucket] = note_groups(home, count, job.bucket_groups + start, <rank_t*>home.ranks)


@cython.final
@cython.no_gc
cdef class OwnedPairs:
    cdef cnp.ndarray ranks, positions
    cdef cnp.ndarray inverse  # may take the place of positions
    cdef Pairs pairs
    cdef Py_ssize_t count, groups  # the groups that the inverse numbers

    cdef Layout line(self) noexcept:
        cdef int width = cnp.PyArray_ITEMSIZE(self.ranks)
        return line_layout(self.pairs.ranks, self.count, width, width)

    cdef cnp.ndarray own_ranks(self):
        return self.ranks if self.ranks.shape[0] == self.count else self.ranks[:self.count]


cdef OwnedPairs new_pairs(Py_ssize_t count, int width, bint with_positions, Py_ssize_t spare=0):
    cdef OwnedPairs made = OwnedPairs.__new__(OwnedPairs)
    made.count, made.ranks = count, new_array(count + spare, width)
    made.pairs.ranks = made.ranks.data
    if with_positions:
        made.positions = new_array(count + spare, 8)
        made.pairs.positions = <int64_t*>made.positions.data
    return made


cdef OwnedPairs sort_pieces(
    Pieces pieces, const Order* order, Tracking tracking, Py_ssize_t keep, int threads, rank_t* _width, int depth=0
):
    """Sorts far enough that the first `keep` pairs are the lowest, in order."""
    cdef int width = sizeof(rank_t)
    cdef Partition job
    memset(&job, 0, sizeof(Partition))
    job.order, job.pieces, job.total = order[0], pieces.each, pieces.total
    job.buckets = clamp(job.total // BUCKET_ITEMS, 2 * threads, MOST_BUCKETS)
    cdef Py_ssize_t crowded = max(<Py_ssize_t>FEWEST_CROWDED, 8 * (job.total // job.buckets))
    if depth >= 64 // BIN_BITS + 2:
        crowded = job.total
    _table = map_bins(&job, threads, _width)

    cdef Py_ssize_t cursors = pieces.count * job.buckets
    _cursors = new_zeros(8 * (2 * cursors + job.buckets + 1), &job.cursors)
    job.first_cursors, job.starts = job.cursors + cursors, job.cursors + 2 * cursors
    pass_over_pieces(&job, pieces.count, threads, _width)
    counts_to_cursors(&job, pieces.count)
    cdef Py_ssize_t bucket, count, stop = 0
    while job.starts[stop] < keep:
        count = job.starts[stop + 1] - job.starts[stop]
        if tracking == INVERSE_ONLY and (count > crowded or count >> 32):
            tracking = POSITIONS
        stop += 1

    cdef OwnedPairs result = new_pairs(job.total, width, tracking == POSITIONS, STRAY_SLOTS)
    job.out = result.pairs
    fault_in(result.ranks, threads)
    fault_in(result.positions, threads)
    pass_over_pieces(&job, pieces.count, threads, _width)
    if tracking == POSITIONS and not cursors_met(&job, pieces.count):
        result.positions.fill(0)  # unwritten slots could point anywhere

    for bucket in range(stop):
        count = job.starts[bucket + 1] - job.starts[bucket]
        if count > crowded:
            sort_crowded(pairs_from(job.out, job.starts[bucket], width), count, threads, _width, depth + 1)
        else:
            job.most_sorted = max(job.most_sorted, count)
    cdef Py_ssize_t scratch_bytes = sort_bytes(job.most_sorted, width, tracking != RANKS_ONLY)
    if tracking == INVERSE_ONLY:
        _bucket_groups = new_scratch(4 * (job.total + STRAY_SLOTS), &job.bucket_groups)
        _groups_before = new_zeros(8 * job.buckets, &job.groups_before)
        scratch_bytes += job.most_sorted * sizeof(int64_t) + 2 * CACHE_LINE
    parallel_for(<Task>sort_bucket[rank_t], &job, stop, threads, scratch_bytes)
    if tracking == INVERSE_ONLY:
        replay_partition(&job, result, pieces.count, threads, _width)
    return result


cdef int replay_partition(Partition* job, OwnedPairs result, Py_ssize_t pieces, int threads, rank_t* _width) except -1:
    cdef Py_ssize_t bucket
    for bucket in range(job.buckets):
        job.groups_before[bucket], result.groups = result.groups, result.groups + job.groups_before[bucket]
    memcpy(job.cursors, job.first_cursors, pieces * job.buckets * sizeof(int64_t))
    result.inverse = new_array(job.total, 8)
    job.inverse = <int64_t*>result.inverse.data
    pass_over_pieces(job, pieces, threads, _width)
    if not cursors_met(job, pieces):
        result.inverse.fill(0)
    return 0


cdef int sort_crowded(Pairs home, Py_ssize_t count, int threads, rank_t* _width, int depth) except -1:
    if next_descent(<rank_t*>home.ranks, 0, count) == count:
        return 0
    cdef Order identity = identity_order(sizeof(rank_t))
    cdef OwnedPairs result = sort_pieces(
        cut_pieces(piece_of_pairs(home, count, sizeof(rank_t)), threads), &identity,
        POSITIONS if home.positions else RANKS_ONLY, count, threads, _width, depth,
    )
    with nogil:
        copy_pairs(result.pairs, home, count, sizeof(rank_t))
    return 0


cdef struct SmallSort:
    Piece piece
    const Order* order
    Pairs out


cdef void sort_small(const SmallSort* job, Py_ssize_t _task, rank_t* scratch) noexcept nogil:
    cdef char* free = <char*>scratch
    cdef Py_ssize_t batch, start = 0, count = job.piece.count
    cdef Pairs copy = carve_pairs(&free, count, sizeof(rank_t), job.out.positions != NULL)
    cdef const int64_t* payload
    read_ranks(&job.piece.items, job.order, 0, count, <rank_t*>copy.ranks)
    while copy.positions and start < count:
        batch = min(<Py_ssize_t>BATCH, count - start)
        payload = read_payload(&job.piece.payload, start, batch, copy.positions + start)
        memmove(copy.positions + start, payload, batch * sizeof(int64_t))
        start += batch
    sort_pairs(<rank_t*>copy.ranks, copy.positions, count, job.out, free, spare_bits_for(sizeof(rank_t)))


cdef inline int sorting_threads(Py_ssize_t count, int threads) noexcept:
    return useful_threads(3.0 * count, threads)


cdef inline bint partition_pays(Py_ssize_t count, int width, Tracking tracking, int threads) noexcept:
    # NumPy's sort of narrow ranks with AVX-512 is so fast that a partition pays only to share it.
    cdef int factor = 1 if tracking != RANKS_ONLY else 8 if VEC_BYTES == 64 and width <= 4 else 2
    return count > FEWEST_PARTITIONED * factor // min(threads, 2)


cdef inline double sort_nanoseconds(Py_ssize_t count, int width, Tracking tracking, int threads) noexcept:
    cdef double each = (1.4 if tracking != RANKS_ONLY else 1 if width == 8 else 0.8) * count
    threads = sorting_threads(count, threads)
    return 9 * each / threads if partition_pays(count, width, tracking, threads) else 6.5 * each


cdef OwnedPairs sort_flat(
    const Layout* items, const Order* order, Tracking tracking, int threads, rank_t* _width,
    const Layout* payload=NULL,
):
    """With INVERSE_ONLY, the result has either an inverse or positions."""
    cdef SmallSort job
    job.piece, job.order = piece_of_items(items), order
    if payload:
        job.piece.payload = payload[0]
    cdef Py_ssize_t count = job.piece.count
    cdef bint with_positions = tracking != RANKS_ONLY
    threads = sorting_threads(count, threads)
    if partition_pays(count, sizeof(rank_t), tracking, threads):
        return sort_pieces(cut_pieces(job.piece, threads), order, tracking, count, threads, _width)
    cdef OwnedPairs result = new_pairs(count, sizeof(rank_t), with_positions)
    job.out = result.pairs
    parallel_for(<Task>sort_small[rank_t], &job, 1, 1, sort_bytes(count, sizeof(rank_t), with_positions))
    return result
