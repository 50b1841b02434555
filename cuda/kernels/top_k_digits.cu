// Top-k of 8-bit and 16-bit items for large k: a stable counting sort on each byte of the key, the lower first.
// The pass on the lower byte writes whole rows, which the last one takes as its source.
#include "top_k_rows.cuh"

constexpr int HELD = 8, TILE = HELD * THREADS;
constexpr int ABSENT = 256, DIGITS = 257;  // items that do not compete sort last

struct Pass {
    TopK job;
    const int* positions;  // (row, length): the indices that the pass before wrote; may be null
    u32* counts;           // (row, digit, share), and then the total; if null, each block counts its whole row
    i64 share, shift;      // items for each block; where the digit is in a key
    i64 is_last;
};

struct Share {
    u32 number, part;
    Row row;
    int start, stop;

    DEVICE Share(const Pass& p)
        : number(blockIdx.x % u32(p.job.rows)),  // neighbouring rows may share cache lines
          part(blockIdx.x / u32(p.job.rows)),
          row(p.job, number),
          start(part * p.share),
          stop(least(start + p.share, p.job.length)) {}

    DEVICE u32* counts(const Pass& p) const {
        return p.counts + (i64(number) * DIGITS + threadIdx.x) * (p.job.blocks_per_row + 1);
    }
};

// A warp holds a stretch of each tile, so that its lanes meet the items in order.
DEVICE int index_in_tile(int i) { return (warp() * HELD + i) * 32 + lane(); }

// Each of a tile's items, below its digit.
DEVICE void load_digits(const Pass& p, const Row& row, int first, u32 (&tagged)[HELD]) {
    Item items[HELD];
    const bool whole = first + TILE <= row.items.length && !p.job.mask;
    if (whole && row.items.stride == ITEM_BYTES) {
#pragma unroll
        for (int i = 0; i < HELD; i++)
            items[i] = (reinterpret_cast<const Item*>(row.items.data) + first + index_in_tile(0))[32 * i];
    } else {
#pragma unroll
        for (int i = 0; i < HELD; i++) items[i] = row.items[least(first + index_in_tile(i), row.items.length - 1)];
    }
#pragma unroll
    for (int i = 0; i < HELD; i++) tagged[i] = (p.job.order.key(items[i]) >> p.shift & 0xff) << 16 | items[i];
    if (whole) return;
    const Item worst = p.job.order.item(p.job.order.highest);  // which stays last in the next pass
#pragma unroll
    for (int i = 0; i < HELD; i++)
        if (!row.competes(first + index_in_tile(i))) tagged[i] = ABSENT << 16 | worst;
}

// Gives the first DIGITS threads the number of items with their digit, in whole tiles from `start` on.
DEVICE u32 count_digit(const Pass& p, const Row& row, int start, int stop) {
    __shared__ u32 counts[THREADS];
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (int first = start; first < stop; first += TILE) {
        u32 tagged[HELD];
        load_digits(p, row, first, tagged);
#pragma unroll
        for (int i = 0; i < HELD; i++) atomicAdd(&counts[tagged[i] >> 16], 1u);
    }
    __syncthreads();
    return counts[threadIdx.x];
}

KERNEL_OF(1536, count_digits, Pass) {
    const Share share(p);
    const u32 count = count_digit(p, share.row, share.start, share.stop);
    if (threadIdx.x < DIGITS) share.counts(p)[share.part] = count;
}

// A warp turns the counts of one digit into those before each share.
KERNEL(sum_digits, Pass) {
    if (grid_thread() / 32 >= p.job.rows * DIGITS) return;
    const int shares = p.job.blocks_per_row, each = shares / 32 + 1, first = lane() * each;
    u32 *counts = p.counts + grid_thread() / 32 * (shares + 1), sum = 0;
#pragma unroll 8
    for (int i = first; i < least(first + each, shares); i++) sum += counts[i];
    u32 before = warp_inclusive_sum(sum) - sum;
    for (int i = first; i < least(first + each, shares + 1); i++) {
        const u32 count = i < shares ? counts[i] : 0;
        counts[i] = before, before += count;
    }
}

// How many of the warp's items so far have this digit. `met` has a count for each.
DEVICE u32 rank_in_warp(u32 digit, u16* met) {
    u32 alike = ALL_LANES;
#pragma unroll
    for (u32 bit = 1; bit <= ABSENT; bit *= 2) {  // __match_any_sync takes longer on many distinct values
        const u32 votes = __ballot_sync(ALL_LANES, digit & bit);
        alike &= digit & bit ? votes : ~votes;
    }
    const u32 rank = met[digit] + __popc(alike & lanes_below());
    __syncwarp();
    if (alike >> lane() == 1) met[digit] = rank + 1;
    __syncwarp();
    return rank;
}

// Each tile is put in order in shared memory, so that a digit's items are written together.
KERNEL(place_digits, Pass) {
    static_assert(THREADS >= DIGITS && ITEM_BYTES <= 2);
    __shared__ u16 met[WARPS][DIGITS + 1];
    __shared__ u32 staged[TILE], warp_sums[WARPS];
    __shared__ int staged_indices[TILE], offsets[DIGITS];
    const Share share(p);
    const Row& row = share.row;
    const bool has_digit = threadIdx.x < DIGITS;
    u32 before = 0, in_row = 0, total;
    if (!p.counts) {
        before = count_digit(p, row, 0, share.start);
        in_row = before + count_digit(p, row, share.start, row.items.length);
    } else if (has_digit) {
        before = share.counts(p)[share.part], in_row = share.counts(p)[p.job.blocks_per_row];
    }
    u32 next = before + block_exclusive_sum(in_row, warp_sums, total);
    const int* positions = p.positions + (row.outer * p.job.inner + row.inner) * p.job.length;

    for (int first = share.start; first < share.stop; first += TILE) {
        u32 tagged[HELD], ranks[HELD], in_tile = 0;
        const int own = first + HELD * threadIdx.x;
        if (p.positions && own < share.stop) prefetch(positions + own);
        if (own + TILE < share.stop) prefetch(row.items.data + (own + TILE) * row.items.stride);
        load_digits(p, row, first, tagged);
        for (int pair = lane(); 2 * pair < DIGITS; pair += 32) reinterpret_cast<u32*>(met[warp()])[pair] = 0;
        __syncwarp();
#pragma unroll
        for (int i = 0; i < HELD; i++) ranks[i] = rank_in_warp(tagged[i] >> 16, met[warp()]);
        __syncthreads();
        for (int other = 0; has_digit && other < WARPS; other++) in_tile += met[other][threadIdx.x];
        u32 slot = block_exclusive_sum(in_tile, warp_sums, total);
        if (has_digit) {
            offsets[threadIdx.x] = next - slot, next += in_tile;
            for (int other = 0; other < WARPS; other++) {
                const u32 count = met[other][threadIdx.x];
                met[other][threadIdx.x] = slot, slot += count;
            }
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < HELD; i++) {
            const int index = first + index_in_tile(i), digit = tagged[i] >> 16, at = met[warp()][digit] + ranks[i];
            staged[at] = tagged[i];
            staged_indices[at] = digit == ABSENT ? -1 : p.positions ? positions[index] : index;
        }
        __syncthreads();
#pragma unroll
        for (int at = threadIdx.x; at < TILE; at += THREADS) {
            const int place = offsets[staged[at] >> 16] + at, index = staged_indices[at];
            if (place < row.k) row.put(place, index < 0 && p.is_last ? p.job.order.filler_item() : staged[at], index);
        }
    }
}
