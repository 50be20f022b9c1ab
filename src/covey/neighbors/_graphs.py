"""The neighbour graph of a set of rows, in one call."""

import math
from typing import Any

from covey._core.arrays import Data
from covey._core.base import public
from covey._core.params import BOOLEAN, check_params, integer, interval, one_of
from covey._spatial.metrics import Metric, Params
from covey.neighbors._base import BaseNeighbors
from covey.neighbors._nearest_neighbors import NearestNeighbors

_CONSTRAINTS = {"mode": one_of("connectivity", "distance"), "include_self": BOOLEAN | one_of("auto")}


@public
def kneighbors_graph(
    X: Data,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Metric = "minkowski",
    p: float = 2,
    metric_params: Params | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Data:
    """Return a CSR matrix that links each row to its nearest rows.

    `metric`, `p`, `metric_params` and `n_jobs` are those of `NearestNeighbors`.

    Parameters
    ----------
    X : array-like, sparse matrix or NearestNeighbors
        The rows, or a model that was fitted to them with the same metric.
    n_neighbors : int
        How many links each row has.
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether the values are ones or distances.
    include_self : bool or "auto", default=False
        Whether a row may be its own neighbour. "auto" allows it for "connectivity".

    Examples
    --------
    >>> from covey.neighbors import kneighbors_graph
    >>> kneighbors_graph([[0], [1], [5]], 1, mode="distance").toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """
    check_params("kneighbors_graph", _CONSTRAINTS | {"n_neighbors": integer(1)}, locals())
    model = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return model.kneighbors_graph(_own_rows(model, include_self, mode), n_neighbors, mode)


@public
def radius_neighbors_graph(
    X: Data,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Metric = "minkowski",
    p: float = 2,
    metric_params: Params | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Data:
    """Return a CSR matrix that links each row to those within `radius`. The rest is as in `kneighbors_graph`."""
    check_params("radius_neighbors_graph", _CONSTRAINTS | {"radius": interval(0, math.inf, closed="both")}, locals())
    model = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return model.radius_neighbors_graph(_own_rows(model, include_self, mode), radius, mode)


def _fitted(X: Data, n_jobs: int | None, **metric: Any) -> Any:
    if not isinstance(X, BaseNeighbors):
        return NearestNeighbors(n_jobs=n_jobs, **metric).fit(X)
    for name, value in metric.items():
        if value != getattr(X, name):
            raise ValueError(f"{name} is {value!r}, but the model X has {getattr(X, name)!r}.")
    X._require_fitted("_index")
    return X


def _own_rows(model: BaseNeighbors, include_self: bool | str, mode: str) -> Data:
    included = mode == "connectivity" if include_self == "auto" else include_self
    return model._index.rows if included else None
