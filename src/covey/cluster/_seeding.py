"""Where k-means starts."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import RandomState

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices
from covey._core.base import public
from covey._core.params import ARRAY_LIKE, NONE, RANDOM_STATE, check_params, integer
from covey._core.random import RowSampler, Seed, random_stream
from covey._core.validation import check_enough_rows, check_rows, check_squares, check_weights
from covey.cluster._dense_seeds import DenseSeeder
from covey.cluster._sparse_seeds import SparseSeeder

Init = str | Callable[..., Any] | Data

_NARROW = 16  # columns; a float32 copy of so few is no more than the other memory that a row needs

_CONSTRAINTS = {
    "X": ARRAY_LIKE,
    "n_clusters": integer(1),
    "sample_weight": ARRAY_LIKE | NONE,
    "x_squared_norms": ARRAY_LIKE | NONE,
    "random_state": RANDOM_STATE,
    "n_local_trials": integer(1) | NONE,
}


@public
def kmeans_plusplus(
    X: Data,
    n_clusters: int,
    *,
    sample_weight: Data = None,
    x_squared_norms: Data = None,
    random_state: Seed = None,
    n_local_trials: int | None = None,
) -> tuple[Floats, Indices]:
    """Choose rows that are spread over the data, as starting centres for k-means.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows to choose from.
    n_clusters : int
        How many to choose.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each row counts.
    x_squared_norms : array-like of shape (n_samples,), default=None
        Checked for length and not otherwise used: distances here do not come from norms.
    random_state : int, RandomState or None, default=None
        The source of the draws.
    n_local_trials : int, default=None
        Candidates drawn for each centre after the first, of which the best is kept. None means
        `2 + int(log(n_clusters))`, and 1 gives plain k-means++.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
        The chosen rows.
    indices : ndarray of shape (n_clusters,)
        Their positions in X.
    """
    check_params("kmeans_plusplus", _CONSTRAINTS, locals())
    rows = check_rows(X).in_row_order()
    weights = check_weights(sample_weight, rows.n)
    check_trainable(rows, weights, n_clusters)
    if x_squared_norms is not None and len(x_squared_norms) != rows.n:
        raise ValueError(f"x_squared_norms has {len(x_squared_norms)} values, but X has {rows.n} rows.")
    with random_stream(random_state) as stream:
        may_copy = rows.d <= _NARROW or rows.dtype == np.float64  # to half the size
        ids = _plusplus(rows, weights, n_clusters, stream, n_local_trials, may_copy)
    return rows.dense(ids).astype(rows.dtype, copy=False), ids


def check_trainable(rows: Rows, weights: Floats | None, k: int) -> None:
    check_enough_rows(rows, k, f"n_clusters={k}")
    check_squares(rows, weights, floor=True)


def _plusplus(
    rows: Rows, weights: Floats | None, k: int, stream: RandomState, trials: int | None, may_copy: bool
) -> Indices:
    first = RowSampler(rows.n, weights).draw(stream, 1)[0]
    trials = trials or 2 + int(math.log(k))
    draws = stream.random_sample((k - 1, trials))
    if rows.sparse:
        return SparseSeeder(rows, weights, trials).choose(first, draws)
    return DenseSeeder(rows, weights, trials, may_copy and not rows.mapped).choose(first, draws)


def starting_centres(init: Init, rows: Rows, weights: Floats | None, k: int, stream: RandomState) -> Floats:
    """Return `k` new float64 centres, chosen as `init` says."""
    if callable(init):
        return given_centres(init(rows.matrix, k, random_state=stream), rows.d, k)
    if not isinstance(init, str):
        return given_centres(init, rows.d, k)
    if init == "k-means++":
        return rows.dense(_plusplus(rows, weights, k, stream, None, may_copy=True))
    if weights is not None and np.count_nonzero(weights) < k:
        raise ValueError(f"init='random' needs n_clusters={k} rows whose sample_weight is not zero.")
    return rows.dense(RowSampler(rows.n, weights).draw_distinct(stream, k))


def given_centres(centres: Data, d: int, k: int) -> Floats:
    given = check_rows(centres, name="init")
    if (given.n, given.d) != (k, d):
        raise ValueError(f"init has shape {(given.n, given.d)}, but {k} centres for X need {(k, d)}.")
    check_squares(given, name="init")
    return given.dense(np.arange(k))
