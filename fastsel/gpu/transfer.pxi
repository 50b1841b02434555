# Copies between host and device. The driver stages pageable memory on one thread, at a fifth of the bus's
# rate. Here all threads fill or drain one pinned slot while cuda/kernels/transfer.cu moves the others.

cdef enum:
    SLOT_BYTES = 1 << 20
    FEWEST_SHARED_BYTES = 1 << 16  # for threads to copy
    BYTES_PER_BLOCK = 1 << 14
    # Fresh pages are cleared by all threads this far ahead, while the slots keep the bus busy.
    CLEARED_BYTES = 32 << 20

PIECE_BYTES = SLOT_BYTES  # tests lower it

cdef struct Transfer:
    Address source, target
    int64_t size, to_host
    Report report

cdef struct Arrival:  # a piece on its way to the host
    char* home
    int64_t size, fresh  # the latter: bytes from there on to clear first


cdef cnp.ndarray host_items(void* start, cnp.npy_intp count, int width):
    cdef int[4] kinds = [cnp.NPY_INT8, cnp.NPY_INT16, cnp.NPY_INT32, cnp.NPY_INT64]
    return cnp.PyArray_SimpleNewFromData(1, &count, kinds[bit_length(width) - 1], start)


cdef int copy_on_host(Queue queue, char* target, char* source, int64_t size) except -1:
    if size < FEWEST_SHARED_BYTES:
        memcpy(target, source, size)
    else:
        cpu.kernels.copy_flat(host_items(source, size, 1), 0, host_items(target, size, 1), queue.threads)
    return 0


cdef inline int64_t piece_bytes(int64_t size) except -1:
    """Several pieces let the two copies overlap, but each costs a launch."""
    cdef int64_t most = PIECE_BYTES
    return min(most, max(most // 4, (size // 4 + 255) & -256))


cdef char* await_slot(Queue queue) except NULL:
    """The next slot, once its last transfer has ended."""
    cdef Mailbox mailbox = queue.mailbox()
    if mailbox.slots == NULL:
        mailbox.slots = <char*><size_t>driver.allocate_pinned(queue.card.device, SLOTS * SLOT_BYTES)
    await_words(queue.stream, mailbox.pinned.transferred + queue.next_slot, 1)
    return mailbox.slots + queue.next_slot * SLOT_BYTES


cdef int transfer_slot(Queue queue, Address target, Address source, int64_t size, bint to_host) except -1:
    cdef uint64_t* transferred = queue.held.pinned.transferred + queue.next_slot
    cdef Transfer job = Transfer(source, target, size, to_host, Report(queue.held.report.words, <Address>transferred))
    transferred[0], queue.next_slot = NOT_YET, (queue.next_slot + 1) % SLOTS
    return queue.launch(variants.TRANSFER, "transfer_bytes", ceil_div(size, BYTES_PER_BLOCK), &job)


def upload(Queue queue, cnp.ndarray array):
    """Keeps the order of the dimensions in memory, so that Fortran arrays need no transposition."""
    if array.ndim == 1 or cnp.PyArray_IS_C_CONTIGUOUS(array):
        return upload_in_c_order(queue, array)
    order = [dim for _, dim in sorted([(-abs(array.strides[dim]), dim) for dim in range(array.ndim)])]
    return upload_in_c_order(queue, array.transpose(order)).transpose([order.index(dim) for dim in range(array.ndim)])


cdef DeviceArray upload_in_c_order(Queue queue, cnp.ndarray array):
    cdef DeviceArray uploaded = queue.scratch((<object>array).shape, array.descr)
    cdef int64_t size, width = uploaded.itemsize, total = uploaded.size * width, done = 0, piece = piece_bytes(total)
    cdef char* slot
    if array.ndim > 3 or ELEMENTS[array.descr] is None:
        array = cnp.PyArray_GETCONTIGUOUS(array)
    while done < total:
        slot, size = await_slot(queue), min(piece, total - done)
        if cnp.PyArray_IS_C_CONTIGUOUS(array):
            copy_on_host(queue, slot, array.data + done, size)
        else:
            cpu.kernels.copy_flat(array, done // width, host_items(slot, size // width, width), queue.threads)
        transfer_slot(queue, uploaded.pointer + done, <Address>slot, size, False)
        done += size
    return uploaded


cdef char* drain_slot(Queue queue, Arrival* arrivals) except NULL:
    cdef Arrival arrival = arrivals[queue.next_slot]
    arrivals[queue.next_slot] = Arrival(NULL, 0, 0)
    if arrival.fresh > SLOT_BYTES:
        cpu.kernels.clear_pages(host_items(arrival.home, arrival.fresh, 1), queue.threads)
    cdef char* slot = await_slot(queue)
    if arrival.size:
        copy_on_host(queue, arrival.home, slot, arrival.size)
    return slot


cdef int begin_download(Queue queue, DeviceArray array, cnp.ndarray result, Arrival* arrivals) except -1:
    cdef int64_t size, fresh, total = array.size * array.itemsize, done = 0, piece = piece_bytes(total)
    cdef char* slot
    while done < total:
        slot, size = drain_slot(queue, arrivals), min(piece, total - done)
        fresh = 0 if done % CLEARED_BYTES else min(total - done, <int64_t>CLEARED_BYTES)
        arrivals[queue.next_slot] = Arrival(result.data + done, size, fresh)
        transfer_slot(queue, <Address>slot, array.pointer + done, size, True)
        done += size
    return 0


def download(Queue queue, arrays):
    """All are on their way before any is waited for. None stays None."""
    cdef Arrival[SLOTS] arrivals
    cdef DeviceArray array
    cdef cnp.ndarray result
    cdef list results = [], mapped = []
    cdef bint moved = False
    memset(arrivals, 0, sizeof(arrivals))
    for array in arrays:
        result = None if array is None else allocate(array.ndim, <const cnp.npy_intp*>array.sizes, array.dtype)
        results.append(result)
        if array is not None and array.size:
            array = queue.contiguous(array)
            if array.owner is queue.held:
                mapped.append((array, result))
            else:
                begin_download(queue, array, result, arrivals)
    for _ in range(<int>SLOTS):
        if arrivals[queue.next_slot].size:
            drain_slot(queue, arrivals)
            moved = True
        queue.next_slot = (queue.next_slot + 1) % SLOTS
    if mapped and not moved:  # else the last piece has followed all other work
        synchronize(queue.stream)
    queue.is_busy &= not (mapped or moved)
    for array, result in mapped:
        memcpy(result.data, <void*>array.pointer, array.size * array.itemsize)
    return results
