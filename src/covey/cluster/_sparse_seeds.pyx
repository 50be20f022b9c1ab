"""The k-means++ screen for CSR rows, by dot products in float64."""

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memset

from covey._core._pool cimport round_up
from covey._core._rows cimport count_from, stored_value
from covey._simd._dispatch cimport Index, RowView, simd
from covey._spatial._sparse_centres cimport Compensated, distance_to_point, row_norm, squared_norm
from covey.cluster._plusplus cimport Seeder


cdef enum:
    CHUNK = 32  # rows multiplied at a time


@cython.final
cdef class SparseSeeder(Seeder):
    cdef Index width  # the trials, padded to whole vectors
    cdef double* columns  # the candidates, transposed
    cdef Index* loaded  # the rows that `columns` holds
    cdef double* norms  # of the rows, squared
    cdef double* dots  # for each worker
    cdef Compensated point_norm

    cdef int begin(self, Index first) except -1:
        cdef Index i
        self.width = round_up(self.trials, simd.panel64 // 2)
        self.columns = <double*>self.zeros(self.rows.d * self.width, sizeof(double))
        self.loaded = <Index*>self.zeros(self.trials, sizeof(Index))
        self.norms = <double*>self.take(self.n, sizeof(double))
        self.dots = <double*>self.take(self.threads * CHUNK * self.width, sizeof(double))
        for i in range(self.n):
            self.norms[i] = row_norm(&self.rows.view, i)
        return 0

    cdef void load_candidates(self) noexcept:
        cdef const RowView* view = &self.rows.view
        cdef Index trial, p, row
        for trial in range(self.trials):
            for p in range(view.indptr[self.loaded[trial]], view.indptr[self.loaded[trial] + 1]):
                self.columns[view.indices[p] * self.width + trial] = 0
            row = self.loaded[trial] = self.candidates[trial]
            for p in range(view.indptr[row], view.indptr[row + 1]):
                self.columns[view.indices[p] * self.width + trial] = stored_value(view, row, p)

    cdef void screen(self, Index block, int worker) noexcept nogil:
        cdef double* chunk = self.dots + worker * CHUNK * self.width
        cdef const double* dots
        cdef Index[CHUNK] ids
        cdef double* bounds = self.bounds + block * self.trials
        cdef uint32_t* marks = self.marks_of(block, 0)
        cdef double shrink = 1 - (self.rows.d + 4) * 2.0 ** -51, gain
        cdef Index i, row, trial, count, words = self.block // 32
        memset(bounds, 0, self.trials * sizeof(double))
        memset(marks, 0, self.trials * words * sizeof(uint32_t))
        for i in range(self.block_size(block)):
            row = block * self.block + i
            if i % CHUNK == 0:
                count = min(<Index>CHUNK, self.block_size(block) - i)
                count_from(row, count, ids)
                simd.sparse_dots(&self.rows.view, ids, count, self.columns, self.width, chunk)
            dots = chunk + i % CHUNK * self.width
            for trial in range(self.trials):
                gain = self.closest[row] + 2 * dots[trial]
                gain -= shrink * (self.norms[row] + self.norms[self.candidates[trial]])
                if gain > 0:
                    bounds[trial] += self.weight(row) * gain
                    marks[trial * words + i // 32] |= <uint32_t>1 << (i % 32)

    cdef void load_point(self, Index row) noexcept:
        Seeder.load_point(self, row)
        self.point_norm = squared_norm(self.point, self.rows.d)

    cdef void distances_to_point(self, const Index* ids, Index count, double* out) noexcept nogil:
        cdef Index i
        for i in range(count):
            out[i] = distance_to_point(&self.rows.view, ids[i], self.point, self.point_norm)
