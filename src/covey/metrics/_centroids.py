"""Uses each cluster's centroid to spare the silhouette most of its distances, exactly.

For a row at distance r from the centroid of a cluster of variance v, the mean squared distance to
the cluster is r^2 + v. That gives the mean cosine distance outright. The mean Euclidean distance
lies between r and sqrt(r^2 + v), which shows that most clusters cannot be the row's nearest.
"""

import math

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Floats, Indices
from covey._linalg._moments import group_means
from covey._spatial._tiles import Tiles
from covey._spatial.centres import search_among
from covey.metrics._cluster_distances import sums_to_group, sums_within

_PASS_COST = 16  # of taking a row against a centroid, in distances of a tile
_WORTHWHILE = 0.45  # share of the n^2 distances; the plain sweep computes half
_SAMPLE = 256  # rows from which that share is estimated
_FEWEST_ROWS = 1000


def centroids_may_help(rows: Rows, k: int) -> bool:
    small_enough = k * rows.d <= 2 * rows.n * rows.width  # sparse rows have dense centroids
    return rows.n >= _FEWEST_ROWS and _PASS_COST * k < _WORTHWHILE * rows.n and small_enough


class _Centroids:
    def __init__(self, rows: Rows, clusters: Indices, k: int, weights: Floats | None = None) -> None:
        self.n, labels = rows.n, clusters.astype(np.int32)
        centres, self.sizes = group_means(rows, labels, k, weights)
        self.search = search_among(rows, centres)
        own = np.empty(rows.n)
        self.search.inertia(labels, each=own)
        self.variances = np.bincount(labels, own if weights is None else own * weights) / np.maximum(self.sizes, 1)

    def squares(self, cluster: int, ids: Indices | None = None) -> Floats:
        """The squared distance to one centroid from each row, or from the rows `ids`."""
        out = np.empty(self.n if ids is None else len(ids))
        self.search.inertia(np.full(len(out), cluster, np.int32), None, ids, out)
        return out

    def reach(self, clusters: Indices, ids: Indices | None = None) -> Floats:
        """For rows of these clusters, at least their least mean distance to another."""
        least = np.full(len(clusters), np.inf)
        for cluster, variance in enumerate(self.variances):
            np.minimum(least, self.squares(cluster, ids) + variance, out=least, where=clusters != cluster)
        return np.sqrt(least)


def cosine_distances(rows: Rows, clusters: Indices, sizes: Indices) -> tuple[Floats, Floats]:
    """Return each row's summed distance to its own cluster, and its least mean distance to another."""
    rows = rows.unit()
    zero = np.asarray(rows.factors == 0)  # at distance 1 from every other row
    centroids = _Centroids(rows, clusters, len(sizes), 1.0 - zero)
    within, nearest = np.empty(rows.n), np.full(rows.n, np.inf)
    for cluster, (size, counted) in enumerate(zip(sizes, centroids.sizes, strict=True)):
        sums = counted / 2 * (centroids.squares(cluster) + centroids.variances[cluster]) + (size - counted)
        own = clusters == cluster
        within[own] = sums[own]
        np.minimum(nearest, sums / size, out=nearest, where=~own)
    within[zero], nearest[zero] = sizes[clusters[zero]] - 1, 1
    return within, nearest


def euclidean_distances(rows: Rows, tiles: Tiles, clusters: Indices, sizes: Indices) -> tuple[Floats, Floats] | None:
    """Like `cosine_distances`, or None if the clusters overlap too much for centroids to help."""
    centroids = _Centroids(rows, clusters, len(sizes))
    rounding = 1e-15 * math.sqrt(rows.d) * rows.largest  # of a centroid

    def rivals(cluster: int, reach: Floats, among: Indices, ids: Indices | None = None) -> Indices:
        """The places of the rows for which `cluster` could be the nearest other."""
        limits = reach * (1 + 1e-5) + rounding
        return ((centroids.squares(cluster, ids) <= limits * limits) & (among != cluster)).nonzero()[0]

    sample = np.arange(_SAMPLE) * rows.n // _SAMPLE
    reach = centroids.reach(clusters[sample], sample)
    foreign = sum(size * len(rivals(c, reach, clusters[sample], sample)) for c, size in enumerate(sizes))
    own = np.square(sizes, dtype=float).sum() / 2
    if (own / rows.n + foreign / _SAMPLE + _PASS_COST * len(sizes)) / rows.n > _WORTHWHILE:
        return None

    reach, nearest = centroids.reach(clusters), np.full(rows.n, np.inf)
    for cluster in np.argsort(sizes, kind="stable"):  # what small clusters settle, large ones are spared
        ids = rivals(cluster, np.minimum(reach, nearest), clusters)
        means = sums_to_group(tiles, ids, (clusters == cluster).nonzero()[0]) / sizes[cluster]
        nearest[ids] = np.minimum(nearest[ids], means)
    return sums_within(tiles, clusters, sizes), nearest
