from covey._linalg._gaussians cimport Block, Blocks
from covey._simd._dispatch cimport Index, Moments, Order


cdef class Scatter(Blocks):
    cdef Order order
    cdef const double[::1] weights
    cdef bint weighted, by_panels
    cdef Index slots, slot_size, blocks_per_task, round
    cdef double* sums  # for each slot: two totals, padded to 8, and then the records
    cdef double* pivots
    cdef double* gaps  # for each worker

    cdef void weigh(self, const Block* block, const double* weights, double* totals) noexcept nogil
    cdef void add_blocks(self, Index slot, int worker) noexcept nogil
    cdef void add_block(self, Index number, double* sums, int worker) noexcept nogil


cdef bint centre_record(
    const double* record, const double* pivot, Order order, Index d, double floor, double* mean, double* scatter
) noexcept nogil
