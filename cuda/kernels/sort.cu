// A sample sort of rows of unsigned entries, whose lengths may be known only on the device.
//
// Splitters from a sorted random sample cut each row into leaves, `fan` ways at each level, and a
// block sorts each leaf. An entry that repeats as a splitter gets a leaf to itself, which needs no
// sorting. A leaf that is too long for shared memory is sorted in place, more slowly.
#include "block_sort.cuh"
#include "entries.cuh"

constexpr int MOST_FAN = THREADS;

struct Sort {
    const Entry* source;
    Entry* target;
    const u64* lengths;  // of each row; null: `stride`
    const Entry* sample;  // (row, leaves * oversampling)
    u64* bounds;          // (row, leaves + 1): where each leaf starts; a level fills every `span`-th
    u64* cursors;         // (row, leaves), for this level; zero at first
    i64 rows, stride, leaves, oversampling;
    i64 fan, span;  // this level cuts groups of `fan * span` leaves into parts of `span`
    i64 blocks_per_row;
    i64 skip, keep;  // only slots `skip` to `keep` need to come out right
    const char* items;  // if not null, the one row is made from these, and `source` is not read
    i64 item_stride;
    Packing packing;

    DEVICE Entry entry_of_item(i64 at) const {
        return packing.entry(*reinterpret_cast<const Item*>(items + at * item_stride), at);
    }
    DEVICE void hold(i64 row, i64 start, int count, Entry (&own)[SLOTS]) const {
        if (!items) return hold_entries(source + row * stride + start, count, own);
#pragma unroll
        for (int i = 0; i < SLOTS; i++) own[i] = entry_of_item(start + least<int>(i * THREADS + threadIdx.x, count - 1));
    }
    DEVICE i64 length(i64 row) const { return lengths ? least(i64(lengths[row]), stride) : stride; }
    DEVICE i64 start(i64 row, i64 leaf) const {
        return leaf == 0 ? 0 : leaf == leaves ? length(row) : bounds[row * (leaves + 1) + leaf];
    }
    // The least entry that belongs in `leaf`.
    DEVICE Entry splitter(i64 row, i64 leaf) const {
        if (leaf == 0) return 0;
        const Entry* at = sample + (row * leaves + leaf) * oversampling;
        return *at + (leaf > 1 && *at == at[-oversampling] && *at != NO_ENTRY);
    }
};

struct PartitionSpace {
    Entry staged[CAPACITY];
    Entry splitters[MOST_FAN];  // as an implicit search tree: the children of i are 2i and 2i + 1
    i64 offsets[MOST_FAN];
    u32 counts[MOST_FAN];
    u32 warp_sums[WARPS];
    u16 staged_parts[CAPACITY];
};

KERNEL(sample_rows, Sort) {
    const i64 samples = p.leaves * p.oversampling;
    for (i64 i = grid_thread(); i < p.rows * samples; i += grid_threads()) {
        const i64 row = i / samples, length = p.length(row);
        const i64 at = random_below(i, length);
        p.target[i] = p.items ? p.entry_of_item(at) : length ? p.source[row * p.stride + at] : 0;
    }
}

// Calls `visit(row, first leaf, start, stop, depth)` for each piece of a group that falls in this
// block's share of its row, with the group's splitters in a tree of that depth.
template <typename Visit> DEVICE void for_each_group(const Sort& p, Visit visit) {
    PartitionSpace& space = shared<PartitionSpace>();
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
    const int depth = bit_length(u32(p.fan - 1));
    for (i64 leaf = group * group_leaves; start < stop; leaf += group_leaves) {
        const i64 piece_stop = least(stop, p.start(row, leaf + group_leaves));
        if (piece_stop <= start) continue;
        const int node = threadIdx.x, level = bit_length(u32(node)) - 1;
        if (node > 0 && level < depth) {
            const int part = (2 * (node - (1 << level)) + 1) << (depth - 1 - level);
            space.splitters[node] = part < p.fan ? p.splitter(row, leaf + part * p.span) : NO_ENTRY;
        }
        space.counts[threadIdx.x] = 0;
        __syncthreads();
        visit(row, leaf, start, piece_stop, depth);
        start = piece_stop;
    }
}

DEVICE void find_parts(const Sort& p, const Entry (&own)[SLOTS], int depth, int (&parts)[SLOTS]) {
    const PartitionSpace& space = shared<PartitionSpace>();
#pragma unroll
    for (int i = 0; i < SLOTS; i++) parts[i] = 1;
    for (int level = 0; level < depth; level++) {
#pragma unroll
        for (int i = 0; i < SLOTS; i++) parts[i] = 2 * parts[i] + (own[i] >= space.splitters[parts[i]]);
    }
#pragma unroll
    for (int i = 0; i < SLOTS; i++) parts[i] = least(parts[i] - (1 << depth), int(p.fan) - 1);
}

KERNEL(count_parts, Sort) {
    PartitionSpace& space = shared<PartitionSpace>();
    for_each_group(p, [&](i64 row, i64 leaf, i64 start, i64 stop, int depth) {
        for (; start < stop; start += CAPACITY) {
            const int count = least(i64(CAPACITY), stop - start);
            Entry own[SLOTS];
            int parts[SLOTS];
            p.hold(row, start, count, own);
            find_parts(p, own, depth, parts);
#pragma unroll
            for (int i = 0; i < SLOTS; i++)
                if (i * THREADS + threadIdx.x < count) atomicAdd(&space.counts[parts[i]], 1u);
        }
        __syncthreads();
        if (const u64 count = space.counts[threadIdx.x])
            atomicAdd(&p.cursors[row * p.leaves + leaf + threadIdx.x * p.span], count);
    });
}

// A block for each group turns its parts' counts into their starts.
KERNEL(place_parts, Sort) {
    __shared__ u64 warp_sums[WARPS];
    const i64 groups = p.leaves / (p.fan * p.span), row = blockIdx.x / groups;
    const i64 first = blockIdx.x % groups * p.fan * p.span, leaf = first + threadIdx.x * p.span;
    const bool active = threadIdx.x < p.fan;
    u64 total;
    const u64 start = p.start(row, first) +
                      block_exclusive_sum(active ? p.cursors[row * p.leaves + leaf] : 0, warp_sums, total);
    if (!active) return;
    p.cursors[row * p.leaves + leaf] = start;
    if (threadIdx.x) p.bounds[row * (p.leaves + 1) + leaf] = start;
}

// Entries are grouped by part in shared memory first, so that global writes are runs.
KERNEL(scatter_parts, Sort) {
    PartitionSpace& space = shared<PartitionSpace>();
    for_each_group(p, [&](i64 row, i64 leaf, i64 start, i64 stop, int depth) {
        for (; start < stop; start += CAPACITY) {
            const int count = least(i64(CAPACITY), stop - start);
            Entry own[SLOTS];
            int parts[SLOTS];
            p.hold(row, start, count, own);
            find_parts(p, own, depth, parts);
#pragma unroll
            for (int i = 0; i < SLOTS; i++)
                if (i * THREADS + threadIdx.x < count) parts[i] |= atomicAdd(&space.counts[parts[i]], 1u) << 16;
            __syncthreads();
            const u32 size = space.counts[threadIdx.x];
            const u64 reserved = size ? atomicAdd(&p.cursors[row * p.leaves + leaf + threadIdx.x * p.span], u64(size)) : 0;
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
            space.offsets[threadIdx.x] = row * p.stride + reserved - first;
            __syncthreads();
            space.counts[threadIdx.x] = 0;
#pragma unroll
            for (int i = 0; i < SLOTS; i++) {
                const int slot = i * THREADS + threadIdx.x;
                if (slot >= count) break;
                // The counts are stale if the items are being written to.
                p.target[least(space.offsets[space.staged_parts[slot]] + slot, p.rows * p.stride - 1)] = space.staged[slot];
            }
            __syncthreads();
        }
    });
}

// In place, unless the only leaf is made from items.
KERNEL(sort_leaves, Sort) {
    SortSpace& space = shared<SortSpace>();
    const i64 row = blockIdx.x / u32(p.leaves), leaf = blockIdx.x % u32(p.leaves);
    const i64 start = p.start(row, leaf), count = p.start(row, leaf + 1) - start;
    if (count == 0 || start >= p.keep || start + count <= p.skip) return;
    Entry* entries = p.target + row * p.stride + start;
    const bool first = leaf == 0, last = leaf + 1 == p.leaves;
    const Entry low = p.splitter(row, leaf), high = last ? NO_ENTRY : p.splitter(row, leaf + 1) - 1;
    if (low == high) return;
    if (count > CAPACITY) return bitonic_sort(entries, count);
    Entry own[SLOTS];
    p.hold(row, start, count, own);
    sort_held<false>(space, own, count, count, first || last ? NO_ENTRY : low, first || last ? 0 : high);
    for (int slot = threadIdx.x; slot < count; slot += THREADS) entries[slot] = space.entries[slot];
}
