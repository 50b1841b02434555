"""Groups items that have no key: as rows of numbers, by their hashes, or else with NumPy."""

from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._groups import COUNTS, INDEX, INVERSE, VALUES, Groups, Steps
from ._keys import ELEMENTS, INT64
from ._strings import hash_strings, match_values
from ._unique_rows import unique_rows

_PART_DTYPES = {
    kind: np.dtype(part)
    for kind, part in {np.bytes_: "u1", np.void: "u1", np.str_: "u4", np.complex64: "f4", np.complex128: "f8"}.items()
}
# Rows are grouped in stages of a few columns, each with a fixed cost that NumPy's sort lacks.
FEWEST_ITEMS = 4096
FEWEST_ITEMS_PER_PART = 32
FEWEST_RANKED = 256  # records or variable-width strings, which NumPy compares slowly


def is_nan(array: NDArray[Any]) -> NDArray[np.bool_]:
    if array.dtype.kind == "T":
        return np.asarray(np.isnan(array), bool)
    if array.dtype.kind in "SU" or array.dtype.type is np.void or array.dtype.names:
        return np.zeros(array.shape, bool)
    return np.asarray(array != array, bool)


def repays_parts(array: NDArray[Any]) -> bool:
    """Whether its items are rows of characters or parts, and are enough to be grouped as such."""
    dtype = array.dtype
    if array.size < FEWEST_ITEMS or dtype.type not in _PART_DTYPES or dtype.names is not None:
        return False
    return 0 < FEWEST_ITEMS_PER_PART * dtype.itemsize <= array.size * _PART_DTYPES[dtype.type].itemsize


def _group_by_numpy(items: NDArray[Any], wanted: int, equal_nan: bool) -> Groups:
    flags = wanted & INDEX > 0, wanted & INVERSE > 0, wanted & COUNTS > 0
    found = np.unique(items, *flags, equal_nan=equal_nan)  # type: ignore[call-overload]
    results = iter(found if any(flags) else [found])
    return Groups(next(results), *[next(results) if flag else None for flag in flags])


def _rank_fields(steps: Steps, records: NDArray[Any]) -> NDArray[Any] | None:
    """A column of ranks for each field, if NumPy orders all fields as plain items."""
    if records.size < FEWEST_RANKED or not records.dtype.names:
        return None
    fields = [records[name] for name in records.dtype.names]
    if any(field.ndim > 1 or field.dtype.kind not in "biufcmMSU" or is_nan(field).any() for field in fields):
        return None
    return np.array([group_vector(steps, steps.site.place(field), INVERSE).inverse for field in fields]).T


def _mostly_repeat(strings: NDArray[Any]) -> bool:
    """Whether a sample shows at most about a seventh to be distinct, which repays making objects of them."""
    sample = strings[:: 1 + isqrt(strings.size) // 4].tolist() if strings.size >= FEWEST_RANKED else []
    return len(sample) - len(set(sample)) >= 56


def rank_strings(steps: Steps, items: NDArray[Any], *, as_met: bool) -> Any:
    """Numbers in their order, or in that of their first appearance. None unless hashes tell the items apart."""
    if not items.size or not (items.dtype.kind == "O" or (items.dtype.kind == "T" and _mostly_repeat(items))):
        return None
    objects = items.astype(object, copy=not items.flags.aligned)
    if (hashes := hash_strings(objects)) is None:
        return None
    _, index, inverse, _ = steps.unique(hashes, INDEX | INVERSE)
    values = objects[index]
    if index.size < items.size and not match_values(objects, values, inverse):
        return None
    if as_met:
        return steps.take(index, inverse, inverse)
    order = np.fromiter(sorted(range(index.size), key=values.tolist().__getitem__), INT64, index.size)
    return steps.take(steps.numbered(index, order), inverse, inverse)


def group_by_ranks(steps: Steps, array: NDArray[Any], ranks: NDArray[Any], wanted: int) -> Groups:
    """`ranks` has an item or a row for each item or row of `array`."""
    needed = wanted ^ VALUES | INDEX if wanted & VALUES else wanted
    groups = steps.unique(ranks, needed) if ranks.ndim == 1 else unique_rows(steps, ranks, needed, False)
    return groups._replace(values=array[groups.index]) if wanted & VALUES else groups


def group_by_parts(steps: Steps, items: NDArray[Any], wanted: int) -> Groups | None:
    """Of a vector. None if it is left to NumPy, which has its own order for complex NaNs."""
    dtype = items.dtype
    if repays_parts(items) and not is_nan(items).any():
        parts = items[:, None].view(_PART_DTYPES[dtype.type].newbyteorder(dtype.byteorder))
        groups = unique_rows(steps, steps.site.place(parts), wanted, False)
        return groups._replace(values=groups.values.view(dtype.newbyteorder("="))[:, 0]) if wanted & VALUES else groups
    if dtype.kind == "T" and wanted == VALUES:  # NumPy hashes its own variable-width strings
        return None
    ranks = _rank_fields(steps, items) if dtype.names else rank_strings(steps, items, as_met=False)
    return None if ranks is None else group_by_ranks(steps, items, ranks, wanted)


def group_vector(steps: Steps, items: NDArray[Any], wanted: int, equal_nan: bool = True) -> Groups:
    if ELEMENTS[items.dtype]:
        return steps.unique(items, wanted)
    return group_by_parts(steps, items, wanted) or _group_by_numpy(items, wanted, equal_nan)
