"""Merge trees in SciPy's linkage format: a row of (left, right, height, size) for each merge."""

from libc.stdint cimport int32_t, uint8_t

from covey._core._builtins cimport prefetch
from covey._simd._dispatch cimport Index
from covey._spatial._union cimport find_root

import numpy as np

cdef Index AHEAD = 16


cdef packed struct Group:
    Index node
    Index size


def single_linkage(const int32_t[::1] sources, const int32_t[::1] targets, const double[::1] weights, order):
    """Return the merges along a spanning tree's edges, taken in this `order`."""
    cdef const int32_t[::1] lefts = np.take(sources, order), rights = np.take(targets, order)
    cdef Index n = lefts.shape[0] + 1, i
    linkage, starts = np.empty((n - 1, 4)), np.ones(n, [("node", np.intp), ("size", np.intp)])
    linkage[:, 2], starts["node"] = np.take(weights, order), np.arange(n)
    cdef double[:, ::1] out = linkage
    cdef int32_t[::1] parents = np.arange(n, dtype=np.int32)
    cdef Group[::1] groups = starts
    cdef int32_t left, right
    with nogil:
        for i in range(n - 1):
            if i + 2 * AHEAD < n - 1:
                prefetch(&parents[lefts[i + 2 * AHEAD]])
                prefetch(&parents[rights[i + 2 * AHEAD]])
                prefetch(&groups[parents[lefts[i + AHEAD]]])
                prefetch(&groups[parents[rights[i + AHEAD]]])
            left, right = find_root(&parents[0], lefts[i]), find_root(&parents[0], rights[i])
            out[i, 0], out[i, 1] = groups[left].node, groups[right].node
            if groups[left].size < groups[right].size:
                left, right = right, left
            parents[right], groups[left] = left, Group(n + i, groups[left].size + groups[right].size)
            out[i, 3] = groups[left].size
    return linkage


def cut_linkage(const double[:, ::1] linkage, double height, Index smallest):
    """Label the groups that the merges below `height` form, or -1 those with fewer than `smallest` rows.

    scikit-learn numbers them by the row that a union by rank leaves as the root, so that row is followed here.
    """
    cdef Index n = linkage.shape[0] + 1, n_below = np.searchsorted(linkage[:, 2], height), i, left, right
    children = np.asarray(linkage)[:, :2]
    if linkage.shape[1] != 4 or not ((0 <= children) & (children < np.arange(n, 2 * n - 1)[:, None])).all():
        raise ValueError("single_linkage_tree_ is not a tree of merges.")
    leaders = np.arange(n + n_below, dtype=np.intp)
    cdef Index[::1] leader = leaders
    cdef uint8_t[::1] ranks = np.zeros(n + n_below, np.uint8)
    cdef uint8_t rank
    with nogil:
        for i in range(n_below):
            left, right = <Index>linkage[i, 0], <Index>linkage[i, 1]
            rank = max(ranks[left], 1)
            leader[n + i] = leader[left if ranks[right] < rank else right]
            ranks[n + i] = max(rank, ranks[right]) + (rank == ranks[right])
        for i in range(n_below - 1, -1, -1):
            leader[<Index>linkage[i, 0]] = leader[<Index>linkage[i, 1]] = leader[n + i]
    large = np.bincount(leaders[:n]) >= max(smallest, 1)
    return np.where(large, np.cumsum(large) - 1, -1).take(leaders[:n])


def labels_below(const Index[:, ::1] children, Index n, const Index[::1] heads):
    """Label each of `n` rows by the place in `heads` of the node that it lies in. `children` need go no higher."""
    labels = np.full(n + children.shape[0], -1, np.intp)
    labels[heads] = np.arange(heads.shape[0])
    cdef Index[::1] out = labels
    cdef Index i
    for i in range(children.shape[0] - 1, -1, -1):
        if out[n + i] >= 0:
            out[children[i, 0]] = out[children[i, 1]] = out[n + i]
    return labels[:n].copy()
