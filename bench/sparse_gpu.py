"""Sparse indices and ragged top-k on the GPU, beside PyTorch and CuPy."""

from typing import Any

import torch

import fastsel

from .harness import Call, Case, Contest, installed
from .sparse_cpu import Shape, skewed_offsets, strides_of


def points(shape: Shape, count: int, dtype: torch.dtype = torch.int64, skewed: bool = False) -> torch.Tensor:
    torch.manual_seed(0)
    if skewed:
        return torch.stack([(1 / torch.rand(count, device="cuda").clamp(1 / size)).long() % size for size in shape])
    return torch.stack([torch.randint(size, (count,), device="cuda", dtype=dtype) for size in shape])


def flatten_contest(indices: torch.Tensor, shape: Shape) -> Contest:
    strides = torch.tensor(strides_of(shape), device="cuda")

    def by_horner() -> torch.Tensor:
        flat = indices[0].long()
        for size, column in zip(shape[1:], indices[1:]):
            flat = torch.add(column, flat, alpha=size)
        return flat

    calls: dict[str, Call] = {"PyTorch": lambda: (indices * strides[:, None]).sum(0), "PyTorch, Horner": by_horner}
    if cupy := installed("cupy"):
        calls["CuPy"] = lambda: cupy.ravel_multi_index(cupy.asarray(indices), shape)

    def check(flat: torch.Tensor) -> None:
        assert torch.equal(flat, by_horner())

    return Contest(lambda: fastsel.flatten_indices(indices, shape), calls, check, indices.nbytes)


def _unflatten_contest(flat: torch.Tensor, shape: Shape) -> Contest:
    def check(indices: torch.Tensor) -> None:
        assert all(map(torch.equal, indices, torch.unravel_index(flat, shape)))

    calls = {"PyTorch": lambda: torch.unravel_index(flat, shape)}
    return Contest(lambda: fastsel.unflatten_indices(flat, shape), calls, check, flat.nbytes)


def coalesce_contest(indices: torch.Tensor, shape: Shape, trailing: Shape = ()) -> Contest:
    values = torch.randn((indices.shape[1], *trailing), device="cuda")

    def with_torch(values: torch.Tensor = values) -> torch.Tensor:
        return torch.sparse_coo_tensor(indices, values, shape + trailing, check_invariants=False).coalesce()

    def check(result: Any) -> None:
        expected = with_torch(values.double())
        assert torch.equal(result.indices, expected.indices())
        torch.testing.assert_close(result.values, expected.values().float())

    ours = lambda: fastsel.coalesce(indices, values, shape)  # noqa: E731
    return Contest(ours, {"PyTorch": with_torch}, check, indices.nbytes + values.nbytes, memory_peer=with_torch)


def by_two_sorts(values: torch.Tensor, offsets: torch.Tensor, k: int) -> torch.Tensor:
    rows = torch.repeat_interleave(offsets.diff(), output_size=len(values))
    order = values.sort(descending=True, stable=True).indices
    order = order[rows[order].sort(stable=True).indices]
    return order[torch.arange(len(values), device="cuda") - offsets[rows] < k]


def _segment_contest(offsets: torch.Tensor, k: int) -> Contest:
    values = torch.randn(int(offsets[-1]), device="cuda")

    def check(result: Any) -> None:
        assert torch.equal(result.indices, by_two_sorts(values, offsets, k))

    peers = {"PyTorch": lambda: by_two_sorts(values, offsets, k)}
    return Contest(lambda: fastsel.segment_top_k(values, offsets, k), peers, check, values.nbytes)


M, CUBE = 1_000_000, (1000, 2000, 3000)
SUITES = {
    "targets": [
        Case("flatten 3x50M in (1000, 2000, 3000)", lambda: flatten_contest(points(CUBE, 50 * M), CUBE)),
        Case("coalesce 3x50M in (1000, 2000, 3000)", lambda: coalesce_contest(points(CUBE, 50 * M), CUBE)),
    ],
    "others": [
        Case("flatten int32 10x10M", lambda: flatten_contest(points((20,) * 10, 10 * M, torch.int32), (20,) * 10)),
        Case("flatten 30Mx3 transposed", lambda: flatten_contest(points(CUBE, 30 * M).T.contiguous().T, CUBE)),
        Case("unflatten 30M to 3", lambda: _unflatten_contest(points((6 * 10**9,), 30 * M)[0], CUBE)),
        Case("coalesce 2x20M in (2000,)*2", lambda: coalesce_contest(points((2000,) * 2, 20 * M), (2000,) * 2)),
        Case("coalesce 2x3M, skewed", lambda: coalesce_contest(points((9999,) * 2, 3 * M, skewed=True), (9999,) * 2)),
        Case("coalesce 1x3M with 64 columns", lambda: coalesce_contest(points((300_000,), 3 * M), (300_000,), (64,))),
        Case("coalesce 2x100K", lambda: coalesce_contest(points((1000,) * 2, 100_000), (1000,) * 2)),
        Case(
            "segment_top_k 3M tiny and 4 huge rows, k=3",
            lambda: _segment_contest(torch.tensor(skewed_offsets(3 * M, 10 * M), device="cuda"), 3),
        ),
    ],
}
