"""segment_top_k and sparse_top_k."""

import numpy as np
import pytest
import reference
import scipy.sparse
from numpy.testing import assert_array_equal
from samples import DTYPES, ONE_PER_WIDTH, sample

import fastsel


def check(backend, values, offsets, k, sorted=True, threads=None, **options):
    best, indices, starts = backend.segment_top_k(values, offsets, k, sorted=sorted, threads=threads, **options)
    expected = reference.segment_top_k(values, np.array(offsets, np.int64), k, **options)
    assert_array_equal(starts, expected[2], strict=True)
    reference.assert_same_bits(best, values[indices])
    assert_array_equal(indices if sorted else np.sort(indices), expected[1] if sorted else np.sort(expected[1]))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_and_order(backend, dtype):
    offsets = np.cumsum([3, 0, 1, 5, 0, 40, 700, 2, 0])
    values = sample("special", dtype, offsets[-1] + 4)
    for options in ({}, {"mode": "smallest"}, {"nan": "largest", "sorted": False}):
        check(backend, values, offsets, 4, **options)


@pytest.mark.parametrize("k", [1, 7, 100, 3000, 10**9])
@pytest.mark.parametrize("distribution", ["random", "few", "sorted"])
def test_skewed_lengths(backend, k, distribution):
    lengths = [*range(140), 255, 256, 257, 513, 1025, 4096, 9000, 20_000, 33_000, 300_000]
    offsets = np.cumsum([0, *np.random.default_rng(0).permutation(lengths)])
    for i, dtype in enumerate(ONE_PER_WIDTH):
        values = sample(distribution, dtype, offsets[-1])
        check(backend, values[:: -1 if i == 1 else 1], offsets, k, threads=i + 1, sorted=i != 3)


def test_many_tiny_rows(backend):
    offsets = np.cumsum(np.random.default_rng(0).integers(0, 4, 9000))
    check(backend, sample("few", "f4", offsets[-1]), offsets.astype(np.uint16), 2, threads=3)


def test_nothing_to_select(backend):
    for values, offsets, k in [([], [0], 3), ([], [0, 0], 3), ([1.0, 2.0], [0, 2], 0)]:
        best, indices, starts = backend.segment_top_k(values, offsets, k)
        assert (best.shape, indices.shape, starts.tolist()) == ((0,), (0,), [0] * len(offsets))
    assert backend.segment_top_k([1, 2], [0, 2], 10**30).values.tolist() == [2, 1]


def test_other_dtypes():
    assert fastsel.segment_top_k(list("badc"), [0, 2, 4], 1).values.tolist() == ["b", "d"]
    assert fastsel.segment_top_k(np.zeros(0, "U1"), [0, 0], 1).values.tolist() == []


@pytest.mark.parametrize(
    ("values", "offsets", "k", "error", "message"),
    [
        ([1, 2, 3], [0, 2, 1, 0], 1, ValueError, r"offsets\[2\] is 1"),
        ([1, 2, 3], [-1, 2], 1, ValueError, r"offsets\[0\] is -1"),
        ([1, 2, 3], [0, 4], 1, ValueError, r"offsets\[1\] is 4, .* 0 to 3"),
        ([1, 2, 3], np.uint64([0, 2**63]), 1, ValueError, r"offsets\[1\] is 9223372036854775808"),
        ([1, 2, 3], [], 1, ValueError, "not empty"),
        ([1, 2, 3], [0.0, 3.0], 1, TypeError, "offsets must hold integers"),
        ([[1, 2, 3]], [0, 1], 1, ValueError, "one-dimensional"),
        ([1, 2, 3], [0, 3], -1, ValueError, "k must not be negative"),
    ],
)
def test_errors_name_their_cause(backend, values, offsets, k, error, message):
    with pytest.raises(error, match=message):
        backend.segment_top_k(values, offsets, k)


@pytest.mark.parametrize("kind", ["csr_array", "csc_array", "coo_array", "lil_array", "csr_matrix", "dok_matrix"])
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("mode", ["largest", "smallest"])
def test_sparse_keeps_the_best_stored_entries(kind, axis, mode):
    rng = np.random.default_rng(0)
    dense = rng.integers(-4, 5, (40, 90)) * (rng.random((40, 90)) < rng.random((40, 1)) ** 2)
    matrix = getattr(scipy.sparse, kind)(dense)
    result = fastsel.sparse_top_k(matrix, 5, axis=axis, mode=mode)
    indices = reference.top_k(dense, 5, axis=axis, mode=mode, where=dense != 0)[1]
    positions = np.expand_dims(np.indices(dense.shape)[axis], -1)
    kept = (positions == np.expand_dims(np.moveaxis(indices, axis, -1), axis % 2)).any(axis=-1)
    assert type(result) is type(matrix)
    assert_array_equal(result.toarray(), dense * kept, strict=True)


def test_sparse_sums_duplicates_without_changing_its_input():
    matrix = scipy.sparse.csr_array(([2, 3, 2, 1, 1], [2, 0, 2, 1, 0], [0, 3, 3, 5]), shape=(3, 3))
    assert fastsel.sparse_top_k(matrix, 1).toarray().tolist() == [[0, 0, 4], [0, 0, 0], [1, 0, 0]]
    assert matrix.indices.tolist() == [2, 0, 2, 1, 0]
    assert fastsel.sparse_top_k(scipy.sparse.csr_array((2, 2)), 1).nnz == 0


def test_sparse_refuses_other_input():
    with pytest.raises(TypeError, match="not ndarray"):
        fastsel.sparse_top_k(np.eye(2), 1)
    with pytest.raises(ValueError, match="two-dimensional"):
        fastsel.sparse_top_k(scipy.sparse.coo_array(np.ones(3)), 1)
