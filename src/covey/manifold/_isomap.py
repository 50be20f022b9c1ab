"""Isomap (Tenenbaum, de Silva and Langford, 2000)."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from covey._core._pool import JobLimit
from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices
from covey._core.base import Estimator, fit_method, public, warn
from covey._core.memory import require_memory
from covey._core.params import DICT, N_JOBS, NONE, Constraint, integer, interval, one_of, real
from covey._core.progress import begin_fit
from covey._core.validation import check_enough_rows
from covey._linalg.symmetric import Stored
from covey._spatial.metrics import Metric, Params
from covey._spatial.parts import bridges
from covey.decomposition import KernelPCA
from covey.manifold._distances import METRIC
from covey.manifold._geodesics import all_path_lengths, path_kernel
from covey.neighbors import NearestNeighbors

_VALUES_AT_ONCE = 1 << 20


@public
class Isomap(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Place the rows so that the lengths of the paths between them, from neighbour to neighbour, are best kept.

    Parameters
    ----------
    n_neighbors : int or None, default=5
        The neighbours of a row. It must be None if `radius` is given.
    radius : float or None, default=None
        The distance within which rows are neighbours.
    n_components : int, default=2
        The dimensions.
    eigen_solver, tol, max_iter : default="auto", 0, None
        Have no effect: the eigenvectors are always exact.
    path_method : {"auto", "FW", "D"}, default="auto"
        Has no effect: all give the same lengths.
    neighbors_algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        The `algorithm` of `NearestNeighbors`.
    n_jobs : int or None, default=None
        The most threads to use. None is all cores.
    metric, p, metric_params : default="minkowski", 2, None
        As in `NearestNeighbors`.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The rows' places.
    dist_matrix_ : ndarray of shape (n_samples, n_samples)
        The lengths of the paths. If the graph falls into parts, each two are joined by their nearest rows.
    kernel_pca_ : KernelPCA
        What turns those into places.
    nbrs_ : NearestNeighbors
        The search over the fitted rows.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> from covey.manifold import Isomap
    >>> hook = [[0, 0], [0, 3], [0, 7], [5, 7]]
    >>> Isomap(n_neighbors=1, n_components=1).fit_transform(hook).round(6).tolist()
    [[-5.5], [-2.5], [1.5], [6.5]]
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "n_neighbors": integer(1) | NONE,
        "radius": interval(0, math.inf, "both") | NONE,
        "n_components": integer(1),
        "eigen_solver": one_of("auto", "arpack", "dense"),
        "tol": real(0),
        "max_iter": integer(1) | NONE,
        "path_method": one_of("auto", "FW", "D"),
        "neighbors_algorithm": one_of("auto", "brute", "kd_tree", "ball_tree"),
        "n_jobs": N_JOBS,
        "metric": METRIC,
        "p": real(1),
        "metric_params": DICT | NONE,
    }

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = None,
        n_components: int = 2,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        path_method: str = "auto",
        neighbors_algorithm: str = "auto",
        n_jobs: int | None = None,
        metric: Metric = "minkowski",
        p: float = 2,
        metric_params: Params | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.n_components = n_components
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.path_method = path_method
        self.neighbors_algorithm = neighbors_algorithm
        self.n_jobs = n_jobs
        self.metric = metric
        self.p = p
        self.metric_params = metric_params

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Embed the rows. `y` is not used."""
        if (self.n_neighbors is None) == (self.radius is None):
            raise ValueError("Give one of n_neighbors and radius, and set the other to None.")
        options: dict[str, Any] = {name: getattr(self, name) for name in ("n_neighbors", "radius", "metric", "p")}
        search = NearestNeighbors(
            **options, metric_params=self.metric_params, algorithm=self.neighbors_algorithm, n_jobs=self.n_jobs
        )
        with JobLimit(self.n_jobs):
            self.nbrs_, self._derived = search.fit(X), {}
            self.__dict__.pop("feature_names_in_", None)
            self.__dict__.update({name: value for name, value in vars(search).items() if name.endswith("_in_")})
            rows = search._index.rows
            check_enough_rows(rows, 2, "an embedding")
            alternative = "Fit a sample and transform the rest, or use LocallyLinearEmbedding."
            require_memory(rows.dtype.itemsize * rows.n**2, f"The paths among {rows.n:,} rows", alternative)
            task = begin_fit(self, X, y, None)
            self.dist_matrix_ = all_path_lengths(self._graph(), rows.dtype)
            options = {name: getattr(self, name) for name in ("eigen_solver", "tol", "max_iter", "n_jobs")}
            self.kernel_pca_ = KernelPCA(self.n_components, kernel="precomputed", **options)
            self.embedding_ = self.kernel_pca_._fit_distances(self.dist_matrix_)
        task.end(dict)
        return self

    def fit_transform(self, X: Data, y: Data = None) -> Floats:
        """Fit to X and return `embedding_`."""
        return self.fit(X).embedding_

    def _edges(self, X: Data) -> tuple[Indices, Indices, Floats]:
        """Where each row's neighbours start, the neighbours, and their distances."""
        if self.radius is not None:
            starts, neighbours, distances = self.nbrs_._within(X, None, True, False)
            return starts, neighbours, np.asarray(distances, np.float64)
        distances, neighbours = self.nbrs_._nearest(self.nbrs_._queries(X), self.n_neighbors)
        return np.arange(len(neighbours) + 1) * neighbours.shape[1], neighbours.ravel(), distances.ravel()

    def _graph(self) -> Data:
        (starts, targets, lengths), index = self._edges(None), self.nbrs_._index
        sources = np.arange(index.n).repeat(np.diff(starts))
        graph = _both_ways(sources, targets, lengths, index.n)
        n_parts, parts = connected_components(graph, directed=False)
        if n_parts == 1:
            return graph
        problem = f"The graph of neighbours falls into {n_parts} parts"
        if index.metric == "precomputed" and index.rows.sparse:
            raise RuntimeError(f"{problem}, and sparse distances cannot join them. Use more neighbours.")
        warn(f"{problem}. Each two are joined by their nearest rows; more neighbours would avoid that.", UserWarning)
        edges = zip((sources, targets, lengths), bridges(index, parts), strict=True)
        joined: list[Any] = [np.concatenate(both) for both in edges]
        return _both_ways(joined[0], joined[1], joined[2], index.n)

    def transform(self, X: Data) -> Floats:
        """Return the places of new rows, whose paths go through their neighbours among the fitted rows."""
        self._require_fitted("embedding_")
        n = self.nbrs_.n_samples_fit_
        self._require_shapes(dist_matrix_=(n, n))
        paths = Rows(np.ascontiguousarray(self.dist_matrix_), False)
        if paths.dtype.kind != "f" or paths.dtype.itemsize not in (4, 8):
            raise ValueError("dist_matrix_ must be in float32 or float64.")
        with JobLimit(self.n_jobs):
            queries = self.nbrs_._queries(X)
            starts, neighbours, distances = self._edges(queries)
            if (lonely := np.flatnonzero(np.diff(starts) == 0)).size:
                raise ValueError(f"Row {lonely[0]} of X has no fitted row within radius={self.radius}.")
            count, parts = len(starts) - 1, []
            room = np.empty((min(count, max(96, _VALUES_AT_ONCE // n)), n))
            for first in range(0, count, len(room)):
                path_kernel(paths, starts[first : first + len(room) + 1], neighbours, distances, room)
                parts.append(self.kernel_pca_._project(Rows(room[: count - first], False)))
        return np.concatenate(parts, dtype=np.promote_types(paths.dtype, (queries or paths).dtype))

    def reconstruction_error(self) -> float:
        """Return the root mean square of what the embedding leaves of the paths' centred kernel."""
        self._require_fitted("embedding_")
        with JobLimit(self.n_jobs):
            total = Stored(self.dist_matrix_, distances=True).centred_squares()
        values = self.kernel_pca_._precise("eigenvalues_")
        return math.sqrt(max(total - float(values @ values), 0)) / len(self.dist_matrix_)

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _both_ways(sources: Indices, targets: Indices, lengths: Floats, n: int) -> Data:
    """Return the graph with the shorter of each edge and its mirror image, keeping edges of no length."""
    if not np.isfinite(lengths).all():
        raise ValueError("The distances between neighbours include NaN or infinity.")
    order = np.argsort(-lengths)  # SciPy drops zeros, so it gets each edge's rank from the longest
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(1, len(order) + 1)
    graph = csr_array((ranks, (sources, targets)), (n, n))
    graph = graph.maximum(graph.T).tocsr()
    graph.data = lengths[order][graph.data - 1]
    return graph
