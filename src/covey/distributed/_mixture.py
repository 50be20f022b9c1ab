"""Gaussian mixtures on Dask."""

import functools

import numpy as np
from numpy.random import RandomState

from covey import mixture
from covey._core.arrays import Data, Floats
from covey._core.base import public
from covey._core.progress import UNHEARD
from covey._linalg._gaussians import GaussianSet
from covey._linalg._scatter import GivenScatter
from covey._spatial.centres import search_among
from covey.distributed._blocks import Block, Blocks
from covey.distributed._kmeans import KMeans
from covey.distributed._lazy import LazyPredict, LazyScores, snapshot
from covey.distributed._seeding import draw_rows, next_seed, parallel_seeds
from covey.distributed._tasks import is_dask
from covey.mixture._em import Expectation
from covey.mixture._statistics import Sample, SumsAbout, random_sums


@public
class GaussianMixture(LazyPredict, LazyScores, mixture.GaussianMixture):
    """`covey.mixture.GaussianMixture`, with the same parameters and attributes, that also takes Dask collections.

    On those, k-means and "k-means++" are seeded by k-means||, and each block has a random stream of its own.

    Examples
    --------
    >>> import dask.array as da
    >>> from covey.distributed import GaussianMixture
    >>> X = da.from_array([[0], [2], [20], [22]], chunks=3)
    >>> sorted(GaussianMixture(2, random_state=0).fit(X).means_.ravel().round(6).tolist())
    [1.0, 21.0]
    """

    def _sample(self, X: Data, sample_weight: Data) -> Sample:
        if not is_dask(X):
            return super()._sample(X, sample_weight)
        blocks = Blocks(X, self, sample_weight)
        self._check_training(blocks, None, blocks.n_weighted)
        return _SpreadSample(blocks, None, self.n_components, self.covariance_type, self.reg_covar, blocks.total)

    def fit_predict(self, X: Data, y: Data = None, sample_weight: Data = None) -> Data:
        """Fit to X and return its `predict`."""
        return self.fit(X, y, sample_weight).predict(X)

    def predict_proba(self, X: Data) -> Data:
        """Return each row's probability of each component; for a Dask collection, as a lazy array."""
        return self._ask("predict_proba", X)

    def _log_likelihood(self, X: Data, sample_weight: Data) -> tuple[float, float]:
        if not is_dask(X):
            return super()._log_likelihood(X, sample_weight)
        self._require_fitted("means_")
        blocks = Blocks(X, self, sample_weight, reset=False)
        return float(blocks.reduce(_log_likelihood, np.add, snapshot(self))), blocks.total


class _SpreadSample(Sample):
    rows: Blocks

    @functools.cached_property
    def overall(self) -> tuple[Floats, Floats]:
        return self.rows.moments(self._order)[1:]

    def _sums_under(self, gaussians: GaussianSet, cutoffs: Floats, order: str) -> SumsAbout:
        return functools.partial(self.rows.reduce, _expect, np.add, order, gaussians, cutoffs)

    def _sums_by_cluster(self, stream: RandomState) -> tuple[SumsAbout, Floats]:
        centres = KMeans(self.k, random_state=stream)._best_run(self.rows, None, 1, UNHEARD, np.dtype("f8")).centres
        return functools.partial(self.rows.reduce, _sum_clusters, np.add, self._order, centres), centres

    def _sums_at_random(self, pivots: Floats, stream: RandomState) -> Floats:
        return self.rows.reduce(_sum_at_random, np.add, self._order, pivots, next_seed(stream))

    def _draw_rows(self, method: str, stream: RandomState) -> tuple[Floats, float]:
        if method == "k-means++":  # its seeds are means, not rows
            return parallel_seeds(self.rows, self.k, stream, False), 0
        drawn = draw_rows(self.rows, self.k, stream, False)
        return drawn.points, drawn.weights.min()


def _expect(block: Block, order: str, gaussians: GaussianSet, cutoffs: Floats, pivots: Floats) -> Floats:
    expectation = Expectation(block.unscanned, block.weights, order, gaussians)
    expectation.use(gaussians, cutoffs)
    return expectation.sums_about(pivots)


def _sum_clusters(block: Block, order: str, centres: Floats, pivots: Floats) -> Floats:
    rows = block.rows
    labels = search_among(rows, centres).labels()
    return GivenScatter(rows, block.weights, order, len(centres), labels).sums_about(pivots)


def _sum_at_random(block: Block, order: str, pivots: Floats, seed: int) -> Floats:
    return random_sums(block.unscanned, block.weights, order, pivots, RandomState([seed, block.number]))


def _log_likelihood(block: Block, model: GaussianMixture) -> float:
    if block.weights is not None and not block.weights.any():
        return 0.0
    return model._log_likelihood(block.rows, block.weights)[0]
