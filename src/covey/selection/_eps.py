"""DBSCAN's radius, from the curve of the distances to each row's k-th neighbour (Ester and others, 1996)."""

import numpy as np

from covey._core.arrays import Data, Floats
from covey._core.base import public
from covey._core.params import check_params, integer
from covey._spatial.metrics import Metric, Params
from covey.cluster import HDBSCAN
from covey.neighbors import NearestNeighbors
from covey.selection._criteria import deepest_bend

_REACH = 2.0  # the factor on each side of the knee within which clusters are watched
_LEAST_CLUSTER = 0.025  # of the rows
_MARGIN = 1.25
_HEAD_START = 2.5  # for the stretch that holds the knee


@public
def k_distances(
    X: Data, min_samples: int = 5, *, metric: Metric = "euclidean", metric_params: Params | None = None
) -> Floats:
    """Return, for each row, the least `eps` at which it is a core row of DBSCAN.

    That is the distance to its `min_samples`-th nearest row, counting itself. The parameters are DBSCAN's.

    Examples
    --------
    >>> from covey.selection import k_distances
    >>> k_distances([[0], [1], [3], [9]], 2).tolist()
    [1.0, 1.0, 2.0, 6.0]
    """
    check_params("k_distances", {"min_samples": integer(2)}, locals())
    search = NearestNeighbors(metric=metric, p=None, metric_params=metric_params).fit(X)
    if min_samples > search.n_samples_fit_:
        raise ValueError(f"min_samples={min_samples} is more than the {search.n_samples_fit_} rows of X.")
    return search._nearest(None, min_samples - 1)[0][:, -1].copy()


@public
def suggest_eps(
    X: Data, min_samples: int = 5, *, metric: Metric = "euclidean", metric_params: Params | None = None
) -> float:
    """Return an `eps` for DBSCAN with the same other parameters, from the knee of the sorted `k_distances`.

    Rows beyond the knee are much sparser than the rest. If clusters are still joining up there, as thin ones do at a
    low `min_samples`, the radius is raised, at most about twofold, to where they stay the same for longest.

    Examples
    --------
    >>> from covey.cluster import DBSCAN
    >>> from covey.selection import suggest_eps
    >>> X = [[0], [1], [2], [3], [20], [21], [22], [23], [60]]
    >>> DBSCAN(suggest_eps(X, 3), min_samples=3).fit_predict(X).tolist()
    [0, 0, 0, 0, 1, 1, 1, 1, -1]
    """
    knee = _knee(np.sort(k_distances(X, min_samples, metric=metric, metric_params=metric_params)))
    model = HDBSCAN(min_samples=min_samples, metric=metric, metric_params=metric_params).fit(X)
    return _steadiest(knee, _joins(model.single_linkage_tree_, min_samples))


def _knee(distances: Floats) -> float:
    curve = distances[distances > 0]
    if not len(curve):
        raise ValueError("Every row has min_samples copies of itself, so any eps makes all of them core rows.")
    curve = curve[curve <= 3 * np.quantile(curve, 0.99, method="lower")]  # one far row would set the scale
    return float(curve[deepest_bend(np.arange(len(curve), dtype=np.float64), curve)])


def _joins(linkage: Floats, min_samples: int) -> Floats:
    """Return the radii, in order, at which two sizeable clusters become one."""
    n = len(linkage) + 1
    sizes = np.concatenate([np.ones(n), linkage[:, 3]])[linkage[:, :2].astype(np.intp)]
    return linkage[sizes.min(axis=1) >= max(min_samples, _LEAST_CLUSTER * n), 2]


def _steadiest(knee: float, joins: Floats) -> float:
    """Return a radius early in the longest stretch between joins that does not end before the knee."""
    starts, ends = np.append(0, joins)[:-1].clip(knee / _REACH), joins
    possible = (ends > knee) & (starts < knee * _REACH)
    if not possible.any():
        return knee
    starts, ends = starts[possible], ends[possible]
    best = (np.log(ends / starts) * np.where(starts > knee, 1, _HEAD_START)).argmax()
    start = max(starts[best], knee)
    return float(min(start * _MARGIN, np.sqrt(start * ends[best])))
