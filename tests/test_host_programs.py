"""fastsel inside other people's programs: forks, threads, limits, leaks and racing writers."""

import contextlib
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference
import threadpoolctl
from processes import run_python
from samples import sample

import fastsel
from fastsel.cpu import _machine
from fastsel.cpu._quota import cores_in_quota

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and Linux's memory limits")
WORK = """
import numpy as np, fastsel
a = np.arange(2_000_000) % 1001
def work(_=None):
    return int(fastsel.top_k(a, 3, threads=2).indices[2]), fastsel.unique(a, threads=2).size
"""


def printed(code, **environment):
    finished = run_python(code, **environment)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.strip()


@linux_only
def test_forked_children_after_threads():
    code = """
import multiprocessing, torch
work()
with multiprocessing.get_context("fork").Pool(2) as pool:
    results = pool.map(work, range(3))
results += torch.utils.data.DataLoader(range(2), num_workers=2, collate_fn=work, multiprocessing_context="fork")
print({*map(tuple, results), work()})
"""
    assert printed(WORK + code) == "{(3002, 1001)}"


@linux_only
def test_waking_threads_keep_their_affinity():
    """They leave each other's cores by changing it for a moment. More threads than cores must get by too."""
    code = """
import os, time
for threads in [2] * 20 + [os.cpu_count() + 3] * 5:
    time.sleep(0.02)
    assert fastsel.unique(a, threads=threads).size == 1001
print({os.sched_getaffinity(int(task)) == os.sched_getaffinity(0) for task in os.listdir("/proc/self/task")})
"""
    assert printed(WORK + code) == "{True}"


@pytest.mark.parametrize("order", ["fastsel, torch, sklearn.cluster", "sklearn.cluster, torch, fastsel"])
def test_import_order(order):
    code = """
work()
sklearn.cluster.KMeans(2, n_init=1).fit(torch.rand(5000, 50).square().numpy())
print(work())
"""
    assert printed(f"import {order}" + WORK + code) == "(3002, 1001)"


def test_many_python_threads(backend):
    def work(seed):
        a = sample("random" if seed % 2 else "walk", "f4", 300_000, seed)
        reference.assert_same_bits(backend.unique(a, True)[1], reference.unique(a)[1])
        reference.assert_same_bits(backend.top_k(a, 50).indices, reference.top_k(a, 50)[1])

    with ThreadPoolExecutor(8) as pool:
        assert len(list(pool.map(work, range(12)))) == 12


@pytest.mark.skipif(not _machine.has_openmp(), reason="built without OpenMP")
def test_openmp_settings_limit_the_threads():
    with threadpoolctl.threadpool_limits(1, "openmp"):
        assert _machine.default_threads() == 1
    assert "threads: 3" in printed("import fastsel; fastsel.show_config()", OMP_NUM_THREADS="3")


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, None), ({"cpu.max": "max 100000\n"}, None), ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)  # fmt: skip
def test_container_quota(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cores_in_quota(tmp_path) == cores


@linux_only
@pytest.mark.unsanitized
def test_a_memory_cap_raises_and_recovers():
    code = """
import resource
big = np.random.default_rng(0).random(3_000_000)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (6 << 20), resource.RLIM_INFINITY))  # too little even for a thread
for call in ('top_k(big, big.size)', 'unique(big, True, True)', 'coalesce([a], a, 1001)'):
    try:
        eval('fastsel.' + call)
    except MemoryError:
        print(work())
"""
    assert printed(WORK + code).split("\n") == ["(3002, 1001)"] * 3


def mixed_calls(functions, convert=np.asarray):
    a, points = convert(sample("few", "f4", (20, 30))), convert(np.arange(60).reshape(2, 30) % 7)
    return [
        lambda: functions.top_k(a, 3), lambda: functions.top_k(a, 3, axis=0, where=a > 0),
        lambda: functions.unique(a, True, True, True), lambda: functions.unique(a, axis=0, sorted=False),
        lambda: functions.coalesce(points, a[0], (7, 7)), lambda: functions.segment_top_k(a[0], [0, 9, 30], 2),
        lambda: functions.top_k(a, 99), lambda: functions.flatten_indices(points, (7, 6)),
        lambda: functions.segment_top_k(a[0], [5, 1], 2), lambda: functions.unique_consecutive(a, axis=1),
    ]  # fmt: skip


def repeat(calls, times):
    for call in calls * (times // len(calls)):
        with contextlib.suppress(ValueError):
            call()
    gc.collect()


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * 4096


@linux_only
@pytest.mark.unsanitized
def test_calls_leak_no_host_memory():
    repeat(mixed_calls(fastsel), 100_000)  # the interpreter's own tables grow at first
    before, blocks = resident_bytes(), sys.getallocatedblocks()
    repeat(mixed_calls(fastsel), 100_000)
    assert sys.getallocatedblocks() - blocks < 1000
    assert resident_bytes() - before < 400_000


@pytest.mark.huge
def test_calls_leak_no_device_memory(real_gpu):
    """The GPU must be otherwise idle."""
    import torch
    from conftest import Backend

    calls = mixed_calls(fastsel, lambda a: torch.tensor(a, device="cuda")) * 3 + mixed_calls(Backend("cuda"))
    repeat(calls, 2000)
    before = torch.cuda.mem_get_info()[0], torch.cuda.memory_allocated(), resident_bytes()
    repeat(calls, 100_000)
    assert (torch.cuda.mem_get_info()[0], torch.cuda.memory_allocated()) == before[:2]
    assert resident_bytes() - before[2] < 2_000_000


@contextlib.contextmanager
def overwriting(states):
    """Gives an array that another thread keeps setting to each state in turn."""
    a, done = states[0].copy(), threading.Event()

    def write():
        while not done.is_set():
            for state in states:
                a[:] = state

    with ThreadPoolExecutor(1) as pool:
        pool.submit(write)
        try:
            yield a
        finally:
            done.set()


def test_long_tail_that_is_being_overwritten(backend):
    """Its bins are logarithmic, and the other state lies far below them."""
    tail = np.random.default_rng(0).zipf(1.05, 60_000)
    with overwriting([tail, tail, tail, ~tail << 40]) as a:
        for _ in range(150):
            assert backend.unique(a, True, threads=2)[1].max() < a.size


def test_input_that_is_being_written_to(backend):
    """Results are meaningless, but positions stay in range. The sanitizers check the memory accesses."""
    size = 200_000
    states = [sample(name, "i8", size) for name in ("random", "constant", "sorted")] + [np.arange(size) % 50]
    with overwriting(states) as a:
        for _ in range(15):
            for k in (1, 50, 20_000, size):
                assert backend.top_k(a, k, threads=2).indices.max() < size
            assert backend.unique(a, True, True, True, threads=2)[1].max() < size
            assert len(backend.unique(a.view("f8"), False, True, equal_nan=False, sorted=False)[1]) == size
            assert len(backend.unique(a.reshape(-1, 2), False, True, axis=0)[1]) == size // 2
            with contextlib.suppress(ValueError):
                assert backend.coalesce([a], a, 50).indices.shape[0] == 1
