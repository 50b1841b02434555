"""Plans and launches the sample sort of cuda/kernels/sort.cu."""

from functools import lru_cache
from math import ceil
from typing import TYPE_CHECKING, NamedTuple

from .arguments import SLOTS, ceil_div, pack
from .modules import Module, module

if TYPE_CHECKING:
    from .queue import Queue

# With these two, about one leaf in 20,000 outgrows shared memory.
_OVERSAMPLING = 32
_LEAF_FILL = 0.55


class SortPlan(NamedTuple):
    module: Module
    levels: int
    fan: int


def sort_module(entry_bytes: int, shared_limit: int) -> Module:
    per_thread = SLOTS * entry_bytes + 44
    threads = 512 if 512 * per_thread + 256 <= shared_limit else 256
    return module("sort", threads, threads * per_thread + 128, ENTRY_BYTES=entry_bytes)


@lru_cache(256)
def plan_sort(length: int, entry_bytes: int, shared_limit: int) -> SortPlan:
    variant = sort_module(entry_bytes, shared_limit)
    capacity = SLOTS * variant.threads
    if length <= capacity:
        return SortPlan(variant, 0, 1)
    leaves, levels = ceil(length / (_LEAF_FILL * capacity)), 1
    while variant.threads**levels < leaves:
        levels += 1
    return SortPlan(variant, levels, min(variant.threads, ceil(leaves ** (1 / levels))))


def sort_rows(
    queue: "Queue",
    entries: int,
    spare: int,
    rows: int,
    stride: int,
    entry_bytes: int,
    *,
    lengths: int = 0,
    slots: tuple[int, int] | None = None,
) -> int:
    """Sorts `rows` rows of `stride` entries, and returns `entries` or `spare`, whichever holds them.

    `lengths` may point to shorter lengths on the device. If `slots` is a range, only it comes out
    in order, with lower entries before it.
    """
    variant, levels, fan = plan_sort(stride, entry_bytes, queue.device.shared_bytes)
    leaves = fan**levels
    sample = bounds = cursors = 0
    cursor_bytes = 8 * rows * leaves
    blocks_per_row = min(ceil_div(stride, SLOTS * variant.threads), ceil_div(8 * queue.device.multiprocessors, rows))

    def argument(source: int, target: int, level: int = 0) -> bytes:
        return pack(
            source, target, lengths, sample, bounds, cursors + level * cursor_bytes, rows, stride, leaves,
            _OVERSAMPLING, fan, leaves // fan ** (level + 1), blocks_per_row, *(slots or (0, stride)),
        )  # fmt: skip

    if levels:
        samples = leaves * _OVERSAMPLING
        sample_bytes = rows * samples * entry_bytes
        (sample, sample_spare, bounds, cursors), _owner = queue.carve(
            sample_bytes, sample_bytes, cursor_bytes + 8 * rows, levels * cursor_bytes
        )
        queue.launch(
            variant, "sample_rows", queue.blocks_for(rows * samples, variant.threads), argument(entries, sample)
        )
        queue.fill(cursors, 0, levels * cursor_bytes)
        sample = sort_rows(queue, sample, sample_spare, rows, samples, entry_bytes)
    for level in range(levels):
        packed = argument(entries, spare, level)
        queue.launch(variant, "count_parts", rows * blocks_per_row, packed)
        queue.launch(variant, "place_parts", rows * fan**level, packed)
        queue.launch(variant, "scatter_parts", rows * blocks_per_row, packed)
        entries, spare = spare, entries
    queue.launch(variant, "sort_leaves", rows * leaves, argument(0, entries))
    return entries
