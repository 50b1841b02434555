"""unique on the GPU, beside PyTorch and CuPy."""

from collections.abc import Callable
from typing import Any

import torch

import fastsel

from .harness import Case, Contest, installed
from .top_k_gpu import copies, draw, rotating


def integers(high: int, shape: Any, dtype: torch.dtype = torch.int64) -> torch.Tensor:
    return torch.randint(high, shape if isinstance(shape, tuple) else (shape,), device="cuda", dtype=dtype)


def keys(count: int, distinct: int) -> torch.Tensor:
    pool = integers(1 << 62, distinct)
    return pool if count == distinct else pool[integers(distinct, count)]


def contest(a: torch.Tensor, wanted: str, axis: int | None = None, name: str = "unique") -> Contest:
    flags = {"return_inverse": "inverse" in wanted, "return_counts": "counts" in wanted}
    calls = {"PyTorch": lambda x: getattr(torch, name)(x, dim=axis, **flags)}
    if (cupy := installed("cupy")) and axis is None and name == "unique" and a.dtype != torch.bfloat16:
        calls["CuPy"] = lambda x: cupy.unique(cupy.asarray(x), **flags)

    def check(result: Any) -> None:
        expected = calls["PyTorch"](a)
        assert all(map(torch.equal, result, expected)) if wanted else torch.equal(result, expected)

    inputs = copies(a)
    peers = {peer: rotating(call, inputs) for peer, call in calls.items()}
    ours = rotating(lambda x: getattr(fastsel, name)(x, axis=axis, **flags), inputs)
    return Contest(ours, peers, check, a.nbytes, memory_peer=peers["PyTorch"])


def case(label: str, make: Callable[[], torch.Tensor], wanted: str = "", tiny: bool = False, **options: Any) -> Case:
    def prepare() -> Contest:
        torch.manual_seed(0)
        return contest(make(), wanted, **options)

    return Case(", ".join(filter(None, [label, wanted])), prepare, tiny)


M = 1_000_000
SUITES = {
    "targets": [
        case("100M in 0..99", lambda: integers(100, 100 * M), "counts"),
        case("100M of 1000 distinct", lambda: keys(100 * M, 1000), "inverse"),
        case("100M of 1M distinct", lambda: keys(100 * M, M), "inverse"),
        case("100M all distinct", lambda: keys(100 * M, 100 * M)),
        case("100M all distinct", lambda: keys(100 * M, 100 * M), "inverse"),
        case("normal float32 100M", lambda: draw("normal", (100 * M,), torch.float32), "counts"),
        case("int32 10Mx3 rows", lambda: integers(200, (10 * M, 3), torch.int32), "inverse", axis=0),
    ],
    "others": [
        case("uint8 200M", lambda: integers(256, 200 * M, torch.uint8), "counts"),
        case("float16 50M", lambda: draw("normal", (50 * M,), torch.float16), "inverse"),
        case("int32 50M in 0..20M", lambda: integers(20 * M, 50 * M, torch.int32)),
        case("int32 50M in 0..20M", lambda: integers(20 * M, 50 * M, torch.int32), "inverse, counts"),
        case("int32 50M", lambda: integers(2**31 - 1, 50 * M, torch.int32)),
        case("labels 512^3", lambda: keys(2**22, 50_000).repeat_interleave(32), "counts"),
        case("heavy tail 50M", lambda: (torch.rand(50 * M, device="cuda").clamp(1e-6) ** -2).long(), "counts"),
        case("mostly zero float32 50M", lambda: draw("mostly zero", (50 * M,), torch.float32), "counts"),
        case("sorted 50M", lambda: keys(50 * M, 5 * M).sort().values, "inverse"),
        case("consecutive 50M", lambda: keys(50 * M, 5 * M).sort().values, "counts", name="unique_consecutive"),
        case("float32 3Mx3 mesh", lambda: draw("normal", (M // 2, 3), torch.float32)[integers(M // 2, 3 * M)], axis=0),
    ],
    "sweep": [
        case(f"{n:.0e} of {distinct:.0e} distinct", lambda n=n, distinct=distinct: keys(n, distinct), wanted)
        for wanted in ("", "inverse")
        for n in (10**power for power in range(3, 9))
        for distinct in sorted({100**power for power in range((len(str(n)) + 1) // 2)} | {n // 30, n // 10, n // 3, n})
    ],
}
