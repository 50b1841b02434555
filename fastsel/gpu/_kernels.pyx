"""The host's side of the GPU back end. It is compiled because a small call takes only a few launches' time."""

cimport cython
cimport numpy as cnp
from libc.math cimport ceil, pow, sqrt
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.stdlib cimport llabs
from libc.string cimport memcpy, memset

from ..dlpack cimport CUDA_DEVICE, ManagedTensor

import math

import numpy as np

from .. import cpu
from .._keys import DLPACK_DTYPES, ELEMENTS, INT32, INT64
from . import driver, variants
from .modules import cached_images
from .top_k_plan import plan_top_k

cnp.import_array()

include "../dimensions.pxi"
include "../divider.pxi"
include "../host_arrays.pxi"
include "../wanted.pxi"
include "arguments.pxi"
include "dlpack.pxi"
include "array.pxi"
include "queue.pxi"
include "transfer.pxi"

include "columns.pxi"
include "rows.pxi"
include "sort.pxi"
include "runs.pxi"

include "top_k.pxi"
include "segments.pxi"
include "table.pxi"
include "windows.pxi"
include "unique.pxi"
include "reduce.pxi"
