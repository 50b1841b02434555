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
    for (int slot = lane(); slot < greatest(count, k); slot += 32) {
        const Entry entry = slot < count ? survivors[slot] : NO_ENTRY;
        const int place = slot < count ? place_among(survivors, count, entry) : slot;
        if (place < k) row.write(place, entry);
    }
}
