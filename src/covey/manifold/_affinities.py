"""Graphs of affinities between rows."""

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats
from covey._core.detached import detached
from covey._core.memory import require_memory
from covey._spatial.kernels import NamedKernel
from covey.neighbors import NearestNeighbors


def neighbour_affinities(rows: Rows, k: int | None, precomputed: bool) -> Data:
    """Return 1 between rows that are each among the other's `k` nearest, and 1/2 where only one is."""
    search = NearestNeighbors(n_neighbors=k, metric="precomputed" if precomputed else "euclidean")  # type: ignore[arg-type]
    graph = plus_transpose(search.fit(rows.matrix).kneighbors_graph(rows.matrix))
    graph.data *= 0.5
    return graph


def plus_transpose(graph: Data) -> Data:
    graph = detached(graph.T.tocsr, graph.nnz)  # which sorts it, so that the sum is a merge
    return detached(lambda: graph + graph.T, graph.nnz)


def kernel_affinities(rows: Rows, kernel: NamedKernel) -> Floats:
    alternative = "affinity='nearest_neighbors' with a small n_neighbors needs no such matrix."
    require_memory(16 * rows.n**2, f"The affinities of {rows.n:,} rows and their factors", alternative)
    return kernel.among(kernel.prepared(rows))
