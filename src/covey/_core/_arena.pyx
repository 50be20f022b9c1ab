"""Working memory for kernels, freed with the object that owns it."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memset

from covey._core._builtins cimport store_shared

from numpy import empty, uint8

cdef Index ALIGNMENT = 64


cdef class Arena:
    """A base for kernel classes. NumPy allocates, so failure is a MemoryError and tracemalloc sees it."""

    def __cinit__(self):
        self.blocks = []

    cdef void* take(self, Index count, Index item_size) except NULL:
        cdef Py_buffer buffer
        block = empty(count * <object>item_size + ALIGNMENT, uint8)
        self.blocks.append(block)
        PyObject_GetBuffer(block, &buffer, PyBUF_SIMPLE)
        cdef char* start = <char*>buffer.buf
        PyBuffer_Release(&buffer)
        return start + ALIGNMENT - <uintptr_t>start % ALIGNMENT  # as late as may be, so a sanitiser sees overruns

    cdef void* zeros(self, Index count, Index item_size) except NULL:
        return memset(self.take(count, item_size), 0, count * item_size)


cdef class Piles:
    """Buffers that tasks can grow without the GIL, each from one thread at a time."""

    def __cinit__(self, Index count):
        self.piles = <Pile*>calloc(count, sizeof(Pile))
        if self.piles == NULL:
            raise MemoryError
        self.count = count

    def __dealloc__(self):
        cdef Index i
        for i in range(self.count):
            free(self.piles[i].data)
        free(self.piles)

    cdef void* extend(self, Index pile, Index size) noexcept nogil:
        """Where to write `size` more bytes, or NULL if there is no memory. The pile may move."""
        cdef Pile* own = self.piles + pile
        cdef Index room = (own.size + size) * 3 // 2 + 64
        cdef void* moved
        if own.size + size >= own.room:
            moved = realloc(own.data, room)
            if moved == NULL:
                store_shared[bint](&self.failed, True)
                return NULL
            own.data, own.room = <char*>moved, room
        own.size += size
        return own.data + own.size - size

    cdef int check(self) except -1:
        if self.failed:
            raise MemoryError("There is not enough memory for the pairs of neighbours found.")
        return 0
