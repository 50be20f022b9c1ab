from covey._simd._dispatch cimport Index


cdef class Arena:
    cdef list blocks

    cdef void* take(self, Index count, Index item_size) except NULL
    cdef void* zeros(self, Index count, Index item_size) except NULL


cdef struct Pile:
    char* data
    Index size, room  # in bytes


cdef class Piles:
    cdef Pile* piles
    cdef Index count
    cdef bint failed

    cdef void* extend(self, Index pile, Index size) noexcept nogil
    cdef int check(self) except -1
