"""Where a call runs, and how its arguments get there and its results come back."""

import re
import sys
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, Protocol

import numpy as np

from ._host import NUMPY, TORCH_HOST
from ._keys import Element


class Site(Protocol):
    """An argument goes through `view` and `place` to a back end; a result returns through `fetch` and `give`."""

    on_host: bool

    @property
    def backend(self) -> Any:
        """The kernels. cpu/_baseline.pyi lists them."""

    def view(self, x: Any, name: str) -> Any:
        """`x` as a NumPy or device array, without a copy if it has a buffer."""

    def view_target(self, x: Any, name: str) -> Any:
        """The same for an array that will be written to."""

    def element(self, array: Any, name: str) -> Element | None:
        """None for a dtype that only NumPy can sort, which the GPU refuses."""

    def place(self, array: Any) -> Any:
        """A view, or a copy of it, that the back end can read."""

    def is_placed(self, array: Any) -> bool: ...

    def fetch(self, arrays: Sequence[Any]) -> Sequence[Any]:
        """Results, moved to where the caller's arrays are. None stays None."""

    def give(self, array: Any) -> Any:
        """A fetched result in the caller's kind."""

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Any: ...
    def scratch(self, shape: tuple[int, ...], dtype: Any) -> Any: ...
    def copy_into(self, target: Any, source: Any) -> Any: ...
    def download(self, array: Any) -> Any: ...
    def overlap(self, first: Any, second: Any) -> bool: ...
    def is_contiguous(self, array: Any) -> bool: ...
    def contiguous(self, array: Any) -> Any: ...
    def flatten(self, array: Any) -> Any: ...
    def restride(self, array: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any: ...
    def close(self) -> None: ...


_DLPACK_CUDA_DEVICES = (2, 13)  # device memory, and managed memory


def is_tensor(x: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.Tensor)


def needs_gradient(x: Any) -> bool:
    return is_tensor(x) and x.requires_grad and sys.modules["torch"].is_grad_enabled()


def refuse_gradient(x: Any, name: str) -> None:
    if needs_gradient(x):
        raise ValueError(f"{name} requires a gradient, which this function cannot give; pass its `.detach()`")


def is_on_device(x: Any) -> bool:
    if isinstance(x, np.ndarray):
        return False
    if is_tensor(x):
        return bool(x.is_cuda)
    if hasattr(type(x), "__dlpack_device__"):
        return x.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES
    return hasattr(x, "__cuda_array_interface__")


@lru_cache(64)
def _parse_device(device: str) -> tuple[bool, int | None]:
    """Whether `device` names a GPU, and which one if it says."""
    match = re.fullmatch(r"cpu|cuda(?::(\d+))?", device)
    if match is None:
        raise ValueError(f"device must be None, 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    return match[0] != "cpu", None if match[1] is None else int(match[1])


def open_site(x: Any, device: object, threads: int) -> Site:
    """The site for a call whose first array is `x`. The caller must close it."""
    if type(x) is np.ndarray and device is None:
        return NUMPY
    wants_gpu, ordinal = (None, None) if device is None else _parse_device(str(device))
    if is_on_device(x):
        if wants_gpu is False:
            raise ValueError("device='cpu' was given an array on the GPU; copy it to the host first")
        return device_module().open_device_site(x, ordinal, threads)  # type: ignore[no-any-return]
    host = TORCH_HOST if is_tensor(x) else NUMPY
    return device_module().UploadSite(host, ordinal, threads) if wants_gpu else host


@cache
def device_module() -> Any:
    """Imported on first use, and PyCUDA with it."""
    from . import _device

    return _device
