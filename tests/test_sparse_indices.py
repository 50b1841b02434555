"""flatten_indices, unflatten_indices and coalesce."""

import ml_dtypes
import numpy as np
import pytest
import reference
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import DTYPES, FLOATS, INTEGERS, sample

import fastsel
from fastsel._coalesce import REDUCTIONS


def points(shape, count, dtype=np.int64, seed=0):
    rng = np.random.default_rng(seed)
    return np.array([rng.integers(0, min(size, np.iinfo(dtype).max), count, dtype) for size in shape])


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("shape", [(7,), (300, 1, 70_000), (1 << 33, 1 << 29), (2,) * 31, (1,) * 29 + (5, 9)])
def test_flatten_and_back(backend, dtype, shape):
    indices = points(shape, 20_011 if len(shape) < 5 else 700, dtype)
    expected = np.ravel_multi_index(indices.astype(np.int64), shape)
    for layout in (indices, indices.T.copy().T, tuple(indices), indices.astype(dtype.newbyteorder())):
        assert_array_equal(backend.flatten_indices(layout, shape, threads=3), expected, strict=True)
    assert_array_equal(backend.unflatten_indices(expected, shape, threads=3), indices.astype(np.int64), strict=True)


@given(st.lists(st.integers(1, 1 << 62) | st.integers(1, 9), max_size=80), st.randoms())
def test_any_shape_round_trips(backend, sizes, random):
    shape, cells = [], 1
    for size in sizes:
        shape.append(min(size, (2**63 - 1) // cells))
        cells *= shape[-1]
    flat = [0, cells - 1, random.randrange(cells)]
    indices = backend.unflatten_indices(flat, shape)
    for column, rest in zip(indices.T.tolist(), flat):
        for size, coordinate in zip(shape[::-1], column[::-1], strict=True):
            rest, expected = divmod(rest, size)
            assert coordinate == expected
    assert backend.flatten_indices(indices, shape).tolist() == flat


def test_shapes_of_entries(backend):
    assert backend.flatten_indices(np.array([[49999], [49999]], np.int32), (50000, 50000)).tolist() == [2499999999]
    assert backend.flatten_indices((1, 2), (2, 3)).tolist() == 5
    assert backend.flatten_indices(([[0], [1]], np.uint8([0, 2])), (2, 3)).tolist() == [[0, 2], [3, 5]]
    assert backend.flatten_indices([[], []], (0, 3)).shape == (0,)
    assert backend.unflatten_indices(np.uint8([[200, 5]]).T, (30, 7)).tolist() == [[[28], [0]], [[4], [5]]]
    assert backend.unflatten_indices(5, (2, 3)).tolist() == [1, 2]
    assert backend.unflatten_indices([], (0, 3)).shape == (2, 0)


@pytest.mark.parametrize(
    ("dtype", "bad"),
    [("i1", -1), ("i1", -128), ("u1", 255), ("i4", 100), ("i8", -(2**63)), ("u8", 2**63), ("i8", 2**32)],
)
def test_the_first_bad_entry_is_named(backend, dtype, bad):
    indices = points((100,) * 3, 60_000, dtype)
    indices[2, 41_234] = indices[0, 41_235] = indices[0, 59_000] = bad
    message = rf"entry 41234 of indices is \(\d+, \d+, {bad}\), which is outside shape .* in dimension 2"
    with pytest.raises(ValueError, match=message):
        backend.flatten_indices(indices, (100,) * 3, threads=3)
    with pytest.raises(ValueError, match=message):
        backend.coalesce(indices, None, (100,) * 3)
    with pytest.raises(ValueError, match=rf"flat\[41235\] is {bad}"):
        backend.unflatten_indices(indices[0], (10, 10), threads=3)


def test_errors_name_their_cause(backend):
    for call, error, message in [
        (lambda: backend.flatten_indices([[0], [3]], (2, 3)), ValueError, "entry 0 .* dimension 1"),
        (lambda: backend.flatten_indices([[0], [0]], (2, 0)), ValueError, "entry 0 .* dimension 1"),
        (lambda: backend.flatten_indices(np.int8([[-1]]), (1000,)), ValueError, "entry 0"),
        (lambda: backend.flatten_indices(np.zeros((5, 2), int), (2, 3)), ValueError, "5 dimensions"),
        (lambda: backend.flatten_indices([[0.0]], (2,)), TypeError, "integers, not float64"),
        (lambda: backend.flatten_indices([[0, 0], [0] * 3], (2, 2)), ValueError, "one shape"),
        (lambda: backend.flatten_indices([[0]], (-2,)), ValueError, "each size"),
        (lambda: backend.flatten_indices([[0]], (2.0,)), TypeError, "each size"),
        (lambda: backend.flatten_indices([[5]] * 4, (10**6,) * 4), ValueError, "more than 2"),
        (lambda: backend.unflatten_indices([5], (2**62, 2)), ValueError, "more than 2"),
        (lambda: backend.unflatten_indices([0], (0, 2)), ValueError, r"flat\[0\] is 0"),
        (lambda: backend.coalesce([[0]], [1, 2], (2,)), ValueError, r"values has shape \(2,\)"),
        (lambda: backend.coalesce([[0]], [1], (2,), reduce="add"), ValueError, "reduce .* 'add'"),
        (lambda: backend.coalesce([[0]], np.zeros(1, "M8[s]"), (2,)), TypeError, "'sum' does not apply"),
        (lambda: backend.coalesce([0, 1], [1], (2, 2)), ValueError, r"shape \(ndim, nnz\)"),
        (lambda: backend.coalesce([[0], [-1]], None, (2**62,) * 2), ValueError, "dimension 1"),
    ]:
        with pytest.raises(error, match=message):
            call()


def check_coalesce(backend, indices, values, shape, reduce, **options):
    merged, reduced = backend.coalesce(indices, values, shape, reduce=reduce, **options)
    expected = reference.coalesce(indices, values, reduce)
    assert_array_equal(merged, expected[0], strict=True)
    assert (reduced.dtype, reduced.shape) == (expected[1].dtype, expected[1].shape)
    if reduce in ("first", "last"):
        assert reduced.tobytes() == expected[1].tobytes()
    elif reduced.dtype.kind in "fcV":
        tolerance = float(ml_dtypes.finfo(reduced.dtype).eps) * (reduced.dtype.char in "efFE") or 1e-11
        assert_allclose(reduced.astype(complex), expected[1].astype(complex), rtol=tolerance * (reduce[1] not in "ia"))
    else:
        assert_array_equal(reduced, expected[1])


@pytest.mark.parametrize("dtype", [*DTYPES, np.dtype("c8"), np.dtype("c16")], ids=str)
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_every_reduction_and_dtype(backend, dtype, reduce):
    if (dtype.kind, reduce) in [("M", "sum"), ("M", "mean"), ("M", "prod"), ("m", "prod")]:
        with pytest.raises(TypeError, match="does not apply"):
            backend.coalesce([[0]], np.zeros(1, dtype), (1,), reduce=reduce)
        return
    indices = points((9, 20), 700)
    for trailing in [(), (3,)]:
        if dtype.kind == "c":
            values = sample("few", "f8", (700, *trailing, 2)).view("c16")[..., 0].astype(dtype)
        else:
            values = sample("walk" if dtype.kind == "m" else "random", dtype, (700, *trailing))
        if dtype.kind in "fcVmM":
            values[::97] = "NaT" if dtype.kind in "mM" else np.nan
        check_coalesce(backend, indices, values, (9, 20), reduce)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_single_values_of_every_bit_pattern_survive(backend, dtype):
    values = np.arange(1 << 16, dtype="u2").view(dtype) if dtype.itemsize == 2 else sample("bits", dtype, 1 << 16)
    reference.assert_same_values(backend.coalesce([np.arange(1 << 16)], values, (1 << 16,)).values, values)


def test_halves_round_once(backend):
    pairs = sample("bits", "f2", (50_000, 2))
    with np.errstate(all="ignore"):
        expected = pairs.astype(float).prod(axis=1).astype("f2")
    result = backend.coalesce([np.arange(100_000) // 2], pairs.ravel(), (50_000,), reduce="prod")
    reference.assert_same_values(result.values, expected)


@pytest.mark.parametrize("trailing", [(), (2,), (3, 200), (0,)])
@pytest.mark.parametrize("in_order", [False, True])
def test_long_runs(backend, trailing, in_order):
    count = 2000 if 200 in trailing else 70_000
    cells = np.random.default_rng(0).zipf(2.2, count).clip(0, 999)
    indices = (np.sort(cells) if in_order else cells)[None]
    values = sample("random", "f8", (count, *trailing)) + 5
    for reduce in ("sum", "mean", "max", "last"):
        check_coalesce(backend, indices, values, (1000,), reduce, threads=3)
    assert len({backend.coalesce(indices, values, (1000,), threads=n).values.tobytes() for n in (1, 2, 5)}) == 1


@pytest.mark.parametrize("count", [20_000, 20_001, 20_031])
@pytest.mark.parametrize("longest", [2, 31, 70])
def test_a_few_runs_among_distinct_entries(backend, count, longest):
    cells = np.arange(count)
    for start in (*range(0, count - 999, 999), count - longest):
        cells[start : start + longest] = start
    indices, values = np.random.default_rng(0).permutation(cells)[None], np.arange(count)
    for reduce in ("sum", "last"):
        check_coalesce(backend, indices, values, (count,), reduce)


@pytest.mark.parametrize("shape", [(9,), (1 << 40, 3, 5), (3,) * 6, (3,) * 7, (2,) * 20])
@pytest.mark.parametrize("count", [50, 9000])
def test_coalesce_in_any_dimensions(backend, shape, count):
    indices, values = points(shape, count), np.arange(count)
    flat, inverse = np.unique(np.ravel_multi_index(indices, shape), return_inverse=True)
    merged, sums = backend.coalesce(indices, values, shape)
    assert_array_equal(merged, np.unravel_index(flat, shape))
    assert_array_equal(sums, np.bincount(inverse, values))
    indices[0, [17, 40]] = shape[0], -1
    with pytest.raises(ValueError, match="entry 17 of"):
        backend.coalesce(indices, values, shape)
    assert_array_equal(backend.coalesce(indices[:, :17], values[:17], shape)[1].sum(), 136)


def test_accumulators_are_wide(backend):
    one_cell = np.zeros((1, 1001), int)
    assert backend.coalesce(one_cell, np.float32([2**24] + [1] * 1000), (1,)).values.tolist() == [16778216]
    assert backend.coalesce(one_cell[:, 1:], np.ones(1000, ml_dtypes.bfloat16), (1,)).values.tolist() == [1000]
    assert backend.coalesce(one_cell, np.full(1001, 100, np.int8), (1,)).values.tolist() == [100100]


def test_shapes_beyond_64_bits(backend):
    merged, values = backend.coalesce([[5, 1, 5]] * 4, [1, 2, 4], (10**6,) * 4)
    assert (merged.tolist(), values.tolist()) == ([[1, 5]] * 4, [2, 5])
    shape = (2**63 - 1, 3, 2**62, 2**40, 2**63 - 1)
    indices = np.array([np.random.default_rng(i).choice(row, 900) for i, row in enumerate(points(shape, 3))])
    check_coalesce(backend, indices, np.arange(900), shape, "sum")
    check_coalesce(backend, points((2**32, 2**31), 50), np.arange(50), (2**32, 2**31), "sum")


def test_no_entries_and_no_values(backend):
    merged, values = backend.coalesce(np.zeros((2, 0), np.int32), np.zeros((0, 3), np.int8), (4, 4))
    assert (merged.shape, merged.dtype, values.shape, values.dtype) == ((2, 0), np.int64, (0, 3), np.int64)
    merged, values = backend.coalesce([[3, 1, 3], [0, 2, 0]], None, (4, 4))
    assert (merged.tolist(), values) == ([[1, 3], [2, 0]], None)


@pytest.mark.parametrize("dtype", [object, np.longdouble])
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_other_dtypes(dtype, reduce):
    indices, values = points((5,), 20), np.arange(1.0, 41).reshape(20, 2)
    expected = fastsel.coalesce(indices, values, (5,), reduce=reduce).values
    assert_allclose(fastsel.coalesce(indices, values.astype(dtype), (5,), reduce=reduce).values.astype(float), expected)


def test_scipy_accepts_the_result(backend):
    shape, values = (300, 200), np.arange(80_000.0)
    original = scipy.sparse.coo_array((values, tuple(points(shape, 80_000, np.int32))), shape=shape)
    merged, sums = backend.coalesce(original.coords, original.data, shape)
    assert_array_equal(scipy.sparse.coo_array((sums, merged), shape=shape).toarray(), original.toarray())


@pytest.mark.parametrize("shape", [(2, 1 << 30), (3, (1 << 31) // 3), (1, 1 << 31), (46_341, 46_340), (7, 5, 1 << 40)])
def test_unflatten_at_the_limit_of_32_bit_division(backend, shape):
    cells, rng = int(np.prod(shape)), np.random.default_rng(0)
    ends = rng.integers(1, cells // shape[-1] + 1, 300) * shape[-1]
    flat = np.concatenate([ends - 1, ends % cells, rng.integers(0, cells, 300), [cells - 1]])
    np.testing.assert_array_equal(backend.unflatten_indices(flat, shape), np.unravel_index(flat, shape))
