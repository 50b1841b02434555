"""top_k as a tree reduction."""

from collections import defaultdict
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from .._arguments import as_axis
from .._keys import BOOL, INT64
from .._top_k import TopKResult, as_index_dtype, check_k, top_k
from .graph import Graph, TaskKey, blocks, global_positions, require_sizes, task_options

_FAN_IN = 16
_Best = tuple[NDArray[Any], NDArray[Any]]


def _best_of_block(
    block: Any,
    mask: Any = None,
    *,
    k: int,
    axis: int | None,
    origin: tuple[int, ...],
    shape: tuple[int, ...],
    **options: Any,
) -> _Best:
    length = np.size(block, axis)
    values, indices = top_k(block, min(k, length), axis=axis, where=mask, **options)
    found = indices >= 0
    if axis is None:
        indices[found] = global_positions(indices[found], np.shape(block), origin, shape)
    else:
        indices[found] += origin[axis]
    return values, indices


def _best_of_parts(parts: list[_Best], *, k: int, axis: int | None, index_dtype: Any, **options: Any) -> _Best:
    values, indices = (np.concatenate(arrays, axis or 0, dtype=arrays[0].dtype) for arrays in zip(*parts))
    if axis is None:  # ties follow position, and blocks of several dimensions interleave in it
        order = np.argsort(indices)
        values, indices = values[order], indices[order]
    values, slots = top_k(values, min(k, values.shape[axis or 0]), axis=axis or 0, where=indices >= 0, **options)
    return values, np.where(slots < 0, -1, np.take_along_axis(indices, slots, axis or 0)).astype(index_dtype)


def lazy_top_k(
    a: Any, k: int, axis: int | None, where: Any, index_dtype: Any, out: Any, device: Any, threads: int, **options: Any
) -> TopKResult:
    if out is not None:
        raise TypeError("out is not supported for Dask arrays; store the lazy results instead")
    axis = None if axis is None else as_axis(axis, a.ndim)
    length = a.size if axis is None else a.shape[axis]
    require_sizes((length,) if where is None else a.shape, "a")
    check_k(k, length)
    index_dtype = INT64 if index_dtype is None else as_index_dtype(index_dtype, length)
    inputs = [a]
    if where is not None:
        mask = da.asarray(where)
        if mask.dtype != BOOL:
            raise TypeError(f"where must be boolean, not {mask.dtype}")
        inputs.append(da.broadcast_to(mask, a.shape).rechunk(a.chunks))

    options |= {"k": k, "axis": axis, **task_options(device, threads)}
    graph = Graph("top_k", inputs, options, index_dtype)
    lines: dict[tuple[int, ...], list[TaskKey]] = defaultdict(list)
    for number, origin in blocks(a):
        keys = [(array.name, *number) for array in inputs]
        line = () if axis is None else (*number[:axis], *number[axis + 1 :])
        lines[line].append(graph.add(_best_of_block, *keys, origin=origin, shape=a.shape, **options))

    def reduce(parts: list[TaskKey]) -> TaskKey:
        groups = [parts[start : start + _FAN_IN] for start in range(0, len(parts), _FAN_IN)]
        merged = [graph.add(_best_of_parts, group, index_dtype=index_dtype, **options) for group in groups]
        return merged[0] if len(merged) == 1 else reduce(merged)

    roots = [reduce(parts) for parts in lines.values()]
    values, indices = ([graph.part(root, position) for root in roots] for position in (0, 1))
    chunks = ((k,),) if axis is None else (*a.chunks[:axis], (k,), *a.chunks[axis + 1 :])
    return TopKResult(
        graph.array("values", values, chunks, a.dtype), graph.array("indices", indices, chunks, index_dtype)
    )
