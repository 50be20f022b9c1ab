"""Products of rows, less an origin, with a thin matrix.

BLAS would need a centred copy of all the rows, in one float type, and its bits depend on its threads.
"""

cimport cython
from libc.string cimport memset

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel, round_up, threads_for
from covey._core._rows cimport Rows, copy_part, count_from, dense_value
from covey._simd._dispatch cimport SHORTEST_DOT, TINY, Dots, Frame, Index, Product, RowView, simd

import numpy as np

from covey._core.memory import require_memory

cdef enum:
    HEIGHT = 48  # rows of the result that are found together
    TALL = 11 * HEIGHT  # the same in Fortran order, where a column's values should be read in long runs
    THIN = 4  # the most columns that `thin_sparse_dots` takes
    FEW_ROWS = 8

cdef enum Loop:
    UNROLLED  # for a tiny matrix
    SPARSE
    DOTS  # the terms lie across the lanes
    ACROSS  # the rows do
    TILES  # the columns of the result do

FLOATS = np.dtype(np.float64), np.dtype(np.float32)


cdef inline void copy_columns(
    const cython.floating* columns, Index stride, Index count, Index height, const double* origin, double* out
) noexcept nogil:
    cdef Index i, j
    cdef double centre
    for j in range(count):
        centre = origin[j]
        for i in range(height):
            out[j * height + i] = columns[j * stride + i] - centre


@cython.final
cdef class Multiplication(Arena):
    cdef RowView view, given
    cdef bint single, transposed, single_result, in_place
    cdef Loop loop
    cdef Index height, depth, k, width, per_task, stride, room_size
    cdef Index span  # columns of the thin matrix that are stored together
    cdef const double* origin
    cdef const double* offset
    cdef const double* zero
    cdef char* right
    cdef char* result
    cdef double* rooms  # for each worker: sums, then a copy of some rows

    cdef int lay_out(self, bint in_panels) except -1:
        """Copy the thin matrix into rows of `width` or, if `given` is its transpose, into panels of `span`."""
        cdef Index size = 4 if self.single else 8
        cdef int threads = threads_for(self.depth * self.k)
        self.zero = <double*>self.zeros(self.depth if in_panels else self.width, sizeof(double))
        if in_panels:
            self.span = simd.panel32 if self.single else simd.panel64
            self.right = <char*>self.take(self.depth * round_up(self.k, self.span), size)
            return parallel(panel_task, <void*>self, ceil_div(self.k, self.span), threads)
        self.right = <char*>self.zeros(self.depth * self.width, size)
        return parallel(lines_task, <void*>self, ceil_div(self.depth, DEPTH), threads)

    cdef void copy_lines(self, Index first) noexcept nogil:
        cdef Index count = min(<Index>DEPTH, self.depth - first), width = self.width, i, j
        cdef char* lines = self.right + first * width * (4 if self.single else 8)
        cdef RowView given = self.given
        if width > THIN or self.single:
            copy_part(&given, first, count, 0, self.k, self.zero, self.single, lines, width)
            return
        for j in range(self.k):
            for i in range(count):
                (<double*>lines)[i * width + j] = dense_value(&given, first + i, j)

    cdef void copy_panel(self, Index first) noexcept nogil:
        cdef Index count = min(self.span, self.k - first)
        cdef Index[32] ids
        count_from(first, count, ids)
        if self.single:
            simd.pack32(&self.given, ids, count, Frame(self.zero, 1), <float*>self.right + first * self.depth, NULL)
        else:
            simd.pack64(&self.given, ids, count, Frame(self.zero, 1), <double*>self.right + first * self.depth, NULL)

    cdef void add_dense(self, Index first, Index count, double* sums) noexcept nogil:
        cdef Index size = 4 if self.single else 8, start = 0, depth, lane
        cdef double* copy = sums + HEIGHT * self.width
        cdef Product product = Product(copy, 0, self.stride, 1, NULL, self.span, count, 0, 0, NULL, self.width)
        if self.in_place:
            product.group_stride, product.left_step = self.view.row_stride // size, self.view.column_stride // size
        if self.transposed:
            product.group_stride, product.left_step = product.left_step, product.group_stride
        memset(sums, 0, count * self.width * sizeof(double))
        while start < self.depth:
            product.depth = depth = min(<Index>DEPTH, self.depth - start)
            if self.in_place:
                product.left = self.view.data + (first * product.group_stride + start * product.left_step) * size
            elif self.transposed:
                copy_part(&self.view, start, depth, first, count, self.origin, self.single, copy, self.stride)
            else:
                copy_part(&self.view, first, count, start, depth, self.origin, self.single, copy, self.stride)
            lane = 0
            while lane < self.k:
                product.right, product.out = self.right + (lane * self.depth + start * self.span) * size, sums + lane
                product.n_lanes = min(self.span, self.k - lane)
                simd.add_product(&product, self.single)
                lane += self.span
            start += DEPTH

    cdef void add_by_dots(self, Index first, Index count, double* sums) noexcept nogil:
        """For a result too thin to fill the lanes, of contiguous rows that are read in place."""
        cdef Index size = 4 if self.single else 8, start = 0
        cdef Dots dots = Dots(NULL, count, self.view.row_stride // size, NULL, self.k, self.depth, 0, sums, self.width)
        memset(sums, 0, count * self.width * sizeof(double))
        while start < self.depth:
            dots.a, dots.b = self.view.data + first * self.view.row_stride + start * size, self.right + start * size
            dots.length = 4 * DEPTH if self.depth - start >= 4 * DEPTH + SHORTEST_DOT else self.depth - start
            simd.add_dots(&dots, self.single)
            start += dots.length

    cdef void add_across(self, Index first, Index count, double* sums) noexcept nogil:
        """For rows in Fortran order: they lie across the lanes, so each column of the result is a row here."""
        cdef Index size = 4 if self.single else 8, stride = self.view.column_stride // self.view.row_stride, start = 0
        cdef double* copy = sums + count * self.width
        cdef const char* part
        cdef Product product = Product(
            NULL, 0, 1, self.width, copy, stride if self.in_place else count, self.k, count, 0, sums, count
        )
        memset(sums, 0, self.k * count * sizeof(double))
        while start < self.depth:
            product.left = self.right + start * self.width * size
            product.depth = min(<Index>STREAMS, self.depth - start)
            part = self.view.data + first * self.view.row_stride + start * self.view.column_stride
            if self.in_place:
                product.right = part
            elif self.view.single:
                copy_columns(<const float*>part, stride, product.depth, count, self.origin + start, copy)
            else:
                copy_columns(<const double*>part, stride, product.depth, count, self.origin + start, copy)
            simd.add_product(&product, self.single)
            start += STREAMS

    cdef void add_sparse(self, Index first, Index count, double* sums) noexcept nogil:
        cdef const double* right = <const double*>self.right
        cdef Index[HEIGHT] ids
        if self.width <= THIN:
            simd.thin_sparse_dots(&self.view, first, count, right, self.width, sums)
        else:
            count_from(first, count, ids)
            simd.sparse_dots(&self.view, ids, count, right, self.width, sums)

    cdef void run(self, Index task, int worker) noexcept nogil:
        cdef Index first = task * self.per_task, last = min(first + self.per_task, self.height), count
        cdef Index down, across
        cdef double* sums = self.rooms + worker * self.room_size
        if self.loop == UNROLLED:
            simd.tiny_product(
                &self.view, first, last - first, self.origin, <const double*>self.right, self.k, self.offset,
                self.result + first * self.k * (4 if self.single_result else 8),
            )
            return
        while first < last:
            count, down, across = min(<Index>HEIGHT, last - first), self.width, 1
            if self.loop == SPARSE:
                self.add_sparse(first, count, sums)
            elif self.loop == DOTS:
                self.add_by_dots(first, count, sums)
            elif self.loop == ACROSS and count == HEIGHT:
                count = min(<Index>TALL, (last - first) // HEIGHT * HEIGHT)
                self.add_across(first, count, sums)
                down, across = 1, count
            else:
                self.add_dense(first, count, sums)
            if self.single_result:
                write(sums, count, self.k, down, across, self.offset, <float*>self.result + first * self.k)
            else:
                write(sums, count, self.k, down, across, self.offset, <double*>self.result + first * self.k)
            first += count


cdef inline void write(
    const double* sums, Index count, Index k, Index down, Index across, const double* offset, cython.floating* out
) noexcept nogil:
    cdef Index i, j
    if k == down == THIN:
        for i in range(count):
            for j in range(THIN):
                out[i * THIN + j] = <cython.floating>(sums[i * THIN + j] + offset[j])
        return
    if k < 8 or across > 1:
        for j in range(k):
            for i in range(count):
                out[i * k + j] = <cython.floating>(sums[i * down + j * across] + offset[j])
        return
    for i in range(count):
        for j in range(k):
            out[i * k + j] = <cython.floating>(sums[i * down + j] + offset[j])


cdef void lines_task(void* job, Index task, int worker) noexcept nogil:
    (<Multiplication>job).copy_lines(task * DEPTH)


cdef void panel_task(void* job, Index task, int worker) noexcept nogil:
    (<Multiplication>job).copy_panel(task * (<Multiplication>job).span)


cdef void multiply_task(void* job, Index task, int worker) noexcept nogil:
    (<Multiplication>job).run(task, worker)


cdef as_floats(array):
    return array if array.dtype in FLOATS and array.flags.aligned else array.astype(np.float64)


cdef inline Index lanes_of(Multiplication job) noexcept:
    return max((simd.panel32 if job.single else simd.panel64) // 2, 4)


cdef Loop loop_for(Multiplication job, Rows rows) except *:
    cdef Index size = 4 if rows.view.single else 8
    cdef bint plain = rows.factors is None
    if rows.sparse or job.transposed:
        return SPARSE if rows.sparse else TILES
    if max(rows.d, job.k) <= TINY and rows.view.single == job.single_result and plain and rows.matrix.flags.forc:
        return UNROLLED
    if job.in_place and rows.view.column_stride == size:
        if 4 * job.k <= 3 * lanes_of(job) and job.depth >= SHORTEST_DOT + 10 * (job.k - 1):
            return DOTS
    if rows.view.row_stride == size and plain and job.k <= 32 and (job.in_place or not job.single):
        return ACROSS
    return TILES


cdef Index width_for(Multiplication job) noexcept:
    """The columns of the thin matrix, with the padding that the loop reads."""
    if job.loop == DOTS or job.loop == UNROLLED or (job.loop == SPARSE and job.k <= 2):
        return job.k
    return THIN if job.loop == SPARSE and job.k <= THIN else round_up(job.k, lanes_of(job))


cdef int take_right(Multiplication job, right) except -1:
    """Give the job its thin matrix, in the layout that its loop reads."""
    job.span = job.width = width_for(job)
    cdef bint in_panels = job.loop == TILES and job.k > 64 and right.flags.f_contiguous
    if job.loop == DOTS:
        right = np.ascontiguousarray(right.T, np.float32 if job.single else np.float64)
    cdef Rows given = Rows(as_floats(right.T if in_panels else right), False)
    job.blocks.append(given)
    job.given, job.right = given.view, <char*>given.view.data
    cdef bint thin = job.width == job.k <= THIN and not (job.single or given.view.single)
    return 0 if job.loop == DOTS or (thin and given.matrix.flags.c_contiguous) else job.lay_out(in_panels)


def multiply(Rows rows, right, origin=None, offset=None, bint transposed=False, bint single=False, dtype=np.float64):
    """Return `(rows - origin) @ right + offset`, or the same with the difference `transposed`.

    With `single`, runs of products are summed in float32. Sparse rows take none of that, the origin or `transposed`.
    """
    cdef Multiplication job = Multiplication()
    single &= max(right.shape) > TINY  # it would gain nothing
    job.view, job.single, job.transposed, job.k = rows.view, single, transposed, right.shape[1]
    job.height, job.depth = (rows.d, rows.n) if transposed else (rows.n, rows.d)
    origin_fits, offset_fits = origin is None or origin.shape == (rows.d,), offset is None or offset.shape == (job.k,)
    if not (len(right) == job.depth and origin_fits and offset_fits):
        raise ValueError(f"The fitted arrays do not suit each other, or X with its {rows.d} columns.")
    require_memory(job.height * job.k * np.dtype(dtype).itemsize, "The result", "Pass fewer rows at a time.")
    result = np.empty((job.height, job.k), dtype)
    if not result.size:
        return result
    cdef const double[::1] origins = np.zeros(rows.d) if origin is None else np.ascontiguousarray(origin, np.float64)
    cdef const double[::1] offsets = np.zeros(job.k) if offset is None else np.ascontiguousarray(offset, np.float64)
    cdef bint plain = not (rows.sparse or transposed)
    if plain and rows.n < FEW_ROWS and job.k >= 2 * HEIGHT and job.depth >= 64:  # then `right` is best read in place
        few = rows.dense(np.arange(rows.n)) - origins
        result[:] = multiply(Rows(as_floats(right).T, False), few.T, single=single).T + offsets
        return result
    cdef Rows out = Rows(result, False)
    job.origin, job.offset = &origins[0], &offsets[0]
    job.result, job.single_result = <char*>out.view.data, out.view.single
    job.in_place = origin is None and rows.view.single == single and not transposed and rows.view.column_stride > 0
    job.loop = loop_for(job, rows)
    take_right(job, right)
    run_all(job, rows)
    return result


cdef int run_all(Multiplication job, Rows rows) except -1:
    job.stride = HEIGHT if job.transposed else round_up(min(rows.d, <Index>DEPTH), 4) | (16 if rows.d > 64 else 0)
    job.room_size = round_up(HEIGHT * job.width + (DEPTH if job.transposed else HEIGHT) * job.stride, 8)
    if job.loop == ACROSS:
        job.room_size = max(job.room_size, TALL * (job.width + STREAMS))
    cdef double terms = rows.n if job.transposed else rows.width
    cdef double cost = (1 if job.loop == UNROLLED else 10) + job.k + terms * (0.5 + job.width / 8.0)
    cdef int threads = threads_for(job.height * cost)
    # A few sparse rows often hold most of the values.
    cdef Index shares = threads * (64 if rows.sparse else 2 if job.loop == ACROSS else 8)
    job.per_task = round_up(1 + min(job.height // shares, <Index>(2e6 / cost)), HEIGHT)
    job.rooms = <double*>job.take(threads * job.room_size, sizeof(double))
    return parallel(multiply_task, <void*>job, ceil_div(job.height, job.per_task), threads)
