"""Gaussian mixtures of greatest likelihood."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.random import RandomState

from covey._core.arrays import Data, Floats
from covey._core.base import Shape, public
from covey._core.params import ARRAY_LIKE, NONE, Constraint
from covey._core.random import Seed
from covey.mixture._base import BaseMixture, Model, Run
from covey.mixture._covariances import (
    MATRICES,
    check_positive_definite,
    cholesky_of_covariances,
    cholesky_of_precisions,
    covariance_shape,
    given_array,
    inverses,
)
from covey.mixture._statistics import Sample, Statistics


@public
class GaussianMixture(BaseMixture):
    """Model the rows as draws from a few Gaussians, fitted by expectation-maximisation (EM).

    Parameters
    ----------
    n_components : int, default=1
        How many Gaussians there are.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        A matrix for each component, one matrix for all, a variance for each component and column,
        or one variance for each component.
    tol : float, default=1e-3
        A run ends once the mean log-likelihood changes by less than this.
    reg_covar : float, default=1e-6
        Added to every variance, so that no component collapses. It is in the squared units of X.
    max_iter : int, default=100
        The most iterations from one start.
    n_init : int, default=1
        How many starts to try; the highest likelihood wins.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        The first responsibilities: the clusters of k-means, one row each by k-means++, random
        numbers, or one random row each.
    weights_init, means_init, precisions_init : array-like or None, default=None
        Each replaces that part of the start, and has the shape of its attribute.
    random_state : int, RandomState or None, default=None
        The source of the starts, and of `sample`.
    warm_start : bool, default=False
        Whether `fit` goes on from the last fit, with a single run.
    verbose : int, default=0
        1 prints each start and some iterations, and 2 adds the lower bound and the time.
    verbose_interval : int, default=10
        The iterations between those lines.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        Each component's share.
    means_ : ndarray of shape (n_components, n_features)
        Their means.
    covariances_ : ndarray
        With k components and d columns, of shape (k, d, d), (d, d), (k, d) or (k,), by type.
    precisions_ : ndarray
        Their inverses.
    precisions_cholesky_ : ndarray
        Upper triangular U with `U @ U.T` equal to a precision, or else its square root.
    converged_ : bool
        Whether the winning run met `tol`.
    n_iter_ : int
        Its iterations.
    lower_bound_ : float
        Its mean log-likelihood, as the last iteration began.
    lower_bounds_ : list of float
        The same for each iteration.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> from covey.mixture import GaussianMixture
    >>> model = GaussianMixture(2, random_state=0).fit([[0.0], [1.0], [10.0], [11.0]])
    >>> sorted(model.means_.ravel().round(6).tolist())
    [0.5, 10.5]
    """

    _constraints: ClassVar[dict[str, Constraint]] = BaseMixture._constraints | dict.fromkeys(
        ("weights_init", "means_init", "precisions_init"), ARRAY_LIKE | NONE
    )

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Data = None,
        means_init: Data = None,
        precisions_init: Data = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def bic(self, X: Data, sample_weight: Data = None) -> float:
        """Return the Bayesian information criterion on X: lower is better."""
        log_likelihood, total = self._log_likelihood(X, sample_weight)
        return self._n_parameters() * math.log(total) - 2 * log_likelihood

    def aic(self, X: Data, sample_weight: Data = None) -> float:
        """Return Akaike's information criterion on X: lower is better."""
        return -2 * (self._log_likelihood(X, sample_weight)[0] - self._n_parameters())

    def _n_parameters(self) -> int:
        k, d = np.shape(self.means_)
        entries = math.prod(covariance_shape(self.covariance_type, k, d))
        return (k - 1) + k * d + (entries // d * (d + 1) // 2 if self.covariance_type in MATRICES else entries)

    def _prepare(self, sample: Sample) -> Model:
        kind, k, d = self.covariance_type, sample.k, sample.rows.d
        given = {}
        if self.weights_init is not None:
            weights = given["weights_"] = given_array(self.weights_init, "weights_init", (k,))
            slack = 1e-6 if np.asarray(self.weights_init).dtype == np.float32 else 1e-8
            if weights.min() < 0 or weights.max() > 1 or abs(weights.sum() - 1) > slack:
                raise ValueError(f"weights_init must lie from 0 to 1 and sum to 1; it is {weights}.")
        if self.means_init is not None:
            given["means_"] = given_array(self.means_init, "means_init", (k, d))
        if self.precisions_init is not None:
            precisions = given_array(self.precisions_init, "precisions_init", covariance_shape(kind, k, d))
            check_positive_definite(precisions, kind, "precisions_init")
            given["covariances_"] = inverses(precisions, kind)
            given["precisions_cholesky_"] = cholesky_of_precisions(precisions, kind)
        return given

    def _start(self, sample: Sample, common: Model, stream: RandomState) -> Run:
        if common.keys() >= {"weights_", "means_", "covariances_"}:
            return Run(common)
        if not common and self.init_params == "kmeans":  # other starts' weights need not sum to 1
            return super()._start(sample, common, stream)
        statistics = sample.start(self.init_params, stream)
        spreads = {} if "covariances_" in common else self._maximise(statistics, common)
        return Run(spreads | {"weights_": statistics.counts / sample.total, "means_": statistics.means} | common)

    def _maximise(self, statistics: Statistics, common: Model) -> Model:
        counts, means, covariances = statistics[:3]
        return {
            "weights_": counts / counts.sum(),
            "means_": means,
            "covariances_": covariances,
            "precisions_cholesky_": cholesky_of_covariances(covariances, self.covariance_type, means, self.reg_covar),
        }

    def _weighing(self) -> dict[str, Shape]:
        return {"weights_": ("k",)}

    def _log_weights(self, model: Model) -> Floats:
        weights = model["weights_"]
        return np.log(weights, out=np.full(len(weights), -np.inf), where=weights != 0)

    def _lower_bound(self, statistics: Statistics, model: Model) -> float:
        return statistics.log_likelihood

    def _store(self, attributes: Model, common: Model, dtype: np.dtype[Any]) -> None:
        self.__dict__.update(attributes)
        self._round(dtype, "weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_", "lower_bound_")
        self.lower_bounds_ = list(np.array(attributes["lower_bounds_"], dtype))
