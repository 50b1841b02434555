// Keys as fastsel/_keys.py defines them, for items of ITEM_BYTES.
#pragma once
#include "common.cuh"

using Item = Unsigned<ITEM_BYTES>;
// Narrow items sit at the top of a 32-bit key, where sums wrap as they would in their own width.
using Key = Unsigned < ITEM_BYTES<4 ? 4 : ITEM_BYTES>;
constexpr int KEY_PADDING = 8 * (sizeof(Key) - ITEM_BYTES);
constexpr Key TOP_KEY = ~Key(0);

struct Order {  // every field is aligned as a Key
    u64 sign;   // the sign bit of a float; zero for other types
    u64 flip;   // the top bit when descending
    u64 shift, lowest, highest, nan, filler;

    // The key before the clamp, which can wait until after a comparison.
    DEVICE Key raw(Key aligned) const {
        const Key magnitude = aligned & ~Key(sign);
        const bool negated = ((aligned & Key(sign)) ^ Key(flip)) != 0;
        return negated ? Key(shift) - magnitude : Key(shift) + magnitude;
    }
    DEVICE Key clamp(Key raw) const { return least(greatest(raw, Key(lowest)), Key(highest)); }
    DEVICE Key key(Item item) const { return clamp(raw(Key(item) << KEY_PADDING)); }

    // For ascending orders. Integers skip the arithmetic that only floats need.
    template <int Count> DEVICE void to_keys(const Item (&items)[Count], Key (&keys)[Count]) const {
        if (sign) {
#pragma unroll
            for (int i = 0; i < Count; i++) keys[i] = key(items[i]);
        } else {
#pragma unroll
            for (int i = 0; i < Count; i++) keys[i] = (Key(items[i]) << KEY_PADDING) + Key(shift);
        }
    }

    // An item with this key. It is the only one, unless `is_shared`.
    DEVICE Item item(Key key) const {
        const Key value = flip ? Key(shift) - key : key - Key(shift);
        return Item((value & Key(sign) ? Key(sign) - value : value) >> KEY_PADDING);
    }
    DEVICE Item filler_item() const { return Item(filler >> KEY_PADDING); }
    // Every zero comes out positive, and every NaN as the default one.
    DEVICE Item canonical_item(Key key) const { return sign && key == Key(nan) ? filler_item() : item(key); }
    // Both zeros share a key, and so do all NaNs.
    DEVICE bool is_shared(Key key) const { return sign && (key == Key(nan) || key == Key(shift)); }
};

// Loads `Count` values that lie `Step` apart, from number `own` on. From `count` on, the last is repeated.
template <int Step, typename T, int Count>
DEVICE void load_strided(const char* first, i64 stride, int own, int count, T (&loaded)[Count]) {
    if (stride == sizeof(T) && count >= Step * Count) {
#pragma unroll
        for (int i = 0; i < Count; i++) loaded[i] = load_once(reinterpret_cast<const T*>(first) + own + i * Step);
    } else {
#pragma unroll
        for (int i = 0; i < Count; i++)
            loaded[i] = *reinterpret_cast<const T*>(first + least(own + i * Step, count - 1) * stride);
    }
}

// 64-bit index arithmetic costs as much as the keys do, so it is compiled only for rows that need it.
#if defined(LONG_ROWS) && LONG_ROWS
using Index = i64;
#else
using Index = int;
#endif

constexpr int VECTOR_ITEMS = 16 / ITEM_BYTES;
constexpr int TILE_VECTORS = ITEM_BYTES == 1 ? 2 : 4;  // what a thread loads at once; at most 32 items

constexpr int PER_WORD = sizeof(Key) / ITEM_BYTES;

DEVICE Key aligned_in_word(Key word, int i) {
    return word << (KEY_PADDING - i * 8 * ITEM_BYTES) & TOP_KEY << KEY_PADDING;
}

struct alignas(16) Vector {
    Key words[16 / sizeof(Key)];

    DEVICE Key aligned(int i) const { return aligned_in_word(words[i / PER_WORD], i % PER_WORD); }
    DEVICE void fill(int i, Item item) { words[i / PER_WORD] |= Key(item) << (i % PER_WORD * 8 * ITEM_BYTES); }
};

template <int First, int Count> DEVICE Key pick_word(const Vector (&tile)[TILE_VECTORS], u32 word) {
    constexpr int per_vector = 16 / sizeof(Key);
    if constexpr (Count == 1) {
        return tile[First / per_vector].words[First % per_vector];
    } else {
        const Key low = pick_word<First, Count / 2>(tile, word),
                  high = pick_word<First + Count / 2, Count / 2>(tile, word);
        return word & Count / 2 ? high : low;
    }
}

// For an item known only at run time: indexing would move the tile from registers to local memory.
DEVICE Key aligned_in_tile(const Vector (&tile)[TILE_VECTORS], u32 item) {
    return aligned_in_word(pick_word<0, sizeof tile / sizeof(Key)>(tile, item / PER_WORD), item % PER_WORD);
}

// Items at a fixed stride, read as 16-byte vectors. Vector v starts at item v * VECTOR_ITEMS - skew,
// which puts the vectors of contiguous items on aligned addresses.
struct Items {
    const char* data;
    i64 stride;
    Index length;
    int skew;

    DEVICE Items(const char* data, i64 stride, Index length)
        : data(data), stride(stride), length(length), skew(stride == ITEM_BYTES ? u64(data) % 16 / ITEM_BYTES : 0) {}

    DEVICE Item operator[](Index index) const { return *reinterpret_cast<const Item*>(data + index * stride); }
    DEVICE bool has(Index index) const { return Unsigned<sizeof(Index)>(index) < Unsigned<sizeof(Index)>(length); }
    DEVICE Index vector_of(Index index) const { return Unsigned<sizeof(Index)>(index + skew) / VECTOR_ITEMS; }
    DEVICE Index vectors() const { return vector_of(length - 1) + 1; }
    DEVICE Index first_of(Index vector) const { return vector * VECTOR_ITEMS - skew; }

    DEVICE bool are_whole(Index first_vector, Index last_vector) const {
        return stride == ITEM_BYTES && first_of(first_vector) >= 0 && first_of(last_vector + 1) <= length;
    }
    DEVICE const Vector* whole(Index vector) const {
        return reinterpret_cast<const Vector*>(data - skew * ITEM_BYTES) + vector;
    }
    // Places outside the row repeat its nearest item.
    DEVICE Vector load(Index vector) const {
        if (are_whole(vector, vector)) return *whole(vector);
        Vector loaded = {};
#pragma unroll
        for (int i = 0; i < VECTOR_ITEMS; i++)
            loaded.fill(i, (*this)[least(greatest(first_of(vector) + i, Index(0)), length - 1)]);
        return loaded;
    }
    // Loads vectors `step` apart, all in flight together, and returns how many lie before `stop`.
    DEVICE int load_tile(Index first, Index step, Index stop, Vector (&tile)[TILE_VECTORS]) const {
        const Index last = first + (TILE_VECTORS - 1) * step;
        if (last < stop && are_whole(first, last)) {
#pragma unroll
            for (int i = 0; i < TILE_VECTORS; i++) tile[i] = whole(first)[i * step];
            return TILE_VECTORS;
        }
        int loaded = 0;
#pragma unroll
        for (int i = 0; i < TILE_VECTORS; i++) {
            tile[i] = {};
            if (first + i * step < stop) tile[i] = load(first + i * step), loaded++;
        }
        return loaded;
    }
};
