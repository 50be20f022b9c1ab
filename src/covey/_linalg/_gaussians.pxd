cimport cython

from covey._core._arena cimport Arena
from covey._core._rows cimport Rows
from covey._simd._dispatch cimport Gaussians, Index, Lines, RowView


cdef struct Block:
    Index first  # row
    Lines lines
    double* panels
    double* spare  # as large as the panels, or as the rows padded like records


cdef class Blocks(Arena):
    cdef Rows rows
    cdef Index k, size, count
    cdef int threads
    cdef const double* zero
    cdef double* rooms
    cdef Index room_size

    cdef int reserve(self, Rows rows, Index k, double cost) except -1
    cdef Block open(self, Index number, int worker) noexcept nogil
    cdef void pack(self, const Block* block) noexcept nogil
    cdef void copy(self, const Block* block, const double* origin) noexcept nogil


@cython.final
cdef class GaussianSet(Arena):
    cdef Gaussians model
    cdef object arrays, given
    cdef const double* shared  # the factor of all, if the rows are to be whitened once
    cdef const double* origin  # of those whitened rows
    cdef double cost  # of one row, in cycles

    cdef int whiten_means(self) except -1
    cdef void fill(self, const Block* block) noexcept nogil
