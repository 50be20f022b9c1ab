cimport cython
from libc.stdint cimport int64_t

from covey._core._builtins cimport prefetch
from covey._simd._dispatch cimport Index, RowView


@cython.final
cdef class Rows:
    cdef RowView view
    cdef object arrays  # keeps alive what the view points into
    cdef readonly object matrix, factors
    cdef public object numbers  # the matrix, or the integers or booleans that it was made from
    cdef readonly Index n, d
    cdef readonly bint sparse
    cdef readonly double width  # stored values in an average row
    cdef readonly double largest  # magnitude; NaN if there is one

    cdef int view_dense(self, X) except -1
    cdef int view_sparse(self, X) except -1


cdef RowView view_of(const double* values, Index n, Index d) noexcept nogil
cdef void read_row(const RowView* view, Index row, double* out) noexcept nogil
cdef void copy_part(
    const RowView* view, Index row, Index height, Index column, Index width, const double* origin, bint single,
    void* out, Index stride,
) noexcept nogil


cdef inline double dense_value(const RowView* view, Index row, Index column) noexcept nogil:
    """One value of a dense matrix, without its row's factor."""
    cdef const char* at = view.data + row * view.row_stride + column * view.column_stride
    return (<const float*>at)[0] if view.single else (<const double*>at)[0]


cdef inline double stored_value(const RowView* view, Index row, int64_t position) noexcept nogil:
    """The value at `position` of a CSR matrix, which lies in `row`."""
    cdef double value
    if view.single:
        value = (<const float*>view.data)[position]
    else:
        value = (<const double*>view.data)[position]
    return value * view.factors[row] if view.factors else value


cdef inline void prefetch_sparse(const RowView* view, const Index* ids, Index i, Index count) noexcept nogil:
    """Ask for the start of a CSR row a little after `ids[i]`. The hardware cannot foresee rows drawn at random."""
    cdef Index first = view.indptr[ids[min(i + 3, count - 1)]], line
    prefetch(view.indptr + ids[min(i + 8, count - 1)])
    for line in range(3):
        prefetch(view.data + first * (4 if view.single else 8) + 64 * line)
    for line in range(2):
        prefetch(view.indices + first + 16 * line)


cdef inline RowView columns_of(const RowView* view, Index first, Index count) noexcept nogil:
    cdef RowView part = view[0]
    part.data, part.d = view.data + first * view.column_stride, count
    return part


cdef inline void count_from(Index first, Index count, Index* ids) noexcept nogil:
    cdef Index i
    for i in range(count):
        ids[i] = first + i
