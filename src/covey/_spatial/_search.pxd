from libc.math cimport M_PI, INFINITY, asin, pow, sin, sqrt
from libc.stdint cimport int32_t

from covey._core._arena cimport Arena
from covey._simd._dispatch cimport Index, Lanes
from covey._spatial._copies cimport Copies
from covey._spatial._gauge cimport Gauge
from covey._spatial._kdtree cimport Node


cdef enum Shape:  # how a distance follows from the value that a search works with
    AS_IS, ROOT, HALF, ARC, POWER_ROOT


cdef struct Form:
    Shape shape
    double power


cdef inline double distance_of(Form form, double value) noexcept nogil:
    if form.shape == ROOT:
        return sqrt(value)
    if form.shape == AS_IS:
        return value
    if form.shape == HALF:
        return 0.5 * value
    return 2 * asin(min(0.5 * sqrt(value), 1.0)) if form.shape == ARC else pow(value, 1 / form.power)


cdef inline double value_of(Form form, double distance) noexcept nogil:
    """The inverse of `distance_of`, to rounding."""
    if form.shape == AS_IS or distance < 0:
        return distance
    if form.shape == ROOT:
        return distance * distance
    if form.shape == HALF:
        return 2 * distance
    if form.shape == POWER_ROOT:
        return pow(distance, form.power)
    return pow(2 * sin(0.5 * distance), 2) if distance < M_PI else INFINITY


cdef inline double value_beyond(Form form, double distance) noexcept nogil:
    """A value that none of those at this distance exceeds."""
    return value_of(form, distance) * (1 + 1e-12)


cdef double value_within(Form form, double radius) noexcept nogil


cdef class Collector(Arena):
    cdef Gauge gauge  # set if the values that it receives are estimates
    cdef Form form
    cdef const int32_t* rows  # of the points
    cdef double* limits  # for each slot
    cdef Index* queries  # for each slot
    cdef bint prunes  # it has `needs` and `wanted`
    cdef bint takes_estimates  # it measures for itself the few points that it keeps
    cdef bint takes_pairs  # it can have a slot for every point at once
    cdef bint ignores_values  # so a point that is plainly within the limit need not be measured

    cdef int prepare(self, Index n_slots, int threads) except -1
    cdef double begin(self, Index slot) noexcept nogil
    cdef Lanes needs(self, Index first_slot, Lanes lanes, int32_t node) noexcept nogil
    cdef Lanes wanted(self, Index slot, Index leaf, Lanes points) noexcept nogil
    cdef void receive(self, Index slot, Index leaf, Lanes points, const double* values, int worker) noexcept nogil
    cdef void finish(self, Index slot, int worker) noexcept nogil


cdef class Search(Arena):
    cdef readonly Index n  # points
    cdef readonly Copies copies
    cdef readonly object order  # each point's first row
    cdef readonly bint exhaustive  # whether every query meets every point
    cdef const int32_t* rows
    cdef const Node* nodes  # null without a tree
    cdef Index n_nodes
    cdef Form form

    cdef int hold(self, Copies copies, order, shape, double power) except -1


cdef inline void hand_over(
    Collector collector, Index slot, Index leaf, Lanes close, const double* values, int worker
) noexcept nogil:
    if close and collector.prunes:
        close = collector.wanted(slot, leaf, close)
    if close:
        collector.receive(slot, leaf, close, values, worker)
