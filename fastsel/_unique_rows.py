"""Unique rows of a matrix, as unique keys."""

from collections import deque
from math import prod
from typing import Any

import numpy as np

from ._groups import INDEX, INVERSE, VALUES, Groups, Steps, ascending_key
from ._keys import INT64
from ._packing import MOST_CELLS, Digit, counting_digit, order_keys, pack, take_digits

# Columns are measured this many at a time, because a few usually tell wide rows apart.
_WINDOW = 64


def _digits(steps: Steps, matrix: Any, start: int) -> list[Digit]:
    """Of the window of columns from `start`."""
    key, window = ascending_key(matrix), matrix[:, start : start + _WINDOW]
    digits = []
    for column, (least, greatest, varying) in enumerate(steps.backend.column_ranges(window, key, steps.threads)):
        # Whole numbers held as floats end in many bits that never vary.
        dropped = (varying & -varying).bit_length() - 1 if varying else 0
        digits.append(
            Digit(window[:, column], key, least, greatest - least, (greatest - least >> dropped) + 1, dropped)
        )
    return digits


def _first_difference(steps: Steps, matrix: Any, groups: Groups, start: int) -> int:
    """The first column from `start` on in which two rows of a group differ, or the number of columns."""
    width = 64 // matrix.dtype.itemsize  # growing windows bound the work by the columns that are passed over
    while start < matrix.shape[1]:
        window = matrix[:, start : start + width]
        found: int = steps.backend.first_difference(
            window, ascending_key(matrix), groups.index, groups.inverse, steps.threads
        )
        if found < window.shape[1]:
            return start + found
        start, width = start + width, 4 * width
    return int(matrix.shape[1])


def _compare(steps: Steps, matrix: Any, wanted: int, keys: float) -> Groups | None:
    ranks = steps.backend.rank_rows(matrix, ascending_key(matrix), keys, steps.threads)
    return None if ranks is None else steps.unique(ranks, wanted & ~VALUES | INDEX, matrix.shape[0])


def _refine(steps: Steps, matrix: Any, digits: list[Digit], wanted: int) -> Groups:
    """For rows too wide for one key: groups them by their leading bits, and splits the groups by further ones."""
    rows, columns = matrix.shape
    pending, measured = deque(digits), len(digits)
    while True:
        taken, cells = take_digits(pending, 1 << 64)
        last = not pending and measured == columns
        needed = wanted & ~VALUES | INDEX | (0 if last else INVERSE)
        groups = steps.unique(pack(steps, taken, cells, rows), needed, cells if cells <= MOST_CELLS else 0)
        if last or groups.index.size == rows:
            return groups
        # What is pending is one digit, or the rest of one, for each of the last measured columns.
        column = _first_difference(steps, matrix, groups, measured - len(pending))
        if column == columns:
            return groups
        while pending and measured - len(pending) < column:
            pending.popleft()
        if not pending:
            pending.extend(_digits(steps, matrix, column))
            measured = column + len(pending)
        # Where many rows still tie, they are likely to need all their keys.
        if 1.1 * groups.index.size < rows:
            keys = sum(digit.radix.bit_length() for digit in pending) / (64 - groups.index.size.bit_length())
            if keys > 2 and (compared := _compare(steps, matrix, wanted, keys)):
                return compared
        pending.appendleft(counting_digit(groups.inverse, groups.index.size))


def _with_rows(steps: Steps, matrix: Any, groups: Groups, wanted: int) -> Groups:
    if not wanted & VALUES:
        return groups
    return Groups(steps.take(matrix, groups.index, key=ascending_key(matrix)), *groups[1:])


def _unique_merging_nans(steps: Steps, matrix: Any, wanted: int) -> Groups:
    rows, columns = matrix.shape
    if columns and (compared := _compare(steps, matrix, wanted, 0)):
        return _with_rows(steps, matrix, compared, wanted)
    digits = _digits(steps, matrix, 0) if columns else []
    cells = prod(digit.radix for digit in digits)
    if len(digits) < columns or cells > MOST_CELLS:
        return _with_rows(steps, matrix, _refine(steps, matrix, digits, wanted), wanted)
    groups = steps.unique(pack(steps, digits, cells, rows), wanted, cells)
    if not wanted & VALUES:
        return groups
    values = steps.site.empty((groups.values.size, columns), matrix.dtype)
    targets = [digit._replace(column=values[:, column]) for column, digit in enumerate(digits)]
    steps.backend.unpack(targets, groups.values, steps.threads)
    return groups._replace(values=values)


def unique_rows(steps: Steps, matrix: Any, wanted: int, split_nans: bool) -> Groups:
    """In lexicographic order, for at least one row."""
    nan_rows = steps.nan_positions(matrix, by_rows=True) if split_nans and matrix.size else None
    if nan_rows is None or not nan_rows.size:
        return _unique_merging_nans(steps, matrix, wanted)
    # One more column numbers the rows that hold a NaN.
    site, rows = steps.site, matrix.shape[0]
    merged = _unique_merging_nans(steps, matrix, VALUES | INVERSE)
    zeros = site.restride(site.place(np.zeros(1, INT64)), (rows,), (0,))
    numbers = steps.numbered(site.copy_into(site.scratch((rows,), INT64), zeros), nan_rows)
    digits = [counting_digit(merged.inverse, merged.values.shape[0]), counting_digit(numbers, nan_rows.size)]
    keys, cells = order_keys(steps, digits, rows)
    return _with_rows(steps, matrix, steps.unique(keys, wanted & ~VALUES | INDEX, cells), wanted)
