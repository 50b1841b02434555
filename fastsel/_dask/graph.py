"""Builds task graphs over the blocks of Dask arrays."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from math import isnan
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import NDArray

from .._indices import flatten_indices, unflatten_indices

type TaskKey = tuple[Any, ...]


class Block(NamedTuple):
    number: tuple[int, ...]
    origin: tuple[int, ...]


def blocks(array: Any) -> Iterator[Block]:
    """In C order."""
    starts = [[0, *itertools.accumulate(sizes)] for sizes in array.chunks]
    for number in itertools.product(*map(range, array.numblocks)):
        yield Block(number, tuple(along[i] for along, i in zip(starts, number)))


def require_sizes(sizes: tuple[float, ...], name: str) -> None:
    if any(map(isnan, sizes)):
        raise ValueError(f"{name} has chunks of unknown size; call its `.compute_chunk_sizes()` first")


def task_options(device: Any, threads: int) -> dict[str, Any]:
    """Dask already runs a task on each core."""
    return {"device": device, "threads": threads or 1}


def global_positions(
    local: NDArray[Any], block_shape: tuple[int, ...], origin: tuple[int, ...], shape: tuple[int, ...]
) -> NDArray[np.int64]:
    """From flat positions in a block to flat positions in the whole array."""
    coordinates = unflatten_indices(local, block_shape, threads=1) + np.array(origin, np.int64)[:, None]
    return flatten_indices(coordinates, shape, threads=1)  # type: ignore[no-any-return]


class Graph:
    def __init__(self, label: str, inputs: list[Any], *parameters: Any) -> None:
        self.token, self.inputs = tokenize(label, inputs, parameters), inputs
        self.name = f"{label}-{self.token}"
        self.tasks: dict[TaskKey, Any] = {}

    def add(self, function: Callable[..., Any], /, *keys: Any, **constants: Any) -> TaskKey:
        """A task that calls `function` on the results of `keys`, which may be lists of keys."""
        key = (f"{function.__name__.strip('_')}-{self.token}", len(self.tasks))
        self.tasks[key] = (partial(function, **constants), *keys)
        return key

    def part(self, key: TaskKey, position: int) -> TaskKey:
        """One item of a task's result, which Dask can then keep, move and free by itself."""
        return self.add(_part, key, position=position)

    def array(self, label: str, keys: list[TaskKey], chunks: tuple[tuple[float, ...], ...], dtype: Any) -> Any:
        """An array whose blocks, in C order, are the results of `keys`."""
        name = f"{label}-{self.token}"
        numbers = itertools.product(*(range(len(sizes)) for sizes in chunks))
        shared = HighLevelGraph.from_collections(self.name, self.tasks, dependencies=self.inputs)
        own = {(name, *number): key for number, key in zip(numbers, keys, strict=True)}
        graph = HighLevelGraph({**shared.layers, name: own}, {**shared.dependencies, name: {self.name}})
        return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def _part(result: tuple[Any, ...], position: int) -> Any:
    return result[position]
