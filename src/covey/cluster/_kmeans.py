"""k-means."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import RandomState
from sklearn.exceptions import ConvergenceWarning

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Labels
from covey._core.base import fit_method, public, warn
from covey._core.params import ARRAY_LIKE, BOOLEAN, NONE, Constraint, check_params, one_of
from covey._core.progress import UNHEARD, Task, begin_fit
from covey._core.random import Seed, random_stream
from covey._core.validation import check_rows, check_weights
from covey._linalg._moments import column_means
from covey.cluster._assignment import clusters_in_use
from covey.cluster._base_kmeans import BaseKMeans
from covey.cluster._lloyd import Lloyd, Solution, unit_centres
from covey.cluster._partition import LocalPartition, Partition
from covey.cluster._seeding import Init, check_trainable, given_centres, starting_centres


@public
class KMeans(BaseKMeans):
    """Split the rows into clusters around centres, seeking the least sum of squared distances.

    Parameters
    ----------
    n_clusters : int, default=8
        How many clusters to make.
    init : {"k-means++", "random"}, array-like or callable, default="k-means++"
        The starting centres: rows spread by greedy k-means++, rows drawn at random, an array of
        shape (n_clusters, n_features), or the result of `init(X, n_clusters, random_state=...)`.
        A callable gets dense X less its column means, and answers in those coordinates.
    n_init : int or "auto", default="auto"
        How many starts to try; the lowest inertia wins. "auto" is 10 for "random" or a callable,
        and otherwise 1.
    max_iter : int, default=300
        The most iterations from one start.
    tol : float, default=1e-4
        A run ends once the centres' squared moves sum to at most `tol` times the mean variance
        of the columns.
    verbose : int, default=0
        If not 0, print a line for each iteration.
    random_state : int, RandomState or None, default=None
        The source of the random starts.
    copy_x : bool, default=True
        Has no effect: X is never changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Both give Lloyd's result, by whichever exact pruning suits the shape of the data.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means. Only a row's direction counts, centres have unit length,
        `transform` gives cosine distances, and the inertia is their sum. A row of zeros is at
        distance 1 from every centre: it gets label 0 and moves none.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres.
    labels_ : ndarray of shape (n_samples,)
        Each training row's nearest centre.
    inertia_ : float
        The weighted sum of squared distances from the training rows to those centres.
    n_iter_ : int
        Iterations of the winning run.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> from covey.cluster import KMeans
    >>> model = KMeans(2, random_state=0).fit([[0.0], [1.0], [10.0], [11.0]])
    >>> sorted(model.cluster_centers_.ravel().tolist())
    [0.5, 10.5]
    """

    _constraints: ClassVar[dict[str, Constraint]] = BaseKMeans._constraints | {
        "copy_x": BOOLEAN,
        "algorithm": one_of("lloyd", "elkan"),
        "metric": one_of("euclidean", "cosine"),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Init = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Seed = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric

    @fit_method
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the clusters of X, an array, data frame or sparse matrix. `y` is not used."""
        rows = check_rows(X, self, reset=True)
        given_weights = check_weights(sample_weight, rows.n)
        rows, weights = as_clustered(rows, given_weights, self._spherical)
        if weights is not given_weights:
            require_a_direction(np.count_nonzero(np.asarray(weights)))
        best, task = self._solve(rows, weights, X, y, sample_weight)
        if weights is not given_weights:
            best.labels[rows.factors == 0] = 0
            best.inertia += weight_of_zero_rows(rows, given_weights)
        warn_of_empty_clusters(clusters_in_use(best.labels, self.n_clusters), self.n_clusters)
        self.__dict__.update(best.attributes())
        task.end(dict)
        return self

    def _solve(self, rows: Any, weights: Floats | None, X: Data, y: Data, sample_weight: Data) -> tuple[Solution, Task]:
        """The hooks of `_best_run` decide what the rows may be. Callbacks are shown the other three."""
        self._check_training(rows, weights)
        if self.algorithm == "elkan" and self.n_clusters == 1:
            warn("With one cluster, algorithm='elkan' has no distances to skip.", RuntimeWarning)
        n_starts = self._count_starts(when_random=10)

        task = begin_fit(self, X, y, sample_weight, n_starts)
        return self._best_run(rows, weights, n_starts, task, rows.dtype), task

    @property
    def _spherical(self) -> bool:
        return self.metric == "cosine"

    def _best_run(self, rows: Rows, weights: Floats | None, n_starts: int, task: Task, dtype: np.dtype) -> Solution:
        tol = self._absolute_tol(rows)
        best = None
        with random_stream(self.random_state) as stream:
            for start in range(n_starts):
                run = task.begin("start", self.max_iter)
                centres = self._start(rows, weights, stream)
                if self.verbose:
                    print(f"Start {start + 1} of {n_starts}")
                lloyd = Lloyd(self._partition(rows, weights), centres, self._spherical, dtype)
                found = lloyd.run(self.max_iter, tol, run, bool(self.verbose))
                # The same clusters under other numbers are no better, whatever rounding says.
                if best is None or (found.inertia < best.inertia and not self._same_clusters(found, best)):
                    best = found
                if run.end(found.attributes):
                    break
        assert best is not None
        return best

    def _partition(self, rows: Rows, weights: Floats | None) -> Partition:
        return LocalPartition(rows, weights, self.n_clusters)

    def _same_clusters(self, one: Solution, other: Solution) -> bool:
        """Whether each cluster of `one` lies within a cluster of `other`."""
        renamed = np.empty(len(one.centres), np.int32)
        renamed[one.labels] = other.labels
        return np.array_equal(renamed[one.labels], other.labels)

    def _start(self, rows: Rows, weights: Floats | None, stream: RandomState) -> Floats:
        k = self.n_clusters
        if callable(self.init) and not (rows.sparse or self._spherical):
            mean = column_means(rows)
            return given_centres(self.init(rows.matrix - mean, k, random_state=stream), rows.d, k) + mean
        centres = starting_centres(self.init, rows, weights, k, stream)
        if not self._spherical:
            return centres
        if isinstance(self.init, str):  # it runs out of directions if there are fewer than k
            return unit_centres(centres, np.broadcast_to(centres[0], centres.shape))
        return unit_centres(centres)

    def _rows_and_centres(self, X: Data, scan: bool = True) -> tuple[Rows, Floats]:
        if not self._spherical:
            return super()._rows_and_centres(X, scan)
        self._require_fitted("cluster_centers_")
        rows = check_rows(X, self).unit()
        return rows, unit_centres(self._centres(rows))

    def _label(self, rows: Rows, centres: Floats) -> Labels:
        labels = super()._label(rows, centres)
        if self._spherical:
            labels[rows.factors == 0] = 0
        return labels

    def _inertia(self, rows: Rows, centres: Floats, weights: Floats | None) -> float:
        if not self._spherical:
            return super()._inertia(rows, centres, weights)
        # Between unit rows, the cosine distance is half the squared distance.
        squares = super()._inertia(rows, centres, _without_zero_rows(rows, weights))
        return squares / 2 + weight_of_zero_rows(rows, weights)

    def _transform(self, rows: Rows, centres: Floats) -> Floats:
        distances = super()._transform(rows, centres)
        if self._spherical:
            np.square(distances, out=distances)
            distances *= 0.5
            distances[rows.factors == 0] = 1
        return distances


def unrounded_kmeans(rows: Rows, weights: Floats | None, k: int, stream: RandomState) -> Solution:
    """Return what `KMeans` finds from one start in the float64 copy of dense rows."""
    rows = rows.in_row_order()
    check_trainable(rows, weights, k)
    best = KMeans(k, random_state=stream)._best_run(rows, weights, 1, UNHEARD, np.dtype(np.float64))
    warn_of_empty_clusters(clusters_in_use(best.labels, k), k)
    return best


def as_clustered(rows: Rows, weights: Floats | None, spherical: bool) -> tuple[Rows, Floats | None]:
    """Return the rows and weights that Lloyd's algorithm is to see."""
    rows = rows.in_row_order()
    return (unit := rows.unit(), _without_zero_rows(unit, weights)) if spherical else (rows, weights)


def require_a_direction(n_counted: Any) -> None:
    if not n_counted:
        raise ValueError("With metric='cosine', X needs a row that is not all zeros and has weight.")


def warn_of_empty_clusters(found: int, k: int) -> None:
    if found < k:
        warn(f"Only {found} of the {k} clusters have rows. X may have too few distinct ones.", ConvergenceWarning)


def _without_zero_rows(rows: Rows, weights: Floats | None) -> Floats | None:
    """The weights, set to zero for unit rows that have no direction."""
    zero = np.asarray(rows.factors == 0)
    return np.where(zero, 0.0, 1.0 if weights is None else weights) if zero.any() else weights


def weight_of_zero_rows(rows: Rows, weights: Floats | None) -> float:
    zero = np.asarray(rows.factors == 0)
    return float(zero.sum() if weights is None else weights[zero].sum())


_FUNCTION_CONSTRAINTS = {"X": ARRAY_LIKE, "sample_weight": ARRAY_LIKE | NONE, "return_n_iter": BOOLEAN}


@public
def k_means(
    X: Data,
    n_clusters: int,
    *,
    sample_weight: Data = None,
    init: Init = "k-means++",
    n_init: int | str = "auto",
    max_iter: int = 300,
    verbose: int = False,
    tol: float = 1e-4,
    random_state: Seed = None,
    copy_x: bool = True,
    algorithm: str = "lloyd",
    return_n_iter: bool = False,
    metric: str = "euclidean",
) -> tuple[Floats, Labels, float] | tuple[Floats, Labels, float, int]:
    """Fit `KMeans`, which describes the parameters, and return its centres, labels and inertia.

    With `return_n_iter`, the number of iterations follows them.
    """
    given = dict(locals())
    check_params("k_means", _FUNCTION_CONSTRAINTS, given)
    model = KMeans(**{name: given[name] for name in KMeans._constraints}).fit(X, sample_weight=sample_weight)
    result = model.cluster_centers_, model.labels_, model.inertia_
    return (*result, model.n_iter_) if return_n_iter else result
