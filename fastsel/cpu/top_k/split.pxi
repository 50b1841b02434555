# The best k of one long row in no particular order, which needs no sort.
#
# Two ranks from a sample enclose the k-th. One pass counts the items around them and collects the few in between,
# which gives the k-th itself. A second pass writes out those that reach it.

cdef struct Tally:  # of one piece
    int64_t[4] at_most  # each of the bounds
    int64_t between, below, ties  # the last two: of the k-th
    int64_t first_slot, stop_slot

cdef struct Splitting:
    const TopK* job
    const Piece* pieces
    const Order* order
    Tally* tallies
    int64_t[4] bounds  # just below the lower rank, that rank, just below the upper one, and that
    int64_t kth
    void* between  # (piece, room)
    Py_ssize_t room


cdef inline uint64_t ranks_at_most(const rank_t* ranks, Py_ssize_t count, int64_t bound) noexcept nogil:
    cdef Order identity = identity_order(sizeof(rank_t))
    cdef VecOrder order = vec_order(&identity, sizeof(rank_t))
    return word_at_most(&order, ranks, vec_splat(bound, sizeof(rank_t))) & low_bits(min(<Py_ssize_t>WORD, count))


cdef void tally_piece(const Splitting* job, Py_ssize_t number, rank_t* buffer) noexcept nogil:
    cdef const Piece* piece = job.pieces + number
    cdef rank_t* between = <rank_t*>job.between + number * job.room
    cdef const rank_t* ranks
    cdef int64_t[BATCH + 16] inside
    cdef int64_t[4] totals = [0, 0, 0, 0]
    cdef uint64_t[4] bits
    cdef Py_ssize_t i, word, count, found, held = 0, done = 0
    while done < piece.count:
        count, found = min(<Py_ssize_t>BATCH, piece.count - done), 0
        ranks = view_words(&piece.items, job.order, piece.start + done, count, buffer)
        for word in range(ceil_div(count, WORD)):
            for i in range(4):
                bits[i] = ranks_at_most(ranks + word * WORD, count - word * WORD, job.bounds[i])
                totals[i] += count_bits(bits[i])
            found += append_bit_positions(bits[2] & ~bits[1], word * WORD, inside + found)
        if held + found + WORD <= job.room:
            gather_marked(ranks, 0, inside, found, between + held)
        held += found
        done += count
    memcpy(job.tallies[number].at_most, totals, sizeof(totals))
    job.tallies[number].between = held


cdef void write_piece(const Splitting* job, Py_ssize_t number, rank_t* buffer) noexcept nogil:
    cdef const Piece* piece = job.pieces + number
    cdef Tally tally = job.tallies[number]
    cdef const rank_t* ranks
    cdef const int64_t* payload
    cdef int64_t[BATCH + 16] positions
    cdef rank_t[BATCH] chosen
    cdef uint64_t below, tied
    cdef Py_ssize_t i, word, count, found, done = 0, slot = tally.first_slot
    cdef Pairs pairs = Pairs(&chosen[0], &positions[0])
    while done < piece.count and slot < tally.stop_slot:
        count, found = min(<Py_ssize_t>BATCH, piece.count - done), 0
        ranks = view_words(&piece.items, job.order, piece.start + done, count, buffer)
        for word in range(ceil_div(count, WORD)):
            below = ranks_at_most(ranks + word * WORD, count - word * WORD, job.kth - 1)
            tied = ranks_at_most(ranks + word * WORD, count - word * WORD, job.kth) & ~below if tally.ties else 0
            tied = first_bits(tied, tally.ties)
            tally.ties -= count_bits(tied)
            found += append_bit_positions(below | tied, word * WORD, positions + found)
        found = min(found, tally.stop_slot - slot)
        gather_marked(ranks, 0, positions, found, &chosen[0])
        if piece.payload.data:
            payload = <const int64_t*>piece.payload.data + piece.start + done
            gather_marked(payload, 0, positions, found, &positions[0])
        else:
            for i in range(found):
                positions[i] += piece.start + done
        write_result(
            job.job, 0, 0, pairs_from(pairs, -slot, sizeof(rank_t)), slot + found, slot, slot + found, <rank_t*>NULL
        )
        slot += found
        done += count
    write_result(job.job, 0, 0, pairs, 0, slot, tally.stop_slot, <rank_t*>NULL)  # if the input has changed


cdef bint find_kth(Splitting* job, Py_ssize_t pieces, rank_t* between) except -1:
    """Also tallies the items below it, and its ties. False if the sample was wrong."""
    cdef int64_t[4] totals = [0, 0, 0, 0]
    cdef Py_ssize_t i, number, held = 0, k = job.job.k
    cdef Tally* tally
    for number in range(pieces):
        if job.tallies[number].between + WORD > job.room:
            return False
        for i in range(4):
            totals[i] += job.tallies[number].at_most[i]
    if not totals[0] < k <= totals[3]:
        return False
    cdef int side = 0 if k <= totals[1] else 2
    cdef bint inside = totals[1] < k <= totals[2]
    cdef rank_t* all_between
    job.kth = job.bounds[side + 1]
    if inside:
        _all_between = new_scratch(pieces * job.room * sizeof(rank_t), &all_between)
        for number in range(pieces):
            memcpy(all_between + held, between + number * job.room, job.tallies[number].between * sizeof(rank_t))
            held += job.tallies[number].between
        pad_ranks(all_between, held)
        job.kth = kth_bound(all_between, held, k - totals[1], 0)
    for number in range(pieces):
        tally = job.tallies + number
        tally.below, tally.ties = tally.at_most[side], tally.at_most[side + 1] - tally.at_most[side]
        if inside:
            pad_ranks(between, tally.between)
            tally.below = tally.at_most[1] + count_at_most(between, tally.between, <rank_t>(job.kth - 1))
            tally.ties = tally.at_most[1] + count_at_most(between, tally.between, <rank_t>job.kth) - tally.below
        between += job.room
    return True


cdef bint split_pieces(const TopK* row, Pieces pieces, const Order* order, int threads, rank_t* _width) except -1:
    """For at least k items. False if they must be partitioned instead."""
    cdef Splitting job
    cdef Py_ssize_t number, k = row.k, samples = clamp(pieces.total // 32, 1, MOST_SAMPLES), longest = 0
    cdef rank_t* ranks
    _sample = new_scratch(samples * sizeof(rank_t) + VEC_BYTES, &ranks)
    draw_ranks(pieces.each, pieces.total, order, NULL, samples, ranks, threads)
    pad_ranks(ranks, samples)
    cdef double expected = <double>k * samples / pieces.total
    cdef double margin = most_likely(expected * (1 - expected / samples)) - expected * (1 - expected / samples)
    cdef int64_t top = top_rank(sizeof(rank_t)), low = -top, high = top
    if expected - margin >= 1:
        low = max(low, kth_bound(ranks, samples, <Py_ssize_t>(expected - margin), 2))
    if expected + margin < samples:
        high = max(low, kth_bound(ranks, samples, <Py_ssize_t>(expected + margin), 2))
    job.job, job.pieces, job.order, job.bounds = row, pieces.each, order, [low - 1, low, high - 1, high]
    for number in range(pieces.count):
        longest = max(longest, pieces.each[number].count)
    # In an ordered row, one piece has all that lie between.
    job.room = 2 * WORD + min(longest, <Py_ssize_t>(most_likely(2 * margin + 2) * pieces.total / samples))
    _between = new_scratch(pieces.count * job.room * sizeof(rank_t), &job.between)
    _tallies = new_scratch(pieces.count * sizeof(Tally), &job.tallies)
    parallel_for(<Task>tally_piece[rank_t], &job, pieces.count, threads, BATCH_BYTES)
    if not find_kth(&job, pieces.count, <rank_t*>job.between):
        return False
    cdef Py_ssize_t slot = 0, ties = k
    cdef Tally* tally
    for number in range(pieces.count):
        ties -= job.tallies[number].below
    for number in range(pieces.count):
        tally = job.tallies + number
        tally.ties = clamp(ties, 0, tally.ties)
        tally.first_slot, tally.stop_slot = slot, min(k, slot + tally.below + tally.ties)
        slot, ties = tally.stop_slot, ties - tally.ties
    parallel_for(<Task>write_piece[rank_t], &job, pieces.count, threads, BATCH_BYTES)
    return slot == k
