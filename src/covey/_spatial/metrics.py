"""Metrics by name. Each becomes a `Space`: a plain metric between rows that may first be transformed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.exceptions import DataConversionWarning

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats
from covey._core.base import warn
from covey._spatial._dense_tiles import DENSE_METRICS
from covey._spatial._sparse_tiles import SPARSE_METRICS
from covey._spatial.flags import BOOLEAN_METRICS, packed, reads_as_flags

Metric = str | Callable[..., float]
Params = dict[str, Any]

_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "matching": "hamming"}
_TREE_ALIASES = {"p": "minkowski", "infinity": "chebyshev"}
POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_OTHERS = ("correlation", "cosine", "haversine", "mahalanobis", "minkowski", "seuclidean")
METRICS = tuple(
    sorted({*DENSE_METRICS, *_ALIASES, *BOOLEAN_METRICS, *_OTHERS} - {"nan_sqeuclidean", "product", "chi2", "flags"})
)
NEIGHBOUR_METRICS = tuple(sorted({*METRICS, *_TREE_ALIASES, "precomputed", "pyfunc"}))

NARROW = 32  # the most columns that a tree's boxes cover
_DENSE_ENOUGH = 0.2  # the share of stored values from which sparse rows are quicker made dense


def simplest_form(metric: str, params: Params) -> tuple[str, Params]:
    """Return the plainest name for a metric, and the parameters that it still needs."""
    params = {name: value for name, value in params.items() if value is not None}
    metric = (_ALIASES | _TREE_ALIASES).get(metric, metric)
    if metric == "nan_euclidean":
        params.pop("copy", None)
    if metric == "minkowski" and "w" not in params and params.get("p", 2) in POWERS:
        metric = POWERS[params.pop("p", 2)]
    if metric == "euclidean" and params.pop("squared", False):
        metric = "sqeuclidean"
    return metric, params


def name_of(metric: object) -> str | None:
    """Return the name of a `DistanceMetric` object's metric, if it has no parameters."""
    name = type(metric).__name__.rstrip("2346").removesuffix("Distance").lower()
    return name if name in METRICS and name not in ("mahalanobis", "minkowski", "seuclidean") else None


def without_gaps(metric: str, params: Params) -> tuple[str, Params]:
    """Like `simplest_form`, for rows that are known to hold no NaN."""
    metric, params = simplest_form(metric, params)
    if metric == "nan_euclidean" and math.isnan(params.get("missing_values", math.nan)):
        return simplest_form("euclidean", params | {"missing_values": None})
    return metric, params


def with_estimates(rows: Rows, metric: str, params: Params) -> Params:
    """Add the variances or the inverse covariance of these rows, if the metric needs them and has none."""
    if metric == "seuclidean" and "V" not in params:
        return params | {"V": _centred(rows.matrix).var(axis=0, ddof=1)}
    if metric == "mahalanobis" and "VI" not in params:
        covariance = params["V"] if "V" in params else np.cov(_centred(rows.matrix), rowvar=False)
        return {name: params[name] for name in params.keys() - {"V"}} | {"VI": np.linalg.inv(np.atleast_2d(covariance))}
    return params


def _centred(X: Floats) -> Floats:
    return X - X.mean(axis=0, dtype=np.float64)


def check_sparse_metric(rows: Rows, metric: str, error: type[Exception]) -> None:
    if rows.sparse and metric not in SPARSE_METRICS:
        raise error(f"The metric {metric!r} needs dense rows; X is sparse. Pass X.toarray().")


def warn_if_not_boolean(X: Data, metric: Metric) -> None:
    """Warn that a metric of yes-or-no columns will read other values as such."""
    if metric in BOOLEAN_METRICS and not issparse(X) and np.asarray(X).dtype != bool:
        warn(f"The metric {metric!r} reads every non-zero value of X as True.", DataConversionWarning)


@dataclass(frozen=True)
class Space:
    """`metric` is taken between embedded rows: unit ones for "cosine", and points of a sphere for "haversine"."""

    metric: str
    params: Params = field(default_factory=dict)
    transform: Callable[[Floats], Floats] | None = None
    sparse: bool = False
    marks_zeros: bool = False  # a last column is 1 in rows of zeros, so that a tree can hold them too

    def for_tiles(self) -> "Space":
        return Space(self.metric) if self.marks_zeros else self

    def check_powers(self, rows: Rows, floor: bool) -> None:
        """Refuse values whose Minkowski powers overflow float64 or, with `floor`, vanish in it."""
        if self.metric != "minkowski" or not rows.largest > 0:
            return
        power = self.params.get("p", 1)
        if not (-250 if floor else -math.inf) < power * math.log10(2 * rows.largest) < 290:
            raise ValueError(f"The values of X reach {rows.largest:.1e}, too extreme for p={power}. Rescale them.")

    def embed(self, rows: Rows) -> Rows:
        if rows.sparse != self.sparse:
            rows = Rows(rows.matrix.toarray() if rows.sparse else csr_array(rows.matrix))
        if self.transform:
            rows = Rows(self.transform(rows.matrix))
        return rows.unit() if self.metric == "cosine" else rows


def flag_space(X: Data, metric: str, params: Params) -> Space | None:
    """Return the space of packed flags, if it gives the metric's distances among the rows of X."""
    if params or not reads_as_flags(metric, X):
        return None
    return Space("flags", {"ratio": metric, "d": X.shape[1]}, packed)


def space_for(rows: Rows, metric: str, params: Params) -> Space:
    """Return the space of a metric in its `simplest_form`, `with_estimates`, for rows like these."""
    if metric in ("seuclidean", "mahalanobis", "minkowski") and (space := _stretched(rows, metric, params)):
        return space
    if metric in BOOLEAN_METRICS:
        return Space(metric, params, lambda X: (X != 0).astype(np.float32))
    if metric == "nan_euclidean":
        return _with_gaps(**params)
    if metric == "haversine" and not params:
        if rows.d != 2:
            raise ValueError(f"The haversine metric needs latitude and longitude; X has {rows.d} columns.")
        return Space(metric, transform=_on_sphere)
    if metric == "correlation" and not params and _all_vary(rows.matrix):  # a constant row has none
        return Space("cosine", transform=_less_own_mean)
    sparse = rows.sparse and rows.width <= _DENSE_ENOUGH * rows.d
    if metric == "cosine" and not (params or sparse) and rows.d < NARROW and not rows.squared_lengths().all():
        return Space(metric, transform=lambda X: np.column_stack([X, ~X.any(axis=1)]), marks_zeros=True)
    return Space(metric, params, sparse=sparse)


def _all_vary(X: Floats) -> bool:
    return bool(np.ptp(X[X[:, 0] == X[:, -1]], axis=1).all())


def _with_gaps(missing_values: float = math.nan, squared: bool = False) -> Space:
    transform = None if math.isnan(missing_values) else lambda X: np.where(missing_values == X, np.nan, X)
    return Space("nan_sqeuclidean" if squared else "nan_euclidean", transform=transform)


def _stretched(rows: Rows, metric: str, params: Params) -> Space | None:
    """The metric as an unweighted one after a linear map, if it is one."""
    power = params.get("p", 2) if metric == "minkowski" else 2
    name = {"seuclidean": "V", "mahalanobis": "VI", "minkowski": "w"}[metric]
    if params.keys() - {"p"} != {name} or power == math.inf:
        return None
    given = np.asarray(params[name], np.float64)
    shape = (rows.d, rows.d) if metric == "mahalanobis" else (rows.d,)
    if given.shape != shape or not np.isfinite(given).all():
        raise ValueError(f"The {metric} metric needs {name} to be finite and of shape {shape}; it has {given.shape}.")
    if metric == "minkowski" and (given < 0).any():
        raise ValueError("The minkowski metric's weights, w, must not be negative.")
    origin = rows.matrix.mean(axis=0, dtype=np.float64)
    if metric == "minkowski":
        return Space(*simplest_form(metric, {"p": power}), lambda X: (X - origin) * given ** (1 / power))
    if metric == "seuclidean":
        return Space("euclidean", transform=lambda X: (X - origin) / np.sqrt(given)) if (given > 0).all() else None
    try:
        root = np.linalg.cholesky((given + given.T) / 2)
    except np.linalg.LinAlgError:
        return None
    # Not through BLAS, which may round equal rows differently.
    return Space("euclidean", transform=lambda X: np.einsum("ij,jk", np.subtract(X, origin, order="C"), root))


def _on_sphere(X: Floats) -> Floats:
    latitude, longitude = X.T.astype(np.float64)
    radius = np.cos(latitude)
    return np.column_stack([radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)])


def _less_own_mean(X: Floats) -> Floats:
    X = np.ascontiguousarray(X, np.float64)
    return X - X.mean(axis=1, keepdims=True)
