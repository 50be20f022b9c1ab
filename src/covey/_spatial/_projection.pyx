"""Rows along a few orthonormal axes. No distance grows, so a search can screen pairs in few columns."""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int16_t, uintptr_t

from covey._core._pool cimport ceil_div, parallel, round_up, threads_for
from covey._core._rows cimport count_from
from covey._simd._dispatch cimport TALLEST_TILE, Frame, Index, Rounding, RowView, Table, Tile, simd
from covey._spatial._centres cimport scale_for
from covey._spatial._dense_centres cimport central_point

import numpy as np

cdef double ROUNDOFF = 2.0 ** -24


cdef struct Job:
    RowView view
    Frame frame
    const float* panels
    Index n_axes, out_stride, stride
    float* rooms
    float* out
    float* norms
    Quantised rounded


cdef void project_task(void* pointer, Index task, int worker) noexcept nogil:
    cdef Job* job = <Job*>pointer
    cdef Index[TALLEST_TILE] ids
    cdef Index first = task * TALLEST_TILE, count = min(<Index>TALLEST_TILE, job.view.n - first)
    cdef float* room = job.rooms + worker * TALLEST_TILE * job.stride
    cdef Tile tile = Tile(room, NULL, job.panels, NULL, count, job.n_axes, job.view.d, job.stride, NULL, job.out_stride)
    count_from(first, count, ids)
    simd.shift32(&job.view, ids, count, job.frame, room, job.stride, job.norms + first)
    simd.project(&tile, job.out + first * job.out_stride)
    cdef Table table = Table(room, job.norms + first, job.view.d, job.stride, 0)
    if job.rounded.values:
        simd.quantise(
            &table, count, <int16_t*>job.rounded.values + first * job.stride, <Rounding*>job.rounded.roundings + first
        )


@cython.final
cdef class Projection(Arena):
    """Works about a point amid `rows`, in units of 1 / `scale`."""

    cdef Frame frame
    cdef readonly Index n_axes
    cdef float[::1] panels
    cdef readonly double scale
    cdef readonly double blur  # the most that a result is off, as a share of its row's length

    def __init__(self, Rows rows):
        cdef double* origin = <double*>self.zeros(2 * rows.d + 16, sizeof(double))
        central_point(&rows.view, NULL, rows.n, origin)
        self.scale = scale_for(rows.largest)
        self.frame = Frame(origin, self.scale)

    def centred(self, Rows rows, const Index[::1] ids):
        """Return the rows `ids` in those units, as float32."""
        result = np.empty((ids.shape[0], round_up(rows.d, 4)), np.float32)
        cdef float[:, ::1] out = result
        simd.shift32(&rows.view, &ids[0], ids.shape[0], self.frame, &out[0, 0], out.shape[1], NULL)
        return result[:, :rows.d]

    def use_axes(self, axes):
        """Take the rows of a float32 array as the axes. Any want of orthonormality goes into `blur`."""
        self.n_axes, self.panels = len(axes), in_panels(axes)
        cdef double roundings = min(axes.shape[1], 65 + axes.shape[1] / 64.0) + 2
        overlaps = np.abs(products(axes, axes)).sum(axis=1, dtype=np.float64) + 1.05 * len(axes) * roundings * ROUNDOFF
        cdef double growth = max(1.0, sqrt(overlaps.max()))
        self.blur = growth - 1 + 1.05 * growth * (sqrt(len(axes)) * roundings + 2) * ROUNDOFF

    def apply(self, Rows rows, bint with_rounded):
        """Return the rows along the axes and, `with_rounded`, in 16 bits."""
        return project(rows, self.frame, self.panels, self.n_axes, with_rounded)


@cython.final
cdef class Projected(Arena):
    """What a `Projection` makes of some rows."""


cdef float[::1] in_panels(matrix):
    cdef Rows rows = Rows(matrix, scan=False)
    cdef Index[::1] ids = np.arange(rows.n, dtype=np.intp)
    cdef double[::1] zero = np.zeros(rows.d + 4)
    room = np.empty(round_up(rows.n, simd.panel32) * rows.d + 16, np.float32)
    cdef float[::1] panels = room
    panels = panels[-<uintptr_t>&panels[0] % 64 // 4:]
    simd.pack32(&rows.view, &ids[0], rows.n, Frame(&zero[0], 1), &panels[0], NULL)
    return panels


cdef Projected project(Rows rows, Frame frame, const float[::1] panels, Index count, bint with_rounded):
    keys = np.empty((rows.n, round_up(count, simd.panel32)), np.float32)
    cdef float[:, ::1] out = keys
    cdef Projected result = Projected()
    cdef int threads = threads_for(rows.n * rows.d * (1 + count / 16.0))
    cdef Index stride = round_up(rows.d, 32)
    cdef float[::1] rooms = np.zeros(threads * TALLEST_TILE * stride, np.float32)
    result.scale, result.norms = frame.scale, <float*>result.take(rows.n, sizeof(float))
    if with_rounded:
        result.rounded.values, result.rounded.stride = <int16_t*>result.take(rows.n, 2 * stride), stride
        result.rounded.roundings = <Rounding*>result.take(rows.n, sizeof(Rounding))
    cdef Job job = Job(
        rows.view, frame, &panels[0], count, out.shape[1], stride, &rooms[0], &out[0, 0], result.norms, result.rounded
    )
    parallel(project_task, &job, ceil_div(rows.n, TALLEST_TILE), threads)
    result.keys = Rows(keys[:, :count], scan=False)
    return result


def products(a, b):
    """Return `a @ b.T` in float32. BLAS would leave its threads spinning through the search that follows."""
    cdef double[::1] zero = np.zeros(a.shape[1] + 4)
    return project(Rows(a, scan=False), Frame(&zero[0], -1), in_panels(b), len(b), False).keys.matrix


def orthonormalised(vectors):
    """Return unit rows, each at right angles to those before it, or zeros where nothing new is left."""
    result = np.zeros((len(vectors), round_up(vectors.shape[1], 16)), np.float32)
    result[:, :vectors.shape[1]] = vectors / np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-30)
    cdef float[:, ::1] rows = result
    cdef Index width = rows.shape[1], i, j, _
    cdef float before, after
    with nogil:
        for i in range(rows.shape[0]):
            before = dot(&rows[i, 0], &rows[i, 0], width)
            for _ in range(2):  # the second pass removes what rounding left in the first
                for j in range(i):
                    add_multiple(&rows[i, 0], &rows[j, 0], -dot(&rows[i, 0], &rows[j, 0], width), width)
            after = dot(&rows[i, 0], &rows[i, 0], width)
            for j in range(width):
                rows[i, j] *= <float>(1 / sqrt(after)) if after > 1e-12 * before else 0
    return result[:, :vectors.shape[1]]


cdef inline float dot(const float* a, const float* b, Index width) noexcept nogil:
    cdef float[16] sums = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
    cdef Index part, i
    for part in range(width // 16):
        for i in range(16):
            sums[i] += a[16 * part + i] * b[16 * part + i]
    for i in range(1, 16):
        sums[0] += sums[i]
    return sums[0]


cdef inline void add_multiple(float* to, const float* vector, float factor, Index width) noexcept nogil:
    cdef Index i
    for i in range(width):
        to[i] += factor * vector[i]
