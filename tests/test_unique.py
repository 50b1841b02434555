"""unique and unique_consecutive against a stable sort, on every back end and regime."""

import itertools

import numpy as np
import pytest
import reference
from conftest import Backend
from hypothesis import given
from hypothesis import strategies as st
from samples import DISTRIBUTIONS, DTYPES, ONE_PER_WIDTH, sample

import fastsel
from fastsel import _groups

ALL_FLAGS = list(itertools.product([False, True], repeat=3))
SOME_FLAGS = [(False, False, False), (False, True, False), (True, True, True)]
REGIMES = ["auto", "in order", "counting", "bitmap", "hashing", "sorting", "common", "windows"]


@pytest.fixture(params=REGIMES)
def regime(request, monkeypatch):
    monkeypatch.setattr(_groups, "REGIME", request.param)


def check(backend, a, flag_sets=SOME_FLAGS, name="unique", threads=None, **options):
    expected = getattr(reference, name)(a, **options)
    for flags in flag_sets:
        result = getattr(backend, name)(a, *flags, threads=threads, **options)
        values, *parts = result if any(flags) else [result]
        reference.assert_same_values(values, expected[0])
        for part, wanted in zip(parts, itertools.compress(expected[1:], flags), strict=True):
            reference.assert_same_bits(part, wanted)
    if backend.device:
        reference.assert_same_bits(values, getattr(fastsel, name)(a, **options))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_flag_dtype_and_regime(backend, regime, dtype):
    for distribution, equal_nan, ordered in [
        ("special", True, True), ("special", False, True), ("special", False, False), ("walk", True, False),
        ("bits", True, True), ("sorted", False, True),
    ]:  # fmt: skip
        check(backend, sample(distribution, dtype, 1300), ALL_FLAGS, equal_nan=equal_nan, sorted=ordered)


def test_every_length(backend):
    rng = np.random.default_rng(2)
    for n in range(1100):
        a = sample(DISTRIBUTIONS[n // 8 % 10], DTYPES[rng.integers(len(DTYPES))], n, seed=n)
        check(backend, a, [ALL_FLAGS[n % 8]], name=["unique", "unique_consecutive"][n % 5 == 0])


def large_inputs(n=150_001):
    rng = np.random.default_rng(0)
    wide = rng.integers(-(1 << 62), 1 << 62, n)
    yield "narrow", rng.integers(-50, 50, n).astype(np.int32)
    yield "as wide as long", rng.integers(0, 3 * n, n)
    yield "few", rng.choice(wide[:700], n)
    yield "some", rng.choice(wide[: n // 10], n)
    yield "distinct", wide
    yield "labels", np.repeat(rng.choice(wide[:300], n // 20), rng.integers(1, 40, n // 20))
    yield "narrow labels", np.repeat(rng.integers(0, 900, n // 600, np.uint16), 600)
    yield "narrow specks", np.where(rng.random(n) < 0.93, 7, rng.integers(0, 200, n)).astype(np.uint8)
    yield "zipf", rng.zipf(1.2, n)
    yield "few beside a common one", np.where(rng.random(n) < 0.4, 0, rng.choice(wide[:700], n))
    yield "late outlier", np.append(rng.integers(0, 9, n), [1 << 40, 3])
    yield "near outlier", np.append(rng.integers(0, 9, n), [2000, 3])
    yield "jump", np.append(np.zeros(n, np.int64), wide[: n // 2])
    yield "sorted", np.sort(rng.choice(wide[: n // 3], n))
    yield "nearly sorted", np.append(np.arange(n) // 3, 5)
    yield "mostly zero", np.where(rng.random(n) < 0.6, 0, rng.standard_normal(n)).astype(np.float32)
    yield "mostly the top", np.where(rng.random(n) < 0.6, np.iinfo(np.int64).max, wide)
    yield "a long run of the least", np.where(rng.random(n) < 0.9, -np.inf, rng.standard_normal(n))
    yield "shifted", rng.permutation(n) << 32


@pytest.mark.parametrize("name", dict(large_inputs(1000)))
def test_large_and_misleading_inputs(backend, regime, name):
    a = dict(large_inputs())[name]
    check(backend, a, [*SOME_FLAGS, (False, False, True)], threads=2 + len(name) % 3)
    if _groups.REGIME == "auto":
        check(backend, a, sorted=False)
        for count in (30_000, 60_000, 100_000):  # one table takes the first, and the second with an inverse
            check(backend, a[-count:], sorted=False)


@pytest.mark.parametrize("vocabulary", [20_000, 1 << 40])
def test_a_long_tail_that_may_end(backend, vocabulary):
    a = np.random.default_rng(0).zipf(1.1, 4_200_000) % vocabulary * 0x1E3779B97F4A7C15
    for ours, expected in zip(backend.unique(a, return_counts=True, threads=1), np.unique(a, return_counts=True)):
        np.testing.assert_array_equal(ours, expected)


def inputs_with_strays(n):
    """Values that lie close together, and fill values far from them."""
    rng = np.random.default_rng(n)
    steps = rng.integers(0, n // 3, n)
    yield (steps % 9).astype(np.int8), [-128, 127]
    yield (steps % 500 + 30_000).astype(np.uint16), [0, 65_535]
    yield steps.astype(np.int32), [-(2**31), 2**31 - 1]
    yield steps.astype(np.uint64) + 10**17, [0, 2**64 - 1]
    yield (steps + 10**18).astype("M8[ns]"), [0, "NaT"]
    yield (1 + steps / 2**23).astype(np.float32), [-0.0, np.nan]
    yield (steps % 20 / 1024 - 2).astype(np.float16), [-np.inf, -np.nan]
    yield 300 + rng.standard_normal(n), [-999, np.inf]


@pytest.mark.parametrize("n", [200, 3000, 40_000])
@pytest.mark.parametrize("regime", ["auto", "counting", "bitmap", "sorting"])
def test_strays(backend, monkeypatch, regime, n):
    monkeypatch.setattr(_groups, "REGIME", regime)
    for (bulk, strays), sides in itertools.product(inputs_with_strays(n), ([0], [1], [0, 1])):
        for step in (7, n):  # the look meets only the frequent ones
            a = bulk.copy()
            for side in sides:
                a[3 + side :: step] = strays[side]
            check(backend, a, SOME_FLAGS[step % 2 :: 2], threads=2)


@pytest.mark.parametrize("stray", [-(10**9), 10**9])
def test_values_that_a_stray_changes_places_with(backend, stray):
    bulk = np.where(np.arange(3000) % 5, np.arange(3000) % 7, stray)
    for value in [*range(-40, 48), stray - 1, stray + 1]:
        check(backend, np.append(bulk, [value, 3]), [(True, True, True)])


def uneven_inputs(n):
    """Each defeats equal-width bins in its own way."""
    rng = np.random.default_rng(n)
    yield "floats", rng.standard_normal(n).astype(np.float32)
    yield "every magnitude", rng.integers(0, 1 << 62, n) >> rng.integers(0, 62, n)
    yield "nested clusters", sum(rng.integers(0, 3, n) << shift for shift in range(0, 63, 7))
    yield "one far outlier", np.append(rng.integers(0, 5 * n, n - 1), -(1 << 63))
    yield "repeats", rng.choice(rng.integers(-(1 << 31), 1 << 31, n // 20 + 1, np.int32), n)
    yield "tiny doubles among others", rng.standard_normal(n) * np.where(rng.random(n) < 0.001, 1e-200, 1)
    yield "a few zeros", rng.standard_normal(n).round(2)
    for dtype, common in itertools.product((np.int16, np.int64), ("min", "max")):
        rare = rng.integers(-999, 999, n, dtype)
        yield f"nearly all the {common}", np.where(rng.random(n) < 0.0005, rare, getattr(np.iinfo(dtype), common))
    yield "extremes", rng.choice(np.array([0, 1, 2**32 - 2, 2**32 - 1], np.uint32), n)


@pytest.mark.parametrize("n", [129, 1000, 4096, 4097, 8193, 32_768, 32_769, 70_000])
def test_sort_of_uneven_values(backend, monkeypatch, n):
    monkeypatch.setattr(_groups, "REGIME", "sorting")
    for _, a in uneven_inputs(n):
        check(backend, a, [*SOME_FLAGS, (False, False, True)], threads=1)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f2"])
def test_narrow_dtypes_of_middling_length(backend, dtype):
    for distribution in ("bits", "special", "constant"):
        check(backend, sample(distribution, dtype, 9001), ALL_FLAGS)


def test_leaves_that_outgrow_shared_memory(gpu, monkeypatch):
    monkeypatch.setattr("fastsel.gpu._kernels.LIGHT_PARTS", (8, 2.5))
    monkeypatch.setattr("fastsel.gpu._kernels.SPREAD_LEAVES", 2)
    monkeypatch.setattr("fastsel.gpu._kernels.FEWEST_LOOKED_BYTES", 1)
    for name, a in [*uneven_inputs(45_000), ("distinct", np.random.default_rng(0).standard_normal(45_000))]:
        check(Backend("cuda"), a, SOME_FLAGS[:1] if name == "distinct" else SOME_FLAGS)


@pytest.mark.parametrize(("fan", "parts"), [(3, (6, 0.22)), (7, (2, 0.5))])
def test_sort_in_several_levels(gpu, monkeypatch, fan, parts):
    """In the second case, some parts outgrow a block."""
    n = 45_000
    monkeypatch.setattr("fastsel.gpu._kernels.PACKED_PARTS", parts)
    monkeypatch.setattr("fastsel.gpu._kernels.MOST_FAN", fan)
    monkeypatch.setattr("fastsel.gpu._kernels.FEWEST_PAIRED", 1)
    monkeypatch.setattr(_groups, "REGIME", "sorting")
    for _, a in [*uneven_inputs(n), ("reversed", np.arange(n)[::-1]), ("common", sample("common", "f4", n))]:
        check(Backend("cuda"), a, SOME_FLAGS[::2])


@pytest.mark.parametrize("regime", ["auto", "counting"])
@pytest.mark.parametrize(("dtype", "cells"), [("u2", 65_536), ("i2", 9000), ("i4", 110_000), ("u8", 200_000)])
def test_counting_in_slices(gpu, monkeypatch, dtype, cells, regime):
    monkeypatch.setattr(_groups, "REGIME", regime)
    monkeypatch.setattr("fastsel.gpu._kernels.FEWEST_LOOKED_BYTES", 1)
    monkeypatch.setattr("fastsel.gpu._kernels.FEWEST_SLICED", 1)
    monkeypatch.setattr("fastsel.gpu._kernels.MOST_COUNTED_UNSEEN", 1)
    a = (~np.random.default_rng(0).integers(0, cells, 90_001)).astype(dtype)  # up to the top of unsigned types
    for outliers in (0, 40):
        a[:outliers] = np.arange(outliers) * 800
        check(Backend("cuda"), a, [(False, False, True), (False, True, True), (True, True, True)])


def windowed_inputs(n):
    rng = np.random.default_rng(n)
    dense = rng.integers(-2 * n, 2 * n, n).astype(np.int32)
    yield "dense", dense
    yield "far from zero", dense.astype(np.int64) + (1 << 50)
    yield "floats around zero", (dense * 1e-45).astype(np.float32)
    yield "floats with NaNs", np.where(dense % 50, 1 + rng.random(n) / 64, np.nan).astype(np.float32)
    yield "both ends", dense.view(np.uint32)
    yield "outliers", np.where(dense % 1000, dense, rng.integers(-(1 << 31), 1 << 31, n)).astype(np.int32)
    for repeats in (15, 16, 255, 256, 70_000):  # at the limits of the counters
        yield f"{repeats} of a kind", np.append(16 * dense, np.full(repeats, 5, np.int32))
    yield "clusters", dense // 64 + (dense % 7 << 27)


@pytest.mark.parametrize("regime", ["auto", "windows"])
@pytest.mark.parametrize("name", dict(windowed_inputs(1)))
def test_counting_in_windows(gpu, monkeypatch, name, regime):
    monkeypatch.setattr(_groups, "REGIME", regime)
    monkeypatch.setattr("fastsel.gpu._kernels.FEWEST_LOOKED_BYTES", 1)
    monkeypatch.setattr("fastsel.gpu._kernels.FEWEST_WINDOWED", 1)
    monkeypatch.setattr("fastsel.gpu._kernels.MOST_FAN", 60)
    check(Backend("cuda"), dict(windowed_inputs(100_003))[name], [(False, False, False), (False, False, True)])


@pytest.mark.parametrize("late", [[], [7], [-(1 << 62), 1 << 62]])
def test_inverse_of_values_that_come_late(backend, late):
    """The CPU numbers the values that it meets early in order, and must renumber if others follow."""
    rng = np.random.default_rng(0)
    a = np.append(rng.choice(rng.integers(-(1 << 60), 1 << 60, 40), 200_000), np.array(late, np.int64))
    for items in (a, a.astype(np.float32)):
        check(backend, items, [(False, True, False)], threads=2)


def test_inverse_in_two_steps(gpu, monkeypatch):
    monkeypatch.setattr("fastsel.gpu._kernels.FEWEST_PAIRED", 1)
    for n in (2, 1000, 70_001):
        a = sample("bits", "f8" if n % 2 else "u2", n)
        reference.assert_same_bits(fastsel.unique(a, return_inverse=True, device="cuda")[1], reference.unique(a)[2])


@pytest.mark.parametrize("dtype", ["i4", "f8"])
def test_large_input_that_looks_distinct(backend, dtype):
    a = np.random.default_rng(0).permutation(300_000).astype(dtype) * 7001 - 70_010
    check(backend, a, [ALL_FLAGS[0]])
    a[[5, 77, 99]] = [a[6], -0.0, 0]
    check(backend, a, [ALL_FLAGS[0]])


def test_keys_that_defeat_the_hash(backend, regime):
    """These all have one home slot. A table that kept probing would need 10**10 steps."""
    mixed = np.arange(150_000, dtype=np.uint64) * np.uint64(pow(0xD6E8FEB86659FD93, -1, 1 << 64))
    keys = (mixed ^ mixed >> np.uint64(32)) * np.uint64(pow(0x9E3779B97F4A7C15, -1, 1 << 64))
    if backend.device:  # its hash folds the halves linearly
        high = np.arange(150_000, dtype=np.uint64)
        keys = high << np.uint64(32) | high * np.uint64(-0x85EBCA77 * pow(0x9E3779B1, -1, 1 << 32) % (1 << 32)) % (
            1 << 32
        )
    check(backend, np.tile(keys, 2), [(True, True, True)])


@pytest.mark.parametrize("name", ["unique", "unique_consecutive"])
@pytest.mark.parametrize("dtype", [*ONE_PER_WIDTH, "f8", "m8[s]", bool], ids=str)
@pytest.mark.parametrize(("rows", "columns"), [(800, 1), (6000, 3), (2000, 9), (800, 150), (400, 3), (100, 40)])
def test_rows(backend, name, dtype, rows, columns):
    """Few rows are compared, and more are packed into keys."""
    rng = np.random.default_rng(columns)
    for distribution, equal_nan in [("special", True), ("special", False), ("bits", True), ("walk", True)]:
        pool = sample(distribution, dtype, (60, columns))
        for row in range(1, 60, 2):  # pairs of rows that differ only from some column on
            shared = rng.integers(columns)
            pool[row, :shared] = pool[row - 1, :shared]
        a = np.repeat(pool[rng.integers(0, 60, rows // 2)], 2, axis=0)
        check(backend, a, name=name, axis=0, equal_nan=equal_nan)
    check(backend, a.T, name=name, axis=1)
    check(backend, a, axis=0, sorted=False)


@pytest.mark.parametrize("dtype", [*ONE_PER_WIDTH, "f8"], ids=str)
def test_rows_ranked_among_a_sample(gpu, dtype):
    for distribution, shape in [
        ("special", (2100, 5)),
        ("common", (900, 41)),
        ("sorted", (2500, 2)),
        ("few", (3000, 1)),
    ]:
        check(Backend("cuda"), sample(distribution, dtype, shape), SOME_FLAGS[2:], axis=0)


@pytest.mark.parametrize("samples", [1, 4])
def test_buckets_of_rows_that_outgrow_shared_memory(gpu, monkeypatch, samples):
    monkeypatch.setattr("fastsel.gpu._kernels.MOST_SAMPLED_ROWS", samples)
    check(Backend("cuda"), sample("few", "f8", (9000, 7)) % 4, SOME_FLAGS[2:], axis=0)


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i8"])
@pytest.mark.parametrize("spare_columns", [0, 1])
def test_rows_that_fill_64_bits(backend, dtype, spare_columns):
    limits, columns = np.iinfo(dtype), 8 // np.dtype(dtype).itemsize + spare_columns
    pool = np.array([limits.min, limits.min + 1, limits.max - 1, limits.max], dtype)
    check(backend, np.random.default_rng(0).choice(pool, (3000, columns)), axis=0)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f2"])
def test_counting_a_whole_narrow_dtype(gpu, dtype):
    for distribution in ("bits", "special"):
        check(Backend("cuda"), sample(distribution, dtype, 20_000), [(False, False, True), (True, True, True)])


@pytest.mark.parametrize(("rows", "columns"), [(5, 2), (5000, 2), (5000, 70)])
def test_zeros_and_nans_of_rows_do_not_depend_on_the_size(backend, rows, columns):
    a = np.resize(np.array([[-0.0], [-np.nan], [0.0], [1e-30]], np.float32), (rows, 1)).repeat(columns, 1)
    expected = np.array([[0.0], [1e-30], [np.nan]], np.float32).repeat(columns, 1)
    reference.assert_same_bits(backend.unique(a, axis=0), expected)


@pytest.mark.parametrize("dtype", ["i4", "i8", "f4", "f8"])
def test_many_voxels(backend, dtype):
    check(backend, np.random.default_rng(0).integers(-20, 20, (90_000, 3)).astype(dtype), axis=0, threads=3)


@pytest.mark.parametrize("distribution", ["walk", "constant", "special"])
def test_long_runs(backend, distribution):
    a = np.repeat(sample(distribution, "f4", 300), np.random.default_rng(0).zipf(1.5, 300).clip(0, 70_000))
    for equal_nan in (True, False):
        check(backend, a, ALL_FLAGS, name="unique_consecutive", equal_nan=equal_nan, threads=3)
    reference.assert_same_bits(backend.unique_consecutive(a), reference.unique_consecutive(a)[0])


@given(st.data())
def test_random_layouts(backend, data):
    shape = data.draw(st.lists(st.integers(0, 9), max_size=5))
    a = sample(data.draw(st.sampled_from(["few", "special", "walk"])), data.draw(st.sampled_from(DTYPES)), shape)
    a = a[(*(slice(None, None, data.draw(st.sampled_from([1, 1, -1, 2]))) for _ in shape), ...)]
    a = a.transpose(data.draw(st.permutations(range(a.ndim))))
    axis = data.draw(st.none() | st.integers(-a.ndim, a.ndim - 1)) if shape else None
    options = {"axis": axis, "equal_nan": data.draw(st.booleans())}
    flags = [data.draw(st.sampled_from(ALL_FLAGS))]
    check(backend, a, flags, sorted=data.draw(st.booleans()), **options)
    check(backend, a, flags, name="unique_consecutive", **options)


def test_large_strided_layouts(backend, regime):
    a = sample("walk", "i4", (37, 41, 43))
    for variant in (np.asfortranarray(a), a[1:, 1:, 1:], a.reshape(-1)[::-3], a.astype(">i4")):
        check(backend, variant, threads=3)
