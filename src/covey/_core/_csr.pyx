"""Checks the structure of a CSR matrix, which kernels then trust."""

from libc.stdint cimport int32_t, int64_t, uint32_t

from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._simd._dispatch cimport Index

import numpy as np

cdef Index ROWS_PER_TASK = 4096

cdef enum Finding:  # from best to worst
    CANONICAL, UNORDERED, MALFORMED


cdef struct Job:
    const int64_t* indptr
    const int32_t* indices
    Index n, d, stored
    unsigned char* findings  # for each task


cdef Finding inspect(const Job* job, Index first, Index last) noexcept nogil:
    cdef const int64_t* indptr = job.indptr
    cdef const int32_t* indices = job.indices
    cdef uint32_t d = <uint32_t>job.d, outside = 0, steps_back = 0
    cdef Index i, p
    for i in range(first, last):
        outside |= indptr[i] > indptr[i + 1]
    if outside or indptr[first] < 0 or indptr[last] > job.stored:
        return MALFORMED
    # Counted over all the values at once, which vectorises. Only a new row may step back.
    for p in range(indptr[first], indptr[last]):
        outside |= <uint32_t>indices[p] >= d
    for p in range(indptr[first] + 1, indptr[last]):
        steps_back += indices[p] <= indices[p - 1]
    for i in range(first + 1, last):
        if indptr[first] < indptr[i] < indptr[i + 1]:
            steps_back -= indices[indptr[i]] <= indices[indptr[i] - 1]
    return MALFORMED if outside else UNORDERED if steps_back else CANONICAL


cdef void inspect_task(void* pointer, Index task, int worker) noexcept nogil:
    cdef Job* job = <Job*>pointer
    job.findings[task] = inspect(job, task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, job.n))


cdef Finding worst_finding(X) except *:
    cdef Index n = X.shape[0], stored = min(len(X.indices), len(X.data))
    narrowed = np.ascontiguousarray(X.indices, np.int32)
    wrapped = X.indices.dtype != np.int32 and not np.array_equal(narrowed, X.indices)
    if wrapped or len(X.indptr) != n + 1 or X.indptr[0] != 0:
        return MALFORMED
    cdef const int64_t[::1] indptr = np.ascontiguousarray(X.indptr, np.int64)
    cdef const int32_t[::1] indices = narrowed
    findings = bytearray(ceil_div(n, ROWS_PER_TASK))
    cdef const int32_t* columns = &indices[0] if indices.shape[0] else NULL
    cdef Job job = Job(&indptr[0], columns, n, X.shape[1], stored, findings)
    parallel(inspect_task, &job, len(findings), threads_for(stored + 4 * n))
    return max(findings)


cdef bint repeats_columns(X) except -1:
    cdef const int64_t[::1] indptr = np.ascontiguousarray(X.indptr, np.int64)
    cdef const int32_t[::1] indices = np.ascontiguousarray(X.indices, np.int32)
    cdef int64_t[::1] last_places = np.empty(X.shape[1], np.int64)
    cdef Index row, p, repeats = 0
    with nogil:
        for row in range(indptr.shape[0] - 1):
            for p in range(indptr[row], indptr[row + 1]):
                last_places[indices[p]] = p
            for p in range(indptr[row], indptr[row + 1]):
                repeats += last_places[indices[p]] != p
    return repeats > 0


def is_canonical(X, bint any_order=False):
    """Whether each row lists its columns once and, unless in `any_order`, ascending. Raises if X is malformed."""
    if X.shape[1] >= 2 ** 31:
        raise ValueError(f"A sparse matrix must have fewer than 2**31 columns; X has {X.shape[1]:,}.")
    cdef Finding finding = worst_finding(X)
    if finding == MALFORMED:
        raise ValueError("X is a malformed sparse matrix: its indptr or indices point outside it.")
    return finding == CANONICAL or any_order and not repeats_columns(X)
