cdef int allowed_threads(Py_ssize_t requested) noexcept nogil
