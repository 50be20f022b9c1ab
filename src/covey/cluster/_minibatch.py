"""k-means from small random batches."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import RandomState
from sklearn.utils import check_random_state

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices, Labels
from covey._core.base import fit_method, public, warn
from covey._core.params import BOOLEAN, NONE, Constraint, integer, real
from covey._core.progress import Task, begin_fit
from covey._core.random import RowSampler, Seed, random_stream
from covey._core.validation import check_rows, check_squares, check_weights
from covey._spatial._centres import CentreSearch
from covey._spatial.centres import centre_search, labels_and_inertia
from covey.cluster._base_kmeans import BaseKMeans
from covey.cluster._batch_update import absorb_batch, follow_edits, rounded_centres
from covey.cluster._seeding import Init, starting_centres
from covey.cluster._sums import squared_shifts
from covey.cluster._ties import TieBreaker


@public
class MiniBatchKMeans(BaseKMeans):
    """k-means that moves the centres after each small batch of rows: quicker, and a little worse.

    Parameters
    ----------
    n_clusters : int, default=8
        How many clusters to make.
    init : {"k-means++", "random"}, array-like or callable, default="k-means++"
        The starting centres, as for `KMeans`, chosen among `init_size` random rows. A callable
        gets those rows as they are.
    max_iter : int, default=100
        The most rows that `fit` draws, in multiples of the number in X.
    batch_size : int, default=1024
        Rows in each of `fit`'s batches.
    verbose : int, default=0
        If not 0, print a line for each batch.
    compute_labels : bool, default=True
        Whether to label all of X at the end, for `labels_` and an exact `inertia_`.
    random_state : int, RandomState or None, default=None
        The source of the starts, the batches and the reassignments.
    tol : float, default=0.0
        If above 0, `fit` ends once a batch's squared moves of the centres sum to at most `tol`
        times the mean variance of the columns.
    max_no_improvement : int or None, default=10
        `fit` ends after this many batches in a row that do not lower the smoothed inertia.
    init_size : int, default=None
        Rows drawn for choosing a start. None means three batches, and never fewer than clusters.
    n_init : int or "auto", default="auto"
        How many starts to compare; only the best is run. "auto" is 3 for "random" or a callable,
        and otherwise 1.
    reassignment_ratio : float, default=0.01
        A centre that has drawn less than this share of the heaviest one's weight is moved to a
        random row.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres.
    labels_ : ndarray of shape (n_samples,)
        Each training row's nearest centre, if `compute_labels`.
    inertia_ : float
        The weighted sum of squared distances to those centres; without `compute_labels`, an
        estimate from the batches.
    n_iter_ : int
        The rows that `fit` drew, in multiples of the number in X, rounded up.
    n_steps_ : int
        The batches so far.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.
    """

    _constraints: ClassVar[dict[str, Constraint]] = BaseKMeans._constraints | {
        "batch_size": integer(1),
        "compute_labels": BOOLEAN,
        "max_no_improvement": integer(0) | NONE,
        "init_size": integer(1) | NONE,
        "reassignment_ratio": real(0),
    }

    n_steps_: int
    _counts: Floats  # the weight that each centre stands for
    _batch_size: int
    _rows_since_reassigning: int
    _unrounded_centres: Floats | None  # kept when `cluster_centers_` is float32
    _stream: RandomState  # of partial_fit

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Init = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Seed = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio

    @fit_method
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the clusters of X, drawing rows in proportion to their weight. `y` is not used."""
        rows = check_rows(X, self, reset=True).in_row_order()
        weights = check_weights(sample_weight, rows.n)
        init_size, n_starts = self._reset(rows, weights)
        max_steps = int(self.max_iter) * rows.n // self._batch_size

        task = begin_fit(self, X, y, sample_weight, max_steps)
        with random_stream(self.random_state) as stream:
            centres = self._best_start(rows, weights, init_size, n_starts, stream)
            mean_inertia = self._run(rows, weights, centres, max_steps, stream, task)
        self.n_iter_ = math.ceil(self.n_steps_ * self._batch_size / rows.n)
        self.inertia_ = mean_inertia * float(rows.n if weights is None else weights.sum())
        self._publish(rows, weights, centres, rows.dtype)
        task.end(dict)
        return self

    @fit_method
    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Move the centres with all of X as one batch; the first call also chooses the start."""
        first = not hasattr(self, "cluster_centers_")
        rows = check_rows(X, self, reset=first).in_row_order()
        weights = check_weights(sample_weight, rows.n)
        if not hasattr(self, "_stream"):
            self._stream = check_random_state(self.random_state)
        if first:
            centres = self._start(rows, weights, self._reset(rows, weights)[0], self._stream)
        else:
            check_squares(rows, weights)
            centres = self._resume(rows)

        task = begin_fit(self, X, y, sample_weight, name="partial_fit")
        ids = np.arange(rows.n)
        labels = self._label_batch(centre_search(rows, len(centres)), rows, ids, centres)
        self._absorb(rows, ids, labels, weights, centres, self._stream)
        self._publish(rows, weights, centres, rows.dtype if first else np.asarray(self.cluster_centers_).dtype)
        task.end(dict)
        return self

    def _reset(self, rows: Rows, weights: Floats | None) -> tuple[int, int]:
        """Forget all batches. Returns the rows to draw for a start, and the number of starts."""
        self._check_training(rows, weights)
        k = self.n_clusters
        self._batch_size = min(int(self.batch_size), rows.n)
        self._counts, self._rows_since_reassigning, self.n_steps_ = np.zeros(k), 0, 0
        if self.init_size is not None and self.init_size < k:
            warn(f"init_size={self.init_size} is below n_clusters={k}; using {3 * k}.", RuntimeWarning)
        init_size = self.init_size or 3 * self._batch_size
        return min(init_size if init_size >= k else 3 * k, rows.n), self._count_starts(when_random=3)

    def _resume(self, rows: Rows) -> Floats:
        """Return centres that are safe to write into, and make the counts so."""
        centres, unrounded = self._centres(rows), self._unrounded_centres
        if centres.shape != (len(self._counts), self.n_features_in_):
            raise ValueError(f"cluster_centers_ has shape {centres.shape}, which is not the one that was fitted.")
        self._counts = self._counts.copy()
        if unrounded is None or np.asarray(self.cluster_centers_).dtype != np.float32:
            return centres.astype(np.float64)
        # These are reused in place. Should the step fail, the next finds that they have strayed
        # from `cluster_centers_` and takes that instead, as it does after an edit.
        unrounded = np.require(unrounded, requirements=["C", "W"])
        follow_edits(centres.astype(np.float32, copy=False), unrounded)
        return unrounded

    def _start(self, rows: Rows, weights: Floats | None, init_size: int, stream: RandomState) -> Floats:
        if init_size < rows.n:
            ids = stream.randint(0, rows.n, init_size)
            needed = self.n_clusters if isinstance(self.init, str) and self.init == "random" else 1
            if weights is not None and np.count_nonzero(weights[ids]) < needed:  # few rows have weight
                ids = RowSampler(rows.n, weights).draw(stream, init_size)
            rows, weights = rows.subset(ids), None if weights is None else weights[ids]
        return starting_centres(self.init, rows, weights, self.n_clusters, stream)

    def _best_start(
        self, rows: Rows, weights: Floats | None, init_size: int, n_starts: int, stream: RandomState
    ) -> Floats:
        judges = stream.randint(0, rows.n, init_size).astype(np.intp, copy=False)
        starts = (self._start(rows, weights, init_size, stream) for _ in range(n_starts))
        if n_starts == 1:
            return next(starts)
        search = centre_search(rows, self.n_clusters, init_size)

        def inertia(centres: Floats) -> float:
            search.set_centres(centres)
            return search.labels_and_inertia(None if weights is None else weights[judges], judges)[1]

        return min(starts, key=inertia)

    def _run(
        self,
        rows: Rows,
        weights: Floats | None,
        centres: Floats,
        max_steps: int,
        stream: RandomState,
        task: Task,
    ) -> float:
        """Move `centres` in place, batch after batch. Returns the smoothed inertia of a row."""
        size, tol = self._batch_size, self._absolute_tol(rows)
        sampler, search = RowSampler(rows.n, weights), centre_search(rows, self.n_clusters, size)
        trend = _Trend(min(2 * size / (rows.n + 1), 1))
        patience = math.inf if self.max_no_improvement is None else self.max_no_improvement

        def so_far() -> dict[str, Any]:
            return {"cluster_centers_": centres.astype(rows.dtype)}

        while self.n_steps_ < max_steps:
            step = task.begin("batch")
            ids, before = sampler.draw(stream, size), centres.copy() if tol else centres
            labels = self._label_batch(search, rows, ids, centres)
            trend.add(search.inertia(labels, None, ids) / size)
            self._absorb(rows, ids, labels, None, centres, stream)
            if self.verbose:
                print(f"Batch {self.n_steps_} of at most {max_steps}: smoothed inertia of a row {trend.level}")
            if step.end(so_far):
                break
            still = self.n_steps_ > 1 and tol > 0 and squared_shifts(before, centres)[1] <= tol
            if still or (self.n_steps_ > 1 and trend.stalled >= patience):
                if self.verbose:
                    print(f"Converged: the {'centres barely move' if still else 'inertia has stopped falling'}")
                break
        return trend.level

    def _label_batch(self, search: CentreSearch, rows: Rows, ids: Indices, centres: Floats) -> Labels:
        search.set_centres(centres)
        if self.n_steps_:
            return search.labels(ids)
        ties = TieBreaker(search, rows, lambda: 0.0)
        labels = search.labels(ids)
        ties.apply(centres, labels, ids)
        return labels

    def _absorb(
        self,
        rows: Rows,
        ids: Indices,
        labels: Labels,
        weights: Floats | None,
        centres: Floats,
        stream: RandomState,
    ) -> None:
        """Take one step, in place."""
        self._rows_since_reassigning += self._batch_size
        due = self._rows_since_reassigning >= 10 * len(centres) or not self._counts.all()
        absorb_batch(rows, ids, labels, weights, centres, self._counts)
        if due:
            self._rows_since_reassigning = 0
            self._reassign(rows, ids, centres, stream)
        self.n_steps_ += 1

    def _reassign(self, rows: Rows, ids: Indices, centres: Floats, stream: RandomState) -> None:
        """Move centres that draw little weight onto rows of the batch, half as many as it has at most."""
        counts = self._counts
        light = counts < self.reassignment_ratio * counts.max()
        if not light.any():
            return
        if np.count_nonzero(light) > len(ids) / 2:
            light[np.argsort(counts)[len(ids) // 2 :]] = False
        moved = np.count_nonzero(light)
        if moved == len(counts):
            raise ValueError(f"reassignment_ratio={self.reassignment_ratio} would reassign every centre.")
        if moved:
            centres[light] = rows.dense(ids[stream.permutation(len(ids))[:moved]])
            counts[light] = counts[~light].min()  # or the next round would move them again
            if self.verbose:
                print(f"Moved {moved} centres that drew few rows")

    def _publish(self, rows: Rows, weights: Floats | None, centres: Floats, dtype: np.dtype) -> None:
        single = dtype == np.float32
        self.cluster_centers_ = rounded_centres(centres) if single else centres
        self._unrounded_centres = centres if single else None
        if self.compute_labels:
            self.labels_, self.inertia_ = labels_and_inertia(rows, self._centres(rows), weights)
        else:
            self.__dict__.pop("labels_", None)


class _Trend:
    """A moving average of the batches' inertia, and how long it has failed to fall."""

    def __init__(self, rate: float) -> None:
        self.rate, self.seen, self.stalled = rate, 0, 0
        self.level = self.lowest = math.inf

    def add(self, inertia: float) -> None:
        self.seen += 1
        # The first batch judges the start and not the fit, so the second replaces it.
        if self.seen <= 2:
            self.level = self.lowest = inertia
            return
        self.level = self.level * (1 - self.rate) + inertia * self.rate
        self.stalled = 0 if self.level < self.lowest else self.stalled + 1
        self.lowest = min(self.lowest, self.level)
