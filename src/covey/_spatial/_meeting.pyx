"""Where a group of queries meets a leaf: screen the pairs, measure what is left, and hand it over."""

from libc.math cimport sqrt

from covey._core._builtins cimport bit, first_bits, lowest_bit
from covey._simd._dispatch cimport LEAF, Hits
from covey._spatial._copies cimport Copies
from covey._spatial._gauge cimport at_most, widened

import numpy as np

from covey._spatial._gauge import SUMS


cdef bint are_small_and_whole(Rows rows) except -1:
    """Estimates for larger ones are seldom good to a unit."""
    return rows.largest * rows.largest * rows.d < 2.0 ** 24 and rows.are_whole()


cdef class KeyedSearch(Search):
    """The distinct dense `rows` in the leaves of a tree, under a metric that a `Gauge` knows."""

    def __init__(self, Rows rows, Copies copies, metric, shape, double power, projection, bint marks_zeros):
        self.points, self.source, self.metric, self.projection = rows, rows, metric, projection
        if projection is not None:
            self.projected = projection.apply(rows, not rows.mapped)
            self.source = self.projected.keys
        self.tree = Tree(self.source, copies.distinct)
        self.keys = Keys(self.tree, self.source, SUMS[metric], 2 if metric == "sqeuclidean" else power, projection)
        self.hold(copies, self.tree.order, shape, power)
        marked = np.flatnonzero(rows.matrix[self.order, -1]) if marks_zeros else []
        self.blank = marked[0] if len(marked) else -1
        self.whole = not self.keys.exact and metric != "minkowski" and are_small_and_whole(rows)
        self.nodes, self.n_nodes = self.tree.nodes, self.tree.n_nodes


cdef class Meeting(Arena):
    """The base of one scan of a `KeyedSearch`. Subclasses decide which groups meet which leaves."""

    def __init__(self, KeyedSearch search, Collector collector, Rows queries):
        self.search, self.tree, self.keys, self.collector = search, search.tree, search.keys, collector
        self.own = queries is None
        self.source, self.projected = search.source, search.projected
        if not self.own:
            self.queries = self.source = queries.in_row_order()
        if not self.own and search.projection is not None:
            self.projected = search.projection.apply(self.queries, self.uses_rounded())
            self.source = self.projected.keys

    cdef bint uses_rounded(self):
        return self.search.projected is not None and self.search.projected.rounded.values and self.keys.sharp

    cdef int reserve(self, Index n_slots) except -1:
        cdef KeyedSearch search = self.search
        self.collector.prepare(n_slots, self.threads)
        if self.keys.exact:
            return 0
        self.screens = <Screen*>self.take(n_slots, sizeof(Screen))
        self.limits = <float*>self.zeros(n_slots, sizeof(float))
        self.gauge = Gauge(self.queries, search.points, search.order, search.metric, search.form.power, self.threads)
        if self.uses_rounded():
            self.gauge.rounded_queries, self.gauge.rounded_points = self.projected, search.projected
            self.gauge.can_estimate = True
        if self.keys.sharp and not self.keys.lower_bounds and not self.collector.ignores_values:
            self.gauge.can_estimate = False  # nearly all that pass the screen must be measured
        self.estimates = self.gauge.can_estimate if self.keys.lower_bounds else self.keys.sharp
        self.estimates &= self.collector.takes_estimates and search.blank < 0
        if self.estimates:
            self.gauge.doubts, self.collector.gauge = <Doubt*>self.gauge.take(n_slots, sizeof(Doubt)), self.gauge
            self.gauge.whole = search.whole and (self.own or are_small_and_whole(self.queries))
        return 0

    cdef Index row_of(self, Index query) noexcept nogil:
        return self.tree.rows[query] if self.own else query

    cdef Lanes begin(self, Group* group, Index first_slot, const Index* queries) noexcept nogil:
        """Put a group's queries in slots, point it at their limits, and return the lanes that have any."""
        cdef Lanes going = 0
        cdef Screen* screen
        cdef Index i
        for i in range(group.size):
            self.collector.queries[first_slot + i] = queries[i]
            self.collector.limits[first_slot + i] = self.collector.begin(first_slot + i)
            going |= <Lanes>(self.collector.limits[first_slot + i] >= 0) << i
        if not self.screens:
            group.limits = self.collector.limits + first_slot
            return going
        for i in range(group.size):
            screen = self.screens + first_slot + i
            screen.length = sqrt(
                group.norms[i] if self.projected is None else self.projected.norms[self.row_of(queries[i])]
            )
            screen.limit, screen.doubt = -2, self.keys.doubt(screen.length)
            if self.estimates and self.keys.lower_bounds:
                self.gauge.doubts[first_slot + i] = self.gauge.doubt(queries[i])
            elif self.estimates:
                self.gauge.doubts[first_slot + i] = screen.doubt
        group.limits = self.limits + first_slot
        self.refresh(first_slot, first_bits(group.size))
        return going

    cdef void refresh(self, Index first_slot, Lanes lanes) noexcept nogil:
        """Bring the screening limits of these slots up to date."""
        cdef Index slot
        cdef Screen* screen
        while lanes:
            slot, lanes = first_slot + lowest_bit(lanes), lanes & (lanes - 1)
            screen = self.screens + slot
            if screen.limit != self.collector.limits[slot]:
                screen.limit = self.collector.limits[slot]
                screen.bar = widened(self.gauge.doubts[slot], screen.limit) if self.estimates else screen.limit
                self.limits[slot] = self.keys.screening_limit(screen.limit, screen.length)

    cdef Lanes meet(self, const Group* group, Index first_slot, Lanes lanes, Index leaf, int worker) noexcept nogil:
        """Hand over a leaf's points to those `lanes` that they are close to. Returns the lanes that ended."""
        cdef Hits hits
        cdef Group points = self.keys.leaf(leaf)
        cdef Lanes found = self.keys.tests.leaf(group, lanes, &points, &hits), ended = 0, rest = found, close
        cdef Index slot
        cdef double* values
        cdef int lane
        while rest:
            lane, rest = lowest_bit(rest), rest & (rest - 1)
            slot, close, values = first_slot + lane, hits.points[lane], hits.values[lane]
            if self.collector.prunes:
                close = self.collector.wanted(slot, leaf, close)
            if close and self.screens:
                close = self.weigh(slot, leaf, close, hits.totals[lane], self.screens[slot].bar, values, worker)
            if close and self.search.blank >= 0 and leaf == self.search.blank // LEAF:
                close = self.part_from_blank(slot, close, values)
            if close:
                self.collector.receive(slot, leaf, close, values, worker)
                ended |= bit(lane) if self.collector.limits[slot] < 0 else 0
        if found and self.screens:
            self.refresh(first_slot, first_bits(group.size) if self.collector.prunes else found)
        return ended

    cdef Lanes part_from_blank(self, Index slot, Lanes points, double* values) noexcept nogil:
        cdef int lane = self.search.blank % LEAF
        if not points & bit(lane):
            return points
        values[lane] = 2  # the squared distance of unit rows at right angles
        return points if 2 <= self.collector.limits[slot] else points ^ bit(lane)

    cdef Lanes weigh(
        self, Index slot, Index leaf, Lanes points, const float* totals, double bar, double* values, int worker
    ) noexcept nogil:
        """Of the points that passed the screen, return those under `bar` and write their values.

        The values are only as exact as the collector needs.
        """
        cdef Index query = self.collector.queries[slot]
        cdef Lanes certain = 0, rest = points
        cdef int lane
        cdef bint exactly
        if self.estimates and self.keys.lower_bounds:
            self.gauge.estimate(query, leaf, points, values, worker)
            return at_most(values, points, bar)
        while rest and not self.keys.lower_bounds and (self.estimates or self.collector.ignores_values):
            lane, rest = lowest_bit(rest), rest & (rest - 1)
            values[lane] = totals[lane] * self.keys.unit if totals[lane] > 0 else 0
            certain |= <Lanes>(self.estimates or widened(self.screens[slot].doubt, values[lane]) <= bar) << lane
        if certain != points:
            exactly = not self.collector.ignores_values
            return certain | self.gauge.measure(query, leaf, points ^ certain, bar, exactly, values, worker)
        return points
