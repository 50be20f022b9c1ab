cimport cython
from libc.stdint cimport int32_t, uint32_t, uint64_t

from covey._core._arena cimport Arena
from covey._simd._dispatch cimport Index, RowView
from covey.ensemble._growing cimport Node

cdef enum:
    GROUP = 8  # rows that descend together


cdef struct Place:  # a column, as some nodes read it
    Index column
    uint64_t missing  # the key of NaN


@cython.final
cdef class Paths(Arena):
    cdef object arrays
    cdef const Node* nodes
    cdef Index n_nodes, n_trees, n_places, d, deepest
    cdef bint gaps
    cdef const double* expected  # the mean depth in a tree of so many rows
    cdef double typical  # that of a whole tree
    cdef Place* places
    cdef int32_t* place_of  # by column and, if there are gaps, by the side to which they go; -1 if unused
    cdef uint64_t* forks
    cdef uint32_t* roots
    cdef int32_t* levels  # of each tree
    cdef double* excess  # by slot: a leaf's depth, plus that expected below it, less the typical
    cdef int32_t* node_in  # by slot
    cdef Index n_pairs
    cdef public object slices

    cdef inline int32_t* place_for(self, const Node* node) noexcept
    cdef void list_places(self) noexcept
    cdef Index add_node(self, Index number, uint32_t at) except -1
    cdef void write_keys(self, const RowView* view, Index first, Index count, uint64_t* keys) noexcept nogil
    cdef void write_stored(self, const RowView* view, Index row, uint64_t* keys) noexcept nogil
    cdef void descend(self, const uint64_t* keys, Index count, Index levels, uint32_t* at) noexcept nogil


cdef inline Index slot_of(uint32_t at) noexcept nogil:
    return (at >> 1) | (at & 1)
