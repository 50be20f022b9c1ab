"""Greedy k-means++: of a few rows drawn by squared distance, keep the one that gains most.

One cheap pass bounds every candidate's gain from above and marks the rows that it might win.
Only candidates that could be best are then measured exactly, and only on their marked rows.
"""

from libc.math cimport INFINITY
from libc.string cimport memset

from covey._core._pool cimport ceil_div, parallel, round_up, threads_for
from covey._core._rows cimport read_row

import numpy as np


cdef extern from *:
    int lowest_bit "__builtin_ctz"(uint32_t) noexcept nogil

cdef double TIED = 1e-12  # sums this close, relatively, may differ only by rounding


cdef void screen_task(void* job, Index block, int worker) noexcept nogil:
    (<Seeder>job).screen(block, worker)


cdef void measure_task(void* job, Index block, int worker) noexcept nogil:
    (<Seeder>job).measure_block(block)


cdef void adopt_task(void* job, Index block, int worker) noexcept nogil:
    (<Seeder>job).adopt_block(block)


cdef double potential_of(Seeder seeder) noexcept:
    cdef double total = 0
    cdef Index block
    for block in range(seeder.n_blocks):
        total += seeder.parts[block].potential
    return total


cdef class Seeder(Arena):
    def __init__(self, Rows rows, weights, Index trials):
        cdef Index i
        self.rows, self.n, self.trials = rows, rows.n, trials
        self.weights, self.weighted = weights, weights is not None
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

    cdef int begin(self, Index first) except -1:
        """Set up the screen, given the first seed."""
        return 0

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

    cdef Index draw(self, double share) noexcept:
        """The first row at which the running potential reaches this share of the whole."""
        cdef Index block = 0, row, last
        cdef double target = share * potential_of(self), running = 0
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

    cdef double potential_left(self, Index trial) except? -1:
        """That of the candidate's marked rows, were it a seed."""
        cdef Index[LONGEST_BLOCK] ids
        cdef Index block, i
        cdef double total = 0
        self.measure(trial)
        for block in range(self.n_blocks):
            for i in range(self.marked(block, ids)):
                total += self.weight(ids[i]) * min(self.closest[ids[i]], self.measured[block * self.block + i])
        return total

    cdef bint wins_close_call(self, Index trial, Index rival) except -1:
        """Two rows of a far, tight cluster gain alike, but leave it unlike potentials. In a tie the earlier wins."""
        cdef Index block, word
        cdef uint32_t* ours
        cdef uint32_t* theirs
        cdef double gap = 0
        self.distances_to_point(self.candidates + rival, 1, &gap)  # `trial` was the last to be measured
        if gap == 0:
            return trial < rival
        for block in range(self.n_blocks):
            ours, theirs = self.marks_of(block, trial), self.marks_of(block, rival)
            for word in range(self.block // 32):
                ours[word] = theirs[word] = ours[word] | theirs[word]
        cdef double left = self.potential_left(trial), other = self.potential_left(rival)
        return left < other * (1 - TIED) or (left <= other * (1 + TIED) and trial < rival)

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
        cdef bint close
        for trial in range(self.trials):
            self.candidates[trial], bounds[trial] = self.draw(shares[trial]), 0
        if potential_of(self) == 0:  # every row is on a seed
            return self.candidates[0]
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
            close = gain > 0 and gain >= best_gain * (1 - TIED)
            if gain > best_gain * (1 + TIED) or (close and self.wins_close_call(top, best)):
                best, best_gain = top, gain
        if self.trial != best:
            self.measure(best)
        self.adopt()
        return self.candidates[best]

    def choose(self, Index first, const double[:, ::1] draws):
        """Return the row `first`, then one more for each line of uniform `draws`."""
        cdef double[::1] bounds = np.empty(self.trials)
        result = np.empty(1 + draws.shape[0], np.intp)
        cdef Index[::1] seeds = result
        cdef Index i
        self.begin(first)
        seeds[0] = self.candidates[0] = first
        self.measure(0)
        self.adopt()
        for i in range(draws.shape[0]):
            seeds[i + 1] = self.add_best(&draws[i, 0], &bounds[0])
        return result
