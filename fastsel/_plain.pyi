from collections.abc import Callable
from typing import Any

def top_k(
    a: Any,
    k: int,
    axis: Any,
    where: Any,
    index_dtype: Any,
    out: Any,
    order: int,
    ordered: bool,
    method: str,
    device: Any,
    threads: int,
) -> Any: ...
def segment_top_k(
    values: Any, offsets: Any, k: int, order: int, ordered: bool, device: Any, threads: int
) -> tuple[Any, Any, Any] | None: ...
def unique(
    ar: Any,
    flags: tuple[bool, ...],
    axis: Any,
    equal_nan: bool,
    consecutive: bool,
    ordered: bool,
    device: Any,
    threads: int,
) -> Any: ...
def flatten_indices(indices: Any, shape: Any, device: Any, threads: int) -> Any: ...
def unflatten_indices(flat: Any, shape: Any, device: Any, threads: int) -> Any: ...
def coalesce(
    indices: Any,
    values: Any,
    shape: Any,
    plan_reduction: Callable[[Any, str], Any],
    reduce: str,
    device: Any,
    threads: int,
) -> Any: ...
