// Top-k with a block for each row, for k well below CAPACITY.
//
// A limit from the threads' minima lets little more than k entries through to shared memory, where
// they are sorted. The result never rests on that limit: when shared memory fills, its best k stay
// and lower the limit, and when fewer than k passed, the row is read again without one.
#include "top_k_filter.cuh"

// An upper bound on the least entry among this thread's share of the sample. Shares are disjoint.
DEVICE Entry sample_minimum(const Row& row) {
    const TopK& p = row.p;
    const Index vectors = row.items.vectors();
    Index vector = threadIdx.x, step = THREADS;
    if (p.sample_rounds) {
        // Four threads draw 64 bytes, the unit in which memory is read, from their own stretch of each round.
        const Index stretch = (vectors - 1) / (Index(p.sample_rounds) * THREADS) + 1;
        step = stretch * THREADS;
        vector = (threadIdx.x / 4 * stretch + random_below(grid_thread() / 4, stretch)) * 4 + threadIdx.x % 4;
    }
    Key minimum = TOP_KEY;
    Index found_in = -1;
    for (; vector < vectors; vector += TILE_VECTORS * step) {
        Vector tile[TILE_VECTORS];
        const int loaded = row.items.load_tile(vector, step, vectors, tile);
#pragma unroll
        for (int i = 0; i < TILE_VECTORS; i++) {
            Key best = TOP_KEY;
            bool any = !p.mask;
            if (any) {
#pragma unroll
                for (int j = 0; j < VECTOR_ITEMS; j++) best = least(best, p.order.raw(tile[i].aligned(j)));
            } else if (i < loaded) {
#pragma unroll
                for (int j = 0; j < VECTOR_ITEMS; j++)
                    if (row.competes(row.items.first_of(vector + i * step) + j))
                        best = least(best, p.order.raw(tile[i].aligned(j))), any = true;
            }
            best = p.order.clamp(best);
            if (any && i < loaded && (best < minimum || found_in < 0)) minimum = best, found_in = vector + i * step;
        }
    }
    return found_in < 0 ? NO_ENTRY : row.entry(minimum, least(row.items.first_of(found_in + 1), row.items.length) - 1);
}

// The `sample_rank`-th least of the threads' distinct minima, or NO_ENTRY if there are fewer.
DEVICE Entry rank_minima(const TopK& p, Entry minimum) {
    FilterSpace& space = shared<FilterSpace>();
    hold_count(0);
    if (minimum != NO_ENTRY) try_to_hold(minimum);
    const int count = held_count();
    if (count >= p.sample_rank) sort_staged(count, p.sample_rank);
    const Entry limit = count >= p.sample_rank ? space.sort.entries[p.sample_rank - 1] : NO_ENTRY;
    __syncthreads();
    return limit;
}

DEVICE void keep_best(int k, Entry& limit) {
    sort_staged(CAPACITY, k);
    limit = shared<SortSpace>().entries[k - 1];
    hold_count(k);
}

KERNEL(top_k_block, TopK) {
    const Row row(p, blockIdx.x);
    Entry limit = NO_ENTRY;
    Index stop = row.items.vectors();
    if (p.sample_rank) {
        const Entry minimum = sample_minimum(row);
        limit = rank_minima(p, minimum);
        // A warp that has seen its whole share need not read it again if its best is beyond the limit.
        if (!p.sample_rounds && !__any_sync(ALL_LANES, minimum <= limit)) stop = 0;
    }
    while (true) {
        hold_count(0);
        const int count = filter_vectors(row, 0, stop, limit, [&] { keep_best(p.k, limit); });
        if (count >= row.k || limit == NO_ENTRY) return write_held(row, count);
        limit = NO_ENTRY, stop = row.items.vectors();
    }
}

// The same, from the candidates that many blocks found.
KERNEL(top_k_of_candidates, TopK) {
    const Entry* candidates = p.candidates + blockIdx.x * p.candidate_slots;
    const i64 total = p.candidate_counts[blockIdx.x];
    Entry limit = NO_ENTRY;
    hold_count(0);
    for (i64 next = threadIdx.x;; keep_best(p.k, limit)) {
        for (bool full = false; __any_sync(ALL_LANES, next < total) && !__any_sync(ALL_LANES, full);) {
            Entry own[SLOTS];
#pragma unroll
            for (int i = 0; i < SLOTS; i++) own[i] = candidates[least(next + i * THREADS, total - 1)];
#pragma unroll
            for (int i = 0; i < SLOTS; i++) {
                full = full || (next < total && own[i] <= limit && !try_to_hold(own[i]));
                if (!full) next += THREADS;
            }
        }
        const int count = held_count();
        if (count <= CAPACITY) return write_held(Row(p, blockIdx.x), count);
    }
}
