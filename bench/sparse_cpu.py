"""Sparse indices and ragged top-k on the CPU, beside NumPy, SciPy, PyTorch and Numba."""

from functools import cache
from math import prod
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

import fastsel

from .data import draw
from .harness import Call, Case, Contest, installed

type Shape = tuple[int, ...]


def points(shape: Shape, count: int, dtype: Any = np.int64, skewed: bool = False) -> NDArray[Any]:
    rng = np.random.default_rng(0)
    return np.array([rng.zipf(2.0, count) % size if skewed else rng.integers(0, size, count) for size in shape], dtype)


def strides_of(shape: Shape) -> NDArray[np.int64]:
    return np.array([prod(shape[dim + 1 :]) for dim in range(len(shape))])


def flatten_contest(indices: NDArray[Any], shape: Shape) -> Contest:
    strides = strides_of(shape)
    calls: dict[str, Call] = {
        "NumPy": lambda: np.ravel_multi_index(indices, shape),
        "strides @": lambda: strides @ indices,
    }
    if torch := installed("torch"):
        calls["PyTorch"] = lambda: (torch.from_numpy(indices) * torch.from_numpy(strides)[:, None]).sum(0)
    return Contest(
        lambda: fastsel.flatten_indices(indices, shape), calls,
        lambda flat: np.testing.assert_array_equal(flat, calls["NumPy"]()), indices.nbytes,
    )  # fmt: skip


def unflatten_contest(flat: NDArray[Any], shape: Shape) -> Contest:
    return Contest(
        lambda: fastsel.unflatten_indices(flat, shape), {"NumPy": lambda: np.unravel_index(flat, shape)},
        lambda indices: np.testing.assert_array_equal(indices, np.unravel_index(flat, shape)), flat.nbytes,
    )  # fmt: skip


def coalesce_contest(indices: NDArray[Any], values: NDArray[Any], shape: Shape) -> Contest:
    def with_numpy(dtype: Any = None) -> tuple[Any, Any]:
        flat = strides_of(shape) @ indices
        order = np.argsort(flat)
        starts = np.flatnonzero(np.diff(flat[order], prepend=-1))
        return indices[:, order[starts]], np.add.reduceat(values[order], starts, dtype=dtype)

    def check(result: Any) -> None:
        merged, sums = with_numpy(np.float64)
        np.testing.assert_array_equal(result[0], merged)
        np.testing.assert_allclose(result[1], sums, rtol=1e-6, atol=1e-9)

    calls: dict[str, Call] = {"NumPy": with_numpy}
    if len(shape) == 2 and values.ndim == 1:
        calls["SciPy"] = lambda: scipy.sparse.coo_array((values, tuple(indices)), shape=shape).tocsr().tocoo()
    if torch := installed("torch"):
        tensors = torch.from_numpy(indices).long(), torch.from_numpy(values), shape + values.shape[1:]
        calls["PyTorch"] = lambda: torch.sparse_coo_tensor(*tensors, check_invariants=False).coalesce()
    return Contest(
        lambda: fastsel.coalesce(indices, values, shape), calls, check, indices.nbytes + values.nbytes,
        memory_peer=calls.get("PyTorch"),
    )  # fmt: skip


@cache
def _numba_rows(numba: Any) -> Any:
    @numba.njit(parallel=True)
    def select(data: Any, offsets: Any, k: int, starts: Any, kept: Any) -> None:
        for row in numba.prange(len(offsets) - 1):
            first, count = offsets[row], starts[row + 1] - starts[row]
            if count:
                best = np.argpartition(-data[first : offsets[row + 1]], count - 1)[:count]
                kept[starts[row] : starts[row + 1]] = first + np.sort(best)

    return select


def _argpartition_rows(data: Any, offsets: Any, k: int, starts: Any, kept: Any) -> None:
    for row, (first, stop) in enumerate(zip(offsets[:-1].tolist(), offsets[1:].tolist())):
        best = np.argpartition(data[first:stop], -k)[-k:] if stop - first > k else np.arange(stop - first)
        kept[starts[row] : starts[row + 1]] = first + np.sort(best)


def row_loops(data: NDArray[Any], offsets: NDArray[Any], k: int) -> dict[str, Call]:
    """Each returns the kept positions and where each row's begin."""

    def run(select: Any) -> tuple[Any, Any]:
        starts = np.append(0, np.minimum(np.diff(offsets), k).cumsum())
        kept = np.empty(starts[-1], np.int64)
        select(data, offsets, k, starts, kept)
        return kept, starts

    calls: dict[str, Call] = {"argpartition loop": lambda: run(_argpartition_rows)}
    if numba := installed("numba"):
        calls["Numba"] = lambda: run(_numba_rows(numba))
        calls["Numba"]()
    return calls


def check_rows(data: NDArray[Any], offsets: NDArray[Any], k: int, best: NDArray[Any], starts: NDArray[Any]) -> None:
    for row in [*range(0, len(offsets) - 1, 1 + len(offsets) // 200), np.diff(offsets).argmax()]:
        expected = np.sort(data[offsets[row] : offsets[row + 1]])[-k:]
        np.testing.assert_array_equal(np.sort(best[starts[row] : starts[row + 1]]), expected)


def _csr_contest(rows: int, columns: int, mean: int, k: int) -> Contest:
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(np.log(mean) - 0.5, 1, rows).clip(0, columns).astype(np.int32)
    offsets = np.append(0, lengths.cumsum()).astype(np.int32)
    indices = np.concatenate([np.arange(length, dtype=np.int32) * (columns // max(length, 1)) for length in lengths])
    data = rng.zipf(2.0, len(indices)).astype(np.float32)
    matrix = scipy.sparse.csr_array((data, indices, offsets), shape=(rows, columns))

    def as_matrix(loop: Call) -> Any:
        kept, starts = loop()
        return scipy.sparse.csr_array((data[kept], indices[kept], starts), shape=matrix.shape)

    calls = {name: lambda loop=loop: as_matrix(loop) for name, loop in row_loops(data, offsets, k).items()}
    return Contest(
        lambda: fastsel.sparse_top_k(matrix, k), calls,
        lambda result: check_rows(data, offsets, k, result.data, result.indptr), data.nbytes + indices.nbytes,
    )  # fmt: skip


def skewed_offsets(rows: int, huge: int) -> NDArray[np.int64]:
    lengths = np.random.default_rng(0).geometric(0.15, rows)
    lengths[:: rows // 4] = huge
    return np.append(0, lengths.cumsum())


def _segment_contest(offsets: NDArray[Any], k: int) -> Contest:
    data = draw("normal", offsets[-1])
    return Contest(
        lambda: fastsel.segment_top_k(data, offsets, k), row_loops(data, offsets, k),
        lambda result: check_rows(data, offsets, k, result.values, result.offsets), data.nbytes,
    )  # fmt: skip


def _flatten(name: str, shape: Shape, count: int, dtype: Any = np.int64, order: str = "C") -> Case:
    return Case(f"flatten {name}", lambda: flatten_contest(points(shape, count, dtype).copy(order), shape))


def _coalesce(
    name: str, shape: Shape, count: int, trailing: Shape = (), in_order: bool = False, **options: Any
) -> Case:
    def prepare() -> Contest:
        indices = points(shape, count, **options)
        indices = indices[:, np.lexsort(indices[::-1])].copy() if in_order else indices
        return coalesce_contest(indices, draw("normal", (count, *trailing)), shape)

    return Case(f"coalesce {name}", prepare)


M = 1_000_000
SUITES = {
    "targets": [
        _flatten("3x10M in (1000, 2000, 3000)", (1000, 2000, 3000), 10 * M),
        _flatten("int32 10x1M in (20,)*10", (20,) * 10, M, np.int32),
        _coalesce("2x10M in (100000,)*2", (100_000,) * 2, 10 * M),
        _coalesce("4x5M in (50,)*4", (50,) * 4, 5 * M),
    ],
    "others": [
        Case("sparse_top_k 100000x30000, k=50", lambda: _csr_contest(100_000, 30_000, 1000, 50)),
        Case("segment_top_k 1M tiny and 4 huge rows, k=3", lambda: _segment_contest(skewed_offsets(M, 3 * M), 3)),
        _flatten("int32 5Mx3 transposed", (500,) * 3, 5 * M, np.int32, "F"),
        _flatten("2x30000", (5000,) * 2, 30_000),
        Case("unflatten 5M to 3", lambda: unflatten_contest(points((6 * 10**9,), 5 * M)[0], (1000, 2000, 3000))),
        _coalesce("int32 2x3M in (2000,)*2", (2000,) * 2, 3 * M, dtype=np.int32),
        _coalesce("2x5M, most in one cell", (10_000,) * 2, 5 * M, skewed=True),
        _coalesce("2x5M in order", (10_000,) * 2, 5 * M, in_order=True),
        _coalesce("1x500K with 64 columns", (50_000,), 500_000, (64,)),
        _coalesce("2x20000", (1000,) * 2, 20_000),
    ],
}
