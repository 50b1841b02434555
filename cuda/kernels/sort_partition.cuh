// One level of the sample sort. Each tile is ordered by part where it lies, and the next level gathers
// the parts' runs. That needs no pass to count them first.
#pragma once
#include "sort_gather.cuh"

constexpr int MOST_FAN = THREADS, GUIDE_BINS = 16 * THREADS, MOST_TILES_PER_BLOCK = 6;

struct PartitionSpace {
    Entry staged[CAPACITY];
    Entry splitters[MOST_FAN];                // the least entry of each part
    alignas(16) u16 first_parts[GUIDE_BINS];  // where the search begins for an entry in each bin
    u32 counts[MOST_FAN];
    u32 warp_sums[WARPS];
};

// Finds parts among a group's splitters. Equal-width bins leave only `depth` steps of a binary search.
struct Guide {
    static constexpr u32 SPLIT = 0x8000;  // marks a bin that holds a splitter
    Entry low;
    int shift, depth, last;

    DEVICE u32 bin(Entry entry) const { return least<Entry>((greatest(entry, low) - low) >> shift, GUIDE_BINS - 1); }

    DEVICE void build(const Sort& p, i64 row, i64 first) {
        PartitionSpace& space = shared<PartitionSpace>();
        struct alignas(16) Pairs {
            u32 each[GUIDE_BINS / THREADS / 2];
        }* pairs = reinterpret_cast<Pairs*>(space.first_parts);
        const int part = threadIdx.x;
        last = p.fan - 1;
        const Entry splitter = space.splitters[part] = p.splitter(row, first + least(part, last) * p.span);
        pairs[part] = {};
        space.counts[part] = 0;
        __syncthreads();
        low = space.splitters[1];
        shift = greatest(0, bit_length(Entry(space.splitters[last] - low)) - bit_length(u32(GUIDE_BINS - 1)));
        if (part > 0 && part <= last)
            atomicAdd(reinterpret_cast<u32*>(pairs) + bin(splitter) / 2, 1u << bin(splitter) % 2 * 16);
        __syncthreads();
        Pairs own = pairs[part];
        u32 sizes = 0, total;
        scan_pairs(own.each, space.warp_sums, total, [&](u32 first, u32 second) {
            return sizes |= first | second, (first ? SPLIT : 0) + (second ? SPLIT << 16 : 0);
        });
        pairs[part] = own;
        for (depth = 0; __syncthreads_or(sizes >> depth);) depth++;
    }

    DEVICE void find_parts(const Entry (&own)[SLOTS], u32 (&parts)[SLOTS]) const {
        const PartitionSpace& space = shared<PartitionSpace>();
#pragma unroll
        for (int i = 0; i < SLOTS; i++) parts[i] = space.first_parts[bin(own[i])];
        for (int step = 1 << depth >> 1; step; step >>= 1) {
#pragma unroll
            for (int i = 0; i < SLOTS; i++) {
                const u32 tried = least(parts[i] + step, SPLIT + last);
                if (parts[i] >= SPLIT && own[i] >= space.splitters[tried - SPLIT]) parts[i] = tried;
            }
        }
#pragma unroll
        for (int i = 0; i < SLOTS; i++) parts[i] &= SPLIT - 1;
    }
};

// Writes the held entries to `start` in the order of their parts, and notes where each part begins.
DEVICE void cut_tile(const Sort& p, const Guide& guide, const Entry (&own)[SLOTS], i64 tile, i64 start, int count) {
    PartitionSpace& space = shared<PartitionSpace>();
    u32 parts[SLOTS], total;
    guide.find_parts(own, parts);
    // Lanes that add to one count take turns. So where neighbours are alike, the first lane adds for its like.
    if (count == CAPACITY && !__any_sync(ALL_LANES, parts[0] != __shfl_sync(ALL_LANES, parts[0], 0))) {
#pragma unroll
        for (u32& part : parts) {
            const bool alike = part == __shfl_sync(ALL_LANES, part, 0);
            const u32 lanes = __ballot_sync(ALL_LANES, alike);
            const u32 own_place = alike && lane() ? 0 : atomicAdd(&space.counts[part], alike ? u32(__popc(lanes)) : 1u);
            const u32 place = __shfl_sync(ALL_LANES, own_place, 0) + __popc(lanes & lanes_below());
            part |= (alike ? place : own_place) << 16;
        }
    } else {
#pragma unroll
        for (int i = 0; i < SLOTS; i++)
            if (i * THREADS + threadIdx.x < count) parts[i] |= atomicAdd(&space.counts[parts[i]], 1u) << 16;
    }
    __syncthreads();
    const u32 cut = space.counts[threadIdx.x] = block_exclusive_sum(space.counts[threadIdx.x], space.warp_sums, total);
    u16* cuts = p.cuts + tile * (p.fan + 1);
    if (threadIdx.x < p.fan) cuts[threadIdx.x] = cut;
    if (threadIdx.x == 0) cuts[p.fan] = total;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < SLOTS; i++)
        if (i * THREADS + threadIdx.x < count)
            space.staged[space.counts[parts[i] & 0xffff] + (parts[i] >> 16)] = own[i];
    __syncthreads();
    space.counts[threadIdx.x] = 0;
    Entry* target = p.target + start + threadIdx.x;
#pragma unroll
    for (int i = 0; i < SLOTS; i++)
        if (i * THREADS + threadIdx.x < count) target[i * THREADS] = space.staged[i * THREADS + threadIdx.x];
}

// The first level. Its target may be its source. Also clears the marks.
KERNEL(cut_rows, Sort) {
    for (i64 i = grid_thread(); p.words && 32 * i < p.stride; i += grid_threads()) p.words[i] = 0;
    const i64 row = blockIdx.x / u32(p.blocks_per_row);
    const Group group = p.row_group(row);
    u32 tile = blockIdx.x % u32(p.blocks_per_row);
    if (tile >= group.tiles()) return;
    Guide guide;
    guide.build(p, row, 0);
    for (; tile < group.tiles(); tile += p.blocks_per_row) {
        const i64 start = i64(tile) * CAPACITY;
        const int count = least<i64>(CAPACITY, group.count - start);
        Entry own[SLOTS];
        p.hold(row, start, count, own);
        const u64 ahead = start + p.blocks_per_row * CAPACITY + SLOTS * threadIdx.x;
        if (p.items && ahead < group.count) prefetch(p.items + ahead * p.item_stride);
        __syncthreads();
        cut_tile(p, guide, own, group.first_tile + tile, group.start + start, count);
    }
}

// A block makes one part of the source a group of the next level, and finds the runs that make up its tiles.
KERNEL(plan_tiles, Sort) {
    __shared__ u64 warp_sums[2][WARPS];
    const PartRuns runs = runs_of_part(p, blockIdx.x);
    const u32 each = (runs.stop + THREADS - 1) / THREADS, first = threadIdx.x * each;
    u64 own_count = 0, own_before = 0, count, before;
#pragma unroll 8
    for (u32 tile = first; tile < first + each; tile++) {
        const Run run(p, runs, tile);
        own_count += run.size, own_before += run.from;
    }
    u64 slot = block_exclusive_sum(own_count, warp_sums[0], count);
    block_exclusive_sum(own_before, warp_sums[1], before);
    const Group group{runs.start + before, count, (runs.start + before) / CAPACITY + blockIdx.x};
    if (threadIdx.x == 0) p.groups[blockIdx.x] = group;
    Tile* tiles = p.tiles + group.first_tile;
    // Only threads whose runs hold the end of a tile, or the start of one, need to read them again.
    const u64 own_stop = slot + own_count;
    if (slot % CAPACITY && slot / CAPACITY == own_stop / CAPACITY && own_stop < count) return;
#pragma unroll 8
    for (u32 tile = first; tile < first + each; tile++) {
        const u64 stop = slot + Run(p, runs, tile).size;
        for (u64 start = slot / CAPACITY * CAPACITY; start < stop && slot < stop; start += CAPACITY) {
            Tile& made = tiles[start / CAPACITY];
            const u64 end = least(start + CAPACITY, count);
            if (end <= stop) made.runs.stop = tile + 1, made.runs.taken = end - slot;
            if (start < slot) continue;
            made.runs.start = runs.start, made.runs.cut = runs.cut, made.runs.parts = 1;
            made.runs.first = tile, made.runs.skipped = start - slot;
            made.start = group.start + start, made.count = end - start, made.group = blockIdx.x;
        }
        slot = stop;
    }
}

// A later level.
KERNEL(cut_groups, Sort) {
    __shared__ Gathering gathering;
    __shared__ Tile tiles[MOST_TILES_PER_BLOCK];
    const i64 first = blockIdx.x * p.tiles_per_block;
    const int count = least(p.tiles_per_block, p.tile_count - first);
    if (int(threadIdx.x) < count) tiles[threadIdx.x] = p.tiles[first + threadIdx.x];
    Guide guide;
    u32 group = ~0u;
    for (int number = 0; number < count; number++) {
        gathering.clear();
        __syncthreads();
        const Tile& tile = tiles[number];
        if (tile.count == 0) continue;
        if (tile.group != group) {
            group = tile.group;
            const u32 part = group * u32(p.fan * p.span);
            guide.build(p, part / u32(p.parts), part % u32(p.parts));
        }
        if (threadIdx.x < p.listers) list_runs(p, tile.runs, gathering);
        __syncthreads();
        Entry own[SLOTS] = {};
        hold_runs(gathering, tile.count, own);
        cut_tile(p, guide, own, first + number, tile.start, tile.count);
    }
}
