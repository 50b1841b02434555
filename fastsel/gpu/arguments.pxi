# Values in the form that the CUDA sources take them. A kernel's argument is a struct of 64-bit
# fields, which its namesake here must list in the same order.

cdef extern from * nogil:
    int __builtin_clzll(unsigned long long x)

cdef struct Order:
    uint64_t sign, flip, shift, lowest, highest, nan, filler

cdef struct Key:  # see fastsel/_keys.py
    int width
    bint floating, descending
    uint64_t shift, lowest, highest, nan, filler

cdef struct Packing:
    Order order
    uint64_t base
    int64_t index_bits

cdef struct Divider:
    uint64_t radix, reciprocal, shift

cdef struct Entries:  # how items become the entries of a sort
    Packing packing
    int width, entry_bytes


cdef inline int64_t ceil_div(int64_t a, int64_t b) noexcept:
    return (a + b - 1) // b


cdef inline int bit_length(uint64_t x) noexcept:
    return 64 - __builtin_clzll(x) if x else 0


cdef inline Address address_of(DeviceArray array) noexcept:
    return 0 if array is None else array.pointer


cdef inline Divider divider_by(uint64_t radix) noexcept:
    cdef Divider made = Divider(radix, 0, 0)
    made.reciprocal, made.shift = divider(radix)
    return made


cdef Key read_key(given) except *:
    cdef Key key
    key.width, key.floating, key.descending, key.shift, key.lowest, key.highest, key.nan, key.filler = <tuple>given
    return key


cdef inline Key ascending_key(DeviceArray array) except *:
    return read_key(ELEMENTS[array.dtype].ascending)


cdef inline int key_padding(int width, int key_bytes=4) noexcept:
    """Narrow items sit at the top of their keys."""
    return 8 * max(0, key_bytes - width)


cdef Order order_of(const Key* key, int key_bytes=4) noexcept:
    cdef int padding = key_padding(key.width, key_bytes)
    cdef uint64_t top_bit = <uint64_t>1 << (8 * key.width - 1 + padding)
    return Order(
        key.floating * top_bit, key.descending * top_bit, key.shift << padding, key.lowest << padding,
        key.highest << padding, key.nan << padding, key.filler << padding,
    )


cdef Entries entries_in_range(const Key* key, uint64_t least, uint64_t span, int64_t count, bint indexed) noexcept:
    cdef int index_bits = bit_length(count) if indexed else 0, bits = bit_length(span) + index_bits
    return Entries(
        Packing(order_of(key), least << key_padding(key.width), index_bits), key.width,
        4 if bits <= 32 and not indexed and not count >> 31 else 8 if bits <= 64 else 16,
    )


cdef inline Entries whole_keys(const Key* key, uint64_t least=0) noexcept:
    return entries_in_range(key, least, key.highest, 0, False)
