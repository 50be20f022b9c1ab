"""The whole tree of merges of some rows, in SciPy's linkage format."""

import numpy as np
from scipy.spatial.distance import pdist, squareform

from covey._core._rows import Rows
from covey._core.arrays import Floats, Labels
from covey._core.memory import require_memory
from covey._core.validation import check_pairwise, check_rows, check_squares
from covey._spatial._copies import Copies, find_copies
from covey._spatial._kernel_tiles import TableTiles
from covey._spatial._tiles import Tiles
from covey._spatial.index import NeighbourIndex
from covey._spatial.metrics import Metric, Params, with_estimates, without_gaps
from covey._spatial.tiles import tiles_among
from covey.cluster._chain import merge_by_chain
from covey.cluster._condensed import Condensed
from covey.cluster._hierarchy import single_linkage
from covey.cluster._merging import NOT_FINITE, Clusters, merge_all
from covey.cluster._prim import is_symmetric, prim_on_matrix
from covey.cluster._reachability_tree import chained, edges_by_search
from covey.cluster._ward import CentroidsInTiles, CentroidsInTree

Merges = tuple[Labels, Labels, Floats]  # a row of each side, and the height

_MOST_FOR_ONE_CHAIN = 1000  # rows
_MOST_SCANNED = 0.13  # of a tree, by one search
_WIDEST_FOR_SCIPY = 8  # columns
_COPIES_MAY_BE_APART = ("precomputed", "russellrao", "dice", "sokalsneath", "correlation")
_TILE_WIDTH = 512
# Under the other metrics, scikit-learn's single linkage lists first the side that Prim's algorithm came from.
_SORTED_IF_SINGLE = ("precomputed", "correlation", "cosine", "nan_euclidean", "sqeuclidean", "yule")


def merge_tree(rows: Rows, linkage: str, metric: Metric) -> Floats:
    if callable(metric):
        require_memory(8 * rows.n**2, f"The distances among {rows.n:,} rows", "Use a metric by its name.")
        rows, metric = check_rows(metric(rows.numbers), name="metric", sparse=None), "precomputed"
    check_metric(rows, metric)
    name = without_gaps(metric, {})[0]
    if linkage == "single":
        merges = _by_spanning_tree(rows, name)
    elif _suits_one_chain(rows, linkage):
        merges = merge_by_chain(_square_matrix(rows, name), linkage)
    else:
        merges = _by_many_chains(rows, linkage, name)
    if not np.isfinite(merges[2]).all():
        raise ValueError(NOT_FINITE)
    tree = single_linkage(*merges, _stable_order(merges[2]))
    if linkage != "single" or metric in _SORTED_IF_SINGLE:
        tree[:, 0], tree[:, 1] = np.minimum(tree[:, 0], tree[:, 1]), np.maximum(tree[:, 0], tree[:, 1])
    return tree


def _suits_one_chain(rows: Rows, linkage: str) -> bool:
    """Ward's search among very wide centroids costs more than the matrix, which has at most four times the values."""
    wide = linkage == "ward" and rows.n <= 4 * min(rows.d, _MOST_FOR_ONE_CHAIN)
    return wide or rows.n <= _MOST_FOR_ONE_CHAIN


def check_metric(rows: Rows, metric: Metric) -> None:
    if metric == "precomputed":
        check_pairwise(rows, "distances")
    if metric == "cosine" and not rows.matrix.any(axis=1).all():
        raise ValueError("X has a row of zeros, which has no cosine distance.")
    if metric != "cosine":
        check_squares(rows, floor=metric != "precomputed")


def _stable_order(heights: Floats) -> np.ndarray:
    """The order of a stable sort, from the far quicker unstable one."""
    order = np.argsort(heights)
    ordered = heights[order]
    steps = ordered[1:] != ordered[:-1]
    if steps.all():
        return order
    return np.sort(np.append(0, steps.cumsum()) << 32 | order) & 0xFFFFFFFF


def _tiles(rows: Rows, metric: str, params: Params) -> Tiles:
    """Of a precomputed matrix, they are read below the diagonal. In scikit-learn, what lies above it counts."""
    width = min(rows.n, _TILE_WIDTH)
    if metric == "precomputed":
        return TableTiles(rows, width)
    return tiles_among(rows, metric, params, width, single=False)


def _square_matrix(rows: Rows, metric: str) -> Floats:
    if metric == "euclidean" and rows.d <= _WIDEST_FOR_SCIPY:  # its rounding decides ties in decimal data
        return squareform(pdist(rows.matrix.astype(np.float64)))
    matrix = np.empty((rows.n, rows.n))
    given = Rows(rows.matrix.T, False) if metric == "precomputed" else rows
    _tiles(given, metric, {}).matrix(matrix, metric != "precomputed")
    return matrix


def _by_spanning_tree(rows: Rows, metric: str) -> Merges:
    if metric != "precomputed":
        index = NeighbourIndex(rows.matrix, metric, with_estimates(rows, metric, {}), rows)
        return edges_by_search(index, 1, 1.0, chain=True)[1]
    if not is_symmetric(rows):
        rows = Rows(np.triu(rows.matrix, 1) + np.triu(rows.matrix, 1).T)
    targets, weights = prim_on_matrix(rows, np.full(rows.n, -np.inf))
    return chained(targets), targets, weights


def _origin(rows: Rows) -> Floats:
    """Zero, but for columns that lie far from it. There the subtraction is exact."""
    low, high = rows.matrix.min(axis=0).astype(np.float64), rows.matrix.max(axis=0)
    return np.where(high - low < np.abs(low) / 2, low, 0)


def _centroids(centres: Floats, sizes: Floats) -> Clusters:
    """In a tree, if that prunes well enough to beat brute force."""
    n, d = centres.shape
    if n > 8 and d <= 32:
        in_tree = CentroidsInTree(centres, sizes)
        if d <= 4 or in_tree.share_scanned() < _MOST_SCANNED:
            return in_tree
    return CentroidsInTiles(centres, sizes)


def _by_many_chains(rows: Rows, linkage: str, metric: str) -> Merges:
    """Equal rows merge first, and count as one heavier row."""
    everyone = np.arange(rows.n, dtype=np.int32)
    copies = Copies(rows.n) if metric in _COPIES_MAY_BE_APART else find_copies(rows)
    distinct, firsts = copies.distinct, everyone if copies.firsts is None else copies.firsts
    sizes = np.bincount(firsts)[distinct].astype(np.float64)
    if linkage == "ward":
        centres = np.ascontiguousarray(rows.matrix[distinct] - _origin(rows))
        lefts, rights, costs = merge_all(_centroids(centres, sizes))
    else:
        alternative = "Ward's and single linkage need no such matrix, and nor does any with `connectivity`."
        require_memory(4 * len(distinct) ** 2, f"The distances among {len(distinct):,} rows", alternative)
        # Sorted rows tend to merge from the first, and the triangle is quickest at its long end.
        distinct, sizes = distinct[::-1], sizes[::-1].copy()
        if metric == "precomputed":
            backwards = Rows(rows.matrix[::-1, ::-1], False)
        else:
            backwards = rows.subset(distinct.astype(np.intp))
        tiles = _tiles(backwards, metric, with_estimates(rows, metric, {}))
        lefts, rights, costs = merge_all(Condensed(tiles, sizes, linkage == "average"))
    repeats = everyone[firsts != everyone]
    heights = np.append(np.zeros(len(repeats)), np.sqrt(2 * costs) if linkage == "ward" else costs)
    return np.append(firsts[repeats], distinct[lefts]), np.append(repeats, distinct[rights]), heights
