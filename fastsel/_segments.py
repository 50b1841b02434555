"""The front of segment_top_k and sparse_top_k."""

import sys
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _plain
from ._arguments import as_axis, as_integer, as_threads
from ._groups import Steps
from ._host import NUMPY
from ._indices import item_at, view_integers
from ._keys import ELEMENTS
from ._parts import is_nan
from ._sites import needs_gradient, open_site
from ._top_k import key_number
from ._top_k_generic import dense_ranks


class SegmentTopKResult(NamedTuple):
    values: Any
    indices: Any
    offsets: Any


def segment_top_k(
    values: Any,
    offsets: Any,
    k: Any,
    /,
    *,
    mode: Literal["largest", "smallest"] = "largest",
    sorted: bool = True,
    nan: Literal["last", "largest"] = "last",
    device: Any = None,
    threads: int | None = None,
) -> SegmentTopKResult:
    """Find the best `k` items of each ragged row.

    Row `i` is `values[offsets[i]:offsets[i + 1]]`, and yields `min(k, its length)` items.

    Parameters
    ----------
    values : array_like
        One-dimensional.
    offsets : array_like of int
        One more than there are rows. They must not decrease, and must lie from 0 to `len(values)`.
    k : int
    mode, sorted, nan, device, threads
        As for `top_k`.

    Returns
    -------
    values, indices, offsets : arrays
        The results of all rows in turn, their positions in the input, and where each row's begin.

    Examples
    --------
    >>> import fastsel
    >>> fastsel.segment_top_k([1, 5, 3, 9], [0, 3, 3, 4], 2)
    SegmentTopKResult(values=array([5, 3, 9]), indices=array([1, 2, 3]), offsets=array([0, 2, 2, 3]))
    """
    k, order, threads = as_integer(k, "k"), key_number(mode, nan), as_threads(threads)
    if k < 0:
        raise ValueError(f"k must not be negative, but is {k}")
    if plain := _plain.segment_top_k(values, offsets, k, order, sorted, device, threads):
        return SegmentTopKResult(*plain)
    site = open_site(values, device, threads)
    try:
        array, bounds = site.view(values, "values"), view_integers(site, offsets, "offsets")
        if array.ndim != 1:
            raise ValueError(f"values must be one-dimensional, not of shape {array.shape}")
        if bounds.ndim != 1 or not bounds.size:
            raise ValueError(f"offsets must be one-dimensional and not empty, not of shape {bounds.shape}")
        generic = site.element(array, "values") is None
        source = dense_ranks(array[None], is_nan(array)[None], threads)[0] if generic else site.place(array)
        key = ELEMENTS[source.dtype][order]  # type: ignore[index]
        found = site.backend.segment_top_k(source, bounds, min(k, array.size), key, sorted, threads)
        if isinstance(found, int):
            raise ValueError(
                f"offsets[{found}] is {item_at(site, bounds, found)}, but offsets must not decrease "
                f"and must lie from 0 to {array.size}"
            )
        best, indices, starts = site.fetch(found)
        if best.dtype != array.dtype:
            best = array[indices]
        best, indices, starts = map(site.give, (best, indices, starts))
        return SegmentTopKResult(values[indices] if needs_gradient(values) else best, indices, starts)
    finally:
        site.close()


def sparse_top_k(
    matrix: Any,
    k: Any,
    /,
    *,
    axis: int = -1,
    mode: Literal["largest", "smallest"] = "largest",
    nan: Literal["last", "largest"] = "last",
    threads: int | None = None,
) -> Any:
    """Keep the best `k` stored entries of each row, or column, of a SciPy sparse array.

    Parameters
    ----------
    matrix : scipy.sparse.sparray or scipy.sparse.spmatrix
        Two-dimensional. Duplicate entries are summed first; `matrix` itself is not changed.
    k : int
    axis : int
        -1 or 1 searches each row, and 0 each column. Ties go to the lower index.
    mode, nan, threads
        As for `top_k`.

    Returns
    -------
    scipy.sparse.sparray or scipy.sparse.spmatrix
        Of the same shape, class and format.

    Examples
    --------
    >>> import fastsel, scipy.sparse
    >>> fastsel.sparse_top_k(scipy.sparse.csr_array([[1, 0, 3], [0, -2, 0]]), 1).toarray()
    array([[ 0,  0,  3],
           [ 0, -2,  0]])
    """
    sparse = sys.modules.get("scipy.sparse")
    if sparse is None or not sparse.issparse(matrix):
        raise TypeError(f"matrix must be a SciPy sparse array or matrix, not {type(matrix).__name__}")
    if matrix.ndim != 2:
        raise ValueError(f"matrix must be two-dimensional, not of shape {matrix.shape}")
    steps = Steps(NUMPY, as_threads(threads))
    lines = matrix.tocsr() if as_axis(axis, 2) == 1 else matrix.tocsc()
    if not _is_canonical(steps, lines):
        # A new object, because SciPy trusts the flags that it has cached on the old one.
        lines = type(lines)((lines.data, lines.indices, lines.indptr), shape=lines.shape, copy=True)
        lines.sum_duplicates()
    data, positions, starts = segment_top_k(
        lines.data, lines.indptr, k, mode=mode, sorted=False, nan=nan, threads=threads
    )
    kept = (data, steps.take(lines.indices, positions), starts.astype(lines.indptr.dtype))
    result = type(lines)(kept, shape=lines.shape)
    result.sort_indices()
    return result if type(result) is type(matrix) else type(matrix)(result)


def _is_canonical(steps: Steps, lines: Any) -> bool:
    """Whether indices rise within each line. SciPy's own test is serial, and takes longer than the selection."""
    indices = lines.indices[: lines.indptr[-1]]
    firsts = lines.indptr[1:-1][np.diff(lines.indptr)[1:] > 0]
    firsts = firsts[firsts > 0]
    between_lines = np.count_nonzero(indices[firsts] <= indices[firsts - 1])
    return bool(steps.backend.count_non_ascents(indices, steps.threads) == between_lines)
