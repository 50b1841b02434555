"""What this process can use: instruction sets and threads. Built without any ISA flag."""

import os

cdef extern from * nogil:
    """
    #ifdef __x86_64__
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("bmi") && HAS("bmi2") && HAS("popcnt"))
    #define HAS_AVX512 (HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"))
    #ifdef _OPENMP
    #include <omp.h>
    #define HAS_OPENMP 1
    #else
    #define HAS_OPENMP 0
    #define omp_get_max_threads() 1
    #define omp_get_thread_limit() 1
    #endif
    """
    bint HAS_AVX2, HAS_AVX512, HAS_OPENMP
    int omp_get_max_threads()
    int omp_get_thread_limit()

cdef enum:
    MOST_THREADS = 1024  # libgomp ends the process if it cannot start the threads that it is asked for

# libgomp's threads do not survive a fork, and a child that asks for them again waits for ever.
cdef bint forked = False


def _note_fork() -> None:
    global forked
    forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


cdef int allowed_threads(Py_ssize_t requested) noexcept nogil:
    """The threads for a call; zero requests OpenMP's setting."""
    if forked:
        return 1
    return min(requested or omp_get_max_threads(), omp_get_thread_limit(), <int>MOST_THREADS)


def instruction_sets() -> list:
    """Those that this processor runs, the fastest first."""
    return ["avx512"] * bool(HAS_AVX2 and HAS_AVX512) + ["avx2"] * bool(HAS_AVX2) + ["baseline"]


def has_openmp() -> bool:
    return HAS_OPENMP


def default_threads() -> int:
    return allowed_threads(0)
