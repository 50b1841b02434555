"""top_k for dtypes without a key: NumPy ranks the items, and the fast path selects among the ranks."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ._host import NUMPY
from ._layout import broadcast


def is_nan(array: NDArray[Any]) -> NDArray[np.bool_]:
    if array.dtype.kind == "T":
        return np.asarray(np.isnan(array), bool)
    if array.dtype.kind in "SU" or array.dtype.names:
        return np.zeros(array.shape, bool)
    return np.asarray(array != array, bool)


def _shortlist(rows: NDArray[Any], k: int, largest: bool) -> NDArray[np.intp]:
    """For each row without NaN, ascending columns that include its best k and all that tie with them."""
    kth = rows.shape[1] - k if largest else k - 1
    threshold = np.partition(rows, kth, axis=1)[:, kth, None]
    losing = rows < threshold if largest else threshold < rows
    width = rows.shape[1] - losing.sum(axis=1).min()
    return np.argsort(losing, axis=1, kind="stable")[:, :width]


def dense_ranks(rows: NDArray[Any], unranked: NDArray[np.bool_]) -> NDArray[np.timedelta64]:
    """Equal items of a row get equal ranks, and unranked ones get NaT without being compared."""
    if unranked.any():
        stand_in = np.take_along_axis(rows, unranked.argmin(axis=1)[:, None], axis=1)
        rows = np.where(unranked, stand_in, rows)
        rows[unranked.all(axis=1)] = np.zeros((), rows.dtype)
    order = np.argsort(rows, axis=1, kind="stable")
    ordered = np.take_along_axis(rows, order, axis=1)
    steps = np.zeros(rows.shape, np.int64)
    steps[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    ranks = np.empty(rows.shape, "m8[s]")
    np.put_along_axis(ranks.view(np.int64), order, steps.cumsum(axis=1), axis=1)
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
    threads: int | None,
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    from ._top_k import top_k

    if mask is not None:
        mask = broadcast(NUMPY, mask, array.shape, "where")
    if axis is None:
        array, mask, axis = array.reshape(-1), None if mask is None else mask.reshape(-1), 0
    array = np.moveaxis(array, axis, -1)
    shape = (*array.shape[:-1], k)
    if k == 0 or array.size == 0:
        values, indices = np.empty(shape, array.dtype), np.empty(shape, np.int64)
        return np.moveaxis(values, -1, axis), np.moveaxis(indices, -1, axis)

    rows = array.reshape(-1, array.shape[-1])
    eligible = None if mask is None else np.moveaxis(mask, axis, -1).reshape(rows.shape)
    unranked = is_nan(rows) if eligible is None else is_nan(rows) | ~eligible
    columns = None
    if rows.dtype.kind != "V" and not unranked.any():
        columns = _shortlist(rows, k, mode == "largest")
        rows, unranked, eligible = np.take_along_axis(rows, columns, axis=1), columns < 0, None
    ranks = dense_ranks(rows, unranked)
    indices = top_k(ranks, k, mode=mode, nan=nan, where=eligible, method=method, threads=threads).indices
    values = np.take_along_axis(rows, indices, axis=1)
    values[indices < 0] = np.nan if rows.dtype.kind in "fc" else np.zeros((), rows.dtype)
    if columns is not None:
        indices = np.take_along_axis(columns, indices, axis=1)
    return np.moveaxis(values.reshape(shape), -1, axis), np.moveaxis(indices.reshape(shape), -1, axis)
