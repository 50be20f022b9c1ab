"""The scatter matrix of dense rows times a thin matrix, without forming it, in one pass over the rows."""

cimport cython
from libc.string cimport memset

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel, round_up, threads_for
from covey._core._rows cimport Rows
from covey._linalg._products cimport copy_part
from covey._simd._dispatch cimport Index, Product, RowView, record_width, simd

import numpy as np

cdef enum:
    HEIGHT = 24  # rows that serve both products while they are in cache
    MOST_TASKS = 32


@cython.final
cdef class RoundTrip(Arena):
    cdef RowView view
    cdef Index k, width, stride, per_task
    cdef const double[::1] origin
    cdef double[:, ::1] right
    cdef double[:, :, ::1] sums  # for each task: its part of the result, transposed
    cdef double* rooms  # for each worker: some rows, then their products with `right`

    cdef void run(self, Index task, int worker) noexcept nogil:
        cdef Index row = task * self.per_task, last = min(row + self.per_task, self.view.n), d = self.view.d, count
        cdef Index width = self.width, stride = self.stride
        cdef double* copy = self.rooms + worker * HEIGHT * (stride + width)
        cdef double* images = copy + HEIGHT * stride
        cdef Product product
        while row < last:
            count = min(<Index>HEIGHT, last - row)
            copy_part(&self.view, row, count, 0, d, &self.origin[0], False, copy, stride)
            memset(images, 0, count * width * sizeof(double))
            product = Product(copy, 0, stride, 1, &self.right[0, 0], width, count, self.k, d, images, width)
            simd.add_product(&product, False)
            product = Product(images, 0, 1, width, copy, stride, self.k, d, count, &self.sums[task, 0, 0], stride)
            simd.add_product(&product, False)
            row += count


cdef void trip_task(void* trip, Index task, int worker) noexcept nogil:
    (<RoundTrip>trip).run(task, worker)


def scatter_times(Rows rows, origin, right):
    """Return `(rows - origin).T @ (rows - origin) @ right`."""
    cdef RoundTrip trip = RoundTrip()
    trip.view, trip.origin, trip.k = rows.view, origin, right.shape[1]
    trip.width, trip.stride = round_up(trip.k, simd.panel64 // 2), record_width(rows.d)
    trip.per_task = round_up(max(ceil_div(rows.n, MOST_TASKS), 48 * trip.k), HEIGHT)
    cdef Index tasks = ceil_div(rows.n, trip.per_task)
    cdef int threads = threads_for(rows.n * rows.d * (1 + trip.k / 4.0))
    trip.right, trip.sums = np.zeros((rows.d, trip.width)), np.zeros((tasks, trip.k, trip.stride))
    trip.right.base[:, :trip.k] = right
    trip.rooms = <double*>trip.zeros(threads * HEIGHT * (trip.stride + trip.width), sizeof(double))
    parallel(trip_task, <void*>trip, tasks, threads)
    return trip.sums.base.sum(axis=0)[:, :rows.d].T
