"""Strings, complex numbers and records, which are grouped as rows of numbers, against NumPy's own sort."""

import itertools
from collections import Counter

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastsel
from fastsel import _groups, _parts

SIZE = 2 * _parts.FEWEST_ITEMS
NUMBERS = [0.0, -0.0, 1.5, -1.5, np.inf, -np.inf, 1e-40]


def draw(dtype, size=SIZE, seed=0):
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    items = np.zeros(size, dtype)
    if dtype.names:
        for number, name in enumerate(dtype.names):
            items[name] = draw(dtype[name].base, items[name].size, seed + number).reshape(items[name].shape)
    elif dtype.type in (np.str_, np.bytes_, np.void):
        part, codes = ("u4", [0, 32, 97, 0x100, 0x10FFFF]) if dtype.kind == "U" else ("u1", [0, 32, 127, 128, 255])
        pool = rng.choice(np.array(codes, part), (300, dtype.itemsize // np.dtype(part).itemsize))
        for row in range(1, 300):  # shared beginnings, and short strings
            shared, length = rng.integers(pool.shape[1] + 1, size=2)
            pool[row, :shared], pool[row, shared + length :] = pool[row - 1, :shared], 0
        items[:] = pool.view(dtype.newbyteorder("="))[rng.integers(0, 300, size), 0]
    elif dtype.kind == "c":
        items.real, items.imag = rng.choice(NUMBERS, (2, size))
    else:
        items[:] = rng.choice(NUMBERS, size) if dtype.kind == "f" else rng.integers(-2, 3, size).astype(dtype)
    return items


def check_unique(a, **options):
    for flags in [(False, False, False), (False, True, False), (False, False, True), (True, True, True)]:
        ours, expected = fastsel.unique(a, *flags, **options), np.unique(a, True, True, True, **options)
        for part, wanted in zip(ours if any(flags) else [ours], itertools.compress(expected, (1, *flags)), strict=True):
            assert_array_equal(part, wanted, strict=True)


DTYPES = [
    "S1", "S7", "S20", "S150", "U1", "U3", ">U3", "U70", "V5", "V16", "c8", "c16", ">c16", "G", "i4,i4", "u1,>U2,f8",
    "?,m8[s],c8,S30,f2", [("one", "i8")], [("pair", "i2", 2), ("last", "u1")], [("inner", "i1,f4"), ("last", "U1")],
]  # fmt: skip


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_unique(dtype):
    a = draw(dtype)
    unaligned = np.zeros(SIZE, [("", "u1"), ("items", a.dtype)])["items"]
    unaligned[:] = a
    for variant in (a, a[::-2], a.reshape(64, -1).T, unaligned, a[:300], np.broadcast_to(a[:1], SIZE)):
        check_unique(variant)
    index = np.sort(np.unique(a, True)[1])
    assert_array_equal(fastsel.unique(a, sorted=False), a[index], strict=True)


@pytest.mark.parametrize("regime", ["in order", "counting", "bitmap", "hashing", "sorting", "common"])
def test_fields_in_every_regime(monkeypatch, regime):
    monkeypatch.setattr(_groups, "REGIME", regime)
    check_unique(np.sort(draw("i2,f4,S3")))


@pytest.mark.parametrize("dtype", ["S2", "U9", "c8"])
def test_rows(dtype):
    check_unique(draw(dtype).reshape(-1, 2), axis=0)


@pytest.mark.parametrize("equal_nan", [True, False])
@pytest.mark.parametrize("dtype", ["c8", "c16", "i1,f8"])
def test_nans_stay_in_numpys_order(dtype, equal_nan):
    a = draw(dtype)
    (a["f1"] if a.dtype.names else a.imag)[::500] = np.nan
    ours, expected = (module.unique(a, True, True, True, equal_nan=equal_nan) for module in (fastsel, np))
    assert [part.tobytes() for part in ours] == [part.tobytes() for part in expected]


@pytest.mark.parametrize(("source", "dtype"), [("U3", object), ("S7", object), ("U3", "T")])
def test_strings_of_any_width(source, dtype):
    a = draw(source)
    values, *parts = fastsel.unique(a.astype(dtype).reshape(64, -1), True, True, True)
    expected = np.unique(a.reshape(64, -1), True, True, True)
    assert_array_equal(values, expected[0].astype(dtype), strict=True)
    assert [part.tolist() for part in parts] == [part.tolist() for part in expected[1:]]


@pytest.mark.parametrize("dtype", [object, "T"])
@pytest.mark.parametrize("size", [1, 50, SIZE])
@pytest.mark.parametrize("distinct", [3, 10**6])
@pytest.mark.parametrize("ordered", [True, False])
def test_python_strings(dtype, size, distinct, ordered):
    listed = [f"é{number}" + "\0" * (number % 2) for number in np.random.default_rng(0).integers(distinct, size=size)]
    counts, firsts = Counter(listed), {item: at for at, item in reversed(list(enumerate(listed)))}
    expected = sorted(counts) if ordered else list(counts)
    a = np.array(listed[::-1], dtype)[::-1]
    values, index, inverse, found_counts = fastsel.unique(a, True, True, True, sorted=ordered)
    assert values.dtype == a.dtype
    assert values.tolist() == fastsel.unique(a, sorted=ordered).tolist() == expected
    assert index.tolist() == [firsts[item] for item in expected]
    assert values[inverse].tolist() == listed
    assert found_counts.tolist() == [counts[item] for item in expected]


@pytest.mark.parametrize(("ordered", "expected"), [(True, ["a", "b", "cc"]), (False, ["b", "cc", "a"])])
def test_strings_whose_hashes_collide(monkeypatch, ordered, expected):
    monkeypatch.setattr(_parts, "hash_strings", lambda objects: np.array(list(map(len, objects))))
    assert fastsel.unique(np.array(["b", "cc", "a", "b"], object), sorted=ordered).tolist() == expected


def test_other_objects_among_strings():
    class Reversed(str):
        def __lt__(self, other):
            return str.__gt__(self, other)

    a = np.array([*"ab" * SIZE], object)
    assert fastsel.unique(np.array(list(map(Reversed, a)), object)).tolist() == ["b", "a"]
    a[1] = None
    with pytest.raises(TypeError, match="not supported between"):
        fastsel.unique(a)
    missing = np.array(["a", np.nan, "b", "b"] * SIZE, np.dtypes.StringDType(na_object=np.nan))
    assert fastsel.unique(missing, return_counts=True)[1].tolist() == np.unique(missing, return_counts=True)[1].tolist()


def test_dtypes_that_only_look_like_raw_bytes():
    check_unique(np.random.default_rng(0).integers(-3, 4, SIZE).astype(ml_dtypes.float8_e4m3fn))
    check_unique(np.zeros(SIZE, [("empty", "S0"), ("number", "i4")]))


@pytest.mark.parametrize("dtype", ["S7", ">U3", "U70", "V16", "c16", "u1,>U2,f8"])
@pytest.mark.parametrize("mode", ["largest", "smallest"])
def test_top_k(dtype, mode):
    a = draw(dtype)
    ranks = np.unique(a, return_inverse=True)[1] * (-1 if mode == "largest" else 1)
    for shape, masked in itertools.product([(1, SIZE), (16, -1), (-1, 64)], [False, True]):
        rows, where = a.reshape(shape), (np.arange(SIZE) % 3 > 0).reshape(shape) if masked else None
        expected = np.argsort(
            np.where(where, ranks.reshape(shape), SIZE) if masked else ranks.reshape(shape), stable=True
        )
        values, indices = fastsel.top_k(rows, 20, mode=mode, where=where)
        assert_array_equal(indices, expected[:, :20])
        assert_array_equal(values, np.take_along_axis(rows, indices, 1), strict=True)
    found = fastsel.segment_top_k(a, [0, SIZE], 20, mode=mode)
    assert_array_equal(found.indices, np.argsort(ranks, stable=True)[:20])


def test_more_runs_than_a_byte_counts():
    values, counts = fastsel.unique_consecutive(np.arange(600).astype("U3").repeat(2), return_counts=True)
    assert values.tolist() == list(map(str, range(600)))
    assert counts.tolist() == [2] * 600
