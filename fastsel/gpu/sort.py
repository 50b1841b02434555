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
_NO_ITEMS = bytes(8 * 12)


class SortPlan(NamedTuple):
    module: Module
    levels: int
    fan: int


class Items(NamedTuple):
    """One row that is made into entries as it is first read."""

    pointer: int
    stride: int
    packing: Packing
    back_to_items: bool


def sort_module(entry_bytes: int, width: int, shared_limit: int) -> Module:
    per_thread = (SLOTS + 1) * entry_bytes + 44
    threads = 512 if 512 * per_thread + 256 <= shared_limit else 256
    return module("sort", threads, threads * per_thread + 128, ENTRY_BYTES=entry_bytes, ITEM_BYTES=width)


def _levels_and_fan(leaves: int, most_fan: int) -> tuple[int, int]:
    levels = 1
    while most_fan**levels < leaves:
        levels += 1
    fan = int(leaves ** (1 / levels))
    return levels, fan + (fan**levels < leaves)


@lru_cache(256)
def plan_sort(length: int, entry_bytes: int, width: int, shared_limit: int) -> SortPlan:
    variant = sort_module(entry_bytes, width, shared_limit)
    capacity = SLOTS * variant.threads
    if length <= capacity:
        return SortPlan(variant, 0, 1)
    return SortPlan(variant, *_levels_and_fan(ceil(length / (_LEAF_FILL * capacity)), variant.threads))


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
    first = later = _NO_ITEMS
    if items is not None:
        first, later = (
            pack(items.back_to_items, at, items.stride, *items.packing.fields()) for at in (items.pointer, 0)
        )

    def argument(source: int, target: int, level: int = 0) -> bytes:
        return pack(
            source, target, lengths, sample, bounds, cursors + level * cursor_bytes, rows, stride, leaves,
            levels, _OVERSAMPLING, fan, leaves // fan ** (level + 1), blocks_per_row, *(slots or (0, stride)),
        ) + (later if level else first)  # fmt: skip

    if levels:
        samples = leaves * _OVERSAMPLING
        sample_bytes = rows * samples * entry_bytes
        (sample, sample_spare, bounds, cursors), _owner = queue.carve(
            sample_bytes, sample_bytes, cursor_bytes + 8 * rows, levels * cursor_bytes
        )
        blocks = queue.blocks_for(rows * samples, variant.threads)
        queue.launch(variant, "sample_rows", blocks, argument(entries, sample))
        sample = sort_rows(queue, sample, sample_spare, rows, samples, entry_bytes, width=width)
    for level in range(levels):
        packed = argument(entries, spare, level)
        queue.launch(variant, "count_parts", rows * blocks_per_row, packed)
        queue.launch(variant, "place_parts", rows * fan**level, packed)
        queue.launch(variant, "scatter_parts", rows * blocks_per_row, packed)
        entries, spare = spare, entries
    queue.launch(variant, "sort_leaves", rows * leaves, argument(entries, entries, levels))
    return entries


def sort_items(
    queue: "Queue", pointer: int, stride: int, length: int, packing: Packing, out: int = 0
) -> tuple[int, Any]:
    """The address of the items' sorted entries, and an object that keeps them.

    If the entries are whole keys, `out` may take the sorted items instead.
    """
    size, width = packing.entry_bytes, packing.key.width
    levels = plan_sort(length, size, width, queue.device.shared_bytes).levels
    result = (out, None) if out else queue.allocate(length * size)
    other = queue.allocate(length * size) if levels > 1 else (0, None)
    entries, spare = (other, result) if levels % 2 else (result, other)
    sort_rows(
        queue, entries[0], spare[0], 1, length, size, items=Items(pointer, stride, packing, bool(out)), width=width
    )
    return result


def place_groups(queue: "Queue", pairs: int, spare: int, length: int, shift: int, groups: int, width: int) -> None:
    """Replaces 64-bit pairs, `position << shift | group`, by each position's group."""
    variant = sort_module(8, width, queue.device.shared_bytes)
    windows = ceil_div(length, SLOTS * variant.threads)
    levels, fan = _levels_and_fan(max(2, windows), variant.threads)
    leaves, blocks = fan**levels, min(windows, 8 * queue.device.multiprocessors)
    (splitters, bounds, cursors), _owner = queue.carve(*[8 * leaves] * 3)

    def argument(source: int, target: int, level: int = 0) -> bytes:
        return pack(
            source, target, 0, splitters, bounds, cursors, 1, length, leaves, levels, 1, fan,
            leaves // fan ** (level + 1), blocks, 0, groups,
        ) + _NO_ITEMS[:-8] + pack(shift)  # fmt: skip

    source, target = pairs, spare
    for level in range(levels):
        queue.launch(variant, "space_leaves", ceil_div(leaves, variant.threads), argument(0, splitters))
        queue.launch(variant, "scatter_parts", blocks, argument(source, target, level))
        source, target = target, source
    queue.launch(variant, "place_groups", windows, argument(source, pairs))
