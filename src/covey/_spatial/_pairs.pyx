"""Brute force among a search's own points, with each pair screened once for both of its ends."""

cimport cython

from covey._core._builtins cimport bit, first_bits, lowest_bit
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._core._rows cimport count_from
from covey._simd._dispatch cimport LEAF, Group, Hits, Index, Lanes
from covey._spatial._gauge cimport at_most
from covey._spatial._meeting cimport Meeting, Screen

cdef Index LEAVES_PER_BLOCK = 8


@cython.final
cdef class Pairs(Meeting):
    """Every point has a slot, and the keys must be of the kind that screens."""

    cdef Index round, n_blocks

    def run(self):
        """In round `r`, block `i` meets block `i ^ r`. So each task owns its slots, and near blocks meet first."""
        self.n_blocks = ceil_div(self.tree.n_leaves, LEAVES_PER_BLOCK)
        self.threads = threads_for(<double>self.tree.n * self.tree.n)
        self.reserve(self.tree.n_leaves * LEAF)
        parallel(begin_task, <void*>self, self.tree.n_leaves, self.threads)
        for self.round in range(1 << int(self.n_blocks - 1).bit_length()):
            parallel(pair_task, <void*>self, self.n_blocks, self.threads)
        parallel(finish_task, <void*>self, self.tree.n_leaves, self.threads)

    cdef inline Group group_of(self, Index leaf) noexcept nogil:
        cdef Group group = self.keys.leaf(leaf)
        group.limits = self.limits + leaf * LEAF
        return group

    cdef void begin_leaf(self, Index leaf, int worker) noexcept nogil:
        cdef Index[LEAF] points
        cdef Group group = self.keys.leaf(leaf)
        count_from(leaf * LEAF, LEAF, points)
        self.meet(&group, leaf * LEAF, self.begin(&group, leaf * LEAF, points), leaf, worker)

    cdef void pair_blocks(self, Index block, int worker) noexcept nogil:
        cdef Index other = block ^ self.round, a, b
        # Of the two blocks, each is as likely to take the task, which spreads the tasks among the threads.
        if other >= self.n_blocks or (other < block) != ((block & other) & 1) and other != block:
            return
        for a in range(block * LEAVES_PER_BLOCK, min((block + 1) * LEAVES_PER_BLOCK, self.tree.n_leaves)):
            for b in range(other * LEAVES_PER_BLOCK, min((other + 1) * LEAVES_PER_BLOCK, self.tree.n_leaves)):
                if block != other or b < a:
                    self.pair_leaves(a, b, worker)

    cdef void pair_leaves(self, Index a, Index b, int worker) noexcept nogil:
        cdef Hits hits
        cdef double[LEAF] values, back
        cdef Group first = self.group_of(a), second = self.group_of(b)
        cdef Lanes found = self.keys.tests.leaf_both_ways(&first, first_bits(first.size), &second, &hits)
        cdef Lanes rest = found, touched = 0, close, mine, each
        cdef const Screen* theirs = self.screens + b * LEAF
        cdef Index slot
        cdef double bar
        cdef int lane, point
        while rest:
            lane, rest = lowest_bit(rest), rest & (rest - 1)
            slot, each = a * LEAF + lane, hits.points[lane]
            bar = self.screens[slot].bar
            while each:
                bar, each = max(bar, theirs[lowest_bit(each)].bar), each & (each - 1)
            close = self.weigh(slot, b, hits.points[lane], hits.totals[lane], bar, values, worker)
            mine, touched = at_most(values, close, self.screens[slot].bar), touched | close
            if mine:
                self.collector.receive(slot, b, mine, values, worker)
            while close:
                point, close = lowest_bit(close), close & (close - 1)
                if values[point] <= theirs[point].bar:
                    back[lane] = values[point]
                    self.collector.receive(b * LEAF + point, a, bit(lane), back, worker)
        self.refresh(a * LEAF, found)
        self.refresh(b * LEAF, touched)


cdef void begin_task(void* pairs, Index leaf, int worker) noexcept nogil:
    (<Pairs>pairs).begin_leaf(leaf, worker)


cdef void pair_task(void* pairs, Index block, int worker) noexcept nogil:
    (<Pairs>pairs).pair_blocks(block, worker)


cdef void finish_task(void* pairs, Index leaf, int worker) noexcept nogil:
    cdef Index slot
    for slot in range(leaf * LEAF, min((leaf + 1) * LEAF, (<Pairs>pairs).tree.n)):
        (<Pairs>pairs).collector.finish(slot, worker)
