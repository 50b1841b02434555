# Threads that have slept take a core each before they work.
#
# Linux often wakes a thread on the core of the one that woke it, above all in a virtual machine. OpenMP waits by
# spinning, so two threads on one core hold each other up for several time slices: 8 ms for a loop of 0.2 ms.

cdef extern from * nogil:
    """
    #ifdef __linux__
    #include <sched.h>
    #define get_cores(set) sched_getaffinity(0, 128, (cpu_set_t *)(set))
    #define set_cores(set) sched_setaffinity(0, 128, (cpu_set_t *)(set))
    #else
    #define get_cores(set) -1
    #define set_cores(set) -1
    #define sched_getcpu() 0
    #define sched_yield() 0
    #endif
    static __thread double last_loop_end;
    """
    int get_cores(uint64_t* cores)
    int set_cores(const uint64_t* cores)
    int sched_getcpu()
    int sched_yield()
    double last_loop_end  # of the calling thread
    enum: __ATOMIC_RELAXED
    uint64_t __atomic_load_n(const uint64_t* at, int order)
    uint64_t __atomic_fetch_add(uint64_t* at, uint64_t x, int order)
    uint64_t __atomic_fetch_or(uint64_t* at, uint64_t x, int order)

cdef double SURELY_AWAKE = 5e-4  # seconds after a loop
# A thread on another core wakes sooner than this. Yielding at once would lose a time slice to any busy process.
cdef double USUAL_WAKING = 7e-5
cdef double LONGEST_WAIT = 3e-4


cdef inline bint claim_own_core(Waking* team) noexcept nogil:
    cdef unsigned core = <unsigned>sched_getcpu() % (64 * CORE_WORDS)
    cdef uint64_t bit = <uint64_t>1 << core % 64
    return not __atomic_fetch_or(team.claimed + core // 64, bit, __ATOMIC_RELAXED) & bit


cdef inline void move_to_free_core(Waking* team) noexcept nogil:
    """It stays free to run wherever it could before."""
    cdef uint64_t[CORE_WORDS] allowed, free
    cdef int word
    if get_cores(allowed):
        return
    for _ in range(3):  # others may be moving to the same one
        for word in range(CORE_WORDS):
            free[word] = allowed[word] & ~__atomic_load_n(team.claimed + word, __ATOMIC_RELAXED)
        if set_cores(free) or claim_own_core(team):
            break
    set_cores(allowed)


cdef bint begin_loop(Waking* team) noexcept nogil:
    """Whether the threads may have slept, and should each call `settle`."""
    team.start = omp_get_wtime()
    if team.start < last_loop_end + SURELY_AWAKE:
        return False
    memset(team.claimed, 0, sizeof(team.claimed))
    team.settled = 0
    claim_own_core(team)
    return True


cdef void settle(Waking* team, int thread) noexcept nogil:
    """Leaves a core that another has claimed, and lets any that is queued behind this one do the same."""
    if thread and not claim_own_core(team):
        move_to_free_core(team)
    __atomic_fetch_add(&team.settled, 1, __ATOMIC_RELAXED)
    cdef double waited = 0
    while waited < LONGEST_WAIT and __atomic_load_n(&team.settled, __ATOMIC_RELAXED) < <uint64_t>omp_get_num_threads():
        waited = omp_get_wtime() - team.start
        if waited > USUAL_WAKING:
            sched_yield()


cdef void end_loop() noexcept nogil:
    global last_loop_end
    last_loop_end = omp_get_wtime()
