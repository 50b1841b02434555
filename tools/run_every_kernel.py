"""Runs every CUDA kernel on small inputs, for `compute-sanitizer --tool memcheck` or `racecheck`."""

import re
from typing import Any

import numpy as np

import fastsel
from fastsel import _groups, _top_k
from fastsel.gpu import _kernels, modules


def check(name: str, *arguments: Any, method: str | None = None, **options: Any) -> None:
    function = getattr(fastsel, name)
    ours = function(*arguments, device="cuda", **options, **({"method": method} if method else {}))
    np.testing.assert_equal(ours, function(*arguments, **options))


_top_k.METHODS += ("thread", "lanes", "warps", "segments", "tile", "grid", "count", "digits")
_kernels.FEWEST_PAIRED, _kernels.FEWEST_SLICED, _kernels.MOST_FAN = 1, 1, 5
_kernels.SPREAD_LEAVES, _kernels.FEWEST_WITHOUT_STARTS = 2, 1
rng = np.random.default_rng(0)
for dtype in ("f4", "i8"):
    a = (1e3 * rng.standard_normal((3, 30_001))).astype(dtype)
    tied = np.maximum(a, 2000)
    for n, k in [(21, 3), (301, 7), (3001, 20), (30_001, 300), (3001, 3001), (30_001, 20_000)]:
        check("top_k", a[:, :n], k)
        check("top_k", tied[:, :n], k, where=a[:, :n] % 3 == 0)
    check("top_k", np.sort(a), 900)
    check("top_k", a, 3, method="lanes")
    check("top_k", a.reshape(-1), 3, method="segments")
    check("top_k", a, 2, axis=0, method="thread")
    check("top_k", a[:, 1:].reshape(300, -1), 5, axis=0)
    check("top_k", a.T, 3, axis=0, method="warps")
    check("top_k", a[:, 1:].reshape(90, -1), 50, axis=0, method="tile")
    check("top_k", a, 40, method="grid")
    check("top_k", tied, 900, method="count")
    check("top_k", a.astype("i2"), 30_000, method="grid")
    check("top_k", a.astype("i2").reshape(-1), 30_000, method="digits")
    check("top_k", a.astype("i2")[:, :9000], 8000, where=a[:, :9000] > 0, method="digits")
    check("top_k", a, 12_000)
    for method in ("grid", "count"):
        unsorted = fastsel.top_k(a, 12_000, sorted=False, method=method, device="cuda").indices
        np.testing.assert_equal(np.sort(unsorted), np.sort(fastsel.top_k(a, 12_000).indices))
    check("top_k", a.T, 9, axis=None)
    check("segment_top_k", a[0], [0, 3, 3, 90, 700, 30_001], 5)
    for _groups.REGIME in ("in order", "counting", "bitmap", "hashing", "sorting", "common"):
        for data in (a[0] * 64, tied[0] // 64, np.sort(a[0])):
            check("unique", data, False, True)
            check("unique", data, True, False, True, sorted=False)
    _groups.REGIME = "counting"
    check("unique", (a[0] * 12).astype("i4"), True, True, True)
    _groups.REGIME = "windows"
    for data in (a[0], tied[0]):
        check("unique", data)
        check("unique", data, False, False, True)
    _groups.REGIME = "auto"
    check("unique", tied[0, :3000], True, True, True)
    usual, _kernels.LIGHT_PARTS = _kernels.LIGHT_PARTS, (8, 2.0)  # leaves then outgrow shared memory
    check("unique", a[0], False, False, True)
    _kernels.LIGHT_PARTS = usual
    for _kernels.COMPARED_ROWS_PER_KEY in (0, 100_000):
        check("unique", np.tile(a[:, :9999] * 1e9, 2), True, axis=1)
    check("unique", tied[0, :3000], True, True, True, sorted=False)
    check("unflatten_indices", np.arange(3000), (60, 50))
    check("unique", np.tile(a[:, :99] * 1e9, 2), True, axis=1)
    check("unique_consecutive", tied.T, True, True, True, axis=0)
    check("coalesce", (tied[:2] // 8).astype(int), a.T, (1000, 1000), reduce="max")
    check("coalesce", (tied[:2] // 8).astype(int), a[0], (1000, 1000), reduce="max")
    check("coalesce", (abs(a[:2]) // 4).astype(int), a[0], (2000, 2000), reduce="max")

# A guess that is far too tight, so that the exact limit must be found.
plan_top_k = _kernels.plan_top_k
_kernels.plan_top_k = lambda *call: plan_top_k(*call)._replace(sample_rank=1, sample_rounds=2)
check("top_k", a, 800, method="grid")

kernels = {
    name
    for path in modules.SOURCES.glob("*.cu*")
    for name in re.findall(r"^KERNEL\w*\((?:.*, )?(\w+), \w+\)", path.read_text(), re.MULTILINE)
}
launched = {name for _, name in _kernels.get_card(0).kernels}
assert launched == kernels, kernels - launched
print(f"ran all {len(kernels)} kernels")
