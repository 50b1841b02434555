"""The sizes of a top-k call, and what they mean for the kernels' limits."""

from math import ceil
from typing import NamedTuple

from .modules import Module, module
from .variants import SLOTS, sort_space_bytes

# A warp holds its row in registers, and its 32 minima make a tight limit only for small k.
LONGEST_WARP_ROW = 512
_MOST_WARP_K = 28
LONGEST_RANKED_ROW = 128  # for any k, by comparing all pairs
LONGEST_WHOLE_ROW = 40_000  # a block then takes as long as the launch that merges segments
# The share of shared memory that k may take, leaving room for the error of a guess, or for a counted band.
BLOCK_FILL, COUNT_FILL = 0.6, 0.9
FINELY_GUESSED_SHARE = 0.05  # of a row; from here on, each thread of the grid's guess keeps several minima
DIGIT_TILE = 4096


def power_of_two(at_least: float) -> int:
    return 1 << (ceil(at_least) - 1).bit_length()


class Call(NamedTuple):
    rows: int
    n: int
    k: int
    width: int
    adjacent: bool
    multiprocessors: int
    shared_limit: int
    shortest: int
    ordered: bool

    def entry_bytes(self, index_bits: int = 0) -> int:
        bits = 8 * self.width + (index_bits or self.n.bit_length())
        return 4 if bits <= 32 else 8 if bits <= 64 else 16

    def module(self, source: str, threads: int, shared_bytes: int, entry_bytes: int, **constants: int) -> Module:
        return module(
            source, threads, shared_bytes, ITEM_BYTES=self.width, ENTRY_BYTES=entry_bytes,
            LONG_ROWS=int(self.n >= 1 << 30), RAGGED=int(self.shortest < self.n), **constants,
        )  # fmt: skip

    def register_module(self, source: str, held: float, threads: int) -> Module:
        return self.module(source, threads, 0, self.entry_bytes(32), HELD=power_of_two(held))

    def filter_module(self, source: str, threads: int, **constants: int) -> Module:
        entry_bytes = self.entry_bytes()
        return self.module(source, threads, sort_space_bytes(threads, entry_bytes), entry_bytes, **constants)

    @property
    def most_threads(self) -> int:
        """Of a block that sorts."""
        return max(t for t in (256, 512, 1024) if sort_space_bytes(t, self.entry_bytes()) <= self.shared_limit)

    @property
    def resident_threads(self) -> int:
        """The most for each row with which all rows run at once."""
        return power_of_two((1024 * self.multiprocessors // self.rows + 1) / 2)

    @property
    def capacity(self) -> int:
        return SLOTS * self.most_threads

    @property
    def fits_warp(self) -> bool:
        return self.n <= (LONGEST_WARP_ROW if self.k <= _MOST_WARP_K else LONGEST_RANKED_ROW)
