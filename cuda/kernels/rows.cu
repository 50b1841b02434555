// Rows of a matrix, compared item by item: where those of a group first differ, and their ranks.
//
// A sample of the rows is ranked pair by pair. Every row then finds its bucket among those splitters, and a block
// sorts each bucket. Bucket 2i lies below splitter i, and bucket 2i + 1 holds the rows that equal it.
#include "keys.cuh"

constexpr int IN_FLIGHT = 4;
constexpr int MOST_STAGED = 4096, STAGED_KEYS = (28 << 10) / sizeof(Key);  // of a bucket, in shared memory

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
    // The first column from `column` on in which two rows differ. If none does before `stop`, that is returned.
    DEVICE Difference compare(i64 row, i64 other, i64 column, i64 stop) const {
        for (; column < stop && row != other; column += IN_FLIGHT) {
            Item own[IN_FLIGHT], others[IN_FLIGHT];
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++)
                if (column + i < stop) own[i] = item(row, column + i), others[i] = item(other, column + i);
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++)
                if (column + i < stop && own[i] != others[i] && order.key(own[i]) != order.key(others[i]))
                    return {column + i, order.key(own[i]) < order.key(others[i])};
        }
        return {stop, false};
    }
    DEVICE Difference compare(i64 row, i64 other, int column = 0) const { return compare(row, other, column, columns); }
    // The bound matters only if the input has changed, so that two draws took one place.
    DEVICE u32 splitter(u32 number) const { return least<u32>(splitters[number], rows - 1); }
};

// The result is the number of columns from the first difference on.
KERNEL(find_difference, Rows) {
    u64* result = p.report.words + 1;
    for (i64 row = grid_thread(); row - lane() < p.rows; row += grid_threads()) {
        const i64 stop = p.columns - *static_cast<volatile u64*>(result), own = least(row, p.rows - 1);
        if (__any_sync(ALL_LANES, stop == 0)) break;
        const i64 column = warp_least<u64>(p.compare(own, p.index[p.inverse[own]], 0, stop).column);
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

// Scattered loads are slow, so the columns that are compared first wait in shared memory.
KERNEL(rank_in_buckets, Rows) {
    __shared__ u32 slots[MOST_STAGED];
    __shared__ Key keys[STAGED_KEYS];  // (column, slot)
    const u32 number = blockIdx.x, start = p.starts[2 * number], size = p.starts[2 * number + 1] - start;
    if (size < 2) return;
    // The rows of a bucket share the columns that its two splitters do.
    const int shared = number && number < p.samples ? p.compare(p.splitter(number - 1), p.splitter(number)).column : 0;
    const bool staged = size <= MOST_STAGED;  // else the rows' own numbers are sorted where they lie
    const int columns = staged ? least<int>(p.columns - shared, STAGED_KEYS / size) : 0;
    u32 *members = p.members + start, *sorted = staged ? slots : members;
    for (u32 slot = threadIdx.x; staged && slot < size; slot += THREADS) slots[slot] = slot;
#pragma unroll 4
    for (u32 i = threadIdx.x; i < size * columns; i += THREADS)
        keys[i % columns * size + i / columns] = p.order.key(p.item(members[i / columns], shared + i % columns));
    __syncthreads();
    const auto row = [&](u32 entry) { return staged ? members[entry] : entry; };
    const auto below = [&](u32 entry, u32 other) {
        for (const Key* column = keys; column < keys + size * columns; column += size)
            if (column[entry] != column[other]) return column[entry] < column[other];
        return shared + columns < p.columns && p.compare(row(entry), row(other), shared + columns).below;
    };
    bitonic_sort_by(sorted, size, below);
    for (u32 slot = threadIdx.x; slot < size; slot += THREADS) {
        u32 first = 0, above = slot;  // of the rows that equal this one; most have none before them
        for (u32 middle = slot - 1; first < above; middle = (first + above) / 2) {
            if (below(sorted[middle], sorted[slot])) first = middle + 1;
            else above = middle;
        }
        p.ranks[row(sorted[slot])] = start + first;
    }
}
