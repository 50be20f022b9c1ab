"""The tree of merges when only clusters that an edge of a graph joins may merge."""

import numpy as np
from scipy.sparse import csr_array, triu
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices, copy_rows
from covey._core.base import warn
from covey._core.validation import check_rows
from covey._spatial.index import NeighbourIndex
from covey._spatial.metrics import Metric, simplest_form
from covey._spatial.parts import bridges
from covey.cluster._constrained import Graph
from covey.cluster._hierarchy import single_linkage
from covey.cluster._merge_tree import check_metric
from covey.cluster._merging import NOT_FINITE

_PAIRED = ("euclidean", "manhattan", "cosine", "precomputed")
_VALUES_AT_ONCE = 1 << 16


def constrained_tree(rows: Rows, connectivity: Data, linkage: str, metric: Metric) -> tuple[Floats, int]:
    """Return the merges in SciPy's format, and the number of parts that the graph had."""
    check_metric(rows, metric)
    if isinstance(metric, str) and (metric := simplest_form(metric, {})[0]) not in _PAIRED:
        raise ValueError(f"With connectivity, metric must be a callable or one of {_PAIRED}; it is {metric!r}.")
    graph = _symmetric(connectivity, rows.n)
    n_parts, parts = connected_components(graph, directed=False)
    if n_parts > 1:
        warn(
            f"The connectivity graph falls into {n_parts} parts. Each two are joined by their nearest rows.",
            UserWarning,
        )
        graph = _joined(graph, rows, parts, metric)
    if linkage == "ward":
        return Graph(graph, linkage, rows.matrix).linkage(), n_parts
    graph.data = _paired(rows, np.arange(rows.n).repeat(np.diff(graph.indptr)), graph.indices, metric)
    if not np.isfinite(graph.data).all():
        raise ValueError(NOT_FINITE)
    return _single(graph) if linkage == "single" else Graph(graph, linkage).linkage(), n_parts


def _symmetric(connectivity: Data, n: int) -> Data:
    """Ones at the edges, both ways, with no diagonal."""
    given = csr_array(check_rows(connectivity, name="connectivity").matrix)
    if given.shape != (n, n):
        raise ValueError(f"connectivity has shape {given.shape}, but X has {n} rows.")
    above = triu(given + given.T, 1, "csr").astype(bool)
    return _tidy(above + above.T)


def _tidy(graph: Data) -> Data:
    graph = graph.tocsr()
    graph.sort_indices()
    return csr_array((np.ones(graph.nnz), graph.indices.astype(np.int32), graph.indptr.astype(np.int32)), graph.shape)


def _joined(graph: Data, rows: Rows, parts: Indices, metric: Metric) -> Data:
    ends, other_ends, _ = bridges(NeighbourIndex(rows.matrix, metric, {}, rows), parts)
    places = np.concatenate([ends, other_ends]), np.concatenate([other_ends, ends])
    return _tidy(graph + csr_array((np.ones(len(places[0])), places), graph.shape))


def _paired(rows: Rows, sources: Indices, targets: Indices, metric: Metric) -> Floats:
    X = rows.matrix
    if metric == "precomputed":
        return X[sources, targets].astype(np.float64)
    if callable(metric):
        return np.fromiter((metric(X[a], X[b]) for a, b in zip(sources, targets, strict=True)), np.float64)
    X = X * rows.unit().factors[:, None] if metric == "cosine" else X  # type: ignore[index]
    totals, size = np.empty(len(sources)), 1 + _VALUES_AT_ONCE // rows.d
    for first in range(0, len(sources), size):
        part = slice(first, first + size)
        gaps = np.subtract(copy_rows(X, sources[part]), copy_rows(X, targets[part]), dtype=np.float64)
        totals[part] = np.abs(gaps).sum(axis=1) if metric == "manhattan" else np.einsum("ij,ij->i", gaps, gaps)
    return np.sqrt(totals) if metric == "euclidean" else totals / 2 if metric == "cosine" else totals


def _single(graph: Data) -> Floats:
    tiny = np.finfo(np.float64).smallest_subnormal  # SciPy reads a zero as no edge
    graph.data[graph.data == 0] = tiny
    tree = minimum_spanning_tree(graph, overwrite=True).tocoo()
    weights = np.where(tree.data == tiny, 0, tree.data)
    return single_linkage(
        tree.row.astype(np.int32), tree.col.astype(np.int32), weights, np.argsort(weights, kind="stable")
    )
