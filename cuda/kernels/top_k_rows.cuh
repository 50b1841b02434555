// Rows of a top-k call. Selection is on entries, (key, index) packed into one unsigned integer:
// no two are equal, so ties go to the lower index whatever the order in which threads meet them.
#pragma once
#include "block_sort.cuh"
#include "keys.cuh"

#ifndef INDEX_BITS
#define INDEX_BITS p.index_bits  // as few as will do, which the sort's bins rely on
#endif

struct Strides {  // in bytes
    i64 outer, along, inner;
};

struct RowState {      // of a row that several blocks share
    u128 limit, sure;  // entries below the latter are written as they are met
    u64 arrivals, written;
};

struct TopK {
    const char *source, *mask;  // the mask may be null
    char *values, *indices;
    const i64 *listed, *offsets, *result_offsets;  // only if the rows are RAGGED
    Entry* candidates;                             // (row, candidate_slots)
    u64* candidate_counts;
    RowState* states;
    Strides source_strides, mask_strides, value_strides, index_strides;
    i64 rows, inner, length, k;  // for ragged rows, the most that any has
    i64 outers;
    Divider band, band_rows;  // rows are numbered through all outer ones, a band of inner ones at a time
    i64 index_bits, index_bytes;
    Order order;
    // The limit is the `sample_rank`-th least of the threads' minima over `sample_rounds` draws each.
    // No rounds: over the whole row. Rank zero: no limit.
    i64 sample_rounds, sample_rank;
    i64 sure_rank;  // the same for the grid's `sure`
    i64 blocks_per_row, candidate_slots;
    i64 lane_bits;  // a power of two of lanes share a row
};

struct RowPlace {
    i64 outer, inner;
};

DEVICE RowPlace place_of(const TopK& p, i64 row) {
    if (RAGGED || p.outers == 1) return {0, row};
    u64 bands = row, outer = p.band_rows.take_digit(bands);
    const u64 first = bands * p.band.radix, width = p.inner - first;
    if (width < p.band.radix) return {i64(outer / width), i64(first + outer % width)};
    const u64 inner = first + p.band.take_digit(outer);
    return {i64(outer), i64(inner)};
}

struct Row {
    const TopK& p;
    i64 outer, inner, result_inner;  // a ragged row's offsets take the place of its inner number
    Index k;
    Items items;

    DEVICE Row(const TopK& p, i64 row) : Row(p, row, place_of(p, row)) {}
    DEVICE Row(const TopK& p, i64 row, RowPlace place)
        : p(p),
          outer(place.outer),
          inner(RAGGED ? p.offsets[p.listed[row]] : place.inner),
          result_inner(RAGGED ? p.result_offsets[p.listed[row]] : inner),
          k(RAGGED ? p.result_offsets[p.listed[row] + 1] - result_inner : p.k),
          items(p.source + offset(p.source_strides, inner), p.source_strides.along,
                RAGGED ? p.offsets[p.listed[row] + 1] - inner : p.length) {}

    DEVICE i64 offset(const Strides& strides, i64 number) const {
        return outer * strides.outer + number * strides.inner;
    }

    DEVICE bool competes(Index index) const {
        return items.has(index) && (!p.mask || p.mask[offset(p.mask_strides, inner) + index * p.mask_strides.along]);
    }
    DEVICE Entry entry(Key key, Index index) const { return Entry(key >> KEY_PADDING) << INDEX_BITS | u64(index); }
    DEVICE Entry entry_at(Index index) const {
        return competes(index) ? entry(p.order.key(items[index]), index) : NO_ENTRY;
    }
    DEVICE Key key_of(Entry entry) const { return Key(entry >> INDEX_BITS) << KEY_PADDING; }
    DEVICE Index index_of(Entry entry) const { return u64(entry) & ((1ull << INDEX_BITS) - 1); }

    DEVICE void write(Index slot, Entry entry) const {
        Index index = -1;
        Item value = p.order.filler_item();
        if (entry != NO_ENTRY) {
            index = index_of(entry);
            value = p.order.is_shared(key_of(entry)) ? items[index] : p.order.item(key_of(entry));
        }
        put(slot, value, index);
    }
    DEVICE void put(Index slot, Item value, Index index) const {
        *reinterpret_cast<Item*>(p.values + offset(p.value_strides, result_inner) + slot * p.value_strides.along) =
            value;
        char* index_at = p.indices + offset(p.index_strides, result_inner) + slot * p.index_strides.along;
        if (p.index_bytes == 8) *reinterpret_cast<i64*>(index_at) = index + (RAGGED ? inner : 0);
        else *reinterpret_cast<int*>(index_at) = int(index);
    }
};
