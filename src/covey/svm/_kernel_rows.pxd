cimport cython
from libc.stdint cimport int64_t

from covey._core._arena cimport Arena
from covey._simd._dispatch cimport Index

cdef enum:
    MOST_AT_ONCE = 12  # rows that are computed together


@cython.final
cdef class KernelRows(Arena):
    cdef list parts
    cdef void** tiles  # of the parts
    cdef Index part_width, n_active, stride, capacity, n_slots, n_used
    cdef double cost  # of one value, in cycles
    cdef Index* ids  # of the active variables' rows
    cdef float* memory
    cdef Index* slots  # by variable; -1 if its row is not kept
    cdef Index* owners  # by slot
    cdef int64_t* last_uses  # by slot
    cdef int64_t clock
    cdef Index n_wanted
    cdef Index[MOST_AT_ONCE] wanted_ids
    cdef float* wanted_rows[MOST_AT_ONCE]

    cdef int hold(self, const Index[::1] ids) except -1
    cdef const float* find(self, Index variable) noexcept nogil
    cdef Index batch_size(self) noexcept nogil
    cdef const float* compute(self, const Index* variables, Index count) noexcept nogil
    cdef Index free_slot(self) noexcept nogil
    cdef void release(self, Index variable) noexcept nogil
    cdef void fill_part(self, Index part) noexcept nogil
