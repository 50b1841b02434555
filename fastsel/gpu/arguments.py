"""Values and sizes in the form that the CUDA sources take them."""

from functools import cache
from typing import NamedTuple

from .._keys import Key
from ._launch import pack as pack

SLOTS = 8  # entries that each thread of a block sort holds


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


@cache
def order_fields(key: Key, key_bytes: int = 4) -> tuple[int, ...]:
    """The fields of `Order`, for items at the top of keys of at least `key_bytes`."""
    padding = 8 * max(0, key_bytes - key.width)
    top_bit = 1 << 8 * key.width - 1
    fields = (key.floating * top_bit, key.descending * top_bit, key.shift, key.lowest, key.highest, key.nan, key.filler)
    return tuple(field << padding for field in fields)


class Packing(NamedTuple):
    """See cuda/kernels/entries.cuh."""

    key: Key
    least: int = 0
    index_bits: int = 0
    bits: int = 0  # of a whole entry; zero for those of the key

    @classmethod
    def of_range(cls, key: Key, least: int, span: int, index_bits: int) -> "Packing":
        return cls(key, least, index_bits, max(1, span.bit_length() + index_bits))

    @property
    def entry_bytes(self) -> int:
        bits = self.bits or 8 * self.key.width
        return 4 if bits <= 32 and not self.index_bits else entry_bytes_for(bits)

    def fields(self) -> tuple[int, ...]:
        return *order_fields(self.key), self.least << 8 * max(0, 4 - self.key.width), self.index_bits


def entry_bytes_for(bits: int) -> int:
    return 8 if bits <= 64 else 16


def sort_space_bytes(threads: int, entry_bytes: int) -> int:
    return threads * (SLOTS * entry_bytes + 34) + 128
