"""Graphs of affinities between rows."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats
from covey._core.memory import require_memory
from covey._core.validation import check_squares
from covey._spatial.kernels import Kernel
from covey._spatial.tiles import each_row
from covey.neighbors import NearestNeighbors

KERNELS = ("rbf", "laplacian", "linear", "cosine", "poly", "polynomial", "sigmoid", "chi2", "additive_chi2")


def neighbour_affinities(rows: Rows, k: int | None, precomputed: bool) -> Data:
    """Return 1 between rows that are each among the other's `k` nearest, and 1/2 where only one is."""
    search = NearestNeighbors(n_neighbors=k, metric="precomputed" if precomputed else "euclidean")  # type: ignore[arg-type]
    graph = search.fit(rows.matrix).kneighbors_graph(rows.matrix)
    graph.data *= 0.5
    graph = graph.T.tocsr()  # which sorts it, so that the sum is a merge
    return graph + graph.T


def require_matrix(n: int) -> None:
    alternative = "affinity='nearest_neighbors' with a small n_neighbors needs no such matrix."
    require_memory(16 * n * n, f"The affinities of {n:,} rows and their factors", alternative)


def kernel_affinities(rows: Rows, name: str, gamma: float, degree: float = 1, coef0: float = 0) -> Floats:
    require_matrix(rows.n)
    if name == "cosine":
        rows, name = rows.unit(), "linear"
    check_squares(rows)
    if "chi2" in name and (rows.sparse or rows.matrix.min() < 0):
        raise (TypeError if rows.sparse else ValueError)(f"The affinity {name!r} needs dense X with no negative value.")
    whole = degree == int(degree)
    kernel = Kernel(name.removesuffix("nomial"), gamma, coef0, int(degree) if whole else 1)
    if name == "additive_chi2":
        kernel = Kernel(name, -1, 0, 1)
    matrix = np.empty((rows.n, rows.n))
    kernel.tiles(rows, rows, min(rows.n, 4096 if rows.sparse or rows.d <= 64 else 512)).matrix(matrix)
    return matrix if whole or kernel.name != "poly" else np.power(matrix, degree, out=matrix)


def callable_affinities(rows: Rows, function: Callable[..., float], params: dict[str, Any]) -> Floats:
    """Call a symmetric function once for each pair of rows, and for each row with itself."""
    require_matrix(rows.n)
    pairs = itertools.combinations_with_replacement(each_row(rows.matrix, np.arange(rows.n)), 2)
    matrix, (above, beside) = np.empty((rows.n, rows.n)), np.triu_indices(rows.n)
    matrix[above, beside] = matrix[beside, above] = np.fromiter(
        (function(a, b, **params) for a, b in pairs), np.float64
    )
    return matrix
