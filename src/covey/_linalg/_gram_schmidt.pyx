"""One step of Gram-Schmidt for a few long rows. BLAS would spend most of it packing them, on one thread."""

cimport cython

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._linalg._products cimport STREAMS
from covey._simd._dispatch cimport SHORTEST_DOT, Dots, Index, Product, simd

import numpy as np

cdef enum:
    SPAN = 512  # columns of the block that stay in the first cache
    MOST_TASKS = 32


@cython.final
cdef class Projection(Arena):
    cdef double* block
    cdef const double* basis
    cdef Index size, count, n, tasks, per_task
    cdef double* parts  # for each task: the dot products over its columns
    cdef double* factors  # minus their totals

    cdef void measure(self, Index task, Index first, Index length) noexcept nogil:
        cdef double* part = self.parts + task * self.size * self.count
        cdef Dots dots = Dots(
            self.block + first, self.size, self.n, self.basis + first, self.count, self.n, length, part, self.count
        )
        simd.add_dots(&dots, False)

    cdef void subtract(self, Index first, Index length) noexcept nogil:
        cdef Index n = self.n, whole = length - length % (simd.panel64 // 2), row = 0, i, j
        cdef Product product = Product(NULL, 0, self.count, 1, NULL, n, self.size, whole, 0, self.block + first, n)
        while whole and row < self.count:
            product.left, product.right = self.factors + row, self.basis + row * n + first
            product.depth = min(<Index>STREAMS, self.count - row)
            simd.add_product(&product, False)
            row += STREAMS
        for j in range(first + whole, first + length):
            for row in range(self.count):
                for i in range(self.size):
                    self.block[i * n + j] += self.factors[i * self.count + row] * self.basis[row * n + j]

    cdef void run(self, Index task) noexcept nogil:
        cdef Index first = task * self.per_task, length
        cdef Index last = self.n if task == self.tasks - 1 else first + self.per_task
        while first < last:
            length = SPAN if last - first >= SPAN + SHORTEST_DOT else last - first
            if self.factors:
                self.subtract(first, length)
            else:
                self.measure(task, first, length)
            first += length


cdef void projection_task(void* job, Index task, int worker) noexcept nogil:
    (<Projection>job).run(task)


def take_out(double[:, ::1] block, const double[:, ::1] basis):
    """Subtract from each row of the block what it has along the orthonormal rows of the basis. Return those amounts.

    The rows have at least twice SHORTEST_DOT columns.
    """
    along = np.zeros((block.shape[0], basis.shape[0]))
    if not along.size:
        return along
    cdef Projection job = Projection()
    job.block, job.basis = &block[0, 0], &basis[0, 0]
    job.size, job.count, job.n = block.shape[0], basis.shape[0], block.shape[1]
    cdef Index tasks = min(<Index>MOST_TASKS, 2 * ceil_div(job.n, 2 * SPAN)), cells = job.size * job.count, task, i
    job.tasks, job.per_task = tasks, job.n // tasks // 8 * 8
    cdef int threads = threads_for(job.n * job.count * (0.5 + job.size / 4.0))
    cdef double[:, ::1] out = along
    cdef double* totals = &out[0, 0]
    job.parts = <double*>job.zeros((tasks + 1) * cells, sizeof(double))
    parallel(projection_task, <void*>job, tasks, threads)
    job.factors = job.parts + tasks * cells
    for i in range(cells):
        for task in range(tasks):
            totals[i] += job.parts[task * cells + i]
        job.factors[i] = -totals[i]
    parallel(projection_task, <void*>job, tasks, threads)
    return along
