"""Means and variances of columns."""

from libc.stdint cimport int32_t

from covey._core._pool cimport ceil_div, parallel, round_up, threads_for
from covey._core._rows cimport Rows, count_from, read_row, stored_value
from covey._simd._dispatch cimport Index, RowView, simd, sum_size

import numpy as np


cdef struct Job:
    const RowView* view
    const double* origin
    double* parts  # for each block: its sums, then its squares
    Index block, width
    Index step  # between the parts of two blocks; zero to add all to the first


cdef void add_block(void* pointer, Index task, int worker) noexcept nogil:
    cdef Job* job = <Job*>pointer
    cdef Index first = task * job.block
    cdef double* sums = job.parts + task * job.step
    simd.moments(job.view, first, min(job.block, job.view.n - first), job.origin, sums, sums + job.width)


cdef dense_moments(Rows rows, const double[::1] origin):
    cdef Index block = max(1024, min(ceil_div(rows.n, 64), 1 << 20)), width = round_up(rows.d, 8)
    parts = np.zeros((ceil_div(rows.n, block), 2, width))
    cdef double[:, :, ::1] out = parts
    cdef Job job = Job(&rows.view, &origin[0], &out[0, 0, 0], block, width, 2 * width)
    parallel(add_block, &job, out.shape[0], threads_for(rows.n * rows.d))
    return (parts[0] if out.shape[0] == 1 else parts.sum(axis=0))[:, :rows.d]


cdef sparse_moments(Rows rows, const double[::1] origin):
    totals = np.zeros((3, rows.d))
    cdef double[:, ::1] out = totals
    cdef Index i, p, j
    cdef double value
    with nogil:
        for i in range(rows.n):
            for p in range(rows.view.indptr[i], rows.view.indptr[i + 1]):
                j = rows.view.indices[p]
                value = stored_value(&rows.view, i, p) - origin[j]
                out[0, j] += value
                out[1, j] += value * value
                out[2, j] += 1
        for j in range(rows.d):  # the zeros that are not stored
            out[0, j] -= (rows.n - out[2, j]) * origin[j]
            out[1, j] += (rows.n - out[2, j]) * origin[j] * origin[j]
    return totals


def column_means(Rows rows):
    """Return the mean of each dense column, as NumPy would round it for a C-ordered float64 copy."""
    if rows.d == 1 and rows.factors is None:  # one column it adds in pairs, and several row by row
        return np.ascontiguousarray(rows.matrix, np.float64).mean(axis=0)
    totals = np.zeros((2, round_up(rows.d, 8)))
    cdef double[:, ::1] out = totals
    cdef Job job = Job(&rows.view, NULL, &out[0, 0], 1 + (1 << 20) // rows.d, out.shape[1], 0)
    parallel(add_block, &job, ceil_div(rows.n, job.block), 1)
    return totals[0, :rows.d] / rows.n


cdef struct Grouping:
    const RowView* view
    const int32_t* groups
    const double* weights
    double* sums


cdef void add_to_groups(void* pointer, Index task, int worker) noexcept nogil:
    cdef Grouping* job = <Grouping*>pointer
    cdef Index[256] ids
    cdef Index first = 256 * task, count = min(256, job.view.n - first)
    count_from(first, count, ids)
    simd.accumulate(job.view, ids, job.groups + first, job.weights + first, count, job.sums)


def group_means(Rows rows, const int32_t[::1] groups, Index k, weights=None):
    """Return the weighted mean of each of `k` groups of rows, and its weight. A mean of no weight is zero."""
    means, totals = np.zeros((k, rows.d)), np.empty(k)
    cdef double[:, ::1] sums = np.zeros((k, sum_size(rows.d))), out = means
    cdef const double[::1] row_weights = np.ones(rows.n) if weights is None else weights
    cdef Grouping job = Grouping(&rows.view, &groups[0], &row_weights[0], &sums[0, 0])
    cdef Index j
    parallel(add_to_groups, &job, ceil_div(rows.n, 256), 1)
    for j in range(k):
        totals[j] = simd.divide(&sums[j, 0], 1, 0, rows.d, &out[j, 0])
    return means, totals


def column_moments(Rows rows):
    """Return each column's mean and variance, taken about the first row so that an offset costs no digits."""
    means, variances = np.empty(rows.d), np.empty(rows.d)
    cdef double[::1] origin = means, out = variances
    cdef Index j
    read_row(&rows.view, 0, &origin[0])
    cdef const double[:, :] totals = sparse_moments(rows, origin) if rows.sparse else dense_moments(rows, origin)
    for j in range(rows.d):
        out[j] = max(0.0, totals[1, j] / rows.n - (totals[0, j] / rows.n) ** 2)
        origin[j] += totals[0, j] / rows.n
    return means, variances


def column_variances(Rows rows):
    return column_moments(rows)[1]
