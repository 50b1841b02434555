# The whole CPU back end. Each of _baseline, _avx2 and _avx512 includes it under its own flags.

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.math cimport cbrt, exp, pow, sqrt
from libc.stdint cimport (
    INT64_MAX, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t,
)
from libc.stdlib cimport llabs
from libc.string cimport memcmp, memcpy, memmove, memset

from ._machine cimport Waking, allowed_threads, begin_loop, end_loop, settle, team_for
from .simd cimport *
from .structs cimport Layout, Order, SerialFunctions

import numpy as np

from .._keys import ELEMENTS

cnp.import_array()

cdef object elements = ELEMENTS

include "../dimensions.pxi"
include "../divider.pxi"
include "../host_arrays.pxi"
include "../wanted.pxi"
include "threads.pxi"
include "buffers.pxi"
include "keys.pxi"
include "scans.pxi"
include "strays.pxi"
include "flat.pxi"

include "numpy_sort.pxi"
include "bin_sort.pxi"
include "sort.pxi"
include "sample.pxi"
include "partition.pxi"
include "buckets.pxi"
include "parallel_sort.pxi"

include "marks.pxi"
include "runs.pxi"
include "gather.pxi"
include "survey.pxi"
include "few_rows.pxi"
include "packing.pxi"

include "top_k/candidates.pxi"
include "top_k/threshold.pxi"
include "top_k/heap.pxi"
include "top_k/best.pxi"
include "top_k/columns.pxi"
include "top_k/plan.pxi"
include "top_k/results.pxi"
include "top_k/split.pxi"
include "top_k/tasks.pxi"
include "top_k/driver.pxi"
include "top_k/segments.pxi"

include "unique/look.pxi"
include "unique/batches.pxi"
include "unique/dense.pxi"
include "unique/table.pxi"
include "unique/driver.pxi"
include "unique/common.pxi"

include "numbers.pxi"
include "reduce.pxi"

include "serial.pxi"
