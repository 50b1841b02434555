"""The front of coalesce."""

from functools import cache
from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _plain
from ._arguments import as_threads, check_choice
from ._groups import COUNTS, INDEX, INVERSE, VALUES, Steps, ascending_key
from ._indices import as_sizes, first_array, flatten, unflatten, view_coordinates
from ._keys import ELEMENTS, INT64, dtype_name
from ._layout import as_matrix
from ._packing import MOST_CELLS, counting_digit, key_dtype, order_keys
from ._sites import is_on_device, is_tensor, open_site, refuse_gradient

REDUCTIONS = ("sum", "mean", "min", "max", "prod", "first", "last")  # numbered as in the kernels


class CoalesceResult(NamedTuple):
    indices: Any
    values: Any


class Reduction(NamedTuple):
    """How kernels read, combine and write values. A kind is NumPy's i, u, f or m, or g for bfloat16."""

    reduction: int
    given_kind: str
    given_dtype: "np.dtype[Any]"  # of one part of a value
    result_kind: str
    result_dtype: "np.dtype[Any]"  # likewise
    in_pairs: bool  # the two parts of a complex number depend on each other


def coalesce(
    indices: Any,
    values: Any,
    shape: Any,
    *,
    reduce: Literal["sum", "mean", "min", "max", "prod", "first", "last"] = "sum",
    device: Any = None,
    threads: int | None = None,
) -> CoalesceResult:
    """Sort sparse entries in row-major order, and merge those with the same coordinates.

    Parameters
    ----------
    indices : array_like of int, or a sequence of them
        An `(ndim, nnz)` array with any strides, or one array of coordinates for each dimension.
    values : array_like or None
        Of shape `(nnz, ...)`. None merges the indices alone.
    shape : tuple of int
        It may have any number of cells.
    reduce : {"sum", "mean", "min", "max", "prod", "first", "last"}
        Result dtypes and NaN handling are those of NumPy's reduction of that name. Floats and complex
        numbers accumulate in double precision, in an order that does not depend on threads or timing.
    device, threads
        As for `flatten_indices`.

    Returns
    -------
    indices : array of int64
        Of shape `(ndim, distinct)`.
    values : array or None

    Examples
    --------
    >>> import fastsel
    >>> fastsel.coalesce([[1, 0, 1], [2, 1, 2]], [1.0, 2.0, 4.0], (2, 3))
    CoalesceResult(indices=array([[0, 1],
           [1, 2]]), values=array([2., 5.]))
    """
    check_choice(reduce, "reduce", REDUCTIONS)
    threads = 0 if threads is None else as_threads(threads)
    if plain := _plain.coalesce(indices, values, shape, _plan_reduction, reduce, device, threads):
        return tuple.__new__(CoalesceResult, plain)
    sizes, leader = as_sizes(shape), first_array(indices)
    refuse_gradient(values, "values")
    if not is_on_device(leader) and (is_tensor(values) or is_on_device(values)):
        leader = values
    site = open_site(leader, device, threads)
    try:
        steps = Steps(site, threads)
        columns, entries = view_coordinates(site, indices, sizes)
        if len(entries) != 1:
            raise ValueError(f"indices must have shape (ndim, nnz), not {(len(sizes), *entries)}")
        if values is not None:
            values = site.place(site.view(values, "values"))
            if values.shape[:1] != entries:
                raise ValueError(f"values has shape {values.shape}, but indices has {entries[0]} entries")
            dtype = _result_dtype(values.dtype, reduce)
            if not _has_kernels(values.dtype):
                site.element(values, "values")  # the GPU refuses it

        if entries[0]:
            coordinates, values = _merge(steps, columns, entries[0], values, sizes, reduce)
        else:
            coordinates = site.empty((len(sizes), 0), INT64)
            values = None if values is None else site.empty(values.shape, dtype)
        coordinates, values = site.fetch((coordinates, values))
        return CoalesceResult(site.give(coordinates), None if values is None else site.give(values))
    finally:
        site.close()


def _merge(steps: Steps, columns: Any, count: int, values: Any, sizes: tuple[int, ...], reduce: str) -> tuple[Any, Any]:
    site, cells = steps.site, prod(sizes)
    # In a list, so that a kernel can free them early.
    keys = [flatten(site, columns, sizes, site.scratch((count,), key_dtype(cells)), steps.threads)]
    if cells <= MOST_CELLS:
        return _reduce(steps, keys, sizes, values, reduce)

    columns = [columns[dim] for dim in range(len(sizes))]
    keys[0], cells = order_keys(steps, list(map(counting_digit, columns, sizes)), count)
    index = steps.unique(keys[0], INDEX, cells).index
    coordinates = site.empty((len(sizes), index.size), INT64)
    for dim, (column, size) in enumerate(zip(columns, sizes)):
        steps.backend.pack([counting_digit(steps.take(column, index), size)], coordinates[dim, ...], steps.threads)
    return coordinates, None if values is None else _reduce(steps, keys, (cells,), values, reduce)[1]


def _reduce(steps: Steps, keys: list[Any], sizes: tuple[int, ...], values: Any, reduce: str) -> tuple[Any, Any]:
    """The coordinates of the distinct keys, and their reduced values."""
    site, cells = steps.site, prod(sizes)
    if values is not None and values.size and _has_kernels(values.dtype):
        how, matrix = _plan_reduction(values.dtype, reduce), as_matrix(site, values)
        if how.given_dtype.itemsize < values.dtype.itemsize:
            matrix = site.contiguous(matrix)
        coordinates, reduced = steps.backend.reduce_by_key(
            keys, ascending_key(keys[0]), cells, sizes, matrix.view(how.given_dtype), how, steps.threads
        )
        shape = (reduced.shape[0], *values.shape[1:])
        return coordinates, reduced.view(_result_dtype(values.dtype, reduce)).reshape(shape)
    if values is not None and values.size:
        distinct, values = _reduce_generic(steps, keys.pop(), values, reduce)
    else:
        distinct = steps.unique(keys.pop(), VALUES, cells).values
        if values is not None:
            values = site.empty((distinct.size, *values.shape[1:]), _result_dtype(values.dtype, reduce))
    return unflatten(site, distinct, sizes, steps.threads)[0], values


def _reduce_generic(steps: Steps, keys: Any, values: Any, reduce: str) -> tuple[Any, Any]:
    groups = steps.unique(keys, VALUES | INVERSE | COUNTS)
    ordered, stops = values[np.argsort(groups.inverse, kind="stable")], groups.counts.cumsum()
    if reduce in ("first", "last"):
        return groups.values, ordered[stops - (groups.counts if reduce == "first" else 1)]
    operation = {"min": np.minimum, "max": np.maximum, "prod": np.multiply}.get(reduce, np.add)
    reduced = operation.reduceat(ordered, stops - groups.counts)
    return groups.values, (reduced.T / groups.counts).T if reduce == "mean" else reduced


@cache
def _has_kernels(dtype: "np.dtype[Any]") -> bool:
    return ELEMENTS[dtype] is not None or dtype.char in "FD"


@cache
def _result_dtype(dtype: "np.dtype[Any]", reduce: str) -> "np.dtype[Any]":
    if reduce in ("first", "last") or dtype.kind in "OT" or (dtype.kind == "V" and _has_kernels(dtype)):
        return dtype
    try:
        return getattr(np, reduce)(np.zeros((1, 1), dtype), axis=0).dtype  # type: ignore[no-any-return]
    except TypeError:
        raise TypeError(f"reduce={reduce!r} does not apply to values of dtype {dtype_name(dtype)}") from None


def _number_type(dtype: "np.dtype[Any]") -> "tuple[str, np.dtype[Any]]":
    if dtype.kind == "c":
        return "f", np.dtype(f"f{dtype.itemsize // 2}")
    return {"b": "u", "M": "m", "V": "g"}.get(dtype.kind, dtype.kind), dtype


@cache
def _plan_reduction(dtype: "np.dtype[Any]", reduce: str) -> Reduction:
    number = REDUCTIONS.index(reduce)
    if reduce in ("first", "last"):  # only bits move
        bits = np.dtype(f"i{min(8, dtype.itemsize)}")
        return Reduction(number, "i", bits, "i", bits, False)
    in_pairs = dtype.kind == "c" and reduce not in ("sum", "mean")
    return Reduction(number, *_number_type(dtype), *_number_type(_result_dtype(dtype, reduce)), in_pairs)
