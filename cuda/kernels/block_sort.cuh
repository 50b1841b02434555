// One block sorts up to CAPACITY unsigned entries of ENTRY_BYTES in shared memory.
//
// Entries are spread over equal-width bins between the least and the greatest, and each is then
// ranked among the few in its bin. A crowded bin is split again, on the leading bits in which its
// entries differ. A bitonic sort takes over where some are crowded after several such rounds.
#pragma once
#include "common.cuh"

using Entry = Unsigned<ENTRY_BYTES>;
constexpr Entry NO_ENTRY = ~Entry(0);

#ifndef SLOTS
#define SLOTS 8  // entries for each thread
#endif
constexpr int CAPACITY = SLOTS * THREADS, BINS = CAPACITY;
constexpr int CROWDED_BIN = 16, MOST_SPLITS = 5;

struct SortSpace {
    Entry entries[CAPACITY];
    alignas(16) u16 bin_starts[BINS + 8];
    u32 varying_bits[CAPACITY / CROWDED_BIN];  // of the crowded bin that starts in each stretch of slots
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
    u32* bin_pairs = reinterpret_cast<u32*>(space.bin_starts);
#pragma unroll
    for (int i = 0; i < SLOTS; i++) {
        const int shift = tags[i] >> 12 & 16;
        if (i < held) tags[i] += atomicAdd(&bin_pairs[tags[i] >> 17], 1u << shift) >> shift & 0xffff;
    }
    __syncthreads();
    struct alignas(16) Pairs {
        u32 each[SLOTS / 2];
    } own = reinterpret_cast<Pairs*>(bin_pairs)[threadIdx.x];
    u32 sum = 0, largest = 0, total;
#pragma unroll
    for (u32& pair : own.each) {
        const u32 first = pair & 0xffff, second = pair >> 16;
        largest = greatest(largest, greatest(first, second));
        pair = sum * 0x10001 + (first << 16), sum += first + second;
    }
    const u32 start = block_exclusive_sum(sum, space.warp_sums, total);
#pragma unroll
    for (u32& pair : own.each) pair += start * 0x10001;
    reinterpret_cast<Pairs*>(bin_pairs)[threadIdx.x] = own;
    if (threadIdx.x == 0) space.bin_starts[BINS] = total;
    return start < u32(keep) ? largest : 0;
}

DEVICE void clear_bins(SortSpace& space) {
#pragma unroll
    for (int i = 0; i < SLOTS / 8; i++) reinterpret_cast<uint4*>(space.bin_starts)[i * THREADS + threadIdx.x] = {};
    if (threadIdx.x < CAPACITY / CROWDED_BIN) space.varying_bits[threadIdx.x] = 0;
}

DEVICE int held_by_thread(int count) { return (count + THREADS - 1 - threadIdx.x) / THREADS; }

DEVICE void hold_entries(const Entry* entries, int count, Entry (&own)[SLOTS]) {
    const int held = held_by_thread(count);
    entries += threadIdx.x;
#pragma unroll
    for (int i = 0; i < SLOTS; i++) own[i] = i < held ? entries[i * THREADS] : 0;
}

// Groups the entries by the bins in their tags. True if one that matters is crowded.
DEVICE bool stage_by_bin(SortSpace& space, const Entry (&own)[SLOTS], u32 (&tags)[SLOTS], int held, int keep) {
    const bool crowded = __syncthreads_or(count_bins(space, tags, held, keep) > CROWDED_BIN);
#pragma unroll
    for (int i = 0; i < SLOTS; i++)
        if (i < held) space.entries[space.bin_starts[tags[i] >> 16] + (tags[i] & 0xffff)] = own[i];
    __syncthreads();
    return crowded;
}

// Orders the staged entries within each bin that is not crowded.
template <bool Distinct>
DEVICE void rank_in_bins(SortSpace& space, const Entry (&own)[SLOTS], u32 (&tags)[SLOTS], int held, int keep) {
#pragma unroll
    for (int i = 0; i < SLOTS; i++) {
        if (i >= held) break;
        const u16* bounds = &space.bin_starts[tags[i] >> 16];
        const int start = bounds[0], stop = bounds[1], slot = start + (tags[i] & 0xffff);
        const bool unsettled = start < keep && u32(stop - start - 2) < CROWDED_BIN - 1;
        tags[i] = unsettled ? place_among<Distinct>(space.entries, start, stop, slot, own[i]) : slot;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < SLOTS; i++)
        if (i < held) space.entries[tags[i]] = own[i];
    __syncthreads();
}

// Gives each crowded bin about as many new ones as it has entries. False if all of them hold equal entries.
DEVICE bool split_bins(SortSpace& space, const Entry (&own)[SLOTS], u32 (&tags)[SLOTS], int held, int keep, Entry low) {
    bool mixed = false;
#pragma unroll
    for (int i = 0; i < SLOTS; i++) {
        if (i >= held) break;
        const int start = space.bin_starts[tags[i] >> 16], size = space.bin_starts[(tags[i] >> 16) + 1] - start;
        if (size <= CROWDED_BIN || start >= keep) continue;
        const u32 bits = bit_length(Entry(own[i] - low) ^ Entry(space.entries[start] - low));
        u32* most = &space.varying_bits[start / CROWDED_BIN];
        if (bits > *static_cast<volatile u32*>(most)) mixed = true, atomicMax(most, bits);
    }
    if (!__syncthreads_or(mixed)) return false;
#pragma unroll
    for (int i = 0; i < SLOTS; i++) {
        if (i >= held) break;
        const int start = space.bin_starts[tags[i] >> 16], size = space.bin_starts[(tags[i] >> 16) + 1] - start;
        const int bits = space.varying_bits[start / CROWDED_BIN], digit_bits = bit_length(u32(size)) - 1;
        const u32 digit = u32((own[i] - low) >> greatest(0, bits - digit_bits)) & ((1 << least(bits, digit_bits)) - 1);
        tags[i] = (start + (size <= CROWDED_BIN ? 0 : bits ? digit : tags[i] & 0xffff)) << 16;
    }
    __syncthreads();
    clear_bins(space);
    __syncthreads();
    return true;
}

// The bound holds already, unless the input changed while it was being sorted.
DEVICE u32 even_bin(Entry entry, Entry low, int shift) { return least(u32((entry - low) >> shift), BINS - 1u); }

// Goes on from entries staged by `even_bin`. Inlined, it would take registers from the usual case.
__device__ __noinline__ void sort_crowded(int count, int keep, Entry low, int shift) {
    SortSpace& space = *reinterpret_cast<SortSpace*>(shared_memory);  // `shared` would fail where this is unused
    const int held = held_by_thread(count);
    Entry own[SLOTS];
    u32 tags[SLOTS];
    hold_entries(space.entries, count, own);
#pragma unroll
    for (int i = 0; i < SLOTS; i++) {
        const u32 bin = even_bin(own[i], low, shift);
        tags[i] = (bin << 16) + (i < held ? i * THREADS + threadIdx.x - space.bin_starts[bin] : 0);
    }
    for (int splits = 1; split_bins(space, own, tags, held, keep, low) && stage_by_bin(space, own, tags, held, keep);)
        if (splits++ == MOST_SPLITS) return bitonic_sort(space.entries, count);
    rank_in_bins<false>(space, own, tags, held, keep);
}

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
    const int shift = greatest(0, bit_length(Entry(high - low)) - bit_length(u32(BINS - 1)));
    u32 tags[SLOTS];
#pragma unroll
    for (int i = 0; i < SLOTS; i++) tags[i] = even_bin(own[i], low, shift) << 16;
    const bool crowded = stage_by_bin(space, own, tags, held, keep);
    if (shift == 0) return;
    if (crowded) sort_crowded(count, keep, low, shift);
    else rank_in_bins<Distinct>(space, own, tags, held, keep);
}
