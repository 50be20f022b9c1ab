cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from covey._core._arena cimport Arena
from covey._simd._dispatch cimport Cut, Index
from covey.ensemble._paths cimport Paths

cdef enum:
    TOP = 8  # levels, whose turns fill a byte


cdef struct Ladder:  # one place's limits
    Index first_set, count, height
    uint64_t* rungs  # as a complete search tree, level by level from index 1


@cython.final
cdef class Slices(Arena):
    cdef Index n_places, n_sets, n_cuts
    cdef Ladder* ladders
    cdef Cut* cuts
    cdef Index* first_cuts  # of each tree
    cdef uint8_t* widths  # TOP for each tree
    cdef uint32_t* exits  # by tree and code: the node reached
    cdef double* excess  # and its excess, if it is a leaf

    cdef void list_cuts(self, Paths paths, Index tree, uint32_t* nodes) noexcept
    cdef int sort_limits(self, Paths paths, const uint32_t* nodes) except -1
    cdef void fill_sets(self, const uint64_t* keys, Index count, uint8_t* sets) noexcept nogil
    cdef void codes(self, const uint8_t* sets, Index tree, uint8_t* out) noexcept nogil
