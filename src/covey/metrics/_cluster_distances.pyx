"""For each row: its summed distance to its own cluster, and its least mean distance to another.

Rows are sorted by cluster and cut into blocks, each a part of one cluster or several whole ones.
A pair of blocks is computed once and gives each of its rows one number about the other block.
Every row meets the blocks in order, so one running sum a row is all the memory needed.
"""

cimport cython
from libc.math cimport INFINITY, isnan, sqrt
from libc.string cimport memcpy, memset

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._core._rows cimport Rows, read_row, stored_value
from covey._simd._dispatch cimport Index, RowView, simd
from covey._spatial._tiles cimport Tiles

import numpy as np

cdef enum:
    BLOCK = 512  # the most rows in one


def block_rows(n, d):
    """Return how wide to make the tiles. Narrow rows need long blocks to repay fetching them."""
    return min(n, BLOCK if d <= 24 and n > 16 * BLOCK else BLOCK // 2)


cdef Index longest_block(Tiles tiles) noexcept:
    """Less than the tiles' width where distances are so dear that a task would keep Ctrl-C waiting.

    Few such rows are cut up too, as a block meets each of its own pairs twice.
    """
    cdef Index sixteens = <Index>sqrt(2e6 / (tiles.cost + 1))
    return min(tiles.width, 16 * max(1, min(sixteens, 1 + tiles.n // 48) if tiles.cost > 200 else sixteens))


cdef struct Block:
    Index start, stop  # places in the sorted order
    Index cluster, n_clusters


cdef inline double least(double a, double b) noexcept nogil:
    return a if a < b or isnan(a) else b


cdef void pair_task(void* sweep, Index task, int worker) noexcept nogil:
    (<Sweep>sweep).pair((<Sweep>sweep).held + task, worker)


@cython.final
cdef class Sweep(Arena):
    cdef Tiles tiles
    cdef const Index[::1] order, edges, cluster_at
    cdef Block* parts
    cdef Index n_parts, held
    cdef double[::1] within, nearest, pending  # in sorted order
    cdef double* reports  # for each block, its number for each held row

    def __init__(self, Tiles tiles, labels, sizes):
        self.tiles = tiles
        self.order = np.argsort(labels, kind="stable")
        self.cluster_at = labels[self.order]
        self.edges = np.concatenate([[0], np.cumsum(sizes)])
        self.within, self.nearest, self.pending = np.zeros(tiles.n), np.full(tiles.n, np.inf), np.zeros(tiles.n)
        cdef Index longest = longest_block(tiles)
        self.parts = <Block*>self.take(len(sizes) + tiles.n // longest, sizeof(Block))
        self.cut(longest)
        self.reports = <double*>self.take(self.n_parts * tiles.width, sizeof(double))

    cdef void cut(self, Index longest) noexcept:
        cdef Index start = 0, stop, first, last, n = self.tiles.n
        while start < n:
            first = last = self.cluster_at[start]
            stop = min(start + longest, self.edges[first + 1])
            if start == self.edges[first]:
                while stop < n and self.edges[self.cluster_at[stop] + 1] <= start + longest:
                    last += 1
                    stop = self.edges[last + 1]
            self.parts[self.n_parts] = Block(start, stop, first, last - first + 1)
            self.n_parts += 1
            start = stop

    cdef inline double size(self, Index cluster) noexcept nogil:
        return self.edges[cluster + 1] - self.edges[cluster]

    cdef run(self, bint own_only):
        """Meet every pair of blocks, or only those that share a cluster. Returns both figures."""
        cdef Block block
        cdef Index other, place, stop = 0
        cdef double work
        for self.held in range(self.n_parts):
            block = self.parts[self.held]
            while stop < self.n_parts and (not own_only or self.parts[stop].cluster <= block.cluster):
                stop += 1
            work = self.tiles.cost * (block.stop - block.start) * (self.parts[stop - 1].stop - block.start)
            self.tiles.hold(&self.order[block.start], block.stop - block.start)
            parallel(pair_task, <void*>self, stop - self.held, min(self.tiles.threads, threads_for(work)))
            self.tiles.check()
            for other in range(self.held, stop):
                for place in range(block.start, block.stop):
                    self.meet(place, self.parts[other], self.reports[other * self.tiles.width + place - block.start])
        within, nearest = np.empty(self.tiles.n), np.empty(self.tiles.n)
        within[self.order], nearest[self.order] = self.within, self.nearest
        return within, nearest

    cdef inline void meet(self, Index place, Block block, double number) noexcept nogil:
        """Tell a row its summed distance to a block of one cluster, or its least mean to one of several."""
        if block.n_clusters > 1:
            self.nearest[place] = least(self.nearest[place], number)
            return
        self.pending[place] += number
        if block.stop == self.edges[block.cluster + 1]:
            self.close(place, block.cluster, self.pending[place], &self.nearest[place])
            self.pending[place] = 0

    cdef inline void close(self, Index place, Index cluster, double total, double* nearest) noexcept nogil:
        """Take note of a row's summed distance to a whole cluster."""
        if cluster == self.cluster_at[place]:
            self.within[place] = total
        else:
            nearest[0] = least(nearest[0], total / self.size(cluster))

    cdef void pair(self, Index other, int worker) noexcept nogil:
        cdef Block held = self.parts[self.held], block = self.parts[other]
        cdef Index width = held.stop - held.start, first = block.start, count, i
        cdef double[BLOCK] lane_totals, row_totals
        cdef double* report = self.reports + other * self.tiles.width
        cdef double* tile
        for i in range(width):
            lane_totals[i], report[i] = 0, INFINITY
        while first < block.stop:
            count = min(self.tiles.height, block.stop - first)
            tile = self.tiles.compute(&self.order[first], count, worker)
            for i in range(count if other == self.held else 0):
                tile[i * self.tiles.stride + first + i - held.start] = 0
            self.add_tile(tile, first, count, block, lane_totals, row_totals, report)
            for i in range(0 if other == self.held else count):
                if held.n_clusters > 1:
                    row_totals[i] = self.least_mean(tile + i * self.tiles.stride, held)
                self.meet(first + i, held, row_totals[i])
            first += count
        if block.n_clusters == 1:
            memcpy(report, lane_totals, width * sizeof(double))

    cdef void add_tile(
        self, const double* tile, Index first, Index count, Block block, double* lane_totals,
        double* row_totals, double* report,
    ) noexcept nogil:
        """Sum a tile both ways. In a block of several clusters, close each one that ends here."""
        cdef Block held = self.parts[self.held]
        cdef Index width = held.stop - held.start, done = 0, cluster, stop, lane
        while done < count:
            cluster = self.cluster_at[first + done]
            stop = min(count, self.edges[cluster + 1] - first)
            simd.add_rows(
                tile + done * self.tiles.stride, stop - done, width, self.tiles.stride, lane_totals,
                row_totals + done,
            )
            if block.n_clusters > 1 and first + stop == self.edges[cluster + 1]:
                for lane in range(width):
                    self.close(held.start + lane, cluster, lane_totals[lane], report + lane)
                    lane_totals[lane] = 0
            done = stop

    cdef double least_mean(self, const double* row, Block block) noexcept nogil:
        cdef double best = INFINITY, total
        cdef Index cluster, place
        for cluster in range(block.cluster, block.cluster + block.n_clusters):
            total = 0
            for place in range(self.edges[cluster], self.edges[cluster + 1]):
                total += row[place - block.start]
            best = least(best, total / self.size(cluster))
        return best


def from_tiles(Tiles tiles, labels, sizes):
    """Return both figures. `labels` count from zero, and `sizes` are their counts."""
    return Sweep(tiles, labels, sizes).run(False)


def sums_within(Tiles tiles, labels, sizes):
    """Return the first figure alone."""
    return Sweep(tiles, labels, sizes).run(True)[0]


cdef struct GroupJob:
    void* tiles
    const Index* ids
    Index count
    double* sums


cdef void group_task(void* pointer, Index task, int worker) noexcept nogil:
    cdef GroupJob* job = <GroupJob*>pointer
    cdef Index height = (<Tiles>job.tiles).height, first = task * height, count = min(height, job.count - first), i
    cdef double[BLOCK] totals
    cdef const double* tile = (<Tiles>job.tiles).compute(job.ids + first, count, worker)
    simd.add_rows(tile, count, (<Tiles>job.tiles).n_held, (<Tiles>job.tiles).stride, NULL, totals)
    for i in range(count):
        job.sums[first + i] += totals[i]


def sums_to_group(Tiles tiles, const Index[::1] ids, const Index[::1] group):
    """Return the summed distance from each of the rows `ids` to the rows `group`."""
    result = np.zeros(ids.shape[0])
    if not len(result):
        return result
    cdef double[::1] sums = result
    cdef GroupJob job = GroupJob(<void*>tiles, &ids[0], ids.shape[0], &sums[0])
    cdef Index first = 0, size
    while first < group.shape[0]:
        size = min(longest_block(tiles), group.shape[0] - first)
        tiles.hold(&group[first], size)
        parallel(
            group_task, &job, ceil_div(job.count, tiles.height),
            min(tiles.threads, threads_for(tiles.cost * size * job.count)),
        )
        tiles.check()
        first += size
    return result


cdef struct MatrixJob:
    const RowView* view
    const Index* labels
    const Index* sizes
    Index k, block
    double* room  # for each worker: a row, then a sum for each cluster
    double* out  # for each row: within, nearest, and its lowest entry


cdef void matrix_task(void* pointer, Index task, int worker) noexcept nogil:
    cdef MatrixJob* job = <MatrixJob*>pointer
    cdef const RowView* view = job.view
    cdef double* row = job.room + worker * (view.n + job.k)
    cdef double* sums = row + view.n
    cdef double value, lowest, nearest
    cdef Index i, j
    for i in range(task * job.block, min((task + 1) * job.block, view.n)):
        memset(sums, 0, job.k * sizeof(double))
        lowest, nearest = 0, INFINITY
        if view.indptr:
            for j in range(view.indptr[i], view.indptr[i + 1]):
                value = stored_value(view, i, j)
                sums[job.labels[view.indices[j]]] += value
                lowest = min(lowest, value)
        else:
            read_row(view, i, row)
            for j in range(view.n):
                sums[job.labels[j]] += row[j]
                lowest = min(lowest, row[j])
        for j in range(job.k):
            if j != job.labels[i]:
                nearest = min(nearest, sums[j] / job.sizes[j])
        job.out[3 * i], job.out[3 * i + 1], job.out[3 * i + 2] = sums[job.labels[i]], nearest, lowest


def from_matrix(Rows distances, const Index[::1] labels, const Index[::1] sizes):
    """Return both figures from a square matrix of distances, and its lowest entry if below zero."""
    cdef Index n = distances.n, k = sizes.shape[0]
    cdef int threads = threads_for(2 * n * (distances.width + k))
    cdef double[::1] room = np.empty(threads * (n + k))
    result = np.empty((n, 3))
    cdef double[:, ::1] out = result
    cdef MatrixJob job = MatrixJob(&distances.view, &labels[0], &sizes[0], k, 32, &room[0], &out[0, 0])
    parallel(matrix_task, &job, ceil_div(n, job.block), threads)
    return result[:, 0], result[:, 1], result[:, 2].min()
