"""top_k on the GPU, beside PyTorch, CUB and FlashInfer.

The last two are used if `bench/peers/build-gpu-peers bench/lib` has built them.
"""

import ctypes
import itertools
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch

import fastsel

from .harness import Call, Case, Contest
from .top_k_cpu import describe

L2_BYTES = 50 << 20
type Shape = tuple[int, ...]


def rotating(function: Callable[[Any], Any], inputs: list[Any]) -> Call:
    """Takes the inputs in turn, so that none is still in the L2 cache."""
    turns = itertools.cycle(inputs)
    return lambda: function(next(turns))


def copies(tensor: torch.Tensor) -> list[torch.Tensor]:
    return [tensor] + [tensor.clone() for _ in range(min(63, 3 * L2_BYTES // tensor.nbytes))]


def draw(distribution: str, shape: Shape, dtype: torch.dtype) -> torch.Tensor:
    torch.manual_seed(0)
    a = torch.randn(shape, device="cuda", dtype=torch.float64 if dtype.itemsize == 8 else torch.float32)
    if distribution == "few":
        a = torch.randint(0, 16, shape, device="cuda")
    elif distribution == "sorted":
        a = a.sort().values
    elif distribution == "walk":
        a = a.cumsum(-1)
    elif distribution == "softmax":
        a = (3 * a).softmax(-1)
    elif distribution == "mostly zero":
        a = (a - 2.5).relu()
    elif distribution == "half -inf":
        a[torch.rand(shape, device="cuda") < 0.5] = -torch.inf
    elif not dtype.is_floating_point:
        a = a * (torch.iinfo(dtype).max / 8)
    return a.to(dtype)


@cache
def _native_peer(name: str) -> tuple[Any, torch.Tensor] | None:
    path = Path(__file__).with_name("lib") / f"{name}.so"
    if not path.exists():
        return None
    function = getattr(ctypes.CDLL(str(path)), f"{name}_top_k")
    function.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_int64] * 3 + [ctypes.c_int] + [ctypes.c_void_p] * 2
    return function, torch.zeros(256 << 20, dtype=torch.uint8, device="cuda")


def _native_call(name: str, k: int, stable: bool, then_sort: bool) -> Callable[[torch.Tensor], Any]:
    function, scratch = _native_peer(name)

    def call(a: torch.Tensor) -> Any:
        values = torch.empty((len(a), k), device="cuda")
        indices = torch.empty((len(a), k), device="cuda", dtype=torch.int32)
        if function(a.data_ptr(), values.data_ptr(), indices.data_ptr(), *a.shape, k, stable, scratch.data_ptr(), None):
            return None
        if then_sort:
            values, order = values.sort(descending=True)
            indices = indices.gather(1, order)
        return values, indices

    return call


def peers(
    a: torch.Tensor, k: int, axis: int, ordered: bool, largest: bool = True
) -> dict[str, Callable[[torch.Tensor], Any]]:
    calls = {"PyTorch": lambda x: torch.topk(x, k, axis, largest, ordered)}
    if k == 1:
        calls["torch.max"] = lambda x: x.max(axis) if largest else x.min(axis)
    if 4 * k > a.shape[axis]:
        calls["torch.sort"] = lambda x: x.sort(axis, descending=largest)
    if a.dtype == torch.float32 and a.ndim == 2 and axis == -1 and a.is_contiguous() and largest:
        for label, name, stable in [("CUB", "cub", False), ("FlashInfer", "flashinfer", False)] + [
            ("FlashInfer sorted", "flashinfer", True)
        ] * (ordered and k <= 2048):
            if _native_peer(name) and (call := _native_call(name, k, stable, ordered and not stable))(a):
                calls[label] = call
    return calls


def check(a: torch.Tensor, k: int, axis: int, ordered: bool, values: torch.Tensor, indices: torch.Tensor) -> None:
    expected = a.sort(dim=axis, descending=True, stable=True).indices.narrow(axis, 0, k)
    assert torch.equal(values, a.gather(axis, indices))
    if not ordered:
        indices, expected = indices.sort(axis).values, expected.sort(axis).values
    assert torch.equal(indices, expected)


def case(
    shape: Shape, k: int, dtype: str = "float32", distribution: str = "normal", axis: int = -1,
    tiny: bool = False, ordered: bool = True,
) -> Case:  # fmt: skip
    def prepare() -> Contest:
        inputs = copies(draw(distribution, shape, getattr(torch, dtype)))
        a = inputs[0]
        return Contest(
            rotating(lambda x: fastsel.top_k(x, k, axis=axis, sorted=ordered), inputs),
            {name: rotating(call, inputs) for name, call in peers(a, k, axis, ordered).items()},
            lambda result: check(a, k, axis, ordered, *result),
            a.nbytes,
        )

    return Case(describe(shape, k, dtype, distribution, axis) + ("" if ordered else ", unsorted"), prepare, tiny)


def _targets(ordered: bool) -> list[Case]:
    return [
        case((1, 131072), 50, tiny=True, ordered=ordered),
        case((64, 128256), 50, tiny=True, ordered=ordered),
        case((1024, 128256), 50, ordered=ordered),
        case((1 << 20, 256), 8, ordered=ordered),
        case((16384, 4096), 32, ordered=ordered),
        case((4096, 65536), 2048, ordered=ordered),
        case((1, 1 << 28), 1000, ordered=ordered),
        case((1, 1 << 26), 1 << 20, ordered=ordered),
        case((1024, 128256), 50, "bfloat16", ordered=ordered),
    ]


SUITES = {
    "targets": _targets(ordered=True),
    "unsorted": _targets(ordered=False),
    "others": [
        case((8, 1000), 5, tiny=True),
        case((4, 1_000_000), 100, tiny=True),
        case((8_000_000, 8), 2),
        case((1_000_000, 60), 6, "float16"),
        case((200_000, 300), 100),
        case((100_000, 1000), 5, distribution="softmax"),
        case((8192, 8192), 1),
        case((2000, 50257), 400, distribution="half -inf"),
        case((2000, 50257), 400, distribution="mostly zero"),
        case((1000, 100_000), 1000, distribution="walk"),
        case((1000, 100_000), 1000, distribution="sorted"),
        case((1000, 100_000), 100, "int32", "few"),
        case((1000, 50_000), 100, "float64"),
        case((2000, 100_000), 10, "int8"),
        case((32, 3_000_000), 300),
        case((200, 300_000), 20_000),
        case((8192, 4096), 4096),
        case((1, 30_000_000), 30_000_000),
        case((16384, 4096), 10, axis=0),
        case((32, 21, 256, 256), 3, axis=1),
    ],
}
