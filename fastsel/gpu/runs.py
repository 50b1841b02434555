"""Launches cuda/kernels/runs.cu: marks where runs begin, and expands the marks."""

from typing import TYPE_CHECKING, Any

from .._groups import COUNTS, INDEX, INVERSE, VALUES, Groups
from .._keys import INT64, Key
from .arguments import Packing, ceil_div, pack
from .array import DeviceArray
from .modules import Module, module
from .shares import THREADS, cut_shares
from .sort import place_groups

if TYPE_CHECKING:
    from .queue import Queue

ITEMS, SORTED_ENTRIES, BITMAP = range(3)
FEWEST_PAIRED = 3_000_000


def runs_module(width: int, entry_bytes: int) -> Module:
    return module("runs", THREADS, ITEM_BYTES=width, ENTRY_BYTES=entry_bytes)


def allocate_groups(queue: "Queue", wanted: int, groups: int, items: int, dtype: Any) -> Groups:
    shapes = ((VALUES, groups, dtype), (INDEX, groups, INT64), (INVERSE, items, INT64), (COUNTS, groups, INT64))
    return Groups(*[queue.empty((size,), dtype) if wanted & part else None for part, size, dtype in shapes])


def pointers(groups: Groups) -> list[int]:
    return [0 if array is None else array.pointer for array in groups]


class Marks:
    """A bit for each of `length` positions. Making it waits for the device, to learn the `total`."""

    def __init__(
        self, queue: "Queue", kind: int, source: int, length: int, packing: Packing,
        strides: tuple[int, int, int] = (0, 0, 0), changes: bool = True, nans: bool = False,
    ) -> None:  # fmt: skip
        """For ITEMS, `strides` is the rows' stride, the number of columns and their stride."""
        self.queue, self.length, self.shares = (
            queue,
            length,
            cut_shares(queue, length, spare_bytes=0 if kind == BITMAP else 4 * ceil_div(length, 32)),
        )
        self.kind, self.source = kind, source
        self.module = runs_module(packing.key.width, packing.entry_bytes)
        self.words = source if kind == BITMAP else self.shares.spare
        self._fields = pack(
            *self.shares.fields, self.words, self.shares.per_share, source, kind, *strides, *packing.fields(),
            changes, nans,
        )  # fmt: skip
        queue.launch(self.module, "mark_runs", self.shares.blocks, self._fields + bytes(8 * 8))
        self.total, self.descended = self.shares.wait(queue)

    def expand(self, wanted: int, dtype: Any, own_bits: bool = False, starts: int = 0, word_groups: int = 0) -> Groups:
        groups = allocate_groups(self.queue, wanted, self.total, self.length, dtype)
        # Beyond the L2 cache, a scattered write costs ten times a partition of the same items.
        in_two_steps = self.kind == SORTED_ENTRIES and wanted & INVERSE and FEWEST_PAIRED <= self.length < 1 << 31
        pair_shift = self.length.bit_length() if in_two_steps else 0
        argument = self._fields + pack(own_bits, pair_shift, *pointers(groups), starts, word_groups)
        if self.total:
            self.queue.launch(self.module, "expand_runs", self.shares.blocks, argument)
        if in_two_steps:  # the entries are done with, and their memory takes the pairs
            place_groups(
                self.queue, groups.inverse.pointer, self.source, self.length, pair_shift, self.total, dtype.itemsize
            )
        return groups


def mark_items(queue: "Queue", array: DeviceArray, key: Key, changes: bool = True, nans: bool = False) -> Marks:
    """Of a vector, or of the rows of a matrix."""
    columns = (1, 0) if array.ndim == 1 else (array.shape[1], array.strides[1])
    return Marks(queue, ITEMS, array.pointer, array.shape[0], Packing(key), (array.strides[0], *columns), changes, nans)


def runs(
    queue: "Queue", source: DeviceArray, _by_rows: bool, key: Key, changes: bool, nans: bool, wanted: int, _threads: int
) -> Groups:
    return mark_items(queue, source, key, changes, nans).expand(wanted, source.dtype, own_bits=True)
