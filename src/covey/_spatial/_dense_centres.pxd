from libc.stdint cimport int32_t

from covey._simd._dispatch cimport Frame, Index, RowView, Table
from covey._spatial._centres cimport CentreSearch, Nearest


cdef void central_point(const RowView* view, const Index* ids, Index n, double* out) noexcept nogil


cdef class DenseSearch(CentreSearch):
    cdef bint screened  # false when there are too few rows to repay making the table
    cdef Frame frame
    cdef Table table  # the centres in float32
    cdef float* panels  # for each worker
    cdef double* origin
    cdef Index* centre_ids

    cdef void fill_table(self) noexcept nogil
    cdef void screen(
        self, const Index* ids, Index count, const int32_t* candidates, Index n_candidates, bint direct,
        int worker, Nearest* out,
    ) noexcept nogil
    cdef void settle(
        self, Index row, const int32_t* candidates, Index n_candidates, int32_t* label, float* upper,
        float* lower,
    ) noexcept nogil
