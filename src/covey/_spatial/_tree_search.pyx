"""Search through a KD-tree, a group of nearby queries at a time; or, where it prunes little, each pair once."""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from covey._core._arena cimport Arena
from covey._core._builtins cimport bit, count_bits, first_bits, lowest_bit
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._core._rows cimport Rows
from covey._simd._dispatch cimport LEAF, Group, Hits, Index, Lanes
from covey._spatial._copies cimport Copies
from covey._spatial._gauge cimport Doubt, Gauge, at_most, widened
from covey._spatial._kdtree cimport Node, Tree, coordinate
from covey._spatial._keys cimport Keys
from covey._spatial._search cimport Collector, Search

import numpy as np

from covey._spatial._gauge import SUMS

cdef double SHARE_FOR_PAIRS = 0.3  # of all points met by a query, beyond which halving the pairs is quicker
cdef double SHARE_FOR_SWEEP = 0.85  # beyond which testing the boxes is not worth it
cdef Index LEAVES_PER_BLOCK = 8

cdef enum:
    DEEPEST = 512
    ROWS_PER_TASK = 2048


@cython.final
cdef class TreeSearch(Search):
    """The distinct dense `rows`, under a metric that `measure` knows."""

    cdef Rows points, source
    cdef Tree tree
    cdef Keys keys
    cdef object metric
    cdef Index blank  # the point for rows of zeros, which the cosine puts at 1 even from each other; or -1
    cdef double share  # of all the points that a query meets; measured only in many columns
    cdef readonly object projection
    cdef const float[::1] norms  # squared, of the rows before projection

    def __init__(self, Rows rows, Copies copies, metric, shape, double power, projection, bint marks_zeros):
        self.points, self.source, self.metric, self.projection = rows, rows, metric, projection
        if projection is not None:
            self.source, self.norms = projection.apply(rows)
        self.tree = Tree(self.source, copies.distinct)
        self.keys = Keys(self.tree, self.source, SUMS[metric], 2 if metric == "sqeuclidean" else power, projection)
        self.hold(copies, self.tree.order, shape, power)
        marked = np.flatnonzero(rows.matrix[self.order, -1]) if marks_zeros else []
        self.blank = marked[0] if len(marked) else -1
        self.nodes, self.n_nodes = self.tree.nodes, self.tree.n_nodes
        if not self.keys.exact and self.tree.columns >= 8 and self.tree.n_leaves >= 4 * LEAVES_PER_BLOCK:
            self.share = self.share_met()
            # Pairs halve the measuring too, which in wide rows is most of the work.
            self.exhaustive = self.share > SHARE_FOR_PAIRS * (1 if projection is None else 0.6)

    cdef double share_met(self) except -1:
        """The share of leaves whose boxes reach a query, if it looks as far as the nearest of its own leaf."""
        cdef Index n_samples = min(8, self.tree.n_leaves // 16), step = self.tree.n_leaves // n_samples
        chosen = (np.arange(n_samples)[:, None] * step + step // 2) * LEAF + np.arange(LEAF)
        cdef Probe probe = Probe(self)
        Walk(self, probe, None).through_tree(chosen.ravel())
        return sum([probe.met[slot] for slot in range(probe.n_slots)]) / <double>(chosen.size * self.tree.n_leaves)

    def scan(self, Collector collector, Rows queries=None, chosen=None):
        cdef Walk walk = Walk(self, collector, queries)
        if self.exhaustive and collector.takes_pairs and queries is None and chosen is None:
            walk.through_pairs()
        else:
            walk.through_tree(chosen)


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


cdef struct Screen:  # what the float32 tests need to know of a slot, beside its screening limit
    double length  # of its query, from the keys' origin
    double limit  # the collector's, as last seen
    double bar  # that, widened if the collector is given estimates
    Doubt doubt  # of the tests' totals


@cython.final
cdef class Walk(Arena):
    """One scan of a `TreeSearch`."""

    cdef TreeSearch search
    cdef Tree tree
    cdef Keys keys
    cdef Collector collector
    cdef bint own  # the queries are the points
    cdef Rows source  # of the queries' keys
    cdef const float* norms  # squared, of the queries' rows before projection
    cdef object kept
    cdef Rows queries
    cdef Gauge gauge
    cdef bint estimates  # the collector is given them
    cdef int threads
    cdef const int64_t* sequence  # the queries (rows have their home leaves in the upper half); null for all points
    cdef Index* starts  # of each group in that sequence
    cdef Index n_queries, round, n_blocks
    # For each slot:
    cdef Screen* screens
    cdef float* limits
    # For each worker:
    cdef char* rooms  # the keys of a group

    def __init__(self, TreeSearch search, Collector collector, Rows queries):
        self.search, self.tree, self.keys, self.collector = search, search.tree, search.keys, collector
        self.own = queries is None
        cdef const float[::1] norms = None
        if self.own:
            queries, self.source = search.points, search.source
        else:
            queries = self.source = queries.in_row_order()
        if search.projection is not None:
            self.source, norms = (search.source, search.norms) if self.own else search.projection.apply(queries)
            self.norms = &norms[0]
        self.kept, self.queries = norms, None if self.own else queries

    cdef int reserve(self, Index n_slots) except -1:
        cdef TreeSearch search = self.search
        self.rooms = <char*>self.zeros(self.threads, self.keys.leaf_bytes)
        self.collector.prepare(n_slots, self.threads)
        if self.keys.exact:
            return 0
        self.screens = <Screen*>self.take(n_slots, sizeof(Screen))
        self.limits = <float*>self.zeros(n_slots, sizeof(float))
        self.gauge = Gauge(self.queries, search.points, search.order, search.metric, search.form.power, self.threads)
        self.estimates = self.gauge.can_estimate if self.keys.lower_bounds else self.keys.sharp
        self.estimates &= self.collector.takes_estimates and search.blank < 0
        if self.estimates:
            self.gauge.doubts, self.collector.gauge = <Doubt*>self.gauge.take(n_slots, sizeof(Doubt)), self.gauge
        return 0

    cdef inline Index row_of(self, Index query) noexcept nogil:
        return self.tree.rows[query] if self.own else query

    cdef void begin(self, Index slot, Index query, const float* key_norm) noexcept nogil:
        self.collector.queries[slot] = query
        self.collector.limits[slot] = self.collector.begin(slot)
        if not self.screens:
            return
        cdef double length = sqrt(self.norms[self.row_of(query)] if self.norms else key_norm[0])
        cdef Screen* screen = self.screens + slot
        screen.length, screen.limit, screen.doubt = length, -2, self.keys.doubt(length)
        if self.estimates:
            self.gauge.doubts[slot] = self.gauge.doubt if self.keys.lower_bounds else screen.doubt

    cdef inline void refresh(self, Index first_slot, Lanes lanes) noexcept nogil:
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
        cdef int lane
        while rest:
            lane, rest = lowest_bit(rest), rest & (rest - 1)
            slot, close = first_slot + lane, hits.points[lane]
            if self.collector.prunes:
                close = self.collector.wanted(slot, leaf, close)
            if close and self.screens:
                close = self.weigh(slot, leaf, close, hits.totals[lane], self.screens[slot].bar, hits.values[lane], worker)
            if close and self.search.blank >= 0 and leaf == self.search.blank // LEAF:
                close = self.part_from_blank(slot, close, hits.values[lane])
            if close:
                self.collector.receive(slot, leaf, close, hits.values[lane], worker)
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

    cdef inline Lanes weigh(
        self, Index slot, Index leaf, Lanes points, const float* totals, double bar, double* values, int worker
    ) noexcept nogil:
        """Of the points that passed the screen, return those under `bar` and write their values.

        The values are only as exact as the collector needs.
        """
        cdef Index query = self.collector.queries[slot]
        cdef Lanes certain = 0, rest = points
        cdef int lane
        if self.estimates and self.keys.lower_bounds:
            self.gauge.estimate(query, leaf, points, values, worker)
            return at_most(values, points, bar)
        while rest and not self.keys.lower_bounds and (self.estimates or self.collector.ignores_values):
            lane, rest = lowest_bit(rest), rest & (rest - 1)
            values[lane] = totals[lane] * self.keys.unit if totals[lane] > 0 else 0
            certain |= <Lanes>(self.estimates or widened(self.screens[slot].doubt, values[lane]) <= bar) << lane
        if certain == points:
            return points
        return certain | self.gauge.measure(query, leaf, points ^ certain, bar, values, worker)

    # Through the tree

    cdef int through_tree(self, chosen) except -1:
        self.n_queries = len(chosen) if chosen is not None else self.tree.n if self.own else self.source.n
        if not self.n_queries:
            return 0
        cdef double points_met = min(<double>self.tree.n, 50 * 2.0 ** (self.tree.columns / 2.0))
        self.threads = threads_for(self.n_queries * (500 + points_met * (1 + self.keys.columns / 8.0)))
        self.reserve(self.threads * LEAF)
        cdef Index n_groups = self.tree.n_leaves if self.own and chosen is None else self.form_groups(chosen)
        return parallel(walk_task, <void*>self, n_groups, self.threads)

    cdef Index form_groups(self, chosen) except -1:
        """Sort the queries by their home leaves, and cut that sequence into groups that lie together."""
        queries = np.arange(self.n_queries) if chosen is None else chosen
        queries = np.array(queries, np.int64) if not self.own else np.ascontiguousarray(queries, np.int64)
        cdef int64_t[::1] sequence = queries
        self.kept, self.sequence = (self.kept, sequence), &sequence[0]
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

    cdef void run_group(self, Index number, int worker) noexcept nogil:
        cdef Index[LEAF] queries
        cdef float[LEAF] norms
        cdef Group group = self.keys.leaf(0 if self.sequence else number)
        cdef Index home = number, first_slot = worker * LEAF, i
        if self.sequence:
            group.size = self.starts[number + 1] - self.starts[number]
            home = self.home_of(self.starts[number] + group.size // 2)
        for i in range(group.size):
            queries[i] = self.sequence[self.starts[number] + i] & 0xffffffffLL if self.sequence else number * LEAF + i
        if self.sequence:
            group.keys, group.norms = self.rooms + worker * self.keys.leaf_bytes, &norms[0]
        if self.sequence and self.own:
            self.keys.gather(queries, group.size, <void*>group.keys, norms)
        elif self.sequence:
            self.keys.pack(&self.source.view, queries, group.size, <void*>group.keys, norms)
        for i in range(group.size):
            self.begin(first_slot + i, queries[i], group.norms + i if self.screens else NULL)
        if self.screens:
            group.limits = self.limits + first_slot
            self.refresh(first_slot, first_bits(group.size))
        else:
            group.limits = self.collector.limits + first_slot
        cdef Lanes going = 0
        for i in range(group.size):
            going |= <Lanes>(self.collector.limits[first_slot + i] >= 0) << i
        if self.search.share > SHARE_FOR_SWEEP and not self.collector.prunes:
            self.sweep(&group, first_slot, going, home, worker)
        else:
            self.descend(&group, first_slot, going, home, self.row_of(queries[group.size // 2]), worker)
        for i in range(group.size):
            self.collector.finish(first_slot + i, worker)

    cdef void sweep(self, const Group* group, Index first_slot, Lanes going, Index home, int worker) noexcept nogil:
        """Visit every leaf in the order of memory, from near the `home` one."""
        cdef Index i, leaf = max(home - LEAVES_PER_BLOCK, 0)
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

    # Each pair once

    cdef int through_pairs(self) except -1:
        """In round `r`, block `i` meets block `i ^ r`. So each task owns its slots, and near blocks meet first."""
        self.n_blocks = ceil_div(self.tree.n_leaves, LEAVES_PER_BLOCK)
        self.threads = threads_for(<double>self.tree.n * self.tree.n)
        self.reserve(self.tree.n_leaves * LEAF)
        parallel(begin_task, <void*>self, self.tree.n_leaves, self.threads)
        for self.round in range(1 << int(self.n_blocks - 1).bit_length()):
            parallel(pair_task, <void*>self, self.n_blocks, self.threads)
        return parallel(finish_task, <void*>self, self.tree.n_leaves, self.threads)

    cdef inline Group group_of(self, Index leaf) noexcept nogil:
        cdef Group group = self.keys.leaf(leaf)
        group.limits = self.limits + leaf * LEAF
        return group

    cdef void begin_leaf(self, Index leaf, int worker) noexcept nogil:
        cdef Group group = self.group_of(leaf)
        cdef Index i
        for i in range(group.size):
            self.begin(leaf * LEAF + i, leaf * LEAF + i, group.norms + i)
        self.refresh(leaf * LEAF, first_bits(group.size))
        self.meet(&group, leaf * LEAF, first_bits(group.size), leaf, worker)

    cdef void pair_blocks(self, Index block, int worker) noexcept nogil:
        cdef Index other = block ^ self.round, a, b
        # Of the two blocks, each is as likely to take the task, which spreads the tasks among the threads.
        if other >= self.n_blocks or (other < block) != ((block & other) & 1) and other != block:
            return
        for a in range(block * LEAVES_PER_BLOCK, min((block + 1) * LEAVES_PER_BLOCK, self.tree.n_leaves)):
            for b in range(other * LEAVES_PER_BLOCK, min((other + 1) * LEAVES_PER_BLOCK, self.tree.n_leaves)):
                if block != other or b < a:
                    self.pair_leaves(a, b, worker)

    cdef void pair_leaves(self, Index a, Index b, int worker) noexcept nogil:
        cdef Hits hits
        cdef double[LEAF] values, back
        cdef Group first = self.group_of(a), second = self.group_of(b)
        cdef Lanes found = self.keys.tests.leaf_both_ways(&first, first_bits(first.size), &second, &hits)
        cdef Lanes rest = found, touched = 0, close, mine, each
        cdef const Screen* theirs = self.screens + b * LEAF
        cdef Index slot
        cdef double bar
        cdef int lane, point
        while rest:
            lane, rest = lowest_bit(rest), rest & (rest - 1)
            slot, each = a * LEAF + lane, hits.points[lane]
            bar = self.screens[slot].bar
            while each:
                bar, each = max(bar, theirs[lowest_bit(each)].bar), each & (each - 1)
            close = self.weigh(slot, b, hits.points[lane], hits.totals[lane], bar, values, worker)
            mine, touched = at_most(values, close, self.screens[slot].bar), touched | close
            if mine:
                self.collector.receive(slot, b, mine, values, worker)
            while close:
                point, close = lowest_bit(close), close & (close - 1)
                if values[point] <= theirs[point].bar:
                    back[lane] = values[point]
                    self.collector.receive(b * LEAF + point, a, bit(lane), back, worker)
        self.refresh(a * LEAF, found)
        self.refresh(b * LEAF, touched)


cdef void locate_task(void* walk, Index task, int worker) noexcept nogil:
    cdef Index first = task * ROWS_PER_TASK, count = min(<Index>ROWS_PER_TASK, (<Walk>walk).n_queries - first)
    (<Walk>walk).tree.locate(&(<Walk>walk).source.view, <int64_t*>(<Walk>walk).sequence + first, count)


cdef void walk_task(void* walk, Index group, int worker) noexcept nogil:
    (<Walk>walk).run_group(group, worker)


cdef void begin_task(void* walk, Index leaf, int worker) noexcept nogil:
    (<Walk>walk).begin_leaf(leaf, worker)


cdef void pair_task(void* walk, Index block, int worker) noexcept nogil:
    (<Walk>walk).pair_blocks(block, worker)


cdef void finish_task(void* walk, Index leaf, int worker) noexcept nogil:
    cdef Index slot
    for slot in range(leaf * LEAF, min((leaf + 1) * LEAF, (<Walk>walk).tree.n)):
        (<Walk>walk).collector.finish(slot, worker)
