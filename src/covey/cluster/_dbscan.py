"""DBSCAN."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClusterMixin

from covey._core._pool import JobLimit
from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices, Labels, copy_rows
from covey._core.base import fit_method, public
from covey._core.params import NONE, Constraint, integer, interval
from covey._core.progress import begin_fit
from covey._core.validation import check_weights
from covey._spatial._search import Search
from covey._spatial._within import count_within, points_within
from covey._spatial.base import SearchingEstimator
from covey._spatial.index import NeighbourIndex
from covey._spatial.metrics import Metric, Params
from covey.cluster._regions import label_by_graph, label_by_search

_LISTED_PAIRS = 48  # for each point, on average; more are not stored
_SAMPLE = 32  # points


@public
class DBSCAN(ClusterMixin, SearchingEstimator):
    """Cluster the rows that are linked through dense regions, and call the rest noise.

    A core row has at least `min_samples` rows within `eps`, counting itself. Core rows within `eps`
    of each other share a cluster, and any other row joins the first cluster that has a core row
    within `eps` of it. Memory is linear in the rows at any `eps`.

    `metric`, `metric_params`, `algorithm`, `leaf_size`, `p` and `n_jobs` are those of
    `covey.neighbors.NearestNeighbors`, but the metric is "euclidean" by default.

    Parameters
    ----------
    eps : float, default=0.5
        The greatest distance at which two rows are neighbours.
    min_samples : int, default=5
        The number, or total weight, of neighbours that makes a core row.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster, or -1 for noise. Clusters are numbered by their first core rows.
    core_sample_indices_ : ndarray of shape (n_core_samples,)
        The numbers of the core rows.
    components_ : ndarray or sparse matrix of shape (n_core_samples, n_features)
        A copy of those rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The columns' names, if X had names that were all strings.

    Examples
    --------
    >>> from covey.cluster import DBSCAN
    >>> model = DBSCAN(eps=1, min_samples=2).fit([[0], [1], [10], [11], [50]])
    >>> model.labels_
    array([ 0,  0,  1,  1, -1])
    >>> model.predict([[11.5], [30]])
    array([ 1, -1])
    """

    _constraints: ClassVar[dict[str, Constraint]] = SearchingEstimator._constraints | {
        "eps": interval(0, math.inf, closed="neither"),
        "min_samples": integer(1),
        "p": interval(0, math.inf, closed="both") | NONE,
    }

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: Metric = "euclidean",
        metric_params: Params | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs

    @fit_method
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Cluster the rows of X. `y` is ignored.

        A row counts as `sample_weight` rows. A negative weight makes its neighbours less dense.
        """
        task = begin_fit(self, X, y, sample_weight)
        with JobLimit(self.n_jobs):
            rows = self._check_rows(X, self.metric, reset=True, keep_numbers=True)
            index = self._index_for(rows, self.p)
            weights = check_weights(sample_weight, rows.n, allow_negative=True)
            self.labels_, cores = _cluster(index, float(self.eps), *_as_integers(weights, self.min_samples, rows.n))
        self.core_sample_indices_, self._eps = cores, float(self.eps)
        self.components_ = copy_rows(rows.numbers, cores) if len(cores) else np.empty((0, rows.d))
        self._index = self._with_pruning(NeighbourIndex(self.components_, index.metric, index.params))
        task.end(dict)
        return self

    def fit_predict(self, X: Data, y: Data = None, sample_weight: Data = None) -> Indices:
        """Fit X and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Data) -> Indices:
        """Return, for each row, the cluster of the nearest core row within `eps`, or else -1.

        With `metric="precomputed"`, X holds distances to all the fitted rows.
        """
        self._require_fitted("_index")
        index, cores = self._index, self.core_sample_indices_
        self._require_shapes(labels_=("n",), core_sample_indices_=("k",))
        if len(cores) and (len(self.labels_) <= cores[-1] or (index.metric != "precomputed" and len(cores) != index.n)):
            raise ValueError("labels_ and core_sample_indices_ must have the lengths that the fit gave them.")
        with JobLimit(self.n_jobs):
            queries = self._check_rows(X, index.metric, reset=False)
            if not len(cores):
                return np.full(queries.n, -1, np.intp)
            if index.metric == "precomputed":
                queries = Rows(queries.matrix[:, cores])
                index = NeighbourIndex(queries.matrix, "precomputed", {}, queries)
            nearest = index.nearest(queries, 1, radius=self._eps)[1][:, 0]
        return np.where(nearest >= 0, self.labels_[cores[nearest]], -1)


def _as_integers(weights: Floats | None, min_samples: int, n: int) -> tuple[NDArray[np.int64] | None, int]:
    """Weights and their threshold in fixed point. They are rounded up, so that three thirds make one."""
    if weights is None:
        return None, min(min_samples, n + 1)
    if weights.min() < -1e15 * min_samples:
        raise ValueError(f"sample_weight reaches {weights.min():.1e}, too far below zero to be summed.")
    weights = np.minimum(weights, min_samples - np.minimum(weights, 0).sum())  # any more changes nothing
    total = np.abs(weights).sum() + min_samples
    exponent = min(61 - math.frexp(total)[1], 50 - math.frexp(min_samples)[1])
    return np.ceil(np.ldexp(weights, exponent)).astype(np.int64), math.ceil(math.ldexp(min_samples, exponent))


def _cluster(
    index: NeighbourIndex, eps: float, weights: NDArray[np.int64] | None, needed: int
) -> tuple[Indices, Indices]:
    """Return each row's label, and the core rows."""
    search = index.search()
    if weights is not None:
        totals = np.zeros(search.n, np.int64)
        np.add.at(totals, search.points_of_rows(), weights)
        weights = totals
    elif search.n < index.n:
        weights = search.multiplicities()
    listed = _by_lists(index, search, eps, weights, needed) if search.exhaustive else None
    labels, is_core = listed or label_by_search(search, eps, weights, needed)
    labels <<= 1  # both go back to the rows in one pass, since each step of it misses the cache
    labels |= is_core
    both = search.by_row(labels)
    return np.right_shift(both, 1, dtype=np.intp), np.flatnonzero((both.astype(np.uint8) & 1).view(bool))


def _by_lists(
    index: NeighbourIndex, search: Search, eps: float, weights: NDArray[np.int64] | None, needed: int
) -> tuple[Labels, NDArray[np.bool_]] | None:
    """Where a scan is slow, one is enough if its pairs fit in linear memory. Given distances' always do."""
    given = index.metric == "precomputed"
    most = _LISTED_PAIRS * search.n + 100_000
    if not given and search.n > 4000:  # a sample shows when listing is hopeless
        sample = np.arange(0, search.n, 1 + search.n // _SAMPLE)
        if count_within(search, None, np.array([eps]), sample) * search.n / _SAMPLE > 1.5 * most:
            return None
    graph = points_within(search, eps, 0 if given else most)
    if graph is None:
        return None
    starts, neighbours, near_self = graph
    if given and index.rows.sparse:  # a diagonal that is not stored is zero
        near_self = index.matrix.diagonal() <= eps
    weights = np.ones(search.n, np.int64) if weights is None else weights
    return label_by_graph(starts, neighbours, weights * near_self, weights, needed, np.argsort(search.order))


@public
def dbscan(
    X: Data,
    eps: float = 0.5,
    *,
    min_samples: int = 5,
    metric: Metric = "minkowski",
    metric_params: Params | None = None,
    algorithm: str = "auto",
    leaf_size: int = 30,
    p: float = 2,
    sample_weight: Data = None,
    n_jobs: int | None = None,
) -> tuple[Indices, Indices]:
    """Fit `DBSCAN` with these parameters, and return its `core_sample_indices_` and `labels_`."""
    model = DBSCAN(
        eps,
        min_samples=min_samples,
        metric=metric,
        metric_params=metric_params,
        algorithm=algorithm,
        leaf_size=leaf_size,
        p=p,
        n_jobs=n_jobs,
    ).fit(X, sample_weight=sample_weight)
    return model.core_sample_indices_, model.labels_
