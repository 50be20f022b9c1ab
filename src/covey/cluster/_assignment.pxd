from libc.stdint cimport int32_t

from covey._core._arena cimport Arena
from covey._simd._dispatch cimport Index
from covey._spatial._centres cimport CentreSearch


cdef struct Move:
    int32_t offset  # of the row in its block
    int32_t source  # the cluster that it left, or -1


cdef class Assignment(Arena):
    cdef CentreSearch search
    cdef Index n, k, block, n_blocks
    cdef readonly object labels
    cdef int32_t* label
    cdef float* upper  # at least each row's distance to its centre, in the search's scale
    cdef float* drifts  # at least how far each centre has just moved
    cdef bint bounded  # whether the bounds held before that move
    cdef Move* moves  # of the last update, in order; each block's start at its first row
    cdef Index* n_moves  # for each block

    cdef int prepare(self) except -1
    cdef Move* update_block(self, Index first, Index count, Move* moves, int worker) noexcept nogil
