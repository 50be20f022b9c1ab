"""The update step of Lloyd's algorithm: each cluster's sum, kept up from the rows that moved.

The sums are compensated. A row that leaves takes away all that it brought, and a column far
from zero keeps its digits.
"""

cimport cython
from libc.stdint cimport int32_t
from libc.string cimport memset

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._core._rows cimport count_from, view_of
from covey._simd._dispatch cimport Index, RowView, simd, sum_size
from covey.cluster._assignment cimport Assignment, Move

import numpy as np

cdef enum:
    QUEUE = 256
    MOST_STRIPES = 16


cdef Index moves_before(const Move* moves, Index count, Index offset) noexcept nogil:
    cdef Index low = 0, middle
    while low < count:
        middle = (low + count) // 2
        if moves[middle].offset < offset:
            low = middle + 1
        else:
            count = middle
    return low


cdef void follow_task(void* job, Index task, int worker) noexcept nogil:
    (<ClusterSums>job).follow_part(task)


cdef void mean_task(void* job, Index cluster, int worker) noexcept nogil:
    (<ClusterSums>job).mean(cluster)


@cython.final
cdef class ClusterSums(Arena):
    """Weighted sums of the rows under an assignment.

    Threads divide the rows into a number of stripes that the data alone fixes, and the clusters
    in any way, so the order of each sum never depends on the threads.
    """

    cdef Assignment assignment
    cdef const RowView* view
    cdef const double[::1] row_weights
    cdef bint weighted
    cdef Index k, sum_size, n_stripes, n_ranges
    cdef Index wave, n_waves  # each stripe is taken in waves, so that no task keeps Ctrl-C waiting
    cdef double* sums  # by stripe, then cluster
    cdef double[:, ::1] out
    cdef double[::1] cluster_weights
    cdef readonly object weights  # of each cluster, as of the last call of `means`

    def __init__(self, Assignment assignment, row_weights):
        self.assignment, self.view, self.k = assignment, &assignment.search.rows.view, assignment.k
        self.row_weights, self.weighted = row_weights, row_weights is not None
        self.sum_size = sum_size(self.view.d)
        self.n_stripes = max(1, min(<Index>MOST_STRIPES, assignment.n // (2 * self.k * self.sum_size + 1024)))
        self.sums = <double*>self.zeros(self.n_stripes * self.k * self.sum_size, sizeof(double))
        self.cluster_weights = self.weights = np.empty(self.k)

    def follow(self):
        """Apply the moves of the assignment's last update."""
        cdef Index block, moved = 0
        for block in range(self.assignment.n_blocks):
            moved += self.assignment.n_moves[block]
        cdef double work = moved * (40 + 3 * self.assignment.search.rows.width)
        cdef int threads = threads_for(work)
        self.n_ranges = min(self.k, ceil_div(threads, self.n_stripes))
        self.n_waves = 1 + <Index>(work / (3e8 * self.n_stripes))
        for self.wave in range(self.n_waves):
            parallel(follow_task, <void*>self, self.n_stripes * self.n_ranges, threads)

    cdef void follow_part(self, Index task) noexcept nogil:
        cdef Index stripe = task // self.n_ranges, part = task % self.n_ranges
        cdef Index piece = stripe * self.n_waves + self.wave, n_pieces = self.n_stripes * self.n_waves
        cdef Index start = piece * self.view.n // n_pieces, stop = (piece + 1) * self.view.n // n_pieces
        cdef Index low = part * self.k // self.n_ranges, high = (part + 1) * self.k // self.n_ranges
        cdef Index block, first, n_moves, i, row, count = 0
        cdef Index[QUEUE + 1] ids
        cdef int32_t[QUEUE + 1] clusters
        cdef double[QUEUE + 1] weights
        cdef double* sums = self.sums + stripe * self.k * self.sum_size
        cdef const int32_t* labels = self.assignment.label
        cdef const Move* moves
        cdef double weight
        for block in range(start // self.assignment.block, ceil_div(stop, self.assignment.block)):
            first = block * self.assignment.block
            moves = self.assignment.moves + first
            n_moves = self.assignment.n_moves[block]
            for i in range(moves_before(moves, n_moves, start - first), moves_before(moves, n_moves, stop - first)):
                row = first + moves[i].offset
                weight = self.row_weights[row] if self.weighted else 1
                if low <= moves[i].source < high:
                    ids[count], clusters[count], weights[count] = row, moves[i].source, -weight
                    count += 1
                if low <= labels[row] < high:
                    ids[count], clusters[count], weights[count] = row, labels[row], weight
                    count += 1
                if count >= QUEUE:
                    simd.accumulate(self.view, ids, clusters, weights, count, sums)
                    count = 0
        simd.accumulate(self.view, ids, clusters, weights, count, sums)

    def means(self, double[:, ::1] out):
        """Write each cluster's mean, or zero if it has no weight."""
        self.out = out
        parallel(mean_task, <void*>self, self.k, threads_for(self.k * self.sum_size * (1 + self.n_stripes) / 2))

    cdef void mean(self, Index cluster) noexcept nogil:
        cdef double* out = &self.out[cluster, 0]
        self.cluster_weights[cluster] = simd.divide(
            self.sums + cluster * self.sum_size, self.n_stripes, self.k * self.sum_size, self.view.d, out
        )
        if self.cluster_weights[cluster] == 0:
            memset(out, 0, self.view.d * sizeof(double))


def squared_shifts(const double[:, ::1] before, const double[:, ::1] after):
    """Return the square of how far each centre moved, and their sum."""
    cdef Index k = before.shape[0], first, count, j
    cdef RowView view = view_of(&after[0, 0], k, after.shape[1])
    cdef Index[QUEUE] ids
    cdef int32_t[QUEUE] same
    cdef double total = 0
    result = np.empty(k)
    cdef double[::1] out = result
    for first in range(0, k, QUEUE):
        count = min(<Index>QUEUE, k - first)
        count_from(first, count, ids)
        for j in range(count):
            same[j] = <int32_t>(first + j)
        simd.pair_distances(&view, ids, &before[0, 0], same, count, &out[first])
    for j in range(k):
        total += out[j]
    return result, total
