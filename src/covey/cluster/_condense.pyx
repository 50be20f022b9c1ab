"""HDBSCAN's tree of clusters, and choices among them. A level is 1 / distance; parents precede children."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t

from covey._core._builtins cimport prefetch
from covey._simd._dispatch cimport Index

import numpy as np

CLUSTER = np.dtype([
    ("parent", np.int32), ("size", np.int32), ("birth", np.float64), ("death", np.float64), ("peak", np.float64),
    ("stability", np.float64),
])

cdef Index AHEAD = 12
cdef double HELD = -1


cdef packed struct Cluster:
    int32_t parent, size
    double birth
    double death  # the level at which it splits or loses its last rows
    double peak  # the highest finite level in it or below it
    double stability


cdef struct Branch:  # a merge, as its parent hands it down
    double level  # at which its rows left their cluster, or HELD
    int32_t cluster, depth


cdef struct Descent:
    const double* linkage
    Index n, smallest, n_clusters
    Branch* branches
    Cluster* clusters
    int32_t* depths  # of the merge at which each cluster was born
    int32_t* homes
    double* levels


cdef inline Index size_of(const Descent* job, Index node) noexcept nogil:
    return 1 if node < job.n else <Index>job.linkage[4 * (node - job.n) + 3]


cdef inline void hand_down(Descent* job, Index node, Branch branch) noexcept nogil:
    if node < job.n:
        job.homes[node], job.levels[node] = branch.cluster, branch.level
    else:
        job.branches[node - job.n] = branch


cdef void undo_merge(Descent* job, Index merge) noexcept nogil:
    cdef const double* line = job.linkage + 4 * merge
    cdef Branch branch = job.branches[merge]
    cdef Index[2] children = [<Index>line[0], <Index>line[1]]
    cdef Index side, size, _
    if branch.level != HELD:
        hand_down(job, children[0], branch)
        hand_down(job, children[1], branch)
        return
    cdef Cluster* cluster = job.clusters + branch.cluster
    cdef double level = 1 / line[2] if line[2] > 0 else INFINITY
    cdef bint splits = min(size_of(job, children[0]), size_of(job, children[1])) >= job.smallest
    cluster.death, cluster.peak = level, level if level < INFINITY else cluster.peak
    for side in range(2):
        size = size_of(job, children[side])
        if splits:
            cluster.stability += (level - cluster.birth) * size
            job.clusters[job.n_clusters] = Cluster(branch.cluster, <int32_t>size, level, 0, 0, 0)
            job.depths[job.n_clusters] = branch.depth
            hand_down(job, children[side], Branch(HELD, <int32_t>job.n_clusters, branch.depth + 1))
            job.n_clusters += 1
        elif size >= job.smallest:
            hand_down(job, children[side], Branch(HELD, branch.cluster, branch.depth + 1))
        else:
            for _ in range(size):  # row by row, so that close stabilities compare as in scikit-learn
                cluster.stability += level - cluster.birth
            hand_down(job, children[side], Branch(level, branch.cluster, 0))


cdef left_to_right(const Cluster[::1] clusters):
    """Where each cluster's rows start, if every left child's come before its sibling's."""
    result = np.zeros(clusters.shape[0], np.int32)
    cdef int32_t[::1] starts = result
    cdef Index i
    for i in range(1, clusters.shape[0], 2):
        starts[i] = starts[clusters[i].parent]
        starts[i + 1] = starts[i] + clusters[i].size
    return result


def condense(const double[:, ::1] linkage, Index smallest):
    """Return the clusters of at least `smallest` rows, and each row's last cluster and its level on leaving.

    Clusters are in the order that a breadth-first walk of the merges meets them, as scikit-learn numbers them.
    """
    cdef Index n = linkage.shape[0] + 1, i, side
    found, depths = np.zeros(2 * (n // smallest) + 1, CLUSTER), np.zeros(2 * (n // smallest) + 1, np.int32)
    homes, levels = np.empty(n, np.int32), np.empty(n)
    cdef Cluster[::1] clusters = found
    cdef int32_t[::1] out_depths = depths, out_homes = homes
    cdef double[::1] out_levels = levels, room = np.empty(2 * n)
    cdef Descent job = Descent(
        &linkage[0, 0], n, smallest, 1, <Branch*>&room[0], &clusters[0], &out_depths[0], &out_homes[0], &out_levels[0]
    )
    clusters[0], job.branches[n - 2] = Cluster(-1, <int32_t>n, 0, 0, 0, 0), Branch(HELD, 0, 1)
    with nogil:
        for i in range(n - 2, -1, -1):
            for side in range(2 if i >= AHEAD else 0):
                prefetch(&linkage[max(<Index>linkage[i - AHEAD, side] - n, 0), 3])
            undo_merge(&job, i)
        for i in range(job.n_clusters - 1, 0, -1):
            clusters[clusters[i].parent].peak = max(clusters[clusters[i].parent].peak, clusters[i].peak)
    order = np.argsort(depths[:job.n_clusters] * np.int64(n) + left_to_right(found[:job.n_clusters]))
    numbers = np.empty(job.n_clusters, np.int32)
    numbers[order] = np.arange(job.n_clusters)
    found = found[order]
    found["parent"][1:] = numbers[found["parent"][1:]]
    return found, numbers.take(homes), levels


def most_stable(const Cluster[::1] clusters, bint root_allowed, double largest):
    """Choose the disjoint clusters of at most `largest` rows that have the greatest total stability."""
    cdef Index n = clusters.shape[0], i
    chosen = np.zeros(n, bool)
    cdef uint8_t[::1] keep = chosen.view(np.uint8), covered = np.zeros(n, np.uint8)
    cdef double[::1] below = np.zeros(n)
    for i in range(n - 1, 0, -1):
        keep[i] = not (below[i] > clusters[i].stability or clusters[i].size > largest)
        below[clusters[i].parent] += clusters[i].stability if keep[i] else below[i]
    cdef Index root_size = clusters[1].size + clusters[2].size if n > 1 else 0  # as scikit-learn counts it
    keep[0] = root_allowed and not (below[0] > clusters[0].stability or root_size > largest)
    for i in range(1, n):
        covered[i] = covered[clusters[i].parent] or keep[clusters[i].parent]
        keep[i] = keep[i] and not covered[i]
    return chosen


def raised_to(const Cluster[::1] clusters, chosen, double epsilon, bint root_allowed):
    """Replace each chosen cluster that was born at a distance below `epsilon` with an ancestor born above it."""
    cdef Index n = clusters.shape[0], i, parent
    result = np.zeros(n, bool)
    cdef const uint8_t[::1] before = chosen.view(np.uint8)
    cdef uint8_t[::1] after = result.view(np.uint8)
    cdef Index[::1] ancestors = np.zeros(n, np.intp)
    after[0] = before[0]
    for i in range(1, n):
        parent = clusters[i].parent
        if parent == 0:
            ancestors[i] = 0 if root_allowed else i
        else:
            ancestors[i] = parent if 1 / clusters[parent].birth > epsilon else ancestors[parent]
        if before[i]:
            after[ancestors[i] if 1 / clusters[i].birth < epsilon else i] = True
    return result


def nearest_chosen(const Cluster[::1] clusters, chosen):
    """Return, for each cluster, the number among the chosen of the one that holds it, or -1."""
    numbers = np.where(chosen, np.cumsum(chosen) - 1, -1).astype(np.int32)
    cdef int32_t[::1] labels = numbers
    cdef Index i
    for i in range(1, clusters.shape[0]):
        labels[i] = labels[clusters[i].parent] if labels[i] < 0 else labels[i]
    return numbers
