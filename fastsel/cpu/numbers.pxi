# Items of any numeric dtype to and from the 64-bit numbers in which reductions accumulate.

from libc.math cimport INFINITY, NAN, fabs, rint, signbit

ctypedef fused number_t:
    int64_t
    double

cdef struct NumberType:
    char kind  # as in NumPy: i, u, f or m; and g for bfloat16
    int width


cdef inline double power_of_two(int exponent) noexcept nogil:
    cdef uint64_t bits = <uint64_t>(1023 + exponent) << 52
    return (<double*>&bits)[0]


cdef inline double widen_half(uint16_t bits, int fraction_bits) noexcept nogil:
    cdef int top = 0x7fff >> fraction_bits, exponent = (bits & 0x7fff) >> fraction_bits
    cdef int fraction = bits & ((1 << fraction_bits) - 1)
    cdef double unit = power_of_two(max(exponent, 1) - top // 2 - fraction_bits)
    cdef double size = (fraction | (exponent > 0) << fraction_bits) * unit
    if exponent == top:
        size = NAN if fraction else INFINITY
    return size * (1 - 2 * (bits >> 15))


cdef inline uint16_t narrow_to_half(double value, int fraction_bits) noexcept nogil:
    """Rounds once, to the nearest and ties to even."""
    cdef int top = 0x7fff >> fraction_bits, bias = top // 2
    if value != value:
        return (2 * top + 1) << (fraction_bits - 1)
    cdef double size = min(fabs(value), power_of_two(bias + 1))
    cdef int exponent = max(1 - bias, <int>((<uint64_t*>&size)[0] >> 52) - 1023)
    cdef int units = <int>rint(size * power_of_two(fraction_bits - exponent))
    return (((exponent + bias - 1) << fraction_bits) + units) | (signbit(value) != 0) << 15


cdef inline void load_integers(
    const rank_t* first, Py_ssize_t stride, Py_ssize_t count, bint signed_, number_t* out
) noexcept nogil:
    cdef Py_ssize_t i
    cdef rank_t item
    for i in range(count):
        item = (<const rank_t*>(<const char*>first + i * stride))[0]
        if signed_:
            out[i] = <number_t>item
        else:
            out[i] = <number_t>unsigned_of(item)


cdef void load_numbers(
    NumberType type, const char* first, Py_ssize_t stride, Py_ssize_t count, number_t* out
) noexcept nogil:
    cdef Py_ssize_t i
    if type.kind != b"f" and type.kind != b"g":
        if type.width == 1:
            load_integers(<const int8_t*>first, stride, count, type.kind != b"u", out)
        elif type.width == 2:
            load_integers(<const int16_t*>first, stride, count, type.kind != b"u", out)
        elif type.width == 4:
            load_integers(<const int32_t*>first, stride, count, type.kind != b"u", out)
        else:
            load_integers(<const int64_t*>first, stride, count, type.kind != b"u", out)
    elif number_t is double:
        if type.width == 2:
            for i in range(count):
                out[i] = widen_half((<const uint16_t*>(first + i * stride))[0], 7 if type.kind == b"g" else 10)
        elif type.width == 4:
            for i in range(count):
                out[i] = (<const float*>(first + i * stride))[0]
        else:
            for i in range(count):
                out[i] = (<const double*>(first + i * stride))[0]


cdef void store_numbers(NumberType type, const number_t* numbers, Py_ssize_t count, void* out) noexcept nogil:
    """Every NaN is stored as the default one."""
    cdef Py_ssize_t i
    if number_t is double:
        if type.width == 2:
            for i in range(count):
                (<uint16_t*>out)[i] = narrow_to_half(numbers[i], 7 if type.kind == b"g" else 10)
        elif type.width == 4:
            for i in range(count):
                (<float*>out)[i] = <float>(numbers[i] if numbers[i] == numbers[i] else NAN)
        else:
            for i in range(count):
                (<double*>out)[i] = numbers[i] if numbers[i] == numbers[i] else NAN
    elif type.width == 8:
        memcpy(out, numbers, count * 8)
    else:
        for i in range(count):
            if type.width == 1:
                (<int8_t*>out)[i] = <int8_t>numbers[i]
            elif type.width == 2:
                (<int16_t*>out)[i] = <int16_t>numbers[i]
            else:
                (<int32_t*>out)[i] = <int32_t>numbers[i]
