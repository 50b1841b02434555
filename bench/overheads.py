"""Fixed costs: the import, the first GPU call, a call after a pause, and a tiny call through each interface.

Run `python -m bench.overheads [--gpu]`.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

import fastsel

from .data import draw
from .harness import CpuClock, GpuClock
from .sweep import CONVERSIONS

IMPORT = "import numpy, time; start = time.perf_counter(); import fastsel"
FIRST_CALL = (
    "import time, torch, fastsel; a = torch.randn(8, 50_000, device='cuda'); torch.cuda.synchronize();"
    "start = time.perf_counter(); fastsel.{}; torch.cuda.synchronize()"
)


def in_new_process(code: str, **environment: str) -> float:
    command = [sys.executable, "-c", f"{code}; print(time.perf_counter() - start)"]
    return float(subprocess.run(command, env=os.environ | environment, capture_output=True, check=True).stdout)


def after_a_pause(threads: int | None) -> float:
    """The mean time of a middling call whose threads have gone to sleep."""
    a, times = draw("normal", 100_000, np.float64), []
    for _ in range(50):
        time.sleep(0.03)
        start = time.perf_counter()
        fastsel.unique(a, threads=threads)
        times.append(time.perf_counter() - start)
    return statistics.mean(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true")
    gpu = parser.parse_args().gpu

    with tempfile.TemporaryDirectory() as cache:  # an installed package has its bytecode
        imports = [in_new_process(IMPORT, PYTHONPYCACHEPREFIX=cache, PYTHONDONTWRITEBYTECODE="") for _ in range(5)]
    print(f"import, beyond NumPy's: {1e3 * statistics.median(imports):.1f} ms")
    for call in ("top_k(a, 50)", "unique(a, return_inverse=True)") if gpu else ():
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (in_new_process(FIRST_CALL.format(call), FASTSEL_CACHE_DIR=cache) for _ in range(2))
        print(f"first {call}: {cold:.2f} s with an empty kernel cache, {warm:.3f} s with a warm one")
    if not gpu:
        shared, alone = (1e3 * after_a_pause(threads) for threads in (None, 1))
        print(f"unique of 100,000 floats after a pause: {shared:.2f} ms, and {alone:.2f} ms on one thread")

    clock, shape = (GpuClock if gpu else CpuClock)(0.1), (10, 10)
    print(f"{'µs for 100 items':<18}{'top_k':>10}{'unique':>10}{'flatten':>10}{'coalesce':>10}")
    for interface in ["PyTorch on GPU", "CuPy", "device=cuda"] if gpu else ["NumPy", "PyTorch"]:
        a, indices = map(CONVERSIONS[interface], (draw("normal", 100), draw("few", (2, 100), np.int64) % 10))
        device = "cuda" if interface == "device=cuda" else None
        calls = [
            lambda a=a, device=device: fastsel.top_k(a, 5, device=device),
            lambda a=a, device=device: fastsel.unique(a, device=device),
            lambda i=indices, device=device: fastsel.flatten_indices(i, shape, device=device),
            lambda i=indices, a=a, device=device: fastsel.coalesce(i, a, shape, device=device),
        ]
        print(f"{interface:<18}" + "".join(f"{1e6 * clock.time(call):10.1f}" for call in calls))


if __name__ == "__main__":
    main()
