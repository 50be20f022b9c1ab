"""Rows against a set of centres, whether the rows are dense or sparse."""

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Floats
from covey._core.memory import require_memory
from covey._spatial._centres import CentreSearch
from covey._spatial._dense_centres import DenseSearch
from covey._spatial._dense_tiles import DenseTiles
from covey._spatial._sparse_centres import SparseSearch


def centre_search(rows: Rows, k: int, at_once: int | None = None) -> CentreSearch:
    """Return a search among `k` centres, for all the rows or for `at_once` of them in each call."""
    return (SparseSearch if rows.sparse else DenseSearch)(rows, k, at_once or rows.n)


def distances_to_centres(rows: Rows, centres: Floats, dtype: np.dtype) -> Floats:
    """Return the Euclidean distance from each row to each centre."""
    k = len(centres)
    require_memory(
        rows.n * k * dtype.itemsize,
        f"The distances from {rows.n:,} rows to {k:,} centres",
        "Pass fewer rows at a time, or use predict for the nearest centre alone.",
    )
    out = np.empty((rows.n, k), dtype)
    if rows.sparse:
        search = SparseSearch(rows, k, rows.n)
        search.set_centres(centres)
        search.distances(out)
    else:
        DenseTiles(rows, Rows(centres), "euclidean", k, out.itemsize == 4).matrix(out)
    return out
