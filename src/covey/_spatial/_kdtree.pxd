cimport cython
from libc.stdint cimport int32_t, int64_t

from covey._core._arena cimport Arena
from covey._core._rows cimport dense_value
from covey._simd._dispatch cimport Index, RowView


cdef struct Node:
    int32_t first, size  # its leaves
    int32_t right  # its second child; the first comes next after it. Zero in a leaf.
    int32_t column
    double cut  # values in the first child are at most this


@cython.final
cdef class Tree(Arena):
    cdef RowView view
    cdef readonly object order  # the rows, leaf after leaf
    cdef int32_t* rows
    cdef Index n, n_leaves, n_nodes, columns, per_task
    cdef Node* nodes
    cdef double* keys
    cdef const int32_t* due

    cdef void split(self, int32_t node) noexcept nogil
    cdef int32_t widest_column(self, const int32_t* rows, Index count, int32_t preferred, double* mean) noexcept nogil
    cdef void grow(self, int32_t node) noexcept nogil
    cdef void locate(self, const RowView* view, int64_t* rows, Index count) noexcept nogil


cdef inline double coordinate(const RowView* view, Index row, Index column) noexcept nogil:
    return dense_value(view, row, column) * view.factors[row] if view.factors else dense_value(view, row, column)
