// Top-k of short rows, each in the registers of a warp. A thread holds HELD items.
#define INDEX_BITS 32  // packing then costs no instruction
#include "top_k_rows.cuh"

DEVICE Key warp_sort(Key key) {
#pragma unroll
    for (int half = 1; half < 32; half *= 2) {
#pragma unroll
        for (int distance = half; distance; distance /= 2) {
            const Key other = shuffle_xor(key, distance == half ? 2 * half - 1 : distance);
            key = lane() & distance ? greatest(key, other) : least(key, other);
        }
    }
    return key;
}

// A lane ranks `Together` survivors in each pass over them.
template <int Together> DEVICE void write_ranked(const Row& row, const Entry* survivors, int count) {
    for (int first = lane(); first < greatest<int>(count, row.k); first += 32 * Together) {
        Entry own[Together];
        int places[Together] = {};
#pragma unroll
        for (int i = 0; i < Together; i++) own[i] = first + 32 * i < count ? survivors[first + 32 * i] : NO_ENTRY;
#pragma unroll 2
        for (int other = 0; other < count; other++) {
#pragma unroll
            for (int i = 0; i < Together; i++) places[i] += survivors[other] < own[i];
        }
#pragma unroll
        for (int i = 0; i < Together; i++) {
            const int place = first + 32 * i < count ? places[i] : first + 32 * i;
            if (place < row.k) row.write(place, own[i]);
        }
    }
}

// For rows of up to 32 * HELD items. The k-th least of the lanes' minima is a safe limit.
KERNEL(top_k_warp, TopK) {
    __shared__ Entry survivors_of_warp[WARPS][32 * HELD];
    Entry* survivors = survivors_of_warp[warp()];
    const i64 number = i64(blockIdx.x) * WARPS + warp();
    if (number >= p.rows) return;
    const Row row(p, number);
    const int k = row.k, length = row.items.length;

    Key keys[HELD], minimum = TOP_KEY;
    u32 competing = ALL_LANES;
    if (length == 32 * HELD && row.items.stride == ITEM_BYTES && !p.mask) {
#pragma unroll
        for (int i = 0; i < HELD; i++)
            keys[i] = p.order.key(reinterpret_cast<const Item*>(row.items.data)[32 * i + lane()]);
    } else {
#pragma unroll
        for (int i = 0; i < HELD; i++) keys[i] = p.order.key(row.items[least(32 * i + lane(), length - 1)]);
#pragma unroll
        for (int i = 0; i < HELD; i++)
            if (!row.competes(32 * i + lane())) keys[i] = TOP_KEY, competing ^= 1u << i;
    }
#pragma unroll
    for (int i = 0; i < HELD; i++) minimum = least(minimum, keys[i]);
    const Key limit = k <= 32 ? __shfl_sync(ALL_LANES, warp_sort(minimum), k - 1) : TOP_KEY;

    // Survivors are met in index order, so once there are k, those at the limit lose the tie.
    int count = 0;
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        const bool survives = (keys[i] < limit) | ((keys[i] == limit) & (count < k) & (competing >> i & 1));
        const u32 surviving = __ballot_sync(ALL_LANES, survives);
        Entry* slot = survivors + count + __popc(surviving & lanes_below());
        if (survives) *slot = row.entry(keys[i], 32 * i + lane());
        count += __popc(surviving);
    }
    __syncwarp();
    if (HELD == 1 || count <= 32) write_ranked<1>(row, survivors, count);
    else if (HELD == 2 || count <= 64) write_ranked<2>(row, survivors, count);
    else write_ranked<4>(row, survivors, count);
}
