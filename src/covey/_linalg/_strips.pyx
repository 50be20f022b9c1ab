"""Products with a symmetric matrix that read only its lower triangle, a strip of columns at a time."""

cimport cython
from libc.string cimport memset

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel, round_up, threads_for
from covey._core._rows cimport Rows, copy_part
from covey._simd._dispatch cimport Index, Product, RowView, simd

import numpy as np

cdef enum:
    HEIGHT = 24  # rows that serve both triangles while they are in cache
    MOST_TASKS = 32

STRIP = 520  # columns: an odd number of cache lines


@cython.final
cdef class StripProduct(Arena):
    """A symmetric matrix, or that of its `squared` entries, times the columns of `right`."""

    cdef RowView view
    cdef bint squared
    cdef Index k, width, first, per_task, stride
    cdef double[:, ::1] right, out
    cdef double* zero
    cdef double* mirrored  # for each task: what its rows add, as columns, to the strip's first rows
    cdef double* copies
    cdef int threads

    def __init__(self, right, bint squared):
        cdef Index n = len(right), side = min(n, STRIP)
        self.squared, self.k = squared, right.shape[1]
        self.width, self.stride = round_up(self.k, simd.panel64 // 2), round_up(side, 32) + 8
        self.right, self.out = np.zeros((n, self.width)), np.zeros((n, self.width))
        self.right.base[:, :self.k] = right
        self.threads = threads_for(n * side * self.width / 8)
        self.zero = <double*>self.zeros(self.stride, sizeof(double))
        self.mirrored = <double*>self.take(MOST_TASKS * side * self.width, sizeof(double))
        self.copies = <double*>self.zeros(self.threads * HEIGHT * self.stride, sizeof(double))

    def add(self, Rows strip):
        """Take at most STRIP columns from the diagonal down. The square at their top must be whole."""
        self.view, self.first = strip.view, self.out.shape[0] - strip.n
        self.per_task = round_up(max(ceil_div(strip.n, MOST_TASKS), 240), HEIGHT)
        cdef Index tasks = ceil_div(strip.n, self.per_task), size = strip.d * self.width, task, i
        cdef double* top = &self.out[self.first, 0]
        cdef const double* part = self.mirrored
        parallel(strip_task, <void*>self, tasks, self.threads)
        for task in range(tasks):
            for i in range(size):
                top[i] += part[task * size + i]

    def result(self):
        return self.out.base[:, :self.k]

    cdef void run(self, Index task, int worker) noexcept nogil:
        cdef Index side = self.view.d, width = self.width, row = task * self.per_task, count, stride, below
        cdef Index last = min(row + self.per_task, self.view.n)
        cdef double* mirrored = self.mirrored + task * side * width
        cdef const double* right = &self.right[self.first, 0]
        cdef const double* values
        cdef Product product
        memset(mirrored, 0, side * width * sizeof(double))
        while row < last:
            count = min(<Index>HEIGHT, last - row)
            values, stride = self.read(row, count, self.copies + worker * HEIGHT * self.stride)
            product = Product(
                values, 0, stride, 1, right, width, count, self.k, side, &self.out[self.first + row, 0], width
            )
            simd.add_product(&product, False)
            below = max(row, side)
            if below < row + count:
                product = Product(
                    values + (below - row) * stride, 0, 1, stride, right + below * width, width, side, self.k,
                    row + count - below, mirrored, width,
                )
                simd.add_product(&product, False)
            row += count

    cdef (const double*, Index) read(self, Index row, Index count, double* copy) noexcept nogil:
        if self.squared:
            simd.square_rows(&self.view, row, count, copy, self.stride)
        elif self.view.single or self.view.column_stride != 8 or self.view.row_stride <= 0:
            copy_part(&self.view, row, count, 0, self.view.d, self.zero, False, copy, self.stride)
        else:
            return <const double*>(self.view.data + row * self.view.row_stride), self.view.row_stride // 8
        return copy, self.stride


cdef void strip_task(void* product, Index task, int worker) noexcept nogil:
    (<StripProduct>product).run(task, worker)
