// The regimes of unique that need no sort of the input: a hash table in global memory, and a bitmap.
//
// For a narrow range the first slots are a counting array, indexed by the key's offset, and only
// outliers are hashed and sorted. Counts and first indices gather in shared memory on their way: by
// offset if the range fits there, whole or in a few slices, and otherwise under the number of their slot.
#include "keys.cuh"
#include "shares.cuh"

constexpr int PROBED = 4;
constexpr int CACHE_SLOTS = 4096, CACHE_PROBES = 3;
constexpr int MOST_PROBES = 128;
constexpr u32 NO_SLOT = ~0u;
enum ReportWord { OFFSETS = 1, KEYS, GAVE_UP, OUTLIERS, REPORT_WORDS };

struct Table {
    const char* source;
    i64 stride, length, share;  // each block takes `share` < 2^32 items
    i64 slice_bits, lines;      // 1 << slice_bits blocks take each share, and each of them counts `lines` offsets
    i64 most_outliers;
    Order order;
    u64 lowest;        // the key at offset zero
    i64 size, direct;  // slots, and those of them that go by offset
    // (slot), with one more for TOP_KEY. Keys and firsts are stored inverted, so that all start as zero.
    Key* keys;
    u64 *slot_counts, *slot_firsts;  // either may be null
    Report report;
    Shares offsets;  // of the slots that go by offset
    i64 room;
    Item* distinct;  // an item for each hashed key, in any order
    const Key* sorted;
    i64 groups, offsets_met;
    u32 *slot_groups, *item_slots;  // null unless an inverse is wanted
    u32* bitmap;
    const u64* word_groups;
    i64 cells;  // fewer than 2^32
    Item* values;
    i64 *index, *inverse, *counts;

    DEVICE i64 share_start() const { return (blockIdx.x >> slice_bits) * share; }
    DEVICE Key key_at(i64 at) const { return order.key(*reinterpret_cast<const Item*>(source + at * stride)); }
    DEVICE u64 offset(Key key) const { return Key(key - Key(lowest)) >> KEY_PADDING; }
    // 32-bit arithmetic, at a third of the cost. Keys that defeat it only make the table give up.
    DEVICE u32 hashed(Key key) const {
        const u32 folded = u32(key) * 0x9E3779B1u + u32(u64(key) >> 32) * 0x85EBCA77u;
        return u32(direct) + __umulhi((folded ^ folded >> 15) * 0xC2B2AE3Du, size - direct);
    }
    // What a slot holds once `key` is in it.
    DEVICE static Key stored(Key key) { return key == TOP_KEY ? key : ~key; }

    DEVICE bool is_met(i64 offset) const {
        return offset < direct && (slot_counts ? slot_counts[offset] : keys[offset]);
    }
    DEVICE void write_group(i64 group, Key key, u32 slot) const {
        if (values) values[group] = order.canonical_item(key);
        if (index) index[group] = ~slot_firsts[slot];
        if (counts) counts[group] = slot_counts[slot];
        if (inverse) slot_groups[slot] = group;
    }

    // Numbers for each lane's new keys. Lanes that each took their own would queue at the counter.
    DEVICE u64 claim_as_warp(u32 count) const {
        if (!__any_sync(ALL_LANES, count)) return 0;
        const u32 so_far = warp_inclusive_sum(count);
        const u64 first = lane() == 31 ? atomicAdd(&report.words[KEYS], u64(so_far)) : 0;
        return __shfl_sync(ALL_LANES, first, 31) + so_far - count;
    }

    // Finds the slots of several keys, and inserts those that are new. They are probed
    // in rounds, so that their loads are in flight together. False if the table should be given up.
    // With more than one key, the whole warp must call this.
    template <int Count> DEVICE bool find(const Key (&sought)[Count], u32 (&slots)[Count]) const {
        u32 fresh = 0, pending = ALL_LANES;
#pragma unroll
        for (int i = 0; i < Count; i++) slots[i] = sought[i] == TOP_KEY ? size : hashed(sought[i]);
        if (direct) {
#pragma unroll
            for (int i = 0; i < Count; i++)
                if (offset(sought[i]) < u64(direct)) slots[i] = offset(sought[i]);
        }
        for (int probes = 0; pending && probes < MOST_PROBES; probes++) {
            Key seen[Count];
#pragma unroll
            for (int i = 0; i < Count; i++) seen[i] = pending >> i & 1 ? keys[slots[i]] : stored(sought[i]);
            pending = 0;
#pragma unroll
            for (int i = 0; i < Count; i++) {
                if (seen[i] == stored(sought[i])) continue;
                if (seen[i] == 0) seen[i] = atomicCAS(&keys[slots[i]], Key(0), stored(sought[i]));
                if (seen[i] == 0 && slots[i] >= u32(direct)) fresh |= 1 << i;
                if (seen[i] == 0 || seen[i] == stored(sought[i])) continue;
                // Growing steps avoid the long clusters for which a whole warp would wait.
                const u32 next = slots[i] + probes + 1;
                pending |= 1 << i, slots[i] = next < u32(size) ? next : next - u32(size - direct);
            }
        }
        u64 number = Count > 1 ? claim_as_warp(__popc(fresh)) : fresh ? atomicAdd(&report.words[KEYS], 1ull) : 0;
        if (pending || number + __popc(fresh) > u64(room)) return report.words[GAVE_UP] = 1, false;
#pragma unroll
        for (int i = 0; i < Count; i++)
            if (fresh >> i & 1) distinct[number++] = order.item(sought[i]);
        return true;
    }
    DEVICE u32 find(Key key) const {
        u32 slot[1];
        return find({key}, slot) ? slot[0] : NO_SLOT;
    }
};

struct Cache {
    u32 slots[CACHE_SLOTS], counts[CACHE_SLOTS], firsts[CACHE_SLOTS];
};

// Calls `visit(first, count, keys)` with the keys at first + 32 * i + lane(), the last one repeated past the
// end, until the block's share is done or `visit` returns false. A warp stays together throughout.
template <int Count = IN_FLIGHT, typename Visit> DEVICE void for_each_tile(const Table& p, Visit visit) {
    const i64 stop = least(p.length, p.share_start() + p.share);
    for (i64 first = p.share_start() + warp() * 32 * Count; first < stop; first += THREADS * Count) {
        const int count = least<i64>(stop - first, 32 * Count);
        Item items[Count];
        Key keys[Count];
        load_strided<32>(p.source + first * p.stride, p.stride, lane(), count, items);
        p.order.to_keys(items, keys);
        if (__any_sync(ALL_LANES, !visit(first, count, keys))) return;
    }
}

DEVICE void add_to_slot(const Table& p, u32 slot, u32 count, u32 offset) {
    if (p.slot_counts) atomicAdd(&p.slot_counts[slot], u64(count));
    const u64 first = ~u64(p.share_start() + offset);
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

__device__ __noinline__ u32 add_outlier(const Table& p, i64 at) {
    const u32 slot = p.find(p.key_at(at));
    if (slot != NO_SLOT) add_to_slot(p, slot, 1, at - p.share_start());
    return slot;
}

KERNEL_OF(1536, count_offsets, Table) {
    const u32 lines = p.lines, low = (blockIdx.x & ((1 << p.slice_bits) - 1)) * lines;
    u32 *counts = reinterpret_cast<u32*>(shared_memory), *firsts = p.slot_firsts ? counts + lines : nullptr;
    for (u32 line = threadIdx.x; line < lines; line += THREADS) {
        counts[line] = 0;
        if (firsts) firsts[line] = ~0u;
    }
    __syncthreads();
    for_each_tile(p, [&](i64 first, int count, const Key(&keys)[IN_FLIGHT]) {
        const u32 own = first - p.share_start() + lane();
        u32* noted = p.item_slots && !low ? p.item_slots + first + lane() : nullptr;
        u32 outliers = 0;
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            const u64 offset = p.offset(keys[i]);
            const u32 line = u32(offset) - low;
            if (32 * i + lane() >= count) continue;
            outliers |= u32(offset >= u64(p.direct)) << i;
            if (noted) noted[32 * i] = offset;
            if (offset >= u64(p.direct) || line >= lines) continue;
            atomicAdd(&counts[line], 1u);
            if (firsts) atomicMin(&firsts[line], own + 32 * i);
        }
        if (low || !outliers) return true;
        // Many outliers would queue at a few global counters, so then the general kernel takes over.
        if (atomicAdd(&p.report.words[OUTLIERS], 1ull) > u64(p.most_outliers))
            return p.report.words[GAVE_UP] = 1, false;
        for (; outliers; outliers &= outliers - 1) {
            const int at = 32 * (__ffs(outliers) - 1);
            const u32 slot = add_outlier(p, first + lane() + at);
            if (noted) noted[at] = slot;
        }
        return true;
    });
    __syncthreads();
    for (u32 line = threadIdx.x; line < lines; line += THREADS)
        if (counts[line]) add_to_slot(p, low + line, counts[line], firsts ? firsts[line] : 0);
}

KERNEL(count_offsets_met, Table) {
    u32 met = 0;
    for (i64 first = p.offsets.start(); first < p.offsets.stop(); first += 32 * IN_FLIGHT) {
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) met += p.is_met(first + 32 * i + lane());
    }
    p.offsets.finish(met, REPORT_WORDS);
}

// Their groups follow those of the hashed keys that lie below them.
KERNEL(write_offsets, Table) {
    i64 group = 0;
    for (i64 above = p.groups; group < above;) {
        const i64 middle = (group + above) / 2;
        if (Key(p.sorted[middle] << KEY_PADDING) < Key(p.lowest)) group = middle + 1;
        else above = middle;
    }
    group += p.offsets.before(p.offsets.own());
    for (i64 first = p.offsets.start(); first < p.offsets.stop(); first += 32 * IN_FLIGHT) {
        bool met[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) met[i] = p.is_met(first + 32 * i + lane());
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            const u32 offset = first + 32 * i + lane(), votes = __ballot_sync(ALL_LANES, met[i]);
            if (met[i])
                p.write_group(group + __popc(votes & lanes_below()), Key(p.lowest) + (Key(offset) << KEY_PADDING),
                              offset);
            group += __popc(votes);
        }
    }
}

template <bool Tallies> DEVICE void fill(const Table& p) {
    for_each_tile<PROBED>(p, [&](i64 first, int count, const Key(&keys)[PROBED]) {
        u32 slots[PROBED];
        if (__any_sync(ALL_LANES, !p.find(keys, slots))) return false;
#pragma unroll
        for (int i = 0; i < PROBED; i++) {
            const u32 slot = 32 * i + lane() < count ? slots[i] : NO_SLOT;
            if (p.item_slots && slot != NO_SLOT) __stcs(p.item_slots + first + lane() + 32 * i, slot);
            if (!Tallies) continue;
            // The first lane of each run of equal slots acts for the whole run.
            const bool begins = (slot != __shfl_up_sync(ALL_LANES, slot, 1)) | (lane() == 0);
            const u32 later = __ballot_sync(ALL_LANES, begins) >> lane() >> 1;
            if (begins && slot != NO_SLOT)
                tally(p, slot, later ? __ffs(later) : 32 - lane(), first - p.share_start() + 32 * i + lane());
        }
        return true;
    });
}

// Enters the keys of `groups` draws. A frequent key that all blocks met at once would have them queue at its slot.
KERNEL(seed_table, Table) {
    __shared__ u32 recent[THREADS];
    const Key key = p.key_at(Strata(p.length, p.groups).position(grid_thread()));
    const u32 mixed = mix_bits(key) >> 32;
    recent[threadIdx.x] = threadIdx.x + 1;
    __syncthreads();
    if (atomicExch(&recent[mixed % THREADS], mixed) != mixed) p.find(key);
}

KERNEL_OF(1536, fill_table, Table) {
    fill<false>(p);
    if (!p.direct) p.report.finish(REPORT_WORDS);
}

KERNEL_OF(1536, fill_and_tally, Table) {
    Cache& cache = shared<Cache>();
    for (int line = threadIdx.x; line < CACHE_SLOTS; line += THREADS)
        cache.slots[line] = NO_SLOT, cache.counts[line] = 0, cache.firsts[line] = ~0u;
    __syncthreads();
    fill<true>(p);
    __syncthreads();
    for (int line = threadIdx.x; line < CACHE_SLOTS; line += THREADS)
        if (cache.counts[line]) add_to_slot(p, cache.slots[line], cache.counts[line], cache.firsts[line]);
    if (!p.direct) p.report.finish(REPORT_WORDS);
}

KERNEL(write_groups, Table) {
    const i64 group = grid_thread();
    if (group >= p.groups) return;
    const Key key = p.sorted[group] << KEY_PADDING;
    p.write_group(group + (key < Key(p.lowest) ? 0 : p.offsets_met), key, p.find(key));
}

KERNEL_OF(1536, look_up_slots, Table) {
    const i64 first = i64(blockIdx.x) * THREADS * IN_FLIGHT + threadIdx.x;
    u32 groups[IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++)
        groups[i] = p.slot_groups[__ldcs(p.item_slots + least(first + i * THREADS, p.length - 1))];
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++)
        if (first + i * THREADS < p.length) __stcs(p.inverse + first + i * THREADS, i64(groups[i]));
}

// In the kernels of the bitmap, the bounds matter only if the input has changed since it was measured.
KERNEL_OF(1536, fill_bitmap, Table) {
    __shared__ u32 recent[THREADS];  // keeps frequent keys from queueing at their words
    recent[threadIdx.x] = ~0u;
    __syncthreads();
    for_each_tile(p, [&](i64, int, const Key(&keys)[IN_FLIGHT]) {
        u32 cells[IN_FLIGHT], unseen = 0;
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            cells[i] = least<u64>(p.offset(keys[i]), p.cells - 1);
            unseen |= u32(atomicExch(&recent[cells[i] % THREADS], cells[i]) != cells[i]) << i;
        }
        // Where some keys repeat, others are likely to be set already, and the L1 cache can tell.
        if (__any_sync(ALL_LANES, unseen + 1 != 1u << IN_FLIGHT)) {
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) unseen &= ~((p.bitmap[cells[i] / 32] >> cells[i] % 32 & 1) << i);
        }
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (unseen >> i & 1) atomicOr(&p.bitmap[cells[i] / 32], 1u << cells[i] % 32);
        return true;
    });
}

// For a bitmap that fits shared memory, where a frequent key costs a read.
KERNEL_OF(1536, fill_small_bitmap, Table) {
    volatile u32* own = reinterpret_cast<u32*>(shared_memory);
    const int words = (p.cells + 31) / 32;
    for (int word = threadIdx.x; word < words; word += THREADS) own[word] = 0;
    __syncthreads();
    for_each_tile(p, [&](i64, int, const Key(&keys)[IN_FLIGHT]) {
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            const u32 cell = least<u64>(p.offset(keys[i]), p.cells - 1), bit = 1u << cell % 32;
            if (!(own[cell / 32] & bit)) atomicOr(const_cast<u32*>(own) + cell / 32, bit);
        }
        return true;
    });
    __syncthreads();
    for (int word = threadIdx.x; word < words; word += THREADS)
        if (own[word] & ~__ldcg(p.bitmap + word)) atomicOr(&p.bitmap[word], u32(own[word]));
}

KERNEL(look_up_in_bitmap, Table) {
    for_each_tile(p, [&](i64 first, int count, const Key(&keys)[IN_FLIGHT]) {
        i64 groups[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            const u32 cell = least<u64>(p.offset(keys[i]), p.cells - 1);
            const u64 word = p.word_groups[cell / 32];
            groups[i] = (word >> 32) + __popc(u32(word) & ((1u << cell % 32) - 1));
        }
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (32 * i + lane() < count) p.inverse[first + 32 * i + lane()] = least(groups[i], p.groups - 1);
        return true;
    });
}

// One block reports how many of `groups` draws differ from the key before them, and then the keys drawn.
KERNEL(draw_keys, Table) {
    const bool draws = threadIdx.x < p.groups;
    const i64 at = Strata(p.length, p.groups).position(threadIdx.x);
    const Key key = p.key_at(at), before = p.key_at(greatest(at - 1, 0ll));
    if (draws) p.report.host[1 + threadIdx.x] = key >> KEY_PADDING;
    const int changes = __syncthreads_count(draws && key != before);
    if (threadIdx.x == 0) p.report.host[0] = changes;
}

// Reports how many of `groups` draws repeat a key for the first time, for the second, and at all.
// A slot of `item_slots` is a tag and a count. A key whose slot is taken counts as new, which spoils no estimate.
KERNEL(count_repeats, Table) {
    const u64 mixed = mix_bits(p.key_at(Strata(p.length, p.groups).position(grid_thread())));
    u32 *slot = p.item_slots + 2 * __umulhi(mixed >> 32, p.size), tag = u32(mixed >> 16) | 1, repeats = 0;
    if (__popc(__match_any_sync(ALL_LANES, tag) & lanes_below()) > 2) repeats = 3;  // no need to queue at the slot
    else if (grid_thread() < p.groups && atomicCAS(slot, 0u, tag) == tag) repeats = atomicAdd(slot + 1, 1u) + 1;
    for (int word = 1; word <= 3; word++) {
        const u64 found =
            __syncthreads_count(grid_thread() < p.groups && (word == 3 ? repeats > 0 : repeats == u32(word)));
        if (threadIdx.x == 0) atomicAdd(&p.report.words[word], found);
    }
    p.report.finish(4);
}
