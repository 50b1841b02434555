"""Sorts keys with their positions, and launches cuda/kernels/reduce.cu on the runs."""

from typing import TYPE_CHECKING, Any

from .._groups import VALUES
from .._keys import Key
from .arguments import Packing, ceil_div, pack
from .array import DeviceArray
from .modules import Module, module
from .runs import SORTED_ENTRIES, Marks, mark_items
from .sort import sort_items

if TYPE_CHECKING:
    from .._coalesce import Reduction
    from .queue import Queue

_THREADS = 256
_MOST_LEVELS = 8
# Sorting fewer keys takes little longer than waiting to hear whether they are in order.
_FEWEST_CHECKED = 1 << 16
_GLANCE = 4096


def reduce_module(how: "Reduction", entry_bytes: int) -> Module:
    return module(
        "reduce", _THREADS, ENTRY_BYTES=entry_bytes, REDUCTION=how.reduction,
        ACCUMULATOR=2 if how.in_pairs else int(how.result_kind in "fg"),
        GIVEN_KIND=ord(how.given_kind), GIVEN_BYTES=how.given_dtype.itemsize,
        RESULT_KIND=ord(how.result_kind), RESULT_BYTES=how.result_dtype.itemsize,
    )  # fmt: skip


def _mark_if_in_order(queue: "Queue", keys: DeviceArray, key: Key) -> Marks | None:
    if keys.size < _FEWEST_CHECKED or mark_items(queue, keys[:_GLANCE], key).descended:
        return None
    marks = mark_items(queue, keys, key)
    return None if marks.descended else marks


def reduce_by_key(
    queue: "Queue", owned_keys: list[DeviceArray], key: Key, cells: int, values: DeviceArray, how: "Reduction",
    _threads: int,
) -> tuple[Any, DeviceArray]:  # fmt: skip
    keys = owned_keys.pop()
    (rows, parts), dtype, entries = values.shape, keys.dtype, 0
    packing = Packing.of_range(key, key.shift, cells - 1, rows.bit_length())
    marks = _mark_if_in_order(queue, keys, key)
    if marks is None:
        entries, _entries_owner = sort_items(queue, keys.pointer, keys.strides[0], rows, packing)
        del keys
        marks = Marks(queue, SORTED_ENTRIES, entries, rows, packing)

    levels = (rows.bit_length() - 1) // 5
    (starts, *blocks), _owner = queue.carve(
        8 * (marks.total + 1), *(8 * parts * (rows >> 5 * level) for level in range(1, _MOST_LEVELS + 1))
    )
    distinct = marks.expand(VALUES, dtype, starts=starts).values
    out = queue.empty((marks.total, parts), how.result_dtype)
    columns = parts // 2 if how.in_pairs else parts
    variant = reduce_module(how, packing.entry_bytes)
    fields = (
        values.pointer, entries, packing.index_bits, rows, columns, *values.strides, marks.words, starts,
        marks.total, out.pointer,
    )  # fmt: skip
    for level in range(1, levels + 1):
        if rows - marks.total >= 32**level:  # otherwise no run is long enough to hold such a block
            grid = queue.blocks_for(columns * (rows >> 5 * level), _THREADS)
            queue.launch(variant, "reduce_blocks", grid, pack(*fields, level, *blocks))
    queue.launch(variant, "reduce_runs", ceil_div(marks.total * columns, _THREADS), pack(*fields, 0, *blocks))
    return distinct, out
