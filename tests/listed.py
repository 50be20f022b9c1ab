"""Everything public. Whatever is listed here is held to the whole of tests/contract."""

import numpy as np
from sklearn.base import clone

from covey.cluster import KMeans, MiniBatchKMeans, k_means, kmeans_plusplus
from covey.metrics import silhouette_samples, silhouette_score

ESTIMATORS = {
    "KMeans": KMeans(5, n_init=2, max_iter=20, random_state=0),
    "KMeans-many": KMeans(70, max_iter=8, random_state=0, algorithm="elkan"),
    "KMeans-cosine": KMeans(5, max_iter=20, random_state=0, metric="cosine"),
    "MiniBatchKMeans": MiniBatchKMeans(5, n_init=2, max_iter=3, random_state=0),
}

# The estimator checks fit as few as ten rows.
FOR_ESTIMATOR_CHECKS = [
    KMeans(2, n_init=2, max_iter=5),
    KMeans(2, n_init=2, max_iter=5, metric="cosine"),
    MiniBatchKMeans(2, n_init=2, max_iter=5, batch_size=10),
]


def expected_failed_checks(estimator):
    reason = "A random start is drawn differently from weighted rows than from repeated ones."
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


def _some_labels(X):
    return np.arange(np.shape(X)[0]) % 7


FUNCTIONS = {
    "k_means": lambda X: k_means(X, 4, max_iter=5, random_state=0),
    "kmeans_plusplus": lambda X: kmeans_plusplus(X, 30, random_state=0),
    "silhouette_samples": lambda X: [silhouette_samples(X, _some_labels(X))],
    "silhouette_samples-clustered": lambda X: [silhouette_samples(X, k_means(X, 12, random_state=0)[1])],
    "silhouette_score": lambda X: [silhouette_score(X, _some_labels(X), metric="cosine")],
}

# Given 800,000 x 64 values, each of these runs for over a minute.
SLOW_CALLS = {
    "KMeans": lambda X: KMeans(200_000, init=X[:200_000]).fit(X),
    "KMeans-narrow": lambda X: KMeans(400_000, init=X[:400_000, :8]).fit(X[:, :8]),
    "MiniBatchKMeans": lambda X: MiniBatchKMeans(200_000, init=X[:200_000]).partial_fit(X),
    "kmeans_plusplus": lambda X: kmeans_plusplus(X, 50_000),
    "silhouette_samples": FUNCTIONS["silhouette_samples"],
}

NAMES = [*ESTIMATORS, *FUNCTIONS]
METHODS = ("predict", "transform", "score")


def fitted_attributes(model):
    names = (name for name in vars(model) if name.endswith("_") and not name.startswith("_"))
    return {name: getattr(model, name) for name in sorted(names) if name != "feature_names_in_"}


def outputs(model, X):
    """All that a fitted model has to say about X."""
    calls = [getattr(model, name)(X) for name in METHODS if hasattr(model, name)]
    return [*fitted_attributes(model).values(), *calls]


def answer(name, X):
    """All that the listed estimator or function says about X."""
    return outputs(clone(ESTIMATORS[name]).fit(X), X) if name in ESTIMATORS else list(FUNCTIONS[name](X))
