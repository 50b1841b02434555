"""Views of arrays in the few dimensions that kernels know."""

from math import prod
from typing import Any

from ._sites import Site


def _merged_dims(array: Any) -> list[tuple[int, int]]:
    """(size, stride) of each dimension, with neighbours merged where the strides allow it."""
    merged: list[tuple[int, int]] = []
    for size, stride in zip(array.shape, array.strides):
        if size != 1:
            merged.append((size * merged.pop()[0] if merged and merged[-1][1] == size * stride else size, stride))
    return merged


def broadcast(site: Site, array: Any, shape: tuple[int, ...], name: str) -> Any:
    extra = len(shape) - array.ndim
    if extra < 0 or any(size not in (1, wanted) for size, wanted in zip(array.shape, shape[extra:])):
        raise ValueError(f"{name} has shape {array.shape}, which does not broadcast to {shape}")
    strides = (0 if size == 1 else stride for size, stride in zip(array.shape, array.strides))
    return site.restride(array, shape, (*(0,) * extra, *strides))


def flat_view(site: Site, array: Any) -> Any:
    """The items in C order, as a back end reads them: in up to three dimensions on the CPU, in one on the GPU."""
    if array.ndim == 1:
        return array
    if site.on_host and not site.is_contiguous(array):
        if array.ndim == 2:
            return array
        dims = _merged_dims(array)
        if len(dims) <= 3 and array.size:
            return site.restride(array, *zip(*dims))
    return site.flatten(array)


def as_matrix(site: Site, array: Any) -> Any:
    """With all dimensions but the first merged."""
    if array.ndim == 2:
        return array
    if array.ndim == 1:
        return array[:, None]
    return site.contiguous(array).reshape((array.shape[0], prod(array.shape[1:])))
