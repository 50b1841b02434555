cdef int allowed_threads(Py_ssize_t requested) noexcept nogil
cdef int team_for(int threads) noexcept nogil
