"""The scatter matrix of some rows times a thin matrix, without forming it, in one pass over the rows."""

cimport cython
from libc.string cimport memset

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel, round_up, threads_for
from covey._core._rows cimport Rows, copy_part
from covey._simd._dispatch cimport Index, Product, RowView, record_width, simd

from bisect import bisect_left

import numpy as np

cdef enum:
    HEIGHT = 24  # rows that serve both products while they are in cache
    MOST_TASKS = 32


@cython.final
cdef class RoundTrip(Arena):
    cdef RowView view
    cdef bint single
    cdef Index k, width, stride, per_task
    cdef Index at_once  # rows that are copied: in Fortran order, longer runs are read more quickly
    cdef const double[::1] origin
    cdef const void* right
    cdef double[:, :, ::1] sums  # for each task: its part of the result, transposed
    cdef double* rooms  # for each worker: some rows, their products with `right`, and those in float32

    cdef void run_in_place(self, Index task) noexcept nogil:
        """Here `right` is transposed, as the sums are."""
        cdef Index row = task * self.per_task
        simd.add_thin_trip(
            &self.view, row, min(self.per_task, self.view.n - row), &self.origin[0], <const double*>self.right, self.k,
            self.stride, &self.sums[task, 0, 0],
        )

    cdef void run(self, Index task, int worker) noexcept nogil:
        cdef Index row = task * self.per_task, last = min(row + self.per_task, self.view.n), d = self.view.d, count
        cdef Index width = self.width, stride = self.stride, height, i
        cdef double* room = self.rooms + worker * 2 * HEIGHT * (stride + width)
        cdef double* images = room + 2 * HEIGHT * stride
        cdef char* copy = <char*>room
        cdef float* rounded = <float*>(images + HEIGHT * width)
        cdef const void* weights = <void*>rounded if self.single else <void*>images
        cdef Product product
        while row < last:
            count = min(<Index>HEIGHT, last - row)
            if row % self.at_once == 0:
                copy, height = <char*>room, min(self.at_once, last - row)
                copy_part(&self.view, row, height, 0, d, &self.origin[0], self.single, copy, stride)
            memset(images, 0, count * width * sizeof(double))
            product = Product(copy, 0, stride, 1, self.right, width, count, self.k, d, images, width)
            simd.add_product(&product, self.single)
            for i in range(count * width if self.single else 0):
                rounded[i] = <float>images[i]
            product = Product(weights, 0, 1, width, copy, stride, self.k, d, count, &self.sums[task, 0, 0], stride)
            simd.add_product(&product, self.single)
            row, copy = row + count, copy + count * stride * (4 if self.single else 8)


cdef void trip_task(void* trip, Index task, int worker) noexcept nogil:
    (<RoundTrip>trip).run(task, worker)


cdef void thin_trip_task(void* job, Index task, int worker) noexcept nogil:
    (<RoundTrip>job).run_in_place(task)


def is_read_in_place(Rows rows):
    """Whether `scatter_times` needs no copy of these rows for one or two columns, and so takes under half the time."""
    return not rows.sparse and rows.factors is None and rows.view.column_stride == rows.dtype.itemsize


def scatter_times(Rows rows, origin, right, bint single=False):
    """Return `(rows - origin).T @ (rows - origin) @ right`. With `single`, its short sums are in float32."""
    cdef RoundTrip trip = RoundTrip()
    trip.view, trip.origin, trip.k, trip.single = rows.view, origin, right.shape[1], single
    cdef Index lanes = (simd.panel32 if single else simd.panel64) // 2
    trip.width, trip.stride = round_up(trip.k, lanes), record_width(round_up(rows.d, lanes))
    trip.per_task = round_up(max(ceil_div(rows.n, MOST_TASKS), 48 * max(trip.k, 4)), 2 * HEIGHT)
    trip.at_once = HEIGHT * (1 + (rows.view.row_stride < rows.view.column_stride))
    cdef Index tasks = ceil_div(rows.n, trip.per_task)
    cdef int threads = threads_for(rows.n * rows.d * (1 + trip.k / 4.0))
    cdef bint thin = trip.k <= 2 and not single and is_read_in_place(rows)
    shape = (trip.k, trip.stride) if thin else (rows.d, trip.width)
    cdef Rows padded = Rows(np.zeros(shape, np.float32 if single else np.float64), False)
    (padded.matrix.T if thin else padded.matrix)[:rows.d, :trip.k] = right
    trip.right, trip.sums = padded.view.data, np.zeros((tasks, trip.k, trip.stride))
    if thin:
        parallel(thin_trip_task, <void*>trip, tasks, threads)
    else:
        trip.rooms = <double*>trip.zeros(threads * 2 * HEIGHT * (trip.stride + trip.width), sizeof(double))
        parallel(trip_task, <void*>trip, tasks, threads)
    return trip.sums.base.sum(axis=0)[:, :rows.d].T


cdef struct SparseTrip:
    RowView view
    Index width
    const Index* firsts  # each task's first row
    const double* right
    const double* offset
    double* sums  # for each task: its part of the result


cdef void sparse_trip_task(void* job, Index task, int worker) noexcept nogil:
    cdef SparseTrip trip = (<SparseTrip*>job)[0]
    cdef Index first = trip.firsts[task], size = trip.view.d * trip.width
    cdef double* sums = trip.sums + task * size
    memset(sums, 0, size * sizeof(double))
    simd.add_sparse_trip(&trip.view, first, trip.firsts[task + 1] - first, trip.right, trip.width, trip.offset, sums)


def sparse_scatter_times(Rows rows, right, offset):
    """Return `rows.T @ (rows @ right + offset)`."""
    cdef Index k = right.shape[1], width = k if k <= 2 else round_up(k, 4), stored = rows.view.indptr[rows.n], task
    cdef Index tasks = min(2 + 2 * (stored // (32 * rows.d + 50_000)), <Index>MOST_TASKS)
    cdef Index[MOST_TASKS + 1] firsts
    firsts[0], firsts[tasks] = 0, rows.n
    for task in range(1, tasks):  # a few rows often hold most of the values
        firsts[task] = bisect_left(rows.arrays[0], stored * task // tasks)
    cdef Arena arena = Arena()  # whose memory is aligned, so that no vector straddles two cache lines
    cdef double* padded = <double*>arena.zeros((rows.d + 1) * width, sizeof(double))
    cdef double* sums = <double*>arena.take(tasks * rows.d * width, sizeof(double))
    cdef const double[:, :] given = right
    cdef const double[:] offsets = offset
    cdef Index i, j
    for j in range(k):
        padded[rows.d * width + j] = offsets[j]
        for i in range(rows.d):
            padded[i * width + j] = given[i, j]
    cdef SparseTrip trip = SparseTrip(rows.view, width, &firsts[0], padded, padded + rows.d * width, sums)
    parallel(sparse_trip_task, &trip, tasks, threads_for((stored + 10 * rows.n) * (2 + width / 2.0)))
    return total_of(sums, tasks, rows.d, width, k)


cdef total_of(double* parts, Index count, Index height, Index width, Index k):
    """Return the first `k` columns of the sum of some matrices, in Fortran order. It overwrites the first."""
    cdef Index size = height * width, part, i, j
    cdef double[:, ::1] columns = np.empty((k, height))
    for part in range(1, count):
        for i in range(size):
            parts[i] += parts[part * size + i]
    for j in range(k):
        for i in range(height):
            columns[j, i] = parts[i * width + j]
    return columns.base.T
