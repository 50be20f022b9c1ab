"""The lengths of all the shortest paths in a graph.

Nearby sources reach the other nodes in nearly the same order, so a few sweeps in that order settle a vector of them.
The sums are those that Dijkstra's algorithm makes.
"""

cimport cython
from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel, threads_for_once
from covey._core._rows cimport Rows
from covey._simd._dispatch cimport SOURCES, Index, Network, RowView, simd

import numpy as np


cdef Index spread(const Network* network, int32_t* queue, Index count, Index most, uint8_t* seen) noexcept nogil:
    """Add unseen nodes to the queue, breadth first, until it has `most`. Return how many it has."""
    cdef Index head = 0
    cdef int64_t at
    cdef int32_t node
    while head < count < most:
        for at in range(network.starts[queue[head]], network.starts[queue[head] + 1]):
            node = network.targets[at]
            if not seen[node] and count < most:
                seen[node], queue[count] = True, node
                count += 1
        head += 1
    return count


@cython.final
cdef class AllPaths(Arena):
    cdef Network network
    cdef RowView out
    cdef int32_t* sources  # in batches
    cdef int32_t* orders  # for each worker, like the next two
    cdef uint8_t* flags
    cdef double* lengths

    cdef void choose_batches(self) noexcept nogil:
        """Grow each batch from the first node left in a breadth-first order."""
        cdef Index n = self.network.n, done = 0, i
        memset(self.flags, 0, n)
        self.orders[0], self.flags[0] = 0, True
        spread(&self.network, self.orders, 1, n, self.flags)
        memset(self.flags, 0, n)
        for i in range(n):
            if not self.flags[self.orders[i]]:
                self.sources[done], self.flags[self.orders[i]] = self.orders[i], True
                done += spread(&self.network, self.sources + done, 1, SOURCES - done % SOURCES, self.flags)

    cdef void run(self, Index task, int worker) noexcept nogil:
        cdef Index n = self.network.n, count = min(<Index>SOURCES, n - task * SOURCES), i
        cdef const int32_t* sources = self.sources + task * SOURCES
        cdef int32_t* order = self.orders + worker * n
        cdef uint8_t* flags = self.flags + worker * n
        cdef double* lengths = self.lengths + worker * n * SOURCES
        cdef bint backwards = False
        memset(flags, 0, n)
        for i in range(n * SOURCES):
            lengths[i] = INFINITY
        for i in range(count):
            order[i], flags[sources[i]], lengths[sources[i] * SOURCES + i] = sources[i], True, 0
        spread(&self.network, order, count, n, flags)
        while simd.relax(&self.network, order, backwards, flags, lengths):
            backwards = not backwards
        if self.out.single:
            write_rows(lengths, n, sources, count, <float*>self.out.data)
        else:
            write_rows(lengths, n, sources, count, <double*>self.out.data)


cdef void write_rows(const double* lengths, Index n, const int32_t* sources, Index count, floating* out) noexcept nogil:
    cdef Index first, i, node
    cdef floating* row
    for first in range(0, n, 128):
        for i in range(count):
            row = out + sources[i] * n
            for node in range(first, min(first + 128, n)):
                row[node] = <floating>lengths[node * SOURCES + i]


cdef void batch_task(void* paths, Index task, int worker) noexcept nogil:
    (<AllPaths>paths).run(task, worker)


def all_path_lengths(graph, dtype):
    """Return the matrix for a connected CSR graph that stores each edge both ways."""
    cdef Index n = graph.shape[0]
    cdef const int64_t[::1] starts = graph.indptr.astype(np.int64)
    cdef const int32_t[::1] targets = graph.indices.astype(np.int32)
    cdef const double[::1] lengths = graph.data
    cdef Rows out = Rows(np.empty((n, n), dtype), False)
    cdef AllPaths paths = AllPaths()
    cdef int threads = threads_for_once(n * <double>targets.shape[0])
    paths.network, paths.out = Network(n, &starts[0], &targets[0], &lengths[0]), out.view
    paths.sources, paths.orders = <int32_t*>paths.take(n, 4), <int32_t*>paths.take(threads * n, 4)
    paths.flags, paths.lengths = <uint8_t*>paths.take(threads, n), <double*>paths.take(threads * n * SOURCES, 8)
    paths.choose_batches()
    parallel(batch_task, <void*>paths, ceil_div(n, SOURCES), threads)
    return out.matrix


cdef struct Extension:
    RowView paths
    const Index* starts
    const Index* neighbours
    const double* distances
    double* out


cdef void extend_row(const Extension* job, const floating* paths, Index row) noexcept nogil:
    cdef Index n = job.paths.n, first, at, j, count
    cdef double[512] best
    cdef const floating* known
    cdef double distance
    for first in range(0, n, 512):
        count = min(512, n - first)
        for j in range(count):
            best[j] = INFINITY
        for at in range(job.starts[row], job.starts[row + 1]):
            known, distance = paths + job.neighbours[at] * n + first, job.distances[at]
            for j in range(count):
                best[j] = min(best[j], known[j] + distance)
        for j in range(count):
            job.out[row * n + first + j] = -0.5 * best[j] * best[j]


cdef void extend_task(void* pointer, Index row, int worker) noexcept nogil:
    cdef Extension* job = <Extension*>pointer
    if job.paths.single:
        extend_row(job, <const float*>job.paths.data, row)
    else:
        extend_row(job, <const double*>job.paths.data, row)


def path_kernel(
    Rows paths, const Index[::1] starts, const Index[::1] neighbours, const double[::1] distances, double[:, ::1] out
):
    """Write minus half the squared lengths of the paths from new rows, through their neighbours, to all nodes."""
    cdef Index count = starts.shape[0] - 1
    cdef Extension job = Extension(paths.view, &starts[0], &neighbours[0], &distances[0], &out[0, 0])
    parallel(extend_task, &job, count, threads_for_once((starts[count] - starts[0]) * paths.n))
