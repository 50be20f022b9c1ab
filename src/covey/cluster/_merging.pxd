from libc.stdint cimport int32_t

from covey._core._arena cimport Arena
from covey._simd._dispatch cimport Index


cdef struct Pair:
    int32_t kept, gone  # the merged cluster takes the lower number


cdef class Clusters(Arena):
    cdef Index n, n_live
    cdef double* sizes  # zero once merged away
    cdef int32_t* nearest
    cdef double* costs

    cdef int begin(self, const double[::1] sizes) except -1
    cdef int find_nearest(self, int32_t* wanted, Index count) except -1
    cdef int merge(self, Pair* pairs, Index count) except -1
