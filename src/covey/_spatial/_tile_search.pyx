"""Searches that try every point: through the tile engine, or in distances that are given."""

cimport cython
from libc.stdint cimport int32_t

from covey._core._arena cimport Arena
from covey._core._builtins cimport bit, first_bits
from covey._core._pool cimport ceil_div, parallel, round_up, threads_for
from covey._core._rows cimport Rows, read_row, stored_value
from covey._simd._dispatch cimport LEAF, Index, Lanes, RowView, Ruler, simd
from covey._spatial._copies cimport Copies
from covey._spatial._search cimport Collector, Search, at_most, measure_wanted, sum_for
from covey._spatial._tiles cimport Tiles

import numpy as np

cdef double TILE_ERROR = 2.0 ** -9  # relative; of the tiles that only screen
cdef Index BATCH = 8192  # queries in progress at once


@cython.final
cdef class TileSearch(Search):
    """The distinct `rows`, met through the tiles from `tiles_for(queries, width)`.

    With the name of a metric to be `measured`, the tiles only screen, and there may be none.
    """

    cdef Rows points
    cdef object tiles_for, measured

    def __init__(self, Rows rows, Copies copies, tiles_for, shape, double power, measured):
        self.points, self.tiles_for, self.measured, self.exhaustive = rows, tiles_for, measured, True
        self.hold(copies, copies.distinct, shape, power)

    def scan(self, Collector collector, Rows queries=None, chosen=None):
        TileScan(self, collector, queries).run(numbers(self.n if queries is None else queries.n, chosen))


cdef numbers(Index count, chosen):
    return np.arange(count, dtype=np.intp) if chosen is None else np.ascontiguousarray(chosen, np.intp)


@cython.final
cdef class TileScan(Arena):
    cdef TileSearch search
    cdef Collector collector
    cdef Rows queries
    cdef Tiles tiles
    cdef bint own, screens, last_block
    cdef Ruler ruler
    cdef int threads
    cdef Index width, per_task
    cdef double* rooms  # a row for each worker
    cdef Index batch_size, first_point, n_held

    def __init__(self, TileSearch search, Collector collector, Rows queries):
        self.search, self.collector, self.own = search, collector, queries is None
        self.queries = search.points if self.own else queries
        self.screens = search.measured is not None
        cdef Index room = 4096 if search.points.sparse else 512 if search.points.d < 128 else 256
        self.width = min(round_up(search.n, LEAF), room)
        self.tiles = search.tiles_for(self.queries, self.width)
        if self.tiles is None:
            self.width = round_up(1 + 500_000 // search.points.d, LEAF)
            self.threads, self.per_task = threads_for(<double>self.queries.n * search.n * search.points.d), LEAF
        else:
            self.threads, self.per_task = self.tiles.threads, round_up(min(self.tiles.height, 256), LEAF)
        if self.screens:
            self.ruler = Ruler(self.queries.view, search.points.view, sum_for(search.measured), search.form.power)
            self.rooms = <double*>self.take(self.threads * (self.queries.d + 4), sizeof(double))

    def run(self, const Index[::1] queries):
        cdef Index first, slot
        cdef Index[::1] rows = self.search.order.astype(np.intp)
        self.collector.prepare(round_up(min(queries.shape[0], BATCH), LEAF), self.threads)
        for first in range(0, queries.shape[0], BATCH):
            self.batch_size = min(BATCH, queries.shape[0] - first)
            for slot in range(self.batch_size):
                self.collector.queries[slot] = queries[first + slot]
                self.collector.limits[slot] = self.collector.begin(slot)
            for self.first_point in range(0, self.search.n, self.width):
                self.n_held = min(self.width, self.search.n - self.first_point)
                self.last_block = self.first_point + self.n_held == self.search.n
                if self.tiles is not None:
                    self.tiles.hold(&rows[self.first_point], self.n_held)
                parallel(tile_task, <void*>self, ceil_div(self.batch_size, self.per_task), self.threads)
                if self.tiles is not None:
                    self.tiles.check()

    cdef void run_slots(self, Index first, Index last, int worker) noexcept nogil:
        cdef Index[256] slots, rows
        cdef Index count = 0, slot, i, start = 0, size
        cdef const double* tile
        for slot in range(first, last):
            i = self.collector.queries[slot]
            slots[count], rows[count] = slot, self.search.rows[i] if self.own else i
            count += self.collector.limits[slot] >= 0
        for i in range(count if self.tiles is None else 0):
            self.measure_all(slots[i], rows[i], worker)
        while start < count and self.tiles is not None:
            size = min(self.tiles.height, count - start)
            tile = self.tiles.compute(rows + start, size, worker)
            for i in range(size):
                self.read(slots[start + i], rows[start + i], tile + i * self.tiles.stride, worker)
            start += size
        for slot in range(first, last if self.last_block else first):
            self.collector.finish(slot, worker)

    cdef void read(self, Index slot, Index row, const double* line, int worker) noexcept nogil:
        cdef double[LEAF] values
        cdef double slack = 1 + TILE_ERROR if self.screens else 1
        cdef Lanes close
        cdef Index at = simd.next_within(line, 0, self.n_held, self.collector.limits[slot] * slack, values, &close)
        while at < self.n_held:
            self.offer(slot, row, (self.first_point + at) // LEAF, close, values, worker)
            at = simd.next_within(line, at + LEAF, self.n_held, self.collector.limits[slot] * slack, values, &close)

    cdef void measure_all(self, Index slot, Index row, int worker) noexcept nogil:
        cdef double[LEAF] values
        cdef Index leaf, end = self.first_point + self.n_held
        for leaf in range(self.first_point // LEAF, ceil_div(end, LEAF)):
            self.offer(slot, row, leaf, first_bits(min(<Index>LEAF, end - leaf * LEAF)), values, worker)

    cdef void offer(self, Index slot, Index row, Index leaf, Lanes close, double* values, int worker) noexcept nogil:
        cdef double limit = self.collector.limits[slot]
        if self.collector.prunes:
            close = self.collector.wanted(slot, leaf, close)
        if close and self.screens:
            measure_wanted(
                &self.ruler, row, self.search.rows + leaf * LEAF, &close, limit, NULL,
                self.rooms + worker * (self.queries.d + 4), values,
            )
            close = at_most(values, close, limit)
        if close:
            self.collector.receive(slot, leaf, close, values)


cdef void tile_task(void* scan, Index task, int worker) noexcept nogil:
    cdef Index size = (<TileScan>scan).per_task
    (<TileScan>scan).run_slots(task * size, min((task + 1) * size, (<TileScan>scan).batch_size), worker)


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
        cdef const Index[::1] ids = numbers(table.n, chosen)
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


cdef inline void hand_over(Collector collector, Index slot, Index leaf, Lanes close, double* values) noexcept nogil:
    if collector.prunes:
        close = collector.wanted(slot, leaf, close)
    if close:
        collector.receive(slot, leaf, close, values)


cdef void read_stored(Collector collector, Index slot, const RowView* table, Index row) noexcept nogil:
    cdef double[LEAF] values
    cdef int32_t point
    cdef Index p
    for p in range(table.indptr[row], table.indptr[row + 1]):
        point = table.indices[p]
        values[point % LEAF] = stored_value(table, row, p)
        if values[point % LEAF] <= collector.limits[slot]:
            hand_over(collector, slot, point // LEAF, bit(point % LEAF), values)


cdef void read_dense(Collector collector, Index slot, const RowView* table, Index row, double* room) noexcept nogil:
    cdef double[LEAF] values
    cdef Lanes close
    cdef const double* line = <const double*>(table.data + row * table.row_stride)
    if table.single or table.column_stride != 8:
        read_row(table, row, room)
        line = room
    cdef Index at = simd.next_within(line, 0, table.d, collector.limits[slot], values, &close)
    while at < table.d:
        hand_over(collector, slot, at // LEAF, close, values)
        at = simd.next_within(line, at + LEAF, table.d, collector.limits[slot], values, &close)
