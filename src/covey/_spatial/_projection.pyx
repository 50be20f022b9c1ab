"""Rows along a few orthonormal axes. No distance grows, so a search can screen pairs in few columns."""

cimport cython
from libc.math cimport sqrt

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel, round_up, threads_for
from covey._core._rows cimport Rows, count_from
from covey._simd._dispatch cimport TALLEST_TILE, Frame, Index, RowView, Tile, simd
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


cdef void project_task(void* pointer, Index task, int worker) noexcept nogil:
    cdef Job* job = <Job*>pointer
    cdef Index[TALLEST_TILE] ids
    cdef Index first = task * TALLEST_TILE, count = min(<Index>TALLEST_TILE, job.view.n - first)
    cdef float* room = job.rooms + worker * TALLEST_TILE * job.stride
    cdef Tile tile = Tile(room, NULL, job.panels, NULL, count, job.n_axes, job.view.d, job.stride, NULL, job.out_stride)
    count_from(first, count, ids)
    simd.shift32(&job.view, ids, count, job.frame, room, job.stride, job.norms + first)
    simd.project(&tile, job.out + first * job.out_stride)


@cython.final
cdef class Projection(Arena):
    """Works about a point amid `rows`, in units of 1 / `scale`."""

    cdef Frame frame
    cdef Index n_axes
    cdef float* panels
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
        cdef Rows source = Rows(axes)
        cdef Index[::1] ids = np.arange(source.n, dtype=np.intp)
        cdef Frame unchanged = Frame(<double*>self.zeros(source.d + 4, sizeof(double)), 1)
        self.n_axes = source.n
        self.panels = <float*>self.take(round_up(source.n, simd.panel32) * source.d, sizeof(float))
        simd.pack32(&source.view, &ids[0], source.n, unchanged, self.panels, NULL)
        wide = axes.astype(np.float64)
        cdef double growth = max(1.0, sqrt(np.abs(wide @ wide.T).sum(axis=1).max()))
        cdef double roundings = min(source.d, 65 + source.d / 64.0) + 2
        self.blur = growth - 1 + 1.05 * growth * (sqrt(source.n) * roundings + 2) * ROUNDOFF

    def apply(self, Rows rows):
        """Return the projected rows, and the squared length that each had before."""
        projected = np.empty((rows.n, round_up(self.n_axes, simd.panel32)), np.float32)
        norms = np.empty(rows.n, np.float32)
        cdef float[:, ::1] out = projected
        cdef float[::1] out_norms = norms
        cdef int threads = threads_for(rows.n * rows.d * (1 + self.n_axes / 16.0))
        cdef Index stride = round_up(rows.d, 4)
        cdef float[::1] rooms = np.empty(threads * TALLEST_TILE * stride, np.float32)
        cdef Job job = Job(
            rows.view, self.frame, self.panels, self.n_axes, out.shape[1], stride, &rooms[0], &out[0, 0], &out_norms[0]
        )
        parallel(project_task, &job, ceil_div(rows.n, TALLEST_TILE), threads)
        return Rows(projected[:, :self.n_axes], scan=False), norms
