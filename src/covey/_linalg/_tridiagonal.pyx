"""The eigenpairs of a symmetric tridiagonal matrix, whose eigenvectors are rows.

All of them are found by divide and conquer (Cuppen, 1981; Gu and Eisenstat, 1995). LAPACK solves the small pieces
and finds each root, and the pool shares out that work. BLAS must keep to one thread.
"""

cimport cython
from libc.math cimport copysign, fabs, hypot, isfinite, sqrt
from libc.string cimport memcpy
from scipy.linalg.cython_blas cimport dgemm, drot
from scipy.linalg.cython_lapack cimport dlaed4, dstedc, dstevx

from covey._core._arena cimport Arena
from covey._core._builtins cimport store_shared
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._simd._dispatch cimport Index, simd

import numpy as np

cdef enum:
    PIECE = 128  # the most rows that LAPACK is given
    PIECE_FLOATS = PIECE * (PIECE + 4) + 1
    PIECE_INTS = 5 * PIECE + 3
    PER_TASK = 192  # vectors

cdef double NEGLIGIBLE = 2.0 ** -51  # in a matrix whose largest entry is 1


@cython.final
cdef class Pieces(Arena):
    """The matrix, cut into a power of two of pieces. Each cut leaves out a matrix of rank one."""

    cdef double[::1] values, beside
    cdef double[:, ::1] vectors
    cdef Index n, count
    cdef double* rooms
    cdef bint failed

    def __init__(self, values, beside):
        self.values, self.beside, self.n, self.count = values, beside, len(values), 1
        self.vectors = np.zeros((self.n, self.n))
        while self.count * PIECE < self.n:
            self.count *= 2

    cdef inline Index start(self, Index piece) noexcept nogil:
        return self.n * piece // self.count

    cdef int solve(self) except -1:
        cdef Index width = 1, piece, cut
        cdef int threads = min(threads_for(self.n * 1e4), self.count)
        for piece in range(1, self.count):
            cut = self.start(piece)
            self.values[cut - 1] -= fabs(self.beside[cut - 1])
            self.values[cut] -= fabs(self.beside[cut - 1])
        self.rooms = <double*>self.take(threads * (PIECE_FLOATS + PIECE_INTS), sizeof(double))
        parallel(piece_task, <void*>self, self.count, threads)
        while width < self.count and not self.failed:
            for piece in range(width, self.count, 2 * width):
                Merge(self, self.start(piece - width), self.start(piece), self.start(piece + width)).run()
            width *= 2
        return 0

    cdef void solve_piece(self, Index piece, int worker) noexcept nogil:
        cdef Index first = self.start(piece)
        cdef int size = self.start(piece + 1) - first, n = self.n, n_floats = PIECE_FLOATS, n_ints = PIECE_INTS, status
        cdef double* room = self.rooms + worker * (PIECE_FLOATS + PIECE_INTS)
        dstedc(
            "I", &size, &self.values[first], &self.beside[first], &self.vectors[first, first], &n, room, &n_floats,
            <int*>(room + PIECE_FLOATS), &n_ints, &status,
        )
        if status:
            store_shared[bint](&self.failed, True)


cdef void piece_task(void* job, Index task, int worker) noexcept nogil:
    (<Pieces>job).solve_piece(task, worker)


# One half of the columns, and the old vectors that are not zero there.
cdef struct Half:
    Index first
    int width, count
    Index* members  # by their places among the poles
    double* parts


@cython.final
cdef class Merge(Arena):
    """Joins two solved pieces. In terms of their eigenvectors, the whole is diag(poles) + strength * pulls' pulls."""

    cdef Pieces pieces
    cdef Index first, size, per_task
    cdef int k  # how many pairs change
    cdef double strength
    cdef Index* rows  # of those pairs, by rising eigenvalue
    cdef unsigned char* sides  # a bit for each half in which the vector is not zero
    cdef double* poles
    cdef double* pulls
    cdef double* rooms
    cdef Half[2] halves

    def __init__(self, Pieces pieces, Index first, Index cut, Index last):
        self.pieces, self.first, self.size = pieces, first, last - first
        self.halves[0].first, self.halves[0].width = first, cut - first
        self.halves[1].first, self.halves[1].width = cut, last - cut
        self.rows, self.sides = <Index*>self.take(self.size, sizeof(Index)), <unsigned char*>self.take(self.size, 1)
        self.poles = <double*>self.take(2 * self.size, sizeof(double))
        self.pulls, self.strength = self.poles + self.size, 2 * fabs(pieces.beside[cut - 1])
        cdef const Index[::1] order = first + np.argsort(pieces.values.base[first:last], kind="stable")
        cdef double left = sqrt(0.5), right = copysign(left, pieces.beside[cut - 1])
        cdef Index row
        for row in order:
            if row < cut:
                self.admit(row, left * pieces.vectors[row, cut - 1], 1)
            else:
                self.admit(row, right * pieces.vectors[row, cut], 2)

    cdef inline double* vector(self, Index pole) noexcept nogil:
        return &self.pieces.vectors[self.rows[pole], self.first]

    cdef void admit(self, Index row, double pull, unsigned char sides) noexcept:
        """Make a pair a pole, unless it hardly changes. Of two close poles, a rotation gives one all the pull."""
        cdef double pole = self.pieces.values[row], length, cosine, sine, gap
        cdef int size = self.size, one = 1, last = self.k - 1
        if self.strength * fabs(pull) <= NEGLIGIBLE:
            return
        if self.k:
            length, gap = hypot(pull, self.pulls[last]), pole - self.poles[last]
            cosine, sine = pull / length, self.pulls[last] / length
            if fabs(gap * cosine * sine) <= NEGLIGIBLE:
                drot(&size, &self.pieces.vectors[row, self.first], &one, self.vector(last), &one, &cosine, &sine)
                self.pieces.values[self.rows[last]] = self.poles[last] + gap * sine * sine
                pole, pull, sides, self.k = pole - gap * sine * sine, length, sides | self.sides[last], last
        self.rows[self.k], self.poles[self.k], self.pulls[self.k], self.sides[self.k] = row, pole, pull, sides
        self.k += 1

    cdef int run(self) except -1:
        if not self.k:
            return 0
        cdef Index tasks = 2 * ceil_div(self.k, 2 * min(<Index>PER_TASK, 1 + <Index>(5e9 / self.k / self.size))), i, h
        cdef int threads = min(threads_for(self.k * (self.size + 20.0 * self.k)), tasks)
        cdef double length = sqrt(simd.dot(self.pulls, self.pulls, self.k))  # LAPACK takes it to be 1
        for i in range(self.k):
            self.pulls[i] /= length
        self.strength *= length * length
        for h in range(2):
            self.list_members(&self.halves[h], 1 << h)
        self.per_task = ceil_div(self.k, tasks)
        self.rooms = <double*>self.take(threads * self.per_task * (2 * self.k + self.size), sizeof(double))
        tasks = ceil_div(self.k, self.per_task)
        parallel(save_task, <void*>self, 2, threads)
        parallel(roots_task, <void*>self, tasks, threads)
        if self.k > 2:  # for fewer, LAPACK gives the weights outright
            parallel(pulls_task, <void*>self, tasks, threads)
        return parallel(vectors_task, <void*>self, tasks, threads)

    cdef int list_members(self, Half* half, unsigned char side) except -1:
        cdef Index i
        half.members = <Index*>self.take(self.k, sizeof(Index))
        for i in range(self.k):
            half.members[half.count] = i
            half.count += self.sides[i] & side != 0
        half.parts = <double*>self.take(<Index>half.count * half.width, sizeof(double))
        return 0

    cdef void save(self, const Half* half) noexcept nogil:
        cdef Index offset = half.first - self.first, i
        for i in range(half.count):
            memcpy(half.parts + i * half.width, self.vector(half.members[i]) + offset, half.width * sizeof(double))

    cdef void find_roots(self, Index first, Index last) noexcept nogil:
        """Each vector's place gets the gaps from its root to the poles."""
        cdef int number, status
        for number in range(first + 1, last + 1):
            dlaed4(
                &self.k, &number, self.poles, self.pulls, self.vector(number - 1), &self.strength,
                &self.pieces.values[self.rows[number - 1]], &status,
            )
            if status:
                store_shared[bint](&self.pieces.failed, True)

    cdef void refit_pulls(self, Index first, Index last) noexcept nogil:
        """Find the pulls for which the rounded roots are exact. That keeps the vectors orthogonal."""
        cdef double[PER_TASK] squares
        cdef const double* gaps
        cdef const double* poles = self.poles + first
        cdef double pole
        cdef Index count = last - first, root, i
        for i in range(count):
            squares[i] = self.vector(first + i)[first + i]
        for root in range(self.k):
            gaps, pole = self.vector(root) + first, self.poles[root]
            for i in range(min(root - first, count)):
                squares[i] *= gaps[i] / (poles[i] - pole)
            for i in range(max(root + 1 - first, 0), count):
                squares[i] *= gaps[i] / (poles[i] - pole)
        for i in range(count):
            self.pulls[first + i] = copysign(sqrt(fabs(squares[i])), self.pulls[first + i])

    cdef void find_weights(self, Index root, double* weights) noexcept nogil:
        cdef const double* gaps = self.vector(root)
        cdef const double* pulls = self.pulls
        cdef Index k = self.k, i
        for i in range(k):
            weights[i] = pulls[i] / gaps[i] if k > 2 else gaps[i]
        cdef double scale = 1 / sqrt(simd.dot(weights, weights, k))
        for i in range(k):
            weights[i] *= scale

    cdef void find_vectors(self, Index first, Index last, int worker) noexcept nogil:
        cdef double* weights = self.rooms + worker * self.per_task * (2 * self.k + self.size)
        cdef double* chosen = weights + self.per_task * self.k
        cdef double* sums = chosen + self.per_task * self.k
        cdef double one = 1, zero = 0
        cdef int count = last - first, size = self.size
        cdef Index h, i, j
        cdef Half half
        for i in range(count):
            self.find_weights(first + i, weights + i * self.k)
        for h in range(2):
            half = self.halves[h]
            for i in range(count):
                for j in range(half.count):
                    chosen[i * self.k + j] = weights[i * self.k + half.members[j]]
            dgemm(
                "N", "N", &half.width, &count, &half.count, &one, half.parts, &half.width, chosen, &self.k, &zero,
                sums + half.first - self.first, &size,
            )
        for i in range(count):
            memcpy(self.vector(first + i), sums + i * size, size * sizeof(double))

    cdef inline Index end_of(self, Index task) noexcept nogil:
        return min((task + 1) * self.per_task, self.k)


cdef void save_task(void* job, Index task, int worker) noexcept nogil:
    (<Merge>job).save(&(<Merge>job).halves[task])


cdef void roots_task(void* job, Index task, int worker) noexcept nogil:
    (<Merge>job).find_roots((<Merge>job).end_of(task - 1), (<Merge>job).end_of(task))


cdef void pulls_task(void* job, Index task, int worker) noexcept nogil:
    (<Merge>job).refit_pulls((<Merge>job).end_of(task - 1), (<Merge>job).end_of(task))


cdef void vectors_task(void* job, Index task, int worker) noexcept nogil:
    (<Merge>job).find_vectors((<Merge>job).end_of(task - 1), (<Merge>job).end_of(task), worker)


cdef double unit_of(const double[::1] diagonal, const double[::1] beside) except -1:
    cdef double unit = simd.largest(<const char*>&diagonal[0], len(diagonal), False)
    cdef double other = simd.largest(<const char*>&beside[0], len(beside), False)
    if not (isfinite(unit) and isfinite(other)):
        raise np.linalg.LinAlgError("The matrix holds NaN or infinity.")
    return max(unit, other) or 1


def all_eigenpairs(diagonal, beside):
    """Return the eigenvalues and eigenvectors, in no order. `beside` is as long as `diagonal`."""
    cdef double unit = unit_of(diagonal, beside)
    cdef Pieces pieces = Pieces(diagonal / unit, beside / unit)
    pieces.solve()
    if pieces.failed:
        raise np.linalg.LinAlgError("The eigenvalues did not converge.")
    return pieces.values.base * unit, pieces.vectors.base


def greatest_eigenpairs(diagonal, beside, int k):
    """Return at most `k` eigenpairs, least first, by bisection and inverse iteration."""
    cdef double unit = unit_of(diagonal, beside), unused = 0
    cdef int n = len(diagonal), first = n - k + 1, found = 0, status
    values, vectors = np.empty(n), np.empty((k, n))
    cdef double[::1] on = diagonal / unit, off = beside / unit, value_out = values, floats = np.empty(5 * n)
    cdef double[:, ::1] vector_out = vectors
    cdef int[::1] ints = np.empty(6 * n, np.intc)
    with nogil:
        dstevx(
            "V", "I", &n, &on[0], &off[0], &unused, &unused, &first, &n, &unused, &found, &value_out[0],
            &vector_out[0, 0], &n, &floats[0], &ints[0], &ints[5 * n], &status,
        )
    found = 0 if status else found
    return values[:found] * unit, vectors[:found]
