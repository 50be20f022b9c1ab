"""The two means over each row's neighbours from which the local outlier factor follows."""

from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._simd._dispatch cimport Index

import numpy as np

cdef Index ROWS_PER_TASK = 1024


cdef struct Job:
    const Index* neighbours
    const double* distances  # if given, no neighbour counts for less than its distance
    const double* values  # of the fitted rows
    Index n, k
    double* out


cdef void mean_task(void* pointer, Index task, int worker) noexcept nogil:
    cdef Job job = (<Job*>pointer)[0]
    cdef Index row, at
    cdef double total, value
    for row in range(task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, job.n)):
        total = 0
        for at in range(row * job.k, (row + 1) * job.k):
            value = job.values[job.neighbours[at]]
            total += max(job.distances[at], value) if job.distances else value
        job.out[row] = total / job.k


cdef means(const Index[:, ::1] neighbours, const double* distances, const double[::1] values):
    result = np.empty(neighbours.shape[0])
    cdef double[::1] out = result
    cdef Job job = Job(&neighbours[0, 0], distances, &values[0], neighbours.shape[0], neighbours.shape[1], &out[0])
    parallel(mean_task, &job, ceil_div(job.n, ROWS_PER_TASK), threads_for(4.0 * job.n * job.k))
    return result


def local_densities(const double[:, ::1] distances, neighbours, k_distances, double guard):
    """Return 1 / (`guard` + the mean reachability), where no neighbour is reached in less than its k-distance."""
    return 1 / (means(neighbours, &distances[0, 0], k_distances) + guard)


def mean_densities(neighbours, densities):
    return means(neighbours, NULL, densities)
