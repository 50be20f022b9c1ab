"""How far an embedding's neighbours can be trusted (Venna and Kaski, 2001)."""

from covey._core.arrays import Data
from covey._core.base import public
from covey._core.params import ARRAY_LIKE, check_params, integer
from covey._spatial.metrics import Metric
from covey._spatial.tiles import computed_once
from covey.manifold._distances import METRIC, check_rows_for, distance_tiles
from covey.manifold._ranks import excess_ranks
from covey.neighbors import NearestNeighbors


@public
def trustworthiness(X: Data, X_embedded: Data, *, n_neighbors: int = 5, metric: Metric = "euclidean") -> float:
    """Return 1 if each row's nearest in the embedding are its nearest in X, and less the farther off they are there.

    The time is quadratic in the rows, and the memory linear. Rows at equal distance rank in their order.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows or, under "precomputed", their distances.
    X_embedded : array-like or sparse matrix of shape (n_samples, n_components)
        Their places.
    n_neighbors : int, default=5
        How many neighbours to judge: fewer than half the rows.
    metric : str or callable, default="euclidean"
        The metric of X. That of the embedding is Euclidean.

    Examples
    --------
    >>> from covey.manifold import trustworthiness
    >>> trustworthiness([[0], [1], [3], [7], [15]], [[0], [1], [3], [15], [7]], n_neighbors=1)
    0.7333333333333334
    """
    constraints = {"X": ARRAY_LIKE, "X_embedded": ARRAY_LIKE, "n_neighbors": integer(1), "metric": METRIC}
    check_params("trustworthiness", constraints, locals())
    rows, k = check_rows_for(metric, X), int(n_neighbors)
    if 2 * k >= rows.n:
        raise ValueError(f"n_neighbors must be below half of n_samples={rows.n}; it is {k}.")
    search = NearestNeighbors(n_neighbors=k).fit(X_embedded)
    if search.n_samples_fit_ != rows.n:
        raise ValueError(f"X has {rows.n} rows, but X_embedded has {search.n_samples_fit_}.")
    tiles = distance_tiles(rows, metric, None, rows.n)
    if isinstance(metric, str) and metric != "precomputed":
        tiles = computed_once(tiles, rows)
    excess = excess_ranks(tiles, search.kneighbors(return_distance=False))
    return 1 - 2 * int(excess.sum()) / (rows.n * k * (2 * rows.n - 3 * k - 1))
