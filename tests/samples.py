"""Seeded inputs on named distributions."""

import ml_dtypes
import numpy as np

INTEGERS = [np.dtype(f"{kind}{width}") for kind in "iu" for width in (1, 2, 4, 8)]
FLOATS = [np.dtype(t) for t in (np.float16, np.float32, np.float64, ml_dtypes.bfloat16)]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS, np.dtype("M8[ns]"), np.dtype("m8[s]")]
ONE_PER_WIDTH = [np.dtype(t) for t in ("i1", "f2", "f4", "u8")]
DISTRIBUTIONS = ["random", "sorted", "reversed", "constant", "few", "special", "bits", "common", "walk", "periodic"]


def _random(rng, dtype, size):
    if dtype in FLOATS:
        return rng.standard_normal(size).astype(dtype)
    return rng.random(size) < 0.5 if dtype.kind == "b" else _bits(rng, dtype, size)


def _bits(rng, dtype, size):
    """Every bit pattern: NaNs of both signs with payloads, subnormals, extreme integers."""
    if dtype.kind == "b":
        return rng.random(size) < 0.02
    return np.frombuffer(rng.bytes(size * dtype.itemsize), dtype).copy()


def _special(dtype):
    if dtype in FLOATS:
        info = ml_dtypes.finfo(dtype)
        finite = [float(x) for x in (info.max, info.min, info.smallest_subnormal)]
        return np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, *finite]).astype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    integers = dtype if dtype.kind in "iu" else np.dtype(np.int64)
    info = np.iinfo(integers)
    return np.array([info.min, info.min + 1, 0, 1, info.max - 1, info.max], integers).view(dtype)


def _sorted(a):
    return a[np.argsort(a.astype(np.float64) if a.dtype in FLOATS else a, kind="stable")]


def sample(distribution, dtype, shape, seed=0):
    rng, dtype, size = np.random.default_rng(seed), np.dtype(dtype), int(np.prod(shape))
    if distribution == "bits":
        a = _bits(rng, dtype, size)
    elif distribution == "special":
        a = rng.choice(_special(dtype), size)
    elif distribution in ("constant", "few"):
        a = rng.choice(_random(rng, dtype, 1 if distribution == "constant" else 5), size)
    elif distribution == "common":  # one value fills much of it, and may rank first, last or in between
        a = _random(rng, dtype, size)
        a[rng.random(size) < rng.choice([0.4, 0.9, 0.99])] = rng.choice(_special(dtype))
    elif distribution == "walk":
        steps = rng.integers(-3, 4, size).cumsum()
        a = (steps / 8).astype(dtype) if dtype in FLOATS else steps.astype(dtype)
    else:
        a = _random(rng, dtype, size)
    if distribution in ("sorted", "reversed"):
        a = _sorted(a)[:: 1 if distribution == "sorted" else -1].copy()
    elif distribution == "periodic":  # the largest items all fall on every 64th position
        a[np.argsort(np.arange(size) % 64 == 0, kind="stable")] = _sorted(a)
    return a.reshape(shape)
