"""Label propagation (Zhu and Ghahramani, 2002) and label spreading (Zhou and others, 2004)."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets

from covey._core._pool import JobLimit
from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices, rows_at
from covey._core.base import Estimator, fit_method, public, warn
from covey._core.params import CALLABLE, N_JOBS, Constraint, integer, interval, one_of, real
from covey._core.progress import begin_fit
from covey._core.validation import check_rows
from covey._linalg._products import multiply
from covey._spatial.kernels import NamedKernel
from covey.neighbors import NearestNeighbors
from covey.semi_supervised._graphs import Graph, gaussian_graph, graph_of
from covey.semi_supervised._labels import Targets, check_labels

Affinity = str | Callable[[Data, Data], Data]


class _GraphClassifier(ClassifierMixin, Estimator):
    _constraints: ClassVar[dict[str, Constraint]] = {
        "kernel": one_of("rbf", "knn") | CALLABLE,
        "gamma": real(0),
        "n_neighbors": integer(1),
        "max_iter": integer(1),
        "tol": real(0),
        "n_jobs": N_JOBS,
    }

    kernel: Affinity
    gamma: float
    n_neighbors: int
    max_iter: int
    tol: float
    n_jobs: int | None
    alpha: float | None = None

    @fit_method
    def fit(self, X: Data, y: Data) -> Self:
        """Label every row of X. In `y`, -1 marks a row that has no label."""
        rows = check_rows(X, self, reset=True, keep_numbers=True)
        labels, known = check_labels(y, rows.n)
        if not known.any():
            raise ValueError("Every label in y is -1, so there is none to pass on.")
        if labels.dtype.kind not in "biu":
            check_classification_targets(labels[known])
        task, classes = begin_fit(self, X, y, None), np.full(rows.n, -1, np.intp)
        self.classes_, classes[known] = np.unique(labels[known], return_inverse=True)
        with JobLimit(self.n_jobs):
            graph = self._graph_among(rows, classes)
            graph.settle(self.max_iter, self.tol)
        if graph.n_steps == self.max_iter:
            warn(f"The labels had not settled after max_iter={self.max_iter} steps.", ConvergenceWarning)
        self.X_, self.label_distributions_, self.n_iter_ = rows.numbers, _normalised(graph.shares, 0), graph.n_steps
        self.transduction_ = self.classes_[self.label_distributions_.argmax(axis=1)]
        task.end(dict)
        return self

    def _graph_among(self, rows: Rows, classes: Indices) -> Graph:
        alpha = float(self.alpha or 0)
        if callable(self.kernel):
            return graph_of(self.kernel(rows.numbers, rows.numbers), classes, alpha)
        if self.kernel == "rbf":
            kernel = NamedKernel("rbf", self.gamma)
            return gaussian_graph(kernel, kernel.prepared(rows), classes, alpha)
        self._search = NearestNeighbors(n_neighbors=self.n_neighbors, n_jobs=self.n_jobs).fit(rows.matrix)
        nearest = self._search.kneighbors(rows.matrix, return_distance=False)
        return graph_of(rows_at(np.ones(nearest.shape), nearest, rows.n), classes, alpha)

    @property
    def nn_fit(self) -> NearestNeighbors:
        """The neighbour search, under "knn"."""
        return self._search

    def predict_proba(self, X: Data) -> Floats:
        """Return each row's share in each class. A row out of reach of all labels gets equal ones."""
        self._require_fitted("label_distributions_")
        rows = check_rows(X, self, keep_numbers=True)
        self._require_shapes(X_=("n", rows.d), label_distributions_=("n", "k"), classes_=("k",))
        with JobLimit(self.n_jobs):
            return _normalised(self._votes(rows, np.asarray(self.label_distributions_)), 1 / len(self.classes_))

    def _votes(self, rows: Rows, shares: Floats) -> Floats:
        if callable(self.kernel):
            return multiply(check_rows(self.kernel(self.X_, rows.numbers).T, name="The kernel"), shares)
        if self.kernel == "knn":
            nearest = self._search.kneighbors(rows.matrix, return_distance=False)
            return sum(shares.take(column, axis=0) for column in nearest.T)  # type: ignore[return-value]
        kernel, fitted = NamedKernel("rbf", self.gamma), check_rows(self.X_, name="X_")
        return kernel.times(kernel.prepared(rows, fitted), fitted, shares)

    def predict(self, X: Data) -> Targets:
        """Return each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _normalised(shares: Floats, otherwise: float) -> Floats:
    totals = np.einsum("ij->i", shares)[:, None]
    return np.divide(shares, totals, out=np.full_like(shares, otherwise), where=totals != 0)


@public
class LabelPropagation(_GraphClassifier):
    """Let each unlabelled row take the mean of its neighbours' labels, over and over. Given labels stay.

    Parameters
    ----------
    kernel : {"rbf", "knn"} or callable, default="rbf"
        Who is a neighbour. "rbf" weighs all pairs, in quadratic time, and "knn" joins each row to its nearest.
        A function takes two sets of rows and returns their affinities, dense or sparse.
    gamma : float, default=20
        For "rbf", a pair's weight is `exp(-gamma * distance**2)`. It must suit the units of X.
    n_neighbors : int, default=7
        For "knn", counting the row itself.
    max_iter : int, default=1000
        The most steps.
    tol : float, default=1e-3
        Stop once a step moves all the shares by less than this in sum.
    n_jobs : int or None, default=None
        The most threads to use. None is all cores.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels that were given.
    label_distributions_ : ndarray of shape (n_samples, n_classes)
        Each row's share in each class; all zeros for a row that no label reached.
    transduction_ : ndarray of shape (n_samples,)
        Each row's likeliest class, or the first if no label reached it.
    X_ : ndarray or sparse matrix of shape (n_samples, n_features)
        The fitted rows, not a copy.
    n_iter_ : int
        The steps taken.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> from covey.semi_supervised import LabelPropagation
    >>> LabelPropagation(gamma=1).fit([[0], [1], [2], [8], [9]], [5, -1, -1, -1, 7]).transduction_.tolist()
    [5, 5, 5, 7, 7]
    """

    def __init__(
        self,
        kernel: Affinity = "rbf",
        *,
        gamma: float = 20,
        n_neighbors: int = 7,
        max_iter: int = 1000,
        tol: float = 1e-3,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs


@public
class LabelSpreading(_GraphClassifier):
    """Spread labels over a graph that is scaled by its degrees. Given labels can be outvoted, so it bears wrong ones.

    The other parameters, and the attributes, are those of `LabelPropagation`.

    Parameters
    ----------
    alpha : float, default=0.2
        How much a row takes from its neighbours, between 0 and 1. The rest is from its given label.
    max_iter : int, default=30
        The most steps.

    Examples
    --------
    >>> from covey.semi_supervised import LabelSpreading
    >>> LabelSpreading(gamma=1).fit([[0], [1], [2], [8], [9]], [5, -1, -1, -1, 7]).predict([[1.5], [7]]).tolist()
    [5, 7]
    """

    _constraints: ClassVar[dict[str, Constraint]] = _GraphClassifier._constraints | {"alpha": interval(0, 1, "neither")}

    def __init__(
        self,
        kernel: Affinity = "rbf",
        *,
        gamma: float = 20,
        n_neighbors: int = 7,
        alpha: float = 0.2,
        max_iter: int = 30,
        tol: float = 1e-3,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
