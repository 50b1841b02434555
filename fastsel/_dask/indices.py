"""flatten_indices, block by block."""

from typing import Any

import dask.array as da

from .._indices import check_dimensions, flatten_from
from .._keys import INT64
from .graph import Graph, blocks, task_options


def lazy_flatten_indices(indices: Any, sizes: tuple[int, ...], device: Any, threads: int) -> Any:
    columns = [da.asarray(column) for column in indices]
    check_dimensions(len(columns), sizes)
    shapes = {str(column.shape) for column in columns}
    if len(shapes) != 1 or columns[0].ndim != 1:
        raise ValueError(f"Dask indices must be one vector for each dimension, all of one length, not {sorted(shapes)}")
    for column in columns:
        if column.dtype.kind not in "iub":
            raise TypeError(f"indices must hold integers, not {column.dtype}")
    _, columns = da.core.unify_chunks(*(part for column in columns for part in (column, "i")))
    options = task_options(device, threads)
    graph = Graph("flatten_indices", columns, sizes, options)
    keys = [
        graph.add(
            flatten_from, [(column.name, number) for column in columns], sizes=sizes, first_entry=origin, **options
        )
        for (number,), (origin,) in blocks(columns[0])
    ]
    return graph.array("flat", keys, columns[0].chunks, INT64)
