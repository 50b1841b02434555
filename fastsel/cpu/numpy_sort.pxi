# NumPy's vectorised sorts (x86-simd-sort and Highway's vqsort), callable without the GIL.
# Only unsigned words go in: its float16 sort misorders on AVX-512.

ctypedef int (*SortFunction)(void*, cnp.npy_intp, void*) noexcept nogil

cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyArray_ArrFuncs:
        SortFunction* sort
    PyArray_ArrFuncs* PyDataType_GetArrFuncs(cnp.dtype descr)

ctypedef fused word_t:
    uint32_t
    uint64_t

cdef SortFunction sort_uint32 = PyDataType_GetArrFuncs(np.dtype(np.uint32)).sort[<int>cnp.NPY_QUICKSORT]
cdef SortFunction sort_uint64 = PyDataType_GetArrFuncs(np.dtype(np.uint64)).sort[<int>cnp.NPY_QUICKSORT]
if sort_uint32 == NULL or sort_uint64 == NULL:
    raise ImportError(f"NumPy {np.__version__} does not export the sort functions that fastsel calls")


cdef inline void numpy_sort(word_t* words, Py_ssize_t count) noexcept nogil:
    (sort_uint32 if word_t is uint32_t else sort_uint64)(words, count, NULL)
