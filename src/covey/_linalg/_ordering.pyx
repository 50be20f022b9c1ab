"""An order of elimination that keeps sparse factors small: approximate minimum degree (Amestoy, Davis and Duff, 1996).

SciPy's own orderings hold the GIL, and tell nothing of the factors' size before they are made.
An eliminated node becomes a *clique* of its neighbours, so that the edges among those are never stored.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport sort
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from covey._core._arena cimport Arena
from covey._simd._dispatch cimport Index

import numpy as np


cdef struct Node:
    int64_t start  # of its links, or of a clique's members
    int32_t count, room
    int32_t weight  # the rows that it stands for, or 0 once it is gone; minus that of its members, for a clique
    int32_t degree  # for a clique: the weight of its members outside the newest clique
    int32_t mark, before, after  # the last two in the list of its degree
    int32_t next_row, last_row  # of those that it stands for


ctypedef pair[int64_t, int32_t] Print  # the sum of a node's links, and the node


@cython.final
cdef class Elimination(Arena):
    cdef Node* nodes
    cdef int32_t[::1] links  # to nodes and to cliques
    cdef int32_t* firsts  # by degree
    cdef int64_t* seen  # by node: the last comparison in which it was among the links
    cdef vector[int32_t] members
    cdef vector[Print] prints
    cdef int32_t left, least, step
    cdef int64_t comparison, visits

    def __init__(self, const int64_t[::1] starts, links):
        cdef int32_t n = starts.shape[0] - 1, count, i
        self.nodes, self.firsts = <Node*>self.take(n, sizeof(Node)), <int32_t*>self.take(n + 1, sizeof(int32_t))
        self.links, self.seen, self.left = links, <int64_t*>self.zeros(n, sizeof(int64_t)), n
        for i in range(n + 1):
            self.firsts[i] = -1
        for i in range(n):
            count = <int32_t>(starts[i + 1] - starts[i])
            self.nodes[i] = Node(starts[i], count, count, 1, min(count, n), 0, -1, -1, -1, i)
            self.enlist(i)

    cdef inline void enlist(self, int32_t i) noexcept nogil:
        cdef Node* node = self.nodes + i
        node.before, node.after, self.firsts[node.degree] = -1, self.firsts[node.degree], i
        if node.after >= 0:
            self.nodes[node.after].before = i
        self.least = min(self.least, node.degree)

    cdef inline void delist(self, int32_t i) noexcept nogil:
        cdef Node* node = self.nodes + i
        if node.after >= 0:
            self.nodes[node.after].before = node.before
        if node.before >= 0:
            self.nodes[node.before].after = node.after
        else:
            self.firsts[node.degree] = node.after

    cdef inline void join(self, int32_t kept, int32_t gone) noexcept nogil:
        self.nodes[self.nodes[kept].last_row].next_row = gone
        self.nodes[kept].last_row = self.nodes[gone].last_row
        self.nodes[kept].weight += self.nodes[gone].weight
        self.nodes[gone].weight = 0

    cdef inline int admit(self, int32_t i) except -1 nogil:
        if self.nodes[i].weight > 0 and self.nodes[i].mark != self.step:
            self.nodes[i].mark = self.step
            self.delist(i)
            self.members.push_back(i)
        return 0

    cdef int gather(self, int32_t pivot) except -1 nogil:
        """List the pivot's neighbours as the members of a new clique, which replaces those that it was in."""
        cdef Index at, place
        cdef Node* linked
        self.nodes[pivot].mark = self.step
        for at in range(self.nodes[pivot].start, self.nodes[pivot].start + self.nodes[pivot].count):
            linked = self.nodes + self.links[at]
            self.admit(self.links[at])
            if linked.weight < 0:
                for place in range(linked.start, linked.start + linked.count):
                    self.admit(self.members[place])
                linked.weight = 0
        return 0

    cdef void weigh_cliques(self, const Node* member) noexcept nogil:
        cdef Index at
        cdef Node* linked
        for at in range(member.start, member.start + member.count):
            linked = self.nodes + self.links[at]
            if linked.weight < 0:
                linked.degree = (linked.degree if linked.mark == self.step else -linked.weight) - member.weight
                linked.mark = self.step

    cdef int relink(self, int32_t i, int32_t pivot) except -1 nogil:
        """Replace the links that the new clique covers with one to it, and bound the degree outside it."""
        cdef Node* member = self.nodes + i
        cdef Node* linked
        cdef Index end = member.start, at
        cdef int64_t outside = 0, total = 0, share
        self.visits += member.count
        for at in range(member.start, member.start + member.count):
            linked = self.nodes + self.links[at]
            share = linked.degree if linked.weight < 0 else 0 if linked.mark == self.step else linked.weight
            if share > 0:
                self.links[end], end, outside, total = self.links[at], end + 1, outside + share, total + self.links[at]
        if end < member.start + member.room:  # always, if the pattern is symmetric
            self.links[end], end = pivot, end + 1
        member.count, member.degree = <int32_t>(end - member.start), <int32_t>min(member.degree, outside)
        if outside:
            self.prints.push_back(Print(total, i))
        else:
            self.join(pivot, i)
        return 0

    cdef bint are_alike(self, const Node* one, const Node* other) noexcept nogil:
        cdef Index at
        self.comparison += 1
        for at in range(one.start, one.start + one.count):
            self.seen[self.links[at]] = self.comparison
        for at in range(other.start, other.start + other.count):
            if self.seen[self.links[at]] != self.comparison:
                return False
        return one.count == other.count

    cdef int32_t merge_alike(self, Index first) except -1 nogil:
        """Let members with the same links go on as one. Close up the clique, and return its weight."""
        cdef int32_t weight = 0, kept = -1
        cdef Index i
        sort(self.prints.begin(), self.prints.end())
        self.members.resize(first)
        for i in range(<Index>self.prints.size()):
            weight += self.nodes[self.prints[i].second].weight
            if i and self.prints[i].first == self.prints[i - 1].first:
                if self.are_alike(self.nodes + kept, self.nodes + self.prints[i].second):
                    self.join(kept, self.prints[i].second)
                    continue
            kept = self.prints[i].second
            self.members.push_back(kept)
        self.prints.clear()
        return weight

    cdef double eliminate(self, int32_t pivot) except -1 nogil:
        """Return the entries of the factor in the columns that go with the pivot."""
        cdef Index first = self.members.size(), at
        cdef Node* node = self.nodes + pivot
        cdef Node* member
        self.step += 1
        self.delist(pivot)
        self.gather(pivot)
        for at in range(first, <Index>self.members.size()):
            self.weigh_cliques(self.nodes + self.members[at])
        for at in range(first, <Index>self.members.size()):
            self.relink(self.members[at], pivot)
        cdef int32_t weight = self.merge_alike(first), columns = node.weight
        node.start, node.count, node.weight = first, <int32_t>(self.members.size() - first), -weight
        self.left -= columns
        for at in range(first, first + node.count):
            member = self.nodes + self.members[at]
            member.degree = <int32_t>min(<Index>member.degree + weight, self.left) - member.weight
            self.enlist(self.members[at])
        return columns * (weight + (columns + 1) / 2.0)


def elimination_order(matrix, double most_visits=INFINITY):
    """Return an order for the rows and columns of a symmetric CSR or CSC matrix, and the entries of its factor.

    Return None if that takes over so many visits to links, as it does where the factor fills up.
    """
    cdef Elimination graph = Elimination(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32))
    cdef int32_t[::1] order = np.empty(graph.left, np.int32)
    cdef int32_t row, done = 0
    cdef double entries = 0
    with nogil:
        while graph.left and graph.visits <= most_visits:
            while graph.firsts[graph.least] < 0:
                graph.least += 1
            row = graph.firsts[graph.least]
            entries += graph.eliminate(row)
            while row >= 0:
                order[done], done, row = row, done + 1, graph.nodes[row].next_row
    return None if graph.left else (order.base, int(entries))
