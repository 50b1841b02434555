// Keys as fastsel/_keys.py defines them, for items of ITEM_BYTES.
#pragma once
#include "common.cuh"

using Item = Unsigned<ITEM_BYTES>;
// Narrow items sit at the top of a 32-bit key, where sums wrap as they would in their own width.
using Key = Unsigned<ITEM_BYTES < 4 ? 4 : ITEM_BYTES>;
constexpr int KEY_PADDING = 8 * (sizeof(Key) - ITEM_BYTES);
constexpr Key TOP_KEY = ~Key(0);

struct Order {  // every field is aligned as a Key
    u64 sign;   // the sign bit of a float; zero for other types
    u64 flip;   // all ones when descending
    u64 shift, lowest, highest, nan;

    // The key before the clamp, which can wait until after a comparison.
    DEVICE Key raw(Key aligned) const {
        const Key magnitude = aligned & ~Key(sign);
        const bool negated = ((aligned & Key(sign)) ^ Key(flip)) >> (8 * sizeof(Key) - 1);
        return negated ? Key(shift) - magnitude : Key(shift) + magnitude;
    }
    DEVICE Key clamp(Key raw) const { return least(greatest(raw, Key(lowest)), Key(highest)); }
    DEVICE Key key(Item item) const { return clamp(raw(Key(item) << KEY_PADDING)); }

    // An item with this key. It is the only one, unless `is_shared`.
    DEVICE Item item(Key key) const {
        const Key value = flip ? Key(shift) - key : key - Key(shift);
        return Item((value & Key(sign) ? Key(sign) - value : value) >> KEY_PADDING);
    }
    // Both zeros share a key, and so do all NaNs.
    DEVICE bool is_shared(Key key) const { return sign && (key == Key(nan) || key == Key(shift)); }
};

constexpr int VECTOR_ITEMS = 16 / ITEM_BYTES;

struct alignas(16) Vector {
    Key words[16 / sizeof(Key)];

    DEVICE Key aligned(int i) const {
        constexpr int per_word = sizeof(Key) / ITEM_BYTES;
        return words[i / per_word] << (KEY_PADDING - i % per_word * 8 * ITEM_BYTES) & TOP_KEY << KEY_PADDING;
    }
    DEVICE void fill(int i, Item item) {
        constexpr int per_word = sizeof(Key) / ITEM_BYTES;
        words[i / per_word] |= Key(item) << (i % per_word * 8 * ITEM_BYTES);
    }
};

// Items at a fixed stride, read as 16-byte vectors. Vector v starts at item v * VECTOR_ITEMS - skew,
// which puts the vectors of contiguous items on aligned addresses.
struct Items {
    const char* data;
    i64 stride, length;
    int skew;

    DEVICE Items(const char* data, i64 stride, i64 length)
        : data(data), stride(stride), length(length), skew(stride == ITEM_BYTES ? u64(data) % 16 / ITEM_BYTES : 0) {}

    DEVICE Item operator[](i64 index) const { return *reinterpret_cast<const Item*>(data + index * stride); }
    DEVICE bool has(i64 index) const { return u64(index) < u64(length); }
    DEVICE i64 vectors() const { return u64(length + skew + VECTOR_ITEMS - 1) / VECTOR_ITEMS; }
    DEVICE i64 first_of(i64 vector) const { return vector * VECTOR_ITEMS - skew; }

    DEVICE bool are_whole(i64 first_vector, i64 last_vector) const {
        return stride == ITEM_BYTES && first_of(first_vector) >= 0 && first_of(last_vector + 1) <= length;
    }
    DEVICE Vector load_whole(i64 vector) const {
        return *reinterpret_cast<const Vector*>(data + first_of(vector) * ITEM_BYTES);
    }
    // Items outside the row read as zero.
    DEVICE Vector load(i64 vector) const {
        if (are_whole(vector, vector)) return load_whole(vector);
        Vector loaded = {};
#pragma unroll
        for (int i = 0; i < VECTOR_ITEMS; i++)
            if (has(first_of(vector) + i)) loaded.fill(i, (*this)[first_of(vector) + i]);
        return loaded;
    }
    // Loads vectors THREADS apart, all in flight together; those from `stop` on are left unset.
    template <int Count> DEVICE void load_tile(i64 first, i64 stop, Vector (&tile)[Count]) const {
        const i64 last = first + (Count - 1) * THREADS;
        if (last < stop && are_whole(first, last)) {
#pragma unroll
            for (int i = 0; i < Count; i++) tile[i] = load_whole(first + i * THREADS);
        } else {
#pragma unroll
            for (int i = 0; i < Count; i++)
                if (first + i * THREADS < stop) tile[i] = load(first + i * THREADS);
        }
    }
};
