cimport cython
from libc.stdint cimport int32_t, uint32_t, uint64_t

from covey._core._arena cimport Arena
from covey._simd._dispatch cimport Brood, Index


cdef struct Box:
    double[3] corner
    double[3] sides
    double reach


@cython.final
cdef class CellTree(Arena):
    cdef Index n, d, n_broods
    cdef int depth  # levels that one key spans
    cdef double opening  # the square of the angle
    cdef double equal_pairs  # ordered pairs of places that coincide, which the cells hide from each other
    cdef const float* places
    cdef Brood* broods  # the first holds only the root
    cdef double[3] sums  # of the places in the leaves so far
    cdef int32_t* order  # of the places in the cells
    cdef uint64_t* entries  # a key above the number of a place
    cdef uint64_t* spare
    cdef uint32_t* counts
    cdef uint32_t* spread  # the bits of a number, `d` apart

    cdef void build(self, const float* places) noexcept nogil
    cdef Brood* new_brood(self) noexcept nogil
    cdef void fill(self, Index first, Index last, Box box, Brood* brood, int slot) noexcept nogil
    cdef void split(self, Index first, Index last, const Box* box, Brood* brood, int slot) noexcept nogil
    cdef void go_deeper(self, Index first, Index last, const Box* box, Brood* brood, int slot) noexcept nogil
    cdef void add_leaf(self, Index first, Index last, Brood* brood, int slot) noexcept nogil
    cdef void sort_entries(self, Index first, Index last) noexcept nogil
