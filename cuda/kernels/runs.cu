// Runs of equal items or rows: mark where they begin, then expand the marks into values, first indices,
// counts and an inverse. The marks that the sort leaves, and a bitmap of the keys met, are expanded the same way.
#include "entries.cuh"
#include "shares.cuh"

enum Source : i64 { ITEMS, SORTED_ENTRIES, BITMAP };

struct Runs {
    Shares shares;  // word 2 of its report is set if keys descend, and word 3 if a word has no mark
    u32* words;
    i64* last_marks;  // of each share, or -1
    const char* source;
    Source kind;
    i64 stride, columns, column_stride;
    Packing packing;
    i64 changes, nans, uncommon;  // what to mark; with none, the marks are there and are only counted
    u64 common;                   // the key that `uncommon` passes over, except once in each share
    i64 own_bits;                 // values are the items themselves, not those that stand for their keys
    i64 pair_shift;               // if not zero, `inverse[slot]` gets `position << pair_shift | group` instead
    // Outputs; any may be null.
    Item* values;
    i64 *index, *inverse, *counts;
    Starts starts;
    u64* word_groups;  // each word of a bitmap, below the number of groups before it
    // If not null, an inverse is made of these: one for each mark, and one for all unmarked items.
    const i64* marked_groups;
    i64* common_group;
    i64 groups, unmarked;

    DEVICE Item item(i64 at, i64 column = 0) const {
        return *reinterpret_cast<const Item*>(source + at * stride + column * column_stride);
    }
};

constexpr int TILE = 32 * IN_FLIGHT;

// A warp has no loads in flight while it works on a tile, unless it asks for the one at `first` ahead.
DEVICE void prefetch_tile(const Runs& p, i64 first, i64 stop, i64 stride) {
    if (first + IN_FLIGHT * lane() < stop) prefetch(p.source + (first + IN_FLIGHT * lane()) * stride);
}

// Lane i below IN_FLIGHT gets a bit for each item of the tile's i-th 32 that passes `test(own, previous)`.
template <typename Test> DEVICE u32 vote(const Key (&values)[IN_FLIGHT], Key carried, Test test) {
    u32 word = 0;
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++) {
        const Key rotated = __shfl_sync(ALL_LANES, values[i], lane() + 31);
        const u32 votes = __ballot_sync(ALL_LANES, test(values[i], lane() ? rotated : carried));
        carried = rotated;
        if (lane() == i) word = votes;
    }
    return word;
}

DEVICE u32 mark_column(const Runs& p, i64 first, int count, i64 column, bool& descended) {
    const Order& order = p.packing.order;
    Item items[IN_FLIGHT];
    Key keys[IN_FLIGHT];
    load_strided<32>(p.source + first * p.stride + column * p.column_stride, p.stride, lane(), count, items);
    const Key before = order.key(p.item(greatest(first - 1, 0ll), column));
    order.to_keys(items, keys);
    u32 word = 0;
    if (p.changes)
        word = vote(keys, before, [&](Key own, Key previous) { return descended |= own < previous, own != previous; });
    if (p.nans) word |= vote(keys, before, [&](Key own, Key) { return own == Key(order.nan); });
    if (p.uncommon) word = vote(keys, before, [&](Key own, Key) { return own != Key(p.common); });
    return word;
}

KERNEL(mark_runs, Runs) {
    const i64 stop = p.shares.stop();
    u64 marks = 0;
    i64 last = -1;
    bool descended = false, has_gap = false, lacks_common = p.uncommon;
    const bool marking = p.changes || p.nans || p.uncommon;
    const int step = marking ? TILE : 32 * 32;
    for (i64 first = p.shares.start(); first < stop; first += step) {
        const int count = least<i64>(step, stop - first), own_count = count - 32 * lane();
        const u32 valid = own_count >= 32 ? ALL_LANES : (1u << greatest(own_count, 0)) - 1;
        u32* own_word = p.words + first / 32 + lane();
        u32 word = marking ? p.changes && first + lane() == 0 : valid ? *own_word : 0;
        if (marking) prefetch_tile(p, first + TILE, stop, p.stride);
        for (i64 column = 0; marking && column < p.columns && __any_sync(ALL_LANES, valid & ~word); column++)
            word |= mark_column(p, first, count, column, descended);
        word &= valid;
        if (lacks_common) {
            const u32 unmarked = valid & ~word, lanes = __ballot_sync(ALL_LANES, unmarked);
            if (lane() == __ffs(lanes) - 1) word |= unmarked & -unmarked;
            lacks_common = !lanes;
        }
        if (valid && marking) *own_word = word;
        marks += __popc(word), has_gap |= valid && !word;
        if (word) last = first + 32 * lane() + bit_length(word) - 1;
    }
    last = i64(~warp_least(~u64(last + 1))) - 1;
    if (lane() == 0) p.last_marks[p.shares.own()] = last;
    if (__any_sync(ALL_LANES, descended) && lane() == 0) p.shares.report.words[2] = 1;
    if (__any_sync(ALL_LANES, has_gap) && lane() == 0) p.shares.report.words[3] = 1;
    p.shares.finish(marks, 4);
}

// Writes the groups that begin at `first` plus each of `marks` offsets.
template <Source Kind>
DEVICE void write_groups(const Runs& p, i64 first, const u8* offsets, int marks, i64 group, i64 previous) {
    constexpr int TOGETHER = 4;
    const Order& order = p.packing.order;
    for (int from = lane(); from - lane() < marks; from += 32 * TOGETHER) {
        Entry entries[TOGETHER];
        Item items[TOGETHER];
#pragma unroll
        for (int i = 0; i < TOGETHER; i++) {
            const int offset = offsets[least(from + 32 * i, marks - 1)];
            if (Kind == SORTED_ENTRIES)
                entries[i] = p.values || p.index ? (reinterpret_cast<const Entry*>(p.source) + first)[offset] : 0;
            if (Kind == ITEMS) items[i] = p.values ? p.item(first + offset) : 0;
        }
#pragma unroll
        for (int i = 0; i < TOGETHER; i++) {
            const int mark = from + 32 * i;
            if (mark >= marks) continue;
            const i64 at = first + offsets[mark];
            const Key key = Kind == SORTED_ENTRIES ? p.packing.key(entries[i])
                            : Kind == ITEMS        ? order.key(items[i])
                                                   : (Key(at) << KEY_PADDING) + Key(p.packing.base);
            if (p.values) (p.values + group)[mark] = Kind == ITEMS && p.own_bits ? items[i] : order.canonical_item(key);
            if (p.index) (p.index + group)[mark] = Kind == SORTED_ENTRIES ? p.packing.position(entries[i]) : at;
            if (p.starts.data) p.starts.set(group + mark, at);
            if (p.counts && at) (p.counts + group - 1)[mark] = mark ? offsets[mark] - offsets[mark - 1] : at - previous;
        }
    }
}

// Writes the group of each of a tile's `count` positions, or of each of its words. Lane i has word i.
template <Source Kind> DEVICE void number_tile(const Runs& p, i64 first, int count, u32 own_word, i64 group) {
    Entry entries[IN_FLIGHT];
    if (Kind == SORTED_ENTRIES)
        load_strided<32>(p.source + first * sizeof(Entry), sizeof(Entry), lane(), count, entries);
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++) {
        const u32 word = __shfl_sync(ALL_LANES, own_word, i), so_far = word << (31 - lane());
        const int offset = 32 * i + lane();
        if (Kind == BITMAP && lane() == 0 && offset < count) p.word_groups[first / 32 + i] = u64(group) << 32 | word;
        if (Kind != BITMAP && offset < count) {
            const i64 own = group + (__popc(so_far) - 1);
            const i64 position = Kind == ITEMS ? first + offset : p.packing.position(entries[i]);
            if (Kind == SORTED_ENTRIES && p.pair_shift) p.inverse[first + offset] = position << p.pair_shift | own;
            else if (Kind == ITEMS && p.marked_groups)
                p.inverse[position] = *(so_far >> 31 ? p.marked_groups + own : p.common_group);
            else p.inverse[position] = own;
        }
        group += __popc(word);
    }
}

// Lists the offsets of a tile's marks, and returns how many there are. Each lane takes eight positions.
DEVICE int list_marks(u32 own_word, u8* offsets) {
    static_assert(IN_FLIGHT == 8);
    const u32 bits = __shfl_sync(ALL_LANES, own_word, lane() / 4) >> lane() % 4 * 8 & 0xff;
    const int so_far = warp_inclusive_sum(__popc(bits));
    offsets += so_far - __popc(bits);
#pragma unroll
    for (int bit = 0; bit < 8; bit++)
        if (bits >> bit & 1) *offsets++ = 8 * lane() + bit;
    return __shfl_sync(ALL_LANES, so_far, 31);
}

template <Source Kind> DEVICE void expand(const Runs& p) {
    __shared__ u8 offsets_of_warp[WARPS][TILE];
    u8* offsets = offsets_of_warp[warp()];
    const i64 stop = p.shares.stop(), length = p.shares.length;
    i64 group = p.shares.before(p.shares.own()), previous = -1;
    const bool ends = stop == length && p.shares.start() < stop;
    if (p.counts && group && (ends || p.shares.before(p.shares.own() + 1) > u64(group))) {
        // The last mark so far is in the share before this one or, after a long run, in one that must be sought.
        i64 share = 0, above = p.shares.own();
        for (i64 middle = above - 1; above - share > 1; middle = (share + above) / 2)
            (p.shares.before(middle) < u64(group) ? share : above) = middle;
        previous = p.last_marks[share];
    }

    auto word_at = [&](i64 first) {
        return lane() < IN_FLIGHT && first + 32 * lane() < stop ? p.words[first / 32 + lane()] : 0;
    };
    u32 next_word = word_at(p.shares.start());
    for (i64 first = p.shares.start(); first < stop; first += TILE) {
        const u32 own_word = next_word;
        next_word = word_at(first + TILE);
        if (p.inverse || p.word_groups) number_tile<Kind>(p, first, least<i64>(TILE, stop - first), own_word, group);
        if (!__any_sync(ALL_LANES, own_word)) continue;
        if (Kind == BITMAP && !p.values) {
            group += __shfl_sync(ALL_LANES, warp_inclusive_sum(__popc(own_word)), 31);
            continue;
        }
        const int marks = list_marks(own_word, offsets);
        if (Kind != BITMAP && (p.values || p.index) && 8 * marks >= TILE)
            prefetch_tile(p, first + TILE, stop, Kind == ITEMS ? p.stride : sizeof(Entry));
        __syncwarp();
        write_groups<Kind>(p, first, offsets, marks, group, previous);
        previous = first + offsets[marks - 1];
        group += marks;
        __syncwarp();
    }
    if (ends && lane() == 0 && p.counts) p.counts[group - 1] = length - previous;
    if (ends && lane() == 0 && p.starts.data) p.starts.set(group, length);
}

KERNEL(expand_runs, Runs) {
    if (p.kind == ITEMS) expand<ITEMS>(p);
    else if (p.kind == SORTED_ENTRIES) expand<SORTED_ENTRIES>(p);
    else expand<BITMAP>(p);
}

// Finds the common key among the `groups` values of the marked items, and counts the unmarked ones towards it.
KERNEL(restore_common, Runs) {
    const i64 group = grid_thread();
    if (group >= p.groups || p.packing.order.key(p.values[group]) != Key(p.common)) return;
    *p.common_group = group;
    if (p.counts) p.counts[group] += p.unmarked;
}
