"""What a tree's tests read: its points in leaves, and a tight box for each node.

Keys are float64 copies of the rows where that is as quick or float32 is too coarse. Otherwise they are
float32 and only screen; docs/architecture.md derives the allowance for their error.
"""

cimport cython
from cython cimport floating
from libc.math cimport INFINITY, ldexp, pow, sqrt
from libc.stdint cimport int32_t

from covey._core._builtins cimport prefetch
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._simd._dispatch cimport LARGEST_GAP, LEAF, NARROW, OF_GAPS, OF_POWERS, OF_PRODUCTS, OF_SQUARES, simd
from covey._spatial._centres cimport scale_for
from covey._spatial._dense_centres cimport central_point
from covey._spatial._gauge cimport doubt_of_squares
from covey._spatial._kdtree cimport Node, coordinate

cdef double ROUNDOFF = 2.0 ** -24
cdef Index MOST_FOR_EXACT = 3  # columns
cdef Index FEWEST_FOR_PRODUCTS = 8
cdef double HIGHEST_POWER = 8  # beyond it, the largest gap is a close enough bound
cdef Index NODES_PER_TASK = 64


cdef void bound_leaf(const floating* keys, Index columns, Index box_columns, Index panel, floating* box) noexcept nogil:
    cdef floating[4] lows, highs
    cdef const floating* column
    cdef Index j, i, part
    for j in range(box_columns):
        for i in range(4):
            lows[i] = highs[i] = keys[j * panel + i]
        for part in range(LEAF // 4):  # in fours, the narrowest panel
            column = keys + (4 * part & -panel) * columns + j * panel + (4 * part & (panel - 1))
            for i in range(4):
                lows[i], highs[i] = min(lows[i], column[i]), max(highs[i], column[i])
        box[2 * j] = min(min(lows[0], lows[1]), min(lows[2], lows[3]))
        box[2 * j + 1] = max(max(highs[0], highs[1]), max(highs[2], highs[3]))


cdef void bound_branches(const Node* nodes, Index n_nodes, Index columns, floating* boxes) noexcept nogil:
    cdef Index node, j
    cdef floating* box
    cdef const floating* right
    for node in range(n_nodes - 1, -1, -1):
        box, right = boxes + node * 2 * columns, boxes + nodes[node].right * 2 * columns
        for j in range(columns if nodes[node].right else 0):
            box[2 * j] = min(box[2 * (columns + j)], right[2 * j])
            box[2 * j + 1] = max(box[2 * (columns + j) + 1], right[2 * j + 1])


cdef void gather_keys(
    const floating* keys, const Index* points, Index count, Index columns, Index panel, floating* out
) noexcept nogil:
    cdef const floating* source
    cdef floating* target
    cdef Index i, j
    for i in range(count):
        source = keys + (points[i] & -panel) * columns + (points[i] & (panel - 1))
        target = out + (i & -panel) * columns + (i & (panel - 1))
        for j in range(columns):
            target[j * panel] = source[j * panel]


cdef void pack_leaves(void* keys, Index task, int worker) noexcept nogil:
    cdef int node
    for node in range(task * NODES_PER_TASK, min((task + 1) * NODES_PER_TASK, (<Keys>keys).tree.n_nodes)):
        if not (<Keys>keys).tree.nodes[node].right:
            (<Keys>keys).pack_leaf(node)


@cython.final
cdef class Keys(Arena):
    """The keys of `tree`'s points, from the `source` that it was built on: the rows, or their `projection`."""

    def __init__(self, Tree tree, Rows source, Sum sum, double power, projection):
        self.tree, self.source, self.columns, self.power = tree, source.view, source.d, power
        self.choose(source, sum, projection)
        if not self.exact:
            self.unit = (2 if self.sum == OF_PRODUCTS else 1) / (self.scale ** 2 if power == 2 else self.scale)
        self.tests = simd.tree_tests(self.sum, not self.exact, self.columns)
        cdef Index size = 8 if self.exact else 4
        self.leaf_bytes, self.box_bytes = LEAF * self.columns * size, 2 * tree.columns * size
        self.leaves = <char*>self.take(tree.n_leaves, self.leaf_bytes)
        self.boxes = <char*>self.take(tree.n_nodes, self.box_bytes)
        if not self.exact:
            self.norms = <float*>self.take(tree.n_leaves * LEAF, sizeof(float))
        cdef int threads = threads_for(tree.n * (10.0 + 2 * self.columns))
        parallel(pack_leaves, <void*>self, ceil_div(tree.n_nodes, NODES_PER_TASK), threads)
        if self.exact:
            bound_branches(tree.nodes, tree.n_nodes, tree.columns, <double*>self.boxes)
        else:
            bound_branches(tree.nodes, tree.n_nodes, tree.columns, <float*>self.boxes)

    cdef int choose(self, Rows source, Sum sum, projection) except -1:
        """Pick the quickest form of key that still tells neighbours apart."""
        cdef double* origin = <double*>self.zeros(2 * self.columns + 16, sizeof(double))
        cdef bint may_be_exact = projection is None and sum != OF_POWERS and self.columns <= NARROW
        self.sum = LARGEST_GAP if sum == OF_POWERS and self.power > HIGHEST_POWER else sum
        self.frame, self.lower_bounds = Frame(origin, 1), projection is not None or sum == OF_POWERS
        self.exact = may_be_exact and (self.columns <= MOST_FOR_EXACT or self.tree.n_leaves <= 2)
        if self.exact:
            return 0
        self.stretch = 1 + 1.01 * (self.columns + 8) * ROUNDOFF
        if projection is None:
            central_point(&self.source, NULL, source.n, origin)
            self.scale = self.frame.scale = scale_for(source.largest)
            self.blur = 1.5 * ROUNDOFF * (1 if sum == OF_SQUARES else sqrt(self.columns))
        else:
            self.scale, self.blur = projection.scale, projection.blur
        if self.sum == OF_POWERS:
            self.scale = self.frame.scale = ldexp(self.scale, min(0, <int>(90 / self.power) - 21))
            self.stretch *= 1.01 * pow(2, 0.01 * self.power)
        cdef double cancellation = 1.05 * (2 * self.columns + 8) * ROUNDOFF
        if sum == OF_SQUARES and self.columns >= FEWEST_FOR_PRODUCTS and self.resolves(16 * sqrt(cancellation)):
            self.sum, self.cancellation = OF_PRODUCTS, cancellation
        self.sharp = self.resolves(1024 * self.blur if projection is None else 1 / 16.0)
        if may_be_exact and not self.sharp:
            self.exact, self.frame = True, Frame(<double*>self.zeros(self.columns + 4, sizeof(double)), 1)
        return 0

    cdef bint resolves(self, double coarseness) noexcept:
        """Whether few leaves are narrower than this share of their distance from the origin."""
        cdef Index n_leaves = self.tree.n // LEAF, step = 1 + n_leaves // 512, blurred = 0, i, j
        cdef double width, length, value
        cdef const int32_t* rows
        for i in range(n_leaves // step):
            rows, width, length = self.tree.rows + i * step * LEAF, 0, 0
            for j in range(self.columns):
                value = coordinate(&self.source, rows[0], j)
                width += ((value - coordinate(&self.source, rows[LEAF - 1], j)) * self.frame.scale) ** 2
                length += ((value - self.frame.origin[j]) * self.frame.scale) ** 2
            blurred += step * LEAF * (width < coarseness * coarseness * length + 2.0 ** -80)
        return <double>blurred * blurred <= 100.0 * self.tree.n  # at worst, each is measured against all the others

    cdef void pack(self, const RowView* view, const Index* rows, Index count, void* out, float* norms) noexcept nogil:
        if self.exact:
            simd.pack64(view, rows, count, self.frame, <double*>out, NULL)
        else:
            simd.pack32(view, rows, count, self.frame, <float*>out, norms)

    cdef void gather(self, const Index* points, Index count, void* out, float* norms) noexcept nogil:
        """Like `pack`, for points. Their keys lie closer together than their rows."""
        cdef Index i
        if self.exact:
            gather_keys(<double*>self.leaves, points, count, self.columns, simd.panel64, <double*>out)
            return
        gather_keys(<float*>self.leaves, points, count, self.columns, simd.panel32, <float*>out)
        for i in range(count):
            norms[i] = self.norms[points[i]]

    cdef void pack_leaf(self, int node) noexcept nogil:
        cdef Index[LEAF] rows
        cdef Index leaf = self.tree.nodes[node].first, coming, i
        cdef char* keys = self.leaves + leaf * self.leaf_bytes
        cdef char* box = self.boxes + node * self.box_bytes
        for i in range(LEAF):
            rows[i] = self.tree.rows[min(leaf * LEAF + i, self.tree.n - 1)]
            coming = self.tree.rows[min((leaf + 1) * LEAF + i, self.tree.n - 1)]
            prefetch(self.source.data + coming * self.source.row_stride)
        self.pack(&self.source, rows, LEAF, keys, self.norms_of(leaf))
        if self.exact:
            bound_leaf(<double*>keys, self.columns, self.tree.columns, simd.panel64, <double*>box)
        else:
            bound_leaf(<float*>keys, self.columns, self.tree.columns, simd.panel32, <float*>box)

    cdef inline float* norms_of(self, Index leaf) noexcept nogil:
        return &self.norms[leaf * LEAF] if self.norms else NULL

    cdef Group leaf(self, Index leaf) noexcept nogil:
        return Group(
            self.leaves + leaf * self.leaf_bytes, NULL, self.norms_of(leaf),
            min(<Index>LEAF, self.tree.n - leaf * LEAF), self.columns, self.tree.columns, <float>self.power,
        )

    cdef Doubt doubt(self, double length) noexcept nogil:
        """How far a leaf test's totals may be from the values, for a query at `length` from the origin."""
        cdef Doubt doubt
        if self.power == 2:
            doubt = doubt_of_squares(length * length, self.blur, self.cancellation, 2.0 ** -14)
            doubt.slack /= self.scale
        else:
            doubt = Doubt(2.1 * self.blur * length + 2.0 ** -70, 1 + 2 * self.blur)
        doubt.slack = doubt.slack / self.scale if length < 2.0 ** 50 else INFINITY
        doubt.stretch += 2 * (self.stretch - 1)
        return doubt

    cdef float screening_limit(self, double limit, double length) noexcept nogil:
        """What the tests may total for a pair within `limit`, of which one is `length` from the origin."""
        if limit < 0:
            return -INFINITY
        cdef double reach = sqrt(limit) if self.power == 2 else limit if self.power == 1 else pow(limit, 1 / self.power)
        cdef double both = 2 * length + reach * self.scale + 2.0 ** -50, total = reach * self.scale + self.blur * both
        if self.sum == OF_POWERS and self.power < 1:
            total = pow(reach * self.scale, self.power) + self.columns * pow(self.blur * both, self.power)
        elif self.sum == OF_POWERS:
            total = pow(total, self.power)
        elif self.sum != OF_GAPS and self.sum != LARGEST_GAP:
            total = total * total + self.cancellation * both * both
        total = total * self.stretch + 2.0 ** -100
        return <float>total if total < 2.0 ** 110 and length < 2.0 ** 55 else INFINITY
