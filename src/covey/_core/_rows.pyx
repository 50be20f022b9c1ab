"""The one form in which kernels take data: dense or CSR, float32 or float64, any strides."""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport isnan, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from covey._core._builtins cimport load_shared, store_shared
from covey._core._pool cimport Task, ceil_div, parallel, round_up, threads_for
from covey._simd._dispatch cimport Frame, simd

import mmap

import numpy as np

cdef Index VALUES_PER_TASK = 1 << 16

cdef enum:
    MOST_COPIED = 256  # rows at a time


cdef RowView view_of(const double* values, Index n, Index d) noexcept nogil:
    return RowView(<const char*>values, n, d, d * sizeof(double), sizeof(double), False, NULL, NULL, NULL)


cdef void read_row(const RowView* view, Index row, double* out) noexcept nogil:
    """Write one row, dense and in float64."""
    cdef Index j
    cdef double factor = view.factors[row] if view.factors else 1
    if view.indptr:
        memset(out, 0, view.d * sizeof(double))
        for j in range(view.indptr[row], view.indptr[row + 1]):
            out[view.indices[j]] = stored_value(view, row, j)
    else:
        for j in range(view.d):
            out[j] = dense_value(view, row, j) * factor


cdef void copy_part(
    const RowView* view, Index row, Index height, Index column, Index width, const double* origin, bint single,
    void* out, Index stride,
) noexcept nogil:
    """Copy at most MOST_COPIED dense rows, less the origin, and only `width` of their columns, padded to fours."""
    cdef Index[MOST_COPIED] ids
    cdef RowView part = columns_of(view, column, width)
    count_from(row, height, ids)
    if single:
        simd.shift32(&part, ids, height, Frame(origin + column, 1), <float*>out, stride, NULL)
    else:
        simd.shift64(&part, ids, height, Frame(origin + column, 1), <double*>out, stride, NULL)


cdef struct Pass:  # a job over blocks of rows
    RowView view
    Index block
    void* out
    const double* origin


cdef int run_pass(Task task, RowView view, double width, void* out, const double* origin=NULL) except -1:
    cdef Pass job = Pass(view, round_up(1 + <Index>(VALUES_PER_TASK / (width + 1)), 4), out, origin)
    return parallel(task, &job, ceil_div(view.n, job.block), threads_for(view.n * width / 2))


cdef inline double higher(double a, double b) noexcept nogil:
    return a if a > b or isnan(a) else b


cdef struct Scan:
    RowView view
    double* largest  # one for each worker


cdef void scan_values(void* job, Index task, int worker) noexcept nogil:
    cdef const RowView* view = &(<Scan*>job).view
    cdef Index size = 4 if view.single else 8, first = task * VALUES_PER_TASK
    cdef Index last = min(first + VALUES_PER_TASK, view.n * view.d), row, column, count, j
    cdef double top = (<Scan*>job).largest[worker]
    while first < last:
        row, column = first // view.d, first % view.d
        count = min(view.d - column, last - first)
        if view.column_stride == size:
            top = higher(top, simd.largest(view.data + row * view.row_stride + column * size, count, view.single))
        else:
            for j in range(column, column + count):
                top = higher(top, abs(dense_value(view, row, j)))
        first += count
    (<Scan*>job).largest[worker] = top


cdef double largest_magnitude(RowView view) except? -1:
    cdef double[64] largest
    cdef int worker, threads = min(threads_for(view.n * view.d / 2), 64)
    cdef double top = 0
    if abs(view.row_stride) < abs(view.column_stride):  # walk in the order of memory
        view.n, view.d = view.d, view.n
        view.row_stride, view.column_stride = view.column_stride, view.row_stride
    if view.row_stride == view.d * view.column_stride:
        view.n, view.d = 1, view.n * view.d
    cdef Scan scan = Scan(view, &largest[0])
    memset(largest, 0, threads * sizeof(double))
    parallel(scan_values, &scan, ceil_div(view.n * view.d, VALUES_PER_TASK), threads)
    for worker in range(threads):
        top = higher(top, largest[worker])
    return top


cdef void copy_narrow(RowView view, Index first, Index count, cython.floating* out) noexcept nogil:
    cdef const char* column
    cdef Index i, j
    for j in range(view.d):
        column = view.data + j * view.column_stride
        for i in range(first, first + count):
            out[i * view.d + j] = (<const cython.floating*>(column + i * view.row_stride))[0]


cdef void copy_block(void* pointer, Index task, int worker) noexcept nogil:
    cdef const Pass* job = <Pass*>pointer
    cdef Index first = task * job.block, last = min(first + job.block, job.view.n), d = job.view.d, count
    cdef RowView view = job.view
    cdef Index size = 4 if view.single else 8
    cdef char* out
    view.factors = NULL
    while first < last:
        count, out = min(<Index>MOST_COPIED, last - first), <char*>job.out + first * d * size
        if d >= 4:
            copy_part(&view, first, count, 0, d - d % 4, job.origin, view.single, out, d)
            if d % 4:  # there is no room for padding
                copy_part(&view, first, count, d - 4, 4, job.origin, view.single, out + (d - 4) * size, d)
        elif view.single:
            copy_narrow(view, first, count, <float*>job.out)
        else:
            copy_narrow(view, first, count, <double*>job.out)
        first += count


cdef double squared_length(const RowView* view, Index row, double scale) noexcept nogil:
    cdef double total = 0, value
    cdef Index first = view.indptr[row] if view.indptr else 0, j
    for j in range(first, view.indptr[row + 1] if view.indptr else view.d):
        value = (stored_value(view, row, j) if view.indptr else dense_value(view, row, j)) * scale
        total += value * value
    return total


cdef void square_lengths(void* job, Index task, int worker) noexcept nogil:
    cdef RowView view = (<Pass*>job).view
    cdef Index block = (<Pass*>job).block, first = task * block, last = min(first + block, view.n), count, i
    cdef double* out = <double*>(<Pass*>job).out
    cdef Index[256] ids
    for i in range(first, last if view.indptr else first):
        out[i] = squared_length(&view, i, 1)
    while first < last and not view.indptr:
        count = min(256, last - first)
        count_from(first, count, ids)
        simd.pair_distances(&view, ids, (<Pass*>job).origin, NULL, count, out + first)
        first += count


cdef void find_fraction(void* job, Index task, int worker) noexcept nogil:
    cdef RowView view = (<Pass*>job).view
    cdef Index first = task * (<Pass*>job).block, i, j
    cdef bint* found = <bint*>(<Pass*>job).out
    cdef double value
    for i in range(first, first if load_shared(found) else min(first + (<Pass*>job).block, view.n)):
        for j in range(view.d):
            value = dense_value(&view, i, j)
            if not (abs(value) < 2.0 ** 30 and value == <int32_t>value):
                store_shared[bint](found, True)
                return


cdef double inverse_length(const RowView* view, Index row, double square) noexcept nogil:
    cdef double scale = 1
    if not 1e-200 < square < 1e200:  # its terms may have left float64's range
        scale = 2.0 ** 600 if square < 1 else 2.0 ** -600
        square = squared_length(view, row, scale)
    return scale / sqrt(square) if square > 1e-250 else 0


@cython.final
cdef class Rows:
    """A view of an aligned two-dimensional array or a canonical CSR matrix, of float32 or float64."""

    def __init__(self, X, bint scan=True):
        """Without `scan`, `largest` is left at zero and dense values are not read."""
        self.matrix = self.numbers = X
        self.n, self.d = X.shape
        self.view = view_of(NULL, self.n, self.d)
        self.sparse = not isinstance(X, np.ndarray)
        if self.sparse:
            self.view_sparse(X)
        else:
            self.view_dense(X)
            self.largest = largest_magnitude(self.view) if scan else 0

    cdef int view_dense(self, X) except -1:
        cdef Py_buffer buffer
        PyObject_GetBuffer(X, &buffer, PyBUF_STRIDES)
        self.view.data = <const char*>buffer.buf
        self.view.single = buffer.itemsize == 4
        self.view.row_stride = buffer.strides[0]
        self.view.column_stride = buffer.strides[1] if self.d > 1 else buffer.itemsize
        PyBuffer_Release(&buffer)
        self.width = self.d
        return 0

    cdef int view_sparse(self, X) except -1:
        cdef const int64_t[::1] indptr = np.ascontiguousarray(X.indptr, np.int64)
        cdef const int32_t[::1] indices = np.ascontiguousarray(X.indices, np.int32)
        cdef Rows values = Rows(np.require(X.data[:indptr[self.n]], requirements=["C", "A"])[None])
        self.arrays = indptr, indices, values
        self.view.data, self.view.single = values.view.data, values.view.single
        self.view.indptr, self.view.indices = &indptr[0], &indices[0] if indices.shape[0] else NULL
        self.width = values.d / <double>max(self.n, 1)
        self.largest = values.largest
        return 0

    @property
    def dtype(self):
        return self.matrix.dtype

    @property
    def mapped(self):
        """Whether the values lie in a memory map, which must not be copied."""
        owner = self.matrix
        while isinstance(owner, (np.ndarray, memoryview)):
            owner = owner.obj if isinstance(owner, memoryview) else owner.base
        return isinstance(owner, mmap.mmap)

    def scaled(self, factors):
        """Return a view that reads each row multiplied by its factor, to at most unit length."""
        cdef Rows other = Rows.__new__(Rows)
        cdef const double[::1] values = factors
        other.view, other.arrays, other.matrix, other.factors = self.view, self.arrays, self.matrix, factors
        other.numbers = self.numbers
        other.n, other.d, other.sparse, other.width = self.n, self.d, self.sparse, self.width
        other.view.factors, other.largest = &values[0], 1
        return other

    def squared_lengths(self, const double[::1] origin=None):
        """Only dense rows take an origin."""
        result = np.empty(self.n)
        cdef double[::1] out = result
        run_pass(square_lengths, self.view, self.width, &out[0], <const double*>NULL if origin is None else &origin[0])
        return result

    def are_whole(self):
        """Whether the rows are dense, and all their values whole numbers below 2 ** 30."""
        cdef bint found = self.sparse or self.factors is not None
        if not found:
            run_pass(find_fraction, self.view, self.width, &found)
        return not found

    def unit(self):
        """Return a view that reads each row at unit length. A row of zeros has the factor zero."""
        factors = self.squared_lengths()
        cdef double[::1] out = factors
        cdef Index i
        with nogil:
            for i in range(self.n):
                out[i] = inverse_length(&self.view, i, out[i])
        return self.scaled(factors)

    def in_row_order(self):
        """Return rows that are quick to visit many times: a copy, if their values lie apart."""
        if self.sparse or self.view.column_stride == self.matrix.itemsize or self.mapped:
            return self
        copy = np.empty((self.n, self.d), self.dtype)
        cdef unsigned char[:, ::1] out = copy.view(np.uint8)
        cdef double[::1] zero = np.zeros(self.d)
        run_pass(copy_block, self.view, min(self.width, 1023), &out[0, 0], &zero[0])  # tasks take whole cache lines
        cdef Rows rows = Rows(copy, self.largest == 0)
        rows.largest = rows.largest or self.largest
        return rows if self.factors is None else rows.scaled(self.factors)

    def subset(self, ids):
        """Return a copy of the rows `ids`."""
        part = Rows(self.matrix[ids])
        return part if self.factors is None else part.scaled(self.factors[ids])

    def between(self, Index first, Index last):
        """Return the rows from `first` up to `last`, without reading dense values."""
        if first == 0 and last >= self.n:
            return self
        cdef Rows part = Rows(self.matrix[first:last], False)
        part.largest = self.largest
        part.numbers = part.matrix if self.numbers is self.matrix else self.numbers[first:last]
        return part if self.factors is None else part.scaled(self.factors[first:last])

    def dense(self, wanted):
        """Return those rows as a float64 array."""
        cdef const Index[::1] ids = np.ascontiguousarray(wanted, np.intp)  # on Windows, RandomState draws int32
        result = np.empty((ids.shape[0], self.d))
        cdef double[:, ::1] out = result
        cdef Index i
        for i in range(ids.shape[0]):
            read_row(&self.view, ids[i], &out[i, 0])
        return result
