"""k-means on Dask."""

from contextlib import ExitStack
from typing import Any, Self

import numpy as np
from numpy.random import RandomState

from covey import cluster
from covey._core.arrays import Data, Floats
from covey._core.base import fit_method, public
from covey._linalg._moments import column_moments
from covey.cluster._kmeans import as_clustered, require_a_direction, warn_of_empty_clusters, weight_of_zero_rows
from covey.cluster._lloyd import Solution, unit_centres
from covey.cluster._partition import Partition
from covey.cluster._seeding import given_centres
from covey.distributed._blocks import Block, Blocks, Moments
from covey.distributed._lazy import LazyPredict, LazyTransform, snapshot
from covey.distributed._partition import SpreadPartition
from covey.distributed._seeding import draw_rows, parallel_seeds
from covey.distributed._tasks import is_dask


@public
class KMeans(LazyPredict, LazyTransform, cluster.KMeans):
    """`covey.cluster.KMeans`, with the same parameters and attributes, that also takes Dask arrays and data frames.

    On those, `init="k-means++"` is k-means||, a callable `init` gets X as a Dask array, and `labels_` is a lazy array
    that is not pickled.

    Examples
    --------
    >>> import dask.array as da
    >>> from covey.distributed import KMeans
    >>> model = KMeans(2, random_state=0).fit(da.from_array([[0], [1], [10], [11]], chunks=3))
    >>> sorted(model.cluster_centers_.ravel().tolist())
    [0.5, 10.5]
    """

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the clusters of X. `y` is not used."""
        return (self._fit_blocks if is_dask(X) else super().fit)(X, y, sample_weight)

    @fit_method
    def _fit_blocks(self, X: Data, y: Data, sample_weight: Data) -> Self:
        blocks = Blocks(X, self, sample_weight)
        idle, counted = blocks.reduce(_zero_rows, np.add) if self._spherical else (0.0, blocks.n_weighted)
        blocks.largest, blocks.n_weighted = 1.0 if self._spherical else blocks.largest, int(counted)
        require_a_direction(counted)
        best, task = self._solve(blocks, None, X, y, sample_weight)
        best.inertia += idle
        warn_of_empty_clusters(len(np.unique(best.centres, axis=0)), self.n_clusters)
        self.__dict__.update(best.attributes())
        self.labels_ = self.predict(X)
        task.end(dict)
        return self

    def _best_run(self, rows: Any, *args: Any) -> Solution:
        with ExitStack() as self._releases:
            try:
                return super()._best_run(rows, *args)
            finally:
                del self._releases

    def _partition(self, rows: Any, weights: Floats | None) -> Partition:
        if not isinstance(rows, Blocks):
            return super()._partition(rows, weights)
        self._releases.close()  # the last start's
        partition = SpreadPartition(rows, self._spherical)
        self._releases.callback(partition.release)
        return partition

    def _absolute_tol(self, rows: Any) -> float:
        if not (isinstance(rows, Blocks) and self.tol):
            return super()._absolute_tol(rows)
        return self.tol * float(rows.reduce(_spread, Moments.__or__, self._spherical).scatter.mean()) / rows.n

    def _same_clusters(self, one: Solution, other: Solution) -> bool:
        if one.labels is not None:
            return super()._same_clusters(one, other)
        return np.allclose(np.sort(one.centres, axis=0), np.sort(other.centres, axis=0), rtol=1e-14, atol=0)

    def _start(self, rows: Any, weights: Floats | None, stream: RandomState) -> Floats:
        if not isinstance(rows, Blocks):
            return super()._start(rows, weights, stream)
        k = self.n_clusters
        if not isinstance(self.init, str):
            given = self.init(rows.array, k, random_state=stream) if callable(self.init) else self.init
            centres = given_centres(given, rows.d, k)
        elif self.init == "k-means++":
            centres = parallel_seeds(rows, k, stream, self._spherical)
        elif rows.n_weighted < k:
            raise ValueError(f"init='random' needs n_clusters={k} rows whose sample_weight is not zero.")
        else:
            centres = draw_rows(rows, k, stream, self._spherical).points
        return unit_centres(centres) if self._spherical else centres

    def fit_transform(self, X: Data, y: Data = None, sample_weight: Data = None) -> Data:
        """Fit to X and return its `transform`."""
        return self.fit(X, y, sample_weight).transform(X)

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """Return minus the inertia of X: higher is better."""
        if not is_dask(X):
            return super().score(X, y, sample_weight)
        self._require_fitted("cluster_centers_")
        return float(Blocks(X, self, sample_weight, reset=False).reduce(_score, np.add, snapshot(self)))


def _zero_rows(block: Block) -> Floats:
    """The weight of the rows that have no direction, and how many others have weight."""
    rows, weights = as_clustered(block.rows, block.weights, True)
    return np.array(
        [weight_of_zero_rows(rows, block.weights), rows.n if weights is None else np.count_nonzero(weights)]
    )


def _spread(block: Block, spherical: bool) -> Moments:
    rows = block.rows.unit() if spherical else block.rows
    means, variances = column_moments(rows)
    return Moments(rows.n, means, variances * rows.n)


def _score(block: Block, model: KMeans) -> float:
    if block.weights is not None and not block.weights.any():
        return 0.0
    return model.score(block.rows, sample_weight=block.weights)
