"""The tile engine: all distances between two sets of rows, a cache-sized tile at a time.

A caller holds one block of the second set, then has any thread compute tiles of rows against
it and reduces each before asking for the next. Subclasses supply the metrics.
"""

from cython cimport floating
from libc.float cimport DBL_MIN
from libc.math cimport asin
from libc.string cimport memcpy

from covey._core._pool cimport Task, ceil_div, parallel, round_up, threads_for
from covey._core._rows cimport Rows, count_from
from covey._simd._dispatch cimport simd

import numpy as np


cdef double WORTH_MIRRORING = 10  # cycles for one distance


cdef struct Matrix:
    void* tiles
    void* out
    Index stride, block
    Index column  # the first that is held
    Index top, side  # the first row to compute; and rows before `side` are written as columns too


cdef void fill_rows(Matrix* job, floating* out, Index task, int worker) noexcept nogil:
    cdef Index height = (<Tiles>job.tiles).height, width = (<Tiles>job.tiles).n_held, column = job.column
    cdef Index stride = (<Tiles>job.tiles).stride, first = job.top + task * job.block
    cdef Index last = min(first + job.block, (<Tiles>job.tiles).n), count, i, j
    cdef Index[256] ids
    cdef const double* tile
    while first < last:
        count = min(height, last - first, 256)
        count_from(first, count, ids)
        tile = (<Tiles>job.tiles).compute(ids, count, worker)
        for i in range(count):
            for j in range(width):
                out[(first + i) * job.stride + column + j] = <floating>tile[i * stride + j]
        for j in range(width if first < job.side else 0):
            for i in range(max(0, column + width - first), min(count, job.side - first)):
                out[(column + j) * job.stride + first + i] = <floating>tile[i * stride + j]
        first += count


cdef void fill_singles(void* job, Index task, int worker) noexcept nogil:
    fill_rows(<Matrix*>job, <float*>(<Matrix*>job).out, task, worker)


cdef void fill_doubles(void* job, Index task, int worker) noexcept nogil:
    fill_rows(<Matrix*>job, <double*>(<Matrix*>job).out, task, worker)


cdef struct Totals:
    void* tiles
    const Index* ids
    Index count, block
    const double* weights  # of the held rows
    double* out


cdef void add_weighted(void* pointer, Index task, int worker) noexcept nogil:
    cdef Totals* job = <Totals*>pointer
    cdef Index first = task * job.block, last = min(first + job.block, job.count), count, i
    cdef Index stride = (<Tiles>job.tiles).stride, width = (<Tiles>job.tiles).n_held
    cdef const double* tile
    while first < last:
        count = min((<Tiles>job.tiles).height, last - first)
        tile = (<Tiles>job.tiles).compute(job.ids + first, count, worker)
        for i in range(count):
            job.out[first + i] += simd.dot(tile + i * stride, job.weights, width)
        first += count


cdef class Tiles(Arena):
    cdef int reserve(self, Index n, Index height, Index width, double cost) except -1:
        """Make room for tiles of `n` rows against at most `width` held ones."""
        self.n, self.height, self.width, self.cost = n, round_up(min(height, n), 4), width, cost
        self.stride = round_up(width, 32) + 8  # not a power of two, so rows fall in different cache sets
        self.threads = threads_for(n * (width + 8) * cost)
        self.held = <Index*>self.take(width, sizeof(Index))
        self.room = <double*>self.take(self.threads * self.height * self.stride, sizeof(double))
        return 0

    cdef int hold(self, const Index* ids, Index count) except -1:
        """Make these rows of the second set the columns of the tiles to come."""
        self.n_held = count
        memcpy(self.held, ids, count * sizeof(Index))
        return 0

    cdef double* compute(self, const Index* ids, Index count, int worker) noexcept nogil:
        """The distances from these rows to the held ones, good until this worker's next call."""
        cdef double* out = self.room + worker * self.height * self.stride
        self.fill(ids, count, worker, out)
        return out

    cdef void fill(self, const Index* ids, Index count, int worker, double* out) noexcept nogil:
        pass

    cdef int check(self) except -1:
        """Raise whatever went wrong in the tiles computed so far."""
        return 0

    def matrix(self, floating[:, ::1] out, bint symmetric=False):
        """Fill `out` with all the distances. If `symmetric`, the second set is the first rows of the first."""
        cdef Index side = out.shape[1], first
        cdef Index[::1] everyone = np.arange(side, dtype=np.intp)
        cdef bint mirrored = symmetric and self.cost > WORTH_MIRRORING
        cdef Index width = min(self.width, round_up(max(self.n // 10, 64), 32)) if mirrored else self.width
        cdef Index longest = <Index>(2e7 / (width * (self.cost + 0.1)))
        cdef Matrix job = Matrix(<void*>self, &out[0, 0], side, 0, 0, 0, side if mirrored else 0)
        cdef Task task = fill_singles if floating is float else fill_doubles
        for first in range(0, side, width):
            self.hold(&everyone[first], min(width, side - first))
            job.column, job.top = first, first if mirrored else 0
            # Long tasks let threads touch different pages of a fresh result.
            job.block = round_up(1 + min((self.n - job.top) // (4 * self.threads), longest), self.height)
            parallel(task, &job, ceil_div(self.n - job.top, job.block), self.threads)
            self.check()

    def weighted_sums(self, const double[::1] weights, ids=None):
        """Return each row's weighted sum of distances to the second set, or to those `ids` of it."""
        cdef const Index[::1] rows = np.arange(self.n, dtype=np.intp)
        cdef const Index[::1] others = np.arange(weights.shape[0], dtype=np.intp) if ids is None else ids
        result = np.zeros(rows.shape[0])
        cdef double[::1] out = result
        cdef Index block = round_up(1 + <Index>(1e5 / ((self.width + 8) * (self.cost + 1))), self.height), first
        cdef Totals job = Totals(<void*>self, &rows[0], rows.shape[0], block, NULL, &out[0])
        for first in range(0, weights.shape[0], self.width):
            self.hold(&others[first], min(self.width, weights.shape[0] - first))
            job.weights = &weights[first]
            parallel(add_weighted, &job, ceil_div(job.count, block), self.threads)
            self.check()
        return result


cdef class DerivedTiles(Tiles):
    """A metric that is a function of another's distances."""

    def __init__(self, Tiles source):
        self.source, self.room, self.threads, self.width = source, source.room, source.threads, source.width
        self.n, self.height, self.stride, self.cost = source.n, source.height, source.stride, source.cost

    cdef int hold(self, const Index* ids, Index count) except -1:
        self.held, self.n_held = self.source.held, count
        return self.source.hold(ids, count)


cdef class CosineTiles(DerivedTiles):
    """Half the squared distances between unit rows, which keeps small angles exact. Zeros are at 1."""

    cdef const double[::1] row_factors, held_factors

    def __init__(self, Tiles squared, Rows rows, Rows others):
        DerivedTiles.__init__(self, squared)
        self.row_factors, self.held_factors = rows.factors, others.factors

    cdef void fill(self, const Index* ids, Index count, int worker, double* out) noexcept nogil:
        cdef Index i, j, stride = self.stride, width = self.n_held
        self.source.fill(ids, count, worker, out)
        for i in range(count):
            if self.row_factors[ids[i]] == 0:
                for j in range(width):
                    out[i * stride + j] = 1
            else:
                for j in range(width):
                    out[i * stride + j] *= 0.5
        for j in range(width):
            if self.held_factors[self.held[j]] == 0:
                for i in range(count):
                    out[i * stride + j] = 1


cdef class ArcTiles(DerivedTiles):
    """Angles between points of the unit sphere, from the chords between them."""

    cdef void fill(self, const Index* ids, Index count, int worker, double* out) noexcept nogil:
        cdef Index i, j
        self.source.fill(ids, count, worker, out)
        for i in range(count):
            for j in range(i * self.stride, i * self.stride + self.n_held):
                out[j] = 2 * asin(min(0.5 * out[j], 1.0))


cdef enum Ratio:
    BRAYCURTIS, DICE, HAMMING, JACCARD, TANIMOTO, RUSSELLRAO, SOKALSNEATH, YULE

cdef dict RATIOS = {
    "braycurtis": BRAYCURTIS, "dice": DICE, "hamming": HAMMING, "jaccard": JACCARD, "rogerstanimoto": TANIMOTO,
    "russellrao": RUSSELLRAO, "sokalmichener": TANIMOTO, "sokalsneath": SOKALSNEATH, "yule": YULE,
}


cdef inline double ratio_of(Ratio ratio, double apart, double first, double second, double d) noexcept nogil:
    """From how far two rows are apart, and their sizes. For yes-or-no rows, all three count columns."""
    if ratio == BRAYCURTIS:
        return apart / max(first + second, DBL_MIN)
    if ratio == HAMMING:
        return apart / d
    cdef double both = 0.5 * (first + second - apart), crossed = (first - both) * (second - both)
    if ratio == JACCARD:
        return apart / max(apart + both, 1.0)
    if ratio == DICE:
        return apart / (2 * both + apart)
    if ratio == SOKALSNEATH:
        return apart / (0.5 * both + apart)
    if ratio == YULE:
        return 2 * crossed / max(both * (d - both - apart) + crossed, 1.0)
    return 2 * apart / (d + apart) if ratio == TANIMOTO else (d - both) / d


cdef class RatioTiles(DerivedTiles):
    """Metrics that set Manhattan distances against the rows' sizes: their sums of magnitudes."""

    cdef Ratio ratio
    cdef double d
    cdef const double[::1] row_sizes, other_sizes
    cdef double* held_sizes

    def __init__(self, Tiles gaps, metric, row_sizes, other_sizes, Index d):
        DerivedTiles.__init__(self, gaps)
        self.ratio, self.row_sizes, self.other_sizes, self.d = RATIOS[metric], row_sizes, other_sizes, d
        self.held_sizes = <double*>self.take(self.width, sizeof(double))

    cdef int hold(self, const Index* ids, Index count) except -1:
        cdef Index j
        for j in range(count):
            self.held_sizes[j] = self.other_sizes[ids[j]]
        return DerivedTiles.hold(self, ids, count)

    cdef void fill(self, const Index* ids, Index count, int worker, double* out) noexcept nogil:
        cdef Index i, j, width = self.n_held
        cdef const double* sizes = self.held_sizes
        cdef double size, d = self.d
        cdef Ratio ratio = self.ratio
        self.source.fill(ids, count, worker, out)
        for i in range(count):
            size = self.row_sizes[ids[i]]
            for j in range(width):
                out[j] = ratio_of(ratio, out[j], size, sizes[j], d)
            out += self.stride


cdef class FunctionTiles(Tiles):
    """Tiles from `function(row ids, held ids)`, at about `cost` cycles a distance.

    With no cost, the function is called from one thread.
    """

    cdef object function, error

    def __init__(self, function, Index n, Index width, double cost):
        self.function = function
        self.reserve(n, width, width, cost)

    cdef void fill(self, const Index* ids, Index count, int worker, double* out) noexcept nogil:
        with gil:
            try:
                if self.error is None:
                    self.call(ids, count, out)
            except BaseException as error:
                self.error = error

    cdef int call(self, const Index* ids, Index count, double* out) except -1:
        cdef const double[:, ::1] tile = self.function(copy_of(ids, count), copy_of(self.held, self.n_held))
        cdef Index i
        for i in range(count):
            memcpy(out + i * self.stride, &tile[i, 0], self.n_held * sizeof(double))
        return 0

    cdef int check(self) except -1:
        if self.error is not None:
            raise self.error
        return 0


cdef copy_of(const Index* ids, Index count):
    return np.frombuffer((<const char*>ids)[:count * sizeof(Index)], np.intp)
