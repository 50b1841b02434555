// The last stage of the sample sort: a block sorts each leaf.
#pragma once
#include "sort_job.cuh"

// Writes the sorted entries in shared memory home, and marks them. A neighbouring leaf may share a word of marks.
template <typename Finish> DEVICE void write_leaf(const Sort& p, bool opens, i64 start, int count, Finish finish) {
    Entry* home = p.target + start;
    const Entry* sorted = shared<SortSpace>().entries;
    const Entry key_bits = NO_ENTRY << p.packing.index_bits;
    const int own = threadIdx.x - start % 32;
    u32 word = 0;
#pragma unroll
    for (int i = 0; i <= SLOTS; i++) {
        const int slot = own + i * THREADS;
        if (slot - lane() >= count) break;
        bool begins = false;
        if (u32(slot) < u32(count)) {
            const Entry entry = sorted[slot];
            begins = i == 0 && slot == 0 ? opens : ((entry ^ sorted[slot - 1]) & key_bits) != 0;
            home[slot] = finish(entry);
        }
        const u32 votes = __ballot_sync(ALL_LANES, begins);
        if (lane() == i) word = votes;
    }
    if (p.words && word) atomicOr(p.words + start / 32 + warp() + lane() * WARPS, word);
}

DEVICE void write_leaf(const Sort& p, bool opens, i64 start, int count) {
    const Order& order = p.packing.order;
    const Entry shift = p.to_items ? order.shift : 0;
    if (p.to_items && order.sign)
        write_leaf(p, opens, start, count, [&](Entry entry) { return order.canonical_item(Key(entry)); });
    else write_leaf(p, opens, start, count, [&](Entry entry) { return entry - shift; });
}

__device__ __noinline__ void sort_oversize_leaf(const Sort& p) {
    Leaf leaf = p.described[blockIdx.x];
    Entry* staged = shared<SortSpace>().entries;
    if (leaf.low != leaf.high) bitonic_sort(p.target + leaf.start, i64(leaf.count));
    for (i64 start = leaf.start, stop = start + leaf.count; start < stop; start += CAPACITY) {
        const int count = least<i64>(stop - start, CAPACITY);
        for (int slot = threadIdx.x; slot < count; slot += THREADS) staged[slot] = p.target[start + slot];
        __syncthreads();
        write_leaf(p, leaf.opens_run, start, count);
        leaf.opens_run = start + count < stop && p.keys_differ(staged[count - 1], p.target[start + count]);
        __syncthreads();
    }
}

KERNEL_OF(ENTRY_BYTES == 8 ? 1536 : 1024, sort_leaves, Sort) {
    const Leaf& leaf = p.described[blockIdx.x];
    if (leaf.count == 0) return;
    if (leaf.low == leaf.high && !p.to_items) {
        if (p.words && leaf.opens_run && threadIdx.x == 0) atomicOr(p.words + leaf.start / 32, 1u << leaf.start % 32);
        return;
    }
    if (leaf.count > CAPACITY) return sort_oversize_leaf(p);
    const int count = leaf.count;
    Entry own[SLOTS];
    hold_entries(p.target + leaf.start, count, own);
    sort_held(shared<SortSpace>(), own, count, count, leaf.bounded ? leaf.low : NO_ENTRY, leaf.bounded ? leaf.high : 0);
    write_leaf(p, leaf.opens_run, leaf.start, count);
}
