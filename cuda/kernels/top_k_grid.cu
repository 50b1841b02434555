// Top-k with many blocks for each row: guess a limit, and filter the row into global candidates.
// If the result may come in any order (SPLITS), a second guess lets most of it go straight there.
// If too few or too many passed, one block replaces them, after it has found the exact limit by counting.
#include "top_k_band.cuh"
#include "top_k_filter.cuh"

// Draws are of single items anywhere in the row, so the guess is equally good for every input.
// Each thread keeps MINIMA of them.
KERNEL(guess_limit, TopK) {
    const Row row(p, blockIdx.x);
    Entry own[SLOTS] = {};
#pragma unroll
    for (int i = 0; i < MINIMA; i++) own[i] = NO_ENTRY;
    for (int first = 0; first < p.sample_rounds; first += SLOTS) {
        Index drawn[SLOTS];
        Item items[SLOTS];
#pragma unroll
        for (int i = 0; i < SLOTS; i++) {
            drawn[i] = random_below(grid_thread() << 16 | least(first + i, int(p.sample_rounds) - 1), row.items.length);
            items[i] = row.items[drawn[i]];
        }
#pragma unroll
        for (int i = 0; i < SLOTS; i++)
            if (row.competes(drawn[i]))
                own[i % MINIMA] = least(own[i % MINIMA], row.entry(p.order.key(items[i]), drawn[i]));
    }
    SortSpace& space = shared<SortSpace>();
    if (p.sample_rounds) sort_held(space, own, MINIMA * THREADS, greatest(p.sample_rank, p.sure_rank));
    if (threadIdx.x) return;
    p.states[blockIdx.x] = RowState{p.sample_rank ? space.entries[p.sample_rank - 1] : NO_ENTRY,
                                    p.sure_rank ? space.entries[p.sure_rank - 1] : 0, 0, 0};
    p.candidate_counts[blockIdx.x] = 0;
}

// A limit that exactly k entries of the row pass, or NO_ENTRY if it has fewer.
__device__ __noinline__ Entry exact_limit(const TopK& p, i64 number) { return band_of_kth(Row(p, number), 0).high; }

// Writes the sure ones of the held entries to the result, and the others to the candidates.
DEVICE void flush_in_two(const TopK& p, i64 number, int count) {
    __shared__ u64 firsts[2];
    SortSpace& space = shared<SortSpace>();
    const Row row(p, number);
    const Entry sure = Entry(p.states[number].sure);
    const int each = (count + THREADS - 1) / THREADS, first = warp() * 32 * each,
              stop = least(count, first + 32 * each);
    u32 tally = 0, total;
    for (int slot = first + lane(); slot < stop; slot += 32) tally += space.entries[slot] < sure;
    const u32 before = __shfl_sync(ALL_LANES, block_exclusive_sum(tally, space.warp_sums, total), 0);
    if (threadIdx.x == 0) firsts[0] = atomicAdd(&p.states[number].written, u64(total));
    if (threadIdx.x == 32) firsts[1] = atomicAdd(&p.candidate_counts[number], u64(count - total));
    __syncthreads();
    Index written = firsts[0] + before, listed = firsts[1] + first - before;
    for (int slot = first + lane(); slot - lane() < stop; slot += 32) {
        const Entry entry = slot < stop ? space.entries[slot] : NO_ENTRY;
        const u32 sure_lanes = __ballot_sync(ALL_LANES, entry < sure), below = __popc(sure_lanes & lanes_below());
        const Index place = entry < sure ? written + below : listed + lane() - below;
        if (entry < sure && place < row.k) row.write(place, entry);
        if (entry >= sure && slot < stop && place < p.candidate_slots)
            p.candidates[number * p.candidate_slots + place] = entry;
        written += __popc(sure_lanes), listed += 32 - __popc(sure_lanes);
    }
}

DEVICE void flush_candidates(const TopK& p, i64 number, int count) {
    if (SPLITS) return flush_in_two(p, number, count), hold_count(0);
    __shared__ u64 first;
    if (threadIdx.x == 0) first = count ? atomicAdd(&p.candidate_counts[number], u64(count)) : 0;
    __syncthreads();
    for (int slot = threadIdx.x; slot < count && first + slot < u64(p.candidate_slots); slot += THREADS)
        p.candidates[number * p.candidate_slots + first + slot] = shared<SortSpace>().entries[slot];
    hold_count(0);
}

// Neighbouring blocks take neighbouring rows, which may share cache lines.
KERNEL(filter_candidates, TopK) {
    const i64 number = blockIdx.x % u32(p.rows), part = blockIdx.x / u32(p.rows);
    const Row row(p, number);
    const i64 vectors = row.items.vectors(), tile = MINIMA > 1 ? 32 : TILE_VECTORS * THREADS;
    const i64 share = share_of(vectors, p.blocks_per_row, tile);  // where many pass, less than a tile is enough
    Index start = least(vectors, part * share), stop = least(vectors, start + share);
    Entry limit = Entry(p.states[number].limit);
    hold_count(0);
    for (bool repairing = false;; repairing = true) {
        const int count = filter_vectors(row, start, stop, limit, [&] { flush_candidates(p, number, CAPACITY); });
        flush_candidates(p, number, count);
        if (repairing) break;
        if (!is_last_block(&p.states[number].arrivals, p.blocks_per_row)) return;
        const i64 passed = *static_cast<volatile u64*>(&p.candidate_counts[number]);
        const i64 lacking = row.k - (SPLITS ? *static_cast<volatile u64*>(&p.states[number].written) : 0);
        if (passed <= p.candidate_slots && lacking >= 0 && (passed >= lacking || limit == NO_ENTRY)) return;
        limit = exact_limit(p, number), start = 0, stop = vectors;
        // All that pass are now sure, as the candidates may have no room for k.
        if (threadIdx.x == 0) p.states[number] = {limit, NO_ENTRY, 0, 0}, p.candidate_counts[number] = 0;
    }
    // More than k passed only if the input changed meanwhile.
    if (threadIdx.x == 0) atomicMin(&p.candidate_counts[number], u64(p.candidate_slots));
}

// In place of a guess and a pass, where there is neither a limit nor a mask.
KERNEL(list_all_items, TopK) {
    const i64 number = blockIdx.x % u32(p.rows), step = p.blocks_per_row * THREADS;
    const Row row(p, number);
    if (blockIdx.x == number && threadIdx.x == 0) p.candidate_counts[number] = row.items.length;
    for (i64 first = i64(blockIdx.x / u32(p.rows)) * THREADS + threadIdx.x; first < row.items.length;
         first += 4 * step) {
        Item items[4];
#pragma unroll
        for (int i = 0; i < 4; i++) items[i] = row.items[least<i64>(first + i * step, row.items.length - 1)];
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (first + i * step < row.items.length)
                p.candidates[number * p.candidate_slots + first + i * step] =
                    row.entry(p.order.key(items[i]), first + i * step);
    }
}

// For candidates that have been sorted.
KERNEL(write_candidates, TopK) {
    const i64 number = blockIdx.x % u32(p.rows), count = p.candidate_counts[number];
    const Row row(p, number);
    const i64 step = i64(gridDim.x / u32(p.rows)) * THREADS;
    const i64 written = SPLITS ? p.states[number].written : 0;
    for (i64 i = i64(blockIdx.x / u32(p.rows)) * THREADS + threadIdx.x; written + i < row.k; i += step)
        row.write(written + i, i < count ? p.candidates[number * p.candidate_slots + i] : NO_ENTRY);
}
