from covey._simd._dispatch cimport Index


cdef class Arena:
    cdef list blocks

    cdef void* take(self, Index count, Index item_size) except NULL
    cdef void* zeros(self, Index count, Index item_size) except NULL
