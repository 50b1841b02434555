"""Views of any number of dimensions as (outer, length, inner), which is all that kernels know."""

import itertools
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

from ._sites import Site

# A slab costs a Python call. Where slabs would be smaller than this, copying the input is cheaper.
_SMALLEST_SLAB = 1 << 16

_Dim = tuple[int, tuple[int, ...]]  # a size, and each array's stride


def _merged_dims(arrays: Sequence[Any], axis: int) -> list[_Dim]:
    """The dimensions other than `axis`, merged where all arrays allow it, the densest last."""
    dims = [
        (size, tuple(array.strides[dim] for array in arrays))
        for dim, size in enumerate(arrays[0].shape)
        if dim != axis and size != 1
    ]
    return _merge_neighbours(sorted(dims, key=lambda dim: -abs(dim[1][0])))


def _merge_neighbours(dims: list[_Dim]) -> list[_Dim]:
    merged: list[_Dim] = []
    for size, strides in dims:
        if merged and merged[-1][1] == tuple(size * stride for stride in strides):
            size *= merged.pop()[0]
        merged.append((size, strides))
    return merged


def slabs(site: Site, inputs: Sequence[Any], outputs: Sequence[Any], axis: int) -> Iterator[list[Any]]:
    """Yields 3-D views of the inputs and outputs, with `axis` in the middle, that cover them all.

    The arrays have one shape, except along `axis`. Nearly every layout takes a single slab.
    """
    arrays = [*inputs, *outputs]
    dims = _merged_dims(arrays, axis)
    if len(dims) > 2 and arrays[0].shape[axis] * dims[-1][0] * max(dims[:-1])[0] < _SMALLEST_SLAB:
        arrays = [*map(site.contiguous, inputs), *outputs]
        dims = _merged_dims(arrays, axis)
    dims = [(1, (0,) * len(arrays))] * (2 - len(dims)) + dims
    *looped, outer, inner = [*sorted(dims[:-1]), dims[-1]]
    sizes = [size for size, _ in looped]
    views = [
        site.restride(
            array,
            (*sizes, outer[0], array.shape[axis], inner[0]),
            (*(strides[i] for _, strides in looped), outer[1][i], array.strides[axis], inner[1][i]),
        )
        for i, array in enumerate(arrays)
    ]
    for index in itertools.product(*map(range, sizes)):
        yield [view[index] for view in views]


def around_axis(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    """A contiguous array's shape in two or three dimensions, with `axis` second."""
    outer, inner = prod(shape[:axis]), prod(shape[axis + 1 :])
    return (outer, shape[axis]) if inner == 1 else (outer, shape[axis], inner)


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
        dims = _merge_neighbours([(size, (stride,)) for size, stride in zip(array.shape, array.strides) if size != 1])
        if len(dims) <= 3 and array.size:
            return site.restride(array, tuple(size for size, _ in dims), tuple(stride for _, (stride,) in dims))
    return site.flatten(array)


def as_matrix(site: Site, array: Any) -> Any:
    """With all dimensions but the first merged."""
    if array.ndim == 2:
        return array
    if array.ndim == 1:
        return array[:, None]
    return site.contiguous(array).reshape((array.shape[0], prod(array.shape[1:])))
