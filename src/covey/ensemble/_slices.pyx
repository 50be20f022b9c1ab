"""Takes a slice of rows through the top levels of every tree at once, as sets of bits.

All the limits on one column are sorted, so a single search tells a row's side of each of them. A node
then costs a few vector instructions for the whole slice.
"""

cimport cython
from libc.stdint cimport int32_t
from libc.string cimport memset

from covey._core._builtins cimport add_below, highest_bit, lowest_bit
from covey._simd._dispatch cimport SLICE, simd
from covey._spatial._select cimport settle
from covey.ensemble._paths cimport GROUP, slot_of

cdef enum:
    SET_BYTES = 32  # for the rows of a SLICE


cdef struct Arrival:
    uint32_t at
    uint8_t code


@cython.final
cdef class Slices(Arena):
    def __init__(self, Paths paths):
        cdef Index most = min(paths.n_nodes // 2, 255 * paths.n_trees), tree
        cdef uint32_t* nodes = <uint32_t*>self.take(most, sizeof(uint32_t))  # of the cuts
        self.n_places, self.cuts = paths.n_places, <Cut*>self.take(most, sizeof(Cut))
        self.ladders = <Ladder*>self.zeros(paths.n_places, sizeof(Ladder))
        self.first_cuts = <Index*>self.take(paths.n_trees, sizeof(Index))
        self.widths = <uint8_t*>self.zeros(paths.n_trees, TOP)
        self.exits = <uint32_t*>self.take(256 * paths.n_trees, sizeof(uint32_t))
        self.excess = <double*>self.take(256 * paths.n_trees, sizeof(double))
        for tree in range(paths.n_trees):
            self.list_cuts(paths, tree, nodes)
        self.sort_limits(paths, nodes)

    cdef void list_cuts(self, Paths paths, Index tree, uint32_t* nodes) noexcept:
        """List a tree's cuts level by level, in the order in which `path_codes` numbers their sets."""
        cdef Arrival[511] arrivals
        cdef Arrival here
        cdef Index count = 1, first = 0, last, level, i
        cdef uint32_t children
        arrivals[0], self.first_cuts[tree] = Arrival(paths.roots[tree], 0), self.n_cuts
        for level in range(TOP + 1):
            last = count
            for i in range(first, last):
                here = arrivals[i]
                children = paths.forks[here.at + 2] >> 32
                if children == here.at or level == TOP:
                    self.exits[256 * tree + here.code] = here.at
                    self.excess[256 * tree + here.code] = paths.excess[slot_of(here.at)]
                    continue
                self.cuts[self.n_cuts].arrival, nodes[self.n_cuts] = <uint32_t>i, here.at
                arrivals[count] = Arrival(children, here.code)
                arrivals[count + 1] = Arrival(children + 1, here.code | 1 << level)
                self.ladders[<uint32_t>paths.forks[here.at + 2] // GROUP].count += 1
                self.widths[TOP * tree + level] += 1
                self.n_cuts, count = self.n_cuts + 1, count + 2
            first = last

    cdef int sort_limits(self, Paths paths, const uint32_t* nodes) except -1:
        """Give each place a set for each rank that a row can have among its limits, and each cut its set."""
        cdef Index size = self.n_cuts + self.n_places, place, i, rung
        cdef double* limits = <double*>self.take(size, sizeof(double))
        cdef int32_t* items = <int32_t*>self.take(size, sizeof(int32_t))
        cdef uint64_t* rungs = <uint64_t*>self.take(2 * size, sizeof(uint64_t))
        cdef Ladder* ladder
        memset(rungs, 0xff, 2 * size * sizeof(uint64_t))  # no key is above an unused rung
        for place in range(self.n_places):
            ladder = self.ladders + place
            ladder.first_set, ladder.rungs = self.n_sets, rungs
            ladder.height = highest_bit(<uint32_t>ladder.count) + 1 if ladder.count else 0
            self.n_sets, rungs, ladder.count = self.n_sets + ladder.count + 1, rungs + (1 << ladder.height), 0
        for i in range(self.n_cuts):
            ladder = self.ladders + <uint32_t>paths.forks[nodes[i] + 2] // GROUP
            limits[ladder.first_set + ladder.count] = paths.nodes[paths.node_in[slot_of(nodes[i])]].limit
            items[ladder.first_set + ladder.count] = <int32_t>i
            ladder.count += 1
        for place in range(self.n_places):
            ladder = self.ladders + place
            settle(limits + ladder.first_set, items + ladder.first_set, ladder.count, 0, ladder.count, NULL)
            for i in range(1, ladder.count + 1):
                rung = ((1 << ladder.height) + i) >> (lowest_bit(<uint32_t>i) + 1)
                ladder.rungs[rung] = paths.forks[nodes[items[ladder.first_set + i - 1]]]
                self.cuts[items[ladder.first_set + i - 1]].set = <uint32_t>(ladder.first_set + i)
        return 0

    cdef void fill_sets(self, const uint64_t* keys, Index count, uint8_t* sets) noexcept nogil:
        """Write, for each limit, the set of those among at most SLICE rows that lie beyond it."""
        cdef uint32_t[SLICE] ranks
        cdef Index place
        cdef Ladder ladder
        cdef uint8_t* own
        for place in range(self.n_places):
            ladder = self.ladders[place]
            own = sets + ladder.first_set * SET_BYTES
            climb(ladder, keys + place * GROUP, GROUP * self.n_places, count, ranks)
            memset(own, 0, (ladder.count + 1) * SET_BYTES)
            add_to_sets(ranks, count, own)
            simd.unite_sets(own, ladder.count + 1)

    cdef void codes(self, const uint8_t* sets, Index tree, uint8_t* out) noexcept nogil:
        simd.path_codes(sets, self.cuts + self.first_cuts[tree], self.widths + TOP * tree, out)


cdef void climb(Ladder ladder, const uint64_t* keys, Index stride, Index count, uint32_t* ranks) noexcept nogil:
    """Count the limits below each key, in whole groups that are `stride` apart."""
    cdef uint64_t[GROUP] at
    cdef Index _level, r
    while count > 0:
        for r in range(GROUP):
            at[r] = 1
        for _level in range(ladder.height):
            for r in range(GROUP):
                at[r] = add_below(2 * at[r], ladder.rungs[at[r]], keys[r])
        for r in range(GROUP):
            ranks[r] = <uint32_t>(at[r] - (1 << ladder.height))
        keys, ranks, count = keys + stride, ranks + GROUP, count - GROUP


cdef void add_to_sets(const uint32_t* ranks, Index count, uint8_t* sets) noexcept nogil:
    cdef uint8_t* bytes[GROUP]
    cdef uint8_t[GROUP] before
    cdef size_t first = 0
    cdef Index r
    while first < <size_t>count:  # a group's bytes all differ, so its loads need not wait for its stores
        for r in range(GROUP):
            bytes[r] = sets + <size_t>ranks[first + r] * SET_BYTES + first % SET_BYTES + r
            before[r] = bytes[r][0]
        for r in range(GROUP):
            bytes[r][0] = before[r] | 1 << first // SET_BYTES
        first += GROUP
