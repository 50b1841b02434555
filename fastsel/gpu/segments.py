"""Top-k over ragged rows: each class of lengths runs as a dense call whose rows are listed."""

import itertools
from typing import TYPE_CHECKING

import numpy as np

from .._keys import INT64, Key
from .._packing import MOST_CELLS, counting_digit
from . import columns
from .arguments import pack
from .array import DeviceArray
from .modules import module
from .shares import THREADS, cut_shares
from .top_k import launch_plan, prepare

if TYPE_CHECKING:
    from .queue import Queue

MODULE = module("segments", THREADS)
_CLASSES = 24


def segment_top_k(
    queue: "Queue", source: DeviceArray, offsets: DeviceArray, k: int, key: Key, ordered: bool, _threads: int
) -> int | tuple[DeviceArray, DeviceArray, DeviceArray]:
    rows = offsets.size - 1
    starts = queue.scratch(offsets.shape, INT64)  # a private copy, so that what was checked is what is used
    columns.pack(queue, [counting_digit(offsets, MOST_CELLS)], starts, False, 0)
    shares = cut_shares(queue, rows, _CLASSES)
    fields = (*shares.fields, starts.pointer, source.size, k)
    queue.launch(MODULE, "measure_rows", shares.blocks, pack(*fields, shares.extra_words, 0, 0))
    total, inverted_bad, *class_rows = shares.wait(queue, _CLASSES)
    if inverted_bad:
        return (1 << 64) - 1 - inverted_bad

    class_starts = [0, *itertools.accumulate(class_rows)]
    cursors, listed = queue.upload(np.array(class_starts, INT64)), queue.scratch((rows,), INT64)
    values, indices = queue.empty((total,), source.dtype), queue.empty((total,), INT64)
    result_offsets = queue.empty(offsets.shape, INT64)
    argument = pack(*fields, cursors.pointer, result_offsets.pointer, listed.pointer)
    queue.launch(MODULE, "list_rows", shares.blocks, argument)

    # A ragged row's offset takes the place of a dense row's number.
    strides = tuple((array.strides[0],) * 2 for array in (source, source, values, indices))
    for length_class, count in enumerate(class_rows):
        if count and k:
            longest = 32 * 4**length_class
            shortest = longest // 4 if length_class else 1
            prepared = prepare((count, longest), strides, 1, min(k, longest), key, 8, "auto", queue.device, shortest)
            ragged = (listed.pointer + 8 * class_starts[length_class], starts.pointer, result_offsets.pointer)
            launch_plan(queue, prepared, (source.pointer, 0, values.pointer, indices.pointer, *ragged), ordered)
    return values, indices, result_offsets
