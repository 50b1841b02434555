"""Plain, slow answers that share no code with fastsel. They rest on NumPy's stable sort alone."""

import itertools

import numpy as np


def comparable(a):
    """(numbers that order as `a` does, which items are NaN)."""
    if a.dtype.kind in "mM":
        return a.astype(a.dtype.newbyteorder("=")).view(np.int64), np.isnat(a)
    if a.dtype.kind in "iub":
        return a, np.zeros(a.shape, bool)
    with np.errstate(invalid="ignore"):
        wide = a.astype(np.float64)
    return np.where(np.isnan(wide), 0.0, wide), np.isnan(wide)


def top_k(a, k, axis=-1, mode="largest", nan="last", where=None):
    a = np.asarray(a)
    eligible = np.broadcast_to(True if where is None else where, a.shape)
    if axis is None:
        a, eligible, axis = a.reshape(-1), eligible.reshape(-1), 0
    numbers, is_nan = comparable(a)
    if mode == "largest":
        numbers = -numbers if numbers.dtype.kind == "f" else ~numbers
    behind = ~is_nan if (mode, nan) == ("largest", "largest") else is_nan
    order = np.lexsort((numbers, behind, ~eligible), axis=axis)
    indices = np.take(order, np.arange(k), axis=axis)
    values = np.take_along_axis(a, indices, axis=axis)
    left_over = ~np.take_along_axis(eligible, indices, axis=axis)
    indices[left_over] = -1
    values[left_over] = "NaT" if a.dtype.kind in "mM" else 0 if a.dtype.kind in "iub" else np.nan
    return values, indices


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.tobytes() != expected.tobytes():
        raw = f"u{actual.itemsize}"
        np.testing.assert_array_equal(actual.view(raw), expected.view(raw))


def _as_rows(a, axis):
    if axis is None:
        return a.reshape(-1, 1)
    moved = np.moveaxis(a, axis, 0)
    return moved.reshape(len(moved), int(np.prod(moved.shape[1:])))


def _groups_in_order(a, axis, order, equal_nan):
    """(first index, inverse, counts) of the runs that the items form in this order."""
    numbers, is_nan = comparable(_as_rows(a, axis)[order])
    differs = (numbers[1:] != numbers[:-1]) | (is_nan[1:] != is_nan[:-1]) | (is_nan[1:] & (not equal_nan))
    begins = np.concatenate([[True], differs.any(axis=1)])[: len(order)]
    inverse = np.empty(len(order), np.int64)
    inverse[order] = begins.cumsum() - 1
    return order[begins], inverse, np.bincount(inverse)


def _with_values(a, axis, index, inverse, counts):
    if axis is None:
        return a.reshape(-1)[index], index, inverse.reshape(a.shape), counts
    return np.take(a, index, axis), index, inverse, counts


def unique(a, axis=None, equal_nan=True, sorted=True):
    """(values, index, inverse, counts)."""
    numbers, is_nan = comparable(_as_rows(a, axis))
    columns = [part[:, column] for column in range(numbers.shape[1])[::-1] for part in (numbers, is_nan)]
    order = np.lexsort(columns) if columns else np.arange(len(numbers))
    index, inverse, counts = _groups_in_order(a, axis, order, equal_nan)
    if not sorted:
        as_met = np.argsort(index, kind="stable")
        index, inverse, counts = index[as_met], np.argsort(as_met, kind="stable")[inverse], counts[as_met]
    return _with_values(a, axis, index, inverse, counts)


def unique_consecutive(a, axis=None, equal_nan=True):
    return _with_values(a, axis, *_groups_in_order(a, axis, np.arange(len(_as_rows(a, axis))), equal_nan))


def segment_top_k(values, offsets, k, **options):
    rows = itertools.pairwise(offsets)
    indices = [start + top_k(values[start:stop], min(k, stop - start), **options)[1] for start, stop in rows]
    starts = np.cumsum([0, *map(len, indices)])
    indices = np.concatenate([np.zeros(0, np.int64), *indices])
    return values[indices], indices, starts


def coalesce(indices, values, reduce):
    """One call of NumPy's reduction for each cell."""
    cells = {}
    for entry, point in enumerate(map(tuple, np.transpose(indices).tolist())):
        cells.setdefault(point, []).append(entry)
    points = sorted(cells)
    if reduce in ("first", "last"):
        return np.array(points).T, values[[cells[point][0 if reduce == "first" else -1] for point in points]]
    floating = values.dtype.kind in "fcV"
    wide = values.astype(complex if values.dtype.kind == "c" else float) if floating else values
    with np.errstate(all="ignore"):
        reduced = np.array([getattr(np, reduce)(wide[cells[point]], axis=0) for point in points])
        return np.array(points).T, reduced.astype(values.dtype) if floating else reduced


def assert_same_values(actual, expected):
    """Zeros and NaNs may differ in sign and payload."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    for ours, theirs in zip(comparable(actual), comparable(expected)):
        if not np.array_equal(ours, theirs):
            np.testing.assert_array_equal(ours, theirs)
