"""The one-class support vector machine (Schölkopf and others, 2001)."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices, csr_type
from covey._core.base import fit_method, public, warn
from covey._core.memory import require_memory
from covey._core.outliers import Detector
from covey._core.params import BOOLEAN, CALLABLE, POSITIVE, VERBOSE, Constraint, integer, interval, one_of, real
from covey._core.progress import begin_fit
from covey._core.validation import check_pairwise, check_rows, check_squares, check_weights
from covey._linalg._moments import column_moments
from covey._spatial.kernels import Kernel, KernelSum
from covey.svm._solver import Solver


@public
class OneClassSVM(Detector):
    """Draw a boundary around most of the rows, so that new rows outside it can be told apart.

    Parameters
    ----------
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        With "precomputed", X holds the kernel between its rows and the training rows. A callable
        takes two sets of samples, of any kind, and returns that matrix.
    degree : int, default=3
        The power in "poly".
    gamma : {"scale", "auto"} or float, default="scale"
        The factor on the squared distance or dot product. "auto" is `1 / n_features`, and "scale"
        divides that by the variance of all the values of X.
    coef0 : float, default=0.0
        What "poly" and "sigmoid" add to the scaled dot product.
    tol : float, default=1e-3
        How far a row's score may lie on the wrong side of the boundary when the solver stops.
        Where the scores span less than 0.1, it is a share of that span.
    nu : float, default=0.5
        At most this share of the training rows lies outside, and at least this share are support
        vectors.
    shrinking : bool, default=True
        Whether the solver sets settled rows aside, which is usually quicker.
    cache_size : float, default=200
        The megabytes in which it keeps rows of the kernel matrix.
    verbose : bool, default=False
        Whether to print a line every 1,000 steps, and at the end.
    max_iter : int, default=-1
        The most steps. -1 allows ten million, or 100 for each row if that is more.

    Attributes
    ----------
    support_ : ndarray of shape (n_support,)
        The numbers of the rows that are support vectors.
    support_vectors_ : ndarray or CSR matrix of shape (n_support, n_features)
        Those rows. It is empty for a precomputed or callable kernel.
    dual_coef_ : ndarray or CSR matrix of shape (1, n_support)
        Their weights.
    n_support_ : ndarray of shape (1,)
        Their number.
    coef_ : ndarray or CSR matrix of shape (1, n_features)
        Their weighted sum, for the linear kernel only.
    offset_, intercept_ : ndarray of shape (1,)
        The score on the boundary, and its negative.
    fit_status_ : int
        1 if `max_iter` stopped the solver, and else 0.
    n_iter_ : int
        Its steps.
    shape_fit_ : tuple of int
        The shape of X.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> from covey.svm import OneClassSVM
    >>> model = OneClassSVM(nu=0.2, gamma=0.5).fit([[0.0], [0.2], [0.4], [0.6], [1.0]])
    >>> model.predict([[0.5], [3.0]]).tolist()
    [1, -1]
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "kernel": one_of("rbf", "linear", "poly", "sigmoid", "precomputed") | CALLABLE,
        "degree": integer(0),
        "gamma": one_of("scale", "auto") | real(0),
        "coef0": interval(-math.inf, math.inf, "neither"),
        "tol": POSITIVE,
        "nu": interval(0, 1, "right"),
        "shrinking": BOOLEAN,
        "cache_size": POSITIVE,
        "verbose": VERBOSE,
        "max_iter": integer(-1),
    }

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Data] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: int = False,
        max_iter: int = -1,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter

    @fit_method
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the boundary of X. A row of weight w counts as w rows. `y` is not used."""
        self._samples = X if callable(self.kernel) else None
        rows = self._rows(X, reset=True)
        if self._is_table:
            check_pairwise(rows, "kernel values")
        weights = check_weights(sample_weight, rows.n, allow_negative=True)
        if weights is not None and weights.max() <= 0:
            raise ValueError("No sample_weight is positive, so there is nothing to learn from.")
        check_squares(rows, weights, floor=True)
        task = begin_fit(self, X, y, sample_weight)
        self._gamma = self._gamma_for(rows)
        weights = np.ones(rows.n) if weights is None else weights
        solver = Solver(rows, self._kernel(), weights, self.nu, self.tol, self.cache_size * 2.0**20)
        most_steps = max(10**7, 100 * rows.n) if self.max_iter == -1 else self.max_iter
        self.fit_status_ = int(not solver.solve(most_steps, self.shrinking, bool(self.verbose)))
        if self.fit_status_:
            warn(f"The solver stopped after {most_steps} steps. Raise max_iter or tol, or scale X.", ConvergenceWarning)
        self._store(solver, rows)
        self.shape_fit_ = getattr(X, "shape", (rows.n,)) if callable(self.kernel) else (rows.n, rows.d)
        if self.verbose:
            print(f"{len(self.support_)} support vectors after {self.n_iter_} steps")
        task.end(dict)
        return self

    @property
    def _is_table(self) -> bool:
        return callable(self.kernel) or self.kernel == "precomputed"

    def _kernel(self) -> Kernel:
        return Kernel("precomputed" if self._is_table else str(self.kernel), self._gamma, self.coef0, self.degree)

    def _rows(self, X: Data, reset: bool = False) -> Rows:
        """Return the rows of X or, for a callable, their kernels with the training samples."""
        if not callable(self.kernel):
            return check_rows(X, self, reset=reset, sparse=None if self._is_table else "csr")
        shape = _count(X), _count(self._samples)
        require_memory(8 * math.prod(shape), "The matrix of a callable kernel", "Name a built-in kernel instead.")
        table = self.kernel(X, self._samples)
        rows = check_rows(table.toarray() if issparse(table) else table, name="kernel")
        if (rows.n, rows.d) != shape:
            raise ValueError(f"kernel returned shape {(rows.n, rows.d)}, where the samples need {shape}.")
        return rows

    def _gamma_for(self, rows: Rows) -> float:
        if self._is_table or self.kernel == "linear":
            return 0.0
        if self.gamma != "scale":
            return 1 / rows.d if self.gamma == "auto" else float(self.gamma)
        means, variances = column_moments(rows)
        variance = variances.mean() + (means - means[0]).var()
        return 1 / (rows.d * variance) if variance else 1.0

    def _store(self, solver: Solver, rows: Rows) -> None:
        alpha = np.zeros(rows.n)
        alpha[solver.ids] = solver.alpha
        self.support_ = np.flatnonzero(alpha > 0).astype(np.int32)
        self.support_vectors_ = np.empty((0, 0)) if self._is_table else rows.matrix[self.support_].astype(np.float64)
        self.dual_coef_ = alpha[None, self.support_]
        if rows.sparse:
            self.support_vectors_, self.dual_coef_ = map(csr_type(), (self.support_vectors_, self.dual_coef_))
        self.offset_ = np.array([solver.offset()])  # type: ignore[assignment]
        self.intercept_, self.n_iter_, self._derived = -self.offset_, solver.n_steps, {}

    @property
    def n_support_(self) -> Indices:
        self._require_fitted("support_")
        return np.array([len(self.support_)], np.int32)

    @property
    def coef_(self) -> Data:
        if self.kernel != "linear":
            raise AttributeError(f"Only the linear kernel has coef_; this model's is {self.kernel!r}.")
        self._require_fitted("support_")
        weights, vectors = self.dual_coef_, self.support_vectors_
        coef: Data = weights @ vectors if issparse(vectors) else np.einsum("ai,ij", weights, vectors)
        (coef.data if issparse(coef) else coef).flags.writeable = False
        return coef

    def score_samples(self, X: Data) -> Floats:
        """Return each row's weighted sum of kernels with the support vectors: lower is further out."""
        self._require_fitted("support_")
        rows = self._rows(X)
        if self._is_table:
            self._require_shapes(dual_coef_=(1, "k"), support_=("k",))
            support, weights = np.asarray(self.support_, np.intp), self._weights()
            if support.min() < 0 or support.max() >= rows.d:
                raise ValueError(f"support_ must name some of the {rows.d} columns of X.")
            return self._kernel().sums(rows, rows, weights, support)
        check_squares(rows)
        if issparse(self.support_vectors_) and not rows.sparse:
            rows = Rows(csr_type()(rows.matrix))
        sources = self.support_vectors_, self.dual_coef_
        known, total = self._derived.get(rows.sparse, ((None, None), None))
        if known[0] is not sources[0] or known[1] is not sources[1] or total.others.d != rows.d:
            total = self._kernel_sum(rows)
            self._derived[rows.sparse] = sources, total
        return total.of(rows)

    def _weights(self) -> Floats:
        return np.asarray(self.dual_coef_.data if issparse(self.dual_coef_) else self.dual_coef_, np.float64).ravel()

    def _kernel_sum(self, rows: Rows) -> KernelSum:
        """Return the sum over the support vectors, made sparse if the rows are."""
        self._require_shapes(dual_coef_=(1, "k"), support_vectors_=("k", rows.d))
        vectors, weights = self.support_vectors_, self._weights()
        if self.kernel == "linear":
            vectors, weights = self.coef_, np.ones(1)
        vectors = csr_type()(vectors) if rows.sparse else vectors
        return KernelSum(self._kernel(), check_rows(vectors, name="support_vectors_"), weights)

    def predict(self, X: Data) -> Indices:
        """Return 1 for each row inside the boundary, and -1 for the others."""
        return np.where(self.decision_function(X) > 0, 1, -1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags


def _count(samples: Data) -> int:
    return samples.shape[0] if hasattr(samples, "shape") else len(samples)
