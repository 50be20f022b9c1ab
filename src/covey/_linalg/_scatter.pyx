"""Weighted means and scatters of dense rows, for several weightings in one pass.

Sums are taken about a pivot near each mean, so that centring them loses few digits.
"""

from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from covey._core._pool cimport ceil_div, parallel
from covey._core._rows cimport Rows
from covey._simd._dispatch cimport (
    BLOCK, FEW_COLUMNS, MEANS, PRODUCTS, SQUARES, Product, record_size, record_width, simd
)

import numpy as np

ORDERS = {"means": MEANS, "squares": SQUARES, "products": PRODUCTS}

cdef double CYCLES_PER_TASK = 3e7
cdef double MOST_LOST = 2.0 ** 14  # in cancellation, as a factor


cdef class Scatter(Blocks):
    """Sums the rows under `k` weightings, which subclasses supply. Here there is one: the rows' own.

    `cost` is what weighing a row takes, in cycles.
    """

    def __init__(self, Rows rows, weights, order, Index k=1, double cost=0):
        cdef Index d = rows.d
        self.order, self.weighted = ORDERS[order], weights is not None
        if self.weighted:
            self.weights = weights
        self.by_panels = d <= FEW_COLUMNS
        cost += 2 * d + k * (1 + d / 4.0 + (d * d / 16.0 if self.order == PRODUCTS else 0))
        self.reserve(rows, k, cost)
        self.blocks_per_task = 1 + <Index>(CYCLES_PER_TASK / (self.size * cost))
        # Each slot sums its own blocks in order. Their number depends on the data alone.
        self.slot_size, self.slots = 8 + k * record_size(self.order, d), min(2, self.count)
        while self.slots < 64 and 4 * self.slots <= self.count and 300 * self.slots * self.slot_size < rows.n * cost:
            self.slots *= 2
        self.sums = <double*>self.take(self.slots * self.slot_size, sizeof(double))
        self.pivots = <double*>self.zeros(k * record_width(d), sizeof(double))
        self.gaps = <double*>self.take(self.threads * 128 * record_width(d), sizeof(double))

    cdef void weigh(self, const Block* block, const double* weights, double* totals) noexcept nogil:
        """Fill the block's lines, and pack it if `by_panels`. `weights` are zero past its last row."""
        memcpy(block.lines.values, weights, self.size * sizeof(double))
        if self.by_panels:
            self.pack(block)

    cdef void add_block(self, Index number, double* sums, int worker) noexcept nogil:
        cdef Block block = self.open(number, worker)
        cdef Moments moments = Moments(self.order, self.rows.d, self.pivots, sums + 8)
        cdef double* gaps = self.gaps + worker * 128 * record_width(moments.d)
        cdef double[BLOCK] weights
        cdef Index count = block.lines.count, i
        for i in range(count):
            weights[i] = self.weights[block.first + i] if self.weighted else 1
        for i in range(count, self.size):
            weights[i] = 0
        self.weigh(&block, weights, sums)
        if self.by_panels:
            simd.add_panels(&moments, block.panels, &block.lines)
        else:
            self.copy(&block, self.zero)
            simd.add_weighted_rows(&moments, block.spare, &block.lines, gaps)

    cdef void add_blocks(self, Index slot, int worker) noexcept nogil:
        cdef Index first = self.count * slot // self.slots + self.round * self.blocks_per_task, number
        cdef double* sums = self.sums + slot * self.slot_size
        if self.round == 0:
            memset(sums, 0, self.slot_size * sizeof(double))
        for number in range(first, min(first + self.blocks_per_task, self.count * (slot + 1) // self.slots)):
            self.add_block(number, sums, worker)

    def sums_about(self, pivots):
        """Return the raw sums. Those of other rows about the same pivots may be added to them."""
        cdef const double[:, ::1] given = np.ascontiguousarray(pivots, np.float64)
        cdef Index d = self.rows.d, c, i
        for c in range(self.k):
            memcpy(self.pivots + c * record_width(d), &given[c, 0], d * sizeof(double))
        for i in range(ceil_div(ceil_div(self.count, self.slots), self.blocks_per_task)):
            self.round = i
            parallel(add_slot, <void*>self, self.slots, self.threads)
        result = np.zeros(self.slot_size)
        cdef double[::1] total = result
        for c in range(self.slots):
            add_into(&total[0], self.sums + c * self.slot_size, self.slot_size)
        return result


cdef class GivenScatter(Scatter):
    """Weightings from each row's label, or from a matrix of its shares."""

    cdef const int32_t[::1] labels
    cdef const double[:, ::1] shares
    cdef bint labelled

    def __init__(self, Rows rows, weights, order, Index k, given):
        Scatter.__init__(self, rows, weights, order, k)
        self.labelled = given.ndim == 1
        if self.labelled:
            self.labels = given
        else:
            self.shares = given

    cdef void weigh(self, const Block* block, const double* weights, double* totals) noexcept nogil:
        cdef Index stride = block.lines.stride, i, c
        cdef double* lines = block.lines.values
        memset(lines, 0, self.k * stride * sizeof(double))
        for i in range(block.lines.count):
            if self.labelled:
                lines[self.labels[block.first + i] * stride + i] = weights[i]
            else:
                for c in range(self.k):
                    lines[c * stride + i] = weights[i] * self.shares[block.first + i, c]
        if self.by_panels:
            self.pack(block)


cdef class PlainScatter(Scatter):
    """The products of rows that have no weights, which need only one copy of them."""

    cdef void add_block(self, Index number, double* sums, int worker) noexcept nogil:
        cdef Block block = self.open(number, worker)
        cdef Index d = self.rows.d, width = record_width(d), count = block.lines.count, lane = 0
        cdef Index strip = 3 * simd.panel64 // 2
        cdef double* record = sums + 8
        cdef double one = 1
        cdef Product product = Product(&one, 0, 0, 0, block.spare, width, 1, d, count, record + width, width)
        self.copy(&block, self.pivots)
        record[0] += count
        simd.add_product(&product, False)
        product.group_stride, product.left_step = 1, width
        while lane < d:
            product.left = product.right = block.spare + lane
            product.n_rows, product.n_lanes = d - lane, min(strip, d - lane)
            product.out = record + (2 + lane) * width + lane
            simd.add_product(&product, False)
            lane += strip


cdef void add_slot(void* scatter, Index task, int worker) noexcept nogil:
    (<Scatter>scatter).add_blocks(task, worker)


cdef inline void add_into(double* total, const double* part, Index count) noexcept nogil:
    cdef Index i
    for i in range(count):
        total[i] += part[i]


cdef bint centre_record(
    const double* record, const double* pivot, Order order, Index d, double floor, double* mean, double* scatter
) noexcept nogil:
    """Write a record's mean and its scatter about that. Return whether the pivot was near enough."""
    cdef Index width = record_width(d), i, j
    cdef const double* sums = record + width
    cdef double weight = record[0], shift, own = 0
    cdef bint precise = True
    for i in range(d):
        shift = sums[i] / weight if weight else 0
        mean[i] = pivot[i] + shift
        if order == PRODUCTS:
            for j in range(i):
                scatter[i * d + j] = scatter[j * d + i] = record[(2 + i) * width + j] - shift * sums[j]
            own = scatter[i * d + i] = max(record[(2 + i) * width + i] - shift * sums[i], 0.0)
        else:
            own = scatter[i] = max(record[2 * width + i] - shift * sums[i], 0.0) if order == SQUARES else 0
        precise &= order == MEANS or shift * sums[i] <= MOST_LOST * (own + weight * floor)
    return precise


def centred_sums(const double[::1] sums, pivots, order, double floor=0):
    """From the sums about some pivots, return weights, means, scatters, and whether those kept their digits.

    Digits of a variance below `floor` do not count.
    """
    cdef const double[:, ::1] about = np.ascontiguousarray(pivots, np.float64)
    cdef Order kind = ORDERS[order]
    cdef Index k = about.shape[0], d = about.shape[1], size = record_size(kind, d), c
    weights, means, scatters = np.empty(k), np.empty((k, d)), np.empty([k, d] + [d] * (kind == PRODUCTS))
    cdef double[::1] totals = weights
    cdef double[:, ::1] centres = means, spreads = scatters.reshape(k, -1)
    cdef bint precise = True
    for c in range(k):
        totals[c] = sums[8 + c * size]
        precise &= centre_record(&sums[8 + c * size], &about[c, 0], kind, d, floor, &centres[c, 0], &spreads[c, 0])
    return weights, means, scatters, precise


def mean_and_scatter(Rows rows, weights=None, order="products"):
    """Return the total weight, the mean, and the weighted sum of the products or squares about it."""
    cdef bint plain = weights is None and order == "products" and rows.d > FEW_COLUMNS
    cdef Scatter scatter = (PlainScatter if plain else Scatter)(rows, weights, order)
    means = rows.matrix[[0 if weights is None else weights.argmax()]]
    for _ in range(2):
        totals, means, scatters, precise = centred_sums(scatter.sums_about(means), means, order)
        if precise:
            break
    return totals[0], means[0], scatters[0]
