"""Each row's summed distance to each cluster of several labellings, with each pair of rows measured once.

The rows are sorted by their labels and cut into blocks, so a block touches few clusters. A tile times the
0-or-1 matrix of one side's clusters gives the other side's sums.
"""

cimport cython
from libc.string cimport memset

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel, round_up, threads_for
from covey._simd._dispatch cimport Index, Product, simd
from covey._spatial._tiles cimport Tiles

import numpy as np


@cython.final
cdef class SharedSums(Arena):
    """`clusters` has a row for each of `order`, and numbers the clusters of all the labellings together."""

    cdef readonly Index n_blocks
    cdef Tiles tiles
    cdef const Index[::1] order
    cdef const Index[::1] touched, starts  # the clusters of each block, and where those of each start
    cdef const Index[:, ::1] slots  # where a row's clusters are among its block's
    cdef double[:, ::1] totals  # a row for each cluster
    cdef Index held, widest, line, room_size
    cdef double* held_marks
    cdef double* reports  # for each entry of `touched`, its sums to the held rows
    cdef double* rooms  # for each worker: the marks of a tile's rows, then their sums

    def __init__(self, Tiles tiles, order, clusters):
        cdef Index k = clusters.max() + 1
        blocks = np.arange(tiles.n)[:, None] // tiles.width
        keys, places = np.unique((blocks * k + clusters).ravel(), return_inverse=True)
        self.tiles, self.order, self.n_blocks = tiles, order, ceil_div(tiles.n, tiles.width)
        starts = keys.searchsorted(np.arange(self.n_blocks + 1) * k)
        self.touched, self.starts, self.slots = keys % k, starts, places.reshape(clusters.shape) - starts[blocks]
        self.totals, self.widest = np.zeros((k, tiles.n)), round_up(np.diff(starts).max(), 8)
        self.line, self.room_size = round_up(tiles.width, 8), tiles.height * self.widest
        self.held_marks = <double*>self.take(tiles.width * self.widest, sizeof(double))
        self.reports = <double*>self.take(len(keys) * self.line, sizeof(double))
        self.rooms = <double*>self.take(tiles.threads * 2 * self.room_size, sizeof(double))

    @property
    def sums(self):
        return self.totals.base

    cdef inline Index count_of(self, Index block) noexcept nogil:
        return self.starts[block + 1] - self.starts[block]

    cdef void mark(self, Index first, Index count, Index stride, double* marks) noexcept nogil:
        cdef Index i, j
        memset(marks, 0, count * stride * sizeof(double))
        for i in range(count):
            for j in range(self.slots.shape[1]):
                marks[i * stride + self.slots[first + i, j]] = 1

    def meet_later_blocks(self, Index held):
        """Add the distances from one block to itself and to those after it."""
        cdef Index first = held * self.tiles.width, count = min(self.tiles.width, self.tiles.n - first), entry, i
        cdef double work = (self.tiles.cost + 2) * count * (self.tiles.n - first)
        cdef double* totals
        cdef const double* report
        self.held = held
        self.mark(first, count, round_up(self.count_of(held), 8), self.held_marks)
        self.tiles.hold(&self.order[first], count)
        parallel(block_task, <void*>self, self.n_blocks - held, min(self.tiles.threads, threads_for(work)))
        self.tiles.check()
        for entry in range(self.starts[held + 1], self.touched.shape[0]):
            totals, report = &self.totals[self.touched[entry], first], self.reports + entry * self.line
            for i in range(count):
                totals[i] += report[i]

    cdef void meet(self, Index block, int worker) noexcept nogil:
        cdef Index first = block * self.tiles.width, last = min(first + self.tiles.width, self.tiles.n), count, i
        cdef Index stride = self.tiles.stride, k = self.count_of(block)
        cdef double* marks = self.rooms + worker * 2 * self.room_size
        cdef double* report = self.reports + self.starts[block] * self.line
        cdef double* tile
        cdef Product product
        memset(report, 0, k * self.line * sizeof(double))
        while first < last:
            count = min(self.tiles.height, last - first)
            tile = self.tiles.compute(&self.order[first], count, worker)
            if block == self.held:
                for i in range(count):
                    tile[i * stride + first % self.tiles.width + i] = 0
            else:
                self.mark(first, count, k, marks)
                product = Product(marks, 0, 1, k, tile, stride, k, self.tiles.n_held, count, report, self.line)
                simd.add_product(&product, False)
            self.add_held_clusters(tile, first, count, marks + self.room_size)
            first += count

    cdef void add_held_clusters(self, const double* tile, Index first, Index count, double* sums) noexcept nogil:
        cdef Index k = self.count_of(self.held), width = round_up(k, 8), i, j
        cdef double* totals
        cdef Product product = Product(
            tile, 0, self.tiles.stride, 1, self.held_marks, width, count, k, self.tiles.n_held, sums, width
        )
        memset(sums, 0, count * width * sizeof(double))
        simd.add_product(&product, False)
        for j in range(k):
            totals = &self.totals[self.touched[self.starts[self.held] + j], first]
            for i in range(count):
                totals[i] += sums[i * width + j]


cdef void block_task(void* job, Index task, int worker) noexcept nogil:
    (<SharedSums>job).meet((<SharedSums>job).held + task, worker)
