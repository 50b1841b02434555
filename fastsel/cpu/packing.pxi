# Columns to mixed-radix integer keys, and back.

cdef struct Digit:  # see Digit in fastsel/_packing.py
    Layout column
    Order order
    int64_t least
    uint64_t span, mask, radix, reciprocal
    int dropped, shift
    bint narrow  # the keys that reach this digit are below 2**31

cdef enum:
    PACKED_BATCH = 128  # short enough for the processor to read several columns at once

cdef struct Packing:
    Digit* digits
    Py_ssize_t count
    Layout keys
    uint64_t cells
    bint unsigned_keys
    Shares shares
    int64_t* first_bad  # of each share
    const uint64_t* words  # the marks of the keys to unpack, or NULL for all
    const int64_t* before


cdef inline Digit counting_digit(Layout column, const Order* order, uint64_t radix) noexcept nogil:
    """For packing integers from 0 to `radix` - 1."""
    cdef uint64_t span = min(radix - 1, <uint64_t>order.highest - <uint64_t>order.shift)
    return Digit(column, order[0], order.shift, span, ~<uint64_t>0, radix, 0, 0, 0, False)


cdef inline Order ascending_order(cnp.ndarray array) except *:
    return read_order((<tuple>elements[array.descr])[0])


cdef inline Shares packing_shares(const Layout* keys, Py_ssize_t digits, int threads) noexcept:
    return cut_shares(flat_size(keys), 0.3 + 0.3 * digits, threads)


cdef read_digits(Packing* job, columns, tuple sizes, bint reading):
    """Of a list of Digits or, given `sizes`, of coordinates as `flatten` takes them."""
    job.count = len(columns if sizes is None else sizes)
    storage = new_scratch(job.count * sizeof(Digit) + job.shares.count * sizeof(int64_t), &job.digits)
    cdef Digit* digit
    cdef Layout matrix = job.keys
    cdef Order order
    cdef Py_ssize_t place
    job.first_bad = <int64_t*>(job.digits + job.count)
    if type(columns) is not list:
        matrix = view_layout(host_view(columns, 1)) if reading else array_layout(columns, 1)
        order = ascending_order(columns)
    for place in range(job.count):
        digit = job.digits + place
        if sizes is None:
            column, key, least, digit.span, digit.radix, digit.dropped, digit.mask = <tuple>columns[place]
            digit.column, digit.order = flat_layout(column), read_order(key)
            digit.least = rank_of_key(least, digit.column.width)
        elif type(columns) is list:
            order = ascending_order(columns[place])
            digit[0] = counting_digit(flat_layout(columns[place]), &order, sizes[place])
        else:
            digit[0] = counting_digit(column_layout(&matrix, place), &order, sizes[place])
    return storage


cdef Py_ssize_t least_bad(const Packing* job) noexcept:
    cdef Py_ssize_t share
    for share in range(job.shares.count):
        if job.first_bad[share] >= 0:
            return job.first_bad[share]
    return -1


cdef inline Py_ssize_t append_digit(
    const Digit* digit, Py_ssize_t start, Py_ssize_t count, bint first, word_t* keys, rank_t* buffer
) noexcept nogil:
    """Returns the first item that lies outside a span below 2**63, or `count`."""
    cdef const rank_t* codes = to_codes(&digit.order, read_items(&digit.column, start, count, buffer), count, buffer)
    cdef rank_t least = code_of_rank(&digit.order, <rank_t>digit.least)
    cdef uint64_t offset, outside = 0, radix = digit.radix, mask = digit.mask, span = digit.span
    cdef uint32_t largest = 0
    cdef int dropped = digit.dropped
    cdef Py_ssize_t i
    if dropped or ~mask or radix >> 32:
        for i in range(count):
            offset = code_distance(codes[i], least)
            outside |= offset | (span - offset)
            keys[i] = <word_t>((0 if first else keys[i] * radix) + (offset >> dropped & mask))
    else:  # a 32-bit factor saves vector multiplications
        for i in range(count):
            offset = code_distance(codes[i], least)
            if rank_t is int64_t:
                outside |= offset | (span - offset)
            else:
                largest = max(largest, <uint32_t>offset)
            keys[i] = <word_t>((0 if first else <uint64_t>keys[i] * <uint32_t>radix) + offset)
    if outside >> 63 or largest > span:
        for i in range(count):
            if code_distance(codes[i], least) > span:
                return i
    return count


cdef Py_ssize_t append_digits(
    const Packing* job, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t start, Py_ssize_t count, word_t* keys,
    void* buffer,
) noexcept nogil:
    cdef Py_ssize_t i, good = count
    cdef const Digit* digit
    for i in range(first, stop):
        digit = job.digits + i
        good = min(good, (
            append_digit(digit, start, count, i == 0, keys, <int8_t*>buffer) if digit.column.width == 1
            else append_digit(digit, start, count, i == 0, keys, <int16_t*>buffer) if digit.column.width == 2
            else append_digit(digit, start, count, i == 0, keys, <int32_t*>buffer) if digit.column.width == 4
            else append_digit(digit, start, count, i == 0, keys, <int64_t*>buffer)
        ))
    return good


cdef inline Py_ssize_t count_narrow_digits(const Packing* job) noexcept nogil:
    """The leading ones of a 64-bit key that are packed in 32 bits, of which a vector holds twice as many."""
    cdef Py_ssize_t count = 0
    cdef double cells = 1
    while count < job.count and job.digits[count].column.width < 8:
        cells *= job.digits[count].radix
        if cells > <uint64_t>1 << 31:
            break
        count += 1
    return count


cdef void pack_share(const Packing* job, Py_ssize_t share, void* buffer) noexcept nogil:
    cdef int32_t[PACKED_BATCH] narrow
    cdef Py_ssize_t i, count, good, start = share * job.shares.size, stop = share_stop(&job.shares, share)
    cdef Py_ssize_t narrow_digits = count_narrow_digits(job)
    cdef int64_t* keys
    job.first_bad[share] = -1
    if job.count == 0:
        memset(job.keys.data + start * job.keys.width, 0, (stop - start) * job.keys.width)
    while start < stop and job.count:
        count = good = min(<Py_ssize_t>PACKED_BATCH, stop - start)
        if job.keys.width == 4:
            good = append_digits(job, 0, job.count, start, count, <int32_t*>job.keys.data + start, buffer)
        else:
            keys = <int64_t*>job.keys.data + start
            if narrow_digits:
                good = append_digits(job, 0, narrow_digits, start, count, &narrow[0], buffer)
                for i in range(count):
                    keys[i] = narrow[i]
            good = min(good, append_digits(job, narrow_digits, job.count, start, count, keys, buffer))
        if good < count and job.first_bad[share] < 0:
            job.first_bad[share] = start + good
        start += count


cpdef Py_ssize_t flatten(columns, tuple sizes, cnp.ndarray keys, Py_ssize_t threads) except -2:
    cdef Packing job
    job.keys = array_line(keys)
    job.shares = packing_shares(&job.keys, len(columns if sizes is None else sizes), allowed_threads(threads))
    _storage = read_digits(&job, columns, sizes, True)
    for_shares(<Task>pack_share, &job, &job.shares)
    return least_bad(&job)


def pack(list digits, cnp.ndarray keys not None, Py_ssize_t threads):
    flatten(digits, None, keys, threads)


cdef inline void split_digit(
    const Digit* digit, Py_ssize_t start, Py_ssize_t count, bint first, uint64_t* keys, rank_t* ranks
) noexcept nogil:
    cdef uint64_t quotient, radix = digit.radix, reciprocal = digit.reciprocal, least = digit.least
    cdef int shift = digit.shift, dropped = digit.dropped
    cdef Py_ssize_t i, stride = digit.column.inner_stride
    cdef char* out = digit.column.data + start * stride
    if stride == sizeof(rank_t):
        ranks = <rank_t*>out
    for i in range(count if first else 0):
        ranks[i] = <rank_t>(least + (keys[i] << dropped))
    cdef uint32_t narrow_reciprocal = ((reciprocal - 1) >> 32) + 1
    for i in range(count if digit.narrow and not first else 0):  # vector units multiply only 32-bit numbers
        quotient = <uint64_t><uint32_t>keys[i] * narrow_reciprocal >> (31 + shift)
        ranks[i] = <rank_t>(least + ((keys[i] - <uint64_t><uint32_t>quotient * <uint32_t>radix) << dropped))
        keys[i] = quotient
    for i in range(0 if digit.narrow or first else count):
        quotient = multiply_high(2 * keys[i], reciprocal) >> shift
        ranks[i] = <rank_t>(least + ((keys[i] - quotient * radix) << dropped))
        keys[i] = quotient
    write_items(&digit.order, ranks, count)
    if stride != sizeof(rank_t):
        for i in range(count):
            (<rank_t*>(out + i * stride))[0] = ranks[i]


cdef void split_digits(
    const Packing* job, Py_ssize_t start, Py_ssize_t count, uint64_t* keys, void* buffer
) noexcept nogil:
    cdef const Digit* digit
    cdef Py_ssize_t i
    for i in range(job.count - 1, -1, -1):
        digit = job.digits + i
        if digit.column.width == 1:
            split_digit(digit, start, count, i == 0, keys, <int8_t*>buffer)
        elif digit.column.width == 2:
            split_digit(digit, start, count, i == 0, keys, <int16_t*>buffer)
        elif digit.column.width == 4:
            split_digit(digit, start, count, i == 0, keys, <int32_t*>buffer)
        else:
            split_digit(digit, start, count, i == 0, keys, <int64_t*>buffer)


cdef void unpack_share(const Packing* job, Py_ssize_t share, rank_t* buffer) noexcept nogil:
    cdef uint64_t[BATCH] keys
    cdef int64_t[BATCH + 16] marked
    cdef Py_ssize_t i, count, start = share * job.shares.size, stop = share_stop(&job.shares, share)
    cdef Py_ssize_t written = job.before[share] if job.words else start
    cdef uint64_t outside, last = job.cells - 1
    cdef bint unsigned_keys = job.unsigned_keys
    cdef const rank_t* items
    job.first_bad[share] = -1
    while start < stop:
        count, outside = min(<Py_ssize_t>BATCH, stop - start), 0
        items = read_items(&job.keys, start, count, buffer)
        if job.words:
            count = marks_in_batch(job.words + start // WORD, count, 0, marked)
            gather_marked(items, 0, marked, count, buffer)
            items = buffer
        for i in range(count):
            keys[i] = unsigned_of(items[i]) if unsigned_keys else <uint64_t><int64_t>items[i]
            outside |= keys[i] | (last - keys[i])
        if outside >> 63 and job.first_bad[share] < 0:
            i = 0
            while keys[i] < job.cells:
                i += 1
            job.first_bad[share] = start + i
        split_digits(job, written, count, keys, buffer)
        start += BATCH
        written += count


cdef Py_ssize_t unpack_keys(
    const Layout* keys, bint unsigned_keys, Marks marks, tuple sizes, columns, int threads
) except -2:
    """All of them, or those that are marked."""
    cdef Packing job
    cdef Py_ssize_t place
    job.keys, job.cells, job.unsigned_keys, job.words = keys[0], 1, unsigned_keys, NULL
    job.shares = packing_shares(keys, len(columns if sizes is None else sizes), threads)
    if marks is not None and marks.total < marks.shares.total:
        job.shares, job.words, job.before = marks.shares, marks.words, marks.before
    _storage = read_digits(&job, columns, sizes, False)
    for place in range(job.count):
        job.digits[place].reciprocal, job.digits[place].shift = divider(job.digits[place].radix)
        job.cells *= job.digits[place].radix
        job.digits[place].narrow = job.cells <= <uint64_t>1 << 31
    for_shares(
        by_width(job.keys.width, <void*>unpack_share[int8_t], <void*>unpack_share[int16_t],
                 <void*>unpack_share[int32_t], <void*>unpack_share[int64_t]),
        &job, &job.shares,
    )
    return least_bad(&job)


def unflatten(cnp.ndarray keys not None, tuple sizes, columns, Py_ssize_t threads):
    cdef Layout flat = flat_layout(keys)
    return unpack_keys(&flat, cnp.PyArray_ISUNSIGNED(keys), None, sizes, columns, allowed_threads(threads))


def unpack(list digits, cnp.ndarray keys not None, Py_ssize_t threads):
    unflatten(keys, None, digits, threads)
