"""t-SNE's shares of each row in the others, made ready for a descent."""

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.special import entr

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices, rows_at
from covey._core.detached import detached
from covey._core.memory import require_memory
from covey._spatial.index import NeighbourIndex
from covey._spatial.metrics import Metric, Params
from covey.manifold._affinities import plus_transpose
from covey.manifold._descent import Descent, ExactDescent, TreeDescent
from covey.manifold._distances import distance_matrix
from covey.manifold._perplexity import share_out

_FIT_IN_CACHE = 3000  # places
_NEGLIGIBLE = 1e-20  # a share below it would lead to subnormal numbers, which are slow


def neighbour_shares(index: NeighbourIndex, rows: Rows | None, perplexity: float) -> tuple[Data, Indices, Floats]:
    """Return the rows' shares in their neighbours, each row's nearest, and its distance. None is the index's rows."""
    k = min(index.n - 1, int(3 * perplexity + 1))
    distances, neighbours = index.nearest(rows, k, skip_own=rows is None)
    if (short := np.flatnonzero(neighbours[:, -1] < 0)).size:
        raise ValueError(f"Row {short[0]} of the precomputed graph X stores fewer than the {k} neighbours needed.")
    gaps = _checked(distances[:, 0].copy())
    share_out(distances, perplexity)
    distances[distances < _NEGLIGIBLE] = 0
    return rows_at(distances.astype(np.float32), neighbours, index.n), neighbours[:, 0], gaps


def _checked(distances: Floats) -> Floats:
    if not 0 <= distances.min() <= distances.max() < np.inf:
        raise ValueError("The metric gives a distance that is negative, infinite or NaN.")
    return distances


def tree_descent(index: NeighbourIndex, perplexity: float, start: Floats, angle: float) -> tuple[Descent, Indices]:
    """Return the descent, and where it holds each row: in a large one, near its neighbours."""
    require_memory(150 * index.n * min(index.n, int(perplexity)), "The neighbours' shares", "Use a lower perplexity.")
    graph, places = plus_transpose(neighbour_shares(index, None, perplexity)[0]), np.arange(index.n)
    graph.data *= 0.5 / index.n
    if index.n > _FIT_IN_CACHE:
        order = reverse_cuthill_mckee(graph, symmetric_mode=True)
        places[order] = np.arange(index.n)
        graph, start = detached(lambda: graph[order], graph.nnz), start[order]
        graph.indices = places.astype(np.int32)[graph.indices]
    entropy = detached(lambda: entr(graph.data).sum(dtype=np.float64), graph.nnz)
    return TreeDescent(start, entropy, graph, angle), places


def exact_descent(
    rows: Rows, metric: Metric, params: Params | None, perplexity: float, start: Floats
) -> tuple[Descent, Indices]:
    n = rows.n
    require_memory(12 * n * n, f"The exact method's shares for {n:,} rows", "method='barnes_hut' needs no such matrix.")
    one_way = _checked(distance_matrix(rows, metric, params))
    share_out(one_way, perplexity, square=True)
    shares, entropy = np.zeros((n, n + -n % 16), np.float32), 0.0
    for first in range(0, n, 64):
        part = (one_way[first : first + 64] + one_way[:, first : first + 64].T) * (0.5 / n)
        shares[first : first + 64, :n] = part = np.where(part < _NEGLIGIBLE, 0, part)
        entropy += entr(part).sum()
    return ExactDescent(start, entropy, shares), np.arange(n)
