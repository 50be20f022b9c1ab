"""Labelling a few rows that stand for the rest."""

from typing import Any, ClassVar, Self

import numpy as np

from covey._core.arrays import Data, Indices
from covey._core.base import Estimator, fit_method, public
from covey._core.params import RANDOM_STATE, Constraint, check_params, integer, interval, one_of
from covey._core.progress import begin_fit
from covey._core.random import Seed
from covey._core.validation import check_rows
from covey._spatial.centres import labels_and_squares
from covey.cluster import KMeans
from covey.semi_supervised._labels import Targets, check_labels, room_for

_SPREADING = {"percentile": interval(0, 100, "both")}


@public
class ClusterLabeler(Estimator):
    """Pick the most typical row of each k-means cluster for a person to label, and pass that label to its cluster.

    Parameters
    ----------
    n_clusters : int, default=8
        How many rows there will be to label.
    n_init : int or "auto", default=10
        The starts of k-means.
    metric : {"euclidean", "cosine"}, default="euclidean"
        That of k-means.
    random_state : int, RandomState or None, default=None
        Seeds it.

    Attributes
    ----------
    representatives_ : ndarray of shape (n_clusters,)
        The position in X of each cluster's row nearest to its centre. With too few distinct rows, there are fewer.
    clusters_ : ndarray of shape (n_samples,)
        Each row's cluster.
    distances_ : ndarray of shape (n_samples,)
        Its distance from that cluster's centre.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> from covey.semi_supervised import ClusterLabeler
    >>> X = [[0], [1], [3], [10], [11], [14]]
    >>> labeler = ClusterLabeler(2, random_state=0).fit(X)
    >>> answers = ["low" if X[row][0] < 5 else "high" for row in labeler.representatives_]
    >>> labeler.spread(answers, percentile=50).tolist()
    ['low', 'low', -1, 'high', 'high', -1]
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "n_clusters": integer(1),
        "n_init": one_of("auto") | integer(1),
        "metric": one_of("euclidean", "cosine"),
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self, n_clusters: int = 8, *, n_init: int | str = 10, metric: str = "euclidean", random_state: Seed = None
    ) -> None:
        self.n_clusters = n_clusters
        self.n_init = n_init
        self.metric = metric
        self.random_state = random_state

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Cluster the rows, and pick the representatives. `y` is not used."""
        rows = check_rows(X, self, reset=True)
        task, model = begin_fit(self, X, y, None), KMeans(**self.get_params()).fit(rows.matrix)
        points = rows.unit() if self.metric == "cosine" else rows
        squares = labels_and_squares(points, model.cluster_centers_.astype(np.float64), model.labels_)[1]
        self.distances_ = squares / 2 if self.metric == "cosine" else np.sqrt(squares)
        self.clusters_ = np.unique(model.labels_, return_inverse=True)[1]
        least = np.full(self.clusters_.max() + 1, np.inf)
        np.minimum.at(least, self.clusters_, self.distances_)
        nearest = np.flatnonzero(self.distances_ == least[self.clusters_])
        self.representatives_ = nearest[np.unique(self.clusters_[nearest], return_index=True)[1]]
        task.end(dict)
        return self

    def _by_distance(self) -> tuple[Indices, Indices, Indices]:
        """The rows by cluster and then by distance, and where each cluster starts in that order, and its size."""
        sizes = np.bincount(self.clusters_)
        return np.lexsort([self.distances_, self.clusters_]), np.cumsum(sizes) - sizes, sizes

    def spread(self, labels: Data, *, percentile: float = 100) -> Targets:
        """Return a label for each fitted row: that of its representative, or -1 if it gets none.

        Parameters
        ----------
        labels : array-like of shape (n_clusters,)
            One for each of `representatives_`, or -1 to leave that cluster unlabelled.
        percentile : float, default=100
            Label only the rows up to this percentile of their cluster's distances. At 0, those are the
            representatives and any that are just as near.
        """
        self._require_fitted("representatives_")
        check_params("spread", _SPREADING, locals())
        spread = room_for(check_labels(labels, len(self.representatives_), "labels")[0])[self.clusters_]
        order, starts, sizes = self._by_distance()
        limits = self.distances_[order[starts + ((sizes - 1) * percentile // 100).astype(np.intp)]]
        spread[self.distances_ > limits[self.clusters_]] = -1
        return spread

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
