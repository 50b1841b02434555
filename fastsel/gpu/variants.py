"""Which compile-time constants each CUDA source gets."""

from functools import cache
from typing import TYPE_CHECKING

from .modules import Module, module

if TYPE_CHECKING:
    from .._coalesce import Reduction

SLOTS = 8  # entries that each thread of a block sort holds
NARROW_SLOTS = 16  # the same for the sample sort of 32-bit entries
SHARE_THREADS = 256

TRANSFER = module("transfer", 256)
SEGMENTS = module("segments", SHARE_THREADS)


def sort_space_bytes(threads: int, entry_bytes: int) -> int:
    return threads * (SLOTS * (entry_bytes + 2) + 4) + 512


@cache
def columns_module(digits: int) -> Module:
    """A longer argument slows a launch."""
    return module("columns", 256, MOST_DIGITS=4 if digits <= 4 else 16)


@cache
def copy_module(item_bytes: int) -> Module:
    return module("copy", 256, ITEM_BYTES=item_bytes)


@cache
def rows_module(width: int) -> Module:
    return module("rows", 512, ITEM_BYTES=width)


@cache
def sort_module(entry_bytes: int, width: int, long_rows: bool, shared_limit: int) -> tuple[Module, int]:
    """Also returns how many entries a block sorts."""
    slots = NARROW_SLOTS if entry_bytes == 4 else SLOTS
    # Beside the entries: a splitter, a count and 16 bins of the guide, or else the bins of a block sort.
    per_thread = (slots + 1) * entry_bytes + 36
    threads = 512 if 512 * per_thread + 4096 <= shared_limit else 256
    constants = {"ENTRY_BYTES": entry_bytes, "ITEM_BYTES": width, "SLOTS": slots, "LONG_ROWS": int(long_rows)}
    return module("sort", threads, threads * per_thread + 128, **constants), slots * threads


@cache
def runs_module(width: int, entry_bytes: int) -> Module:
    return module("runs", SHARE_THREADS, ITEM_BYTES=width, ENTRY_BYTES=entry_bytes)


@cache
def table_module(width: int, shared_limit: int) -> Module:
    return module("table", 512, shared_limit - 4096, ITEM_BYTES=width)


@cache
def windows_module(width: int, shared_limit: int) -> Module:
    """A window's counters take a power of two of bytes."""
    return module("windows", 1024, 1 << (shared_limit - 1024).bit_length() - 1, ITEM_BYTES=width, ENTRY_BYTES=4)


@cache
def reduce_module(how: "Reduction", entry_bytes: int) -> Module:
    return module(
        "reduce", 256, ENTRY_BYTES=entry_bytes, REDUCTION=how.reduction,
        ACCUMULATOR=2 if how.in_pairs else int(how.result_kind in "fg"),
        GIVEN_KIND=ord(how.given_kind), GIVEN_BYTES=how.given_dtype.itemsize,
        RESULT_KIND=ord(how.result_kind), RESULT_BYTES=how.result_dtype.itemsize,
    )  # fmt: skip
