"""The LAPACK routines whose wrappers in `scipy.linalg` hold the GIL. Each reads a lower triangle, in Fortran order."""

from scipy.linalg.cython_lapack cimport dpotrf, dpotrs, dpstrf

import numpy as np


def factorise_in_place(double[::1, :] matrix):
    """Replace the triangle with its Cholesky factor. Return whether the matrix was positive definite."""
    cdef int n = matrix.shape[0], status
    with nogil:
        dpotrf("L", &n, &matrix[0, 0], &n, &status)
    return status == 0


def pivoted_root(matrix, double floor):
    """Return as few columns R as leave `matrix - R @ R.T` with a diagonal of at most `floor`."""
    factor, order = np.array(matrix.T, np.float64, order="F"), np.empty(len(matrix), np.intc)
    cdef double[::1, :] work_on = factor
    cdef int[::1] pivots = order
    cdef int n = work_on.shape[0], rank = 0, status
    cdef double[::1] floats = np.empty(2 * n)
    with nogil:
        dpstrf("L", &n, &work_on[0, 0], &n, &pivots[0], &rank, &floor, &floats[0], &status)
    return np.tril(factor[:, :rank])[np.argsort(order)]


def solve_with_factor(double[::1, :] factor, right):
    solution = np.array(right, np.float64, order="F")
    cdef double[::1, :] out = solution
    cdef int n = factor.shape[0], count = out.shape[1], status
    with nogil:
        dpotrs("L", &n, &count, &factor[0, 0], &n, &out[0, 0], &n, &status)
    return solution
