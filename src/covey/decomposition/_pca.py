"""Principal component analysis, and its probabilistic model (Tipping and Bishop, 1999)."""

import math
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats
from covey._core.base import Estimator, fit_method, public
from covey._core.params import BOOLEAN, NONE, RANDOM_STATE, Constraint, integer, interval, one_of, real
from covey._core.progress import begin_fit
from covey._core.random import Seed, random_stream
from covey._core.validation import check_rows
from covey._linalg._products import multiply
from covey._linalg.centred import Centred, centred_product, suits_single
from covey._linalg.eigen import signs_of_largest
from covey._linalg.sketch import power_steps
from covey.decomposition._axes import Axes, Count, exact_axes, sketched_axes
from covey.decomposition._likelihood import likeliest_rank

_ROUNDED = ("components_", "mean_", "explained_variance_", "explained_variance_ratio_", "singular_values_")
_VALUES_AT_ONCE = 1 << 19
_MANY_ENTRIES = 100_000


@public
class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Project the rows onto the directions in which they vary most.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        How many directions to keep. A number between 0 and 1 keeps the fewest that explain more than that
        share of the variance, and "mle" the likeliest number. None keeps all.
    copy : bool, default=True
        Has no effect: X is neither copied nor changed.
    whiten : bool, default=False
        Scale each output column to unit variance.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}, default="auto"
        "randomized" is approximate, and "auto" picks it for the same shapes as in scikit-learn. The others
        give the exact answer. "covariance_eigh" does not refine variances under 1e-7 of the greatest that
        come of nearly dependent columns. Sparse X takes it or "arpack".
    tol : float, default=0.0
        Has no effect: "arpack" always works to rounding.
    iterated_power : int or "auto", default="auto"
        The power steps of "randomized".
    n_oversamples : int, default=10
        How many more random directions than components it follows.
    power_iteration_normalizer : {"auto", "QR", "LU", "none"}, default="auto"
        Has no effect: the directions are always kept orthonormal.
    random_state : int, RandomState or None, default=None
        Seeds those directions.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The directions, by falling variance. The largest entry of each is positive.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        The variance along each, and its share of the total.
    singular_values_ : ndarray of shape (n_components,)
        The root of the sum of squares along each.
    mean_ : ndarray of shape (n_features,)
        The mean row.
    noise_variance_ : float
        The mean variance along the directions that were dropped.
    n_components_, n_samples_, n_features_in_ : int
        The directions kept, and the rows and columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The columns' names, if X had string names.

    Examples
    --------
    >>> from covey.decomposition import PCA
    >>> model = PCA(1).fit([[1e9, 0], [1e9 + 3, 4], [1e9 + 6, 8]])
    >>> model.components_.round(6).tolist(), model.explained_variance_.round(6).tolist()
    ([[0.6, 0.8]], [25.0])
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "n_components": integer(0) | interval(0, 1, "neither") | one_of("mle") | NONE,
        "copy": BOOLEAN,
        "whiten": BOOLEAN,
        "svd_solver": one_of("auto", "full", "covariance_eigh", "arpack", "randomized"),
        "tol": real(0),
        "iterated_power": one_of("auto") | integer(0),
        "n_oversamples": integer(1),
        "power_iteration_normalizer": one_of("auto", "QR", "LU", "none"),
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the directions. `y` is not used."""
        self._fit(X, y)
        return self

    @fit_method
    def fit_transform(self, X: Data, y: Data = None) -> Floats:
        """Find the directions, and return the rows' coordinates along them."""
        rows, scores = self._fit(X, y)
        return self._project(rows) if scores is None else (scores / self._units()).astype(rows.dtype)

    def _fit(self, X: Data, y: Data) -> tuple[Rows, Floats | None]:
        data = self._centred(X)
        rows, task = data.given, begin_fit(self, X, y, None)
        self._fit_svd_solver = solver = self._solver_for(rows)
        count, side = self._count_for(rows), min(rows.n, rows.d)
        if solver == "randomized":
            assert isinstance(count, int)
            with random_stream(self.random_state) as stream:
                steps = power_steps(self.iterated_power, count, side)
                axes = sketched_axes(data, count, count + self.n_oversamples, steps, stream)
        else:
            axes = exact_axes(data, count, by_squares=solver == "covariance_eigh")
        if solver == "arpack":
            with random_stream(self.random_state) as stream:
                stream.random_sample(side)  # as scikit-learn does, so that whatever follows gets the same draws
        signs = signs_of_largest(axes.vectors)
        self._describe(data, axes._replace(vectors=axes.vectors * signs[:, None]))
        task.end(dict)
        return rows, None if axes.scores is None else axes.scores * signs

    def _centred(self, X: Data) -> Centred:
        return Centred(check_rows(X, self, reset=True, scan=False))

    def _solver_for(self, rows: Rows) -> str:
        wanted, solver = self.n_components, self.svd_solver
        if rows.sparse and solver in ("full", "randomized"):
            raise TypeError(f"With svd_solver={solver!r}, dense data is required. Use 'arpack' for sparse X.")
        if solver != "auto":
            return solver
        if rows.sparse:
            return "arpack"
        if rows.d <= 1000 and rows.n >= 10 * rows.d:
            return "covariance_eigh"
        few = isinstance(wanted, Integral) and 1 <= int(wanted) < 0.8 * min(rows.n, rows.d)
        return "randomized" if few and max(rows.n, rows.d) > 500 else "full"

    def _count_for(self, rows: Rows) -> Count:
        wanted, solver = self.n_components, self._fit_svd_solver
        least, most = int(solver in ("arpack", "randomized")), min(rows.n, rows.d) - (solver == "arpack")
        if wanted is None or isinstance(wanted, Integral):
            if least <= (count := most if wanted is None else int(wanted)) <= most:
                return count
        elif wanted == "mle" and not least:
            if rows.n < rows.d:
                raise ValueError(f"n_components='mle' needs no fewer rows than columns; X is {rows.n} x {rows.d}.")
            return lambda squares: likeliest_rank(squares, rows.n)
        elif not least:
            return lambda squares: min(1 + int(((squares / (squares.sum() or 1)).cumsum() <= wanted).sum()), most)
        raise ValueError(
            f"With svd_solver={solver!r} and X of n_samples={rows.n} and n_features={rows.d}, n_components must be "
            f"a count from {least} to {most}; it is {wanted!r}."
        )

    def _describe(self, data: Centred, axes: Axes) -> None:
        k, side, freedom = len(axes.squares), min(data.n, data.d), max(data.n - 1, 1)
        total = axes.squares.sum() + axes.rest
        dropped = (data.d if self._fit_svd_solver == "covariance_eigh" else side) - k
        self.n_samples_, self.n_components_, self._variance = data.n, k, float(total / freedom)
        self.mean_, self.components_ = data.mean, np.ascontiguousarray(axes.vectors)
        self.explained_variance_, self.singular_values_ = axes.squares / freedom, np.sqrt(axes.squares)
        self.explained_variance_ratio_ = axes.squares / (total or 1)
        self.noise_variance_: Any = np.float64(axes.rest / freedom / dropped if k < side else 0)
        self._round(data.given.dtype, *_ROUNDED, "noise_variance_")

    def _units(self) -> Floats:
        """What each coordinate is divided by."""
        if not self.whiten:
            return np.ones(len(self.components_))
        spreads = np.sqrt(self._precise("explained_variance_"))
        return np.maximum(spreads, np.finfo(self.components_.dtype).eps * spreads.max(initial=0) or 1)

    def _checked(self, X: Data, **options: Any) -> Rows:
        self._require_fitted("components_")
        rows = check_rows(X, self, **options)
        self._require_model(rows.d, self.whiten)
        return rows

    def _require_model(self, d: int | str, with_variances: bool) -> None:
        self._require_fitted("components_")
        variances = {"explained_variance_": ("k",)} if with_variances else {}
        self._require_shapes(components_=("k", d), mean_=(d,), **variances)

    def transform(self, X: Data) -> Floats:
        """Return the rows' coordinates along the components."""
        rows = self._checked(X, scan=False)
        result = self._project(rows)
        if not (result.size and math.isfinite(Rows(result).largest)):
            check_rows(rows.matrix)
        return result

    def _project(self, rows: Rows) -> Floats:
        dtype, mean = self._dtype_for(rows), self._precise("mean_")
        right = self._components_for(dtype).T
        if self.whiten and 8 * rows.n < rows.d:  # then the result is the smaller to scale
            places = centred_product(rows, mean, self._variance, right, dtype, whitened=True)
            return (places / self._units()).astype(dtype, copy=False)
        right = right / self._units() if self.whiten else right
        return centred_product(rows, mean, self._variance, right, dtype, self.whiten)

    def _components_for(self, dtype: np.dtype[Any]) -> Floats:
        """Many float32 components are used as they are shown: to check their hidden digits would take longest."""
        many = dtype == np.float32 and self.components_.size > _MANY_ENTRIES
        return self.components_ if many else self._precise("components_")

    def _dtype_for(self, rows: Rows) -> np.dtype[Any]:
        return np.promote_types(rows.dtype, self.components_.dtype)

    def inverse_transform(self, X: Data) -> Floats:
        """Return the rows that lie at these coordinates."""
        self._require_model("d", self.whiten)
        rows = check_rows(X, sparse=None)
        if rows.d != len(self.components_):
            raise ValueError(f"X has {rows.d} columns, but components_ has {len(self.components_)} rows.")
        mean, dtype = self._precise("mean_"), self._dtype_for(rows)
        right = self._components_for(dtype)
        right = right * np.sqrt(self._precise("explained_variance_"))[:, None] if self.whiten else right
        return multiply(rows, right, offset=mean, single=suits_single(rows, right, dtype), dtype=dtype)

    def _model(self) -> tuple[Floats, Floats, float]:
        """The Gaussian's axes, its variance along each, and its variance in all other directions."""
        self._require_model("d", with_variances=True)
        variances, noise = self._precise("explained_variance_"), float(self._precise("noise_variance_"))
        if self.whiten and variances.max(initial=0) > 1e150:
            raise ValueError("With whiten=True the model squares the variances, and these are too large. Rescale X.")
        excess = np.maximum(variances - noise, 0) * (variances if self.whiten else 1)  # as scikit-learn scales it
        return self._precise("components_"), noise + excess, noise

    def _invertible_model(self) -> tuple[Floats, Floats, float]:
        """The same with inverse variances. A variance of zero counts as one that rounding could hide."""
        axes, variances, noise = self._model()
        floor = max(1e-32 * variances.max(initial=noise), 1e-300)
        return axes, 1 / np.maximum(variances, floor), 0.0 if len(axes) == axes.shape[1] else 1 / max(noise, floor)

    def _matrix(self, axes: Floats, along: Floats, across: float) -> Floats:
        matrix = (axes.T * (along - across)) @ axes
        matrix[np.diag_indices_from(matrix)] += across
        return matrix.astype(self.components_.dtype, copy=False)

    def get_covariance(self) -> Floats:
        """Return the covariance of the model: the components, and equal noise in all directions."""
        return self._matrix(*self._model())

    def get_precision(self) -> Floats:
        """Return the inverse of that covariance."""
        return self._matrix(*self._invertible_model())

    def score_samples(self, X: Data) -> Floats:
        """Return each row's log density under the model."""
        rows = self._checked(X)
        return self._log_densities(rows).astype(self._dtype_for(rows), copy=False)

    def score(self, X: Data, y: Data = None) -> float:
        """Return the mean of `score_samples`. `y` is not used."""
        return float(self._log_densities(self._checked(X)).mean())

    def _log_densities(self, rows: Rows) -> Floats:
        (axes, along, across), mean = self._invertible_model(), self._precise("mean_")
        squares, size = np.empty(rows.n), max(256, _VALUES_AT_ONCE // rows.d)
        weights = np.column_stack([along, np.ones_like(along)])
        for first in range(0, rows.n, size):
            part = rows.between(first, first + size)
            part = Rows(part.matrix.toarray(), False) if rows.sparse else part
            places = multiply(part, axes.T, mean)
            squared = np.square(places, out=None if across else places)
            sums = multiply(Rows(squared, False), weights) if len(axes) else np.zeros((part.n, 2))
            errors = across * _squared_errors(part, mean, places, sums[:, 1], axes) if across else 0
            squares[first : first + size] = sums[:, 0] + errors
        log_determinant = np.log(along).sum() + (math.log(across) * (rows.d - len(axes)) if across else 0)
        return -0.5 * (squares + rows.d * math.log(2 * math.pi) - log_determinant)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = self.svd_solver not in ("full", "randomized")
        return tags


def _squared_errors(rows: Rows, mean: Floats, places: Floats, within: Floats, axes: Floats) -> Floats:
    """Each row's squared distance from the span of the axes: by Pythagoras, unless that cancels."""
    whole = rows.squared_lengths(mean)
    errors = whole - within
    if (close := np.flatnonzero(errors < 1e-5 * whole)).size:
        gaps = rows.matrix[close] - mean - multiply(Rows(places[close], False), axes)
        errors[close] = np.einsum("ij,ij->i", gaps, gaps)
    return errors
