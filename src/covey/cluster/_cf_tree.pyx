"""BIRCH's tree (Zhang, Ramakrishnan and Livny, 1996), in flat arrays.

An entry is a count, a sum of squared distances from the mean, a child (or -1), and the mean. Unlike sums of squares
about zero, those keep their digits anywhere.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memcpy, memmove, memset

from covey._core._arena cimport Arena
from covey._core._rows cimport Rows, count_from, read_row, view_of
from covey._simd._dispatch cimport Index, RowView, simd

import numpy as np

from covey._core.memory import require_memory

cdef enum:  # the fields of an entry
    COUNT, SCATTER, CHILD, MEAN

cdef enum:  # the links of a node
    SIZE, NEXT_LEAF

FIELDS = {"count": COUNT, "scatter": SCATTER, "child": CHILD, "mean": slice(MEAN, None)}

cdef double ROUNDING = 2.0 ** -40  # so that a radius of just the threshold is within it
cdef Index DEEPEST = 1 << 10


cdef void absorb(double* entry, const double* other, double square, Index d) noexcept nogil:
    """`square` is the squared distance between their means."""
    cdef double count = entry[COUNT] + other[COUNT], share = other[COUNT] / count
    cdef Index j
    entry[SCATTER] += other[SCATTER] + square * entry[COUNT] * share
    entry[COUNT] = count
    for j in range(MEAN, MEAN + d):
        entry[j] += share * (other[j] - entry[j])


@cython.final
cdef class Tree(Arena):
    """A copy of a saved tree, or an empty one. Node 0 is the first leaf, and a split node keeps its first half."""

    cdef double[:, :, ::1] entries
    cdef Index[:, ::1] links
    cdef Index d, width, most, n_nodes, root, depth
    cdef double limit
    cdef double* row  # as an entry
    cdef double* squares  # three for each entry of a node
    cdef Index* numbers

    def __init__(self, Index d, Index branching_factor, double threshold, saved=None):
        self.d, self.width, self.most = d, MEAN + d, branching_factor
        self.limit = threshold * threshold * (1 + ROUNDING)
        if saved is None:
            self.entries, self.links, self.depth = np.empty((1, 1, self.width)), np.array([[0, -1]], np.intp), 1
        else:
            self.entries, self.links = np.array(saved["entries"]), np.array(saved["links"], np.intp)
            self.root, self.depth = saved["root"], saved["depth"]
        self.n_nodes, self.row = self.links.shape[0], <double*>self.zeros(self.width, sizeof(double))

    cdef int make_room(self, Index n_nodes, Index size) except -1:
        """For so many nodes of so many entries."""
        require_memory(8 * n_nodes * size * self.width, "The tree", "Raise threshold, or reduce the columns first.")
        entries, links = np.empty((n_nodes, size, self.width)), np.empty((n_nodes, 2), np.intp)
        entries[:self.n_nodes, :self.entries.shape[1]] = self.entries[:self.n_nodes]
        links[:self.n_nodes] = self.links[:self.n_nodes]
        self.entries, self.links = entries, links
        return 0

    def add(self, Rows rows):
        cdef Index size = max(self.entries.shape[1], min(self.most + 1, self.entries.shape[1] + rows.n)), row = 0, last
        self.squares = <double*>self.take(3 * size, sizeof(double))
        self.numbers = <Index*>self.take(size, sizeof(Index))
        count_from(0, size, self.numbers)
        self.row[COUNT], self.row[CHILD] = 1, -1
        while row < rows.n:
            if size > self.entries.shape[1] or not self.has_room():
                self.make_room(self.n_nodes + (self.n_nodes // 2 + self.depth + 2 if size > self.most else 0), size)
            if self.depth > DEEPEST:
                raise ValueError(f"The tree has grown over {DEEPEST} levels deep. Raise branching_factor.")
            last = min(rows.n, row + 1 + (1 << 22) // (size * self.width))
            with nogil:
                while row < last and self.has_room():
                    read_row(&rows.view, row, self.row + MEAN)
                    if self.insert(self.root):
                        self.split_root()
                    row += 1
            PyErr_CheckSignals()

    cdef inline bint has_room(self) noexcept nogil:
        return self.entries.shape[1] <= self.most or self.n_nodes + self.depth < self.entries.shape[0]

    cdef void measure(self, const double* entries, Index count, const double* entry, double* out) noexcept nogil:
        cdef RowView view = view_of(entries + MEAN, count, self.d)
        view.row_stride = self.width * sizeof(double)
        simd.pair_distances(&view, self.numbers, entry + MEAN, NULL, count, out)

    cdef inline double* append(self, Index node) noexcept nogil:
        self.links[node, SIZE] += 1
        return &self.entries[node, self.links[node, SIZE] - 1, 0]

    cdef bint insert(self, Index node) noexcept nogil:
        """Add the row below a node, and return whether that then has too many entries."""
        cdef Index size = self.links[node, SIZE], best = 0, i
        if size == 0:
            memcpy(self.append(node), self.row, self.width * sizeof(double))
            return False
        self.measure(&self.entries[node, 0, 0], size, self.row, self.squares)
        cdef double square = self.squares[0]
        for i in range(1, size):
            best, square = i if self.squares[i] < square else best, min(square, self.squares[i])
        cdef double* entry = &self.entries[node, best, 0]
        cdef double count = entry[COUNT] + 1
        if entry[CHILD] >= 0 and self.insert(<Index>entry[CHILD]):
            self.split(<Index>entry[CHILD], entry, self.append(node))
        elif entry[CHILD] >= 0 or entry[SCATTER] + square * entry[COUNT] / count <= self.limit * count:
            absorb(entry, self.row, square, self.d)
        else:
            memcpy(self.append(node), self.row, self.width * sizeof(double))
        return self.links[node, SIZE] > self.most

    cdef Index new_node(self) noexcept nogil:
        self.links[self.n_nodes, SIZE], self.links[self.n_nodes, NEXT_LEAF] = 0, -1
        self.n_nodes += 1
        return self.n_nodes - 1

    cdef void split_root(self) noexcept nogil:
        cdef Index old = self.root
        self.root, self.depth = self.new_node(), self.depth + 1
        cdef double* first = self.append(self.root)
        self.split(old, first, self.append(self.root))

    cdef void split(self, Index node, double* first, double* second) noexcept nogil:
        """Part a node's entries between its two farthest, and sum the halves up in two entries of its parent."""
        cdef Index size = self.links[node, SIZE], other = self.new_node(), a = 0, b = 0, half, i, j
        cdef double* entries = &self.entries[node, 0, 0]
        cdef double* to_a = self.squares + size
        cdef double* to_b = to_a + size
        cdef double farthest = 0
        for i in range(size - 1):
            self.measure(entries + (i + 1) * self.width, size - i - 1, entries + i * self.width, to_a)
            for j in range(size - i - 1):
                if to_a[j] > farthest:
                    farthest, a, b = to_a[j], i, i + 1 + j
        self.measure(entries, size, entries + a * self.width, to_a)
        self.measure(entries, size, entries + b * self.width, to_b)
        if entries[CHILD] < 0:
            self.links[other, NEXT_LEAF], self.links[node, NEXT_LEAF] = self.links[node, NEXT_LEAF], other
        self.links[node, SIZE] = 0
        for i in range(size):
            half = node if to_a[i] < to_b[i] or i == a else other
            memmove(self.append(half), entries + i * self.width, self.width * sizeof(double))
        self.sum_up(node, first)
        self.sum_up(other, second)

    cdef void sum_up(self, Index node, double* total) noexcept nogil:
        cdef Index i
        cdef double square
        memcpy(total, &self.entries[node, 0, 0], self.width * sizeof(double))
        for i in range(1, self.links[node, SIZE]):
            self.measure(&self.entries[node, i, 0], 1, total, &square)
            absorb(total, &self.entries[node, i, 0], square, self.d)
        total[CHILD] = node

    def saved(self):
        """Return the tree as plain arrays and numbers."""
        entries, links = np.asarray(self.entries[:self.n_nodes]), np.array(self.links[:self.n_nodes])
        cdef Index node, used
        for node in range(self.n_nodes):
            used = self.links[node, SIZE] * self.width
            memset(&self.entries[node, 0, 0] + used, 0, (self.entries.shape[1] * self.width - used) * sizeof(double))
        return {"entries": entries, "links": links, "root": self.root, "depth": self.depth}

    def leaf_centres(self):
        cdef Index node = 0
        parts = []
        while node >= 0:
            parts.append(np.asarray(self.entries[node, :self.links[node, SIZE], MEAN:]))
            node = self.links[node, NEXT_LEAF]
        return np.concatenate(parts)
