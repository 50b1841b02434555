"""Steps that unique and coalesce compose, written once over either back end's kernels."""

from typing import Any, NamedTuple

import numpy as np

from ._keys import ELEMENTS, INT64, Key
from ._sites import Site

# What a kernel is asked to return.
VALUES, INDEX, INVERSE, COUNTS = 1, 2, 4, 8

# Tests set this to one of a back end's regimes.
REGIME = "auto"

_ONE = np.ones(1, INT64)


class Groups(NamedTuple):
    """Each is None unless it was wanted."""

    values: Any
    index: Any
    inverse: Any
    counts: Any


def ascending_key(array: Any) -> Key:
    return ELEMENTS[array.dtype].ascending  # type: ignore[union-attr]


class Steps:
    """A site's kernels, with their results allocated."""

    __slots__ = ("backend", "site", "threads")

    def __init__(self, site: Site, threads: int) -> None:
        self.site, self.backend, self.threads = site, site.backend, threads

    def unique(self, flat: Any, wanted: int, cells: int = 0) -> Groups:
        """Of a non-empty array from `flat_view`. If `cells` is given, the items are integers below it."""
        return Groups._make(self.backend.unique(flat, ascending_key(flat), wanted, cells, REGIME, self.threads))

    def runs(self, array: Any, wanted: int, *, by_rows: bool, changes: bool = True, nans: bool = False) -> Groups:
        """Runs begin where an item or a row changes, where it holds a NaN, or at both."""
        return Groups._make(
            self.backend.runs(array, by_rows, ascending_key(array), changes, nans, wanted, self.threads)
        )

    def nan_positions(self, array: Any, *, by_rows: bool) -> Any:
        return self.runs(array, INDEX, by_rows=by_rows, changes=False, nans=True).index

    def take(self, array: Any, index: Any, out: Any = None, key: Key | None = None) -> Any:
        """Items of a vector or rows of a matrix. `out` may be `index`. A key makes zeros and NaNs alike."""
        if ELEMENTS[array.dtype] is None and self.site.on_host:
            return array[index]
        if out is None:
            out = self.site.empty((index.size, *array.shape[1:]), array.dtype)
        if out.size:
            self.backend.take(array, index, out, key, self.threads)
        return out

    def numbered(self, out: Any, index: Any, first: int = 0) -> Any:
        """Sets `out[index[i]] = first + i`."""
        self.backend.put_numbers(out, index, first, self.threads)
        return out

    def split_nans(self, groups: tuple[Any, ...], positions: Any) -> Groups:
        """Replaces the last group by one for each NaN."""
        values, index, inverse, counts = groups
        numbers, nans = values.size - 1, positions.size
        return Groups(
            self._extended(values, numbers, values[numbers:], nans),
            None if index is None else self._extended(index, numbers, positions, nans),
            None if inverse is None else self.numbered(inverse, positions, numbers),
            None if counts is None else self._extended(counts, numbers, self.site.place(_ONE), nans),
        )

    def _extended(self, array: Any, kept: int, tail: Any, added: int) -> Any:
        site, result = self.site, self.site.empty((kept + added,), array.dtype)
        site.copy_into(result[:kept], array[:kept])
        site.copy_into(result[kept:], tail if tail.size == added else site.restride(tail, (added,), (0,)))
        return result

    def by_first_appearance(self, groups: Groups, items: int) -> Groups:
        """Reorders groups of `items` items by their index."""
        index, _, places, _ = self.unique(groups.index, VALUES | INVERSE, items)
        order = self.numbered(self.site.empty(index.shape, INT64), places)
        return Groups(
            self.take(groups.values, order),
            index,
            None if groups.inverse is None else self.take(places, groups.inverse, groups.inverse),
            None if groups.counts is None else self.take(groups.counts, order),
        )
