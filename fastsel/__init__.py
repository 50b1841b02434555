"""Exact top-k, unique and sparse-index hashing, with the same answer on the CPU and the GPU.

Data flows one way: front -> plan -> driver -> kernel.

_top_k.py       the front: validates, normalises and picks the back end
_keys.py        how each dtype maps to an order-preserving key
_sites.py       where a call runs; _host.py and _device.py adopt each library's arrays
_layout.py      any number of dimensions as (outer, length, inner)
cpu/            Cython and OpenMP, built once for each instruction set
gpu/            PyCUDA: the driver, the kernel cache and launch plans; sources in cuda/kernels
"""

from ._top_k import TopKResult, top_k

__version__ = "0.1.0"
__all__ = ["TopKResult", "top_k"]
