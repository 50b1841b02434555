// Checks the offsets of ragged rows, places their results, and lists the rows by class of length.
// Class c holds lengths up to 32 * 4^c.
#include "shares.cuh"

constexpr int CLASSES = 24;

struct Segments {
    Shares shares;  // of the rows; word 2 of its report is the first bad offset's position, inverted
    const i64* offsets;
    i64 items, k;
    u64* class_rows;  // (class): the rest of the report in the first kernel, and cursors in the second
    i64* result_offsets;
    i64* listed;
};

// Returns the row's place among those of its class, after one atomic for each class in the warp.
DEVICE u64 join_class(const Segments& p, i64 length) {
    const int length_class = length > 0 ? (bit_length(u64(length - 1) >> 5) + 1) / 2 : -1;
    const u32 alike = __match_any_sync(ALL_LANES, length_class);
    const bool leads = length > 0 && !(alike & lanes_below());
    const u64 first = leads ? atomicAdd(&p.class_rows[length_class], u64(__popc(alike))) : 0;
    return __shfl_sync(ALL_LANES, first, __ffs(alike) - 1) + __popc(alike & lanes_below());
}

KERNEL(measure_rows, Segments) {
    u64 results = 0;
    if (grid_thread() == 0 && u64(p.offsets[0]) > u64(p.items)) atomicMax(&p.shares.report.words[2], ~0ull);
    for (i64 row = p.shares.start() + lane(); row - lane() < p.shares.stop(); row += 32) {
        i64 length = 0;
        if (row < p.shares.stop()) {
            const i64 start = p.offsets[row], stop = p.offsets[row + 1];
            if (stop < start || stop > p.items) atomicMax(&p.shares.report.words[2], ~u64(row + 1));
            else if (start >= 0) length = stop - start;
        }
        join_class(p, length);
        results += least(length, p.k);
    }
    p.shares.finish(results, 3 + CLASSES);
}

KERNEL(list_rows, Segments) {
    i64 results = p.shares.before(p.shares.own());
    if (grid_thread() == 0) p.result_offsets[0] = 0;
    for (i64 row = p.shares.start() + lane(); row - lane() < p.shares.stop(); row += 32) {
        const i64 length = row < p.shares.stop() ? p.offsets[row + 1] - p.offsets[row] : 0;
        const u64 place = join_class(p, length);
        if (length) p.listed[place] = row;
        results += warp_inclusive_sum(least(length, p.k));
        if (row < p.shares.stop()) p.result_offsets[row + 1] = results;
        results = __shfl_sync(ALL_LANES, results, 31);
    }
}
