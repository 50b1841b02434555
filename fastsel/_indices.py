"""The front of flatten_indices and unflatten_indices."""

from math import prod
from typing import Any

import numpy as np

from . import _plain
from ._arguments import as_integer, as_threads, is_lazy
from ._keys import INT64, dtype_name
from ._layout import broadcast, flat_view
from ._packing import MOST_CELLS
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
    threads = 0 if threads is None else as_threads(threads)
    if (flat := _plain.flatten_indices(indices, shape, device, threads)) is not None:
        return flat
    sizes = _as_flattened_sizes(shape)
    if any(map(is_lazy, indices if isinstance(indices, (list, tuple)) else [indices])):
        from ._dask.indices import lazy_flatten_indices

        return lazy_flatten_indices(indices, sizes, device, threads)
    return flatten_from(indices, sizes, device, threads, 0)


def flatten_from(indices: Any, sizes: tuple[int, ...], device: Any, threads: int, first_entry: int) -> Any:
    """Errors number the entries from `first_entry`."""
    site = open_site(first_array(indices), device, threads)
    try:
        columns, entries = view_coordinates(site, indices, sizes)
        flat = flatten(site, columns, sizes, site.empty((prod(entries),), INT64), threads, first_entry)
        return site.give(*site.fetch([flat.reshape(entries)]))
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
    threads = 0 if threads is None else as_threads(threads)
    if (coordinates := _plain.unflatten_indices(flat, shape, device, threads)) is not None:
        return coordinates
    sizes = _as_flattened_sizes(shape)
    site = open_site(flat, device, threads)
    try:
        array = view_integers(site, flat, "flat")
        keys = flat_view(site, array)
        coordinates, bad = unflatten(site, keys, sizes, threads)
        if bad >= 0:
            raise ValueError(f"flat[{bad}] is {item_at(site, keys, bad)}, which is outside shape {sizes}")
        return site.give(*site.fetch([coordinates.reshape((len(sizes), *array.shape))]))
    finally:
        site.close()


def as_sizes(shape: Any) -> tuple[int, ...]:
    sizes = tuple([as_integer(size, "each size in shape") for size in (shape if np.iterable(shape) else (shape,))])
    if sizes and not 0 <= min(sizes) <= max(sizes) < MOST_CELLS:
        raise ValueError(f"each size in shape must be from 0 to 2**63 - 1, not {sizes}")
    return sizes


def _as_flattened_sizes(shape: Any) -> tuple[int, ...]:
    sizes = as_sizes(shape)
    if prod(sizes) >= MOST_CELLS:
        raise ValueError(f"shape {sizes} has more than 2**63 - 1 cells, so its flat indices do not fit int64")
    return sizes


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


def view_coordinates(site: Site, indices: Any, sizes: tuple[int, ...]) -> tuple[Any, tuple[int, ...]]:
    """An (ndim, nnz) array or a list of flat ones, and the shape that the entries were given in."""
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
        if array.ndim == 2 and array.shape[0] == len(sizes):
            return array, array.shape[1:]
        if array.ndim == 0:
            raise ValueError("indices must have shape (ndim, nnz), not ()")
        columns, entries = None, array.shape[1:]
    check_dimensions(array.shape[0] if columns is None else len(columns), sizes)
    if columns is None:
        columns = [array[dim, ...] for dim in range(len(sizes))]
    return [flat_view(site, column) for column in columns], entries


def flatten(site: Site, columns: Any, sizes: tuple[int, ...], keys: Any, threads: int, first_entry: int = 0) -> Any:
    """Fills and returns `keys`, or raises for the first entry that lies outside the shape."""
    entry = -1 if not keys.size else 0 if 0 in sizes else site.backend.flatten(columns, sizes, keys, threads)
    if entry < 0:
        return keys
    point = tuple(item_at(site, columns[dim], entry) for dim in range(len(sizes)))
    dim = next((dim for dim, size in enumerate(sizes) if not 0 <= point[dim] < size), 0)
    raise ValueError(
        f"entry {first_entry + entry} of indices is {point}, which is outside shape {sizes} in dimension {dim}"
    )


def unflatten(site: Site, keys: Any, sizes: tuple[int, ...], threads: int) -> tuple[Any, int]:
    """An (ndim, nnz) array, and the first key that lies outside the shape, or -1."""
    coordinates = site.empty((len(sizes), keys.size), INT64)
    if not keys.size or 0 in sizes:
        return coordinates, 0 if keys.size else -1
    return coordinates, site.backend.unflatten(keys, sizes, coordinates, threads)
