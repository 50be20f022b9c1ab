from covey._simd._dispatch cimport Index


cdef struct Determinant:
    double log
    bint deficient  # a column depends on those before it, to within rounding


cdef Index factor_room(Index d) noexcept nogil
cdef Determinant whitening_factor(
    const double* matrix, Index d, double floor, double* room, double* out
) noexcept nogil
