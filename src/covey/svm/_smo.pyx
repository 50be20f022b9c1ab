"""Steps of sequential minimal optimisation, each of which moves weight from one variable to another.

The pair is chosen by second-order gain (Fan, Chen and Lin, 2005), as in LIBSVM.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, NAN

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel_step, threads_for
from covey._simd._dispatch cimport FLATTEST, Index, Pick, Variables, simd
from covey.svm._kernel_rows cimport MOST_AT_ONCE, KernelRows

cdef Index PART = 4096  # variables in one task of a scan
cdef double CYCLES_BETWEEN_SIGNALS = 1e8

PADDING = 16  # of the gradient and the diagonal, which are read in whole vectors


@cython.final
cdef class Stepper(Arena):
    """Works in place on the active variables: the first ones of the arrays."""

    cdef KernelRows rows
    cdef double[::1] alpha, gradient
    cdef const double[::1] upper, diagonal
    cdef double tolerance
    cdef float* states
    cdef Variables variables
    cdef Pick* picks  # for each part
    cdef Pick riser  # the variable that gains weight next
    cdef const float* row_up
    cdef const float* row_down
    cdef double step_up, step_down

    def __init__(self, KernelRows rows, alpha, upper, gradient, diagonal, double tolerance):
        self.rows, self.alpha, self.upper, self.gradient, self.diagonal = rows, alpha, upper, gradient, diagonal
        self.tolerance = tolerance
        self.states = <float*>self.take(len(gradient), sizeof(float))
        self.picks = <Pick*>self.take(ceil_div(len(gradient), PART), sizeof(Pick))
        self.variables = Variables(&self.gradient[0], &self.diagonal[0], self.states)

    def run(self, Index most):
        """Take up to `most` steps, and return how many. Fewer means that the active variables are optimal."""
        cdef Index n = self.rows.n_active, done = 0, last, i
        cdef bint moved = True
        for i in range(n):
            self.note_state(i)
        for i in range(n, n + PADDING):
            self.states[i] = NAN
        self.row_up = NULL
        self.riser = self.scan(descend_part)
        while moved and done < most:
            last = min(most, done + 1 + <Index>(CYCLES_BETWEEN_SIGNALS / (4 * n * self.rows.cost)))
            with nogil:
                while moved and done < last:
                    moved = self.step()
                    done += moved
            PyErr_CheckSignals()
        return done

    cdef inline void note_state(self, Index i) noexcept nogil:
        self.states[i] = 1 if self.alpha[i] >= self.upper[i] else -1 if self.alpha[i] <= 0 else 0

    cdef Pick scan(self, void (*task)(void*, Index, int) noexcept nogil) noexcept nogil:
        cdef Index parts = ceil_div(self.rows.n_active, PART), part
        parallel_step(task, <void*>self, parts, threads_for(8 * self.rows.n_active))
        cdef Pick best = Pick(INFINITY, -1, -INFINITY), pick
        for part in range(parts):
            pick = self.picks[part]
            best.steepest = max(best.steepest, pick.steepest)
            if pick.place >= 0 and pick.value <= best.value:
                best.value, best.place = pick.value, pick.place
        return best

    cdef bint step(self) noexcept nogil:
        cdef Index up = self.riser.place
        if up < 0:
            return False
        self.row_up = self.row(up, 1)
        cdef Pick partner = self.scan(choose_in_part)
        if partner.place < 0 or partner.steepest - self.riser.value < self.tolerance:
            return False
        self.row_down = self.row(partner.place, -1)
        self.trade(up, partner.place)
        self.riser = self.scan(descend_part)
        return self.step_up != 0 or self.step_down != 0

    cdef void trade(self, Index up, Index down) noexcept nogil:
        """Minimise over the pair within its bounds. One that reaches a bound lands on it exactly."""
        cdef double curvature = (self.diagonal[up] + self.diagonal[down]) - 2.0 * self.row_up[down]
        cdef double step = (self.gradient[down] - self.gradient[up]) / (curvature if curvature > 0 else FLATTEST)
        cdef double total = self.alpha[up] + self.alpha[down]
        cdef double high = self.alpha[up] + step, low = self.alpha[down] - step
        if total > self.upper[up] and high > self.upper[up]:
            high, low = self.upper[up], total - self.upper[up]
        elif total <= self.upper[up] and low < 0:
            high, low = total, 0
        self.step_up, self.step_down = high - self.alpha[up], low - self.alpha[down]
        self.set_weight(up, high)
        self.set_weight(down, low)

    cdef void set_weight(self, Index variable, double value) noexcept nogil:
        self.alpha[variable] = value
        self.note_state(variable)
        if self.states[variable]:
            self.rows.release(variable)

    cdef const float* row(self, Index variable, float direction) noexcept nogil:
        """A variable's kernel row. If it must be computed, so are those likeliest to move the same way next."""
        cdef const float* row = self.rows.find(variable)
        if row:
            return row
        cdef Index[MOST_AT_ONCE] batch
        cdef double[MOST_AT_ONCE] slopes
        cdef Index size = self.rows.batch_size(), count = 1, n = self.rows.n_active if size > 1 else 0, i, place
        cdef const double* gradient = self.variables.gradient
        cdef double slope, worst = -self.riser.value if direction < 0 else INFINITY
        batch[0], slopes[0] = variable, -INFINITY
        for i in range(n):
            slope = direction * gradient[i]
            if not (slope < worst) & (self.states[i] != direction) or self.rows.slots[i] >= 0 or i == variable:
                continue
            count = min(count + 1, size)
            place = count - 1
            while slope < slopes[place - 1]:
                batch[place], slopes[place], place = batch[place - 1], slopes[place - 1], place - 1
            batch[place], slopes[place] = i, slope
            worst = slopes[count - 1] if count == size else worst
        return self.rows.compute(batch, count)

    cdef void descend(self, Index part) noexcept nogil:
        cdef Index first = part * PART, last = min(first + PART, self.rows.n_active)
        self.picks[part] = simd.descend(
            &self.variables, first, last, self.row_up, self.step_up, self.row_down, self.step_down
        )

    cdef void choose(self, Index part) noexcept nogil:
        cdef Index first = part * PART, last = min(first + PART, self.rows.n_active)
        self.picks[part] = simd.choose_partner(
            &self.variables, first, last, self.row_up, self.riser.value, self.diagonal[self.riser.place]
        )


cdef void descend_part(void* stepper, Index task, int worker) noexcept nogil:
    (<Stepper>stepper).descend(task)


cdef void choose_in_part(void* stepper, Index task, int worker) noexcept nogil:
    (<Stepper>stepper).choose(task)
