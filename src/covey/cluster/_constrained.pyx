"""Agglomeration along the edges of a connected graph: always the cheapest, from a heap."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from covey._simd._dispatch cimport Index

import numpy as np


cdef struct Edge:
    double cost
    int32_t later, earlier  # nodes


cdef struct Link:
    double cost
    int32_t node


@cython.final
cdef class Graph:
    """A symmetric CSR graph with sorted indices and no diagonal. Ward's linkage takes rows, the rest its values."""

    cdef Index n, n_nodes
    cdef bint ward, average
    cdef vector[Edge] heap  # kept by hand: it settles ties, and the standard libraries' heaps differ in that
    cdef vector[vector[Link]] links  # by node, in order; some lead to nodes that have since merged
    cdef double[::1] sizes  # by node; zero once merged
    cdef double[:, ::1] sums  # of the rows of a node, at the place of one of them
    cdef int32_t[::1] homes  # by node: that place

    def __init__(self, graph, linkage, rows=None):
        cdef const int64_t[::1] indptr = graph.indptr.astype(np.int64)
        cdef const int32_t[::1] indices = graph.indices.astype(np.int32)
        cdef const double[::1] costs = graph.data.astype(np.float64)
        cdef Index row, at
        self.n = self.n_nodes = graph.shape[0]
        self.ward, self.average = linkage == "ward", linkage == "average"
        self.sizes, self.homes = np.ones(2 * self.n - 1), np.arange(2 * self.n - 1, dtype=np.int32)
        if self.ward:
            self.sums = np.array(rows, np.float64, order="C")
        self.links.resize(2 * self.n - 1)
        for row in range(self.n):
            self.links[row].reserve(2 * (indptr[row + 1] - indptr[row]))
            for at in range(indptr[row], indptr[row + 1]):
                self.links[row].push_back(Link(costs[at], indices[at]))
                if indices[at] < row:
                    self.heap.push_back(Edge(self.cost(row, indices[at], costs[at]), row, indices[at]))
        for at in range(<Index>self.heap.size() // 2 - 1, -1, -1):
            self.sink(at, self.heap[at])

    cdef inline bint precedes(self, const Edge& a, const Edge& b) noexcept nogil:
        if a.cost != b.cost or not self.ward:  # as in scikit-learn, only Ward's ties go by the nodes
            return a.cost < b.cost
        return a.later < b.later if a.later != b.later else a.earlier < b.earlier

    cdef void sink(self, Index top, Edge edge) noexcept nogil:
        """Fill a gap in the heap. As in `heapq`, it goes down to a leaf, and the edge rises from there."""
        cdef Index gap = top, child, size = self.heap.size()
        while 2 * gap + 1 < size:
            child = 2 * gap + 1
            child += child + 1 < size and not self.precedes(self.heap[child], self.heap[child + 1])
            self.heap[gap] = self.heap[child]
            gap = child
        self.rise(top, gap, edge)

    cdef void rise(self, Index top, Index gap, Edge edge) noexcept nogil:
        while gap > top and self.precedes(edge, self.heap[(gap - 1) // 2]):
            self.heap[gap] = self.heap[(gap - 1) // 2]
            gap = (gap - 1) // 2
        self.heap[gap] = edge

    cdef double cost(self, Index a, Index b, double given) noexcept nogil:
        if not self.ward:
            return given
        cdef double total = 0, gap
        cdef Index j
        for j in range(self.sums.shape[1]):
            gap = self.sums[self.homes[a], j] / self.sizes[a] - self.sums[self.homes[b], j] / self.sizes[b]
            total += gap * gap
        return total * (self.sizes[a] * self.sizes[b] / (self.sizes[a] + self.sizes[b]))

    cdef Edge cheapest(self) noexcept nogil:
        cdef Edge edge, last
        while True:
            edge, last = self.heap.front(), self.heap.back()
            self.heap.pop_back()
            if self.heap.size():
                self.sink(0, last)
            if self.sizes[edge.later] and self.sizes[edge.earlier]:
                return edge

    cdef int merge(self, Index a, Index b) except -1 nogil:
        cdef Index node = self.n_nodes, j
        cdef double size_a = self.sizes[a], size_b = self.sizes[b]
        cdef vector[Link] ours, theirs
        cdef Link link
        cdef size_t p = 0, q = 0
        self.sizes[node], self.sizes[a], self.sizes[b], self.homes[node] = size_a + size_b, 0, 0, self.homes[a]
        self.n_nodes += 1
        for j in range(self.sums.shape[1] if self.ward else 0):
            self.sums[self.homes[a], j] += self.sums[self.homes[b], j]
        ours.swap(self.links[a])
        theirs.swap(self.links[b])
        self.links[node].reserve(ours.size() + theirs.size())
        while p < ours.size() or q < theirs.size():
            if q == theirs.size() or (p < ours.size() and ours[p].node < theirs[q].node):
                link, p = ours[p], p + 1
            else:
                link, q = theirs[q], q + 1
                if p < ours.size() and ours[p].node == link.node:
                    link.cost = (
                        (size_a * ours[p].cost + size_b * link.cost) / (size_a + size_b) if self.average
                        else max(ours[p].cost, link.cost)
                    )
                    p += 1
            if self.sizes[link.node]:
                self.connect(node, link)
        return 0

    cdef int connect(self, Index node, Link link) except -1 nogil:
        self.links[node].push_back(link)
        self.links[link.node].push_back(Link(link.cost, <int32_t>node))
        self.heap.push_back(Edge(self.cost(node, link.node, link.cost), <int32_t>node, link.node))
        self.rise(0, self.heap.size() - 1, self.heap.back())
        return 0

    def linkage(self):
        """Return the merges in SciPy's format. Their heights need not rise."""
        result = np.empty((self.n - 1, 4))
        cdef double[:, ::1] out = result
        cdef Index batch, step
        cdef Edge edge
        for batch in range(0, self.n - 1, 256):
            with nogil:
                for step in range(batch, min(batch + 256, self.n - 1)):
                    edge = self.cheapest()
                    self.merge(edge.later, edge.earlier)
                    out[step, 0], out[step, 1], out[step, 3] = edge.earlier, edge.later, self.sizes[self.n + step]
                    out[step, 2] = sqrt(2 * edge.cost) if self.ward else edge.cost
            PyErr_CheckSignals()
        return result
