// Collects a part's runs from the tiles of the level before, into the threads' registers and in any order.
#pragma once
#include "sort_job.cuh"

using Offset = Unsigned<sizeof(Index)>;  // within a row

struct Gathering {
    u32 run_starts[CAPACITY / 32];  // a bit for each slot
    Offset count, before;           // the runs' entries, and those of lower parts in the same tiles
    const Entry* group;

    DEVICE void clear() {
        if (threadIdx.x < CAPACITY / 32) run_starts[threadIdx.x] = 1;
        if (threadIdx.x == 0) count = before = 0;
    }
};

// For each slot that begins a run or a word: how far its entry lies from it. It borrows the entries' space.
DEVICE Offset* run_offsets() { return reinterpret_cast<Offset*>(shared_memory); }

DEVICE PartRuns runs_of_part(const Sort& p, u32 number) {
    const u32 fan = p.source_fan;
    const Group group = p.source_group(number / fan);
    return {group.start, group.first_tile * (fan + 1) + number % fan, 0, group.tiles(), 1, 0, CAPACITY};
}

struct Run {
    u32 from, size;

    DEVICE Run(const Sort& p, const PartRuns& runs, u32 tile) : from(0), size(0) {
        if (tile >= runs.stop) return;
        const u16* cut = p.source_cuts + runs.cut + u64(tile) * u32(p.source_fan + 1);
        from = cut[0], size = cut[runs.parts] - from;
        if (tile + 1 == runs.stop) size = least<u32>(size, runs.taken);
        if (tile == runs.first) from += runs.skipped, size -= runs.skipped;
    }
};

// For the first `p.listers` threads, between barriers, once `gathering` is clear.
DEVICE void list_runs(const Sort& p, const PartRuns& runs, Gathering& gathering) {
    if (threadIdx.x == 0) gathering.group = p.source + runs.start;
#pragma unroll 1
    for (u32 tile = runs.first + threadIdx.x; tile - lane() < runs.stop; tile += p.listers) {
        const Run run(p, runs, tile);
        atomicAdd(&gathering.before, Offset(run.from));
        u32 slot = least<Offset>(atomicAdd(&gathering.count, Offset(run.size)), CAPACITY);
        const u32 stop = least<u32>(slot + run.size, CAPACITY);
        const Offset offset = Offset(tile) * CAPACITY + run.from - slot;
        if (slot < stop) atomicOr(&gathering.run_starts[slot / 32], 1u << slot % 32);
#pragma unroll 1
        for (; slot < stop; slot = (slot | 31) + 1) run_offsets()[slot] = offset;
    }
}

// For listed runs of `count` <= CAPACITY entries.
DEVICE void hold_runs(const Gathering& gathering, int count, Entry (&own)[SLOTS]) {
    const u32 *run_starts = gathering.run_starts + warp(), lanes_so_far = ALL_LANES >> (31 - lane());
    const Offset* offsets = run_offsets() + 32 * warp();
#pragma unroll
    for (int i = 0; i < SLOTS; i++) {
        if (i % 2 == 0 && i * THREADS >= count) return;
        const int slot = i * THREADS + threadIdx.x;
        const Offset offset = offsets[i * THREADS + bit_length(run_starts[i * WARPS] & lanes_so_far) - 1] + slot;
        own[i] = gathering.group[slot < count ? offset : 0];  // a branch would cost more
    }
}
