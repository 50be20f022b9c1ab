"""Nearest centres of CSR rows, at a cost that follows the stored values."""

from cython cimport floating
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t

from covey._core._pool cimport ceil_div, parallel, round_up, threads_for
from covey._core._rows cimport Rows, stored_value
from covey._simd._dispatch cimport simd
from covey._spatial._centres cimport CentreSearch, Nearest, rounded_down, rounded_up, scale_for

import numpy as np

cdef double EPSILON = 2.0 ** -52
cdef double TRUSTED = 2.0 ** -10  # a squared distance this far below the norms is redone by differences
cdef double TIED = 1e-12  # squared distances this close, relatively, count as equal
cdef Index COLUMNS_PER_TASK = 512


cdef Compensated squared_norm(const double* point, Index d) noexcept nogil:
    cdef Compensated total = Compensated(0, 0)
    cdef Index j
    for j in range(d):
        add_compensated(&total, point[j] * point[j])
    return total


cdef double row_norm(const RowView* view, Index row) noexcept nogil:
    cdef double total = 0, value
    cdef Index p
    for p in range(view.indptr[row], view.indptr[row + 1]):
        value = stored_value(view, row, p)
        total += value * value
    return total


cdef double distance_to_point(const RowView* view, Index row, const double* point, Compensated norm) noexcept nogil:
    """The squared distance to a dense point: differences where the row has values, and the rest of `norm`."""
    cdef double total = 0, other, difference
    cdef Index p
    for p in range(view.indptr[row], view.indptr[row + 1]):
        other = point[view.indices[p]]
        difference = stored_value(view, row, p) - other
        total += difference * difference
        add_compensated(&norm, -(other * other))
    return total + max(norm.high + norm.low, 0.0)


cdef void transpose_task(void* search, Index task, int worker) noexcept nogil:
    (<SparseSearch>search).transpose(task * COLUMNS_PER_TASK)


cdef struct Distances:
    void* search
    char* out
    bint single
    Index block


cdef void distances_task(void* pointer, Index task, int worker) noexcept nogil:
    cdef Distances* job = <Distances*>pointer
    cdef Index k = (<SparseSearch>job.search).k, row, j
    cdef const double* values
    for row in range(task * job.block, min((task + 1) * job.block, (<SparseSearch>job.search).rows.n)):
        values = (<SparseSearch>job.search).squared_distances(row, worker)
        for j in range(k):
            if job.single:
                (<float*>job.out)[row * k + j] = <float>sqrt(values[j])
            else:
                (<double*>job.out)[row * k + j] = sqrt(values[j])


cdef class SparseSearch(CentreSearch):
    cdef Index width  # k, padded to whole vectors
    cdef double* columns  # the centres transposed; null when there are too few rows to repay it
    cdef const double[::1] norms
    cdef double largest_norm
    cdef double* dots  # for each worker
    cdef Compensated* exact_norms  # for each worker, each made when first needed

    def __init__(self, Rows rows, Index k, Index at_once):
        CentreSearch.__init__(self, rows, k, at_once)
        self.width = round_up(k, 8)
        self.dots = <double*>self.take(self.threads * self.width, sizeof(double))
        self.exact_norms = <Compensated*>self.take(self.threads * k, sizeof(Compensated))
        if at_once * rows.width > rows.d / 2:
            self.columns = <double*>self.zeros(rows.d * self.width, sizeof(double))

    cpdef set_centres(self, centres):
        cdef Index j
        CentreSearch.set_centres(self, centres)
        # Rows that share no column with any centre are sorted by the last bits of these norms.
        # Summed this way, those bits are scikit-learn's.
        self.norms = np.einsum("ij,ij->i", centres, centres)
        self.largest_norm = simd.largest(<const char*>&self.norms[0], self.k, False)
        if not 1e-10 < sqrt(self.largest_norm) * self.scale < 1e10:
            self.scale = scale_for(sqrt(self.largest_norm))
        for j in range(self.threads * self.k):
            self.exact_norms[j].high = -1
        if self.columns:
            parallel(
                transpose_task, <void*>self, ceil_div(self.rows.d, COLUMNS_PER_TASK),
                threads_for(2 * self.k * self.rows.d),
            )

    cdef void transpose(self, Index start) noexcept nogil:
        cdef Index first = 0, j, c
        while first < self.k:
            for j in range(start, min(start + COLUMNS_PER_TASK, self.rows.d)):
                for c in range(first, min(first + 8, self.k)):
                    self.columns[j * self.width + c] = self.centres[c, j]
            first += 8

    cdef double* scores(self, Index row, int worker) noexcept nogil:
        """The squared distance from the row to each centre, less the row's squared norm."""
        cdef const RowView* view = &self.rows.view
        cdef double* out = self.dots + worker * self.width
        cdef double dot
        cdef Index j, p
        if self.columns:
            simd.sparse_dots(view, row, self.columns, self.width, out)
        else:
            for j in range(self.k):
                dot = 0
                for p in range(view.indptr[row], view.indptr[row + 1]):
                    dot += self.centres[j, view.indices[p]] * stored_value(view, row, p)
                out[j] = dot
        for j in range(self.k):
            out[j] = self.norms[j] - 2 * out[j]
        return out

    cdef double exact(self, Index row, Index centre, int worker) noexcept nogil:
        cdef Compensated* norm = self.exact_norms + worker * self.k + centre
        if norm.high < 0:
            norm[0] = squared_norm(&self.centres[centre, 0], self.rows.d)
        return distance_to_point(&self.rows.view, row, &self.centres[centre, 0], norm[0])

    cdef const double* squared_distances(self, Index row, int worker) noexcept nogil:
        cdef double* out = self.scores(row, worker)
        cdef double norm = row_norm(&self.rows.view, row)
        cdef Index j
        for j in range(self.k):
            out[j] += norm
            if out[j] < TRUSTED * (norm + self.norms[j]):
                out[j] = self.exact(row, j, worker)
        return out

    cdef void nearest(
        self, const Index* ids, Index count, const int32_t* candidates, Index n_candidates, int worker,
        Nearest* out,
    ) noexcept nogil:
        cdef const double* scores
        cdef double best, second, norm, error
        cdef Index i, j, label
        for i in range(count):
            scores = self.scores(ids[i], worker)
            best, second, label = INFINITY, INFINITY, 0
            for j in range(self.k):
                if scores[j] < second:
                    if scores[j] < best:
                        best, second, label = scores[j], best, j
                    else:
                        second = scores[j]
            norm = row_norm(&self.rows.view, ids[i])
            error = (self.rows.d + 4) * 2 * EPSILON * (norm + self.largest_norm)
            if second - best <= 2 * error:
                if best + norm < TRUSTED * (norm + self.largest_norm):
                    label = self.settle(ids[i], scores, label, best + 2 * error, worker)
                second = best
            out.labels[i] = <int32_t>label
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
            norm = self.norms[labels[i]]
            out[i] = distance_to_point(&self.rows.view, ids[i], &self.centres[labels[i], 0], Compensated(norm, 0))
            if out[i] < TRUSTED * norm:
                out[i] = self.exact(ids[i], labels[i], worker)

    def distances(self, floating[:, ::1] out):
        """Fill `out` with the distance from each row to each centre."""
        cdef Distances job = Distances(<void*>self, <char*>&out[0, 0], floating is float, self.rows_per_task(256))
        parallel(distances_task, &job, ceil_div(self.rows.n, job.block), self.threads)
