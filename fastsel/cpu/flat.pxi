# Arrays read in flat C order, a batch at a time, whatever their strides.

cdef enum:
    SHORTEST_COPIED_LINE = 8  # choosing how to copy a line takes as long as this many items


cdef inline Layout line_layout(const void* data, Py_ssize_t count, Py_ssize_t stride, int width) noexcept nogil:
    return Layout(<char*>data, 1, 1, count, 0, 0, stride, width)


cdef inline Layout array_line(cnp.ndarray array) noexcept:
    """Of a contiguous vector of scratch."""
    return line_layout(array.data, array.shape[0], cnp.PyArray_ITEMSIZE(array), cnp.PyArray_ITEMSIZE(array))


cdef inline Layout column_layout(const Layout* matrix, Py_ssize_t column) noexcept nogil:
    """Of a matrix whose rows run along `length`."""
    return line_layout(matrix.data + column * matrix.inner_stride, matrix.length, matrix.stride, matrix.width)


cdef inline Layout join_lines(Layout layout) noexcept nogil:
    """Merges the last two dimensions if the strides allow it."""
    if layout.stride != layout.inner * layout.inner_stride:
        return layout
    return Layout(
        layout.data, 1, layout.outer, layout.length * layout.inner, 0, layout.outer_stride, layout.inner_stride,
        layout.width,
    )


cdef Layout flat_layout(cnp.ndarray array) except *:
    """Of an array of one to three dimensions."""
    cdef Layout layout = view_layout(host_view(array, max(0, array.ndim - 2)))
    if layout.inner == 1:
        layout = Layout(
            layout.data, 1, layout.outer, layout.length, 0, layout.outer_stride, layout.stride, layout.width
        )
    return join_lines(layout)


cdef inline Py_ssize_t flat_size(const Layout* layout) noexcept nogil:
    return layout.outer * layout.length * layout.inner


cdef inline const char* flat_address(const Layout* layout, Py_ssize_t at) noexcept nogil:
    if at < layout.inner:
        return layout.data + at * layout.inner_stride
    cdef Py_ssize_t line = at // layout.inner
    return row_start(layout, line // layout.length, at % layout.inner) + line % layout.length * layout.stride


cdef inline void copy_every(int step, const rank_t* source, Py_ssize_t count, rank_t* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = source[i * step]


cdef inline void copy_strided(const char* source, Py_ssize_t stride, Py_ssize_t count, rank_t* out) noexcept nogil:
    cdef Py_ssize_t i, done = 0, width = sizeof(rank_t)
    # With a constant step, the compiler shuffles whole vectors. These are pairs, points and pixels.
    if stride == width:
        memcpy(out, source, count * width)
    elif stride == 2 * width:
        copy_every(2, <const rank_t*>source, count, out)
    elif stride == 3 * width and width < 8:
        copy_every(3, <const rank_t*>source, count, out)
    elif stride == 4 * width and width < 8:
        copy_every(4, <const rank_t*>source, count, out)
    else:
        while done + 4 <= count:
            for i in range(4):
                out[done + i] = (<const rank_t*>(source + (done + i) * stride))[0]
            done += 4
        for i in range(done, count):
            out[i] = (<const rank_t*>(source + i * stride))[0]


cdef void transpose(
    const char* first, Py_ssize_t lines, Py_ssize_t line_stride, Py_ssize_t count, Py_ssize_t stride, rank_t* out,
    Py_ssize_t out_stride,
) noexcept nogil:
    """Item i of a line's `count` goes to `out[i * out_stride + line]`."""
    cdef int width = sizeof(rank_t), side = 16 // width
    cdef Py_ssize_t i, at, line = 0, squared = lines
    if stride != width or (count < side and (line_stride <= 4 * width or 4 * count < side)):
        squared = 0
    elif count < side:  # a square reads past the end of such lines, so later ones must follow
        squared -= ceil_div(16, line_stride)
    while line + side <= squared:
        if count < side:
            transpose_square(
                first + line * line_stride, line_stride, <char*>(out + line), out_stride * width, count, width
            )
        for i in range(0 if count < side else (count + side - 1) // side):
            at = min(i * side, count - side)
            transpose_square(
                first + line * line_stride + at * width, line_stride, <char*>(out + at * out_stride + line),
                out_stride * width, side, width,
            )
        line += side
    for i in range(count if line < lines else 0):
        copy_strided(first + line * line_stride + i * stride, line_stride, lines - line, out + i * out_stride + line)


cdef const rank_t* read_items(const Layout* layout, Py_ssize_t start, Py_ssize_t count, rank_t* buffer) noexcept nogil:
    """Items `start` to `start + count`: where they lie if they are contiguous, or else copied to `buffer`."""
    cdef const char* source = flat_address(layout, start)
    cdef Py_ssize_t i, done = 0, stride = layout.inner_stride
    cdef Py_ssize_t left_in_line = layout.inner - (start if start < layout.inner else start % layout.inner)
    if stride == sizeof(rank_t) and count <= left_in_line:
        return <const rank_t*>source
    cdef Py_ssize_t line = (start + left_in_line) // layout.inner
    cdef Py_ssize_t outer = line // layout.length, along = line % layout.length
    while True:
        left_in_line = min(left_in_line, count - done)
        if layout.inner < SHORTEST_COPIED_LINE:
            for i in range(<int>SHORTEST_COPIED_LINE):  # a fixed count, which is unrolled
                if i == left_in_line:
                    break
                buffer[done + i] = (<const rank_t*>(source + i * stride))[0]
        else:
            copy_strided(source, stride, left_in_line, buffer + done)
        done += left_in_line
        if done == count:
            return buffer
        source, left_in_line = row_start(layout, outer, 0) + along * layout.stride, layout.inner
        along += 1
        if along == layout.length:
            outer, along = outer + 1, 0


cdef inline void read_ranks(
    const Layout* layout, const Order* order, Py_ssize_t start, Py_ssize_t count, rank_t* ranks
) noexcept nogil:
    write_ranks(order, read_items(layout, start, count, ranks), count, ranks)


cdef inline const rank_t* view_ranks(
    const Layout* layout, const Order* order, Py_ssize_t start, Py_ssize_t count, rank_t* buffer
) noexcept nogil:
    """As `read_items`, for their ranks."""
    cdef const rank_t* items = read_items(layout, start, count, buffer)
    if is_identity(order):
        return items
    write_ranks(order, items, count, buffer)
    return buffer


cdef inline const rank_t* view_words(
    const Layout* layout, const Order* order, Py_ssize_t start, Py_ssize_t count, rank_t* buffer
) noexcept nogil:
    """The same for up to a batch, of which whole words may then be read."""
    if count == BATCH:
        return view_ranks(layout, order, start, count, buffer)
    read_ranks(layout, order, start, count, buffer)
    return buffer


cdef struct Shares:  # a range cut into tasks, each a whole number of batches
    Py_ssize_t total, size, count
    int threads


cdef inline Shares cut_shares(Py_ssize_t total, double nanoseconds_each, int threads, int per_thread=8) noexcept nogil:
    threads = useful_threads(total * nanoseconds_each, threads)
    cdef Py_ssize_t size = round_up(ceil_div(max(total, 1), threads * per_thread if threads > 1 else 1), BATCH)
    size = min(size, <Py_ssize_t>1 << 31)  # counts within a share then fit 32 bits
    return Shares(total, size, ceil_div(total, size), threads)


cdef inline Py_ssize_t share_stop(const Shares* shares, Py_ssize_t share) noexcept nogil:
    return min(shares.total, (share + 1) * shares.size)


cdef inline int for_shares(Task run, void* job, const Shares* shares, Py_ssize_t scratch_bytes=BATCH_BYTES) except -1:
    """By default each thread has scratch for one batch of items."""
    return parallel_for(run, job, shares.count, shares.threads, scratch_bytes)


cdef inline Task by_width(int width, void* of_1, void* of_2, void* of_4, void* of_8) noexcept nogil:
    return <Task>(of_1 if width == 1 else of_2 if width == 2 else of_4 if width == 4 else of_8)
