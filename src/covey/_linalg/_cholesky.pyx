"""Cholesky factors of many symmetric matrices, on the pool.

LAPACK would set BLAS threads spinning through the pass that follows, and its bits depend on their number.
"""

from libc.math cimport INFINITY, log, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from covey._core._arena cimport Arena
from covey._core._builtins cimport prefetch
from covey._core._pool cimport ceil_div, parallel, parallel_step, round_up, threads_for
from covey._simd._dispatch cimport record_width, simd

from functools import partial

import numpy as np

from covey._core.detached import detached

cdef double ROUNDING = 2.0 ** -50
cdef Index STRIP = 24  # columns of a triangle that are taken together
cdef Index PART = 2 * STRIP  # those of a task
cdef Index BAND = 32  # rows that take those above them together, in one reading
cdef Index DEEP = 64  # of those above, so many at a time stay in the first cache


cdef Index factor_room(Index d) noexcept nogil:
    return 2 * d * record_width(d)


cdef inline (Index, Index) rows_above(Index row, Index d) noexcept nogil:
    """The first earlier row that this one has still to take, and how many rows take those together."""
    return row - (row % 4 or row % BAND), 1 if row % 4 else min(4, d - row)


# What `subtract_rows` does for four rows of `out`, for `height` of them, from column `left` to `right`.
cdef struct Band:
    const double* factors
    const double* rows
    Index width
    Index first, last  # of the rows, which may be `lower` triangular
    Index left, right
    bint lower
    double* out
    Index height


cdef void subtract_part(void* job, Index task, int worker) noexcept nogil:
    cdef Band band = (<Band*>job)[0]
    cdef Index left = band.left + task * PART, first = band.first, width = band.width, start, end, count, i
    while first < band.last:
        start, count, end = left, min(DEEP, band.last - first), min(band.right, left + PART)
        end = min(end, round_up(first + count, 8)) if band.lower else end
        while start < end:
            for i in range(0, band.height, 4):
                simd.subtract_rows(
                    band.factors + first * width + i, band.rows + first * width + start, width, count,
                    min(STRIP, end - start), band.out + i * width + start, min(4, band.height - i),
                )
            start += STRIP
        first += count


cdef void subtract_band(Band band) noexcept nogil:
    """It has the pool only if the matrices have not been shared out already."""
    cdef double work = (band.last - band.first) * (band.right - band.left) * band.height / 8.0
    if work:
        parallel_step(subtract_part, &band, ceil_div(band.right - band.left, PART), threads_for(work))


cdef Determinant decompose(const double* matrix, Index d, double floor, double* upper) noexcept nogil:
    """Find `upper`, whose rows are as wide as a record, with matrix = upper.T @ upper.

    A pivot is raised to at least `floor` of its diagonal entry. If that is zero, so is the row.
    """
    cdef Index width = record_width(d), i, j, start, first, height
    cdef Determinant determinant = Determinant(0, False)
    cdef double pivot, inverse
    cdef double* row
    memset(upper, 0, d * width * sizeof(double))
    for i in range(d):
        memcpy(upper + i * width + i, matrix + i * d + i, (d - i) * sizeof(double))
    for i in range(d):
        row, start = upper + i * width, i - i % 8
        if i % BAND == 0:
            subtract_band(Band(upper + i, upper, width, 0, i, i, round_up(d, 8), False, row, min(BAND, d - i)))
        first, height = rows_above(i, d)
        simd.subtract_rows(
            upper + first * width + i, upper + first * width + start, width, i - first, round_up(d, 8) - start,
            row + start, height,
        )
        pivot = row[i]
        if not pivot > floor * matrix[i * d + i]:
            pivot, determinant.deficient = floor * matrix[i * d + i], True
        row[i], inverse = pivot, 1 / sqrt(pivot) if pivot > 0 else 0
        determinant.log += log(pivot) if pivot > 0 else -INFINITY
        for j in range(i - i % BAND, d):
            row[j] = row[j] * inverse if j >= i else 0
    return determinant


cdef void invert_transposed(const double* upper, Index d, double* lower) noexcept nogil:
    cdef Index width = record_width(d), i, j, first, height
    cdef double inverse
    cdef double* row
    memset(lower, 0, d * width * sizeof(double))
    for i in range(d):
        row = lower + i * width
        if i % BAND == 0:
            subtract_band(Band(upper + i, lower, width, 0, i, 0, i, True, row, min(BAND, d - i)))
        first, height = rows_above(i, d)
        row[i], inverse = 1, 1 / upper[i * width + i] if upper[i * width + i] else 0
        simd.subtract_rows(
            upper + first * width + i, lower + first * width, width, i - first, round_up(i, 8), row, height
        )
        for j in range(i + 1):
            row[j] *= inverse


cdef void unpad(const double* rows, Index d, double* out) noexcept nogil:
    cdef Index i
    for i in range(d):
        memcpy(out + i * d, rows + i * record_width(d), d * sizeof(double))


cdef Determinant whitening_factor(
    const double* matrix, Index d, double floor, double* room, double* out
) noexcept nogil:
    """Write the lower triangular W for which W.T @ W inverts the matrix. It ignores columns of zeros."""
    cdef Determinant determinant = decompose(matrix, d, floor, room)
    invert_transposed(room, d, room + d * record_width(d))
    unpad(room + d * record_width(d), d, out)
    return determinant


cdef void square(const double* lower, Index d, double* room, double* out) noexcept nogil:
    """Write lower.T @ lower."""
    cdef Index width = record_width(d), i, j, height
    cdef double* sums = room + d * width
    memset(room, 0, 2 * d * width * sizeof(double))
    for i in range(d):
        memcpy(room + i * width, lower + i * d, (i + 1) * sizeof(double))
    for i in range(0, d, 16):
        height = min(16, d - i)
        subtract_band(Band(room + i, room, width, i, d, 0, round_up(i + height, 8), False, sums + i * width, height))
    for i in range(d):
        for j in range(i + 1):
            out[i * d + j] = out[j * d + i] = 0 - sums[i * width + j]


cdef enum Operation:
    ROOT, WHITEN, SQUARE


cdef struct Batch:
    Operation operation
    Index d
    const double* matrices
    double* rooms
    double* out
    unsigned char* deficient


cdef void take_matrix(void* job, Index task, int worker) noexcept nogil:
    cdef Batch batch = (<Batch*>job)[0]
    cdef Index d = batch.d
    cdef const double* matrix = batch.matrices + task * d * d
    cdef double* room = batch.rooms + worker * factor_room(d)
    cdef double* out = batch.out + task * d * d
    if batch.operation == WHITEN:
        batch.deficient[task] = whitening_factor(matrix, d, ROUNDING, room, out).deficient
    elif batch.operation == ROOT:
        batch.deficient[task] = decompose(matrix, d, ROUNDING, room).deficient
        unpad(room, d, out)
    else:
        square(matrix, d, room, out)


def each_matrix(Operation operation, matrices):
    """Return the results, and the first singular matrix's number, or -1."""
    d = matrices.shape[matrices.ndim - 1]
    return detached(partial(on_the_pool, operation, matrices), d * d)  # each matrix is one task


def on_the_pool(Operation operation, matrices):
    cdef Index d = matrices.shape[matrices.ndim - 1]
    cdef const double[::1] values = np.asarray(matrices, np.float64).ravel()
    cdef Index count = values.shape[0] // (d * d)
    result, deficient = np.empty(values.shape[0]), bytearray(count)
    cdef double[::1] out = result
    cdef int threads = min(threads_for(count * d * (100 + d * d / 8.0)), count)
    cdef Arena arena = Arena()
    cdef double* rooms = <double*>arena.take(threads * factor_room(d), sizeof(double))
    cdef Batch batch = Batch(operation, d, &values[0], rooms, &out[0], deficient)
    parallel(take_matrix, &batch, count, threads)
    return result.reshape(matrices.shape), deficient.find(1)


def is_upper_triangular(const double[:, :, ::1] matrices):
    cdef Index d = matrices.shape[1], m, i, j, c
    cdef const uint64_t* row
    cdef uint64_t[8] bits = [0] * 8
    for m in range(matrices.shape[0]):
        for i in range(d):
            row = <const uint64_t*>&matrices[m, i, 0]
            for j in range(i // 8):
                prefetch(row + d + 8 * j)  # the hardware loses each row's start
                for c in range(8):
                    bits[c] |= row[8 * j + c]
            for j in range(i - i % 8, i):
                bits[0] |= row[j]
    for c in range(8):
        bits[0] |= bits[c]
    return bits[0] << 1 == 0  # whatever the signs


def factors_of_covariances(covariances):
    """Return lower triangular W with W.T @ W = inverse, and the first singular matrix's number, or -1."""
    return each_matrix(WHITEN, covariances)


def factors_of_precisions(precisions):
    """Return lower triangular W with W.T @ W = precision."""
    flipped = precisions[..., ::-1, ::-1]
    factors, singular = each_matrix(ROOT, flipped)
    if singular >= 0:  # past its rank, the pivots are rounding errors, which grow without bound unless outweighed
        factors = each_matrix(ROOT, flipped * (1 + 4 * ROUNDING * flipped.shape[1] * np.eye(flipped.shape[1])))[0]
    return np.ascontiguousarray(factors[..., ::-1, ::-1])


def precisions_of_factors(factors):
    """Return W.T @ W for each lower triangular W."""
    return each_matrix(SQUARE, factors)[0]
