cimport cython
from libc.stdint cimport int32_t

from covey._simd._dispatch cimport Index


@cython.final
cdef class Copies:
    cdef readonly Index n_rows
    cdef readonly object distinct  # the first row of each kind
    cdef readonly object firsts, nexts  # for each row, its first and next copy (or -1); None if no row repeats
    cdef const int32_t* next_copy  # null if no row repeats


cdef inline int32_t copy_after(const int32_t* next_copy, int32_t row) noexcept nogil:
    return next_copy[row] if next_copy else -1
