"""All the distances among some rows, under a metric as users give it."""

from typing import Any

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats
from covey._core.params import CALLABLE, one_of
from covey._core.validation import check_pairwise, check_rows
from covey._spatial._kernel_tiles import TableTiles
from covey._spatial._tiles import Tiles
from covey._spatial.metrics import METRICS, Metric, Params, simplest_form, warn_if_not_boolean, without_gaps
from covey._spatial.tiles import callable_matrix, callable_tiles, tiles_among

METRIC = one_of(*METRICS, "precomputed") | CALLABLE


def check_rows_for(metric: Metric, X: Data, estimator: object = None, sparse: str | None = "csr") -> Rows:
    warn_if_not_boolean(X, metric)
    options: dict[str, Any] = {
        "allow_nan": metric == "nan_euclidean",
        "keep_numbers": callable(metric),
        "sparse": sparse,
    }
    rows = check_rows(X, estimator, reset=estimator is not None, **options)
    if metric == "precomputed":
        check_pairwise(rows, "distances")
    return rows


def distance_tiles(rows: Rows, metric: Metric, params: Params | None, width: int) -> Tiles:
    if not isinstance(metric, str):
        return callable_tiles(rows.numbers, rows.numbers, metric, params or {}, width)
    if metric == "precomputed":
        if rows.sparse:
            raise TypeError("All the precomputed distances are needed here, and X is sparse. Pass a dense matrix.")
        return TableTiles(rows, width)
    simplest = simplest_form if np.isnan(rows.largest) else without_gaps
    return tiles_among(rows.in_row_order(), *simplest(metric, params or {}), width, single=False)


def distance_matrix(rows: Rows, metric: Metric, params: Params | None) -> Floats:
    if not isinstance(metric, str):
        matrix = callable_matrix(rows.numbers, np.arange(rows.n), metric, params or {})
    else:
        tiles = distance_tiles(rows, metric, params, min(rows.n, 4096 if rows.sparse or rows.d <= 64 else 512))
        tiles.matrix(matrix := np.empty((rows.n, rows.n)), metric != "precomputed")
    if metric != "precomputed":
        np.fill_diagonal(matrix, 0)
    return check_rows(matrix, name="The matrix of distances").matrix
