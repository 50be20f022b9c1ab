"""Outliers as rows that a transformer cannot restore."""

from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse

from covey._core._rows import Rows
from covey._core.arrays import Floats
from covey._core.base import public
from covey._core.params import NONE, Constraint, estimator_with
from covey._core.random import Seed
from covey._core.validation import check_rows, check_squares
from covey.anomaly._base import ModelDetector
from covey.decomposition import PCA

_VALUES_AT_ONCE = 1 << 20
_MOST_COMPONENTS, _EXPLAINED = 50, 0.9


@public
class ReconstructionDetector(ModelDetector):
    """Score each row by minus its squared distance from `inverse_transform(transform(row))`.

    Parameters
    ----------
    estimator : transformer with `inverse_transform`, or None, default=None
        A clone is fitted. It must lose something. None is PCA with the components that explain 90% of the
        variance, but at most 50, and fewer than the columns.
    contamination : float, default=0.1
        The share of the training rows, up to 0.5, that count as outliers.
    random_state : int, RandomState or None, default=None
        If not None, it replaces the estimator's.

    Attributes
    ----------
    estimator_ : transformer
        The fitted one.
    offset_ : float
        The score below which a row is an outlier.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> from covey.anomaly import ReconstructionDetector
    >>> X = [[0, 0.1], [1, 0.9], [2, 2.1], [3, 2.8], [4, 4.1]]
    >>> ReconstructionDetector().fit(X).predict([[9, 8.9], [1, 3]]).tolist()
    [1, -1]
    """

    _constraints: ClassVar[dict[str, Constraint]] = ModelDetector._constraints | {
        "estimator": estimator_with("fit", "transform", "inverse_transform") | NONE
    }

    def __init__(self, estimator: Any = None, *, contamination: float = 0.1, random_state: Seed = None) -> None:
        self.estimator = estimator
        self.contamination = contamination
        self.random_state = random_state

    def _fit_model(self, rows: Rows) -> Any:
        check_squares(rows, floor=True)
        if self.estimator is not None:
            return super()._fit_model(rows)
        if min(rows.n, rows.d) < 2:
            raise ValueError(f"PCA can drop nothing from n_samples={rows.n} and n_features={rows.d}.")
        most = min(rows.n - 1, rows.d - 1, _MOST_COMPONENTS)
        shares = PCA(most, svd_solver="arpack", random_state=0).fit(rows.matrix).explained_variance_ratio_.cumsum()
        count = min(1 + int((shares < _EXPLAINED).sum()), most)
        return PCA(count, svd_solver="arpack", random_state=0).set_output(transform="default").fit(rows.matrix)

    def _scores(self, model: Any, rows: Rows) -> Floats:
        check_squares(rows)
        scores, size = np.empty(rows.n), 1 + _VALUES_AT_ONCE // rows.d
        for first in range(0, rows.n, size):
            part = rows.matrix[first : first + size]
            restored = check_rows(model.inverse_transform(model.transform(part)), name="The reconstruction").matrix
            if restored.shape != part.shape:
                raise ValueError(f"inverse_transform gave shape {restored.shape} for rows of shape {part.shape}.")
            errors = restored - part  # a matrix, if a sparse matrix is taken from an array
            scores[first : first + size] = -check_rows(
                errors if issparse(errors) else np.asarray(errors)
            ).squared_lengths()
        return scores
