// What one block does alone: draw and sort a small sample, sort a short row, or find the groups of few items.
#pragma once
#include "sort_job.cuh"

// For sorts that are not worth a copy of the code. Each thread has put its own slots into `space.entries`.
__device__ __noinline__ void sort_staged(int count) {
    SortSpace& space = shared<SortSpace>();
    Entry own[SLOTS];
    hold_entries(space.entries, count, own);
    sort_held(space, own, count, count);
}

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

// A sample that fits one block is sorted here. Also clears the marks.
KERNEL_OF(512, sample_rows, Sort) {
    for (i64 i = grid_thread(); p.words && 32 * i < p.stride; i += grid_threads()) p.words[i] = 0;
    const i64 samples = p.parts * p.oversampling, row = blockIdx.x / u32(p.blocks_per_row);
    const i64 first = blockIdx.x % u32(p.blocks_per_row) * p.span;
    const int count = least(p.span, samples - first);
    const Strata strata(p.length(row), samples);
    Entry *target = p.target + row * samples + first, *staged = shared<SortSpace>().entries;
    fetch_entries(p, row, count, [&](int i) { return strata.position(first + i); }, count == samples ? staged : target);
    if (count < samples) return;
    sort_staged(count);
    for (int i = threadIdx.x; i < count; i += THREADS) target[i] = staged[i];
}

// For rows that fit one block, and need no marks.
KERNEL_OF(512, sort_few, Sort) {
    Entry* staged = shared<SortSpace>().entries;
    const int count = p.length(blockIdx.x);
    fetch_entries(p, blockIdx.x, count, [](int i) { return i; }, staged);
    sort_staged(count);
    for (int i = threadIdx.x; i < count; i += THREADS) p.target[blockIdx.x * p.stride + i] = staged[i];
}

struct Few {
    Sort sort;      // of one row of items; `target` may take the sorted entries
    Report report;  // of the number of groups
    // Outputs with room for a group for each item; any may be null.
    Item* values;
    i64 *index, *inverse, *counts, *starts;
};

// All of unique in one launch, for up to CAPACITY items.
KERNEL_OF(512, group_few, Few) {
    __shared__ u32 words[CAPACITY / 32], groups_before[CAPACITY / 32];
    SortSpace& space = shared<SortSpace>();
    const Packing& packing = p.sort.packing;
    const int count = p.sort.stride, word_count = (count + 31) / 32;
    fetch_entries(p.sort, 0, count, [](int i) { return i; }, space.entries);
    sort_staged(count);
    for (int slot = threadIdx.x; slot - lane() < count; slot += THREADS) {
        const bool begins =
            slot < count && (slot == 0 || p.sort.keys_differ(space.entries[slot - 1], space.entries[slot]));
        const u32 votes = __ballot_sync(ALL_LANES, begins);
        if (lane() == 0) words[slot / 32] = votes;
    }
    __syncthreads();
    u32 groups;
    const u32 before =
        block_exclusive_sum<u32>(threadIdx.x < word_count ? __popc(words[threadIdx.x]) : 0, space.warp_sums, groups);
    u16* starts = space.bin_starts;
    if (threadIdx.x < word_count) groups_before[threadIdx.x] = before;
    if (threadIdx.x == 0) *p.report.host = groups, starts[groups] = count;
    __syncthreads();
#pragma unroll 4
    for (int slot = threadIdx.x; slot < count; slot += THREADS) {
        const Entry entry = space.entries[slot];
        const u32 marks = words[slot / 32] << (31 - lane()), group = groups_before[slot / 32] + __popc(marks) - 1;
        if (p.inverse) p.inverse[packing.position(entry)] = group;
        if (p.sort.target) p.sort.target[slot] = entry;
        if (!(marks >> 31)) continue;
        starts[group] = slot;
        if (p.values) p.values[group] = packing.order.canonical_item(packing.key(entry));
        if (p.index) p.index[group] = packing.position(entry);
    }
    __syncthreads();
    for (u32 group = threadIdx.x; group <= groups; group += THREADS) {
        if (p.counts && group < groups) p.counts[group] = starts[group + 1] - starts[group];
        if (p.starts) p.starts[group] = starts[group];
    }
}
