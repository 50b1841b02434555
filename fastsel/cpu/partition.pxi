# A stable partition into buckets that hold equal shares of a sample.

cdef enum:
    BUCKET_ITEMS = 4096
    MOST_BUCKETS = 1024  # more write streams than this no longer fit the L2 cache
    SAMPLES_PER_BUCKET = 8
    BIN_BITS = 14  # equal-width bins, which a table maps to buckets
    STRAY_SLOTS = 1 << 13  # room past the end
    PREFETCHED_BUCKETS = 2  # for each group of items, in turn; a prefetch for each item costs a third more

cdef struct Partition:
    Order order
    const Piece* pieces
    Py_ssize_t buckets, total
    int64_t least, greatest  # of the sample, but for strays
    int64_t gap_low, gap_high  # the ranks between them share one even bin
    int bin_shift  # negative for logarithmic bins
    const uint16_t* bucket_of_bin
    int64_t* cursors  # (piece, bucket)
    int64_t* first_cursors
    int64_t* starts
    Pairs out
    Py_ssize_t most_sorted
    # An inverse needs no positions. Each bucket notes its items' groups in the order in which they
    # arrived, and the partition is then replayed, to fetch them from where it put the items.
    uint32_t* bucket_groups  # by slot, counted from the bucket's first
    int64_t* groups_before  # each bucket
    int64_t* inverse

cdef enum Pass:
    COUNTING_PASS, MOVING_PASS, REPLAYING_PASS


cdef inline void widen_payload(
    const Layout* payload, Py_ssize_t start, Py_ssize_t count, int64_t* out, rank_t* buffer
) noexcept nogil:
    cdef const rank_t* items = read_items(payload, start, count, buffer)
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = items[i]


cdef const int64_t* read_payload(
    const Layout* payload, Py_ssize_t start, Py_ssize_t count, int64_t* out
) noexcept nogil:
    """At most a batch."""
    cdef int32_t[BATCH] narrow
    cdef Py_ssize_t i
    if payload.data == NULL:
        for i in range(count):
            out[i] = start + i
    elif payload.width == 8:
        return read_items(payload, start, count, out)
    elif payload.width == 4:
        widen_payload(payload, start, count, out, <int32_t*>narrow)
    elif payload.width == 2:
        widen_payload(payload, start, count, out, <int16_t*>narrow)
    else:
        widen_payload(payload, start, count, out, <int8_t*>narrow)
    return out


cdef inline void pass_group(
    const Partition* job, Pass kind, int size, const uint16_t* bins, int64_t* cursors, const rank_t* ranks,
    const int64_t* payload, int64_t* inverse,
) noexcept nogil:
    cdef size_t[GROUP] buckets, slots
    cdef int i
    for i in range(size):
        buckets[i] = job.bucket_of_bin[bins[i]]
    for i in range(size):
        slots[i] = cursors[buckets[i]]
        cursors[buckets[i]] = slots[i] + 1
    for i in range(size):
        if kind == MOVING_PASS:
            (<rank_t*>job.out.ranks)[slots[i]] = ranks[i]
            if payload:
                job.out.positions[slots[i]] = payload[i]
        elif kind == REPLAYING_PASS:
            inverse[i] = job.groups_before[buckets[i]] + job.bucket_groups[slots[i]]


cdef inline void pass_batch(
    const Partition* shared, Pass kind, Py_ssize_t count, const uint16_t* bins, int64_t* cursors, const rank_t* ranks,
    const int64_t* payload, int64_t* inverse, Py_ssize_t* turn,
) noexcept nogil:
    cdef Partition job = shared[0]
    cdef Py_ssize_t at = 0, bucket = turn[0]
    cdef int i
    while at + GROUP <= count:
        pass_group(
            &job, kind, GROUP, bins + at, cursors, ranks + at, payload + at if payload else payload, inverse + at
        )
        for i in range(PREFETCHED_BUCKETS):
            if kind == MOVING_PASS:
                prefetch_to_l2(<char*>job.out.ranks + cursors[bucket + i] * sizeof(rank_t) + CACHE_LINE)
                if payload:
                    prefetch_to_l2(<char*>(job.out.positions + cursors[bucket + i]) + CACHE_LINE)
            elif kind == REPLAYING_PASS:
                prefetch_to_l2(<char*>(job.bucket_groups + cursors[bucket + i]) + CACHE_LINE)
        bucket = bucket + PREFETCHED_BUCKETS if bucket + 2 * PREFETCHED_BUCKETS <= job.buckets else 0
        prefetch(ranks + at + BATCH)
        at += GROUP
    for at in range(at, count):
        pass_group(&job, kind, 1, bins + at, cursors, ranks + at, payload + at if payload else payload, inverse + at)
    turn[0] = bucket


cdef inline bint share_a_bucket(const Partition* job, const uint16_t* bins, Py_ssize_t count) noexcept nogil:
    if job.bucket_of_bin[bins[0]] != job.bucket_of_bin[bins[count - 1]]:
        return False
    cdef uint16_t least = bins[0], greatest = bins[0]
    cdef Py_ssize_t i
    for i in range(count):
        least, greatest = min(least, bins[i]), max(greatest, bins[i])
    return job.bucket_of_bin[least] == job.bucket_of_bin[greatest]


cdef inline bint has_room(const Partition* job, const int64_t* cursors, Py_ssize_t count) noexcept nogil:
    cdef int64_t spare = 0
    cdef Py_ssize_t bucket
    for bucket in range(job.buckets):
        spare |= job.total + STRAY_SLOTS - count - cursors[bucket]
    return spare >= 0


cdef void partition_piece(const Partition* job, Py_ssize_t task, rank_t* buffer) noexcept nogil:
    """Counts a piece's items by bucket; once `out` exists, moves them; and once `inverse` does, replays that."""
    cdef Piece piece = job.pieces[task]
    # A copy, because neighbouring pieces' cursors share cache lines.
    cdef int64_t* cursors = <int64_t*>memcpy(
        <char*>buffer + BATCH_BYTES, job.cursors + task * job.buckets, job.buckets * sizeof(int64_t)
    )
    cdef const rank_t* ranks
    cdef const int64_t* payload
    cdef int64_t* cursor
    cdef Pairs target
    cdef uint16_t[BATCH] bins
    cdef int64_t[BATCH] payload_buffer
    cdef Py_ssize_t count, turn = 0, start = piece.start, stop = piece.start + piece.count
    while start < stop:
        # The counts are stale if the input is being written to. Then cursors run on, but only into the stray slots.
        if (start - piece.start) % STRAY_SLOTS == 0 and not has_room(job, cursors, STRAY_SLOTS):
            break
        count = min(<Py_ssize_t>BATCH, stop - start)
        ranks = view_ranks(&piece.items, &job.order, start, count, buffer)
        find_bins(job, ranks, count, bins)
        payload = read_payload(&piece.payload, start, count, payload_buffer) if job.out.positions else <int64_t*>NULL
        if job.inverse:
            pass_batch(job, REPLAYING_PASS, count, bins, cursors, ranks, NULL, job.inverse + start, &turn)
        elif share_a_bucket(job, bins, count):  # in ordered input, where each item would wait for the one cursor
            cursor = cursors + job.bucket_of_bin[bins[0]]
            if job.out.ranks:
                target = pairs_from(job.out, cursor[0], sizeof(rank_t))
                copy_pairs(Pairs(<void*>ranks, <int64_t*>payload), target, count, sizeof(rank_t))
            cursor[0] += count
        elif payload:
            pass_batch(job, MOVING_PASS, count, bins, cursors, ranks, payload, NULL, &turn)
        elif job.out.ranks:
            pass_batch(job, MOVING_PASS, count, bins, cursors, ranks, NULL, NULL, &turn)
        else:
            pass_batch(job, COUNTING_PASS, count, bins, cursors, ranks, NULL, NULL, &turn)
        start += count
    memcpy(job.cursors + task * job.buckets, cursors, job.buckets * sizeof(int64_t))


cdef inline int pass_over_pieces(Partition* job, Py_ssize_t pieces, int threads, rank_t* _width) except -1:
    return parallel_for(<Task>partition_piece[rank_t], job, pieces, threads, BATCH_BYTES + 8 * job.buckets)


cdef void counts_to_cursors(Partition* job, Py_ssize_t pieces) noexcept:
    """Turns (piece, bucket) counts into where each piece writes, and finds the buckets' bounds."""
    cdef int64_t total = 0
    cdef Py_ssize_t piece, bucket, at
    for bucket in range(job.buckets):
        job.starts[bucket] = total
        for piece in range(pieces):
            at = piece * job.buckets + bucket
            job.first_cursors[at], total = total, total + job.cursors[at]
    job.starts[job.buckets] = total
    memcpy(job.cursors, job.first_cursors, pieces * job.buckets * sizeof(int64_t))


cdef inline bint cursors_met(const Partition* job, Py_ssize_t pieces) noexcept:
    """Each piece's cursors must end where the next piece's began, unless the input changed meanwhile."""
    cdef Py_ssize_t earlier = (pieces - 1) * job.buckets
    return not (
        memcmp(job.cursors, job.first_cursors + job.buckets, earlier * sizeof(int64_t))
        or memcmp(job.cursors + earlier, job.starts + 1, job.buckets * sizeof(int64_t))
    )
