"""Nearest centres of dense rows: screen in float32, and settle the close calls in float64."""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memset

from covey._core._builtins cimport store_shared
from covey._core._pool cimport round_up
from covey._core._rows cimport Rows, count_from, read_row, view_of
from covey._simd._dispatch cimport simd
from covey._spatial._centres cimport BATCH, rounded_down, rounded_up, scale_for

cdef Index FEWEST_TO_SCREEN = 12  # rows
cdef Index FEWEST_TO_ZOOM = 8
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


cdef inline bint all_proven(const Nearest* found, Index count) noexcept nogil:
    cdef int32_t proven = 0
    cdef Index i
    for i in range(count):
        proven += found.upper[i] < found.lower[i]
    return proven == count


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
        self.zoomed = <float*>self.take(self.threads * k * (self.table.stride + 2), sizeof(float))
        self.frame.origin = self.origin = <double*>self.zeros(2 * rows.d + 16, sizeof(double))
        self.frame.scale = self.scale
        self.pivots = <double*>self.take(self.threads * rows.d, sizeof(double))
        self.centre_ids = <Index*>self.take(k, sizeof(Index))
        count_from(0, k, self.centre_ids)

    cpdef set_centres(self, centres):
        CentreSearch.set_centres(self, centres)
        self.centres = centres
        if not self.screened:
            return
        cdef RowView view = view_of(&self.centres[0, 0], self.k, self.rows.d)
        cdef Index j
        with nogil:
            central_point(&view, NULL, self.k, self.origin)
            for j in range(view.d if self.rows.view.single else 0):  # which lets the rows be packed in float32
                self.origin[j] = <float>self.origin[j] if abs(self.origin[j]) < 1e38 else self.origin[j]
            self.fill(&self.table, self.frame)
            # The scale changes only when it must, since bounds that callers keep are in its units.
            if not 1e-8 < self.table.largest_norm < 1e22:
                self.scale = self.frame.scale = scale_for(simd.largest(view.data, self.k * view.d, False))
                self.fill(&self.table, self.frame)

    cdef void fill(self, Table* table, Frame frame) noexcept nogil:
        """Write the centres into a table."""
        cdef RowView centres = view_of(&self.centres[0, 0], self.k, self.rows.d)
        simd.shift32(
            &centres, self.centre_ids, self.k, frame, <float*>table.values, table.stride, <float*>table.norms
        )
        table.largest_norm = <float>simd.largest(<const char*>table.norms, self.k, True)

    cdef void nearest(
        self, const Index* ids, Index count, const int32_t* candidates, Index n_candidates, int worker,
        Nearest* out,
    ) noexcept nogil:
        cdef int32_t[BATCH] places  # of the close calls
        cdef Index n_close = 0, before, i
        if self.screened:
            simd.nearest(
                &self.rows.view, ids, count, self.frame, &self.table, candidates, n_candidates,
                self.panels + worker * STRIP * self.rows.d, out.labels, out.upper, out.lower,
            )
            if all_proven(out, count):
                return
        for i in range(count):
            if not (self.screened and out.upper[i] < out.lower[i]):
                places[n_close] = <int32_t>i
                n_close += 1
        while self.screened and n_close >= FEWEST_TO_ZOOM:
            before, n_close = n_close, self.zoom(ids, places, n_close, candidates, n_candidates, worker, out)
            if before - n_close < 2:  # the rest are true ties, or too scattered to repay it
                break
        for i in places[:n_close]:
            self.settle(ids[i], candidates, n_candidates, &out.labels[i], &out.upper[i], &out.lower[i])

    cdef Index zoom(
        self, const Index* ids, int32_t* places, Index count, const int32_t* candidates, Index n_candidates,
        int worker, Nearest* out,
    ) noexcept nogil:
        """Screen again, with the last close call as the origin, the calls that lie around it.

        When the data has groups that lie far apart, no one origin leaves float32 the digits to
        tell the centres of a group apart. Returns how many `places` are still open.
        """
        cdef Index[BATCH] near
        cdef double[BATCH] radii  # from the new origin
        cdef Nearest again
        cdef Table table = self.table
        cdef double* origin = self.pivots + worker * table.d
        cdef double limit = 0, reach = 0, rim = INFINITY
        cdef Index n_near = 0, n_listed = 0, n_open = 0, i, place
        for i in range(count):
            near[i] = ids[places[i]]
        read_row(&self.rows.view, near[count - 1], origin)
        simd.pair_distances(&self.rows.view, &near[count - 1], self.origin, NULL, 1, &limit)
        simd.pair_distances(&self.rows.view, near, origin, NULL, count, radii)
        for i in range(count):  # those much nearer the new origin than the old go to the front
            if radii[i] <= limit / 256:
                place = places[i]
                near[n_near], radii[n_near] = near[i], sqrt(radii[i]) * self.scale
                places[i], places[n_near] = places[n_near], <int32_t>place
                reach = max(reach, radii[n_near] + 2 * out.upper[place])
                n_near += 1

        table.values = self.zoomed + worker * self.k * (table.stride + 2)
        table.norms = table.values + self.k * table.stride
        self.fill(&table, Frame(origin, self.scale))
        if not table.largest_norm < 1e24:
            return count
        cdef int32_t* shortlist = <int32_t*>(table.norms + self.k)
        for i in candidates[:n_candidates]:
            if table.norms[i] <= reach * reach * 1.001:
                shortlist[n_listed] = <int32_t>i
                n_listed += 1
            elif table.norms[i] < rim:
                rim = table.norms[i]
        rim = 0.999 * sqrt(rim)  # no unlisted centre is closer to the origin
        simd.nearest(
            &self.rows.view, near, n_near, Frame(origin, self.scale), &table, shortlist, n_listed,
            self.panels + worker * STRIP * table.d, again.labels, again.upper, again.lower,
        )
        for i in range(count):
            place = places[i]
            if i < n_near and again.upper[i] < min(again.lower[i], rim - radii[i]):
                out.labels[place], out.upper[place] = again.labels[i], again.upper[i]
                out.lower[place] = rounded_down(min(again.lower[i], rim - radii[i]))
            else:
                places[n_open] = <int32_t>place
                n_open += 1
        return n_open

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
        if best == INFINITY:
            store_shared[bint](&self.met_extremes, True)
        if second <= best * (1 + 1e-11) and self.ties is not None:
            self.ties[row] = True
        upper[0], lower[0] = rounded_up(sqrt(best) * self.scale), rounded_down(sqrt(second) * self.scale)

    cdef void measure(
        self, const Index* ids, const int32_t* labels, Index count, int worker, double* out
    ) noexcept nogil:
        simd.pair_distances(&self.rows.view, ids, &self.centres[0, 0], labels, count, out)
