"""Columns packed into one integer key that orders as their rows do."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from ._groups import INVERSE, VALUES, Steps, ascending_key
from ._keys import INT32, INT64, Key

MOST_CELLS = 1 << 63  # of a key that can be unpacked again
_ALL_BITS = (1 << 64) - 1
_UINT64 = np.dtype(np.uint64)


class Digit(NamedTuple):
    """One place of a mixed-radix key: `(column's key - least) >> dropped & mask`, which is below `radix`."""

    column: Any
    key: Key
    least: int
    span: int  # a column's key outside `least` to `least + span` is an error
    radix: int
    dropped: int = 0
    mask: int = _ALL_BITS

    def split(self, low_bits: int) -> "tuple[Digit, Digit]":
        return (
            self._replace(
                radix=(self.radix - 1 >> low_bits) + 1, dropped=self.dropped + low_bits, mask=self.mask >> low_bits
            ),
            self._replace(radix=1 << low_bits, mask=(1 << low_bits) - 1),
        )


def counting_digit(column: Any, radix: int) -> Digit:
    """For integers from 0 to `radix` - 1."""
    key = ascending_key(column)
    span = min(radix - 1, key.highest - key.shift)
    return Digit(column, key, key.shift, span, radix)


def take_digits(pending: deque[Digit], most_cells: int = MOST_CELLS) -> tuple[list[Digit], int]:
    """Removes as many as fit one key, splitting the last if need be. Also returns their number of cells."""
    taken, cells = [], 1
    while pending and (room := min(most_cells // cells, _ALL_BITS)) > 1:
        digit = pending.popleft()
        if digit.radix > room:
            digit, rest = digit.split((digit.radix - 1).bit_length() - room.bit_length() + 1)
            pending.appendleft(rest)
        taken.append(digit)
        cells *= digit.radix
    return taken, cells


def key_dtype(cells: int) -> "np.dtype[Any]":
    return INT32 if cells <= 1 << 31 else INT64 if cells <= MOST_CELLS else _UINT64


def pack(steps: Steps, digits: list[Digit], cells: int, count: int) -> Any:
    keys = steps.site.scratch((count,), key_dtype(cells))
    steps.backend.pack([digit for digit in digits if digit.radix > 1], keys, steps.threads)
    return keys


def order_keys(steps: Steps, digits: list[Digit], count: int) -> tuple[Any, int]:
    """Keys that order as the digits do, and their number of cells.

    Where the digits outgrow a key, those so far are replaced by their rank among the rows.
    """
    pending = deque(digits)
    while True:
        taken, cells = take_digits(pending)
        keys = pack(steps, taken, cells, count)
        if not pending:
            return keys, cells
        groups = steps.unique(keys, VALUES | INVERSE, cells)
        pending.appendleft(counting_digit(groups.inverse, groups.values.size))
