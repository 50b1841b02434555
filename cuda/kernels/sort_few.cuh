// What one block does alone: draw and sort a small sample, sort a short row, or find the groups of few items.
#pragma once
#include "sort_job.cuh"

// Puts `count` <= CAPACITY entries of a row into `target`, each from `position(i)`. All loads are in flight together.
template <typename Position>
DEVICE void fetch_entries(const Sort& p, i64 row, int count, Position position, Entry* target) {
    Entry own[SLOTS];
    Item items[SLOTS];
    const int held = held_by_thread(count);
#pragma unroll
    for (int i = 0; i < SLOTS; i++) {
        if (i >= held) continue;
        const i64 at = position(i * THREADS + threadIdx.x);
        if (p.items) items[i] = *reinterpret_cast<const Item*>(p.items + at * p.item_stride);
        else own[i] = at < 0 ? 0 : p.source[row * p.stride + at];
    }
#pragma unroll
    for (int i = 0; i < SLOTS; i++) {
        const int slot = i * THREADS + threadIdx.x;
        if (i < held) target[slot] = p.items ? p.packing.entry(p.packing.order.key(items[i]), position(slot)) : own[i];
    }
}

// A sample that fits one block is sorted here.
KERNEL_OF(512, sample_rows, Sort) {
    const i64 samples = p.parts * p.oversampling, row = blockIdx.x / u32(p.blocks_per_row);
    const i64 first = blockIdx.x % u32(p.blocks_per_row) * p.span;
    const int count = least(p.span, samples - first);
    const Strata strata(p.length(row), samples);
    Entry *target = p.target + row * samples + first, *staged = shared<SortSpace>().entries;
    fetch_entries(p, row, count, [&](int i) { return strata.position(first + i); }, count == samples ? staged : target);
    if (count < samples) return;
    __syncthreads(), sort_staged(count, count);
    for (int i = threadIdx.x; i < count; i += THREADS) target[i] = staged[i];
}

// For rows that fit one block, and need no marks.
KERNEL_OF(512, sort_few, Sort) {
    Entry* staged = shared<SortSpace>().entries;
    const int count = p.length(blockIdx.x);
    fetch_entries(p, blockIdx.x, count, [](int i) { return i; }, staged);
    __syncthreads(), sort_staged(count, count);
    for (int i = threadIdx.x; i < count; i += THREADS) p.target[blockIdx.x * p.stride + i] = staged[i];
}

struct Few {
    Sort sort;      // of one row of items; `target` may take the sorted entries
    Report report;  // of the number of groups
    // Outputs with room for a group for each item; any may be null.
    Item* values;
    i64 *index, *inverse, *counts;
    u32* starts;
    i64 as_met;  // the groups are numbered in order of first appearance
};

struct Marks {  // a bit for each slot or position
    u32 words[CAPACITY / 32], before[CAPACITY / 32];

    // Between barriers. Returns how many there are.
    DEVICE u32 count(int length) {
        const bool holds = 32 * threadIdx.x < length;
        u32 total;
        const u32 own =
            block_exclusive_sum<u32>(holds ? __popc(words[threadIdx.x]) : 0, shared<SortSpace>().warp_sums, total);
        if (holds) before[threadIdx.x] = own;
        return total;
    }
    // Of the last mark up to `at`.
    DEVICE u32 number(u32 at) const { return before[at / 32] + __popc(words[at / 32] << (31 - at % 32)) - 1; }
    DEVICE bool has(u32 at) const { return words[at / 32] >> at % 32 & 1; }
};

// All of unique in one launch, for up to CAPACITY items.
KERNEL_OF(512, group_few, Few) {
    __shared__ Marks runs, firsts;
    SortSpace& space = shared<SortSpace>();
    const Packing& packing = p.sort.packing;
    const int count = p.sort.stride;
    if (threadIdx.x < CAPACITY / 32) firsts.words[threadIdx.x] = 0;
    fetch_entries(p.sort, 0, count, [](int i) { return i; }, space.entries);
    __syncthreads(), sort_staged(count, count);
    for (int slot = threadIdx.x; slot - lane() < count; slot += THREADS) {
        const bool begins =
            slot < count && (slot == 0 || p.sort.keys_differ(space.entries[slot - 1], space.entries[slot]));
        const u32 votes = __ballot_sync(ALL_LANES, begins);
        if (lane() == 0) runs.words[slot / 32] = votes;
        if (!begins || !p.as_met) continue;
        const u32 position = packing.position(space.entries[slot]);
        atomicOr(&firsts.words[position / 32], 1u << position % 32);
    }
    __syncthreads();
    const u32 groups = runs.count(count);
    u16* starts = space.bin_starts;
    if (threadIdx.x == 0) *p.report.host = groups, starts[groups] = count;
    __syncthreads();
    if (p.as_met) firsts.count(count);
    for (int slot = threadIdx.x; slot < count; slot += THREADS)
        if (runs.has(slot)) starts[runs.number(slot)] = slot;
    __syncthreads();
    auto number_of = [&](u32 run) {
        return p.as_met ? firsts.number(packing.position(space.entries[starts[run]])) : run;
    };
#pragma unroll 4
    for (int slot = threadIdx.x; slot < count; slot += THREADS) {
        if (p.inverse) p.inverse[packing.position(space.entries[slot])] = number_of(runs.number(slot));
        if (p.sort.target) p.sort.target[slot] = space.entries[slot];
    }
    for (u32 run = threadIdx.x; run < groups; run += THREADS) {
        const Entry entry = space.entries[starts[run]];
        const u32 group = number_of(run);
        if (p.values) p.values[group] = packing.order.canonical_item(packing.key(entry));
        if (p.index) p.index[group] = packing.position(entry);
        if (p.counts) p.counts[group] = starts[run + 1] - starts[run];
        if (p.starts) p.starts[group] = starts[run];
    }
    if (p.starts && threadIdx.x == 0) p.starts[groups] = count;
}
