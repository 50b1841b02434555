// One block sorts up to CAPACITY unsigned entries of ENTRY_BYTES in shared memory.
//
// Entries are spread over equal-width bins between the least and the greatest, and each is then
// ranked among the few in its bin. Uneven bins are redrawn once, to hold about equal numbers. A
// bitonic sort takes over where some are crowded even then.
#pragma once
#include "common.cuh"

using Entry = Unsigned<ENTRY_BYTES>;
constexpr Entry NO_ENTRY = ~Entry(0);

constexpr int SLOTS = 8;  // entries for each thread
constexpr int CAPACITY = SLOTS * THREADS;
constexpr int BINS = 8 * THREADS;
constexpr int UNEVEN_BIN = 24, CROWDED_BIN = 128;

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
#pragma unroll 2
    for (int other = start; other < stop; other++)
        if (entries[other] < entry || (!Distinct && entries[other] == entry && other < slot)) place++;
    return place;
}

// Each of a thread's first `held` entries has a bin in the high half of its tag. This adds its place
// within that bin, fills `bin_starts`, and returns the largest size among this thread's bins.
DEVICE u32 count_bins(SortSpace& space, u32 (&tags)[SLOTS], int held, int keep) {
#pragma unroll
    for (int i = 0; i < SLOTS; i++)
        if (i < held) tags[i] += atomicAdd(&space.bin_starts[tags[i] >> 16], 1u);
    __syncthreads();
    uint4* own_bins = reinterpret_cast<uint4*>(space.bin_starts) + 2 * threadIdx.x;
    const uint4 first = own_bins[0], second = own_bins[1];
    u32 bins[8] = {first.x, first.y, first.z, first.w, second.x, second.y, second.z, second.w};
    u32 sum = 0, largest = 0, total;
#pragma unroll
    for (int i = 0; i < 8; i++) largest = greatest(largest, bins[i]), sum += bins[i], bins[i] = sum - bins[i];
    const u32 start = block_exclusive_sum(sum, space.warp_sums, total);
    own_bins[0] = uint4{start + bins[0], start + bins[1], start + bins[2], start + bins[3]};
    own_bins[1] = uint4{start + bins[4], start + bins[5], start + bins[6], start + bins[7]};
    if (threadIdx.x == 0) space.bin_starts[BINS] = total;
    return start < u32(keep) ? largest : 0;
}

DEVICE void clear_bins(SortSpace& space) {
    uint4* bins = reinterpret_cast<uint4*>(space.bin_starts);
    bins[threadIdx.x] = bins[THREADS + threadIdx.x] = uint4{0, 0, 0, 0};
}

DEVICE int held_by_thread(int count) { return (count + THREADS - 1 - threadIdx.x) / THREADS; }

// Sorts the entries that the threads hold, entry i * THREADS + threadIdx.x in `own[i]`, into
// `space.entries`. Only the first `keep` come out in order. Ends with a barrier.
// If `low` <= `high`, they bound the entries.
template <bool Distinct> DEVICE void sort_held(SortSpace& space, Entry (&own)[SLOTS], int count, int keep,
                                               Entry low = NO_ENTRY, Entry high = 0) {
    const int held = held_by_thread(count);
    clear_bins(space);
    if (low > high) {
#pragma unroll
        for (int i = 0; i < SLOTS; i++)
            if (i < held) low = least(low, own[i]), high = greatest(high, own[i]);
        block_extremes(low, high, space.warp_extremes);
    } else {
        __syncthreads();
    }
    // A bin and 16 more bits of each entry, as a fixed-point number.
    const int excess = bit_length(Entry(high - low)) - bit_length(u32(BINS - 1));
    const int down = greatest(0, excess - 16), up = 16 - greatest(0, excess) + down;
    // The bound holds already, unless the input changed while it was being sorted.
    auto position = [&](Entry entry) { return least(u32((entry - low) >> down) << up, (BINS << 16) - 1u); };

    u32 tags[SLOTS];
#pragma unroll
    for (int i = 0; i < SLOTS; i++) tags[i] = position(own[i]) & 0xffff0000;
    bool crowded = __syncthreads_or(count_bins(space, tags, held, keep) > UNEVEN_BIN && excess > 0);
    if (crowded) {
#pragma unroll
        for (int i = 0; i < SLOTS; i++) {
            if (i >= held) break;
            const u32* bounds = &space.bin_starts[tags[i] >> 16];
            tags[i] = (bounds[0] << 16) + ((position(own[i]) & 0xffff) * (bounds[1] - bounds[0]) & 0xffff0000);
        }
        __syncthreads();
        clear_bins(space);
        __syncthreads();
        crowded = __syncthreads_or(count_bins(space, tags, held, keep) > CROWDED_BIN);
    }
#pragma unroll
    for (int i = 0; i < SLOTS; i++) {
        if (i >= held) break;
        const u32* bounds = &space.bin_starts[tags[i] >> 16];
        space.entries[bounds[0] + (tags[i] & 0xffff)] = own[i];
    }
    __syncthreads();
    if (excess <= 0) return;
    if (crowded) return bitonic_sort(space.entries, count);

#pragma unroll
    for (int i = 0; i < SLOTS; i++) {
        if (i >= held) break;
        const u32* bounds = &space.bin_starts[tags[i] >> 16];
        const int start = bounds[0], stop = bounds[1], slot = start + (tags[i] & 0xffff);
        tags[i] =
            start < keep && stop - start > 1 ? place_among<Distinct>(space.entries, start, stop, slot, own[i]) : slot;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < SLOTS; i++)
        if (i < held) space.entries[tags[i]] = own[i];
    __syncthreads();
}

DEVICE void hold_entries(const Entry* entries, int count, Entry (&own)[SLOTS]) {
    const int held = held_by_thread(count);
    entries += threadIdx.x;
#pragma unroll
    for (int i = 0; i < SLOTS; i++) own[i] = i < held ? entries[i * THREADS] : 0;
}
