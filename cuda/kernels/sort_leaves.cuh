// The last stage of the sample sort: a block sorts each leaf.
#pragma once
#include "sort_gather.cuh"

// A block for each group joins its parts into leaves that nearly fill shared memory. The first tile counts them.
KERNEL(pack_leaves, Sort) {
    __shared__ Offset starts[THREADS + 1];
    __shared__ u16 successors[THREADS], numbers[THREADS];
    __shared__ u32 first_leaf;
    const int fan = p.source_fan, part = threadIdx.x;
    PartRuns runs = runs_of_part(p, blockIdx.x * fan + least(part, fan - 1));
    Offset start = 0;
#pragma unroll 16
    for (u32 tile = 0; tile < runs.stop; tile++) start += p.source_cuts[runs.cut + u64(tile) * (fan + 1)];
    if (part < fan) starts[part] = start;
    if (part == 0) starts[fan] = p.source_group(blockIdx.x).count;
    numbers[part] = THREADS;
    __syncthreads();
    auto last_starting_by = [&](Offset slot) {
        int found = 0;
        for (int step = THREADS; step; step /= 2)
            if (found + step <= fan && starts[found + step] <= slot) found += step;
        return found;
    };
    const int stop = least(fan, greatest(part + 1, last_starting_by(start + CAPACITY)));
    successors[part] = last_starting_by(starts[stop]);  // it passes over empty parts
    __syncthreads();
    if (part == 0) {
        u32 count = 0;
        for (int next = last_starting_by(0); next < fan; next = successors[next]) numbers[next] = count++;
        first_leaf = 1 + atomicAdd(&p.tiles->count, count);
    }
    __syncthreads();
    runs.parts = stop - part;
    if (numbers[part] < THREADS) p.tiles[first_leaf + numbers[part]] = {runs, 0, 1, blockIdx.x * fan + part};
}

DEVICE PartRuns own_runs(const Sort& p) { return p.tiles ? p.tiles[1 + blockIdx.x].runs : runs_of_part(p, blockIdx.x); }

struct Leaf {  // worked out once, not by every thread
    Gathering gathering;
    Entry low, high;
    i64 row_start;
    bool continues_run, bounded;  // the first and the last leaf of a row have only nominal bounds

    // The last three warps, which have the fewest runs to list, share this: each part waits for memory.
    DEVICE void describe(const Sort& p) {
        const Tile* packed = p.tiles + 1 + blockIdx.x;
        const u32 number = p.tiles ? packed->group : blockIdx.x, parts = p.tiles ? packed->runs.parts : 1;
        const u32 row = number / u32(p.parts), first = number % u32(p.parts), stop = first + parts;
        if (!parts) return;
        if (warp() == WARPS - 1) low = p.splitter(row, first), row_start = row * p.stride;
        if (warp() == WARPS - 2) high = stop == p.parts ? NO_ENTRY : p.splitter(row, stop) - 1;
        if (warp() == WARPS - 3) continues_run = p.words && p.continues_run(first), bounded = first && stop < p.parts;
    }
    DEVICE i64 start(const Sort& p) const { return gathering.group - p.source + gathering.before; }
    DEVICE bool opens_run(const Sort& p) const { return start(p) == 0 || !continues_run; }
};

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

DEVICE void copy_leaf(const Sort& p, const PartRuns& runs, i64 start) {
    __shared__ u64 filled;
    if (threadIdx.x == 0) filled = 0;
    __syncthreads();
    for (u32 tile = warp(); tile < runs.stop; tile += WARPS) {
        const Run run(p, runs, tile);
        const i64 slot = __shfl_sync(ALL_LANES, lane() ? 0 : atomicAdd(&filled, u64(run.size)), 0);
        const Entry* source = p.source + runs.start + i64(tile) * CAPACITY + run.from;
        for (u32 i = lane(); i < run.size; i += 32) p.target[start + slot + i] = source[i];
    }
    __syncthreads();
}

// For one that holds only equal entries, or too many.
__device__ __noinline__ void write_unusual_leaf(const Sort& p, const Leaf& leaf) {
    Entry* staged = shared<SortSpace>().entries;
    i64 start = leaf.start(p), stop = start + leaf.gathering.count;
    if (leaf.low == leaf.high) {
        if (p.words) stop = start + 1;  // only the first entry of a marked run is ever read
        for (i64 slot = start + threadIdx.x; slot < stop; slot += THREADS) p.target[slot] = leaf.low;
        __syncthreads();
    } else {
        copy_leaf(p, own_runs(p), start);
        if (stop - leaf.row_start > p.skip) bitonic_sort(p.target + start, stop - start);
    }
    for (bool opens = leaf.opens_run(p); p.words && start < stop; start += CAPACITY) {
        const int count = least<i64>(stop - start, CAPACITY);
        for (int slot = threadIdx.x; slot < count; slot += THREADS) staged[slot] = p.target[start + slot];
        __syncthreads();
        write_leaf(p, opens, start, count);
        opens = start + count < stop && p.keys_differ(staged[count - 1], p.target[start + count]);
        __syncthreads();
    }
}

KERNEL_OF(ENTRY_BYTES == 8 ? 1536 : 1024, sort_leaves, Sort) {
    __shared__ Leaf leaf;
    leaf.gathering.clear();
    __syncthreads();
    if (threadIdx.x >= THREADS - 96 && lane() == 0) leaf.describe(p);
    __syncwarp();
    if (threadIdx.x < p.listers) list_runs(p, own_runs(p), leaf.gathering);
    __syncthreads();
    const Offset in_row = leaf.start(p) - leaf.row_start, size = leaf.gathering.count;
    if (size == 0 || in_row >= Offset(p.keep)) return;
    if (leaf.low == leaf.high || size > CAPACITY) return write_unusual_leaf(p, leaf);
    Entry own[SLOTS];
    hold_runs(leaf.gathering, size, own);
    if (in_row + size <= Offset(p.skip))
        return for_held(size, [&](int i) { p.target[leaf.start(p) + i * THREADS + threadIdx.x] = own[i]; });
    sort_held(shared<SortSpace>(), own, size, size, leaf.bounded ? leaf.low : NO_ENTRY, leaf.bounded ? leaf.high : 0);
    write_leaf(p, leaf.opens_run(p), leaf.start(p), size);
}
