"""DBSCAN among a search's points. Weights are integers, so that no sum depends on the order of the search."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from covey._core._builtins cimport bit, count_bits, highest_bit, load_shared, lowest_bit, store_shared
from covey._core._pool cimport ceil_div
from covey._simd._dispatch cimport LEAF, Index, Lanes
from covey._spatial._kdtree cimport Node
from covey._spatial._search cimport Collector, Search, value_within
from covey._spatial._union cimport find_root, unite

import numpy as np

cdef enum:
    ALONE, NEAR, CORE  # a point's kind: with no other within eps, with too little weight there, or with enough

cdef int32_t UNKNOWN = -1, EMPTY = -2  # a node's core points: not known to be joined, or none at all
cdef int32_t NO_LABEL = 0x7fffffff


cdef struct Tally:
    int64_t weight
    Index points


@cython.final
cdef class Weighing(Collector):
    """Weighs each neighbourhood, only until it is heavy enough."""

    cdef double limit
    cdef const int64_t* weights  # null if all are one
    cdef int64_t needed, enough
    cdef uint8_t[::1] kinds
    cdef Tally* tallies
    cdef Index own  # 1 if every point is sure to be near itself

    def __init__(self, Search search, double eps, const int64_t[::1] weights, int64_t needed):
        Collector.__init__(self, search)
        self.limit, self.kinds = value_within(self.form, eps), np.empty(search.n, np.uint8)
        self.needed, self.enough, self.ignores_values = needed, needed, True
        self.own = not search.exhaustive
        if weights is not None:
            self.weights = &weights[0]
            self.enough -= np.minimum(weights, 0).sum()  # whatever negative weights are yet to come

    cdef int prepare(self, Index n_slots, int threads) except -1:
        self.tallies = <Tally*>self.take(n_slots, sizeof(Tally))
        return Collector.prepare(self, n_slots, threads)

    cdef double begin(self, Index slot) noexcept nogil:
        self.tallies[slot] = Tally(0, 0)
        return self.limit

    cdef void receive(self, Index slot, Index leaf, Lanes points, const double* values, int worker) noexcept nogil:
        cdef Tally* tally = self.tallies + slot
        tally.points += count_bits(points)
        if not self.weights:
            tally.weight = tally.points
        while points and self.weights and tally.weight < self.enough:
            tally.weight += self.weights[leaf * LEAF + lowest_bit(points)]
            points &= points - 1
        self.limits[slot] = -1 if tally.weight >= self.enough else self.limit

    cdef void finish(self, Index slot, int worker) noexcept nogil:
        cdef Tally tally = self.tallies[slot]
        cdef uint8_t otherwise = NEAR if tally.points > self.own else ALONE
        self.kinds[self.queries[slot]] = CORE if tally.weight >= self.needed else otherwise


cdef class NearCores(Collector):
    """A base for collectors that want only core points."""

    cdef double limit
    cdef const Node* nodes
    cdef Lanes* cores  # for each leaf
    cdef int32_t* delegates  # for each node: a core point that all the others in it are joined to

    def __init__(self, Search search, double eps, const uint8_t[::1] kinds):
        Collector.__init__(self, search)
        self.limit, self.nodes, self.prunes = value_within(self.form, eps), search.nodes, True
        self.ignores_values = True
        self.cores = <Lanes*>self.zeros(ceil_div(search.n, LEAF), sizeof(Lanes))
        self.delegates = <int32_t*>self.take(search.n_nodes, sizeof(int32_t))
        cdef Index i, leaf
        cdef Lanes cores
        cdef bint any_core
        for leaf in range(ceil_div(search.n, LEAF)):
            cores = 0
            for i in range(min(<Index>LEAF, search.n - leaf * LEAF)):
                cores |= <Lanes>(kinds[leaf * LEAF + i] == CORE) << i
            self.cores[leaf] = cores
        for i in range(search.n_nodes - 1, -1, -1):
            if self.nodes[i].right:
                any_core = self.delegates[i + 1] != EMPTY or self.delegates[self.nodes[i].right] != EMPTY
            else:
                any_core = self.cores[self.nodes[i].first] != 0
            self.delegates[i] = UNKNOWN if any_core else EMPTY

    cdef double begin(self, Index slot) noexcept nogil:
        return self.limit


@cython.final
cdef class Joining(NearCores):
    """Joins each core point to those before it, skipping whatever is known to be joined already."""

    cdef int32_t* parents
    cdef Lanes* mates  # for each point: some of its own leaf that it is joined to

    def __init__(self, Search search, double eps, kinds, int32_t[::1] parents):
        NearCores.__init__(self, search, eps, kinds)
        self.parents, self.mates = &parents[0], <Lanes*>self.zeros(search.n, sizeof(Lanes))

    cdef inline Lanes mates_of(self, Index point) noexcept nogil:
        return load_shared(self.mates + point) | bit(point % LEAF)

    cdef int32_t delegate_of(self, int32_t node) noexcept nogil:
        """Look again at a node's children or points, if it has no delegate yet."""
        cdef int32_t delegate = load_shared(self.delegates + node), other
        cdef Index leaf = self.nodes[node].first
        if delegate != UNKNOWN:
            return delegate
        if self.nodes[node].right:
            delegate = load_shared(self.delegates + node + 1)
            other = load_shared(self.delegates + self.nodes[node].right)
            if delegate == UNKNOWN or other == UNKNOWN:
                return UNKNOWN
            if min(delegate, other) != EMPTY and find_root(self.parents, delegate) != find_root(self.parents, other):
                return UNKNOWN
            delegate = max(delegate, other)
        else:
            delegate = <int32_t>(leaf * LEAF + lowest_bit(self.cores[leaf]))
            if self.strangers(delegate, leaf, self.cores[leaf], True):
                return UNKNOWN
        store_shared(self.delegates + node, delegate)
        return delegate

    cdef inline Lanes strangers(self, Index query, Index leaf, Lanes points, bint any_will_do) noexcept nogil:
        """Those of a leaf's points that are not yet joined to the query."""
        cdef int32_t root = find_root(self.parents, <int32_t>query)
        cdef Lanes apart = 0, mates
        cdef Index point
        while points and not (apart and any_will_do):
            point = leaf * LEAF + highest_bit(points)
            mates = self.mates_of(point) & points
            apart |= mates if find_root(self.parents, <int32_t>point) != root else 0
            points &= ~mates
        return apart

    cdef Lanes needs(self, Index first_slot, Lanes lanes, int32_t node) noexcept nogil:
        if <Index>self.nodes[node].first * LEAF >= self.queries[first_slot + highest_bit(lanes)]:
            return 0
        cdef int32_t delegate = self.delegate_of(node)
        if delegate < 0:
            return lanes if delegate == UNKNOWN else 0
        cdef int32_t root = find_root(self.parents, delegate)
        cdef Lanes rest = lanes
        cdef int lane
        while rest:
            lane, rest = lowest_bit(rest), rest & (rest - 1)
            lanes ^= <Lanes>(find_root(self.parents, <int32_t>self.queries[first_slot + lane]) == root) << lane
        return lanes

    cdef Lanes wanted(self, Index slot, Index leaf, Lanes points) noexcept nogil:
        cdef Index query = self.queries[slot]
        points &= self.cores[leaf]
        if leaf >= query // LEAF:
            return points & (bit(query % LEAF) - 1) if leaf == query // LEAF else 0
        return self.strangers(query, leaf, points, False)

    cdef void receive(self, Index slot, Index leaf, Lanes points, const double* values, int worker) noexcept nogil:
        cdef Index query = self.queries[slot], point
        cdef Lanes joined = 0
        while points:
            point = leaf * LEAF + highest_bit(points)
            unite(self.parents, <int32_t>query, <int32_t>point)
            joined |= self.mates_of(point)
            points &= ~joined
        if leaf == query // LEAF:
            store_shared(self.mates + query, joined)


@cython.final
cdef class Bordering(NearCores):
    """Gives each query the lowest label among the core points near it."""

    cdef int32_t[::1] labels

    cdef Lanes needs(self, Index first_slot, Lanes lanes, int32_t node) noexcept nogil:
        return 0 if self.delegates[node] == EMPTY else lanes

    cdef Lanes wanted(self, Index slot, Index leaf, Lanes points) noexcept nogil:
        return points & self.cores[leaf]

    cdef void receive(self, Index slot, Index leaf, Lanes points, const double* values, int worker) noexcept nogil:
        cdef int32_t* label = &self.labels[self.queries[slot]]
        cdef int32_t lowest = NO_LABEL if label[0] < 0 else label[0]
        while points:
            lowest, points = min(lowest, self.labels[leaf * LEAF + lowest_bit(points)]), points & (points - 1)
        label[0] = lowest
        self.limits[slot] = self.limit if lowest else -1


cdef numbered(Search search, int32_t[::1] parents, const Index[::1] cores):
    """Label the sets of core points in the order of their lowest rows, and the other points -1."""
    result, lowest = np.full(search.n, -1, np.int32), np.empty(cores.shape[0], np.int32)
    cdef int32_t[::1] labels = result, lowest_rows = lowest
    cdef int32_t count = 0, label
    cdef Index i, point
    with nogil:
        for i in range(cores.shape[0]):  # a parent comes before its children
            point = cores[i]
            if parents[point] == point:
                labels[point], lowest_rows[count] = count, search.rows[point]
                count += 1
            label = labels[point] = labels[parents[point]]
            lowest_rows[label] = min(lowest_rows[label], search.rows[point])
    cdef const Index[::1] numbers = np.argsort(np.argsort(lowest[:count]))
    for i in range(cores.shape[0]):
        labels[cores[i]] = <int32_t>numbers[labels[cores[i]]]
    return result


def label_by_search(Search search, double eps, weights, int64_t needed):
    """Return each point's label and whether it is a core point, in three scans that store no neighbours."""
    cdef Weighing weighing = Weighing(search, eps, weights, needed)
    search.scan(weighing)
    kinds, parents = np.asarray(weighing.kinds), np.arange(search.n, dtype=np.int32)
    is_core = kinds == CORE
    cores = np.flatnonzero(is_core)
    search.scan(Joining(search, eps, kinds, parents), None, cores)
    labels = numbered(search, parents, cores)
    cdef Bordering bordering = Bordering(search, eps, kinds)
    bordering.labels = labels
    search.scan(bordering, None, np.flatnonzero(kinds == NEAR) if len(cores) else cores)
    return labels, is_core


def label_by_graph(
    const Index[::1] starts, const Index[::1] neighbours, const int64_t[::1] own, const int64_t[::1] weights,
    int64_t needed, const Index[::1] seeds,
):
    """The same from lists of the other points near each, which need not be mutual, and the weight of its `own`.

    Clusters spread from the `seeds`, in their order.
    """
    cdef Index n = own.shape[0], i, point, at, depth
    result, is_core = np.full(n, -1, np.int32), np.empty(n, bool)
    cdef int32_t[::1] labels = result, waiting = np.empty(n, np.int32)
    cdef uint8_t[::1] core = is_core.view(np.uint8)
    cdef int32_t label = 0
    cdef int64_t total
    with nogil:
        for point in range(n):
            total = own[point]
            for at in range(starts[point], starts[point + 1]):
                total += weights[neighbours[at]]
            core[point] = total >= needed
        for i in range(n):
            if not core[seeds[i]] or labels[seeds[i]] >= 0:
                continue
            labels[seeds[i]], waiting[0], depth = label, <int32_t>seeds[i], 1
            while depth:
                depth -= 1
                point = waiting[depth]
                for at in range(starts[point], starts[point + 1]):
                    if labels[neighbours[at]] < 0:
                        labels[neighbours[at]], waiting[depth] = label, <int32_t>neighbours[at]
                        depth += core[neighbours[at]]
            label += 1
    return result, is_core
