from libc.stdint cimport int32_t

from covey._simd._dispatch cimport Frame, Index, RowView, Table
from covey._spatial._centres cimport CentreSearch, Nearest


cdef void central_point(const RowView* view, const Index* ids, Index n, double* out) noexcept nogil


cdef class DenseSearch(CentreSearch):
    cdef const double[:, ::1] centres
    cdef bint screened  # false when there are too few rows to repay making the table
    cdef Frame frame
    cdef Table table  # the centres in float32
    cdef float* panels  # for each worker
    cdef float* zoomed  # for each worker: a table with another origin, its norms, and candidates
    cdef double* pivots  # for each worker: that origin
    cdef double* origin
    cdef Index* centre_ids

    cdef void fill(self, Table* table, Frame frame) noexcept nogil
    cdef Index zoom(
        self, const Index* ids, int32_t* places, Index count, const int32_t* candidates, Index n_candidates,
        int worker, Nearest* out,
    ) noexcept nogil
    cdef void settle(
        self, Index row, const int32_t* candidates, Index n_candidates, int32_t* label, float* upper,
        float* lower,
    ) noexcept nogil
