"""top_k on the CPU, beside NumPy, PyTorch, JAX and faiss."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastsel

from .data import Shape, draw
from .harness import Call, Case, Contest, installed


def _gathered(a: NDArray[Any], indices: NDArray[np.intp], axis: int) -> tuple[Any, Any]:
    return np.take_along_axis(a, indices, axis), indices


def worst_value(dtype: Any, largest: bool) -> Any:
    """What a peer without `where` puts in the masked positions."""
    least, greatest = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return least if largest else greatest


def peers(
    a: NDArray[Any], k: int, axis: int, largest: bool = True, ordered: bool = True, where: Any = None
) -> dict[str, Call]:
    """Each returns values and indices. Input conversions that need no copy are not timed."""
    worst, mode = worst_value(a.dtype, largest), "largest" if largest else "smallest"
    filled = (lambda: a) if where is None else lambda: np.where(where, a, worst)
    calls: dict[str, Call] = {"NumPy": lambda: np.top_k(filled(), k, axis=axis, mode=mode, sorted=ordered)}
    if k == 1 and not np.isnan(a).any():  # it would stop at the first NaN
        calls["argmax"] = lambda: _gathered(
            a, (np.argmax if largest else np.argmin)(filled(), axis, keepdims=True), axis
        )
    if 2 * k > a.shape[axis]:
        calls["argsort"] = lambda: _gathered(a, np.argsort(filled(), axis), axis)
    if (torch := installed("torch")) and (a.dtype.kind != "u" or a.itemsize == 1) and min(a.strides) > 0:
        tensor, mask = torch.from_numpy(a), None if where is None else torch.from_numpy(where)
        calls["PyTorch"] = lambda: torch.topk(
            tensor if mask is None else tensor.where(mask, worst), k, axis, largest, ordered
        )
    # JAX sorts whole rows of other dtypes, which takes too long to be worth timing.
    if (jax := installed("jax")) and a.dtype == np.float32 and largest and where is None:
        on_cpu = jax.device_put(a, jax.devices("cpu")[0])
        compiled = jax.jit(lambda x: jax.lax.top_k(x, k, axis=axis))
        calls["JAX"] = lambda: jax.block_until_ready(compiled(on_cpu))
    if (faiss := installed("faiss")) and a.dtype == np.float32:
        select = faiss.kmax if largest else faiss.kmin
        calls["faiss"] = lambda: select(np.moveaxis(filled(), axis, -1).reshape(-1, a.shape[axis]), k)
    return calls


def check(
    a: NDArray[Any], k: int, axis: int, result: Any, largest: bool = True, ordered: bool = True, where: Any = None
) -> None:
    """Compares up to 16 rows with a stable sort."""
    arrays = [
        np.moveaxis(x, axis, -1) for x in (a, np.broadcast_to(True if where is None else where, a.shape), *result)
    ]
    for number in np.unique(np.linspace(0, a.size // a.shape[axis] - 1, 16).astype(int)):
        row, mask, values, indices = (x[np.unravel_index(number, x.shape[:-1])] for x in arrays)
        keys = row.astype(np.float32) if row.dtype == np.float16 else row
        keys = keys if not largest else -keys if row.dtype.kind == "f" else ~keys
        found = min(k, np.count_nonzero(mask))
        contenders = np.flatnonzero(mask & ~(keys > np.partition(keys[mask], found - 1)[found - 1]) if found else [])
        expected = contenders[np.argsort(keys[contenders], kind="stable")[:k]]
        np.testing.assert_array_equal(*(x if ordered else np.sort(x) for x in (indices[:found], expected)))
        np.testing.assert_array_equal(values[:found], row[indices[:found]])
        assert (indices[found:] == -1).all()


def contest(a: NDArray[Any], k: int, axis: int) -> Contest:
    return Contest(lambda: fastsel.top_k(a, k, axis=axis), peers(a, k, axis), lambda r: check(a, k, axis, r), a.nbytes)


def describe(shape: Shape, k: int, dtype: str, distribution: str, axis: int) -> str:
    size = "x".join(map(str, np.atleast_1d(shape)))
    return f"{distribution} {dtype} {size}, k={k}" + (f", axis {axis}" if axis != -1 else "")


def case(
    shape: Shape, k: int, dtype: str = "float32", distribution: str = "normal", axis: int = -1, tiny: bool = False
) -> Case:
    name = describe(shape, k, dtype, distribution, axis)
    return Case(name, lambda: contest(draw(distribution, shape, np.dtype(dtype)), k, axis), tiny)


SUITES = {
    "targets": [
        case(100, 5, tiny=True),
        case(50257, 50),
        case((64, 128256), 50),
        case((65536, 256), 8),
        case((1024, 16384), 100),
        case((128, 65536), 2048),
        case(50_000_000, 1000),
        case(10_000_000, 1_000_000),
        case((1024, 4096), 4096),
        case((4096, 4096), 1),
        case((16384, 1024), 10, axis=0),
        case((256, 50000), 100, "float64"),
        case((256, 50000), 100, "float16"),
        case(10_000_000, 100, distribution="sorted"),
        case((256, 50000), 100, "int32", "few"),
    ],
    "others": [
        case(3000, 30, "float64", tiny=True),
        case((1_000_000, 8), 2),
        case((500_000, 21), 1),
        case((200_000, 60), 6),
        case((100_000, 100), 50, "float64"),
        case((20_000, 1000), 5, distribution="softmax"),
        case((8000, 1000), 200),
        case((300, 32000), 40, distribution="half -inf"),
        case((300, 32000), 400, distribution="mostly zero"),
        case((300, 32000), 20, "float64", "many NaNs"),
        case((100, 100_000), 1000, distribution="walk"),
        case((100, 100_000), 1000, distribution="sorted"),
        case((3, 3_000_000), 20_000, "int64"),
        case(3_000_000, 3_000_000, "float64"),
        case(5_000_000, 500_000, "int32", "zipf"),
        case((2000, 10_000), 10, "uint8"),
        case((2000, 5000), 64, "int16"),
        case((5000, 2000), 100, axis=0),
        case((3_000_000, 3), 10, "float64", axis=0),
        case((8, 21, 256, 256), 3, axis=1),
        case((4096, 2048), 1, "float16", axis=0),
    ],
}
