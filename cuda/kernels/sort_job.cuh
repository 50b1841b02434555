// The argument of the sample sort's kernels.
#pragma once
#include "block_sort.cuh"
#include "entries.cuh"

// A row, or the entries of one that lie between two splitters. It is stored as tiles of CAPACITY entries.
struct Group {
    u64 start, count, first_tile;

    DEVICE u32 tiles() const { return (count + CAPACITY - 1) / CAPACITY; }
};

// The runs of neighbouring parts in tiles `first` up to `stop` of a group. The outer two may be cut short.
struct PartRuns {
    u64 start, cut;  // the group's start, and the first part's place in the cuts of its first tile
    u32 first, stop, parts;
    u16 skipped, taken;
};

struct Tile {       // or a leaf
    PartRuns runs;  // where its entries are in the level before
    u64 start;
    u32 count, group;  // the count is zero if it is not used; a leaf has its first part as its group
};

struct Sort {
    const Entry* source;
    Entry* target;
    const u64* lengths;          // of each row; null: `stride`
    const Entry* sample;         // (row, parts * oversampling); null: each leaf takes CAPACITY positions
    const u16* source_cuts;      // (tile, source_fan + 1): where each part begins in a tile of the source
    const Group* source_groups;  // null: they are the rows
    u16* cuts;                   // the same two for the target
    Group* groups;
    Tile* tiles;  // zero at first; the last kernel's leaves if they are packed, or else null
    i64 rows, stride, parts, oversampling, source_fan;
    i64 fan, span;  // this level cuts `fan * span` of the last level's parts into `fan`; or a block draws `span`
    i64 blocks_per_row, tiles_per_block, tile_count;
    i64 listers;        // whole warps of threads: about as many as there are runs to gather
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
    DEVICE Group row_group(i64 row) const {
        return {u64(row * stride), u64(length(row)), row * (u64(stride + CAPACITY - 1) / CAPACITY)};
    }
    DEVICE Group source_group(i64 number) const { return source_groups ? source_groups[number] : row_group(number); }
    DEVICE bool keys_differ(Entry a, Entry b) const { return (a ^ b) >> packing.index_bits; }
    DEVICE const Entry* drawn(i64 row, i64 part) const { return sample + (row * parts + part) * oversampling; }
    // Entries with positions are cut inside a run only where the sample shows one, so each leaf knows how it begins.
    DEVICE bool continues_run(i64 part) const {
        return part && packing.index_bits && !keys_differ(drawn(0, part)[-1], *drawn(0, part));
    }
    // The least entry that belongs in `part`.
    DEVICE Entry splitter(i64 row, i64 part) const {
        if (part == 0) return 0;
        if (!sample) return Entry(least(part * CAPACITY, stride)) << packing.index_bits;
        const Entry* at = drawn(row, part);
        if (words && packing.index_bits)
            return continues_run(part) ? *at : *at >> packing.index_bits << packing.index_bits;
        return *at + (part > 1 && *at == at[-oversampling] && *at != NO_ENTRY);
    }
};
