"""HDBSCAN's merge tree under mutual reachability, with ties falling as they do in scikit-learn."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree

from covey._core._rows import Rows
from covey._core.arrays import Floats, Labels
from covey._core.base import warn
from covey._core.memory import require_memory
from covey._spatial._spanning import spanning_edges
from covey._spatial.index import NeighbourIndex
from covey._spatial.tiles import callable_matrix
from covey.cluster._hierarchy import single_linkage
from covey.cluster._prim import is_symmetric, prim_on_edges, prim_on_matrix

Edges = tuple[Labels, Labels, Floats]  # sources, targets and weights

_FROM_A_MATRIX = ("correlation", "cosine", "matching", "nan_euclidean", "precomputed", "pyfunc", "sqeuclidean", "yule")
_ASYMMETRIC = "Precomputed distances must be symmetric; X differs from its transpose."


def works_from_matrix(metric: object, rows: Rows) -> bool:
    """Whether scikit-learn would form all the distances, which changes two things.

    `alpha` then divides the core distances too, and each row is linked to the one added just before it.
    """
    return rows.sparse or callable(metric) or metric in _FROM_A_MATRIX


def merge_tree(index: NeighbourIndex, min_samples: int, alpha: float, from_matrix: bool) -> tuple[Floats, Floats]:
    """Return the merges in SciPy's linkage format, and each row's core distance."""
    if index.metric == "precomputed" and index.rows.sparse:
        cores, edges = _from_graph(index, min_samples)
    elif index.metric == "precomputed" or callable(index.metric):
        cores, edges = _from_matrix(index, min_samples)
    else:
        cores, edges = edges_by_search(index, min_samples, 1.0 if from_matrix else alpha, from_matrix)
    sources, targets, weights = edges
    if from_matrix:
        cores, weights = cores / alpha, weights / alpha
    if weights.max() == np.inf:
        warn("Some groups of rows have no finite distance to the rest.", UserWarning)
    return single_linkage(sources, targets, weights, np.argsort(weights)), cores


def chained(targets: Labels) -> Labels:
    return np.concatenate([np.zeros(1, np.int32), targets[:-1]])


def edges_by_search(index: NeighbourIndex, min_samples: int, alpha: float, chain: bool) -> tuple[Floats, Edges]:
    search = index.search()
    cores, rounds = spanning_edges(search, min_samples, alpha)
    sources, targets, weights = prim_on_edges(search, cores, rounds)
    return cores.take(search.points_of_rows()), (chained(targets) if chain else sources, targets, weights)


def _from_matrix(index: NeighbourIndex, min_samples: int) -> tuple[Floats, Edges]:
    if callable(index.metric):  # calls are so slow that each pair must be met only once
        require_memory(12 * index.n**2, f"The distances among {index.n:,} rows", "Use a metric by its name.")
        matrix = callable_matrix(index.matrix, np.arange(index.n), index.metric, index.params)
        matrix[np.isnan(matrix)] = np.inf
        index = NeighbourIndex(matrix, "precomputed", {}, Rows(matrix))
    elif not is_symmetric(index.rows):
        raise ValueError(_ASYMMETRIC)
    cores = index.nearest(None, min_samples)[0][:, -1].copy()
    targets, weights = prim_on_matrix(index.rows, cores)
    return cores, (chained(targets), targets, weights)


def _from_graph(index: NeighbourIndex, min_samples: int) -> tuple[Floats, Edges]:
    graph = index.matrix
    sizes = np.diff(graph.indptr)
    mirror = graph.T.tocsr()
    if (abs(graph - mirror) - 1e-7 * abs(mirror)).max() > 1e-9:
        raise ValueError(_ASYMMETRIC)
    if sizes.min() < min_samples:
        raise ValueError(f"Row {sizes.argmin()} of X stores {sizes.min()} distances; min_samples is {min_samples}.")
    cores = index.nearest(None, min_samples)[0][:, -1].copy()
    weights = np.maximum(np.maximum(cores.repeat(sizes), cores[graph.indices]), graph.data)
    tiny = np.finfo(np.float64).smallest_subnormal  # SciPy reads a zero as no edge
    places = graph.indices.astype(np.int32), graph.indptr.astype(np.int32)
    tree = minimum_spanning_tree(csr_array((np.maximum(weights, tiny), *places), shape=graph.shape)).tocoo()
    if tree.nnz < index.n - 1:
        raise ValueError(f"The graph X falls into {index.n - tree.nnz} parts; HDBSCAN needs it connected.")
    return cores, (tree.row.astype(np.int32), tree.col.astype(np.int32), np.where(tree.data > tiny, tree.data, 0))
