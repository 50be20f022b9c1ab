"""The silhouette, in memory that grows linearly with the rows."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, column_or_1d

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices
from covey._core.base import public
from covey._core.params import ARRAY_LIKE, CALLABLE, NONE, RANDOM_STATE, check_params, integer, one_of
from covey._core.random import Seed, random_stream
from covey._core.validation import check_pairwise, check_rows
from covey._spatial.metrics import METRICS, Metric, warn_if_not_boolean, without_gaps
from covey._spatial.tiles import callable_tiles, tiles_among
from covey.metrics._centroids import centroids_may_help, cosine_distances, euclidean_distances
from covey.metrics._cluster_distances import block_rows, from_matrix, from_tiles

_CONSTRAINTS = {"X": ARRAY_LIKE, "labels": ARRAY_LIKE, "metric": one_of(*METRICS, "precomputed") | CALLABLE}
_SAMPLING = {"sample_size": integer(1) | NONE, "random_state": RANDOM_STATE}

# scikit-learn passes these to its chunking, where they change the speed and not the result.
_WITHOUT_EFFECT = ("n_jobs", "working_memory", "ensure_all_finite")


@public
def silhouette_samples(X: Data, labels: Data, *, metric: Metric = "euclidean", **kwds: Any) -> Floats:
    """Return each row's silhouette: how much nearer it is to its own cluster than to the next.

    With `a` the row's mean distance to the others of its cluster, and `b` its least mean distance
    to another cluster, the silhouette is `(b - a) / max(a, b)`. A row alone in its cluster gets 0.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows, or with `metric="precomputed"` the square matrix of their distances.
    labels : array-like of shape (n_samples,)
        Each row's cluster. There must be at least 2 clusters, and fewer than rows.
    metric : str or callable, default="euclidean"
        A name that scikit-learn's `pairwise_distances` knows, "precomputed", or a symmetric
        function of two rows.
    **kwds
        The metric's own parameters, such as `p` for "minkowski".

    Returns
    -------
    ndarray of shape (n_samples,)
        Values from -1 to 1.
    """
    check_params("silhouette_samples", _CONSTRAINTS, locals())
    return _silhouettes(*_check_input(X, labels, metric), metric, kwds)


@public
def silhouette_score(
    X: Data,
    labels: Data,
    *,
    metric: Metric = "euclidean",
    sample_size: int | None = None,
    random_state: Seed = None,
    **kwds: Any,
) -> float:
    """Return the mean of `silhouette_samples`, whose parameters it shares.

    Parameters
    ----------
    sample_size : int, default=None
        Use only this many rows, drawn at random.
    random_state : int, RandomState or None, default=None
        Decides which rows are drawn.
    """
    check_params("silhouette_score", _CONSTRAINTS | _SAMPLING, locals())
    rows, labels = _check_input(X, labels, metric)
    rows, ids = sampled(rows, metric, sample_size, random_state)
    return float(_silhouettes(rows, labels[ids], metric, kwds).mean(dtype=np.float64))


def sampled(rows: Rows, metric: Metric, size: int | None, seed: Seed) -> tuple[Rows, Indices | slice]:
    """Return `size` of the rows, or all if that is None, and which they are."""
    if size is None:
        return rows, slice(None)
    with random_stream(seed) as stream:
        ids = stream.permutation(rows.n)[:size]
    X = rows.numbers[np.ix_(ids, ids)] if metric == "precomputed" else rows.numbers[ids]
    return check_rows(X, keep_numbers=callable(metric)), ids


def _check_input(X: Data, labels: Data, metric: Metric) -> tuple[Rows, Data]:
    rows = check_rows(X, keep_numbers=callable(metric))
    warn_if_not_boolean(X, metric)
    if not (type(labels) is np.ndarray and labels.ndim == 1 and labels.dtype.kind in "biu"):
        labels = check_array(column_or_1d(labels, warn=True), ensure_2d=False, dtype=None, input_name="labels")
    if len(labels) != rows.n:
        raise ValueError(f"There are {len(labels)} labels, but X has {rows.n} rows.")
    if metric == "precomputed":
        check_pairwise(rows, "distances")
    return rows, labels


def _silhouettes(rows: Rows, labels: Data, metric: Metric, kwds: dict[str, Any]) -> Floats:
    _, clusters, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if not 2 <= len(sizes) < rows.n:
        raise ValueError(
            f"The silhouette needs at least 2 clusters and fewer than rows; labels names {len(sizes)} "
            f"for {rows.n} rows."
        )
    params = {name: value for name, value in kwds.items() if name not in _WITHOUT_EFFECT}
    if callable(metric):
        tiles = callable_tiles(rows.numbers, rows.numbers, metric, params, block_rows(rows.n, rows.d), halve=True)
        within, nearest = from_tiles(tiles, clusters, sizes)
    elif metric == "precomputed":
        within, nearest = _from_precomputed(rows, clusters, sizes)
    else:
        within, nearest = _from_rows(rows.in_row_order(), clusters, sizes, *without_gaps(metric, params))
    values = silhouette_ratios(within, nearest, sizes[clusters])
    return values.astype(rows.dtype if _keeps_dtype(metric) else np.float64, copy=False)


def silhouette_ratios(within: Floats, nearest: Floats, own_sizes: Indices) -> Floats:
    """From each row's summed distance to its own cluster, its least mean distance to another, and its own's size."""
    with np.errstate(divide="ignore", invalid="ignore"):
        own = within / (own_sizes - 1)
        values = (nearest - own) / np.maximum(own, nearest)
    values[~np.isfinite(values)] = 0
    return values


def _keeps_dtype(metric: Metric) -> bool:
    """Whether scikit-learn answers float32 with float32 for this metric."""
    return callable(metric) or metric in ("euclidean", "l2", "nan_euclidean", "cosine", "precomputed")


def _from_rows(
    rows: Rows, clusters: Indices, sizes: Indices, metric: str, params: dict[str, Any]
) -> tuple[Floats, Floats]:
    by_centroids = not params and centroids_may_help(rows, len(sizes))
    if by_centroids and metric == "cosine":
        return cosine_distances(rows, clusters, sizes)
    tiles = tiles_among(rows, metric, params, block_rows(rows.n, rows.d))
    pruned = euclidean_distances(rows, tiles, clusters, sizes) if by_centroids and metric == "euclidean" else None
    return pruned or from_tiles(tiles, clusters, sizes)


def _from_precomputed(distances: Rows, clusters: Indices, sizes: Indices) -> tuple[Floats, Floats]:
    if np.abs(distances.matrix.diagonal()).max() > 100 * np.finfo(distances.dtype).eps:
        raise ValueError("The diagonal of X is not zero, so X is not a matrix of distances.")
    within, nearest, lowest = from_matrix(distances, clusters, sizes)
    if lowest < 0:
        raise ValueError(f"Precomputed distances must not be negative; X contains {lowest}.")
    return within, nearest
