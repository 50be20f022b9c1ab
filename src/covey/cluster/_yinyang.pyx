"""Yinyang bounds, for wide dense rows: for each row, a lower bound on each group of centres.

They prune nearly as well as Elkan's bound on every centre, in a fraction of the memory, and a
whole group fills a register tile. Distances are screened on rows rounded to 16-bit integers.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int16_t, int32_t
from libc.string cimport memset

from covey._core._pool cimport ceil_div, round_up
from covey._core._rows cimport view_of
from covey._simd._dispatch cimport Frame, GroupHit, Index, Quantised, Rounding, RowView, Table, simd
from covey._spatial._dense_centres cimport DenseSearch, central_point
from covey.cluster._assignment cimport Assignment, Move

import numpy as np

cdef enum:
    LONGEST_BATCH = 256

cdef Index COLUMNS_PER_GROUP = 8  # so the bounds take at most an eighth of the rows' size in float32
cdef Index BATCH_BYTES = 200_000  # of rows, to stay in the second-level cache
cdef float NOWHERE = 2.0 ** 110  # the squared norm of the centres that pad the last group


def group_order(centres, size):
    """Order the centres so that each run of `size` lies close together, by halving along their spread."""
    order = np.arange(len(centres))
    spans = [(0, len(centres))]
    while spans:
        start, stop = spans.pop()
        if stop - start <= size:
            continue
        points = centres[order[start:stop]]
        points -= points.mean(axis=0)
        places = np.einsum("ij,j->i", points, points[np.einsum("ij,ij->i", points, points).argmax()])
        places = np.einsum("ij,j->i", points, np.einsum("ij,i->j", points, np.sign(places)))
        order[start:stop] = order[start:stop][places.argsort(kind="stable")]
        middle = start + ceil_div(stop - start, size) // 2 * size
        spans += [(start, middle), (middle, stop)]
    return order


cdef struct Leader:  # the nearest centre found so far for a row
    GroupHit hit
    Index group


cdef struct Batch:  # consecutive rows
    Index first, count
    Quantised rows
    float* upper
    float* lower  # by group, then row. While a group leads for a row, its bound is infinite.
    Leader* leaders


@cython.final
cdef class Yinyang(Assignment):
    cdef DenseSearch dense
    cdef Index group_size, n_groups, batch_size, stride
    cdef const Index[::1] members  # the centres, group by group
    cdef const Index[::1] group_of
    cdef float* lower  # at most a row's distance to any centre of a group, its own centre aside
    cdef float* group_drifts
    cdef Frame frame
    cdef Quantised centres  # in the order of `members`
    cdef bint keeps_rows  # rounded once; a memory map's are rounded anew at each visit
    cdef Quantised rows  # all of them, or a batch for each worker
    cdef float* one_row  # these three are for each worker
    cdef int32_t* queues
    cdef int32_t* candidates

    def __init__(self, DenseSearch search):
        cdef Index d = search.rows.d, threads = search.threads, place
        self.dense, self.stride, self.keeps_rows = search, round_up(d, simd.panel32), not search.rows.mapped
        self.batch_size = min(<Index>LONGEST_BATCH, round_up(1 + BATCH_BYTES // (2 * round_up(d, 32)), 16))
        Assignment.__init__(self, search, self.batch_size, self.batch_size)
        self.group_size = round_up(ceil_div(self.k, max(4, d // COLUMNS_PER_GROUP)), 4)
        self.n_groups = ceil_div(self.k, self.group_size)
        self.lower = <float*>self.take(round_up(self.n, self.batch_size) * self.n_groups, sizeof(float))
        self.group_drifts = <float*>self.take(self.n_groups, sizeof(float))
        self.frame.origin = <double*>self.zeros(2 * d + 16, sizeof(double))
        central_point(&search.rows.view, NULL, self.n, <double*>self.frame.origin)
        self.centres = self.take_rows(self.n_groups * self.group_size)
        memset(<void*>self.centres.values, 0, self.n_groups * self.group_size * self.stride * sizeof(int16_t))
        for place in range(self.k, self.n_groups * self.group_size):
            (<Rounding*>self.centres.roundings)[place] = Rounding(0, NOWHERE, 0)
        self.rows = self.take_rows(self.n if self.keeps_rows else threads * self.batch_size)
        self.one_row = <float*>self.zeros(threads * self.stride, sizeof(float))
        self.queues = <int32_t*>self.take(threads * self.n_groups * (self.batch_size + 1), sizeof(int32_t))
        self.candidates = <int32_t*>self.take(threads * self.k, sizeof(int32_t))

    cdef Quantised take_rows(self, Index count) except *:
        cdef int16_t* values = <int16_t*>self.take(count * self.stride, sizeof(int16_t))
        return Quantised(values, <Rounding*>self.take(count, sizeof(Rounding)), self.stride)

    cdef void round_row(self, const RowView* view, Index row, Quantised to, Index place, int worker) noexcept nogil:
        cdef float norm = 0
        cdef Table table = Table(self.one_row + worker * self.stride, &norm, view.d, self.stride, 0)
        simd.shift32(view, &row, 1, self.frame, <float*>table.values, self.stride, &norm)
        simd.quantise(&table, 1, <int16_t*>to.values + place * self.stride, <Rounding*>to.roundings + place)

    cdef int prepare(self) except -1:
        cdef RowView centres = view_of(&self.dense.centres[0, 0], self.k, self.search.rows.d)
        cdef Index j
        if not self.bounded:
            self.members = order = group_order(self.dense.centres.base, self.group_size)
            self.group_of = order.argsort() // self.group_size
            self.frame.scale = self.search.scale
        memset(self.group_drifts, 0, self.n_groups * sizeof(float))
        for j in range(self.k):
            self.round_row(&centres, self.members[j], self.centres, j, 0)
            if self.bounded:
                self.group_drifts[self.group_of[j]] = max(self.group_drifts[self.group_of[j]], self.drifts[j])
        return 0

    cdef Move* update_block(self, Index first, Index count, Move* moves, int worker) noexcept nogil:
        cdef Leader[LONGEST_BATCH] leaders
        cdef int32_t[LONGEST_BATCH] doubtful, labels
        cdef Index start = first, place, n_doubtful, row, i
        cdef Batch batch
        while start < first + count:
            place = start if self.keeps_rows else worker * self.batch_size
            batch = Batch(
                start, min(self.batch_size, first + count - start),
                Quantised(self.rows.values + place * self.stride, self.rows.roundings + place, self.stride),
                self.upper + start, self.lower + start * self.n_groups, &leaders[0],
            )
            n_doubtful = self.loosen(&batch, doubtful)
            for i in range(0 if self.keeps_rows and self.bounded else n_doubtful):
                self.round_row(&self.search.rows.view, start + doubtful[i], batch.rows, doubtful[i], worker)
            if n_doubtful:
                self.search_batch(&batch, doubtful, n_doubtful, labels, worker)
            for i in range(n_doubtful):
                row = start + doubtful[i]
                if self.label[row] != labels[doubtful[i]]:
                    moves[0] = Move(<int32_t>(row - first), self.label[row])
                    self.label[row], moves = labels[doubtful[i]], moves + 1
            start += batch.count
        return moves

    cdef Index loosen(self, Batch* batch, int32_t* doubtful) noexcept nogil:
        cdef Index i
        if not self.bounded:
            memset(batch.lower, 0, self.n_groups * self.batch_size * sizeof(float))
            memset(batch.upper, 0, batch.count * sizeof(float))
        for i in range(batch.count if self.bounded else 0):
            batch.upper[i] = (batch.upper[i] + self.drifts[self.label[batch.first + i]]) * <float>1.0000003
        return self.unproven(batch, 0, self.n_groups, self.group_drifts, doubtful)

    cdef inline Index unproven(
        self, Batch* batch, Index group, Index n_groups, const float* drifts, int32_t* out
    ) noexcept nogil:
        cdef float* lower = batch.lower + group * self.batch_size
        return simd.loosen_groups(batch.upper, lower, batch.count, self.batch_size, n_groups, drifts, out)

    cdef void search_batch(
        self, Batch* batch, const int32_t* doubtful, Index count, int32_t* labels, int worker
    ) noexcept nogil:
        """Find the label of each doubtful row, and write it at the row's place."""
        cdef int32_t[LONGEST_BATCH] queue
        cdef Leader* leader
        cdef Index group, i
        self.scan_own_groups(batch, doubtful, count, worker)  # which tightens the upper bounds
        for group in range(self.n_groups):
            self.scan(batch, group, queue, self.unproven(batch, group, 1, NULL, queue))
        for i in range(count):
            leader = batch.leaders + doubtful[i]
            batch.lower[leader.group * self.batch_size + doubtful[i]] = leader.hit.others
            labels[doubtful[i]] = <int32_t>self.members[leader.group * self.group_size + leader.hit.member]
        for i in range(self.unproven(batch, 0, self.n_groups, NULL, queue)):
            labels[queue[i]] = self.settle(batch, queue[i], worker)

    cdef void scan_own_groups(self, Batch* batch, const int32_t* rows, Index count, int worker) noexcept nogil:
        cdef int32_t* sizes = self.queues + worker * self.n_groups * (self.batch_size + 1)
        cdef int32_t* queues = sizes + self.n_groups
        cdef Index group, i
        memset(sizes, 0, self.n_groups * sizeof(int32_t))
        for i in range(count):
            group = self.group_of[self.label[batch.first + rows[i]]] if self.bounded else 0
            batch.leaders[rows[i]].group = -1
            queues[group * self.batch_size + sizes[group]] = rows[i]
            sizes[group] += 1
        for group in range(self.n_groups):
            self.scan(batch, group, queues + group * self.batch_size, sizes[group])

    cdef void scan(self, Batch* batch, Index group, const int32_t* rows, Index count) noexcept nogil:
        """Screen rows against one group, which takes the lead where it seems nearest."""
        cdef GroupHit[LONGEST_BATCH] hits
        cdef float* lower = batch.lower + group * self.batch_size
        cdef Leader* leader
        cdef Index i, row
        if not count:
            return
        simd.nearest_in_group(&batch.rows, rows, count, &self.centres, group * self.group_size, self.group_size, hits)
        for i in range(count):
            row = rows[i]
            leader = batch.leaders + row
            if leader.group >= 0:
                if not hits[i].upper < batch.upper[row]:
                    lower[row] = hits[i].lower
                    continue
                batch.lower[leader.group * self.batch_size + row] = leader.hit.lower
            leader.hit, leader.group = hits[i], group
            batch.upper[row], lower[row] = hits[i].upper, INFINITY

    cdef int32_t settle(self, Batch* batch, Index row, int worker) noexcept nogil:
        """Return a row's label by float64, from among the groups that its bounds leave open."""
        cdef int32_t* candidates = self.candidates + worker * self.k
        cdef float* lower = batch.lower + row
        cdef Index group, place, count = 0
        cdef int32_t label
        cdef float others
        lower[batch.leaders[row].group * self.batch_size] = batch.leaders[row].hit.lower
        for group in range(self.n_groups):
            if not batch.upper[row] < lower[group * self.batch_size]:
                for place in range(group * self.group_size, min((group + 1) * self.group_size, self.k)):
                    candidates[count] = <int32_t>self.members[place]
                    count += 1
        self.dense.settle(batch.first + row, candidates, count, &label, batch.upper + row, &others)
        lower[self.group_of[label] * self.batch_size] = others
        return label
