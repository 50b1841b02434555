"""Draws random calls, checks each, times the fastest peer beside it, and lists the worst ratios.

Run `python -m bench.sweep --help`.
"""

import argparse
import dataclasses
import functools
import random
from math import log10, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastsel

from . import sparse_cpu, top_k_cpu, unique_cpu
from .data import draw
from .harness import Case, Contest, CpuClock, GpuClock, installed, run

DISTRIBUTIONS = ["normal", "sorted", "walk", "zipf", "few", "mostly zero"]
FLOAT_DISTRIBUTIONS = [*DISTRIBUTIONS, "normal", "softmax", "many NaNs", "half -inf"]
DTYPES = ["float32"] * 3 + ["float64", "float16", "int64", "int64", "int32", "int16", "uint8"]
LAYOUTS = {"C": lambda a: a, "Fortran": lambda a: a.T.copy().T, "sliced": lambda a: np.repeat(a, 2, 0)[::2]}
TINY_SECONDS = 1e-5


def log_uniform(rng: random.Random, low: float, high: float) -> int:
    return round(10 ** rng.uniform(log10(low), log10(high)))


def on_gpu(a: NDArray[Any]) -> Any:
    torch = installed("torch")
    tensor = torch.empty_strided(
        a.shape, [s // a.itemsize for s in a.strides], dtype=torch.from_numpy(a).dtype, device="cuda"
    )
    return tensor.copy_(torch.from_numpy(a))


def as_host(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(as_host, result))
    return result.cpu().numpy() if hasattr(result, "cpu") else result.get() if hasattr(result, "get") else result


def through(interface: str, host: Contest, ours: Any, arrays: list[NDArray[Any]], gpu_peers: Any) -> Contest:
    """A contest on NumPy arrays, moved to another interface. `gpu_peers(*tensors)` gives the GPU's peers."""
    convert = {
        "NumPy": np.asarray, "PyTorch": lambda a: installed("torch").from_numpy(a), "PyTorch on GPU": on_gpu,
        "CuPy": lambda a: installed("cupy").asarray(on_gpu(a)), "device=cuda": np.asarray,
    }[interface]  # fmt: skip
    given, options = list(map(convert, arrays)), {"device": "cuda"} if interface == "device=cuda" else {}
    peers = host.peers
    if interface == "device=cuda":
        torch = installed("torch")
        peers = {"PyTorch": lambda: as_host(gpu_peers(*(torch.from_numpy(a).cuda() for a in arrays))["PyTorch"]())}
    elif interface in ("PyTorch on GPU", "CuPy"):
        peers = gpu_peers(*map(on_gpu, arrays))
    return dataclasses.replace(
        host, ours=lambda: ours(*given, **options), peers=peers, check=lambda result: host.check(as_host(result))
    )


def random_array(rng: random.Random, size: int, dimensions: int) -> tuple[str, tuple[int, ...], Any]:
    """A description, the shape, and a function that makes the array."""
    dtype = rng.choice(DTYPES)
    distribution = rng.choice(FLOAT_DISTRIBUTIONS if "float" in dtype else DISTRIBUTIONS)
    shape = [size]
    while len(shape) < dimensions:
        shape[-1:] = [first := log_uniform(rng, 1, shape[-1]), shape[-1] // first]
    layout = rng.choice(["C"] * 4 + list(LAYOUTS))
    name = f"{distribution} {dtype} {'x'.join(map(str, shape))} {layout}"
    return name, tuple(shape), lambda: LAYOUTS[layout](draw(distribution, tuple(shape), np.dtype(dtype)))


def top_k_case(rng: random.Random, size: int, interface: str) -> Case:
    name, shape, make = random_array(rng, size, rng.choice([1, 2, 2, 2, 3]))
    axis = rng.choice([-1, -1, *range(len(shape) - 1)])
    k = log_uniform(rng, 1, shape[axis])

    def gpu_peers(a: Any) -> dict[str, Any]:
        from .top_k_gpu import peers

        return {peer: functools.partial(call, a) for peer, call in peers(a, k, axis, True).items()}

    def prepare() -> Contest:
        a = make()
        ours = lambda x, **options: fastsel.top_k(x, k, axis=axis, **options)  # noqa: E731
        return through(interface, top_k_cpu.contest(a, k, axis), ours, [a], gpu_peers)

    return Case(f"top_k {name}, k={k}, axis {axis}", prepare)


def unique_case(rng: random.Random, size: int, interface: str) -> Case:
    name, _, make = random_array(rng, size, rng.choice([1, 1, 2]))
    wanted = rng.choice(["", "", "counts", "inverse", "inverse, counts"])
    flags = unique_cpu.parse_flags(wanted)

    def gpu_peers(a: Any) -> dict[str, Any]:
        return {"PyTorch": lambda: a.unique(return_inverse=flags[1], return_counts=flags[2])}

    def prepare() -> Contest:
        a = make()
        ours = lambda x, **options: fastsel.unique(x, *flags, **options)  # noqa: E731
        return through(interface, unique_cpu.contest(a, wanted), ours, [a], gpu_peers)

    return Case(f"unique {name}, {wanted}", prepare)


def sparse_case(rng: random.Random, size: int, interface: str) -> Case:
    shape = tuple(log_uniform(rng, 2, 20_000) for _ in range(rng.randint(2, 4)))
    count, dtype, merges = max(1, size // len(shape)), rng.choice(["int32", "int64"]), rng.random() < 0.5

    def gpu_peers(indices: Any, values: Any = None) -> dict[str, Any]:
        from .sparse_gpu import flatten_contest

        def coalesce() -> Any:
            merged = installed("torch").sparse_coo_tensor(indices, values, shape, check_invariants=False).coalesce()
            return merged.indices(), merged.values()

        return {"PyTorch": coalesce} if merges else flatten_contest(indices, shape).peers

    def prepare() -> Contest:
        arrays = [sparse_cpu.points(shape, count, dtype), *[draw("normal", count)] * merges]
        host = (sparse_cpu.coalesce_contest if merges else sparse_cpu.flatten_contest)(*arrays, shape)
        function = fastsel.coalesce if merges else fastsel.flatten_indices
        return through(interface, host, lambda *given, **options: function(*given, shape, **options), arrays, gpu_peers)

    return Case(
        f"{'coalesce' if merges else 'flatten'} {dtype} {len(shape)}x{count} in {prod(shape):.0e} cells", prepare
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=300)
    parser.add_argument("--largest", type=float, default=1e8, help="the most items in a draw")
    parser.add_argument("--budget", type=float, default=0.03, help="seconds for each timing")
    parser.add_argument("--gpu", action="store_true")
    arguments = parser.parse_args()

    rng, cases = random.Random(arguments.seed), []
    interfaces = ["PyTorch on GPU"] * 3 + ["CuPy", "device=cuda"] if arguments.gpu else ["NumPy"] * 3 + ["PyTorch"]
    for _ in range(arguments.draws):
        family, interface = (
            rng.choice([top_k_case, top_k_case, unique_case, unique_case, sparse_case]),
            rng.choice(interfaces),
        )
        case = family(rng, log_uniform(rng, 10, arguments.largest), interface)
        cases.append(Case(f"{case.name.strip(', ')}; {interface}", case.prepare))
    results = run(cases, (GpuClock if arguments.gpu else CpuClock)(arguments.budget))

    for result in results:  # the least calls are held only to NumPy
        numpy = {name: seconds for name, seconds in result.peers.items() if name in ("NumPy", "argpartition")}
        if result.seconds < TINY_SECONDS and numpy:
            result.peers = numpy
    print(f"{sum(result.ratio < 1 for result in results)} of {len(results)} draws are slower than a peer. The worst:")
    for result in sorted(results, key=lambda result: result.ratio)[:40]:
        print(result.line())


if __name__ == "__main__":
    main()
