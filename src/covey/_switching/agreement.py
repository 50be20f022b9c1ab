"""What an estimator's answer is, and how far two such answers agree."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from sklearn.base import is_classifier, is_outlier_detector

from covey._core.arrays import Data, Floats, Indices

_SAME_DISTANCE = 1e-4  # as a share; float32 keeps no more
_MOST_ROWS_JUDGED = 5000


class Question(NamedTuple):
    """`ask(model, X, y, **fit_params)` is what is timed, and `agreement` takes two of its answers."""

    call: str
    ask: Callable[..., Any]
    measure: str
    agreement: Callable[[Any, Any], float]


def question_for(model: Any) -> Question:
    """Return the question for an estimator, or for the last step of a pipeline."""
    last = _last_step(model)
    if is_classifier(last) or (is_outlier_detector(last) and not hasattr(last, "fit_predict")):
        return Question("fit and predict", _fit_and_predict, "of the rows get the same label", _same_labels)
    if is_outlier_detector(last):
        return Question("fit_predict", _fit_predict, "of the rows get the same label", _same_labels)
    if hasattr(last, "fit_predict"):
        return Question("fit_predict", _fit_predict, "of the rows are in the same clusters", _same_clusters)
    if hasattr(last, "perplexity"):  # chaotic, so that only the quality of two maps can agree
        return Question("fit_transform", _divergence, "is the lower divergence's share of the higher", _ratio)
    if hasattr(last, "fit_transform"):
        return Question("fit_transform", _fit_transform, "of the variance is shared, after a rotation", _same_shape)
    if hasattr(last, "kneighbors"):
        return Question("fit and kneighbors", _neighbours, "of the rows have the same distances", _same_distances)
    if hasattr(last, "mahalanobis"):
        return Question("fit", _fitted_distances, "of the rows have the same distances", _same_distances)
    raise TypeError(f"compare needs an estimator that labels, embeds or searches rows; {last!r} does none of those.")


def _last_step(model: Any) -> Any:
    return _last_step(model.steps[-1][1]) if hasattr(model, "steps") else model


def _fit_and_predict(model: Any, X: Data, y: Data, **params: Any) -> Any:
    return model.fit(X, y, **params).predict(X)


def _fit_predict(model: Any, X: Data, y: Data, **params: Any) -> Any:
    return model.fit_predict(X, y, **params)


def _fit_transform(model: Any, X: Data, y: Data, **params: Any) -> Floats:
    places = model.fit_transform(X, y, **params)
    judged = np.linspace(0, places.shape[0] - 1, min(places.shape[0], _MOST_ROWS_JUDGED)).astype(np.intp)
    return places[judged].toarray() if hasattr(places, "toarray") else np.asarray(places)[judged]


def _divergence(model: Any, X: Data, y: Data, **params: Any) -> float:
    return _last_step(model.fit(X, y, **params)).kl_divergence_


def _neighbours(model: Any, X: Data, y: Data, **params: Any) -> Floats:
    return _last_step(model.fit(X, y, **params)).kneighbors()[0]


def _fitted_distances(model: Any, X: Data, y: Data, **params: Any) -> Floats:
    return _last_step(model.fit(X, y, **params)).dist_[:, None]


def _same_labels(ours: Indices, theirs: Indices) -> float:
    return float(np.mean(np.asarray(ours) == np.asarray(theirs)))


def _same_clusters(ours: Indices, theirs: Indices) -> float:
    """Each cluster is matched with the one that shares most of its rows, both ways. Noise matches only noise."""
    both = (ours >= 0) & (theirs >= 0)
    table = coo_array((np.ones(both.sum()), (ours[both], theirs[both])), (ours.max() + 4, theirs.max() + 4)).tocsr()
    matched = min(table.max(axis=0).sum(), table.max(axis=1).sum())
    return float((matched + ((ours < 0) & (theirs < 0)).sum()) / len(ours))


def _ratio(ours: float, theirs: float) -> float:
    return 1.0 if ours == theirs else min(ours, theirs) / max(ours, theirs)


def _same_shape(ours: Floats, theirs: Floats) -> float:
    """Procrustes' measure. A rotation covers the signs of eigenvectors, and the axes of equal eigenvalues."""
    first, second = (places - places.mean(axis=0, dtype=np.float64) for places in (ours, theirs))
    total = np.square(first).sum() + np.square(second).sum()
    if not np.isfinite(total):
        return 0.0
    return min(float(2 * np.linalg.svd(first.T @ second, compute_uv=False).sum() / total), 1.0) if total else 1.0


def _same_distances(ours: Floats, theirs: Floats) -> float:
    close = np.isclose(ours, theirs, rtol=_SAME_DISTANCE, atol=_SAME_DISTANCE * np.median(ours))
    return float(close.all(axis=1).mean())
