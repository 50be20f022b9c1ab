cimport cython
from libc.stdint cimport int32_t, int64_t

from covey._core._arena cimport Piles
from covey._simd._dispatch cimport Index, Lanes
from covey._spatial._kdtree cimport Node
from covey._spatial._nearest cimport Nearest
from covey._spatial._search cimport Collector


cdef packed struct Edge:
    double weight
    int32_t source, target


@cython.final
cdef class Shortlists(Nearest):
    cdef Index min_samples, width
    cdef const int64_t[::1] multiplicities
    cdef double[::1] cores
    cdef double[::1] reaches  # the distance of the last one listed
    cdef double* weights  # distances, until all the core distances are known
    cdef int32_t* targets


@cython.final
cdef class Outgoing(Collector):
    cdef Shortlists lists
    cdef double alpha
    cdef Index n, most_ties
    cdef const Node* nodes
    # For each point:
    cdef int32_t* components  # named by their roots
    cdef double* bounds  # of a component, under its name: its lightest known outgoing edge
    cdef double* floors  # no unlisted outgoing edge is lighter
    cdef Edge* lightest  # the unlisted edge last found
    # For each node and leaf:
    cdef int32_t* owners  # the one component in it, or MIXED
    cdef Lanes* like_first  # the points in the component of the first
    # For each slot:
    cdef Edge* best
    cdef Piles ties
    # For each worker:
    cdef Piles found

    cdef double bound_of(self, Index point) noexcept nogil
    cdef double limit_of(self, Index point) noexcept nogil
    cdef bint is_listed(self, Index query, Index point, double distance) noexcept nogil
    cdef void consider(self, Index slot, Index point, double weight) noexcept nogil
    cdef void thin(self, Index slot) noexcept nogil
    cdef void survey_leaf(self, Index leaf) noexcept nogil
    cdef void survey_nodes(self, Index n_nodes) noexcept nogil
