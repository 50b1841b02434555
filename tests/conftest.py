"""Runs each test that takes `backend` on every instruction set of this machine, and on the GPU."""

import functools
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import fastsel
from fastsel import _host, cpu

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None,
    suppress_health_check=list(HealthCheck),
)  # fmt: skip
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--huge", action="store_true", help="also run the tests that need several GB or minutes")
    parser.addoption("--emulate-gpu", action="store_true", help="run the CUDA kernels on the CPU, slowly")
    parser.addoption("--require-gpu", action="store_true", help="fail, not skip, without a GPU")


def pytest_configure(config):
    if config.getoption("--emulate-gpu"):
        import emulator

        emulator.install()


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "huge" in item.keywords and not config.getoption("--huge"):
            item.add_marker(pytest.mark.skip(reason="needs several GB or minutes; run with --huge"))


@functools.cache
def why_no_gpu():
    try:
        fastsel.top_k(np.zeros(1), 0, device="cuda")
    except (ImportError, RuntimeError) as error:
        return str(error)
    return None


@pytest.fixture
def gpu(request):
    if why_no_gpu():
        (pytest.fail if request.config.getoption("--require-gpu") else pytest.skip)(why_no_gpu())


@pytest.fixture
def real_gpu(request, gpu):
    if request.config.getoption("--emulate-gpu"):
        pytest.skip("the emulator cannot run other libraries' arrays")


@dataclass
class Backend:
    """fastsel's functions, bound to one back end."""

    device: str | None

    def __getattr__(self, name):
        return functools.partial(getattr(fastsel, name), device=self.device)


@pytest.fixture(params=[*cpu.INSTRUCTION_SETS, "cuda"])
def backend(request, monkeypatch):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
        # These let tests of modest size reach every regime, and go round the slots of a transfer.
        sizes = {"FEWEST_LOOKED_BYTES": 1 << 18, "FEWEST_CHECKED": 1 << 16, "PIECE_BYTES": 1 << 15}
        sizes |= {"COMPARED_ROWS_PER_KEY": 700, "FEWEST_WIDE_STARTS": 1 << 16, "FEWEST_WITHOUT_STARTS": 1 << 13}
        for name, size in sizes.items():
            monkeypatch.setattr(f"fastsel.gpu._kernels.{name}", size)
        return Backend("cuda")
    for site in (_host.NUMPY, _host.TORCH_HOST):
        monkeypatch.setattr(site, "backend", cpu.load_kernels(request.param))
    return Backend(None)
