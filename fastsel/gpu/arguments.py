"""Values and sizes in the form that the CUDA sources take them."""

import struct

from .._keys import Key

SLOTS = 8  # entries that each thread of a block sort holds


def pack(*fields: int) -> bytes:
    """A kernel's argument, or part of it: 64-bit fields, signed or not."""
    return struct.pack(f"{len(fields)}Q", *[field & 0xFFFF_FFFF_FFFF_FFFF for field in fields])


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def order_fields(key: Key) -> tuple[int, ...]:
    """The fields of `Order`."""
    padding = 8 * max(0, 4 - key.width)
    top_bit = 1 << 8 * key.width - 1
    fields = (key.floating * top_bit, key.descending * top_bit, key.shift, key.lowest, key.highest, key.nan, key.filler)
    return tuple(field << padding for field in fields)


def entry_bytes_for(bits: int) -> int:
    return 8 if bits <= 64 else 16


def sort_space_bytes(threads: int, entry_bytes: int) -> int:
    return threads * (SLOTS * entry_bytes + 34) + 128
