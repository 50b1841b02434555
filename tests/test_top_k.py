"""top_k against a stable sort, on every back end and algorithm."""

import itertools

import numpy as np
import pytest
import reference
from conftest import Backend
from hypothesis import given
from hypothesis import strategies as st
from samples import DISTRIBUTIONS, DTYPES, ONE_PER_WIDTH, sample

from fastsel import _top_k

ORDERS = [("largest", "last"), ("smallest", "last"), ("largest", "largest"), ("smallest", "largest")]


@pytest.fixture(autouse=True)
def internal_methods(monkeypatch):
    extra = ["best", "columns", "thread", "warps", "lanes", "segments", "warp", "tile", "block", "grid"]
    extra += ["count", "digits"]
    monkeypatch.setattr(_top_k, "METHODS", (*_top_k.METHODS, *extra))


def methods(backend, n, k, width, masked=False, ordered=True):
    """Every algorithm of the back end that can serve this call."""
    if backend.device:
        able = {
            **dict.fromkeys(["thread", "warps", "lanes", "segments"], k <= 16),
            "warp": n <= 512,
            "tile": n <= 96,
            "block": k <= 1024,
            "grid": True,
            "count": k <= 1024 or not ordered,
            "digits": width <= 2,
        }
    else:
        able = {"heap": True, "best": k == 1 and not masked, "columns": k <= 64}
    return ["auto", "select", "sort", *(name for name, can in able.items() if can)]


def by_index(values, indices, axis):
    order = np.argsort(indices, axis=axis, kind="stable")
    return np.take_along_axis(values, order, axis), np.take_along_axis(indices, order, axis)


def check(backend, a, k, *, only=None, sorted=True, threads=None, **options):
    expected = reference.top_k(a, k, **options)
    axis = options.get("axis", -1)
    n = a.size if axis is None else a.shape[axis]
    if not sorted:
        expected = by_index(*expected, axis or 0)
    for method in only or methods(backend, n, k, a.itemsize, options.get("where") is not None, sorted):
        result = backend.top_k(a, k, method=method, sorted=sorted, threads=threads, **options)
        values, indices = result if sorted else by_index(*result, axis or 0)
        if not np.array_equal(indices, expected[1]):
            np.testing.assert_array_equal(indices, expected[1], f"{method=} {k=} {a.shape} {a.dtype} {options}")
        assert indices.dtype == np.int64
        reference.assert_same_bits(values, expected[0])


@pytest.mark.parametrize("distribution", DISTRIBUTIONS[:8])
def test_every_length(backend, distribution):
    rng = np.random.default_rng(1)
    for n in range(1024):
        a = sample(distribution, DTYPES[rng.integers(len(DTYPES))], n, seed=n)
        mode, nan = ORDERS[n % 3]
        check(backend, a, int((n + 1) ** rng.random()) if n else 0, mode=mode, nan=nan)


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH, ids=str)
@pytest.mark.parametrize("shape", [(301, 2, 3), (150, 37, 1), (70, 5, 19), (2, 140, 7)])
def test_short_rows_in_every_order_of_three_dimensions(backend, dtype, shape):
    """Tiles of such rows are transposed, and are cut along either of the other dimensions."""
    a, mask = sample("special", dtype, shape), np.random.default_rng(0).random(shape) < 0.7
    for order, axis in itertools.product(itertools.permutations(range(3)), range(3)):
        view = a.transpose(order)
        k = min(view.shape[axis], 1 + sum(order[:2]) * axis)
        check(backend, view, k, axis=axis, only=["auto"], threads=3)
        check(
            backend,
            view[::2],
            min(k, view[::2].shape[axis]),
            axis=axis,
            only=["auto"],
            where=mask.transpose(order)[::2],
        )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_and_order(backend, dtype):
    for distribution, (mode, nan) in itertools.product(["special", "bits", "random"], ORDERS):
        for n, k in [(9, 4), (300, 1), (300, 300), (3001, 11)]:
            check(backend, sample(distribution, dtype, (3, n)), k, mode=mode, nan=nan)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize(
    ("shape", "k"),
    [(400_003, 1), (400_003, 37), ((3, 70_001), 900), ((2, 50_000), 2500), (300_000, 20_000), (140_000, 140_000)],
)
def test_long_rows(backend, distribution, shape, k):
    for i, dtype in enumerate(ONE_PER_WIDTH):
        a = sample(distribution, dtype, shape)
        mode, nan = ORDERS[(i + k) % 3]
        check(backend, a, k, mode=mode, nan=nan, threads=1 + i, sorted=i != k % 4)


@pytest.mark.parametrize("distribution", ["random", "sorted", "few", "special", "common"])
@pytest.mark.parametrize(
    ("shape", "axis", "k"),
    [
        ((700, 131), 0, 5), ((700, 131), 0, 90), ((60_000, 3), 0, 7), ((40_000, 19), 0, 2), ((5, 40, 33), 1, 1),
        ((3000, 7), 1, 3), ((3000, 40), 1, 33), ((2, 20_000, 2), 1, 9000), ((6, 2100), 0, 6),
    ],
)  # fmt: skip
def test_any_axis(backend, distribution, shape, axis, k):
    for i, dtype in enumerate(ONE_PER_WIDTH):
        check(backend, sample(distribution, dtype, shape), k, axis=axis, mode=ORDERS[i][0], threads=4 - i)


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH, ids=str)
def test_axis_of_length_one(backend, dtype):
    a = sample("random", dtype, (1, 300))
    for method, index_dtype in itertools.product(methods(backend, 1, 1, a.itemsize), [np.int32, np.int64]):
        values, indices = backend.top_k(a, 1, axis=0, method=method, index_dtype=index_dtype)
        reference.assert_same_bits(values, a)
        assert not indices.any()


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 1])
@pytest.mark.parametrize(
    ("shape", "k"), [((9, 20), 7), ((5, 3000), 1), ((5, 3000), 40), (200_000, 30), (200_000, 9000)]
)
def test_where(backend, share, shape, k):
    for i, dtype in enumerate([*ONE_PER_WIDTH, np.dtype("M8[s]")]):
        a = sample(["special", "random"][i % 2], dtype, shape)
        where = np.random.default_rng(i).random(a.shape[-1:] if i % 2 else a.shape) < share
        mode, nan = ORDERS[i % 3]
        check(backend, a, k, where=where, mode=mode, nan=nan, threads=1 + i)
        check(backend, a.T, k, where=np.broadcast_to(where, a.shape).T, axis=0, only=["auto"])


@pytest.mark.parametrize("dtype", [*ONE_PER_WIDTH, "f8"], ids=str)
def test_rows_that_mostly_tie(backend, dtype):
    for seed in range(36):
        n, k = [(110, 14), (700, 3), (9000, 60), (900, 400)][seed % 4]
        a, (mode, nan) = sample("common", dtype, (5, n), seed), ORDERS[seed % 3]
        where = sample("random", bool, a.shape, seed) if seed % 5 == 0 else None
        check(backend, a, k, mode=mode, nan=nan, where=where, sorted=seed % 7 > 0, only=["auto"])


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8"])
@pytest.mark.parametrize(("n", "k"), [(8, 8), (17, 16), (33, 1), (70, 7), (130, 3), (600, 2)])
def test_many_short_rows(backend, dtype, n, k):
    a = sample("special", dtype, (2051, n))
    check(backend, a, k, only=["auto"])
    check(backend, a[:, ::-1], k, where=sample("random", bool, a.shape), mode="smallest", only=["auto"])


def test_leftover_slots_come_last_when_unsorted(backend):
    a, where = sample("random", "f4", (4, 900)), np.arange(900) % 100 == 0
    indices = backend.top_k(a, 12, where=where, sorted=False).indices
    assert (indices[:, :9] >= 0).all()
    assert (indices[:, 9:] == -1).all()


@given(st.data())
def test_random_layouts(backend, data):
    shape = data.draw(st.lists(st.integers(1, 7), min_size=1, max_size=5))
    shape[data.draw(st.integers(0, len(shape) - 1))] *= data.draw(st.sampled_from([1, 30]))
    a = sample(data.draw(st.sampled_from(DISTRIBUTIONS)), data.draw(st.sampled_from(DTYPES)), shape)
    a = a[tuple(slice(None, None, data.draw(st.sampled_from([1, 1, -1, 2]))) for _ in shape)]
    a = a.transpose(data.draw(st.permutations(range(a.ndim))))
    axis = data.draw(st.none() | st.integers(-a.ndim, a.ndim - 1))
    k = data.draw(st.integers(0, min(40, a.size if axis is None else a.shape[axis])))
    mask_shape = [data.draw(st.sampled_from([1, size])) for size in a.shape]
    where = data.draw(st.sampled_from([None, sample("random", bool, mask_shape)]))
    check(backend, a, k, axis=axis, where=where, sorted=data.draw(st.booleans()))


@pytest.mark.parametrize("axis", [0, 2, None])
def test_large_layouts_with_many_dimensions(backend, axis):
    a = sample("few", "f4", (45, 4, 50, 42))
    for variant in (np.asfortranarray(a), a[1:, 1:, 1:, 1:], np.broadcast_to(a[:, :1], a.shape)):
        check(backend, variant, 2, axis=axis, only=["auto"])
        check(backend, variant, 2, axis=axis, where=variant[:, :, :1] > 0, only=["auto"])


def test_crowded_ranges_are_sorted_again(backend):
    """Clusters at very different scales defeat any one split into equal-width bins."""
    rng = np.random.default_rng(0)
    a = np.concatenate([rng.integers(0, 1 << bits, 90_000) for bits in (1, 18, 40, 62)])
    check(backend, rng.permutation(a), a.size, only=["sort"], threads=3)
    check(backend, rng.permutation(a)[:3000], 3000, only=["sort"])


def test_sort_in_several_levels_on_the_gpu(gpu, monkeypatch):
    monkeypatch.setattr("fastsel.gpu._kernels.MOST_FAN", 3)
    for distribution, ordered in [("random", True), ("sorted", False), ("few", True)]:
        a = sample(distribution, "f4", (3, 30_000))
        where = np.arange(30_000) < np.array([[30_000], [0], [9000]])
        check(Backend("cuda"), a, 12_000, where=where, sorted=ordered, only=["grid", "sort"])


@pytest.mark.parametrize("dtype", [*ONE_PER_WIDTH, "f8"], ids=str)
def test_the_single_best_of_rows_that_start_anywhere(backend, dtype):
    """They are read as vectors, of which the first and the last reach outside."""
    for distribution in ("special", "constant", "sorted", "few"):
        for mode, nan in ORDERS[:3]:
            a = sample(distribution, dtype, (19, 203))[:, 1:-1]
            check(backend, a, 1, mode=mode, nan=nan, only=["lanes", "segments"] if backend.device else ["auto"])


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "f8"])
def test_the_single_best_at_every_position(backend, dtype):
    for n, best in itertools.product([9, 33, 64, 65, 127, 301], [3, 0]):
        a = np.where(np.tri(n, dtype=bool).T, best, -2).astype(dtype)
        np.testing.assert_array_equal(backend.top_k(a, 1).indices[:, 0], np.arange(n))


@pytest.mark.parametrize("dtype", [*ONE_PER_WIDTH, "f8"], ids=str)
def test_adjacent_rows_that_keep_improving(backend, dtype):
    """Their last items give a limit, which ties with earlier ones or is the worst rank of all."""
    for (mode, nan), distribution, k in itertools.product(ORDERS, ["random", "special"], [1, 3]):
        a = sample(distribution, dtype, (1500, 21))
        order = reference.top_k(a, len(a), axis=0, mode=mode, nan=nan)[1]
        a = np.take_along_axis(a, order[::-1], 0)
        a[:, ::4] = a[::-1, ::4]
        only = ["auto"] if backend.device else ["auto", "columns"]
        check(backend, np.ascontiguousarray(a), k, axis=0, mode=mode, nan=nan, threads=1, only=only)


def test_a_sample_that_misses_is_repaired(backend):
    """A mask can hide from any sample: these rows hold barely k eligible items."""
    a = sample("random", "f4", 600_000)
    for k in (10, 9000):
        check(backend, a, k, where=np.arange(a.size) % (a.size // k) == 0)


@pytest.mark.parametrize("dtype", [*ONE_PER_WIDTH, "f8"], ids=str)
def test_large_k_in_any_order(backend, dtype):
    n = 100_003
    for i, distribution in enumerate(DISTRIBUTIONS):
        a, (mode, nan) = sample(distribution, dtype, n), ORDERS[i % 3]
        k, where = [8200, 20_000, n // 2, n - 5, n][i % 5], sample("random", bool, n) if i % 4 == 1 else None
        check(backend, a[:: 1 - i % 2 * 2], k, mode=mode, nan=nan, where=where, sorted=False, threads=3, only=["auto"])


@pytest.mark.parametrize("sampled", [-2, 2])
@pytest.mark.parametrize("ordered", [False, True])
def test_a_row_that_misleads_the_sample(backend, sampled, ordered):
    """The items that the CPU draws are the worst, or the best. Its guesses then pass too much, or too little."""
    n = 32 * 8192
    mixed = np.arange(1, 8193, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    drawn = 32 * np.arange(8192) + (mixed >> np.uint64(59)).astype(int)
    a = np.random.default_rng(0).random(n)
    a[drawn] += sampled
    for k in (20_000, n // 2):
        check(backend, a, k, sorted=ordered, threads=4, only=["auto"])


def test_a_wrong_guess_on_the_gpu_is_repaired(gpu, monkeypatch):
    """Plans whose limit is far too tight, and whose candidate buffer is far too small."""
    from fastsel.gpu import _kernels as launcher

    plan_top_k = launcher.plan_top_k
    for spoil in (lambda k: {"sample_rank": 1, "sample_rounds": 2}, lambda k: {"sample_rank": 0, "candidate_slots": k}):
        monkeypatch.setattr(
            launcher, "plan_top_k", lambda *call, spoil=spoil: plan_top_k(*call)._replace(**spoil(call[2]))
        )
        for distribution, dtype in itertools.product(["random", "few", "constant"], ["f4", "u8"]):
            check(Backend("cuda"), sample(distribution, dtype, (2, 40_000)), 900, only=["block", "grid"])
            check(Backend("cuda"), sample(distribution, dtype, 40_000), 9000, only=["grid"])
    for spoilt in (
        {"sure_rank": 4000, "sample_rank": 4001},
        {"sure_rank": 1, "sample_rank": 2},
        {"candidate_slots": 9},
    ):
        monkeypatch.setattr(launcher, "plan_top_k", lambda *call, s=spoilt: plan_top_k(*call)._replace(**s))
        for distribution, where in [("random", None), ("few", None), ("random", np.arange(20_000) % 3 == 0)]:
            a = sample(distribution, "f4", (2, 20_000))
            check(Backend("cuda"), a, 9000, where=where, sorted=False, only=["grid"])


@pytest.mark.parametrize("dtype", ["i4", "u8", "f4", "M8[s]", "i1"])
def test_masked_short_rows_that_hold_the_worst_value(backend, dtype):
    """An eligible item that ranks last must not be taken for an empty slot."""
    rng = np.random.default_rng(0)
    a, where = sample("special", dtype, (300, 9)), rng.random((300, 9)) < 0.4
    for mode, nan in itertools.product(["largest", "smallest"], ["last", "largest"]):
        check(backend, a, 4, where=where, mode=mode, nan=nan)
        check(backend, a, 20, axis=0, where=where & (rng.random((300, 1)) < 0.15), mode=mode, nan=nan)
