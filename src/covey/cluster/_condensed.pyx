"""Average and complete linkage on one triangle of distances, which is only ever read along its rows.

Each live cluster has a place. Its row holds the distances to the places before it, and infinity for those left empty.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libcpp.algorithm cimport sort

from covey._core._builtins cimport prefetch
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._core._rows cimport count_from
from covey._simd._dispatch cimport Index, Pick, simd
from covey._spatial._tiles cimport Tiles
from covey.cluster._merging cimport Clusters, Pair

import numpy as np

from covey.cluster._merging import NOT_FINITE

cdef Index ROWS_PER_TASK = 64
cdef Index FEW = 8, AHEAD = 24  # so few columns are asked for so many rows before they are read
cdef double FULLEST_WITH_GAPS = 0.72  # the share of places in use below which the gaps are closed


cdef struct Join:
    int32_t kept, gone  # places
    double share  # of the one that goes, in their sizes


cdef struct Offer:
    double cost
    Index place


cdef bint comes_first(const Pair& a, const Pair& b) noexcept nogil:
    return a.kept < b.kept


cdef inline double joined(bint average, double kept, double gone, double share) noexcept nogil:
    return kept * (1 - share) + gone * share if average else max(kept, gone)


@cython.final
cdef class Condensed(Clusters):
    """From tiles among the rows, which are asked only for a later row against an earlier one."""

    cdef bint average, broken
    cdef int threads
    cdef Tiles tiles
    cdef Index width  # places
    cdef Index count, first  # the things that the job in hand concerns, and its first row
    cdef double** rows  # by place
    cdef int32_t* owners  # by place; -1 if it is empty
    cdef int32_t* places  # by cluster
    cdef int32_t* listed  # places, in order
    cdef int32_t* entries  # by place: its entry in the job in hand, or -1
    cdef Join* joins
    cdef Offer* offers  # for each worker and listed place

    def __init__(self, Tiles tiles, const double[::1] sizes, bint average):
        cdef Index n = tiles.n, i
        self.begin(sizes)
        self.average, self.width, self.threads = average, n, threads_for(n * <double>n)
        cdef double* values = <double*>self.take(n * (n - 1) // 2, sizeof(double))
        self.rows, self.joins = <double**>self.take(n, sizeof(double*)), <Join*>self.take(n // 2, sizeof(Join))
        self.owners, self.places = <int32_t*>self.take(n, sizeof(int32_t)), <int32_t*>self.take(n, sizeof(int32_t))
        self.listed, self.entries = <int32_t*>self.take(n, sizeof(int32_t)), <int32_t*>self.take(n, sizeof(int32_t))
        self.offers = <Offer*>self.take(self.threads * n, sizeof(Offer))
        for i in range(n):
            self.rows[i], self.owners[i], self.places[i], self.entries[i] = values + i * (i - 1) // 2, i, i, -1
        self.fill(tiles)

    cdef int fill(self, Tiles tiles) except -1:
        cdef const Index[::1] everyone = np.arange(self.n, dtype=np.intp)
        cdef Index first
        self.tiles = tiles
        for first in range(0, self.n, tiles.width):
            tiles.hold(&everyone[first], min(tiles.width, self.n - first))
            parallel(fill_rows, <void*>self, ceil_div(self.n - first, 96), tiles.threads)
            tiles.check()
        self.tiles = None
        if self.broken:
            raise ValueError(NOT_FINITE)
        return 0

    cdef void fill_rows(self, Index task, int worker) noexcept nogil:
        cdef Index[96] ids
        cdef Index column = self.tiles.held[0], first = column + 96 * task, last = min(first + 96, self.n), count, i
        cdef const double* tile
        while first < last:
            count = min(self.tiles.height, last - first)
            count_from(first, count, ids)
            tile = self.tiles.compute(ids, count, worker)
            for i in range(first, first + count):
                if not copy_finite(tile, min(self.tiles.n_held, i - column), self.rows[i] + column):
                    self.broken = True
                tile += self.tiles.stride
            first += count

    cdef int each_row(self, void (*task)(void*, Index, int) noexcept nogil, Index count) except -1:
        """The rows before the first listed place hold nothing that the job concerns. Place 0 is never empty."""
        self.count, self.first = count, self.listed[0]
        cdef Index height = self.width - self.first
        cdef int threads = min(self.threads, threads_for((25 + 5.0 * count) * height))
        return parallel(task, <void*>self, ceil_div(height, ROWS_PER_TASK), threads)

    cdef inline Index row_of(self, Index task) noexcept nogil:
        return min(self.first + task * ROWS_PER_TASK, self.width)

    cdef int find_nearest(self, int32_t* wanted, Index count) except -1:
        cdef Index i, worker
        cdef Offer best, offer
        if self.n_live < FULLEST_WITH_GAPS * self.width:
            self.close_gaps()
        sort(wanted, wanted + count)
        for i in range(count):
            self.listed[i], self.entries[self.places[wanted[i]]] = self.places[wanted[i]], i
        for i in range(self.threads * count):
            self.offers[i] = Offer(INFINITY, -1)
        self.each_row(offer_rows, count)
        for i in range(count):
            best = self.offers[i]
            for worker in range(1, self.threads):
                offer = self.offers[worker * count + i]
                take_better(&best, offer.cost, offer.place)
            self.costs[wanted[i]], self.nearest[wanted[i]] = best.cost, self.owners[best.place]
            self.entries[self.listed[i]] = -1
        return 0

    cdef inline void offer_row(self, Index place, Offer* offers) noexcept nogil:
        cdef const double* row = self.rows[place]
        cdef const int32_t* listed = self.listed
        cdef Index i
        cdef Pick pick
        for i in range(self.count if self.count <= FEW and place + AHEAD < self.width else 0):
            prefetch(self.rows[place + AHEAD] + min(<Index>listed[i], place))
        if self.entries[place] >= 0:
            pick = simd.least_ratio(row, NULL, 0, place)
            take_better(offers + self.entries[place], pick.value, pick.place)
        for i in range(count_below(listed, self.count, place)):
            if row[listed[i]] <= offers[i].cost:
                take_better(offers + i, row[listed[i]], place)

    cdef int merge(self, Pair* pairs, Index count) except -1:
        cdef Index i
        cdef Pair pair
        sort(pairs, pairs + count, comes_first)
        for i in range(count):
            pair = pairs[i]
            self.joins[i] = Join(self.places[pair.kept], self.places[pair.gone], self.sizes[pair.gone])
            self.joins[i].share /= self.sizes[pair.kept] + self.sizes[pair.gone]
            self.listed[i], self.entries[self.joins[i].kept] = self.joins[i].kept, i
            self.owners[self.joins[i].gone] = -1
        self.each_row(join_rows, count)
        for i in range(count):
            self.entries[self.listed[i]] = -1
        return 0

    cdef inline void join_row(self, Index place) noexcept nogil:
        """Bring one row up to date. It reads no other but those of the clusters that go, which nobody writes."""
        cdef double* row = self.rows[place]
        cdef bint average = self.average, merges = self.entries[place] >= 0
        cdef Join own = self.joins[self.entries[place] if merges else 0], join
        cdef const double* partner = self.rows[own.gone]
        cdef double other, both_gone
        cdef Index i
        for i in range(self.count if self.count <= FEW and place + AHEAD < self.width else 0):
            prefetch(self.rows[place + AHEAD] + min(<Index>self.joins[i].kept, place))
            prefetch(self.rows[place + AHEAD] + min(<Index>self.joins[i].gone, place))
        for i in range(place if merges else 0):
            row[i] = joined(average, row[i], partner[i], own.share)
        for i in range(count_below(self.listed, self.count, place)):
            join = self.joins[i]
            if join.gone < place:
                other, row[join.gone] = row[join.gone], INFINITY
            else:
                other = self.rows[join.gone][place]
                if merges:
                    both_gone = self.rows[max(own.gone, join.gone)][min(own.gone, join.gone)]
                    other = joined(average, other, both_gone, own.share)
            row[join.kept] = joined(average, row[join.kept], other, join.share)

    cdef int close_gaps(self) except -1:
        cdef Index count = 0, place
        for place in range(self.width):
            if self.owners[place] >= 0:
                self.listed[count], self.rows[count], self.owners[count] = place, self.rows[place], self.owners[place]
                self.places[self.owners[count]], count = count, count + 1
        self.width = count
        return self.each_row(squeeze_rows, count)


cdef inline bint copy_finite(const double* values, Index count, double* out) noexcept nogil:
    cdef Index j
    cdef double fault = 0
    for j in range(count):
        out[j] = values[j]
        fault = 1 if values[j] - values[j] != 0 else fault
    return fault == 0


cdef inline void take_better(Offer* best, double cost, Index place) noexcept nogil:
    if cost < best.cost or (cost == best.cost and place > best.place):
        best[0] = Offer(cost, place)


cdef inline Index count_below(const int32_t* values, Index count, Index limit) noexcept nogil:
    cdef Index low = 0, half
    if count == 1:
        return values[0] < limit
    while count:
        half = count // 2
        low, count = (low + half + 1, count - half - 1) if values[low + half] < limit else (low, half)
    return low


cdef void fill_rows(void* matrix, Index task, int worker) noexcept nogil:
    (<Condensed>matrix).fill_rows(task, worker)


cdef void offer_rows(void* matrix, Index task, int worker) noexcept nogil:
    cdef Index place
    for place in range((<Condensed>matrix).row_of(task), (<Condensed>matrix).row_of(task + 1)):
        if (<Condensed>matrix).owners[place] >= 0:
            (<Condensed>matrix).offer_row(place, (<Condensed>matrix).offers + worker * (<Condensed>matrix).count)


cdef void join_rows(void* matrix, Index task, int worker) noexcept nogil:
    cdef Index place
    for place in range((<Condensed>matrix).row_of(task), (<Condensed>matrix).row_of(task + 1)):
        if (<Condensed>matrix).owners[place] >= 0:
            (<Condensed>matrix).join_row(place)


cdef void squeeze_rows(void* matrix, Index task, int worker) noexcept nogil:
    cdef const int32_t* listed = (<Condensed>matrix).listed
    cdef Index place, j
    cdef double* row
    for place in range((<Condensed>matrix).row_of(task), (<Condensed>matrix).row_of(task + 1)):
        row = (<Condensed>matrix).rows[place]
        for j in range(place):
            row[j] = row[listed[j]]
