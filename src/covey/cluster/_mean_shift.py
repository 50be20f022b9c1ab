"""Mean shift with a flat kernel."""

from typing import ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin

from covey._core._pool import JobLimit
from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices
from covey._core.base import Estimator, fit_method, public, warn
from covey._core.params import (
    ARRAY_LIKE,
    BOOLEAN,
    N_JOBS,
    NONE,
    POSITIVE,
    RANDOM_STATE,
    Constraint,
    check_params,
    integer,
    interval,
)
from covey._core.progress import begin_fit
from covey._core.random import Seed, random_stream
from covey._core.validation import check_rows, check_squares
from covey._spatial._copies import find_copies
from covey._spatial._dense_tiles import DenseTiles
from covey._spatial.centres import checked_centres, nearest_centres
from covey._spatial.index import NeighbourIndex
from covey._spatial.tiles import computed_once
from covey.cluster._balls import Balls, kth_least

_SETTLED = 1e-3  # a step, as a share of the bandwidth
_MOST_FOR_A_SEARCH = 100  # neighbours
_PEAKS_AT_ONCE = 512


@public
class MeanShift(ClusterMixin, Estimator):
    """Find clusters as peaks of density, by moving seeds to the mean of the rows around them.

    Parameters
    ----------
    bandwidth : float or None, default=None
        The radius around a seed. None is `estimate_bandwidth(X)`, whose time is quadratic in the rows.
    seeds : array-like of shape (n_seeds, n_features) or None, default=None
        Where to start. None is every row, or see `bin_seeding`.
    bin_seeding : bool, default=False
        Whether to start instead from the cells of a grid that hold rows, which is quicker.
    min_bin_freq : int, default=1
        The fewest rows in such a cell.
    cluster_all : bool, default=True
        If False, a row further than `bandwidth` from every centre gets the label -1.
    n_jobs : int or None, default=None
        The most threads to use. None is all cores.
    max_iter : int, default=300
        The most steps of a seed, after its first.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The peaks, the densest first. None is within `bandwidth` of another.
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest peak.
    n_iter_ : int
        The most steps that a seed took after its first.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> from covey.cluster import MeanShift
    >>> MeanShift(bandwidth=2).fit([[0.0], [1.0], [2.0], [10.0], [11.0]]).cluster_centers_.tolist()
    [[1.0], [10.5]]
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "bandwidth": POSITIVE | NONE,
        "seeds": ARRAY_LIKE | NONE,
        "bin_seeding": BOOLEAN,
        "min_bin_freq": integer(1),
        "cluster_all": BOOLEAN,
        "n_jobs": N_JOBS,
        "max_iter": integer(0),
    }

    def __init__(
        self,
        *,
        bandwidth: float | None = None,
        seeds: Data = None,
        bin_seeding: bool = False,
        min_bin_freq: int = 1,
        cluster_all: bool = True,
        n_jobs: int | None = None,
        max_iter: int = 300,
    ) -> None:
        self.bandwidth = bandwidth
        self.seeds = seeds
        self.bin_seeding = bin_seeding
        self.min_bin_freq = min_bin_freq
        self.cluster_all = cluster_all
        self.n_jobs = n_jobs
        self.max_iter = max_iter

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the peaks of X. `y` is not used."""
        with JobLimit(self.n_jobs):
            rows = check_rows(X, self, reset=True, sparse=None)
            check_squares(rows, floor=True)
            task = begin_fit(self, X, y, None)
            bandwidth = _bandwidth(rows, 0.3) if self.bandwidth is None else self.bandwidth
            peaks, counts, self.n_iter_ = _climb(rows, self._seeds(rows, bandwidth), bandwidth, self.max_iter)
            if not len(peaks):
                raise ValueError(f"No row is within bandwidth={bandwidth} of any seed. Raise it, or use other seeds.")
            self.cluster_centers_ = centres = _densest_apart(peaks, counts, bandwidth)
            self._round(rows.dtype, "cluster_centers_")
            self.labels_ = nearest_centres(rows, centres, np.inf if self.cluster_all else bandwidth)
        task.end(dict)
        return self

    def _seeds(self, rows: Rows, bandwidth: float) -> Floats:
        if self.seeds is not None:
            return checked_centres(self.seeds, rows, "seeds")
        return get_bin_seeds(rows.matrix, bandwidth, self.min_bin_freq) if self.bin_seeding else rows.matrix

    def predict(self, X: Data) -> Indices:
        """Return each row's nearest peak."""
        self._require_fitted("cluster_centers_")
        with JobLimit(self.n_jobs):
            rows = check_rows(X, self, sparse=None)
            return nearest_centres(rows, checked_centres(self._precise("cluster_centers_"), rows, "cluster_centers_"))


def _distinct(points: Floats) -> Floats:
    return points[find_copies(Rows(points)).distinct] if len(points) > 1 else points


def _climb(rows: Rows, seeds: Floats, bandwidth: float, max_iter: int) -> tuple[Floats, Indices, int]:
    """Return where the seeds end, how many rows were around them, and the last iteration.

    All step together, so seeds that meet go on as one.
    """
    balls, points, peaks, sizes = Balls(rows, bandwidth), np.asarray(seeds, np.float64), [], []
    for iteration in range(max_iter + 1):
        points = np.ascontiguousarray(_distinct(points))
        means, counts = balls.means_about(points)
        gaps = means - points
        done = (np.sqrt(np.einsum("ij,ij->i", gaps, gaps)) <= _SETTLED * bandwidth) | (iteration == max_iter)
        peaks.append(means[done & (counts > 0)])
        sizes.append(counts[done & (counts > 0)])
        points = means[~done]
        if not len(points):
            break
    return np.concatenate(peaks), np.concatenate(sizes), iteration


def _densest_apart(peaks: Floats, counts: Indices, bandwidth: float) -> Floats:
    """Keep each peak, from the densest on, unless one that was kept is within `bandwidth`."""
    peaks = _distinct(peaks[np.lexsort((*peaks.T[::-1], counts))[::-1]])
    index, kept, first = NeighbourIndex(peaks, "euclidean", {}), np.ones(len(peaks), bool), 0
    while len(batch := first + np.flatnonzero(kept[first:])[: _PEAKS_AT_ONCE + first // 4]):
        starts, near, _ = index.within(
            Rows(peaks[batch]), np.array([bandwidth], float), with_distances=False, by_distance=False
        )
        for place in np.flatnonzero(np.diff(starts) > 1).tolist():
            if kept[batch[place]]:
                kept[near[starts[place] : starts[place + 1]]], kept[batch[place]] = False, True
        first = batch[-1] + 1
    return peaks[kept]


def _bandwidth(rows: Rows, quantile: float) -> float:
    k = max(1, int(rows.n * quantile))
    if k <= min(_MOST_FOR_A_SEARCH, rows.n // 50):
        return NeighbourIndex(rows.matrix, "euclidean", {}, rows).nearest(None, k)[0][:, -1].mean()
    return np.sqrt(kth_least(computed_once(DenseTiles(rows, rows, "sqeuclidean", rows.n, False), rows), k)).mean()


@public
def estimate_bandwidth(
    X: Data, *, quantile: float = 0.3, n_samples: int | None = None, random_state: Seed = 0, n_jobs: int | None = None
) -> float:
    """Return the mean distance within which a row has `quantile` of the rows, itself among them.

    The time is quadratic in the rows. `n_samples` keeps only so many, drawn by `random_state`.
    """
    sizes = {"X": ARRAY_LIKE, "quantile": interval(0, 1, "both"), "n_samples": integer(1) | NONE}
    check_params("estimate_bandwidth", sizes | {"random_state": RANDOM_STATE, "n_jobs": N_JOBS}, locals())
    with JobLimit(n_jobs), random_stream(random_state) as stream:
        rows = check_rows(X, sparse=None)
        check_squares(rows, floor=True)
        return _bandwidth(rows if n_samples is None else rows.subset(stream.permutation(rows.n)[:n_samples]), quantile)


@public
def get_bin_seeds(X: Data, bin_size: float, min_bin_freq: int = 1) -> Floats:
    """Return the points of a grid, `bin_size` apart, that are the nearest for at least `min_bin_freq` rows."""
    X = check_rows(X, sparse=None).matrix
    if bin_size == 0:
        return X
    cells = check_rows(np.round(np.divide(X, bin_size, dtype=np.float64)) + 0.0, name="X over bin_size")
    firsts = find_copies(cells).firsts
    seeds = cells.matrix[
        np.bincount(np.arange(cells.n) if firsts is None else firsts, minlength=cells.n) >= min_bin_freq
    ]
    if len(seeds) == len(X):
        warn(f"At bin_size={bin_size} each row has a cell of its own, so the rows are the seeds.", UserWarning)
        return X
    fits_float32 = cells.largest < 2**12 and 1e-30 < bin_size < 1e30  # which scikit-learn always gives
    return seeds.astype(np.float32 if fits_float32 else np.float64) * bin_size


@public
def mean_shift(
    X: Data,
    *,
    bandwidth: float | None = None,
    seeds: Data = None,
    bin_seeding: bool = False,
    min_bin_freq: int = 1,
    cluster_all: bool = True,
    max_iter: int = 300,
    n_jobs: int | None = None,
) -> tuple[Floats, Indices]:
    """Fit `MeanShift`, which describes the parameters, and return its centres and labels."""
    given = dict(locals())
    check_params("mean_shift", {"X": ARRAY_LIKE}, given)
    model = MeanShift(**{name: given[name] for name in MeanShift._constraints}).fit(X)
    return model.cluster_centers_, model.labels_
