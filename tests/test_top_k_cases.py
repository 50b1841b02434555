"""Inputs that other libraries got wrong, each with its literal answer."""

import itertools

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal


@pytest.fixture(params=["auto", "select", "sort", "heap"])
def top_k(request, backend):
    if backend.device and request.param == "heap":
        with pytest.raises(ValueError, match="heap"):
            backend.top_k([1], 1, method="heap")
        return backend.top_k
    return lambda *args, **options: backend.top_k(*args, method=request.param, **options)


def test_ties_go_to_the_lower_index(top_k):
    assert top_k([3, 2, 3, 2, 1, 1], 3).indices.tolist() == [0, 2, 1]
    assert top_k(np.zeros(10), 3).indices.tolist() == [0, 1, 2]


def test_zeros_tie_and_keep_their_signs(top_k):
    values, indices = top_k([-0.0, 0.0, -0.0, -1.0], 3)
    assert indices.tolist() == [0, 1, 2]
    assert np.signbit(values).tolist() == [True, False, True]


def test_values_that_differ_only_in_low_bits(top_k):
    rows = np.tile((1 + np.arange(16385) * 2.0**-23).astype(np.float32), (33, 1))
    assert_array_equal(top_k(rows, 2048).indices, np.tile(np.arange(16384, 14336, -1), (33, 1)))


def test_position_of_nan_does_not_matter(top_k):
    for row in itertools.permutations([nan, 1, 2, 3]):
        assert top_k(row, 3).values.tolist() == [3, 2, 1]


def test_nan_is_not_infinity(top_k):
    assert top_k([nan, inf, inf, 3], 4, mode="smallest").indices.tolist() == [3, 1, 2, 0]
    assert top_k([inf, nan, 3, -nan], 4, nan="largest").indices.tolist() == [1, 3, 0, 2]


def test_smallest_is_not_negation(top_k):
    assert top_k(np.array([0, 1, 2, 254, 255], np.uint8), 3, mode="smallest").values.tolist() == [0, 1, 2]


def test_unsorted_values_match_their_indices(top_k):
    assert set(zip(*top_k([1, 9, 3, 7], 2, sorted=False))) == {(9, 1), (7, 3)}


def test_k_has_no_cap(top_k):
    assert_array_equal(top_k(np.arange(100_000), 40_000).values, np.arange(99_999, 59_999, -1))


def test_too_few_eligible_items(top_k):
    values, indices = top_k([5.0, 4.0, 3.0], 2, where=[False, False, True])
    assert indices.tolist() == [2, -1]
    assert_array_equal(values, [3, nan])


def test_float16_is_ordered(top_k):
    rng = np.random.default_rng(0)
    a = rng.choice((1e4 * rng.standard_normal(300)).astype(np.float16), 100_000)
    assert_array_equal(top_k(a, a.size, mode="smallest").indices, np.argsort(a, kind="stable"))


@pytest.mark.huge
@pytest.mark.parametrize("length", [2**31 + 2, 2**32 + 2])
def test_offsets_past_32_bits(backend, length):
    a = np.zeros(length, np.int8)
    a[-1] = 1
    assert backend.top_k(a, 1).indices.tolist() == [length - 1]
    assert backend.top_k(a, 10_000).indices.tolist() == [length - 1, *range(9999)]
    assert backend.top_k(a.reshape(-1, 2), 2, axis=0).indices.tolist() == [[0, length // 2 - 1], [1, 0]]
