"""Greedy k-means++: of a few rows drawn by squared distance, keep the one that gains most.

One cheap pass bounds every candidate's gain from above and marks the rows that it might win.
Only candidates that could be best are then measured exactly, and only on their marked rows.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel, round_up, threads_for
from covey._core._rows cimport Rows, count_from, read_row, stored_value
from covey._simd._dispatch cimport Frame, Index, RowView, Table, simd
from covey._spatial._centres cimport rounded_up, scale_for
from covey._spatial._sparse_centres cimport Compensated, distance_to_point, row_norm, squared_norm

import numpy as np


cdef extern from *:
    int lowest_bit "__builtin_ctz"(uint32_t) noexcept nogil

cdef enum:
    LONGEST_BLOCK = 2048

cdef double TIED = 1e-12  # gains this close, relatively, count as equal, and the earlier draw wins


cdef struct Block:
    double potential  # the weighted sum of its rows' squared distances to their nearest seeds
    double summed  # the potential when it was last summed afresh
    double gain  # from the candidate last measured


cdef void screen_task(void* job, Index block, int worker) noexcept nogil:
    (<Seeder>job).screen(block, worker)


cdef void measure_task(void* job, Index block, int worker) noexcept nogil:
    (<Seeder>job).measure_block(block)


cdef void adopt_task(void* job, Index block, int worker) noexcept nogil:
    (<Seeder>job).adopt_block(block)


cdef class Seeder(Arena):
    cdef Rows rows
    cdef const double* weights  # null for none
    cdef Index n, trials, block, n_blocks
    cdef int threads
    cdef Block* parts
    cdef double* closest  # each row's squared distance to its nearest seed
    cdef double* measured  # the same to the candidate last measured, for each block's marked rows
    cdef Index* candidates
    cdef double* bounds  # on the gain, by block and candidate
    cdef uint32_t* marks  # a bit for each block, candidate and row
    cdef double* point  # the candidate being measured
    cdef Index trial  # and its place among the candidates

    cdef int setup(self, Rows rows, const double[::1] weights, Index trials) except -1:
        cdef Index i
        self.rows, self.n, self.trials = rows, rows.n, trials
        if weights is not None:
            self.weights = &weights[0]
        self.block = round_up(min(max(rows.n // 32, 256), <Index>LONGEST_BLOCK), 32)
        self.n_blocks = ceil_div(rows.n, self.block)
        self.threads = threads_for(rows.n * (2 + rows.width) * (1 + trials) / 12)
        self.parts = <Block*>self.zeros(self.n_blocks, sizeof(Block))
        self.closest = <double*>self.take(rows.n, sizeof(double))
        self.measured = <double*>self.take(rows.n, sizeof(double))
        self.candidates = <Index*>self.take(trials, sizeof(Index))
        self.bounds = <double*>self.take(self.n_blocks * trials, sizeof(double))
        self.marks = <uint32_t*>self.take(self.n_blocks * trials, self.block // 8)
        self.point = <double*>self.take(rows.d, sizeof(double))
        memset(self.marks, 255, self.n_blocks * trials * self.block // 8)  # the first seed wins every row
        for i in range(rows.n):
            self.closest[i] = INFINITY
        return 0

    # Dense and sparse rows differ in these.

    cdef void load_candidates(self) noexcept:
        pass

    cdef void screen(self, Index block, int worker) noexcept nogil:
        """Write the block's `bounds` and `marks`."""

    cdef void load_point(self, Index row) noexcept:
        read_row(&self.rows.view, row, self.point)

    cdef void distances_to_point(self, const Index* ids, Index count, double* out) noexcept nogil:
        pass

    cdef void note_closest(self, const Index* ids, Index count) noexcept nogil:
        pass

    cdef inline double weight(self, Index row) noexcept nogil:
        return self.weights[row] if self.weights else 1

    cdef inline Index block_size(self, Index block) noexcept nogil:
        return min(self.block, self.n - block * self.block)

    cdef inline uint32_t* marks_of(self, Index block, Index trial) noexcept nogil:
        return self.marks + (block * self.trials + trial) * (self.block // 32)

    cdef Index draw(self, double share) noexcept:
        """The first row at which the running potential reaches this share of the whole."""
        cdef Index block = 0, row, last
        cdef double total = 0, running = 0
        for row in range(self.n_blocks):
            total += self.parts[row].potential
        cdef double target = share * total
        while block + 1 < self.n_blocks and running + self.parts[block].potential < target:
            running += self.parts[block].potential
            block += 1
        last = block * self.block
        for row in range(last, last + self.block_size(block) if target > 0 else last):
            if self.weight(row) * self.closest[row] > 0:
                last = row
                running += self.weight(row) * self.closest[row]
                if running >= target:
                    break
        return last

    cdef Index marked(self, Index block, Index* ids) noexcept nogil:
        cdef const uint32_t* marks = self.marks_of(block, self.trial)
        cdef Index first = block * self.block, word, count = 0
        cdef uint32_t bits
        for word in range(ceil_div(self.block_size(block), 32)):
            bits = marks[word]
            while bits:
                ids[count] = first + 32 * word + lowest_bit(bits)
                bits &= bits - 1
                count += 1
        while count and ids[count - 1] >= self.n:
            count -= 1
        return count

    cdef void measure_block(self, Index block) noexcept nogil:
        cdef Index[LONGEST_BLOCK] ids
        cdef Index count = self.marked(block, ids), i
        cdef double* squares = self.measured + block * self.block
        cdef double gain = 0
        self.distances_to_point(ids, count, squares)
        for i in range(count):
            gain += self.weight(ids[i]) * max(self.closest[ids[i]] - squares[i], 0.0)
        self.parts[block].gain = gain

    cdef double measure(self, Index trial) except? -1:
        cdef Index block
        cdef double gain = 0
        self.trial = trial
        self.load_point(self.candidates[trial])
        parallel(measure_task, <void*>self, self.n_blocks, self.threads)
        for block in range(self.n_blocks):
            gain += self.parts[block].gain
        return gain

    cdef void adopt_block(self, Index block) noexcept nogil:
        cdef Index[LONGEST_BLOCK] ids
        cdef Index count = self.marked(block, ids), first = block * self.block, i
        cdef Block* part = self.parts + block
        cdef double total = 0
        for i in range(count):
            self.closest[ids[i]] = min(self.closest[ids[i]], self.measured[first + i])
        self.note_closest(ids, count)
        part.potential -= part.gain
        if not part.potential > part.summed / 2:  # subtraction has begun to cost digits
            for i in range(first, first + self.block_size(block)):
                total += self.weight(i) * self.closest[i]
            part.potential = part.summed = total

    cdef int adopt(self) except -1:
        """Make the candidate last measured a seed."""
        return parallel(adopt_task, <void*>self, self.n_blocks, self.threads)

    cdef Index add_best(self, const double* shares, double* bounds) except -1:
        """Draw candidates, make the best one a seed and return its row."""
        cdef Index trial, block, top, best = 0
        cdef double best_gain = 0, gain
        for trial in range(self.trials):
            self.candidates[trial], bounds[trial] = self.draw(shares[trial]), 0
        self.load_candidates()
        parallel(screen_task, <void*>self, self.n_blocks, self.threads)
        for block in range(self.n_blocks):
            for trial in range(self.trials):
                bounds[trial] += self.bounds[block * self.trials + trial]
        while True:
            top = 0
            for trial in range(self.trials):
                top = trial if bounds[trial] > bounds[top] else top
            if not bounds[top] >= best_gain * (1 - TIED):
                break
            gain, bounds[top] = self.measure(top), -1
            if gain > best_gain * (1 + TIED) or (gain >= best_gain * (1 - TIED) and top < best):
                best, best_gain = top, gain
        if self.trial != best:
            self.measure(best)
        self.adopt()
        return self.candidates[best]


cdef void pack_task(void* job, Index block, int worker) noexcept nogil:
    cdef Index first = block * (<DenseSeeder>job).block
    (<DenseSeeder>job).pack(
        first, (<DenseSeeder>job).block_size(block), (<DenseSeeder>job).panels + first * (<DenseSeeder>job).rows.d
    )


@cython.final
cdef class DenseSeeder(Seeder):
    cdef Frame frame
    cdef Table table  # the candidates
    cdef Index chunk  # rows packed at a time; zero when all are kept packed
    cdef float* panels
    cdef float* reach  # `closest` in the frame's scale, rounded up
    cdef float* shares  # the weights over the largest, rounded up
    cdef double unit  # of a gain from the screen

    cdef int setup_screen(self, Index first, bint may_copy) except -1:
        cdef Index d = self.rows.d, padded = round_up(self.n, 32), i
        cdef double heaviest = simd.largest(<const char*>self.weights, self.n, False) if self.weights else 1
        self.frame = Frame(<double*>self.take(d, sizeof(double)), scale_for(self.rows.largest))
        read_row(&self.rows.view, first, <double*>self.frame.origin)
        self.unit = heaviest / self.frame.scale / self.frame.scale
        self.table.d, self.table.stride = d, round_up(d, 4)
        self.table.values = <float*>self.take(self.trials * self.table.stride, sizeof(float))
        self.table.norms = <float*>self.take(self.trials, sizeof(float))
        self.reach = <float*>self.take(padded, sizeof(float))
        self.shares = <float*>self.take(padded if self.weights else self.block, sizeof(float))
        for i in range(self.n if self.weights else self.block):
            self.shares[i] = rounded_up(self.weights[i] / heaviest + 1e-12) if self.weights else 1
        for i in range(self.n, padded):
            self.reach[i] = -INFINITY
            if self.weights:
                self.shares[i] = 0
        self.chunk = 0 if may_copy else min(self.block, round_up(1 + 4096 // d, 32))
        self.panels = <float*>self.take((padded if may_copy else self.threads * self.chunk) * d, sizeof(float))
        return parallel(pack_task, <void*>self, self.n_blocks if may_copy else 0, self.threads)

    cdef void pack(self, Index first, Index count, float* out) noexcept nogil:
        cdef Index[LONGEST_BLOCK] ids
        count_from(first, count, ids)
        simd.pack32(&self.rows.view, ids, count, self.frame, out, NULL)

    cdef void load_candidates(self) noexcept:
        simd.shift32(
            &self.rows.view, self.candidates, self.trials, self.frame, <float*>self.table.values,
            self.table.stride, <float*>self.table.norms,
        )

    cdef void screen(self, Index block, int worker) noexcept nogil:
        cdef Index first = block * self.block, size = self.block_size(block), d = self.rows.d, done = 0, count, t
        cdef double* bounds = self.bounds + block * self.trials
        cdef float* panels = self.panels + (worker * self.chunk if self.chunk else first) * d
        memset(bounds, 0, self.trials * sizeof(double))
        while done < size:
            count = min(self.chunk or size, size - done)
            if self.chunk:
                self.pack(first + done, count, panels)
            simd.gains(
                panels, count, self.reach + first + done, self.shares + (first if self.weights else 0) + done,
                &self.table, self.trials, bounds, <uint8_t*>self.marks_of(block, 0) + done // 8, self.block // 8,
            )
            done += count
        for t in range(self.trials):
            bounds[t] *= self.unit

    cdef void distances_to_point(self, const Index* ids, Index count, double* out) noexcept nogil:
        simd.pair_distances(&self.rows.view, ids, self.point, NULL, count, out)

    cdef void note_closest(self, const Index* ids, Index count) noexcept nogil:
        cdef Index i
        for i in range(count):
            self.reach[ids[i]] = rounded_up(self.closest[ids[i]] * self.frame.scale * self.frame.scale)


@cython.final
cdef class SparseSeeder(Seeder):
    cdef Index width  # the trials, padded to whole vectors
    cdef double* columns  # the candidates, transposed
    cdef Index* loaded  # the rows that `columns` holds
    cdef double* norms  # of the rows, squared
    cdef double* dots  # for each worker
    cdef Compensated point_norm

    cdef int setup_screen(self) except -1:
        cdef Index i
        self.width = round_up(self.trials, 8)
        self.columns = <double*>self.zeros(self.rows.d * self.width, sizeof(double))
        self.loaded = <Index*>self.zeros(self.trials, sizeof(Index))
        self.norms = <double*>self.take(self.n, sizeof(double))
        self.dots = <double*>self.take(self.threads * 2 * self.width, sizeof(double))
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
        cdef double* dots = self.dots + worker * 2 * self.width
        cdef double* bounds = self.bounds + block * self.trials
        cdef uint32_t* marks = self.marks_of(block, 0)
        cdef double shrink = 1 - (self.rows.d + 4) * 2.0 ** -51, gain
        cdef Index i, row, trial, words = self.block // 32
        memset(bounds, 0, self.trials * sizeof(double))
        memset(marks, 0, self.trials * words * sizeof(uint32_t))
        for i in range(self.block_size(block)):
            row = block * self.block + i
            simd.sparse_dots(&self.rows.view, row, self.columns, self.width, dots)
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


def greedy_seeds(Rows rows, const double[::1] weights, Index first, const double[:, ::1] draws, bint may_copy):
    """Return the row `first`, then one more for each line of uniform `draws`.

    With `may_copy`, dense rows are kept in float32 between the passes.
    """
    cdef Seeder seeder = SparseSeeder() if rows.sparse else DenseSeeder()
    cdef double[::1] bounds = np.empty(draws.shape[1])
    result = np.empty(1 + draws.shape[0], np.intp)
    cdef Index[::1] seeds = result
    cdef Index i
    seeder.setup(rows, weights, draws.shape[1])
    if rows.sparse:
        (<SparseSeeder>seeder).setup_screen()
    else:
        (<DenseSeeder>seeder).setup_screen(first, may_copy)
    seeds[0] = seeder.candidates[0] = first
    seeder.measure(0)
    seeder.adopt()
    for i in range(draws.shape[0]):
        seeds[i + 1] = seeder.add_best(&draws[i, 0], &bounds[0])
        PyErr_CheckSignals()
    return result
