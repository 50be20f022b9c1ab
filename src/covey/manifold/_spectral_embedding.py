"""Spectral embedding, or Laplacian eigenmaps (Belkin and Niyogi, 2003)."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from covey._core._pool import JobLimit
from covey._core._rows import Rows
from covey._core.arrays import Data, Floats
from covey._core.base import Estimator, fit_method, public, warn
from covey._core.params import (
    ARRAY_LIKE,
    BOOLEAN,
    CALLABLE,
    N_JOBS,
    NONE,
    RANDOM_STATE,
    Constraint,
    check_params,
    integer,
    one_of,
    real,
)
from covey._core.progress import begin_fit
from covey._core.random import Seed, random_stream
from covey._core.validation import check_enough_rows, check_rows
from covey._spatial.kernels import NamedKernel
from covey.manifold._affinities import kernel_affinities, neighbour_affinities
from covey.manifold._laplacian import embed_graph

SOLVER_CONSTRAINTS = {
    "eigen_solver": one_of("arpack", "lobpcg", "amg") | NONE,
    "eigen_tol": one_of("auto") | real(0),
    "random_state": RANDOM_STATE,
}


def residual_for(eigen_tol: str | float, least: float = 1e-12) -> float:
    return least if isinstance(eigen_tol, str) else min(max(eigen_tol, least), 1e-6)


@public
class SpectralEmbedding(Estimator):
    """Place the rows in a few dimensions so that those with a high affinity lie close together.

    Parameters
    ----------
    n_components : int, default=2
        The dimensions.
    affinity : {"nearest_neighbors", "rbf", "precomputed", "precomputed_nearest_neighbors"} or callable
        The graph: by default that of the nearest neighbours. The last name takes them from distances
        in X. A callable takes X and returns the matrix.
    gamma : float or None, default=None
        The factor on the squared distance in "rbf". None is `1 / n_features`.
    random_state : int, RandomState or None, default=None
        Has no effect on the result.
    eigen_solver : {"arpack", "lobpcg", "amg"} or None, default=None
        Has no effect on the result: covey picks its method by the graph.
    eigen_tol : float or "auto", default="auto"
        The residual at which an eigenvector is accepted, from 1e-12, which is "auto", to 1e-6.
    n_neighbors : int or None, default=None
        The neighbours of a row, itself among them. None is a tenth of the rows.
    n_jobs : int or None, default=None
        The most threads for building the graph. None is all cores.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The rows' places.
    affinity_matrix_ : ndarray or sparse matrix of shape (n_samples, n_samples)
        The graph.
    n_neighbors_, gamma_ : int, float
        The value that was used, where the affinity has one.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> import numpy as np
    >>> from covey.manifold import SpectralEmbedding
    >>> turns = np.linspace(0, 9, 60)
    >>> helix = np.column_stack([np.cos(turns), np.sin(turns), turns / 5])
    >>> places = SpectralEmbedding(1, n_neighbors=3).fit_transform(helix)
    >>> bool(abs(np.corrcoef(places[:, 0], turns)[0, 1]) > 0.98)
    True
    """

    _constraints: ClassVar[dict[str, Constraint]] = SOLVER_CONSTRAINTS | {
        "n_components": integer(1),
        "affinity": one_of("nearest_neighbors", "rbf", "precomputed", "precomputed_nearest_neighbors") | CALLABLE,
        "gamma": real(0) | NONE,
        "n_neighbors": integer(1) | NONE,
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        affinity: str | Callable[[Data], Data] = "nearest_neighbors",
        gamma: float | None = None,
        random_state: Seed = None,
        eigen_solver: str | None = None,
        eigen_tol: str | float = "auto",
        n_neighbors: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.affinity = affinity
        self.gamma = gamma
        self.random_state = random_state
        self.eigen_solver = eigen_solver
        self.eigen_tol = eigen_tol
        self.n_neighbors = n_neighbors
        self.n_jobs = n_jobs

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Embed X, which holds rows or what `affinity` says. `y` is not used."""
        with JobLimit(self.n_jobs), random_stream(self.random_state) as stream:
            rows = check_rows(X, self, reset=True)
            check_enough_rows(rows, 2, "an embedding")
            task = begin_fit(self, X, y, None)
            graph, own = self._graph(rows)
            k, tol = self.n_components + 1, residual_for(self.eigen_tol)
            vectors = embed_graph(graph, k, normed=True, tol=tol, solver=self.eigen_solver, stream=stream, own=own)
        self.affinity_matrix_ = graph.astype(rows.dtype, copy=False) if isinstance(graph, np.ndarray) and own else graph
        self.embedding_ = vectors[:, 1:].astype(self.affinity_matrix_.dtype)
        task.end(dict)
        return self

    def fit_transform(self, X: Data, y: Data = None) -> Floats:
        """Fit to X and return `embedding_`."""
        return self.fit(X).embedding_

    def _graph(self, rows: Rows) -> tuple[Data, bool]:
        """Return the affinities, and whether covey made them."""
        if callable(self.affinity):
            return check_rows(self.affinity(rows.matrix), name="affinity").matrix, False
        if self.affinity == "precomputed":
            return rows.matrix, False
        if self.affinity == "nearest_neighbors" and rows.sparse:
            warn("As in scikit-learn, sparse X gets the affinity 'rbf' in place of its neighbours.", UserWarning)
        elif self.affinity != "rbf":
            self.n_neighbors_ = self.n_neighbors or max(rows.n // 10, 1)
            return neighbour_affinities(rows, self.n_neighbors_, self.affinity != "nearest_neighbors"), True
        self.gamma_ = 1 / rows.d if self.gamma is None else self.gamma
        return kernel_affinities(rows, NamedKernel("rbf", self.gamma_)), True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = str(self.affinity).startswith("precomputed")
        return tags


@public
def spectral_embedding(
    adjacency: Data,
    *,
    n_components: int = 8,
    eigen_solver: str | None = None,
    random_state: Seed = None,
    eigen_tol: str | float = "auto",
    norm_laplacian: bool = True,
    drop_first: bool = True,
) -> Floats:
    """Return the places of a graph's nodes, as `SpectralEmbedding` finds them from precomputed affinities.

    `norm_laplacian` scales the Laplacian by the degrees. `drop_first` leaves out the constant eigenvector.
    """
    own = {"adjacency": ARRAY_LIKE, "n_components": integer(1), "norm_laplacian": BOOLEAN, "drop_first": BOOLEAN}
    check_params("spectral_embedding", SOLVER_CONSTRAINTS | own, locals())
    graph, first = check_rows(adjacency, name="adjacency").matrix, int(drop_first)
    with random_stream(random_state) as stream:
        k, tol = n_components + first, residual_for(eigen_tol)
        vectors = embed_graph(graph, k, normed=norm_laplacian, tol=tol, solver=eigen_solver, stream=stream, own=False)
    return vectors[:, first:].astype(graph.dtype)
