"""The values between chosen pairs of dense rows, on which every screen's doubts are settled."""

cimport cython
from libc.math cimport INFINITY, pow, sqrt

from covey._core._builtins cimport first_bits
from covey._core._pool cimport ceil_div
from covey._simd._dispatch cimport LARGEST_GAP, LEAF, NARROW, OF_GAPS, OF_POWERS, OF_SQUARES, Rounding, simd

SUMS = {"sqeuclidean": OF_SQUARES, "manhattan": OF_GAPS, "chebyshev": LARGEST_GAP, "minkowski": OF_POWERS}

cdef Index FEWEST_FOR_POWERS = 6  # columns, from which their estimates save time


@cython.final
cdef class Gauge(Arena):
    """From `queries`, or else the points themselves, to the points: the rows `order` of `points`."""

    def __init__(self, Rows queries, Rows points, const int32_t[::1] order, metric, double power, int threads):
        self.own, self.rows = queries is None, &order[0]
        self.queries, self.points = points if self.own else queries, points
        self.ruler = Ruler(self.queries.view, points.view, SUMS[metric], power)
        self.rooms = <double*>self.take(threads * 2 * (points.d + 4), sizeof(double))
        self.can_estimate = self.ruler.sum == OF_POWERS and points.d >= FEWEST_FOR_POWERS or (
            points.d > NARROW and self.ruler.sum == OF_SQUARES and points.view.single and self.queries.view.single
            and points.view.column_stride == self.queries.view.column_stride == 4
        )

    cdef Doubt doubt(self, Index query) noexcept nogil:
        """How far this query's estimates may be from the values."""
        if self.ruler.sum == OF_POWERS:  # an exponent of up to 1023 is rounded a few times
            return Doubt(self.points.d * pow(2.0 ** -1020, min(self.ruler.power, 1.0)), 1 + 2.0 ** -32)
        if self.rounded_points is None:  # scaling a row to unit length in float32 moves it by 2 ** -23 at most
            return Doubt(2.0 ** -29 if self.ruler.points.factors else 0, 1 + 2.0 ** -13 + self.points.d * 2.0 ** -26)
        cdef Rounding rounding = self.rounded_queries.rounded.roundings[self.rows[query] if self.own else query]
        cdef double blur = sqrt(self.points.d) / 63_000 + 2.0 ** -20  # each value is off by half a unit
        cdef Doubt doubt = doubt_of_squares(1.02 * rounding.norm, blur, 2.0 ** -22, 4 * blur)
        doubt.slack = doubt.slack / self.rounded_points.scale ** 2 if rounding.error < INFINITY else INFINITY
        return doubt

    cdef void estimate(self, Index query, Index leaf, Lanes points, double* values, int worker) noexcept nogil:
        """Write, by lane, values that are within `doubt` of the true ones."""
        cdef Index row = self.rows[query] if self.own else query
        if self.ruler.sum == OF_POWERS:
            simd.estimate_powers(&self.ruler, row, self.rows + leaf * LEAF, points, room_of(self, worker), values)
            return
        if self.rounded_points is not None:
            simd.rounded_squares(
                &self.rounded_queries.rounded, row, &self.rounded_points.rounded, self.rows + leaf * LEAF, points,
                1 / (self.rounded_points.scale * self.rounded_points.scale), values,
            )
            return
        points = simd.estimate(&self.ruler, row, self.rows + leaf * LEAF, points, values)
        if points:
            simd.measure(&self.ruler, row, self.rows + leaf * LEAF, points, room_of(self, worker), values)

    cdef Lanes measure(
        self, Index query, Index leaf, Lanes points, double limit, bint exactly, double* values, int worker
    ) noexcept nogil:
        """Return those of a leaf's points that are within `limit`, and write their values by lane.

        Unless `exactly`, a value that is plainly within the limit may be left as an estimate.
        """
        cdef Lanes certain = 0
        cdef Doubt doubt
        if self.can_estimate and limit < 1e300:
            doubt = self.doubt(query)
            self.estimate(query, leaf, points, values, worker)
            certain = 0 if exactly else at_most(values, points, limit / doubt.stretch - doubt.slack)
            points = at_most(values, points ^ certain, widened(doubt, limit))
        if points:
            simd.measure(
                &self.ruler, self.rows[query] if self.own else query, self.rows + leaf * LEAF, points,
                room_of(self, worker), values,
            )
        return certain | at_most(values, points, limit)

    cdef void measure_list(
        self, Index query, const int32_t* points, Index count, double* values, int worker
    ) noexcept nogil:
        cdef int32_t[LEAF] rows
        cdef Index part, size, i
        for part in range(ceil_div(count, LEAF)):
            size = min(<Index>LEAF, count - part * LEAF)
            for i in range(size):
                rows[i] = self.rows[points[part * LEAF + i]]
            simd.measure(
                &self.ruler, self.rows[query] if self.own else query, rows, first_bits(size), room_of(self, worker),
                values + part * LEAF,
            )


cdef inline double* room_of(Gauge gauge, int worker) noexcept nogil:
    return gauge.rooms + worker * 2 * (gauge.ruler.points.d + 4)
