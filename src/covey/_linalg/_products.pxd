from covey._simd._dispatch cimport Index, RowView

cdef enum:
    DEPTH = 256  # the most terms that are summed in the operands' type
    STREAMS = 12  # runs of memory that the hardware can follow at once


cdef void copy_part(
    const RowView* view, Index row, Index height, Index column, Index width, const double* origin, bint single,
    void* out, Index stride,
) noexcept nogil
