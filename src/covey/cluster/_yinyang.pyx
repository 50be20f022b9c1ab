"""Yinyang bounds, for wide dense rows: for each row, a lower bound on each group of centres.

They prune nearly as well as Elkan's bound on every centre, in a fraction of the memory, and a
whole group fills a register tile.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from covey._core._pool cimport ceil_div, round_up
from covey._simd._dispatch cimport GroupHit, Index, Table, simd
from covey._spatial._centres cimport BATCH
from covey._spatial._dense_centres cimport DenseSearch
from covey.cluster._assignment cimport Assignment, relabel

import numpy as np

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


cdef struct Batch:
    Table rows
    Index first  # of the block
    const int32_t* offsets
    Index count
    int32_t* queues  # for each group, the batch's rows that need it
    int32_t* queued
    Leader* leaders


@cython.final
cdef class Yinyang(Assignment):
    cdef DenseSearch dense
    cdef Index group_size, n_groups, width, batch_size
    cdef const Index[::1] members  # the centres, group by group
    cdef const Index[::1] group_of
    cdef Table table  # in the order of `members`
    cdef float* lower  # `width` a row: at most its distance to any centre of a group, its own aside
    cdef float* group_drifts
    cdef float* batch_rows  # these three are for each worker
    cdef int32_t* queues
    cdef int32_t* candidates

    def __init__(self, DenseSearch search):
        Assignment.__init__(self, search)
        cdef Index d = search.rows.d, stride = round_up(d, simd.panel32 // 2)
        self.dense = search
        self.group_size = round_up(ceil_div(self.k, max(4, d // COLUMNS_PER_GROUP)), 4)
        self.n_groups = ceil_div(self.k, self.group_size)
        self.width = round_up(self.n_groups, 4)
        self.batch_size = min(<Index>BATCH, max(24, BATCH_BYTES // (4 * stride)))
        self.table.d, self.table.stride = d, stride
        self.table.values = <float*>self.zeros(self.n_groups * self.group_size * stride, sizeof(float))
        self.table.norms = <float*>self.take(self.n_groups * self.group_size, sizeof(float))
        self.lower = <float*>self.take(self.n * self.width, sizeof(float))
        self.group_drifts = <float*>self.take(self.width, sizeof(float))
        self.batch_rows = <float*>self.zeros(search.threads * self.batch_size * stride, sizeof(float))
        self.queues = <int32_t*>self.take(search.threads * self.n_groups * (BATCH + 1), sizeof(int32_t))
        self.candidates = <int32_t*>self.take(search.threads * self.k, sizeof(int32_t))

    cdef int prepare(self) except -1:
        cdef Table* source = &self.dense.table
        cdef float* norms = <float*>self.table.norms
        cdef Index place, centre
        if not self.bounded:
            self.members = order = group_order(self.search.centres.base, self.group_size)
            self.group_of = order.argsort() // self.group_size
        memset(self.group_drifts, 0, self.width * sizeof(float))
        for place in range(self.k):
            centre = self.members[place]
            memcpy(
                <float*>self.table.values + place * self.table.stride, source.values + centre * source.stride,
                source.d * sizeof(float),
            )
            norms[place] = source.norms[centre]
            if self.bounded and self.drifts[centre] > self.group_drifts[self.group_of[centre]]:
                self.group_drifts[self.group_of[centre]] = self.drifts[centre]
        for place in range(self.k, self.n_groups * self.group_size):
            norms[place] = NOWHERE
        self.table.largest_norm = source.largest_norm
        return 0

    cdef Index update_block(self, Index first, Index count, int worker) noexcept nogil:
        cdef int32_t* doubtful = self.doubtful + worker * self.block
        cdef float* lower = self.lower + first * self.width
        cdef Index i, g, moved = 0, start = 0, size
        if self.bounded:
            count = simd.loosen_groups(
                self.label + first, self.upper + first, lower, count, self.drifts, self.group_drifts, self.width,
                doubtful,
            )
        else:
            for i in range(count):
                doubtful[i] = <int32_t>i
                for g in range(self.width):
                    lower[i * self.width + g] = 0 if g < self.n_groups else INFINITY
        while start < count:
            size = ceil_div(count - start, ceil_div(count - start, self.batch_size))  # even batches
            moved = self.search_batch(first, doubtful + start, size, moved, worker)
            start += size
        return moved

    cdef Index search_batch(
        self, Index first, const int32_t* offsets, Index count, Index moved, int worker
    ) noexcept nogil:
        cdef Index[BATCH] ids
        cdef float[BATCH] norms
        cdef Leader[BATCH] leaders
        cdef float* values = self.batch_rows + worker * self.batch_size * self.table.stride
        cdef int32_t* queues = self.queues + worker * self.n_groups * (BATCH + 1)
        cdef Table rows = Table(values, &norms[0], self.table.d, self.table.stride, 0)
        cdef Batch batch = Batch(rows, first, offsets, count, queues, queues + self.n_groups * BATCH, &leaders[0])
        cdef Index i
        for i in range(count):
            ids[i] = first + offsets[i]
        simd.shift32(&self.search.rows.view, ids, count, self.dense.frame, values, rows.stride, norms)
        self.queue_own_groups(&batch)  # which tightens the upper bounds, so fewer others are needed
        self.scan_queues(&batch)
        self.queue_other_groups(&batch)
        self.scan_queues(&batch)
        for i in range(count):
            moved += relabel(
                self.label + first, offsets[i], self.conclude(ids[i], leaders[i], worker), self.moves + first + moved
            )
        return moved

    cdef void queue_own_groups(self, Batch* batch) noexcept nogil:
        cdef Index i, group
        memset(batch.queued, 0, self.n_groups * sizeof(int32_t))
        for i in range(batch.count):
            group = self.group_of[self.label[batch.first + batch.offsets[i]]] if self.bounded else 0
            batch.leaders[i] = Leader(GroupHit(0, INFINITY, 0, 0), group)
            batch.queues[group * BATCH + batch.queued[group]] = <int32_t>i
            batch.queued[group] += 1

    cdef void queue_other_groups(self, Batch* batch) noexcept nogil:
        cdef Index i, group, size
        cdef const float* lower = self.lower + batch.first * self.width
        for group in range(self.n_groups):
            size = 0
            for i in range(batch.count):
                batch.queues[group * BATCH + size] = <int32_t>i
                size += (group != batch.leaders[i].group) & (
                    not batch.leaders[i].hit.upper < lower[batch.offsets[i] * self.width + group]
                )
            batch.queued[group] = <int32_t>size

    cdef void scan_queues(self, Batch* batch) noexcept nogil:
        cdef GroupHit[BATCH] hits
        cdef const int32_t* queue
        cdef Index group, i
        for group in range(self.n_groups):
            queue = batch.queues + group * BATCH
            simd.nearest_in_group(
                &batch.rows, queue, batch.queued[group], &self.table, group * self.group_size, self.group_size,
                hits,
            )
            for i in range(batch.queued[group]):
                self.lower[(batch.first + batch.offsets[queue[i]]) * self.width + group] = hits[i].lower
                if hits[i].upper < batch.leaders[queue[i]].hit.upper:
                    batch.leaders[queue[i]] = Leader(hits[i], group)

    cdef int32_t conclude(self, Index row, Leader leader, int worker) noexcept nogil:
        """Return the row's label: the leader's if the bounds prove it, and otherwise by float64."""
        cdef float* lower = self.lower + row * self.width
        cdef int32_t* candidates = self.candidates + worker * self.k
        cdef Index j, count = 0
        cdef int32_t label, rivals = 0
        cdef float unused
        self.upper[row], lower[leader.group] = leader.hit.upper, leader.hit.others
        for j in range(self.width):
            rivals += not leader.hit.upper < lower[j]
        if not rivals:
            return <int32_t>self.members[leader.group * self.group_size + leader.hit.member]
        lower[leader.group] = leader.hit.lower
        for j in range(self.k):
            candidates[count] = <int32_t>j
            count += not leader.hit.upper < lower[self.group_of[j]]
        self.dense.settle(row, candidates, count, &label, &self.upper[row], &unused)
        return label
