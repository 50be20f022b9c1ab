"""The minimum covariance determinant estimator."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import chdtr, chdtri
from sklearn.utils.metadata_routing import UNUSED

from covey._core._rows import Rows
from covey._core.arrays import Data, Flags, Floats
from covey._core.base import Estimator, fit_method, public, warn
from covey._core.params import BOOLEAN, NONE, RANDOM_STATE, Constraint, interval
from covey._core.progress import begin_fit
from covey._core.random import Seed, random_stream
from covey._core.validation import check_enough_rows, check_rows, check_squares
from covey._linalg._scatter import mean_and_scatter
from covey.covariance._distances import invert, squared_distances
from covey.covariance._fast_mcd import Estimate, least_determinant

_KEPT = 0.975  # the share of Gaussian rows that reweighting keeps
_MOST_ROWS = 2**31 - 1


@public
class MinCovDet(Estimator):
    """Estimate a mean and covariance that outliers do not sway, even if they are nearly half the rows.

    The raw estimate is that of the rows whose covariance has the least determinant. The final one is
    that of all rows which lie near it. Neither depends on the units of the columns.

    Parameters
    ----------
    store_precision : bool, default=True
        Whether to keep `precision_`.
    assume_centered : bool, default=False
        Whether the location is known to be zero.
    support_fraction : float or None, default=None
        The share of the rows behind the raw estimate. None takes `(n_samples + n_features + 1) / 2`
        rows, which withstands the most outliers.
    random_state : int, RandomState or None, default=None
        The source of the search's starts.

    Attributes
    ----------
    location_, raw_location_ : ndarray of shape (n_features,)
        The final mean, and the raw one.
    covariance_, raw_covariance_ : ndarray of shape (n_features, n_features)
        The final covariance, scaled to be right for Gaussian data, and the raw one.
    support_, raw_support_ : ndarray of shape (n_samples,)
        Whether each training row went into those estimates.
    precision_ : ndarray of shape (n_features, n_features), or None
        The inverse of `covariance_`. It ignores directions that have no variance.
    dist_ : ndarray of shape (n_samples,)
        The squared Mahalanobis distance of each training row.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> from covey.covariance import MinCovDet
    >>> MinCovDet().fit([[1.0], [2.0], [3.0], [4.0], [5.0], [900.0]]).location_.tolist()
    [3.0]
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "store_precision": BOOLEAN,
        "assume_centered": BOOLEAN,
        "support_fraction": interval(0, 1, "right") | NONE,
        "random_state": RANDOM_STATE,
    }
    __metadata_request__score: ClassVar[dict[str, str]] = {"X_test": UNUSED}

    def __init__(
        self,
        *,
        store_precision: bool = True,
        assume_centered: bool = False,
        support_fraction: float | None = None,
        random_state: Seed = None,
    ) -> None:
        self.store_precision = store_precision
        self.assume_centered = assume_centered
        self.support_fraction = support_fraction
        self.random_state = random_state

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Estimate the location and covariance of X. `y` is not used."""
        rows = check_rows(X, self, reset=True, sparse=None)
        task = begin_fit(self, X, y, None)
        self._fit(rows)
        task.end(dict)
        return self

    def _fit(self, rows: Rows) -> None:
        raw = self._raw_estimate(rows)
        self.raw_location_, self.raw_covariance_, self.raw_support_, self.dist_ = raw
        self.support_ = raw.support
        self.correct_covariance(rows)
        if not self._reweight(rows)[1] and not invert(_moments(rows, None, centred=True)[1])[1]:
            warn("The columns of X are not independent, so its covariance is not full rank.", UserWarning)
        self._round(rows.dtype, "location_", "raw_location_")

    def _raw_estimate(self, rows: Rows) -> Estimate:
        check_enough_rows(rows, 2, "a covariance")
        if rows.n > _MOST_ROWS:
            raise ValueError(f"{type(self).__name__} takes at most {_MOST_ROWS:,} rows; X has {rows.n:,}.")
        check_squares(rows, floor=True)
        share = self.support_fraction
        h = min((rows.n + rows.d + 2) // 2, rows.n) if share is None else int(share * rows.n)
        if h < 1:
            raise ValueError(f"support_fraction={share} leaves none of the {rows.n} rows. Raise it.")
        with random_stream(self.random_state) as stream:
            raw = least_determinant(rows, h, stream)
        if not self.assume_centered:
            return raw
        location, covariance = _moments(rows, raw.support, centred=True)
        return Estimate(location, covariance, raw.support, squared_distances(rows, location, invert(covariance)[0]))

    def correct_covariance(self, data: Data) -> Floats:
        """Return the raw covariance, scaled to be right for Gaussian data, and scale `dist_` to match.

        `fit` has done this once. `data` is not used.
        """
        self._require_fitted("raw_covariance_")
        share = np.count_nonzero(self.support_) / len(self.dist_)
        if share < 1 and not self.raw_covariance_.any():
            raise ValueError("The rows of the support are all equal, so their covariance is 0. Raise support_fraction.")
        factor = _consistency(len(self.raw_covariance_), share)
        self.dist_ = self.dist_ / factor
        return self.raw_covariance_ * factor

    def reweight_covariance(self, data: Data) -> tuple[Floats, Floats, Flags]:
        """Estimate anew from those rows of the training `data` whose `dist_` is not extreme, as `fit` does once.

        Return their mean, their covariance before it is scaled, and which they are.
        """
        self._require_fitted("raw_covariance_")
        rows = check_rows(data, name="data", sparse=None)
        if (rows.n, rows.d) != (len(self.dist_), len(self.raw_covariance_)):
            raise ValueError(f"data must be the training rows; it has shape {(rows.n, rows.d)}.")
        covariance = self._reweight(rows)[0]
        self._round(rows.dtype, "location_")
        return self.location_, covariance, self.support_

    def _reweight(self, rows: Rows) -> tuple[Floats, bool]:
        """Return the covariance before it is scaled, and whether it has full rank."""
        self.support_ = self.dist_ < chdtri(rows.d, 1 - _KEPT)
        self.location_, covariance = _moments(rows, self.support_, self.assume_centered)
        self.covariance_ = covariance * _consistency(rows.d, _KEPT)
        precision, full_rank = invert(self.covariance_)
        self.precision_ = precision if self.store_precision else None
        self.dist_ = squared_distances(rows, self.location_, precision)
        return covariance, full_rank

    def get_precision(self) -> Floats:
        """Return the inverse of `covariance_`, whether or not it was kept."""
        self._require_fitted("covariance_")
        return invert(np.asarray(self.covariance_))[0] if self.precision_ is None else self.precision_

    def _rows_and_model(self, X: Data) -> tuple[Rows, Floats, Floats]:
        precision = np.asarray(self.get_precision(), np.float64)
        rows, location = check_rows(X, self, sparse=None), self._precise("location_")
        check_squares(rows)
        self._require_shapes(
            location_=(rows.d,), **{"covariance_" if self.precision_ is None else "precision_": (rows.d, rows.d)}
        )
        return rows, location, precision

    def mahalanobis(self, X: Data) -> Floats:
        """Return the squared Mahalanobis distance of each row."""
        return squared_distances(*self._rows_and_model(X))

    def score(self, X_test: Data, y: Data = None) -> float:
        """Return the mean log-likelihood of the rows under the estimated Gaussian. `y` is not used."""
        rows, location, precision = self._rows_and_model(X_test)
        mean_square = squared_distances(rows, location, precision).mean()
        sign, log_determinant = np.linalg.slogdet(precision)
        return (log_determinant - mean_square - rows.d * math.log(2 * math.pi)) / 2 if sign > 0 else -math.inf

    def error_norm(self, comp_cov: Data, norm: str = "frobenius", scaling: bool = True, squared: bool = True) -> float:
        """Return the "frobenius" or "spectral" norm of `comp_cov - covariance_`.

        With `scaling`, its square is divided by the number of columns. With `squared`, that square is returned.
        """
        self._require_fitted("covariance_")
        if norm not in ("frobenius", "spectral"):
            raise NotImplementedError(f"norm must be 'frobenius' or 'spectral'; it is {norm!r}.")
        error = np.asarray(comp_cov) - self.covariance_
        square = np.linalg.norm(error, 2 if norm == "spectral" else None) ** 2 / (len(error) if scaling else 1)
        return square if squared else np.sqrt(square)


def _moments(rows: Rows, support: Flags | None, centred: bool) -> tuple[Floats, Floats]:
    """The mean and covariance of some rows. If they are `centred`, the mean is taken to be zero."""
    count, mean, scatter = mean_and_scatter(rows, None if support is None else support.astype(np.float64))
    if not count:
        raise ValueError("No row lies near the raw estimate. Raise support_fraction.")
    return (np.zeros(rows.d), scatter / count + np.outer(mean, mean)) if centred else (mean, scatter / count)


def _consistency(d: int, share: float) -> Any:
    """The factor by which a Gaussian's covariance exceeds that of its innermost `share`."""
    return share / chdtr(d + 2, chdtri(d, 1 - share)) if share < 1 else 1.0
