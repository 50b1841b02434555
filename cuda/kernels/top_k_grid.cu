// Top-k with many blocks for each row: guess a limit, and filter the row into global candidates.
// If the result may come in any order, a second guess lets most of it go straight there.
// If too few or too many passed, one block replaces them through an exact radix select.
#include "top_k_filter.cuh"

// Draws are of single items anywhere in the row, so the guess is equally good for every input.
KERNEL(guess_limit, TopK) {
    const Row row(p, blockIdx.x);
    Entry own[SLOTS];
#pragma unroll
    for (Entry& minimum : own) minimum = NO_ENTRY;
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
            if (row.competes(drawn[i])) own[i] = least(own[i], row.entry(p.order.key(items[i]), drawn[i]));
    }
#pragma unroll
    for (int i = 1; i < SLOTS; i++) own[0] = p.sample_minima == 1 ? least(own[0], own[i]) : own[0];
    SortSpace& space = shared<SortSpace>();
    const int ranks = greatest(p.sample_rank, p.sure_rank);
    if (ranks) sort_held(space, own, p.sample_minima * THREADS, ranks);
    if (threadIdx.x) return;
    p.states[blockIdx.x] = RowState{p.sample_rank ? space.entries[p.sample_rank - 1] : NO_ENTRY,
                                    p.sure_rank ? space.entries[p.sure_rank - 1] : 0, 0, 0};
    p.candidate_counts[blockIdx.x] = 0;
}

// A limit that exactly k entries of the row pass, or NO_ENTRY if it has fewer.
__device__ __noinline__ Entry radix_select(const TopK& p, i64 number) {
    const Row row(p, number);
    constexpr int DIGIT_BITS = 10, DIGITS = 1 << DIGIT_BITS;
    using Count = Unsigned<sizeof(Index)>;  // 64-bit atomics in shared memory are loops
    Count* counts = reinterpret_cast<Count*>(shared<SortSpace>().entries);
    static_assert(DIGITS * sizeof(Count) <= sizeof(SortSpace::entries));
    Entry prefix = 0;
    u64 wanted = row.k;
    for (int unknown = 8 * ITEM_BYTES + p.index_bits; unknown > 0;) {
        const int shift = greatest(0, unknown - DIGIT_BITS);
        const Entry span = NO_ENTRY >> (8 * ENTRY_BYTES - unknown);
        for (int digit = threadIdx.x; digit < DIGITS; digit += THREADS) counts[digit] = 0;
        __syncthreads();
#pragma unroll 4
        for (i64 index = threadIdx.x; index < row.items.length; index += THREADS) {
            const Entry entry = row.entry_at(index);
            if (entry != NO_ENTRY && entry - prefix <= span)
                atomicAdd(&counts[u32((entry - prefix) >> shift)], Count(1));
        }
        __syncthreads();
        int digit = 0;
        while (digit < DIGITS && counts[digit] < wanted) wanted -= counts[digit++];
        const bool whole_bin = digit < DIGITS && counts[digit] == wanted;
        __syncthreads();
        if (digit == DIGITS) return NO_ENTRY;
        prefix += Entry(digit) << shift;
        if (whole_bin) return prefix + ((Entry(1) << shift) - 1);
        unknown = shift;
    }
    return prefix;
}

DEVICE void flush_candidates(const TopK& p, i64 number, int count) {
    __shared__ u64 first;
    if (threadIdx.x == 0) first = count ? atomicAdd(&p.candidate_counts[number], u64(count)) : 0;
    __syncthreads();
    for (int slot = threadIdx.x; slot < count && first + slot < u64(p.candidate_slots); slot += THREADS)
        p.candidates[number * p.candidate_slots + first + slot] = shared<SortSpace>().entries[slot];
    hold_count(0);
}

// Each block calls `pass(row, number, part, parts, sure, limit)` for its part of a row. The last to finish repairs a
// bad guess. Neighbouring blocks take neighbouring rows, which may share cache lines.
template <typename Pass> DEVICE void pass_until_right(const TopK& p, Pass pass) {
    const i64 number = blockIdx.x % u32(p.rows);
    const Row row(p, number);
    RowState& state = p.states[number];
    Entry limit = Entry(state.limit);
    for (bool repairing = false;; repairing = true) {
        // After a repair all are sure, as the candidates may have no room for k.
        const Entry sure = repairing && p.sure_rank ? limit + (limit != NO_ENTRY) : Entry(state.sure);
        pass(row, number, repairing ? 0 : blockIdx.x / u32(p.rows), repairing ? 1 : p.blocks_per_row, sure, limit);
        if (repairing) break;
        if (!is_last_block(&state.arrivals, p.blocks_per_row)) return;
        const i64 passed = *static_cast<volatile u64*>(&p.candidate_counts[number]);
        const i64 lacking = row.k - *static_cast<volatile u64*>(&state.written);
        if (passed <= p.candidate_slots && lacking >= 0 && (passed >= lacking || limit == NO_ENTRY)) return;
        limit = radix_select(p, number);
        if (threadIdx.x == 0) p.candidate_counts[number] = state.written = 0;
    }
    // More than k passed only if the input changed meanwhile.
    if (threadIdx.x == 0) atomicMin(&p.candidate_counts[number], u64(p.candidate_slots));
}

// For a limit that few items pass.
KERNEL(filter_candidates, TopK) {
    pass_until_right(p, [&](const Row& row, i64 number, i64 part, i64 parts, Entry, Entry limit) {
        const i64 vectors = row.items.vectors(), share = share_of(vectors, parts, TILE_VECTORS * THREADS);
        const Index start = least(vectors, part * share), stop = least(vectors, start + share);
        hold_count(0);
        const int count = filter_vectors(row, start, stop, limit, [&] { flush_candidates(p, number, CAPACITY); });
        flush_candidates(p, number, count);
    });
}

// Of the CAPACITY items from `start`.
DEVICE void split_tile(const Row& row, i64 number, Index start, Entry sure, Entry limit) {
    __shared__ u32 warp_sums[WARPS];
    __shared__ u64 firsts[2];
    const TopK& p = row.p;
    const int count = least<Index>(CAPACITY, row.items.length - start), first = warp() * 32 * SLOTS + lane();
    Item items[SLOTS];
    Entry own[SLOTS];
#pragma unroll
    for (int i = 0; i < SLOTS; i++) items[i] = row.items[start + least(first + 32 * i, count - 1)];
    u32 tally = 0, total;  // the candidates, above the sure ones
#pragma unroll
    for (int i = 0; i < SLOTS; i++) {
        own[i] = row.entry(p.order.key(items[i]), start + first + 32 * i);
        if (own[i] > limit || !row.competes(start + first + 32 * i)) own[i] = NO_ENTRY;
        tally += own[i] < sure ? 1 : own[i] != NO_ENTRY ? 1 << 16 : 0;
    }
    const u32 before = __shfl_sync(ALL_LANES, block_exclusive_sum(tally, warp_sums, total), 0);
    if (threadIdx.x < 2)
        firsts[threadIdx.x] = atomicAdd(threadIdx.x ? &p.candidate_counts[number] : &p.states[number].written,
                                        u64(total >> 16 * threadIdx.x & 0xffff));
    __syncthreads();
    Index written = firsts[0] + (before & 0xffff), listed = firsts[1] + (before >> 16);
    Entry* candidates = p.candidates + number * p.candidate_slots;
#pragma unroll
    for (int i = 0; i < SLOTS; i++) {
        const bool is_sure = own[i] < sure, is_candidate = !is_sure && own[i] != NO_ENTRY;
        const u32 sure_lanes = __ballot_sync(ALL_LANES, is_sure), lanes = __ballot_sync(ALL_LANES, is_candidate);
        const Index slot =
            is_sure ? written + __popc(sure_lanes & lanes_below()) : listed + __popc(lanes & lanes_below());
        if (is_sure && slot < row.k) row.write(slot, start + first + 32 * i, items[i]);
        if (is_candidate && slot < p.candidate_slots) candidates[slot] = own[i];
        written += __popc(sure_lanes), listed += __popc(lanes);
    }
}

// For one that many pass.
KERNEL(split_candidates, TopK) {
    pass_until_right(p, [&](const Row& row, i64 number, i64 part, i64 parts, Entry sure, Entry limit) {
        for (i64 start = part * CAPACITY; start < row.items.length; start += parts * CAPACITY)
            split_tile(row, number, start, sure, limit);
    });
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
    const i64 written = p.sure_rank ? p.states[number].written : 0;
    for (i64 i = i64(blockIdx.x / u32(p.rows)) * THREADS + threadIdx.x; written + i < row.k; i += step)
        row.write(written + i, i < count ? p.candidates[number * p.candidate_slots + i] : NO_ENTRY);
}
