# What a kernel is asked to return, as in _groups.py.

cdef enum:
    VALUES = 1
    INDEX = 2
    INVERSE = 4
    COUNTS = 8
