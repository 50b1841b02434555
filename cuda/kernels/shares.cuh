// A scan across the grid, in two kernels. Each warp takes one contiguous share of the items; the
// first kernel sums each share, and the second starts from the sum of the shares before its own.
#pragma once
#include "common.cuh"

constexpr int IN_FLIGHT = 8;  // rows of 32 items that a warp loads at once

struct Shares {
    Report report;     // word 1 gets the total; further ones are the kernel's own
    u64* before;       // one more than there are warps in the grid
    i64 length, size;  // the size is a multiple of 32 * IN_FLIGHT

    DEVICE i64 own() const { return grid_thread() / 32; }
    DEVICE i64 count() const { return grid_threads() / 32; }
    DEVICE i64 start() const { return least(own() * size, length); }
    DEVICE i64 stop() const { return least(start() + size, length); }

    // Every thread calls this at the end of the first kernel, lane 0 with its share's sum.
    DEVICE void finish(u64 sum, int report_words) const {
        __shared__ u64 warp_sums[WARPS];
        if (lane() == 0) before[own()] = sum;
        if (!report.is_complete()) return;
        const int each = (count() + THREADS - 1) / THREADS, first = threadIdx.x * each;
        const int last = least<int>(first + each, count());
        u64 own_sum = 0, total;
        for (int share = first; share < last; share++) own_sum += before[share];
        u64 running = block_exclusive_sum(own_sum, warp_sums, total);
        for (int share = first; share < last; share++) {
            const u64 next = running + before[share];
            before[share] = running, running = next;
        }
        if (threadIdx.x == 0) before[count()] = report.words[1] = total;
        report.send(report_words);
    }
};
