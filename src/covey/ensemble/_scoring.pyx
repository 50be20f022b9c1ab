"""Scores rows in a forest, and divides each score among the columns."""

cimport cython
from libc.math cimport M_LN2, log2
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel, round_up, threads_for_once
from covey._core._rows cimport Rows
from covey._simd._dispatch cimport RADIAL, SLICE, Index, KernelFunction, simd
from covey.ensemble._growing cimport Node
from covey.ensemble._paths cimport GROUP, Paths, slot_of
from covey.ensemble._slices cimport TOP, Slices

import numpy as np

cdef Index LARGEST_BLOCK = 4096
cdef double STEP = 2.2  # cycles for a row to descend one level


cdef struct Room:
    uint64_t* keys
    uint32_t* at
    double* totals
    uint8_t* sets


cdef class Descent(Arena):
    """A pass that finds each row's leaf in each tree, a block of rows at a time."""

    cdef Paths paths
    cdef Slices slices  # None unless they pay
    cdef Rows rows
    cdef Index size
    cdef int threads
    cdef Room* rooms
    cdef double* out

    def __init__(self, Paths paths, Rows rows):
        self.paths, self.rows, self.slices = paths, rows, slices_if_quicker(paths, rows.n)
        self.threads = threads_for_once(rows.n * (paths.n_trees * paths.deepest * STEP + paths.n_places))
        # Keys stay in the first cache, unless the trees are so large that they need more rows to pay for reading them.
        cdef Index n_keys = 3000 if paths.n_nodes < 1000 * paths.n_trees else 16_000
        cdef Index size = min(n_keys // (paths.n_places + 1), rows.n // (4 * self.threads), LARGEST_BLOCK)
        self.size = SLICE if self.slices is not None else round_up(max(size, 1), GROUP)
        self.rooms = <Room*>self.take(self.threads, sizeof(Room))
        cdef Index worker, n_sets = 0 if self.slices is None else self.slices.n_sets
        for worker in range(self.threads):
            self.rooms[worker] = Room(
                <uint64_t*>self.take(self.size * paths.n_places, sizeof(uint64_t)),
                <uint32_t*>self.take(self.size, sizeof(uint32_t)),
                <double*>self.zeros(round_up(self.size, 32), sizeof(double)),
                <uint8_t*>self.take(n_sets, SLICE // 8),
            )

    cdef run(self, result):
        cdef double[::1] out = result.reshape(-1)
        self.out = &out[0]
        parallel(take_block, <void*>self, ceil_div(self.rows.n, self.size), self.threads)
        return result

    cdef void take_block(self, Index number, int worker) noexcept nogil:
        cdef Room room = self.rooms[worker]
        cdef Index first = number * self.size, count = min(self.size, self.rows.n - first)
        self.paths.write_keys(&self.rows.view, first, count, room.keys)
        if self.slices is not None:
            self.slices.fill_sets(room.keys, count, room.sets)
        self.answer(room, first, count)

    cdef void find_leaves(self, Room room, Index tree, Index count) noexcept nogil:
        cdef uint8_t[SLICE] codes
        cdef Index levels = self.paths.levels[tree], i
        cdef uint32_t root = self.paths.roots[tree]
        cdef const uint32_t* exits
        if self.slices is None:
            for i in range(round_up(count, GROUP)):
                room.at[i] = root
        else:
            self.slices.codes(room.sets, tree, codes)
            exits, levels = self.slices.exits + 256 * tree, levels - TOP
            for i in range(SLICE):
                room.at[i] = exits[codes[i]]
        if levels > 0:
            self.paths.descend(room.keys, count, levels, room.at)

    cdef void answer(self, Room room, Index first, Index count) noexcept nogil:
        pass


cdef void take_block(void* descent, Index task, int worker) noexcept nogil:
    (<Descent>descent).take_block(task, worker)


cdef Slices slices_if_quicker(Paths paths, Index n):
    cdef double cuts = min(paths.n_nodes / 2.0, 200.0 * paths.n_trees), places = paths.n_places + 1
    cdef double saved = paths.n_trees * (STEP * min(paths.deepest, <Index>TOP) - 1)
    cdef double each = places * (log2(1 + cuts / places) + 4) + 6 * cuts / min(n, <Index>SLICE)
    if n * (saved - each) <= (100 * cuts if paths.slices is None else 0):
        return None
    if paths.slices is None:
        paths.slices = Slices(paths)
    return paths.slices


@cython.final
cdef class Scoring(Descent):
    cdef void answer(self, Room room, Index first, Index count) noexcept nogil:
        cdef Index trees = self.paths.n_trees, tree = 0, i
        cdef const double* excess = self.paths.excess
        cdef double* totals = room.totals
        memset(totals, 0, self.size * sizeof(double))
        while self.slices is not None and self.paths.deepest <= TOP and tree + 4 <= trees:
            self.add_four(room, tree)
            tree += 4
        for tree in range(tree, trees):
            self.find_leaves(room, tree, count)
            for i in range(count):
                totals[i] += excess[slot_of(room.at[i])]
        # The score is -2^(-mean depth / typical depth), and so exactly -1/2 where there is no excess.
        cdef double rate = M_LN2 / (trees * self.paths.typical) if self.paths.typical else 0
        cdef KernelFunction decay = KernelFunction(RADIAL, rate, 0, 0, False, 0, 1)
        simd.apply_kernel(&decay, totals, count)
        for i in range(count):
            self.out[first + i] = -0.5 * totals[i]

    cdef void add_four(self, Room room, Index tree) noexcept nogil:
        """Add four shallow trees, in the same order as one by one."""
        cdef uint8_t[4][SLICE] codes
        cdef const double* excess = self.slices.excess + 256 * tree
        cdef double total
        cdef Index i, t
        for t in range(4):
            self.slices.codes(room.sets, tree + t, codes[t])
        for i in range(SLICE):
            total = room.totals[i]
            for t in range(4):
                total += excess[256 * t + codes[t][i]]
            room.totals[i] = total


cdef struct Saving:  # a cut that shortens the expected path of the rows on one side
    double levels
    int32_t column, earlier  # the node of the last such cut above, or -1


@cython.final
cdef class Explaining(Descent):
    cdef Saving* savings  # by node, for the cut that leads to it
    cdef int32_t* latest  # by node: itself or the nearest above that has a saving, or -1

    def __init__(self, Paths paths, Rows rows):
        Descent.__init__(self, paths, rows)
        self.savings = <Saving*>self.take(paths.n_nodes, sizeof(Saving))
        self.latest = <int32_t*>self.take(paths.n_nodes, sizeof(int32_t))
        cdef Index number, side, child
        cdef const Node* node
        cdef double levels
        for number in range(paths.n_nodes):
            node = paths.nodes + number
            if node.depth == 0:
                self.latest[number] = -1
            for side in range(2 if node.column >= 0 else 0):
                child = number + (node.right if side else 1)
                levels = paths.expected[node.count] - 1 - paths.expected[paths.nodes[child].count]
                self.savings[child] = Saving(levels, node.column, self.latest[number])
                self.latest[child] = <int32_t>child if levels > 0 else self.latest[number]

    cdef void answer(self, Room room, Index first, Index count) noexcept nogil:
        cdef Index d = self.rows.d, tree, i, j, node
        cdef double* out = self.out + first * d
        cdef double total
        memset(out, 0, count * d * sizeof(double))
        for tree in range(self.paths.n_trees):
            self.find_leaves(room, tree, count)
            for i in range(count):
                node = self.latest[self.paths.node_in[slot_of(room.at[i])]]
                while node >= 0:
                    out[i * d + self.savings[node].column] += self.savings[node].levels
                    node = self.savings[node].earlier
        for i in range(count):
            total = 0
            for j in range(d):
                total += out[i * d + j]
            for j in range(d):
                out[i * d + j] = out[i * d + j] / total if total else 1.0 / d


def forest_scores(Paths paths, Rows rows):
    return Scoring(paths, rows).run(np.empty(rows.n))


def column_shares(Paths paths, Rows rows):
    """Return each column's share in all the shortening of each row's paths."""
    return Explaining(paths, rows).run(np.empty((rows.n, rows.d)))
