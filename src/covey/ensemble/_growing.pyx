"""Grows isolation trees, making the draws that scikit-learn's random splitter makes.

It rounds values to float32 and takes a range under 1e-7 for constant. So do these trees, except in a
column where that would merge many of a tree's values.
"""

cimport cython
from libc.math cimport INFINITY, fabs, isnan, nextafter, nextafterf
from libc.stdint cimport int8_t, int64_t, uint32_t
from libc.string cimport memcpy, memset

from covey._core._arena cimport Arena, Piles
from covey._core._pool cimport parallel
from covey._core._rows cimport Rows, dense_value, stored_value
from covey._simd._dispatch cimport Index, RowView, simd
from covey._spatial._select cimport settle
from covey.ensemble._bagging cimport Bag, Bagging

import numpy as np

NODE = np.dtype(
    [(name, "f8") for name in ("threshold", "limit")]
    + [(name, "i4") for name in ("column", "right", "count", "weight", "depth", "missing_left")]
)

cdef float NARROWEST = 1e-7
cdef double ROUNDING = 2.0 ** -48  # values that differ by this share are taken as meant to be equal
cdef double AMPLE = 4096  # steps of float32 in a node's range, from which rounding is harmless

cdef enum:
    PROBES = 256

cdef enum Resolution:
    UNKNOWN, KEPT, BLURRED


cdef struct Tree:
    RowView view  # of the rows or, if sparse, of the columns
    bint gaps  # whether there may be NaN
    const Bag* bag
    uint32_t state
    Index n_columns, deepest, n_nodes, n_probes
    int32_t* items  # the distinct rows, each node's together
    int32_t* copies  # by row
    int32_t* places  # among the items, by row; for sparse data
    double* values
    int32_t* order  # of the bag's columns, with those known to be constant first
    int8_t* resolutions
    Node* nodes
    int32_t[PROBES] probes


cdef struct Span:
    Index first, count


cdef struct Range:
    double low, high
    bint gaps, exact


cdef inline uint32_t next_word(Tree* tree) noexcept nogil:
    """Marsaglia's xorshift generator, to 31 bits."""
    cdef uint32_t state = tree.state if tree.state else 1
    state ^= state << 13
    state ^= state >> 17
    state ^= state << 5
    tree.state = state
    return state & 0x7fffffff


cdef double value_at(const RowView* view, int32_t row, Index column) noexcept nogil:
    if not view.indptr:
        return dense_value(view, row, column)
    cdef int64_t at = view.indptr[column], count = view.indptr[column + 1] - at, half
    while count > 1:
        half = count // 2
        at, count = at + half * (view.indices[at + half] <= row), count - half
    return stored_value(view, column, at) if count and view.indices[at] == row else 0


cdef bint gather_sparse(Tree* tree, Span span, Index column) noexcept nogil:
    """Fill the span's values, or return False if none is stored."""
    cdef const RowView* view = &tree.view
    cdef int64_t first = view.indptr[column], last = view.indptr[column + 1], at
    cdef Index i
    cdef bint found = False
    if last - first > 16 * span.count:
        for i in range(span.first, span.first + span.count):
            tree.values[i] = value_at(view, tree.items[i], column)
        return True
    for at in range(first, last):
        i = tree.places[view.indices[at]]
        if <size_t>(i - span.first) < <size_t>span.count and tree.items[i] == view.indices[at]:
            if not found:
                memset(tree.values + span.first, 0, span.count * sizeof(double))
            tree.values[i], found = stored_value(view, column, at), True
    return found


cdef Range gather(Tree* tree, Span span, Index column) noexcept nogil:
    """Fill the span's values from a column, and return their range."""
    cdef RowView view = tree.view
    cdef const int32_t* items = tree.items + span.first
    cdef double* values = tree.values + span.first
    cdef double low = INFINITY, high = -INFINITY, value
    cdef bint gaps = False
    cdef Index i
    if view.indptr and not gather_sparse(tree, span, column):
        return Range(0, 0, False, False)
    for i in range(span.count):
        value = values[i] = values[i] if view.indptr else dense_value(&view, items[i], column)
        low, high = value if value < low else low, value if value > high else high
    for i in range(span.count if tree.gaps else 0):
        gaps |= isnan(values[i]) != 0
    return Range(low, high, gaps, False)


cdef inline bint apart(double low, double high, bint exact) noexcept nogil:
    if exact:
        return high - low > ROUNDING * max(fabs(low), fabs(high))
    return <float>high > <float>(<float>low + NARROWEST)


cdef Resolution resolution_of(const Tree* tree, Index column) noexcept nogil:
    """Whether rounding closes over a quarter of the gaps between some of the tree's values."""
    cdef double[PROBES] values
    cdef int32_t[PROBES] items
    cdef Index count = 0, gaps = 0, closed = 0, i
    for i in range(tree.n_probes):
        values[count], items[count] = value_at(&tree.view, tree.probes[i], column), <int32_t>i
        count += not isnan(values[count])
    settle(values, items, count, 0, count, NULL)
    for i in range(1, count):
        if apart(values[i - 1], values[i], True):
            gaps, closed = gaps + 1, closed + (not apart(values[i - 1], values[i], False))
    return BLURRED if 4 * closed > gaps else KEPT


cdef bint needs_all_digits(Tree* tree, Range found, Index number) noexcept nogil:
    cdef double size = max(fabs(found.low), fabs(found.high))
    if size > 1e38 or (found.low == found.high and not found.gaps):
        return 1e38 < size < INFINITY
    if found.high - found.low > AMPLE * max(<double>NARROWEST, size * 2.0 ** -23):
        return False
    if tree.resolutions[number] == UNKNOWN:
        tree.resolutions[number] = resolution_of(tree, tree.bag.columns[number])
    return tree.resolutions[number] == BLURRED


cdef Index choose_column(Tree* tree, Span span, Index* constant, Range* found) noexcept nogil:
    """Draw columns until one varies, and return it or -1. The first `constant` in the order do not."""
    cdef int32_t* order = tree.order
    cdef Index known = constant[0], skipped = 0, last = tree.n_columns - 1, place
    while constant[0] <= last:
        place = skipped + next_word(tree) % <uint32_t>(tree.n_columns - (constant[0] - known) - skipped)
        if place < known:
            skipped += 1
            continue
        place += constant[0] - known
        found[0] = gather(tree, span, tree.bag.columns[order[place]])
        found.exact = needs_all_digits(tree, found[0], order[place])
        if found.low <= found.high and (found.gaps or apart(found.low, found.high, found.exact)):
            order[place], order[last] = order[last], order[place]
            return tree.bag.columns[order[last]]
        order[place], order[constant[0]] = order[constant[0]], order[place]
        constant[0] += 1
    return -1


cdef double unrounded_limit(double threshold) noexcept nogil:
    """The greatest value that rounds to a float32 of at most `threshold`."""
    cdef float last = <float>threshold
    if last > threshold:
        last = nextafterf(last, -INFINITY)
    cdef double middle = 0.5 * (<double>last + <double>nextafterf(last, INFINITY))
    return middle if <float>middle == last else nextafter(middle, -INFINITY)


cdef void choose_cut(Tree* tree, Range found, Node* node) noexcept nogil:
    cdef double low = found.low if found.exact else <float>found.low
    cdef double high = found.high if found.exact else <float>found.high
    cdef double word = next_word(tree), share = word / 0x7fffffff
    node.threshold = low * (1 - share) + high * share if found.exact else (high - low) * word / 0x7fffffff + low
    if node.threshold >= high or node.threshold < low:
        node.threshold = low
    node.limit = node.threshold if found.exact else unrounded_limit(node.threshold)
    node.missing_left = found.gaps and next_word(tree) % 2


cdef Index split(Tree* tree, Span span, Node* node, bint gaps) noexcept nogil:
    """Move the rows that go left to the front of the span, and return how many they are."""
    cdef double* values = tree.values + span.first
    cdef Index i
    for i in range(span.count if node.missing_left else 0):
        values[i] = -INFINITY if isnan(values[i]) else values[i]
    cdef Index left = simd.split_below(values, tree.items + span.first, span.count, nextafter(node.limit, INFINITY))
    if not gaps:
        node.missing_left = 2 * left > span.count
    note_places(tree, span)
    return left


cdef void note_places(Tree* tree, Span span) noexcept nogil:
    cdef Index i
    for i in range(span.first, span.first + span.count if tree.view.indptr else 0):
        tree.places[tree.items[i]] = <int32_t>i


cdef void grow(Tree* tree, Span span, int32_t depth, Index constant) noexcept nogil:
    cdef Node* node = tree.nodes + tree.n_nodes
    cdef Node leaf = Node(0, 0, -1, 0, <int32_t>span.count, <int32_t>span.count, depth, False)
    cdef Range found
    cdef Index left = 0, i
    node[0] = leaf
    tree.n_nodes += 1
    if depth < tree.deepest and span.count > 1:
        node.column = <int32_t>choose_column(tree, span, &constant, &found)
    if node.column >= 0:
        choose_cut(tree, found, node)
        left = split(tree, span, node, found.gaps)
    if 0 < left < span.count:
        grow(tree, Span(span.first, left), depth + 1, constant)
        node.right = <int32_t>(tree.nodes + tree.n_nodes - node)
        grow(tree, Span(span.first + left, span.count - left), depth + 1, constant)
        node.weight = node[1].weight + node[node.right].weight
        return
    for i in range(span.first, span.first + span.count if tree.copies else 0):
        leaf.weight += tree.copies[tree.items[i]] - 1
    node[0] = leaf


cdef Index list_items(Tree* tree, Index n, Index size) noexcept nogil:
    """List the bag's distinct rows, count their copies in its marks, and return how many they are."""
    cdef int32_t* marks = tree.bag.marks
    cdef Index count = 0, i
    for i in range(size):
        marks[tree.bag.rows[i]] += 1
        if marks[tree.bag.rows[i]] == 1:
            tree.items[count], count = tree.bag.rows[i], count + 1
    tree.n_probes = min(count, <Index>PROBES)
    memcpy(tree.probes, tree.items, tree.n_probes * sizeof(int32_t))
    tree.copies = marks if count < size else NULL
    if size > 1024 and 32 * size > n:  # in the order of memory, which most splits hardly disturb
        count = 0
        for i in range(n):
            tree.items[count], count = <int32_t>i, count + (marks[i] != 0)
    return count


@cython.final
cdef class Nursery(Arena):
    cdef Bagging bagging
    cdef const uint32_t[::1] seeds
    cdef Tree* trees  # one for each worker
    cdef Piles grown

    def __init__(self, Rows rows, Bagging bagging, seeds, Index deepest):
        self.bagging, self.seeds, self.grown = bagging, seeds, Piles(len(seeds))
        self.trees = <Tree*>self.take(bagging.threads, sizeof(Tree))
        cdef Index worker
        cdef Tree* tree
        for worker in range(bagging.threads):
            tree = self.trees + worker
            tree.view, tree.gaps = rows.view, isnan(rows.largest)
            tree.n_columns, tree.deepest = bagging.n_columns, deepest
            tree.items = <int32_t*>self.take(bagging.size + 1, sizeof(int32_t))
            tree.places = <int32_t*>self.zeros(bagging.n if rows.sparse else 0, sizeof(int32_t))
            tree.values = <double*>self.take(bagging.size, sizeof(double))
            tree.order = <int32_t*>self.take(tree.n_columns, sizeof(int32_t))
            tree.resolutions = <int8_t*>self.take(tree.n_columns, sizeof(int8_t))
            tree.nodes = <Node*>self.take(2 * bagging.size, sizeof(Node))

    cdef void grow_tree(self, Index number, int worker) noexcept nogil:
        cdef Tree* tree = self.trees + worker
        cdef Bag* bag = self.bagging.draw(self.seeds[number], worker)
        cdef Index i
        tree.bag, tree.state, tree.n_nodes = bag, bag.state, 0
        for i in range(tree.n_columns):
            tree.order[i] = <int32_t>i
        memset(tree.resolutions, UNKNOWN, tree.n_columns)
        cdef Span everything = Span(0, list_items(tree, self.bagging.n, self.bagging.size))
        note_places(tree, everything)
        grow(tree, everything, 0, 0)
        for i in range(everything.count):
            bag.marks[tree.items[i]] = 0
        cdef void* out = self.grown.extend(number, tree.n_nodes * sizeof(Node))
        if out:
            memcpy(out, tree.nodes, tree.n_nodes * sizeof(Node))

    cdef nodes(self):
        cdef Index total = 0, i
        for i in range(self.grown.count):
            total += self.grown.piles[i].size
        result = np.empty(total, np.uint8)
        cdef unsigned char[::1] out = result
        total = 0
        for i in range(self.grown.count):
            memcpy(&out[total], self.grown.piles[i].data, self.grown.piles[i].size)
            total += self.grown.piles[i].size
        return result.view(NODE)


cdef void grow_task(void* nursery, Index task, int worker) noexcept nogil:
    (<Nursery>nursery).grow_tree(task, worker)


def grow_trees(Rows rows, Bagging bagging, seeds, Index deepest):
    """Return the nodes of a tree for each seed, one tree after another. Sparse rows must be transposed."""
    cdef Nursery nursery = Nursery(rows, bagging, seeds, deepest)
    parallel(grow_task, <void*>nursery, len(seeds), bagging.threads)
    if nursery.grown.failed:
        raise MemoryError("There is not enough memory for the trees. Lower n_estimators or max_samples.")
    return nursery.nodes()
