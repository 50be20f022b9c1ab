"""The neighbour engine's two roles: a `Search` finds close pairs, and a `Collector` makes use of them.

A search has numbered points, one for each kind of row, in leaves of LEAF. It gives each query a slot,
and hands the collector every point whose value is at most the slot's limit, in no fixed order. The
collector may lower the limit as it goes, and a negative one ends the query.
"""

from libc.math cimport nearbyint, nextafter

from covey._core._builtins cimport prefetch

import numpy as np

# How a distance follows from the sums that `measure` gives, and from the squared distances of embedded rows.
SHAPES = {
    "sqeuclidean": AS_IS, "euclidean": ROOT, "cosine": HALF, "haversine": ARC, "minkowski": POWER_ROOT,
    "manhattan": AS_IS, "chebyshev": AS_IS, None: AS_IS,
}


cdef double value_within(Form form, double radius) noexcept nogil:
    """The greatest value that lies within `radius`.

    A radius that was computed, such as a distance or the root of 3, takes in all whose distance rounds to it.
    One of a few decimal digits is only squared, as scikit-learn does, which settles ties in decimal data alike.
    """
    cdef double value = value_of(form, radius), step
    cdef bint typed = radius < 1e6 and nearbyint(radius * 1e6) / 1e6 == radius
    if not 0 < value < INFINITY or form.shape == ROOT and typed:
        return value
    cdef double low = value * (1 - 1e-12), high = value * (1 + 1e-12)
    while nextafter(low, INFINITY) < high:
        step = low + 0.5 * (high - low)
        low, high = (step, high) if distance_of(form, step) <= radius else (low, step)
    return low


cdef class Collector(Arena):
    """Each slot is used by one thread at a time, as is each aligned run of LEAF slots."""

    def __init__(self, Search search):
        self.form, self.rows = search.form, search.rows

    cdef int prepare(self, Index n_slots, int threads) except -1:
        """Make room for a scan."""
        self.limits = <double*>self.zeros(n_slots, sizeof(double))
        self.queries = <Index*>self.zeros(n_slots, sizeof(Index))
        return 0

    cdef double begin(self, Index slot) noexcept nogil:
        """Return the first limit of the query that has just been put in a slot."""
        return INFINITY

    cdef Lanes needs(self, Index first_slot, Lanes lanes, int32_t node) noexcept nogil:
        """Which of these slots have any use for a tree's node. Asked only of a collector that `prunes`."""
        return lanes

    cdef Lanes wanted(self, Index slot, Index leaf, Lanes points) noexcept nogil:
        """Which of a leaf's points are worth measuring. Asked only of a collector that `prunes`."""
        return points

    cdef void receive(self, Index slot, Index leaf, Lanes points, const double* values, int worker) noexcept nogil:
        """Receive wanted points of a leaf, whose values are by lane."""

    cdef void finish(self, Index slot, int worker) noexcept nogil:
        pass


cdef class Search(Arena):
    cdef int hold(self, Copies copies, order, shape, double power) except -1:
        cdef const int32_t[::1] rows = order
        self.copies, self.order, self.rows, self.n = copies, order, &rows[0], rows.shape[0]
        self.form = Form(SHAPES[shape], power)
        return 0

    @property
    def ascending(self):
        """Whether each query meets the points in the order of their rows."""
        return False

    def scan(self, collector, queries=None, chosen=None):
        """Run the rows `queries` past the points, or else the points themselves.

        Queries are numbered by row, or by point. `chosen` lists, ascending, the only ones to run.
        """
        raise NotImplementedError

    def by_row(self, const int32_t[::1] values):
        """Return for each row the value of its point."""
        result = np.empty(self.copies.n_rows, np.int32)
        cdef int32_t[::1] out = result
        cdef Index point
        with nogil:
            for point in range(self.n):
                prefetch(&out[self.rows[min(point + 32, self.n - 1)]])
                out[self.rows[point]] = values[point]
        return result if self.copies.firsts is None else result.take(self.copies.firsts)

    def points_of_rows(self):
        return self.by_row(np.arange(self.n, dtype=np.int32))

    def multiplicities(self):
        """Return how many rows each point stands for."""
        if self.copies.firsts is None:
            return np.ones(self.n, np.int64)
        return np.bincount(self.copies.firsts).astype(np.int64, copy=False).take(self.order)
