"""Timing, checking and reporting that all benchmark families share."""

import ctypes
import importlib
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

type Call = Callable[[], Any]
NEAR_FLOOR = 1.25
EVERY_CASE_RATIO = 2.0
OTHER_PEERS = ("faiss", "fastremap", "jax", "numba", "pandas", "polars", "torch")  # than NumPy and SciPy
_PROBE_BYTES = 400_000_000
ABSENT_PEERS: set[str] = set()  # treated as not installed


@dataclass
class Contest:
    """One workload, ready to run."""

    ours: Call
    peers: dict[str, Call]
    check: Callable[[Any], None]  # raises unless fastsel's result is right
    input_bytes: int
    memory_peer: Call | None = None  # whose peak memory fastsel must not exceed


@dataclass
class Case:
    name: str
    prepare: Callable[[], Contest]
    tiny: bool = False  # too small to time the kernel, so left out of the mean


@dataclass
class Result:
    name: str
    seconds: float
    floor: float
    tiny: bool
    peers: dict[str, float]
    memory: str = ""

    @property
    def ratio(self) -> float:
        return min(self.peers.values()) / self.seconds

    def line(self) -> str:
        missed = self.ratio < (1 if self.tiny else EVERY_CASE_RATIO) and self.seconds > NEAR_FLOOR * self.floor
        ranked = sorted(self.peers, key=self.peers.__getitem__)[:3]
        return (
            f"{'* ' * self.tiny + self.name:<51} {self.seconds * 1e3:>9.4g}{self.floor * 1e3:>9.3g}"
            f"{self.ratio:>7.2f}{'!' if missed else ' '}{self.memory}  "
            + ", ".join(f"{name} {self.peers[name] * 1e3:.4g}" for name in ranked)
        )


@cache
def installed(name: str) -> Any:
    """The module, or None if this peer is absent."""
    try:
        return None if name in ABSENT_PEERS else importlib.import_module(name)
    except ImportError:
        return None


class CpuClock:
    """The median time of a call."""

    ROUNDS = 3  # a shared host changes its speed from one timing to the next

    def __init__(self, budget: float) -> None:
        self.budget = budget

    def time(self, call: Call) -> float:
        time.sleep(0.01)  # the last contestant's threads spin for a while before they sleep
        first = self._batch(call, 1)
        batch = max(1, int(2e-4 / self._batch(call, 1))) if first < 0.05 else 1
        times = [first] if first > 4 * self.budget else []
        deadline = time.perf_counter() + self.budget
        while not times or (first <= 4 * self.budget and (len(times) < 3 or time.perf_counter() < deadline)):
            times.append(self._batch(call, batch))
        return statistics.median(times)

    def time_in_turns(self, ours: Call, peers: dict[str, Call]) -> tuple[float, dict[str, float]]:
        """Later rounds leave out long calls, and peers that are far from being the fastest."""
        own, others = [self.time(ours)], {name: [self.time(peer)] for name, peer in peers.items()}
        near = 2 * min((times[0] for times in others.values()), default=0)
        turns = [(ours, own), *((peers[name], times) for name, times in others.items() if times[0] < near)]
        for call, times in turns * (self.ROUNDS - 1):
            if times[0] < self.budget:
                times.append(self.time(call))
        return statistics.median(own), {name: statistics.median(times) for name, times in others.items()}

    def _batch(self, call: Call, calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return (time.perf_counter() - start) / calls

    def floor(self, contest: Contest) -> float:
        """One read of the input at the rate that all cores reach on 400 MB."""
        return contest.input_bytes / _read_bandwidth()

    def peak_bytes(self, call: Call) -> int:
        """Growth of the resident size, results included. Unlike tracemalloc, it sees every library. Linux only."""
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before = _peak_resident_bytes()
        call()
        return _peak_resident_bytes() - before


def _peak_resident_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def _rate_of_all_cores(work: Callable[[Any], Any], make: Callable[[], Any]) -> float:
    """Bytes a second, where each thread works on a share of the array."""
    from concurrent.futures import ThreadPoolExecutor

    from fastsel.cpu._machine import default_threads

    with ThreadPoolExecutor(default_threads()) as pool:
        seconds = CpuClock(0.3).time(lambda: list(pool.map(work, np.array_split(make(), default_threads()))))
    return _PROBE_BYTES / seconds


@cache
def _read_bandwidth() -> float:
    data = np.ones(_PROBE_BYTES, np.uint8)
    return _rate_of_all_cores(np.max, lambda: data)


@cache
def fill_bandwidth() -> float:
    """Of a fresh array, whose pages the system must first clear."""
    return _rate_of_all_cores(lambda share: share.fill(1), lambda: np.empty(_PROBE_BYTES // 8, np.int64))


class GpuClock(CpuClock):
    """The wall time of a queue of calls and one synchronisation, per call."""

    BANDWIDTH = 3e12  # an H100's

    def time(self, call: Call) -> float:
        self._batch(call, 2)
        calls = int(min(200, max(2, self.budget / 3 / self._batch(call, 2))))
        return statistics.median(self._batch(call, calls) for _ in range(3))

    def _batch(self, call: Call, calls: int) -> float:
        synchronize = installed("torch").cuda.synchronize
        synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        synchronize()
        return (time.perf_counter() - start) / calls

    def floor(self, contest: Contest) -> float:
        return contest.input_bytes / self.BANDWIDTH

    def peak_bytes(self, call: Call) -> int:
        cuda = installed("torch").cuda
        cuda.reset_peak_memory_stats()
        before = cuda.memory_allocated()
        call()
        return cuda.max_memory_allocated() - before


def run(cases: Iterable[Case], clock: CpuClock, with_peers: bool = True, with_memory: bool = False) -> list[Result]:
    """Checks and times each case, and prints a line for it. `!` marks a missed target."""
    memory = "  peak MB   peer's" * with_memory
    print(f"{'case':<52}{'ms':>9}{'floor':>9}{'ratio':>7} {memory}  fastest peers, ms", flush=True)
    results = []
    for case in cases:
        contest = case.prepare()
        if with_peers:
            contest.check(contest.ours())
        seconds, peers = clock.time_in_turns(contest.ours, contest.peers if with_peers else {})
        result = Result(case.name, seconds, clock.floor(contest), case.tiny, peers or {"-": 0})
        if with_memory:
            peaks = [
                f"{clock.peak_bytes(call) / 1e6:.1f}" if call else "" for call in (contest.ours, contest.memory_peer)
            ]
            result.memory = "{:>9}{:>9}".format(*peaks)
        print(result.line(), flush=True)
        results.append(result)
    ratios = [result.ratio for result in results if not result.tiny]
    if ratios and with_peers:
        print(f"geometric mean of {len(ratios)} ratios: {statistics.geometric_mean(ratios):.2f}\n", flush=True)
    return results
