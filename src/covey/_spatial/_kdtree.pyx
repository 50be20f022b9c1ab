"""The shape of a KD-tree: an order of the rows in which every leaf but the last is full.

A point's number is its place in that order, so leaf `i` holds the points from `i * LEAF`.
"""

cimport cython

from covey._core._builtins cimport prefetch
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._core._rows cimport Rows, dense_value, read_row
from covey._simd._dispatch cimport LEAF, NARROW, simd
from covey._spatial._select cimport settle

import numpy as np

cdef Index MOST_PER_TASK = 4096  # leaves; their rows then stay in the cache down the levels
cdef Index CACHED_ROWS = 1 << 14  # a node with no more is still in the cache from the level above
cdef Index AHEAD = 48
cdef Index SMALLEST_SHARE = 16  # a child gets at least one in so many leaves, which bounds the depth


cdef void read_column(RowView view, const int32_t* rows, Index count, Index column, double* out) noexcept nogil:
    cdef Index i
    for i in range(count - AHEAD if count > CACHED_ROWS else 0):
        prefetch(view.data + rows[i + AHEAD] * view.row_stride + column * view.column_stride)
        out[i] = dense_value(&view, rows[i], column)
    for i in range(count - AHEAD if count > CACHED_ROWS else 0, count):
        out[i] = dense_value(&view, rows[i], column)
    for i in range(count if view.factors else 0):
        out[i] *= view.factors[rows[i]]


cdef void build_task(void* tree, Index task, int worker) noexcept nogil:
    cdef int32_t node = (<Tree>tree).due[task]
    if (<Tree>tree).nodes[node].size > (<Tree>tree).per_task:
        (<Tree>tree).split(node)
    else:
        (<Tree>tree).grow(node)


@cython.final
cdef class Tree(Arena):
    """Orders the dense rows `ids` by cuts in their first NARROW columns."""

    def __init__(self, Rows rows, ids):
        self.order = np.array(ids, np.int32)
        cdef int32_t[::1] order = self.order
        self.view, self.rows, self.n = rows.view, &order[0], order.shape[0]
        self.view.d = self.columns = min(rows.d, <Index>NARROW)
        self.n_leaves = ceil_div(self.n, LEAF)
        self.n_nodes = 2 * self.n_leaves - 1
        self.nodes = <Node*>self.take(self.n_nodes, sizeof(Node))
        self.nodes[0] = Node(0, <int32_t>self.n_leaves, 0, -1, 0)
        cdef double[::1] keys = np.empty(self.n)
        cdef int32_t[::1] due
        self.keys = &keys[0]
        cdef int threads = threads_for(100.0 * self.n)
        self.per_task, level = min(max(self.n_leaves // (6 * threads), 32), MOST_PER_TASK), [0]
        while level:
            due = np.array(level, np.int32)
            self.due = &due[0]
            parallel(build_task, <void*>self, len(level), threads)
            large = [node for node in level if self.nodes[node].size > self.per_task]
            level = [child for node in large for child in (node + 1, self.nodes[node].right)]

    cdef void grow(self, int32_t node) noexcept nogil:
        while self.nodes[node].size > 1:
            self.split(node)
            self.grow(node + 1)
            node = self.nodes[node].right

    cdef void split(self, int32_t node) noexcept nogil:
        """Cut near the mean, which parts outliers from the rest sooner than the median does."""
        cdef Node* own = self.nodes + node
        cdef Index start = <Index>own.first * LEAF, count = min(<Index>own.size * LEAF, self.n - start)
        cdef int32_t* rows = self.rows + start
        cdef double* keys = self.keys + start
        cdef double mean
        cdef int32_t at_hand = own.column  # the parent's, whose keys have come along with the rows
        own.column = self.widest_column(rows, count, at_hand if count > CACHED_ROWS else -1, &mean)
        if own.column != at_hand:
            read_column(self.view, rows, count, own.column, keys)
        cdef Index below = simd.split_below(keys, rows, count, mean) if own.size > 2 else 0
        cdef Index fewest = ceil_div(own.size, SMALLEST_SHARE)
        cdef int32_t left = <int32_t>min(max((below + LEAF // 2) // LEAF, fewest), own.size - fewest)
        cdef Index place = <Index>left * LEAF
        if place < below:
            settle(keys, rows, below, place, place + 1, NULL)
        else:
            settle(keys + below, rows + below, count - below, place - below, place - below + 1, NULL)
        own.cut, own.right = keys[place], node + 2 * left
        self.nodes[node + 1] = Node(own.first, left, 0, own.column, 0)
        self.nodes[own.right] = Node(own.first + left, own.size - left, 0, own.column, 0)

    cdef int32_t widest_column(self, const int32_t* rows, Index count, int32_t preferred, double* mean) noexcept nogil:
        """The column of greatest variance in a sample, and its mean there.

        A `preferred` one is taken unless it is much narrower: reading a column out of cache is the build's main cost.
        """
        cdef double[NARROW] origin, sums, squares
        cdef Index size = min(count // 4, 32 + count // 64, 256), step = count // size, best = 0, i
        read_row(&self.view, rows[0], origin)
        for i in range(NARROW):
            sums[i] = squares[i] = 0
        cdef const int32_t* sample = rows + step // 2
        for i in range(size):
            prefetch(self.view.data + sample[i * step] * self.view.row_stride)
        for i in range(size):
            simd.moments(&self.view, sample[i * step], 1, origin, sums, squares)
        for i in range(self.columns):
            squares[i] -= sums[i] * (sums[i] / size)
            best = i if squares[i] > squares[best] else best
        if preferred >= 0 and 20 * squares[preferred] > squares[best]:
            best = preferred
        mean[0] = origin[best] + sums[best] / size
        return <int32_t>best

    cdef void locate(self, const RowView* view, int64_t* rows, Index count) noexcept nogil:
        """Put in the upper half of each row's number the leaf in whose cell it lies."""
        cdef int32_t[16] at  # several descend together, without branches, to overlap their waits
        cdef RowView source = view[0]
        cdef const Node* node
        cdef Index part, size, i
        cdef int32_t going, left
        for part in range(ceil_div(count, 16)):
            size, going = min(16, count - 16 * part), self.nodes[0].right  # a lone leaf has no column to read
            for i in range(16):
                at[i] = 0
            while going:
                going = 0
                for i in range(size):
                    node = self.nodes + at[i]
                    left = -<int32_t>(coordinate(&source, rows[16 * part + i], node.column) < node.cut)
                    at[i] += ((1 & left) | ((node.right - at[i]) & ~left)) & -<int32_t>(node.right != 0)
                    going |= node.right
            for i in range(size):
                rows[16 * part + i] |= <int64_t>self.nodes[at[i]].first << 32
