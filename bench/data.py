"""Seeded benchmark inputs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Shape = int | tuple[int, ...]


def draw(distribution: str, shape: Shape, dtype: Any = np.float32, seed: int = 0) -> NDArray[Any]:
    rng = np.random.default_rng(seed)
    if distribution == "few":
        return rng.integers(0, 16, shape, np.uint8).astype(dtype)
    if distribution == "zipf":
        return ((1 - rng.random(shape)) ** (-1 / 0.3) % 60_000).astype(np.int32).astype(dtype)
    if np.dtype(dtype).kind in "iu":
        a = rng.integers(np.iinfo(dtype).min // 2, np.iinfo(dtype).max // 2, shape, dtype)
    else:
        a = rng.standard_normal(shape, np.float64 if dtype == np.float64 else np.float32)
    if distribution == "sorted":
        a.sort(axis=-1)
    elif distribution == "walk":
        a = (rng.standard_normal(shape, np.float32) * 8).cumsum(axis=-1)
        a = a.astype(np.int64) if np.dtype(dtype).kind in "iu" else a / 64
    elif distribution == "softmax":
        a = np.exp(3 * a)
        a /= a.sum(axis=-1, keepdims=True)
    elif distribution != "normal":
        share, value = {"mostly zero": (0.95, 0), "many NaNs": (0.3, np.nan), "half -inf": (0.5, -np.inf)}[distribution]
        a[rng.random(shape, np.float32) < share] = value
    return a.astype(dtype, copy=False)


def keys(count: int, distinct: int, seed: int = 0) -> NDArray[np.int64]:
    """Draws from `distinct` keys that span 62 bits."""
    rng = np.random.default_rng(seed)
    pool = rng.integers(0, 1 << 62, distinct)
    return pool if distinct == count else pool[rng.integers(0, distinct, count)]
