"""Affinity propagation."""

import contextlib
import math
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices
from covey._core.base import Estimator, fit_method, public, warn
from covey._core.detached import detached
from covey._core.memory import require_memory
from covey._core.params import (
    ARRAY_LIKE,
    BOOLEAN,
    NONE,
    RANDOM_STATE,
    VERBOSE,
    Constraint,
    check_params,
    integer,
    interval,
    one_of,
)
from covey._core.progress import begin_fit
from covey._core.random import Seed, random_stream
from covey._core.threads import one_blas_thread
from covey._core.validation import check_pairwise, check_rows, check_squares
from covey._linalg._moments import column_moments
from covey._spatial.centres import checked_centres, nearest_centres
from covey._spatial.tiles import tiles_between
from covey.cluster._messages import Messages

_VALUES_AT_ONCE = 1 << 15
_FARTHEST_FOR_PRODUCTS = 2.0**12  # the rows' squared distance from zero, over their variance


@public
class AffinityPropagation(ClusterMixin, Estimator):
    """Let the rows choose some among themselves as exemplars, by passing messages.

    Parameters
    ----------
    damping : float, default=0.5
        The share of a message, from 0.5 to under 1, that it keeps at each step. More prevents oscillation.
    max_iter : int, default=200
        The most steps.
    convergence_iter : int, default=15
        It stops once the exemplars have stayed the same for so many.
    copy : bool, default=True
        Has no effect: X is never changed.
    preference : float, array-like of shape (n_samples,) or None, default=None
        Each row's similarity to itself; a higher one gives more clusters. None is the median similarity.
    affinity : {"euclidean", "precomputed"}, default="euclidean"
        The similarity is minus the squared distance, or X holds it.
    verbose : bool, default=False
        Whether to print how it ended.
    random_state : int, RandomState or None, default=None
        The source of the slight noise that breaks ties.

    Attributes
    ----------
    cluster_centers_indices_ : ndarray of shape (n_clusters,)
        The exemplars.
    cluster_centers_ : ndarray or CSR matrix of shape (n_clusters, n_features)
        Their rows, unless the similarities were precomputed.
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster, or -1 if there is no exemplar.
    affinity_matrix_ : ndarray of shape (n_samples, n_samples)
        The similarities, with the preferences on the diagonal.
    n_iter_ : int
        The steps taken.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> from covey.cluster import AffinityPropagation
    >>> X = [[0.0], [1.0], [2.0], [10.0], [11.0], [12.0]]
    >>> AffinityPropagation(random_state=0).fit(X).cluster_centers_.tolist()
    [[1.0], [11.0]]
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "damping": interval(0.5, 1, "left"),
        "max_iter": integer(1),
        "convergence_iter": integer(1),
        "copy": BOOLEAN,
        "preference": interval(-math.inf, math.inf, "neither") | ARRAY_LIKE | NONE,
        "affinity": one_of("euclidean", "precomputed"),
        "verbose": VERBOSE,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        *,
        damping: float = 0.5,
        max_iter: int = 200,
        convergence_iter: int = 15,
        copy: bool = True,
        preference: Data = None,
        affinity: str = "euclidean",
        verbose: int = False,
        random_state: Seed = None,
    ) -> None:
        self.damping = damping
        self.max_iter = max_iter
        self.convergence_iter = convergence_iter
        self.copy = copy
        self.preference = preference
        self.affinity = affinity
        self.verbose = verbose
        self.random_state = random_state

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the exemplars of X, which holds rows or precomputed similarities. `y` is not used."""
        given = self.affinity == "precomputed"
        rows = check_rows(X, self, reset=True, sparse=None if given else "csr")
        if given:
            check_pairwise(rows, "similarities")
        alternative = "Fit a sample and predict the rest, or use KMeans, Birch or HDBSCAN."
        require_memory(16 * rows.n**2, f"The similarities and messages of {rows.n:,} rows", alternative)
        check_squares(rows, floor=not given)
        task = begin_fit(self, X, y, None)
        similarities = np.array(rows.matrix, np.float64, order="C") if given else _similarities(rows)
        self.cluster_centers_indices_, self.labels_, self.n_iter_ = self._cluster(similarities)
        self.affinity_matrix_ = similarities.astype(rows.dtype, copy=False)
        self.__dict__.pop("cluster_centers_", None)
        if not given:
            self.cluster_centers_ = rows.matrix[self.cluster_centers_indices_]
        task.end(dict)
        return self

    def _preferences(self, similarities: Floats) -> Floats:
        if self.preference is None:
            return np.array([detached(lambda: _median(similarities), similarities.size)])
        preferences = np.asarray(self.preference, np.float64).ravel()
        if len(preferences) not in (1, len(similarities)) or not np.abs(preferences).max() < 1e290:
            raise ValueError(f"preference must be one finite number, or one for each of the {len(similarities)} rows.")
        return preferences

    def _cluster(self, similarities: Floats) -> tuple[Indices, Indices, int]:
        n, preferences = len(similarities), self._preferences(similarities)
        if n == 1 or (np.ptp(preferences) == 0 and _all_alike(similarities)):
            warn("All rows are equally similar, so the choice of exemplars is arbitrary.", UserWarning)
            apart = preferences[0] > similarities[0, -1]
            return (np.arange(n), np.arange(n), 0) if apart else (np.zeros(1, np.intp), np.zeros(n, np.intp), 0)
        np.fill_diagonal(similarities, preferences)
        with random_stream(self.random_state) as stream:
            size = 1 + _VALUES_AT_ONCE // n
            for part in (similarities[first : first + size] for first in range(0, n, size)):
                part += (2.0**-52 * part + 100 * 2.0**-1022) * stream.standard_normal(part.shape)
        exemplars, steps, converged = self._pass_messages(similarities)
        if self.verbose:
            print(f"{'Converged' if converged else 'Not converged'} after {steps} steps")
        if not converged:
            outcome = "Its clusters may be poor" if len(exemplars) else "It has no clusters, and every label is -1"
            warn(f"Affinity propagation did not converge. {outcome}. Raise damping or max_iter.", ConvergenceWarning)
        return (*_refined(similarities, exemplars), steps) if len(exemplars) else (exemplars, np.full(n, -1), steps)

    def _pass_messages(self, similarities: Floats) -> tuple[Indices, int, bool]:
        messages, last, streak, converged = Messages(similarities, self.damping), b"", 0, False
        for step in range(1, self.max_iter + 1):
            chosen = messages.step()
            streak, last = streak + 1 if chosen.tobytes() == last else 1, chosen.tobytes()
            if converged := bool(step > self.convergence_iter <= streak and chosen.any()):
                break
        return np.flatnonzero(chosen), step, converged

    def predict(self, X: Data) -> Indices:
        """Return each row's nearest exemplar."""
        self._require_fitted("labels_")
        rows = check_rows(X, self)
        if not hasattr(self, "cluster_centers_"):
            raise ValueError("predict needs the exemplars' rows, which affinity='precomputed' does not give.")
        if not self.cluster_centers_.shape[0]:
            warn("The fit did not converge and has no exemplars, so every label is -1.", ConvergenceWarning)
            return np.full(rows.n, -1)
        return nearest_centres(rows, checked_centres(self.cluster_centers_, rows, "cluster_centers_"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.affinity == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags


def _similarities(rows: Rows) -> Floats:
    """Minus the squared distances. Their last bits break ties, so near zero they are rounded as scikit-learn's are."""
    means, variances = column_moments(rows)
    if rows.sparse or (means**2).sum() > _FARTHEST_FOR_PRODUCTS * variances.sum():
        squares = np.empty((rows.n, rows.n))
        tiles_between(rows, rows, "sqeuclidean", {}, min(rows.n, 2048)).matrix(squares)
        return np.negative(squares, out=squares)
    X = np.ascontiguousarray(rows.matrix, np.float64)
    with one_blas_thread if rows.d < 200 else contextlib.nullcontext():
        products = detached(lambda: X @ X.T, rows.n**2)
    norms, size = np.einsum("ij,ij->i", X, X), 1 + _VALUES_AT_ONCE // rows.n
    for first in range(0, rows.n, size):
        part = products[first : first + size]
        np.minimum(2 * part - norms[first : first + size, None] - norms, 0, out=part)
    np.fill_diagonal(products, 0)
    return products


def _median(matrix: Floats) -> float:
    values, middle = matrix.flatten(), matrix.size // 2
    values.partition(middle)  # np.median asks for several places at once, which NumPy does far more slowly
    return float(values[middle] if matrix.size % 2 else (values[:middle].max() + values[middle]) / 2)


def _all_alike(similarities: Floats) -> bool:
    value = similarities[0, -1]
    return all((np.delete(row, i) == value).all() for i, row in enumerate(similarities))


def _assigned(similarities: Floats, exemplars: Indices) -> Indices:
    labels = similarities.take(exemplars, axis=1).argmax(axis=1)
    labels[exemplars] = np.arange(len(exemplars))
    return labels


def _refined(similarities: Floats, exemplars: Indices) -> tuple[Indices, Indices]:
    """Make each cluster's exemplar the member that the others like best, and assign the rows again."""
    labels = _assigned(similarities, exemplars)
    clusters = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
    best = np.array([members[similarities[members[:, None], members].sum(axis=0).argmax()] for members in clusters])
    exemplars, labels = np.unique(best[_assigned(similarities, best)], return_inverse=True)
    return exemplars, labels


@public
def affinity_propagation(
    S: Data,
    *,
    preference: Data = None,
    convergence_iter: int = 15,
    max_iter: int = 200,
    damping: float = 0.5,
    copy: bool = True,
    verbose: int = False,
    return_n_iter: bool = False,
    random_state: Seed = None,
) -> tuple[Any, ...]:
    """Fit `AffinityPropagation` to the similarities S, and return the exemplars and the labels.

    With `return_n_iter`, the number of steps follows them.
    """
    given: dict[str, Any] = dict(locals(), affinity="precomputed")
    check_params("affinity_propagation", {"S": ARRAY_LIKE, "return_n_iter": BOOLEAN}, given)
    model = AffinityPropagation(**{name: given[name] for name in AffinityPropagation._constraints}).fit(S)
    return (model.cluster_centers_indices_, model.labels_, model.n_iter_)[: 3 if return_n_iter else 2]
