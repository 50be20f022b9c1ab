cimport cython
from libc.stdint cimport int32_t, uint32_t

from covey._core._arena cimport Arena
from covey._simd._dispatch cimport Index


cdef struct Bag:  # what one tree learns from
    uint32_t tree_seed, state  # the seed of its splits, and the first state of their generator
    int32_t* columns
    int32_t* rows  # as drawn, perhaps with repeats
    int32_t* marks  # a zero for each row, lent to whoever leaves them so


cdef enum:
    WORDS = 624


cdef struct Twister:
    uint32_t[WORDS + 1] state
    uint32_t[WORDS] words  # tempered
    Index used


cdef struct Hat:  # one worker's means of drawing
    Twister stream
    Bag bag
    double* ends


@cython.final
cdef class Bagging(Arena):
    cdef readonly Index n, size, d, n_columns
    cdef int threads
    cdef bint bootstrap, weighted
    cdef const double[::1] weights, ends
    cdef Hat* hats
    cdef const double[::1] held
    cdef bint renumbers

    cdef Bag* draw(self, uint32_t seed, int worker) noexcept nogil
    cdef void draw_weighted(self, Hat* hat) noexcept nogil
