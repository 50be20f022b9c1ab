from libc.stdint cimport int32_t

from covey._simd._dispatch cimport Index


cdef void settle(
    double* keys, int32_t* items, Index count, Index first, Index last, const int32_t* breakers
) noexcept nogil
