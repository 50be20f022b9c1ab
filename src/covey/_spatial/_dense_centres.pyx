"""Nearest centres of dense rows: screen in float32, and settle the close calls in float64."""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memset

from covey._core._pool cimport round_up
from covey._core._rows cimport Rows, count_from, view_of
from covey._simd._dispatch cimport simd
from covey._spatial._centres cimport rounded_down, rounded_up, scale_for

cdef Index FEWEST_TO_SCREEN = 12  # rows
cdef Index MOST_FOR_DIRECT = 4  # columns; with so few, differences cost no more than dot products
cdef Index STRIP = 64  # rows that the vector loop packs at a time

cdef enum:
    SAMPLE = 16


cdef void central_point(const RowView* view, const Index* ids, Index n, double* out) noexcept nogil:
    """A mean of some of the rows `ids` (or of the first `n`), to serve as an origin.

    Far rows are left out, as one of them would cost all the others their digits. `out` needs
    room for `2 * d + 16` values.
    """
    cdef Index[SAMPLE] sample
    sample[0] = 0
    cdef double[SAMPLE] squares
    cdef Index count = min(n, <Index>SAMPLE), kept = 0, i
    cdef double limit = 0
    for i in range(count):
        sample[i] = ids[i * n // count] if ids else i * n // count
    mean_of(view, sample, count, out)
    simd.pair_distances(view, sample, out, NULL, count, squares)
    for i in range(count):
        limit += 2 * squares[i] / count
    for i in range(count):
        sample[kept] = sample[i]
        kept += squares[i] <= limit
    if 0 < kept < count:
        mean_of(view, sample, kept, out)


cdef void mean_of(const RowView* view, const Index* ids, Index count, double* out) noexcept nogil:
    cdef Index width = round_up(view.d, 4), i, j
    memset(out, 0, width * sizeof(double))
    for i in range(count):
        simd.moments(view, ids[i], 1, NULL, out, out + width)
    for j in range(view.d):
        out[j] *= 1.0 / count


cdef class DenseSearch(CentreSearch):
    def __init__(self, Rows rows, Index k, Index at_once):
        CentreSearch.__init__(self, rows, k, at_once)
        self.screened = at_once >= FEWEST_TO_SCREEN
        if not self.screened:
            return
        self.panels = <float*>self.take(self.threads * STRIP * rows.d, sizeof(float))
        self.table.d, self.table.stride = rows.d, round_up(rows.d, 4)
        self.table.values = <float*>self.take(k * self.table.stride, sizeof(float))
        self.table.norms = <float*>self.take(k, sizeof(float))
        self.frame.origin = self.origin = <double*>self.zeros(2 * rows.d + 16, sizeof(double))
        self.centre_ids = <Index*>self.take(k, sizeof(Index))
        count_from(0, k, self.centre_ids)

    cpdef set_centres(self, centres):
        CentreSearch.set_centres(self, centres)
        if not self.screened:
            return
        cdef RowView view = view_of(&self.centres[0, 0], self.k, self.rows.d)
        with nogil:
            central_point(&view, NULL, self.k, self.origin)
            self.fill_table()
            # The scale changes only when it must, since bounds that callers keep are in its units.
            if not 1e-8 < self.table.largest_norm < 1e22:
                self.scale = scale_for(simd.largest(<const char*>&self.centres[0, 0], self.k * self.rows.d, False))
                self.fill_table()

    cdef void fill_table(self) noexcept nogil:
        cdef RowView centres = view_of(&self.centres[0, 0], self.k, self.rows.d)
        self.frame.scale = self.scale
        simd.shift32(
            &centres, self.centre_ids, self.k, self.frame, <float*>self.table.values, self.table.stride,
            <float*>self.table.norms,
        )
        self.table.largest_norm = <float>simd.largest(<const char*>self.table.norms, self.k, True)

    cdef void nearest(
        self, const Index* ids, Index count, const int32_t* candidates, Index n_candidates, int worker,
        Nearest* out,
    ) noexcept nogil:
        cdef bint direct = self.rows.d <= MOST_FOR_DIRECT
        cdef Index i, close = 0
        if self.screened:
            self.screen(ids, count, candidates, n_candidates, direct, worker, out)
            for i in range(count):
                close += not out.upper[i] < out.lower[i]
            if not close:
                return
            # Groups that lie far apart leave dot products too few digits to tell near centres apart.
            if not direct and 3 * close > count + 8:
                self.screen(ids, count, candidates, n_candidates, True, worker, out)
        for i in range(count):
            if not (self.screened and out.upper[i] < out.lower[i]):
                self.settle(ids[i], candidates, n_candidates, &out.labels[i], &out.upper[i], &out.lower[i])

    cdef void screen(
        self, const Index* ids, Index count, const int32_t* candidates, Index n_candidates, bint direct,
        int worker, Nearest* out,
    ) noexcept nogil:
        simd.nearest(
            &self.rows.view, ids, count, self.frame, &self.table, candidates, n_candidates, direct,
            self.panels + worker * STRIP * self.rows.d, out.labels, out.upper, out.lower,
        )

    cdef void settle(
        self, Index row, const int32_t* candidates, Index n_candidates, int32_t* label, float* upper,
        float* lower,
    ) noexcept nogil:
        """`nearest` for one row, by direct differences in float64. The candidates may be in any order."""
        cdef Index[64] same_row
        cdef double[64] squares
        cdef double best = INFINITY, second = INFINITY
        cdef Index first = 0, size, i
        for i in range(min(64, n_candidates)):
            same_row[i] = row
        label[0] = candidates[0]
        while first < n_candidates:
            size = min(64, n_candidates - first)
            simd.pair_distances(&self.rows.view, same_row, &self.centres[0, 0], candidates + first, size, squares)
            for i in range(size):
                if squares[i] < best or (squares[i] == best and candidates[first + i] < label[0]):
                    best, second, label[0] = squares[i], best, candidates[first + i]
                elif squares[i] < second:
                    second = squares[i]
            first += size
        if second <= best * (1 + 1e-11) and self.ties is not None:
            self.ties[row] = True
        upper[0], lower[0] = rounded_up(sqrt(best) * self.scale), rounded_down(sqrt(second) * self.scale)

    cdef void measure(
        self, const Index* ids, const int32_t* labels, Index count, int worker, double* out
    ) noexcept nogil:
        simd.pair_distances(&self.rows.view, ids, &self.centres[0, 0], labels, count, out)
