"""Plans and launches the sample sort of cuda/kernels/sort.cu."""

from functools import lru_cache
from math import ceil
from typing import TYPE_CHECKING, Any, NamedTuple

from .arguments import SLOTS, Packing, ceil_div, pack
from .modules import Module, module

if TYPE_CHECKING:
    from .queue import Queue

# With these two, about one leaf in 20,000 outgrows shared memory.
_OVERSAMPLING = 32
_LEAF_FILL = 0.55
_NO_ITEMS = bytes(8 * 11)


class SortPlan(NamedTuple):
    module: Module
    levels: int
    fan: int


class Items(NamedTuple):
    """One row that is made into entries as it is first read."""

    pointer: int
    stride: int
    packing: Packing


def sort_module(entry_bytes: int, width: int, shared_limit: int) -> Module:
    per_thread = SLOTS * entry_bytes + 44
    threads = 512 if 512 * per_thread + 256 <= shared_limit else 256
    return module("sort", threads, threads * per_thread + 128, ENTRY_BYTES=entry_bytes, ITEM_BYTES=width)


@lru_cache(256)
def plan_sort(length: int, entry_bytes: int, width: int, shared_limit: int) -> SortPlan:
    variant = sort_module(entry_bytes, width, shared_limit)
    capacity = SLOTS * variant.threads
    if length <= capacity:
        return SortPlan(variant, 0, 1)
    leaves, levels = ceil(length / (_LEAF_FILL * capacity)), 1
    while variant.threads**levels < leaves:
        levels += 1
    return SortPlan(variant, levels, min(variant.threads, ceil(leaves ** (1 / levels))))


def sort_rows(
    queue: "Queue", entries: int, spare: int, rows: int, stride: int, entry_bytes: int, *,
    lengths: int = 0, slots: tuple[int, int] | None = None, items: Items | None = None, width: int = 4,
) -> int:  # fmt: skip
    """Sorts `rows` rows of `stride` entries, and returns `entries` or `spare`, whichever holds them.

    `lengths` may point to shorter lengths on the device. If `slots` is a range, only it comes out
    in order, with lower entries before it. `width` only picks the compiled variant.
    """
    variant, levels, fan = plan_sort(stride, entry_bytes, width, queue.device.shared_bytes)
    leaves = fan**levels
    sample = bounds = cursors = 0
    cursor_bytes = 8 * rows * leaves
    blocks_per_row = min(ceil_div(stride, SLOTS * variant.threads), ceil_div(8 * queue.device.multiprocessors, rows))
    of_items = _NO_ITEMS if items is None else pack(items.pointer, items.stride, *items.packing.fields())

    def argument(source: int, target: int, level: int = 0) -> bytes:
        return pack(
            source, target, lengths, sample, bounds, cursors + level * cursor_bytes, rows, stride, leaves,
            _OVERSAMPLING, fan, leaves // fan ** (level + 1), blocks_per_row, *(slots or (0, stride)),
        ) + (_NO_ITEMS if level else of_items)  # fmt: skip

    if levels:
        samples = leaves * _OVERSAMPLING
        sample_bytes = rows * samples * entry_bytes
        (sample, sample_spare, bounds, cursors), _owner = queue.carve(
            sample_bytes, sample_bytes, cursor_bytes + 8 * rows, levels * cursor_bytes
        )
        blocks = queue.blocks_for(rows * samples, variant.threads)
        queue.launch(variant, "sample_rows", blocks, argument(entries, sample))
        queue.fill(cursors, 0, levels * cursor_bytes)
        sample = sort_rows(queue, sample, sample_spare, rows, samples, entry_bytes, width=width)
    for level in range(levels):
        packed = argument(entries, spare, level)
        queue.launch(variant, "count_parts", rows * blocks_per_row, packed)
        queue.launch(variant, "place_parts", rows * fan**level, packed)
        queue.launch(variant, "scatter_parts", rows * blocks_per_row, packed)
        entries, spare = spare, entries
    queue.launch(variant, "sort_leaves", rows * leaves, argument(entries, entries, levels))
    return entries


def sort_items(queue: "Queue", pointer: int, stride: int, length: int, packing: Packing) -> tuple[int, Any]:
    """The address of the items' sorted entries, and an object that keeps them."""
    size, width = packing.entry_bytes, packing.key.width
    levels = plan_sort(length, size, width, queue.device.shared_bytes).levels
    # With one level, only the spare buffer is written; with none, only the other.
    buffers = [queue.allocate(length * size if used else 0) for used in (levels != 1, levels > 0)]
    items = Items(pointer, stride, packing)
    sort_rows(queue, buffers[0][0], buffers[1][0], 1, length, size, items=items, width=width)
    return buffers[levels % 2]
