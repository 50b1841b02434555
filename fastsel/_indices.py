"""The front of flatten_indices and unflatten_indices."""

from math import prod
from typing import Any

import numpy as np

from ._arguments import as_integer, as_threads, is_lazy
from ._groups import Steps, ascending_key
from ._host import NUMPY
from ._keys import INT64, dtype_name
from ._layout import broadcast, flat_view
from ._packing import MOST_CELLS, Digit, counting_digit
from ._sites import Site, open_site


def flatten_indices(indices: Any, shape: Any, *, device: Any = None, threads: int | None = None) -> Any:
    """Hash coordinates to their row-major flat index, without collisions, as `numpy.ravel_multi_index` does.

    Parameters
    ----------
    indices : array_like of int, or a sequence of them
        An `(ndim, nnz)` array with any strides, or one array of coordinates for each dimension.
    shape : tuple of int
        It may have up to 2**63 - 1 cells.
    device : {None, "cpu", "cuda", "cuda:N"}
        None runs where the data is. "cuda" runs host input on the GPU and returns host results.
    threads : int, optional
        The most CPU threads to use. The default follows OpenMP.

    Returns
    -------
    flat : array of int64

    Raises
    ------
    ValueError
        If a coordinate lies outside `shape`. The message names the first such entry.

    Examples
    --------
    >>> import fastsel
    >>> fastsel.flatten_indices([[0, 1], [2, 0]], (2, 3))
    array([2, 3])
    """
    sizes, threads = as_sizes(shape), as_threads(threads)
    _check_cells(sizes)
    if type(indices) is np.ndarray and indices.ndim == 2 and indices.dtype.kind in "iu" and device is None:
        # The steps below would take longer than a small call itself.
        flat = NUMPY.backend.flatten_if_plain(indices, sizes, ascending_key(indices), threads)
        if flat is not None:
            return flat
    if any(map(is_lazy, indices if isinstance(indices, (list, tuple)) else [indices])):
        from ._dask.indices import lazy_flatten_indices

        return lazy_flatten_indices(indices, sizes, device, threads)
    return flatten_from(indices, sizes, device, threads, first_entry=0)


def flatten_from(indices: Any, sizes: tuple[int, ...], device: Any, threads: int, first_entry: int) -> Any:
    """Errors number the entries from `first_entry`."""
    site = open_site(first_array(indices), device)
    try:
        columns, entries = view_coordinates(site, indices, sizes)
        flat = site.empty((prod(entries),), INT64)
        if flat.size:
            pack_checked(Steps(site, threads), coordinate_digits(site, columns, sizes), flat, sizes, first_entry)
        return site.give(site.fetch(flat.reshape(entries)))
    finally:
        site.close()


def unflatten_indices(flat: Any, shape: Any, *, device: Any = None, threads: int | None = None) -> Any:
    """Turn row-major flat indices back into coordinates, as `numpy.unravel_index` does.

    Parameters
    ----------
    flat : array_like of int
    shape : tuple of int
        It may have up to 2**63 - 1 cells.
    device, threads
        As for `flatten_indices`.

    Returns
    -------
    indices : array of int64
        Of shape `(len(shape), *flat.shape)`.

    Examples
    --------
    >>> import fastsel
    >>> fastsel.unflatten_indices([2, 3], (2, 3))
    array([[0, 1],
           [2, 0]])
    """
    sizes, threads = as_sizes(shape), as_threads(threads)
    _check_cells(sizes)
    site = open_site(flat, device)
    try:
        array = view_integers(site, flat, "flat")
        keys = flat_view(site, array)
        coordinates, bad = unpack_coordinates(Steps(site, threads), keys, sizes, checked=True)
        if bad >= 0:
            raise ValueError(f"flat[{bad}] is {item_at(site, keys, bad)}, which is outside shape {sizes}")
        return site.give(site.fetch(coordinates.reshape((len(sizes), *array.shape))))
    finally:
        site.close()


def as_sizes(shape: Any) -> tuple[int, ...]:
    given = shape if type(shape) is tuple or np.iterable(shape) else (shape,)
    sizes = tuple([as_integer(size, "each size in shape") for size in given])
    if sizes and not 0 <= min(sizes) <= max(sizes) < MOST_CELLS:
        raise ValueError(f"each size in shape must be from 0 to 2**63 - 1, not {sizes}")
    return sizes


def _check_cells(sizes: tuple[int, ...]) -> None:
    if prod(sizes) >= MOST_CELLS:
        raise ValueError(f"shape {sizes} has more than 2**63 - 1 cells, so its flat indices do not fit int64")


def check_dimensions(ndim: int, sizes: tuple[int, ...]) -> None:
    if ndim != len(sizes):
        raise ValueError(f"indices has coordinates for {ndim} dimensions, but shape {sizes} has {len(sizes)}")


def first_array(indices: Any) -> Any:
    return indices[0] if isinstance(indices, (list, tuple)) and indices else indices


def view_integers(site: Site, x: Any, name: str) -> Any:
    array = site.view(x, name)
    if array.dtype.kind not in "iub":
        if array.size:
            raise TypeError(f"{name} must hold integers, not {dtype_name(array.dtype)}")
        array = np.empty(array.shape, INT64)  # an empty list has no dtype of its own
    return site.place(array)


def item_at(site: Site, flat: Any, position: int) -> int:
    index = tuple(slice(i, i + 1) for i in np.unravel_index(position, flat.shape))
    return int(site.download(flat[index]).item())


def view_coordinates(site: Site, indices: Any, sizes: tuple[int, ...]) -> tuple[list[Any], tuple[int, ...]]:
    """One flat array for each dimension, and the shape that the entries were given in."""
    if isinstance(indices, (list, tuple)):
        columns = [view_integers(site, column, "indices") for column in indices]
        shapes = [column.shape for column in columns]
        try:
            entries = shapes[0] if len(set(shapes)) == 1 else np.broadcast_shapes(*shapes)
        except ValueError:
            raise ValueError(f"the arrays in indices must have one shape, not {shapes}") from None
        columns = [
            column if column.shape == entries else broadcast(site, column, entries, "indices") for column in columns
        ]
    else:
        array = view_integers(site, indices, "indices")
        if array.ndim == 0:
            raise ValueError("indices must have shape (ndim, nnz), not ()")
        columns, entries = None, array.shape[1:]
    check_dimensions(array.shape[0] if columns is None else len(columns), sizes)
    if columns is None:
        columns = [array[dim, ...] for dim in range(len(sizes))]
    return [flat_view(site, column) for column in columns], entries


def coordinate_digits(site: Site, columns: list[Any], sizes: tuple[int, ...]) -> list[Digit]:
    """For at least one entry."""
    if 0 in sizes:
        _raise_outside(site, columns, sizes, 0)
    return [counting_digit(column, size) for column, size in zip(columns, sizes)]


def pack_checked(steps: Steps, digits: list[Digit], keys: Any, sizes: tuple[int, ...], first_entry: int = 0) -> None:
    bad = steps.backend.pack(digits, keys, True, steps.threads)
    if bad >= 0:
        _raise_outside(steps.site, [digit.column for digit in digits], sizes, bad, first_entry)


def _raise_outside(site: Site, columns: list[Any], sizes: tuple[int, ...], entry: int, first_entry: int = 0) -> None:
    point = tuple(item_at(site, column, entry) for column in columns)
    dim = next((dim for dim, size in enumerate(sizes) if not 0 <= point[dim] < size), 0)
    raise ValueError(
        f"entry {first_entry + entry} of indices is {point}, which is outside shape {sizes} in dimension {dim}"
    )


def unpack_coordinates(steps: Steps, keys: Any, sizes: tuple[int, ...], checked: bool) -> tuple[Any, int]:
    """An (ndim, nnz) array and, if `checked`, the first key that lies outside the shape, or -1."""
    coordinates = steps.site.empty((len(sizes), keys.size), INT64)
    if not keys.size or 0 in sizes:
        return coordinates, 0 if keys.size else -1
    digits = [counting_digit(coordinates[dim, ...], size) for dim, size in enumerate(sizes)]
    return coordinates, steps.backend.unpack(digits, keys, prod(sizes), checked, steps.threads)
