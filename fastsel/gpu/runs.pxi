# Launches cuda/kernels/runs.cu: marks where runs begin, and expands the marks.

cdef enum:
    SHARE_TILE = 256  # 32 * IN_FLIGHT
    MOST_SHARE_BLOCKS = 4096
    # Up to here, results get room for every position and are written while the host still waits for their size.
    # A sort has just freed as much memory, so it goes further.
    MOST_EXPANDED_EARLY = 1 << 21
    MOST_SORTED_EARLY = 1 << 23
    MOST_SPARE_BYTES = 1 << 17  # a result that fills less than half of more than this is written again

cdef enum Source:
    ITEMS, SORTED_ENTRIES, BITMAP

# Beyond the L2 cache, a scattered write costs ten times a partition of the same items.
FEWEST_PAIRED = 2_000_000

cdef struct Shares:
    Report report
    Address sums
    int64_t length, size

cdef struct Outputs:
    Address values, index, inverse, counts

cdef struct Starts:
    Address data
    int64_t wide

cdef struct Runs:
    Shares shares
    Address words, last_marks, source
    int64_t kind, stride, columns, column_stride
    Packing packing
    int64_t changes, nans, uncommon
    uint64_t common
    int64_t own_bits, pair_shift
    Outputs out
    Starts starts
    Address word_groups, marked_groups, common_group
    int64_t groups, unmarked

cdef struct Few:
    Sort sort
    Report report
    Outputs out
    Address starts
    int64_t as_met


cdef inline DeviceArray shortened(Queue queue, DeviceArray vector, int64_t size):
    return vector if vector is None or vector.size == size else queue.shorten(vector, size)


cdef class Groups:
    """The arrays that describe groups of equal items. Those not wanted are None."""

    cdef DeviceArray values, index, inverse, counts

    cdef Outputs outputs(self) noexcept:
        return Outputs(
            address_of(self.values), address_of(self.index), address_of(self.inverse), address_of(self.counts)
        )

    cdef tuple arrays(self):
        return self.values, self.index, self.inverse, self.counts

    cdef Groups shorten(self, Queue queue, int64_t count):
        self.values, self.index = shortened(queue, self.values, count), shortened(queue, self.index, count)
        self.counts = shortened(queue, self.counts, count)
        return self


cdef Groups allocate_groups(Queue queue, int wanted, int64_t count, int64_t items, cnp.dtype dtype):
    cdef Groups groups = Groups.__new__(Groups)
    groups.values = queue.empty((count,), dtype) if wanted & VALUES else None
    groups.index = queue.empty((count,), INT64) if wanted & INDEX else None
    groups.inverse = queue.empty((items,), INT64) if wanted & INVERSE else None
    groups.counts = queue.empty((count,), INT64) if wanted & COUNTS else None
    return groups


cdef DeviceArray cut_shares(Queue queue, Shares* shares, int64_t length, variant, int64_t* blocks):
    """Returns their memory, whose second half has a word for each share."""
    cdef int warps = variant.threads // 32
    # Several rounds of blocks even out a long pass, but slow a short one.
    cdef int64_t most_blocks = min(<int>MOST_SHARE_BLOCKS, (12 if length >> 23 else 4) * queue.card.multiprocessors)
    cdef int64_t size = SHARE_TILE * max(1, ceil_div(length, SHARE_TILE * warps * most_blocks))
    blocks[0] = max(1, ceil_div(length, size * warps))
    cdef DeviceArray memory = queue.allocate(16 * (blocks[0] * (warps + 1) + 1))
    shares[0] = Shares(queue.mailbox().report, memory.pointer, length, size)
    return memory


cdef class Marks:
    """A bit for each position."""

    cdef Runs job
    cdef object variant
    cdef DeviceArray source, words, share_memory
    cdef int64_t blocks, total
    cdef bint descended, has_gap  # the latter: a word without a mark

    cdef int begin_count(self, Queue queue) except -1:
        return queue.request(self.variant, "mark_runs", self.blocks, &self.job, 4)

    cdef Marks end_count(self, Queue queue):
        """Waits for the device."""
        cdef const uint64_t* report = queue.answer()
        self.total, self.descended, self.has_gap = report[1], report[2] != 0, report[3] != 0
        return self

    cdef Marks count(self, Queue queue):
        self.begin_count(queue)
        return self.end_count(queue)

    cdef Groups count_and_expand(self, Queue queue, int wanted, cnp.dtype dtype):
        cdef int64_t length = self.job.shares.length
        cdef int64_t most = MOST_SORTED_EARLY if self.job.kind == SORTED_ENTRIES else MOST_EXPANDED_EARLY
        if wanted and (length > most or (wanted & INVERSE and length >= FEWEST_PAIRED)):
            return self.count(queue).expand(queue, wanted, dtype)
        self.begin_count(queue)
        self.total = length
        cdef Groups roomy = self.expand(queue, wanted, dtype), exact
        self.end_count(queue)
        cdef int width = 8 if wanted & (INDEX | COUNTS) else dtype.itemsize * (wanted & VALUES)
        if length <= 2 * self.total or length * width <= MOST_SPARE_BYTES or queue.returns_copies:
            return roomy.shorten(queue, self.total)
        exact = self.expand(queue, wanted & ~INVERSE, dtype)
        exact.inverse = roomy.inverse
        return exact

    cdef Groups expand(self, Queue queue, int wanted, cnp.dtype dtype):
        cdef Runs* job = &self.job
        cdef int64_t length = job.shares.length
        cdef Groups groups = allocate_groups(queue, wanted, self.total, length, dtype)
        if job.kind == SORTED_ENTRIES and wanted & INVERSE and FEWEST_PAIRED <= length < <int64_t>1 << 31:
            job.pair_shift = bit_length(length)
        job.out = groups.outputs()
        if self.total:
            queue.launch(self.variant, "expand_runs", self.blocks, job)
        if job.pair_shift:  # the entries are done with, and their memory takes the pairs
            place_groups(queue, groups.inverse, job.source, job.pair_shift, dtype.itemsize)
        return groups


cdef inline DeviceArray allocate_words(Queue queue, int64_t length):
    return queue.allocate(4 * ceil_div(length, 32))


cdef Marks new_marks(
    Queue queue, Source kind, DeviceArray source, DeviceArray words, int64_t length, const Entries* made
):
    """For marks that are in `words` already, unless the caller sets what to mark."""
    cdef Marks marks = Marks.__new__(Marks)
    cdef Runs* job = &marks.job
    marks.variant, marks.source, marks.words = variants.runs_module(made.width, made.entry_bytes), source, words
    marks.share_memory = cut_shares(queue, &job.shares, length, marks.variant, &marks.blocks)
    job.last_marks = marks.share_memory.pointer + marks.share_memory.size // 2
    job.kind, job.source, job.stride, job.words = kind, source.pointer, source.steps[0], words.pointer
    job.packing = made.packing
    return marks


cdef Marks item_marks(Queue queue, DeviceArray array, const Key* key):
    """For a vector, or for the rows of a matrix."""
    cdef Entries made = whole_keys(key)
    cdef Marks marks = new_marks(queue, ITEMS, array, allocate_words(queue, array.sizes[0]), array.sizes[0], &made)
    marks.job.columns, marks.job.column_stride = array.sizes[1] if array.ndim > 1 else 1, array.steps[array.ndim - 1]
    return marks


cdef Marks run_marks(Queue queue, DeviceArray array, const Key* key, bint changes=True, bint nans=False):
    cdef Marks marks = item_marks(queue, array, key)
    marks.job.changes, marks.job.nans = changes, nans
    return marks


cdef Marks sort_and_mark(Queue queue, DeviceArray source, const Entries* made, DeviceArray out=None):
    """For more items than fit one block. `out` is as for `sort_items`."""
    sorter, _ = sort_variant(queue, made.entry_bytes, made.width, source.size)
    load_libraries(queue.card, (sorter, variants.runs_module(made.width, made.entry_bytes)))  # a first call ends sooner
    cdef DeviceArray words = allocate_words(queue, source.size)
    cdef DeviceArray sorted = sort_items(queue, source, made, words.pointer, out)
    return new_marks(queue, SORTED_ENTRIES if out is None else ITEMS, sorted, words, source.size, made)


cdef inline bint fits_one_block(Queue queue, int64_t length, const Entries* made) except -1:
    return length <= sort_variant(queue, made.entry_bytes, made.width)[1]


cdef int64_t count_few(Queue queue, Few* job, const Entries* made) except -1:
    """Returns how many groups there are."""
    job.report = queue.mailbox().report
    return queue.ask(sort_variant(queue, made.entry_bytes, made.width)[0], "group_few", 1, job, 1)[0]


cdef Groups group_few(Queue queue, DeviceArray source, const Entries* made, int wanted, bint as_met):
    """One launch, which cannot wait to learn the size of the results."""
    cdef Groups groups = allocate_groups(queue, wanted, source.size, source.size, source.dtype)
    cdef Few job = Few(item_sort_job(source, made), Report(0, 0), groups.outputs(), 0, as_met)
    return groups.shorten(queue, count_few(queue, &job, made))


cdef Groups group_by_sorting(
    Queue queue, DeviceArray source, const Key* key, Entries made, int wanted, bint unrepeated
):
    if fits_one_block(queue, source.size, &made):
        return group_few(queue, source, &made, wanted, False)
    if wanted != VALUES or not unrepeated or source.itemsize != made.entry_bytes:
        return sort_and_mark(queue, source, &made).count_and_expand(queue, wanted, source.dtype)
    # The sorted items are likely to be the result as they stand.
    cdef Groups groups = allocate_groups(queue, wanted, source.size, 0, source.dtype)
    made = whole_keys(key)
    cdef Marks marks = sort_and_mark(queue, source, &made, groups.values).count(queue)
    return groups if marks.total == source.size else marks.expand(queue, wanted, source.dtype)


def runs(Queue queue, DeviceArray source, _by_rows, key, bint changes, bint nans, int wanted, _threads):
    cdef Key read = read_key(key)
    cdef Marks marks = run_marks(queue, source, &read, changes, nans)
    marks.job.own_bits = True
    if not changes:
        return marks.count(queue).expand(queue, wanted, source.dtype).arrays()
    return marks.count_and_expand(queue, wanted, source.dtype).arrays()
