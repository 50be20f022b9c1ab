"""Rows against a set of centres, whether the rows are dense or sparse."""

import math
from collections.abc import Callable

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices, Labels
from covey._core.memory import require_memory
from covey._core.validation import check_rows, check_squares
from covey._spatial._centres import CentreSearch
from covey._spatial._copies import find_copies
from covey._spatial._dense_centres import DenseSearch
from covey._spatial._dense_tiles import DenseTiles
from covey._spatial._sparse_centres import SparseSearch
from covey._spatial.index import NeighbourIndex

_FEWEST_FOR_A_TREE = 300  # centres and rows, for each column


def centre_search(rows: Rows, k: int, at_once: int | None = None) -> CentreSearch:
    """Return a search among `k` centres, for all the rows or for `at_once` of them in each call."""
    return (SparseSearch if rows.sparse else DenseSearch)(rows, k, at_once or rows.n)


def search_among(rows: Rows, centres: Floats) -> CentreSearch:
    search = centre_search(rows, len(centres))
    search.set_centres(centres)
    return search


def without_repeats(rows: Rows, centres: Floats) -> tuple[Floats, Callable[[Labels], Labels]]:
    """Return the centres to search, and what turns labels of those into labels of all.

    A repeat never wins, but it makes a close call of every row that its first copy wins.
    """
    if rows.sparse or rows.n < 500 + 10 * len(centres) or (copies := find_copies(Rows(centres))).firsts is None:
        return centres, np.asarray
    return centres[copies.distinct], copies.distinct.take


def labels_and_inertia(rows: Rows, centres: Floats, weights: Floats | None) -> tuple[Labels, float]:
    centres, renumbered = without_repeats(rows, centres)
    labels, inertia = search_among(rows, centres).labels_and_inertia(weights)
    return renumbered(labels), inertia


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


def check_centres_shape(shape: tuple[int, ...], rows: Rows, name: str) -> None:
    if len(shape) != 2 or shape[1] != rows.d or not shape[0]:
        raise ValueError(f"{name} has shape {shape}, but X has {rows.d} columns.")


def checked_centres(centres: Data, rows: Rows, name: str) -> Floats:
    """Return centres that users gave, or may have replaced, in the form to search for `rows`."""
    check_centres_shape(np.shape(centres), rows, name)
    given = check_rows(centres, name=name)
    check_squares(given, name=name)
    check_squares(rows)
    return np.ascontiguousarray(given.matrix.toarray() if given.sparse else given.matrix, np.float64)


def labels_and_squares(rows: Rows, centres: Floats, labels: Labels | None = None) -> tuple[Labels, Floats]:
    """Return each row's centre, the nearest unless `labels` are given, and its squared distance from that."""
    search, squares = search_among(rows, centres), np.empty(rows.n)
    if labels is None:
        return search.labels_and_inertia(each=squares)[0], squares
    search.inertia(labels, each=squares)
    return labels, squares


def nearest_centres(rows: Rows, centres: Floats, radius: float = math.inf) -> Indices:
    """Return each row's nearest centre, or -1 if none is within `radius`."""
    if not rows.sparse and min(rows.n, len(centres)) > _FEWEST_FOR_A_TREE * rows.d:
        distances, labels = (found[:, 0] for found in NeighbourIndex(centres, "euclidean", {}).nearest(rows, 1))
        return np.where(distances <= radius, labels, -1)
    if radius == math.inf:
        return search_among(rows, centres).labels().astype(np.intp)
    nearest, squares = labels_and_squares(rows, centres)
    nearest[np.sqrt(squares) > radius] = -1
    return nearest.astype(np.intp)
