"""Nearest centres of CSR rows, at a cost that follows the stored values."""

cimport cython
from cython cimport floating
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t

from covey._core._pool cimport ceil_div, parallel, round_up, threads_for
from covey._core._rows cimport Rows, copy_part, count_from, prefetch_sparse, stored_value
from covey._simd._dispatch cimport Ranking, simd
from covey._spatial._centres cimport CentreSearch, Nearest, rounded_down, rounded_up, scale_for

import numpy as np

cdef double EPSILON = 2.0 ** -52
cdef double TRUSTED = 2.0 ** -10  # a squared distance this far below the norms is redone by differences
cdef double TIED = 1e-12  # squared distances this close, relatively, count as equal

cdef enum:
    COLUMNS_PER_TASK = 256  # the most that `copy_part` takes
    CHUNK = 16  # rows scored at a time


cdef inline void add_compensated(Compensated* total, double value) noexcept nogil:
    cdef double high = total.high + value, taken = high - total.high
    total.low += (total.high - (high - taken)) + (value - taken)
    total.high = high


cdef Compensated squared_norm(const floating* point, Index d) noexcept nogil:
    cdef Compensated total = Compensated(0, 0)
    cdef Index j
    for j in range(d):
        add_compensated(&total, <double>point[j] * point[j])
    return total


cdef double row_norm(const RowView* view, Index row) noexcept nogil:
    cdef double total = 0, value
    cdef Index p
    for p in range(view.indptr[row], view.indptr[row + 1]):
        value = stored_value(view, row, p)
        total += value * value
    return total


cdef double distance_to_point(const RowView* view, Index row, const floating* point, Compensated norm) noexcept nogil:
    """The squared distance to a dense point: differences where the row has values, and the rest of `norm`."""
    cdef double total = 0, other, difference
    cdef Index p
    for p in range(view.indptr[row], view.indptr[row + 1]):
        other = point[view.indices[p]]
        difference = stored_value(view, row, p) - other
        total += difference * difference
        add_compensated(&norm, -(other * other))
    return total + max(norm.high + norm.low, 0.0)


cdef double score_of_point(const RowView* view, Index row, const floating* point) noexcept nogil:
    """The squared distance to a dense point, less the point's squared norm."""
    cdef double total = 0, value
    cdef Index p
    for p in range(view.indptr[row], view.indptr[row + 1]):
        value = stored_value(view, row, p)
        total += value * (value - 2 * <double>point[view.indices[p]])
    return total


cdef void transpose_task(void* search, Index task, int worker) noexcept nogil:
    (<SparseSearch>search).transpose(task * COLUMNS_PER_TASK)


cdef struct Distances:
    void* search
    char* out
    bint single
    Index block


cdef void distances_task(void* pointer, Index task, int worker) noexcept nogil:
    cdef Distances* job = <Distances*>pointer
    cdef Index first = task * job.block, last = min(first + job.block, (<SparseSearch>job.search).rows.n)
    while first < last:
        (<SparseSearch>job.search).write_distances(job, first, min(<Index>CHUNK, last - first), worker)
        first += CHUNK


@cython.final
cdef class SparseSearch(CentreSearch):
    # The centres are in one of these. They may dwarf the rows, so they are not converted.
    cdef const double[:, ::1] doubles
    cdef const float[:, ::1] singles
    cdef Index width  # k, padded to whole vectors
    cdef RowView by_column  # the centres, whose columns are the rows of this view
    cdef const double* zero
    cdef double* columns  # a copy of that view; null when there are too few rows to repay it
    cdef double* norms  # squared, and padded with infinity
    cdef double largest_norm
    cdef double* scores  # for each worker, of a chunk of rows
    cdef Compensated* exact_norms  # for each worker, each made when first needed

    def __init__(self, Rows rows, Index k, Index at_once):
        CentreSearch.__init__(self, rows, k, at_once)
        self.width = round_up(k, max(4, simd.panel64 // 2))
        self.scores = <double*>self.zeros(self.threads * CHUNK * self.width, sizeof(double))
        self.norms = <double*>self.take(self.width, sizeof(double))
        self.exact_norms = <Compensated*>self.take(self.threads * k, sizeof(Compensated))
        if 2 * at_once * rows.width > rows.d:
            self.zero = <double*>self.zeros(self.width, sizeof(double))
            self.columns = <double*>self.take(rows.d * self.width, sizeof(double))

    cpdef set_centres(self, centres):
        cdef const double[::1] norms
        cdef Index j
        CentreSearch.set_centres(self, centres)
        self.doubles, self.singles = (centres, None) if centres.itemsize == 8 else (None, centres)
        if self.singles is None and not self.rows.view.single:
            # Rows that share no column with any centre are sorted by the last bits of these norms.
            # Summed this way, those bits are scikit-learn's.
            norms = np.einsum("ij,ij->i", centres, centres)
        else:
            norms = Rows(centres, False).squared_lengths()
        for j in range(self.width):
            self.norms[j] = norms[j] if j < self.k else INFINITY
        self.largest_norm = simd.largest(<const char*>&self.norms[0], self.k, False)
        if not 1e-10 < sqrt(self.largest_norm) * self.scale < 1e10:
            self.scale = scale_for(sqrt(self.largest_norm))
        for j in range(self.threads * self.k):
            self.exact_norms[j].high = -1
        if self.columns:
            self.by_column = Rows(centres.T, False).view
            parallel(
                transpose_task, <void*>self, ceil_div(self.rows.d, COLUMNS_PER_TASK),
                threads_for(2 * self.k * self.rows.d),
            )

    cdef void transpose(self, Index start) noexcept nogil:
        cdef Index count = min(<Index>COLUMNS_PER_TASK, self.rows.d - start), width = self.width, j, c
        cdef double* lines = self.columns + start * width
        copy_part(&self.by_column, start, count, 0, self.k, self.zero, False, lines, width)
        for c in range(round_up(self.k, 4), width):
            for j in range(count):
                lines[j * width + c] = 0

    cdef inline double entry(self, Index centre, Index column) noexcept nogil:
        return self.doubles[centre, column] if self.singles is None else self.singles[centre, column]

    cdef void gather_dots(self, Index row, double* out) noexcept nogil:
        cdef const RowView* view = &self.rows.view
        cdef Index first = 0, p, c
        cdef double[4] dots
        while first < self.k:  # four sums at a time hide each other's waits
            dots[:] = [0, 0, 0, 0]
            for p in range(view.indptr[row], view.indptr[row + 1]):
                for c in range(4):
                    dots[c] += self.entry(min(first + c, self.k - 1), view.indices[p]) * stored_value(view, row, p)
            for c in range(4):
                out[first + c] = dots[c]
            first += 4

    cdef const double* rank(self, const Index* ids, Index count, int worker, Ranking* out) noexcept nogil:
        """Score each centre by its squared distance less the row's squared norm, and find the least two."""
        cdef double* scores = self.scores + worker * CHUNK * self.width
        cdef Index i
        if self.columns:
            simd.sparse_dots(&self.rows.view, ids, count, self.columns, self.width, scores)
        else:
            for i in range(count):
                self.gather_dots(ids[i], scores + i * self.width)
        simd.rank_scores(scores, count, self.width, self.norms, self.k, out)
        return scores

    cdef double exact(self, Index row, Index centre, int worker) noexcept nogil:
        cdef Compensated* norm = self.exact_norms + worker * self.k + centre
        if norm.high < 0 and self.singles is None:
            norm[0] = squared_norm(&self.doubles[centre, 0], self.rows.d)
        elif norm.high < 0:
            norm[0] = squared_norm(&self.singles[centre, 0], self.rows.d)
        if self.singles is None:
            return distance_to_point(&self.rows.view, row, &self.doubles[centre, 0], norm[0])
        return distance_to_point(&self.rows.view, row, &self.singles[centre, 0], norm[0])

    cdef void write_distances(self, Distances* job, Index first, Index count, int worker) noexcept nogil:
        cdef Index[CHUNK] ids
        ids[0] = first
        cdef Ranking[CHUNK] unused
        cdef double norm, square
        cdef Index i, j, k = self.k
        count_from(first, count, ids)
        cdef const double* scores = self.rank(ids, count, worker, unused)
        for i in range(count):
            norm = row_norm(&self.rows.view, ids[i])
            for j in range(k):
                square = scores[i * self.width + j] + norm
                if square < TRUSTED * (norm + self.norms[j]):
                    square = self.exact(ids[i], j, worker)
                if job.single:
                    (<float*>job.out)[ids[i] * k + j] = <float>sqrt(square)
                else:
                    (<double*>job.out)[ids[i] * k + j] = sqrt(square)

    cdef void nearest(
        self, const Index* ids, Index count, const int32_t* candidates, Index n_candidates, int worker,
        Nearest* out,
    ) noexcept nogil:
        # A row's cost lies in fetching its columns, so it is scored against all centres regardless.
        cdef Ranking[CHUNK] rankings
        cdef const double* scores = NULL
        cdef double rounding = (self.rows.d + 4) * 2 * EPSILON, best, second, norm, error
        cdef double clear_lead = 2 * rounding * (self.rows.d * self.rows.largest ** 2 + self.largest_norm)
        cdef Index i, place
        for i in range(count):
            place = i % CHUNK
            prefetch_sparse(&self.rows.view, ids, i + CHUNK, count)
            if place == 0:
                scores = self.rank(ids + i, min(<Index>CHUNK, count - i), worker, rankings)
            best, second, out.labels[i] = rankings[place].best, rankings[place].second, <int32_t>rankings[place].place
            if second - best > clear_lead and not self.needs_bounds:
                continue
            norm = row_norm(&self.rows.view, ids[i])
            error = rounding * (norm + self.largest_norm)
            if second - best <= 2 * error:
                if best + norm < TRUSTED * (norm + self.largest_norm):
                    out.labels[i] = <int32_t>self.settle(
                        ids[i], scores + place * self.width, out.labels[i], best + 2 * error, worker
                    )
                second = best
            out.upper[i] = rounded_up(sqrt(max(best + norm + 3 * error, 0.0)) * self.scale)
            out.lower[i] = rounded_down(sqrt(max(second + norm - error, 0.0)) * self.scale)

    cdef Index settle(self, Index row, const double* scores, Index label, double limit, int worker) noexcept nogil:
        """Keep `label` unless a centre that scores at most `limit` is truly nearer."""
        cdef double least = self.exact(row, label, worker) * (1 - TIED), square
        cdef Index j
        for j in range(self.k):
            if scores[j] <= limit:
                square = self.exact(row, j, worker)
                if square < least:
                    least, label = square, j
        return label

    cdef void measure(
        self, const Index* ids, const int32_t* labels, Index count, int worker, double* out
    ) noexcept nogil:
        cdef Index i
        cdef double norm
        for i in range(count):
            prefetch_sparse(&self.rows.view, ids, i, count)
            norm = self.norms[labels[i]]
            if self.singles is None:
                out[i] = norm + score_of_point(&self.rows.view, ids[i], &self.doubles[labels[i], 0])
            else:
                out[i] = norm + score_of_point(&self.rows.view, ids[i], &self.singles[labels[i], 0])
            if out[i] < TRUSTED * norm:
                out[i] = self.exact(ids[i], labels[i], worker)

    def distances(self, floating[:, ::1] out):
        """Fill `out` with the distance from each row to each centre."""
        cdef Distances job = Distances(<void*>self, <char*>&out[0, 0], floating is float, self.rows_per_task(256))
        parallel(distances_task, &job, ceil_div(self.rows.n, job.block), self.threads)
