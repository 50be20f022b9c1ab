from covey._simd._dispatch cimport Index, RowView


cdef struct Compensated:  # a sum, and what rounding dropped from it
    double high, low


cdef inline void add_compensated(Compensated* total, double value) noexcept nogil:
    cdef double high = total.high + value, taken = high - total.high
    total.low += (total.high - (high - taken)) + (value - taken)
    total.high = high


cdef Compensated squared_norm(const double* point, Index d) noexcept nogil
cdef double row_norm(const RowView* view, Index row) noexcept nogil
cdef double distance_to_point(const RowView* view, Index row, const double* point, Compensated norm) noexcept nogil
