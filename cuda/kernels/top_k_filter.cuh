// A block streams part of a row through a limit, into shared memory.
#pragma once
#include "top_k_rows.cuh"

constexpr int TILE_VECTORS = ITEM_BYTES == 1 ? 2 : 4;

struct FilterSpace {
    SortSpace sort;
    u32 reserved;  // slots that threads have asked for; may pass CAPACITY
    u32 refused;   // the first slot of the first request that did not fit
};

DEVICE void hold_count(int count) {
    if (threadIdx.x == 0) shared<FilterSpace>().reserved = count, shared<FilterSpace>().refused = CAPACITY;
    __syncthreads();
}

DEVICE int held_count() { return least(shared<FilterSpace>().reserved, shared<FilterSpace>().refused); }

// Passes each item of vectors `start` to `stop` whose entry is at most `limit` to shared memory.
// Whenever that is full, all threads call `make_room(count)`, which ends with `hold_count` and may
// lower `limit`. Returns the count held at the end.
template <typename MakeRoom>
DEVICE int filter_vectors(const Row& row, i64 start, i64 stop, Entry& limit, MakeRoom make_room) {
    FilterSpace& space = shared<FilterSpace>();
    const Order& order = row.p.order;
    i64 vector = start + threadIdx.x;
    while (true) {
        const Key limit_key = limit == NO_ENTRY ? TOP_KEY : row.key_of(limit);
        const Key raw_limit = limit_key >= Key(order.highest) ? TOP_KEY : limit_key;
        // Beyond the limit's own index, its key loses. This keeps floods of ties on the quick path.
        const i64 last_tying = limit == NO_ENTRY ? stop : (row.index_of(limit) + row.items.skew) / VECTOR_ITEMS;
        const Key strict_limit = limit_key - 1;

        auto offer = [&](const Vector& loaded, Key bound) {
            Key keys[VECTOR_ITEMS], minimum = TOP_KEY;
#pragma unroll
            for (int i = 0; i < VECTOR_ITEMS; i++) minimum = least(minimum, keys[i] = order.raw(loaded.aligned(i)));
            if (minimum > bound) return true;
            const i64 first = row.items.first_of(vector);
            u32 passing = 0;
#pragma unroll
            for (int i = 0; i < VECTOR_ITEMS; i++) passing |= u32(keys[i] <= bound) << i;
            if (row.p.mask || vector == last_tying || first < 0 || first + VECTOR_ITEMS > row.items.length) {
                for (u32 left = passing; left; left &= left - 1) {
                    const Entry entry = row.entry_at(first + __ffs(left) - 1);
                    if (entry > limit || entry == NO_ENTRY) passing ^= left & -left;
                }
            }
            if (!passing) return true;
            u32 slot = atomicAdd(&space.reserved, u32(__popc(passing)));
            if (slot + __popc(passing) > CAPACITY) return atomicMin(&space.refused, slot), false;
#pragma unroll
            for (int i = 0; i < VECTOR_ITEMS; i++)
                if (passing >> i & 1) space.sort.entries[slot++] = row.entry(order.clamp(keys[i]), first + i);
            return true;
        };

        // Nothing ranks before the lowest key, so a limit that has it ends the row early.
        const i64 end = limit_key == Key(order.lowest) ? least(stop, last_tying + 1) : stop;
        bool stalled = false;
        while (vector < end && !stalled) {
            Vector tile[TILE_VECTORS];
            row.items.load_tile(vector, end, tile);
#pragma unroll
            for (int i = 0; i < TILE_VECTORS; i++) {
                if (vector >= end) break;
                stalled = !offer(tile[i], vector > last_tying ? strict_limit : raw_limit);
                if (stalled) break;
                vector += THREADS;
            }
        }
        const bool full = __syncthreads_or(stalled);
        const int count = held_count();
        __syncthreads();
        if (!full) return count;
        make_room(count);
    }
}
