"""Builds an extension that cimports fastsel, from wherever it is installed."""

import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import reference
from numpy.testing import assert_array_equal
from samples import sample

import fastsel

OK, BAD_SHAPE, OUT_OF_RANGE = range(3)


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extension")
    shutil.copy(Path(__file__).parent / "extension" / "user.pyx", folder)
    search = [str(Path(fastsel.__file__).parents[1])]  # Cython does not follow editable installs
    setup = f"""if True:
        from setuptools import setup
        from Cython.Build import cythonize
        setup(ext_modules=cythonize("user.pyx", include_path={search}), script_args=["build_ext", "-i"])
    """
    subprocess.run([sys.executable, "-c", setup], cwd=folder, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return importlib.import_module("user")


def test_top_k_and_flatten(user):
    for dtype in ("f4", "f8", "u1", "i8"):
        for shape, k in [((5, 900), 7), ((90, 6), 2), ((1, 300_000), 200_000), ((0, 3), 1)]:
            for a, mode in [
                (sample("bits", dtype, shape), "largest"),
                (sample("few", dtype, shape[::-1]).T, "smallest"),
            ]:
                values, indices = np.empty((len(a), k), dtype), np.empty((len(a), k), np.int64)
                assert user.select(a, values, indices, mode == "largest") == OK
                for ours, theirs in zip((values, indices), reference.top_k(a, k, mode=mode)):
                    reference.assert_same_bits(ours, theirs)
    assert user.select(np.zeros((1, 2)), np.zeros((1, 3)), np.zeros((1, 3), np.int64), True) == BAD_SHAPE

    points, flat = np.random.default_rng(0).integers(0, 50_000, (999, 2), np.int32), np.empty(999, np.int64)
    assert user.flatten(points.T, np.array([50_000, 60_000]), flat) == OK
    assert_array_equal(flat, np.ravel_multi_index(points.T, (50_000, 60_000)))
    assert user.flatten(points.T, np.array([50_000, 40_000]), flat) == OUT_OF_RANGE
    assert user.flatten(points.T, np.array([2**40, 2**40]), flat) == BAD_SHAPE
