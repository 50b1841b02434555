// Top-k with a block for each row, for k well below CAPACITY.
//
// A limit from the threads' minima lets little more than k entries through to shared memory, where
// they are sorted. The result never rests on that limit: when shared memory fills, its best k stay
// and lower the limit, and when fewer than k passed, the row is read again without one.
#include "top_k_filter.cuh"

constexpr int MOST_COUNTED = 64;  // entries that are simply ranked against all others

// As `sort_held`, for distinct entries that are in `space.entries` since before the last barrier.
__device__ __noinline__ void sort_distinct(int count, int keep) {
    SortSpace& space = shared<SortSpace>();
    static_assert(THREADS >= MOST_COUNTED);
    if (count > MOST_COUNTED) {
        Entry own[SLOTS];
        hold_entries(space.entries, count, own);
        return sort_held<true>(space, own, count, keep);
    }
    const int slot = threadIdx.x;
    const Entry entry = slot < count ? space.entries[slot] : 0;
    const int place = slot < count ? place_among<true>(space.entries, 0, count, slot, entry) : 0;
    __syncthreads();
    if (slot < count) space.entries[place] = entry;
    __syncthreads();
}

// An upper bound on the least entry among this thread's share of the sample. Shares are disjoint.
DEVICE Entry sample_minimum(const Row& row, i64 number) {
    const TopK& p = row.p;
    const i64 vectors = row.items.vectors();
    const i64 rounds = p.sample_rounds ? p.sample_rounds : (vectors + THREADS - 1) / THREADS;
    // Each draw is of 64 bytes, the unit in which memory is read, from its own stretch of the row.
    const i64 stretch = p.sample_rounds ? vectors / (rounds * THREADS) : 1;
    Key minimum = TOP_KEY;
    i64 last_index = -1;  // of the vector that holds the minimum
    for (i64 first = 0; first < rounds; first += TILE_VECTORS) {
        Vector tile[TILE_VECTORS];
        i64 drawn[TILE_VECTORS];
#pragma unroll
        for (int i = 0; i < TILE_VECTORS; i++) {
            const i64 draw = ((first + i) * THREADS + threadIdx.x) / 4;
            const i64 jitter = p.sample_rounds ? random_below(draw + (number << 20), stretch) : 0;
            drawn[i] = (draw * stretch + jitter) * 4 + threadIdx.x % 4;
            if (first + i < rounds) tile[i] = row.items.load(drawn[i]);
        }
#pragma unroll
        for (int i = 0; i < TILE_VECTORS; i++) {
            if (first + i >= rounds) break;
            const i64 index = row.items.first_of(drawn[i]);
            Key best = TOP_KEY;
            bool any = !p.mask && index >= 0 && index + VECTOR_ITEMS <= p.length;
            if (any) {
#pragma unroll
                for (int j = 0; j < VECTOR_ITEMS; j++) best = least(best, p.order.raw(tile[i].aligned(j)));
            } else {
#pragma unroll
                for (int j = 0; j < VECTOR_ITEMS; j++)
                    if (row.competes(index + j)) best = least(best, p.order.raw(tile[i].aligned(j))), any = true;
            }
            best = p.order.clamp(best);
            if (any && (best < minimum || last_index < 0)) minimum = best, last_index = index + VECTOR_ITEMS - 1;
        }
    }
    return last_index >= 0 ? row.entry(minimum, least(last_index, p.length - 1)) : NO_ENTRY;
}

// The `sample_rank`-th least of the threads' distinct minima, or NO_ENTRY if there are fewer.
DEVICE Entry rank_minima(const TopK& p, Entry minimum) {
    FilterSpace& space = shared<FilterSpace>();
    hold_count(0);
    if (minimum != NO_ENTRY) space.sort.entries[atomicAdd(&space.reserved, 1u)] = minimum;
    __syncthreads();
    const int count = space.reserved;
    if (count >= p.sample_rank) sort_distinct(count, p.sample_rank);
    const Entry limit = count >= p.sample_rank ? space.sort.entries[p.sample_rank - 1] : NO_ENTRY;
    __syncthreads();
    return limit;
}

DEVICE void keep_best(int count, int k, Entry& limit) {
    sort_distinct(count, k);
    limit = shared<SortSpace>().entries[k - 1];
    hold_count(k);
}

DEVICE void write_held(const Row& row, int count) {
    sort_distinct(count, row.p.k);
    for (int slot = threadIdx.x; slot < row.p.k; slot += THREADS)
        row.write(slot, slot < count ? shared<SortSpace>().entries[slot] : NO_ENTRY);
}

KERNEL(top_k_block, TopK) {
    const Row row(p, blockIdx.x);
    Entry limit = p.sample_rank ? rank_minima(p, sample_minimum(row, blockIdx.x)) : NO_ENTRY;
    while (true) {
        hold_count(0);
        const int count = filter_vectors(row, 0, row.items.vectors(), limit, [&](int held) { keep_best(held, p.k, limit); });
        if (count >= p.k || limit == NO_ENTRY) return write_held(row, count);
        limit = NO_ENTRY;
    }
}

// The same, from the candidates that many blocks found.
KERNEL(top_k_of_candidates, TopK) {
    FilterSpace& space = shared<FilterSpace>();
    const Entry* candidates = p.candidates + blockIdx.x * p.candidate_slots;
    const i64 total = p.candidate_counts[blockIdx.x];
    Entry limit = NO_ENTRY;
    hold_count(0);
    for (i64 start = 0; start < total; start += CAPACITY) {
        const int count = least(i64(CAPACITY), total - start);
        Entry own[SLOTS];
        hold_entries(candidates + start, count, own);
        for (int next = 0;;) {
#pragma unroll
            for (int i = 0; i < SLOTS; i++) {
                if (i != next) continue;
                if (i * THREADS + threadIdx.x < count && own[i] <= limit) {
                    const u32 slot = atomicAdd(&space.reserved, 1u);
                    if (slot >= CAPACITY) continue;
                    space.sort.entries[slot] = own[i];
                }
                next++;
            }
            if (!__syncthreads_or(next < SLOTS)) break;
            keep_best(CAPACITY, p.k, limit);
        }
    }
    write_held(Row(p, blockIdx.x), held_count());
}
