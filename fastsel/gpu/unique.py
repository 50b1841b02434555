"""Chooses a regime for unique from a look at the data, and launches it.

A regime that finds the look was wrong gives up, and the next one takes over; the sort always finishes.
"""

from math import isqrt
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .. import cpu
from .._groups import COUNTS, INDEX, INVERSE, VALUES, Groups
from .._keys import Key
from .arguments import Packing, ceil_div, order_fields, pack
from .array import DeviceArray
from .columns import column_ranges
from .modules import Module, module
from .runs import BITMAP, SORTED_ENTRIES, Marks, allocate_groups, mark_items, pointers
from .sort import sort_items

if TYPE_CHECKING:
    from .queue import Queue

_THREADS, _TILE = 512, 4096
_CACHE_BYTES = 48 << 10
# Below this, the launches and the wait of a look cost more than any regime can save.
_FEWEST_LOOKED_AT = 1 << 21
# A glance settles few values. Telling millions apart takes a longer look.
_GLANCE, _MOST_LOOKS = 512, 8192
# A table pays while each value comes up this often, and while most of it stays in the L2 cache.
_FEWEST_REPEATS = 20
_MOST_HASHED = 1_800_000
_SLOTS_PER_VALUE = 2
_CACHED_SLOTS = 4096
# Collisions cost a whole warp another round, so tables are sparse while that takes little memory.
_SPARSE_SLOTS, _SPARSENESS = 1 << 18, 16
# Bitmaps up to this sparse are expanded faster than their input is sorted.
_BITS_PER_ITEM = 8
_MOST_FORCED_CELLS = 1 << 20


class Look(NamedTuple):
    least: int
    greatest: int
    distinct: float
    ascending: bool
    unrepeated: bool


def table_module(width: int) -> Module:
    return module("table", _THREADS, _CACHE_BYTES, ITEM_BYTES=width)


class _Table:
    """The argument of the kernels in table.cu, whose fields are set as they become known."""

    least = size = direct = keys = slot_counts = slot_firsts = status = room = distinct = sorted = 0
    groups = slot_groups = item_slots = bitmap = word_groups = cells = 0

    def __init__(self, queue: "Queue", source: DeviceArray, key: Key) -> None:
        self.queue, self.source, self.key, self.outputs = queue, source, key, [0] * 4
        self.share = _TILE * min(1 << 19, ceil_div(source.size, _TILE * 6 * queue.device.multiprocessors))

    def launch(self, name: str, items: int | None = None) -> None:
        """Over the source, or with a thread for each of `items`."""
        argument = pack(
            self.source.pointer, self.source.strides[0], self.source.size, self.share, *order_fields(self.key),
            self.least << 8 * max(0, 4 - self.key.width), self.size, self.direct, self.keys, self.slot_counts,
            self.slot_firsts, self.status, self.room, self.distinct, self.sorted, self.groups, self.slot_groups,
            self.item_slots, self.bitmap, self.word_groups, self.cells, *self.outputs,
        )  # fmt: skip
        blocks = ceil_div(self.source.size, self.share) if items is None else ceil_div(items, _THREADS)
        variant = table_module(self.key.width)
        shared = variant.shared_bytes if name in ("count_offsets", "fill_and_tally") else 0  # the rest is L1 cache
        self.queue.launch(variant, name, blocks, argument, shared)


def _look(queue: "Queue", source: DeviceArray, key: Key, draws: int) -> Look:
    table = _Table(queue, source, key)
    table.groups = draws = min(draws, source.size)
    drawn = queue.scratch((9 * draws,), np.dtype(np.uint8))
    table.outputs[1] = drawn.pointer
    table.launch("draw_keys", draws)
    sample = queue.download(drawn)
    changes = np.count_nonzero(sample[8 * draws :])
    return Look(*cpu.kernels.judge_keys(sample[: 8 * draws].view(np.uint64), changes, source.size))


def _by_hashing(
    queue: "Queue", source: DeviceArray, key: Key, wanted: int, slots: float, least: int | None
) -> Groups | None:
    """With a `least` key, a key's slot is its offset from that. None if the table proves too small."""
    table = _Table(queue, source, key)
    table.size = max(_CACHED_SLOTS, int(slots))
    table.direct, table.least = least is not None, least or 0
    size, key_bytes = table.size + 1, max(4, key.width)
    table.room = size if table.direct else 4 * size // 5
    (table.status, table.keys, counts, firsts, table.slot_groups, table.distinct, item_slots), _owner = queue.carve(
        24, size * key_bytes, 8 * size * bool(wanted & COUNTS), 8 * size * bool(wanted & INDEX),
        4 * (size + _CACHED_SLOTS), table.room * key.width, 4 * source.size * bool(wanted & INVERSE),
    )  # fmt: skip
    table.slot_counts, table.slot_firsts = counts if wanted & COUNTS else 0, firsts if wanted & INDEX else 0
    table.item_slots = item_slots if wanted & INVERSE else 0
    queue.fill(table.status, 0, table.slot_groups - table.status)
    if table.direct and table.size == _CACHED_SLOTS:
        table.launch("count_offsets")
    else:
        table.launch("fill_and_tally" if wanted & (INDEX | COUNTS) else "fill_table")
    table.groups, gave_up = queue.read_words(table.status, 2)
    if gave_up:
        return None
    table.sorted, _sorted_owner = sort_items(queue, table.distinct, key.width, table.groups, Packing(key))
    groups = allocate_groups(queue, wanted, table.groups, source.size, source.dtype)
    table.outputs = pointers(groups)
    table.launch("write_groups", table.groups)
    if wanted & INVERSE:
        table.launch("look_up_slots", ceil_div(source.size, _TILE // _THREADS))
    return groups


def _by_bitmap(queue: "Queue", source: DeviceArray, key: Key, wanted: int, least: int, cells: int) -> Groups:
    table, words = _Table(queue, source, key), ceil_div(cells, 32)
    table.least, table.cells = least, cells
    (table.bitmap, word_groups), _owner = queue.carve(4 * words, 8 * words * bool(wanted & INVERSE))
    table.word_groups = word_groups if wanted & INVERSE else 0
    queue.fill(table.bitmap, 0, 4 * words)
    table.launch("fill_bitmap")
    marks = Marks(queue, BITMAP, table.bitmap, cells, Packing(key, least))
    groups = marks.expand(wanted & VALUES, source.dtype, word_groups=table.word_groups)
    if wanted & INVERSE:
        groups = groups._replace(inverse=queue.empty(source.shape, np.dtype(np.int64)))
        table.groups, table.outputs = marks.total, pointers(groups)
        table.launch("look_up_in_bitmap")
    return groups


def _by_sorting(queue: "Queue", source: DeviceArray, packing: Packing, wanted: int, look: Look | None = None) -> Groups:
    likely_distinct = look is not None and look.unrepeated and source.dtype.itemsize == packing.entry_bytes
    if wanted == VALUES and likely_distinct:  # the sorted items may be the result as they stand
        items = queue.empty(source.shape, source.dtype)
        sort_items(queue, source.pointer, source.strides[0], source.size, Packing(packing.key), items.pointer)
        marks = mark_items(queue, items, packing.key)
        return Groups(items, None, None, None) if marks.total == items.size else marks.expand(wanted, items.dtype)
    entries, _owner = sort_items(queue, source.pointer, source.strides[0], source.size, packing)
    return Marks(queue, SORTED_ENTRIES, entries, source.size, packing).expand(wanted, source.dtype)


def _try_tables(queue: "Queue", source: DeviceArray, key: Key, wanted: int, look: Look, regime: str) -> Groups | None:
    most = _MOST_HASHED if regime != "auto" else min(_MOST_HASHED, source.size // _FEWEST_REPEATS)
    cells, distinct = look.greatest - look.least + 1, look.distinct
    if regime == "counting" or (regime == "auto" and cells <= min(2 * most, max(_CACHED_SLOTS, 4 * distinct))):
        cells = min(cells, 2 * most, 4 * source.size)
        padded = max(_CACHED_SLOTS, cells + cells // 16)
        groups = _by_hashing(queue, source, key, wanted, padded, max(0, look.least - (padded - cells) // 2))
        if groups is not None:
            return groups
    while regime in ("auto", "hashing") and distinct <= most:
        slots = max(_SLOTS_PER_VALUE * distinct, min(_SPARSE_SLOTS, _SPARSENESS * distinct))
        groups = _by_hashing(queue, source, key, wanted, slots, None)
        if groups is not None:
            return groups
        distinct = 8 * max(slots, _CACHED_SLOTS)
    return None


def unique(
    queue: "Queue", source: DeviceArray, key: Key, wanted: int, cells: int, regime: str, _threads: int
) -> Groups:
    n, auto = source.size, regime == "auto"
    index_bits = n.bit_length() if wanted & (INDEX | INVERSE) else 0
    least, span = (key.shift, cells - 1) if cells else (0, key.highest)
    if regime == "sorting" or (auto and n < _FEWEST_LOOKED_AT):
        return _by_sorting(queue, source, Packing.of_range(key, least, span, index_bits), wanted)

    most_cells = 0 if wanted & (INDEX | COUNTS) else min(_BITS_PER_ITEM * n, 1 << 31) if auto else _MOST_FORCED_CELLS
    if auto and _SPARSE_SLOTS < cells <= most_cells:
        return _by_bitmap(queue, source, key, wanted, least, cells)
    look = _look(queue, source, key, _GLANCE)
    if look.distinct > 16 * _GLANCE and not look.ascending:
        look = _look(queue, source, key, min(_MOST_LOOKS, max(_GLANCE, 2 * isqrt(n))))
    if regime == "in order" or (auto and look.ascending and look.least < look.greatest):
        marks = mark_items(queue, source, key)
        if not marks.descended:
            return marks.expand(wanted, source.dtype)
    seen_span = look.greatest - look.least
    # A bitmap needs the exact range, which costs a pass, so a table goes first where it is small.
    if not (auto and seen_span < most_cells and look.distinct > _SPARSE_SLOTS):
        groups = _try_tables(queue, source, key, wanted, look, regime)
        if groups is not None:
            return groups
    narrower = (
        Packing.of_range(key, 0, seen_span, index_bits).entry_bytes
        < Packing.of_range(key, 0, span, index_bits).entry_bytes
    )
    if not cells and (seen_span < most_cells or narrower):
        least, greatest, _ = column_ranges(queue, source[:, None], key, 0)[0]
        span = greatest - least
    if span < most_cells:
        return _by_bitmap(queue, source, key, wanted, least, span + 1)
    return _by_sorting(queue, source, Packing.of_range(key, least, span, index_bits), wanted, look)
