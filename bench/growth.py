"""Time and peak memory at one and at ten times the listed sizes. Run `python -m bench.growth [--gpu]`."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fastsel

from .data import draw, keys
from .harness import CpuClock, GpuClock
from .sparse_cpu import points
from .sweep import on_gpu

M = 1_000_000
CUBE, SQUARE = (1000, 2000, 3000), (100_000, 100_000)
# Each makes its arrays for a factor.
CASES: list[tuple[str, Callable[[int], list[Any]], Callable[..., Any]]] = [
    ("top_k 65536x256, k=8", lambda x: [draw("normal", (65536 * x, 256))], lambda a: fastsel.top_k(a, 8)),
    ("top_k 50M, k=1000", lambda x: [draw("normal", 50 * M * x)], lambda a: fastsel.top_k(a, 1000)),
    ("top_k 10M, k=n/10", lambda x: [draw("normal", 10 * M * x)], lambda a: fastsel.top_k(a, len(a) // 10)),
    ("unique 10M of 1000, inverse", lambda x: [keys(10 * M * x, 1000)], lambda a: fastsel.unique(a, False, True)),
    ("unique 10M distinct", lambda x: [keys(10 * M * x, 10 * M * x)], fastsel.unique),
    (
        "unique 10M distinct, inverse",
        lambda x: [keys(10 * M * x, 10 * M * x)],
        lambda a: fastsel.unique(a, False, True),
    ),
    (
        "unique 2Mx3 rows, inverse",
        lambda x: [points((200,) * 3, 2 * M * x, np.int32).T.copy()],
        lambda a: fastsel.unique(a, False, True, axis=0),
    ),
    ("flatten 3x10M", lambda x: [points(CUBE, 10 * M * x)], lambda i: fastsel.flatten_indices(i, CUBE)),
    (
        "coalesce 2x10M",
        lambda x: [points(SQUARE, 10 * M * x), draw("normal", 10 * M * x)],
        lambda i, values: fastsel.coalesce(i, values, SQUARE),
    ),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true")
    gpu = parser.parse_args().gpu
    clock = (GpuClock if gpu else CpuClock)(0.2)
    print(f"{'case':<32}{'ms':>9}{'at 10x':>9}{'growth':>8}{'MB':>9}{'at 10x':>9}")
    for name, make, function in CASES:
        times, peaks = [], []
        for factor in (1, 10):
            call = partial(function, *(map(on_gpu, make(factor)) if gpu else make(factor)))
            call()  # a virtual machine's first use of its memory is many times slower
            times.append(1e3 * clock.time(call))
            peaks.append(clock.peak_bytes(call) / 1e6)
        print(
            f"{name:<32}{times[0]:9.3g}{times[1]:9.4g}{times[1] / times[0]:8.1f}{peaks[0]:9.1f}{peaks[1]:9.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
