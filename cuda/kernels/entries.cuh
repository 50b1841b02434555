// How unique and coalesce pack an item's key, less the least one, with its position.
#pragma once
#include "keys.cuh"

using Entry = Unsigned<ENTRY_BYTES>;

struct Packing {
    Order order;
    u64 base;        // the least key
    i64 index_bits;  // zero: the key alone

    DEVICE Entry entry(Key key, i64 position) const {
        const Entry offset = Key(key - Key(base)) >> KEY_PADDING;
        return index_bits ? offset << index_bits | Entry(position) : offset;
    }
    DEVICE Key key(Entry entry) const { return (Key(entry >> index_bits) << KEY_PADDING) + Key(base); }
    DEVICE i64 position(Entry entry) const { return u64(entry) & ((1ull << index_bits) - 1); }
};
