"""Gaussian shares of each row's neighbours, as wide as a perplexity asks."""

from libc.math cimport INFINITY, fabs, log, sqrt
from libc.string cimport memcpy

from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._simd._dispatch cimport RADIAL, Index, KernelFunction, simd

import numpy as np

cdef double TOLERANCE = 1e-9  # in the entropy
cdef double FARTHEST = 1e150  # in units of a typical gap


cdef struct Job:
    double* distances
    Index n, k, per_task
    bint square
    double entropy
    double* rooms


cdef Index set_gaps(const double* distances, Index k, Index own, double* gaps) noexcept nogil:
    """Write the squared distances less the least, in units of the farthest. Return how many of them are zero."""
    cdef double least = INFINITY, most = 0
    cdef Index j, ties = 0
    for j in range(k):
        if j != own and distances[j] < INFINITY:
            least, most = min(least, distances[j]), max(most, distances[j])
    for j in range(k):
        if j == own or distances[j] == INFINITY:
            gaps[j] = FARTHEST
        else:
            gaps[j] = (distances[j] - least) / most * ((distances[j] + least) / most) if most > least else 0
        ties += gaps[j] == 0
    return ties


cdef void share_row(const Job* job, double* row, Index own, double* room) noexcept nogil:
    """Find the sharpness by Newton's method on its logarithm, kept within a bracket."""
    cdef Index k = job.k, j, _
    cdef double* gaps = room + k + 32
    cdef double* products = gaps + k
    cdef Index ties = set_gaps(row, k, own, gaps)
    cdef KernelFunction gaussian = KernelFunction(RADIAL, 6, 0, 0, False, 0, 1)
    cdef double low = 1e-100, high = 1e100, total, mean, variance, excess, sharpness
    if not ties or log(ties) >= job.entropy:  # no width is narrow enough
        for j in range(k):
            row[j] = 1.0 / ties if gaps[j] == 0 else 0
        return
    for _ in range(100):
        sharpness, total = gaussian.gamma, 0
        memcpy(room, gaps, k * sizeof(double))
        simd.apply_kernel(&gaussian, room, k)
        for j in range(k):
            products[j] = room[j] * gaps[j]
            total += room[j]
        mean = simd.dot(room, gaps, k) / total
        excess = log(total) + sharpness * mean - job.entropy
        if fabs(excess) < TOLERANCE or (excess < 0 and sharpness < 1e-9):
            break
        low, high = (sharpness, high) if excess > 0 else (low, sharpness)
        variance = max(simd.dot(products, gaps, k) / total - mean * mean, 1e-300) * sharpness * sharpness
        gaussian.gamma *= 2.0 ** max(-4.0, min(1.4427 * excess / variance, 4.0))
        if not low < gaussian.gamma < high:
            gaussian.gamma = sqrt(low * high)
    for j in range(k):
        row[j] = room[j] * (1 / total)


cdef void share_task(void* pointer, Index task, int worker) noexcept nogil:
    cdef Job* job = <Job*>pointer
    cdef Index i
    for i in range(task * job.per_task, min((task + 1) * job.per_task, job.n)):
        share_row(job, job.distances + i * job.k, i if job.square else -1, job.rooms + worker * (3 * job.k + 32))


def share_out(double[:, ::1] distances, double perplexity, bint square=False):
    """Replace each row of distances with shares that sum to one. If `square`, a row has none in itself."""
    cdef Index n = distances.shape[0], k = distances.shape[1]
    cdef int threads = threads_for(n * (1000 + 40 * k))
    cdef double[::1] rooms = np.zeros(threads * (3 * k + 32))
    cdef Job job = Job(&distances[0, 0], n, k, 1 + 4000 // k, square, log(perplexity), &rooms[0])
    parallel(share_task, &job, ceil_div(n, job.per_task), threads)
