// Top-k for small k, by insertion in registers. One thread takes a row, or a few share it.
#define INDEX_BITS 32  // packing then costs no instruction
#include "top_k_rows.cuh"

[[maybe_unused]] constexpr int RESIDENT_THREADS = HELD * ENTRY_BYTES > 64 ? 512 : 1024;

// A thread's best HELD >= k entries, in order.
struct Best {
    static constexpr int IN_FLIGHT = 8;
    static constexpr int SHORTEST_BY_VECTORS = 64;  // the vectors at the ends of a row are loaded item by item
    Entry entries[HELD];

    DEVICE Best() {
#pragma unroll
        for (int i = 0; i < HELD; i++) entries[i] = NO_ENTRY;
    }
    DEVICE void insert(Entry entry) {
        if (entry >= entries[HELD - 1]) return;
#pragma unroll
        for (int i = HELD - 1; i > 0; i--)
            entries[i] = entry < entries[i - 1] ? entries[i - 1] : least(entry, entries[i]);
        entries[0] = least(entry, entries[0]);
    }
    DEVICE void drop_first() {
#pragma unroll
        for (int i = 0; i < HELD; i++) entries[i] = i + 1 < HELD ? entries[i + 1] : NO_ENTRY;
    }
    // Inserts every `step`-th item from `first` to `stop`.
    DEVICE void scan(const Row& row, Index first, Index stop, int step) {
        Item items[IN_FLIGHT];
        const Index untested = row.p.mask ? 0 : stop - (IN_FLIGHT - 1) * step;
        for (const char* at = row.items.data + first * row.items.stride; first < untested; first += IN_FLIGHT * step) {
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++, at += step * row.items.stride)
                items[i] = *reinterpret_cast<const Item*>(at);
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) insert(row.entry(row.p.order.key(items[i]), first + i * step));
        }
        for (; first < stop; first += IN_FLIGHT * step) {
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) items[i] = row.items[least(first + i * step, stop - 1)];
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) {
                const Index index = first + i * step;
                const Entry entry = row.entry(row.p.order.key(items[i]), index);
                if (index < stop && entry < entries[HELD - 1] && row.competes(index)) insert(entry);
            }
        }
    }
    // For k = 1, in a contiguous row without a mask: inserts the best item of every `step`-th vector.
    DEVICE void scan_vectors(const Row& row, Index first, Index stop, int step) {
        for (; first < stop; first += TILE_VECTORS * step) {
            Vector tile[TILE_VECTORS];
            const int loaded = row.items.load_tile(first, step, stop, tile);
#pragma unroll
            for (int i = 0; i < TILE_VECTORS; i++) {
                Key best = TOP_KEY;
                int at = 0;
#pragma unroll
                for (int j = 0; j < VECTOR_ITEMS; j++) {
                    const Key key = row.p.order.clamp(row.p.order.raw(tile[i].aligned(j)));
                    if (KEY_PADDING) best = least<Key>(best, key | j), at = best % VECTOR_ITEMS;
                    else if (key < best) best = key, at = j;
                }
                if (i < loaded) insert(row.entry(best, greatest<Index>(0, row.items.first_of(first + i * step) + at)));
            }
        }
    }
    // Inserts a part of the row, which `step` threads share.
    DEVICE void scan_part(const Row& row, u32 part, u32 parts, int own, int step) {
        const bool by_vectors =
            HELD == 1 && !row.p.mask && row.items.stride == ITEM_BYTES && row.p.length >= SHORTEST_BY_VECTORS;
        const i64 total = by_vectors ? row.items.vectors() : row.items.length;
        const i64 share = parts == 1 ? total : share_of(total, parts, step);
        const Index first = part * share + own, stop = least(total, (part + 1) * share);
        if (by_vectors) scan_vectors(row, first, stop, step);
        else scan(row, first, stop, step);
    }
    // For a row without a mask.
    template <int Most> DEVICE void scan_few(const Row& row) {
        Item items[Most];
#pragma unroll
        for (int i = 0; i < Most; i++) items[i] = i < row.items.length ? row.items[i] : 0;
#pragma unroll
        for (int i = 0; i < Most && i < row.items.length; i++) insert(row.entry(row.p.order.key(items[i]), i));
    }
    DEVICE void write(const Row& row) const {
#pragma unroll
        for (int i = 0; i < HELD; i++)
            if (i < row.k) row.write(i, entries[i]);
    }
    // Removes the best `k` <= `lanes` entries of each group of that many lanes. Its lane i gets the i-th.
    DEVICE Entry take_best(int k, int lanes = 32) {
        Entry result = NO_ENTRY;
        for (int slot = 0; slot < k; slot++) {
            Entry next = entries[0];
            for (int apart = 1; apart < lanes; apart *= 2) next = least(next, shuffle_xor(next, apart));
            if ((lane() & (lanes - 1)) == slot) result = next;
            if (entries[0] == next) drop_first();
        }
        return result;
    }
    DEVICE void write_best_of_warp(const Row& row) {
        const Entry result = take_best(row.k);
        if (lane() < row.k) row.write(lane(), result);
    }
};

// For very short rows, and for very many rows that lie side by side.
KERNEL_OF(HELD* ENTRY_BYTES <= 8 ? 1536 : RESIDENT_THREADS, top_k_thread, TopK) {
    const auto take_rows = [&](auto scan) {
        for (i64 number = grid_thread(); number < p.rows; number += grid_threads()) {
            const Row row(p, number);
            Best best;
            scan(best, row);
            best.write(row);
        }
    };
    // Finding a row takes most of the time for the shortest, so they get loops from which the tests drop out.
    if (p.length > 4 || p.mask || p.index_bytes != 8)
        take_rows([](Best& best, const Row& row) { best.scan(row, 0, row.items.length, 1); });
    else if (p.length > 2) take_rows([](Best& best, const Row& row) { best.scan_few<4>(row); });
    else if (p.outers == 1) take_rows([](Best& best, const Row& row) { best.scan_few<2>(row); });
    else take_rows([](Best& best, const Row& row) { best.scan_few<2>(row); });
}

// For fewer rows that lie side by side: each lane has one, and the warps share its items. If the rows
// are too few for that too, several blocks each take a segment, and leave its best as candidates.
KERNEL_OF(RESIDENT_THREADS, top_k_warps, TopK) {
    __shared__ Entry offered[WARPS][32];
    const u32 segment = blockIdx.x % u32(p.blocks_per_row);
    const i64 number = i64(blockIdx.x / u32(p.blocks_per_row)) * 32 + lane();
    const Row row(p, least(number, p.rows - 1));
    const i64 share = share_of(p.length, p.blocks_per_row, WARPS);
    Best best;
    best.scan(row, segment * share + warp(), least<i64>(row.items.length, (segment + 1) * share), WARPS);
    for (int slot = 0; slot < p.k; slot++) {
        offered[warp()][lane()] = best.entries[0];
        __syncthreads();
        Entry next = NO_ENTRY;
        for (int other = 0; other < WARPS; other++) next = least(next, offered[other][lane()]);
        if (best.entries[0] == next) best.drop_first();
        if (warp() == slot % WARPS && number < p.rows && slot < row.k) {
            if (p.blocks_per_row > 1) p.candidates[number * p.candidate_slots + segment * p.k + slot] = next;
            else row.write(slot, next);
        }
        __syncthreads();
    }
}

// For many longer rows: a few lanes share the items of each.
KERNEL_OF(RESIDENT_THREADS, top_k_lanes, TopK) {
    const int lanes = 1 << p.lane_bits, own = threadIdx.x & (lanes - 1);
    const i64 number = grid_thread() >> p.lane_bits;
    const Row row(p, least(number, p.rows - 1));
    Best best;
    if (number < p.rows) best.scan_part(row, 0, 1, own, lanes);
    for (int first = 0; first < p.k; first += lanes) {
        const Entry result = best.take_best(least<int>(lanes, p.k - first), lanes);
        if (number < p.rows && first + own < row.k) row.write(first + own, result);
    }
}

// For long rows: a block's threads share a row, or a segment of it whose best are then candidates.
KERNEL_OF(RESIDENT_THREADS, top_k_segment, TopK) {
    __shared__ Entry offered[WARPS][HELD];
    const u32 number = blockIdx.x % u32(p.rows), segment = blockIdx.x / u32(p.rows);  // rows may share cache lines
    const Row row(p, number);
    Best own, best;
    own.scan_part(row, segment, p.blocks_per_row, threadIdx.x, THREADS);
    const Entry of_warp = own.take_best(p.k);
    if (lane() < p.k) offered[warp()][lane()] = of_warp;
    __syncthreads();
    if (warp()) return;
    for (int slot = 0; slot < p.k && lane() < WARPS; slot++) best.insert(offered[lane()][slot]);
    if (p.blocks_per_row == 1) return best.write_best_of_warp(row);
    const Entry result = best.take_best(p.k);
    if (lane() < p.k) p.candidates[number * p.candidate_slots + segment * p.k + lane()] = result;
}

KERNEL_OF(RESIDENT_THREADS, merge_segments, TopK) {
    if (grid_thread() / 32 >= p.rows) return;
    const Entry* candidates = p.candidates + grid_thread() / 32 * p.candidate_slots;
    Best best;
    for (int first = lane(); first < p.candidate_slots; first += 32 * Best::IN_FLIGHT) {
        Entry loaded[Best::IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < Best::IN_FLIGHT; i++)
            loaded[i] = first + 32 * i < p.candidate_slots ? candidates[first + 32 * i] : NO_ENTRY;
#pragma unroll
        for (int i = 0; i < Best::IN_FLIGHT; i++) best.insert(loaded[i]);
    }
    best.write_best_of_warp(Row(p, grid_thread() / 32));
}
