"""The points within a radius of each query."""

cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from covey._core._arena cimport Piles
from covey._core._builtins cimport add_shared, bit, count_bits, load_shared, lowest_bit, store_shared
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._core._rows cimport Rows
from covey._simd._dispatch cimport LEAF, Index, Lanes
from covey._spatial._copies cimport copy_after
from covey._spatial._search cimport Collector, Search, distance_of, value_within
from covey._spatial._select cimport settle

import numpy as np

cdef Index QUERIES_PER_TASK = 256


cdef class Ball(Collector):
    """A base for collectors with one radius, or one for each query's row."""

    cdef const double[::1] radii
    cdef double common_limit
    cdef const int32_t* next_copy
    cdef bint own

    def __init__(self, Search search, bint own, const double[::1] radii):
        Collector.__init__(self, search)
        self.radii, self.own, self.next_copy = radii, own, search.copies.next_copy
        self.common_limit = value_within(self.form, radii[0])

    cdef double begin(self, Index slot) noexcept nogil:
        cdef Index query = self.queries[slot]
        if self.radii.shape[0] == 1:
            return self.common_limit
        return value_within(self.form, self.radii[self.rows[query] if self.own else query])


@cython.final
cdef class Counter(Ball):
    cdef Index[::1] counts  # for each slot

    cdef int prepare(self, Index n_slots, int threads) except -1:
        self.counts = np.zeros(n_slots, np.intp)
        return Collector.prepare(self, n_slots, threads)

    cdef void receive(self, Index slot, Index leaf, Lanes points, const double* values, int worker) noexcept nogil:
        cdef int32_t row
        while points:
            row, points = self.rows[leaf * LEAF + lowest_bit(points)], points & (points - 1)
            while row >= 0:
                self.counts[slot] += 1
                row = copy_after(self.next_copy, row)


def count_within(Search search, Rows queries, radii, chosen=None):
    """Return how many rows lie within the radii of the queries, or the `chosen` ones, in all."""
    cdef Counter counter = Counter(search, queries is None, radii)
    counter.ignores_values = True
    search.scan(counter, queries, chosen)
    return int(np.sum(counter.counts))


cdef packed struct Hit:
    int32_t point
    double value  # left out, to save its room, by a collector that ignores values


cdef inline Hit* hit_at(const void* hits, Index i, Index hit_size) noexcept nogil:
    return <Hit*>(<char*>hits + i * hit_size)


cdef struct Place:  # of a query's finished list: its rows, then any distances
    Index start
    int32_t count, worker


@cython.final
cdef class Lists(Ball):
    """Gathers hits by slot, and moves each finished list to its worker's store."""

    cdef bint as_points, with_distances, by_distance
    cdef Piles hits, stores, scratches
    cdef Index n_rows, hit_size
    cdef Place* places
    cdef int64_t most, total  # hits
    cdef bint overflowed
    cdef Index* taken  # hits not yet in the total, for each LEAF slots; a cache line apart

    cdef int run(self, Search search, Rows queries) except -1:
        self.places = <Place*>self.zeros(search.n if queries is None else queries.n, sizeof(Place))
        self.takes_pairs, self.ignores_values = True, not (self.with_distances or self.by_distance)
        self.n_rows, self.hit_size = search.copies.n_rows, sizeof(int32_t) if self.ignores_values else sizeof(Hit)
        search.scan(self, queries)
        for piles in self.hits, self.stores, self.scratches:
            (<Piles>piles).check()
        self.hits = self.scratches = None
        return 0

    cdef int prepare(self, Index n_slots, int threads) except -1:
        # Neighbouring piles share a cache line, so each worker has several and uses one.
        self.hits, self.stores, self.scratches = Piles(n_slots), Piles(4 * threads), Piles(4 * threads)
        self.taken = <Index*>self.zeros(8 * ceil_div(n_slots, LEAF), sizeof(Index))
        return Collector.prepare(self, n_slots, threads)

    cdef double begin(self, Index slot) noexcept nogil:
        self.hits.piles[slot].size = 0
        return -1 if load_shared(&self.overflowed) else Ball.begin(self, slot)

    cdef void receive(self, Index slot, Index leaf, Lanes points, const double* values, int worker) noexcept nogil:
        cdef int count = count_bits(points), i
        cdef void* hits = self.hits.extend(slot, count * self.hit_size)
        cdef Index* taken = self.taken + slot // LEAF * 8
        taken[0] += count
        if hits == NULL or self.most and taken[0] > 1024 and add_shared(&self.total, taken[0]) > self.most:
            store_shared[bint](&self.overflowed, True)
        taken[0] *= taken[0] <= 1024
        if load_shared(&self.overflowed):
            self.limits[slot] = -1
            return
        for i in range(count):
            if self.ignores_values:
                (<int32_t*>hits)[i] = <int32_t>(leaf * LEAF + lowest_bit(points))
            else:
                (<Hit*>hits)[i] = Hit(<int32_t>(leaf * LEAF + lowest_bit(points)), values[lowest_bit(points)])
            points &= points - 1

    cdef void finish(self, Index slot, int worker) noexcept nogil:
        cdef const void* hits = self.hits.piles[slot].data
        cdef Index n_hits = self.hits.piles[slot].size // self.hit_size, count = n_hits, i
        cdef int32_t row
        for i in range(n_hits if self.next_copy and not self.as_points else 0):
            row = self.next_copy[self.rows[hit_at(hits, i, self.hit_size).point]]
            while row >= 0:
                count, row = count + 1, self.next_copy[row]
        cdef Index start = self.stores.piles[4 * worker].size
        cdef int32_t* ids = <int32_t*>self.stores.extend(4 * worker, count * (12 if self.with_distances else 4))
        if ids == NULL:
            return
        self.places[self.queries[slot]] = Place(start, <int32_t>count, worker)
        if self.as_points:
            for i in range(count):
                ids[i] = hit_at(hits, i, self.hit_size).point
        elif 64 * count > self.n_rows and not self.by_distance:
            self.tick_rows(hits, n_hits, count, ids, 4 * worker)
        else:
            self.sort_rows(hits, n_hits, count, ids, 4 * worker)

    cdef void sort_rows(self, const void* hits, Index n_hits, Index count, int32_t* ids, Index pile) noexcept nogil:
        """Write the rows that the hits stand for, in order, and after them any distances."""
        cdef double* keys = <double*>self.scratch(pile, 20 * count)
        if keys == NULL:
            return
        cdef double* distances = keys + count
        cdef int32_t* items = <int32_t*>(distances + count)
        cdef Index size = 0, i
        cdef int32_t row
        for i in range(n_hits):
            row = self.rows[hit_at(hits, i, self.hit_size).point]
            distances[i] = 0 if self.ignores_values else distance_of(self.form, (<Hit*>hits)[i].value)
            while row >= 0:
                keys[size] = distances[i] if self.by_distance else row
                items[size] = row if self.by_distance else <int32_t>i
                size, row = size + 1, copy_after(self.next_copy, row)
        settle(keys, items, count, 0, count, NULL)
        for i in range(count):
            ids[i] = items[i] if self.by_distance else <int32_t>keys[i]
        for i in range(count if self.with_distances and not self.by_distance else 0):
            keys[i] = distances[items[i]]
        if self.with_distances:
            memcpy(ids + count, keys, count * sizeof(double))

    cdef void tick_rows(self, const void* hits, Index n_hits, Index count, int32_t* ids, Index pile) noexcept nogil:
        """The same in the order of the rows, by ticking them off: quicker when they are a fair share of all."""
        cdef Index n_words = ceil_div(self.n_rows, 32), size = 0, i
        cdef double* distances = <double*>self.scratch(pile, 8 * self.n_rows + 4 * n_words)
        if distances == NULL:
            return
        cdef Lanes* ticks = <Lanes*>memset(distances + self.n_rows, 0, 4 * n_words)
        cdef Lanes word
        cdef int32_t row
        for i in range(n_hits):
            row = self.rows[hit_at(hits, i, self.hit_size).point]
            while row >= 0:
                ticks[row >> 5] |= bit(row & 31)
                if self.with_distances:
                    distances[row] = (<Hit*>hits)[i].value
                row = copy_after(self.next_copy, row)
        for i in range(n_words):
            word = ticks[i]
            while word:
                ids[size], word, size = <int32_t>(32 * i + lowest_bit(word)), word & (word - 1), size + 1
        cdef double distance
        for i in range(count if self.with_distances else 0):
            distance = distance_of(self.form, distances[ids[i]])
            memcpy(ids + count + 2 * i, &distance, 8)

    cdef void* scratch(self, Index pile, Index size) noexcept nogil:
        self.scratches.piles[pile].size = 0
        return self.scratches.extend(pile, size)

    cdef inline const int32_t* list_of(self, Index query) noexcept nogil:
        return <int32_t*>(self.stores.piles[4 * self.places[query].worker].data + self.places[query].start)


cdef struct Gather:  # from the stores into one array
    void* lists
    const int32_t* queries  # of each output row; null if they are the same
    bint skip_own
    Index n
    Index* starts
    Index* rows
    double* distances


cdef void gather_task(void* pointer, Index task, int worker) noexcept nogil:
    """Write the sizes of some output rows or, once there is room, the rows themselves."""
    cdef Gather* job = <Gather*>pointer
    cdef Index row, query, count, own, at, i
    cdef const int32_t* ids
    for row in range(task * QUERIES_PER_TASK, min((task + 1) * QUERIES_PER_TASK, job.n)):
        query = job.queries[row] if job.queries else row
        ids, count = (<Lists>job.lists).list_of(query), (<Lists>job.lists).places[query].count
        own = 0 if job.skip_own else count
        while own < count and ids[own] != row:
            own += 1
        if job.rows == NULL:
            job.starts[row + 1] = count - (own < count)
            continue
        at = job.starts[row]
        for i in range(job.starts[row + 1] - at):
            job.rows[at + i] = ids[i + (i >= own)]
        if job.distances:
            memcpy(job.distances + at, ids + count, 8 * own)
            memcpy(job.distances + at + own, ids + count + 2 * (own + 1), 8 * max(count - own - 1, 0))


cdef gathered(Lists lists, Index n, const int32_t[::1] queries, bint skip_own):
    starts = np.zeros(n + 1, np.intp)
    cdef Index[::1] out_starts = starts, out_rows
    cdef double[::1] out_distances
    cdef Gather job = Gather(<void*>lists, NULL, skip_own, n, &out_starts[0], NULL, NULL)
    if queries is not None:
        job.queries = &queries[0]
    parallel(gather_task, &job, ceil_div(n, QUERIES_PER_TASK), threads_for(20.0 * n))
    np.cumsum(starts, out=starts)
    rows, distances = np.empty(starts[n] + 1, np.intp), None
    out_rows = rows
    job.rows = &out_rows[0]
    if lists.with_distances:
        distances = out_distances = np.empty(starts[n] + 1)
        job.distances = &out_distances[0]
    parallel(gather_task, &job, ceil_div(n, QUERIES_PER_TASK), threads_for(20.0 * n + 4.0 * starts[n]))
    return starts, rows[:starts[n]], None if distances is None else distances[:starts[n]]


def rows_within(Search search, Rows queries, radii, bint skip_own, bint with_distances, bint by_distance):
    """Return where each query's list starts, the rows within its radius, and perhaps their distances.

    Without `queries`, each row is one. Lists go by row, or by distance and then row.
    """
    cdef Lists lists = Lists(search, queries is None, radii)
    lists.with_distances, lists.by_distance = with_distances, by_distance
    lists.run(search, queries)
    if queries is None:
        return gathered(lists, search.copies.n_rows, search.points_of_rows(), skip_own)
    return gathered(lists, queries.n, None, skip_own)


def points_within(Search search, double radius, int64_t most):
    """Return where each point's list starts, the other points within `radius` of it, and whether it is itself.

    Return None instead on finding well over `most` in all. Zero sets no such limit.
    """
    cdef Index point
    cdef Lists lists = Lists(search, True, np.array([radius]))
    lists.as_points, lists.most = True, most
    lists.run(search, None)
    if lists.overflowed:
        return None
    starts, points, _ = gathered(lists, search.n, None, True)
    return starts, points, np.array([lists.places[point].count for point in range(search.n)]) > np.diff(starts)


def split_rows(const Index[::1] starts, values):
    """Return an array of objects that holds a view of `values` for each list."""
    result = np.empty(starts.shape[0] - 1, object)
    cdef object[::1] out = result
    cdef Index i
    for i in range(out.shape[0]):
        out[i] = values[starts[i]:starts[i + 1]]
    return result
