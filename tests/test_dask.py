"""Lazy results equal those in memory, on threads and on a cluster of two processes."""

import itertools
import os
import time

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from samples import sample

import fastsel

dask, da, distributed = map(pytest.importorskip, ("dask", "dask.array", "distributed"))


def start_cluster():
    return distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


@pytest.fixture(scope="module")
def cluster():
    with start_cluster() as started, distributed.Client(started, set_as_default=False) as client:
        yield client


@pytest.fixture(params=["threads", "cluster"])
def compute(request, monkeypatch):
    # Small arrays then take the paths of large ones; the second constant only in this process.
    monkeypatch.setattr("fastsel._dask.shuffle._MOST_BRANCHES", 3)
    monkeypatch.setattr("fastsel._dask.shuffle._FEWEST_KEYS_PER_RANGE", 2)
    scheduler = "threads" if request.param == "threads" else request.getfixturevalue("cluster")

    def run(arrays):
        assert all(isinstance(array, da.Array) for array in arrays)
        results = dask.compute(*arrays, scheduler=scheduler)
        assert [(r.dtype, r.ndim) for r in results] == [(array.dtype, array.ndim) for array in arrays]
        return results

    return run


def chunked(data):
    """An array and its Dask twin, with uneven and empty chunks along every axis."""
    shape = data.draw(st.lists(st.integers(1, 12), min_size=1, max_size=3))
    a = sample(data.draw(st.sampled_from(["few", "special", "random"])), data.draw(st.sampled_from("fdhQ")), shape)
    cuts = [sorted(data.draw(st.lists(st.integers(0, size), max_size=5 - a.ndim))) for size in shape]
    return a, da.from_array(a, tuple(tuple(np.diff([0, *at, size]).tolist()) for at, size in zip(cuts, shape)))


@settings(max_examples=40)
@given(st.data())
def test_top_k(compute, data):
    a, lazy = chunked(data)
    axis = data.draw(st.none() | st.integers(-a.ndim, a.ndim - 1))
    k = data.draw(st.integers(0, np.size(a, axis)))
    options = {"axis": axis, "mode": data.draw(st.sampled_from(["largest", "smallest"]))}
    options["where"] = data.draw(st.sampled_from([None, sample("random", bool, a.shape[-1:])]))
    for ours, expected in zip(compute(fastsel.top_k(lazy, k, **options)), reference.top_k(a, k, **options)):
        reference.assert_same_bits(ours, expected)


@settings(max_examples=25)
@given(st.data())
def test_unique(compute, data):
    a, lazy = chunked(data)
    flags = data.draw(st.tuples(*[st.booleans()] * 3))
    options = {name: data.draw(st.booleans()) for name in ("equal_nan", "sorted")}
    options["axis"] = data.draw(st.none() | st.integers(-a.ndim, a.ndim - 1))
    results = fastsel.unique(lazy, *flags, **options)
    expected = itertools.compress(reference.unique(a, **options), (True, *flags))
    for ours, theirs in zip(compute(results if any(flags) else [results]), expected, strict=True):
        reference.assert_same_values(ours, theirs)


def test_a_deep_tree(compute):
    a = sample("few", "f4", 3000)
    indices = compute(fastsel.top_k(da.from_array(a, 10), 700, index_dtype=np.int32))[1]
    assert_array_equal(indices, reference.top_k(a, 700)[1].astype(np.int32), strict=True)


def test_array_api_strings_and_nothing(compute):
    for a in (np.array([np.nan, 2, np.nan, 2]), np.array(["b", "a", "b", "c"]), np.zeros(0)):
        for ours, theirs in zip(compute(fastsel.unique_all(da.from_array(a, 3))), fastsel.unique_all(a)):
            assert_array_equal(ours, theirs, strict=True)


def test_many_values_are_spread_over_ranges():
    a = np.random.default_rng(0).zipf(1.01, 1_000_000)
    values = fastsel.unique(da.from_array(a, 50_000))
    assert_array_equal(values.compute(), np.unique(a))
    assert max(values.compute_chunk_sizes().chunks[0]) < len(values) / 8


def test_unknown_sizes_serve_where_positions_are_not_needed(compute):
    lazy = da.arange(20, chunks=6) % 7
    odd = lazy[lazy % 2 == 1]
    assert [part.tolist() for part in compute(fastsel.unique_counts(odd))] == [[1, 3, 5], [3, 3, 3]]
    for call in (lambda: fastsel.unique(odd, True), lambda: fastsel.top_k(odd, 1)):
        with pytest.raises(ValueError, match="compute_chunk_sizes"):
            call()


def test_flatten_indices(compute):
    indices = np.random.default_rng(0).integers(0, 9, (3, 50))
    expected = np.ravel_multi_index(indices, (9, 9, 9))
    for lazy in (
        da.from_array(indices, (2, 7)),
        [indices[0], da.from_array(indices[1], 11), da.from_array(indices[2], 7)],
    ):
        assert_array_equal(compute([fastsel.flatten_indices(lazy, (9, 9, 9))])[0], expected)
    indices[1, 33] = 9
    with pytest.raises(ValueError, match="entry 33 "):
        compute([fastsel.flatten_indices(da.from_array(indices, 7), (9, 9, 9))])


def test_nothing_is_loaded_silently():
    def explode(block):
        raise AssertionError("the array was computed")

    lazy = da.zeros(10, chunks=5, dtype=int).map_blocks(explode, meta=np.zeros(0, int))
    assert fastsel.top_k(lazy, 2).values.shape == (2,)
    assert len(fastsel.unique_all(lazy)) == 4
    for call in (
        lambda: fastsel.unique_consecutive(lazy), lambda: fastsel.unflatten_indices(lazy, (3,)),
        lambda: fastsel.coalesce([lazy], None, (3,)), lambda: fastsel.segment_top_k(lazy, [0, 1], 1),
        lambda: fastsel.top_k(lazy, 1, out=(np.zeros(1), np.zeros(1))),
        lambda: fastsel.top_k(np.zeros(10), 1, where=lazy > 0),
        lambda: fastsel.top_k(np.zeros(10), lazy[0]),
    ):  # fmt: skip
        with pytest.raises(TypeError, match="Dask"):
            call()


def test_a_worker_may_die_midway(tmp_path):
    a = np.random.default_rng(0).integers(0, 300_000, 600_000)

    def die_once(block, block_id=None):
        if block_id == (9,) and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            time.sleep(0.3)
            os._exit(1)
        return block

    lazy = da.from_array(a, 50_000).map_blocks(die_once, meta=a[:0])
    with start_cluster() as started, distributed.Client(started, set_as_default=False) as client:
        results = dask.compute(*fastsel.unique_all(lazy), *fastsel.top_k(lazy, 99), scheduler=client)
    assert (tmp_path / "died").exists()
    for ours, theirs in zip(results, (*reference.unique(a), *reference.top_k(a, 99)), strict=True):
        assert_array_equal(ours, theirs)
