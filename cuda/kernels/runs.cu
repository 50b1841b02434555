// Runs of equal items, rows or sorted entries: mark where they begin, then expand the marks into
// values, first indices, counts and an inverse. A bitmap of the keys met is expanded the same way.
#include "entries.cuh"
#include "shares.cuh"

enum Source : i64 { ITEMS, SORTED_ENTRIES, BITMAP };

struct Runs {
    Shares shares;  // its spare status word is set if keys descend
    u32* words;
    i64* last_marks;  // of each share, or -1
    const char* source;
    Source kind;
    i64 stride, columns, column_stride;
    Packing packing;
    i64 changes, nans;  // what to mark
    i64 own_bits;       // values are the items themselves, not those that stand for their keys
    // Outputs; any may be null.
    Item* values;
    i64 *index, *inverse, *counts, *starts;
    u64* word_groups;

    DEVICE Item item(i64 at, i64 column = 0) const {
        return *reinterpret_cast<const Item*>(source + at * stride + column * column_stride);
    }
    DEVICE Entry entry(i64 at) const { return reinterpret_cast<const Entry*>(source)[at]; }
};

// Adds one column's marks to a bit for each of the IN_FLIGHT items that this lane sees from `first` on.
template <Source Kind> DEVICE u32 mark_column(const Runs& p, i64 first, i64 column, bool& descended) {
    auto key_at = [&](i64 at) { return Kind == ITEMS ? p.packing.order.key(p.item(at, column)) : p.packing.key(p.entry(at)); };
    Key keys[IN_FLIGHT], carried = key_at(greatest(first - 1, 0ll));
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++) keys[i] = key_at(least(first + 32 * i + lane(), p.shares.length - 1));
    u32 marked = 0;
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++) {
        const Key rotated = __shfl_sync(ALL_LANES, keys[i], lane() + 31);
        const Key previous = lane() ? rotated : carried;
        carried = rotated;
        descended |= keys[i] < previous;
        marked |= u32((p.changes && keys[i] != previous) || (p.nans && keys[i] == Key(p.packing.order.nan))) << i;
    }
    return marked;
}

KERNEL(mark_runs, Runs) {
    const i64 stop = p.shares.stop();
    u64 count = 0;
    i64 last = -1;
    bool descended = false;
    for (i64 first = p.shares.start(); first < stop; first += 32 * IN_FLIGHT) {
        const i64 own_first = first + 32 * lane();  // lanes below IN_FLIGHT keep a word each
        u32 word = 0;
        if (p.kind == BITMAP) {
            if (lane() < IN_FLIGHT && own_first < stop) word = p.words[own_first / 32];
        } else {
            u32 marked = p.changes && first + lane() == 0;
            if (p.kind == SORTED_ENTRIES) marked |= mark_column<SORTED_ENTRIES>(p, first, 0, descended);
            for (i64 column = 0; column < p.columns && __any_sync(ALL_LANES, marked != (1 << IN_FLIGHT) - 1); column++)
                marked |= mark_column<ITEMS>(p, first, column, descended);
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) {
                const u32 votes = __ballot_sync(ALL_LANES, marked >> i & 1 && first + 32 * i + lane() < stop);
                if (lane() == i) word = votes;
            }
            if (lane() < IN_FLIGHT && own_first < stop) p.words[own_first / 32] = word;
        }
        count += __popc(word);
        if (word) last = own_first + bit_length(word) - 1;
    }
    last = i64(~warp_least(~u64(last + 1))) - 1;
    if (lane() == 0) p.last_marks[p.shares.own()] = last;
    if (__any_sync(ALL_LANES, descended) && lane() == 0) p.shares.status[2] = 1;
    p.shares.finish(__shfl_sync(ALL_LANES, warp_inclusive_sum(count), 31));
}

template <Source Kind> DEVICE void expand(const Runs& p) {
    const i64 stop = p.shares.stop(), length = p.shares.length;
    i64 group = p.shares.before[p.shares.own()], previous = -1;
    const bool ends = stop == length && p.shares.start() < stop;
    if (p.counts && (ends || p.shares.before[p.shares.own() + 1] > u64(group)))
        for (i64 share = p.shares.own() - 1; share >= 0 && previous < 0; share--) previous = p.last_marks[share];

    for (i64 first = p.shares.start(); first < stop; first += 32 * IN_FLIGHT) {
        const u32 own_word = lane() < IN_FLIGHT && first + 32 * lane() < stop ? p.words[first / 32 + lane()] : 0;
        if (!p.inverse && !p.word_groups && !__any_sync(ALL_LANES, own_word)) continue;
        u32 words[IN_FLIGHT];
        Entry entries[IN_FLIGHT];
        Item items[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            const i64 at = first + 32 * i + lane();
            words[i] = __shfl_sync(ALL_LANES, own_word, i);
            const bool marked = words[i] >> lane() & 1;
            if (Kind == SORTED_ENTRIES) entries[i] = marked || (p.inverse && at < stop) ? p.entry(at) : 0;
            if (Kind == ITEMS) items[i] = marked && p.values ? p.item(at) : 0;
        }
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            const i64 at = first + 32 * i + lane(), position = Kind == SORTED_ENTRIES ? p.packing.position(entries[i], length) : at;
            const u32 earlier = words[i] & lanes_below();
            const bool marked = words[i] >> lane() & 1;
            const i64 own = group + __popc(earlier);
            if (Kind == BITMAP && p.word_groups && lane() == 0 && at < stop) p.word_groups[at / 32] = group;
            if (p.inverse && at < stop) p.inverse[position] = own - !marked;
            if (marked) {
                const Key key = Kind == SORTED_ENTRIES ? p.packing.key(entries[i])
                                : Kind == ITEMS        ? p.packing.order.key(items[i])
                                                       : (Key(at) << KEY_PADDING) + Key(p.packing.base);
                if (p.values) p.values[own] = Kind == ITEMS && p.own_bits ? items[i] : p.packing.order.canonical_item(key);
                if (p.index) p.index[own] = position;
                if (p.starts) p.starts[own] = at;
                if (p.counts && own) p.counts[own - 1] = earlier ? lane() + 1 - bit_length(earlier) : at - previous;
            }
            if (words[i]) previous = first + 32 * i + bit_length(words[i]) - 1;
            group += __popc(words[i]);
        }
    }
    if (ends && lane() == 0 && p.counts) p.counts[group - 1] = length - previous;
    if (ends && lane() == 0 && p.starts) p.starts[group] = length;
}

KERNEL(expand_runs, Runs) {
    if (p.kind == ITEMS) expand<ITEMS>(p);
    else if (p.kind == SORTED_ENTRIES) expand<SORTED_ENTRIES>(p);
    else expand<BITMAP>(p);
}
