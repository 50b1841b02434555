# Launches cuda/kernels/columns.cu, and the gathers of copy.cu.

cdef enum:
    COLUMN_TILE = 1024  # rows for each block
    MOST_DIGITS = 16  # in one launch

cdef struct Column:
    Address data
    int64_t stride, width
    Order order

cdef struct Digit:
    Column column
    uint64_t least, span, dropped, mask
    Divider divider

cdef struct Digits:
    Column keys
    Report bad
    int64_t rows, count, resume
    uint64_t zero, cells
    Address rest
    Digit[MOST_DIGITS] digits

cdef struct Survey:
    Column first
    int64_t rows, columns, column_stride
    Report report

cdef struct Gather:
    Address source, index, target
    int64_t rows, columns, stride, column_stride, first, last
    Order order


cdef inline Column column_of(DeviceArray array, const Key* key, int axis=0) except *:
    return Column(array.pointer, array.steps[axis], key.width, order_of(key, 8))


cdef Digit read_digit(columns, tuple sizes, Py_ssize_t place) except *:
    """Of a list of Digits or, given `sizes`, of coordinates as `flatten` takes them."""
    cdef Digit digit
    cdef Key key
    cdef DeviceArray array
    cdef uint64_t radix
    if sizes is None:
        array, given_key, digit.least, digit.span, radix, digit.dropped, digit.mask = <tuple>columns[place]
        key = read_key(given_key)
    else:
        array = columns[place] if type(columns) is list else columns
        key, radix, digit.dropped, digit.mask = ascending_key(array), sizes[place], 0, ~<uint64_t>0
        digit.least, digit.span = key.shift, min(radix - 1, key.highest - key.shift)
    digit.column, digit.divider = column_of(array, &key, array.ndim - 1), Divider(radix, 0, 0)
    if array is columns:
        digit.column.data += place * array.steps[0]
    return digit


cdef int begin_digits(Queue queue, Digits* job, DeviceArray keys, bint checked) except -1:
    cdef Key key = ascending_key(keys)
    job.keys, job.rows, job.zero, job.rest = column_of(keys, &key), keys.size, key.shift, 0
    job.bad = Report(queue.mailbox().report.words if checked else 0, 0)
    return 0


cdef int launch_digits(Queue queue, str name, Digits* job, bint reports) except -1:
    if reports:
        job.bad.host, queue.held.pinned.first_bad = <Address>&queue.held.pinned.first_bad, NOT_YET
    return queue.launch(variants.columns_module(job.count), name, ceil_div(job.rows, COLUMN_TILE), job)


cpdef int64_t first_bad_row(Queue queue) except -2:
    """Of the last launch that reports it, or -1."""
    await_words(queue.stream, &queue.held.pinned.first_bad, 1)
    return ~queue.held.pinned.first_bad


cdef int pack_digits(Queue queue, columns, tuple sizes, DeviceArray keys, bint checked) except -1:
    cdef Digits job
    cdef Py_ssize_t place, places = len(columns if sizes is None else sizes)
    begin_digits(queue, &job, keys, checked)
    job.resume = 0
    while job.resume < max(1, places):
        job.count = min(places - job.resume, <int>MOST_DIGITS)
        for place in range(job.count):
            job.digits[place] = read_digit(columns, sizes, job.resume + place)
        launch_digits(queue, "pack_columns", &job, checked and job.resume + job.count == places)
        job.resume += MOST_DIGITS
    return 0


cdef int unpack_digits(Queue queue, columns, tuple sizes, DeviceArray keys, uint64_t cells) except -1:
    """Keys are checked against `cells`, if that is given."""
    cdef Digits job
    cdef Py_ssize_t place, left = len(columns if sizes is None else sizes)
    cdef DeviceArray rest
    while True:
        begin_digits(queue, &job, keys, cells != 0)
        job.count, job.cells, job.resume = min(left, <int>MOST_DIGITS), cells, 0
        left -= job.count
        for place in range(job.count):
            job.digits[place] = read_digit(columns, sizes, left + place)
            job.digits[place].divider = divider_by(job.digits[place].divider.radix)
        rest = queue.scratch(keys.shape, INT64) if left else None
        job.rest = address_of(rest)
        launch_digits(queue, "unpack_columns", &job, cells != 0)
        if not left:
            return 0
        keys, cells = rest, 0


def pack(Queue queue, list digits, DeviceArray keys, _threads):
    pack_digits(queue, digits, None, keys, False)


def unpack(Queue queue, list digits, DeviceArray keys, _threads):
    unpack_digits(queue, digits, None, keys, 0)


cpdef begin_flatten(Queue queue, columns, tuple sizes, DeviceArray keys):
    pack_digits(queue, columns, sizes, keys, True)


def flatten(Queue queue, columns, tuple sizes, DeviceArray keys, _threads):
    begin_flatten(queue, columns, sizes, keys)
    return first_bad_row(queue)


def unflatten(Queue queue, DeviceArray keys, tuple sizes, DeviceArray coordinates, _threads):
    unpack_digits(queue, coordinates, sizes, keys, math.prod(sizes))
    return first_bad_row(queue)


def column_ranges(Queue queue, DeviceArray matrix, key, _threads):
    cdef Key read = read_key(key)
    cdef Survey job = Survey(
        column_of(matrix, &read), matrix.sizes[0], matrix.sizes[1], matrix.steps[1], queue.mailbox().report
    )
    assert 8 * (1 + 3 * job.columns) <= REPORT_BYTES
    cdef int64_t column, each = min(
        ceil_div(job.rows, COLUMN_TILE), ceil_div(4 * queue.card.multiprocessors, job.columns)
    )
    cdef const uint64_t* words = 1 + queue.ask(
        variants.columns_module(1), "measure_columns", job.columns * each, &job, 1 + 3 * job.columns
    )
    return [(~words[3 * column], words[3 * column + 1], words[3 * column + 2]) for column in range(job.columns)]


def take(Queue queue, DeviceArray source, DeviceArray index, DeviceArray out, key, _threads):
    cdef Key read
    cdef Gather job = Gather(
        source.pointer, index.pointer, out.pointer, index.size, out.size // index.size, source.steps[0],
        source.steps[source.ndim - 1], 0, source.sizes[0] - 1, Order(0, 0, 0, 0, 0, 0, 0),
    )
    if key is not None:
        read = read_key(key)
        job.order = order_of(&read)
    variant = variants.copy_module(source.itemsize)
    queue.launch(variant, "take_rows", queue.blocks_for(out.size, variant.threads), &job)


def put_numbers(Queue queue, DeviceArray out, DeviceArray index, int64_t first, _threads):
    cdef Gather job
    job.index, job.target, job.rows, job.first = index.pointer, out.pointer, index.size, first
    variant = variants.copy_module(8)
    queue.launch(variant, "put_numbers", queue.blocks_for(index.size, variant.threads), &job)
