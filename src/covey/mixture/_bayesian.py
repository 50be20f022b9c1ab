"""Gaussian mixtures by variational Bayes (Bishop, Pattern Recognition and Machine Learning, 10.2)."""

import math
from typing import Any, ClassVar

import numpy as np
from scipy.special import betaln, digamma, gammaln

from covey._core.arrays import Data, Floats
from covey._core.base import Shape, public
from covey._core.params import ARRAY_LIKE, NONE, POSITIVE, Constraint, one_of
from covey._core.random import Seed
from covey.mixture._base import BaseMixture, Model
from covey.mixture._covariances import (
    MATRICES,
    check_positive_definite,
    cholesky_of_covariances,
    covariance_shape,
    given_array,
    log_determinants,
)
from covey.mixture._statistics import Sample, Statistics


@public
class BayesianGaussianMixture(BaseMixture):
    """A Gaussian mixture with priors, which leaves almost no weight to components that it does not need.

    Parameters
    ----------
    n_components : int, default=1
        The most Gaussians that it may use.
    covariance_type, reg_covar, max_iter, n_init, init_params
        As in `GaussianMixture`.
    tol : float, default=1e-3
        A run ends once the lower bound, a total over the rows, changes by less than this.
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}
        The prior of the weights: stick-breaking, which is the default, or a finite Dirichlet.
    weight_concentration_prior : float or None, default=None
        Its concentration; a low one favours few components. None is `1 / n_components`.
    mean_precision_prior : float or None, default=None
        How many rows the prior mean is worth. None is 1.
    mean_prior : array-like of shape (n_features,) or None, default=None
        That mean. None is the mean of X.
    degrees_of_freedom_prior : float or None, default=None
        Those of the Wishart prior, above `n_features - 1`. None is `n_features`.
    covariance_prior : float, array-like or None, default=None
        Its inverse scale, in the form of one component's covariance. None is that of X.
    random_state, warm_start, verbose, verbose_interval
        As in `GaussianMixture`.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_, converged_, n_iter_
        As in `GaussianMixture`, from the posterior.
    lower_bound_ : float
        The winning run's bound on the log evidence, without its constant terms.
    lower_bounds_ : list of float
        The same for each iteration.
    weight_concentration_ : ndarray of shape (n_components,), or a pair of them
        The posterior's Dirichlet parameters, or the two parameters of each stick's beta distribution.
    mean_precision_ : ndarray of shape (n_components,)
        How many rows each posterior mean is worth.
    degrees_of_freedom_ : ndarray of shape (n_components,), or float if tied
        Those of the posterior Wishart distributions.
    weight_concentration_prior_, mean_precision_prior_, mean_prior_, degrees_of_freedom_prior_, covariance_prior_
        The priors that were used.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> import numpy as np
    >>> from covey.mixture import BayesianGaussianMixture
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([[0], [9]], 100, axis=0)
    >>> model = BayesianGaussianMixture(n_components=5, max_iter=500, random_state=0).fit(X)
    >>> int((model.weights_ > 0.05).sum())
    2
    """

    _constraints: ClassVar[dict[str, Constraint]] = BaseMixture._constraints | {
        "weight_concentration_prior_type": one_of("dirichlet_process", "dirichlet_distribution"),
        "weight_concentration_prior": POSITIVE | NONE,
        "mean_precision_prior": POSITIVE | NONE,
        "mean_prior": ARRAY_LIKE | NONE,
        "degrees_of_freedom_prior": POSITIVE | NONE,
        "covariance_prior": POSITIVE | ARRAY_LIKE | NONE,
    }

    def __init__(
        self,
        *,
        n_components: int = 1,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: Data = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Data = None,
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
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    @property
    def _breaks_sticks(self) -> bool:
        return self.weight_concentration_prior_type == "dirichlet_process"

    def _prepare(self, sample: Sample) -> Model:
        d, mean = sample.rows.d, self.mean_prior
        freedom = self.degrees_of_freedom_prior or d
        if freedom <= d - 1:
            raise ValueError(f"degrees_of_freedom_prior is {freedom}, and must exceed {d - 1} for {d} columns.")
        return {
            "weight_concentration_prior_": self.weight_concentration_prior or 1 / sample.k,
            "mean_precision_prior_": self.mean_precision_prior or 1.0,
            "mean_prior_": sample.overall[0] if mean is None else given_array(mean, "mean_prior", (d,)),
            "degrees_of_freedom_prior_": freedom,
            "covariance_prior_": self._covariance_prior(sample),
        }

    def _covariance_prior(self, sample: Sample) -> Any:
        kind, prior = self.covariance_type, self.covariance_prior
        if prior is None:
            covariance = sample.overall[1] / max(sample.total - 1, sample.total / 2)
            return covariance.mean() if kind == "spherical" else covariance
        if kind == "spherical" and np.ndim(prior) == 0:
            return prior
        shape = covariance_shape(kind, sample.k, sample.rows.d)
        prior = given_array(prior, "covariance_prior", shape[1:] if kind in ("full", "diag") else shape)
        check_positive_definite(prior, kind, "covariance_prior")
        return prior

    def _maximise(self, statistics: Statistics, common: Model) -> Model:
        kind, (counts, means, covariances) = self.covariance_type, statistics[:3]
        precision = common["mean_precision_prior_"] + counts
        gaps, pull = means - common["mean_prior_"], common["mean_precision_prior_"] / precision
        surprise = gaps * np.sqrt(counts * pull)[:, None]  # its square is what the prior mean adds to the scatter
        if kind == "tied":
            rows, added = counts.mean(), np.einsum("ki,kj->ij", surprise, surprise) / len(counts)
        else:
            rows, added = counts, surprise[:, :, None] * surprise[:, None] if kind == "full" else surprise**2
        added = common["covariance_prior_"] + (added.mean(axis=1) if kind == "spherical" else added)
        freedom = common["degrees_of_freedom_prior_"] + rows
        covariances = ((added.T + covariances.T * rows) / freedom).T
        means = means - pull[:, None] * gaps
        return {
            "weight_concentration_": self._concentration(counts, common["weight_concentration_prior_"]),
            "mean_precision_": precision,
            "degrees_of_freedom_": freedom,
            "means_": means,
            "covariances_": np.ascontiguousarray(covariances) if kind in MATRICES else covariances,
            "precisions_cholesky_": cholesky_of_covariances(covariances, kind, means, self.reg_covar),
        }

    def _concentration(self, counts: Floats, prior: float) -> Any:
        return (1 + counts, prior + _sums_before(counts[::-1])[::-1]) if self._breaks_sticks else prior + counts

    def _weighing(self) -> dict[str, Shape]:
        sticks = self.weight_concentration_prior_type == "dirichlet_process"
        return {
            "weight_concentration_": (2, "k") if sticks else ("k",),
            "mean_precision_": ("k",),
            "degrees_of_freedom_": () if self.covariance_type == "tied" else ("k",),
        }

    def _log_weights(self, model: Model) -> Floats:
        d, freedom = model["means_"].shape[1], model["degrees_of_freedom_"]
        if self._breaks_sticks:
            kept, passed_on = model["weight_concentration_"]
            whole = digamma(kept + passed_on)
            log_weights = digamma(kept) - whole + _sums_before(digamma(passed_on) - whole)
        else:
            log_weights = digamma(model["weight_concentration_"]) - digamma(model["weight_concentration_"].sum())
        # How far the expected log determinant of a precision lies from that of its expectation.
        shortfall = digamma(_half_freedoms(freedom, d)).sum(axis=-1) - d * np.log(freedom / 2)
        return log_weights + (shortfall - d / model["mean_precision_"]) / 2

    def _lower_bound(self, statistics: Statistics, model: Model) -> float:
        (k, d), freedom, concentration = (
            model["means_"].shape,
            model["degrees_of_freedom_"],
            model["weight_concentration_"],
        )
        log_scale = log_determinants(model["precisions_cholesky_"], self.covariance_type, d) - d / 2 * np.log(freedom)
        wishart = freedom * (log_scale + d / 2 * math.log(2)) + gammaln(_half_freedoms(freedom, d)).sum(axis=-1)
        if self._breaks_sticks:
            weights = betaln(*concentration).sum()
        else:
            weights = gammaln(concentration).sum() - gammaln(concentration.sum())
        return statistics.entropy + k * wishart.mean() + weights - d / 2 * np.log(model["mean_precision_"]).sum()

    def _attributes(self, run: Any) -> Model:
        weights = run.model["weight_concentration_"]
        if self._breaks_sticks:
            kept, passed_on = weights / (weights[0] + weights[1])
            weights = kept * np.exp(_sums_before(np.log(passed_on)))
        return super()._attributes(run) | {"weights_": weights / weights.sum()}

    def _store(self, attributes: Model, common: Model, dtype: np.dtype[Any]) -> None:
        self.__dict__.update(attributes | common)
        from_data = ["mean_prior_"] if self.mean_prior is None else []
        if self.covariance_prior is None and self.covariance_type not in MATRICES:
            from_data.append("covariance_prior_")
        self._round(dtype, *from_data)


def _sums_before(values: Floats) -> Floats:
    sums = np.zeros(len(values))
    values[:-1].cumsum(out=sums[1:])
    return sums


def _half_freedoms(freedom: Floats, d: int) -> Floats:
    """The arguments of the multivariate gamma function's factors."""
    return np.subtract.outer(freedom, np.arange(d)) / 2
