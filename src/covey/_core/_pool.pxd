from covey._simd._dispatch cimport Index

ctypedef void (*Task)(void* job, Index index, int worker) noexcept nogil

cdef int threads_for(double work) noexcept nogil
cdef int parallel(Task task, void* job, Index count, int threads) except -1
cdef void parallel_step(Task task, void* job, Index count, int threads) noexcept nogil


cdef inline Index ceil_div(Index total, Index size) noexcept nogil:
    return (total + size - 1) // size


cdef inline Index round_up(Index total, Index size) noexcept nogil:
    return ceil_div(total, size) * size


cdef inline int threads_for_once(double work) noexcept nogil:
    """Like `threads_for`, for a job that would have to wake them, and is not soon followed by another."""
    return threads_for(work) if work > 4e6 else 1
