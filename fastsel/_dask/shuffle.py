"""Merges the distinct keys of many tasks into ranges of keys, so that no task sees them all.

Every stage cuts each table into a few narrower ranges and merges the pieces of a few tables, so
the number of tasks grows as n log n, and duplicates go early. Group numbers flow back the same way.
"""

from collections.abc import Callable
from itertools import pairwise
from math import ceil, log
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._coalesce import coalesce
from .._parts import is_nan
from .._unique import unique
from .graph import Graph, TaskKey

_MOST_BRANCHES = 16
_SAMPLES_PER_TABLE = 256
# Fewer keys than this are not worth spreading over several tasks.
_FEWEST_KEYS_PER_RANGE = 1 << 16


class Table(NamedTuple):
    """Sorted distinct keys, which may be rows, and what is known of each. Unwanted columns are None."""

    keys: NDArray[Any]
    firsts: Any
    counts: Any
    carried: Any = None

    def select(self, rows: Any) -> "Table":
        return Table(*(None if column is None else column[rows].copy() for column in self))  # type: ignore[arg-type]


def narrowed(inverse: NDArray[Any], groups: int) -> NDArray[Any]:
    """An inverse waits until the whole shuffle is done, so it should be small."""
    return inverse.astype(np.min_scalar_type(groups))


def _sample(table: Table) -> tuple[NDArray[Any], int]:
    step = max(1, len(table.keys) // _SAMPLES_PER_TABLE)
    return table.keys[step // 2 :: step].copy(), step


def _choose_splitters(samples: list[tuple[NDArray[Any], int]], ranges: int) -> NDArray[Any]:
    """Fewer than `ranges` ascending keys. Ranges beyond them stay empty."""
    keys, inverse = unique(np.concatenate([keys for keys, _ in samples]), False, True, axis=0, threads=1)
    below = np.bincount(inverse, np.concatenate([np.full(len(keys), step) for keys, step in samples])).cumsum()
    total = below[-1] if len(below) else 0
    return keys[np.searchsorted(below, np.arange(0, total, max(_FEWEST_KEYS_PER_RANGE, ceil(total / ranges)))[1:])]  # type: ignore[no-any-return]


def _cut(table: Table, splitters: NDArray[Any], bounds: range) -> list[Table]:
    """The pieces between range numbers. A binary search, in which `unique` compares keys of any kind."""
    sought = splitters[bounds.start + bounds.step - 1 : bounds.stop - 1 : bounds.step]
    low, high = np.zeros(len(sought), np.int64), np.full(len(sought), len(table.keys))
    while (low < high).any():
        middle = np.minimum((low + high) // 2, len(table.keys) - 1)
        ranks = unique(np.concatenate([table.keys[middle], sought]), False, True, axis=0, threads=1)[1]
        before = ranks[: len(sought)] < ranks[len(sought) :]
        low, high = np.where(before, middle + 1, low), np.where(before, high, middle)
    cuts = [0, *low, *[len(table.keys)] * (len(bounds) - len(low))]
    return [table.select(slice(start, stop)) for start, stop in pairwise(cuts)]


def _merge(pieces: list[Table], equal_nan: bool, with_inverse: bool, **options: Any) -> tuple[Table, Any]:
    """The merged table and, if wanted, where each piece's keys went."""
    whole = Table(*(None if parts[0] is None else np.concatenate(parts) for parts in zip(*pieces)))  # type: ignore[arg-type]
    if not with_inverse and all(column is None for column in whole[1:]):
        return whole._replace(keys=unique(whole.keys, axis=0, equal_nan=equal_nan, **options)), None
    order = None
    if not equal_nan and whole.firsts is not None and is_nan(whole.keys).any():
        order = np.argsort(whole.firsts)  # distinct NaNs are listed by position
        whole = whole.select(order)
    keys, inverse = unique(whole.keys, False, True, axis=0, equal_nan=equal_nan, **options)
    columns = [
        None if column is None else coalesce([inverse], column, len(keys), reduce=reduce, **options).values  # type: ignore[arg-type]
        for column, reduce in zip(whole[1:], ("min", "sum", "first"))
    ]
    if not with_inverse:
        return Table(keys, *columns), None
    if order is not None:
        inverse[order] = inverse.copy()
    return Table(keys, *columns), np.split(
        narrowed(inverse, len(keys)), np.cumsum([len(p.keys) for p in pieces[:-1]], dtype=int)
    )


def _trace_piece(numbers: NDArray[np.int64], inverses: list[NDArray[Any]], piece: int) -> NDArray[np.int64]:
    return np.asarray(numbers[inverses[piece]])


def _joined(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    return np.concatenate(arrays)


# From a task with a number for each key of each merged table, to one for each key of each given table.
type Trace = Callable[[list[TaskKey]], list[TaskKey]]


def shuffle(graph: Graph, tables: list[TaskKey], **merging: Any) -> tuple[list[TaskKey], Trace]:
    """About as many merged tables as were given, in key order, and the way back."""
    stages = max(1, ceil(log(len(tables), _MOST_BRANCHES) - 1e-9))
    branches = ceil(len(tables) ** (1 / stages) - 1e-9)
    splitters = graph.add(_choose_splitters, [graph.add(_sample, table) for table in tables], ranges=branches**stages)

    def stage(tables: list[TaskKey], first: int, ranges: int) -> tuple[list[TaskKey], Trace]:
        bounds = range(first, first + ranges, max(1, ranges // branches))
        cuts = [graph.add(_cut, table, splitters, bounds=bounds) for table in tables]
        groups = [cuts[start : start + branches] for start in range(0, len(cuts), branches)]
        merges, children = [], []
        for branch, start in enumerate(bounds):
            merges.append(
                [graph.add(_merge, [graph.part(cut, branch) for cut in group], **merging) for group in groups]
            )
            merged = [graph.part(merge, 0) for merge in merges[-1]]
            children.append(stage(merged, start, bounds.step) if bounds.step > 1 else (merged, list))

        def trace(numbers: list[TaskKey]) -> list[TaskKey]:
            each = len(numbers) // len(bounds)
            pieces: list[list[TaskKey]] = [[] for _ in tables]
            for branch, (_, trace_child) in enumerate(children):
                of_merged = trace_child(numbers[branch * each : (branch + 1) * each])
                inverses = [graph.part(merge, 1) for merge in merges[branch]]
                for table, found in enumerate(pieces):
                    group, piece = divmod(table, branches)
                    found.append(graph.add(_trace_piece, of_merged[group], inverses[group], piece=piece))
            return [graph.add(_joined, found) for found in pieces]

        return [table for merged, _ in children for table in merged], trace

    return stage(tables, 0, branches**stages)
