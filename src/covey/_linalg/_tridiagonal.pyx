"""LAPACK's dense eigen-solver, stage by stage. The last stage takes a third of the time, and can be cut or shared."""

cimport cython
from libc.string cimport memcpy
from scipy.linalg.cython_lapack cimport dormtr, dstedc, dsytrd

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._simd._dispatch cimport Index

import numpy as np

cdef enum:
    PER_TASK = 128  # vectors
    BLOCK = 64  # the widest that LAPACK makes its blocks of reflectors


@cython.final
cdef class Tridiagonal(Arena):
    """A symmetric matrix, given by its lower triangle, with all its eigenvalues, greatest first."""

    cdef readonly object values
    cdef object unfinished  # the eigenvectors of the tridiagonal form
    cdef double[::1, :] reflectors
    cdef double* factors
    cdef double[:, ::1] out, rooms
    cdef Index per_task

    def __init__(self, matrix):
        cdef int n = len(matrix), status
        cdef int n_floats = n * (n + BLOCK) + 1, n_ints = 5 * n + 3
        values, unfinished = np.empty(n), np.empty((n, n))
        self.reflectors, self.factors = np.array(matrix, np.float64, order="F"), <double*>self.take(n, sizeof(double))
        cdef double[::1] diagonal = values, beside = np.empty(n), floats = np.empty(n_floats)
        cdef double[:, ::1] vectors = unfinished
        cdef int[::1] ints = np.empty(n_ints, np.intc)
        with nogil:
            dsytrd(
                "L", &n, &self.reflectors[0, 0], &n, &diagonal[0], &beside[0], self.factors, &floats[0], &n_floats,
                &status,
            )
            dstedc(
                "I", &n, &diagonal[0], &beside[0], &vectors[0, 0], &n, &floats[0], &n_floats, &ints[0], &n_ints, &status
            )
        if status:
            raise np.linalg.LinAlgError("The eigenvalues did not converge.")
        self.values, self.unfinished = values[::-1], unfinished[::-1]

    cdef void finish(self, Index first, int worker) noexcept nogil:
        cdef int n = self.out.shape[1], count = min(self.per_task, self.out.shape[0] - first), status
        cdef int n_floats = self.rooms.shape[1] - n * n
        cdef double* copy = &self.rooms[worker, 0]  # LAPACK may write in the reflectors as it goes
        memcpy(copy, &self.reflectors[0, 0], n * sizeof(double) * n)
        dormtr(
            "L", "L", "N", &n, &count, copy, &n, self.factors, &self.out[first, 0], &n, copy + n * n, &n_floats, &status
        )

    def vectors(self, Index k, bint on_pool):
        """Return the first `k` eigenvectors, as rows. Use the pool only while BLAS keeps to one thread."""
        cdef Index n = len(self.values), tasks = ceil_div(k, PER_TASK) if on_pool else min(k, 1)
        cdef int threads = min(threads_for(k * n * n / 8.0), max(tasks, 1))
        self.out, self.per_task = self.unfinished[:k].copy(), ceil_div(k, max(tasks, 1))
        self.rooms = np.empty((threads, n * n + (self.per_task + BLOCK + 1) * BLOCK))
        parallel(finish_task, <void*>self, tasks, threads)
        return self.out.base


cdef void finish_task(void* job, Index task, int worker) noexcept nogil:
    (<Tridiagonal>job).finish(task * (<Tridiagonal>job).per_task, worker)
