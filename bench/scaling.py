"""Times the large CPU cases on 1, 2, 4, ... threads. Run `python -m bench.scaling`."""

import importlib

import threadpoolctl

from fastsel.cpu._machine import default_threads

from . import harness
from .harness import CpuClock


def main() -> None:
    harness.ABSENT_PEERS.update(harness.OTHER_PEERS)
    counts, clock = [1 << power for power in range(default_threads().bit_length())], CpuClock(0.05)
    print(f"{'ms on this many threads':<52}" + "".join(f"{count:>8}" for count in counts) + "  speed-up   floor")
    for family in ("top_k", "unique", "sparse"):
        for case in importlib.import_module(f"bench.{family}_cpu").SUITES["targets"]:
            contest = case.prepare()
            if contest.input_bytes < 1e7:
                continue
            times = []
            for count in counts:
                with threadpoolctl.threadpool_limits(count, "openmp"):
                    times.append(clock.time(contest.ours))
            row = "".join(f"{1e3 * seconds:8.3g}" for seconds in times)
            print(f"{case.name:<52}{row}{times[0] / times[-1]:10.1f}{1e3 * clock.floor(contest):8.2g}", flush=True)


if __name__ == "__main__":
    main()
