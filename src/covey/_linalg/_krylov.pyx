"""The basis of block Lanczos, kept orthonormal on the pool. BLAS would spend most of that packing its few long rows."""

cimport cython
from libc.math cimport INFINITY, isfinite, sqrt
from libc.string cimport memcpy, memset
from scipy.linalg.cython_blas cimport dgemm
from scipy.linalg.cython_lapack cimport dsyevd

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
    """Gram-Schmidt for a block of `size` rows against at most `most` others. They have twice SHORTEST_DOT columns."""

    cdef double* block
    cdef const double* basis
    cdef Index size, count, n, tasks, per_task
    cdef double* along  # by row of the block: its dot products with the others
    cdef double* parts  # for each task: the same over its columns. Then, minus their totals.

    def __init__(self, Index n, Index size, Index most):
        self.n, self.size, self.tasks = n, size, min(<Index>MOST_TASKS, 2 * ceil_div(n, 2 * SPAN))
        self.per_task = n // self.tasks // 8 * 8
        self.along = <double*>self.take((1 + self.tasks) * size * most, sizeof(double))
        self.parts = self.along + size * most

    cdef inline int threads(self) noexcept:
        return threads_for(self.n * self.count * (0.5 + self.size / 4.0))

    cdef int measure(self, double* block, const double* basis, Index count) except -1:
        cdef Index cells = self.size * count, task, i
        self.block, self.basis, self.count = block, basis, count
        memset(self.along, 0, cells * sizeof(double))
        memset(self.parts, 0, self.tasks * cells * sizeof(double))
        parallel(measure_task, <void*>self, self.tasks, self.threads())
        for task in range(self.tasks):
            for i in range(cells):
                self.along[i] += self.parts[task * cells + i]
        return 0

    cdef int take_out(self, double* block, const double* basis, Index count) except -1:
        """Subtract from each row of the block what it has along some orthonormal rows."""
        cdef Index i
        self.measure(block, basis, count)
        for i in range(self.size * count):
            self.parts[i] = -self.along[i]
        return parallel(subtract_task, <void*>self, self.tasks, self.threads())

    cdef void add_dots(self, Index task, Index first, Index length) noexcept nogil:
        cdef double* part = self.parts + task * self.size * self.count
        cdef Dots dots = Dots(
            self.block + first, self.size, self.n, self.basis + first, self.count, self.n, length, part, self.count
        )
        simd.add_dots(&dots, False)

    cdef void subtract(self, Index first, Index length) noexcept nogil:
        cdef Index n = self.n, whole = length - length % (simd.panel64 // 2), row = 0, i, j
        cdef Product product = Product(NULL, 0, self.count, 1, NULL, n, self.size, whole, 0, self.block + first, n)
        while whole and row < self.count:
            product.left, product.right = self.parts + row, self.basis + row * n + first
            product.depth = min(<Index>STREAMS, self.count - row)
            simd.add_product(&product, False)
            row += STREAMS
        for j in range(first + whole, first + length):
            for row in range(self.count):
                for i in range(self.size):
                    self.block[i * n + j] += self.parts[i * self.count + row] * self.basis[row * n + j]

    cdef void run(self, Index task, bint subtracting) noexcept nogil:
        cdef Index first = task * self.per_task, length
        cdef Index last = self.n if task == self.tasks - 1 else first + self.per_task
        while first < last:
            length = SPAN if last - first >= SPAN + SHORTEST_DOT else last - first
            if subtracting:
                self.subtract(first, length)
            else:
                self.add_dots(task, first, length)
            first += length


cdef void measure_task(void* job, Index task, int worker) noexcept nogil:
    (<Projection>job).run(task, False)


cdef void subtract_task(void* job, Index task, int worker) noexcept nogil:
    (<Projection>job).run(task, True)


@cython.final
cdef class Krylov(Arena):
    """An orthonormal basis, the matrix in its terms and in units of `unit`, and the next block to multiply.

    It is for `k` eigenpairs beyond the orthonormal rows `known`. BLAS must keep to one thread.
    """

    cdef readonly Index n, size, room, used
    cdef readonly double unit
    cdef readonly object projected, spill
    cdef object stored, images, draws
    cdef double[:, ::1] rows, entries, leftover, residuals  # `stored`, `projected`, `spill` and `images`
    cdef Index fixed  # the known rows come first, then the basis, then the block
    cdef Index coupled  # but for rounding, the block's images have nothing along the rows before this one
    cdef Projection projection
    cdef double* squares  # of the block, along its own axes, least first
    cdef double* spare

    def __init__(self, Index n, Index k, Index size, known):
        self.n, self.size, self.fixed = n, size, 0 if known is None else len(known)
        self.room = min(max(8 * size, 5 * k, 60), n - self.fixed - size)
        self.rows = self.stored = np.empty((self.fixed + self.room + size, n))
        self.entries = self.projected = np.empty((self.room, self.room))
        self.leftover = self.spill = np.empty((size, size))
        self.residuals = self.images = np.empty((size, n))
        self.projection, self.draws = Projection(n, size, self.fixed + self.room + size), np.random.default_rng(0)
        self.squares = <double*>self.take(size, sizeof(double))
        self.spare = <double*>self.take(size * max(n, 2 * size + 12) + 4, sizeof(double))
        self.stored[:self.fixed] = 0 if known is None else known
        self.block[:] = self.draws.random((size, n)) - 0.5
        self.orthonormalise(INFINITY)

    @property
    def block(self):
        return self.stored[self.fixed + self.used:self.fixed + self.used + self.size]

    def extend(self, images):
        """Add the block to the basis. What its images have beyond that is `spill` times the next block."""
        cdef Index first = self.used, size = self.size, count = self.fixed + first + size
        cdef double* residuals = &self.residuals[0, 0]
        self.unit = self.unit or float(np.abs(images).max()) or 1.0  # keeps squares in range
        np.divide(images, self.unit, self.images)
        memset(&self.entries[first, 0], 0, size * self.room * sizeof(double))
        self.used += size
        self.take_out(self.fixed + self.coupled, first)
        self.take_out(0, first)
        self.coupled = first
        memcpy(&self.rows[count, 0], residuals, size * self.n * sizeof(double))
        self.orthonormalise(simd.dot(self.projection.along, self.projection.along, size * count))
        self.projection.measure(residuals, &self.rows[count, 0], size)
        memcpy(&self.leftover[0, 0], self.projection.along, size * size * sizeof(double))

    cdef int take_out(self, Index start, Index first) except -1:
        """Take the rows from `start` on out of the images, and add the amounts to their entries, from `first` down."""
        cdef Index count = self.fixed + self.used - start, i, j
        self.projection.take_out(&self.residuals[0, 0], &self.rows[start, 0], count)
        for i in range(self.size):
            for j in range(max(self.fixed - start, 0), count):
                self.entries[first + i, start + j - self.fixed] += self.projection.along[i * count + j]
        return 0

    cdef int orthonormalise(self, double removed) except -1:
        """Replace the block with orthonormal rows beyond the basis that span it. If it falls short, noise fills in.

        `removed` is the sum of the squares that it has just lost along the basis.
        """
        cdef Index count = self.fixed + self.used, attempt = 0, i
        self.whiten()
        cdef double least = self.squares[0] / (max(self.squares[self.size - 1], removed) + 1e-250)
        while least <= 0.03:
            attempt += 1
            if attempt % 2 and least <= 1e-3:  # removes what rounding left, now that it has been magnified
                self.projection.take_out(&self.rows[count, 0], &self.rows[0, 0], count)
            self.whiten()
            if attempt % 2 and self.squares[0] > 0.25:
                break
            for i in range(self.size):
                if attempt >= 3 and self.squares[i] < 1e-10:
                    self.block[i] = self.draws.random(self.n) - 0.5
        return 0

    cdef int whiten(self) except -1:
        """Turn the block to its own axes, and give them unit length as far as rounding lets."""
        cdef int n = self.n, size = self.size, n_floats = 2 * size * (size + 3) + 1, n_ints = 5 * size + 3, status, i, j
        cdef double* block = &self.rows[self.fixed + self.used, 0]
        cdef double* axes = self.projection.along
        cdef double one = 1, zero = 0, scale
        self.projection.measure(block, block, size)
        with nogil:
            dsyevd(
                "V", "U", &size, axes, &size, self.squares, self.spare, &n_floats, <int*>(self.spare + n_floats),
                &n_ints, &status,
            )
            for i in range(size):
                scale = 1 / sqrt(max(self.squares[i], 1e-15 * self.squares[size - 1] + 1e-280))
                for j in range(size):
                    axes[i * size + j] *= scale
            dgemm("N", "N", &n, &size, &size, &one, block, &n, axes, &size, &zero, self.spare, &n)
            memcpy(block, self.spare, self.size * self.n * sizeof(double))
        if status or not isfinite(self.squares[0] + self.squares[size - 1]):
            raise np.linalg.LinAlgError("The products with the matrix hold NaN or infinity.")
        return 0

    def vectors(self, axes):
        return axes @ self.stored[self.fixed:self.fixed + self.used]

    def restart(self, values, axes):
        """Keep only these Ritz pairs."""
        kept, block = len(values), self.block
        self.stored[self.fixed:self.fixed + kept] = self.vectors(axes)
        self.projected[:kept, :kept], self.used, self.coupled = np.diag(values), kept, 0
        self.block[:] = block
