"""One pass of EM: each block's responsibilities are summed while they are in cache."""

cimport cython
from libc.math cimport M_LN2

from covey._core._rows cimport Rows
from covey._linalg._gaussians cimport Block, GaussianSet
from covey._linalg._scatter cimport Scatter
from covey._simd._dispatch cimport BLOCK, simd


@cython.final
cdef class Expectation(Scatter):
    """Weights each row by its responsibilities. The raw sums begin with the log-likelihood and the entropy."""

    cdef GaussianSet gaussians
    cdef const double[::1] cutoffs

    def __init__(self, Rows rows, weights, order, GaussianSet gaussians):
        Scatter.__init__(self, rows, weights, order, gaussians.model.k, gaussians.cost)

    def use(self, GaussianSet gaussians, cutoffs):
        """Set the mixture. A component gets nothing of a row where it is 2^cutoff of the likeliest, or less."""
        self.gaussians, self.cutoffs = gaussians, cutoffs

    cdef void weigh(self, const Block* block, const double* weights, double* totals) noexcept nogil:
        cdef double[BLOCK] densities, entropies
        self.pack(block)
        self.gaussians.fill(block)
        simd.share_out(&block.lines, weights, &self.cutoffs[0], densities, entropies)
        totals[0] += M_LN2 * simd.dot(weights, densities, block.lines.count)
        totals[1] += M_LN2 * simd.dot(weights, entropies, block.lines.count)
