"""Hamerly's bounds: for each row, one on its own centre and one on all the others.

A row in doubt is searched only against the centres near its own, where those are few.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from covey._core._pool cimport ceil_div, parallel
from covey._core._rows cimport Rows
from covey._simd._dispatch cimport Drift, Index, simd
from covey._spatial._centres cimport BATCH, CentreSearch, Nearest, rounded_down
from covey._spatial._tiles cimport Tiles
from covey.cluster._assignment cimport Assignment, relabel

from covey._spatial._dense_tiles import DenseTiles

cdef Index ROWS_PER_CENTRE = 24  # with fewer, distances among the centres cost more than they save
cdef Index SAMPLE_PER_CENTRE = 48
cdef float RADIUS = 2.2  # of a shortlist, over the longest sampled distance to its centre; 2 just covers it


cdef void survey_task(void* job, Index task, int worker) noexcept nogil:
    (<Hamerly>job).survey(task, worker)


@cython.final
cdef class Hamerly(Assignment):
    cdef float* lower  # at most each row's distance to any other centre
    cdef Drift* effects
    cdef float longest  # drift
    cdef bint surveyed  # whether distances among the centres are used
    cdef Tiles gaps
    cdef Index* centre_ids
    cdef float* radii
    cdef Index list_room
    cdef int32_t* shortlists  # for each centre: those closer than its rim, itself included
    cdef int32_t* list_sizes  # zero where there are too many
    cdef int32_t* sorting  # for each worker: a block's doubtful rows by cluster, then where each ends

    def __init__(self, CentreSearch search):
        Assignment.__init__(self, search)
        cdef Index j
        self.lower = <float*>self.take(self.n + 3, sizeof(float))
        self.effects = <Drift*>self.take(self.k, sizeof(Drift))
        self.surveyed = not search.rows.sparse and self.n >= max(ROWS_PER_CENTRE * self.k, 4096)
        if self.surveyed:
            self.list_room = min(self.k // 2, 256, 4 * self.n // self.k)
            self.radii = <float*>self.take(self.k, sizeof(float))
            self.shortlists = <int32_t*>self.take(self.k * self.list_room, sizeof(int32_t))
            self.list_sizes = <int32_t*>self.take(self.k, sizeof(int32_t))
            self.sorting = <int32_t*>self.take(search.threads * (self.block + self.k + 1), sizeof(int32_t))
            self.centre_ids = <Index*>self.take(self.k, sizeof(Index))
            for j in range(self.k):
                self.centre_ids[j] = j

    cdef int prepare(self) except -1:
        cdef Index j, fastest = 0
        cdef float runner_up = 0
        if not self.bounded:
            return 0
        for j in range(1, self.k):
            runner_up = max(runner_up, min(self.drifts[j], self.drifts[fastest]))
            fastest = j if self.drifts[j] > self.drifts[fastest] else fastest
        self.longest = self.drifts[fastest]
        for j in range(self.k):
            self.effects[j] = Drift(self.drifts[j], runner_up if j == fastest else self.longest, INFINITY, 0)
        if self.surveyed:
            self.estimate_radii()
            centres = Rows(self.search.centres.base)
            self.gaps = DenseTiles(centres, centres, "sqeuclidean", self.k, False)
            self.gaps.hold(self.centre_ids, self.k)
            parallel(survey_task, <void*>self, ceil_div(self.k, self.gaps.height), self.gaps.threads)
        return 0

    cdef void estimate_radii(self) noexcept:
        """Choose each shortlist's radius. Any radius is right; one that covers most rows is quick."""
        cdef Index step = max(1, self.n // (SAMPLE_PER_CENTRE * self.k)) | 1, i, j
        memset(self.radii, 0, self.k * sizeof(float))
        for i in range(self.n // step):
            j = self.label[i * step]
            self.radii[j] = max(self.radii[j], self.upper[i * step])
        for j in range(self.k):
            self.radii[j] = RADIUS * (self.radii[j] + self.drifts[j])

    cdef void survey(self, Index task, int worker) noexcept nogil:
        cdef Index first = task * self.gaps.height, count = min(self.gaps.height, self.k - first), i
        cdef double* squares = self.gaps.compute(self.centre_ids + first, count, worker)
        for i in range(count):
            self.make_shortlist(first + i, squares + i * self.gaps.stride)

    cdef void make_shortlist(self, Index centre, const double* squares) noexcept nogil:
        cdef double scale = self.search.scale, inside = (self.radii[centre] / scale) ** 2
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

    cdef Index update_block(self, Index first, Index count, int worker) noexcept nogil:
        cdef int32_t* doubtful = self.doubtful + worker * self.block
        cdef Index i
        if not self.bounded:
            for i in range(count):
                doubtful[i] = <int32_t>i
            return self.search_rows(first, doubtful, count, self.k, 0, worker)
        count = simd.loosen(
            self.label + first, self.upper + first, self.lower + first, count, self.effects, self.longest,
            doubtful,
        )
        if self.surveyed:
            return self.search_by_cluster(first, doubtful, count, worker)
        return self.search_rows(first, doubtful, count, self.k, 0, worker)

    cdef inline Index shortlist_for(self, Index row) noexcept nogil:
        """The row's cluster if its shortlist must hold the row's nearest centre, and otherwise k."""
        cdef int32_t label = self.label[row]
        cdef bint covered = (self.list_sizes[label] > 0) & (2 * self.upper[row] < self.effects[label].rim)
        return self.k + covered * (label - self.k)

    cdef Index search_by_cluster(self, Index first, const int32_t* rows, Index count, int worker) noexcept nogil:
        cdef int32_t* ordered = self.sorting + worker * (self.block + self.k + 1)
        cdef int32_t* ends = ordered + self.block
        cdef Index i, key, start = 0, moved = 0
        memset(ends, 0, (self.k + 1) * sizeof(int32_t))
        for i in range(count):
            ends[self.shortlist_for(first + rows[i])] += 1
        for key in range(self.k + 1):
            ends[key], start = <int32_t>start, start + ends[key]
        for i in range(count):
            key = self.shortlist_for(first + rows[i])
            ordered[ends[key]] = rows[i]
            ends[key] += 1
        start = 0
        for key in range(self.k + 1):
            if ends[key] > start:
                moved = self.search_rows(first, ordered + start, ends[key] - start, key, moved, worker)
            start = ends[key]
        return moved

    cdef Index search_rows(
        self, Index first, const int32_t* rows, Index count, Index shortlist, Index moved, int worker
    ) noexcept nogil:
        """Search rows of one block against a shortlist, or all centres if that is k. Adds to `moved`."""
        cdef const int32_t* candidates = self.search.everyone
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
                found.lower[i] = min(found.lower[i], (rim - self.upper[ids[i]]) * <float>0.999999)
            for i in range(size):
                self.upper[ids[i]], self.lower[ids[i]] = found.upper[i], found.lower[i]
                moved += relabel(self.label + first, rows[i], found.labels[i], self.moves + first + moved)
            rows, count = rows + size, count - size
        return moved
