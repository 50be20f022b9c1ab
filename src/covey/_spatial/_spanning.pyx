"""Borůvka's algorithm under mutual reachability: max(both core distances, distance / alpha).

In each round a component records all its lightest outgoing edges and joins along one of them. The
record then holds every edge of every minimum spanning tree, so that ties can be settled in any way.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t

from covey._core._arena cimport Piles
from covey._core._builtins cimport count_bits, load_shared, lower_shared, lowest_bit
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._simd._dispatch cimport LEAF, Index, Lanes
from covey._spatial._outgoing cimport Edge, Outgoing, Shortlists
from covey._spatial._search cimport Search
from covey._spatial._union cimport find_root, unite

import numpy as np

EDGE = np.dtype([("weight", np.float64), ("source", np.int32), ("target", np.int32)])

cdef Index POINTS_PER_TASK = 1024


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
    cdef double[::1] listed  # at most its lightest listed outgoing edge; negative once there is none
    cdef Lanes[::1] tied  # the listed edges that are the lightest out of its component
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
        self.searching, self.tied = np.empty(self.n, np.uint8), np.empty(self.n, np.uint32)
        self.places = np.zeros(self.n_tasks + 1, np.intp)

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
            if len(rounds) == 1:
                rounds[0] = rounds[0][:self.drop_alike(rounds[0])].copy()
        return rounds

    cdef lightest_edges(self):
        self.each_point(count_edges)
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

    cdef Index drop_alike(self, Edge[::1] edges) noexcept:
        """Thin the first round's edges, in which a point ties with about half its neighbours, and count the rest.

        Targets that this round has joined by lighter edges are one cluster by then, so the lowest row stands for all.
        """
        cdef const double* bounds = self.outgoing.bounds
        cdef const int32_t* rows = self.search.rows
        cdef int32_t[4] clusters
        cdef Index[4] places
        cdef Index kept = 0, n_clusters = 0, i, c
        cdef int32_t cluster, other, source = -1
        cdef Edge edge
        for i in range(edges.shape[0]):
            edge, c = edges[i], 0
            n_clusters, source = n_clusters if edge.source == source else 0, edge.source
            cluster = find_root(&self.parents[0], edge.target) if bounds[edge.target] < edge.weight else -1
            while c < n_clusters and clusters[c] != cluster:
                c += 1
            if c < n_clusters:
                other = edges[places[c]].target
                edges[places[c]].target = edge.target if rows[edge.target] < rows[other] else other
                continue
            if cluster >= 0 and n_clusters < 4:
                clusters[c], places[c], n_clusters = cluster, kept, n_clusters + 1
            edges[kept] = edge
            kept += 1
        return kept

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
    cdef const double* floors = forest.outgoing.floors
    cdef double* bounds = forest.outgoing.bounds
    cdef double[2] penalties = [INFINITY, 0]  # looked up, since a branch would be a guess
    cdef double least
    cdef int32_t own, outside, any_outside
    for point in range(first, last):
        own, least, any_outside = components[point], INFINITY, 0
        if own == forest.largest or min(floors[point], forest.listed[point]) > load_shared(bounds + own):
            continue  # neither its listed edges nor its others can be the lightest
        for at in range(point * width, (point + (forest.listed[point] >= 0)) * width):
            outside = components[targets[at]] != own
            least, any_outside = min(least, weights[at] + penalties[outside]), any_outside | outside
        forest.listed[point] = least if any_outside else -1
        if components[lightest[point].target] != own:
            least = min(least, lightest[point].weight)
        lower_shared(bounds + own, least)


cdef void mark_searchers(Forest forest, Index first, Index last) noexcept nogil:
    cdef const int32_t* components = forest.outgoing.components
    cdef const double* floors = forest.outgoing.floors
    cdef const double* bounds = forest.outgoing.bounds
    cdef uint8_t* searching = &forest.searching[0]
    cdef int32_t largest = forest.largest
    cdef Index point
    for point in range(first, last):
        searching[point] = (components[point] != largest) & (floors[point] <= bounds[components[point]])


cdef void count_edges(Forest forest, Index first, Index last) noexcept nogil:
    cdef Index width = forest.lists.width, count = 0, point, i
    cdef const int32_t* components = forest.outgoing.components
    cdef const int32_t* targets
    cdef const double* weights
    cdef double bound
    cdef Lanes tied
    for point in range(first, last):
        bound, tied = forest.outgoing.bounds[components[point]], 0
        if forest.listed[point] == bound and components[point] != forest.largest:
            targets, weights = forest.lists.targets + point * width, forest.lists.weights + point * width
            for i in range(width):
                tied |= <Lanes>((weights[i] == bound) & (components[targets[i]] != components[point])) << i
            count += count_bits(tied)
        forest.tied[point] = tied
    forest.places[first // POINTS_PER_TASK + 1] = count


cdef void list_edges(Forest forest, Index first, Index last) noexcept nogil:
    cdef Edge* edge = forest.edges + forest.places[first // POINTS_PER_TASK]
    cdef const int32_t* targets
    cdef Index point
    cdef Lanes tied
    for point in range(first, last):
        tied, targets = forest.tied[point], forest.lists.targets + point * forest.lists.width
        while tied:
            edge[0] = Edge(forest.listed[point], <int32_t>point, targets[lowest_bit(tied)])
            edge, tied = edge + 1, tied & (tied - 1)


def spanning_edges(Search search, Index min_samples, double alpha):
    """Return each point's core distance, and arrays of the edges that lie in any minimum spanning tree.

    The core distance is that of the `min_samples`-th nearest row, counting the point's own.
    """
    cdef Shortlists lists = Shortlists(search, min_samples)
    search.scan(lists)
    return np.asarray(lists.cores), Forest(search, lists, alpha).grow()
