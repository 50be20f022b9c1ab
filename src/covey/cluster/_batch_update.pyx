"""The mini-batch update: each centre is the running mean of all the rows ever sent to it."""

from libc.stdint cimport int32_t
from libc.string cimport memset

from covey._core._arena cimport Arena
from covey._core._pool cimport Task, parallel, threads_for
from covey._core._rows cimport Rows, prefetch_sparse, stored_value, view_of
from covey._simd._dispatch cimport Index, RowView, simd, sum_size

import numpy as np


cdef struct Job:
    const RowView* view
    Index* starts  # where each cluster's rows begin in the next two
    Index* ids
    double* weights
    const int32_t* zeros
    double* centres
    double* counts
    double* sums  # a compensated sum for each worker


cdef void absorb_sparse(Job* job, Index first, Index last, double* centre, double before, double after) noexcept nogil:
    cdef const RowView* view = job.view
    cdef double kept = before / after, share
    cdef Index i, j
    for j in range(view.d):
        centre[j] *= kept
    for i in range(first, last):
        prefetch_sparse(view, job.ids, i, last)
        share = job.weights[i] / after
        for j in range(view.indptr[job.ids[i]], view.indptr[job.ids[i] + 1]):
            centre[view.indices[j]] += share * stored_value(view, job.ids[i], j)


cdef void absorb_task(void* pointer, Index cluster, int worker) noexcept nogil:
    cdef Job* job = <Job*>pointer
    cdef Index d = job.view.d, size = sum_size(d), first = job.starts[cluster], last = job.starts[cluster + 1]
    cdef double* centre = job.centres + cluster * d
    cdef double* total = job.sums + worker * (size + 16)
    cdef double before = job.counts[cluster], added = 0
    cdef RowView old = view_of(centre, 1, d)
    cdef Index i, only = 0
    for i in range(first, last):
        added += job.weights[i]
    if added == 0:
        return
    job.counts[cluster] = before + added
    if job.view.indptr:
        absorb_sparse(job, first, last, centre, before, before + added)
    else:
        memset(total, 0, size * sizeof(double))
        simd.accumulate(&old, &only, job.zeros, &before, 1, total)
        simd.accumulate(job.view, job.ids + first, job.zeros, job.weights + first, last - first, total)
        simd.divide(total, 1, 0, d, centre)


def absorb_batch(
    Rows rows, const Index[::1] ids, const int32_t[::1] labels, const double[::1] weights,
    double[:, ::1] centres, double[::1] counts,
):
    """Move `centres`, which stand for `counts` of weight, to take in the rows `ids`. In place."""
    cdef Index n = labels.shape[0], k = centres.shape[0], i, place
    cdef int threads = threads_for(n * (10 + rows.width) + 2 * k * rows.d)
    cdef bint weighted = weights is not None
    cdef Arena arena = Arena()
    cdef Job job = Job(
        &rows.view, <Index*>arena.zeros(k + 2, sizeof(Index)), <Index*>arena.take(n, sizeof(Index)),
        <double*>arena.take(n, sizeof(double)), <int32_t*>arena.zeros(n, sizeof(int32_t)), &centres[0, 0],
        &counts[0], <double*>arena.take(threads * (sum_size(rows.d) + 16), sizeof(double)),
    )
    for i in range(n):
        job.starts[labels[i] + 2] += 1
    for i in range(k):
        job.starts[i + 2] += job.starts[i + 1]
    for i in range(n):
        place = job.starts[labels[i] + 1]
        job.starts[labels[i] + 1] += 1
        job.ids[place], job.weights[place] = ids[i], weights[i] if weighted else 1
    parallel(absorb_task, &job, k, threads)


cdef struct Copies:  # of the centres
    float* rounded
    double* unrounded
    Index d


cdef void round_task(void* pointer, Index centre, int worker) noexcept nogil:
    cdef Copies job = (<Copies*>pointer)[0]
    cdef Index j
    for j in range(centre * job.d, (centre + 1) * job.d):
        job.rounded[j] = <float>job.unrounded[j]


cdef void follow_task(void* pointer, Index centre, int worker) noexcept nogil:
    cdef Copies job = (<Copies*>pointer)[0]
    cdef Index j
    cdef int edited = 0
    for j in range(centre * job.d, (centre + 1) * job.d):
        edited |= <float>job.unrounded[j] != job.rounded[j]
    if edited:
        for j in range(centre * job.d, (centre + 1) * job.d):
            job.unrounded[j] = job.rounded[j]


cdef each_centre(Task task, const float[:, ::1] rounded, double[:, ::1] unrounded):
    cdef Copies job = Copies(<float*>&rounded[0, 0], &unrounded[0, 0], rounded.shape[1])
    parallel(task, &job, rounded.shape[0], threads_for(rounded.shape[0] * job.d))


def rounded_centres(unrounded):
    """Return the centres in float32. Those of sparse rows can be large enough to need the threads."""
    rounded = np.empty(unrounded.shape, np.float32)
    each_centre(round_task, rounded, unrounded)
    return rounded


def follow_edits(rounded, unrounded):
    """Overwrite each of the `unrounded` centres that no longer rounds to its counterpart."""
    each_centre(follow_task, rounded, unrounded)
