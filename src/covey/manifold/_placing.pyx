"""Places new rows in a t-SNE map that stays as it is. No row affects another."""

cimport cython
from libc.stdint cimport int32_t

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._simd._dispatch cimport Brood, Edges, Index, Visit, simd
from covey.manifold._cells cimport CellTree
from covey.manifold._descent cimport edges_of, padded

import numpy as np

cdef Index SQUAD = 16  # rows in a task
cdef int STEPS = 40
cdef float LONGEST_STEP = 1  # about the gap between neighbours in a map


@cython.final
cdef class Placer(Arena):
    """`weight` is that of all the pairs in the map."""

    cdef CellTree tree
    cdef readonly object ranks  # of the map's places, along a path that keeps neighbours close
    cdef float repulsion

    def __init__(self, places, double weight, double angle):
        cdef Index n = len(places), i
        cdef float[::1] values = padded(places)
        cdef Index[::1] ranks = np.empty(n, np.intp)
        self.blocks.append(values.base)
        self.tree, self.repulsion, self.ranks = CellTree(n, places.shape[1], angle), n / weight, ranks.base
        with nogil:
            self.tree.build(&values[0])
            for i in range(n):
                ranks[self.tree.order[i]] = i

    def settle(self, start, graph):
        """Return where the pull of each row's shares in the map's places, which sum to one, balances the push."""
        cdef Arena arena = Arena()
        cdef Index count = len(start), d = self.tree.d
        cdef float[::1] places = padded(start)
        cdef const int32_t[::1] ids = np.arange(count, dtype=np.int32)
        cdef int threads = threads_for(count * STEPS * 300)
        cdef Job job = Job(
            <void*>self, edges_of(arena, graph, self.tree.places), &places[0], &ids[0], count,
            <float*>arena.take(count, 4 * d + 4), <float*>arena.take(count, 4 * d + 4),
            <Visit*>arena.take(threads * 2 * self.tree.n, sizeof(Visit)),
        )
        parallel(settle_squad, &job, ceil_div(count, SQUAD), threads)
        return places.base[:start.size].reshape(start.shape)


cdef struct Job:
    void* placer
    Edges edges
    float* places
    const int32_t* ids
    Index count
    float* pulls
    float* pushes
    Visit* rooms


cdef void settle_squad(void* pointer, Index task, int worker) noexcept nogil:
    cdef Job* job = <Job*>pointer
    cdef Index first = task * SQUAD, last = min(first + SQUAD, job.count), d = (<Placer>job.placer).tree.d, i, c, at, _
    cdef float repulsion = (<Placer>job.placer).repulsion, move
    cdef Index n = (<Placer>job.placer).tree.n
    cdef const Brood* broods = (<Placer>job.placer).tree.broods
    for _ in range(STEPS):
        simd.attract(&job.edges, job.places, d, first, last, False, job.pulls)
        simd.repel(broods, job.places, d, job.ids + first, last - first, job.rooms + worker * 2 * n, n, job.pushes)
        for i in range(first, last):
            at = i * (d + 1)
            for c in range(d):  # the pull's weight bounds its curvature, so this step needs no rate
                move = (repulsion * job.pushes[at + c] - job.pulls[at + c]) / max(job.pulls[at + d], <float>1e-30)
                job.places[i * d + c] += max(-LONGEST_STEP, min(move, LONGEST_STEP))
