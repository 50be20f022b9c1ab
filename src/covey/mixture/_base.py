"""What the two mixtures share: the loop of EM, and all use of a fitted model."""

import functools
import math
import sys
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import RandomState
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning

from covey._core._changes import is_same_as
from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices
from covey._core.base import Estimator, Shape, fit_method, warn
from covey._core.memory import require_memory
from covey._core.params import BOOLEAN, RANDOM_STATE, VERBOSE, Constraint, check_params, integer, one_of, real
from covey._core.progress import Task, begin_fit
from covey._core.random import Seed, random_stream
from covey._core.validation import check_enough_rows, check_rows, check_squares, check_weights
from covey._linalg._gaussians import GaussianSet
from covey.mixture._covariances import (
    MATRICES,
    covariance_shape,
    gaussian_set,
    precisions_of_cholesky,
    upper_triangular,
)
from covey.mixture._statistics import Sample, Statistics

Model = dict[str, Any]  # fitted attributes by name, in float64

_COPIES_OF_COVARIANCES = 8  # at the height of a fit
_WIDE = 64  # columns, beyond which a factor is read more quickly column by column
_FEW = 4  # rows, for which it is as quick to read a factor as it lies


@dataclass
class Run:
    model: Model
    source: Floats | None = None  # the `covariances` of the statistics that alone gave the model
    bound: float = -math.inf
    bounds: list[float] = field(default_factory=list)
    converged: bool = False


class BaseMixture(DensityMixin, Estimator, ABC):
    _constraints: ClassVar[dict[str, Constraint]] = {
        "n_components": integer(1),
        "covariance_type": one_of("full", "tied", "diag", "spherical"),
        "tol": real(0),
        "reg_covar": real(0),
        "max_iter": integer(0),
        "n_init": integer(1),
        "init_params": one_of("kmeans", "k-means++", "random", "random_from_data"),
        "random_state": RANDOM_STATE,
        "warm_start": BOOLEAN,
        "verbose": VERBOSE,
        "verbose_interval": integer(1),
    }

    n_components: int
    covariance_type: str
    tol: float
    reg_covar: float
    max_iter: int
    n_init: int
    init_params: str
    random_state: Seed
    warm_start: bool
    verbose: int
    verbose_interval: int
    means_: Floats
    precisions_cholesky_: Floats

    @abstractmethod
    def _prepare(self, sample: Sample) -> Model:
        """Check the parameters that depend on the data, and return what all runs have in common."""

    @abstractmethod
    def _maximise(self, statistics: Statistics, common: Model) -> Model: ...

    @abstractmethod
    def _log_weights(self, model: Model) -> Floats:
        """Return what each component adds to the log density of its Gaussian."""

    @abstractmethod
    def _weighing(self) -> dict[str, Shape]:
        """Return the attributes that `_log_weights` reads, with their shapes."""

    @abstractmethod
    def _lower_bound(self, statistics: Statistics, model: Model) -> float: ...

    @abstractmethod
    def _store(self, attributes: Model, common: Model, dtype: np.dtype[Any]) -> None: ...

    def _start(self, sample: Sample, common: Model, stream: RandomState) -> Run:
        statistics = sample.start(self.init_params, stream)
        return Run(self._maximise(statistics, common), statistics.covariances)

    @fit_method
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Fit the mixture to X. A row of weight w counts as w rows. `y` is not used."""
        self._fit(X, y, sample_weight)
        return self

    @fit_method
    def fit_predict(self, X: Data, y: Data = None, sample_weight: Data = None) -> Indices:
        """Fit to X and return the likeliest component of each of its rows."""
        rows = self._fit(X, y, sample_weight)
        return self.predict(rows)

    def _fit(self, X: Data, y: Data, sample_weight: Data) -> Rows:
        sample = self._sample(X, sample_weight)
        common = self._prepare(sample)
        resuming = self.warm_start and hasattr(self, "converged_")
        task = begin_fit(self, X, y, sample_weight, 1 if resuming else self.n_init)
        best = self._best_run(sample, common, resuming, task)
        if self.max_iter and not best.converged:
            warn(
                f"The best start had not converged after max_iter={self.max_iter} iterations. Raise max_iter or tol.",
                ConvergenceWarning,
            )
        self._store(self._attributes(best), common, sample.rows.dtype)
        self._derived = {}
        task.end(dict)
        return sample.rows

    def _sample(self, X: Data, sample_weight: Data) -> Sample:
        rows = check_rows(X, self, reset=True, sparse=None)
        weights = check_weights(sample_weight, rows.n)
        self._check_training(rows, weights, rows.n if weights is None else int(np.count_nonzero(weights)))
        total = float(rows.n if weights is None else weights.sum())
        return Sample(rows, weights, self.n_components, self.covariance_type, self.reg_covar, total)

    def _check_training(self, rows: Any, weights: Floats | None, n_weighted: int) -> None:
        k = self.n_components
        check_enough_rows(rows, max(2, k), f"a mixture of n_components={k}")
        if n_weighted < k:
            raise ValueError(f"sample_weight leaves {n_weighted} rows, too few for n_components={k}.")
        check_squares(rows, weights, floor=self.reg_covar < sys.float_info.min)  # otherwise it outweighs what is lost
        require_memory(
            _COPIES_OF_COVARIANCES * 8 * int(k) * rows.d ** (2 if self.covariance_type in MATRICES else 1),
            f"Fitting {k:,} {self.covariance_type} covariances of {rows.d:,} columns",
            "Use covariance_type='diag', ask for fewer components, or reduce the columns first.",
        )

    def _best_run(self, sample: Sample, common: Model, resuming: bool, task: Task) -> Run:
        best = None
        with random_stream(self.random_state) as stream:
            for start in range(1 if resuming else self.n_init):
                subtask = task.begin("start", self.max_iter)
                if self.verbose:
                    print(f"Start {start + 1}")
                run = self._resume(sample) if resuming else self._start(sample, common, stream)
                self._iterate(run, sample, common, subtask)
                if best is None or run.bound > best.bound or best.bound == -math.inf:
                    best = run
                if subtask.end(functools.partial(self._attributes, run)):
                    break
        assert best is not None
        return best

    def _resume(self, sample: Sample) -> Run:
        if np.shape(self.means_) != (sample.k, sample.rows.d):
            raise ValueError(
                f"warm_start needs the {len(self.means_)} components and {np.shape(self.means_)[1]} columns of the "
                f"last fit, and this one has {sample.k} and {sample.rows.d}."
            )
        model = self._model(sample.rows) | {"covariances_": self._precise("covariances_")}
        return Run(model, bound=float(self._precise("lower_bound_")) if self.max_iter else -math.inf)

    def _iterate(self, run: Run, sample: Sample, common: Model, task: Task) -> None:
        began, settled = time.perf_counter(), False
        for iteration in range(1, self.max_iter + 1):
            step = task.begin("iteration")
            if not settled:
                statistics = sample.step(self._gaussians(run.model), run.model["means_"])
                settled = statistics.covariances is run.source  # as a single component's soon are
            if not settled:
                run.model, run.source = self._maximise(statistics, common), statistics.covariances
            run.bound, before = self._lower_bound(statistics, run.model), run.bound
            run.bounds.append(run.bound)
            run.converged = bool(abs(run.bound - before) < self.tol)
            if self.verbose and iteration % self.verbose_interval == 0:
                self._report(f"  Iteration {iteration}", run, began)
            if step.end(functools.partial(self._attributes, run)) or run.converged:
                break
        if self.verbose:
            self._report("  Converged" if run.converged else "  Not converged", run, began)

    def _report(self, event: str, run: Run, began: float) -> None:
        print(
            f"{event}: lower bound {run.bound:.5f}, {time.perf_counter() - began:.3f} s" if self.verbose > 1 else event
        )

    def _attributes(self, run: Run) -> Model:
        cholesky = run.model["precisions_cholesky_"]
        return run.model | {
            "precisions_cholesky_": np.ascontiguousarray(cholesky),
            "precisions_": precisions_of_cholesky(cholesky, self.covariance_type),
            "converged_": run.converged,
            "n_iter_": len(run.bounds),
            "lower_bound_": np.float64(run.bound),
            "lower_bounds_": list(run.bounds),
        }

    def _gaussians(self, model: Model) -> GaussianSet:
        return gaussian_set(
            model["means_"], model["precisions_cholesky_"], self.covariance_type, self._log_weights(model)
        )

    def _model(self, rows: Rows) -> Model:
        """Return the attributes that give the density. Users may have replaced them."""
        kind = self.covariance_type
        shapes = {"means_": ("k", rows.d), "precisions_cholesky_": covariance_shape(kind, "k", rows.d)}
        shapes |= self._weighing()
        self._require_shapes(**shapes)
        if not len(self.means_):
            raise ValueError("means_ has no rows, and a mixture needs a component.")
        model = {name: self._precise(name) for name in shapes if name != "precisions_cholesky_"}
        return model | {"precisions_cholesky_": self._factors(rows)}

    def _factors(self, rows: Rows) -> Floats:
        """Wide ones take as long to prepare as to use on a hundred rows, so they are kept until they change."""
        kind, shown = self.covariance_type, self.precisions_cholesky_
        in_place = rows.n <= _FEW and getattr(shown, "dtype", None) == np.float64
        if kind not in MATRICES or rows.d <= _WIDE or in_place:
            return upper_triangular(self._precise("precisions_cholesky_"), kind)
        derived = self.__dict__.setdefault("_derived", {})  # users also build mixtures without a fit
        if kind not in derived or not is_same_as(shown, derived[kind][0]):
            columns = upper_triangular(self._precise("precisions_cholesky_"), kind).swapaxes(-1, -2)
            derived[kind] = np.array(shown, order="C"), np.ascontiguousarray(columns).swapaxes(-1, -2)
        return derived[kind][1]

    def _rows_and_gaussians(self, X: Data) -> tuple[Rows, GaussianSet]:
        self._require_fitted("means_")
        rows = check_rows(X, self, sparse=None)
        check_squares(rows)
        return rows, self._gaussians(self._model(rows))

    def _dtype_for(self, rows: Rows) -> np.dtype[Any]:
        return np.result_type(rows.dtype, np.asarray(self.means_).dtype)

    def predict(self, X: Data) -> Indices:
        """Return each row's likeliest component."""
        rows, gaussians = self._rows_and_gaussians(X)
        return gaussians.highest_lines(rows)

    def predict_proba(self, X: Data) -> Floats:
        """Return the probability that each row came from each component."""
        rows, gaussians = self._rows_and_gaussians(X)
        return gaussians.shares(rows, self._dtype_for(rows))

    def score_samples(self, X: Data) -> Floats:
        """Return the logarithm of the mixture's density at each row."""
        rows, gaussians = self._rows_and_gaussians(X)
        return gaussians.log_densities(rows).astype(self._dtype_for(rows), copy=False)

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """Return the mean of `score_samples`. `y` is not used."""
        log_likelihood, total = self._log_likelihood(X, sample_weight)
        return log_likelihood / total

    def _log_likelihood(self, X: Data, sample_weight: Data) -> tuple[float, float]:
        """Return that of all of X, and its total weight."""
        rows, gaussians = self._rows_and_gaussians(X)
        weights, logs = check_weights(sample_weight, rows.n), gaussians.log_densities(rows)
        return (float(logs.sum()), rows.n) if weights is None else (float((logs * weights).sum()), float(weights.sum()))

    def sample(self, n_samples: int = 1) -> tuple[Floats, Indices]:
        """Draw rows from the mixture. Return them, grouped by component, and the component of each."""
        self._require_fitted("means_")
        check_params("sample", {"n_samples": integer(1)}, {"n_samples": n_samples})
        kind = self.covariance_type
        self._require_shapes(means_=("k", "d"), covariances_=covariance_shape(kind, "k", "d"), weights_=("k",))
        means, covariances = self._precise("means_"), self._precise("covariances_")
        rows = np.empty((n_samples, means.shape[1]))
        with random_stream(self.random_state) as stream:
            counts = stream.multinomial(n_samples, self._precise("weights_"))
            for c, part in enumerate(np.split(rows, counts.cumsum()[:-1])):
                # As in RandomState.multivariate_normal, the axes of the SVD give the draws their shape.
                if kind == "full" or (kind == "tied" and c == 0):
                    _, variances, axes = np.linalg.svd(covariances[c] if kind == "full" else covariances)
                if kind in MATRICES:
                    np.matmul(stream.standard_normal(part.shape), np.sqrt(variances)[:, None] * axes, out=part)
                else:
                    np.multiply(stream.standard_normal(part.shape), np.sqrt(covariances[c]), out=part)
                part += means[c]
        return rows, np.repeat(np.arange(len(means)), counts)
