"""The gradient of t-SNE's divergence, and the steps down it."""

cimport cython
from libc.math cimport M_LN2, fabs, log, sqrt
from libc.stdint cimport int32_t, int64_t

from covey._core._pool cimport ceil_div, parallel, round_up, threads_for
from covey._simd._dispatch cimport Index, Motion, Visit, simd
from covey.manifold._cells cimport CellTree

import numpy as np

cdef Index PLACES_PER_TASK = 128
cdef float LEAST_SPAN = 2.0 ** -20


cdef padded(places):
    return np.concatenate([places.ravel(), np.zeros(16)], dtype=np.float32)


cdef Edges edges_of(Arena owner, graph, const float* places) except *:
    """Copy a CSR matrix, with the padding that the loops need."""
    cdef int64_t[::1] starts = graph.indptr.astype(np.int64)
    cdef int32_t[::1] targets = np.concatenate([graph.indices, np.zeros(16, np.int32)], dtype=np.int32)
    cdef float[::1] shares = np.concatenate([graph.data, np.zeros(16, np.float32)], dtype=np.float32)
    owner.blocks.append((starts.base, targets.base, shares.base))
    return Edges(&starts[0], &targets[0], &shares[0], places)


cdef class Descent(Arena):
    """Moves `places` under shares that sum to one, whose `entropy` is given. Subclasses supply the forces."""

    cdef readonly object places
    cdef readonly double weight  # the sum over all pairs, as last found
    cdef Index n, d, n_tasks
    cdef int threads
    cdef double entropy
    cdef bint with_logs
    cdef float* values
    cdef float* pulls  # a force and a sum of weights for each place
    cdef float* pushes
    cdef float* slopes
    cdef float* speeds
    cdef float* gains
    cdef double* logs  # for each task

    def __init__(self, start, double entropy):
        self.n, self.d = start.shape
        cdef float[::1] values = padded(start)
        self.places, self.values, self.entropy = values.base[:start.size].reshape(start.shape), &values[0], entropy
        self.pulls, self.pushes = <float*>self.take(self.n, 4 * self.d + 4), <float*>self.take(self.n, 4 * self.d + 4)
        self.slopes, self.speeds = <float*>self.zeros(len(values), 4), <float*>self.zeros(len(values), 4)
        self.gains, self.logs = <float*>self.zeros(len(values), 4), <double*>self.take(self.n, sizeof(double))
        self.come_to_rest()

    def come_to_rest(self):
        cdef Index i
        for i in range(self.n * self.d):
            self.speeds[i], self.gains[i] = 0, 1

    cdef double find_forces(self) except -1:
        """Fill the pulls and pushes, and return any weight that those leave out."""
        raise NotImplementedError

    cdef double find_slopes(self, double exaggeration, bint with_logs) except? -1:
        """Fill the slopes, and return the divergence if it is wanted."""
        cdef Index d = self.d, i, c
        cdef double logs = 0, weight, factor = 2 + 2.0 / max(d - 1, 1)
        self.with_logs = with_logs
        weight = self.find_forces()
        for i in range(self.n):
            weight += self.pushes[i * (d + 1) + d]
        self.weight = weight = max(weight, 2.0 ** -52)
        cdef float pull = factor * exaggeration, push = factor / weight
        for c in range(d):
            for i in range(self.n):
                self.slopes[i * d + c] = pull * self.pulls[i * (d + 1) + c] - push * self.pushes[i * (d + 1) + c]
        for i in range(self.n_tasks if with_logs else 0):
            logs += self.logs[i]
        return exaggeration * (log(exaggeration * weight) - self.entropy - M_LN2 * logs)

    def gradient(self):
        """Return the divergence and its gradient."""
        divergence = self.find_slopes(1, True)
        return divergence, np.array([self.slopes[i] for i in range(self.n * self.d)]).reshape(self.n, self.d)

    def run(self, Index steps, double exaggeration, float momentum, float rate):
        """Take some steps. Return the divergence before the last, and the length of that one's gradient."""
        cdef Motion motion = Motion(self.values, self.speeds, self.gains, self.slopes)
        cdef double divergence = 0, squares = 0
        cdef Index i
        for i in range(steps):
            divergence = self.find_slopes(exaggeration, i == steps - 1)
            simd.advance(&motion, self.n * self.d, momentum, rate)
            self.keep_in_range()
        for i in range(self.n * self.d):
            squares += <double>self.slopes[i] * self.slopes[i]
        return divergence, sqrt(squares)

    cdef int keep_in_range(self) except -1:
        """A map without clusters shrinks under exaggeration. Only its shape counts then, so it is magnified."""
        cdef Index i, c
        cdef float span = 0
        if not simd.largest(<const char*>self.values, self.n * self.d, True) < 1e18:
            raise ValueError("The map has flown apart. Use a smaller learning_rate, or a smaller init.")
        for i in range(self.n):
            for c in range(self.d):
                span = max(span, fabs(self.values[i * self.d + c] - self.values[c]))
            if span > LEAST_SPAN:
                return 0
        self.places -= self.places[0].copy()
        self.places *= 16
        for i in range(self.n * self.d):
            self.speeds[i] *= 16
        return 0


@cython.final
cdef class TreeDescent(Descent):
    """The shares are a sparse graph's, and far places push together."""

    cdef CellTree tree
    cdef Edges edges
    cdef Visit* rooms

    def __init__(self, start, double entropy, graph, double angle):
        Descent.__init__(self, start, entropy)
        self.tree, self.edges = CellTree(self.n, self.d, angle), edges_of(self, graph, self.values)
        self.n_tasks, self.threads = ceil_div(self.n, PLACES_PER_TASK), threads_for(self.n * 150 + graph.nnz)
        self.rooms = <Visit*>self.take(self.threads * 2 * self.n, sizeof(Visit))

    cdef double find_forces(self) except -1:
        parallel(pull_task, <void*>self, 1 + self.n_tasks, self.threads)
        parallel(push_task, <void*>self, self.n_tasks, self.threads)
        return self.tree.equal_pairs

    cdef void pull(self, Index task) noexcept nogil:
        cdef Index first = task * PLACES_PER_TASK, last = min(first + PLACES_PER_TASK, self.n)
        self.logs[task] = simd.attract(&self.edges, self.values, self.d, first, last, self.with_logs, self.pulls)

    cdef void push(self, Index task, int worker) noexcept nogil:
        cdef Index first = task * PLACES_PER_TASK, count = min(PLACES_PER_TASK, self.n - first)
        cdef Visit* room = self.rooms + worker * 2 * self.n
        simd.repel(self.tree.broods, self.values, self.d, self.tree.order + first, count, room, self.n, self.pushes)


cdef void pull_task(void* descent, Index task, int worker) noexcept nogil:
    if task:
        (<TreeDescent>descent).pull(task - 1)
    else:  # one thread builds the tree while the others do what needs none
        (<TreeDescent>descent).tree.build((<TreeDescent>descent).values)


cdef void push_task(void* descent, Index task, int worker) noexcept nogil:
    (<TreeDescent>descent).push(task, worker)


@cython.final
cdef class ExactDescent(Descent):
    """Every pair acts, in any number of dimensions. The rows of `shares` are padded to a multiple of 16."""

    cdef const float[:, ::1] shares
    cdef float* columns
    cdef float* rooms
    cdef Index stride

    def __init__(self, start, double entropy, shares):
        Descent.__init__(self, start, entropy)
        self.shares, self.stride, self.n_tasks = shares, round_up(self.n, 16), ceil_div(self.n, 16)
        self.threads = threads_for(self.n * self.n * (0.5 + self.d / 4.0))
        self.columns = <float*>self.zeros(self.d * self.stride, sizeof(float))
        self.rooms = <float*>self.take(self.threads * 2 * self.stride, sizeof(float))

    cdef double find_forces(self) except -1:
        cdef Index i, c
        for c in range(self.d):
            for i in range(self.n):
                self.columns[c * self.stride + i] = self.values[i * self.d + c]
        parallel(pairs_task, <void*>self, self.n_tasks, self.threads)
        return 0

    cdef void meet(self, Index task, int worker) noexcept nogil:
        cdef Index d = self.d, i
        cdef double logs = 0
        for i in range(16 * task, min(16 * task + 16, self.n)):
            logs += simd.all_forces(
                self.columns, self.stride, self.n, d, i, &self.shares[i, 0], self.with_logs,
                self.rooms + worker * 2 * self.stride, self.pulls + i * (d + 1), self.pushes + i * (d + 1),
            )
        self.logs[task] = logs


cdef void pairs_task(void* descent, Index task, int worker) noexcept nogil:
    (<ExactDescent>descent).meet(task, worker)
