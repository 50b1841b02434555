// A sample sort of rows of unsigned entries, whose lengths may be known only on the device.
//
// Splitters from a sorted random sample cut each row into leaves, `fan` ways at each level, and a
// block sorts each leaf. An entry that repeats as a splitter gets a leaf to itself, which needs no
// sorting. A leaf that is too long for shared memory is sorted in place, more slowly.
// For unique and coalesce, the leaves also mark where the key changes.
#include "block_sort.cuh"
#include "entries.cuh"

constexpr int MOST_FAN = THREADS, GUIDE_BINS = 4 * THREADS;

struct alignas(16) Leaf {  // worked out once, not by every thread that sorts it
    u64 start, count;      // the count is zero if the leaf need not be sorted
    Entry low, high;
    bool opens_run, bounded;  // the first and the last leaf of a row have only nominal bounds
};

struct Sort {
    const Entry* source;
    Entry* target;
    const u64* lengths;   // of each row; null: `stride`
    const Entry* sample;  // (row, leaves * oversampling)
    u64* bounds;          // (row, leaves + 1): where each leaf starts; a level fills every `span`-th
    u64* cursors;         // (row, leaves), for this level; zero at first
    Leaf* described;      // (row, leaves), by the last level
    i64 rows, stride, leaves, levels, oversampling;
    i64 fan, span;  // this level cuts groups of `fan * span` leaves into parts of `span`; or a block draws `span`
    i64 blocks_per_row;
    i64 skip, keep;     // only slots `skip` to `keep` need to come out right
    u32* words;         // if not null, gets a bit for each entry of the one row that begins a run of keys
    i64 to_items;       // the entries are whole keys, and come out as the items that they stand for
    const char* items;  // if not null, the one row is made from these, and `source` is not read
    i64 item_stride;
    Packing packing;

    DEVICE void hold(i64 row, i64 start, int count, Entry (&own)[SLOTS]) const {
        if (!items) return hold_entries(source + row * stride + start, count, own);
        Item loaded[SLOTS];
        Key keys[SLOTS];
        load_strided<THREADS>(items + start * item_stride, item_stride, threadIdx.x, count, loaded);
        packing.order.to_keys(loaded, keys);
#pragma unroll
        for (int i = 0; i < SLOTS; i++) own[i] = packing.entry(keys[i], start + i * THREADS + threadIdx.x);
    }

    DEVICE i64 length(i64 row) const { return lengths ? least(i64(lengths[row]), stride) : stride; }
    DEVICE i64 start(i64 row, i64 leaf) const {
        return leaf == 0 ? 0 : leaf == leaves ? length(row) : bounds[row * (leaves + 1) + leaf];
    }
    DEVICE bool keys_differ(Entry a, Entry b) const { return (a ^ b) >> packing.index_bits; }
    DEVICE const Entry* drawn(i64 row, i64 leaf) const { return sample + (row * leaves + leaf) * oversampling; }
    // Entries with positions are cut inside a run only where the sample shows one, so each leaf knows how it begins.
    DEVICE bool continues_run(i64 leaf) const {
        return leaf && packing.index_bits && !keys_differ(drawn(0, leaf)[-1], *drawn(0, leaf));
    }
    // The least entry that belongs in `leaf`.
    DEVICE Entry splitter(i64 row, i64 leaf) const {
        if (leaf == 0) return 0;
        const Entry* at = drawn(row, leaf);
        if (words && packing.index_bits)
            return continues_run(leaf) ? *at : *at >> packing.index_bits << packing.index_bits;
        return *at + (leaf > 1 && *at == at[-oversampling] && *at != NO_ENTRY);
    }
};

struct PartitionSpace {
    Entry staged[CAPACITY];
    Entry splitters[MOST_FAN];                // the least entry of each part
    alignas(16) u32 first_parts[GUIDE_BINS];  // where the search begins for an entry in each bin
    i64 offsets[MOST_FAN];
    u32 counts[MOST_FAN];
    u32 warp_sums[WARPS];
    u16 staged_parts[CAPACITY];
};

// For sorts that are not worth a copy of the code. Each thread has put its own slots into `space.entries`.
__device__ __noinline__ void sort_staged(int count) {
    SortSpace& space = shared<SortSpace>();
    Entry own[SLOTS];
    hold_entries(space.entries, count, own);
    sort_held(space, own, count, count);
}

// Puts `count` <= CAPACITY entries of a row into `target`, each from `position(i)`. All loads are in flight together.
template <typename Position>
DEVICE void fetch_entries(const Sort& p, i64 row, int count, Position position, Entry* target) {
    Entry own[SLOTS];
    Item items[SLOTS];
    const int held = held_by_thread(count);
#pragma unroll
    for (int i = 0; i < SLOTS; i++) {
        if (i >= held) continue;
        const i64 at = position(i * THREADS + threadIdx.x);
        if (p.items) items[i] = *reinterpret_cast<const Item*>(p.items + at * p.item_stride);
        else own[i] = at < 0 ? 0 : p.source[row * p.stride + at];
    }
#pragma unroll
    for (int i = 0; i < SLOTS; i++) {
        const int slot = i * THREADS + threadIdx.x;
        if (i < held) target[slot] = p.items ? p.packing.entry(p.packing.order.key(items[i]), position(slot)) : own[i];
    }
}

// A sample that fits one block is sorted here. Also clears the cursors of all levels, and the marks.
KERNEL_OF(512, sample_rows, Sort) {
    for (i64 i = grid_thread(); i < p.levels * p.rows * p.leaves; i += grid_threads()) p.cursors[i] = 0;
    for (i64 i = grid_thread(); p.words && 32 * i < p.stride; i += grid_threads()) p.words[i] = 0;
    const i64 samples = p.leaves * p.oversampling, row = blockIdx.x / u32(p.blocks_per_row);
    const i64 first = blockIdx.x % u32(p.blocks_per_row) * p.span;
    const int count = least(p.span, samples - first);
    const Strata strata(p.length(row), samples);
    Entry *target = p.target + row * samples + first, *staged = shared<SortSpace>().entries;
    fetch_entries(p, row, count, [&](int i) { return strata.position(first + i); }, count == samples ? staged : target);
    if (count < samples) return;
    sort_staged(count);
    for (int i = threadIdx.x; i < count; i += THREADS) target[i] = staged[i];
}

// Finds parts among a group's splitters. Equal-width bins leave only `depth` steps of a binary search.
struct Guide {
    Entry low;
    int shift, depth, last;

    DEVICE u32 bin(Entry entry) const { return least<Entry>((greatest(entry, low) - low) >> shift, GUIDE_BINS - 1); }

    DEVICE Guide(const Sort& p, i64 row, i64 leaf) : last(p.fan - 1) {
        PartitionSpace& space = shared<PartitionSpace>();
        uint4& own_bins = reinterpret_cast<uint4*>(space.first_parts)[threadIdx.x];
        const int part = threadIdx.x;
        const Entry splitter = space.splitters[part] = p.splitter(row, leaf + least(part, last) * p.span);
        own_bins = uint4{0, 0, 0, 0};
        space.counts[part] = 0;
        __syncthreads();
        low = space.splitters[1];
        shift = greatest(0, bit_length(Entry(space.splitters[last] - low)) - bit_length(u32(GUIDE_BINS - 1)));
        if (part > 0 && part <= last) atomicAdd(&space.first_parts[bin(splitter)], 1u);
        __syncthreads();
        const uint4 sizes = own_bins;
        u32 total;
        const u32 start = block_exclusive_sum(sizes.x + sizes.y + sizes.z + sizes.w, space.warp_sums, total);
        own_bins = uint4{start, start + sizes.x, start + sizes.x + sizes.y, start + sizes.x + sizes.y + sizes.z};
        for (depth = 0; __syncthreads_or((sizes.x | sizes.y | sizes.z | sizes.w) >> depth);) depth++;
    }

    DEVICE void find_parts(const Entry (&own)[SLOTS], int (&parts)[SLOTS]) const {
        const PartitionSpace& space = shared<PartitionSpace>();
#pragma unroll
        for (int i = 0; i < SLOTS; i++) parts[i] = space.first_parts[bin(own[i])];
        for (int step = 1 << depth >> 1; step; step >>= 1) {
#pragma unroll
            for (int i = 0; i < SLOTS; i++) {
                const int tried = least(parts[i] + step, last);
                if (own[i] >= space.splitters[tried]) parts[i] = tried;
            }
        }
    }
};

// Calls `visit(cursor, row, count, own, parts)` for each tile in this block's share of its row, and
// `leave(cursor)` after the last tile of each group. The cursor is that of the part with this thread's number.
template <typename Visit, typename Leave> DEVICE void for_each_tile(const Sort& p, Visit visit, Leave leave) {
    const i64 row = blockIdx.x / u32(p.blocks_per_row), length = p.length(row), group_leaves = p.fan * p.span;
    const i64 share = share_of(length, p.blocks_per_row, CAPACITY);
    i64 start = blockIdx.x % u32(p.blocks_per_row) * share;
    const i64 stop = least(start + share, length);
    if (start >= stop) return;
    i64 group = 0;
    for (i64 above = p.leaves / group_leaves; above - group > 1;) {
        const i64 middle = (group + above) / 2;
        (p.start(row, middle * group_leaves) <= start ? group : above) = middle;
    }
    for (i64 leaf = group * group_leaves; start < stop; leaf += group_leaves) {
        const i64 piece_stop = least(stop, p.start(row, leaf + group_leaves));
        if (piece_stop <= start) continue;
        const Guide guide(p, row, leaf);
        u64* cursor = p.cursors + row * p.leaves + leaf + threadIdx.x * p.span;
        for (; start < piece_stop; start += CAPACITY) {
            const int count = least(i64(CAPACITY), piece_stop - start);
            Entry own[SLOTS];
            int parts[SLOTS];
            p.hold(row, start, count, own);
            guide.find_parts(own, parts);
            visit(cursor, row, count, own, parts);
        }
        leave(cursor);
        start = piece_stop;
    }
}

KERNEL(count_parts, Sort) {
    PartitionSpace& space = shared<PartitionSpace>();
    auto count_tile = [&](u64*, i64, int count, const Entry(&)[SLOTS], const int (&parts)[SLOTS]) {
#pragma unroll
        for (int i = 0; i < SLOTS; i++)
            if (i * THREADS + threadIdx.x < count) atomicAdd(&space.counts[parts[i]], 1u);
    };
    for_each_tile(p, count_tile, [&](u64* cursor) {
        __syncthreads();
        if (const u64 count = space.counts[threadIdx.x]) atomicAdd(cursor, count);
    });
}

// A block for each group turns its parts' counts into their starts.
KERNEL(place_parts, Sort) {
    __shared__ u64 warp_sums[WARPS];
    const i64 groups = p.leaves / (p.fan * p.span), row = blockIdx.x / groups;
    const i64 first = blockIdx.x % groups * p.fan * p.span, leaf = first + threadIdx.x * p.span;
    const bool active = threadIdx.x < p.fan;
    u64 total;
    const u64 count = active ? p.cursors[row * p.leaves + leaf] : 0;
    const i64 start = p.start(row, first) + block_exclusive_sum(count, warp_sums, total);
    if (!active) return;
    p.cursors[row * p.leaves + leaf] = start;
    if (threadIdx.x) p.bounds[row * (p.leaves + 1) + leaf] = start;
    if (p.span > 1) return;
    const bool needed = start < p.keep && start + i64(count) > p.skip, last = leaf + 1 == p.leaves;
    p.described[row * p.leaves + leaf] = {
        u64(row * p.stride + start),
        needed ? count : 0,
        p.splitter(row, leaf),
        last ? NO_ENTRY : p.splitter(row, leaf + 1) - 1,
        start == 0 || !p.words || !p.continues_run(leaf),
        leaf > 0 && !last,
    };
}

// Entries are grouped by part in shared memory first, so that global writes are runs.
KERNEL(scatter_parts, Sort) {
    PartitionSpace& space = shared<PartitionSpace>();
    auto scatter_tile = [&](u64* cursor, i64 row, int count, const Entry(&own)[SLOTS], int (&parts)[SLOTS]) {
#pragma unroll
        for (int i = 0; i < SLOTS; i++)
            if (i * THREADS + threadIdx.x < count) parts[i] |= atomicAdd(&space.counts[parts[i]], 1u) << 16;
        __syncthreads();
        const u32 size = space.counts[threadIdx.x];
        const i64 reserved = size ? atomicAdd(cursor, u64(size)) : 0;
        u32 total;
        const u32 first = space.counts[threadIdx.x] = block_exclusive_sum(size, space.warp_sums, total);
        __syncthreads();
#pragma unroll
        for (int i = 0; i < SLOTS; i++) {
            if (i * THREADS + threadIdx.x >= count) continue;
            const int slot = space.counts[parts[i] & 0xffff] + (parts[i] >> 16);
            space.staged[slot] = own[i];
            space.staged_parts[slot] = u16(parts[i]);
        }
        // The counts are stale if the items are being written to.
        space.offsets[threadIdx.x] = row * p.stride + least(reserved, p.stride - size) - first;
        __syncthreads();
        space.counts[threadIdx.x] = 0;
#pragma unroll
        for (int i = 0; i < SLOTS; i++) {
            const int slot = i * THREADS + threadIdx.x;
            if (slot < count)
                (p.target + space.offsets[space.staged_parts[slot]] + threadIdx.x)[i * THREADS] = space.staged[slot];
        }
        __syncthreads();
    };
    for_each_tile(p, scatter_tile, [](u64*) {});
}

// Writes the sorted entries in shared memory home, and marks them. A neighbouring leaf may share a word of marks.
template <typename Finish> DEVICE void write_leaf(const Sort& p, bool opens, i64 start, int count, Finish finish) {
    Entry* home = p.target + start;
    const Entry* sorted = shared<SortSpace>().entries;
    const Entry key_bits = NO_ENTRY << p.packing.index_bits;
    const int own = threadIdx.x - start % 32;
    u32 word = 0;
#pragma unroll
    for (int i = 0; i <= SLOTS; i++) {
        const int slot = own + i * THREADS;
        if (slot - lane() >= count) break;
        bool begins = false;
        if (u32(slot) < u32(count)) {
            const Entry entry = sorted[slot];
            begins = i == 0 && slot == 0 ? opens : ((entry ^ sorted[slot - 1]) & key_bits) != 0;
            home[slot] = finish(entry);
        }
        const u32 votes = __ballot_sync(ALL_LANES, begins);
        if (lane() == i) word = votes;
    }
    if (p.words && word) atomicOr(p.words + start / 32 + warp() + lane() * WARPS, word);
}

DEVICE void write_leaf(const Sort& p, bool opens, i64 start, int count) {
    const Order& order = p.packing.order;
    const Entry shift = p.to_items ? order.shift : 0;
    if (p.to_items && order.sign)
        write_leaf(p, opens, start, count, [&](Entry entry) { return order.canonical_item(Key(entry)); });
    else write_leaf(p, opens, start, count, [&](Entry entry) { return entry - shift; });
}

__device__ __noinline__ void sort_oversize_leaf(const Sort& p) {
    Leaf leaf = p.described[blockIdx.x];
    Entry* staged = shared<SortSpace>().entries;
    if (leaf.low != leaf.high) bitonic_sort(p.target + leaf.start, i64(leaf.count));
    for (i64 start = leaf.start, stop = start + leaf.count; start < stop; start += CAPACITY) {
        const int count = least<i64>(stop - start, CAPACITY);
        for (int slot = threadIdx.x; slot < count; slot += THREADS) staged[slot] = p.target[start + slot];
        __syncthreads();
        write_leaf(p, leaf.opens_run, start, count);
        leaf.opens_run = start + count < stop && p.keys_differ(staged[count - 1], p.target[start + count]);
        __syncthreads();
    }
}

KERNEL_OF(ENTRY_BYTES == 8 ? 1536 : 1024, sort_leaves, Sort) {
    const Leaf& leaf = p.described[blockIdx.x];
    if (leaf.count == 0) return;
    if (leaf.low == leaf.high && !p.to_items) {
        if (p.words && leaf.opens_run && threadIdx.x == 0) atomicOr(p.words + leaf.start / 32, 1u << leaf.start % 32);
        return;
    }
    if (leaf.count > CAPACITY) return sort_oversize_leaf(p);
    const int count = leaf.count;
    Entry own[SLOTS];
    hold_entries(p.target + leaf.start, count, own);
    sort_held(shared<SortSpace>(), own, count, count, leaf.bounded ? leaf.low : NO_ENTRY, leaf.bounded ? leaf.high : 0);
    write_leaf(p, leaf.opens_run, leaf.start, count);
}

// For rows that fit one block, and need no marks.
KERNEL_OF(512, sort_few, Sort) {
    Entry* staged = shared<SortSpace>().entries;
    const int count = p.length(blockIdx.x);
    fetch_entries(p, blockIdx.x, count, [](int i) { return i; }, staged);
    sort_staged(count);
    for (int i = threadIdx.x; i < count; i += THREADS) p.target[blockIdx.x * p.stride + i] = staged[i];
}

struct Few {
    Sort sort;   // of one row of items; `target` may take the sorted entries
    u64* total;  // on the host
    // Outputs with room for a group for each item; any may be null.
    Item* values;
    i64 *index, *inverse, *counts, *starts;
};

// All of unique in one launch, for up to CAPACITY items.
KERNEL_OF(512, group_few, Few) {
    __shared__ u32 words[CAPACITY / 32], groups_before[CAPACITY / 32];
    SortSpace& space = shared<SortSpace>();
    const Packing& packing = p.sort.packing;
    const int count = p.sort.stride, word_count = (count + 31) / 32;
    fetch_entries(p.sort, 0, count, [](int i) { return i; }, space.entries);
    sort_staged(count);
    for (int slot = threadIdx.x; slot - lane() < count; slot += THREADS) {
        const bool begins =
            slot < count && (slot == 0 || p.sort.keys_differ(space.entries[slot - 1], space.entries[slot]));
        const u32 votes = __ballot_sync(ALL_LANES, begins);
        if (lane() == 0) words[slot / 32] = votes;
    }
    __syncthreads();
    u32 groups;
    const u32 before =
        block_exclusive_sum<u32>(threadIdx.x < word_count ? __popc(words[threadIdx.x]) : 0, space.warp_sums, groups);
    u16* starts = space.bin_starts;
    if (threadIdx.x < word_count) groups_before[threadIdx.x] = before;
    if (threadIdx.x == 0) *p.total = groups, starts[groups] = count;
    __syncthreads();
#pragma unroll 4
    for (int slot = threadIdx.x; slot < count; slot += THREADS) {
        const Entry entry = space.entries[slot];
        const u32 marks = words[slot / 32] << (31 - lane()), group = groups_before[slot / 32] + __popc(marks) - 1;
        if (p.inverse) p.inverse[packing.position(entry, count)] = group;
        if (p.sort.target) p.sort.target[slot] = entry;
        if (!(marks >> 31)) continue;
        starts[group] = slot;
        if (p.values) p.values[group] = packing.order.canonical_item(packing.key(entry));
        if (p.index) p.index[group] = packing.position(entry, count);
    }
    __syncthreads();
    for (u32 group = threadIdx.x; group <= groups; group += THREADS) {
        if (p.counts && group < groups) p.counts[group] = starts[group + 1] - starts[group];
        if (p.starts) p.starts[group] = starts[group];
    }
}

// For inverting a permutation: entries are (position, group), with the positions' bits from
// `index_bits` up. Leaves then hold exactly CAPACITY positions each, and need no sample or count.
KERNEL(space_leaves, Sort) {
    const i64 leaf = grid_thread();
    if (leaf >= p.leaves) return;
    const u64 start = least(leaf * CAPACITY, p.stride);
    p.target[leaf] = Entry(start) << p.packing.index_bits;
    p.bounds[leaf] = p.cursors[leaf] = start;
}

// Each leaf's groups go to their positions by way of shared memory, so that the writes are contiguous.
KERNEL_OF(1536, place_groups, Sort) {
    Entry* placed = shared<SortSpace>().entries;
    const i64 start = i64(blockIdx.x) * CAPACITY;
    const int count = least<i64>(CAPACITY, p.stride - start), shift = p.packing.index_bits;
    Entry own[SLOTS];
    hold_entries(p.source + start, count, own);
#pragma unroll
    for (int i = 0; i < SLOTS; i++)
        if (i < held_by_thread(count)) placed[u32(own[i] >> shift) % CAPACITY] = own[i] & ((Entry(1) << shift) - 1);
    __syncthreads();
    // The bound matters only if the input changed while it was being sorted.
    for (int slot = threadIdx.x; slot < count; slot += THREADS)
        p.target[start + slot] = least(placed[slot], Entry(p.keep - 1));
}
