"""Locally linear embedding and its variants."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from covey._core._pool import JobLimit
from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices
from covey._core.base import Estimator, fit_method, public, warn
from covey._core.memory import require_memory
from covey._core.params import N_JOBS, RANDOM_STATE, Constraint, integer, one_of, real
from covey._core.progress import begin_fit
from covey._core.random import Seed
from covey._core.validation import check_rows
from covey._linalg.eigen import dense_eigenpairs, is_small, with_largest_positive
from covey._linalg.inverse import eigenpairs_near_zero
from covey.manifold._alignment import modified_form, standard_form, tangent_form
from covey.manifold._patches import Patches
from covey.neighbors import NearestNeighbors

_SHIFT = 1e-14  # as a share of the diagonal: just enough to make the form definite


@public
class LocallyLinearEmbedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Place the rows in a few dimensions so that each keeps its linear relation to its neighbours.

    Parameters
    ----------
    n_neighbors : int, default=5
        The neighbours of a row. They may include its copies, but never the row itself.
    n_components : int, default=2
        The dimensions.
    reg : float, default=1e-3
        The ridge on the weights of "standard" and of `transform`, as a share of the squared distances.
    eigen_solver : {"auto", "arpack", "dense"}, default="auto"
        Has no effect: covey picks its method by the size.
    tol, max_iter : float, int, default=1e-6, 100
        Have no effect: the eigenvectors are found as exactly as rounding allows.
    method : {"standard", "hessian", "modified", "ltsa"}, default="standard"
        The variant. "modified" uses several sets of weights for each row, and "ltsa" aligns tangent spaces.
        As in scikit-learn, "hessian" gives the embedding of "ltsa", and needs more than
        `n_components * (n_components + 3) / 2` neighbours.
    hessian_tol, modified_tol : float, default=1e-4, 1e-12
        Have no effect: the steps that they guard are not needed.
    neighbors_algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        Has no effect.
    random_state : int, RandomState or None, default=None
        Has no effect.
    n_jobs : int or None, default=None
        The most threads to use. None is all cores.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The rows' places. Each column has unit length, and its largest entry is positive.
    reconstruction_error_ : float
        How far the embedding is from keeping those relations.
    nbrs_ : NearestNeighbors
        The search over the fitted rows.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> import numpy as np
    >>> from covey.manifold import LocallyLinearEmbedding
    >>> turns = np.linspace(1, 9, 80)
    >>> spiral = np.column_stack([turns * np.cos(turns), turns * np.sin(turns)])
    >>> places = LocallyLinearEmbedding(n_components=1).fit_transform(spiral)
    >>> bool((np.diff(places[:, 0]) > 0).all())  # the spiral is unrolled, in order
    True
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "n_neighbors": integer(1),
        "n_components": integer(1),
        "reg": real(0),
        "eigen_solver": one_of("auto", "arpack", "dense"),
        "tol": real(0),
        "max_iter": integer(1),
        "method": one_of("standard", "hessian", "modified", "ltsa"),
        "hessian_tol": real(0),
        "modified_tol": real(0),
        "neighbors_algorithm": one_of("auto", "brute", "kd_tree", "ball_tree"),
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        n_components: int = 2,
        reg: float = 1e-3,
        eigen_solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 100,
        method: str = "standard",
        hessian_tol: float = 1e-4,
        modified_tol: float = 1e-12,
        neighbors_algorithm: str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.reg = reg
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.method = method
        self.hessian_tol = hessian_tol
        self.modified_tol = modified_tol
        self.neighbors_algorithm = neighbors_algorithm
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Embed the rows. `y` is not used."""
        with JobLimit(self.n_jobs):
            rows = check_rows(X, self, reset=True, sparse=None).in_row_order()
            self._check_sizes(rows)
            task = begin_fit(self, X, y, None)
            self.nbrs_ = NearestNeighbors(
                n_neighbors=self.n_neighbors, algorithm=self.neighbors_algorithm, n_jobs=self.n_jobs
            ).fit(rows)
            self.embedding_, self.reconstruction_error_ = self._embed(rows, self.nbrs_.kneighbors()[1])
        task.end(dict)
        return self

    def fit_transform(self, X: Data, y: Data = None) -> Floats:
        """Fit to X and return `embedding_`."""
        return self.fit(X).embedding_

    def _check_sizes(self, rows: Rows) -> None:
        k, dimensions = self.n_neighbors, self.n_components
        if dimensions > rows.d:
            raise ValueError(f"n_components={dimensions} is more than the columns of X, n_features={rows.d}.")
        if max(k, dimensions) >= rows.n:
            raise ValueError(f"n_neighbors={k} and n_components={dimensions} must be below n_samples={rows.n}.")
        least = {"hessian": 1 + dimensions * (dimensions + 3) // 2, "modified": dimensions, "ltsa": dimensions + 2}
        if k < least.get(self.method, 1):
            raise ValueError(
                f"With method={self.method!r} and n_components={dimensions}, n_neighbors must be at least "
                f"{least[self.method]}; it is {k}."
            )
        if self.method != "standard":
            require_memory(48 * rows.n * k * k, f"{rows.n:,} patches of {k} rows", "Use a smaller n_neighbors.")

    def _embed(self, rows: Rows, neighbours: Indices) -> tuple[Floats, float]:
        patches, dimensions = Patches(rows, rows, neighbours), self.n_components
        if self.method == "standard":
            return _least_vectors(standard_form(patches.weights(self.reg), neighbours), dimensions)
        if self.method == "modified":
            rank = min(rows.d, self.n_neighbors)
            return _least_vectors(modified_form(patches.grams(), neighbours, dimensions, rank), dimensions)
        # The form says nothing of a row that is nobody's neighbour, so that is placed as a new row would be.
        form, held = tangent_form(patches.grams(), neighbours, dimensions), np.unique(neighbours)
        places, loose = np.zeros((rows.n, dimensions)), np.setdiff1d(np.arange(rows.n), held)
        places[held], error = _least_vectors(form[held][:, held] if len(loose) else form, dimensions)
        if len(loose):
            places[loose] = self._place(rows.subset(loose), rows, neighbours[loose], places)
        return places / np.linalg.norm(places, axis=0), error

    def _place(self, rows: Rows, points: Rows, neighbours: Indices, places: Floats) -> Floats:
        return np.einsum("ij,ijk->ik", Patches(rows, points, neighbours).weights(self.reg), places[neighbours])

    def transform(self, X: Data) -> Floats:
        """Return each row's place: its neighbours' places, under the weights that give the row from them."""
        self._require_fitted("embedding_")
        self._require_shapes(embedding_=(self.nbrs_.n_samples_fit_, "m"))
        with JobLimit(self.n_jobs):
            rows = check_rows(X, self, sparse=None)
            neighbours = self.nbrs_.kneighbors(rows, self.n_neighbors, return_distance=False)
            return self._place(rows, self.nbrs_._index.rows, neighbours, self.embedding_)

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]


def _least_vectors(form: Data, k: int) -> tuple[Floats, float]:
    """Return the `k` least eigenvectors other than the constant one, as columns, and their eigenvalues' sum."""
    n, size = form.shape[0], float(form.diagonal().mean()) or 1.0
    if is_small(n, k + 1):
        found = dense_eigenpairs(-form.toarray() - 2 * size, k)  # which sends the constant to the far end
    else:
        constant = np.full((1, n), n**-0.5)
        found = eigenpairs_near_zero(form, k, shift=_SHIFT * size, tol=1e-10, known=constant)
    if not found.converged:
        warn("The embedding is not unique: its eigenvalues can hardly be told from the next.", ConvergenceWarning)
    vectors = np.ascontiguousarray(with_largest_positive(found.vectors).T)
    return vectors, max(float(np.einsum("ij,ij", vectors, form @ vectors)), 0.0)


@public
def locally_linear_embedding(
    X: Data,
    *,
    n_neighbors: int,
    n_components: int,
    reg: float = 1e-3,
    eigen_solver: str = "auto",
    tol: float = 1e-6,
    max_iter: int = 100,
    method: str = "standard",
    hessian_tol: float = 1e-4,
    modified_tol: float = 1e-12,
    random_state: Seed = None,
    n_jobs: int | None = None,
) -> tuple[Floats, float]:
    """Return the `embedding_` and `reconstruction_error_` of `LocallyLinearEmbedding`.

    X may also be a fitted `NearestNeighbors`.
    """
    options: dict[str, Any] = {name: value for name, value in locals().items() if name != "X"}
    model = LocallyLinearEmbedding(**options).fit(getattr(X, "_fit_X", X))
    return model.embedding_, model.reconstruction_error_
