"""top_k for dtypes without a key: the items are ranked, and the fast path selects among the ranks."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ._groups import INVERSE, Steps
from ._host import NUMPY
from ._layout import broadcast
from ._parts import group_by_parts, is_nan, repays_parts

_FEWEST_SHORTLISTED = 128  # fewer items are sorted in less time than a shortlist takes


def _shortlist(rows: NDArray[Any], k: int, largest: bool) -> Any:
    """For each row without NaN, ascending columns that include its best k and all that tie with them."""
    kth = rows.shape[1] - k if largest else k - 1
    threshold = np.partition(rows, kth, axis=1)[:, kth, None]
    losing = rows < threshold if largest else threshold < rows
    columns = np.flatnonzero(~losing)
    if len(rows) == 1 or columns.size == k * len(rows):  # each row keeps as many
        return columns.reshape(len(rows), -1) % rows.shape[1]
    width = rows.shape[1] - losing.sum(axis=1).min()
    return np.argsort(losing, axis=1, kind="stable")[:, :width]


def _best_without_nan(rows: NDArray[Any], each: NDArray[np.intp], k: int, largest: bool) -> Any:
    length, step = rows.shape[1], -1 if largest else 1  # reversing before and after a sort keeps ties in order
    is_long = length > 2 * k and rows.size > _FEWEST_SHORTLISTED
    columns = (_shortlist(rows, k, largest) if is_long else np.arange(length) + 0 * each)[:, ::step]
    return columns[each, rows[each, columns].argsort(axis=1, kind="stable")[:, ::step][:, :k]]


def _ranks_by_numpy(rows: NDArray[Any]) -> NDArray[np.int64]:
    order = np.argsort(rows, axis=1, kind="stable")
    ordered = np.take_along_axis(rows, order, axis=1)
    steps, ranks = np.zeros(rows.shape, np.int64), np.empty(rows.shape, np.int64)
    steps[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    np.put_along_axis(ranks, order, steps.cumsum(axis=1), axis=1)
    return ranks


def dense_ranks(rows: NDArray[Any], unranked: NDArray[np.bool_], threads: int) -> NDArray[np.timedelta64]:
    """Equal items of a row get equal ranks, and unranked ones get NaT without being compared."""
    if unranked.any():
        stand_in = np.take_along_axis(rows, unranked.argmin(axis=1)[:, None], axis=1)
        rows = np.where(unranked, stand_in, rows)
        rows[unranked.all(axis=1)] = np.zeros((), rows.dtype)
    groups = group_by_parts(Steps(NUMPY, threads), rows.reshape(-1), INVERSE)
    ranks = (_ranks_by_numpy(rows) if groups is None else groups.inverse.reshape(rows.shape)).view("m8[s]")
    ranks[unranked] = "NaT"
    return ranks


def generic_top_k(
    array: NDArray[Any],
    k: int,
    axis: int | None,
    mode: Literal["largest", "smallest"],
    nan: Literal["last", "largest"],
    mask: NDArray[np.bool_] | None,
    method: Any,
    threads: int,
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    if mask is not None:
        mask = broadcast(NUMPY, mask, array.shape, "where")
    if axis is None:
        array, mask, axis = array.reshape(-1), None if mask is None else mask.reshape(-1), 0
    array = array.swapaxes(axis, -1)
    shape = (*array.shape[:-1], k)
    if k == 0 or array.size == 0:
        values, indices = np.empty(shape, array.dtype), np.empty(shape, np.int64)
        return values.swapaxes(axis, -1), indices.swapaxes(axis, -1)

    rows = array.reshape(-1, array.shape[-1])
    eligible = None if mask is None else mask.swapaxes(axis, -1).reshape(rows.shape)
    unranked = is_nan(rows) if eligible is None else is_nan(rows) | ~eligible
    each = np.arange(len(rows))[:, None]
    # NumPy's partition is quick for complex numbers, but slower for many strings than ranking them all.
    are_many_strings = rows.dtype.kind in "SU" and repays_parts(rows)
    if rows.dtype.kind != "V" and not are_many_strings and not unranked.any():
        indices = _best_without_nan(rows, each, k, mode == "largest")
        values = rows[each, indices]
    else:
        from ._top_k import top_k

        ranks = dense_ranks(rows, unranked, threads)
        indices = top_k(ranks, k, mode=mode, nan=nan, where=eligible, method=method, threads=threads or None).indices
        values = rows[each, indices]
        values[indices < 0] = np.nan if rows.dtype.kind in "fc" else np.zeros((), rows.dtype)
    return values.reshape(shape).swapaxes(axis, -1), indices.reshape(shape).swapaxes(axis, -1)
