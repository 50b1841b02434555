from typing import Any

from numpy.typing import NDArray

from .._keys import Key

_Array = NDArray[Any]

def top_k(
    source: _Array,
    mask: _Array | None,
    values: _Array,
    indices: _Array,
    axis: int,
    key: Key,
    ordered: bool,
    method: str,
    threads: int,
) -> None: ...
def top_k_if_plain(
    source: _Array, k: int, axis: object, key: Key, ordered: bool, method: str, threads: int
) -> tuple[_Array, _Array] | None: ...
