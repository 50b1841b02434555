// Top-k with a block for each row, where k is too large a share of it for a guess to spare much.
// Counting finds a narrow band around the k-th. Unless the result is ORDERED, what ranks before the band
// goes straight there, so k may be of any size.
#include "top_k_band.cuh"
#include "top_k_filter.cuh"

KERNEL(top_k_count, TopK) {
    __shared__ Count written;
    const Row row(p, blockIdx.x);
    if (threadIdx.x == 0) written = 0;
    const Band band = row.k == row.items.length ? Band{NO_ENTRY, NO_ENTRY, 0, 0}
                                                : band_of_kth(row, ORDERED ? CAPACITY - row.k : THREADS);
    const Entry sure = band.before + band.count == Count(row.k) ? NO_ENTRY : band.low;
    hold_count(0);
    for_each_entry(row, [&](Entry entry) {
        if (entry > band.high) return;
        if (ORDERED || entry >= sure) return void(try_to_hold(entry));
        const Count slot = atomicAdd(&written, Count(1));
        if (slot < Count(row.k)) row.write(slot, entry);  // as it is, unless the input changed meanwhile
    });
    const int count = least(held_count(), CAPACITY);
    write_held(row, count, least<Count>(written, row.k));
}
