"""The front of top_k."""

import sys
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _plain
from ._arguments import as_axis, as_integer, as_threads, check_choice, is_lazy
from ._host import NUMPY
from ._keys import BOOL, INT32, INT64, Element, Key, dtype_name
from ._layout import broadcast
from ._sites import Site, needs_gradient, open_site
from ._top_k_generic import generic_top_k

METHODS: tuple[str, ...] = ("auto", "heap", "select", "sort")
# A slab costs a Python call. Where slabs would be smaller than this, copying the input is cheaper.
_SMALLEST_SLAB = 1 << 16


class TopKResult(NamedTuple):
    values: Any
    indices: Any


# What a back end needs besides arrays: the key, sorted, method and threads.
_Options = tuple[Key, bool, str, int]
_new_tuple = tuple.__new__


def top_k(
    a: Any,
    k: Any,
    /,
    *,
    axis: int | None = -1,
    mode: Literal["largest", "smallest"] = "largest",
    sorted: bool = True,
    nan: Literal["last", "largest"] = "last",
    where: Any = None,
    index_dtype: Any = None,
    out: tuple[Any, Any] | None = None,
    method: Literal["auto", "heap", "select", "sort"] = "auto",
    device: Any = None,
    threads: int | None = None,
) -> TopKResult:
    """Find the `k` largest or smallest items along an axis, and their indices.

    The result is the first `k` of a stable sort: ties go to the lower index, and -0.0 ties with 0.0.

    Parameters
    ----------
    a : array_like
        A NumPy, PyTorch, CuPy, JAX or PyCUDA array in any layout, or anything `numpy.asarray` takes.
    k : int
        How many items to return, from 0 to the length of the axis.
    axis : int or None
        The axis to search. None searches the flattened array.
    mode : {"largest", "smallest"}
    sorted : bool
        If false, the same items come back in any order.
    nan : {"last", "largest"}
        "last" ranks NaN behind every number in both modes, as NumPy does. "largest" ranks it above
        infinity, as PyTorch does.
    where : array_like of bool, optional
        Broadcasts to `a`; only true positions compete. Slots left over come last, with index -1 and
        value NaN (NaT for times, zero for other dtypes).
    index_dtype : {int64, int32}, optional
    out : (array, array), optional
        Arrays to write the values and the indices into. They must not overlap the input.
    method : {"auto", "heap", "select", "sort"}
        Forces an algorithm. The GPU has no heap.
    device : {None, "cpu", "cuda", "cuda:N"}
        None runs where the data is. "cuda" runs host input on the GPU and returns host results.
    threads : int, optional
        The most CPU threads to use. The default follows OpenMP.

    Returns
    -------
    values, indices : arrays
        A named tuple of arrays of the caller's kind, shaped like `a` with `k` along `axis`.

    Examples
    --------
    >>> import fastsel
    >>> fastsel.top_k([3, 2, 3, 2, 1, 1], 3)
    TopKResult(values=array([3, 3, 2]), indices=array([0, 2, 1]))
    >>> fastsel.top_k([5.0, 4.0, 3.0], 2, where=[False, False, True])
    TopKResult(values=array([ 3., nan]), indices=array([ 2, -1]))
    """
    if type(k) is not int:
        k = as_integer(k, "k")
    order = 1 if mode == "largest" and nan == "last" else key_number(mode, nan)
    if method != "auto":
        check_choice(method, "method", METHODS)
    threads = 0 if threads is None else as_threads(threads)

    if plain := _plain.top_k(a, k, axis, where, index_dtype, out, order, sorted, method, device, threads):
        return _new_tuple(TopKResult, plain)
    if out is None and needs_gradient(a):
        values, indices = top_k(
            a.detach(), k, axis=axis, mode=mode, sorted=sorted, nan=nan, where=where, index_dtype=index_dtype,
            method=method, device=device, threads=threads or None,
        )  # fmt: skip
        return _new_tuple(TopKResult, (_with_gradient(a, values, indices, axis, where is not None), indices))
    if is_lazy(a):
        from ._dask.top_k import lazy_top_k

        return lazy_top_k(a, k, axis, where, index_dtype, out, device, threads, mode=mode, nan=nan, method=method)

    site = open_site(a, device, threads)
    try:
        array = site.view(a, "a")
        element = site.element(array, "a")
        if axis is None:
            length, shape = array.size, (k,)
        else:
            sizes = list(array.shape)
            axis = as_axis(axis, len(sizes))
            length, sizes[axis] = sizes[axis], k
            shape = tuple(sizes)
        check_k(k, length)
        mask = None if where is None else _view_mask(site, where)
        targets = None if out is None else _view_out(site, out, a, (array, mask), shape, index_dtype)
        if targets is not None:
            index_dtype = targets[1].dtype.newbyteorder("=")
        index_dtype = INT64 if index_dtype is None else as_index_dtype(index_dtype, length)

        if element is None:
            values, indices = generic_top_k(array, k, axis, mode, nan, mask, method, threads)
            indices = indices.astype(index_dtype, copy=False)
        else:
            source = site.place(array)
            if targets is not None and all(map(site.is_placed, targets)):
                values, indices = targets
            else:
                values, indices = site.empty(shape, source.dtype), site.empty(shape, index_dtype)
            if mask is not None:
                mask = broadcast(site, site.place(mask), array.shape, "where")
            options = (element[order], sorted, method, threads)
            if values.size:
                _select(site, source, mask, values, indices, axis, options)  # type: ignore[arg-type]
            if not site.on_host:
                values, indices = site.fetch((values, indices))

        if targets is not None:
            for target, result in zip(targets, (values, indices)):
                if target is not result:
                    target[...] = result
            return TopKResult(*out)  # type: ignore[misc]
        if values.dtype != array.dtype:
            values = values.astype(array.dtype, copy=False)
        if site is not NUMPY:
            values, indices = site.give(values), site.give(indices)
        return _new_tuple(TopKResult, (values, indices))
    finally:
        site.close()


def check_k(k: int, length: int) -> None:
    if not 0 <= k <= length:
        raise ValueError(f"k must be from 0 to the axis length {length}, not {k}")


def key_number(mode: str, nan: str) -> int:
    """Which of an Element's keys ranks items as `mode` and `nan` ask."""
    check_choice(mode, "mode", ("largest", "smallest"))
    check_choice(nan, "nan", ("last", "largest"))
    field = "ascending" if mode == "smallest" else "descending" if nan == "last" else "descending_nan_first"
    return Element._fields.index(field)


def _select(site: Site, source: Any, mask: Any, values: Any, indices: Any, axis: int | None, options: _Options) -> None:
    if axis is None:
        if site.on_host and source.ndim > 1 and not source.flags.c_contiguous and 16 * values.size < source.shape[-1]:
            _select_flat_by_rows(site, source, mask, values, indices, options)
            return
        source, axis = site.flatten(source), 0
        mask = None if mask is None else site.flatten(mask)
    if site.backend.top_k(source, mask, values, indices, axis, *options):
        return
    # The other dimensions do not merge into two, so the shortest of them is looped over.
    slabs, dim = min((size, dim) for dim, size in enumerate(source.shape) if dim != axis and size > 1)
    inputs = (source,) if mask is None else (source, mask)
    if source.size < slabs * _SMALLEST_SLAB and not all(map(site.is_contiguous, inputs)):
        mask = None if mask is None else site.contiguous(mask)
        _select(site, site.contiguous(source), mask, values, indices, axis, options)
        return
    for slab in range(slabs):
        part = (*[slice(None)] * dim, slice(slab, slab + 1))
        _select(site, source[part], None if mask is None else mask[part], values[part], indices[part], axis, options)


def _select_flat_by_rows(site: Site, source: Any, mask: Any, values: Any, indices: Any, options: _Options) -> None:
    """The best of the flattened array are among the best of its rows, which are read in place."""
    k, shape = values.size, (*source.shape[:-1], values.size)
    best, columns = np.empty(shape, source.dtype), np.empty(shape, INT64)
    _select(site, source, mask, best, columns, source.ndim - 1, (options[0], True, *options[2:]))
    _select(site, best, None if mask is None else columns >= 0, values, indices, None, options)
    slots = indices.astype(INT64)
    indices[...] = np.where(slots < 0, -1, slots // k * source.shape[-1] + columns.ravel()[slots])


def as_index_dtype(requested: Any, length: int) -> "np.dtype[Any]":
    try:
        dtype = np.dtype(str(requested).removeprefix("torch.") if "torch." in str(requested) else requested)
    except TypeError:
        dtype = None
    if dtype is None or dtype not in (INT32, INT64):
        raise TypeError(f"index_dtype must be int32 or int64, not {requested!r}")
    if dtype == INT32 and length > 1 << 31:
        raise ValueError(f"index_dtype int32 cannot index an axis of length {length}")
    return dtype


def _view_mask(site: Site, where: Any) -> Any:
    mask = site.view(where, "where")
    if mask.dtype != BOOL and mask.size:  # an empty list has no dtype of its own
        raise TypeError(f"where must be boolean, not {dtype_name(mask.dtype)}")
    return mask


def _view_out(
    site: Site, out: Any, a: Any, inputs: tuple[Any, Any], shape: tuple[int, ...], index_dtype: Any
) -> tuple[Any, Any]:
    if not isinstance(out, (tuple, list)) or len(out) != 2:
        raise TypeError(f"out must be a pair of arrays (values, indices), not {type(out).__name__}")
    if any(map(needs_gradient, (a, *out))):
        raise ValueError("out cannot carry a gradient; detach the tensors, or leave out unset")
    values, indices = site.view_target(out[0], "out[0]"), site.view_target(out[1], "out[1]")
    index_dtypes = (INT64, INT32) if index_dtype is None else (as_index_dtype(index_dtype, 0),)
    for name, target, dtypes in (("out[0]", values, (inputs[0].dtype,)), ("out[1]", indices, index_dtypes)):
        if target.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, not {target.shape}")
        if not any(np.can_cast(dtype, target.dtype, "equiv") for dtype in dtypes):
            wanted = " or ".join(map(dtype_name, dtypes))
            raise TypeError(f"{name} must have dtype {wanted}, not {dtype_name(target.dtype)}")
        if target.size and any(stride == 0 and size > 1 for size, stride in zip(shape, target.strides)):
            raise ValueError(f"{name} is a broadcast view, whose items share memory")
        if any(other is not None and site.overlap(target, other) for other in inputs):
            raise ValueError(f"{name} overlaps the input")
    if site.overlap(values, indices):
        raise ValueError("out[0] overlaps out[1]")
    return values, indices


def _with_gradient(a: Any, values: Any, indices: Any, axis: int | None, masked: bool) -> Any:
    source, dim = (a.reshape(-1), 0) if axis is None else (a, as_integer(axis, "axis"))
    if not masked:
        return source.gather(dim, indices.long())
    return sys.modules["torch"].where(indices >= 0, source.gather(dim, indices.long().clamp(min=0)), values)
