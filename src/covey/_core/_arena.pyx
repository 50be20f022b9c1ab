"""Working memory for kernels, freed with the object that owns it."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport uintptr_t
from libc.string cimport memset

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
        return start + (-<uintptr_t>start) % ALIGNMENT

    cdef void* zeros(self, Index count, Index item_size) except NULL:
        return memset(self.take(count, item_size), 0, count * item_size)
