# From ranks to a partition's buckets, by way of bins that are drawn from a sample.

cdef struct Edges:  # in units of bins
    int64_t first, gap_low, gap_high, last


cdef inline double exact_double(uint64_t below_2_to_52) noexcept nogil:
    """Unlike a conversion, this vectorises without AVX-512."""
    cdef uint64_t bits = below_2_to_52 | <uint64_t>(1023 + 52) << 52
    return (<double*>&bits)[0] - 4503599627370496.0


cdef inline uint16_t logarithmic_bin(uint64_t offset) noexcept nogil:
    """256 bins for each doubling: the exponent and the leading fraction bits of the offset plus 256."""
    cdef double size = exact_double(offset >> 32) * 4294967296.0 + exact_double(<uint32_t>offset) + 256
    return <uint16_t>(((<uint64_t*>&size)[0] >> 44) - ((1023 + 8) << 8))


cdef inline int64_t edge_below(const Partition* job, int64_t rank, int width) noexcept nogil:
    return max(rank >> max(0, job.bin_shift), -top_rank(width)) - 1


cdef inline int64_t edge_above(const Partition* job, int64_t rank, int width) noexcept nogil:
    return min(rank >> max(0, job.bin_shift), top_rank(width) - 1) + 1


cdef inline Edges find_edges(const Partition* job, int width) noexcept nogil:
    """The first and the last bin begin just outside the sample's range, and take all that lies beyond it."""
    cdef int64_t low = edge_above(job, job.gap_low, width), high = max(low, edge_below(job, job.gap_high, width))
    return Edges(edge_below(job, job.least, width), low, high, edge_above(job, job.greatest, width))


cdef inline uint16_t last_bin(const Partition* job, int width) noexcept nogil:
    cdef Edges edges = find_edges(job, width)
    cdef uint64_t span = <uint64_t>edges.last - <uint64_t>edges.first
    return logarithmic_bin(span) if job.bin_shift < 0 else span - (edges.gap_high - edges.gap_low)


cdef inline uint16_t even_bin(rank_t leading, const Edges* edges) noexcept nogil:
    cdef rank_t first = <rank_t>edges.first, low = <rank_t>edges.gap_low, high = <rank_t>edges.gap_high
    cdef rank_t below = max(leading, first), above = max(leading, high)
    return <uint16_t>(min(below, low) - first + min(above, <rank_t>edges.last) - high)


cdef void find_bins(const Partition* job, const rank_t* ranks, Py_ssize_t count, uint16_t* bins) noexcept nogil:
    cdef Edges edges = find_edges(job, sizeof(rank_t))
    cdef rank_t first = <rank_t>edges.first, final = <rank_t>edges.last
    cdef int shift = job.bin_shift
    cdef Py_ssize_t i
    cdef rank_t leading
    if shift < 0:
        for i in range(count):
            leading = max(ranks[i], first)
            bins[i] = logarithmic_bin(rank_offset(min(leading, final), first, 0))
    elif rank_t is int64_t and shift > 32:  # the high halves are enough, and twice as many fit a vector
        for i in range(count):
            bins[i] = even_bin(<int32_t>(<int32_t>(<uint64_t>ranks[i] >> 32) >> (shift - 32)), &edges)
    else:
        for i in range(count):
            bins[i] = even_bin(<rank_t>(ranks[i] >> shift), &edges)
    # A compiler may load a rank once to compare it and again to use it, and the input may have changed in between.
    cdef uint16_t last = last_bin(job, sizeof(rank_t))
    for i in range(count):
        bins[i] = min(bins[i], last)


cdef cnp.ndarray count_sample(const Partition* job, const rank_t* ranks, Py_ssize_t samples, uint16_t* bins):
    cdef cnp.ndarray table = new_array(1 + last_bin(job, sizeof(rank_t)), 2)
    cdef Py_ssize_t i
    memset(table.data, 0, cnp.PyArray_NBYTES(table))
    find_bins(job, ranks, samples, bins)
    for i in range(samples):
        (<uint16_t*>table.data)[bins[i]] += 1
    return table


cdef void find_gap(Partition* job, const rank_t* padded, Py_ssize_t samples) noexcept:
    """Most exponents between negative and positive floats go unused. Common zeros need a bin of their own, though."""
    cdef rank_t zero = rank_of(&job.order, <rank_t>0), least = <rank_t>job.least, greatest = <rank_t>job.greatest
    job.gap_low = job.gap_high = least
    if not (job.order.floating and least < zero < greatest):
        return
    cdef rank_t below = zero - 1, above = zero + 1
    if count_at_most(padded, samples, zero) - count_at_most(padded, samples, below) <= samples // 16:
        snap_to_ranks(padded, samples, &least, &below)
        snap_to_ranks(padded, samples, &above, &greatest)
        job.gap_low, job.gap_high = below, above


cdef cnp.ndarray map_bins(Partition* job, int threads, rank_t* _width):
    """Samples the pieces, and groups bins into buckets that hold equal shares of the sample."""
    cdef Py_ssize_t i, samples = min(job.total, job.buckets * SAMPLES_PER_BUCKET)
    cdef rank_t* ranks
    cdef uint16_t* bins
    _sample = new_scratch(samples * sizeof(rank_t) + VEC_BYTES, &ranks), new_scratch(2 * samples, &bins)
    draw_ranks(job.pieces, job.total, &job.order, NULL, samples, ranks, threads)
    cdef rank_t least, greatest
    find_extremes(ranks, samples, &least, &greatest)
    pad_ranks(ranks, samples)
    cdef Bounds bounds = find_strays(ranks, samples, least, greatest, 0)  # so wide a margin leaves them by themselves
    job.least, job.greatest = bounds.low, bounds.high
    find_gap(job, ranks, samples)
    cdef uint64_t span = <uint64_t>job.greatest - <uint64_t>job.gap_high + <uint64_t>job.gap_low - <uint64_t>job.least
    # Each bin costs a step here, so small inputs get fewer.
    cdef int bin_bits = clamp(bit_length(job.total) - 5, 8, BIN_BITS)
    job.bin_shift = max(0, bit_length(span) - bin_bits)
    cdef cnp.ndarray table = count_sample(job, ranks, samples, bins), other
    cdef int even_shift = job.bin_shift
    # A long tail crowds the first bins, however often they are split again.
    if even_shift and (<uint16_t*>table.data)[1] + (<uint16_t*>table.data)[2] > samples // 8:
        job.bin_shift = -1
        other = count_sample(job, ranks, samples, bins)
        table, job.bin_shift = (other, -1) if other.max() < table.max() // 2 else (table, even_shift)
    cdef uint16_t* bucket_of_bin = <uint16_t*>table.data
    cdef Py_ssize_t last = len(table) - 1, held = 0, in_bin
    # A crowded bin gets a bucket to itself, so that partitioning it again always narrows the range.
    job.buckets = 1
    for i in range(1, last):
        in_bin = bucket_of_bin[i]
        if held >= SAMPLES_PER_BUCKET or (held and in_bin >= 2 * SAMPLES_PER_BUCKET):
            job.buckets += 1
            held = 0
        held += in_bin
        bucket_of_bin[i] = job.buckets
    bucket_of_bin[0], bucket_of_bin[last] = 0, job.buckets + 1
    job.buckets += 2
    job.bucket_of_bin = bucket_of_bin
    return table
