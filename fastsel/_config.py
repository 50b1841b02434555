"""What fastsel will use on this machine."""

import numpy as np

from . import cpu
from .cpu import _machine


def show_config() -> None:
    """Print the version, the instruction set, the number of threads and the state of the GPU back end.

    Examples
    --------
    >>> import fastsel
    >>> fastsel.show_config()  # doctest: +ELLIPSIS
    fastsel ...
    """
    from . import __version__

    print(f"fastsel {__version__}, NumPy {np.__version__}")
    print(f"instruction set: {cpu.instruction_set} (this processor runs {', '.join(cpu.INSTRUCTION_SETS)})")
    print(f"threads: {_machine.default_threads()}" + ("" if _machine.has_openmp() else " (built without OpenMP)"))
    print(f"GPU: {_gpu_status()}")


def _gpu_status() -> str:
    import shutil  # it would be a third of the time that importing fastsel takes

    try:
        from .gpu import _kernels, driver, modules

        device = driver.get_device(_kernels.current_ordinal())
    except (ImportError, RuntimeError, ValueError) as error:
        return f"unavailable: {error}"
    compiler = shutil.which("nvcc") or "not on PATH"
    return f"{device.name} ({device.architecture}); nvcc: {compiler}; kernel cache: {modules.cache_directory()}"
