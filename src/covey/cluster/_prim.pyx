"""A minimum spanning tree in the order that Prim's algorithm finds it from row 0.

Equal weights are routine under mutual reachability, and this order decides how they fall in scikit-learn.
Each step adds the lowest of the nearest rows, and links it to the earliest added of its nearest in the tree.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memmove

from covey._core._arena cimport Arena
from covey._core._builtins cimport prefetch
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._core._rows cimport Rows, dense_value
from covey._simd._dispatch cimport Index, RowView
from covey._spatial._copies cimport copy_after
from covey._spatial._outgoing cimport Edge
from covey._spatial._search cimport Search

import numpy as np

cdef Index STEPS_PER_POLL = 1 << 16
cdef Index BLOCK = 64
cdef int32_t UNSEEN = -1, ADDED = -2


cdef packed struct Link:
    double weight
    int32_t point


cdef struct Offer:  # the next row of a point, and what it would cost to add
    double weight
    int32_t row, point


cdef inline bint precedes(const Offer* a, const Offer* b) noexcept nogil:
    return (a.weight < b.weight) | ((a.weight == b.weight) & (a.row < b.row))


cdef struct State:  # of a point
    int32_t place  # in the heap; or UNSEEN, or ADDED
    int32_t source  # the row that made the best offer


@cython.final
cdef class Replay(Arena):
    cdef const int32_t* rows
    cdef const int32_t* next_copy
    cdef const double[::1] cores
    cdef Index* starts  # of each point's links
    cdef Link* links
    cdef State* states
    cdef Offer* heap
    cdef Index size

    def __init__(self, Search search, const double[::1] cores, rounds):
        cdef Index n = search.n, point
        self.rows, self.next_copy, self.cores = search.rows, search.copies.next_copy, cores
        self.states, self.heap = <State*>self.take(n, sizeof(State)), <Offer*>self.take(n + 1, sizeof(Offer))
        self.starts = <Index*>self.zeros(n + 2, sizeof(Index))
        for edges in rounds:
            self.count_links(edges)
        for point in range(n):
            self.starts[point + 2] += self.starts[point + 1]
            self.states[point] = State(UNSEEN, -1)
        self.links = <Link*>self.take(self.starts[n + 1], sizeof(Link))
        while rounds:
            self.add_links(rounds.pop())

    def count_links(self, const Edge[::1] edges):
        cdef Index* counts = self.starts + 2
        cdef Index i
        with nogil:
            for i in range(edges.shape[0]):
                counts[edges[i].source] += 1
                counts[edges[i].target] += 1

    def add_links(self, const Edge[::1] edges):
        cdef Index* places = self.starts + 1
        cdef Link* links = self.links
        cdef Index i, out, back
        cdef Edge edge
        with nogil:
            for i in range(edges.shape[0]):
                edge = edges[i]
                out, back = places[edge.source], places[edge.target]
                links[out], links[back] = Link(edge.weight, edge.target), Link(edge.weight, edge.source)
                places[edge.source], places[edge.target] = out + 1, back + 1

    cdef inline void put(self, Index place, Offer offer) noexcept nogil:
        self.heap[place] = offer
        self.states[offer.point].place = <int32_t>place

    cdef inline void rise(self, Index place, Offer offer) noexcept nogil:
        while place and precedes(&offer, self.heap + (place - 1) // 2):
            self.put(place, self.heap[(place - 1) // 2])
            place = (place - 1) // 2
        self.put(place, offer)

    cdef inline void replace_top(self, Offer offer) noexcept nogil:
        cdef Index place = 0, child = 1
        while child < self.size:
            child += child + 1 < self.size and precedes(self.heap + child + 1, self.heap + child)
            if precedes(&offer, self.heap + child):
                break
            self.put(place, self.heap[child])
            place, child = child, 2 * child + 1
        self.put(place, offer)

    cdef Offer make_offers(self, int32_t point, int32_t row) noexcept nogil:
        """Offer a new row to its neighbours. The best offer to an unseen one is returned, not yet in the heap."""
        cdef Index at, place
        cdef Offer offer, best = Offer(INFINITY, 0, -1)
        for at in range(self.starts[point], self.starts[point + 1]):
            offer.weight, offer.point = self.links[at].weight, self.links[at].point
            place = self.states[offer.point].place
            if place == ADDED or offer.point == best.point:
                continue
            if place != UNSEEN and self.heap[place].weight <= offer.weight:
                continue
            offer.row, self.states[offer.point].source = self.rows[offer.point], row
            if place == UNSEEN:
                prefetch(self.links + self.starts[offer.point])
                if best.point < 0 or precedes(&offer, &best):
                    offer, best = best, offer
                if offer.point < 0:
                    continue
                place, self.size = self.size, self.size + 1
            self.rise(place, offer)
        return best

    cdef void step(self, int32_t* source, int32_t* target, double* weight) noexcept nogil:
        cdef Offer top = self.heap[0], fresh = Offer(INFINITY, 0, -1)
        cdef State* state = self.states + top.point
        cdef int32_t next_row = copy_after(self.next_copy, top.row)
        source[0], target[0], weight[0] = state.source, top.row, top.weight
        # The old top keeps its place for now. A fresh offer seldom sinks far from there, as the last would.
        self.heap[0].weight, state.place = -1, ADDED
        if top.row == self.rows[top.point]:
            fresh = self.make_offers(top.point, top.row)
        if next_row >= 0:  # a copy is as near as anything can be
            state.source = top.row if self.cores[top.point] < top.weight or state.source < 0 else state.source
            if fresh.point >= 0:
                self.size += 1
                self.rise(self.size - 1, fresh)
            fresh = Offer(self.cores[top.point], next_row, top.point)
        elif fresh.point < 0:
            self.size -= 1
            fresh = self.heap[self.size]
        if self.size:
            self.replace_top(fresh)


def prim_on_edges(Search search, cores, rounds):
    """Return the sources, targets and weights of the tree's edges among rows, given `spanning_edges`.

    The list of `rounds` is emptied.
    """
    cdef Replay replay = Replay(search, cores, rounds)
    cdef Index n = search.copies.n_rows, first, i
    sources, targets, weights = np.empty(n, np.int32), np.empty(n, np.int32), np.empty(n)
    cdef int32_t[::1] out_sources = sources, out_targets = targets
    cdef double[::1] out_weights = weights
    replay.put(0, Offer(INFINITY, 0, np.argmin(search.order)))
    replay.size = 1
    for first in range(0, n, STEPS_PER_POLL):
        with nogil:
            for i in range(first, min(first + STEPS_PER_POLL, n)):
                replay.step(&out_sources[i], &out_targets[i], &out_weights[i])
        PyErr_CheckSignals()
    return sources[1:], targets[1:], weights[1:]


cdef Index nearest_outside(
    RowView distances, Index row, const double* cores, const int32_t* outside, double* offers, Index count
) noexcept nogil:
    """Let a new row of the tree make its offers to the rows `outside`, and return the place of the best."""
    cdef double least = INFINITY, offer, own = cores[row]
    cdef Index best = 0, i
    for i in range(count):
        offer = offers[i] = min(offers[i], max(own, cores[outside[i]], dense_value(&distances, row, outside[i])))
        if offer < least:
            least, best = offer, i
    return best


def prim_on_matrix(Rows distances, const double[::1] cores):
    """Return the rows after the first in the order of their adding, and the weights of their edges."""
    cdef Index n = distances.n, row = 0, i, best, left
    targets, weights = np.empty(n - 1, np.int32), np.empty(n - 1)
    cdef int32_t[::1] out_targets = targets, outside = np.arange(1, n + 1, dtype=np.int32)
    cdef double[::1] out_weights = weights, offers = np.full(n, INFINITY)
    for i in range(n - 1):
        with nogil:
            left = n - 1 - i
            best = nearest_outside(distances.view, row, &cores[0], &outside[0], &offers[0], left)
            row = out_targets[i] = outside[best]
            out_weights[i] = offers[best]
            memmove(&outside[best], &outside[best + 1], (left - 1 - best) * sizeof(int32_t))
            memmove(&offers[best], &offers[best + 1], (left - 1 - best) * sizeof(double))
        PyErr_CheckSignals()
    return targets, weights


cdef struct Mirror:
    RowView view
    uint8_t* faults  # for each band of rows


cdef void compare_band(void* job, Index band, int worker) noexcept nogil:
    cdef RowView view = (<Mirror*>job).view
    cdef Index last = min((band + 1) * BLOCK, view.n), block, i, j
    cdef double a, b, tolerance = 1e-5 if view.single else 1e-7
    cdef bint fault = False
    for block in range(band + 1):
        for i in range(band * BLOCK, last):
            for j in range(block * BLOCK, min((block + 1) * BLOCK, i)):
                a, b = dense_value(&view, i, j), dense_value(&view, j, i)
                fault |= a != b and not fabs(a - b) <= 1e-9 + tolerance * min(a, b)
    (<Mirror*>job).faults[band] = fault


def is_symmetric(Rows distances):
    """Whether a dense square matrix equals its transpose, to rounding."""
    faults = bytearray(ceil_div(distances.n, BLOCK))
    cdef Mirror job = Mirror(distances.view, faults)
    parallel(compare_band, &job, len(faults), threads_for(2.0 * distances.n * distances.n))
    return not any(faults)
