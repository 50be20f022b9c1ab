"""The tridiagonal form of a symmetric matrix, by Householder's reflections, on the pool.

The reflections of a panel of rows reach the rest of the matrix together (Dongarra, Hammarling and Sorensen, 1989).
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memcpy, memset
from scipy.linalg.cython_lapack cimport dlarfb, dlarfg, dlarft

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel, parallel_step, round_up, threads_for
from covey._simd._dispatch cimport SYMMETRIC_BAND, Index, Product, record_width, simd

import numpy as np

cdef enum:
    BAND = SYMMETRIC_BAND
    PANEL = 2 * BAND
    GROUP = 64  # reflections that are undone together
    FEW = 8  # vectors, for which groups do not pay
    PER_TASK = 192
    MOST_TASKS = 64


@cython.final
cdef class Reduction(Arena):
    """Reads the lower triangle of a matrix. BLAS must keep to one thread."""

    cdef readonly object diagonal, beside
    cdef const double[:, :] given
    cdef double[::1] on, off
    cdef Index n, padded, stride, tasks
    cdef Index next  # the first row that has yet to be reflected
    cdef Index waiting  # rows of `pairs`
    cdef double* rows  # in bands, each from its square on the diagonal. A finished row holds its reflection's vector.
    cdef double* strengths  # of the reflections
    cdef double* pairs  # rows v and w in turn, where v'w + w'v has yet to be added to the matrix
    cdef double* parts  # for each task: its share of a product

    def __init__(self, matrix):
        self.given = np.asarray(matrix, np.float64)
        self.n, self.padded, self.stride = len(matrix), round_up(len(matrix), BAND), record_width(len(matrix))
        self.on, self.off = self.diagonal, self.beside = np.empty(self.n), np.zeros(self.n)
        self.rows = <double*>self.take(self.padded * self.stride, sizeof(double))
        self.strengths = <double*>self.take(self.n, sizeof(double))
        self.pairs = <double*>self.take(2 * PANEL * self.stride, sizeof(double))
        cdef int threads = self.share_out()
        self.parts = <double*>self.take(self.tasks * self.stride, sizeof(double))
        parallel(copy_task, <void*>self, self.tasks, threads)
        self.given = None
        while self.next < self.n:
            self.reduce_panel()

    cdef int share_out(self) noexcept:
        """Set the tasks, which the size alone fixes, and return the threads."""
        cdef Index left = self.n - self.next
        self.tasks = min(max(left // 256 * 2, 1), <Index>MOST_TASKS)
        return min(threads_for(1.25 * left * left), self.tasks)

    cdef inline Index first_band(self, Index task) noexcept nogil:
        """Bands are dealt in turn, so that each task has long and short ones, and keeps them from step to step."""
        cdef Index band = self.next // BAND
        return BAND * (band + (task + self.tasks - band % self.tasks) % self.tasks)

    cdef void copy_band(self, Index first) noexcept nogil:
        cdef Index height = min(<Index>BAND, self.n - first), i, j
        cdef double* band = self.rows + first * self.stride
        for i in range(BAND):
            memset(band + i * self.stride + self.padded - BAND, 0, BAND * sizeof(double))
        for j in range(first, self.n):
            for i in range(height):
                band[i * self.stride + j] = self.given[max(j, first + i), min(j, first + i)]

    cdef int reduce_panel(self) except -1:
        cdef Index end = min(self.next + PANEL, self.n), pause
        cdef int threads = self.share_out()
        while self.next < end:
            pause = end if self.n < 4000 else self.next + 1
            with nogil:
                while self.next < pause:
                    self.reflect(threads)
            PyErr_CheckSignals()
        if end < self.n:
            parallel(update_task, <void*>self, self.tasks, threads)
        self.waiting = 0
        return 0

    cdef void update(self, Index first, Index height) noexcept nogil:
        """Add what is waiting to some rows of one band."""
        cdef Index start = first - first % BAND, stride = self.stride, i, r
        cdef double[2 * PANEL * BAND] partners
        for r in range(self.waiting):
            for i in range(height):
                partners[r * BAND + i] = self.pairs[(r ^ 1) * stride + first + i]
        cdef Product product = Product(
            &partners[0], 0, 1, BAND, self.pairs + start, stride, height, self.padded - start, self.waiting,
            self.rows + first * stride + start, stride,
        )
        if self.waiting:
            simd.add_product(&product, False)

    cdef void reflect(self, int threads) noexcept nogil:
        cdef Index j = self.next
        cdef int count = self.n - j - 1, one = 1
        cdef double* row = self.rows + j * self.stride
        cdef double* vector = self.pairs + self.waiting * self.stride
        self.update(j, 1)
        self.on[j], self.next = row[j], j + 1
        if count:
            dlarfg(&count, row + j + 1, row + j + 2, &one, self.strengths + j)
            self.off[j], row[j + 1] = row[j + 1], 1
            memset(vector + j - j % BAND, 0, BAND * sizeof(double))
            memcpy(vector + j + 1, row + j + 1, (self.padded - j - 1) * sizeof(double))
            parallel_step(product_task, <void*>self, self.tasks, threads)
            self.find_partner(vector, self.strengths[j], vector + self.stride)
            self.waiting += 2

    cdef void multiply(self, Index task) noexcept nogil:
        """Take a share of the matrix, with what is waiting, times the newest vector."""
        cdef Index start = self.next - self.next % BAND, width = self.padded - start, stride = self.stride, r
        cdef Index first = self.waiting * task // self.tasks, last = self.waiting * (task + 1) // self.tasks
        cdef Index band = self.first_band(task)
        cdef const double* vector = self.pairs + self.waiting * stride
        cdef double* part = self.parts + task * stride
        cdef const double* square
        cdef double[2 * PANEL] along
        memset(part + start, 0, width * sizeof(double))
        for r in range(first, last):
            along[r] = simd.dot(self.pairs + (r ^ 1) * stride + start, vector + start, width)
        cdef Product product = Product(
            &along[first], 0, 0, 1, self.pairs + first * stride + start, stride, 1, width, last - first, part + start, 0
        )
        if first < last:
            simd.add_product(&product, False)
        while band < self.n:
            square = self.rows + band * (stride + 1)
            simd.add_band_product(square, stride, self.padded - band, vector + band, part + band)
            band += BAND * self.tasks

    cdef void find_partner(self, const double* vector, double strength, double* partner) noexcept nogil:
        cdef Index first = self.next, n = self.n, task, i
        cdef double* image = self.parts
        cdef const double* part
        for task in range(1, self.tasks):
            part = self.parts + task * self.stride
            for i in range(first, n):
                image[i] += part[i]
        cdef double overlap = strength / 2 * simd.dot(image + first, vector + first, n - first)
        memset(partner + first - first % BAND, 0, BAND * sizeof(double))
        memset(partner + n, 0, (self.padded - n) * sizeof(double))
        for i in range(first, n):
            partner[i] = strength * (overlap * vector[i] - image[i])

    def restore(self, vectors):
        """Turn eigenvectors of the tridiagonal form, in rows, into those of the matrix, in place."""
        cdef double[:, ::1] rows = vectors
        cdef Index k = rows.shape[0], i
        if k > FEW and self.n > GROUP or k * self.n * self.n > 1e8:
            Restoration(self, vectors).run()
            return vectors
        with nogil:
            for i in range(self.n - 2 if k else -1, -1, -1):
                self.undo(i, &rows[0, 0], k)
        return vectors

    cdef void undo(self, Index number, double* vectors, Index k) noexcept nogil:
        cdef const double* mirror = self.rows + number * self.stride
        cdef double* vector
        cdef double amount
        cdef Index first = number + 1, n = self.n, i, j
        for i in range(k):
            vector = vectors + i * n
            amount = self.strengths[number] * simd.dot(mirror + first, vector + first, n - first)
            for j in range(first, n):
                vector[j] -= amount * mirror[j]


cdef void copy_task(void* job, Index task, int worker) noexcept nogil:
    cdef Index band = (<Reduction>job).first_band(task)
    while band < (<Reduction>job).n:
        (<Reduction>job).copy_band(band)
        band += BAND * (<Reduction>job).tasks


cdef void update_task(void* job, Index task, int worker) noexcept nogil:
    cdef Index band = (<Reduction>job).first_band(task)
    while band < (<Reduction>job).n:
        (<Reduction>job).update(band, min(<Index>BAND, (<Reduction>job).n - band))
        band += BAND * (<Reduction>job).tasks


cdef void product_task(void* job, Index task, int worker) noexcept nogil:
    (<Reduction>job).multiply(task)


@cython.final
cdef class Restoration(Arena):
    cdef Reduction done
    cdef double[:, ::1] vectors
    cdef double* triangles  # for each group of reflections: LAPACK's compact form of their product
    cdef double* rooms
    cdef Index group, per_task

    def __init__(self, Reduction done, vectors):
        self.done, self.vectors = done, vectors

    cdef int run(self) except -1:
        cdef Index n = self.done.n, k = self.vectors.shape[0], groups = ceil_div(n - 1, GROUP), group
        cdef Index tasks = 2 * ceil_div(k, 2 * PER_TASK) if k > 16 and n > 128 else 1
        cdef int threads = min(threads_for(k * n * n / 8.0), tasks)
        self.per_task = ceil_div(k, tasks)
        self.triangles = <double*>self.take(groups * GROUP * GROUP, sizeof(double))
        self.rooms = <double*>self.take(threads * self.per_task * GROUP, sizeof(double))
        parallel(triangle_task, <void*>self, groups, threads)
        for group in range(groups - 1, -1, -1):
            self.group = group
            parallel(restore_task, <void*>self, ceil_div(k, self.per_task), threads)
        return 0

    cdef void find_triangle(self, Index group) noexcept nogil:
        cdef Index first = group * GROUP
        cdef int length = self.done.n - 1 - first, side = GROUP, count = min(side, length), stride = self.done.stride
        dlarft(
            "F", "C", &length, &count, self.done.rows + first * (stride + 1) + 1, &stride, self.done.strengths + first,
            self.triangles + first * GROUP, &side,
        )

    cdef void undo(self, Index task, int worker) noexcept nogil:
        cdef Index first = self.group * GROUP, row = task * self.per_task
        cdef int n = self.done.n, length = n - 1 - first, side = GROUP, count = min(side, length)
        cdef int stride = self.done.stride, height = min(self.per_task, self.vectors.shape[0] - row)
        dlarfb(
            "L", "N", "F", "C", &length, &height, &count, self.done.rows + first * (stride + 1) + 1, &stride,
            self.triangles + first * GROUP, &side, &self.vectors[row, first + 1], &n,
            self.rooms + worker * self.per_task * GROUP, &height,
        )


cdef void triangle_task(void* job, Index task, int worker) noexcept nogil:
    (<Restoration>job).find_triangle(task)


cdef void restore_task(void* job, Index task, int worker) noexcept nogil:
    (<Restoration>job).undo(task, worker)
