"""The front of unique, unique_consecutive and the array API's set functions."""

from collections.abc import Callable
from itertools import compress
from typing import Any, NamedTuple

from . import _plain
from ._arguments import as_axis, as_threads, is_lazy
from ._groups import COUNTS, INDEX, INVERSE, VALUES, Groups, Steps, ascending_key
from ._keys import ELEMENTS, INT64
from ._layout import as_matrix, flat_view
from ._sites import Site, open_site, refuse_gradient
from ._unique_generic import generic_runs, generic_unique, strings_as_met
from ._unique_rows import unique_rows


class UniqueCountsResult(NamedTuple):
    values: Any
    counts: Any


class UniqueInverseResult(NamedTuple):
    values: Any
    inverse_indices: Any


class UniqueAllResult(NamedTuple):
    values: Any
    indices: Any
    inverse_indices: Any
    counts: Any


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
    device: Any = None,
    threads: int | None = None,
) -> Any:
    """Find the distinct items, or rows, of an array, as `numpy.unique` does.

    Parameters
    ----------
    ar : array_like
        A NumPy, PyTorch, CuPy, JAX or PyCUDA array in any layout, or anything `numpy.asarray` takes.
    return_index, return_inverse, return_counts : bool
        Which further results to return.
    axis : int, optional
        If given, the slices along this axis are the items, in numeric lexicographic order.
    equal_nan : bool
        Whether NaNs equal each other, in rows too. NaN sorts last.
    sorted : bool
        If false, the values come in order of first appearance.
    device : {None, "cpu", "cuda", "cuda:N"}
        None runs where the data is. "cuda" runs host input on the GPU and returns host results.
    threads : int, optional
        The most CPU threads to use. The default follows OpenMP.

    Returns
    -------
    values : array
        -0.0 and 0.0 are one value. A zero or NaN may differ from the input's in sign or payload.
    index : array of int64, optional
        Where each value first occurs.
    inverse : array of int64, optional
        For each item, the position of its value.
    counts : array of int64, optional

    Examples
    --------
    >>> import fastsel
    >>> fastsel.unique([0, 0, 2, 1, 1, 1], return_counts=True, sorted=False)
    (array([0, 2, 1]), array([2, 1, 3]))
    >>> fastsel.unique([[256, 257], [-1, 0], [256, 257]], axis=0)
    array([[ -1,   0],
           [256, 257]])
    """
    flags = (return_index, return_inverse, return_counts)
    threads = 0 if threads is None else as_threads(threads)
    if (plain := _plain.unique(ar, flags, axis, equal_nan, False, sorted, device, threads)) is not None:
        return plain
    return _group(_find_sorted if sorted else _find_as_met, ar, flags, axis, equal_nan, device, threads)


def unique_consecutive(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    device: Any = None,
    threads: int | None = None,
) -> Any:
    """Collapse each run of equal neighbouring items, or rows, to its first: run-length encoding.

    The parameters and the results are those of `unique`.

    Examples
    --------
    >>> import fastsel
    >>> fastsel.unique_consecutive([7, 7, 3, 7], return_counts=True)
    (array([7, 3, 7]), array([2, 1, 1]))
    """
    flags = (return_index, return_inverse, return_counts)
    threads = 0 if threads is None else as_threads(threads)
    if (plain := _plain.unique(ar, flags, axis, equal_nan, True, True, device, threads)) is not None:
        return plain
    return _group(_find_runs, ar, flags, axis, equal_nan, device, threads)


def unique_values(x: Any, /, *, device: Any = None, threads: int | None = None) -> Any:
    """The array API's `unique_values`: sorted, with each NaN distinct. See `unique`."""
    return unique(x, equal_nan=False, device=device, threads=threads)


def unique_counts(x: Any, /, *, device: Any = None, threads: int | None = None) -> UniqueCountsResult:
    """The array API's `unique_counts`: sorted, with each NaN distinct. See `unique`."""
    return UniqueCountsResult(*unique(x, False, False, True, equal_nan=False, device=device, threads=threads))


def unique_inverse(x: Any, /, *, device: Any = None, threads: int | None = None) -> UniqueInverseResult:
    """The array API's `unique_inverse`: sorted, with each NaN distinct. See `unique`."""
    return UniqueInverseResult(*unique(x, False, True, equal_nan=False, device=device, threads=threads))


def unique_all(x: Any, /, *, device: Any = None, threads: int | None = None) -> UniqueAllResult:
    """The array API's `unique_all`: sorted, with each NaN distinct. See `unique`."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False, device=device, threads=threads))


# Takes the array (a matrix if by rows), whether it is by rows, what is wanted, and equal_nan.
_Finder = Callable[[Steps, Any, bool, int, bool], Groups]


def _group(
    find: _Finder, ar: Any, flags: tuple[bool, bool, bool], axis: Any, equal_nan: bool, device: Any, threads: int
) -> Any:
    wanted = VALUES | (INDEX if flags[0] else 0) | (INVERSE if flags[1] else 0) | (COUNTS if flags[2] else 0)
    if is_lazy(ar) and find is not _find_runs:
        from ._dask.unique import lazy_unique

        return lazy_unique(ar, flags, axis, equal_nan, find is _find_sorted, device, threads)
    site = open_site(ar, device, threads)
    try:
        array = site.view(ar, "ar")
        if array is not ar:
            refuse_gradient(ar, "ar")
        site.element(array, "ar")
        steps, source = Steps(site, threads), site.place(array)
        if axis is not None:
            axis = as_axis(axis, source.ndim)
        if axis is not None and source.ndim > 1:
            found = _group_slices(steps, find, source, axis, wanted, equal_nan)
        else:
            found = _group_items(steps, find, source, wanted, equal_nan)
        values, *parts = site.fetch([found.values, *compress(found[1:], flags)])
        values = site.give(values if values.dtype == array.dtype else values.astype(array.dtype))
        return (values, *map(site.give, parts)) if parts else values
    finally:
        site.close()


def _no_groups(site: Site, source: Any, inverse_shape: tuple[int, ...]) -> Groups:
    shapes = ((0,), (0,), inverse_shape, (0,))
    return Groups(*map(site.empty, shapes, (source.dtype, INT64, INT64, INT64)))


def _inverse_order(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _group_items(steps: Steps, find: _Finder, source: Any, wanted: int, equal_nan: bool) -> Groups:
    if not source.size:
        return _no_groups(steps.site, source, source.shape)
    order = None
    if source.ndim > 1 and find is _find_sorted and equal_nan and not wanted & INDEX:
        # Nothing asked for depends on the order of the items, so they are read as they lie.
        order = sorted(range(source.ndim), key=lambda dim: -abs(source.strides[dim]))
        source = source.transpose(order)
    found = find(steps, source, False, wanted, equal_nan)
    if not wanted & INVERSE or source.ndim == 1:
        return found
    inverse = found.inverse.reshape(source.shape)
    return found._replace(inverse=inverse.transpose(_inverse_order(order)) if order else inverse)


def _group_slices(steps: Steps, find: _Finder, source: Any, axis: int, wanted: int, equal_nan: bool) -> Groups:
    order = [axis, *(dim for dim in range(source.ndim) if dim != axis)]
    source = source.transpose(order)
    rows = as_matrix(steps.site, source)
    found = find(steps, rows, True, wanted, equal_nan) if rows.shape[0] else _no_groups(steps.site, source, (0,))
    values = found.values.reshape((found.values.shape[0], *source.shape[1:]))
    return found._replace(values=values.transpose(_inverse_order(order)))


def _find_sorted(steps: Steps, array: Any, by_rows: bool, wanted: int, equal_nan: bool) -> Groups:
    element = ELEMENTS[array.dtype]
    if element is None:
        return generic_unique(steps, array, by_rows, wanted, equal_nan)
    split_nans = element.has_nan and not equal_nan
    if by_rows:
        return unique_rows(steps, array, wanted, split_nans)
    flat = flat_view(steps.site, array)
    groups = steps.unique(flat, wanted)
    if split_nans and steps.nan_positions(groups.values[-1:], by_rows=False).size:
        return steps.split_nans(groups, steps.nan_positions(flat, by_rows=False))
    return groups


def _items_as_met(steps: Steps, array: Any, wanted: int, equal_nan: bool) -> Groups | None:
    """None unless there is a way that needs no sort."""
    element = ELEMENTS[array.dtype]
    if element is None:
        return strings_as_met(steps, array.reshape(-1), wanted) if array.dtype.kind in "OT" else None
    if (element.has_nan and not equal_nan) or (array.ndim > 1 and not steps.site.is_contiguous(array)):
        return None
    found = steps.backend.unique_as_met(flat_view(steps.site, array), element.ascending, wanted, steps.threads)
    return None if found is None else Groups._make(found)


def _find_as_met(steps: Steps, array: Any, by_rows: bool, wanted: int, equal_nan: bool) -> Groups:
    if not by_rows and (groups := _items_as_met(steps, array, wanted, equal_nan)):
        return groups
    groups = _find_sorted(steps, array, by_rows, wanted | INDEX, equal_nan)
    items = array if by_rows else flat_view(steps.site, array) if steps.site.is_contiguous(array) else None
    if wanted & (INVERSE | COUNTS) or items is None or ELEMENTS[array.dtype] is None:
        return steps.by_first_appearance(groups, array.shape[0] if by_rows else array.size)
    # Reading the values again, in order, is faster than permuting them.
    index = steps.unique(groups.index, VALUES, items.shape[0]).values
    return Groups(steps.take(items, index, key=ascending_key(items)), index, None, None)


def _find_runs(steps: Steps, array: Any, by_rows: bool, wanted: int, equal_nan: bool) -> Groups:
    element = ELEMENTS[array.dtype]
    if element is None:
        return generic_runs(steps, array, by_rows, wanted, equal_nan)
    nans = element.has_nan and not equal_nan
    if not by_rows:
        return steps.runs(flat_view(steps.site, array), wanted, by_rows=False, nans=nans)
    groups = steps.runs(array, wanted & ~VALUES | INDEX, by_rows=True, nans=nans)
    return groups._replace(values=steps.take(array, groups.index))
