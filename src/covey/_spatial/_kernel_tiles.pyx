"""Tiles of kernel values."""

cimport cython

from covey._core._rows cimport Rows, dense_value
from covey._simd._dispatch cimport LINEAR, POLYNOMIAL, RADIAL, SIGMOID, Index, KernelFunction, RowView, simd
from covey._spatial._tiles cimport DerivedTiles, Tiles

import numpy as np

KINDS = {"linear": LINEAR, "precomputed": LINEAR, "poly": POLYNOMIAL, "rbf": RADIAL, "sigmoid": SIGMOID}
KINDS |= {"laplacian": RADIAL, "chi2": RADIAL, "additive_chi2": POLYNOMIAL}


cdef KernelFunction function_of(kernel) except *:
    shift, scale = kernel.rounding or (0, 1)
    return KernelFunction(
        KINDS[kernel.name], kernel.gamma, kernel.coef0, kernel.degree, kernel.rounding is not None, shift, scale
    )


@cython.final
cdef class KernelTiles(DerivedTiles):
    """A `Kernel` of tiles of dot products or, for "rbf", of squared distances."""

    cdef KernelFunction function

    def __init__(self, Tiles source, kernel):
        DerivedTiles.__init__(self, source)
        self.function = function_of(kernel)
        self.cost += 2

    cdef void fill(self, const Index* ids, Index count, int worker, double* out) noexcept nogil:
        cdef Index i
        self.source.fill(ids, count, worker, out)
        for i in range(count):
            simd.apply_kernel(&self.function, out + i * self.stride, self.n_held)


@cython.final
cdef class TableTiles(Tiles):
    """Tiles read from a dense matrix, whose columns are the second set."""

    cdef Rows table

    def __init__(self, Rows table, Index width):
        self.table = table
        self.reserve(table.n, 8, width, 2)

    cdef void fill(self, const Index* ids, Index count, int worker, double* out) noexcept nogil:
        cdef RowView view = self.table.view
        cdef const Index* held = self.held
        cdef Index i, j
        for i in range(count):
            for j in range(self.n_held):
                out[j] = dense_value(&view, ids[i], held[j])
            out += self.stride


def apply_kernel(kernel, values):
    """Return the kernel of these dot products or squared distances."""
    cdef KernelFunction function = function_of(kernel)
    result = np.zeros(len(values) + 32)
    result[:len(values)] = values
    cdef double[::1] out = result
    simd.apply_kernel(&function, &out[0], len(values))
    return result[:len(values)]
