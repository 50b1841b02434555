// One level of the sample sort: count the parts, place them, and move the entries there.
#pragma once
#include "sort_job.cuh"

constexpr int MOST_FAN = THREADS, GUIDE_BINS = 4 * THREADS;

struct PartitionSpace {
    Entry staged[CAPACITY];
    Entry splitters[MOST_FAN];                // the least entry of each part
    alignas(16) u32 first_parts[GUIDE_BINS];  // where the search begins for an entry in each bin
    i64 offsets[MOST_FAN];
    u32 counts[MOST_FAN];
    u32 warp_sums[WARPS];
    u16 staged_parts[CAPACITY];
};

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
