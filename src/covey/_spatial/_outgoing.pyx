"""The two searches behind a spanning tree: for each point's near edges, and for those that leave its component."""

cimport cython
from libc.math cimport INFINITY, nextafter

from covey._core._builtins cimport load_shared, lower_shared, lowest_bit
from covey._core._pool cimport ceil_div
from covey._simd._dispatch cimport LEAF
from covey._spatial._search cimport Search, distance_of, value_beyond
from covey._spatial._select cimport settle

import numpy as np

TIED_EDGES = 1 << 24  # shared among the points, beyond those in their lists; it keeps memory linear

cdef int32_t MIXED = -1


@cython.final
cdef class Shortlists(Nearest):
    """Each point's core distance and its nearest few points, from which most edges are settled."""

    def __init__(self, Search search, Index min_samples):
        cdef bint costly = search.exhaustive  # then longer lists are cheaper than more searches
        Nearest.__init__(self, search, max(min_samples + 1, 24 if costly else 8), INFINITY)
        self.min_samples, self.multiplicities = min_samples, search.multiplicities()
        self.width = min(self.k, 32 if costly else 16)
        self.cores, self.reaches = np.empty(search.n), np.empty(search.n)
        self.weights = <double*>self.take(search.n * self.width, sizeof(double))
        self.targets = <int32_t*>self.take(search.n * self.width, sizeof(int32_t))

    cdef void deliver(
        self, Index query, const double* distances, const int32_t* points, Index count, int worker
    ) noexcept nogil:
        cdef Index rows = 0, i = -1
        while rows < self.min_samples and i + 1 < count:
            i += 1
            rows += self.multiplicities[points[i]]
        self.cores[query], self.reaches[query] = distances[i], distances[self.width - 1]
        for i in range(self.width):
            self.weights[query * self.width + i], self.targets[query * self.width + i] = distances[i], points[i]


@cython.final
cdef class Outgoing(Collector):
    """Looks past the shortlists for the lightest edges that leave each query's component."""

    def __init__(self, Search search, Shortlists lists, double alpha):
        Collector.__init__(self, search)
        self.lists, self.alpha, self.n, self.nodes, self.prunes = lists, alpha, search.n, search.nodes, True
        self.most_ties = max(8, TIED_EDGES // search.n)
        self.components = <int32_t*>self.take(self.n, sizeof(int32_t))
        self.bounds = <double*>self.take(self.n, sizeof(double))
        self.floors = <double*>self.take(self.n, sizeof(double))
        self.lightest = <Edge*>self.take(self.n, sizeof(Edge))
        self.owners = <int32_t*>self.take(search.n_nodes, sizeof(int32_t))
        self.like_first = <Lanes*>self.take(ceil_div(self.n, LEAF), sizeof(Lanes))

    cdef int prepare(self, Index n_slots, int threads) except -1:
        self.best, self.ties, self.found = <Edge*>self.take(n_slots, sizeof(Edge)), Piles(n_slots), Piles(4 * threads)
        Collector.prepare(self, n_slots, threads)
        cdef Index slot
        for slot in range(n_slots):
            self.limits[slot] = -1  # as in every idle slot, whose last query may now be another thread's
        return 0

    cdef double bound_of(self, Index point) noexcept nogil:
        return load_shared(self.bounds + self.components[point])

    cdef double limit_of(self, Index point) noexcept nogil:
        cdef double bound = self.bound_of(point)
        return value_beyond(self.form, bound * self.alpha) if self.floors[point] <= bound else -1

    cdef double begin(self, Index slot) noexcept nogil:
        self.best[slot], self.ties.piles[slot].size = Edge(INFINITY, <int32_t>self.queries[slot], -1), 0
        return self.limit_of(self.queries[slot])

    cdef Lanes needs(self, Index first_slot, Lanes lanes, int32_t node) noexcept nogil:
        cdef int32_t owner = self.owners[node]
        cdef Lanes rest = 0 if owner == MIXED else lanes
        while rest:
            lanes ^= <Lanes>(self.components[self.queries[first_slot + lowest_bit(rest)]] == owner) << lowest_bit(rest)
            rest &= rest - 1
        return lanes

    cdef Lanes wanted(self, Index slot, Index leaf, Lanes points) noexcept nogil:
        cdef const int32_t* components = self.components + leaf * LEAF
        cdef const double* cores = &self.lists.cores[leaf * LEAF]
        cdef int32_t own = self.components[self.queries[slot]]
        cdef double bound = load_shared(self.bounds + own)
        points &= ~self.like_first[leaf] if components[0] == own else points
        cdef Lanes rest = points
        cdef int lane
        while rest:
            lane, rest = lowest_bit(rest), rest & (rest - 1)
            points ^= <Lanes>((components[lane] == own) | (cores[lane] > bound)) << lane
        return points

    cdef void receive(self, Index slot, Index leaf, Lanes points, const double* values, int worker) noexcept nogil:
        cdef Index query = self.queries[slot], point, other
        cdef double before = self.best[slot].weight, distance
        while points:
            point, distance = leaf * LEAF + lowest_bit(points), distance_of(self.form, values[lowest_bit(points)])
            if not self.is_listed(query, point, distance):
                self.consider(slot, point, max(self.lists.cores[query], self.lists.cores[point], distance / self.alpha))
            points &= points - 1
        if self.best[slot].weight < before:
            lower_shared(self.bounds + self.components[query], self.best[slot].weight)
            for other in range(slot - slot % LEAF, slot - slot % LEAF + LEAF):
                if self.limits[other] >= 0 and self.components[self.queries[other]] == self.components[query]:
                    self.limits[other] = self.limit_of(self.queries[other])

    cdef bint is_listed(self, Index query, Index point, double distance) noexcept nogil:
        if distance != self.lists.reaches[query]:
            return distance < self.lists.reaches[query]
        return self.rows[point] <= self.rows[self.lists.targets[(query + 1) * self.lists.width - 1]]

    cdef void consider(self, Index slot, Index point, double weight) noexcept nogil:
        if weight > self.best[slot].weight:
            return
        if weight < self.best[slot].weight:
            self.best[slot].weight, self.ties.piles[slot].size = weight, 0
        self.best[slot].target = <int32_t>point
        cdef int32_t* tie = <int32_t*>self.ties.extend(slot, sizeof(int32_t))
        if tie:
            tie[0] = <int32_t>point
        if self.ties.piles[slot].size >= 8 * self.most_ties:
            self.thin(slot)

    cdef void thin(self, Index slot) noexcept nogil:
        """Keep only the ties with the lowest rows, which a search in any order would agree on."""
        cdef Index count = self.ties.piles[slot].size // sizeof(int32_t), i
        if count <= self.most_ties or not self.ties.extend(slot, 8 + count * sizeof(double)):
            return
        cdef int32_t* ties = <int32_t*>self.ties.piles[slot].data
        cdef double* keys = <double*>(ties + count + count % 2)
        for i in range(count):
            keys[i] = self.rows[ties[i]]
        settle(keys, ties, count, self.most_ties - 1, self.most_ties, NULL)
        self.ties.piles[slot].size = self.most_ties * sizeof(int32_t)

    cdef void finish(self, Index slot, int worker) noexcept nogil:
        cdef Edge best = self.best[slot]
        cdef double bound = self.bound_of(best.source)
        self.limits[slot] = -1
        self.floors[best.source] = max(self.floors[best.source], min(best.weight, nextafter(bound, INFINITY)))
        if best.target < 0:
            return
        self.lightest[best.source] = best
        if best.weight > bound:
            return
        self.thin(slot)
        cdef Index count = self.ties.piles[slot].size // sizeof(int32_t), i
        cdef Edge* edges = <Edge*>self.found.extend(4 * worker, count * sizeof(Edge))
        for i in range(count if edges else 0):
            edges[i] = Edge(best.weight, best.source, (<int32_t*>self.ties.piles[slot].data)[i])

    cdef void survey_leaf(self, Index leaf) noexcept nogil:
        cdef Index i
        cdef Lanes same = 0
        for i in range(min(<Index>LEAF, self.n - leaf * LEAF)):
            same |= <Lanes>(self.components[leaf * LEAF + i] == self.components[leaf * LEAF]) << i
        self.like_first[leaf] = same

    cdef void survey_nodes(self, Index n_nodes) noexcept nogil:
        cdef Index node
        cdef Node own
        for node in range(n_nodes - 1, -1, -1):
            own = self.nodes[node]
            if own.right:
                self.owners[node] = self.owners[node + 1] if self.owners[node + 1] == self.owners[own.right] else MIXED
            else:
                self.owners[node] = MIXED if ~self.like_first[own.first] else self.components[own.first * LEAF]
