"""Turns a metric's name and parameters into tiles of distances among the rows of one matrix."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.exceptions import DataConversionWarning

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices
from covey._core.base import warn
from covey._core.validation import check_squares
from covey._spatial._dense_tiles import DENSE_METRICS, DenseTiles
from covey._spatial._sparse_tiles import SPARSE_METRICS, SparseTiles
from covey._spatial._tiles import ArcTiles, CosineTiles, FunctionTiles, Tiles

Metric = str | Callable[..., float]

# Rows are finite here, so nan_euclidean is Euclidean unless a number stands for "missing".
_ALIASES = {
    "l2": "euclidean",
    "nan_euclidean": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "matching": "hamming",
}
_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule")
_OTHERS = ("braycurtis", "correlation", "cosine", "haversine", "mahalanobis", "minkowski", "seuclidean")
METRICS = tuple(sorted({*DENSE_METRICS, *_ALIASES, *_BOOLEAN, *_OTHERS}))

_DENSE_ENOUGH = 0.2  # the share of stored values from which sparse rows are quicker made dense


def tiles_among(rows: Rows, metric: str, params: dict[str, Any], width: int) -> Tiles:
    """Return tiles of distances from `rows` to at most `width` of themselves at a time.

    The metric must be in its `simplest_form`.
    """
    if rows.sparse and metric not in (*SPARSE_METRICS, "cosine"):
        raise TypeError(f"The metric {metric!r} needs dense rows; X is sparse. Pass X.toarray().")
    if rows.sparse and rows.width > _DENSE_ENOUGH * rows.d:
        rows = Rows(rows.matrix.toarray())
    if metric != "cosine":
        check_squares(rows, floor=True)
    if metric == "nan_euclidean":
        return _tiles_with_gaps(rows, width, **params)
    return _own_tiles(rows, metric, params, width) or _scipy_tiles(rows, metric, params, width)


def simplest_form(metric: str, params: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the plainest name for a metric, and the parameters that it still needs."""
    params = {name: value for name, value in params.items() if value is not None}
    if metric == "nan_euclidean":
        params.pop("copy", None)
        if not math.isnan(params.get("missing_values", math.nan)):
            return metric, params
        params.pop("missing_values", None)
    metric = _ALIASES.get(metric, metric)
    if metric == "minkowski" and "w" not in params and params.get("p", 2) in _POWERS:
        metric = _POWERS[params.pop("p", 2)]
    if metric == "euclidean" and params.pop("squared", False):
        metric = "sqeuclidean"
    return metric, params


def _own_tiles(rows: Rows, metric: str, params: dict[str, Any], width: int) -> Tiles | None:
    """Tiles from covey's kernels, or None if they do not cover this case."""
    X = rows.matrix
    if metric in ("seuclidean", "mahalanobis"):
        whitened = _whitened(X, metric, params)
        return None if whitened is None else _plain_tiles(Rows(whitened), "euclidean", width)
    if params:
        return None
    if metric in DENSE_METRICS:
        return _plain_tiles(rows, metric, width)
    if metric == "haversine":
        return ArcTiles(_plain_tiles(Rows(_on_sphere(X)), "euclidean", width))
    if metric == "correlation" and np.ptp(X, axis=1).all():  # a constant row has no correlation
        metric, rows = "cosine", Rows(X - X.mean(axis=1, dtype=np.float64, keepdims=True))
    if metric == "cosine":
        unit = rows.unit()
        return CosineTiles(_plain_tiles(unit, "sqeuclidean", width), unit, unit)
    return None


def _plain_tiles(rows: Rows, metric: str, width: int) -> Tiles:
    if rows.sparse:
        return SparseTiles(rows, rows, metric, width)
    return DenseTiles(rows, rows, metric, width, rows.dtype == np.float32)


def _whitened(X: Floats, metric: str, params: dict[str, Any]) -> Floats | None:
    """Rows whose Euclidean distances are the metric's, if there are such. Fills in its parameter."""
    centred = X - X.mean(axis=0, dtype=np.float64)
    d = X.shape[1]
    if metric == "seuclidean":
        if "V" not in params:
            params["V"] = centred.var(axis=0, ddof=1)
        variances = np.asarray(params["V"], np.float64)
        usable = len(params) == 1 and variances.shape == (d,) and (variances > 0).all()
        return centred / np.sqrt(variances) if usable else None
    if "VI" not in params:
        params["VI"] = np.linalg.inv(np.atleast_2d(np.cov(centred, rowvar=False)))
    precision = np.asarray(params["VI"], np.float64)
    if len(params) > 1 or precision.shape != (d, d):
        return None
    try:
        return centred @ np.linalg.cholesky((precision + precision.T) / 2)
    except np.linalg.LinAlgError:
        return None


def _on_sphere(X: Floats) -> Floats:
    if X.shape[1] != 2:
        raise ValueError(f"The haversine metric needs latitude and longitude; X has {X.shape[1]} columns.")
    latitude, longitude = X.T.astype(np.float64)
    radius = np.cos(latitude)
    return np.column_stack([radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)])


def warn_if_not_boolean(X: Data, metric: Metric) -> None:
    """Warn that a metric of yes-or-no columns will read other values as such."""
    if metric in _BOOLEAN and not issparse(X) and np.asarray(X).dtype != bool:
        warn(f"The metric {metric!r} reads every non-zero value of X as True.", DataConversionWarning)


def _scipy_tiles(rows: Rows, metric: str, params: dict[str, Any], width: int) -> Tiles:
    name = "cityblock" if metric == "manhattan" else metric
    dtype = bool if metric in _BOOLEAN else np.float64

    def block(ids: Indices) -> Floats:
        return (rows.dense(ids) if rows.sparse else rows.matrix[ids]).astype(dtype, copy=False)

    def tile(ids: Indices, held: Indices) -> Floats:
        if ids[0] == held[0]:
            return squareform(pdist(block(ids), name, **params))
        return cdist(block(ids), block(held), name, **params)

    return FunctionTiles(tile, rows.n, width, 50 + rows.d * (40 if metric == "minkowski" else 4))


def _tiles_with_gaps(rows: Rows, width: int, missing_values: float, squared: bool = False) -> Tiles:
    """Euclidean distances over the columns that both rows have, scaled up to all the columns."""
    present = (rows.matrix != missing_values).astype(np.float64)

    def tile(ids: Indices, held: Indices) -> Floats:
        others, their_columns = rows.dense(held), present[held]
        out = np.empty((len(ids), len(held)))
        for i, row, line in zip(ids, rows.dense(ids), out, strict=True):
            np.einsum("ij,j->i", np.square(others - row) * their_columns, present[i], out=line)
        shared = present[ids] @ their_columns.T
        out *= rows.d / np.where(shared, shared, np.nan)
        return out if squared else np.sqrt(out)

    return FunctionTiles(tile, rows.n, width, 50 + 8 * rows.d)


def callable_tiles(X: Data, metric: Callable[..., float], params: dict[str, Any], width: int) -> Tiles:
    """Like `tiles_among`, for a function of two rows of an array or CSR matrix of any dtype."""

    def each_row(ids: Indices) -> list[Data]:
        return [X[[i]] if issparse(X) else X[i] for i in ids]

    def tile(ids: Indices, held: Indices) -> Floats:
        firsts = each_row(held)
        if ids[0] == held[0]:
            pairs = itertools.combinations(firsts, 2)
            return squareform(np.fromiter((metric(a, b, **params) for a, b in pairs), np.float64))
        values = (metric(a, b, **params) for b in each_row(ids) for a in firsts)
        return np.fromiter(values, np.float64).reshape(len(ids), len(held))

    return FunctionTiles(tile, X.shape[0], width, 0)
