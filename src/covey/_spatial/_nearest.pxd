from libc.stdint cimport int32_t

from covey._simd._dispatch cimport Index, Lanes
from covey._spatial._search cimport Collector


cdef class Nearest(Collector):
    cdef Index k, full, room
    cdef bint ties_lose
    cdef double first_limit
    # For each slot, the candidates:
    cdef int32_t* counts
    cdef int32_t* n_firm  # how many have their distances, if there is a gauge
    cdef double* distances  # after those, estimates of their values
    cdef int32_t* points

    cdef inline double beyond(self, Index slot, double value) noexcept nogil
    cdef Lanes without_lost_ties(self, Index slot, Index leaf, Lanes points, const double* values) noexcept nogil
    cdef Index tighten(self, Index slot, Index count, int worker) noexcept nogil
    cdef Index cut_by_estimates(self, Index slot, Index count) noexcept nogil
    cdef Index measure(self, Index slot, Index count, int worker) noexcept nogil
    cdef void deliver(
        self, Index query, const double* distances, const int32_t* points, Index count, int worker
    ) noexcept nogil
