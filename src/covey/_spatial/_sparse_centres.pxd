from cython cimport floating

from covey._simd._dispatch cimport Index, RowView


cdef struct Compensated:  # a sum, and what rounding dropped from it
    double high, low


cdef Compensated squared_norm(const floating* point, Index d) noexcept nogil
cdef double row_norm(const RowView* view, Index row) noexcept nogil
cdef double distance_to_point(const RowView* view, Index row, const floating* point, Compensated norm) noexcept nogil
