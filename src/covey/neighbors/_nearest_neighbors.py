"""Exact neighbour search."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse

from covey._core._pool import JobLimit
from covey._core.arrays import Data, Floats, Indices
from covey._core.base import fit_method, public
from covey._core.params import NONE, Constraint, interval
from covey._core.progress import begin_fit
from covey._spatial._within import split_rows
from covey._spatial.metrics import Metric, Params
from covey.neighbors._base import BaseNeighbors, wants_distances


@public
class NearestNeighbors(BaseNeighbors):
    """Find exactly which fitted rows are nearest to a row, or within a radius of it.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbours `kneighbors` finds by default.
    radius : float, default=1.0
        How far `radius_neighbors` looks by default.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        The search is chosen by its cost on the data, so this matters only if `metric` is a function. "ball_tree", and
        "auto" up to 15 columns, then skip pairs by the triangle inequality, unless a test shows that it fails.
    leaf_size : int, default=30
        Has no effect.
    metric : str or callable, default="minkowski"
        A name that scikit-learn knows, or a function of two rows. With "precomputed", X holds
        distances to the fitted rows; if it is sparse, only its stored entries can be neighbours.
    p : float, default=2
        The power of the Minkowski metric: 1 is Manhattan, 2 is Euclidean.
    metric_params : dict, default=None
        The metric's own parameters.
    n_jobs : int, default=None
        The most threads to use. None and -1 allow all, -2 all but one.

    Attributes
    ----------
    effective_metric_ : str or callable
        The metric, with "minkowski" replaced by a plainer name where it has one.
    effective_metric_params_ : dict
        The parameters that it still needs.
    n_samples_fit_ : int
        The number of fitted rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The columns' names, if X had names that were all strings.

    Examples
    --------
    >>> from covey.neighbors import NearestNeighbors
    >>> model = NearestNeighbors(n_neighbors=2).fit([[0, 0], [3, 4], [9, 9]])
    >>> model.kneighbors([[3, 0]])
    (array([[3., 4.]]), array([[0, 1]]))
    """

    _constraints: ClassVar[dict[str, Constraint]] = BaseNeighbors._constraints | {
        "radius": interval(0, math.inf, closed="both") | NONE
    }

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Metric = "minkowski",
        p: float | None = 2,
        metric_params: Params | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Take the rows of X as those to search. `y` is ignored.

        A dense X is used where it lies, so it must not be changed while the model is in use.
        """
        task = begin_fit(self, X, y, None)
        with JobLimit(self.n_jobs):
            self._fit_index(X)
        task.end(dict)
        return self

    def radius_neighbors(
        self, X: Data = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """Return the distances to the fitted rows within a radius of each row, and their numbers.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), default=None
            The rows to look up. With None they are the fitted rows, and none is its own neighbour.
        radius : float or array-like of shape (n_queries,), default=None
            How far to look, if not the estimator's `radius`. A row at just that distance counts.
        return_distance : bool, default=True
            If False, return only the numbers.
        sort_results : bool, default=False
            Put the nearest first. Otherwise neighbours are in the order of the fitted rows.

        Returns
        -------
        distances, indices : ndarray of shape (n_queries,)
            Each holds an array for each row of X.
        """
        if sort_results and not return_distance:
            raise ValueError("sort_results needs return_distance=True.")
        starts, neighbours, distances = self._within(X, radius, return_distance, sort_results)
        if distances is None:
            return split_rows(starts, neighbours)
        return split_rows(starts, distances), split_rows(starts, neighbours)

    def radius_neighbors_graph(
        self, X: Data = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Data:
        """Return the result of `radius_neighbors` as a CSR matrix of shape (n_queries, n_samples_fit).

        Its values are ones for `mode="connectivity"`, or distances for `mode="distance"`.
        """
        with_distances = wants_distances(mode)
        starts, neighbours, distances = self._within(X, radius, with_distances, sort_results and with_distances)
        return self._graph(np.ones(len(neighbours)) if distances is None else distances, neighbours, starts)

    def _within(
        self, X: Data, radius: Any, with_distances: bool, by_distance: bool
    ) -> tuple[Indices, Indices, Floats | None]:
        queries, index = self._queries(X), self._index
        given = index.matrix if queries is None else queries.matrix
        radius = self.radius if radius is None else radius
        radii = np.array(radius, np.float64, ndmin=1)
        if radii.shape not in ((1,), given.shape[:1]) or not (radii >= 0).all():
            raise ValueError(f"radius must be a number of at least 0, or one for each row of X; it is {radius!r}.")
        by_distance |= index.metric == "precomputed" and issparse(given)  # as such graphs are kept
        with JobLimit(self.n_jobs):
            starts, neighbours, distances = index.within(
                queries, radii, with_distances=with_distances, by_distance=by_distance
            )
        return starts, neighbours, None if distances is None else self._as_answer(distances, queries)
