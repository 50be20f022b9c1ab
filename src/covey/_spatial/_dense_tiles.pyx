"""Tiles of distances between dense rows."""

from libc.math cimport sqrt

from covey._core._pool cimport round_up
from covey._core._rows cimport Rows, read_row
from covey._simd._dispatch cimport (
    BRAY_CURTIS,
    CANBERRA,
    CHEBYSHEV,
    CHI_SQUARED,
    DIFFERING_FLAGS,
    EUCLIDEAN,
    GAPPED_EUCLIDEAN,
    GAPPED_SQEUCLIDEAN,
    HAMMING,
    MANHATTAN,
    PRODUCT,
    SINGLE_PRODUCT,
    SQEUCLIDEAN,
    TALLEST_TILE,
    Frame,
    Index,
    RowView,
    Tile,
    TileMetric,
    simd,
)
from covey._spatial._centres cimport scale_for
from covey._spatial._dense_centres cimport central_point
from covey._spatial._tiles cimport Tiles

DENSE_METRICS = {
    "euclidean": EUCLIDEAN,
    "sqeuclidean": SQEUCLIDEAN,
    "manhattan": MANHATTAN,
    "chebyshev": CHEBYSHEV,
    "hamming": HAMMING,
    "canberra": CANBERRA,
    "nan_euclidean": GAPPED_EUCLIDEAN,
    "nan_sqeuclidean": GAPPED_SQEUCLIDEAN,
    "product": PRODUCT,
    "chi2": CHI_SQUARED,
    "braycurtis": BRAY_CURTIS,
    "flags": DIFFERING_FLAGS,
}

# Euclidean tiles use dot products from so many columns on. With fewer, too many pairs are close.
cdef Index FEWEST_FOR_DOUBLE = 8, FEWEST_FOR_SINGLE = 25

cdef enum:
    REDO = 64  # pairs redone at a time


cdef bint lie_ready(const RowView* view, const Index* ids, Index count) noexcept nogil:
    """Whether these rows are evenly spaced plain float64, which a tile can read in place."""
    cdef Index i
    for i in range(count):
        if ids[i] != ids[0] + i:
            return False
    return not view.single and view.column_stride == 8 and view.factors == NULL


cdef class DenseTiles(Tiles):
    """Distances from `rows` to at most `width` of `others` at a time.

    With `single`, they need only be good to float32's precision.
    A `power` turns "manhattan" into the Minkowski metric of that power.
    """

    cdef Rows rows, others
    cdef TileMetric metric
    cdef bint by_products, single
    cdef double power
    cdef Frame frame
    cdef Index row_stride
    cdef double* origin
    cdef double* panels
    cdef double* panel_norms
    cdef double* copies  # for each worker: a tile's rows, then one more in float64

    def __init__(self, Rows rows, Rows others, metric, Index width, bint single, double power=1):
        self.rows, self.others, self.metric, self.power = rows, others, DENSE_METRICS[metric], power
        self.by_products = self.metric in (EUCLIDEAN, SQEUCLIDEAN) and rows.d >= FEWEST_FOR_DOUBLE
        single &= rows.d >= FEWEST_FOR_SINGLE
        if single and self.metric == PRODUCT and 1e-9 < rows.largest < 1e12 and 1e-9 < others.largest < 1e12:
            self.metric = SINGLE_PRODUCT
        self.single = single and (self.by_products or self.metric == SINGLE_PRODUCT)
        cdef double per_column = 0.06 if self.single else 0.125 if self.by_products else 0.25
        if self.metric in (CANBERRA, CHI_SQUARED, GAPPED_EUCLIDEAN, GAPPED_SQEUCLIDEAN) or power != 1:
            per_column = 1.5
        self.reserve(rows.n, TALLEST_TILE, width, 1.5 + rows.d * per_column)
        self.row_stride = round_up(rows.d, 4)
        self.frame.origin = self.origin = <double*>self.zeros(2 * rows.d + 16, sizeof(double))
        self.frame.scale = scale_for(max(rows.largest, others.largest)) if self.single and self.by_products else 1
        self.panels = <double*>self.take(round_up(width, self.panel()) * rows.d, 4 if self.single else 8)
        self.panel_norms = <double*>self.take(self.stride, sizeof(double))
        self.copies = <double*>self.take(self.threads * (self.height + 1) * self.row_stride, sizeof(double))

    cdef Index panel(self) noexcept:
        return simd.panel32 if self.single else simd.panel64

    cdef int hold(self, const Index* ids, Index count) except -1:
        Tiles.hold(self, ids, count)
        cdef double* norms = self.panel_norms if self.by_products else NULL
        with nogil:
            if self.by_products:  # amid the held rows, so that few pairs are close for their norms
                central_point(&self.others.view, ids, count, self.origin)
            if self.single:
                simd.pack32(&self.others.view, ids, count, self.frame, <float*>self.panels, <float*>norms)
            else:
                simd.pack64(&self.others.view, ids, count, self.frame, self.panels, norms)
        return 0

    cdef void fill(self, const Index* ids, Index count, int worker, double* out) noexcept nogil:
        cdef double[TALLEST_TILE] norms, limits
        cdef double* copy = self.copies + worker * (self.height + 1) * self.row_stride
        cdef Tile tile = Tile(
            copy, &norms[0], self.panels, self.panel_norms, count, self.n_held, self.rows.d, self.row_stride, out,
            self.stride,
        )
        cdef Frame doubled = Frame(self.origin, 2 * self.frame.scale)
        cdef Index i
        if not self.by_products:
            if self.single:
                simd.shift32(&self.rows.view, ids, count, self.frame, <float*>copy, self.row_stride, NULL)
            elif lie_ready(&self.rows.view, ids, count):
                tile.rows = self.rows.view.data + ids[0] * self.rows.view.row_stride
                tile.row_stride = self.rows.view.row_stride // 8
            else:
                simd.shift64(&self.rows.view, ids, count, self.frame, copy, self.row_stride, NULL)
            if self.power == 1:
                simd.tile(&tile, self.metric)
            else:
                simd.minkowski_tile(&tile, self.power)
            return
        if self.single:
            simd.shift32(&self.rows.view, ids, count, doubled, <float*>copy, self.row_stride, <float*>norms)
        else:
            simd.shift64(&self.rows.view, ids, count, doubled, copy, self.row_stride, norms)
        if simd.gram_tile(&tile, self.single, self.metric == EUCLIDEAN, self.frame.scale, limits):
            for i in range(count):
                if limits[i] >= 0:
                    self.redo_close(ids[i], out + i * self.stride, limits[i], copy + self.height * self.row_stride)

    cdef void redo_close(self, Index row, double* out, double limit, double* point) noexcept nogil:
        """Replace the entries below `limit` in one row of a tile with distances by direct differences."""
        cdef Index[REDO] places, ids
        cdef double[REDO] squares
        cdef Index lane = 0, count, i
        cdef bint read = False
        while lane < self.n_held:
            count = 0
            while lane < self.n_held and count < REDO:
                if not out[lane] >= limit:
                    places[count], ids[count] = lane, self.held[lane]
                    count += 1
                lane += 1
            if count and not read:
                read_row(&self.rows.view, row, point)
                read = True
            simd.pair_distances(&self.others.view, ids, point, NULL, count, squares)
            for i in range(count):
                out[places[i]] = sqrt(squares[i]) if self.metric == EUCLIDEAN else squares[i]
