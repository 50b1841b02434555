from libc.stdint cimport int64_t, uint64_t


cdef extern from "simd.h" nogil:
    enum: VEC_BYTES

    ctypedef struct vec:
        pass

    vec vec_load(const void* source)
    vec vec_load_high(const void* source, int width)
    void vec_store(void* target, vec v)
    vec vec_splat(int64_t x, int width)
    vec vec_xor(vec a, vec b)
    vec vec_add(vec a, vec b, int width)
    vec vec_sub(vec a, vec b, int width)
    vec vec_min(vec a, vec b, int width)
    vec vec_max(vec a, vec b, int width)
    vec vec_greater(vec a, vec b, int width)
    uint64_t vec_greater_bits(vec a, vec b, int width)
    uint64_t vec_equal_bits(vec a, vec b, int width)
    vec vec_where_greater(vec a, vec b, vec yes, vec no, int width)
    vec vec_signed_magnitude(vec x, int width)
    vec vec_order_pairs(vec v, int width)
    int64_t vec_least(vec v, int width)
    void transpose_square(
        const char* source, Py_ssize_t source_stride, char* target, Py_ssize_t target_stride, int kept, int width
    )

    int count_bits(uint64_t x)
    int bit_length(uint64_t x)
    int lowest_bit(uint64_t x)
    bint rarely(bint condition)
    void prefetch(const void* at)
    void prefetch_to_l2(const void* at)
    uint64_t multiply_high(uint64_t a, uint64_t b)
    Py_ssize_t fetch_and_add(Py_ssize_t* at, Py_ssize_t x)
    Py_ssize_t peek(const Py_ssize_t* at)
