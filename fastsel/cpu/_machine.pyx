"""What this process can use: instruction sets and threads. Built without any ISA flag."""

from libc.string cimport memset

import os

from ._quota import cores_in_quota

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
    #define omp_get_num_threads() 1
    #define omp_get_wtime() 0.0
    #endif

    #ifdef __linux__
    #include <sys/mman.h>
    static int stacks_fit(int threads) {
        size_t size = (size_t)threads << 24;
        void *trial = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        return trial != MAP_FAILED && !munmap(trial, size);
    }
    #else
    #define stacks_fit(threads) 1
    #endif

    static __thread int allowed_in_call, last_team;
    """
    bint HAS_AVX2, HAS_AVX512, HAS_OPENMP
    int omp_get_max_threads()
    int omp_get_thread_limit()
    int omp_get_num_threads()
    double omp_get_wtime()
    bint stacks_fit(int threads)
    int allowed_in_call, last_team  # of the calling thread

include "waking.pxi"

cdef enum:
    MOST_THREADS = 1024

cdef int most_by_default = (None if "OMP_NUM_THREADS" in os.environ else cores_in_quota()) or MOST_THREADS

# libgomp's threads do not survive a fork, and a child that asks for them again waits for ever.
cdef bint forked = False


def _note_fork() -> None:
    global forked
    forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


cdef int allowed_threads(Py_ssize_t requested) noexcept nogil:
    """The threads for a call; zero requests OpenMP's setting."""
    global allowed_in_call
    if requested == 0:
        requested = min(omp_get_max_threads(), most_by_default)
    allowed_in_call = 1 if forked else min(requested, omp_get_thread_limit(), <int>MOST_THREADS)
    return allowed_in_call


cdef int team_for(int threads) noexcept nogil:
    """The size of the team in which `threads` threads should work, or 1 if they cannot be started."""
    global last_team
    # libgomp ends and restarts threads whenever the size changes, so spare ones stay in the team.
    if not threads <= last_team <= allowed_in_call:
        # It also ends the process if it cannot start one.
        if threads > last_team and not stacks_fit(threads):
            return 1
        last_team = threads
    return last_team


def instruction_sets() -> list:
    """Those that this processor runs, the fastest first."""
    return ["avx512"] * bool(HAS_AVX2 and HAS_AVX512) + ["avx2"] * bool(HAS_AVX2) + ["baseline"]


def has_openmp() -> bool:
    return HAS_OPENMP


def default_threads() -> int:
    return allowed_threads(0)
