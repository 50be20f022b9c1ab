from libc.stdint cimport int32_t

from covey._core._arena cimport Arena
from covey._core._rows cimport Rows
from covey._simd._dispatch cimport Index


cdef enum:
    BATCH = 1024  # the most rows in one call of `nearest` or `measure`


cdef struct Nearest:
    # With room to write whole panels.
    int32_t[BATCH + 32] labels
    float[BATCH + 32] upper  # at least the distance to that centre, times `scale`
    float[BATCH + 32] lower  # at most the distance to any other candidate, times `scale`


cdef class CentreSearch(Arena):
    cdef Rows rows
    cdef Index k
    cdef int threads
    cdef int32_t* everyone  # 0, 1, ..., k - 1
    cdef unsigned char[::1] ties  # see `watch_ties`
    cdef bint needs_bounds  # if not, `nearest` need write only the labels
    cdef readonly bint met_extremes  # whether a dense row had no finite distance to any centre
    cdef double scale  # a power of two that brings distances into float32's range

    cpdef set_centres(self, centres)
    cdef void nearest(
        self, const Index* ids, Index count, const int32_t* candidates, Index n_candidates, int worker,
        Nearest* out,
    ) noexcept nogil
    cdef void measure(
        self, const Index* ids, const int32_t* labels, Index count, int worker, double* out
    ) noexcept nogil
    cdef Index rows_per_task(self, Index wanted) noexcept


cdef double scale_for(double extent) noexcept nogil


cdef inline float rounded_up(double value) noexcept nogil:
    return <float>(value * (1 + 2e-7) + 1e-30)


cdef inline float rounded_down(double value) noexcept nogil:
    return <float>min(value * (1 - 2e-7) - 1e-30, 1e30)
