cimport cython

from covey._core._arena cimport Arena
from covey._core._rows cimport Rows
from covey._simd._dispatch cimport Quantised


@cython.final
cdef class Projected(Arena):
    cdef Rows keys  # the rows along the axes, negated
    cdef float* norms  # squared, of the rows before
    cdef double scale  # of all these, from the rows' own units
    cdef Quantised rounded  # the rows in all their columns; its values are null if they are not kept
