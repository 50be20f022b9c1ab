"""Ward's costs from the clusters' centroids: their squared distance, over the sum of their inverse sizes."""

cimport cython
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t

from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._core._rows cimport Rows
from covey._simd._dispatch cimport LEAF, TALLEST_TILE, Index, Pick, simd
from covey._spatial._boxes cimport BoxedTree, leaf_values, squared_gap
from covey._spatial._kdtree cimport Node
from covey._spatial._tiles cimport Tiles
from covey.cluster._merging cimport Clusters, Pair

import numpy as np

from covey._spatial._dense_tiles import DenseTiles

cdef Index QUERIES_PER_TASK = 64
cdef Index SAMPLE = 32  # searches
cdef Index FEWEST_TO_SCREEN = 48  # columns
cdef double SLACK = 1 + 2.0 ** -8  # twice the relative error of a float32 tile

cdef enum:
    HELD = 512


cdef class Centroids(Clusters):
    """Clusters of these sizes about the float64 rows of `centres`, which it overwrites."""

    cdef double[:, ::1] centres
    cdef Rows rows
    cdef const int32_t* wanted
    cdef Index n_wanted

    def __init__(self, centres, sizes):
        self.centres, self.rows = centres, Rows(centres)
        self.begin(sizes)

    cdef int merge(self, Pair* pairs, Index count) except -1:
        cdef Index i, j, kept, gone
        cdef double share
        for i in range(count):
            kept, gone = pairs[i].kept, pairs[i].gone
            share = self.sizes[gone] / (self.sizes[kept] + self.sizes[gone])
            for j in range(self.rows.d):
                self.centres[kept, j] += share * (self.centres[gone, j] - self.centres[kept, j])
        return 0

    cdef still_live(self, const int32_t[::1] ids):
        result = np.empty(self.n_live, np.int32)
        cdef int32_t[::1] out = result
        cdef Index count = 0, i
        for i in range(ids.shape[0]):
            if self.sizes[ids[i]]:
                out[count], count = ids[i], count + 1
        return result


@cython.final
cdef class CentroidsInTiles(Centroids):
    """Finds the nearest by brute force. Wide centroids are screened in float32."""

    cdef Tiles tiles
    cdef bint screens
    cdef object live
    cdef double* inverses  # of the held clusters' sizes
    cdef Index* lanes  # by cluster; its place among the held ones, if it is held

    def __init__(self, centres, sizes):
        Centroids.__init__(self, centres, sizes)
        self.screens = self.rows.d >= FEWEST_TO_SCREEN
        self.tiles = DenseTiles(self.rows, self.rows, "sqeuclidean", min(self.n, HELD), self.screens)
        self.live = np.arange(self.n, dtype=np.int32)
        self.inverses = <double*>self.take(self.tiles.width, sizeof(double))
        self.lanes = <Index*>self.zeros(self.n, sizeof(Index))

    cdef int find_nearest(self, int32_t* wanted, Index count) except -1:
        self.live = self.still_live(self.live)
        cdef const Index[::1] live = self.live.astype(np.intp)
        cdef Index first, i
        cdef int threads = min(self.tiles.threads, threads_for(count * self.n_live * self.tiles.cost))
        self.wanted, self.n_wanted = wanted, count
        for i in range(count):
            self.costs[wanted[i]] = INFINITY
        for first in range(0, self.n_live, self.tiles.width):
            self.tiles.hold(&live[first], min(self.tiles.width, self.n_live - first))
            for i in range(self.tiles.n_held):
                self.inverses[i], self.lanes[live[first + i]] = 1 / self.sizes[live[first + i]], i
            parallel(scan_tile, <void*>self, ceil_div(count, self.tiles.height), threads)
        return 0

    cdef void scan(self, Index task, int worker) noexcept nogil:
        cdef Index first = task * self.tiles.height, count = min(self.tiles.height, self.n_wanted - first), i, lane
        cdef Index[TALLEST_TILE] ids
        cdef Pick pick
        ids[0] = 0
        for i in range(count):
            ids[i] = self.wanted[first + i]
        cdef double* squares = self.tiles.compute(ids, count, worker)
        for i in range(count):
            lane = self.lanes[ids[i]]
            if lane < self.tiles.n_held and self.tiles.held[lane] == ids[i]:
                squares[lane] = NAN
            pick = simd.least_ratio(squares, self.inverses, 1 / self.sizes[ids[i]], self.tiles.n_held)
            if self.screens and pick.value <= self.costs[ids[i]] * SLACK:
                pick = self.measure_least(ids[i], squares, min(pick.value, self.costs[ids[i]]) * SLACK)
            if pick.value < self.costs[ids[i]]:
                self.costs[ids[i]], self.nearest[ids[i]] = pick.value, <int32_t>self.tiles.held[pick.place]
            squares += self.tiles.stride

    cdef Pick measure_least(self, Index cluster, const double* screened, double limit) noexcept nogil:
        """The cheapest, by direct differences, of the held clusters whose screened costs are within the limit."""
        cdef Index[HELD] lanes, ids
        cdef double[HELD] squares
        cdef Index count = 0, i
        cdef double inverse = 1 / self.sizes[cluster], cost
        cdef Pick best = Pick(INFINITY, 0, 0)
        ids[0] = 0
        for i in range(self.tiles.n_held):
            if screened[i] <= limit * (inverse + self.inverses[i]):
                lanes[count], ids[count], count = i, self.tiles.held[i], count + 1
        simd.pair_distances(&self.rows.view, ids, &self.centres[cluster, 0], NULL, count, squares)
        for i in range(count):
            cost = squares[i] / (inverse + self.inverses[lanes[i]])
            if cost < best.value:
                best.value, best.place = cost, lanes[i]
        return best


cdef void scan_tile(void* clusters, Index task, int worker) noexcept nogil:
    (<CentroidsInTiles>clusters).scan(task, worker)


cdef struct Query:
    const double* centre
    double inverse, cost
    Index point, nearest
    Index leaves  # scanned so far


@cython.final
cdef class CentroidsInTree(Centroids):
    """Finds the nearest in a KD-tree, which is built anew whenever half its points have merged away."""

    cdef BoxedTree tree
    cdef int32_t[::1] points  # by cluster
    cdef double[::1] inverses  # by point; NaN where there is none
    cdef double[::1] lightest  # by node: at least the greatest inverse size in it

    cdef int build(self) except -1:
        ids = np.arange(self.n, dtype=np.int32) if self.tree is None else self.still_live(self.tree.tree.order)
        if self.tree is None:
            self.points = np.empty(self.n, np.int32)
        self.tree = BoxedTree(self.rows, ids)
        self.inverses, self.lightest = np.full(self.tree.tree.n_leaves * LEAF, NAN), np.zeros(self.tree.tree.n_nodes)
        cdef Index point, number
        cdef Node node
        for point in range(self.n_live):
            self.points[self.tree.tree.rows[point]] = <int32_t>point
            self.inverses[point] = 1 / self.sizes[self.tree.tree.rows[point]]
        for number in range(self.tree.tree.n_nodes - 1, -1, -1):
            node = self.tree.nodes[number]
            if node.right:
                self.lightest[number] = max(self.lightest[number + 1], self.lightest[node.right])
            for point in range(node.first * LEAF, 0 if node.right else min((node.first + 1) * LEAF, self.n_live)):
                self.lightest[number] = max(self.lightest[number], self.inverses[point])
        return 0

    cdef int merge(self, Pair* pairs, Index count) except -1:
        cdef Index i, kept, gone
        Centroids.merge(self, pairs, count)
        for i in range(count):
            kept, gone = pairs[i].kept, pairs[i].gone
            self.inverses[self.points[kept]] = 1 / (self.sizes[kept] + self.sizes[gone])
            self.inverses[self.points[gone]] = NAN
            self.tree.move(self.points[kept], &self.centres[kept, 0])
        return 0

    cdef int find_nearest(self, int32_t* wanted, Index count) except -1:
        if self.tree is None or 2 * self.n_live < self.tree.tree.n:
            self.build()
        self.wanted, self.n_wanted = wanted, count
        cdef int threads = threads_for(400.0 * count * self.rows.d)
        return parallel(search_tree, <void*>self, ceil_div(count, QUERIES_PER_TASK), threads)

    cdef void search(self, Index task) noexcept nogil:
        cdef Index i, cluster
        cdef Query query
        for i in range(task * QUERIES_PER_TASK, min((task + 1) * QUERIES_PER_TASK, self.n_wanted)):
            cluster = self.wanted[i]
            query = self.answered(cluster)
            self.costs[cluster], self.nearest[cluster] = query.cost, self.tree.tree.rows[query.nearest]

    def share_scanned(self):
        """Return the share of the tree that a search reads, from a sample of them."""
        cdef Index leaves = 0, i
        self.build()
        for i in range(SAMPLE):
            leaves += self.answered(i * self.n // SAMPLE).leaves
        return leaves / <double>(SAMPLE * self.tree.tree.n_leaves)

    cdef Query answered(self, Index cluster) noexcept nogil:
        cdef Query query = Query(
            &self.centres[cluster, 0], 1 / self.sizes[cluster], INFINITY, self.points[cluster], 0, 0
        )
        self.outwards(&query, 0)
        return query

    cdef void outwards(self, Query* query, Index number) noexcept nogil:
        """Search a node that holds the query's own point, from its leaf up."""
        cdef Index right = self.tree.nodes[number].right
        if not right:
            self.scan_leaf(query, self.tree.nodes[number].first)
            return
        cdef bint left = query.point < self.tree.nodes[right].first * LEAF
        self.outwards(query, number + 1 if left else right)
        if self.bound(query, right if left else number + 1) < query.cost:
            self.inwards(query, right if left else number + 1)

    cdef void inwards(self, Query* query, Index number) noexcept nogil:
        cdef Index near = number + 1, far = self.tree.nodes[number].right
        if not far:
            self.scan_leaf(query, self.tree.nodes[number].first)
            return
        cdef double low = self.bound(query, near), high = self.bound(query, far)
        if high < low:
            near, far, low, high = far, near, high, low
        if low < query.cost:
            self.inwards(query, near)
        if high < query.cost:
            self.inwards(query, far)

    cdef inline double bound(self, const Query* query, Index node) noexcept nogil:
        cdef double gap = squared_gap(self.tree.boxes + 2 * self.tree.columns * node, self.tree.columns, query.centre)
        return gap / (query.inverse + self.lightest[node])

    cdef void scan_leaf(self, Query* query, Index leaf) noexcept nogil:
        cdef double[LEAF] squares
        query.leaves += 1
        simd.leaf_squares(leaf_values(self.tree.leaves, self.tree.d, leaf), self.tree.d, query.centre, squares)
        if query.point // LEAF == leaf:
            squares[query.point % LEAF] = NAN
        cdef Pick pick = simd.least_ratio(squares, &self.inverses[leaf * LEAF], query.inverse, LEAF)
        if pick.value < query.cost:
            query.cost, query.nearest = pick.value, leaf * LEAF + pick.place


cdef void search_tree(void* clusters, Index task, int worker) noexcept nogil:
    (<CentroidsInTree>clusters).search(task)
