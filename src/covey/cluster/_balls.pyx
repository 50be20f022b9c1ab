"""The mean of the rows within a radius of each of many centres, and the distance of each row's k-th nearest."""

cimport cython
from libc.float cimport DBL_MAX
from libc.stdint cimport int32_t

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._core._rows cimport Rows, count_from, read_row
from covey._simd._dispatch cimport LEAF, TALLEST_TILE, Index, simd
from covey._spatial._boxes cimport BoxedTree, leaf_values, squared_gap
from covey._spatial._kdtree cimport Node
from covey._spatial._select cimport settle
from covey._spatial._tiles cimport Tiles

import numpy as np

cdef Index DEEPEST = 400  # the tree's uneven cuts allow no more levels


cdef inline double squared_reach(const double* box, Index columns, const double* point) noexcept nogil:
    cdef double total = 0, gap
    cdef Index j
    for j in range(columns):
        gap = max(point[j] - box[j], box[columns + j] - point[j])
        total += gap * gap
    return total


@cython.final
cdef class Balls(Arena):
    """Each node holds the sum of its rows, and a ball that takes in a whole node takes that.

    Sums always follow the tree, so the same rows give the same bits, wherever the ball's centre is.
    """

    cdef BoxedTree tree
    cdef Index d, per_task
    cdef double limit
    cdef double* sums  # by node
    cdef double* rooms
    cdef const double[:, ::1] centres
    cdef double[:, ::1] means
    cdef Index[::1] counts

    def __init__(self, Rows rows, double radius):
        self.tree, self.d, self.limit = BoxedTree(rows, np.arange(rows.n, dtype=np.int32)), rows.d, radius * radius
        self.limit = min(self.limit, DBL_MAX)
        self.sums = <double*>self.take(self.tree.tree.n_nodes * rows.d, sizeof(double))
        cdef double* inside = <double*>self.take(rows.d, sizeof(double))
        cdef Index d = rows.d, number, j
        cdef Node node
        read_row(&rows.view, 0, inside)
        for number in range(self.tree.tree.n_nodes - 1, -1, -1):
            node = self.tree.nodes[number]
            if not node.right:
                simd.ball_sums(leaf_values(self.tree.leaves, d, node.first), d, inside, DBL_MAX, self.sums + number * d)
            for j in range(d if node.right else 0):
                self.sums[number * d + j] = self.sums[(number + 1) * d + j] + self.sums[node.right * d + j]

    cdef Index add_up(self, Index number, const double* centre, double* sums) noexcept nogil:
        """Count a node's rows in the ball and, if there are any, write their sums. The memory after those is spare."""
        cdef Index d = self.d, columns = self.tree.columns, left, right, j
        cdef const double* box = self.tree.boxes + 2 * columns * number
        cdef Node node = self.tree.nodes[number]
        if squared_gap(box, columns, centre) > self.limit:
            return 0
        if columns == d and squared_reach(box, d, centre) <= self.limit:
            for j in range(d):
                sums[j] = self.sums[number * d + j]
            return min(<Index>node.size * LEAF, self.tree.tree.n - <Index>node.first * LEAF)
        if not node.right:
            return simd.ball_sums(leaf_values(self.tree.leaves, d, node.first), d, centre, self.limit, sums)
        left = self.add_up(number + 1, centre, sums)
        right = self.add_up(node.right, centre, sums + d if left else sums)
        for j in range(d if left and right else 0):
            sums[j] += sums[d + j]
        return left + right

    cdef void shift(self, Index task, int worker) noexcept nogil:
        cdef double* sums = self.rooms + worker * DEEPEST * self.d
        cdef Index i, j
        for i in range(task * self.per_task, min((task + 1) * self.per_task, self.centres.shape[0])):
            self.counts[i] = self.add_up(0, &self.centres[i, 0], sums)
            for j in range(self.d):
                self.means[i, j] = sums[j] / self.counts[i] if self.counts[i] else self.centres[i, j]

    def means_about(self, centres):
        """Return the mean of the rows about each centre, or the centre if there are none, and their number."""
        means, counts = np.empty(centres.shape), np.empty(len(centres), np.intp)
        self.centres, self.means, self.counts = centres, means, counts
        cdef Arena arena = Arena()
        cdef int threads = threads_for(len(centres) * (500.0 + self.tree.tree.n * self.d / 16.0))
        self.rooms = <double*>arena.take(threads * DEEPEST * self.d, sizeof(double))
        self.per_task = max(1, min(32, (1 << 24) // (self.tree.tree.n * self.d)))
        parallel(shift_centres, <void*>self, ceil_div(len(centres), self.per_task), threads)
        return means, counts


cdef void shift_centres(void* balls, Index task, int worker) noexcept nogil:
    (<Balls>balls).shift(task, worker)


cdef struct Ranking:
    void* tiles
    Index k, height
    int32_t* items  # for each worker
    double* out


cdef void rank_rows(void* pointer, Index task, int worker) noexcept nogil:
    cdef Ranking job = (<Ranking*>pointer)[0]
    cdef Index n = (<Tiles>job.tiles).n, first = task * job.height, count = min(job.height, n - first), i, j
    cdef Index[TALLEST_TILE] ids
    cdef int32_t* items = job.items + worker * n
    count_from(first, count, ids)
    cdef double* values = (<Tiles>job.tiles).compute(ids, count, worker)
    for i in range(first, first + count):
        for j in range(n):
            items[j] = <int32_t>j
        settle(values, items, n, job.k - 1, job.k, NULL)
        job.out[i], values = values[job.k - 1], values + (<Tiles>job.tiles).stride


def kth_least(Tiles tiles, Index k):
    """Return the k-th least value of each row of dense tiles that can hold all the rows."""
    result = np.empty(tiles.n)
    cdef double[::1] out = result
    cdef const Index[::1] everyone = np.arange(tiles.n, dtype=np.intp)
    cdef int32_t[::1] items = np.empty(tiles.threads * tiles.n, np.int32)
    cdef Ranking job = Ranking(<void*>tiles, k, min(tiles.height, 4 if tiles.cost < 4 else 12), &items[0], &out[0])
    tiles.hold(&everyone[0], tiles.n)
    parallel(rank_rows, &job, ceil_div(tiles.n, job.height), tiles.threads)
    return result
