"""The assignment step of Lloyd's algorithm. Subclasses keep bounds that let most rows be skipped."""

from libc.math cimport sqrt

from covey._core._pool cimport ceil_div, parallel, round_up
from covey._spatial._centres cimport rounded_up

import numpy as np


cdef void block_task(void* job, Index task, int worker) noexcept nogil:
    cdef Index first = task * (<Assignment>job).block
    cdef Index count = min((<Assignment>job).block, (<Assignment>job).n - first)
    cdef Move* moves = (<Assignment>job).moves + first
    (<Assignment>job).n_moves[task] = (<Assignment>job).update_block(first, count, moves, worker) - moves


cdef class Assignment(Arena):
    """Keeps each row's label equal to its nearest centre while the centres move."""

    def __init__(self, CentreSearch search, Index block, Index granule):
        """Rows are taken in blocks of at most about `block`, a multiple of `granule`."""
        self.search, self.n, self.k = search, search.rows.n, search.k
        search.needs_bounds = True
        cdef Index count = round_up(ceil_div(self.n, search.rows_per_task(block)), search.threads)
        self.block = round_up(ceil_div(self.n, count), granule)
        self.n_blocks = ceil_div(self.n, self.block)
        cdef int32_t[::1] padded = np.zeros(self.n + 16, np.int32)
        self.labels, self.label = padded.base[:self.n], &padded[0]
        padded[:self.n] = -1
        self.upper = <float*>self.take(self.n + 16, sizeof(float))
        self.drifts = <float*>self.take(self.k, sizeof(float))
        self.moves = <Move*>self.take(self.n, sizeof(Move))
        self.n_moves = <Index*>self.take(self.n_blocks, sizeof(Index))

    def update(self, centres, const double[::1] shifts=None):
        """Relabel the rows and return how many moved. `shifts` are the centres' squared moves, if any."""
        cdef double scale = self.search.scale
        cdef Index j, moved = 0
        self.search.set_centres(centres)
        self.bounded = shifts is not None and self.search.scale == scale
        for j in range(self.k if self.bounded else 0):
            self.drifts[j] = rounded_up(sqrt(shifts[j]) * scale)
        self.prepare()
        parallel(block_task, <void*>self, self.n_blocks, self.search.threads)
        for j in range(self.n_blocks):
            moved += self.n_moves[j]
        return moved

    cdef int prepare(self) except -1:
        """Work out whatever the blocks share."""
        return 0

    cdef Move* update_block(self, Index first, Index count, Move* moves, int worker) noexcept nogil:
        """Relabel one block, list its moves at `moves` and return the list's end."""
        return moves


def clusters_in_use(const int32_t[::1] labels, Index k):
    """Return how many of the `k` clusters have a row."""
    cdef unsigned char[::1] seen = bytearray(k)
    cdef Index i, found = 0
    for i in range(labels.shape[0]):
        found += not seen[labels[i]]
        seen[labels[i]] = True
        if found == k:
            break
    return found
