"""Search under a metric that the tree does not know.

Each row has *keys*, which are close wherever the rows are. A tree of them finds every pair that is worth measuring.
"""

cimport cython
from libc.math cimport INFINITY, atanh, fabs, floor
from libc.stdint cimport int32_t

from covey._core._builtins cimport lowest_bit
from covey._core._rows cimport Rows, dense_value
from covey._simd._dispatch cimport LEAF, Index, Lanes
from covey._spatial._copies cimport Copies
from covey._spatial._gauge cimport at_most
from covey._spatial._search cimport Collector, Search

from covey._core._pool import JobLimit
from covey._spatial._tree_search import TreeSearch


@cython.final
cdef class ProxySearch(Search):
    """The `rows`, with their `keys`, under the metric of a `kind` of measurer, which is made with `argument`.

    `keys_of` gives the keys of other rows, which rounding may move apart by `slack`. See proxies.py for what they are.
    """

    cdef Search tree
    cdef Rows points
    cdef object keys_of, kind, argument
    cdef double slack

    def __init__(self, Rows rows, Copies copies, Rows keys, keys_of, double slack, kind, argument):
        self.points, self.keys_of, self.slack, self.kind, self.argument = rows, keys_of, slack, kind, argument
        self.tree = TreeSearch(keys, copies, kind.key_metric, kind.key_metric, 1, None, False)
        self.hold(copies, self.tree.order, None, 1)
        self.nodes, self.n_nodes = self.tree.nodes, self.tree.n_nodes

    def scan(self, Collector collector, Rows queries=None, chosen=None):
        cdef Measurer measurer = self.kind(self, collector, queries)
        keys = None if queries is None else self.keys_of(queries)
        with JobLimit(measurer.n_jobs):
            self.tree.scan(measurer, keys, chosen)
        if measurer.error is not None:
            raise measurer.error


cdef class Measurer(Collector):
    """Takes the pairs whose keys are close, and passes those that are truly so to the `inner` collector."""

    cdef ProxySearch search
    cdef Collector inner
    cdef Rows asking
    cdef bint own
    cdef object error

    def __init__(self, ProxySearch search, Collector inner, Rows queries):
        Collector.__init__(self, search)
        self.search, self.inner, self.own, self.prunes = search, inner, queries is None, inner.prunes
        self.asking, self.ignores_values = search.points if self.own else queries, True

    cdef int prepare(self, Index n_slots, int threads) except -1:
        self.inner.prepare(n_slots, threads)
        return Collector.prepare(self, n_slots, threads)

    cdef inline double limit_for_keys(self, Index slot) noexcept nogil:
        cdef double limit = self.inner.limits[slot]
        return -1 if limit < 0 or self.error is not None else self.reach(limit) + self.search.slack

    cdef double reach(self, double distance) noexcept nogil:
        """How far apart the keys of two rows at this distance can be."""
        return distance

    cdef double begin(self, Index slot) noexcept nogil:
        self.inner.queries[slot] = self.queries[slot]
        self.inner.limits[slot] = self.inner.begin(slot)
        return self.limit_for_keys(slot)

    cdef Lanes needs(self, Index first_slot, Lanes lanes, int32_t node) noexcept nogil:
        return self.inner.needs(first_slot, lanes, node)

    cdef Lanes wanted(self, Index slot, Index leaf, Lanes points) noexcept nogil:
        return self.inner.wanted(slot, leaf, points)

    cdef void receive(self, Index slot, Index leaf, Lanes points, const double* bounds, int worker) noexcept nogil:
        cdef double[LEAF] values
        cdef Index row = self.rows[self.queries[slot]] if self.own else self.queries[slot]
        points = self.measure(row, self.rows + leaf * LEAF, points, values)
        points = at_most(values, points, self.inner.limits[slot])
        if points:
            self.inner.receive(slot, leaf, points, values, worker)
        self.limits[slot] = self.limit_for_keys(slot)

    cdef Lanes measure(self, Index row, const int32_t* others, Lanes lanes, double* values) noexcept nogil:
        """Write the distances by lane, and return the lanes that have one."""
        return 0

    cdef void finish(self, Index slot, int worker) noexcept nogil:
        self.inner.finish(slot, worker)


@cython.final
cdef class Canberra(Measurer):
    """Its argument is the most by which two keys differ."""

    key_metric, n_jobs = "manhattan", None
    cdef double span

    def __init__(self, ProxySearch search, Collector inner, Rows queries):
        Measurer.__init__(self, search, inner, queries)
        self.span = search.argument

    cdef double reach(self, double distance) noexcept nogil:
        """A column adds at least tanh of its keys' gap. That is concave, so uneven gaps sum to most."""
        distance *= 1 + 1e-13
        if distance >= self.asking.d:
            return INFINITY
        return floor(distance) * self.span + atanh(distance - floor(distance))

    cdef Lanes measure(self, Index row, const int32_t* others, Lanes lanes, double* values) noexcept nogil:
        """The distances have the bits that a tile gives them."""
        cdef Lanes rest = lanes
        cdef double a, b, total
        cdef Index j
        cdef int lane
        while rest:
            lane, rest, total = lowest_bit(rest), rest & (rest - 1), 0
            for j in range(self.asking.d):
                a, b = dense_value(&self.asking.view, row, j), dense_value(&self.search.points.view, others[lane], j)
                total += fabs(a - b) / (fabs(a) + fabs(b)) if a != b else 0
            values[lane] = total
        return lanes


@cython.final
cdef class Caller(Measurer):
    """Its argument is a function of two rows."""

    key_metric, n_jobs = "chebyshev", 1

    cdef Lanes measure(self, Index row, const int32_t* others, Lanes lanes, double* values) noexcept nogil:
        with gil:
            try:
                if self.error is None:
                    self.call(row, others, lanes, values)
            except BaseException as error:
                self.error = error
        return lanes if self.error is None else 0

    cdef int call(self, Index row, const int32_t* others, Lanes lanes, double* values) except -1:
        function, query, points = self.search.argument, self.asking.numbers[row], self.search.points.numbers
        while lanes:
            values[lowest_bit(lanes)] = function(query, points[others[lowest_bit(lanes)]])
            lanes &= lanes - 1
        return 0
