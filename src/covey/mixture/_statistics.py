"""From responsibilities to what a mixture learns from: each component's weight, mean and covariance."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState

from covey._core._rows import Rows
from covey._core.arrays import Floats
from covey._core.random import RowSampler
from covey._linalg._gaussians import GaussianSet
from covey._linalg._scatter import GivenScatter, centred_sums, mean_and_scatter
from covey.cluster import kmeans_plusplus
from covey.cluster._kmeans import unrounded_kmeans
from covey.mixture._covariances import MATRICES
from covey.mixture._em import Expectation

_GUARD = 10 * float(np.finfo(np.float64).eps)  # scikit-learn's weight for an empty component, placed at zero
_NEGLIGIBLE = 2.0**-53  # a responsibility, as a share of its component's weight
_STEEPEST_FALL = 2.0**-12  # of a weight in one step, before what was neglected may matter
_MOST_BETWEEN = 2.0**14  # the most that a column's scatter may exceed what is left of it within the components
_SHARES_AT_ONCE = 1 << 19


class Statistics(NamedTuple):
    counts: Floats
    means: Floats
    covariances: Floats  # with reg_covar
    log_likelihood: float = 0.0  # the mean over the rows, under the mixture that gave the responsibilities
    entropy: float = 0.0  # their total


SumsAbout = Callable[[Floats], Floats]  # given pivots, returns the raw sums of the rows


class Sample:
    """The rows of one fit, summed as a covariance type needs. Only `overall` and the last four methods read them."""

    def __init__(self, rows: Any, weights: Floats | None, k: int, kind: str, reg_covar: float, total: float) -> None:
        self.rows, self.weights, self.total = rows, weights, total
        self.k, self.kind, self.reg_covar = k, kind, reg_covar
        self._guard = _GUARD * min(1.0, self.total / rows.n)
        self._order = "products" if kind in MATRICES else "squares"
        # Where there is one matrix, the scatter within is found as the total less that between.
        self._by_difference = kind == "tied"
        self._passes: dict[str, Expectation] = {}
        self._shares = np.full(k, 1 / k)  # as the last step found them

    @functools.cached_property
    def overall(self) -> tuple[Floats, Floats]:
        """The mean of all the rows, and their scatter."""
        return mean_and_scatter(self.rows, self.weights, self._order)[1:]

    @functools.cached_property
    def _lone(self) -> Statistics:
        """Those of a single component, which no step changes."""
        return self._finish(np.array([self.total]), *(part[None].copy() for part in self.overall))

    def start(self, method: str, stream: RandomState) -> Statistics:
        """Return the statistics of the responsibilities that `init_params` stands for."""
        if method == "kmeans" and self.k == 1:
            stream.random_sample()  # as its one seed would take
            return self._lone
        if method == "kmeans":
            return self._finish(*self._centred(*self._sums_by_cluster(stream), self._order)[1:])
        if method == "random":
            pivots = np.tile(self.overall[0], (self.k, 1))
            return self._finish(*centred_sums(self._sums_at_random(pivots, stream), pivots, self._order)[:3])
        return self._one_row_each(*self._draw_rows(method, stream))

    def step(self, gaussians: GaussianSet, means: Floats) -> Statistics:
        """Return the statistics of the responsibilities under `gaussians`, which have these means."""
        if self.k == 1:
            sums = self._sums_under(gaussians, np.log2([_NEGLIGIBLE]), "means")(means)
            return Statistics(*self._lone[:3], sums[0] / self.total, sums[1])
        order, expected = "means" if self._by_difference else self._order, self._shares
        sums_about = self._sums_under(gaussians, np.log2(_NEGLIGIBLE * expected), order)
        sums, counts, means, scatters = self._centred(sums_about, means, order)
        self._shares = (counts + self._guard) / self.total
        if (self._shares < _STEEPEST_FALL * expected).any():
            self._shares = np.minimum(self._shares, expected)
            return self.step(gaussians, means)
        if self._by_difference:
            scatters = self._scatter_within(counts, means)[None]
            within = scatters[0].diagonal() + self.total * self.reg_covar
            if (self.overall[1].diagonal() > _MOST_BETWEEN * within).any():
                self._by_difference = False
                return self.step(gaussians, means)
        return Statistics(*self._finish(counts, means, scatters)[:3], sums[0] / self.total, sums[1])

    def _centred(self, sums_about: SumsAbout, pivots: Floats, order: str) -> tuple[Floats, Floats, Floats, Floats]:
        for _ in range(3):  # again if a mean lies far from its pivot, for its new spread
            sums = sums_about(pivots)
            counts, pivots, scatters, precise = centred_sums(sums, pivots, order, self.reg_covar)
            if precise:
                break
        return sums, counts, pivots, scatters

    def _scatter_within(self, counts: Floats, means: Floats) -> Floats:
        mean, scatter = self.overall
        return scatter - _gram((means - mean) * np.sqrt(counts)[:, None])

    def _one_row_each(self, means: Floats, lightest: float) -> Statistics:
        d = self.rows.d
        if self.kind != "tied":
            return self._finish(
                np.ones(self.k), means, np.zeros((self.k, d, d) if self.kind == "full" else (self.k, d))
            )
        # scikit-learn takes the products of all the other rows about zero. Far from it, they would be singular.
        mean, scatter = self.overall
        origin = np.where(self.total * mean**2 > 2.0**36 * (scatter.diagonal() + self.reg_covar), mean, 0)
        products = scatter + self.total * _gram((mean - origin)[None])
        if lightest >= 1:
            products -= _gram(means - origin)
        return self._finish(np.ones(self.k), means, products[None])

    def _finish(self, counts: Floats, means: Floats, scatters: Floats) -> Statistics:
        guarded = counts + self._guard
        drift = means * (self._guard / guarded)[:, None]
        if self.kind == "tied":
            covariances = scatters.sum(axis=0) / guarded.sum()
        else:
            covariances, gaps = scatters, drift * np.sqrt(counts)[:, None]
            if self.kind != "full":
                covariances += gaps**2
            elif (gaps**2 > _NEGLIGIBLE * covariances.diagonal(0, 1, 2)).any():
                covariances += gaps[:, :, None] * gaps[:, None]
            np.divide(covariances.T, guarded, out=covariances.T)
        variances = np.einsum("...ii->...i", covariances) if self.kind in MATRICES else covariances
        variances += self.reg_covar
        return Statistics(guarded, means - drift, covariances.mean(axis=1) if self.kind == "spherical" else covariances)

    def _sums_under(self, gaussians: GaussianSet, cutoffs: Floats, order: str) -> SumsAbout:
        if order not in self._passes:
            self._passes[order] = Expectation(self.rows, self.weights, order, gaussians)
        self._passes[order].use(gaussians, cutoffs)
        return self._passes[order].sums_about

    def _sums_by_cluster(self, stream: RandomState) -> tuple[SumsAbout, Floats]:
        """For the clusters of k-means, and their centres."""
        clusters = unrounded_kmeans(self.rows, self.weights, self.k, stream)
        return GivenScatter(self.rows, self.weights, self._order, self.k, clusters.labels).sums_about, clusters.centres

    def _sums_at_random(self, pivots: Floats, stream: RandomState) -> Floats:
        return random_sums(self.rows, self.weights, self._order, pivots, stream)

    def _draw_rows(self, method: str, stream: RandomState) -> tuple[Floats, float]:
        """A row for each component, and the least of their weights."""
        n, k, weights = self.rows.n, self.k, self.weights
        if method == "k-means++":
            ids = kmeans_plusplus(self.rows.matrix, k, sample_weight=weights, random_state=stream)[1]
        elif weights is None:
            ids = stream.choice(n, k, replace=False)
        else:
            ids = RowSampler(n, weights).draw_distinct(stream, k)
        return self.rows.dense(ids), 1 if weights is None else weights[ids].min()


def random_sums(rows: Rows, weights: Floats | None, order: str, pivots: Floats, stream: RandomState) -> Floats:
    """Return the raw sums under random responsibilities."""
    k, size, sums = len(pivots), _SHARES_AT_ONCE // len(pivots) + 1, np.zeros(1)
    for first in range(0, rows.n, size):
        part = rows.between(first, first + size)
        shares = stream.random_sample((part.n, k))
        shares /= np.einsum("ik->i", shares)[:, None]
        own = None if weights is None else weights[first : first + size]
        sums = sums + GivenScatter(part, own, order, k, shares).sums_about(pivots)
    return sums


def _gram(rows: Floats) -> Floats:
    return np.einsum("ki,kj->ij", rows, rows)  # not BLAS, whose threads would spin through the next pass
