"""Every CUDA source compiles without a warning, for the oldest card and for an H100. No GPU is needed."""

import shutil
import subprocess

import numpy as np
import pytest

from fastsel._coalesce import _plan_reduction
from fastsel.gpu import modules, top_k_plan, variants

SHARED_BYTES = {"sm_75": 64 << 10, "sm_90": 227 << 10}


def each_variant(shared_limit):
    """Each source at each item width, from the plans that use it."""
    for width in (1, 2, 4, 8):
        yield from (variants.copy_module(width), variants.rows_module(width))
        for rows, n, k in [(9999, 20, 9), (999, 400, 9), (999, 50_000, 1000), (1, 1 << 33, 5000)]:
            yield top_k_plan.plan_top_k(rows, n, k, width, False, "auto", 132, shared_limit, n).module
        yield top_k_plan.plan_top_k(99_999, 30, 20, width, True, "auto", 132, shared_limit, 90).module
        entry_bytes = {1: 4, 2: 8, 4: 8, 8: 16}[width]
        yield variants.sort_module(entry_bytes, width, entry_bytes == 16, shared_limit)[0]
        yield variants.runs_module(width, entry_bytes)
        yield variants.table_module(width, shared_limit)
        yield variants.windows_module(width, shared_limit)
    yield top_k_plan.plan_top_k(1, 10**6, 10**5, 4, False, "auto", 132, shared_limit, 10**6, False).module  # unsorted
    for width, method, ordered in [(1, "digits", True), (2, "digits", True), (4, "count", True), (8, "count", False)]:
        yield top_k_plan.plan_top_k(9, 3000, 2000, width, False, method, 132, shared_limit, 3000, ordered).module
    yield top_k_plan.plan_top_k(9, 2048, 5, 4, False, "auto", 132, shared_limit, 512).module  # ragged
    for dtype, reduction, entry_bytes in [("i1", "sum", 8), ("f2", "mean", 16), ("c8", "prod", 8), ("f8", "min", 8)]:
        yield variants.reduce_module(_plan_reduction(np.dtype(dtype), reduction), entry_bytes)
    yield from (variants.columns_module(1), variants.columns_module(16), variants.SEGMENTS, variants.TRANSFER)


VARIANTS = [(card, variant) for card, limit in SHARED_BYTES.items() for variant in each_variant(limit)]


def test_no_source_is_left_out():
    assert {variant.source for _, variant in VARIANTS} == {path.stem for path in modules.SOURCES.glob("*.cu")}


@pytest.mark.unsanitized
@pytest.mark.skipif(shutil.which("nvcc") is None, reason="nvcc is not on PATH")
@pytest.mark.parametrize(("card", "variant"), VARIANTS, ids=lambda x: getattr(x, "source", x))
def test_compiles(card, variant, tmp_path):
    assert variant.shared_bytes <= SHARED_BYTES[card]
    source = modules.SOURCES / f"{variant.source}.cu"
    command = ["nvcc", "--cubin", f"-arch={card}", *variant.options(), source, "-o", tmp_path / "kernels.cubin"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
