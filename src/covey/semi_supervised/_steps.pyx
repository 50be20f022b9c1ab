"""One step of passing labels over a graph, in one sweep of the rows."""

from libc.math cimport fabs
from libc.stdint cimport int64_t

from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._core._rows cimport Rows
from covey._simd._dispatch cimport Index, RowView

import numpy as np

cdef enum:
    ROWS_PER_TASK = 128


cdef struct Step:
    const RowView* graph
    const Index* classes
    const double* old
    double* new
    double* changes  # for each task
    Index n, k
    double alpha


cdef inline void gather(
    const Step* step, Index row, Index first, Index second, Index third, Index fourth
) noexcept nogil:
    """Sum the neighbours' shares in four classes, which stay in registers."""
    cdef const double* weights = <const double*>step.graph.data
    cdef const double* theirs
    cdef double* out = step.new + row * step.k + first
    cdef double a = 0, b = 0, c = 0, d = 0
    cdef int64_t edge
    for edge in range(step.graph.indptr[row], step.graph.indptr[row + 1]):
        theirs = step.old + step.graph.indices[edge] * step.k + first
        a += weights[edge] * theirs[0]
        b += weights[edge] * theirs[second]
        c += weights[edge] * theirs[third]
        d += weights[edge] * theirs[fourth]
    out[0], out[second], out[third], out[fourth] = a, b, c, d


cdef inline void gather_all(const Step* step, Index row) noexcept nogil:
    """The places are constants, so that the compiler can use vectors."""
    cdef Index block
    if step.k == 2:
        gather(step, row, 0, 1, 0, 1)
    elif step.k < 4:
        gather(step, row, 0, step.k // 2, step.k - 1, 0)
    else:
        for block in range(ceil_div(step.k, 4)):
            gather(step, row, min(4 * block, step.k - 4), 1, 2, 3)


cdef inline void settle(double* shares, Index k, Index label, double alpha) noexcept nogil:
    cdef double even = 0, odd = shares[k - 1] if k % 2 else 0, factor = alpha
    cdef Index j
    if not alpha and label < 0:
        for j in range(k // 2):
            even += shares[2 * j]
            odd += shares[2 * j + 1]
        if fabs(even + odd) < 1e-300:  # its inverse might overflow
            for j in range(k if even + odd else 0):
                shares[j] /= even + odd
            return
        factor = 1 / (even + odd)
    for j in range(k):
        shares[j] *= factor
    if label >= 0:
        shares[label] += 1 - alpha


cdef inline double distance(const double* old, const double* new, Index count) noexcept nogil:
    cdef double[8] sums = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef Index i, j
    for i in range(count // 8):
        for j in range(8):
            sums[j] += fabs(new[8 * i + j] - old[8 * i + j])
    for i in range(count - count % 8, count):
        sums[0] += fabs(new[i] - old[i])
    return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7]


cdef void step_task(void* pointer, Index task, int worker) noexcept nogil:
    cdef Step step = (<Step*>pointer)[0]
    cdef Index k = step.k, first = task * ROWS_PER_TASK, last = min(first + ROWS_PER_TASK, step.n), i
    for i in range(first, last if step.graph else first):
        gather_all(&step, i)
    for i in range(first, last):
        settle(step.new + i * k, k, step.classes[i], step.alpha)
    step.changes[task] = distance(step.old + first * k, step.new + first * k, (last - first) * k)


def take_step(Rows graph, const double[:, ::1] old, double[:, ::1] new, const Index[::1] classes, double alpha):
    """Write the next shares, and return how far they moved in all. A class of -1 is an unlabelled row.

    `graph` is sparse and in float64; without it, `new` already holds its product with `old`. With `alpha`, a row
    keeps so much of that. With none, labelled rows stay as they are, and the others' shares sum to one.
    """
    cdef Index n = old.shape[0], k = old.shape[1], tasks = ceil_div(n, ROWS_PER_TASK), task
    cdef double[::1] changes = np.empty(tasks)
    cdef Step step = Step(NULL, &classes[0], &old[0, 0], &new[0, 0], &changes[0], n, k, alpha)
    cdef double total = 0
    if graph is not None:
        step.graph = &graph.view
    parallel(step_task, &step, tasks, threads_for(n * (k + 2) * (4 + (graph.width if step.graph else 0))))
    for task in range(tasks):
        total += changes[task]
    return total
