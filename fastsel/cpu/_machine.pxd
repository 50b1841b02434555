from libc.stdint cimport uint64_t


cdef enum:
    CORE_WORDS = 16  # as in a cpu_set_t

cdef struct Waking:  # a team at the start of a parallel loop
    double start
    uint64_t settled
    uint64_t[CORE_WORDS] claimed

cdef int allowed_threads(Py_ssize_t requested) noexcept nogil
cdef int team_for(int threads) noexcept nogil
cdef bint begin_loop(Waking* team) noexcept nogil
cdef void settle(Waking* team, int thread) noexcept nogil
cdef void end_loop() noexcept nogil
