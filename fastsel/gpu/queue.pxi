# One call's use of a GPU: its context, its stream, its memory and its launches.

ctypedef int (*OnHandle)(Address) noexcept nogil
ctypedef int (*OnHandles)(Address, Address) noexcept nogil
ctypedef int (*AllocateFromPool)(Address*, size_t, Address, Address) noexcept nogil
ctypedef int (*CopyBytes)(Address, Address, size_t, Address) noexcept nogil
ctypedef int (*FillBytes)(Address, unsigned char, size_t, Address) noexcept nogil

cdef struct LaunchAttribute:
    int64_t name
    int64_t[8] value

cdef struct LaunchConfiguration:
    unsigned grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes
    Address stream
    const LaunchAttribute* attributes
    unsigned attribute_count

ctypedef int (*LaunchKernel)(const LaunchConfiguration*, Address, void**, void**) noexcept nogil


cdef void* driver_function(str name) except NULL:
    return <void*><size_t>driver.function_address(name)


cdef OnHandle get_context = <OnHandle>driver_function("cuCtxGetCurrent")
cdef OnHandle get_context_device = <OnHandle>driver_function("cuCtxGetDevice")
cdef OnHandle push_context = <OnHandle>driver_function("cuCtxPushCurrent_v2")
cdef OnHandle pop_context = <OnHandle>driver_function("cuCtxPopCurrent_v2")
cdef OnHandle synchronize_stream = <OnHandle>driver_function("cuStreamSynchronize")
cdef AllocateFromPool allocate_from_pool = <AllocateFromPool>driver_function("cuMemAllocFromPoolAsync")
cdef OnHandles free_to_pool = <OnHandles>driver_function("cuMemFreeAsync")
cdef CopyBytes copy_bytes = <CopyBytes>driver_function("cuMemcpyAsync")
cdef FillBytes fill_bytes = <FillBytes>driver_function("cuMemsetD8Async")
cdef LaunchKernel launch_kernel = <LaunchKernel>driver_function("cuLaunchKernelEx")

cdef extern from * nogil:
    enum: __ATOMIC_ACQUIRE
    uint64_t __atomic_load_n(const uint64_t* at, int order)

cdef enum:
    MOST_POLLS = 1 << 19  # a few hundred microseconds; then the driver waits, and reports any failure
    ARENA_BYTES = 1 << 20  # small pieces of scratch share one allocation, which costs as much as a launch
    MOST_COPY_DIMS = 32
    REPORT_BYTES = 2048
    MAPPED_BYTES = 120 << 10  # for small host arrays, which kernels reach faster than a copy would

cdef struct Copy:
    Address source, target
    int64_t size, ndim
    int64_t[MOST_COPY_DIMS] shape, strides

cdef uint64_t NOT_YET = 0xC2B2AE3D9E3779B1  # a reported word that equals this only ends the polling later
cdef LaunchAttribute OVERLAPPING = LaunchAttribute(6, [1, 0, 0, 0, 0, 0, 0, 0])  # see `take_turn` in common.cuh
cdef cnp.dtype BYTE = np.dtype(np.uint8)
cdef dict cards = {}, libraries = {}


cdef inline int check(int status) except -1:
    if status:
        driver.check(status)
    return 0


def synchronize(Address stream):
    cdef int status
    with nogil:
        status = synchronize_stream(stream)
    check(status)


cdef int await_words(Address stream, const uint64_t* words, int count) except -1:
    cdef int arrived = 0
    while arrived < count and __atomic_load_n(words + arrived, __ATOMIC_ACQUIRE) != NOT_YET:
        arrived += 1
    if arrived == count:
        return 0
    with nogil:
        for _ in range(<int>MOST_POLLS):
            arrived += __atomic_load_n(words + arrived, __ATOMIC_ACQUIRE) != NOT_YET
            if arrived == count:
                return 0
    synchronize(stream)
    return 0


cpdef int current_ordinal() noexcept:
    """The device of this thread's context, or 0 if it has none."""
    cdef int ordinal = 0
    cdef Address context = 0
    return 0 if get_context(<Address>&context) or not context or get_context_device(<Address>&ordinal) else ordinal


cdef class Card:
    """What is kept about a device between calls."""

    def __init__(self, int ordinal):
        self.device, self.ordinal, self.kernels, self.mailboxes = driver.get_device(ordinal), ordinal, {}, []
        self.multiprocessors, self.shared_bytes = self.device.multiprocessors, self.device.shared_bytes
        self.overlaps_launches, self.primary_context = self.device.overlaps_launches, self.device.primary_context


cpdef Card get_card(int ordinal):
    return cards.get(ordinal) or cards.setdefault(ordinal, Card(ordinal))


cdef load_libraries(Card card, tuple wanted):
    architecture = card.device.architecture
    if missing := [variant for variant in wanted if (variant, architecture) not in libraries]:
        for variant, image in zip(missing, cached_images(missing, architecture, driver.compile_source)):
            libraries.setdefault((variant, architecture), (driver.load_library(image), image))


cdef tuple load_kernel(Card card, variant, str name):
    architecture = card.device.architecture
    load_libraries(card, (variant,))
    handles = driver.find_kernel(libraries[variant, architecture][0], name, card.device, variant.shared_bytes)
    return card.kernels.setdefault((variant, name), (*handles, variant.threads, variant.shared_bytes))


cdef class Mailbox:
    """Pinned memory that one call at a time holds. The call waits for every use of it before it ends."""


cdef class PoolMemory:
    """It returns to the pool in stream order."""

    cdef Address pointer, context, stream

    def __dealloc__(self):
        if self.pointer and not push_context(self.context):
            free_to_pool(self.pointer, self.stream)
            pop_context(0)


cdef Address take_from_pool(Queue queue, int64_t size) except 0:
    cdef Address pointer = 0
    check(allocate_from_pool(&pointer, size, queue.card.device.pool, queue.stream))
    return pointer


@cython.no_gc
cdef class Queue:
    """Work on one stream, from `open` until `close`."""

    cdef int open(self, int ordinal, Address stream, Address context, Py_ssize_t threads) except -1:
        self.card, self.stream, self.threads = get_card(ordinal), stream, threads
        self.context, self.in_primary_context = context or self.card.primary_context, not context
        cdef Address current = 0
        self.has_pushed = get_context(<Address>&current) or current != self.context
        return check(push_context(self.context)) if self.has_pushed else 0

    cpdef close(self):
        cdef Mailbox mailbox = self.held
        self.held = self.arena = None
        try:
            if self.mapped_bytes and self.is_busy:
                synchronize(self.stream)
            if mailbox is not None:
                if self.is_busy:
                    await_words(self.stream, &mailbox.pinned.first_bad, 1 + SLOTS)
                    await_words(self.stream, mailbox.pinned.reported, self.awaited)
                memset(&mailbox.pinned.first_bad, 0, 8 * (1 + SLOTS))  # a launch that failed has left its word
                self.card.mailboxes.append(mailbox)
        finally:
            if self.has_pushed:
                pop_context(0)

    cdef DeviceArray fresh_bytes(self, int64_t size):
        cdef PoolMemory memory = PoolMemory.__new__(PoolMemory)
        memory.pointer, memory.context, memory.stream = take_from_pool(self, size), self.context, self.stream
        return dense_array(memory.pointer, 1, &size, BYTE, memory, self.card.ordinal)

    cdef DeviceArray allocate(self, int64_t size):
        """Aligned scratch memory."""
        if size > ARENA_BYTES // 2:
            return self.fresh_bytes(size)
        if self.arena is None and self.returns_copies:
            if self.mailbox().arena is None:
                self.held.arena = self.fresh_bytes(ARENA_BYTES)
            self.arena, self.arena_left = self.held.arena, ARENA_BYTES
        elif self.arena is None or size > self.arena_left:
            self.arena, self.arena_left = self.fresh_bytes(ARENA_BYTES), ARENA_BYTES
        cdef int64_t start = ARENA_BYTES - self.arena_left
        self.arena_left -= (size + 255) & -256
        return dense_array(self.arena.pointer + start, 1, &size, BYTE, self.arena.owner, self.card.ordinal)

    cpdef DeviceArray scratch(self, tuple shape, cnp.dtype dtype):
        return view_bytes(self.allocate(bytes_in(shape, dtype)), shape, dtype)

    cpdef DeviceArray empty(self, tuple shape, cnp.dtype dtype):
        """Memory for a result."""
        return self.scratch(shape, dtype)

    cdef DeviceArray shorten(self, DeviceArray vector, int64_t size):
        """Of a result that has room to spare."""
        return dense_array(vector.pointer, 1, &size, vector.dtype, vector.owner, vector.ordinal)

    cdef Mailbox mailbox(self):
        cdef Mailbox made
        if self.held is None and self.card.mailboxes:
            self.held = self.card.mailboxes.pop()
        elif self.held is None:
            made = Mailbox()
            made.pinned = <Pinned*><size_t>driver.allocate_pinned(self.card.device, sizeof(Pinned) + MAPPED_BYTES)
            made.report.host = <Address>memset(made.pinned, 0, sizeof(Pinned))
            made.report.words = take_from_pool(self, REPORT_BYTES)
            self.fill_zeros(made.report.words, REPORT_BYTES)
            synchronize(self.stream)
            self.held = made
        return self.held

    cdef int request(self, variant, str name, int64_t blocks, void* argument, int count, int shared_bytes=-1) except -1:
        """Launches a kernel that reports `count` words."""
        cdef uint64_t* words = self.mailbox().pinned.reported
        for word in range(count):
            words[word] = NOT_YET
        self.awaited = count
        return self.launch(variant, name, blocks, argument, shared_bytes)

    cdef const uint64_t* answer(self) except NULL:
        """The words last requested. Their kernel may still be running then."""
        await_words(self.stream, self.held.pinned.reported, self.awaited)
        return self.held.pinned.reported

    cdef const uint64_t* ask(
        self, variant, str name, int64_t blocks, void* argument, int count, int shared_bytes=-1
    ) except NULL:
        self.request(variant, name, blocks, argument, count, shared_bytes)
        return self.answer()

    cdef DeviceArray mapped(self, tuple shape, cnp.dtype dtype, int64_t most_bytes):
        """In pinned host memory, or None if it is too large."""
        cdef int64_t size = bytes_in(shape, dtype)
        if not 0 < size <= min(most_bytes, MAPPED_BYTES - self.mapped_bytes):
            return None
        cdef Address start = <Address>(self.mailbox().pinned + 1) + self.mapped_bytes
        self.mapped_bytes += (size + 255) & -256
        return device_array(start, shape, None, dtype, self.held, self.card.ordinal)

    cdef int launch(self, variant, str name, int64_t blocks, void* argument, int shared_bytes=-1) except -1:
        cdef Address kernel, function
        cdef int status, threads, all_shared_bytes
        kernel, function, threads, all_shared_bytes = self.card.kernels.get((variant, name)) or load_kernel(
            self.card, variant, name
        )
        if self.in_primary_context:  # which saves the driver a look-up
            kernel = function
        if shared_bytes < 0:
            shared_bytes = all_shared_bytes
        if blocks >> 31:
            raise ValueError(f"the array needs {blocks} blocks of GPU threads, but a launch takes fewer than 2**31")
        cdef LaunchConfiguration configuration = LaunchConfiguration(
            blocks, 1, 1, threads, 1, 1, shared_bytes, self.stream, &OVERLAPPING, self.card.overlaps_launches
        )
        self.is_busy = True
        with nogil:  # a full queue blocks
            status = launch_kernel(&configuration, kernel, &argument, NULL)
        return check(status)

    cdef int64_t blocks_for(self, int64_t items, int64_t items_per_block) noexcept:
        """For a kernel that strides over the grid: enough blocks to fill the card several times."""
        return max(1, min(ceil_div(items, items_per_block), 24 * self.card.multiprocessors))

    cdef int fill_zeros(self, Address pointer, int64_t size) except -1:
        return check(fill_bytes(pointer, 0, size, self.stream))

    cdef int copy(self, Address target, Address source, int64_t size) except -1:
        """In any direction between host and device."""
        cdef int status
        with nogil:
            status = copy_bytes(target, source, size, self.stream)
        return check(status)

    cpdef DeviceArray contiguous(self, DeviceArray array):
        return array if array.is_contiguous() else self.copy_into(self.scratch(array.shape, array.dtype), array)

    cpdef DeviceArray copy_into(self, DeviceArray target, DeviceArray source):
        """The target is contiguous."""
        cdef Copy job
        cdef int dim
        cdef list dims = [pair for pair in zip(source.shape, source.strides) if pair[0] != 1] or [(1, 0)]
        if len(dims) > MOST_COPY_DIMS:
            raise ValueError(f"the GPU takes strided arrays of up to {<int>MOST_COPY_DIMS} dimensions, not {len(dims)}")
        job.source, job.target, job.size, job.ndim = source.pointer, target.pointer, source.size, len(dims)
        for dim in range(job.ndim):
            job.shape[dim], job.strides[dim] = dims[dim]
        variant = variants.copy_module(source.itemsize)
        if source.size:
            self.launch(variant, "copy_to_c_order", self.blocks_for(source.size, variant.threads), &job)
        return target
