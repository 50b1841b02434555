"""The CPU back end: picks the kernels for this processor."""

import importlib
import os
from typing import Any

from . import _machine

INSTRUCTION_SETS = _machine.instruction_sets()


def load_kernels(name: str) -> Any:
    if name not in INSTRUCTION_SETS:
        raise ImportError(f"FASTSEL_ISA is {name!r}, but this processor runs {', '.join(INSTRUCTION_SETS)}")
    return importlib.import_module(f"._{name}", __name__)


instruction_set = os.environ.get("FASTSEL_ISA") or INSTRUCTION_SETS[0]
kernels = load_kernels(instruction_set)
