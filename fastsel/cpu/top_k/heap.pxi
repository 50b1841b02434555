# A heap of the best k so far, the worst on top, guarded by a vector comparison with that worst.

cdef inline bint is_worse(rank_t rank, int64_t position, rank_t other, int64_t other_position) noexcept nogil:
    return (rank > other) | ((rank == other) & (position > other_position))


cdef inline void sift_down(
    rank_t* ranks, int64_t* positions, Py_ssize_t count, Py_ssize_t hole, rank_t rank, int64_t position
) noexcept nogil:
    cdef Py_ssize_t child = 2 * hole + 1
    while child < count:
        if child + 1 < count:
            child += is_worse(ranks[child + 1], positions[child + 1], ranks[child], positions[child])
        if not is_worse(ranks[child], positions[child], rank, position):
            break
        ranks[hole], positions[hole] = ranks[child], positions[child]
        hole, child = child, 2 * child + 1
    ranks[hole], positions[hole] = rank, position


cdef void heap_in_chunk(Candidates* found, const Chunk* chunk, const rank_t* items) noexcept nogil:
    cdef int width = sizeof(rank_t)
    cdef VecOrder order = vec_order(found.order, width)
    cdef rank_t* ranks = <rank_t*>found.held.ranks
    cdef int64_t* positions = found.held.positions
    cdef Py_ssize_t i, at, start = 0, k = found.k
    cdef uint64_t bits
    cdef rank_t rank
    while start < chunk.count and not found.closed:
        bits = passing_bits(&order, chunk, items, start, vec_splat(raw_limit(found.order, found.limit, width), width))
        while bits:
            at = start + lowest_bit(bits)
            bits &= bits - 1
            rank = rank_of(found.order, items[at])
            if found.count < k:
                ranks[found.count], positions[found.count] = rank, chunk.first + at
                found.count += 1
                if found.count < k:
                    continue
                for i in range(k // 2 - 1, -1, -1):
                    sift_down(ranks, positions, k, i, ranks[i], positions[i])
            elif rank < ranks[0]:
                sift_down(ranks, positions, k, 0, rank, chunk.first + at)
            admit_only_below(found, ranks[0])
        start += WORD


cdef void unwind_heap(Candidates* found, rank_t* ranks) noexcept nogil:
    """Sorts the heap, which puts equal ranks back in position order. Fewer than k were no heap yet."""
    cdef int64_t* positions = found.held.positions
    cdef Py_ssize_t last
    cdef rank_t rank
    cdef int64_t position
    if found.count < found.k:
        return
    for last in range(found.count - 1, 0, -1):
        rank, position = ranks[last], positions[last]
        ranks[last], positions[last] = ranks[0], positions[0]
        sift_down(ranks, positions, last, 0, rank, position)
