"""Borůvka's algorithm under mutual reachability: max(both core distances, distance / alpha).

In each round a component records all its lightest outgoing edges and joins along one of them. The
record then holds every edge of every minimum spanning tree, so that ties can be settled in any way.
"""

cimport cython
from libc.math cimport INFINITY, nextafter
from libc.stdint cimport int64_t, uint8_t

from covey._core._arena cimport Piles
from covey._core._builtins cimport count_bits, load_shared, lower_shared, lowest_bit
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._simd._dispatch cimport LEAF, Index, Lanes
from covey._spatial._kdtree cimport Node
from covey._spatial._nearest cimport Nearest
from covey._spatial._search cimport Collector, Search, distance_of, value_beyond
from covey._spatial._select cimport settle
from covey._spatial._union cimport find_root, unite

import numpy as np

EDGE = np.dtype([("weight", np.float64), ("source", np.int32), ("target", np.int32)])
TIED_EDGES = 1 << 24  # shared among the points, beyond those in their lists; it keeps memory linear

cdef Index POINTS_PER_TASK = 1024
cdef int32_t MIXED = -1


@cython.final
cdef class Shortlists(Nearest):
    """Each point's core distance and its nearest few points, from which most edges are settled."""

    cdef Index min_samples, width
    cdef const int64_t[::1] multiplicities
    cdef double[::1] cores
    cdef double[::1] reaches  # the distance of the last one listed
    cdef double* weights  # distances, until all the core distances are known
    cdef int32_t* targets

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

    cdef Shortlists lists
    cdef double alpha
    cdef Index n, most_ties
    cdef const Node* nodes
    # For each point:
    cdef int32_t* components  # named by their roots
    cdef double* bounds  # of a component, under its name: its lightest known outgoing edge
    cdef double* floors  # no unlisted outgoing edge is lighter
    cdef Edge* lightest  # the unlisted edge last found
    # For each node and leaf:
    cdef int32_t* owners  # the one component in it, or MIXED
    cdef Lanes* like_first  # the points in the component of the first
    # For each slot:
    cdef Edge* best
    cdef Piles ties
    # For each worker:
    cdef Piles found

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
        return Collector.prepare(self, n_slots, threads)

    cdef inline double bound_of(self, Index point) noexcept nogil:
        return load_shared(self.bounds + self.components[point])

    cdef inline double limit_of(self, Index point) noexcept nogil:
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
                if self.components[self.queries[other]] == self.components[query]:
                    self.limits[other] = self.limit_of(self.queries[other])

    cdef inline bint is_listed(self, Index query, Index point, double distance) noexcept nogil:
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


@cython.final
cdef class Forest:
    cdef Search search
    cdef Shortlists lists
    cdef Outgoing outgoing
    cdef Index n, n_tasks
    cdef int threads
    cdef int32_t largest  # this component need not search: the others will reach it
    # For each point:
    cdef int32_t[::1] parents, sizes
    cdef int64_t[::1] choices  # of a component: its edge's two ends
    cdef double[::1] listed  # its lightest listed outgoing edge; negative once there is none
    cdef uint8_t[::1] searching
    # For each task:
    cdef Index[::1] places
    cdef Edge* edges

    def __init__(self, Search search, Shortlists lists, double alpha):
        self.search, self.lists, self.outgoing = search, lists, Outgoing(search, lists, alpha)
        self.n, self.n_tasks, self.largest = search.n, ceil_div(search.n, POINTS_PER_TASK), -1
        self.threads = threads_for(20.0 * self.n)
        self.parents, self.sizes = np.arange(self.n, dtype=np.int32), np.ones(self.n, np.int32)
        self.choices, self.listed = np.empty(self.n, np.int64), np.zeros(self.n)
        self.searching, self.places = np.empty(self.n, np.uint8), np.zeros(self.n_tasks + 1, np.intp)

    cdef int each_point(self, void (*step)(Forest, Index, Index) noexcept nogil) except -1:
        cdef Step job = Step(<void*>self, <void*>step)
        return parallel(step_task, &job, self.n_tasks, self.threads)

    def grow(self):
        """Return the edges of each round."""
        rounds, roots = [], np.arange(self.n, dtype=np.int32)
        self.each_point(weigh_lists)
        while len(roots) > 1:
            self.each_point(name_components)
            self.each_point(read_lists)
            self.each_point(mark_searchers)
            self.outgoing.survey_nodes(self.search.n_nodes)
            self.search.scan(self.outgoing, None, np.flatnonzero(np.asarray(self.searching).view(bool)))
            rounds.append(self.lightest_edges())
            roots = self.join(rounds[len(rounds) - 1], roots)
        return rounds

    cdef lightest_edges(self):
        self.edges = NULL
        self.each_point(list_edges)
        np.cumsum(self.places, out=np.asarray(self.places))
        cdef Piles found = self.outgoing.found or Piles(1)
        cdef Index count = self.places[self.n_tasks], pile, i
        cdef Edge edge
        found.check()
        (<Piles>(self.outgoing.ties or found)).check()
        result = np.empty(count + sum([found.piles[pile].size for pile in range(found.count)]) // sizeof(Edge), EDGE)
        cdef Edge[::1] edges = result
        self.edges = &edges[0]
        self.each_point(list_edges)
        for pile in range(found.count):
            for i in range(found.piles[pile].size // sizeof(Edge)):
                edge = (<Edge*>found.piles[pile].data)[i]
                if edge.weight == self.outgoing.bound_of(edge.source):
                    edges[count] = edge
                    count += 1
            found.piles[pile].size = 0
        return result[:count]

    cdef join(self, const Edge[::1] edges, int32_t[::1] roots):
        """Join each component along its first edge, and return the roots that are left."""
        cdef const int32_t* components = self.outgoing.components
        cdef int32_t* parents = &self.parents[0]
        cdef Index i, left = 0
        cdef int64_t choice
        cdef int32_t root
        with nogil:
            for i in range(edges.shape[0]):
                choice, root = <int64_t>edges[i].source << 32 | edges[i].target, components[edges[i].source]
                self.choices[root] = min(self.choices[root], choice)
            for i in range(roots.shape[0]):
                if roots[i] != self.largest:
                    unite(parents, roots[i], <int32_t>self.choices[roots[i]])
            for i in range(roots.shape[0]):
                root = find_root(parents, roots[i])
                self.sizes[root] += self.sizes[roots[i]] if root != roots[i] else 0
                roots[left] = roots[i]
                left += root == roots[i]
            self.largest = roots[0]
            for i in range(left):
                self.largest = roots[i] if self.sizes[roots[i]] > self.sizes[self.largest] else self.largest
        return np.asarray(roots[:left])


cdef struct Step:
    void* forest
    void* function


ctypedef void (*StepFunction)(Forest, Index, Index) noexcept nogil


cdef void step_task(void* pointer, Index task, int worker) noexcept nogil:
    cdef Step* job = <Step*>pointer
    cdef Index last = min((task + 1) * POINTS_PER_TASK, (<Forest>job.forest).n)
    (<StepFunction>job.function)(<Forest>job.forest, task * POINTS_PER_TASK, last)


cdef void weigh_lists(Forest forest, Index first, Index last) noexcept nogil:
    cdef Index width = forest.lists.width, point, at
    cdef double alpha = forest.outgoing.alpha
    cdef const double* cores = &forest.lists.cores[0]
    cdef const int32_t* targets = forest.lists.targets
    cdef double* weights = forest.lists.weights
    for point in range(first, last):
        for at in range(point * width, (point + 1) * width):
            weights[at] = max(cores[point], cores[targets[at]], weights[at] if alpha == 1 else weights[at] / alpha)
        forest.outgoing.floors[point] = max(cores[point], forest.lists.reaches[point] / alpha)
        forest.outgoing.lightest[point] = Edge(INFINITY, <int32_t>point, <int32_t>point)


cdef void name_components(Forest forest, Index first, Index last) noexcept nogil:
    cdef Index point, leaf
    for point in range(first, last):
        forest.outgoing.components[point] = find_root(&forest.parents[0], <int32_t>point)
        forest.outgoing.bounds[point], forest.choices[point] = INFINITY, 0x7fffffffffffffffLL
    for leaf in range(first // LEAF, ceil_div(last, LEAF)):
        forest.outgoing.survey_leaf(leaf)


cdef void read_lists(Forest forest, Index first, Index last) noexcept nogil:
    cdef Index width = forest.lists.width, point, at
    cdef const int32_t* components = forest.outgoing.components
    cdef const int32_t* targets = forest.lists.targets
    cdef const double* weights = forest.lists.weights
    cdef const Edge* lightest = forest.outgoing.lightest
    cdef double[2] penalties = [INFINITY, 0]  # looked up, since a branch would be a guess
    cdef double least
    cdef int32_t own, outside, any_outside
    for point in range(first, last):
        own, least, any_outside = components[point], INFINITY, 0
        if own == forest.largest:
            continue
        for at in range(point * width, (point + (forest.listed[point] >= 0)) * width):
            outside = components[targets[at]] != own
            least, any_outside = min(least, weights[at] + penalties[outside]), any_outside | outside
        forest.listed[point] = least if any_outside else -1
        if components[lightest[point].target] != own:
            least = min(least, lightest[point].weight)
        lower_shared(forest.outgoing.bounds + own, least)


cdef void mark_searchers(Forest forest, Index first, Index last) noexcept nogil:
    cdef const int32_t* components = forest.outgoing.components
    cdef const double* floors = forest.outgoing.floors
    cdef const double* bounds = forest.outgoing.bounds
    cdef uint8_t* searching = &forest.searching[0]
    cdef int32_t largest = forest.largest
    cdef Index point
    for point in range(first, last):
        searching[point] = (components[point] != largest) & (floors[point] <= bounds[components[point]])


cdef void list_edges(Forest forest, Index first, Index last) noexcept nogil:
    """Count the listed edges that are the lightest out of their components or, once there is room, write them."""
    cdef Index width = forest.lists.width, task = first // POINTS_PER_TASK, point, i
    cdef Index count = forest.places[task] if forest.edges else 0
    cdef const int32_t* components = forest.outgoing.components
    cdef const int32_t* targets
    cdef const double* weights
    cdef double bound
    cdef Lanes tied
    for point in range(first, last):
        bound = forest.outgoing.bounds[components[point]]
        if forest.listed[point] != bound or components[point] == forest.largest:
            continue
        targets, weights, tied = forest.lists.targets + point * width, forest.lists.weights + point * width, 0
        for i in range(width):
            tied |= <Lanes>((weights[i] == bound) & (components[targets[i]] != components[point])) << i
        count += 0 if forest.edges else count_bits(tied)
        while tied and forest.edges:
            forest.edges[count] = Edge(bound, <int32_t>point, targets[lowest_bit(tied)])
            count, tied = count + 1, tied & (tied - 1)
    if not forest.edges:
        forest.places[task + 1] = count


def spanning_edges(Search search, Index min_samples, double alpha):
    """Return each point's core distance, and arrays of the edges that lie in any minimum spanning tree.

    The core distance is that of the `min_samples`-th nearest row, counting the point's own.
    """
    cdef Shortlists lists = Shortlists(search, min_samples)
    search.scan(lists)
    rounds = Forest(search, lists, alpha).grow()
    cores = np.asarray(lists.cores)
    return cores, rounds
