"""Search through a KD-tree, a group of nearby queries at a time."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from covey._core._builtins cimport count_bits, lowest_bit
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._core._rows cimport Rows, count_from
from covey._simd._dispatch cimport LEAF, Group, Index, Lanes
from covey._spatial._kdtree cimport Node, coordinate
from covey._spatial._meeting cimport KeyedSearch, Meeting
from covey._spatial._search cimport Collector, Search

import numpy as np

from covey._spatial._pairs import Pairs

cdef double SHARE_FOR_PAIRS = 0.3  # of all points met by a query, beyond which halving the pairs is quicker
cdef double SHARE_FOR_SWEEP = 0.85  # beyond which testing the boxes is not worth it

cdef enum:
    DEEPEST = 512
    ROWS_PER_TASK = 2048


@cython.final
cdef class TreeSearch(KeyedSearch):
    """Measures how well its boxes prune, and turns to brute force where they do not."""

    cdef double share  # of all the points that a query meets; measured only in many columns

    def __init__(self, rows, copies, metric, shape, power, projection, marks_zeros):
        KeyedSearch.__init__(self, rows, copies, metric, shape, power, projection, marks_zeros)
        if not self.keys.exact and self.tree.columns >= 8 and self.tree.n_leaves >= 32:
            self.share = self.share_met()
            # Pairs halve the measuring too, which in wide rows is most of the work.
            self.exhaustive = self.share > SHARE_FOR_PAIRS * (1 if projection is None else 0.4)

    cdef double share_met(self) except -1:
        """The share of leaves whose boxes reach a query, if it looks as far as the nearest of its own leaf."""
        cdef Index n_samples = min(8, self.tree.n_leaves // 16), step = self.tree.n_leaves // n_samples
        chosen = (np.arange(n_samples)[:, None] * step + step // 2) * LEAF + np.arange(LEAF)
        cdef Probe probe = Probe(self)
        Walk(self, probe, None).run(chosen.ravel())
        return sum([probe.met[slot] for slot in range(probe.n_slots)]) / <double>(chosen.size * self.tree.n_leaves)

    def scan(self, Collector collector, Rows queries=None, chosen=None):
        if self.exhaustive and collector.takes_pairs and queries is None and chosen is None:
            Pairs(self, collector, None).run()
        else:
            Walk(self, collector, queries).run(chosen)


@cython.final
cdef class Probe(Collector):
    """Counts the leaves that a search for the two nearest other points would test."""

    cdef Index n_slots
    cdef const Node* nodes
    cdef Index* met
    cdef double* nearest

    def __init__(self, Search search):
        Collector.__init__(self, search)
        self.nodes, self.prunes = search.nodes, True

    cdef int prepare(self, Index n_slots, int threads) except -1:
        self.n_slots, self.met = n_slots, <Index*>self.zeros(n_slots, sizeof(Index))
        self.nearest = <double*>self.take(n_slots, sizeof(double))
        return Collector.prepare(self, n_slots, threads)

    cdef double begin(self, Index slot) noexcept nogil:
        self.nearest[slot] = Collector.begin(self, slot)
        return self.nearest[slot]

    cdef Lanes needs(self, Index first_slot, Lanes lanes, int32_t node) noexcept nogil:
        self.met[first_slot] += 0 if self.nodes[node].right else count_bits(lanes)
        return lanes

    cdef void receive(self, Index slot, Index leaf, Lanes points, const double* values, int worker) noexcept nogil:
        cdef double value
        while points:
            value = values[lowest_bit(points)]
            if value > 0:
                self.limits[slot] = min(self.limits[slot], max(self.nearest[slot], value))
                self.nearest[slot] = min(self.nearest[slot], value)
            points &= points - 1


@cython.final
cdef class Walk(Meeting):
    cdef bint sweeps
    cdef Index n_queries
    cdef object kept  # what `sequence` points into
    cdef const int64_t* sequence  # the queries (rows have their home leaves in the upper half); null for all points
    cdef Index* starts  # of each group in that sequence
    cdef char* rooms  # the keys of a group, for each worker

    cdef int run(self, chosen) except -1:
        self.n_queries = len(chosen) if chosen is not None else self.tree.n if self.own else self.source.n
        if not self.n_queries:
            return 0
        cdef double points_met = min(<double>self.tree.n, 50 * 2.0 ** (self.tree.columns / 2.0))
        self.threads = threads_for(self.n_queries * (500 + points_met * (1 + self.keys.columns / 8.0)))
        self.reserve(self.threads * LEAF)
        self.rooms = <char*>self.zeros(self.threads, self.keys.leaf_bytes)
        self.sweeps = (<TreeSearch>self.search).share > SHARE_FOR_SWEEP and not self.collector.prunes
        cdef Index n_groups = self.tree.n_leaves if self.own and chosen is None else self.form_groups(chosen)
        return parallel(walk_task, <void*>self, n_groups, self.threads)

    cdef Index form_groups(self, chosen) except -1:
        """Sort the queries by their home leaves, and cut that sequence into groups that lie together."""
        queries = np.arange(self.n_queries) if chosen is None else chosen
        queries = np.array(queries, np.int64) if not self.own else np.ascontiguousarray(queries, np.int64)
        cdef int64_t[::1] sequence = queries
        self.kept, self.sequence = sequence, &sequence[0]
        if not self.own:
            parallel(locate_task, <void*>self, ceil_div(self.n_queries, ROWS_PER_TASK), self.threads)
            queries.sort()
        # In more columns a query meets more leaves, so more of them are shared.
        cdef int64_t span = <int64_t>1 << (1 + self.tree.columns // 2 + 16 * self.search.exhaustive)
        cdef Index n_groups = 0, first = 0, i
        self.starts = <Index*>self.take(self.n_queries + 1, sizeof(Index))
        self.starts[0] = 0
        for i in range(1, self.n_queries + 1):
            if i == self.n_queries or i - first == LEAF or self.home_of(i) - self.home_of(first) >= span:
                n_groups += 1
                self.starts[n_groups] = first = i
        return n_groups

    cdef inline Index home_of(self, Index place) noexcept nogil:
        return self.sequence[place] // LEAF if self.own else self.sequence[place] >> 32

    cdef Group group_at(self, Index number, Index* queries, float* norms, int worker) noexcept nogil:
        """A group's keys, which for all the points are a leaf's own. Its queries are written."""
        cdef Group group = self.keys.leaf(0 if self.sequence else number)
        cdef Index i
        if not self.sequence:
            count_from(number * LEAF, LEAF, queries)
            return group
        group.size, group.norms = self.starts[number + 1] - self.starts[number], norms
        group.keys = self.rooms + worker * self.keys.leaf_bytes
        for i in range(group.size):
            queries[i] = self.sequence[self.starts[number] + i] & 0xffffffffLL
        if self.own:
            self.keys.gather(queries, group.size, <void*>group.keys, norms)
        else:
            self.keys.pack(&self.source.view, queries, group.size, <void*>group.keys, norms)
        return group

    cdef void run_group(self, Index number, int worker) noexcept nogil:
        cdef Index[LEAF] queries
        cdef float[LEAF] norms
        cdef Group group = self.group_at(number, queries, norms, worker)
        cdef Index home = self.home_of(self.starts[number] + group.size // 2) if self.sequence else number
        cdef Index first_slot = worker * LEAF, i
        cdef Lanes going = self.begin(&group, first_slot, queries)
        if self.sweeps:
            self.sweep(&group, first_slot, going, home, worker)
        else:
            self.descend(&group, first_slot, going, home, self.row_of(queries[group.size // 2]), worker)
        for i in range(group.size):
            self.collector.finish(first_slot + i, worker)

    cdef void sweep(self, const Group* group, Index first_slot, Lanes going, Index home, int worker) noexcept nogil:
        """Visit every leaf in the order of memory, from near the `home` one."""
        cdef Index i, leaf = max(home - 8, 0)
        for i in range(self.tree.n_leaves):
            if going:
                going &= ~self.meet(group, first_slot, going, (leaf + i) % self.tree.n_leaves, worker)

    cdef void descend(
        self, const Group* group, Index first_slot, Lanes going, Index home, Index guide, int worker
    ) noexcept nogil:
        """Visit the nodes that any query reaches: first the side with the `home` leaf, or the `guide` row."""
        cdef int32_t[DEEPEST] waiting
        cdef Lanes[DEEPEST] waiting_lanes
        cdef Lanes lanes
        cdef const Node* nodes = self.tree.nodes
        cdef int32_t node, right
        cdef Index depth = 1
        cdef bint at_home, left_first
        waiting[0], waiting_lanes[0] = 0, going
        while depth and going:
            depth -= 1
            node, lanes = waiting[depth], waiting_lanes[depth] & going
            right, at_home = nodes[node].right, nodes[node].first <= home < nodes[node].first + nodes[node].size
            if lanes and not (at_home and right):
                lanes &= self.keys.tests.box(group, self.keys.boxes + node * self.keys.box_bytes)
            if lanes and self.collector.prunes and not (at_home and right):
                lanes = self.collector.needs(first_slot, lanes, node)
            if lanes and not right:
                going &= ~self.meet(group, first_slot, lanes, nodes[node].first, worker)
            elif lanes:
                if at_home:
                    left_first = home < nodes[right].first
                else:
                    left_first = coordinate(&self.source.view, guide, nodes[node].column) < nodes[node].cut
                waiting[depth + left_first], waiting[depth + 1 - left_first] = node + 1, right
                waiting_lanes[depth] = waiting_lanes[depth + 1] = lanes
                depth += 2


cdef void locate_task(void* walk, Index task, int worker) noexcept nogil:
    cdef Index first = task * ROWS_PER_TASK, count = min(<Index>ROWS_PER_TASK, (<Walk>walk).n_queries - first)
    (<Walk>walk).tree.locate(&(<Walk>walk).source.view, <int64_t*>(<Walk>walk).sequence + first, count)


cdef void walk_task(void* walk, Index group, int worker) noexcept nogil:
    (<Walk>walk).run_group(group, worker)
