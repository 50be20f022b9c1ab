cimport cython

from covey._core._arena cimport Arena
from covey._simd._dispatch cimport LEAF, Index
from covey._spatial._kdtree cimport Node, Tree


@cython.final
cdef class BoxedTree(Arena):
    cdef Tree tree
    cdef const Node* nodes
    cdef Index d, columns
    cdef double* leaves
    cdef double* boxes

    cdef void fill_leaf(self, Index node) noexcept nogil
    cdef void move(self, Index point, const double* to) noexcept nogil


cdef inline double* leaf_values(double* leaves, Index d, Index leaf) noexcept nogil:
    return leaves + leaf * LEAF * d


cdef inline double squared_gap(const double* box, Index columns, const double* point) noexcept nogil:
    """The least squared distance from a point to a box: its lows, then its highs."""
    cdef double total = 0, gap
    cdef Index j
    for j in range(columns):
        gap = point[j] - min(max(point[j], box[j]), box[columns + j])
        total += gap * gap
    return total
