"""Random calls for the sweep: a function, its arguments, its peers on either back end, and a check."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from math import log10, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastsel

from . import sparse_cpu, top_k_cpu, unique_cpu
from .data import draw
from .harness import Call, installed

ORDERED_DISTRIBUTIONS = ["normal", "sorted", "walk", "zipf", "few", "mostly zero"]
FLOAT_DISTRIBUTIONS = ["normal", "softmax", "half -inf"]
DTYPES = ["float32"] * 3 + ["float64", "float16", "int64", "int64", "int32", "int16", "uint8"]
LAYOUTS = {"C": lambda a: a, "Fortran": lambda a: a.T.copy().T, "sliced": lambda a: np.repeat(a, 2, 0)[::2]}
MOST_SEGMENT_ITEMS = 10_000_000  # a Python loop over the rows is one of the peers
MOST_ROW_ITEMS = 3_000_000  # NumPy takes minutes to check the unique rows of more


@dataclass
class Workload:
    arrays: list[NDArray[Any]]
    ours: Callable[..., Call]  # takes the arrays in any kind, and `device`; its call is as direct as the peers'
    cpu_peers: Callable[[], dict[str, Call]]
    gpu_peers: Callable[..., dict[str, Call]]  # takes the arrays as tensors
    check: Callable[[Any], None]


type Draw = tuple[str, Callable[[], Workload]]


def log_uniform(rng: random.Random, low: float, high: float) -> int:
    return round(10 ** rng.uniform(log10(low), log10(high)))


class RandomArray:
    def __init__(self, rng: random.Random, shape: tuple[int, ...], nans: bool = True) -> None:
        self.shape, self.dtype = shape, rng.choice(DTYPES)
        only_floats = FLOAT_DISTRIBUTIONS + ["many NaNs"] * nans
        self.distribution = rng.choice(ORDERED_DISTRIBUTIONS + only_floats * ("float" in self.dtype))
        self.layout = rng.choice(["C"] * 4 + list(LAYOUTS))

    def __str__(self) -> str:
        return f"{self.distribution} {self.dtype} {'x'.join(map(str, self.shape))} {self.layout}"

    def make(self) -> NDArray[Any]:
        return LAYOUTS[self.layout](draw(self.distribution, self.shape, np.dtype(self.dtype), seed=prod(self.shape)))


def random_shape(rng: random.Random, size: int, dimensions: int) -> tuple[int, ...]:
    shape = [size]
    while len(shape) < dimensions:
        shape[-1:] = [first := log_uniform(rng, 1, shape[-1]), shape[-1] // first]
    return tuple(shape)


def top_k(rng: random.Random, size: int) -> Draw:
    array = RandomArray(rng, random_shape(rng, size, rng.choice([1, 2, 2, 2, 3])))
    axis = rng.choice([-1, -1, *range(len(array.shape) - 1)])
    k = log_uniform(rng, 1, array.shape[axis])
    largest, ordered, masked = rng.random() > 0.25, rng.random() > 0.15, rng.random() < 0.1
    mode = "largest" if largest else "smallest"

    def ours(a: Any, where: Any = None, device: Any = None) -> Call:
        return lambda: fastsel.top_k(a, k, axis=axis, mode=mode, sorted=ordered, where=where, device=device)

    def gpu_peers(a: Any, where: Any = None) -> dict[str, Call]:
        from .top_k_gpu import peers

        worst = top_k_cpu.worst_value(np.dtype(array.dtype), largest)
        return {
            name: lambda call=call: call(a if where is None else a.where(where, worst))
            for name, call in peers(a, k, axis, ordered, largest).items()
        }

    def make() -> Workload:
        a = array.make()
        where = np.random.default_rng(0).integers(0, 4, a.shape, np.uint8) > 0 if masked else None
        return Workload(
            [a, *[where] * masked], ours, lambda: top_k_cpu.peers(a, k, axis, largest, ordered, where), gpu_peers,
            lambda result: top_k_cpu.check(a, k, axis, result, largest, ordered, where),
        )  # fmt: skip

    options = ", smallest" * (not largest) + ", unsorted" * (not ordered) + ", where" * masked
    return f"top_k {array}, k={k}, axis {axis}{options}", make


def segments(rng: random.Random, size: int) -> Draw:
    array = RandomArray(rng, (min(size, MOST_SEGMENT_ITEMS),), nans=False)
    array.dtype = array.dtype.replace("float16", "float32")  # Numba has none
    size = array.shape[0]
    mean, spread = log_uniform(rng, 2, size), rng.choice([0.3, 1, 2])
    k = log_uniform(rng, 1, mean)

    def gpu_peers(values: Any, offsets: Any) -> dict[str, Call]:
        from .sparse_gpu import by_two_sorts

        return {"PyTorch": lambda: values[by_two_sorts(values, offsets, k)]}

    def make() -> Workload:
        a, ends = array.make(), np.random.default_rng(size).lognormal(0, spread, size // mean).cumsum()
        offsets = np.append(0, ends / ends[-1] * size).round().astype(np.int64)
        return Workload(
            [a, offsets],
            lambda values, starts, device=None: lambda: fastsel.segment_top_k(values, starts, k, device=device),
            lambda: sparse_cpu.row_loops(a, offsets, k), gpu_peers,
            lambda result: sparse_cpu.check_rows(a, offsets, k, result[0], result[2]),
        )  # fmt: skip

    return f"segment_top_k {array}, rows of about {mean}, k={k}", make


def unique(rng: random.Random, size: int) -> Draw:
    axis, ordered = rng.choice([(None, True)] * 7 + [(0, True)] * 2 + [(None, False)])
    if axis is None:
        array = RandomArray(rng, random_shape(rng, size, rng.choice([1, 1, 2])))
    else:  # NumPy keeps rows with NaNs apart
        columns = log_uniform(rng, 2, min(size, 32))
        array = RandomArray(rng, (min(size, MOST_ROW_ITEMS) // columns, columns), nans=False)
    wanted = rng.choice(["", "", "", "counts", "counts", "inverse", "inverse", "inverse, counts", "index"])
    flags = unique_cpu.parse_flags(wanted)

    def ours(a: Any, device: Any = None) -> Call:
        return lambda: fastsel.unique(a, flags[0], flags[1], flags[2], axis, sorted=ordered, device=device)

    def with_torch(a: Any) -> Any:
        """PyTorch has neither first indices nor the order of first appearance, so they are derived."""
        torch, needs_index = installed("torch"), flags[0] or not ordered
        found = torch.unique(a, return_inverse=flags[1] or needs_index, return_counts=flags[2], dim=axis)
        if not needs_index:
            return found
        inverse = found[1].flatten()
        index = inverse.new_full((len(found[0]),), len(inverse))
        index.scatter_reduce_(0, inverse, torch.arange(len(inverse), device=a.device), "amin")
        if ordered:
            return found[0], index
        order = index.argsort()
        return found[0][order], *([order.argsort()[inverse]] if flags[1] else []), *(x[order] for x in found[2:])

    def make() -> Workload:
        a = array.make()
        return Workload(
            [a], ours, lambda: unique_cpu.peers(a, flags, axis, ordered),
            lambda tensor: {"PyTorch": lambda: with_torch(tensor)},
            lambda result: unique_cpu.check(a, result, flags, axis, ordered),
        )  # fmt: skip

    options = ", ".join(filter(None, ["rows" * (axis == 0), wanted, "as met" * (not ordered)]))
    return f"unique {array}, {options}".rstrip(", "), make


def consecutive(rng: random.Random, size: int) -> Draw:
    array = RandomArray(rng, (size,), nans=False)

    def make() -> Workload:
        a = array.make()
        return Workload(
            [a], lambda x, device=None: lambda: fastsel.unique_consecutive(x, return_counts=True, device=device),
            lambda: unique_cpu.consecutive_contest(a).peers,
            lambda tensor: {"PyTorch": lambda: tensor.unique_consecutive(return_counts=True)},
            unique_cpu.consecutive_contest(a).check,
        )  # fmt: skip

    return f"consecutive {array}, counts", make


def sparse(rng: random.Random, size: int) -> Draw:
    shape = tuple(log_uniform(rng, 2, 20_000) for _ in range(rng.randint(2, 4)))
    count, dtype = max(1, size // len(shape)), rng.choice(["int32", "int64"])
    name = rng.choice(["coalesce"] * 2 + ["flatten_indices"] * 2 + ["unflatten_indices"])
    function = getattr(fastsel, name)

    def ours(indices: Any, values: Any = None, device: Any = None) -> Call:
        if values is None:
            return lambda: function(indices, shape, device=device)
        return lambda: function(indices, values, shape, device=device)

    def gpu_peers(indices: Any, values: Any = None) -> dict[str, Call]:
        from .sparse_gpu import flatten_contest

        torch = installed("torch")

        def coalesce() -> Any:
            merged = torch.sparse_coo_tensor(indices, values, shape, check_invariants=False).coalesce()
            return merged.indices(), merged.values()

        if name == "flatten_indices":
            return flatten_contest(indices, shape).peers
        return {"PyTorch": coalesce if name == "coalesce" else lambda: torch.unravel_index(indices, shape)}

    def make() -> Workload:
        arrays = [sparse_cpu.points(shape, count, dtype), *[draw("normal", count)] * (name == "coalesce")]
        if name == "unflatten_indices":
            arrays = [np.ravel_multi_index(arrays[0], shape)]
        host = getattr(sparse_cpu, f"{name.removesuffix('_indices')}_contest")(*arrays, shape)
        return Workload(arrays, ours, lambda: host.peers, gpu_peers, host.check)

    return f"{name} {dtype} {len(shape)}x{count} in {prod(shape):.0e} cells", make


FAMILIES = [top_k] * 8 + [unique] * 7 + [consecutive, segments] + [sparse] * 4
