from covey._core._arena cimport Arena
from covey._core._rows cimport Rows
from covey._simd._dispatch cimport Group, Index, Lanes
from covey._spatial._gauge cimport Doubt, Gauge
from covey._spatial._kdtree cimport Tree
from covey._spatial._keys cimport Keys
from covey._spatial._projection cimport Projected
from covey._spatial._search cimport Collector, Search


cdef class KeyedSearch(Search):
    cdef Rows points
    cdef Rows source  # of the keys: the points, or their projection
    cdef Tree tree
    cdef Keys keys
    cdef object metric
    cdef readonly object projection
    cdef Projected projected
    cdef bint whole  # the points are small whole numbers, and so are the values between them
    cdef Index blank  # the point for rows of zeros, which the cosine puts at 1 even from each other; or -1


cdef struct Screen:  # what the float32 tests need to know of a slot, beside its screening limit
    double length  # of its query, from the keys' origin
    double limit  # the collector's, as last seen
    double bar  # that, widened if the collector is given estimates
    Doubt doubt  # of the tests' totals


cdef class Meeting(Arena):
    cdef KeyedSearch search
    cdef Tree tree
    cdef Keys keys
    cdef Collector collector
    cdef bint own  # the queries are the points
    cdef Rows queries, source
    cdef Projected projected
    cdef Gauge gauge
    cdef bint estimates  # the collector is given them
    cdef int threads
    # For each slot, if the keys only screen:
    cdef Screen* screens
    cdef float* limits

    cdef bint uses_rounded(self)
    cdef int reserve(self, Index n_slots) except -1
    cdef Index row_of(self, Index query) noexcept nogil
    cdef Lanes begin(self, Group* group, Index first_slot, const Index* queries) noexcept nogil
    cdef void refresh(self, Index first_slot, Lanes lanes) noexcept nogil
    cdef Lanes meet(self, const Group* group, Index first_slot, Lanes lanes, Index leaf, int worker) noexcept nogil
    cdef Lanes part_from_blank(self, Index slot, Lanes points, double* values) noexcept nogil
    cdef Lanes weigh(
        self, Index slot, Index leaf, Lanes points, const float* totals, double bar, double* values, int worker
    ) noexcept nogil
