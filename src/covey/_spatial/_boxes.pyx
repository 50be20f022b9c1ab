"""The KD-tree with its points in float64, for searches that keep figures of their own in its nodes."""

cimport cython
from libc.math cimport INFINITY

from covey._core._pool cimport parallel, threads_for
from covey._core._rows cimport Rows, dense_value


@cython.final
cdef class BoxedTree(Arena):
    """The dense rows `ids`, in leaves stored column by column. The last is padded with infinity."""

    def __init__(self, Rows rows, ids):
        self.tree = Tree(rows, ids)
        self.nodes, self.d, self.columns = self.tree.nodes, rows.d, self.tree.columns
        self.leaves = <double*>self.take(self.tree.n_leaves * LEAF * rows.d, sizeof(double))
        self.boxes = <double*>self.take(self.tree.n_nodes * 2 * self.columns, sizeof(double))
        parallel(fill_leaves, <void*>self, (self.tree.n_nodes + 63) // 64, threads_for(4.0 * self.tree.n * rows.d))
        cdef Index size = 2 * self.columns, node, j
        cdef double* box
        cdef const double* right
        for node in range(self.tree.n_nodes - 1, -1, -1):
            box, right = self.boxes + node * size, self.boxes + self.nodes[node].right * size
            for j in range(size if self.nodes[node].right else 0):
                box[j] = min(box[size + j], right[j]) if j < self.columns else max(box[size + j], right[j])

    cdef void fill_leaf(self, Index node) noexcept nogil:
        cdef Index leaf = self.nodes[node].first, count = min(<Index>LEAF, self.tree.n - leaf * LEAF), i, j
        cdef double* values = leaf_values(self.leaves, self.d, leaf)
        cdef double* box = self.boxes + node * 2 * self.columns
        cdef double low, high, value
        for j in range(self.d):
            low, high = INFINITY, -INFINITY
            for i in range(count):
                value = values[j * LEAF + i] = dense_value(&self.tree.view, self.tree.rows[leaf * LEAF + i], j)
                low, high = min(low, value), max(high, value)
            for i in range(count, LEAF):
                values[j * LEAF + i] = INFINITY
            if j < self.columns:
                box[j], box[self.columns + j] = low, high

    cdef void move(self, Index point, const double* to) noexcept nogil:
        """Give a point new values, and widen the boxes that hold it."""
        cdef Index leaf = point // LEAF, node = 0, j
        cdef double* box
        for j in range(self.d):
            leaf_values(self.leaves, self.d, leaf)[j * LEAF + point % LEAF] = to[j]
        while True:
            box = self.boxes + node * 2 * self.columns
            for j in range(self.columns):
                box[j], box[self.columns + j] = min(box[j], to[j]), max(box[self.columns + j], to[j])
            if not self.nodes[node].right:
                return
            node = node + 1 if leaf < self.nodes[self.nodes[node].right].first else self.nodes[node].right


cdef void fill_leaves(void* tree, Index task, int worker) noexcept nogil:
    cdef Index node
    for node in range(64 * task, min(64 * task + 64, (<BoxedTree>tree).tree.n_nodes)):
        if not (<BoxedTree>tree).nodes[node].right:
            (<BoxedTree>tree).fill_leaf(node)
