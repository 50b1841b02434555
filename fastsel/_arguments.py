"""Checks of scalar arguments that several functions share."""

import operator
import sys
from collections.abc import Collection
from typing import Any

import numpy as np


def is_lazy(x: object) -> bool:
    return "dask.array" in sys.modules and isinstance(x, sys.modules["dask.array"].Array)


def as_integer(value: Any, name: str) -> int:
    if type(value) is int:
        return value
    if is_lazy(value):
        raise TypeError(f"{name} is a Dask array; pass its `.compute()`")
    try:
        if getattr(value, "ndim", 0) != 0:
            raise TypeError
        # Device arrays of some libraries have only `item`.
        return operator.index(value if hasattr(value, "__index__") else value.item())
    except (TypeError, AttributeError):
        raise TypeError(f"{name} must be an integer, not {value!r}") from None


def as_axis(axis: Any, ndim: int) -> int:
    index = axis if type(axis) is int else as_integer(axis, "axis")
    if not -ndim <= index < ndim:
        raise np.exceptions.AxisError(index, ndim)
    return index % ndim


def check_choice(value: Any, name: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def as_threads(threads: Any) -> int:
    """Zero stands for OpenMP's setting."""
    if threads is None:
        return 0
    count = as_integer(threads, "threads")
    if count < 1:
        raise ValueError(f"threads must be None or at least 1, not {count}")
    return count
