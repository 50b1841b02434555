"""Exact top-k, unique and sparse-index hashing, with the same answer on the CPU and the GPU.

Data flows one way: front -> plan -> driver -> kernel.

_top_k, _segments, _unique,    the front, one module for each family: validates, normalises and
_indices, _coalesce            picks the back end
_plain, short_cuts/            compiled short cuts for calls that need no conversion
_groups, _packing              steps that unique and coalesce compose from either back end's kernels
_keys                          how each dtype maps to an order-preserving key
_parts, _strings, _*_generic   dtypes without a key: as rows of numbers, by hashing, or by NumPy
_sites, _host, _device         where a call runs, and each library's arrays
_layout, dimensions.pxi        any number of dimensions as the few that kernels know
dlpack.pxd, the other .pxi     declarations and helpers that several compiled modules share
_dask/                         task graphs for Dask arrays
cpu/                           Cython and OpenMP, built once for each instruction set
gpu/                           PyCUDA, the kernel cache, plans and launches; sources in cuda/kernels
cython_api                     functions for other extensions to cimport
"""

from ._coalesce import CoalesceResult, coalesce
from ._config import show_config
from ._indices import flatten_indices, unflatten_indices
from ._segments import SegmentTopKResult, segment_top_k, sparse_top_k
from ._top_k import TopKResult, top_k
from ._unique import (
    UniqueAllResult,
    UniqueCountsResult,
    UniqueInverseResult,
    unique,
    unique_all,
    unique_consecutive,
    unique_counts,
    unique_inverse,
    unique_values,
)

__version__ = "0.1.0"
__all__ = [
    "CoalesceResult",
    "SegmentTopKResult",
    "TopKResult",
    "UniqueAllResult",
    "UniqueCountsResult",
    "UniqueInverseResult",
    "coalesce",
    "flatten_indices",
    "segment_top_k",
    "show_config",
    "sparse_top_k",
    "top_k",
    "unflatten_indices",
    "unique",
    "unique_all",
    "unique_consecutive",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]
