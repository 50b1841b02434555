// Top-k of short rows that lie side by side, for any k. A lane has a row, so that loads and stores are whole
// lines, and the warps share its items, each of which is ranked against all others.
#define INDEX_BITS 8
#include "top_k_rows.cuh"

constexpr int TOGETHER = 4;
constexpr u8 VACANT = 255;

struct TileSpace {  // for rows of up to LONGEST items
    Entry entries[LONGEST][32];
    u8 ranked[LONGEST][32];
};

KERNEL(top_k_tile, TopK) {
    static_assert(LONGEST < VACANT && LONGEST % TOGETHER == 0);
    TileSpace& space = shared<TileSpace>();
    const i64 number = i64(blockIdx.x) * 32 + lane();
    const Row row(p, least(number, p.rows - 1));
    const int length = p.length;
    for (int first = warp() * TOGETHER; first < length; first += WARPS * TOGETHER) {
        Item items[TOGETHER];
#pragma unroll
        for (int i = 0; i < TOGETHER; i++) items[i] = row.items[least<Index>(first + i, row.items.length - 1)];
#pragma unroll
        for (int i = 0; i < TOGETHER; i++) {
            space.entries[first + i][lane()] =
                row.competes(first + i) ? row.entry(p.order.key(items[i]), first + i) : NO_ENTRY;
            space.ranked[first + i][lane()] = VACANT;
        }
    }
    __syncthreads();
    for (int first = warp() * TOGETHER; first < length; first += WARPS * TOGETHER) {
        Entry own[TOGETHER];
        int places[TOGETHER] = {};
#pragma unroll
        for (int i = 0; i < TOGETHER; i++) own[i] = space.entries[first + i][lane()];
#pragma unroll 4
        for (int other = 0; other < length; other++) {
#pragma unroll
            for (int i = 0; i < TOGETHER; i++) places[i] += space.entries[other][lane()] < own[i];
        }
#pragma unroll
        for (int i = 0; i < TOGETHER; i++)
            if (own[i] != NO_ENTRY) space.ranked[places[i]][lane()] = first + i;
    }
    __syncthreads();
    for (int slot = warp(); slot < row.k && number < p.rows; slot += WARPS) {
        const u8 item = space.ranked[slot][lane()];
        row.write(slot, item == VACANT ? NO_ENTRY : space.entries[item][lane()]);
    }
}
