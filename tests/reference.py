"""Plain, slow answers that share no code with fastsel. They rest on NumPy's stable sort alone."""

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
