"""Finds each row's nearest centre, exactly. Subclasses do it for dense and for sparse rows."""

from libc.math cimport frexp, ldexp
from libc.string cimport memcpy

from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._core._rows cimport count_from

import numpy as np


cdef double scale_for(double extent) noexcept nogil:
    """The power of two that brings `extent` near 2 ** 20."""
    cdef int exponent
    frexp(extent, &exponent)
    return ldexp(1, min(20 - exponent, 500))


cdef inline Index block_for(Index count) noexcept nogil:
    return 256 * (1 + min(count >> 14, 15))


cdef struct Job:
    void* search
    const Index* ids  # null for all rows
    Index count, block
    int32_t* found  # where to write the labels; null if they are given
    const int32_t* labels
    const double* weights
    double* each  # optional: each row's squared distance
    double* totals  # for each task; null if nothing is to be measured


cdef void take_block(void* pointer, Index task, int worker) noexcept nogil:
    """Label a batch, then measure it while it is in cache."""
    cdef Job* job = <Job*>pointer
    cdef Index[BATCH] room
    cdef double[BATCH] squares
    cdef Nearest found
    cdef const Index* ids = room
    cdef Index first = task * job.block, last = min(first + job.block, job.count), count, i
    cdef double total = 0
    while first < last:
        count = min(<Index>BATCH, last - first)
        if job.ids:
            ids = job.ids + first
        else:
            count_from(first, count, room)
        if job.found:
            (<CentreSearch>job.search).nearest(
                ids, count, (<CentreSearch>job.search).everyone, (<CentreSearch>job.search).k, worker, &found
            )
            memcpy(job.found + first, found.labels, count * sizeof(int32_t))
        if job.totals:
            (<CentreSearch>job.search).measure(ids, job.labels + first, count, worker, squares)
            for i in range(count):
                total += squares[i] * job.weights[first + i] if job.weights else squares[i]
            if job.each:
                memcpy(job.each + first, squares, count * sizeof(double))
            job.totals[task] = total
        first += count


cdef class CentreSearch(Arena):
    """Searches `k` centres for the rows of `rows`, at most `at_once` of them in a call."""

    def __init__(self, Rows rows, Index k, Index at_once):
        cdef Index j
        self.rows, self.k, self.scale, self.ties = rows, k, 1, None
        self.threads = threads_for(at_once * (10 + rows.width + k * (rows.width + 4) / 12))
        self.everyone = <int32_t*>self.take(k, sizeof(int32_t))
        for j in range(k):
            self.everyone[j] = <int32_t>j

    cpdef set_centres(self, centres):
        """Use these centres from now on, and call again if they change. Dense rows need float64 ones."""
        if centres.shape != (self.k, self.rows.d):
            raise ValueError(f"The centres have shape {centres.shape}, not {(self.k, self.rows.d)}.")

    cdef void nearest(
        self, const Index* ids, Index count, const int32_t* candidates, Index n_candidates, int worker,
        Nearest* out,
    ) noexcept nogil:
        """Find the nearest of `candidates`, which ascend. A tie goes to the first."""

    cdef void measure(
        self, const Index* ids, const int32_t* labels, Index count, int worker, double* out
    ) noexcept nogil:
        """Write the squared distance from each row to the centre that its label names."""

    cdef Index rows_per_task(self, Index wanted) noexcept:
        """`wanted`, or fewer if searching so many could keep Ctrl-C waiting."""
        return max(1, min(wanted, <Index>(4e8 / (self.k * (self.rows.width + 4)))))

    def watch_ties(self, flags):
        """From now on, set the flag of each dense row whose nearest centres all but tie. None stops it."""
        self.ties = None if flags is None else flags.view(np.uint8)

    def labels(self, const Index[::1] ids=None):
        """Return the nearest centre of each row, or of the rows `ids`."""
        cdef int32_t[::1] labels = np.empty(self.rows.n if ids is None else ids.shape[0], np.int32)
        cdef Job job = labelling_job(self, ids, labels)
        parallel(take_block, &job, ceil_div(job.count, job.block), self.threads)
        return labels.base

    def inertia(
        self, const int32_t[::1] labels, const double[::1] weights=None, const Index[::1] ids=None,
        double[::1] each=None,
    ):
        """Return the weighted sum of squared distances to the labelled centres, and fill `each`."""
        cdef Index count = labels.shape[0]
        cdef Job job = Job(<void*>self, first_of(ids), count, block_for(count), NULL, &labels[0], NULL, NULL, NULL)
        return measured(job, weights, each, min(self.threads, threads_for(count * (self.rows.width + 4))))

    def labels_and_inertia(self, const double[::1] weights=None, const Index[::1] ids=None, double[::1] each=None):
        """Do the work of both, in one pass."""
        cdef int32_t[::1] labels = np.empty(self.rows.n if ids is None else ids.shape[0], np.int32)
        return labels.base, measured(labelling_job(self, ids, labels), weights, each, self.threads)


cdef inline const Index* first_of(const Index[::1] ids):
    return &ids[0] if ids is not None else NULL


cdef Job labelling_job(CentreSearch search, const Index[::1] ids, int32_t[::1] labels):
    cdef Index count = labels.shape[0], block = search.rows_per_task(block_for(count))
    return Job(<void*>search, first_of(ids), count, block, &labels[0], &labels[0], NULL, NULL, NULL)


cdef measured(Job job, const double[::1] weights, double[::1] each, int threads):
    """Run the job, and return its inertia."""
    cdef double[::1] totals = np.empty(ceil_div(job.count, job.block))
    cdef double total = 0
    cdef Index task
    job.totals = &totals[0]
    job.weights = &weights[0] if weights is not None else NULL
    job.each = &each[0] if each is not None else NULL
    parallel(take_block, &job, totals.shape[0], threads)
    for task in range(totals.shape[0]):
        total += totals[task]
    return total
