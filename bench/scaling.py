"""Times the large CPU cases on 1, 2, 4, ... threads. Run `python -m bench.scaling`.

The floors are the time that all threads take to read the input, and to fill fresh results too.
"""

import importlib
from itertools import product
from math import inf

import threadpoolctl

from fastsel.cpu._machine import default_threads

from . import harness
from .harness import CpuClock

ROUNDS = 3  # the best counts, as other guests of a host take its memory bandwidth for seconds at a time


def main() -> None:
    harness.ABSENT_PEERS.update(harness.OTHER_PEERS)
    counts, clock = [1 << power for power in range(default_threads().bit_length())], CpuClock(0.03)
    print(
        f"{'ms on this many threads':<52}" + "".join(f"{count:>8}" for count in counts) + "  speed-up    read  + fill"
    )
    for family in ("top_k", "unique", "sparse"):
        for case in importlib.import_module(f"bench.{family}_cpu").SUITES["targets"]:
            contest = case.prepare()
            if contest.input_bytes < 1e7:
                continue
            times = [inf] * len(counts)
            for _, (place, count) in product(range(ROUNDS), enumerate(counts)):
                with threadpoolctl.threadpool_limits(count, "openmp"):
                    times[place] = min(times[place], clock.time(contest.ours))
            row = "".join(f"{1e3 * seconds:8.3g}" for seconds in times)
            results, read = contest.ours(), clock.floor(contest)
            written = sum(part.nbytes for part in (results if isinstance(results, tuple) else [results]))
            floors = f"{1e3 * read:8.2g}{1e3 * (read + written / harness.fill_bandwidth()):8.2g}"
            print(f"{case.name:<52}{row}{times[0] / times[-1]:10.1f}{floors}", flush=True)


if __name__ == "__main__":
    main()
