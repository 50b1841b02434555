"""unique's literal answers, its agreement with NumPy, and its errors."""

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

import fastsel


def as_lists(results):
    return [result.tolist() for result in results]


def test_nan_rows_merge(backend):
    rows = [[2, 1], [nan, 1], [2, 1], [nan, 1]]
    assert_array_equal(backend.unique(rows, axis=0), [[2, 1], [nan, 1]])
    assert_array_equal(backend.unique(rows, axis=0, equal_nan=False), [[2, 1], [nan, 1], [nan, 1]])


def test_rows_are_in_numeric_order(backend):
    assert backend.unique([[256, 257], [255, 256], [-1, 0]], axis=0).tolist() == [[-1, 0], [255, 256], [256, 257]]


def test_nan_counts(backend):
    assert backend.unique([1, 1, nan, nan], return_counts=True)[1].tolist() == [2, 2]
    assert backend.unique([1, 1, nan, nan], return_counts=True, equal_nan=False)[1].tolist() == [2, 1, 1]


def test_order_of_first_appearance(backend):
    assert as_lists(backend.unique([0, 0, 2, 1, 1, 1], return_counts=True, sorted=False)) == [[0, 2, 1], [2, 1, 3]]


def test_zeros_are_one_value(backend):
    assert as_lists(backend.unique([-0.0, 0.0, -0.0], True, True, True)) == [[0], [0], [0, 0, 0], [3]]


def test_float16_is_ordered(backend):
    rng = np.random.default_rng(0)
    pool = (1e4 * rng.standard_normal(300)).astype(np.float16)
    assert backend.unique(rng.choice(pool, 100_000)).tolist() == sorted(set(pool.tolist()))


def test_patterned_keys(backend):
    for keys in (np.arange(10**6) << 32, 1e9 + np.arange(1e6)):
        assert_array_equal(backend.unique(keys), keys)
        assert_array_equal(backend.unique(keys[::-1]), keys)


def test_array_api(backend):
    x = np.array([[nan, 2], [nan, 2]])
    assert_array_equal(backend.unique_values(x), [2, nan, nan])
    assert backend.unique_counts(x).counts.tolist() == [2, 1, 1]
    assert backend.unique_inverse(x).inverse_indices.tolist() == [[1, 0], [2, 0]]
    assert backend.unique_all(x).indices.tolist() == [1, 0, 2]
    assert backend.unique_all(x)._fields == np.unique_all(x)._fields


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((), None), ((0,), None), ((0,), 0), ((2, 0), None), ((0, 3), 0), ((3, 0), 0), ((2, 3, 4), None), ((2, 3, 4), 1)],
)
def test_shapes_are_numpys(backend, shape, axis):
    a = np.arange(np.prod(shape), dtype=np.int16).reshape(shape) % 2
    expected = np.unique(a, True, True, True, axis)
    for ours, theirs in zip(backend.unique(a, True, True, True, axis), expected):
        assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("dtype", ["U2", "S2", "T", object, complex, np.longdouble, "i4,i4"])
def test_other_dtypes(dtype):
    numbers = np.random.default_rng(0).integers(10, 13, (30, 2))
    for function, options in [
        (fastsel.unique, {}), (fastsel.unique, {"sorted": False}), (fastsel.unique, {"axis": 0}),
        (fastsel.unique, {"axis": 0, "sorted": False}), (fastsel.unique_consecutive, {}),
        (fastsel.unique_consecutive, {"axis": 0}),
    ]:  # fmt: skip
        for layout in (np.array, np.asfortranarray, lambda x: x[::-1]):
            values, *parts = function(layout(numbers.astype(dtype)), True, True, True, **options)
            expected = function(layout(numbers), True, True, True, **options)
            assert_array_equal(values, expected[0].astype(dtype), strict=True)
            assert as_lists(parts) == as_lists(expected[1:])


def test_nan_in_other_dtypes():
    a = np.array([nan, nan, 1j])
    assert fastsel.unique_consecutive(a, return_counts=True)[1].tolist() == [2, 1]
    assert fastsel.unique_consecutive(a, return_counts=True, equal_nan=False)[1].tolist() == [1, 1, 1]
    assert fastsel.unique(a[:, None], return_counts=True, axis=0)[1].tolist() == [1, 2]


def test_series(backend):
    series = pd.Series([5, 3, 5, 9])
    assert backend.unique(series, sorted=False).tolist() == series.unique().tolist()


@pytest.mark.parametrize("function", [fastsel.unique, fastsel.unique_consecutive])
def test_errors_name_their_cause(function):
    with pytest.raises(np.exceptions.AxisError, match="axis 2"):
        function([[1]], axis=2)
    with pytest.raises(TypeError, match="masked array"):
        function(np.ma.array([1]))
    with pytest.raises(ValueError, match="threads"):
        function([1], threads=-1)


@pytest.mark.huge
def test_counts_past_32_bits(backend):
    a = np.zeros(2**32 + 1, np.uint8)
    for function in (backend.unique, backend.unique_consecutive):
        assert as_lists(function(a, return_counts=True)) == [[0], [2**32 + 1]]
    a[-1] = 7
    for function in (backend.unique, backend.unique_consecutive):
        assert as_lists(function(a, True, False, True)) == [[0, 7], [0, 2**32], [2**32, 1]]


def test_results_that_span_many_huge_pages():
    a = np.random.default_rng(0).integers(0, 1 << 62, 4_300_001)
    values, index, inverse = fastsel.unique(a, True, True, threads=3)
    assert (np.diff(values) > 0).all()
    np.testing.assert_array_equal(values[inverse], a)
    np.testing.assert_array_equal(a[index], values)
    assert all(x.flags.writeable and x.flags.c_contiguous for x in (values, index, inverse))
