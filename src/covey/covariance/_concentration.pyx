"""Concentration steps (Rousseeuw and Van Driessen, 1999) for many trials at once.

A step takes the `h` rows nearest to an estimate, by its own Mahalanobis distance, and makes their mean and
covariance the next estimate. The determinant never rises.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from covey._core._arena cimport Arena
from covey._core._pool cimport parallel, round_up, threads_for_once
from covey._core._rows cimport Rows, count_from
from covey._linalg._cholesky cimport factor_room, whitening_factor
from covey._linalg._scatter cimport centre_record
from covey._simd._dispatch cimport (
    BLOCK,
    FEW_COLUMNS,
    PRODUCTS,
    TRIANGULAR,
    Frame,
    Gaussians,
    Index,
    Lines,
    Moments,
    record_size,
    record_width,
    simd,
)
from covey._spatial._select cimport settle

import numpy as np

# No column is taken to be explained by the others beyond this share of its variance. Outliers so far away that a
# covariance is singular to rounding are then stepped away from like any others.
cdef double FLOOR = 2.0 ** -44
cdef double CYCLES_PER_TASK = 3e7


cdef struct Trial:
    Index part, steps  # -1 steps until it has an estimate of its own
    bint finished
    double log_determinant
    double* location
    double* covariance
    double* factor
    double* guide  # the location and then the factor that chose the present support


cdef struct Room:
    double* line  # distances, and then ones for the support
    double* keys
    int32_t* items
    double* record
    double* spare


@cython.final
cdef class Concentration(Arena):
    """Trials on `parts` sets of rows: the rows `ids`, cut into equal runs."""

    cdef Index size, padded, d, h, most_steps
    cdef double cost  # of a step
    cdef int threads
    cdef double* panels
    cdef double* rows
    cdef Room* rooms
    cdef Trial* trials
    cdef Index* open  # the trials that are not finished
    cdef const Index[:, ::1] supports
    cdef bint from_supports
    cdef Arena latest  # holds the trials of the last run

    def __init__(self, Rows rows, const Index[::1] ids, Index parts, Index h, Index n_trials):
        cdef Index d = rows.d, width = record_width(d), size = ids.shape[0] // parts, part, worker
        self.size, self.padded, self.d, self.h = size, round_up(size, 16), d, h
        self.cost = size * (15 + d + d * d / 10.0) + d * d * d / 8.0
        self.threads = min(threads_for_once(3 * n_trials * self.cost), n_trials)
        self.panels = <double*>self.take(parts * self.padded * d, sizeof(double))
        self.rows = <double*>self.zeros(parts * size * width, sizeof(double))
        cdef Frame frame = Frame(<double*>self.zeros(width, sizeof(double)), 1)
        with nogil:
            for part in range(parts):
                simd.pack64(&rows.view, &ids[part * size], size, frame, self.panels + part * self.padded * d, NULL)
                simd.shift64(&rows.view, &ids[part * size], size, frame, self.rows + part * size * width, width, NULL)
        self.rooms = <Room*>self.take(self.threads, sizeof(Room))
        for worker in range(self.threads):
            self.rooms[worker] = Room(
                <double*>self.take(self.padded, sizeof(double)),
                <double*>self.take(self.padded, sizeof(double)),
                <int32_t*>self.take(self.padded, sizeof(int32_t)),
                <double*>self.take(record_size(PRODUCTS, d), sizeof(double)),
                <double*>self.take(max(128 * width, factor_room(d)), sizeof(double)),
            )

    cdef void mark_nearest(self, Trial* trial, Room room) noexcept nogil:
        """Set the line to 1 for the nearest rows, and to 0 for the others. Of equal ones, the first are nearer."""
        cdef double zero = 0, one = 1, last
        cdef Gaussians model = Gaussians(TRIANGULAR, 1, self.d, trial.location, trial.factor, &zero, &one, 0, False)
        cdef Lines lines = Lines(room.line, 1, self.size, self.padded)
        cdef Index size = self.size, i, item
        simd.gaussian_lines(&model, self.panels + trial.part * self.padded * self.d, &lines, NULL)
        memcpy(room.keys, room.line, size * sizeof(double))
        for i in range(size):
            room.items[i] = <int32_t>i
        settle(room.keys, room.items, size, self.h - 1, self.h, NULL)
        last, item = room.keys[self.h - 1], room.items[self.h - 1]
        for i in range(item + 1):
            room.line[i] = 1 if room.line[i] <= last else 0
        for i in range(item + 1, size):
            room.line[i] = 1 if room.line[i] < last else 0
        memset(room.line + size, 0, (self.padded - size) * sizeof(double))
        memcpy(trial.guide, trial.location, self.d * sizeof(double))
        memcpy(trial.guide + self.d, trial.factor, self.d * self.d * sizeof(double))

    cdef void estimate(self, Trial* trial, Room room) noexcept nogil:
        """Take the mean and covariance of the marked rows, about the first of them."""
        cdef Index d = self.d, width = record_width(d), first = 0, i
        cdef const double* rows = self.rows + trial.part * self.size * width
        while not room.line[first]:
            first += 1
        cdef Moments moments = Moments(PRODUCTS, d, rows + first * width, room.record)
        cdef Lines lines
        memset(room.record, 0, record_size(PRODUCTS, d) * sizeof(double))
        first = 0
        while first < self.size:
            lines = Lines(room.line + first, 1, min(<Index>BLOCK, self.size - first), 0)
            if d <= FEW_COLUMNS:
                simd.add_panels(&moments, self.panels + (trial.part * self.padded + first) * d, &lines)
            else:
                simd.add_weighted_rows(&moments, rows + first * width, &lines, room.spare)
            first += BLOCK
        centre_record(room.record, moments.pivots, PRODUCTS, d, 0, trial.location, trial.covariance)
        for i in range(d * d):
            trial.covariance[i] /= self.h

    cdef void step(self, Index number, Room room) noexcept nogil:
        cdef Trial* trial = self.trials + number
        cdef double before = trial.log_determinant
        cdef Index i
        if trial.steps < 0 and self.from_supports:
            memset(room.line, 0, self.padded * sizeof(double))
            for i in range(self.h):
                room.line[self.supports[number, i]] = 1
        else:
            if trial.steps < 0:
                whitening_factor(trial.covariance, self.d, FLOOR, room.spare, trial.factor)
            self.mark_nearest(trial, room)
        self.estimate(trial, room)
        trial.log_determinant = whitening_factor(trial.covariance, self.d, FLOOR, room.spare, trial.factor).log
        trial.steps += 1
        trial.finished = not -INFINITY < trial.log_determinant < before or trial.steps == self.most_steps

    cdef void advance(self, Index task, int worker) noexcept nogil:
        cdef Index _step
        for _step in range(1 + <Index>(CYCLES_PER_TASK / self.cost)):
            if not self.trials[self.open[task]].finished:
                self.step(self.open[task], self.rooms[worker])

    def run(
        self, const Index[::1] parts, supports, double[:, ::1] locations, double[:, :, ::1] covariances, most_steps
    ):
        """Run a trial in each of `parts`, from `supports` or, if that is None, from the estimates.

        The estimates are replaced by the last ones. Return their log determinants.
        """
        cdef Index count = parts.shape[0], d = self.d, n_open = count, i
        cdef Arena arena = Arena()
        self.latest = arena
        cdef double* state = <double*>arena.take(count * (2 * d + 1) * d, sizeof(double))
        self.trials, self.open = <Trial*>arena.take(count, sizeof(Trial)), <Index*>arena.take(count, sizeof(Index))
        self.most_steps, self.from_supports = most_steps, supports is not None
        if self.from_supports:
            self.supports = supports
        for i in range(count):
            self.trials[i] = Trial(
                parts[i], -1, False, INFINITY, &locations[i, 0], &covariances[i, 0, 0], state, state + d * d
            )
            state += (2 * d + 1) * d
        count_from(0, count, self.open)
        while n_open:
            parallel(advance, <void*>self, n_open, self.threads)
            n_open = 0
            for i in range(count):
                self.open[n_open], n_open = i, n_open + (not self.trials[i].finished)
        return np.array([self.trials[i].log_determinant for i in range(count)])

    def outcome(self, Index number):
        """Return the support of a trial of the last run, and the factor that scikit-learn takes its distances by."""
        cdef Trial trial = self.trials[number]
        cdef Index d = self.d
        cdef Trial guide = Trial(trial.part, 0, True, 0, trial.guide, NULL, trial.guide + d, self.rooms[0].spare)
        cdef const double* factor = trial.factor if trial.steps == 0 else guide.factor
        self.mark_nearest(&guide, self.rooms[0])
        return values_at(self.rooms[0].line, self.size) > 0, values_at(factor, d * d).reshape(d, d)


cdef void advance(void* concentration, Index task, int worker) noexcept nogil:
    (<Concentration>concentration).advance(task, worker)


cdef values_at(const double* values, Index count):
    return np.frombuffer((<const char*>values)[:count * sizeof(double)])
