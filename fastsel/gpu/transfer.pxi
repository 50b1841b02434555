# Copies between host and device. The driver stages pageable memory on one thread, at a fifth of the
# bus's rate. Here all threads fill or drain one pinned buffer while the other is on the bus.

cdef enum:
    STAGED_BYTES = 8 << 20  # in each of the two buffers
FEWEST_STAGED_BYTES = 1 << 17


cdef cnp.ndarray staged_items(Queue queue, cnp.ndarray like, int64_t turn, int64_t count):
    cdef Mailbox mailbox = queue.mailbox()
    if mailbox.staging is None:
        mailbox.staging = driver.allocate_pinned(queue.card.device, 2 * STAGED_BYTES)
    cdef char* start = <char*><size_t>mailbox.staging + turn % 2 * STAGED_BYTES
    return host_bytes(start, count * like.itemsize).view(f"u{like.itemsize}")


cdef cnp.ndarray host_bytes(void* start, cnp.npy_intp size):
    return cnp.PyArray_SimpleNewFromData(1, &size, cnp.NPY_UINT8, start)


cdef inline int64_t items_per_turn(cnp.ndarray array) except -1:
    """Four turns or more let the copies overlap, but each costs a wait."""
    return min(<int64_t>STAGED_BYTES, max(8 * <int64_t>FEWEST_STAGED_BYTES, array.nbytes // 4)) // array.itemsize


def upload(Queue queue, cnp.ndarray array):
    """Keeps the order of the dimensions in memory, so that Fortran arrays need no transposition."""
    if not cnp.PyArray_IS_C_CONTIGUOUS(array):
        order = np.argsort([-abs(stride) for stride in (<object>array).strides], kind="stable").tolist()
        return upload_in_c_order(queue, array.transpose(order)).transpose(np.argsort(order).tolist())
    return upload_in_c_order(queue, array)


cdef DeviceArray upload_in_c_order(Queue queue, cnp.ndarray array):
    cdef DeviceArray uploaded = queue.scratch((<object>array).shape, array.descr)
    cdef int64_t turn, step
    cdef cnp.ndarray staged
    if uploaded.nbytes < FEWEST_STAGED_BYTES or ELEMENTS[array.descr] is None:
        array = np.ascontiguousarray(array)
        if uploaded.size:
            queue.copy(uploaded.pointer, <Address>array.data, uploaded.nbytes)
    else:
        if array.ndim > 3 or cnp.PyArray_IS_C_CONTIGUOUS(array):
            array = array.reshape(-1)
        step = items_per_turn(array)
        for turn in range(ceil_div(array.size, step)):
            staged = staged_items(queue, array, turn, min(step, array.size - turn * step))
            cpu.kernels.copy_flat(array, turn * step, staged, queue.threads)
            synchronize(queue.stream)
            queue.copy(uploaded.pointer + turn * step * array.itemsize, <Address>staged.data, staged.nbytes)
    synchronize(queue.stream)  # pinned memory is still being read until then
    return uploaded


def download(Queue queue, DeviceArray array):
    cdef cnp.ndarray result = cpu.kernels.empty(array.shape, array.dtype), flat, arrived = None, staged
    cdef int64_t turn, step
    if not array.size:
        return result
    array = queue.contiguous(array)
    if array.owner is queue.held:
        synchronize(queue.stream)
        memcpy(result.data, <void*>array.pointer, array.size * array.itemsize)
        return result
    if array.nbytes < FEWEST_STAGED_BYTES or array.itemsize > 8:
        queue.copy(<Address>result.data, array.pointer, array.nbytes)
        synchronize(queue.stream)
        return result
    flat = result.reshape(-1)
    step = items_per_turn(flat)
    for turn in range(ceil_div(array.size, step) + 1):
        staged = staged_items(queue, flat, turn, max(0, min(step, array.size - turn * step)))
        if staged.size:
            queue.copy(<Address>staged.data, array.pointer + turn * step * array.itemsize, staged.nbytes)
        if turn:
            cpu.kernels.copy_flat(arrived, 0, flat[(turn - 1) * step:turn * step], queue.threads)
        synchronize(queue.stream)
        arrived = staged
    return result
