# NumPy's vectorised sorts (x86-simd-sort and Highway's vqsort), callable without the GIL.
# Only integers go in: its float16 sort misorders on AVX-512.

ctypedef int (*SortFunction)(void*, cnp.npy_intp, void*) noexcept nogil

cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyArray_ArrFuncs:
        SortFunction* sort
    PyArray_ArrFuncs* PyDataType_GetArrFuncs(cnp.dtype descr)

ctypedef fused word_t:
    int32_t
    int64_t

cdef SortFunction sort_int32 = PyDataType_GetArrFuncs(np.dtype(np.int32)).sort[<int>cnp.NPY_QUICKSORT]
cdef SortFunction sort_int64 = PyDataType_GetArrFuncs(np.dtype(np.int64)).sort[<int>cnp.NPY_QUICKSORT]
if sort_int32 == NULL or sort_int64 == NULL:
    raise ImportError(f"NumPy {np.__version__} does not export the sort functions that fastsel calls")


cdef inline void numpy_sort(word_t* words, Py_ssize_t count) noexcept nogil:
    (sort_int32 if word_t is int32_t else sort_int64)(words, count, NULL)
