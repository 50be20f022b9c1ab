"""Tells whether a user has changed a fitted array, in the time that it takes to read it."""

from libc.string cimport memcmp

from covey._core._builtins cimport store_shared
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._simd._dispatch cimport Index

import numpy as np

cdef Index PER_TASK = 1 << 15  # values
NUMPY_TYPES = np.ndarray, np.generic


cdef struct Comparison:
    const char* shown
    const char* kept
    Index count, size, kept_size  # the sizes are those of a value
    bint changed


cdef void compare_part(void* comparison, Index task, int worker) noexcept nogil:
    cdef Comparison* job = <Comparison*>comparison
    cdef Index first = task * PER_TASK, count = min(PER_TASK, job.count - first), i
    cdef const char* shown = job.shown + first * job.size
    cdef const char* kept = job.kept + first * job.kept_size
    cdef int changed = 0
    if job.size == job.kept_size:
        changed = memcmp(shown, kept, count * job.size)
    else:
        for i in range(count):
            changed |= (<const float*>shown)[i] != <float>(<const double*>kept)[i]
    if changed:
        store_shared[bint](&job.changed, True)


cdef bint agree(shown, kept, dtype) except -1:
    if not isinstance(shown, NUMPY_TYPES) or shown.dtype != dtype or shown.shape != kept.shape:
        return False
    cdef const unsigned char[::1] values = shown.ravel().view(np.uint8), others = kept.ravel().view(np.uint8)
    if not values.shape[0]:
        return True
    cdef Comparison job = Comparison(
        <const char*>&values[0], <const char*>&others[0], shown.size, shown.itemsize, kept.itemsize, False
    )
    parallel(compare_part, &job, ceil_div(job.count, PER_TASK), threads_for(job.count / 2.0))
    return not job.changed


def is_rounding_of(value, unrounded):
    """Whether `value` is float32, and what the float64 array `unrounded` rounds to."""
    return agree(value, unrounded, np.float32)


def is_same_as(value, copy):
    """Whether `value` is a NumPy array with the type, shape and bits of `copy`."""
    return agree(value, copy, copy.dtype)
