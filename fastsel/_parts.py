"""Strings, complex numbers and records have no key, but order as rows of numbers do."""

from itertools import count
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._groups import INDEX, INVERSE, VALUES, Groups, Steps
from ._keys import ELEMENTS, INT64
from ._unique_rows import unique_rows

_PART_DTYPES = {np.bytes_: "u1", np.void: "u1", np.str_: "u4", np.complex64: "f4", np.complex128: "f8"}
# Rows are grouped in stages of a few columns, each with a fixed cost that NumPy's sort lacks.
FEWEST_ITEMS = 4096
FEWEST_ITEMS_PER_PART = 32
FEWEST_RANKED = 256  # records or objects, which NumPy compares slowly


def is_nan(array: NDArray[Any]) -> NDArray[np.bool_]:
    if array.dtype.kind == "T":
        return np.asarray(np.isnan(array), bool)
    if array.dtype.kind in "SU" or array.dtype.type is np.void or array.dtype.names:
        return np.zeros(array.shape, bool)
    return np.asarray(array != array, bool)


def view_parts(items: NDArray[Any]) -> NDArray[Any] | None:
    """A row for each item of a vector, if that pays. NumPy has its own order for complex NaNs."""
    dtype = items.dtype
    if items.size < FEWEST_ITEMS or dtype.type not in _PART_DTYPES or dtype.names is not None or not dtype.itemsize:
        return None
    parts = items[:, None].view(np.dtype(_PART_DTYPES[dtype.type]).newbyteorder(dtype.byteorder))
    return None if items.size < FEWEST_ITEMS_PER_PART * parts.shape[1] or is_nan(items).any() else parts


def _rank_field(steps: Steps, field: NDArray[Any]) -> Any:
    groups = steps.unique(field, INVERSE) if ELEMENTS[field.dtype] else group_by_parts(steps, field, INVERSE)
    return np.unique(field, return_inverse=True)[1] if groups is None else groups.inverse


def _rank_fields(steps: Steps, records: NDArray[Any]) -> NDArray[Any] | None:
    """A column of ranks for each field, if NumPy orders all fields as plain items."""
    if not records.dtype.names:
        return None
    fields = [records[name] for name in records.dtype.names]
    if any(field.ndim > 1 or field.dtype.kind not in "biufcmMSU" or is_nan(field).any() for field in fields):
        return None
    return np.array([_rank_field(steps, steps.site.place(field)) for field in fields]).T


def _are_strings(listed: list[Any]) -> bool:
    """Not even of a subclass, whose hash may disagree with its order."""
    return set(map(type, listed)) in ({str}, {bytes})


def _rank_strings(items: NDArray[Any]) -> NDArray[Any] | None:
    """One column of ranks, if the items are strings of which a sample shows at most a quarter to be distinct."""
    sample = items[:: 1 + isqrt(items.size) // 4].tolist()
    if not _are_strings(sample) or len(sample) - len(set(sample)) < 32 or not _are_strings(listed := items.tolist()):
        return None
    ranks = dict(zip(sorted(set(listed)), count()))
    return np.fromiter(map(ranks.__getitem__, listed), INT64, len(listed))[:, None]


def group_by_ranks(steps: Steps, array: NDArray[Any], ranks: NDArray[Any], wanted: int) -> Groups:
    """`ranks` has a row for each item or row of `array`."""
    groups = unique_rows(steps, ranks, wanted | VALUES | INDEX, False)
    return groups._replace(values=array[groups.index])


def group_by_parts(steps: Steps, items: NDArray[Any], wanted: int) -> Groups | None:
    """Of a vector. None if it is left to NumPy."""
    if (parts := view_parts(items)) is not None:
        groups = unique_rows(steps, steps.site.place(parts), wanted | VALUES, False)
        return groups._replace(values=groups.values.view(items.dtype.newbyteorder("="))[:, 0])
    # For the values alone, NumPy hashes its own variable-width strings.
    if items.size < FEWEST_RANKED or (items.dtype.kind == "T" and wanted == VALUES):
        return None
    ranks = _rank_strings(items) if items.dtype.kind in "OT" else _rank_fields(steps, items)
    return None if ranks is None else group_by_ranks(steps, items, ranks, wanted)
