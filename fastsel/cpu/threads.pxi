# The one parallel loop. Drivers hold the GIL and allocate; tasks run without it and never fail.

from cython.parallel cimport parallel, threadid

ctypedef void (*Task)(void* job, Py_ssize_t task, void* scratch) noexcept nogil

cdef enum:
    CACHE_LINE = 64
    L2_BYTES = 1 << 19
    BATCH = 512  # items that go through the L1 cache together
    BATCH_WORDS = 8  # of one bit for each item
    BATCH_BYTES = 8 * (BATCH + 128)  # with room for whole vectors past the end
    SCATTER_AHEAD = 24  # items between a prefetch and its use
    STACK_SCRATCH = 12 << 10
    MOST_STRETCHES = 64

cdef struct Stretch:  # of tasks
    Py_ssize_t next, stop
    char[CACHE_LINE - 16] apart


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Py_ssize_t round_up(Py_ssize_t a, Py_ssize_t multiple) noexcept nogil:
    return ceil_div(a, multiple) * multiple


cdef inline Py_ssize_t clamp(Py_ssize_t x, Py_ssize_t least, Py_ssize_t most) noexcept nogil:
    return max(least, min(x, most))


cdef inline Py_ssize_t share_start(Py_ssize_t total, Py_ssize_t part, Py_ssize_t parts) noexcept nogil:
    """Where `part` begins when `total` items are cut into near-equal parts."""
    return total // parts * part + min(part, total % parts)


cdef inline int useful_threads(double nanoseconds, int threads) noexcept nogil:
    """Waking a thread costs a few microseconds, so each must get about 12 µs of work."""
    return <int>max(1.0, min(<double>threads, nanoseconds / 12e3))


cdef void work_through(Task run, void* job, Stretch* stretches, int count, int own, char* scratch) noexcept nogil:
    """A thread's own tasks first, then what is left of the others'.

    Tasks that run together thus lie far apart. Neighbours would each clear the fresh huge page that they share.
    """
    cdef Stretch* stretch
    cdef Py_ssize_t task
    cdef int turn
    for turn in range(count):
        stretch = stretches + (own + turn) % count
        while peek(&stretch.next) < stretch.stop:
            task = fetch_and_add(&stretch.next, 1)
            if task < stretch.stop:
                run(job, task, scratch)


cdef void run_threads(
    Task run, void* job, Py_ssize_t tasks, int threads, char* scratch, Py_ssize_t scratch_bytes
) noexcept nogil:
    cdef Py_ssize_t task
    cdef int team = team_for(threads) if threads > 1 else 1
    if team == 1:
        for task in range(tasks):
            run(job, task, scratch)
        return
    cdef Stretch[MOST_STRETCHES] stretches
    cdef int stretch, count = min(threads, <int>MOST_STRETCHES)
    for stretch in range(count):
        stretches[stretch].next = share_start(tasks, stretch, count)
        stretches[stretch].stop = share_start(tasks, stretch + 1, count)
    cdef Waking waking
    cdef bint slept = begin_loop(&waking)
    with parallel(num_threads=team):
        if slept:
            settle(&waking, threadid())
        if threadid() < threads:
            work_through(run, job, stretches, count, threadid(), scratch + threadid() * scratch_bytes)
    end_loop()


cdef int parallel_for(
    Task run, void* job, Py_ssize_t tasks, int threads, Py_ssize_t scratch_bytes=0
) except -1:
    """Calls `run` for each task, with scratch memory that belongs to the calling thread."""
    threads = clamp(tasks, 1, threads)
    scratch_bytes = round_up(scratch_bytes, CACHE_LINE)
    cdef char[STACK_SCRATCH + CACHE_LINE] small
    cdef char* start = small
    if threads * scratch_bytes > STACK_SCRATCH:
        _large = new_scratch(threads * scratch_bytes + CACHE_LINE, &start)
    with nogil:
        run_threads(run, job, tasks, threads, line_aligned(start), scratch_bytes)
    return 0
