"""A forest laid out so that rows descend it without a branch.

Values become keys: integers in the same order. Two siblings share four words of `forks`: their two
limits, then their two links. A link holds where the node's children are and where its key is. A
leaf's limit is the greatest key, and its link leads back to itself.
"""

cimport cython
from libc.math cimport isnan
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from covey._core._builtins cimport add_below
from covey._core._rows cimport dense_value, stored_value

import numpy as np

from covey.ensemble._growing import NODE

cdef uint64_t GREATEST = ~(<uint64_t>0), ZERO = (<uint64_t>1) << 63


cdef inline uint64_t key_of(double value) noexcept nogil:
    cdef int64_t bits
    value += 0.0  # minus zero is zero
    memcpy(&bits, &value, sizeof(double))
    return bits ^ ((bits >> 63) | ZERO)


@cython.final
cdef class Paths(Arena):
    """The trees in `nodes`, for rows of `d` columns, which may hold NaN only if there are `gaps`.

    `expected` gives the mean depth in a tree by its rows, and `typical` that in a whole tree.
    """

    def __init__(self, nodes, Index d, const double[::1] expected, double typical, bint gaps):
        cdef const unsigned char[::1] memory = np.ascontiguousarray(nodes, NODE).view(np.uint8)
        self.arrays, self.nodes, self.n_nodes = (memory, expected), <const Node*>&memory[0], len(nodes)
        self.d, self.gaps, self.expected, self.typical = d, gaps, &expected[0], typical
        cdef Index trees = 0, number
        for number in range(self.n_nodes):
            trees += self.nodes[number].depth == 0
        self.places = <Place*>self.take(min(self.n_nodes, 2 * d) + 1, sizeof(Place))
        self.place_of = <int32_t*>memset(self.take(2 * d, sizeof(int32_t)), 0xff, 2 * d * sizeof(int32_t))
        self.forks = <uint64_t*>self.take(2 * (self.n_nodes + trees), sizeof(uint64_t))
        self.excess = <double*>self.take(self.n_nodes + trees, sizeof(double))
        self.node_in = <int32_t*>self.take(self.n_nodes + trees, sizeof(int32_t))
        self.roots = <uint32_t*>self.take(trees, sizeof(uint32_t))
        self.levels = <int32_t*>self.zeros(trees, sizeof(int32_t))
        self.list_places()
        number = 0
        while number < self.n_nodes:
            self.roots[self.n_trees] = <uint32_t>(4 * self.n_pairs)
            self.n_pairs += 1
            number = self.add_node(number, self.roots[self.n_trees])
            self.deepest = max(self.deepest, self.levels[self.n_trees])
            self.n_trees += 1

    cdef inline int32_t* place_for(self, const Node* node) noexcept:
        return self.place_of + 2 * <Index>node.column + (node.missing_left if self.gaps else 0)

    cdef void list_places(self) noexcept:
        """In the order of the columns, so that a row is read from start to end."""
        cdef Index i
        for i in range(self.n_nodes):
            if self.nodes[i].column >= 0:
                self.place_for(self.nodes + i)[0] = 0
        for i in range(2 * self.d):
            if self.place_of[i] == 0:
                self.place_of[i] = <int32_t>self.n_places
                self.places[self.n_places] = Place(i // 2, 0 if i % 2 else GREATEST)
                self.n_places += 1

    cdef Index add_node(self, Index number, uint32_t at) except -1:
        """Lay out a node and all below it, and return the number of the next."""
        cdef const Node* node = self.nodes + number
        cdef uint64_t children = 4 * self.n_pairs
        self.node_in[slot_of(at)] = <int32_t>number
        if node.column < 0:
            self.forks[at], self.forks[at + 2] = GREATEST, <uint64_t>at << 32
            self.excess[slot_of(at)] = node.depth + self.expected[node.count] - self.typical
            self.levels[self.n_trees] = max(self.levels[self.n_trees], node.depth)
            return number + 1
        self.n_pairs += 1
        self.forks[at], self.forks[at + 2] = key_of(node.limit), children << 32 | GROUP * self.place_for(node)[0]
        return self.add_node(self.add_node(number + 1, <uint32_t>children), <uint32_t>children + 1)

    cdef void write_keys(self, const RowView* rows, Index first, Index count, uint64_t* keys) noexcept nogil:
        """Write whole groups, place by place, repeating the last row as needed."""
        cdef RowView view = rows[0]
        cdef Index start = first, last = first + count - 1, size = GROUP * self.n_places, p, r
        cdef const Place* places = self.places
        cdef Place place
        cdef double value
        while start <= last:
            if view.indptr:
                for p in range(size):
                    keys[p] = ZERO
                for r in range(min(<Index>GROUP, last + 1 - start)):
                    self.write_stored(&view, start + r, keys + r)
            else:
                for p in range(size // GROUP):
                    place = places[p]
                    for r in range(GROUP):
                        value = dense_value(&view, min(start + r, last), place.column)
                        keys[p * GROUP + r] = place.missing if isnan(value) else key_of(value)
            start, keys = start + GROUP, keys + size

    cdef void write_stored(self, const RowView* view, Index row, uint64_t* keys) noexcept nogil:
        cdef int64_t at
        cdef Index side, place
        cdef double value
        for side in range(1 + self.gaps):
            for at in range(view.indptr[row], view.indptr[row + 1]):
                place = self.place_of[2 * <Index>view.indices[at] + side]
                if place >= 0:
                    value = stored_value(view, row, at)
                    keys[GROUP * place] = self.places[place].missing if isnan(value) else key_of(value)

    cdef void descend(self, const uint64_t* keys, Index count, Index levels, uint32_t* at) noexcept nogil:
        """Move each row, in whole groups, from its node in `at` down so many levels."""
        cdef const uint64_t* forks = self.forks
        cdef uint64_t[GROUP] nodes
        cdef const uint32_t* links = <const uint32_t*>(forks + 2)  # by halves, the low one first
        cdef Index size = GROUP * self.n_places, _level, r
        while count > 0 and size:
            for r in range(GROUP):
                nodes[r] = at[r]
            for _level in range(levels):
                for r in range(GROUP):
                    nodes[r] = add_below(links[2 * nodes[r] + 1], forks[nodes[r]], keys[<Index>links[2 * nodes[r]] + r])
            for r in range(GROUP):
                at[r] = <uint32_t>nodes[r]
            keys, at, count = keys + size, at + GROUP, count - GROUP
