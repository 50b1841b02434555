"""Builds the Cython kernels once for each instruction set that the target can have."""

import os
import sys
import sysconfig
from glob import glob

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

ISA_FLAGS: dict[str, list[str]] = {"baseline": []}
if sysconfig.get_platform().endswith(("x86_64", "amd64")):
    ISA_FLAGS["baseline"] = ["-msse4.2", "-mpopcnt"]  # NumPy needs these too
    ISA_FLAGS["avx2"] = [*ISA_FLAGS["baseline"], "-mavx2", "-mbmi", "-mbmi2", "-mlzcnt"]
    ISA_FLAGS["avx512"] = [*ISA_FLAGS["avx2"], "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]

# On macOS a second libomp in the process crashes PyTorch, so threads are opt-in there.
USE_OPENMP = os.environ.get("FASTSEL_OPENMP", "0" if sys.platform == "darwin" else "1") == "1"
OPENMP_FLAGS = ["-fopenmp"] if USE_OPENMP else []

# The sources use GCC's vector extensions, so Windows builds with MinGW, which cannot align vectors on the stack.
WINDOWS = sys.platform == "win32"
PLATFORM_FLAGS = ["-DMS_WIN64", "-Wa,-muse-unaligned-vector-move"] * WINDOWS


def extension(name: str, flags: list[str]) -> Extension:
    return Extension(
        name,
        [name.replace(".", "/") + ".pyx"],
        include_dirs=[numpy.get_include(), "fastsel/cpu"],
        depends=glob("fastsel/cpu/*.h"),
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
        ],
        extra_compile_args=[
            "-O3",
            "-g0",
            "-fno-strict-aliasing",
            "-fwrapv",
            "-Wno-unused",
            *flags,
            *OPENMP_FLAGS,
            *PLATFORM_FLAGS,
        ],
        extra_link_args=OPENMP_FLAGS + ["-static"] * WINDOWS,
    )


setup(
    ext_modules=cythonize(
        [
            *(extension(f"fastsel.cpu._{isa}", flags) for isa, flags in ISA_FLAGS.items()),
            extension("fastsel.cpu._machine", []),
            extension("fastsel.cython_api", []),
            # These spend their time in calls, and would only take longer to build at -O3.
            *(extension(f"fastsel.{name}", ["-O2"]) for name in ("_plain", "_strings", "_device", "gpu._kernels")),
        ],
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "initializedcheck": False,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count(), "compiler": "mingw32" if WINDOWS else None}},
)
