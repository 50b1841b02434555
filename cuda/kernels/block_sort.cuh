// One block sorts up to CAPACITY unsigned entries of ENTRY_BYTES in shared memory.
//
// Entries are spread over equal-width bins between the least and the greatest, and each is then
// ranked among the few in its bin. A bitonic sort takes over where bins are crowded.
#pragma once
#include "common.cuh"

using Entry = Unsigned<ENTRY_BYTES>;
constexpr Entry NO_ENTRY = ~Entry(0);

constexpr int SLOTS = 8;  // entries for each thread
constexpr int CAPACITY = SLOTS * THREADS;
constexpr int BINS_PER_THREAD = 4, BINS = BINS_PER_THREAD * THREADS;
constexpr int CROWDED_BIN = 160;

struct SortSpace {
    Entry entries[CAPACITY];
    alignas(16) u32 bin_starts[BINS + 4];
    Entry warp_extremes[WARPS][2];
    u32 warp_sums[WARPS];
};

// Any count, in shared or global memory. All comparisons point one way, so no padding is needed.
template <typename Count> __device__ __noinline__ void bitonic_sort(Entry* entries, Count count) {
    for (Count half = 1; half < count; half *= 2) {
        for (Count distance = half; distance; distance /= 2) {
            for (Count pair = threadIdx.x;; pair += THREADS) {
                const Count low = 2 * pair - (pair & (distance - 1));
                if (low >= count) break;
                const Count high = distance == half ? low ^ (2 * half - 1) : low + distance;
                if (high >= count) continue;
                const Entry a = entries[low], b = entries[high];
                if (b < a) entries[low] = b, entries[high] = a;
            }
            __syncthreads();
        }
    }
}

// Where the entry in `slot` belongs among those from `start` to `stop`.
template <bool Distinct> DEVICE int place_among(const Entry* entries, int start, int stop, int slot, Entry entry) {
    int place = start;
    for (int other = start; other < stop; other++)
        place += (entries[other] < entry) | (!Distinct && entries[other] == entry && other < slot);
    return place;
}

// Sorts the entries that the threads hold, entry i * THREADS + threadIdx.x in `own[i]`, into
// `space.entries`. Only the first `keep` come out in order. Ends with a barrier.
template <bool Distinct> DEVICE void sort_held(SortSpace& space, Entry (&own)[SLOTS], int count, int keep) {
    Entry low = NO_ENTRY, high = 0;
#pragma unroll
    for (int i = 0; i < SLOTS; i++)
        if (i * THREADS + threadIdx.x < count) low = least(low, own[i]), high = greatest(high, own[i]);
    uint4& own_bins = reinterpret_cast<uint4*>(space.bin_starts)[threadIdx.x];
    own_bins = uint4{0, 0, 0, 0};
    block_extremes(low, high, space.warp_extremes);
    const int shift = greatest(0, bit_length(Entry(high - low)) - bit_length(u32(BINS - 1)));

    int places[SLOTS];
#pragma unroll
    for (int i = 0; i < SLOTS; i++)
        if (i * THREADS + threadIdx.x < count) places[i] = atomicAdd(&space.bin_starts[u32((own[i] - low) >> shift)], 1u);
    __syncthreads();
    const uint4 sizes = own_bins;
    u32 total;
    const u32 start = block_exclusive_sum(sizes.x + sizes.y + sizes.z + sizes.w, space.warp_sums, total);
    own_bins = uint4{start, start + sizes.x, start + sizes.x + sizes.y, start + sizes.x + sizes.y + sizes.z};
    if (threadIdx.x == 0) space.bin_starts[BINS] = count;
    const u32 largest = greatest(greatest(sizes.x, sizes.y), greatest(sizes.z, sizes.w));
    const bool crowded = __syncthreads_or(largest > CROWDED_BIN && start < u32(keep));
#pragma unroll
    for (int i = 0; i < SLOTS; i++)
        if (i * THREADS + threadIdx.x < count)
            space.entries[space.bin_starts[u32((own[i] - low) >> shift)] + places[i]] = own[i];
    __syncthreads();
    if (shift == 0) return;
    if (crowded) return bitonic_sort(space.entries, count);

#pragma unroll
    for (int i = 0; i < SLOTS; i++) {
        const int slot = i * THREADS + threadIdx.x;
        places[i] = -1;
        if (slot >= count) continue;
        own[i] = space.entries[slot];
        const u32* bounds = &space.bin_starts[u32((own[i] - low) >> shift)];
        if (bounds[0] < u32(keep)) places[i] = place_among<Distinct>(space.entries, bounds[0], bounds[1], slot, own[i]);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < SLOTS; i++)
        if (places[i] >= 0) space.entries[places[i]] = own[i];
    __syncthreads();
}

DEVICE void hold_entries(const Entry* entries, int count, Entry (&own)[SLOTS]) {
#pragma unroll
    for (int i = 0; i < SLOTS; i++)
        if (i * THREADS + threadIdx.x < count) own[i] = entries[i * THREADS + threadIdx.x];
}
