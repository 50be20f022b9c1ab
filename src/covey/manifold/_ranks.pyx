"""The ranks of chosen rows among all, by their distance from a row."""

from libc.math cimport INFINITY, isnan, nextafter
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport sort
from libcpp.utility cimport pair

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel
from covey._core._rows cimport count_from
from covey._simd._dispatch cimport Index, simd
from covey._spatial._tiles cimport Tiles

import numpy as np

ctypedef pair[double, Index] Target  # a distance, and the row at it


cdef struct Job:
    void* tiles
    const Index* chosen
    Index n, k, height
    const Index* rows  # in the order of the tasks
    int32_t* items  # for each worker, like the next
    Target* targets
    int64_t* excess  # for each row


cdef int64_t excess_of(
    double* distances, int32_t* items, Index count, Index before, const Target* targets, Index n_targets, Index k
) noexcept nogil:
    """How far the sorted targets' ranks go past `k`. They are among these rows, ahead of which are `before` others."""
    if not n_targets or before + count <= k:
        return 0
    cdef Index first = n_targets // 2, last = first + 1, rank, i, j
    cdef double pivot = targets[first].first
    cdef Index nearer = simd.split_below(distances, items, count, pivot), tied = count - nearer
    if pivot < INFINITY:
        tied = simd.split_below(distances + nearer, items + nearer, tied, nextafter(pivot, INFINITY))
    while first and targets[first - 1].first == pivot:
        first -= 1
    while last < n_targets and targets[last].first == pivot:
        last += 1
    cdef int64_t total = 0
    for i in range(first, last):
        rank = before + nearer + 1
        for j in range(nearer, nearer + tied):
            rank += items[j] < targets[i].second
        total += max(rank - k, 0)
    total += excess_of(distances, items, nearer, before, targets, first, k)
    nearer += tied
    return total + excess_of(
        distances + nearer, items + nearer, count - nearer, before + nearer, targets + last, n_targets - last, k
    )


cdef int64_t excess_in_row(const Job* job, Index row, double* distances, int worker) noexcept nogil:
    cdef int32_t* items = job.items + worker * job.n
    cdef Target* targets = job.targets + worker * job.k
    cdef Index count = job.n, j
    for j in range(job.k):
        targets[j].second = job.chosen[row * job.k + j]
        targets[j].first = INFINITY if isnan(distances[targets[j].second]) else distances[targets[j].second]
    sort(targets, targets + job.k)
    for j in range(count):
        items[j] = <int32_t>j
    count -= 1  # the row itself has no rank
    distances[row], items[row] = distances[count], <int32_t>count
    if targets[job.k - 1].first < INFINITY:
        count = simd.split_below(distances, items, count, nextafter(targets[job.k - 1].first, INFINITY))
    return excess_of(distances, items, count, 0, targets, job.k, job.k)


cdef void rank_task(void* pointer, Index task, int worker) noexcept nogil:
    cdef Job* job = <Job*>pointer
    cdef Index first = task * job.height, count = min(job.height, job.n - first), i
    cdef double* tile = (<Tiles>job.tiles).compute(job.rows + first, count, worker)
    for i in range(count):
        job.excess[first + i] = excess_in_row(job, first + i, tile + i * (<Tiles>job.tiles).stride, worker)


def excess_ranks(Tiles tiles, const Index[:, ::1] chosen):
    """Return how far each row's `k` chosen rows rank past `k`, in all. The tiles can hold all the rows."""
    cdef Index n = chosen.shape[0], k = chosen.shape[1]
    cdef Arena arena = Arena()
    cdef Index* rows = <Index*>arena.take(n, sizeof(Index))
    cdef int64_t[::1] excess = np.empty(n, np.int64)
    cdef Job job = Job(
        <void*>tiles, &chosen[0, 0], n, k, tiles.height, rows, <int32_t*>arena.take(tiles.threads * n, 4),
        <Target*>arena.take(tiles.threads * k, sizeof(Target)), &excess[0],
    )
    count_from(0, n, rows)
    tiles.hold(rows, n)
    parallel(rank_task, &job, ceil_div(n, job.height), tiles.threads)
    tiles.check()
    return excess.base
