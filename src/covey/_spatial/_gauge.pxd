cimport cython
from libc.stdint cimport int32_t

from covey._core._arena cimport Arena
from covey._core._builtins cimport lowest_bit
from covey._core._rows cimport Rows
from covey._simd._dispatch cimport Index, Lanes, Ruler
from covey._spatial._projection cimport Projected


cdef struct Doubt:  # neither an estimate nor its true value exceeds (the other + slack) * stretch
    double slack, stretch


cdef inline double widened(Doubt doubt, double value) noexcept nogil:
    return (value + doubt.slack) * doubt.stretch


cdef inline bint rounds_right(Doubt doubt, double value) noexcept nogil:
    """Whether estimates of whole numbers up to this one are so close that rounding gives those."""
    return widened(doubt, value) < value + 0.25


cdef inline Doubt doubt_of_squares(double norm, double blur, double cancellation, double share) noexcept nogil:
    """For a query of this squared `norm`, if each row is off by `blur` of its length, and the square by
    `cancellation` of the two lengths' squared sum. It uses (r + e)^2 <= r^2 (1 + share) + e^2 (1 + 1 / share)."""
    cdef double factor = cancellation + blur * blur * (1 + 1 / share)
    return Doubt(8.2 * factor * norm + 2.0 ** -98, 1 + 2 * (2 * factor + share))


cdef inline Lanes at_most(const double* values, Lanes lanes, double limit) noexcept nogil:
    cdef Lanes within = 0
    while lanes:
        within |= <Lanes>(values[lowest_bit(lanes)] <= limit) << lowest_bit(lanes)
        lanes &= lanes - 1
    return within


@cython.final
cdef class Gauge(Arena):
    cdef Rows queries, points
    cdef Ruler ruler
    cdef const int32_t* rows  # of the points
    cdef bint own  # the queries are the points
    cdef bint can_estimate
    cdef bint whole  # all the values are whole numbers
    cdef Projected rounded_queries, rounded_points  # if set, estimates come from these
    cdef Doubt* doubts  # for each slot, of the estimates that a collector is given
    cdef double* rooms

    cdef Doubt doubt(self, Index query) noexcept nogil
    cdef void estimate(self, Index query, Index leaf, Lanes points, double* values, int worker) noexcept nogil
    cdef Lanes measure(
        self, Index query, Index leaf, Lanes points, double limit, bint exactly, double* values, int worker
    ) noexcept nogil
    cdef void measure_list(
        self, Index query, const int32_t* points, Index count, double* values, int worker
    ) noexcept nogil
