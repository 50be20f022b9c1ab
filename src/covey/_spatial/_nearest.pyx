"""The k nearest points of each query, in order of distance and then of row."""

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, nextafter

from covey._core._builtins cimport lowest_bit, prefetch
from covey._core._rows cimport Rows
from covey._simd._dispatch cimport LEAF, Lanes, simd
from covey._spatial._copies cimport copy_after
from covey._spatial._gauge cimport Doubt, rounds_right, widened
from covey._spatial._search cimport AS_IS, Form, Search, distance_of, value_beyond, value_within
from covey._spatial._select cimport settle

import numpy as np


cdef double bound_on_least(const double* values, Index k) noexcept nogil:
    """A value that at least `k` of a whole leaf's do not exceed, for `k` up to 8."""
    cdef double[8] least
    cdef Index size = 8, i
    for i in range(8):
        least[i] = min(min(values[i], values[i + 8]), min(values[i + 16], values[i + 24]))
    while size >= 2 * k:
        size //= 2
        for i in range(size):
            least[i] = min(least[i], least[i + size])
    for i in range(size):
        least[0] = max(least[0], least[i])
    return least[0]


cdef class Nearest(Collector):
    """Appends candidates unsorted, and cuts them back to `k` now and then. That is quicker than a heap."""

    def __init__(self, Search search, Index k, double radius):
        Collector.__init__(self, search)
        self.k, self.first_limit = min(k, search.n), value_within(self.form, radius)
        self.takes_pairs = self.takes_estimates = True
        self.ties_lose = search.ascending

    cdef int prepare(self, Index n_slots, int threads) except -1:
        cdef bint few = n_slots <= threads * LEAF  # so memory is no object
        self.full = self.k + (self.k // 4 + 14 if few else self.k // 2 + 4)
        self.room = self.full + (LEAF if few else 0)
        self.counts = <int32_t*>self.take(n_slots, sizeof(int32_t))
        self.n_firm = <int32_t*>self.take(n_slots, sizeof(int32_t))
        self.distances = <double*>self.take(n_slots * self.room, sizeof(double))
        self.points = <int32_t*>self.take(n_slots * self.room, sizeof(int32_t))
        return Collector.prepare(self, n_slots, threads)

    cdef double begin(self, Index slot) noexcept nogil:
        self.counts[slot] = self.n_firm[slot] = 0
        return self.first_limit

    cdef void receive(self, Index slot, Index leaf, Lanes points, const double* values, int worker) noexcept nogil:
        cdef double* distances = self.distances + slot * self.room
        cdef int32_t* found = self.points + slot * self.room
        cdef Index count = self.counts[slot], room = self.room
        cdef Form form = self.form if self.gauge is None else Form(AS_IS, 1)
        cdef double[LEAF] unused
        cdef int lane
        if self.n_firm[slot] == self.k and self.gauge.whole:
            points = self.without_lost_ties(slot, leaf, points, values)
        if self.k <= 8 and not ~points:
            simd.next_within(values, 0, LEAF, self.beyond(slot, bound_on_least(values, self.k)), unused, &points)
        while points:
            lane, points = lowest_bit(points), points & (points - 1)
            distances[count], found[count] = distance_of(form, values[lane]), <int32_t>(leaf * LEAF + lane)
            count += 1
            if count == room:
                count = self.tighten(slot, count, worker)
        if count >= (self.k if self.limits[slot] == INFINITY else self.full):
            count = self.tighten(slot, count, worker)
        self.counts[slot] = <int32_t>count

    cdef inline double beyond(self, Index slot, double value) noexcept nogil:
        """The most that can be received for a point that is truly no farther than one received with `value`."""
        if self.gauge is not None:
            value = widened(self.gauge.doubts[slot], widened(self.gauge.doubts[slot], value))
        return value * (1 + 1e-12)

    cdef Lanes without_lost_ties(self, Index slot, Index leaf, Lanes points, const double* values) noexcept nogil:
        """Among whole numbers, drop the points that are no nearer than the last one kept, and come after it."""
        cdef double tie = self.limits[slot] - 0.5
        cdef int32_t last = self.rows[self.points[slot * self.room + self.k - 1]]
        cdef Lanes rest = points
        cdef int lane
        if not rounds_right(self.gauge.doubts[slot], self.limits[slot]):
            return points
        while rest:
            lane, rest = lowest_bit(rest), rest & (rest - 1)
            points ^= <Lanes>((values[lane] > tie) & (self.rows[leaf * LEAF + lane] > last)) << lane
        return points

    cdef Index tighten(self, Index slot, Index count, int worker) noexcept nogil:
        """Lower the limit, and return how many candidates are kept."""
        cdef double* distances = self.distances + slot * self.room
        cdef Index k = self.k, kept
        if self.gauge is not None:
            kept = 0 if self.n_firm[slot] else self.cut_by_estimates(slot, count)
            if kept:
                return kept
            count = self.measure(slot, count, worker)
            self.n_firm[slot] = <int32_t>min(count, k)
            if count < k:
                return count
        settle(distances, self.points + slot * self.room, count, k - 1, k, self.rows)
        if self.ties_lose and 0 < distances[k - 1] < INFINITY:  # counts tie by the thousand
            self.limits[slot] = value_within(self.form, nextafter(distances[k - 1], 0))
        else:
            self.limits[slot] = min(self.limits[slot], value_beyond(self.form, distances[k - 1]))
        return k

    cdef Index cut_by_estimates(self, Index slot, Index count) noexcept nogil:
        """Like `tighten`, but it returns zero if the estimates cannot part the candidates."""
        cdef double* values = self.distances + slot * self.room
        cdef int32_t* points = self.points + slot * self.room
        cdef Index k = self.k, kept
        cdef Doubt doubt = self.gauge.doubts[slot]
        settle(values, points, count, k - 1, k, self.rows)
        self.limits[slot] = min(self.limits[slot], widened(doubt, values[k - 1]) * (1 + 1e-12))
        kept = k + simd.split_below(values + k, points + k, count - k, self.beyond(slot, values[k - 1]) + DBL_MIN)
        return kept if 2 * kept <= k + self.full and self.limits[slot] < INFINITY and doubt.slack < INFINITY else 0

    cdef Index measure(self, Index slot, Index count, int worker) noexcept nogil:
        """Replace the estimates with distances, and return how many candidates are within the radius."""
        cdef Index firm = self.n_firm[slot], fresh = count - firm, i
        cdef double* values = self.distances + slot * self.room + firm
        cdef int32_t* points = self.points + slot * self.room + firm
        cdef double top = 0
        for i in range(fresh if self.gauge.whole else 0):
            top = max(top, values[i])
        if self.gauge.whole and rounds_right(self.gauge.doubts[slot], top):
            for i in range(fresh):
                values[i] = <int32_t>(values[i] + 0.5)
        else:
            self.gauge.measure_list(self.queries[slot], points, fresh, values, worker)
        if self.first_limit < INFINITY:
            fresh = simd.split_below(values, points, fresh, nextafter(self.first_limit, INFINITY))
        for i in range(fresh):
            values[i] = distance_of(self.form, values[i])
        return firm + fresh

    cdef void finish(self, Index slot, int worker) noexcept nogil:
        cdef Index count = self.counts[slot], at = slot * self.room
        if self.gauge is not None:
            if count > self.k + 3 and not self.n_firm[slot]:
                count = self.cut_by_estimates(slot, count) or count
            count = self.measure(slot, count, worker)
        settle(self.distances + at, self.points + at, count, 0, min(count, self.k), self.rows)
        self.deliver(self.queries[slot], self.distances + at, self.points + at, min(count, self.k), worker)

    cdef void deliver(
        self, Index query, const double* distances, const int32_t* points, Index count, int worker
    ) noexcept nogil:
        """Receive a query's nearest points. They are fewer than `k` only if no more are within reach."""


@cython.final
cdef class NearestRows(Nearest):
    """Turns points back into rows, for each row that a query stands for."""

    cdef const int32_t* next_copy
    cdef bint own, skip_own
    cdef Index width, n_needed
    cdef double* out_distances
    cdef Index* out_rows
    # For each worker:
    cdef Index stride
    cdef double* row_distances
    cdef int32_t* row_ids

    cdef int prepare(self, Index n_slots, int threads) except -1:
        self.stride = 2 * self.n_needed + 16
        self.row_distances = <double*>self.take(threads * self.stride, sizeof(double))
        self.row_ids = <int32_t*>self.take(threads * self.stride, sizeof(int32_t))
        return Nearest.prepare(self, n_slots, threads)

    cdef double begin(self, Index slot) noexcept nogil:
        cdef Index at = (self.rows[self.queries[slot]] if self.own else self.queries[slot]) * self.width, i
        for i in range(min(self.width // 8 + 1, 4)):
            prefetch(self.out_distances + at + 8 * i)
            prefetch(self.out_rows + at + 8 * i)
        return Nearest.begin(self, slot)

    cdef void deliver(
        self, Index query, const double* distances, const int32_t* points, Index count, int worker
    ) noexcept nogil:
        cdef int32_t* ids = self.row_ids + worker * self.stride
        cdef int32_t repeats = -1, row
        cdef Index i
        for i in range(count):
            ids[i] = self.rows[points[i]]
        for i in range(count if self.next_copy else 0):
            repeats &= self.next_copy[ids[i]]
        if repeats >= 0:
            count = self.with_copies(distances, points, count, self.row_distances + worker * self.stride, ids)
            distances = self.row_distances + worker * self.stride
        if not self.own:
            self.write(query, distances, ids, count)
            return
        row = self.rows[query]
        while row >= 0:
            self.write(row, distances, ids, count)
            row = copy_after(self.next_copy, row)

    cdef Index with_copies(
        self, const double* distances, const int32_t* points, Index count, double* out, int32_t* ids
    ) noexcept nogil:
        """List the nearest rows, given the nearest points, and return how many there are."""
        cdef Index size = 0, needed = self.n_needed, i, end
        cdef int32_t row
        cdef bint mixed = False
        for i in range(count):
            row, end = self.rows[points[i]], size + needed
            if size == needed and (distances[i] > out[size - 1] or row > ids[size - 1]):
                break
            mixed |= size > 0 and distances[i] == out[size - 1] and row < ids[size - 1]
            while row >= 0 and size < (end if mixed else needed):
                out[size], ids[size], row = distances[i], row, self.next_copy[row]
                size += 1
            if mixed and (size >= needed or i == count - 1):
                settle(out, ids, size, 0, min(size, needed), NULL)
                size, mixed = min(size, needed), False
        return size

    cdef void write(self, Index row, const double* distances, const int32_t* ids, Index count) noexcept nogil:
        cdef double* out_distances = self.out_distances + row * self.width
        cdef Index* out_rows = self.out_rows + row * self.width
        cdef Index before = 0 if self.skip_own else count, i
        while before < count and ids[before] != row:
            before += 1
        count = min(count - (before < count), self.width)
        for i in range(min(before, count)):
            out_distances[i], out_rows[i] = distances[i], ids[i]
        for i in range(before, count):
            out_distances[i], out_rows[i] = distances[i + 1], ids[i + 1]
        for i in range(count, self.width):
            out_distances[i], out_rows[i] = INFINITY, -1


def nearest_rows(Search search, Rows queries, Index k, bint skip_own=False, double radius=INFINITY):
    """Return the distances and numbers of the `k` nearest rows of each of `queries`, or else of each row.

    With `skip_own`, a row is not its own neighbour. Where fewer than `k` are within reach, the rest are -1.
    """
    shape = search.copies.n_rows if queries is None else queries.n, k
    distances, rows = np.empty(shape), np.empty(shape, np.intp)
    cdef double[:, ::1] out_distances = distances
    cdef Index[:, ::1] out_rows = rows
    cdef NearestRows collector = NearestRows(search, k + skip_own, radius)
    collector.next_copy, collector.own, collector.skip_own = search.copies.next_copy, queries is None, skip_own
    collector.width, collector.n_needed = k, k + skip_own
    collector.out_distances, collector.out_rows = &out_distances[0, 0], &out_rows[0, 0]
    search.scan(collector, queries)
    return distances, rows
