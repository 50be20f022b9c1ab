"""The local outlier factor."""

from typing import ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from covey._core._pool import JobLimit
from covey._core.arrays import Data, Floats, Indices
from covey._core.base import fit_method, public, warn
from covey._core.params import BOOLEAN, Constraint, integer, interval, one_of
from covey._core.progress import begin_fit
from covey._spatial.index import NeighbourIndex
from covey._spatial.metrics import Metric, Params
from covey.neighbors._base import BaseNeighbors
from covey.neighbors._reachability import local_densities, mean_densities

_GUARD = 1e-10  # scikit-learn adds it to each mean reachability
_TINY_UNITS = 1e-6  # a typical k-distance below which that would change the factors


def _for_new_rows(model: "LocalOutlierFactor") -> bool:
    if not model.novelty:
        raise AttributeError("New rows need novelty=True. For the fitted rows, see fit_predict.")
    return True


def _for_fitted_rows(model: "LocalOutlierFactor") -> bool:
    if model.novelty:
        raise AttributeError("fit_predict needs novelty=False. With novelty=True, call fit and then predict.")
    return True


@public
class LocalOutlierFactor(OutlierMixin, BaseNeighbors):
    """Find the rows that lie in a much thinner region than their neighbours do.

    A row's factor is its neighbours' mean density over its own: near 1 for an ordinary row. Where a
    row has `n_neighbors` or more copies, its k-distance is taken to its distinct neighbours.

    `algorithm`, `leaf_size`, `metric`, `p`, `metric_params` and `n_jobs` are those of `NearestNeighbors`,
    and so are the attributes that are not listed here.

    Parameters
    ----------
    n_neighbors : int, default=20
        How many neighbours a density is measured by.
    contamination : "auto" or float, default="auto"
        The share of the fitted rows that are outliers, up to 0.5. "auto" takes factors above 1.5.
    novelty : bool, default=False
        If True, `predict`, `decision_function` and `score_samples` judge new rows. If False,
        `fit_predict` judges the fitted ones.

    Attributes
    ----------
    negative_outlier_factor_ : ndarray of shape (n_samples,)
        Minus each fitted row's factor, so that lower is stranger.
    offset_ : float
        The score below which a row is an outlier.
    n_neighbors_ : int
        `n_neighbors`, or one less than the number of rows if that is lower.

    Examples
    --------
    >>> from covey.neighbors import LocalOutlierFactor
    >>> LocalOutlierFactor(n_neighbors=2).fit_predict([[0], [1], [2], [3], [40]])
    array([ 1,  1,  1,  1, -1])
    """

    _constraints: ClassVar[dict[str, Constraint]] = BaseNeighbors._constraints | {
        "n_neighbors": integer(1),
        "contamination": one_of("auto") | interval(0, 0.5, closed="right"),
        "novelty": BOOLEAN,
    }

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Metric = "minkowski",
        p: float | None = 2,
        metric_params: Params | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.contamination = contamination
        self.novelty = novelty
        self.n_jobs = n_jobs

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Compute the factor of each row of X. `y` is ignored."""
        task = begin_fit(self, X, y, None)
        with JobLimit(self.n_jobs):
            self._fit_index(X)
            n = self.n_samples_fit_
            if self.n_neighbors > n:
                warn(f"n_neighbors is {self.n_neighbors}, but X has {n} rows; all the others are used.", UserWarning)
            self.n_neighbors_ = max(1, min(self.n_neighbors, n - 1))
            distances, neighbours = self._nearest(None, self.n_neighbors_)
            self._k_distances = _k_distances(self._index, distances, neighbours)
            self._guard = _guard_for(self._k_distances)
            self._densities = local_densities(distances, neighbours, self._k_distances, self._guard)
            scores = -mean_densities(neighbours, self._densities) / self._densities
        single = self._index.matrix.dtype == np.float32
        self.negative_outlier_factor_ = scores = scores.astype(np.float32) if single else scores
        self.offset_ = -1.5 if isinstance(self.contamination, str) else np.percentile(scores, 100 * self.contamination)
        task.end(dict)
        return self

    @available_if(_for_fitted_rows)
    def fit_predict(self, X: Data, y: Data = None) -> Indices:
        """Fit X, and return -1 for each of its outliers and 1 for the other rows."""
        return self.fit(X)._verdicts(None)

    @available_if(_for_new_rows)
    def predict(self, X: Data = None) -> Indices:
        """Return -1 for each new row that is an outlier, and 1 for the others. None stands for the fitted rows."""
        return self._verdicts(X)

    @available_if(_for_new_rows)
    def decision_function(self, X: Data) -> Floats:
        """Return `score_samples` less `offset_`, which is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    @available_if(_for_new_rows)
    def score_samples(self, X: Data) -> Floats:
        """Return minus the factor of each new row, among the fitted ones."""
        queries = self._queries(X)
        if queries is None:
            raise ValueError("X must hold rows; it is None. The fitted rows' scores are negative_outlier_factor_.")
        distances, neighbours = self._nearest(queries, self.n_neighbors_)
        with JobLimit(self.n_jobs):
            own = local_densities(distances, neighbours, self._k_distances, self._guard)
            scores = -mean_densities(neighbours, self._densities) / own
        return scores.astype(np.result_type(queries.dtype, self.negative_outlier_factor_), copy=False)

    def _verdicts(self, X: Data) -> Indices:
        self._require_fitted("_index")
        scores = self.negative_outlier_factor_ if X is None else self.score_samples(X)
        return np.where(scores < self.offset_, -1, 1)


def _k_distances(index: NeighbourIndex, distances: Floats, neighbours: Indices) -> Floats:
    """The distance to each row's last neighbour or, where that is zero, to its last distinct neighbour."""
    k_distances, k = distances[:, -1].copy(), distances.shape[1]
    zero = 1e-28 if index.metric in ("cosine", "correlation") else 0  # rows in one direction differ by rounding
    stuck = k_distances <= zero
    if not stuck.any():
        return k_distances
    rows = np.arange(index.n)
    firsts = np.where(distances[:, 0] <= zero, np.minimum(rows, neighbours[:, 0]), rows)
    while zero and (firsts != firsts[firsts]).any():
        firsts = firsts[firsts]
    places, wanted = np.flatnonzero(firsts == rows), np.unique(firsts[stuck])
    asked = index.matrix[wanted][:, places] if index.metric == "precomputed" else index.matrix[wanted]
    found = index.subset(places).nearest(index.checked(asked), min(k + 1, len(places)))[0]
    farthest = np.where(np.isfinite(found) & (found > zero), found, 0).max(axis=1)
    k_distances[stuck] = farthest[np.searchsorted(wanted, firsts[stuck])]
    if k_distances.any():  # a sparse graph may store nothing but a row's copies
        k_distances[k_distances == 0] = np.median(k_distances[k_distances > 0])
    return k_distances


def _guard_for(k_distances: Floats) -> float:
    sample = np.sort(k_distances[:: 1 + len(k_distances) // 1024])
    typical = sample[len(sample) // 2]
    return 0.0 if 0 < typical < _TINY_UNITS else _GUARD
