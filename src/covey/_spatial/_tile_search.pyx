"""Search that tries every point, through the tile engine."""

cimport cython

from covey._core._arena cimport Arena
from covey._core._builtins cimport first_bits
from covey._core._pool cimport ceil_div, parallel, round_up, threads_for
from covey._core._rows cimport Rows
from covey._simd._dispatch cimport LEAF, Index, Lanes, simd
from covey._spatial._copies cimport Copies
from covey._spatial._gauge cimport Gauge
from covey._spatial._search cimport Collector, Search, hand_over
from covey._spatial._tiles cimport Tiles

import numpy as np

cdef double TILE_ERROR = 2.0 ** -9  # relative; of the tiles that only screen
cdef Index BATCH = 8192  # queries in progress at once
cdef Index VALUES_PER_BLOCK = 1 << 21, LEAVES_PER_TASK = 4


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

    @property
    def ascending(self):
        return True

    def scan(self, Collector collector, Rows queries=None, chosen=None):
        if chosen is None:
            chosen = np.arange(self.n if queries is None else queries.n, dtype=np.intp)
        TileScan(self, collector, queries).run(chosen)


@cython.final
cdef class TileScan(Arena):
    cdef TileSearch search
    cdef Collector collector
    cdef Rows queries
    cdef Tiles tiles
    cdef bint own, screens
    cdef Gauge gauge
    cdef int threads
    cdef Index width, per_task
    cdef Index batch_size, first_point, n_held
    # Without tiles: the slot in hand, and its results for each held leaf.
    cdef Index slot
    cdef Lanes* passed
    cdef double* values

    def __init__(self, TileSearch search, Collector collector, Rows queries):
        self.search, self.collector, self.own = search, collector, queries is None
        self.queries = search.points if self.own else queries
        self.screens = search.measured is not None
        cdef Index room = 4096 if search.points.sparse else 512 if search.points.d < 128 else 256
        if self.queries.n <= 8 and not search.points.sparse:  # they are packed for one use, so keep them in cache
            room = min(room, round_up(1 + (1 << 15) // search.points.d, LEAF))
        self.tiles = search.tiles_for(self.queries, min(round_up(search.n, LEAF), room))
        if self.tiles is None:
            self.width = round_up(min(search.n, 1 + VALUES_PER_BLOCK // search.points.d, 1 << 16), LEAF)
            self.threads = threads_for(0.3 * self.width * search.points.d)
            self.passed = <Lanes*>self.take(self.width // LEAF, sizeof(Lanes))
            self.values = <double*>self.take(self.width, sizeof(double))
        else:
            self.width, self.threads = self.tiles.width, self.tiles.threads
            self.per_task = round_up(min(self.tiles.height, 256), LEAF)
        if self.screens:
            self.gauge = Gauge(queries, search.points, search.order, search.measured, search.form.power, self.threads)

    def run(self, const Index[::1] queries):
        cdef Index first, slot
        self.collector.prepare(round_up(min(queries.shape[0], BATCH), LEAF), self.threads)
        for first in range(0, queries.shape[0], BATCH):
            self.batch_size = min(BATCH, queries.shape[0] - first)
            for slot in range(self.batch_size):
                self.collector.queries[slot] = queries[first + slot]
                self.collector.limits[slot] = self.collector.begin(slot)
            self.first_point = 0
            while self.first_point < self.search.n:
                self.first_point += self.measure_block() if self.tiles is None else self.tile_block()
            parallel(finish_task, <void*>self, ceil_div(self.batch_size, LEAF), self.threads)

    cdef inline Index row_in(self, Index slot) noexcept nogil:
        return self.search.rows[self.collector.queries[slot]] if self.own else self.collector.queries[slot]

    cdef Index measure_block(self) except -1:
        """For few queries, the threads share the points. Blocks start small, so that limits are soon close."""
        cdef Index leaf
        cdef double* values
        self.n_held = min(self.width, self.search.n - self.first_point, 8 * (self.first_point + LEAF))
        for self.slot in range(self.batch_size):
            parallel(measure_task, <void*>self, ceil_div(self.n_held, LEAVES_PER_TASK * LEAF), self.threads)
            for leaf in range(ceil_div(self.n_held, LEAF)):
                values = self.values + leaf * LEAF
                hand_over(self.collector, self.slot, self.first_point // LEAF + leaf, self.passed[leaf], values, 0)
        return self.n_held

    cdef void measure_leaves(self, Index first, int worker) noexcept nogil:
        cdef Index leaf
        for leaf in range(first, min(first + LEAVES_PER_TASK, ceil_div(self.n_held, LEAF))):
            self.passed[leaf] = self.measured(
                self.slot, self.first_point // LEAF + leaf, first_bits(min(<Index>LEAF, self.n_held - leaf * LEAF)),
                self.values + leaf * LEAF, worker,
            )

    cdef Lanes measured(self, Index slot, Index leaf, Lanes points, double* values, int worker) noexcept nogil:
        """Those of a leaf's points that are within a slot's limit, whose values it writes."""
        cdef Index query = self.collector.queries[slot]
        cdef bint exactly = not self.collector.ignores_values
        return self.gauge.measure(query, leaf, points, self.collector.limits[slot], exactly, values, worker)

    cdef Index tile_block(self) except -1:
        self.n_held = min(self.width, self.search.n - self.first_point)
        cdef const Index[::1] rows = self.search.order[self.first_point:self.first_point + self.n_held].astype(np.intp)
        self.tiles.hold(&rows[0], self.n_held)
        parallel(tile_task, <void*>self, ceil_div(self.batch_size, self.per_task), self.threads)
        self.tiles.check()
        return self.n_held

    cdef void run_slots(self, Index first, Index last, int worker) noexcept nogil:
        cdef Index[256] slots, rows
        cdef Index count = 0, slot, i, start = 0, size
        cdef const double* tile
        for slot in range(first, last):
            slots[count], rows[count] = slot, self.row_in(slot)
            count += self.collector.limits[slot] >= 0
        while start < count:
            size = min(self.tiles.height, count - start)
            tile = self.tiles.compute(rows + start, size, worker)
            for i in range(size):
                self.read(slots[start + i], tile + i * self.tiles.stride, worker)
            start += size

    cdef void read(self, Index slot, const double* line, int worker) noexcept nogil:
        cdef double[LEAF] values
        cdef double slack = 1 + TILE_ERROR if self.screens else 1
        cdef Lanes close
        cdef Index leaf
        cdef Index at = simd.next_within(line, 0, self.n_held, self.collector.limits[slot] * slack, values, &close)
        while at < self.n_held:
            leaf = (self.first_point + at) // LEAF
            if self.screens and self.collector.prunes:
                close = self.collector.wanted(slot, leaf, close)
            if self.screens:
                close = self.measured(slot, leaf, close, values, worker)
            hand_over(self.collector, slot, leaf, close, values, worker)
            at = simd.next_within(line, at + LEAF, self.n_held, self.collector.limits[slot] * slack, values, &close)


cdef void measure_task(void* scan, Index task, int worker) noexcept nogil:
    (<TileScan>scan).measure_leaves(task * LEAVES_PER_TASK, worker)


cdef void finish_task(void* scan, Index task, int worker) noexcept nogil:
    cdef Index slot
    for slot in range(task * LEAF, min((task + 1) * LEAF, (<TileScan>scan).batch_size)):
        (<TileScan>scan).collector.finish(slot, worker)


cdef void tile_task(void* scan, Index task, int worker) noexcept nogil:
    cdef Index size = (<TileScan>scan).per_task
    (<TileScan>scan).run_slots(task * size, min((task + 1) * size, (<TileScan>scan).batch_size), worker)
