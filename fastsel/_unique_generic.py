"""unique and unique_consecutive for dtypes without a key."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._groups import INDEX, INVERSE, Groups, Steps
from ._parts import group_by_ranks, group_vector, is_nan, rank_strings


def generic_unique(steps: Steps, array: NDArray[Any], by_rows: bool, wanted: int, equal_nan: bool) -> Groups:
    groups = group_vector(steps, array.reshape(-1), INVERSE if by_rows else wanted, equal_nan)
    return group_by_ranks(steps, array, groups.inverse.reshape(array.shape), wanted) if by_rows else groups


def strings_as_met(steps: Steps, items: NDArray[Any], wanted: int) -> Groups | None:
    """Python strings in order of first appearance, which takes no sort. None for other items."""
    ranks = rank_strings(steps, items, as_met=True)
    return None if ranks is None else group_by_ranks(steps, items, ranks, wanted)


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
