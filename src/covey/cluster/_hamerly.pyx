"""Hamerly's bounds: for each row, one on its own centre and one on all the others.

A row in doubt is searched only against the centres near its own, where those are few.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from covey._core._pool cimport ceil_div, parallel, round_up
from covey._core._rows cimport Rows, count_from
from covey._simd._dispatch cimport Drift, Index, simd
from covey._spatial._centres cimport BATCH, CentreSearch, Nearest, rounded_down
from covey._spatial._dense_centres cimport DenseSearch
from covey._spatial._tiles cimport Tiles
from covey.cluster._assignment cimport Assignment, Move

import numpy as np

from covey._spatial._dense_tiles import DenseTiles

cdef Index ROWS_PER_CENTRE = 24  # with fewer, distances among the centres cost more than they save
cdef Index SAMPLE_PER_CENTRE = 48
cdef double WORTH_SORTING = 500  # columns that the shortlists spare an average row
cdef float RADIUS = 2.2  # of a shortlist, over the longest sampled distance to its centre; 2 just covers it


cdef void survey_task(void* job, Index task, int worker) noexcept nogil:
    (<Hamerly>job).survey(task, worker)


@cython.final
cdef class Hamerly(Assignment):
    cdef float* lower  # at most each row's distance to any other centre
    cdef int32_t* doubtful  # for each worker: offsets of rows in a block, then the block's labels so far
    cdef Drift* effects
    cdef float longest  # drift
    cdef bint surveyed  # whether distances among the centres are used
    cdef bint by_cluster  # whether the shortlists repay sorting the rows
    cdef double[:, ::1] centres  # a copy, at the one address that `gaps` knows
    cdef Tiles gaps
    cdef Index* centre_ids
    cdef float* radii  # for each worker
    cdef Index list_room
    cdef int32_t* shortlists  # for each centre: those closer than its rim, itself included
    cdef int32_t* list_sizes  # zero where there are too many
    cdef int32_t* sorting  # for each worker: room to sort a block's doubtful rows by cluster

    def __init__(self, CentreSearch search):
        # Long blocks gather enough rows of each cluster to fill panels.
        Assignment.__init__(self, search, min(max(128 * search.k, 4096), 1 << 17), 16)
        self.doubtful = <int32_t*>self.take(search.threads * 2 * self.block, sizeof(int32_t))
        self.lower = <float*>self.take(self.n + 16, sizeof(float))
        self.effects = <Drift*>self.take(self.k, sizeof(Drift))
        self.surveyed = not search.rows.sparse and self.n >= max(ROWS_PER_CENTRE * self.k, 4096)
        if self.surveyed:
            self.centres = np.empty((self.k, search.rows.d))
            copy = Rows(self.centres.base, False)
            self.gaps = DenseTiles(copy, copy, "sqeuclidean", self.k, False)
            self.list_room = min(self.k // 2, 256, 4 * self.n // self.k)
            self.radii = <float*>self.zeros(search.threads * round_up(self.k, 16), sizeof(float))
            self.shortlists = <int32_t*>self.take(self.k * self.list_room, sizeof(int32_t))
            self.list_sizes = <int32_t*>self.take(self.k, sizeof(int32_t))
            self.sorting = <int32_t*>self.take(search.threads * (3 * self.block + self.k + 1), sizeof(int32_t))
            self.centre_ids = <Index*>self.take(self.k, sizeof(Index))
            count_from(0, self.k, self.centre_ids)

    cdef int prepare(self) except -1:
        cdef Index d = self.search.rows.d, j, fastest = 0
        cdef float runner_up = 0
        cdef double spared = 0
        if not self.bounded:
            return 0
        for j in range(1, self.k):
            runner_up = max(runner_up, min(self.drifts[j], self.drifts[fastest]))
            fastest = j if self.drifts[j] > self.drifts[fastest] else fastest
        self.longest = self.drifts[fastest]
        for j in range(self.k):
            self.effects[j] = Drift(self.drifts[j], runner_up if j == fastest else self.longest, INFINITY, 0)
        if self.surveyed:
            memcpy(&self.centres[0, 0], &(<DenseSearch>self.search).centres[0, 0], self.k * d * sizeof(double))
            self.gaps.hold(self.centre_ids, self.k)
            parallel(survey_task, <void*>self, ceil_div(self.k, self.gaps.height), self.gaps.threads)
            for j in range(self.k):
                spared += self.k - self.list_sizes[j] if self.list_sizes[j] else 0
            self.by_cluster = spared / self.k * (d + 4) > WORTH_SORTING
        return 0

    cdef void sample_radii(self, Index first, Index count, int worker) noexcept nogil:
        """Note how far some rows of a block lie from their centres, while this thread has them in cache."""
        cdef Index step = max(1, self.n // (SAMPLE_PER_CENTRE * self.k)) | 1, i
        cdef float* radii = self.radii + worker * round_up(self.k, 16)
        cdef const int32_t* labels = self.label + first
        cdef const float* upper = self.upper + first
        for i in range(ceil_div(count, step)):
            radii[labels[i * step]] = max(radii[labels[i * step]], upper[i * step])

    cdef float radius(self, Index centre) noexcept nogil:
        """Use up the samples for a shortlist's radius. Any is right; one that covers most rows is quick."""
        cdef float* sample
        cdef float longest = 0
        cdef Index worker
        for worker in range(self.search.threads):
            sample = self.radii + worker * round_up(self.k, 16) + centre
            longest, sample[0] = max(longest, sample[0]), 0
        return RADIUS * (longest + self.drifts[centre])

    cdef void survey(self, Index task, int worker) noexcept nogil:
        cdef Index first = task * self.gaps.height, count = min(self.gaps.height, self.k - first), i
        cdef double* squares = self.gaps.compute(self.centre_ids + first, count, worker)
        for i in range(count):
            self.make_shortlist(first + i, squares + i * self.gaps.stride)

    cdef void make_shortlist(self, Index centre, const double* squares) noexcept nogil:
        cdef double scale = self.search.scale, inside = (self.radius(centre) / scale) ** 2
        cdef double rim = INFINITY, gap = INFINITY
        cdef float near = 0
        cdef Index j, size = 0
        for j in range(self.k):
            if squares[j] > inside:
                if squares[j] < rim:
                    rim = squares[j]
                continue
            if size < self.list_room:
                self.shortlists[centre * self.list_room + size] = <int32_t>j
            size += 1
            if j != centre:
                near, gap = max(near, self.drifts[j]), min(gap, squares[j])
        self.list_sizes[centre] = <int32_t>size if size <= self.list_room else 0
        self.effects[centre] = Drift(
            self.drifts[centre], near, rounded_down(sqrt(rim) * scale), rounded_down(sqrt(min(gap, rim)) * scale)
        )

    cdef Move* update_block(self, Index first, Index count, Move* moves, int worker) noexcept nogil:
        cdef int32_t* rows = self.doubtful + worker * 2 * self.block
        cdef int32_t* before = rows + self.block
        cdef int32_t* labels = self.label + first
        cdef Index n_rows = count, i
        memcpy(before, labels, count * sizeof(int32_t))
        if self.bounded:
            n_rows = simd.loosen(
                labels, self.upper + first, self.lower + first, count, self.effects, self.longest, rows
            )
        else:
            for i in range(count):
                rows[i] = <int32_t>i
        if self.bounded and self.by_cluster:
            self.search_by_cluster(first, rows, n_rows, worker)
        else:
            self.search_rows(first, rows, n_rows, self.k, worker)
        if self.surveyed:
            self.sample_radii(first, count, worker)
        n_rows = simd.list_changes(before, labels, count, rows)
        for i in range(n_rows):
            moves[i] = Move(rows[i], before[rows[i]])
        return moves + n_rows

    cdef inline Index shortlist_for(self, Index row) noexcept nogil:
        """The row's cluster if its shortlist must hold the row's nearest centre, and otherwise k."""
        cdef int32_t label = self.label[row]
        cdef bint covered = (self.list_sizes[label] > 0) & (2 * self.upper[row] < self.effects[label].rim)
        return self.k + covered * (label - self.k)

    cdef void search_by_cluster(self, Index first, const int32_t* rows, Index count, int worker) noexcept nogil:
        cdef int32_t* keys = self.sorting + worker * (3 * self.block + self.k + 1)
        cdef int32_t* places = keys + self.block
        cdef int32_t* ordered = places + self.block
        cdef int32_t* ends = ordered + self.block
        cdef Index i, key, start = 0
        memset(ends, 0, (self.k + 1) * sizeof(int32_t))
        for i in range(count):
            keys[i] = <int32_t>self.shortlist_for(first + rows[i])
        for i in range(count):
            ends[keys[i]] += 1
            places[i] = ends[keys[i]]
        for key in range(self.k):
            ends[key + 1] += ends[key]
        for i in range(count):
            places[i] = ends[keys[i]] - places[i]
        for i in range(count):
            ordered[places[i]] = rows[i]
        for key in range(self.k + 1):
            if ends[key] > start:
                self.search_rows(first, ordered + start, ends[key] - start, key, worker)
            start = ends[key]

    cdef void search_rows(
        self, Index first, const int32_t* rows, Index count, Index shortlist, int worker
    ) noexcept nogil:
        """Search rows of one block against a shortlist, or against all centres if that is k."""
        cdef const int32_t* candidates = self.search.everyone
        cdef int32_t* labels = self.label + first
        cdef float* upper = self.upper + first
        cdef float* lower = self.lower + first
        cdef Index n_candidates = self.k, size, i
        cdef float rim = INFINITY
        cdef Index[BATCH] ids
        cdef Nearest found
        if shortlist < self.k:
            candidates, n_candidates = self.shortlists + shortlist * self.list_room, self.list_sizes[shortlist]
            rim = self.effects[shortlist].rim
        while count:
            size = min(count, <Index>BATCH)
            for i in range(size):
                ids[i] = first + rows[i]
            self.search.nearest(ids, size, candidates, n_candidates, worker, &found)
            for i in range(size if shortlist < self.k else 0):
                found.lower[i] = min(found.lower[i], (rim - upper[rows[i]]) * <float>0.999999)
            scatter(rows, size, &found, labels, upper, lower)
            rows, count = rows + size, count - size


cdef inline void scatter(
    const int32_t* rows, Index count, const Nearest* found, int32_t* labels, float* upper, float* lower
) noexcept nogil:
    # Rows are read four ahead: some processors hold each load until all earlier stores have addresses.
    cdef Index[4] places
    cdef Index i, r
    for i in range(count // 4):
        for r in range(4):
            places[r] = rows[4 * i + r]
        for r in range(4):
            labels[places[r]], upper[places[r]] = found.labels[4 * i + r], found.upper[4 * i + r]
            lower[places[r]] = found.lower[4 * i + r]
    for i in range(count - count % 4, count):
        labels[rows[i]], upper[rows[i]], lower[rows[i]] = found.labels[i], found.upper[i], found.lower[i]
