// One block sorts up to CAPACITY unsigned entries of ENTRY_BYTES in shared memory.
//
// Entries are spread over equal-width bins between the least and the greatest. Threads then sort
// overlapping windows in registers, until none changes. A crowded bin is split first, on the leading
// bits in which its entries differ; a bitonic sort takes over if several such rounds are not enough.
#pragma once
#include "common.cuh"

using Entry = Unsigned<ENTRY_BYTES>;
constexpr Entry NO_ENTRY = ~Entry(0);

#ifndef SLOTS
#define SLOTS 8  // entries for each thread
#endif
constexpr int CAPACITY = SLOTS * THREADS, BINS = CAPACITY;
constexpr int CROWDED_BIN = 32, MOST_SPLITS = 5;
constexpr int MOST_PAIRED = THREADS < 512 ? 64 : 128;  // entries that are simply ranked against all others
constexpr int WINDOW = 10;                             // at this stride, threads meet in no bank

struct SortSpace {
    alignas(16) Entry entries[CAPACITY + 2 * WINDOW];
    alignas(16) u16 bin_starts[BINS + 8];
    u32 varying_bits[CAPACITY / CROWDED_BIN];  // of the crowded bin that starts in each stretch of slots
    Entry warp_extremes[WARPS][2];
    u32 warp_sums[WARPS];
};

template <typename Count> __device__ __noinline__ void bitonic_sort(Entry* entries, Count count) {
    bitonic_sort_by(entries, count, [](Entry a, Entry b) { return a < b; });
}

DEVICE void sort_by_pairs(SortSpace& space, int count) {
    const int slot = threadIdx.x;
    const Entry own = space.entries[slot];
    int place = 0;
#pragma unroll 4
    for (int other = 0; other < (slot < count ? count : 0); other++)
        place += other < slot ? space.entries[other] <= own : space.entries[other] < own;
    __syncthreads();
    if (slot < count) space.entries[place] = own;
    __syncthreads();
}

// Calls `visit(i)` for each of this thread's slots among the first `count`. Pairs of them run side by side.
template <typename Visit> DEVICE void for_held(int count, Visit visit) {
#pragma unroll
    for (int i = 0; i < SLOTS; i++) {
        if (i % 2 == 0 && i * THREADS >= count) return;
        if (i * THREADS + threadIdx.x < count) visit(i);
    }
}

// Each of the `count` entries has a bin in the high half of its tag. This adds its place
// within that bin, fills `bin_starts`, and returns the largest size among this thread's bins.
DEVICE u32 count_bins(SortSpace& space, u32 (&tags)[SLOTS], int count, int keep) {
    u32* bin_pairs = reinterpret_cast<u32*>(space.bin_starts);
    for_held(count, [&](int i) {
        const int shift = tags[i] >> 12 & 16;
        tags[i] += atomicAdd(&bin_pairs[tags[i] >> 17], 1u << shift) >> shift & 0xffff;
    });
    __syncthreads();
    struct alignas(16) Pairs {
        u32 each[SLOTS / 2];
    } own = reinterpret_cast<Pairs*>(bin_pairs)[threadIdx.x];
    u32 largest = 0, total;
    const u32 start = scan_pairs(own.each, space.warp_sums, total, [&](u32 first, u32 second) {
        return largest = greatest(largest, greatest(first, second)), 0;
    });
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
DEVICE bool stage_by_bin(SortSpace& space, const Entry (&own)[SLOTS], u32 (&tags)[SLOTS], int count, int keep) {
    const bool crowded = __syncthreads_or(count_bins(space, tags, count, keep) > CROWDED_BIN);
    for_held(count, [&](int i) { space.entries[space.bin_starts[tags[i] >> 16] + (tags[i] & 0xffff)] = own[i]; });
    if (threadIdx.x < 2 * WINDOW) space.entries[count + threadIdx.x] = NO_ENTRY;
    __syncthreads();
    return crowded;
}

// Each pair of digits is a comparison.
template <int Length> DEVICE void run_network(Entry (&window)[WINDOW], const char (&pairs)[Length]) {
#pragma unroll
    for (int i = 0; i < Length; i += 3) {
        Entry &low = window[pairs[i] - '0'], &high = window[pairs[i + 1] - '0'];
        const Entry lower = least(low, high);
        high ^= low ^ lower, low = lower;  // saves a second comparison
    }
}

DEVICE void merge_halves(Entry (&window)[WINDOW]) { run_network(window, "05 49 45 27 24 57 16 38 36 12 34 56 78"); }

// An odd-even transposition sort of half windows. Entries are near their places, so it ends soon.
DEVICE void sort_windows(SortSpace& space, int count, int keep) {
    struct alignas(sizeof(Entry) == 4 ? 8 : 16) Window {
        Entry each[WINDOW];
    };
    const int stop = least(count, keep + CROWDED_BIN);
    for (int first = threadIdx.x * WINDOW; first < stop; first += THREADS * WINDOW) {
        Window window = reinterpret_cast<Window&>(space.entries[first]);
        run_network(window.each, "01 34 24 23 03 02 14 13 12 56 89 79 78 58 57 69 68 67");
        merge_halves(window.each);
        reinterpret_cast<Window&>(space.entries[first]) = window;
    }
    __syncthreads();
    for (int offset = WINDOW / 2;; offset = WINDOW / 2 - offset) {
        bool changed = false;
        for (int first = threadIdx.x * WINDOW + offset; first + WINDOW / 2 < stop; first += THREADS * WINDOW) {
            Entry* at = space.entries + first;
            if (at[WINDOW / 2 - 1] <= at[WINDOW / 2]) continue;
            Entry window[WINDOW];
#pragma unroll
            for (int i = 0; i < WINDOW; i++) window[i] = at[i];
            merge_halves(window);
#pragma unroll
            for (int i = 0; i < WINDOW; i++) at[i] = window[i];
            changed = true;
        }
        if (!__syncthreads_or(changed)) return;
    }
}

// Gives each crowded bin about as many new ones as it has entries. False if all of them hold equal entries.
DEVICE bool split_bins(SortSpace& space, const Entry (&own)[SLOTS], u32 (&tags)[SLOTS], int count, int keep,
                       Entry low) {
    bool mixed = false;
    for_held(count, [&](int i) {
        const int start = space.bin_starts[tags[i] >> 16], size = space.bin_starts[(tags[i] >> 16) + 1] - start;
        if (size <= CROWDED_BIN || start >= keep) return;
        const u32 bits = bit_length(Entry(own[i] - low) ^ Entry(space.entries[start] - low));
        u32* most = &space.varying_bits[start / CROWDED_BIN];
        if (bits > *static_cast<volatile u32*>(most)) mixed = true, atomicMax(most, bits);
    });
    if (!__syncthreads_or(mixed)) return false;
    for_held(count, [&](int i) {
        const int start = space.bin_starts[tags[i] >> 16], size = space.bin_starts[(tags[i] >> 16) + 1] - start;
        const int bits = space.varying_bits[start / CROWDED_BIN], digit_bits = bit_length(u32(size)) - 1;
        const u32 digit = u32((own[i] - low) >> greatest(0, bits - digit_bits)) & ((1 << least(bits, digit_bits)) - 1);
        tags[i] = (start + (size <= CROWDED_BIN ? 0 : bits ? digit : tags[i] & 0xffff)) << 16;
    });
    __syncthreads();
    clear_bins(space);
    __syncthreads();
    return true;
}

// The bound holds already, unless the input changed while it was being sorted.
DEVICE u32 even_bin(Entry entry, Entry low, int shift) { return least(u32((entry - low) >> shift), BINS - 1u); }

// Goes on from entries staged by `even_bin`. Inlined, it would take registers from the usual case.
__device__ __noinline__ void split_crowded(int count, int keep, Entry low, int shift) {
    SortSpace& space = *reinterpret_cast<SortSpace*>(shared_memory);  // `shared` would fail where this is unused
    Entry own[SLOTS];
    u32 tags[SLOTS];
    hold_entries(space.entries, count, own);
    for_held(count, [&](int i) {
        const u32 bin = even_bin(own[i], low, shift);
        tags[i] = (bin << 16) + i * THREADS + threadIdx.x - space.bin_starts[bin];
    });
    for (int splits = 1; split_bins(space, own, tags, count, keep, low) && stage_by_bin(space, own, tags, count, keep);)
        if (splits++ == MOST_SPLITS) return bitonic_sort(space.entries, count);
}

// Sorts the entries that the threads hold, entry i * THREADS + threadIdx.x in `own[i]`, into
// `space.entries`. Only the first `keep` come out in order. Ends with a barrier.
// If `low` <= `high`, they bound the entries.
DEVICE void sort_held(SortSpace& space, Entry (&own)[SLOTS], int count, int keep, Entry low = NO_ENTRY,
                      Entry high = 0) {
    clear_bins(space);
    if (low > high) {
        for_held(count, [&](int i) { low = least(low, own[i]), high = greatest(high, own[i]); });
        block_extremes(low, high, space.warp_extremes);
    } else {
        __syncthreads();
    }
    const int shift = greatest(0, bit_length(Entry(high - low)) - bit_length(u32(BINS - 1)));
    u32 tags[SLOTS];
    for_held(count, [&](int i) { tags[i] = even_bin(own[i], low, shift) << 16; });
    const bool crowded = stage_by_bin(space, own, tags, count, keep);
    if (shift == 0) return;
    if (crowded) split_crowded(count, keep, low, shift);
    sort_windows(space, count, keep);
}

// The same, for entries that are in `space.entries` since before the last barrier. All callers share its code.
__device__ __noinline__ void sort_staged(int count, int keep) {
    SortSpace& space = *reinterpret_cast<SortSpace*>(shared_memory);
    if (count <= MOST_PAIRED) return sort_by_pairs(space, count);
    Entry own[SLOTS];
    hold_entries(space.entries, count, own);
    sort_held(space, own, count, keep);
}
