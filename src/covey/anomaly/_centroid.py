"""Outliers as rows far from every centre."""

from typing import Any, ClassVar

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Floats
from covey._core.base import public
from covey._core.params import NONE, Constraint, estimator_with
from covey._core.random import Seed
from covey._spatial.centres import checked_centres, labels_and_squares
from covey.anomaly._base import ModelDetector
from covey.cluster import KMeans

_ROWS_PER_CENTRE = 25


@public
class CentroidDetector(ModelDetector):
    """Score each row by minus its distance from the nearest centre.

    Parameters
    ----------
    estimator : clusterer with `cluster_centers_`, or None, default=None
        A clone is fitted. Distances are Euclidean, or cosine for `KMeans(metric="cosine")`. None is
        `KMeans` with a centre for each 25 rows, up to 8. The rows of a very small cluster are left out.
    contamination : float, default=0.1
        The share of the training rows, up to 0.5, that count as outliers.
    random_state : int, RandomState or None, default=None
        If not None, it replaces the estimator's.

    Attributes
    ----------
    estimator_ : clusterer
        The fitted one.
    offset_ : float
        The score below which a row is an outlier.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> from covey.anomaly import CentroidDetector
    >>> from covey.cluster import KMeans
    >>> detector = CentroidDetector(KMeans(2), random_state=0).fit([[0.0], [1.0], [10.0], [11.0]])
    >>> detector.score_samples([[1.5], [5.0]]).tolist()
    [-1.0, -4.5]
    """

    _constraints: ClassVar[dict[str, Constraint]] = ModelDetector._constraints | {
        "estimator": estimator_with("fit") | NONE
    }

    def __init__(self, estimator: Any = None, *, contamination: float = 0.1, random_state: Seed = None) -> None:
        self.estimator = estimator
        self.contamination = contamination
        self.random_state = random_state

    def _fit_model(self, rows: Rows) -> Any:
        if self.estimator is None:
            return self._fit_groups(rows, lambda k: KMeans(k, random_state=self.random_state), _ROWS_PER_CENTRE)
        model = super()._fit_model(rows)
        if not hasattr(model, "cluster_centers_"):
            raise TypeError(f"estimator must have cluster_centers_ once fitted, and {type(model).__name__} has none.")
        return model

    def _scores(self, model: Any, rows: Rows) -> Floats:
        if isinstance(model, KMeans) and model.metric == "cosine":
            return -model.transform(rows).min(axis=1)
        centres = checked_centres(model.cluster_centers_, rows, "cluster_centers_")
        return -np.sqrt(labels_and_squares(rows, centres)[1])
