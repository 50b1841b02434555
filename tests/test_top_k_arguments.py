"""top_k's front: containers, options and errors."""

import array
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import reference
import scipy.sparse
from numpy.testing import assert_array_equal
from processes import run_python
from samples import sample

import fastsel

ROW = [3, 9, 1, 9, 7]


def unaligned(a):
    copy = np.ndarray(a.shape, a.dtype, bytearray(a.nbytes + 1), 1)
    copy[...] = a
    return copy


@pytest.mark.parametrize(
    "container",
    [
        list, tuple, pd.Series, bytearray, lambda row: array.array("d", row),
        lambda row: memoryview(np.array(row)), lambda row: np.array(row, ">f4"),
        lambda row: np.array(row, ">m8[s]"), lambda row: unaligned(np.array(row, "f8")),
        lambda row: np.broadcast_to(np.array(row), (5,)), lambda row: np.array([(0, x) for x in row], "i1,i4")["f1"],
    ],
)  # fmt: skip
def test_containers(backend, container):
    a = container(ROW)
    values, indices = backend.top_k(a, 3)
    assert type(values) is type(indices) is np.ndarray
    assert values.dtype == np.asarray(a).dtype
    assert (values.astype(int).tolist(), indices.tolist()) == ([9, 9, 7], [1, 3, 4])


def test_read_only_memory_map(backend, tmp_path):
    a = sample("random", "f4", (30, 500))
    np.save(tmp_path / "a.npy", a)
    result = backend.top_k(np.load(tmp_path / "a.npy", mmap_mode="r"), 4)
    assert_array_equal(result.indices, reference.top_k(a, 4)[1])


@pytest.mark.parametrize("k", [np.int8(2), np.uint64(2), np.array(2)])
def test_k_is_any_integer(k):
    assert fastsel.top_k(ROW, k).indices.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("shape", "k", "axis", "expected"),
    [((0,), 0, -1, (0,)), ((0, 5), 2, 1, (0, 2)), ((4, 5), 0, 0, (0, 5)), ((), 1, None, (1,)), ((3, 0), 0, None, (0,))],
)
def test_empty_and_scalar_shapes(backend, shape, k, axis, expected):
    values, indices = backend.top_k(np.zeros(shape, np.float32), k, axis=axis)
    assert (values.shape, indices.shape, values.dtype) == (expected, expected, np.float32)


def test_int32_indices(backend):
    indices = backend.top_k([ROW, ROW], 3, index_dtype=np.int32, where=np.array(ROW) > 7).indices
    assert (indices.dtype, indices.tolist()) == (np.int32, [[1, 3, -1]] * 2)
    with pytest.raises(ValueError, match="int32 cannot index an axis of length 2147483649"):
        backend.top_k(np.broadcast_to(np.int8(0), 2**31 + 1), 1, index_dtype="int32")


@pytest.mark.parametrize(
    "layout", [np.array, np.asfortranarray, unaligned, lambda x: x.astype(x.dtype.newbyteorder()), lambda x: x[::-1]]
)
@pytest.mark.parametrize("index_dtype", [np.int32, np.int64])
def test_out(backend, layout, index_dtype):
    a = sample("random", "f4", (3, 4, 50, 2))
    out = layout(np.zeros((3, 4, 5, 2), np.float32)), layout(np.zeros((3, 4, 5, 2), index_dtype))
    result = backend.top_k(a, 5, axis=2, out=out)
    assert result.values is out[0]
    assert result.indices is out[1]
    for actual, expected in zip(out, reference.top_k(a, 5, axis=2)):
        assert_array_equal(actual, expected)


def test_refused_out_is_left_alone(backend):
    a, spare = np.arange(10), np.zeros(2, np.int64)
    for out, error, message in [
        ((a[:2], spare), ValueError, "overlaps the input"),
        ((spare, spare), ValueError, r"overlaps out\[1\]"),
        ((np.zeros(3, np.int64), spare), ValueError, r"shape \(2,\), not \(3,\)"),
        ((np.zeros(2), spare), TypeError, "dtype int64, not float64"),
        ((spare, np.zeros(2, np.int16)), TypeError, "int64 or int32, not int16"),
        ((np.broadcast_to(np.arange(2), 2), spare), ValueError, "read-only"),
        ((np.lib.stride_tricks.as_strided(spare.copy(), [2], [0]), spare), ValueError, "broadcast"),
        ((a[::-1][:2], spare), ValueError, "overlaps the input"),
        (([0, 0], spare), TypeError, "must be an array"),
        (spare, TypeError, "pair"),
    ]:
        with pytest.raises(error, match=message):
            backend.top_k(a, 2, out=out)
    with pytest.raises(ValueError, match="overlaps the input"):
        backend.top_k(a, 2, out=(spare.copy(), spare), where=spare.view(bool)[:10])
    assert (a.tolist(), spare.tolist()) == (list(range(10)), [0, 0])


@pytest.mark.parametrize(
    ("a", "k", "options", "error", "message"),
    [
        (ROW, 6, {}, ValueError, "k must be from 0 to the axis length 5, not 6"),
        (ROW, -1, {}, ValueError, "not -1"),
        (ROW, 2.0, {}, TypeError, "k must be an integer, not 2.0"),
        (ROW, np.array([2]), {}, TypeError, "k must be an integer"),
        (ROW, 2, {"axis": 1}, np.exceptions.AxisError, "axis 1"),
        (ROW, 2, {"axis": -1.0}, TypeError, "axis must be an integer"),
        (5, 1, {}, np.exceptions.AxisError, "dimension 0"),
        (ROW, 2, {"mode": "max"}, ValueError, "mode .* not 'max'"),
        (ROW, 2, {"nan": "first"}, ValueError, "nan .* not 'first'"),
        (ROW, 2, {"method": "radix"}, ValueError, "method .* not 'radix'"),
        (ROW, 2, {"threads": 0}, ValueError, "threads .* not 0"),
        (ROW, 2, {"device": "gpu"}, ValueError, "device .* not 'gpu'"),
        (ROW, 2, {"index_dtype": np.uint8}, TypeError, "index_dtype"),
        (ROW, 2, {"where": [1, 0, 1, 0, 1]}, TypeError, "where must be boolean, not int64"),
        (ROW, 2, {"where": [True, False]}, ValueError, r"where has shape \(2,\)"),
        (np.ma.array(ROW), 2, {}, TypeError, "masked array.*where="),
        (scipy.sparse.eye_array(3), 2, {}, TypeError, "SciPy sparse"),
        (scipy.sparse.eye(3), 2, {}, TypeError, "SciPy sparse"),
    ],
)
def test_errors_name_their_cause(a, k, options, error, message):
    with pytest.raises(error, match=message):
        fastsel.top_k(a, k, **options)


@pytest.mark.parametrize("dtype", ["U4", "S4", "T", object, complex, np.longdouble, "i4,i4"])
@pytest.mark.parametrize("mode", ["largest", "smallest"])
def test_other_dtypes(dtype, mode):
    numbers = np.random.default_rng(0).integers(1000, 1012, (40, 3))
    for options in ({"axis": 0}, {"axis": None}, {"axis": 0, "where": numbers > 1010}):
        values, indices = fastsel.top_k(numbers.astype(dtype), 7, mode=mode, **options)
        expected = reference.top_k(numbers, 7, mode=mode, **options)
        assert_array_equal(indices, expected[1])
        assert_array_equal(values[indices >= 0], expected[0].astype(dtype)[indices >= 0])


@pytest.mark.parametrize("dtype", [object, complex, np.longdouble])
def test_nan_in_other_dtypes(dtype):
    a = np.array([[2, np.nan, 3, np.nan, 1], [np.nan] * 5], dtype)
    assert fastsel.top_k(a, 4).indices.tolist() == [[2, 0, 4, 1], [0, 1, 2, 3]]
    assert fastsel.top_k(a[0], 3, nan="largest").indices.tolist() == [1, 3, 2]


def test_calls_from_several_threads(backend):
    inputs = [sample("random", "f4", (4, 30_000), seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda a: backend.top_k(a, 20), inputs))
    for a, result in zip(inputs, results):
        assert_array_equal(result.indices, reference.top_k(a, 20)[1])


def test_import_loads_no_heavy_library():
    code = "import sys, fastsel; fastsel.top_k([1], 1); print({'torch', 'pycuda', 'scipy', 'dask'} & {*sys.modules})"
    assert run_python(code).stdout == "set()\n"


def test_environment_forces_the_instruction_set():
    code = "import fastsel; print(fastsel.cpu.kernels.__name__)"
    assert run_python(code, FASTSEL_ISA="baseline").stdout == "fastsel.cpu._baseline\n"
    assert "FASTSEL_ISA is 'mmx'" in run_python(code, FASTSEL_ISA="mmx").stderr
