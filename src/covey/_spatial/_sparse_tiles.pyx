"""Tiles of distances between CSR rows. Only the columns that two rows share cost time."""

cimport cython
from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from covey._core._rows cimport Rows, stored_value
from covey._simd._dispatch cimport Index, RowView
from covey._spatial._tiles cimport Tiles

import numpy as np

SPARSE_METRICS = ("euclidean", "sqeuclidean", "manhattan", "cosine")

cdef double TRUSTED = 2.0 ** -10  # a sum this far below the rows' sizes is redone by differences


cdef struct Span:  # where one column's entries lie
    int32_t first, count


@cython.final
cdef class SparseTiles(Tiles):
    """Distances from `rows` to at most `width` of `others` at a time. For the cosine, both are of unit length."""

    cdef Rows rows, others
    cdef bint manhattan, root, cosine, product
    cdef SparseTiles holder  # whose held rows these tiles use for good, if any
    cdef double* sizes  # of the held rows
    # The held rows, column by column.
    cdef Span* columns
    cdef int32_t[::1] lanes
    cdef double[::1] values

    def __init__(self, Rows rows, Rows others, metric, Index width):
        self.rows, self.others = rows, others
        self.manhattan, self.root, self.cosine = metric == "manhattan", metric == "euclidean", metric == "cosine"
        self.product = metric == "product"
        self.reserve(rows.n, 16, width, 4 + 2 * rows.width * others.width / rows.d)
        self.sizes = <double*>self.take(width, sizeof(double))
        self.columns = <Span*>self.zeros(rows.d, sizeof(Span))

    @staticmethod
    def holding(Rows others, ids, metric):
        """Return tiles that hold the rows `ids` for good, to be used through `for_rows`."""
        cdef const Index[::1] held = ids.astype(np.intp)
        cdef SparseTiles tiles = SparseTiles(Rows(others.matrix[:1]), others, metric, held.shape[0])
        tiles.hold(&held[0], held.shape[0])
        return tiles

    def for_rows(self, Rows rows):
        """Return tiles from other rows to the same held ones."""
        cdef SparseTiles tiles = SparseTiles.__new__(SparseTiles)
        tiles.holder, tiles.rows, tiles.others = self, rows, self.others
        tiles.manhattan, tiles.root, tiles.cosine = self.manhattan, self.root, self.cosine
        tiles.product = self.product
        tiles.sizes, tiles.columns, tiles.lanes, tiles.values = self.sizes, self.columns, self.lanes, self.values
        tiles.reserve(rows.n, 1, self.width, self.cost)
        tiles.height, tiles.held, tiles.n_held = 1, self.held, self.n_held
        return tiles

    cdef int hold(self, const Index* ids, Index count) except -1:
        if self.holder is not None:
            return 0
        cdef const RowView* view = &self.others.view
        cdef Index lane, p, used = 0
        cdef Span* column
        for lane in range(self.n_held):
            for p in range(view.indptr[self.held[lane]], view.indptr[self.held[lane] + 1]):
                self.columns[view.indices[p]] = Span(0, 0)
        Tiles.hold(self, ids, count)
        for lane in range(count):
            self.sizes[lane] = self.size(view, ids[lane])
            used += view.indptr[ids[lane] + 1] - view.indptr[ids[lane]]
            for p in range(view.indptr[ids[lane]], view.indptr[ids[lane] + 1]):
                self.columns[view.indices[p]].count -= 1  # negative until the column is given its place
        if used >= 2 ** 31:
            raise ValueError(f"Sparse rows may store {2 ** 31 // count:,} values each on average; X has more.")
        self.lanes, self.values, used = np.empty(used + 1, np.int32), np.empty(used + 1), 0
        for lane in range(count):
            for p in range(view.indptr[ids[lane]], view.indptr[ids[lane] + 1]):
                column = self.columns + view.indices[p]
                if column.count < 0:
                    column.first, column.count, used = <int32_t>used, 0, used - column.count
                self.lanes[column.first + column.count] = <int32_t>lane
                self.values[column.first + column.count] = stored_value(view, ids[lane], p)
                column.count += 1
        return 0

    cdef inline double term(self, double difference) noexcept nogil:
        return fabs(difference) if self.manhattan else difference * difference

    cdef double size(self, const RowView* view, Index row) noexcept nogil:
        """The sum of terms between a row and zero."""
        cdef double total = 0
        cdef Index p
        if self.cosine:  # exactly, and for rows of zeros too, so that all which share no column tie at 1
            return 1
        for p in range(view.indptr[row], view.indptr[row + 1]):
            total += self.term(stored_value(view, row, p))
        return total

    cdef void fill(self, const Index* ids, Index count, int worker, double* out) noexcept nogil:
        cdef Index i, lane, width = self.n_held
        cdef const double* sizes = self.sizes
        cdef double size, unit = 0.5 if self.cosine else 1, doubts
        if self.product:
            for i in range(count):
                self.overlaps(ids[i], out + i * self.stride)
            return
        for i in range(count):
            size, doubts = self.size(&self.rows.view, ids[i]), 0
            self.overlaps(ids[i], out)
            for lane in range(width):
                out[lane] = unit * (size + sizes[lane] - 2 * out[lane])
                doubts = 1 if out[lane] < TRUSTED * (size + sizes[lane]) else doubts
            for lane in range(width if doubts else 0):
                if out[lane] < TRUSTED * (size + sizes[lane]):
                    out[lane] = unit * self.by_differences(ids[i], self.held[lane])
            if self.root:
                for lane in range(width):
                    out[lane] = sqrt(out[lane])
            out += self.stride

    cdef void overlaps(self, Index row, double* out) noexcept nogil:
        """Half of what the shared columns take off the sum of two rows' sizes."""
        cdef const RowView* view = &self.rows.view
        cdef const int32_t* lanes = &self.lanes[0]
        cdef const double* values = &self.values[0]
        cdef Index p, q
        cdef Span column
        cdef double value, sign
        memset(out, 0, self.n_held * sizeof(double))
        for p in range(view.indptr[row], view.indptr[row + 1]):
            column, value = self.columns[view.indices[p]], stored_value(view, row, p)
            if self.manhattan:
                sign, value = -1 if value < 0 else 1, fabs(value)
                for q in range(column.first, column.first + column.count):
                    out[lanes[q]] += min(value, 0.5 * (sign * values[q] + fabs(values[q])))
            else:
                for q in range(column.first, column.first + column.count):
                    out[lanes[q]] += value * values[q]

    cdef double by_differences(self, Index row, Index other) noexcept nogil:
        cdef const RowView* a = &self.rows.view
        cdef const RowView* b = &self.others.view
        cdef int64_t p = a.indptr[row], q = b.indptr[other], p_end = a.indptr[row + 1], q_end = b.indptr[other + 1]
        cdef Index mine, theirs
        cdef double total = 0, difference
        while p < p_end or q < q_end:
            mine, theirs = a.indices[p] if p < p_end else a.d, b.indices[q] if q < q_end else a.d
            difference = stored_value(a, row, p) if mine <= theirs else 0
            difference -= stored_value(b, other, q) if theirs <= mine else 0
            total += self.term(difference)
            p, q = p + (mine <= theirs), q + (theirs <= mine)
        return total
