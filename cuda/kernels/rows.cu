// Rows of a matrix, compared item by item: where those of a group first differ, and their ranks.
//
// A sample of the rows is ranked pair by pair. Every row then finds its bucket among those splitters, and is ranked
// within it. Bucket 2i lies below splitter i, and bucket 2i + 1 holds the rows that equal it.
#include "keys.cuh"

constexpr int SHARERS = 4;  // threads that rank one row within its bucket

struct Difference {
    i64 column;
    bool below;
};

struct Rows {
    const char* source;
    i64 rows, columns, stride, column_stride;
    Order order;
    Report report;
    const i64 *index, *inverse;
    i64 samples;
    u32 *ranks, *splitters, *starts, *buckets, *members;

    DEVICE Item item(i64 row, i64 column) const {
        return *reinterpret_cast<const Item*>(source + row * stride + column * column_stride);
    }
    // The first column from `column` to `stop` in which two rows differ, or `stop`.
    template <int Together> DEVICE Difference compare(i64 row, i64 other, i64 column, i64 stop) const {
        for (; column < stop && row != other; column += Together) {
            Item own[Together], others[Together];
#pragma unroll
            for (int i = 0; i < Together; i++)
                own[i] = item(row, least(column + i, stop - 1)), others[i] = item(other, least(column + i, stop - 1));
#pragma unroll
            for (int i = 0; i < Together; i++)
                if (own[i] != others[i] && order.key(own[i]) != order.key(others[i]))
                    return {column + i, order.key(own[i]) < order.key(others[i])};
        }
        return {stop, false};
    }
    DEVICE Difference compare(i64 row, i64 other) const { return compare<4>(row, other, 0, columns); }
    // The bound matters only if the input has changed, so that two draws took one place.
    DEVICE u32 splitter(u32 number) const { return least<u32>(splitters[number], rows - 1); }
};

// The result is the number of columns from the first difference on.
KERNEL(find_difference, Rows) {
    u64* result = p.report.words + 1;
    for (i64 row = grid_thread(); row - lane() < p.rows; row += grid_threads()) {
        const i64 stop = p.columns - *static_cast<volatile u64*>(result), own = least(row, p.rows - 1);
        if (__any_sync(ALL_LANES, stop == 0)) break;
        const i64 column = warp_least<u64>(p.compare<4>(own, p.index[p.inverse[own]], 0, stop).column);
        if (lane() == 0 && column < stop) atomicMax(result, u64(p.columns - column));
    }
    p.report.finish(2);
}

// A block counts the draws below its own. If every row is drawn, that is its rank.
KERNEL(rank_sample, Rows) {
    __shared__ u32 warp_sums[WARPS];
    const Strata strata(p.rows, p.samples);
    const bool whole = p.samples == p.rows;
    const i64 own = strata.position(blockIdx.x);
    u32 lower = 0, total;
    for (u32 draw = threadIdx.x; draw < p.samples; draw += THREADS) {
        const Difference difference = p.compare(strata.position(draw), own);
        lower += difference.below || (!whole && difference.column == p.columns && draw < blockIdx.x);
    }
    block_exclusive_sum(lower, warp_sums, total);
    if (threadIdx.x == 0) whole ? p.ranks[own] = total : p.splitters[total] = own;
    if (threadIdx.x < 3 && !whole) p.starts[2 * blockIdx.x + threadIdx.x] = 0;
}

// Leaves each row's place within its bucket in `ranks`. Equal rows share one.
KERNEL(find_buckets, Rows) {
    __shared__ u32 warp_sums[WARPS];
    const i64 row = grid_thread();
    if (row < p.rows) {
        u32 low = 0, high = p.samples, equal = 0;
        while (low < high) {
            const u32 middle = (low + high) / 2;
            const Difference difference = p.compare(p.splitter(middle), row);
            if (difference.below) low = middle + 1;
            else high = middle, equal = difference.column == p.columns;
        }
        u32* size = p.starts + (p.buckets[row] = 2 * low + equal);
        if (equal && *size == 0) *size = 1;
        p.ranks[row] = equal ? 0 : atomicAdd(size, 1u);
    }
    if (!is_last_block(p.report.words, gridDim.x)) return;
    const int count = 2 * p.samples + 1, each = count / THREADS + 1, first = threadIdx.x * each;
    u32 own = 0, total;
#pragma unroll 8
    for (int bucket = first; bucket < least(first + each, count); bucket++) own += __ldcg(p.starts + bucket);
    u32 start = block_exclusive_sum(own, warp_sums, total);
    for (int bucket = first; bucket < least(first + each, count); bucket++) {
        const u32 size = __ldcg(p.starts + bucket);
        p.starts[bucket] = start, start += size;
    }
    if (threadIdx.x == 0) p.starts[count] = total, *p.report.words = 0;
}

KERNEL(list_buckets, Rows) {
    const i64 row = grid_thread();
    if (row < p.rows) p.members[p.ranks[row] += p.starts[p.buckets[row]]] = row;
}

KERNEL(rank_in_buckets, Rows) {
    const u32 slot = grid_thread() / SHARERS, listed = p.starts[2 * p.samples + 1];
    const u32 row = p.members[least(slot, listed - 1)], bucket = p.buckets[row], start = p.starts[bucket];
    const bool inner = bucket > 0 && bucket < 2 * p.samples, ranked = slot < listed && bucket % 2 == 0;
    // The rows of a bucket share the columns that its two splitters do.
    const i64 shared = ranked && inner ? p.compare(p.splitter(bucket / 2 - 1), p.splitter(bucket / 2)).column : 0;
    const u32 stop = ranked ? p.starts[bucket + 1] : 0;
    u32 lower = 0;
    for (u32 other = start + threadIdx.x % SHARERS; other < stop; other += SHARERS)
        lower += p.compare<2>(p.members[other], row, shared, p.columns).below;
    for (int lanes = 1; lanes < SHARERS; lanes *= 2) lower += shuffle_xor(lower, lanes);
    if (ranked && threadIdx.x % SHARERS == 0) p.ranks[row] = start + lower;
}
