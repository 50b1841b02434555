# A cheap look at the data. Nothing learnt here decides a result, only which regime is tried first.

cdef struct Look:
    int64_t least, greatest
    double distinct
    double growth  # the power of the length that the distinct values grow with, if they have a long tail
    bint ascending, unrepeated

cdef enum:
    FEWEST_LOOKS = 32
    MOST_LOOKS = 1 << 15


cdef inline Py_ssize_t looks_for(Py_ssize_t n) noexcept nogil:
    """With this many draws, about eight pairs are equal where one item in four is distinct."""
    return min(n, clamp(<Py_ssize_t>(2 * sqrt(n)), FEWEST_LOOKS, MOST_LOOKS))


cdef Look judge_sample(rank_t* ranks, Py_ssize_t count, Py_ssize_t changes, Py_ssize_t n, char* free) noexcept nogil:
    """`changes` of the `count` draws differ from the item before them."""
    cdef Look look
    look.ascending = next_descent(ranks, 0, count) == count
    cdef Pairs ordered = carve_pairs(&free, count, sizeof(rank_t), False)
    sort_pairs(ranks, NULL, count, ordered, free, spare_bits_for(sizeof(rank_t)))
    ranks = <rank_t*>ordered.ranks
    look.least, look.greatest = ranks[0], ranks[count - 1]
    cdef Py_ssize_t i, length = 0, seen = 0, once = 0, twice = 0
    cdef bint ends
    for i in range(count):
        length += 1
        ends = i + 1 == count or ranks[i + 1] != ranks[i]
        seen += ends
        once += ends & (length == 1)
        twice += ends & (length == 2)
        length *= not ends
    look.unrepeated = seen == count
    # Chao's estimate of the values that no draw met. There are no more values than runs.
    look.distinct = seen + once * (once - 1.0) / (2 * twice + 1)
    # That is far too low for a long tail beside a few frequent values, which grows as a power instead.
    cdef double power = 1 - 2.0 * twice / max(once, 1)
    look.growth = 0
    if power > 0.5 and count - once - 2 * twice > 2 * twice + 8:
        look.growth = power
        look.distinct = max(look.distinct, seen + once * (pow(<double>n / count, power) - 1) / power)
    look.distinct = min(look.distinct, n * min(1.0, (changes + 1.0) / count))
    return look


cdef inline Py_ssize_t look_bytes(Py_ssize_t count, int width) noexcept nogil:
    return count * width + 3 * CACHE_LINE + sort_bytes(count, width, False)


cdef struct Looking:
    const Layout* source
    const Order* order
    Look look


cdef void look_at(Looking* job, Py_ssize_t _task, rank_t* scratch) noexcept nogil:
    cdef Py_ssize_t i, at, changes = 0, n = flat_size(job.source), count = looks_for(n)
    cdef char* free = <char*>scratch
    cdef rank_t* ranks = <rank_t*>carve(&free, count * sizeof(rank_t))
    for i in range(count):
        at = sample_position(i, count, n)
        ranks[i] = (<const rank_t*>flat_address(job.source, at))[0]
        changes += ranks[i] != (<const rank_t*>flat_address(job.source, at - (at > 0)))[0]
    write_ranks(job.order, ranks, count, ranks)
    job.look = judge_sample(ranks, count, changes, n, free)


cdef Look look_at_items(const Layout* source, const Order* order) except *:
    cdef Looking job
    job.source, job.order = source, order
    parallel_for(
        by_width(source.width, <void*>look_at[int8_t], <void*>look_at[int16_t], <void*>look_at[int32_t],
                 <void*>look_at[int64_t]),
        &job, 1, 1, look_bytes(looks_for(flat_size(source)), source.width),
    )
    return job.look
