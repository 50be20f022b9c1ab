"""Picks the tiles for a metric: covey's kernels where they cover it, and otherwise SciPy or a function."""

import itertools
from collections.abc import Callable

import numpy as np
from scipy.sparse import issparse
from scipy.spatial.distance import cdist, pdist, squareform

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices
from covey._core.validation import check_squares
from covey._spatial._copies import find_copies
from covey._spatial._dense_tiles import DENSE_METRICS, DenseTiles
from covey._spatial._kernel_tiles import TableTiles
from covey._spatial._sparse_tiles import SparseTiles
from covey._spatial._tiles import ArcTiles, CosineTiles, FunctionTiles, RatioTiles, Tiles
from covey._spatial.flags import count_flags
from covey._spatial.metrics import Params, check_sparse_metric, flag_space, space_for, with_estimates


def tiles_among(rows: Rows, metric: str, params: Params, width: int, *, single: bool = True) -> Tiles:
    """Return tiles of distances from `rows` to at most `width` of themselves at a time.

    The metric must be in its `simplest_form`. A block may be computed against itself by halves.
    With `single`, float32 rows need only distances of that precision.
    """
    check_sparse_metric(rows, metric, TypeError)
    if metric != "cosine":
        check_squares(rows, floor=True)
    params = with_estimates(rows, metric, params)
    space = flag_space(rows.matrix, metric, params) or space_for(rows, metric, params).for_tiles()
    space.check_powers(rows, floor=True)
    rows = space.embed(rows)
    if metric == "braycurtis" and not params and rows.matrix.min() < 0:  # SciPy's form differs from that of the trees
        return DenseTiles(rows, rows, metric, width, False)
    return tiles_between(
        rows, rows, space.metric, space.params, width, single=single and rows.dtype == np.float32, halve=True
    )


def tiles_between(
    rows: Rows, others: Rows, metric: str, params: Params, width: int, *, single: bool = False, halve: bool = False
) -> Tiles:
    """Return tiles of distances from `rows` to at most `width` of `others`, both embedded in one `Space`.

    With `single`, they need only be good to float32's precision.
    """
    if is_ratio(metric, params):
        return ratio_tiles(rows, others, metric, params, width, sizes_of(others, metric))
    if metric == "minkowski" and params.keys() == {"p"} and params["p"] > 0:
        return DenseTiles(rows, others, "manhattan", width, False, params["p"])
    if params or metric not in (*DENSE_METRICS, "cosine", "haversine"):
        return _scipy_tiles(rows, others, metric, params, width, halve)
    if rows.sparse:
        return SparseTiles(rows, others, metric, width)
    if metric == "cosine":
        return CosineTiles(DenseTiles(rows, others, "sqeuclidean", width, single), rows, others)
    if metric == "haversine":
        return ArcTiles(DenseTiles(rows, others, "euclidean", width, single))
    return DenseTiles(rows, others, metric, width, single)


def is_ratio(metric: str, params: Params) -> bool:
    """Whether the metric sets how far two rows are apart against their sizes."""
    return metric == "flags" or (metric == "braycurtis" and not params)


def ratio_tiles(rows: Rows, others: Rows, metric: str, params: Params, width: int, their_sizes: Floats) -> Tiles:
    """Like `tiles_between`, for a metric that `is_ratio`, given the `sizes_of` the others."""
    gaps = DenseTiles(rows, others, "flags" if metric == "flags" else "manhattan", width, False)
    return RatioTiles(gaps, params.get("ratio", metric), sizes_of(rows, metric), their_sizes, params.get("d", rows.d))


def sizes_of(rows: Rows, metric: str) -> Floats:
    return count_flags(rows) if metric == "flags" else np.abs(rows.matrix, order="C").sum(axis=1, dtype=np.float64)


def computed_once(tiles: Tiles, rows: Rows) -> Tiles:
    """Return tiles among `rows` for a caller that holds them all. If they are wide, each pair is computed once."""
    if rows.sparse or rows.d < 128 or rows.n > 8 * rows.d:
        return tiles
    tiles.matrix(matrix := np.empty((rows.n, rows.n)), True)
    if (firsts := find_copies(rows).firsts) is not None:  # mirrored distances round differently, and would part ties
        repeats = np.flatnonzero(firsts != np.arange(rows.n))
        matrix[:, repeats] = matrix[:, firsts[repeats]]
    return TableTiles(Rows(matrix, False), rows.n)


def _scipy_tiles(rows: Rows, others: Rows, metric: str, params: Params, width: int, halve: bool) -> Tiles:
    name = "cityblock" if metric == "manhattan" else metric

    def tile(ids: Indices, held: Indices) -> Floats:
        if halve and np.array_equal(ids, held):
            return squareform(pdist(rows.dense(ids), name, **params))
        return cdist(rows.dense(ids), others.dense(held), name, **params)

    return FunctionTiles(tile, rows.n, width, 50 + rows.d * (40 if metric == "minkowski" else 4))


def each_row(X: Data, ids: Indices) -> list[Data]:
    return [X[[i]] if issparse(X) else X[i] for i in ids]


def callable_matrix(X: Data, ids: Indices, metric: Callable[..., float], params: Params) -> Floats:
    """Return the distances among the rows `ids` under a symmetric function, which sees each pair once."""
    pairs = itertools.combinations(each_row(X, ids), 2)
    return squareform(np.fromiter((metric(a, b, **params) for a, b in pairs), np.float64))


def callable_tiles(
    X: Data, Y: Data, metric: Callable[..., float], params: Params, width: int, *, halve: bool = False
) -> Tiles:
    """Like `tiles_between`, for a function of two rows of arrays or CSR matrices of any dtype.

    An object with a `pairwise` method, such as scikit-learn's `DistanceMetric`, gives whole tiles.
    """

    def tile(ids: Indices, held: Indices) -> Floats:
        if hasattr(metric, "pairwise"):
            return np.ascontiguousarray(metric.pairwise(X[ids], Y[held]), np.float64)
        if halve and np.array_equal(ids, held):
            return callable_matrix(X, ids, metric, params)
        seconds = each_row(Y, held)
        values = (metric(a, b, **params) for a in each_row(X, ids) for b in seconds)
        return np.fromiter(values, np.float64).reshape(len(ids), len(held))

    return FunctionTiles(tile, X.shape[0], width, 0)
