"""One nearest-neighbour chain (Müllner, 2011) on a small square matrix.

It rounds and breaks ties as SciPy's does, which many chains side by side cannot.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t

from covey._simd._dispatch cimport Index, simd

import numpy as np

from covey.cluster._merging import NOT_FINITE

cdef enum Linkage:
    WARD, AVERAGE, COMPLETE


cdef inline double joined(
    Linkage linkage, double to_x, double to_y, double apart, double x, double y, double own
) noexcept nogil:
    """Lance and Williams's distance from a cluster of size `own` to the union of two of sizes `x` and `y`."""
    if linkage != WARD:
        return (x * to_x + y * to_y) / (x + y) if linkage == AVERAGE else max(to_x, to_y)
    cdef double share = 1 / (x + y + own)
    cdef double both = (own + x) * share * to_x * to_x + (own + y) * share * to_y * to_y
    return sqrt(max(both - own * share * apart * apart, 0.0))


cdef Index first_least(const double* row, Index n) noexcept nogil:
    cdef double least = simd.least_ratio(row, NULL, 0, n).value
    cdef Index i = 0
    while row[i] != least:
        i += 1
    return i


cdef int mirror(double[:, ::1] distances) except -1:
    cdef Index i, j
    for i in range(distances.shape[0]):
        distances[i, i] = INFINITY
        for j in range(i):
            distances[j, i] = distances[i, j]
            if not fabs(distances[i, j]) < INFINITY:
                raise ValueError(NOT_FINITE)
    return 0


def merge_by_chain(double[:, ::1] distances, name):
    """Return a row of each side of each merge, and its height. Only the lower triangle counts.

    The matrix is overwritten.
    """
    cdef Linkage linkage = {"ward": WARD, "average": AVERAGE, "complete": COMPLETE}[name]
    cdef Index n = distances.shape[0], length = 0, step, x = 0, y = 0, i, other, place = 0
    lefts, rights, heights = np.empty(n - 1, np.int32), np.empty(n - 1, np.int32), np.empty(n - 1)
    cdef int32_t[::1] gone = lefts, kept = rights
    cdef int32_t[::1] chain = np.empty(n + 1, np.int32), live = np.arange(n, dtype=np.int32)
    cdef double[::1] out = heights, sizes = np.ones(n)
    mirror(distances)
    with nogil:
        for step in range(n - 1):
            if length == 0:
                chain[0], length = live[0], 1
            while True:
                x = chain[length - 1]
                y = first_least(&distances[x, 0], n)
                if length > 1 and distances[x, chain[length - 2]] <= distances[x, y]:
                    break
                chain[length], length = <int32_t>y, length + 1
            x, y, length = min(x, chain[length - 2]), max(x, chain[length - 2]), length - 2
            gone[step], kept[step], out[step] = <int32_t>x, <int32_t>y, distances[x, y]
            for i in range(n - step):
                other = live[i]
                if other == x:
                    place = i
                elif other != y:
                    distances[other, y] = distances[y, other] = joined(
                        linkage, distances[x, other], distances[y, other], out[step], sizes[x], sizes[y], sizes[other]
                    )
                distances[other, x] = INFINITY
            for i in range(place, n - step - 1):
                live[i] = live[i + 1]
            sizes[y] += sizes[x]
    return lefts, rights, heights
