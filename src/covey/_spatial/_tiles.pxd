from covey._core._arena cimport Arena
from covey._simd._dispatch cimport Index


cdef class Tiles(Arena):
    cdef Index n  # rows
    cdef Index height  # the most rows in one tile
    cdef Index width  # the most rows held
    cdef Index stride  # between the rows of a tile
    cdef double cost  # of one distance, in cycles
    cdef int threads
    cdef Index* held
    cdef Index n_held
    cdef double* room

    cdef int reserve(self, Index n, Index height, Index width, double cost) except -1
    cdef int hold(self, const Index* ids, Index count) except -1
    cdef double* compute(self, const Index* ids, Index count, int worker) noexcept nogil
    cdef void fill(self, const Index* ids, Index count, int worker, double* out) noexcept nogil
    cdef int check(self) except -1


cdef class DerivedTiles(Tiles):
    cdef Tiles source
