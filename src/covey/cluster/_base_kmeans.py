"""What KMeans and MiniBatchKMeans share: their common parameters, and all use of a fitted model."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Labels
from covey._core.base import Estimator, warn
from covey._core.memory import require_memory
from covey._core.params import (
    ARRAY_LIKE,
    CALLABLE,
    RANDOM_STATE,
    VERBOSE,
    Constraint,
    integer,
    one_of,
    real,
)
from covey._core.random import Seed
from covey._core.validation import check_rows, check_squares, check_weights
from covey._linalg._moments import column_variances
from covey._spatial.centres import (
    check_centres_shape,
    distances_to_centres,
    labels_and_inertia,
    search_among,
    without_repeats,
)
from covey.cluster._seeding import Init, check_trainable

_COPIES_OF_CENTRES = 5  # in float64, at the height of a fit


class BaseKMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator, ABC):
    _constraints: ClassVar[dict[str, Constraint]] = {
        "n_clusters": integer(1),
        "init": one_of("k-means++", "random") | CALLABLE | ARRAY_LIKE,
        "n_init": one_of("auto") | integer(1),
        "max_iter": integer(1),
        "tol": real(0),
        "verbose": VERBOSE,
        "random_state": RANDOM_STATE,
    }

    n_clusters: int
    init: Init
    n_init: int | str
    max_iter: int
    tol: float
    verbose: int
    random_state: Seed
    cluster_centers_: Floats
    labels_: Labels
    inertia_: float
    n_iter_: int

    @abstractmethod
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self: ...

    def fit_predict(self, X: Data, y: Data = None, sample_weight: Data = None) -> Labels:
        """Fit to X and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Data, y: Data = None, sample_weight: Data = None) -> Floats:
        """Fit to X and return the distance from each of its rows to each centre."""
        self.fit(X, sample_weight=sample_weight)
        return self._transform(*self._rows_and_centres(X))

    def predict(self, X: Data) -> Labels:
        """Return the index of each row's nearest centre."""
        return self._label(*self._rows_and_centres(X, scan=False))

    def transform(self, X: Data) -> Floats:
        """Return the distance from each row to each centre."""
        return self._transform(*self._rows_and_centres(X))

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """Return minus the inertia of X: higher is better."""
        rows, centres = self._rows_and_centres(X, scan=False)
        weights = check_weights(sample_weight, rows.n)
        check_squares(rows, weights)
        if not math.isfinite(inertia := self._inertia(rows, centres, weights)):
            check_squares(check_rows(rows.matrix), weights)
        return -inertia

    def _rows_and_centres(self, X: Data, scan: bool = True) -> tuple[Rows, Floats]:
        """A scan takes half as long as a search among few centres, so it may wait for a result that is not finite."""
        self._require_fitted("cluster_centers_")
        rows = check_rows(X, self, scan=scan)
        check_squares(rows)
        return rows, self._centres(rows)

    def _centres(self, rows: Rows) -> Floats:
        """Return `cluster_centers_`, which users may have replaced, in the form to search for `rows`."""
        centres = np.asarray(self.cluster_centers_)
        check_centres_shape(centres.shape, rows, "cluster_centers_")
        return np.ascontiguousarray(centres, "f4" if rows.sparse and centres.dtype == "f4" else "f8")

    def _label(self, rows: Rows, centres: Floats) -> Labels:
        centres, renumbered = without_repeats(rows, centres)
        search = search_among(rows, centres)
        labels = renumbered(search.labels())
        if search.met_extremes:
            check_squares(check_rows(rows.matrix))
        return labels

    def _inertia(self, rows: Rows, centres: Floats, weights: Floats | None) -> float:
        return labels_and_inertia(rows, centres, weights)[1]

    def _transform(self, rows: Rows, centres: Floats) -> Floats:
        dtype = np.result_type(rows.dtype, np.asarray(self.cluster_centers_).dtype)
        return distances_to_centres(rows, centres, dtype)

    def _check_training(self, rows: Rows, weights: Floats | None) -> None:
        check_trainable(rows, weights, self.n_clusters)
        require_memory(
            _COPIES_OF_CENTRES * 8 * int(self.n_clusters) * rows.d,
            f"Fitting {self.n_clusters:,} dense centres of {rows.d:,} columns",
            "Ask for fewer clusters, or reduce the columns first.",
        )

    def _count_starts(self, when_random: int) -> int:
        given = not (isinstance(self.init, str) or callable(self.init))
        if isinstance(self.n_init, str):
            return 1 if given or self.init == "k-means++" else when_random
        if given and self.n_init > 1:
            warn(f"init gives the centres, so there is one start and not n_init={self.n_init}.", RuntimeWarning)
        return 1 if given else self.n_init

    def _absolute_tol(self, rows: Rows) -> float:
        """`tol` in the units of the data."""
        return self.tol * float(column_variances(rows).sum()) / rows.d if self.tol else 0.0

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
