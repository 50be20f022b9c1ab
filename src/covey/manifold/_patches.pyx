"""The geometry of each row's patch of neighbours."""

cimport cython
from libc.math cimport NAN
from libc.string cimport memset

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel, round_up, threads_for_once
from covey._core._rows cimport Rows, read_row
from covey._linalg._cholesky cimport factor_room, whitening_factor
from covey._simd._dispatch cimport Frame, Index, Product, simd

import numpy as np


@cython.final
cdef class Patches(Arena):
    """The `neighbours` among dense `points` of each of `rows`."""

    cdef Rows rows, points
    cdef const Index[:, ::1] neighbours
    cdef Index k, width, stride, room_size, per_task
    cdef int threads
    cdef double* rooms
    cdef double* out
    cdef double ridge
    cdef bint solve

    def __init__(self, Rows rows, Rows points, neighbours):
        self.rows, self.points, self.neighbours, self.k = rows, points, neighbours, neighbours.shape[1]
        cdef Index k = self.k
        cdef double cost = 300 + k * k * (4 + rows.d / 8.0 + k / 8.0)
        self.width, self.stride = round_up(k, simd.panel64), round_up(rows.d, 8)
        self.room_size = round_up((1 + k + self.width) * self.stride + k * self.width + factor_room(k) + 2 * k * k, 8)
        self.threads, self.per_task = threads_for_once(rows.n * cost), 1 + <Index>(1e5 / cost)
        self.rooms = <double*>self.zeros(self.threads * self.room_size, sizeof(double))

    cdef void multiply(self, Index row, double* room, double* out) noexcept nogil:
        """Write the dot products among the neighbours, less the row."""
        cdef Index k = self.k, d = self.rows.d, panel = simd.panel64, i, j
        cdef double* gaps = room + self.stride
        cdef double* panels = gaps + k * self.stride
        cdef double* sums = panels + self.width * self.stride
        cdef Product product = Product(gaps, 0, self.stride, 1, NULL, panel, 0, 0, d, NULL, self.width)
        read_row(&self.rows.view, row, room)
        simd.shift64(&self.points.view, &self.neighbours[row, 0], k, Frame(room, 1), gaps, self.stride, NULL)
        simd.pack64(&self.points.view, &self.neighbours[row, 0], k, Frame(room, 1), panels, NULL)
        memset(sums, 0, k * self.width * sizeof(double))
        for i in range(self.width // panel):
            j = i * panel
            product.left, product.right, product.out = gaps + j * self.stride, panels + j * d, sums + j * self.width + j
            product.n_rows, product.n_lanes = k - j, min(panel, k - j)
            simd.add_product(&product, False)
        for i in range(k):
            for j in range(i + 1):
                out[i * k + j] = out[j * k + i] = sums[i * self.width + j]

    cdef void balance(self, double* gram, double* room, double* out) noexcept nogil:
        """Write the weights, summing to one, that best give the row from its neighbours."""
        cdef Index k = self.k, i, j
        cdef double* factor = gram + k * k
        cdef double trace = 0, total = 0, along
        for i in range(k):
            trace += gram[i * k + i]
        for i in range(k * k if trace else 0):
            gram[i] *= 1 / trace
        for i in range(k):
            gram[i * k + i] += self.ridge
            out[i] = 0
        if whitening_factor(gram, k, 1e-15, room, factor).deficient:
            total = NAN
        for i in range(k):
            along = 0
            for j in range(i + 1):
                along += factor[i * k + j]
            for j in range(i + 1):
                out[j] += along * factor[i * k + j]
            total += along * along
        for i in range(k):
            out[i] /= total

    cdef void run(self, Index task, int worker) noexcept nogil:
        cdef Index k = self.k, row
        cdef double* room = self.rooms + worker * self.room_size
        cdef double* spare = room + (1 + k + self.width) * self.stride + k * self.width
        for row in range(task * self.per_task, min((task + 1) * self.per_task, self.rows.n)):
            self.multiply(row, room, spare + factor_room(k) if self.solve else self.out + row * k * k)
            if self.solve:
                self.balance(spare + factor_room(k), spare, self.out + row * k)

    cdef compute(self, shape):
        cdef double[::1] out = np.empty(shape).ravel()
        self.out = &out[0]
        parallel(patch_task, <void*>self, ceil_div(self.rows.n, self.per_task), self.threads)
        return out.base.reshape(shape)

    def grams(self):
        """Return, for each row, the dot products among its neighbours less itself."""
        self.solve = False
        return self.compute((self.rows.n, self.k, self.k))

    def weights(self, double ridge):
        """Return each row's barycentric weights. The ridge is a share of the squared distances' sum."""
        self.solve, self.ridge = True, ridge
        weights = self.compute((self.rows.n, self.k))
        if not np.isfinite(weights).all():
            raise np.linalg.LinAlgError(f"With reg={ridge}, the neighbours of a row do not fix its weights. Raise reg.")
        return weights


cdef void patch_task(void* patches, Index task, int worker) noexcept nogil:
    (<Patches>patches).run(task, worker)
