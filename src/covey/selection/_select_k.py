"""Fits a model for each number of clusters, and picks one."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices
from covey._core.base import public, seeded_clone
from covey._core.params import BOOLEAN, CALLABLE, NONE, RANDOM_STATE, check_params, estimator_with, integer, one_of
from covey._core.random import Seed
from covey._core.validation import check_rows
from covey._spatial.metrics import METRICS, Metric
from covey.cluster import KMeans
from covey.metrics._labellings import silhouette_scores
from covey.metrics._silhouette import sampled
from covey.mixture import GaussianMixture
from covey.selection._criteria import elbow_of, inertia_of, information_of

if TYPE_CHECKING:
    from covey.plot import SelectionDisplay

Progress = Callable[[str, int, int], None]

_STARTS = 3
_CONSTRAINTS = {
    "estimator": estimator_with("fit_predict") | NONE,
    "criterion": one_of("silhouette", "elbow", "bic", "aic"),
    "metric": one_of(*METRICS, "precomputed") | CALLABLE | NONE,
    "sample_size": integer(3) | NONE,
    "random_state": RANDOM_STATE,
    "progress": BOOLEAN | CALLABLE,
}


@public
@dataclass(frozen=True, eq=False)
class KSelection:
    """What `select_k` found.

    Attributes
    ----------
    best_k : int
        The chosen number of clusters.
    criterion : str
        What it was chosen by.
    ks : ndarray of shape (n_ks,)
        The numbers that were tried, in rising order.
    scores : ndarray of shape (n_ks,)
        For each, the mean silhouette (NaN for one cluster), the inertia, or the BIC or AIC.
    models : dict
        The fitted model for each k.
    """

    best_k: int
    criterion: str
    ks: Indices
    scores: Floats
    models: dict[int, Any] = field(repr=False)

    @property
    def best_model(self) -> Any:
        """The fitted model with `best_k` clusters."""
        return self.models[self.best_k]

    def plot(self, ax: Any = None) -> "SelectionDisplay":
        """Draw the scores against k, on `ax` or in a new figure. It needs matplotlib."""
        from covey.plot import SelectionDisplay

        return SelectionDisplay(self.ks, self.scores, criterion=self.criterion, best_k=self.best_k).plot(ax)


@public
def select_k(
    X: Data,
    ks: Iterable[int] = range(2, 11),
    estimator: Any = None,
    *,
    criterion: str = "silhouette",
    metric: Metric | None = None,
    sample_size: int | None = None,
    random_state: Seed = None,
    progress: bool | Progress = False,
) -> KSelection:
    """Fit a model for each number of clusters in `ks`, and choose among them.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows.
    ks : iterable of int, default=range(2, 11)
        The numbers to try. An elbow lies between the least and the greatest, so it needs three or more.
    estimator : estimator, Pipeline or None, default=None
        Anything with `fit_predict`, and `n_clusters` or `n_components`. A pipeline's earlier steps are fitted once,
        and the scores are of their output. None is `KMeans(n_init=3)`, or for "bic" and "aic"
        `GaussianMixture(n_init=3)`.
    criterion : {"silhouette", "elbow", "bic", "aic"}, default="silhouette"
        The highest mean silhouette, the bend in the inertia, or the lowest information criterion. For a model with
        no `bic` of its own, the clusters count as round Gaussians of one size.
    metric : str, callable or None, default=None
        That of the silhouette. None is the estimator's, or else "euclidean".
    sample_size : int or None, default=None
        Take the silhouettes of only so many rows, the same for each k. Their time is quadratic in the rows.
    random_state : int, RandomState or None, default=None
        Draws those rows. If not None, it also replaces the estimator's.
    progress : bool or callable, default=False
        True shows it on standard error. A function is given the stage, "fits" or "silhouettes", the work done and
        all the work.

    Returns
    -------
    KSelection
        With `best_k`, `best_model`, `scores`, `models` and `plot()`.

    Examples
    --------
    >>> from covey.selection import select_k
    >>> select_k([[0], [1], [10], [11], [20], [21]], [2, 3, 4], random_state=0).best_k
    3
    """
    check_params("select_k", _CONSTRAINTS, locals())
    counts, report = _checked_ks(ks, criterion), progress if callable(progress) else _print if progress else _ignore
    if estimator is None:
        estimator = (GaussianMixture if criterion in ("bic", "aic") else KMeans)(n_init=_STARTS)
    last, X, assemble = _split(seeded_clone(estimator, random_state), X)
    parameter, metric = _count_parameter(last), metric or _metric_of(last)
    rows = check_rows(X, keep_numbers=callable(metric))
    if counts[-1] > rows.n:
        raise ValueError(f"ks reaches {counts[-1]}, but X has only {rows.n} rows.")
    if get_tags(last).input_tags.pairwise and (criterion, metric) != ("silhouette", "precomputed"):
        raise ValueError("With a precomputed X, only the silhouette can be had, and X must hold distances.")

    models, labellings = {}, []
    for k in counts.tolist():
        models[k] = clone(last).set_params(**{parameter: k})
        labellings.append(models[k].fit_predict(X))
        report("fits", len(models), len(counts))
    if criterion == "silhouette":
        rows, ids = sampled(rows, metric, sample_size, random_state)
        parts = [labels[ids] for labels in labellings]
        scores = silhouette_scores(rows, parts, metric, partial(report, "silhouettes"))
    else:
        scores = np.array([_score(criterion, *fit, X, rows) for fit in zip(models.values(), labellings, strict=True)])
    best_k = int(counts[_best_of(criterion, counts, scores)])
    return KSelection(best_k, criterion, counts, scores, {k: assemble(model) for k, model in models.items()})


def _checked_ks(ks: Iterable[int], criterion: str) -> Indices:
    counts = np.unique(list(ks)) if isinstance(ks, Iterable) else np.empty(0)
    if counts.dtype.kind not in "iu" or counts[0] < 1:
        raise ValueError(f"ks must list integers of at least 1, such as range(2, 11); it is {ks!r}.")
    if criterion == "elbow" and len(counts) < 3:
        raise ValueError(f"An elbow needs at least three ks; there are {len(counts)}.")
    return counts


def _split(estimator: Any, X: Data) -> tuple[Any, Data, Callable[[Any], Any]]:
    """Return the step that clusters, what it is to see, and a function that makes the whole from it once fitted."""
    if not hasattr(estimator, "steps"):
        return estimator, X, lambda model: model
    *head, (name, last) = estimator.steps
    if head:
        fitted = estimator[:-1]
        X, head = fitted.fit_transform(X), fitted.steps
    return last, X, lambda model: type(estimator)([*head, (name, model)])


def _count_parameter(estimator: Any) -> str:
    for name in "n_clusters", "n_components":
        if name in estimator.get_params(deep=False):
            return name
    raise ValueError(f"The estimator must have n_clusters or n_components; {type(estimator).__name__} has neither.")


def _metric_of(estimator: Any) -> Metric:
    return getattr(estimator, "metric", None) or "euclidean"


def _score(criterion: str, model: Any, labels: Data, X: Data, rows: Rows) -> float:
    if hasattr(model, criterion):
        return getattr(model, criterion)(X)
    inertia = inertia_of(model, rows, labels)
    return inertia if criterion == "elbow" else information_of(criterion, inertia, labels, rows.d)


def _best_of(criterion: str, ks: Indices, scores: Floats) -> int:
    if criterion == "elbow":
        return elbow_of(ks.astype(np.float64), scores)
    if np.isnan(scores).all():
        raise ValueError("No k gave at least 2 clusters and fewer than rows, which a silhouette needs.")
    return int(np.nanargmax(scores) if criterion == "silhouette" else np.nanargmin(scores))


def _print(stage: str, done: int, total: int) -> None:
    print(f"\r{stage}: {done / total:4.0%}", end="\n" if done == total else "", file=sys.stderr, flush=True)


def _ignore(stage: str, done: int, total: int) -> None:
    pass
