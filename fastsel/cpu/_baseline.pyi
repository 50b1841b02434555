"""The kernels, which the GPU's sites offer under the same names. Zero threads means OpenMP's setting."""

from typing import Any

from numpy.typing import NDArray

from .._coalesce import Reduction
from .._keys import Key
from .._packing import Digit

_Array = NDArray[Any]
_Groups = tuple[_Array | None, _Array | None, _Array | None, _Array | None]  # see _groups.Groups

SERIAL_FUNCTIONS_ADDRESS: int

def empty(shape: tuple[int, ...], dtype: Any) -> _Array: ...
def restride(array: _Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> _Array: ...

# For arrays that are not empty. False if the dimensions other than `axis` do not merge into two.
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
) -> bool: ...

# (values, indices, offsets), or the position of the first bad offset.
def segment_top_k(
    source: _Array, offsets: _Array, k: int, key: Key, ordered: bool, threads: int
) -> tuple[_Array, _Array, _Array] | int: ...
def unique(source: _Array, key: Key, wanted: int, _cells: int, regime: str, threads: int) -> _Groups: ...
def runs(source: _Array, by_rows: bool, key: Key, changes: bool, nans: bool, wanted: int, threads: int) -> _Groups: ...

# In order of first appearance. None if it is better to reorder the sorted groups.
def unique_as_met(source: _Array, key: Key, wanted: int, threads: int) -> _Groups | None: ...

# Takes the keys out of their list, to free them early. Returns the coordinates of the distinct keys, and their
# values or rows.
def reduce_by_key(
    owned_keys: list[_Array],
    key: Key,
    _cells: int,
    sizes: tuple[int, ...],
    values: _Array,
    how: Reduction,
    threads: int,
) -> tuple[_Array, _Array]: ...
def pack(digits: list[Digit], keys: _Array, threads: int) -> None: ...
def unpack(digits: list[Digit], keys: _Array, threads: int) -> None: ...

# Coordinates are an (ndim, nnz) array or a list of flat ones. Both return the first entry that lies outside, or -1.
def flatten(columns: _Array | list[_Array], sizes: tuple[int, ...], keys: _Array, threads: int) -> int: ...
def unflatten(keys: _Array, sizes: tuple[int, ...], columns: _Array, threads: int) -> int: ...

# For each column: the least key, the greatest, and the bits that vary.
def column_ranges(matrix: _Array, key: Key, threads: int) -> list[tuple[int, int, int]]: ...

# The first column in which any row differs from row `index[inverse[row]]`, or the number of columns.
def first_difference(matrix: _Array, key: Key, index: _Array, inverse: _Array, threads: int) -> int: ...

# Numbers below the count of rows that order as the rows do. None if there are too many rows to compare. The GPU
# takes more, the more keys packing them would take; zero if that is not known.
def rank_rows(matrix: _Array, key: Key, _keys: float, threads: int) -> _Array | None: ...

# `index` is contiguous. With a key, zeros and NaNs come out as they do from `unique`.
def take(source: _Array, index: _Array, out: _Array, key: Key | None, threads: int) -> None: ...
def put_numbers(out: _Array, index: _Array, first: int, threads: int) -> None: ...

# CPU only: fills `out` with the items in C order from `first` on.
def copy_flat(source: _Array, first: int, out: _Array, threads: int) -> None: ...

# CPU only: has all threads clear the pages of a large, fresh array.
def clear_pages(array: _Array, threads: int) -> None: ...

# CPU only: how many integers are not above the one before them.
def count_non_ascents(integers: _Array, threads: int) -> int: ...

# CPU only: the GPU's Look at `n` items, from the bytes of a sample of 64-bit keys.
def judge_keys(sample: _Array, changes: int, n: int) -> dict[str, Any]: ...
def estimate_distinct(count: int, seen: int, once: int, twice: int, n: int) -> tuple[float, float]: ...
