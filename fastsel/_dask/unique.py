"""unique as a shuffle of each block's distinct values."""

from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arguments import as_axis
from .._keys import INT64
from .._unique import unique
from .graph import Graph, TaskKey, blocks, global_positions, require_sizes, task_options
from .shuffle import Table, narrowed, shuffle


def _table_of_block(
    block: Any,
    flags: tuple[bool, ...],
    axis: int | None,
    origin: tuple[int, ...],
    shape: tuple[int, ...],
    **options: Any,
) -> tuple[Table, Any]:
    found = unique(block, *flags, axis=axis, **options)  # type: ignore[misc]
    parts = iter(found if any(flags) else [found])
    keys = np.moveaxis(next(parts), axis or 0, 0)
    firsts, inverse, counts = (next(parts) if flag else None for flag in flags)
    if firsts is not None:
        firsts = global_positions(firsts, np.shape(block), origin, shape) if axis is None else firsts + origin[axis]
    return Table(keys, firsts, counts), None if inverse is None else narrowed(inverse, len(keys))


def _keyed_by_first(table: Table) -> tuple[Table, Any]:
    _, order, inverse = unique(table.firsts, True, True, threads=1)
    return Table(table.firsts, None, table.counts, table.keys).select(order), narrowed(inverse, len(order))


def _keyed_by_value(table: Table) -> Table:
    return Table(table.carried, table.keys, table.counts)


def _values(table: Table, axis: int, dtype: Any) -> NDArray[Any]:
    return np.moveaxis(table.keys, 0, axis).astype(dtype, copy=False)


def _length(table: Table) -> int:
    return len(table.keys)


def _bounds(lengths: list[int]) -> NDArray[np.int64]:
    return np.cumsum([0, *lengths])


def _numbers(bounds: NDArray[np.int64], table: int) -> NDArray[np.int64]:
    return np.arange(bounds[table], bounds[table + 1])


def _look_up(numbers: NDArray[np.int64], inverse: NDArray[Any]) -> NDArray[np.int64]:
    return np.asarray(numbers[inverse])


def lazy_unique(
    ar: Any, flags: tuple[bool, ...], axis: int | None, equal_nan: bool, ordered: bool, device: Any, threads: int
) -> Any:
    return_index, return_inverse, return_counts = flags = tuple(map(bool, flags))
    if axis is not None:
        axis = as_axis(axis, ar.ndim)
        if ar.npartitions > ar.numblocks[axis]:  # each block must hold whole rows
            require_sizes(ar.shape, "ar")
            ar = ar.rechunk(
                {
                    dim: ("auto" if ar.size and not ar.dtype.hasobject else None) if dim == axis else -1
                    for dim in range(ar.ndim)
                }
            )
    # Distinct NaNs are listed by position, which is not the order of blocks of several dimensions.
    by_position = not equal_nan and return_inverse and axis is None and ar.ndim > 1 and ar.dtype.kind not in "iub"
    needs_firsts = return_index or not ordered or by_position
    if needs_firsts:
        require_sizes(ar.shape, "ar")

    options = {"equal_nan": equal_nan, **task_options(device, threads)}
    graph = Graph("unique", [ar], flags, axis, ordered, options)
    local_flags = (needs_firsts, return_inverse, return_counts)
    leaves = [
        graph.add(
            _table_of_block, (ar.name, *number), flags=local_flags, axis=axis, origin=origin, shape=ar.shape, **options
        )
        for number, origin in blocks(ar)
    ]
    tables, trace = shuffle(graph, [graph.part(leaf, 0) for leaf in leaves], with_inverse=return_inverse, **options)
    steps = [(leaves, trace)]
    if not ordered:
        leaves = [graph.add(_keyed_by_first, table) for table in tables]
        tables, trace = shuffle(graph, [graph.part(leaf, 0) for leaf in leaves], with_inverse=return_inverse, **options)
        tables = [graph.add(_keyed_by_value, table) for table in tables]
        steps.append((leaves, trace))

    unknown = (nan,) * len(tables)
    value_chunks = (unknown,) if axis is None else (*ar.chunks[:axis], unknown, *ar.chunks[axis + 1 :])
    outputs: list[tuple[str, list[TaskKey], Any, Any]] = [
        (
            "values",
            [graph.add(_values, table, axis=axis or 0, dtype=ar.dtype) for table in tables],
            value_chunks,
            ar.dtype,
        )
    ]
    if return_index:
        outputs.append(("index", [graph.part(table, 1) for table in tables], (unknown,), INT64))
    if return_inverse:
        bounds = graph.add(_bounds, [graph.add(_length, table) for table in tables])
        numbers = [graph.add(_numbers, bounds, table=table) for table in range(len(tables))]
        for leaves, trace in reversed(steps):
            numbers = [graph.add(_look_up, found, graph.part(leaf, 1)) for found, leaf in zip(trace(numbers), leaves)]
        outputs.append(("inverse", numbers, ar.chunks if axis is None else (ar.chunks[axis],), INT64))
    if return_counts:
        outputs.append(("counts", [graph.part(table, 2) for table in tables], (unknown,), INT64))
    arrays = tuple(graph.array(*output) for output in outputs)
    return arrays if any(flags) else arrays[0]
