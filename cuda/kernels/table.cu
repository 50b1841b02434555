// The regimes of unique that need no sort of the input: a hash table in global memory, and a bitmap.
//
// For a narrow range the hash is the key's offset, which makes the table a counting array that
// still has room for outliers. Counts and first indices gather in shared memory on their way.
#include "keys.cuh"

constexpr int IN_FLIGHT = 8;
constexpr int CACHE_SLOTS = 4096, CACHE_PROBES = 3;
constexpr int MOST_PROBES = 256;
constexpr u32 NO_SLOT = ~0u;

struct Table {
    const char* source;
    i64 stride, length, share;  // each block takes `share` < 2^32 items
    Order order;
    u64 lowest;  // the key at offset zero
    i64 slot_bits, direct;
    // (slot), with one more for TOP_KEY. Keys and firsts are stored inverted, so that all start as zero.
    Key* keys;
    u64 *slot_counts, *slot_firsts;  // either may be null
    u64* status;                     // the number of keys, and whether the table gave up
    i64 room;
    Item* distinct;  // an item for each key, in any order
    const Key* sorted;
    i64 groups;
    u32* slot_groups;
    u32* bitmap;
    const u64* word_groups;
    i64 cells;
    Item* values;
    i64 *index, *inverse, *counts;

    DEVICE Key key_at(i64 at) const { return order.key(*reinterpret_cast<const Item*>(source + at * stride)); }
    DEVICE u64 offset(Key key) const { return Key(key - Key(lowest)) >> KEY_PADDING; }
    DEVICE u32 last_slot() const { return (1u << slot_bits) - 1; }
    DEVICE u32 home(Key key) const {
        return key == TOP_KEY ? last_slot() + 1 : direct ? u32(offset(key)) & last_slot() : mix_bits(key) >> (64 - slot_bits);
    }
    // What a slot holds once `key` is in it.
    DEVICE static Key stored(Key key) { return key == TOP_KEY ? key : ~key; }

    // `seen` is what the home slot held a moment ago. Returns NO_SLOT if the search is hopeless.
    template <bool Inserting> DEVICE u32 find(Key key, u32 slot, Key seen) const {
        for (int probes = 0; seen != stored(key); seen = keys[slot]) {
            if (seen == 0) {
                if (!Inserting) return NO_SLOT;
                seen = atomicCAS(&keys[slot], Key(0), stored(key));
                if (seen == 0) {
                    const u64 number = atomicAdd(&status[0], 1ull);
                    if (number < u64(room)) distinct[number] = order.item(key);
                    else status[1] = 1;
                }
                if (seen == 0 || seen == stored(key)) break;
            }
            if (++probes == MOST_PROBES) return status[1] = 1, NO_SLOT;
            slot = (slot + 1) & last_slot();
        }
        return slot;
    }
};

struct Cache {
    u32 slots[CACHE_SLOTS], counts[CACHE_SLOTS], firsts[CACHE_SLOTS];
};

// Calls `visit(first, count, keys)` with the keys at first + 32 * i + lane(), the last one repeated past the
// end, until the block's share is done or `visit` returns false. A warp stays together throughout.
template <typename Visit> DEVICE void for_each_tile(const Table& p, Visit visit) {
    const i64 stop = least(p.length, (blockIdx.x + 1) * p.share);
    for (i64 first = blockIdx.x * p.share + warp() * 32 * IN_FLIGHT; first < stop; first += THREADS * IN_FLIGHT) {
        Key keys[IN_FLIGHT];
        if (p.stride == ITEM_BYTES && first + 32 * IN_FLIGHT <= stop) {
            const Item* items = reinterpret_cast<const Item*>(p.source) + first + lane();
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) keys[i] = p.order.key(items[32 * i]);
        } else {
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) keys[i] = p.key_at(least(first + 32 * i + lane(), stop - 1));
        }
        if (__any_sync(ALL_LANES, !visit(first, int(least<i64>(stop - first, 32 * IN_FLIGHT)), keys))) return;
    }
}

DEVICE void add_to_slot(const Table& p, u32 slot, u32 count, u32 offset) {
    if (p.slot_counts) atomicAdd(&p.slot_counts[slot], u64(count));
    const u64 first = ~u64(blockIdx.x * p.share + offset);
    if (p.slot_firsts && p.slot_firsts[slot] < first) atomicMax(&p.slot_firsts[slot], first);
}

DEVICE void tally(const Table& p, u32 slot, u32 count, u32 offset) {
    Cache& cache = shared<Cache>();
    for (int probe = 0; probe < CACHE_PROBES; probe++) {
        const u32 line = (slot + probe * 1021) % CACHE_SLOTS;
        u32 holder = *static_cast<volatile u32*>(&cache.slots[line]);
        if (holder == NO_SLOT) holder = atomicCAS(&cache.slots[line], NO_SLOT, slot);
        if (holder != NO_SLOT && holder != slot) continue;
        atomicAdd(&cache.counts[line], count);
        if (p.slot_firsts) atomicMin(&cache.firsts[line], offset);
        return;
    }
    add_to_slot(p, slot, count, offset);
}

KERNEL(fill_table, Table) {
    Cache& cache = shared<Cache>();
    const bool tallies = p.slot_counts || p.slot_firsts;
    for (int line = threadIdx.x; tallies && line < CACHE_SLOTS; line += THREADS)
        cache.slots[line] = NO_SLOT, cache.counts[line] = 0, cache.firsts[line] = ~0u;
    __syncthreads();
    for_each_tile(p, [&](i64 first, int count, const Key (&keys)[IN_FLIGHT]) {
        const bool gave_up = *static_cast<volatile u64*>(&p.status[1]);
        u32 homes[IN_FLIGHT];
        Key seen[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) seen[i] = p.keys[homes[i] = p.home(keys[i])];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            // The first lane of each run of equal keys acts for the whole run.
            const int at = 32 * i + lane();
            const bool ends = (keys[i] != __shfl_up_sync(ALL_LANES, keys[i], 1)) | (lane() == 0) | (at >= count);
            const u32 later = __ballot_sync(ALL_LANES, ends) >> lane() >> 1;
            if (!ends || at >= count) continue;
            const u32 slot = p.find<true>(keys[i], homes[i], seen[i]);
            if (tallies && slot != NO_SLOT) tally(p, slot, later ? __ffs(later) : 32 - lane(), first + at - blockIdx.x * p.share);
        }
        return !gave_up;
    });
    __syncthreads();
    for (int line = threadIdx.x; tallies && line < CACHE_SLOTS; line += THREADS)
        if (cache.slots[line] != NO_SLOT) add_to_slot(p, cache.slots[line], cache.counts[line], cache.firsts[line]);
}

KERNEL(write_groups, Table) {
    for (i64 group = grid_thread(); group < p.groups; group += grid_threads()) {
        const Key key = p.sorted[group] << KEY_PADDING;
        const u32 slot = p.find<false>(key, p.home(key), p.keys[p.home(key)]);
        if (p.values) p.values[group] = p.order.canonical_item(key);
        if (p.index) p.index[group] = ~p.slot_firsts[slot];
        if (p.counts) p.counts[group] = p.slot_counts[slot];
        if (p.inverse) p.slot_groups[slot] = group;
    }
}

// In both lookups, a key is missing only if the input has changed since it was first read.
KERNEL(look_up_in_table, Table) {
    for_each_tile(p, [&](i64 first, int count, const Key (&keys)[IN_FLIGHT]) {
        u32 slots[IN_FLIGHT], groups[IN_FLIGHT];
        Key seen[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) seen[i] = p.keys[slots[i] = p.home(keys[i])];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) slots[i] = p.find<false>(keys[i], slots[i], seen[i]), __syncwarp();
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) groups[i] = slots[i] == NO_SLOT ? 0 : p.slot_groups[slots[i]];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (32 * i + lane() < count) p.inverse[first + 32 * i + lane()] = groups[i];
        return true;
    });
}

KERNEL(fill_bitmap, Table) {
    for_each_tile(p, [&](i64, int, const Key (&keys)[IN_FLIGHT]) {
        u32 seen[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) seen[i] = p.bitmap[least<u64>(p.offset(keys[i]), p.cells - 1) / 32];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            const u64 cell = least<u64>(p.offset(keys[i]), p.cells - 1);
            if (!(seen[i] >> cell % 32 & 1)) atomicOr(&p.bitmap[cell / 32], 1u << cell % 32);
        }
        return true;
    });
}

KERNEL(look_up_in_bitmap, Table) {
    for_each_tile(p, [&](i64 first, int count, const Key (&keys)[IN_FLIGHT]) {
        i64 groups[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            const u64 cell = least<u64>(p.offset(keys[i]), p.cells - 1);
            groups[i] = p.word_groups[cell / 32] + __popc(p.bitmap[cell / 32] & ((1u << cell % 32) - 1));
        }
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (32 * i + lane() < count) p.inverse[first + 32 * i + lane()] = least(groups[i], p.groups - 1);
        return true;
    });
}

// Draws `groups` keys into `index`, one from each equal stretch, and after them whether each differs
// from the key before it.
KERNEL(draw_keys, Table) {
    const i64 draw = grid_thread(), stretch = p.length / p.groups;
    if (draw >= p.groups) return;
    const i64 at = draw * stretch + least(draw, p.length % p.groups) + random_below(draw, stretch);
    p.index[draw] = p.key_at(at) >> KEY_PADDING;
    reinterpret_cast<u8*>(p.index + p.groups)[draw] = p.key_at(at) != p.key_at(greatest(at - 1, 0ll));
}
