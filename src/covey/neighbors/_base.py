"""Fitting and k-nearest queries, which the neighbour estimators share."""

import math
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from covey._core._pool import JobLimit
from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices, csr_type
from covey._core.base import warn
from covey._core.params import NONE, Constraint, integer, interval
from covey._spatial.base import SearchingEstimator
from covey._spatial.index import NeighbourIndex
from covey._spatial.metrics import POWERS

# scikit-learn answers float32 with float32 under these metrics alone.
_KEEP_DTYPE = ("cosine", "nan_euclidean", "precomputed")
_DISTANCE_METRIC = Constraint("a DistanceMetric", lambda v: hasattr(v, "pairwise"))


class BaseNeighbors(SearchingEstimator):
    n_neighbors: int
    p: float | None

    _constraints: ClassVar[dict[str, Constraint]] = SearchingEstimator._constraints | {
        "metric": SearchingEstimator._constraints["metric"] | _DISTANCE_METRIC,
        "n_neighbors": integer(1) | NONE,
        "p": interval(0, math.inf, closed="right") | NONE,
    }

    @property
    def _fit_X(self) -> Data:
        """The fitted rows, under the name by which scikit-learn's graph functions ask for them."""
        self._require_fitted("_index")
        return self._index.matrix

    def _fit_index(self, X: Data) -> None:
        if isinstance(X, BaseNeighbors):
            X = X._fit_X
        elif hasattr(X, "query_radius"):  # one of scikit-learn's trees
            X = np.asarray(X.data)
        self._index = self._index_of_flags(X) or self._index_of_numbers(X)
        self.n_samples_fit_ = self._index.n
        self._describe_metric()
        self._index.build_if_narrow()

    def _index_of_numbers(self, X: Data) -> NeighbourIndex:
        rows = self._check_rows(X, self.metric, reset=True, own_copy=True, allow_nan=self.metric == "nan_euclidean")
        return self._index_for(rows, self.p)

    def _describe_metric(self) -> None:
        metric, params = self.metric, dict(self.metric_params or {})
        if metric == "minkowski":
            power, weights = params.pop("p", self.p), params.pop("w", None)
            if weights is None and power in POWERS:
                metric = POWERS[power]
            else:
                params |= {"p": power, "w": weights}
            if power is not None and 0 < power < 1:
                warn(f"With p={power}, Minkowski distances do not obey the triangle inequality.", UserWarning)
        self.effective_metric_, self.effective_metric_params_ = metric, params

    def _queries(self, X: Data) -> Rows | None:
        self._require_fitted("_index")
        metric = self._index.metric
        return None if X is None else self._check_rows(X, metric, reset=False, allow_nan=metric == "nan_euclidean")

    def _as_answer(self, distances: Floats, queries: Rows | None) -> Floats:
        index = self._index
        given = index.matrix if queries is None else queries
        single = index.metric in _KEEP_DTYPE and given.dtype == np.float32
        if single and (index.metric == "precomputed" or index.matrix.dtype == np.float32):
            return distances.astype(np.float32)
        return distances

    def _nearest(self, queries: Rows | None, k: Any) -> tuple[Floats, Indices]:
        if not isinstance(k, Integral):
            raise TypeError(f"n_neighbors must be an integer; it is {k!r}.")
        index = self._index
        others = index.n - (queries is None)
        if not 0 < int(k) <= others:
            raise ValueError(
                f"n_neighbors must be from 1 to {others}, the number of rows to choose from; it is {k}. "
                f"The fit had n_samples={index.n}."
            )
        with JobLimit(self.n_jobs):
            distances, neighbours = index.nearest(queries, int(k), skip_own=queries is None)
        if index.metric == "precomputed" and (short := np.flatnonzero(neighbours[:, -1] < 0)).size:
            raise ValueError(f"Row {short[0]} of the precomputed graph X stores fewer than {k} neighbours.")
        return distances, neighbours

    def kneighbors(self, X: Data = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Return the distances to each row's nearest fitted rows, and their numbers, nearest first.

        Neighbours at equal distance are in the order of the fitted rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), default=None
            The rows to look up. With None they are the fitted rows, and none is its own neighbour.
        n_neighbors : int, default=None
            How many to find, if not the estimator's `n_neighbors`.
        return_distance : bool, default=True
            If False, return only the numbers.

        Returns
        -------
        distances, indices : ndarray of shape (n_queries, n_neighbors)
        """
        queries = self._queries(X)
        distances, neighbours = self._nearest(queries, self.n_neighbors if n_neighbors is None else n_neighbors)
        return (self._as_answer(distances, queries), neighbours) if return_distance else neighbours

    def kneighbors_graph(self, X: Data = None, n_neighbors: int | None = None, mode: str = "connectivity") -> Data:
        """Return the result of `kneighbors` as a CSR matrix of shape (n_queries, n_samples_fit).

        Its values are ones for `mode="connectivity"`, or distances for `mode="distance"`.
        """
        with_distances = wants_distances(mode)
        distances, neighbours = self.kneighbors(X, n_neighbors)
        starts = np.arange(len(neighbours) + 1) * neighbours.shape[1]
        if not with_distances:
            distances = distances.astype(np.float64, copy=False)
            distances.fill(1)
        return self._graph(distances.ravel(), neighbours.ravel(), starts)

    def _graph(self, values: Floats, neighbours: Indices, starts: Indices) -> Data:
        return csr_type()((values, neighbours, starts), shape=(len(starts) - 1, self._index.n))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags


def wants_distances(mode: str) -> bool:
    if mode not in ("connectivity", "distance"):
        raise ValueError(f"mode must be 'connectivity' or 'distance'; it is {mode!r}.")
    return mode == "distance"
