"""Kernel PCA (Schölkopf, Smola and Müller, 1998), with a learned way back (Bakir, Weston and Schölkopf, 2004)."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import diags
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from covey._core._pool import JobLimit
from covey._core._rows import Rows
from covey._core.arrays import Data, Floats
from covey._core.base import Estimator, fit_method, public
from covey._core.memory import require_memory
from covey._core.params import (
    BOOLEAN,
    CALLABLE,
    DICT,
    N_JOBS,
    NONE,
    RANDOM_STATE,
    Constraint,
    integer,
    interval,
    one_of,
    real,
)
from covey._core.progress import begin_fit
from covey._core.random import Seed, random_stream
from covey._core.validation import check_pairwise, check_rows
from covey._linalg._lapack import factorise_in_place, solve_with_factor
from covey._linalg._products import multiply
from covey._linalg.centred import Centred, centred_product, double_centred
from covey._linalg.eigen import (
    Eigenpairs,
    dense_eigenpairs,
    factorising,
    is_small,
    low_rank_eigenpairs,
    with_largest_positive,
)
from covey._linalg.sketch import power_steps, random_start, sketched_svd
from covey._linalg.symmetric import Computed, Stored, Symmetric
from covey._spatial.kernels import NamedKernel
from covey.decomposition._axes import completed, exact_axes

_MOST_FOR_LOW_RANK = 5  # columns
_FEWEST_FOR_SINGLE = 100  # columns


@public
class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Principal components in the space where a kernel is the dot product.

    Parameters
    ----------
    n_components : int or None, default=None
        How many to find. None is all whose eigenvalue is not zero, which takes cubic time unless the kernel
        is "linear" or "cosine".
    kernel : {"linear", "poly", "rbf", "sigmoid", "cosine", "precomputed"} or callable, default="linear"
        A callable takes two rows, and must be symmetric. With "precomputed", X holds the kernel's values
        with the fitted rows.
    gamma : float or None, default=None
        The scale of "rbf", "poly" and "sigmoid". None is `1 / n_features`.
    degree : float, default=3
        The power of "poly".
    coef0 : float, default=1
        The constant in "poly" and "sigmoid".
    kernel_params : dict or None, default=None
        Keywords for a callable kernel.
    alpha : float, default=1.0
        The ridge of the regression that `inverse_transform` uses.
    fit_inverse_transform : bool, default=False
        Learn that regression, which needs dense X and a kernel that is not precomputed.
    eigen_solver : {"auto", "dense", "arpack", "randomized"}, default="auto"
        "randomized" is approximate. The others give the exact answer, by whichever method is quicker.
    tol, max_iter : float, int or None, default=0, None
        Have no effect.
    iterated_power : int or "auto", default="auto"
        The power steps of "randomized".
    remove_zero_eig : bool, default=False
        Drop components whose eigenvalue is zero, even if that leaves fewer than `n_components`.
    random_state : int, RandomState or None, default=None
        Seeds "randomized".
    copy_X : bool, default=True
        Keep a copy of X. Otherwise X must not change while the model is in use.
    n_jobs : int or None, default=None
        The most threads to use. None is all cores.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        Those of the centred kernel matrix, greatest first.
    eigenvectors_ : ndarray of shape (n_samples, n_components)
        Its eigenvectors. The largest entry of each is positive.
    X_fit_ : ndarray or sparse matrix of shape (n_samples, n_features)
        The fitted rows.
    X_transformed_fit_, dual_coef_ : ndarray
        With `fit_inverse_transform`, their coordinates and the regression's coefficients.
    gamma_ : float
        The scale that was used.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> import numpy as np
    >>> from covey.decomposition import KernelPCA
    >>> turns = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    >>> ring = np.column_stack([np.cos(turns), np.sin(turns)])
    >>> first = KernelPCA(1, kernel="rbf", gamma=4).fit_transform(np.vstack([ring, ring / 8]))[:, 0]
    >>> bool(first[:40].max() * first[40:].min() < 0)  # it parts the two rings
    True
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "n_components": integer(1) | NONE,
        "kernel": one_of("linear", "poly", "rbf", "sigmoid", "cosine", "precomputed") | CALLABLE,
        "gamma": real(0) | NONE,
        "degree": real(0),
        "coef0": interval(-math.inf, math.inf, "neither"),
        "kernel_params": DICT | NONE,
        "alpha": real(0),
        "fit_inverse_transform": BOOLEAN,
        "eigen_solver": one_of("auto", "dense", "arpack", "randomized"),
        "tol": real(0),
        "max_iter": integer(1) | NONE,
        "iterated_power": one_of("auto") | integer(0),
        "remove_zero_eig": BOOLEAN,
        "random_state": RANDOM_STATE,
        "copy_X": BOOLEAN,
        "n_jobs": N_JOBS,
    }

    # `transform` gives (rows - _origin) @ _weights or, with no origin, their kernel with X_fit_ @ _weights + _offset.
    _origin: Floats | None
    _weights: Floats
    _offset: Floats

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: str | Callable[..., float] = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        iterated_power: int | str = "auto",
        remove_zero_eig: bool = False,
        random_state: Seed = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.alpha = alpha
        self.fit_inverse_transform = fit_inverse_transform
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.iterated_power = iterated_power
        self.remove_zero_eig = remove_zero_eig
        self.random_state = random_state
        self.copy_X = copy_X
        self.n_jobs = n_jobs

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the components. `y` is not used."""
        if self.fit_inverse_transform and self.kernel == "precomputed":
            raise ValueError("fit_inverse_transform needs the rows themselves, not a precomputed kernel.")
        with JobLimit(self.n_jobs):
            rows = check_rows(X, self, reset=True, keep_numbers=callable(self.kernel))
            if self.fit_inverse_transform and rows.sparse:
                raise NotImplementedError("fit_inverse_transform needs dense X.")
            task = begin_fit(self, X, y, None)
            self.gamma_, self._derived = 1 / rows.d if self.gamma is None else self.gamma, {}
            if self._suits_columns(rows):
                self._fit_columns(rows)
            else:
                self._fit_kernel(rows)
            self._fit_inverse(rows)
        self.X_fit_ = rows.numbers.copy() if self.copy_X or rows.sparse else rows.numbers
        task.end(dict)
        return self

    def fit_transform(self, X: Data, y: Data = None, **params: Any) -> Floats:
        """Find the components, and return the rows' coordinates along them."""
        return self.fit(X, **params)._places().astype(self.eigenvalues_.dtype, copy=False)

    def _fit_distances(self, distances: Floats) -> Floats:
        """Like `fit_transform` of minus half their squares, without forming those."""
        self.n_features_in_, self.gamma_, self._distances = len(distances), 1 / len(distances), distances
        self._fit_matrix(Stored(distances, distances=True), distances.dtype)
        return self._places().astype(distances.dtype, copy=False)

    @cached_property
    def X_fit_(self) -> Data:
        """Only `_fit_distances` leaves this to be worked out."""
        return -0.5 * self._distances**2

    @property
    def _kernel(self) -> NamedKernel:
        return NamedKernel(self.kernel, self.gamma_, self.degree, self.coef0, self.kernel_params)

    def _fit_kernel(self, rows: Rows) -> None:
        """Try float32 products where they may do, and keep the result if no component is faint enough to suffer."""
        few = self.n_components is not None and not is_small(rows.n, self.n_components)
        single = few and self.eigen_solver != "randomized" and self._may_be_single(rows)
        self._fit_matrix(self._matrix_of(rows, single), rows.dtype)
        if single and self._has_faint_components():
            self._fit_matrix(self._matrix_of(rows, False), rows.dtype)

    def _may_be_single(self, rows: Rows) -> bool:
        """Distances are taken about a point amid the rows, but plain products need the rows to lie about zero."""
        if rows.dtype != np.float32 or rows.sparse or rows.d < _FEWEST_FOR_SINGLE:
            return False
        if self.kernel != "poly" or not 1e-9 < rows.largest < 1e12:
            return self.kernel == "rbf"
        data = Centred(rows)
        return self.degree in (1, 2, 3, 4) and rows.n * (data.mean**2).sum() <= 4 * data.total

    def _has_faint_components(self) -> bool:
        return not len(self.eigenvalues_) or self.eigenvalues_[-1] <= 1e-3 * self.eigenvalues_[0]

    def _matrix_of(self, rows: Rows, single: bool) -> Symmetric:
        if self.kernel == "precomputed":
            check_pairwise(rows, "kernel values")
            return Stored(rows.matrix.toarray() if rows.sparse else rows.matrix)
        kernel = self._kernel._replace(single=single)
        if callable(self.kernel):
            require_memory(32 * rows.n**2, f"A callable kernel on {rows.n:,} rows", "A named one needs no matrix.")
            return Stored(kernel.among(rows))
        if self.eigen_solver != "randomized":
            Symmetric.require_room(rows.n, self.n_components or rows.n)
        return Computed(rows.n, partial(kernel.fill_strip, kernel.prepared(rows.in_row_order())))

    def _fit_matrix(self, matrix: Symmetric, dtype: np.dtype[Any]) -> None:
        k = min(self.n_components or matrix.n, matrix.n)
        found = self._sketch(matrix, k) if self.eigen_solver == "randomized" else self._solve(matrix, k)
        given_roughly = self.kernel == "precomputed" and dtype == np.float32
        values, vectors = self._keep(_tidied(found, matrix.noise, given_roughly), dtype)
        self._origin, self._weights = None, vectors * _inverse_roots(values)
        self._weights -= self._weights.mean(axis=0)
        self._offset = -np.einsum("i,ij->j", matrix.means, self._weights)

    def _solve(self, matrix: Symmetric, k: int) -> Eigenpairs:
        """In few columns, most eigenvalues of a smooth kernel are zero, and by default those are dropped."""
        definite = self.kernel == "rbf" or (self.kernel == "poly" and self.coef0 >= 0 and self.degree % 1 == 0)
        if self.n_components is not None or not definite or self.n_features_in_ > _MOST_FOR_LOW_RANK:
            return matrix.centred_eigenpairs(k)
        size = (whole := matrix.whole()).diagonal().max()
        centred = double_centred(whole)
        return low_rank_eigenpairs(centred, size) or dense_eigenpairs(centred, k)

    def _sketch(self, matrix: Symmetric, k: int) -> Eigenpairs:
        with random_stream(self.random_state) as stream:
            start, times = random_start(stream, matrix.n, k + 10), matrix.centred_times
        steps = power_steps(self.iterated_power, k, matrix.n)
        left, values, right = sketched_svd(times, times, lambda block: times(times(block)), start, k, steps)
        values = values * np.sign(np.einsum("ij,ij->j", left, right))
        order = np.argsort(-values, kind="stable")
        return Eigenpairs(values[order], left.T[order])

    def _suits_columns(self, rows: Rows) -> bool:
        """Two kernels are plain dot products, so PCA gives the answer, if its dense components are not too large."""
        small = not rows.sparse or min(self.n_components or rows.n, rows.d) * rows.d <= rows.n**2
        return self.kernel in ("linear", "cosine") and self.eigen_solver != "randomized" and small

    def _fit_columns(self, rows: Rows) -> None:
        data, k = Centred(self._columns(rows)), min(self.n_components or min(rows.n, rows.d), rows.n)
        axes = exact_axes(data, min(k, rows.d), by_squares=False)
        rank = int((axes.squares > 1e-12 * axes.squares[0]).sum())
        roots, values, vectors = np.sqrt(axes.squares[:rank]), np.zeros(k), np.empty((k, rows.n))
        values[:rank], vectors[:rank] = axes.squares[:rank], data.times(axes.vectors[:rank].T / roots).T
        kept = self._keep(Eigenpairs(values, completed(vectors, rank)), rows.dtype)[1]
        self._origin, self._weights, self._variance = data.mean, np.zeros((rows.d, kept.shape[1])), data.total / rows.n
        self._weights[:, :rank] = axes.vectors[:rank].T * np.sign(np.einsum("ij,ji->i", vectors[:rank], kept[:, :rank]))

    def _columns(self, rows: Rows) -> Rows:
        if self.kernel == "linear":
            return rows
        factors: Any = rows.unit().factors
        return check_rows(diags(factors) @ rows.matrix if rows.sparse else factors[:, None] * rows.matrix)

    def _keep(self, found: Eigenpairs, dtype: np.dtype[Any]) -> tuple[Floats, Floats]:
        kept = found.values > 0 if self.remove_zero_eig or self.n_components is None else slice(None)
        values, vectors = found.values[kept], with_largest_positive(found.vectors[kept]).T
        self.eigenvalues_, self.eigenvectors_ = values, vectors
        self._round(dtype, "eigenvalues_", "eigenvectors_")
        return values, vectors

    def _places(self) -> Floats:
        return self._precise("eigenvectors_") * np.sqrt(self._precise("eigenvalues_"))

    def _fit_inverse(self, rows: Rows) -> None:
        for name in "X_transformed_fit_", "dual_coef_":
            self.__dict__.pop(name, None)
        if not self.fit_inverse_transform:
            return
        require_memory(8 * rows.n**2, f"The regression on {rows.n:,} rows", "Leave fit_inverse_transform off.")
        places = check_rows(self._places(), name="The embedding")
        matrix = self._kernel.among(self._kernel.prepared(places))
        matrix[np.diag_indices(rows.n)] += self.alpha
        check_rows(matrix, name="The kernel of the embedding")
        if not factorising(rows.n, lambda: factorise_in_place(matrix.T)):
            raise np.linalg.LinAlgError("The kernel of the embedding is not positive definite. Raise alpha.")
        self.dual_coef_ = factorising(rows.n, lambda: solve_with_factor(matrix.T, rows.matrix))
        self.X_transformed_fit_, unrounded = places.matrix, self._unrounded
        self._round(rows.dtype, "dual_coef_", "X_transformed_fit_")
        self._unrounded |= unrounded

    def transform(self, X: Data) -> Floats:
        """Return the rows' coordinates along the components."""
        self._require_fitted("eigenvalues_")
        with JobLimit(self.n_jobs):
            rows = check_rows(X, self, keep_numbers=callable(self.kernel))
            dtype = np.promote_types(rows.dtype, self.eigenvalues_.dtype)
            if self._origin is not None:
                return centred_product(self._columns(rows), self._origin, self._variance, self._weights, dtype)
            if self.kernel == "precomputed":
                return self._project(rows).astype(dtype, copy=False)
            return (self._times(rows, "X_fit_", self._weights) + self._offset).astype(dtype, copy=False)

    def _project(self, values: Rows) -> Floats:
        return multiply(values, self._weights, offset=self._offset)

    def inverse_transform(self, X: Data) -> Floats:
        """Return the rows that the learned regression gives for these coordinates."""
        if not hasattr(self, "dual_coef_"):
            raise NotFittedError("inverse_transform needs a fit with fit_inverse_transform=True.")
        with JobLimit(self.n_jobs):
            rows = check_rows(X)
            restored = self._times(rows, "X_transformed_fit_", self._precise("dual_coef_"))
        return restored.astype(np.promote_types(rows.dtype, self.dual_coef_.dtype), copy=False)

    def _times(self, rows: Rows, fitted: str, right: Floats) -> Floats:
        """The kernel between `rows` and those of a fitted attribute, times `right`."""
        kernel = self._kernel
        self._require_shapes(**{fitted: (len(right), rows.d)})
        if fitted not in self._derived:
            given = self.X_fit_ if fitted == "X_fit_" else self._precise(fitted)
            self._derived[fitted] = kernel.prepared(check_rows(given, keep_numbers=True).in_row_order())
        points = self._derived[fitted]
        if rows.d != points.d:
            raise ValueError(f"X has {rows.d} columns, but the fit gave {fitted} {points.d}.")
        if fitted == "X_fit_" and rows.dtype == np.float32 and rows.n >= 64 and not self._has_faint_components():
            kernel = kernel._replace(single=self._may_be_single(points))
        return kernel.times(kernel.prepared(rows, like=points), points, right)

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _tidied(found: Eigenpairs, noise: float, single: bool) -> Eigenpairs:
    """Set eigenvalues that are only rounding to zero, and refuse negative ones beyond that."""
    values, greatest = found.values, max(found.values[0], 0)
    tolerated, negligible = (5e-3, 2e-7) if single else (1e-5, 1e-12)
    if values[-1] < -max(tolerated * greatest, noise * (2**29 if single else 16)):
        raise ValueError(
            f"The kernel is not positive semi-definite: among its {len(values)} leading eigenvalues are "
            f"{values[0]:.3g} and {values[-1]:.3g}. Ask for fewer components, or use another kernel."
        )
    return found._replace(values=np.where(values < max(negligible * greatest, noise), 0, values))


def _inverse_roots(values: Floats) -> Floats:
    return np.divide(1, np.sqrt(values), out=np.zeros(len(values)), where=values > 0)
