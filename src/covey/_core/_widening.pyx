"""Copies integers and floats into float64, on all threads."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from covey._core._arena cimport Arena
from covey._core._pool cimport parallel, threads_for
from covey._simd._dispatch cimport Index

import numpy as np

ctypedef fused number:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float
    double

WIDENABLE = tuple(map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]))


cdef struct Part:
    const char* data
    char kind  # NumPy's letter for it
    Index size, n, d, row_stride, column_stride
    double* out


cdef void widen(const number* data, Part part) noexcept nogil:
    cdef const number* row
    cdef double* out = part.out
    cdef Index step = part.column_stride // <Index>sizeof(number), i, j
    for i in range(part.n):
        row = <const number*>(<const char*>data + i * part.row_stride)
        for j in range(part.d):
            out[j] = <double>row[j * step]
        out += part.d


cdef void widen_task(void* parts, Index task, int worker) noexcept nogil:
    cdef Part part = (<Part*>parts)[task]
    cdef Index i
    if part.kind == b"f" and part.size == 4:
        widen(<const float*>part.data, part)
    elif part.kind == b"f":
        widen(<const double*>part.data, part)
    elif part.kind == b"i" and part.size == 1:
        widen(<const int8_t*>part.data, part)
    elif part.kind == b"i" and part.size == 2:
        widen(<const int16_t*>part.data, part)
    elif part.kind == b"i" and part.size == 4:
        widen(<const int32_t*>part.data, part)
    elif part.kind == b"i":
        widen(<const int64_t*>part.data, part)
    elif part.size == 1:
        widen(<const uint8_t*>part.data, part)
    elif part.size == 2:
        widen(<const uint16_t*>part.data, part)
    elif part.size == 4:
        widen(<const uint32_t*>part.data, part)
    else:
        widen(<const uint64_t*>part.data, part)
    for i in range(part.n * part.d if part.kind == b"b" else 0):  # any byte but zero is true
        part.out[i] = 1.0 if part.out[i] else 0.0


def widened(list tables):
    """Return the values of aligned two-dimensional arrays of WIDENABLE types, each row by row, in one vector."""
    result = np.empty(sum([table.size for table in tables]))
    cdef double[::1] out = result
    cdef Arena arena = Arena()
    cdef Part* parts = <Part*>arena.take(len(tables), sizeof(Part))
    cdef Py_buffer view
    cdef Index done = 0, i
    for i, table in enumerate(tables):
        PyObject_GetBuffer(table, &view, PyBUF_STRIDES)
        parts[i] = Part(
            <const char*>view.buf, ord(table.dtype.kind), view.itemsize, view.shape[0], view.shape[1], view.strides[0],
            view.strides[1], &out[0] + done,
        )
        PyBuffer_Release(&view)
        done += parts[i].n * parts[i].d
    parallel(widen_task, parts, len(tables), threads_for(done))
    return result
