// Columns of any dtype: to mixed-radix keys and back, and their ranges.
// Widths are known only at run time, so every item is read into the top of a 64-bit key.
#define ITEM_BYTES 8
#include "keys.cuh"

constexpr int IN_FLIGHT = 4;

struct Column {
    char* data;
    i64 stride, width;
    Order order;

    DEVICE int padding() const { return 64 - 8 * width; }
    DEVICE u64 key(u64 bits) const { return order.key(bits << padding()) >> padding(); }
    DEVICE u64 item(u64 key) const { return order.canonical_item(key << padding()) >> padding(); }

    template <typename T> DEVICE T& as(i64 offset) const { return *reinterpret_cast<T*>(data + offset); }
    DEVICE u64 load(i64 offset) const {
        return width == 8   ? as<u64>(offset)
               : width == 4 ? as<u32>(offset)
               : width == 2 ? as<u16>(offset)
                            : as<u8>(offset);
    }
    DEVICE void store(i64 offset, u64 bits) const {
        if (width == 8) as<u64>(offset) = bits;
        else if (width == 4) as<u32>(offset) = bits;
        else if (width == 2) as<u16>(offset) = bits;
        else as<u8>(offset) = bits;
    }
    // The rows of this thread in the tile at `first`, the last one repeated past the end.
    template <typename T> DEVICE void load_as(i64 first, i64 rows, i64 offset, u64 (&bits)[IN_FLIGHT]) const {
        if (stride == sizeof(T) && first + (IN_FLIGHT - 1) * THREADS < rows) {
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) bits[i] = (&as<T>(offset) + first)[i * THREADS];
        } else {
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) bits[i] = as<T>(offset + least(first + i * THREADS, rows - 1) * stride);
        }
    }
    DEVICE void load_tile(i64 first, i64 rows, u64 (&bits)[IN_FLIGHT], i64 offset = 0) const {
        if (width == 8) load_as<u64>(first, rows, offset, bits);
        else if (width == 4) load_as<u32>(first, rows, offset, bits);
        else if (width == 2) load_as<u16>(first, rows, offset, bits);
        else load_as<u8>(first, rows, offset, bits);
    }
    DEVICE void load_keys(i64 first, i64 rows, u64 (&keys)[IN_FLIGHT], i64 offset = 0) const {
        u64 bits[IN_FLIGHT];
        load_tile(first, rows, bits, offset);
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) bits[i] <<= padding();
        order.to_keys(bits, keys);
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) keys[i] >>= padding();
    }
};

struct Digit {  // see Digit in fastsel/_packing.py
    Column column;
    u64 least, span, dropped, mask;
    Divider divider;
};

struct Digits {
    Column keys;
    Report bad;  // of the first bad row, inverted; without words no check, and without a host no report yet
    i64 rows, count, resume;
    u64 zero, cells;            // the key of a flat index of zero, and how many follow it
    u64* rest;                  // where unpacking leaves the digits that the next launch takes; may be null
    Digit digits[MOST_DIGITS];  // further launches go on from the keys so far
};

// Calls `visit(first)` with this thread's first row. It returns a bit for each of its rows that is bad.
template <typename Visit> DEVICE void visit_tile(const Digits& p, Visit visit) {
    const i64 first = i64(blockIdx.x) * THREADS * IN_FLIGHT + threadIdx.x;
    const u32 bad = first < p.rows ? visit(first) : 0;
    if (bad && p.bad.words) {
        const u64 row = least(first + (__ffs(bad) - 1) * THREADS, p.rows - 1);
        if (p.bad.words[1] < ~row) atomicMax(&p.bad.words[1], ~row), __threadfence();
    }
    if (!p.bad.host) return;
    const bool may_have_bad = __syncthreads_or(bad) || gridDim.x > 1 || p.resume;
    if (threadIdx.x == 0 && p.bad.arrives_last()) *p.bad.host = may_have_bad ? atomicExch(&p.bad.words[1], 0ull) : 0;
}

KERNEL_OF(1536, pack_columns, Digits) {
    visit_tile(p, [&](i64 first) {
        u64 keys[IN_FLIGHT] = {}, own[IN_FLIGHT];
        u32 bad = 0;
        if (p.resume) p.keys.load_tile(first, p.rows, keys);
        for (int place = 0; place < p.count; place++) {
            const Digit& digit = p.digits[place];
            digit.column.load_keys(first, p.rows, own);
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) {
                const u64 offset = own[i] - digit.least;
                bad |= u32(offset > digit.span) << i;
                keys[i] = keys[i] * digit.divider.radix + (offset >> digit.dropped & digit.mask);
            }
        }
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (first + i * THREADS < p.rows) p.keys.store((first + i * THREADS) * p.keys.stride, keys[i]);
        return bad;
    });
}

KERNEL_OF(1536, unpack_columns, Digits) {
    visit_tile(p, [&](i64 first) {
        u64 keys[IN_FLIGHT];
        u32 bad = 0;
        p.keys.load_keys(first, p.rows, keys);
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            keys[i] -= p.zero;
            bad |= u32(keys[i] >= p.cells) << i;
        }
        for (int place = p.count - 1; place >= 0; place--) {
            const Digit& digit = p.digits[place];
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) {
                const i64 row = first + i * THREADS;
                const u64 key = digit.least + (digit.divider.take_digit(keys[i]) << digit.dropped);
                if (row < p.rows) digit.column.store(row * digit.column.stride, digit.column.item(key));
            }
        }
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (p.rest && first + i * THREADS < p.rows) p.rest[first + i * THREADS] = keys[i];
        return bad;
    });
}

struct Survey {
    Column first;
    i64 rows, columns, column_stride;
    Report report;
};

// For each column: the least key inverted, the greatest, and the bits in which any differs from the first.
KERNEL(measure_columns, Survey) {
    __shared__ u64 warp_extremes[WARPS][2], warp_varying[WARPS];
    const i64 column = blockIdx.x % p.columns, offset = column * p.column_stride, step = gridDim.x / p.columns;
    const u64 reference = p.first.key(p.first.load(offset));
    u64 low = reference, high = reference, varying = 0, keys[IN_FLIGHT];
    for (i64 tile = blockIdx.x / p.columns; tile * THREADS * IN_FLIGHT < p.rows; tile += step) {
        p.first.load_keys(tile * THREADS * IN_FLIGHT + threadIdx.x, p.rows, keys, offset);
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            low = least(low, keys[i]), high = greatest(high, keys[i]), varying |= keys[i] ^ reference;
    }
    for (int lanes = 16; lanes; lanes /= 2) varying |= shuffle_xor(varying, lanes);
    if (lane() == 0) warp_varying[warp()] = varying;
    block_extremes(low, high, warp_extremes);
    for (const u64 other : warp_varying) varying |= other;
    u64* results = p.report.words + 1 + 3 * column;
    if (threadIdx.x == 0) atomicMax(&results[0], ~low), atomicMax(&results[1], high), atomicOr(&results[2], varying);
    p.report.finish(1 + 3 * p.columns);
}
