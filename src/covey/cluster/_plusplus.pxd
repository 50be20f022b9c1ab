from libc.stdint cimport uint32_t

from covey._core._arena cimport Arena
from covey._core._rows cimport Rows
from covey._simd._dispatch cimport Index


cdef enum:
    LONGEST_BLOCK = 2048


cdef struct Block:
    double potential  # the weighted sum of its rows' squared distances to their nearest seeds
    double summed  # the potential when it was last summed afresh
    double gain  # from the candidate last measured


cdef class Seeder(Arena):
    cdef Rows rows
    cdef const double[::1] weights
    cdef bint weighted
    cdef Index n, trials, block, n_blocks
    cdef int threads
    cdef Block* parts
    cdef double* closest  # each row's squared distance to its nearest seed
    cdef double* measured  # the same to the candidate last measured, for each block's marked rows
    cdef Index* candidates
    cdef double* bounds  # on the gain, by block and candidate
    cdef uint32_t* marks  # a bit for each block, candidate and row
    cdef double* point  # the candidate being measured
    cdef Index trial  # and its place among the candidates

    # Dense and sparse rows differ in these.
    cdef int begin(self, Index first) except -1
    cdef void load_candidates(self) noexcept
    cdef void screen(self, Index block, int worker) noexcept nogil
    cdef void load_point(self, Index row) noexcept
    cdef void distances_to_point(self, const Index* ids, Index count, double* out) noexcept nogil
    cdef void note_closest(self, const Index* ids, Index count) noexcept nogil

    cdef Index draw(self, double share) noexcept
    cdef Index marked(self, Index block, Index* ids) noexcept nogil
    cdef void measure_block(self, Index block) noexcept nogil
    cdef double measure(self, Index trial) except? -1
    cdef double potential_left(self, Index trial) except? -1
    cdef bint wins_close_call(self, Index trial, Index rival) except -1
    cdef void adopt_block(self, Index block) noexcept nogil
    cdef int adopt(self) except -1
    cdef Index add_best(self, const double* shares, double* bounds) except -1

    cdef inline double weight(self, Index row) noexcept nogil:
        return self.weights[row] if self.weighted else 1

    cdef inline Index block_size(self, Index block) noexcept nogil:
        return min(self.block, self.n - block * self.block)

    cdef inline uint32_t* marks_of(self, Index block, Index trial) noexcept nogil:
        return self.marks + (block * self.trials + trial) * (self.block // 32)
