"""Agglomeration by reciprocal nearest neighbours, many pairs at a time.

Under Ward's, average and complete linkage, a merged cluster is no nearer to a third than the nearer of its parts was.
So two clusters that are each other's nearest can merge at once, and other clusters keep their nearest.
"""

cimport cython

import numpy as np

NOT_FINITE = "Some distances between the rows of X are NaN or infinite under this metric."

cdef Index SEARCHES_PER_MERGE = 8  # what may be spent on clusters that no chain leads to


cdef class Clusters(Arena):
    """Subclasses know the costs of merging."""

    cdef int begin(self, const double[::1] sizes) except -1:
        cdef Index n = sizes.shape[0], i
        self.n = self.n_live = n
        self.sizes, self.costs = <double*>self.take(n, sizeof(double)), <double*>self.take(n, sizeof(double))
        self.nearest = <int32_t*>self.take(n, sizeof(int32_t))
        for i in range(n):
            self.sizes[i] = sizes[i]
        return 0

    cdef int find_nearest(self, int32_t* wanted, Index count) except -1:
        """Set `nearest` and `costs` for these clusters, which may be reordered."""
        raise NotImplementedError

    cdef int merge(self, Pair* pairs, Index count) except -1:
        """Join the pairs, which may be reordered. `sizes` are still those of the parts, and `n_live` counts them."""
        raise NotImplementedError


cdef struct Marks:  # the last round in which each thing happened to a cluster
    int32_t searched, merged, visited, listed


@cython.final
cdef class Rounds(Arena):
    cdef Clusters clusters
    cdef Marks* marks
    cdef int32_t* wanted  # the clusters to search in the next round
    cdef int32_t* starts  # those of this one
    cdef int32_t* live  # and some that no longer are
    cdef int32_t* followers  # by cluster: one that has it as its nearest, and is not its nearest in turn; or itself
    cdef Pair* pairs
    cdef Index n_wanted, n_listed, n_pairs
    cdef int32_t round

    def __init__(self, Clusters clusters):
        cdef Index n = clusters.n, i
        self.clusters, self.marks = clusters, <Marks*>self.zeros(n, sizeof(Marks))
        self.wanted, self.starts = <int32_t*>self.take(n, sizeof(int32_t)), <int32_t*>self.take(n, sizeof(int32_t))
        self.live, self.pairs = <int32_t*>self.take(n, sizeof(int32_t)), <Pair*>self.take(n // 2, sizeof(Pair))
        self.followers = <int32_t*>self.take(n, sizeof(int32_t))
        for i in range(n):
            self.wanted[i] = self.live[i] = self.followers[i] = <int32_t>i
        self.n_wanted = self.n_listed = n

    cdef inline bint knows_nearest(self, int32_t cluster) noexcept:
        cdef Marks marks = self.marks[cluster]
        return marks.searched > max(marks.merged, self.marks[self.clusters.nearest[cluster]].merged)

    cdef inline void want(self, int32_t cluster) noexcept:
        if self.marks[cluster].listed < self.round:
            self.marks[cluster].listed, self.wanted[self.n_wanted] = self.round, cluster
            self.n_wanted += 1

    cdef void follow(self, int32_t cluster) noexcept:
        """Go from nearest to nearest, until there is a pair to merge or a cluster that must be searched."""
        cdef int32_t other
        while self.marks[cluster].visited < self.round and self.marks[cluster].merged < self.round:
            self.marks[cluster].visited, other = self.round, self.clusters.nearest[cluster]
            if not self.knows_nearest(cluster):
                self.want(cluster)
                return
            # If the other has nothing nearer, this is one of its nearest. So ties make no cycles.
            if self.knows_nearest(other) and self.clusters.costs[other] >= self.clusters.costs[cluster]:
                self.marks[cluster].merged = self.marks[other].merged = self.round
                self.clusters.costs[other] = self.clusters.costs[cluster]
                self.pairs[self.n_pairs] = Pair(min(cluster, other), max(cluster, other))
                self.want(min(cluster, other))
                self.n_pairs += 1
            else:
                self.followers[other] = cluster
            cluster = other

    cdef int find_pairs(self) except -1:
        cdef Index count = self.n_wanted, i
        self.clusters.find_nearest(self.wanted, count)
        self.wanted, self.starts, self.n_wanted, self.n_pairs = self.starts, self.wanted, 0, 0
        self.round += 1
        for i in range(count):
            self.marks[self.starts[i]].searched = self.round
        for i in range(count):
            self.follow(self.starts[i])
        if self.n_pairs == 1:  # a long chain would come to these in the next round but one
            self.want_follower(self.pairs[0].kept)
            self.want_follower(self.pairs[0].gone)
        return 0

    cdef void want_follower(self, int32_t cluster) noexcept:
        cdef int32_t follower = self.followers[cluster]
        if self.clusters.sizes[follower] and self.marks[follower].merged < self.round:
            self.want(follower)

    cdef void want_all_that_need_it(self) noexcept:
        cdef Index count = self.n_listed, i
        cdef int32_t cluster
        self.n_listed = 0
        for i in range(count):
            cluster = self.live[i]
            if self.clusters.sizes[cluster]:
                self.live[self.n_listed], self.n_listed = cluster, self.n_listed + 1
                if not self.knows_nearest(cluster):
                    self.want(cluster)


def merge_all(Clusters clusters):
    """Return a row of each side of each merge, and its cost. No merge costs less than one within it, or precedes it."""
    cdef Rounds rounds = Rounds(clusters)
    (lefts, rights), costs = np.empty((2, clusters.n - 1), np.int32), np.empty(clusters.n - 1)
    cdef int32_t[::1] kept = lefts, gone = rights
    cdef double[::1] out = costs, heights = np.full(clusters.n, -np.inf)
    cdef Index done = 0, credit = 0, i
    cdef Pair pair
    while clusters.n_live > 1:
        rounds.find_pairs()
        if rounds.n_pairs:
            clusters.merge(rounds.pairs, rounds.n_pairs)
        for i in range(rounds.n_pairs):
            pair = rounds.pairs[i]
            heights[pair.kept] = max(clusters.costs[pair.kept], heights[pair.kept], heights[pair.gone])
            kept[done], gone[done], out[done], done = pair.kept, pair.gone, heights[pair.kept], done + 1
            clusters.sizes[pair.kept] += clusters.sizes[pair.gone]
            clusters.sizes[pair.gone] = 0
        clusters.n_live, credit = clusters.n_live - rounds.n_pairs, credit + SEARCHES_PER_MERGE * rounds.n_pairs
        if credit >= clusters.n_live:
            rounds.want_all_that_need_it()
            credit = 0
    return lefts, rights, costs
