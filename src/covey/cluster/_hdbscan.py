"""HDBSCAN."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from covey._core._pool import JobLimit
from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices, Labels
from covey._core.base import fit_method, public
from covey._core.params import BOOLEAN, NONE, Constraint, check_params, integer, interval, one_of, real
from covey._core.progress import begin_fit
from covey._linalg._moments import group_means
from covey._spatial.base import SearchingEstimator
from covey._spatial.metrics import Metric, Params
from covey.cluster._density_tree import DensityTree, Selection, pick_clusters
from covey.cluster._hierarchy import cut_linkage
from covey.cluster._reachability_tree import merge_tree, works_from_matrix

_INFINITE, _MISSING = -2, -3
_CUT = {"cut_distance": interval(-math.inf, math.inf, closed="both"), "min_cluster_size": integer(0)}


@public
class HDBSCAN(ClusterMixin, SearchingEstimator):
    """Cluster at every density at once, and keep the clusters that last longest.

    A row's core distance is that of its `min_samples`-th nearest row, counting itself. Rows are merged
    by mutual reachability: the greatest of their distance and both core distances. Identical rows
    always share a label.

    `metric`, `metric_params`, `algorithm`, `leaf_size` and `n_jobs` are those of
    `covey.neighbors.NearestNeighbors`, but the metric is "euclidean" by default.

    Parameters
    ----------
    min_cluster_size : int, default=5
        The fewest rows that make a cluster.
    min_samples : int, default=None
        Sets the core distances; higher values leave more noise. None means `min_cluster_size`.
    cluster_selection_epsilon : float, default=0.0
        Clusters that part at less than this distance stay together.
    max_cluster_size : int, default=None
        With "eom", larger clusters give way to their parts.
    alpha : float, default=1.0
        Divides the distances, but not the core distances. For sparse X, a function, "precomputed",
        "cosine", "correlation", "sqeuclidean", "nan_euclidean", "matching" and "yule" it divides both.
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        Keep the most stable clusters, or the smallest.
    allow_single_cluster : bool, default=False
        Whether all the rows together may be the one cluster.
    store_centers : {"centroid", "medoid", "both"}, default=None
        Which of `centroids_` and `medoids_` to compute.
    copy : bool, default="warn"
        Has no effect: X is never changed.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster; or -1 for noise, -2 for a row with infinity, and -3 for one with NaN.
    probabilities_ : ndarray of shape (n_samples,)
        How firmly each row belongs to its cluster, from 0 to 1. NaN for a row with NaN.
    outlier_scores_ : ndarray of shape (n_samples,)
        GLOSH: near 1 for a row that is far less dense than the densest part of its last cluster, and
        0 for that part. A row with infinity has 1, and one with NaN has NaN.
    single_linkage_tree_ : ndarray of shape (n_samples - 1, 4)
        The merges, in the format of `scipy.cluster.hierarchy.linkage`.
    condensed_tree_ : structured ndarray
        For each `child`, a row or a cluster: the `parent` cluster that it leaves, `lambda_val`
        (1 / the distance at which it does) and `child_size`. Clusters count on from `n_samples`.
    centroids_ : ndarray of shape (n_clusters, n_features)
        Each cluster's mean, weighted by `probabilities_`.
    medoids_ : ndarray of shape (n_clusters, n_features)
        Each cluster's row with the least weighted sum of distances to the others.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The columns' names, if X had names that were all strings.

    Examples
    --------
    >>> from covey.cluster import HDBSCAN
    >>> model = HDBSCAN(min_cluster_size=3).fit([[0], [1], [2], [20], [21], [22], [90]])
    >>> model.labels_
    array([ 0,  0,  0,  1,  1,  1, -1])
    >>> model.predict([[20.5], [60]], return_strength=True)
    (array([ 1, -1]), array([1., 0.]))
    """

    _constraints: ClassVar[dict[str, Constraint]] = SearchingEstimator._constraints | {
        "min_cluster_size": integer(2),
        "min_samples": integer(1) | NONE,
        "cluster_selection_epsilon": real(0),
        "max_cluster_size": integer(1) | NONE,
        "alpha": interval(0, math.inf, closed="neither"),
        "cluster_selection_method": one_of("eom", "leaf"),
        "allow_single_cluster": BOOLEAN,
        "store_centers": one_of("centroid", "medoid", "both") | NONE,
        "copy": BOOLEAN | one_of("warn"),
    }

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: Metric = "euclidean",
        metric_params: Params | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool | str = "warn",
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Cluster the rows of X. `y` is ignored.

        `predict` reads a dense X where it lies, so X must not be changed while that is in use.
        """
        if self.store_centers and self.metric == "precomputed":
            raise ValueError("store_centers needs the rows themselves; the metric is 'precomputed'.")
        task = begin_fit(self, X, y, None)
        with JobLimit(self.n_jobs):
            rows, flaws = self._finite_rows(X, self.metric, reset=True)
            linkage, labels, tree = self._cluster(rows)
            strengths = tree.strengths(labels, tree.levels)
            self._store_centers(labels, strengths, len(tree.tops) - 1)
        self.labels_, self.probabilities_ = _among_flawed(flaws, labels, strengths)
        self.outlier_scores_, self.single_linkage_tree_ = tree.outlier_scores(), linkage
        if flaws is not None:
            self.outlier_scores_ = _spread(flaws, self.outlier_scores_, np.where(flaws == _MISSING, np.nan, 1))
            self.single_linkage_tree_ = _linkage_among_flawed(flaws, linkage)
        self._tree, self._finite_labels = vars(tree), labels
        task.end(dict)
        return self

    def _finite_rows(self, X: Data, metric: Metric, reset: bool) -> tuple[Rows, Labels | None]:
        """The finite rows of X and, if there are others, a label for each of those and 0 for the rest."""
        given = metric == "precomputed"
        options = {"allow_nan": not given, "allow_infinity": True, "keep_numbers": False, "any_order": False}
        rows = self._check_rows(X, metric, reset=reset, own_copy=reset, **options)
        if given or math.isfinite(rows.largest):
            return rows, None
        with np.errstate(invalid="ignore"):
            sums = rows.matrix @ np.full(rows.d, 0.5 / rows.d)
        flaws = np.select([np.isnan(sums), np.isinf(sums)], [_MISSING, _INFINITE]).astype(np.int32)
        return Rows(rows.matrix[np.flatnonzero(flaws == 0)]), flaws

    def _cluster(self, rows: Rows) -> tuple[Floats, Indices, DensityTree]:
        self._min_samples = int(self.min_samples or self.min_cluster_size)
        if rows.n < max(self._min_samples, 2):
            raise ValueError(
                f"HDBSCAN needs at least 2 finite rows, and at least min_samples ({self._min_samples}); "
                f"X has n_samples={rows.n}."
            )
        self._index, self._alpha = self._index_for(rows), float(self.alpha)
        self._from_matrix = works_from_matrix(self.metric, rows)
        linkage, self._cores = merge_tree(self._index, self._min_samples, self._alpha, self._from_matrix)
        selection = Selection(
            min(self.min_cluster_size, rows.n + 1),
            self.cluster_selection_method,
            self.allow_single_cluster,
            self.cluster_selection_epsilon,
            self.max_cluster_size or math.inf,
        )
        tree, labels = pick_clusters(linkage, selection, self._index.first_copies())
        return linkage, labels, tree

    def _store_centers(self, labels: Indices, strengths: Floats, n_clusters: int) -> None:
        rows = self._index.rows
        for name in "centroids_", "medoids_":
            self.__dict__.pop(name, None)
        if self.store_centers in ("centroid", "both"):
            self.centroids_ = group_means(rows, labels.astype(np.int32) + 1, n_clusters + 1, strengths)[0][1:]
        if self.store_centers in ("medoid", "both"):
            groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels + 1)))[1:-1]
            medoids = [ids[self._index.weighted_sums(ids, strengths[ids]).argmin()] for ids in groups if len(ids)]
            self.medoids_ = rows.dense(np.array(medoids, np.intp))

    @property
    def condensed_tree_(self) -> NDArray[Any]:
        self._require_fitted("_tree")
        return DensityTree(**self._tree).as_table(np.flatnonzero(self.labels_ >= -1), len(self.labels_))

    def fit_predict(self, X: Data, y: Data = None) -> Indices:
        """Fit X and return `labels_`."""
        return self.fit(X).labels_

    def predict(self, X: Data, *, return_strength: bool = False) -> Any:
        """Return the cluster that each new row would join if the clusters stayed as they are.

        A row is attached to the fitted row that it reaches most easily, among its `2 * min_samples`
        nearest, and has that row's label unless it is too far for the cluster. A copy of a fitted row
        has its label and strength. With `return_strength`, also return the like of `probabilities_`.
        """
        self._require_fitted("_tree")
        with JobLimit(self.n_jobs):
            rows, flaws = self._finite_rows(X, self._index.metric, reset=False)
            anchors, levels = self._attach(rows) if rows.n else (np.empty(0, np.intp), np.empty(0))
        tree, labels = DensityTree(**self._tree), self._finite_labels[anchors]
        levels = np.minimum(levels, tree.levels[anchors])
        labels[levels < tree.floors[labels]] = -1
        labels, strengths = _among_flawed(flaws, labels, tree.strengths(labels, levels))
        return (labels, strengths) if return_strength else labels

    def _attach(self, rows: Rows) -> tuple[Indices, Floats]:
        """The fitted row that each reaches most easily, and 1 / that mutual reachability."""
        distances, neighbours = self._index.nearest(rows, min(2 * self._min_samples, self._index.n))
        cores = distances[:, self._min_samples - 2] if self._min_samples > 1 else np.zeros(rows.n)
        cores = cores / self._alpha if self._from_matrix else cores
        reaches = np.maximum(np.maximum(distances / self._alpha, self._cores[neighbours]), cores[:, None])
        reaches[distances[:, 0] == 0, 0] = 0
        best = np.arange(rows.n), reaches.argmin(axis=1)
        with np.errstate(divide="ignore"):
            return neighbours[best], 1 / reaches[best]

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Indices:
        """Return the labels of DBSCAN without its border rows, at an `eps` just below `cut_distance`.

        Groups of fewer than `min_cluster_size` rows are noise. Rows that are not finite keep their labels.
        """
        self._require_fitted("_tree")
        check_params("dbscan_clustering", _CUT, locals())
        self._require_shapes(labels_=("n",), single_linkage_tree_=(np.size(self.labels_) - 1, 4))
        labels = cut_linkage(self.single_linkage_tree_, cut_distance, min(min_cluster_size, len(self.labels_) + 1))
        return np.where(self.labels_ < -1, self.labels_, labels)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "precomputed"
        return tags


def _spread(flaws: Labels, values: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
    result = others.copy()
    result[flaws == 0] = values
    return result


def _among_flawed(flaws: Labels | None, labels: Indices, strengths: Floats) -> tuple[NDArray[Any], Floats]:
    """Labels and strengths of all the rows, from those of the finite ones."""
    if flaws is None:
        return labels, strengths
    return _spread(flaws, labels, flaws), _spread(flaws, strengths, np.where(flaws == _MISSING, np.nan, 0))


def _linkage_among_flawed(flaws: Labels, linkage: Floats) -> Floats:
    """Renumber the merges of the finite rows, and add the other rows at an infinite distance."""
    n, finite, flawed = len(flaws), np.flatnonzero(flaws == 0), np.flatnonzero(flaws)
    names = np.concatenate([finite, n + np.arange(len(linkage))])
    linkage[:, :2] = names[linkage[:, :2].astype(np.intp)]
    steps = np.arange(len(flawed))
    added = [flawed, names[-1] + steps, np.full(len(flawed), np.inf), len(finite) + 1 + steps]
    return np.concatenate([linkage, np.column_stack(added)])
