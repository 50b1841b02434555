"""Calls that run on the CPU: NumPy arrays, PyTorch tensors and anything array-like."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import cpu
from ._keys import BFLOAT16, ELEMENTS, Element

# Containers that np.asarray would misread, with what to do instead.
_REFUSED = (
    ("numpy.ma", "MaskedArray", "a masked array; pass its `.data`, with `where=~mask` for top_k, or its "
     "`.compressed()`"),
    ("scipy.sparse", "sparray", "a SciPy sparse array; pass its `.toarray()` or its `.data`"),
    ("scipy.sparse", "spmatrix", "a SciPy sparse matrix; pass its `.toarray()` or its `.data`"),
    ("dask.array", "Array", "a Dask array, which is not supported here; pass its `.compute()` to load it whole"),
)  # fmt: skip
_OVERLAP_EFFORT: Any = 10_000  # steps of NumPy's exact test, after which arrays count as overlapping


def check_dense_tensor(tensor: Any, name: str) -> None:
    if tensor.layout is not sys.modules["torch"].strided or tensor.is_nested:
        raise TypeError(f"{name} must be a dense tensor, not one with layout {tensor.layout}")
    try:
        has_memory = tensor.data_ptr() or not tensor.numel()
    except RuntimeError:
        has_memory = False
    if not has_memory:  # `numpy` would return garbage for some of these
        raise TypeError(f"{name} has no memory to read; call fastsel outside torch.func transforms")


def _tensor_as_array(tensor: Any, name: str) -> NDArray[Any]:
    torch = sys.modules["torch"]
    if not tensor.is_cpu:
        raise TypeError(f"{name} is on device {tensor.device}, but this call reads host memory")
    check_dense_tensor(tensor, name)
    try:
        if tensor.dtype is torch.bfloat16:
            return tensor.view(torch.int16).numpy(force=True).view(BFLOAT16)  # type: ignore[no-any-return]
        return tensor.numpy(force=True)  # type: ignore[no-any-return]
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"{name} is a tensor of {tensor.dtype} that cannot be read: {error}") from None


class HostSite:
    """Runs on the CPU and returns NumPy arrays."""

    __slots__ = ("backend",)
    on_host = True
    empty: Any = staticmethod(cpu.kernels.empty)
    scratch = empty
    restride: Any = staticmethod(cpu.kernels.restride)

    def __init__(self) -> None:
        self.backend = cpu.kernels

    def view(self, x: Any, name: str) -> NDArray[Any]:
        if type(x) is np.ndarray:
            return x
        torch = sys.modules.get("torch")
        if torch is not None and isinstance(x, torch.Tensor):
            return _tensor_as_array(x, name)
        for module, kind, advice in _REFUSED:
            if isinstance(x, getattr(sys.modules.get(module), kind, ())):
                raise TypeError(f"{name} is {advice}")
        return np.asarray(x)

    def view_target(self, x: Any, name: str) -> NDArray[Any]:
        if not isinstance(x, (np.ndarray, getattr(sys.modules.get("torch"), "Tensor", np.ndarray))):
            raise TypeError(f"{name} must be an array on the host, not {type(x).__name__}")
        array = self.view(x, name)
        if not array.flags.writeable:
            raise ValueError(f"{name} is read-only")
        return array

    def overlap(self, first: NDArray[Any], second: NDArray[Any]) -> bool:
        return np.may_share_memory(first, second, max_work=_OVERLAP_EFFORT)

    def element(self, array: NDArray[Any], name: str) -> Element | None:
        return ELEMENTS[array.dtype]

    def place(self, array: NDArray[Any]) -> NDArray[Any]:
        if (array.dtype.isnative and array.flags.aligned) or ELEMENTS[array.dtype] is None:
            return array
        return array.astype(array.dtype.newbyteorder("="))

    def is_placed(self, array: NDArray[Any]) -> bool:
        return array.dtype.isnative and array.flags.aligned

    def fetch(self, arrays: Any) -> Any:
        return arrays

    download = fetch

    def give(self, array: NDArray[Any]) -> Any:
        return array

    def copy_into(self, target: NDArray[Any], source: NDArray[Any]) -> NDArray[Any]:
        target[...] = source
        return target

    def is_contiguous(self, array: NDArray[Any]) -> bool:
        return array.flags.c_contiguous

    def flatten(self, array: NDArray[Any]) -> NDArray[Any]:
        return array if array.ndim == 1 else array.reshape(-1)

    def contiguous(self, array: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(array, order="C")

    def close(self) -> None:
        pass


class TorchHostSite(HostSite):
    __slots__ = ()

    def give(self, array: NDArray[Any]) -> Any:
        torch = sys.modules["torch"]
        if array.dtype.kind == "V":
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)


NUMPY = HostSite()
TORCH_HOST = TorchHostSite()
