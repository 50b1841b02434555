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
_FEWEST_LOOKED_AT = 1 << 18
_MOST_LOOKS = 4096
# A table pays while each value comes up this often, and while most of it stays in the L2 cache.
_FEWEST_REPEATS = 8
_MOST_HASHED = 6_000_000
_SLOTS_PER_VALUE = 2
_FEWEST_SLOT_BITS = 13
# Bitmaps up to this sparse are expanded faster than their input is sorted.
_BITS_PER_ITEM = 8
_MOST_FORCED_CELLS = 1 << 20


class Look(NamedTuple):
    least: int
    greatest: int
    distinct: float
    ascending: bool


def table_module(width: int) -> Module:
    return module("table", _THREADS, _CACHE_BYTES, ITEM_BYTES=width)


class _Table:
    """The argument of the kernels in table.cu, whose fields are set as they become known."""

    least = slot_bits = direct = keys = slot_counts = slot_firsts = status = room = distinct = sorted = 0
    groups = slot_groups = bitmap = word_groups = cells = 0

    def __init__(self, queue: "Queue", source: DeviceArray, key: Key) -> None:
        self.queue, self.source, self.key, self.outputs = queue, source, key, [0] * 4
        self.share = _TILE * min(1 << 19, ceil_div(source.size, _TILE * 4 * queue.device.multiprocessors))

    def launch(self, name: str, items: int | None = None) -> None:
        """Over the source, or with a thread for each of `items`."""
        argument = pack(
            self.source.pointer, self.source.strides[0], self.source.size, self.share, *order_fields(self.key),
            self.least << 8 * max(0, 4 - self.key.width), self.slot_bits, self.direct, self.keys, self.slot_counts,
            self.slot_firsts, self.status, self.room, self.distinct, self.sorted, self.groups, self.slot_groups,
            self.bitmap, self.word_groups, self.cells, *self.outputs,
        )  # fmt: skip
        blocks = ceil_div(self.source.size, self.share) if items is None else ceil_div(items, _THREADS)
        self.queue.launch(table_module(self.key.width), name, blocks, argument)


def _look(queue: "Queue", source: DeviceArray, key: Key) -> Look:
    table = _Table(queue, source, key)
    table.groups = draws = min(source.size, _MOST_LOOKS, 2 * isqrt(source.size))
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
    table.slot_bits = max(_FEWEST_SLOT_BITS, int(slots).bit_length())
    table.direct, table.least = least is not None, least or 0
    size, key_bytes = (1 << table.slot_bits) + 1, max(4, key.width)
    table.room = size if table.direct else 3 * size // 4
    (table.status, table.keys, counts, firsts, table.slot_groups, table.distinct), _owner = queue.carve(
        16, size * key_bytes, 8 * size * bool(wanted & COUNTS), 8 * size * bool(wanted & INDEX),
        4 * size * bool(wanted & INVERSE), table.room * key.width,
    )  # fmt: skip
    table.slot_counts, table.slot_firsts = counts if wanted & COUNTS else 0, firsts if wanted & INDEX else 0
    queue.fill(table.status, 0, table.slot_groups - table.status)
    table.launch("fill_table")
    table.groups, gave_up = queue.read_words(table.status, 2)
    if gave_up:
        return None
    table.sorted, _sorted_owner = sort_items(queue, table.distinct, key.width, table.groups, Packing(key))
    groups = allocate_groups(queue, wanted, table.groups, source.size, source.dtype)
    table.outputs = pointers(groups)
    table.launch("write_groups", table.groups)
    if wanted & INVERSE:
        table.launch("look_up_in_table")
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


def _by_sorting(queue: "Queue", source: DeviceArray, packing: Packing, wanted: int) -> Groups:
    entries, _owner = sort_items(queue, source.pointer, source.strides[0], source.size, packing)
    return Marks(queue, SORTED_ENTRIES, entries, source.size, packing).expand(wanted, source.dtype)


def _try_tables(queue: "Queue", source: DeviceArray, key: Key, wanted: int, look: Look, regime: str) -> Groups | None:
    most = _MOST_HASHED if regime != "auto" else min(_MOST_HASHED, source.size // _FEWEST_REPEATS)
    cells, slots = look.greatest - look.least + 1, _SLOTS_PER_VALUE * look.distinct
    if regime == "counting" or (regime == "auto" and cells <= min(2 * most, max(1 << _FEWEST_SLOT_BITS, 2 * slots))):
        cells = min(cells, 2 * most, 4 * source.size)
        groups = _by_hashing(queue, source, key, wanted, cells + cells // 16, max(0, look.least - cells // 32))
        if groups is not None:
            return groups
    while regime in ("auto", "hashing") and slots <= _SLOTS_PER_VALUE * most:
        groups = _by_hashing(queue, source, key, wanted, slots, None)
        if groups is not None:
            return groups
        slots = 16 * max(slots, 1 << _FEWEST_SLOT_BITS)
    return None


def unique(
    queue: "Queue", source: DeviceArray, key: Key, wanted: int, cells: int, regime: str, _threads: int
) -> Groups:
    n, auto = source.size, regime == "auto"
    index_bits = n.bit_length() if wanted & (INDEX | INVERSE) else 0
    least, span = (key.shift, cells - 1) if cells else (0, key.highest)
    if regime == "sorting" or (auto and n < _FEWEST_LOOKED_AT):
        return _by_sorting(queue, source, Packing.of_range(key, least, span, index_bits), wanted)

    look = _look(queue, source, key)
    if regime == "in order" or (auto and look.ascending and look.least < look.greatest):
        marks = mark_items(queue, source, key)
        if not marks.descended:
            return marks.expand(wanted, source.dtype)
    most_cells = 0 if wanted & (INDEX | COUNTS) else _BITS_PER_ITEM * n if auto else _MOST_FORCED_CELLS
    seen_span = look.greatest - look.least
    # A bitmap needs the exact range, which costs a pass, so a table goes first where it is small.
    if not (auto and seen_span < most_cells and look.distinct > (0 if cells else 1 << 18)):
        groups = _try_tables(queue, source, key, wanted, look, regime)
        if groups is not None:
            return groups
    narrower = Packing.of_range(key, 0, seen_span, index_bits).entry_bytes < Packing.of_range(key, 0, span, index_bits).entry_bytes
    if not cells and (seen_span < most_cells or narrower):
        least, greatest, _ = column_ranges(queue, source[:, None], key, 0)[0]
        span = greatest - least
    if span < most_cells:
        return _by_bitmap(queue, source, key, wanted, least, span + 1)
    return _by_sorting(queue, source, Packing.of_range(key, least, span, index_bits), wanted)
