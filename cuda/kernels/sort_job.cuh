// The argument of the sample sort's kernels.
#pragma once
#include "block_sort.cuh"
#include "entries.cuh"

struct alignas(16) Leaf {  // worked out once, not by every thread that sorts it
    u64 start, count;      // the count is zero if the leaf need not be sorted
    Entry low, high;
    bool opens_run, bounded;  // the first and the last leaf of a row have only nominal bounds
};

struct Sort {
    const Entry* source;
    Entry* target;
    const u64* lengths;   // of each row; null: `stride`
    const Entry* sample;  // (row, leaves * oversampling)
    u64* bounds;          // (row, leaves + 1): where each leaf starts; a level fills every `span`-th
    u64* cursors;         // (row, leaves), for this level; zero at first
    Leaf* described;      // (row, leaves), by the last level
    i64 rows, stride, leaves, levels, oversampling;
    i64 fan, span;  // this level cuts groups of `fan * span` leaves into parts of `span`; or a block draws `span`
    i64 blocks_per_row;
    i64 skip, keep;     // only slots `skip` to `keep` need to come out right
    u32* words;         // if not null, gets a bit for each entry of the one row that begins a run of keys
    i64 to_items;       // the entries are whole keys, and come out as the items that they stand for
    const char* items;  // if not null, the one row is made from these, and `source` is not read
    i64 item_stride;
    Packing packing;

    DEVICE void hold(i64 row, i64 start, int count, Entry (&own)[SLOTS]) const {
        if (!items) return hold_entries(source + row * stride + start, count, own);
        Item loaded[SLOTS];
        Key keys[SLOTS];
        load_strided<THREADS>(items + start * item_stride, item_stride, threadIdx.x, count, loaded);
        packing.order.to_keys(loaded, keys);
#pragma unroll
        for (int i = 0; i < SLOTS; i++) own[i] = packing.entry(keys[i], start + i * THREADS + threadIdx.x);
    }

    DEVICE i64 length(i64 row) const { return lengths ? least(i64(lengths[row]), stride) : stride; }
    DEVICE i64 start(i64 row, i64 leaf) const {
        return leaf == 0 ? 0 : leaf == leaves ? length(row) : bounds[row * (leaves + 1) + leaf];
    }
    DEVICE bool keys_differ(Entry a, Entry b) const { return (a ^ b) >> packing.index_bits; }
    DEVICE const Entry* drawn(i64 row, i64 leaf) const { return sample + (row * leaves + leaf) * oversampling; }
    // Entries with positions are cut inside a run only where the sample shows one, so each leaf knows how it begins.
    DEVICE bool continues_run(i64 leaf) const {
        return leaf && packing.index_bits && !keys_differ(drawn(0, leaf)[-1], *drawn(0, leaf));
    }
    // The least entry that belongs in `leaf`.
    DEVICE Entry splitter(i64 row, i64 leaf) const {
        if (leaf == 0) return 0;
        const Entry* at = drawn(row, leaf);
        if (words && packing.index_bits)
            return continues_run(leaf) ? *at : *at >> packing.index_bits << packing.index_bits;
        return *at + (leaf > 1 && *at == at[-oversampling] && *at != NO_ENTRY);
    }
};
