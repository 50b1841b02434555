"""Times fastsel beside every installed peer, checks its results, and prints ratios and the memory floor."""

import argparse
import importlib
import re

import numpy as np

import fastsel

from .harness import CpuClock, GpuClock, run

FAMILIES = ["top_k", "unique", "sparse"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("families", nargs="*", help=f"any of {', '.join(FAMILIES)}; all by default")
    parser.add_argument("--gpu", action="store_true", help="time input that is on the GPU")
    parser.add_argument(
        "--suite", default="targets", help="targets (the default), others, or one that docs/benchmarks.md names"
    )
    parser.add_argument("--match", default="", help="run only cases whose name this pattern finds")
    parser.add_argument("--budget", type=float, default=0.3, help="seconds for each timing")
    parser.add_argument("--memory", action="store_true", help="also report peak memory, by resident size on the CPU")
    parser.add_argument("--alone", action="store_true", help="skip the peers and the checks")
    arguments = parser.parse_args()

    clock = (GpuClock if arguments.gpu else CpuClock)(arguments.budget)
    for family in arguments.families or FAMILIES:
        module = importlib.import_module(f"bench.{family}_{'gpu' if arguments.gpu else 'cpu'}")
        where = "GPU" if arguments.gpu else fastsel.cpu.instruction_set
        print(f"{family}, {arguments.suite}, {where}, NumPy {np.__version__}")
        cases = [case for case in module.SUITES.get(arguments.suite, []) if re.search(arguments.match, case.name)]
        run(cases, clock, with_peers=not arguments.alone, with_memory=arguments.memory)


main()
