"""All the dot products among the columns of wide dense rows, or among the rows, less an origin."""

cimport cython
from libc.string cimport memset

from covey._core._arena cimport Arena
from covey._core._builtins cimport highest_bit, store_shared
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._core._rows cimport Rows, columns_of, count_from
from covey._linalg._products cimport DEPTH
from covey._simd._dispatch cimport Frame, Index, Product, RowView, simd

import numpy as np

cdef enum:
    THIRD = 32  # columns in a tile of the result: whole panels
    BAND = 3 * THIRD  # its rows: whole steps of six

ONES = {"float64": np.float64(1), "float32": np.float32(1), "whole": np.int32(0x10001)}

cdef Index BYTES_PER_ROUND = 4 << 20


@cython.final
cdef class Gram(Arena):
    """Each round packs some blocks of terms into panels, and then adds their products tile by tile."""

    cdef RowView view
    cdef bint single, whole, of_rows, refused
    cdef Index size, depth, block_depth, panel, panel_bytes, n_panels, n_bands, start, n_blocks
    cdef const double* origin
    cdef char* packed
    cdef void* ones
    cdef double* strips  # of THIRD columns of the products each, so that a tile lies in few pages
    cdef double* sums
    cdef double* result

    cdef inline char* panel_at(self, Index block, Index lane) noexcept nogil:
        return self.packed + (block * self.n_panels + lane // self.panel) * self.panel_bytes

    cdef inline double* product_at(self, Index row, Index column) noexcept nogil:
        cdef Index strip = column // THIRD
        return self.strips + (strip * self.size - THIRD * strip * (strip + 1) // 2 + row) * THIRD + column % THIRD

    cdef inline Index depth_of(self, Index block) noexcept nogil:
        return min(self.block_depth, self.depth - self.start - block * self.block_depth)

    cdef void pack_columns(self, Index block) noexcept nogil:
        cdef Index first = self.start + block * self.block_depth, count = self.depth_of(block)
        cdef char* panels = self.panel_at(block, 0)
        memset(self.panel_at(block, self.size - 1), 0, self.panel_bytes)  # stray values there could be slow ones
        if not self.whole:
            simd.pack_columns(&self.view, first, count, self.origin, self.single, panels, self.panel * DEPTH)
        elif not simd.pack_whole_columns(&self.view, first, count, self.origin, panels, self.panel * DEPTH):
            store_shared[bint](&self.refused, True)

    cdef void pack_rows(self, Index block) noexcept nogil:
        cdef Index first = self.start + block * DEPTH, lane = 0, count
        cdef RowView part = columns_of(&self.view, first, self.depth_of(block))
        cdef Frame frame = Frame(self.origin + first, 1)
        cdef Index[32] ids
        while lane < self.size:
            count = min(self.panel, self.size - lane)
            count_from(lane, count, ids)
            if self.single:
                simd.pack32(&part, ids, count, frame, <float*>self.panel_at(block, lane), NULL)
            else:
                simd.pack64(&part, ids, count, frame, <double*>self.panel_at(block, lane), NULL)
            lane += count

    cdef inline void add(self, const Product* product) noexcept nogil:
        if self.whole:
            simd.add_whole_product(product)
        else:
            simd.add_product(product, self.single)

    cdef void add_tile(self, Index band, Index across) noexcept nogil:
        cdef Index bottom = min((band + 1) * BAND, self.size), block, lane, top
        cdef Product product = Product(
            NULL, highest_bit(self.panel), self.panel * DEPTH, self.panel, NULL, self.panel, 0, 0, 0, NULL, THIRD
        )
        for block in range(self.n_blocks):
            lane, product.depth = across * THIRD, ceil_div(self.depth_of(block), 1 + self.whole)
            while lane < min((across + 1) * THIRD, self.size):
                top = max(band * BAND, lane)
                product.right, product.n_lanes = self.panel_at(block, lane), min(self.panel, self.size - lane)
                product.left, product.n_rows = self.panel_at(block, top), bottom - top
                product.out = self.product_at(top, lane)
                self.add(&product)
                if band == across // 3:
                    product.left, product.n_rows = self.ones, 1
                    product.out = self.sums + lane
                    self.add(&product)
                lane += self.panel

    cdef void finish(self, Index first) noexcept nogil:
        """Write one strip, less the products of the sums, and its mirror image."""
        cdef Index size = self.size, i, j
        cdef const double* products
        cdef double share
        for i in range(first, size):
            products, share = self.product_at(i, first), 0 if self.of_rows else self.sums[i] / self.depth
            for j in range(first, min(first + THIRD, i + 1)):
                self.result[i * size + j] = self.result[j * size + i] = products[j - first] - share * self.sums[j]


cdef void pack_task(void* gram, Index block, int worker) noexcept nogil:
    if (<Gram>gram).of_rows:
        (<Gram>gram).pack_rows(block)
    else:
        (<Gram>gram).pack_columns(block)


cdef void tile_task(void* gram, Index task, int worker) noexcept nogil:
    """Tasks run along each band, whose panels then stay in the core's own cache."""
    cdef Index band = 0
    while task >= 3 * (band + 1):
        band += 1
        task -= 3 * band
    (<Gram>gram).add_tile(band, task)


cdef void finish_task(void* gram, Index task, int worker) noexcept nogil:
    (<Gram>gram).finish(THIRD * task)


def centred_products(Rows rows, origin, bint of_rows, arithmetic):
    """Return the scatter of the columns about their means, and those means less the origin.

    With `of_rows`, return the products among the rows less the origin, and nothing of use.
    Runs of products are summed in the `arithmetic`, one of `ONES`, which the origin must fit.
    "whole" is only for the columns, and gives None unless all the values suit it.
    """
    cdef Gram gram = Gram()
    cdef const double[::1] origins = origin
    gram.view, gram.of_rows, gram.origin = rows.view, of_rows, &origins[0]
    gram.single, gram.whole = arithmetic == "float32", arithmetic == "whole"
    gram.block_depth = DEPTH * (1 + gram.whole)
    gram.size, gram.depth = (rows.n, rows.d) if of_rows else (rows.d, rows.n)
    gram.panel, gram.panel_bytes = simd.panel64 if arithmetic == "float64" else simd.panel32, simd.panel64 * 8 * DEPTH
    gram.n_panels, gram.n_bands = ceil_div(gram.size, gram.panel), ceil_div(gram.size, BAND)
    cdef Index block_bytes = gram.n_panels * gram.panel_bytes, blocks = ceil_div(gram.depth, gram.block_depth)
    cdef Index per_round = min(blocks, max(4, BYTES_PER_ROUND // block_bytes // 2 * 2)), first
    cdef int threads = threads_for(gram.size * (gram.size / 16.0) * gram.depth)
    cdef Rows ones = Rows(np.full((DEPTH, gram.panel), ONES[arithmetic]), False)
    cdef double[:, ::1] result = np.empty((gram.size, gram.size))
    cdef double[::1] sums = np.zeros(gram.size + THIRD)
    gram.strips = <double*>gram.zeros((gram.size + THIRD) * (gram.size + THIRD) // 2, sizeof(double))
    gram.packed, gram.sums, gram.result = <char*>gram.take(per_round, block_bytes), &sums[0], &result[0, 0]
    gram.ones = <void*>ones.view.data
    for first in range(0, blocks, per_round):
        gram.start, gram.n_blocks = first * gram.block_depth, min(per_round, blocks - first)
        parallel(pack_task, <void*>gram, gram.n_blocks, threads)
        if gram.refused:
            return None
        parallel(tile_task, <void*>gram, 3 * gram.n_bands * (gram.n_bands + 1) // 2, threads)
    parallel(finish_task, <void*>gram, ceil_div(gram.size, THIRD), threads)
    return result.base, sums.base[:gram.size] / rows.n
