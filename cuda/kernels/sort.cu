// A sample sort of rows of unsigned entries, whose lengths may be known only on the device.
//
// Splitters from a sorted random sample cut each row into leaves, `fan` ways at each level, and a
// block sorts each leaf. An entry that repeats as a splitter gets a leaf to itself, which needs no
// sorting. A leaf that is too long for shared memory is sorted in place, more slowly.
// For unique and coalesce, the leaves also mark where the key changes.
#include "sort_few.cuh"
#include "sort_leaves.cuh"
#include "sort_partition.cuh"

// For inverting a permutation: entries are (position, group), with the positions' bits from
// `index_bits` up. Leaves then hold exactly CAPACITY positions each, and need no sample or count.
KERNEL(space_leaves, Sort) {
    const i64 leaf = grid_thread();
    if (leaf >= p.leaves) return;
    const u64 start = least(leaf * CAPACITY, p.stride);
    p.target[leaf] = Entry(start) << p.packing.index_bits;
    p.bounds[leaf] = p.cursors[leaf] = start;
}

// Each leaf's groups go to their positions by way of shared memory, so that the writes are contiguous.
KERNEL_OF(1536, place_groups, Sort) {
    Entry* placed = shared<SortSpace>().entries;
    const i64 start = i64(blockIdx.x) * CAPACITY;
    const int count = least<i64>(CAPACITY, p.stride - start), shift = p.packing.index_bits;
    Entry own[SLOTS];
    hold_entries(p.source + start, count, own);
#pragma unroll
    for (int i = 0; i < SLOTS; i++)
        if (i < held_by_thread(count)) placed[u32(own[i] >> shift) % CAPACITY] = own[i] & ((Entry(1) << shift) - 1);
    __syncthreads();
    // The bound matters only if the input changed while it was being sorted.
    for (int slot = threadIdx.x; slot < count; slot += THREADS)
        p.target[start + slot] = least(placed[slot], Entry(p.keep - 1));
}
