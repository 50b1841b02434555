"""Fixed costs: the import, the first GPU call, and a tiny call through each interface.

Run `python -m bench.overheads [--gpu]`.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile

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
