"""Agglomerative clustering."""

import heapq
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_memory

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices
from covey._core.base import Estimator, fit_method, public, warn
from covey._core.params import ARRAY_LIKE, BOOLEAN, CALLABLE, NONE, Constraint, check_params, integer, one_of, real
from covey._core.progress import begin_fit
from covey._core.validation import check_enough_rows, check_rows
from covey._spatial.metrics import METRICS, Metric
from covey.cluster._connectivity import constrained_tree
from covey.cluster._hierarchy import labels_below
from covey.cluster._merge_tree import merge_tree

_METRIC = one_of(*METRICS, "precomputed") | CALLABLE
_MEMORY = Constraint("a path, or an object with a cache method", lambda v: isinstance(v, str) or hasattr(v, "cache"))


@public
class AgglomerativeClustering(ClusterMixin, Estimator):
    """Start with each row alone, and merge the two nearest clusters until few are left.

    Parameters
    ----------
    n_clusters : int or None, default=2
        How many clusters to leave. It must be None if `distance_threshold` is not.
    metric : str or callable, default="euclidean"
        The distance between rows: a name or "precomputed". A callable takes X and returns all the
        distances or, with `connectivity`, takes two rows. Ward's linkage needs "euclidean".
    memory : str, joblib.Memory or None, default=None
        Where to cache the tree.
    connectivity : array-like, sparse matrix, callable or None, default=None
        A graph over the rows, or a function of X that gives one. Only clusters that it joins merge.
    compute_full_tree : "auto" or bool, default="auto"
        With `connectivity`, whether `children_` goes on past `n_clusters`. "auto" is True for fewer
        than 100 clusters, or than 2% of the rows.
    linkage : {"ward", "complete", "average", "single"}, default="ward"
        The distance between clusters: by the rise in their sum of squares, or the greatest, mean
        or least distance between their rows.
    distance_threshold : float or None, default=None
        Clusters this far apart, or further, are not merged.
    compute_distances : bool, default=False
        Whether to keep `distances_` even without a threshold.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster.
    n_clusters_ : int
        How many there are.
    children_ : ndarray of shape (n_merges, 2)
        The two nodes of each merge. The rows are nodes from 0, and merge i makes node `n_samples + i`.
    distances_ : ndarray of shape (n_merges,)
        The distance between them.
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4)
        The whole tree, as SciPy's `dendrogram` and `fcluster` take it.
    n_leaves_ : int
        The rows of X.
    n_connected_components_ : int
        The parts of the `connectivity` graph.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> from covey.cluster import AgglomerativeClustering
    >>> model = AgglomerativeClustering(linkage="average").fit([[0.0], [1.0], [5.0]])
    >>> model.labels_.tolist(), model.linkage_matrix_.tolist()
    ([0, 0, 1], [[0.0, 1.0, 1.0, 2.0], [2.0, 3.0, 4.5, 3.0]])
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "n_clusters": integer(1) | NONE,
        "metric": _METRIC,
        "memory": _MEMORY | NONE,
        "connectivity": ARRAY_LIKE | CALLABLE | NONE,
        "compute_full_tree": one_of("auto") | BOOLEAN,
        "linkage": one_of("ward", "complete", "average", "single"),
        "distance_threshold": real(0) | NONE,
        "compute_distances": BOOLEAN,
    }

    linkage_matrix_: Floats
    n_connected_components_: int

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Metric = "euclidean",
        memory: Any = None,
        connectivity: Data = None,
        compute_full_tree: str | bool = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Build the tree of X, which holds rows or precomputed distances, and cut it. `y` is not used."""
        self._check_combination()
        rows = check_rows(X, self, reset=True, sparse=None, keep_numbers=callable(self.metric))
        check_enough_rows(rows, max(2, self.n_clusters or 0), f"merging into n_clusters={self.n_clusters}")
        task = begin_fit(self, X, y, None)
        graph = self.connectivity(rows.matrix) if callable(self.connectivity) else self.connectivity
        build, data = (_tree, rows) if self.memory is None else (check_memory(self.memory).cache(_tree), rows.numbers)
        self.linkage_matrix_, self.n_connected_components_ = build(data, graph, self.linkage, self.metric)
        self._cut(self.linkage_matrix_)
        task.end(dict)
        return self

    def _check_combination(self) -> None:
        if [self.n_clusters, self.distance_threshold].count(None) != 1:
            raise ValueError("Cut the tree by n_clusters or by distance_threshold, and set the other to None.")
        if self.distance_threshold is not None and not self.compute_full_tree:
            raise ValueError("distance_threshold needs the whole tree, so compute_full_tree cannot be False.")
        if self.linkage == "ward" and self.metric not in ("euclidean", "l2"):
            raise ValueError(f"Ward's linkage needs metric='euclidean'; it is {self.metric!r}.")

    def _cut(self, tree: Floats) -> None:
        n, children = len(tree) + 1, tree[:, :2].astype(np.intp)
        k = self.n_clusters or 1 + int(np.count_nonzero(tree[:, 2] >= (self.distance_threshold or 0)))
        whole = self.connectivity is None or self.compute_full_tree
        if isinstance(whole, str):
            whole = self.n_clusters is None or k < max(100, 0.02 * n)
        heads = _heads_in_heap_order(children, k) if whole else np.setdiff1d(np.arange(2 * n - k), children[: n - k])
        self.labels_, self.n_clusters_, self.n_leaves_ = labels_below(children, n, heads), k, n
        kept = n - 1 if whole or self.linkage == "single" else n - k
        self.children_ = children[:kept]
        self.__dict__.pop("distances_", None)
        if self.compute_distances or self.distance_threshold is not None:
            self.distances_ = tree[:kept, 2].copy()


def _tree(X: Data, connectivity: Data, linkage: str, metric: Metric) -> tuple[Floats, int]:
    rows = check_rows(X, keep_numbers=True)
    if connectivity is None:
        return merge_tree(rows, linkage, metric), 1
    return constrained_tree(rows, connectivity, linkage, metric)


def _heads_in_heap_order(children: Indices, k: int) -> Indices:
    """The nodes left after undoing the last merges, in the order that gives scikit-learn's labels."""
    heap = [-2 * len(children)]
    for first, second in children[::-1][: k - 1].tolist():
        heapq.heappush(heap, -first)
        heapq.heappushpop(heap, -second)
    return -np.array(heap, np.intp)


_FUNCTION_CONSTRAINTS = {
    "X": ARRAY_LIKE,
    "connectivity": ARRAY_LIKE | NONE,
    "n_clusters": integer(1) | NONE,
    "return_distance": BOOLEAN,
}


@public
def ward_tree(
    X: Data, *, connectivity: Data = None, n_clusters: int | None = None, return_distance: bool = False
) -> tuple[Any, ...]:
    """Return Ward's tree: `children_`, `n_connected_components_`, `n_leaves_` and each node's parent.

    `AgglomerativeClustering` describes those. The parents are None without `connectivity`; with it, the
    tree stops at `n_clusters`. With `return_distance`, `distances_` follows.
    """
    check_params("ward_tree", _FUNCTION_CONSTRAINTS, locals())
    return _described(_rows_of(X), connectivity, n_clusters, "ward", "euclidean", return_distance)


@public
def linkage_tree(
    X: Data,
    connectivity: Data = None,
    n_clusters: int | None = None,
    linkage: str = "complete",
    affinity: Metric = "euclidean",
    return_distance: bool = False,
) -> tuple[Any, ...]:
    """Like `ward_tree`, for "complete", "average" or "single" linkage under the metric `affinity`."""
    others = {"linkage": one_of("complete", "average", "single"), "affinity": _METRIC}
    check_params("linkage_tree", _FUNCTION_CONSTRAINTS | others, locals())
    return _described(_rows_of(X), connectivity, n_clusters, linkage, affinity, return_distance)


def _rows_of(X: Data) -> Rows:
    return check_rows(np.reshape(X, (-1, 1)) if np.ndim(X) == 1 else X, sparse=None, keep_numbers=True)


def _described(
    rows: Rows, connectivity: Data, n_clusters: int | None, linkage: str, metric: Metric, with_distances: bool
) -> tuple[Any, ...]:
    n, k = rows.n, 1 if connectivity is None else n_clusters or 1
    check_enough_rows(rows, max(2, k), f"merging into n_clusters={k}")
    if connectivity is None and n_clusters is not None:
        warn("Without connectivity the whole tree is built, whatever n_clusters is.", UserWarning)
    tree, n_parts = _tree(rows, connectivity, linkage, metric)
    kept = n - 1 if linkage == "single" else n - k
    children, parents = tree[:kept, :2].astype(np.intp), None
    if connectivity is not None:
        parents = np.arange(2 * n - k)
        parents[children[: n - k]] = np.arange(n, 2 * n - k)[:, None]
    return (children, n_parts, n, parents, tree[:kept, 2].copy())[: 5 if with_distances else 4]
