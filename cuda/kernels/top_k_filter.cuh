// A block streams part of a row through a limit, into shared memory.
#pragma once
#include "top_k_rows.cuh"

struct FilterSpace {
    SortSpace sort;
    u32 reserved;  // slots that threads have asked for; may pass CAPACITY
};

DEVICE void hold_count(int count) {
    if (threadIdx.x == 0) shared<FilterSpace>().reserved = count;
    __syncthreads();
}

// False if shared memory is full.
DEVICE bool try_to_hold(Entry entry) {
    FilterSpace& space = shared<FilterSpace>();
    const u32 slot = atomicAdd(&space.reserved, 1u);
    if (slot < CAPACITY) space.sort.entries[slot] = entry;
    return slot < CAPACITY;
}

// Waits for the block, and returns how many entries it holds.
DEVICE int held_count() {
    __syncthreads();
    const int count = shared<FilterSpace>().reserved;
    __syncthreads();
    return count;
}

// Passes each item of vectors `start` to `stop` whose entry is at most `limit` to shared memory.
// Whenever that is full, all threads call `make_room()`, which ends with `hold_count` and may lower
// `limit`. Returns the count held at the end.
template <typename MakeRoom>
DEVICE int filter_vectors(const Row& row, Index start, Index stop, Entry& limit, MakeRoom make_room) {
    const Order& order = row.p.order;
    constexpr int STEP = TILE_VECTORS * THREADS;
    Index vector = start + threadIdx.x;
    u32 unseen = ALL_LANES;  // items of the tile at `vector`
    while (true) {
        const Key limit_key = limit == NO_ENTRY ? TOP_KEY : row.key_of(limit);
        const Key raw_limit = limit_key >= Key(order.highest) ? TOP_KEY : limit_key;
        // Beyond the limit's own index, its key loses. This keeps floods of ties on the quick path.
        const Index last_tying = limit == NO_ENTRY ? stop : row.items.vector_of(row.index_of(limit));
        // Nothing ranks before the lowest key, so a limit that has it ends the row early.
        const Index end = limit_key == Key(order.lowest) ? least(stop, last_tying + 1) : stop;
        // A warp must loop as one: lanes that part ways here never meet again, and each then runs alone.
        for (; vector - lane() < end; vector += STEP, unseen = ALL_LANES) {
            Vector tile[TILE_VECTORS];
            const int loaded = row.items.load_tile(vector, THREADS, end, tile);
            const Key bound = vector > last_tying ? limit_key - 1 : raw_limit;
            u32 passing = 0;
#pragma unroll
            for (int i = 0; i < TILE_VECTORS * VECTOR_ITEMS; i++)
                if (order.raw(tile[i / VECTOR_ITEMS].aligned(i % VECTOR_ITEMS)) <= bound) passing |= 1u << i;
            for (unseen &= passing & u32((1ull << loaded * VECTOR_ITEMS) - 1); unseen; unseen &= unseen - 1) {
                const u32 item = __ffs(unseen) - 1;
                const Index index = row.items.first_of(vector + item / VECTOR_ITEMS * THREADS) + item % VECTOR_ITEMS;
                const Entry entry = row.entry(order.clamp(order.raw(aligned_in_tile(tile, item))), index);
                if (entry <= limit && row.competes(index) && !try_to_hold(entry)) break;
            }
            if (__any_sync(ALL_LANES, unseen)) break;
        }
        const int count = held_count();
        if (count <= CAPACITY) return count;
        make_room();
    }
}

// Fills the result from slot `first` on with the best of the `count` entries held.
DEVICE void write_held(const Row& row, int count, Index first = 0) {
    sort_staged(count, least<Index>(row.k - first, count));
    for (Index i = threadIdx.x; first + i < row.k; i += THREADS)
        row.write(first + i, i < count ? shared<SortSpace>().entries[i] : NO_ENTRY);
}
