"""unique on the CPU, beside NumPy, PyTorch, pandas, Polars and fastremap."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastsel

from .data import draw, keys
from .harness import Call, Case, Contest, installed


def _sort_and_mask(a: NDArray[Any], counts: bool) -> Any:
    return _mask(np.sort(a, axis=None), counts)


def _mask(a: NDArray[Any], counts: bool) -> Any:
    begins = np.empty(a.size, bool)
    begins[:1] = True
    np.not_equal(a[1:], a[:-1], out=begins[1:])
    return (a[begins], np.diff(np.flatnonzero(begins), append=a.size)) if counts else a[begins]


def _ravel_rows(a: NDArray[Any], flags: tuple[bool, ...]) -> Any:
    least = a.min()
    shape = (int(a.max()) - int(least) + 1,) * a.shape[1]
    found = np.unique(np.ravel_multi_index((a - least).T, shape), *flags)
    return np.stack(np.unravel_index(found[0] if any(flags) else found, shape), 1) + least, found


def _as_met(a: NDArray[Any], flags: tuple[bool, ...], axis: int | None) -> list[Any]:
    values, index, *others = np.unique(a, True, *flags[1:], axis=axis)
    order = np.argsort(index)
    if flags[1]:
        others[0] = np.argsort(order)[others[0]]
    if flags[2]:
        others[-1] = others[-1][order]
    return [values[order], *[index[order]] * flags[0], *others]


def peers(a: NDArray[Any], flags: tuple[bool, ...], axis: int | None = None, ordered: bool = True) -> dict[str, Call]:
    index, inverse, counts = flags
    pandas, polars, torch, fastremap = map(installed, ("pandas", "polars", "torch", "fastremap"))
    calls: dict[str, Call] = {"NumPy": lambda: np.unique(a, *flags, axis=axis)}
    if axis is not None:
        span = int(a.max()) - int(a.min()) if a.dtype.kind == "i" else None
        if span is not None and span <= np.iinfo(a.dtype).max and (span + 1) ** a.shape[1] < 2**62:
            calls["ravel"] = lambda: _ravel_rows(a, flags)
        if polars and not any(flags):
            frame = polars.from_numpy(a)
            calls["Polars"] = lambda: frame.unique().sort(frame.columns)
        return calls
    flat = a.reshape(-1)
    if not ordered:
        if pandas and not index and not counts and a.dtype != np.float16:
            return {"pandas": lambda: pandas.factorize(flat) if inverse else pandas.unique(flat)}
        return {"NumPy": lambda: _as_met(a, flags, axis)}
    if not index and not inverse:
        calls["sort and mask"] = lambda: _sort_and_mask(a, counts)
        if not counts and a.size > 100_000:
            del calls["NumPy"]  # its hash table takes seconds on many values, and never wins at this size
    if torch and not index and (a.dtype.kind in "bif" or a.dtype == np.uint8) and min(a.strides) > 0:
        tensor = torch.from_numpy(a)
        calls["PyTorch"] = lambda: torch.unique(tensor, return_inverse=inverse, return_counts=counts)
    if pandas and not index and not counts and a.dtype != np.float16 and a.dtype.kind != "V":
        calls["pandas"] = lambda: pandas.factorize(flat, sort=True) if inverse else np.sort(pandas.unique(flat))
    if polars and not index and not inverse and a.dtype != np.float16 and a.dtype.kind not in "cV":
        series = polars.Series("key", flat)
        calls["Polars"] = lambda: series.value_counts().sort("key") if counts else series.unique().sort()
    # fastremap 1.21 crashes on narrow signed integers whose range does not fit their type.
    if fastremap and (a.dtype.kind == "u" or (a.dtype.kind == "i" and (a.itemsize > 2 or a.min() >= 0))):
        calls["fastremap"] = lambda: fastremap.unique(a, *flags)
    return calls


def check(a: NDArray[Any], result: Any, flags: tuple[bool, ...], axis: int | None = None, ordered: bool = True) -> None:
    a = a.astype(np.float32) if a.dtype == np.float16 else a  # NumPy's sort can misorder float16
    # With counts, NumPy sorts; without, its hash table takes seconds on many values.
    expected = np.unique(a, *flags[:2], True, axis=axis)[: 1 + sum(flags)] if ordered else _as_met(a, flags, axis)
    for ours, theirs in zip(result if any(flags) else [result], expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def parse_flags(wanted: str) -> tuple[bool, ...]:
    return tuple(name in wanted for name in ("index", "inverse", "counts"))


def contest(a: NDArray[Any], wanted: str, axis: int | None = None, ordered: bool = True) -> Contest:
    flags = parse_flags(wanted)
    return Contest(
        lambda: fastsel.unique(a, *flags, axis, sorted=ordered),
        peers(a, flags, axis, ordered),
        lambda result: check(a, result, flags, axis, ordered),
        a.nbytes,
        memory_peer=lambda: np.unique(a, *flags, axis=axis),
    )


def case(name: str, make: Callable[[], NDArray[Any]], wanted: str = "", tiny: bool = False, **options: Any) -> Case:
    return Case(", ".join(filter(None, [name, wanted])), lambda: contest(make(), wanted, **options), tiny)


def consecutive_contest(a: NDArray[Any]) -> Contest:
    """With counts, of a vector without NaNs."""
    calls: dict[str, Call] = {"NumPy": lambda: _mask(a, True)}
    if torch := installed("torch"):
        tensor = torch.from_numpy(a)
        calls["PyTorch"] = lambda: torch.unique_consecutive(tensor, return_counts=True)

    def check(result: Any) -> None:
        for ours, theirs in zip(result, _mask(a, True), strict=True):
            np.testing.assert_array_equal(ours, theirs)

    return Contest(lambda: fastsel.unique_consecutive(a, return_counts=True), calls, check, a.nbytes)


def integers(low: int, high: int, shape: Any, dtype: Any = np.int64) -> NDArray[Any]:
    return np.random.default_rng(0).integers(low, high, shape, dtype)


def _filled(a: NDArray[Any], fill: float) -> NDArray[Any]:
    a[integers(0, 100, a.size) == 0] = fill
    return a


def _sweep(sizes: list[int]) -> list[Case]:
    return [
        case(f"{n:.0e} of {distinct:.0e} distinct", lambda n=n, distinct=distinct: keys(n, distinct), wanted)
        for wanted in ("", "inverse")
        for n in sizes
        for distinct in sorted({10**power for power in range(len(str(n)))} | {n // 3, n // 30})
    ]


M = 1_000_000
SUITES = {
    "targets": [
        case("1000 of 100 distinct", lambda: keys(1000, 100), "inverse", tiny=True),
        case("20M in 0..99", lambda: integers(0, 100, 20 * M), "counts"),
        case("10M of 1000 distinct", lambda: keys(10 * M, 1000), "inverse"),
        case("10M of 1M distinct", lambda: keys(10 * M, M), "inverse"),
        case("10M all distinct", lambda: keys(10 * M, 10 * M)),
        case("10M all distinct", lambda: keys(10 * M, 10 * M), "inverse"),
        case("normal float32 10M", lambda: draw("normal", 10 * M), "counts"),
        case("uint64 256^3 labels", lambda: keys(2**19, 50_000).view("u8").repeat(32).reshape(256, 256, 256), "counts"),
        case("int32 2Mx3 rows", lambda: integers(-100, 100, (2 * M, 3), np.int32), "inverse", axis=0),
        Case("consecutive 20M sorted, counts", lambda: consecutive_contest(np.sort(keys(20 * M, 2 * M)))),
    ],
    "others": [
        case("30 float64", lambda: draw("normal", 30, np.float64), tiny=True),
        case("uint8 30M", lambda: integers(0, 256, 30 * M, np.uint8), "counts"),
        case("float16 5M", lambda: draw("normal", 5 * M, np.float16), "inverse"),
        case("int32 5M in 0..2M", lambda: integers(0, 2 * M, 5 * M, np.int32)),
        case("int32 5M in 0..2M", lambda: integers(0, 2 * M, 5 * M, np.int32), "index, inverse, counts"),
        case("int32 5M", lambda: draw("normal", 5 * M, np.int32)),
        case("Zipf 5M", lambda: np.random.default_rng(0).zipf(1.1, 5 * M), "counts"),
        case("float64 3M", lambda: draw("normal", 3 * M, np.float64), "index"),
        case("float64 3M near 300, 1% -999", lambda: _filled(300 + draw("normal", 3 * M, np.float64), -999), "counts"),
        case("int64 5M of 100K, 1% -1", lambda: _filled(10**9 + np.arange(5 * M) * 7919 % 100_000, -1), "inverse"),
        case("mostly zero float32 5M", lambda: draw("mostly zero", 5 * M), "counts"),
        case("sorted 5M", lambda: np.sort(keys(5 * M, M)), "inverse"),
        case("shifted 1M", lambda: np.random.default_rng(0).permutation(M) << 32),
        case("200K of 20K distinct", lambda: keys(200_000, 20_000), "counts"),
        case("5M of 30K distinct, as met", lambda: keys(5 * M, 30_000), "inverse", ordered=False),
        case("2M all distinct, as met", lambda: keys(2 * M, 2 * M), ordered=False),
        case("uint8 1Mx3 rows", lambda: integers(0, 256, (M, 3), np.uint8), "counts", axis=0),
        case("int64 1Mx2 edges", lambda: integers(0, 100_000, (M, 2)), axis=0),
        case(
            "float64 600Kx3 mesh",
            lambda: draw("normal", (100_000, 3), np.float64)[integers(0, 100_000, 600_000)],
            axis=0,
        ),
        case("bool 50Kx200 rows", lambda: integers(0, 50, (50_000, 200)) == 0, "inverse", axis=0),
    ],
    "parts": [
        case("U19 1M of 1000 distinct", lambda: keys(M, 1000).astype("U19"), "inverse"),
        case("U19 1M all distinct", lambda: keys(M, M).astype("U19"), "inverse"),
        case("S19 1M of 1000 distinct", lambda: keys(M, 1000).astype("S19"), "counts"),
        case("U16 20K with one prefix", lambda: np.strings.add("customer ", integers(0, M, 20_000).astype("U7"))),
        case("Python strings 1M of 1000 distinct", lambda: keys(M, 1000).astype("U19").astype(object), "inverse"),
        case("complex128 1M", lambda: draw("normal", 2 * M, np.float64).view(complex), "counts"),
        case("records 200K", lambda: integers(0, 300, 400_000, np.int32).view("i4,f4"), "inverse"),
    ],
    "sweep": _sweep([10**power for power in range(3, 8)]),
    "sweep-1e8": _sweep([10**8]),
}
