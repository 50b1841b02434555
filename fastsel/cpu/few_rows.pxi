# Few rows are ordered by comparing them, which takes less time than measuring and packing their columns.

cdef enum:
    MOST_COMPARED_ROWS = 512
    MOST_COMPARED_ITEMS = 1 << 14

cdef struct Comparing:
    Layout source
    Order order
    int32_t* ranks


cdef inline int compare_rows(const Comparing* job, Py_ssize_t row, Py_ssize_t other, rank_t* _width) noexcept nogil:
    cdef rank_t[2] ranks
    if first_differing(&job.source, &job.order, row, other, job.source.inner, &ranks[0]) == job.source.inner:
        return 0
    return -1 if ranks[0] < ranks[1] else 1


cdef void rank_by_insertion(const Comparing* job, Py_ssize_t _task, rank_t* _width) noexcept nogil:
    cdef uint16_t[MOST_COMPARED_ROWS] distinct, leaders, places
    cdef Py_ssize_t row, low, high, middle, found = 0
    cdef int comparison
    for row in range(job.source.length):
        low, high, comparison = 0, found, 1
        while low < high and comparison:
            middle = (low + high) >> 1
            comparison = compare_rows(job, row, distinct[middle], _width)
            low, high = middle + 1 if comparison > 0 else low, high if comparison > 0 else middle
        leaders[row] = row if comparison else distinct[high]
        if comparison:
            memmove(distinct + low + 1, distinct + low, (found - low) * sizeof(uint16_t))
            distinct[low] = row
            found += 1
    for row in range(found):
        places[distinct[row]] = row
    for row in range(job.source.length):
        job.ranks[row] = places[leaders[row]]


def rank_rows(cnp.ndarray matrix not None, key, _keys, _threads):
    if matrix.shape[0] > MOST_COMPARED_ROWS or matrix.shape[0] * matrix.shape[1] > MOST_COMPARED_ITEMS:
        return None
    cdef cnp.ndarray ranks = new_array(matrix.shape[0], 4)
    cdef Comparing job = Comparing(view_layout(host_view(matrix, 0)), read_order(key), <int32_t*>ranks.data)
    parallel_for(
        by_width(job.source.width, <void*>rank_by_insertion[int8_t], <void*>rank_by_insertion[int16_t],
                 <void*>rank_by_insertion[int32_t], <void*>rank_by_insertion[int64_t]),
        &job, 1, 1,
    )
    return ranks
