"""Search in distances that are given."""

cimport cython
from libc.stdint cimport int32_t

from covey._core._builtins cimport bit
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._core._rows cimport Rows, read_row, stored_value
from covey._simd._dispatch cimport LEAF, Index, Lanes, RowView, simd
from covey._spatial._copies cimport Copies
from covey._spatial._search cimport Collector, Search, hand_over

import numpy as np


@cython.final
cdef class TableSearch(Search):
    """Points that are known only by `distances` to them, a column each. Sparse rows list the only candidates."""

    cdef Rows distances

    def __init__(self, Rows distances):
        self.distances, self.exhaustive = distances, True
        copies = Copies(distances.d)
        self.hold(copies, copies.distinct, None, 1)

    def scan(self, Collector collector, Rows queries=None, chosen=None):
        cdef Rows table = self.distances if queries is None else queries
        cdef const Index[::1] ids = np.arange(table.n, dtype=np.intp) if chosen is None else chosen
        cdef int threads = threads_for(ids.shape[0] * (500 + table.width))
        cdef double[:, ::1] lines = np.empty((threads, 1 if table.sparse else table.d))
        cdef TableScan job = TableScan(<void*>collector, table.view, &ids[0], ids.shape[0], &lines[0, 0])
        collector.prepare(threads * LEAF, threads)
        parallel(table_task, &job, ceil_div(job.count, LEAF), threads)


cdef struct TableScan:
    void* collector
    RowView table
    const Index* ids
    Index count
    double* lines


cdef void table_task(void* pointer, Index task, int worker) noexcept nogil:
    cdef TableScan* job = <TableScan*>pointer
    cdef Index slot = worker * LEAF, i
    for i in range(task * LEAF, min((task + 1) * LEAF, job.count)):
        (<Collector>job.collector).queries[slot] = job.ids[i]
        (<Collector>job.collector).limits[slot] = (<Collector>job.collector).begin(slot)
        if job.table.indptr:
            read_stored(<Collector>job.collector, slot, &job.table, job.ids[i])
        else:
            read_dense(<Collector>job.collector, slot, &job.table, job.ids[i], job.lines + worker * job.table.d)
        (<Collector>job.collector).finish(slot, worker)


cdef void read_stored(Collector collector, Index slot, const RowView* table, Index row) noexcept nogil:
    cdef double[LEAF] values
    cdef int32_t point
    cdef Index p
    for p in range(table.indptr[row], table.indptr[row + 1]):
        point = table.indices[p]
        values[point % LEAF] = stored_value(table, row, p)
        if values[point % LEAF] <= collector.limits[slot]:
            hand_over(collector, slot, point // LEAF, bit(point % LEAF), values, slot // LEAF)


cdef void read_dense(Collector collector, Index slot, const RowView* table, Index row, double* room) noexcept nogil:
    cdef double[LEAF] values
    cdef Lanes close
    cdef const double* line = <const double*>(table.data + row * table.row_stride)
    if table.single or table.column_stride != 8:
        read_row(table, row, room)
        line = room
    cdef Index at = simd.next_within(line, 0, table.d, collector.limits[slot], values, &close)
    while at < table.d:
        hand_over(collector, slot, at // LEAF, close, values, slot // LEAF)
        at = simd.next_within(line, at + LEAF, table.d, collector.limits[slot], values, &close)
