"""The parts of the GPU back end that can be tested without one."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from processes import run_python

from fastsel.gpu.modules import cached_image, cached_images, module
from fastsel.gpu.top_k_plan import plan_top_k
from fastsel.gpu.variants import SLOTS


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """(the image of a variant, the options of each compilation so far)."""
    monkeypatch.setenv("FASTSEL_CACHE_DIR", str(tmp_path / "cache"))
    calls = []

    def compile_source(source, options, architecture, include):
        calls.append(options)
        return repr((options, architecture)).encode() * 1000

    return lambda width=4, card="sm_90": cached_image(
        module("copy", 256, ITEM_BYTES=width), card, compile_source
    ), calls


def test_each_variant_is_compiled_once(compiled):
    image, calls = compiled
    assert image() == image()
    assert len({image(), image(8), image(4, "sm_75")}) == len(calls) == 3


def test_a_damaged_cache_file_is_replaced(compiled, tmp_path):
    image, calls = compiled
    good = image()
    (path,) = (tmp_path / "cache").iterdir()
    path.write_bytes(path.read_bytes()[:500])
    assert (image(), image(), len(calls)) == (good, good, 2)


def test_concurrent_writers_leave_one_whole_file(compiled, tmp_path):
    image, _ = compiled
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: image(), range(64)))) == 1
    assert len(list((tmp_path / "cache").iterdir())) == 1


def test_variants_are_compiled_side_by_side(compiled):
    both = threading.Barrier(2, timeout=60)

    def compile_source(source, options, architecture, include):
        both.wait()
        return source.encode()

    images = cached_images([module("copy", 256), module("sort", 256)], "sm_90", compile_source)
    assert images == [b'#include "copy.cu"\n', b'#include "sort.cu"\n']


def test_an_error_in_any_variant_reaches_the_caller(compiled):
    def compile_source(source, options, architecture, include):
        if "sort" in source:
            raise RuntimeError("it does not compile")
        return b"image"

    with pytest.raises(RuntimeError, match="it does not compile"):
        cached_images([module("copy", 256), module("sort", 256)], "sm_90", compile_source)


def test_an_unwritable_cache_costs_only_time(compiled, tmp_path):
    image, calls = compiled
    (tmp_path / "cache").touch()
    assert (image(), len(calls)) == (image(), 1)


def test_missing_pycuda_is_explained():
    code = "import sys, fastsel; sys.modules['pycuda'] = None; fastsel.top_k([1], 1, device='cuda')"
    assert "install fastsel with its `cuda` extra" in run_python(code).stderr


def test_missing_gpu_is_explained(real_gpu):
    code = "import fastsel; fastsel.top_k([1], 1, device='cuda')"
    assert "needs an NVIDIA GPU and a driver" in run_python(code, CUDA_VISIBLE_DEVICES="").stderr


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize(
    ("n", "k"), [(16_524, 6359), (30_000, 9000), (30_000, 29_900), (1 << 24, 1 << 18), (1 << 24, 1 << 20)]
)
def test_a_guessed_limit_rarely_needs_repair(n, k, ordered):
    """A simulation of the grid's guess. At most k items are sure, k pass, and those between have room."""
    plan = plan_top_k(1, n, k, 8, False, "grid", 132, 227 << 10, n, ordered)
    held = dict(plan.module.constants)["MINIMA"]
    draws = np.random.default_rng(0).integers(0, n, (300, held * plan.module.threads, plan.sample_rounds // held))
    minima = np.sort(draws.min(axis=2, initial=n))
    passing = minima[:, plan.sample_rank - 1] + 1 if plan.sample_rank else n
    sure = minima[:, plan.sure_rank - 1] if plan.sure_rank else 0
    assert np.max(sure) <= k <= np.min(passing)
    assert np.max(passing - sure) <= plan.candidate_slots


@pytest.mark.parametrize("rows", [8, 300, 50_000])
def test_indices_past_32_bits_are_never_inserted(rows):
    sources = [plan_top_k(rows, n, 1, 1, True, "auto", 132, 227 << 10, n).module.source for n in (1 << 24, 1 << 33)]
    assert sources[0] == "top_k_insert" != sources[1]


@pytest.mark.parametrize("shared_limit", [64 << 10, 99 << 10, 227 << 10])
def test_plans_stay_within_what_their_kernels_can_do(shared_limit):
    rng, kernels = np.random.default_rng(0), set()
    for _ in range(5000):
        rows, n = int(10 ** rng.uniform(0, 5)), int(10 ** rng.uniform(1, 6))
        k, width, ordered = int(n ** rng.uniform(0.5, 1)), int(rng.choice([1, 2, 4, 8])), rng.random() < 0.7
        shortest = n // 4 if rng.random() < 0.2 else n
        plan = plan_top_k(rows, n, k, width, rng.random() < 0.3, "auto", 132, shared_limit, shortest, ordered)
        kernels.add(plan.kernel)
        assert plan.module.shared_bytes <= shared_limit
        if plan.kernel == "top_k_block" or (plan.kernel == "top_k_count" and ordered):
            assert k < SLOTS * plan.module.threads or n <= SLOTS * plan.module.threads
        if plan.share:
            assert width <= 2 and shortest == n <= plan.share * plan.blocks_per_row
    assert kernels >= {"top_k_block", "top_k_count", "count_digits", "place_digits", "filter_candidates"}


def test_pytorch_has_the_private_calls_that_gpu_tensors_use():
    torch = pytest.importorskip("torch")
    if torch.version.cuda is None:
        pytest.skip("this PyTorch was built without CUDA")
    assert callable(torch._C._cuda_getCurrentRawStream)
    assert callable(torch._C._dynamo.guards._empty_strided_cuda)
