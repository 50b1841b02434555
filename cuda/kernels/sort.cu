// A sample sort of rows of unsigned entries, whose lengths may be known only on the device.
//
// Splitters from a sorted random sample cut each row into parts, `fan` ways at each level. A block
// sorts each leaf, which is one part or a few neighbours. An entry that repeats as a splitter gets a part
// to itself, which needs no sorting. A part that is too long for shared memory is sorted in global
// memory, more slowly. For unique and coalesce, the leaves also mark where the key changes.
#include "sort_few.cuh"
#include "sort_leaves.cuh"
#include "sort_partition.cuh"

// For inverting a permutation: entries are (position, group), with the positions' bits from `index_bits` up.
// Each leaf's groups go to their positions by way of shared memory, so that the writes are contiguous.
KERNEL_OF(1536, place_groups, Sort) {
    __shared__ Gathering gathering;
    gathering.clear();
    __syncthreads();
    if (threadIdx.x < p.listers) list_runs(p, runs_of_part(p, blockIdx.x), gathering);
    __syncthreads();
    Entry *placed = shared<SortSpace>().entries, own[SLOTS];
    const i64 start = i64(blockIdx.x) * CAPACITY;
    const int count = gathering.count, shift = p.packing.index_bits;
    hold_runs(gathering, count, own);
    __syncthreads();
    for_held(count, [&](int i) { placed[u32(own[i] >> shift) % CAPACITY] = own[i] & ((Entry(1) << shift) - 1); });
    __syncthreads();
    for (int slot = threadIdx.x; slot < count; slot += THREADS) p.target[start + slot] = placed[slot];
}
