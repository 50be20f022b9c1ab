"""Sets of Gaussians, evaluated one cache-sized block of rows at a time."""

cimport cython
from cython cimport floating
from libc.math cimport M_LN2, fabs, log2
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from covey._core._pool cimport ceil_div, parallel, round_up, threads_for
from covey._core._rows cimport count_from, view_of
from covey._simd._dispatch cimport BLOCK, DIAGONAL, ROUND, TRIANGULAR, Frame, record_width, simd

import numpy as np

cdef Index VALUES_IN_CACHE = 24_000
cdef double MOST_CYCLES = 2e8  # for a block, during which Ctrl-C waits
cdef double WIDEST_WHITENED = 2.0 ** 16  # means further apart would cost whitened rows too many digits


cdef class Blocks(Arena):
    """Cuts dense rows into blocks, and gives each worker room for one with `k` lines."""

    cdef int reserve(self, Rows rows, Index k, double cost) except -1:
        cdef Index width = record_width(rows.d)
        cdef Index wanted = VALUES_IN_CACHE // (k + 2 * rows.d)
        if rows.d > 128 and 16 * cost > rows.d * rows.d:  # each block reads large matrices, so there should be few
            wanted = min(rows.n // 8, <Index>(MOST_CYCLES / cost))
        self.rows, self.k = rows, k
        self.size = min(<Index>BLOCK, round_up(rows.n, 16), max(64, wanted // 16 * 16))
        self.count = ceil_div(rows.n, self.size)
        self.size = round_up(ceil_div(rows.n, max(self.count, 1)), simd.panel64)  # so that the last is not short
        self.threads = min(threads_for(rows.n * (cost + 2 * rows.d + 10)), self.count)
        self.room_size = 2 * self.size * width + k * (self.size + 8)
        self.rooms = <double*>self.take(self.threads * self.room_size, sizeof(double))
        self.zero = <double*>self.zeros(width, sizeof(double))
        return 0

    cdef Block open(self, Index number, int worker) noexcept nogil:
        cdef double* room = self.rooms + worker * self.room_size
        cdef Index first = number * self.size, part = self.size * record_width(self.rows.d)
        cdef Lines lines = Lines(room + 2 * part, self.k, min(self.size, self.rows.n - first), self.size + 8)
        return Block(first, lines, room, room + part)

    cdef void pack(self, const Block* block) noexcept nogil:
        cdef Index[BLOCK] ids
        count_from(block.first, block.lines.count, ids)
        simd.pack64(&self.rows.view, ids, block.lines.count, Frame(self.zero, 1), block.panels, NULL)

    cdef void copy(self, const Block* block, const double* origin) noexcept nogil:
        """Put the rows, less the origin, in `spare`, as wide as records."""
        cdef Index[BLOCK] ids
        cdef Index width = record_width(self.rows.d), padding = round_up(self.rows.d, 4), i, j
        count_from(block.first, block.lines.count, ids)
        simd.shift64(&self.rows.view, ids, block.lines.count, Frame(origin, 1), block.spare, width, NULL)
        for i in range(block.lines.count if padding % 8 else 0):
            for j in range(4):
                block.spare[i * width + padding + j] = 0


@cython.final
cdef class GaussianSet(Arena):
    """For each mean, a line: its offset plus its scale times a row's squared Mahalanobis distance.

    `factors` whiten the rows: None, one for each mean and column, or lower triangular matrices, of
    which there is one for each mean or one for all. The caller checks their shape.
    """

    def __init__(self, means, factors, offsets, scales):
        cdef Index k = means.shape[0], d = means.shape[1]
        self.given = means, factors, offsets, scales
        shape = ROUND if factors is None else DIAGONAL if factors.ndim == 2 else TRIANGULAR
        cdef bint transposed = shape == TRIANGULAR and not factors.flags.c_contiguous
        if offsets.shape != (k,) or scales.shape != (k,):
            raise ValueError(f"There are {k} means, but their weights have shape {offsets.shape}.")
        stored = means if shape == ROUND else factors.swapaxes(1, 2) if transposed else factors
        self.arrays = [np.asarray(array, np.float64).ravel() for array in (means, stored, offsets, scales)]
        cdef const double[::1] centres = self.arrays[0], whiteners = self.arrays[1]
        cdef const double[::1] levels = self.arrays[2], slopes = self.arrays[3]
        self.model = Gaussians(shape, k, d, &centres[0], &whiteners[0], &levels[0], &slopes[0], d * d, transposed)
        self.cost = k * (4 + d * (d + 8) / 16.0 if shape == TRIANGULAR else 4 + d / 4.0)
        if shape == TRIANGULAR and len(factors) < k:
            self.model.factor_stride = 0
            self.whiten_means()

    def __reduce__(self):
        return GaussianSet, self.given

    cdef int whiten_means(self) except -1:
        """Arrange for each row to be whitened once, if that keeps its digits."""
        cdef Index k = self.model.k, d = self.model.d, panel = simd.panel64, padded = round_up(k, panel), c, j
        cdef double* packed = <double*>self.take(2 * padded * d, sizeof(double))
        cdef double* whitened = packed + padded * d
        cdef Index* ids = <Index*>self.take(k, sizeof(Index))
        cdef RowView view = view_of(self.model.means, k, d)
        count_from(0, k, ids)
        simd.pack64(&view, ids, k, Frame(<double*>self.zeros(d, sizeof(double)), 1), packed, NULL)
        simd.whiten(packed, k, d, self.model.means, self.model.factors, self.model.transposed, whitened)
        for c in range(k):
            for j in range(d):
                packed[c * d + j] = whitened[(c - c % panel) * d + j * panel + c % panel]
                if not fabs(packed[c * d + j]) < WIDEST_WHITENED:
                    return 0
        self.shared, self.origin = self.model.factors, self.model.means
        self.model.shape, self.model.means = ROUND, packed
        self.cost = k * (4 + d / 4.0) + d * d / 16.0
        return 0

    cdef void fill(self, const Block* block) noexcept nogil:
        """Compute the lines of a packed block."""
        if self.shared:
            simd.whiten(
                block.panels, block.lines.count, self.model.d, self.origin, self.shared, self.model.transposed,
                block.spare,
            )
        simd.gaussian_lines(&self.model, block.spare if self.shared else block.panels, &block.lines, block.spare)

    def first_line(self, Rows rows):
        return Reading(self, rows).run(FIRST_LINE, np.empty(rows.n))

    def highest_lines(self, Rows rows):
        return Reading(self, rows).run(HIGHEST_LINE, np.empty(rows.n, np.int64))

    def log_densities(self, Rows rows):
        """Take the lines as base-2 log densities, and return the natural logarithm of their sum."""
        return Reading(self, rows).run(LOG_DENSITY, np.empty(rows.n))

    def shares(self, Rows rows, dtype):
        """Return each line's share in that sum."""
        out = np.empty((rows.n, self.model.k), dtype)
        return Reading(self, rows).run(SINGLE_SHARES if out.itemsize == 4 else SHARES, out)


cdef enum Answer:
    FIRST_LINE, HIGHEST_LINE, LOG_DENSITY, SHARES, SINGLE_SHARES


@cython.final
cdef class Reading(Blocks):
    """One pass that gives an answer for each row."""

    cdef GaussianSet gaussians
    cdef Answer answer
    cdef void* out
    cdef double* cutoffs
    cdef double[BLOCK] ones

    def __init__(self, GaussianSet gaussians, Rows rows):
        cdef Index i
        self.gaussians = gaussians
        self.reserve(rows, gaussians.model.k, gaussians.cost)
        self.cutoffs = <double*>self.take(self.k, sizeof(double))
        for i in range(self.size):
            self.ones[i] = 1

    cdef run(self, Answer answer, out):
        cdef unsigned char[::1] memory = out.reshape(-1).view(np.uint8)
        cdef double cutoff = -54 - log2(self.k) if answer == LOG_DENSITY else -150 if answer == SINGLE_SHARES else -1022
        cdef Index c
        self.answer, self.out = answer, &memory[0]
        for c in range(self.k):  # what the sum would lose in rounding, or the shares in underflow
            self.cutoffs[c] = cutoff
        parallel(read_block, <void*>self, self.count, self.threads)
        return out

    cdef void read(self, Index number, int worker) noexcept nogil:
        cdef Block block = self.open(number, worker)
        cdef Index count = block.lines.count, i
        cdef double[BLOCK] densities, entropies
        cdef int64_t[BLOCK] highest
        self.pack(&block)
        self.gaussians.fill(&block)
        if self.answer == FIRST_LINE:
            memcpy(<double*>self.out + block.first, block.lines.values, count * sizeof(double))
        elif self.answer == HIGHEST_LINE:
            simd.highest_lines(&block.lines, highest)
            memcpy(<int64_t*>self.out + block.first, highest, count * sizeof(int64_t))
        elif self.answer == LOG_DENSITY:
            simd.share_out(&block.lines, NULL, self.cutoffs, densities, entropies)
            for i in range(count):
                (<double*>self.out)[block.first + i] = densities[i] * M_LN2
        else:
            simd.share_out(&block.lines, self.ones, self.cutoffs, densities, entropies)
            if self.answer == SHARES:
                write_by_row(block.lines, <double*>self.out + block.first * self.k)
            else:
                write_by_row(block.lines, <float*>self.out + block.first * self.k)


cdef void write_by_row(Lines lines, floating* out) noexcept nogil:
    cdef Index i, c
    for i in range(lines.count):
        for c in range(lines.k):
            out[i * lines.k + c] = <floating>lines.values[c * lines.stride + i]


cdef void read_block(void* reading, Index task, int worker) noexcept nogil:
    (<Reading>reading).read(task, worker)
