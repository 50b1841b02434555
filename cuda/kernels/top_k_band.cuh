// A block narrows down, by counting, the band of entries in which a row's k-th lies.
#pragma once
#include "top_k_rows.cuh"

using Count = Unsigned<sizeof(Index)>;  // 64-bit atomics in shared memory are loops

// Calls `visit` for each competing entry of the row.
template <typename Visit> DEVICE void for_each_entry(const Row& row, Visit visit) {
    constexpr int IN_FLIGHT = 4;
    for (Index first = threadIdx.x; first - lane() < row.items.length; first += IN_FLIGHT * THREADS) {
        Item items[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) items[i] = row.items[least(first + i * THREADS, row.items.length - 1)];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (row.competes(first + i * THREADS)) visit(row.entry(row.p.order.key(items[i]), first + i * THREADS));
        __syncwarp();
    }
}

struct Band {
    Entry low, high;
    Count before, count;

    DEVICE bool holds(Entry entry) const { return Entry(entry - low) <= Entry(high - low); }
};

// Counts the band in even bins from `low` to `high`, of which the outer two take what lies beyond, and
// returns the one with the k-th. If there is no k-th, that is an empty band behind all entries.
DEVICE Band bin_of_kth(const Row& row, const Band& band, Entry low, Entry high) {
    constexpr int EACH = 4, LAST = EACH * THREADS - 1;
    __shared__ Count warp_sums[WARPS];
    __shared__ Band found;
    struct alignas(16) Counts {
        Count each[EACH];
    }* counts = reinterpret_cast<Counts*>(shared<SortSpace>().entries);
    static_assert(THREADS * sizeof(Counts) <= sizeof(SortSpace::entries));
    const int shift = greatest(0, bit_length(Entry(high - low)) - bit_length(u32(LAST)));
    counts[threadIdx.x] = {};
    __syncthreads();
    for_each_entry(row, [&](Entry entry) {
        const u32 bin = least<Entry>((greatest(entry, low) - low) >> shift, LAST);
        if (band.holds(entry)) atomicAdd(reinterpret_cast<Count*>(counts) + bin, Count(1));
    });
    __syncthreads();
    const Counts own = counts[threadIdx.x];
    Count sum = 0, total;
    for (const Count count : own.each) sum += count;
    Count before = band.before + block_exclusive_sum(sum, warp_sums, total);
#pragma unroll
    for (int i = 0; i < EACH; before += own.each[i++]) {
        if (Count(row.k - 1 - before) >= own.each[i]) continue;
        const int bin = EACH * threadIdx.x + i;
        const Entry from = low + (Entry(bin) << shift), width = bin < LAST ? (Entry(1) << shift) - 1 : NO_ENTRY;
        found = {bin ? from : band.low, from + least<Entry>(band.high - from, width), before, own.each[i]};
    }
    __syncthreads();
    return band.before + total < Count(row.k) ? Band{NO_ENTRY, NO_ENTRY, band.before + total, 0} : found;
}

// A band that ends with the k-th, or else has at most `most` entries. All threads call it.
DEVICE Band band_of_kth(const Row& row, Count most) {
    Band band{0, row.entry(row.p.order.highest, row.items.length - 1), 0, 0};
    // The first bins span a sample, which saves a pass.
    Entry low = row.entry_at(threadIdx.x * i64(row.items.length) / THREADS), high = low == NO_ENTRY ? 0 : low;
    for (bool sampled = true;; sampled = false) {
        block_extremes(low, high, shared<SortSpace>().warp_extremes);
        if (low > high) low = band.low, high = band.high;
        if (!sampled) band.low = low, band.high = high;
        band = bin_of_kth(row, band, low, high);
        if (band.count <= most || band.before + band.count == Count(row.k) || band.low == band.high) return band;
        low = NO_ENTRY, high = 0;
        for_each_entry(row, [&](Entry entry) {
            if (band.holds(entry)) low = least(low, entry), high = greatest(high, entry);
        });
    }
}
