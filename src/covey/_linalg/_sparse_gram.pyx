"""All the dot products among the columns of sparse rows. SciPy would build a sparse result first, on one thread."""

cimport cython

from covey._core._pool cimport parallel, threads_for
from covey._core._rows cimport Rows
from covey._simd._dispatch cimport Index, RowView

import numpy as np

cdef double PRODUCTS_PER_ROUND = 3e7


cdef struct Round:
    RowView view
    Index first, last  # rows
    Index slots  # each sums its share of them in a matrix of its own
    double* sums


cdef inline void add_rows(Round job, const cython.floating* values, Index slot) noexcept nogil:
    cdef Index d = job.view.d, count = job.last - job.first, row, start, entry, other
    cdef double value
    cdef double* line
    for row in range(job.first + count * slot // job.slots, job.first + count * (slot + 1) // job.slots):
        start = job.view.indptr[row]
        for entry in range(start, job.view.indptr[row + 1]):
            value, line = values[entry], job.sums + (slot * d + job.view.indices[entry]) * d
            for other in range(start, entry + 1):
                line[job.view.indices[other]] += value * values[other]


cdef void add_slot(void* pointer, Index slot, int worker) noexcept nogil:
    cdef Round job = (<Round*>pointer)[0]
    if job.view.single:
        add_rows(job, <const float*>job.view.data, slot)
    else:
        add_rows(job, <const double*>job.view.data, slot)


def sparse_products(Rows rows):
    """Return `rows.T @ rows` as a dense matrix."""
    cdef Index d = rows.d, slots = 1, i, j
    while slots < 16 and 16.0 * slots * d * d < min(rows.n * rows.width * rows.width, 6e7):
        slots *= 2
    cdef double[:, :, ::1] sums = np.zeros((slots, d, d))
    cdef Round job = Round(rows.view, 0, 0, slots, &sums[0, 0, 0])
    cdef double work
    while job.last < rows.n:
        job.first, work = job.last, 0
        while job.last < rows.n and work < PRODUCTS_PER_ROUND:
            work += 1 + (<double>(rows.view.indptr[job.last + 1] - rows.view.indptr[job.last])) ** 2 / 2
            job.last += 1
        parallel(add_slot, &job, slots, threads_for(work))
    cdef double[:, ::1] out = sums.base.sum(axis=0)
    for i in range(d):
        for j in range(i):
            out[j, i] = out[i, j]
    return out.base
