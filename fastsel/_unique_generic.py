"""unique and unique_consecutive for dtypes without a key."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._groups import COUNTS, INDEX, INVERSE, Groups, Steps
from ._parts import group_by_parts, group_by_ranks, is_nan


def _group_by_numpy(items: NDArray[Any], wanted: int, equal_nan: bool) -> Groups:
    flags = [bool(wanted & part) for part in (INDEX, INVERSE, COUNTS)]
    found = np.unique(items, *flags, equal_nan=equal_nan)  # type: ignore[call-overload]
    results = iter(found if any(flags) else [found])
    return Groups(next(results), *(next(results) if flag else None for flag in flags))


def generic_unique(steps: Steps, array: NDArray[Any], by_rows: bool, wanted: int, equal_nan: bool) -> Groups:
    items, needed = array.reshape(-1), INVERSE if by_rows else wanted
    groups = group_by_parts(steps, items, needed) or _group_by_numpy(items, needed, equal_nan)
    return group_by_ranks(steps, array, groups.inverse.reshape(array.shape), wanted) if by_rows else groups


def generic_runs(steps: Steps, array: NDArray[Any], by_rows: bool, wanted: int, equal_nan: bool) -> Groups:
    if not by_rows:
        array = array.reshape(-1)
    differs, unordered = array[1:] != array[:-1], is_nan(array)
    if unordered.any():
        either, both = unordered[1:] | unordered[:-1], unordered[1:] & unordered[:-1]
        differs = (differs | either) & ~(both & bool(equal_nan))
    numbers = np.zeros(len(array), np.uint8)  # they wrap round, but neighbouring runs still differ
    np.add.accumulate(differs.any(axis=1) if by_rows else differs, dtype=np.uint8, out=numbers[1:])
    groups = steps.runs(numbers, wanted | INDEX, by_rows=False)
    return groups._replace(values=array[groups.index])
