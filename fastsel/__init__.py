"""Exact top-k, unique and sparse-index hashing, with the same answer on the CPU and the GPU.

Data flows one way: front -> plan -> driver -> kernel.

_top_k.py       the front: validates, normalises and picks the back end
_keys.py        how each dtype maps to an order-preserving key
_sites.py       where a call runs; _host.py and _device.py adopt each library's arrays
_layout.py      any number of dimensions as (outer, length, inner)
cpu/            Cython and OpenMP, built once for each instruction set
gpu/            PyCUDA: the driver, the kernel cache and launch plans; sources in cuda/kernels
"""

from ._coalesce import CoalesceResult, coalesce
from ._indices import flatten_indices, unflatten_indices
from ._segments import SegmentTopKResult, segment_top_k, sparse_top_k
from ._top_k import TopKResult, top_k
from ._unique import (
    UniqueAllResult, UniqueCountsResult, UniqueInverseResult, unique, unique_all, unique_consecutive, unique_counts,
    unique_inverse, unique_values,
)

__version__ = "0.1.0"
__all__ = [
    "CoalesceResult", "SegmentTopKResult", "TopKResult", "UniqueAllResult", "UniqueCountsResult",
    "UniqueInverseResult", "coalesce", "flatten_indices", "segment_top_k", "sparse_top_k", "top_k",
    "unflatten_indices", "unique", "unique_all", "unique_consecutive", "unique_counts", "unique_inverse",
    "unique_values",
]
