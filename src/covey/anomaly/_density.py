"""Outliers as rows of low density."""

from typing import Any, ClassVar

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Floats
from covey._core.base import public
from covey._core.outliers import offset_for
from covey._core.params import BOOLEAN, NONE, Constraint, estimator_with
from covey._core.random import Seed
from covey._linalg._moments import column_variances
from covey.anomaly._base import ModelDetector
from covey.mixture import GaussianMixture

_ROWS_PER_COLUMN = 25  # that each default component has
_REG_COVAR = 1e-6


@public
class DensityDetector(ModelDetector):
    """Score each row by the logarithm of its density under a mixture.

    Parameters
    ----------
    estimator : estimator with `score_samples`, or None, default=None
        The density, of which a clone is fitted. None is a `GaussianMixture` with a component for
        each `25 * (n_features + 1)` rows, up to 8. The rows of a very small component are left out.
    contamination : float, default=0.1
        The share of the training rows, up to 0.5, that count as outliers.
    refit : bool, default=False
        Whether to fit again without that share of the rows, so that they do not widen the density.
    random_state : int, RandomState or None, default=None
        If not None, it replaces the estimator's.

    Attributes
    ----------
    estimator_ : estimator
        The fitted density.
    offset_ : float
        The score below which a row is an outlier.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> import numpy as np
    >>> from covey.anomaly import DensityDetector
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> DensityDetector(contamination=0.02, random_state=0).fit(X).predict([[0, 0], [6, 6]]).tolist()
    [1, -1]
    """

    _constraints: ClassVar[dict[str, Constraint]] = ModelDetector._constraints | {
        "estimator": estimator_with("fit", "score_samples") | NONE,
        "refit": BOOLEAN,
    }
    _takes_sparse = False

    def __init__(
        self, estimator: Any = None, *, contamination: float = 0.1, refit: bool = False, random_state: Seed = None
    ) -> None:
        self.estimator = estimator
        self.contamination = contamination
        self.refit = refit
        self.random_state = random_state

    def _fit_model(self, rows: Rows) -> Any:
        model = self._fit_once(rows)
        if not self.refit:
            return model
        scores = self._scores(model, rows)
        return self._fit_once(rows.subset(np.flatnonzero(scores >= offset_for(scores, self.contamination))))

    def _fit_once(self, rows: Rows) -> Any:
        if self.estimator is not None:
            return super()._fit_model(rows)
        variances = column_variances(rows)
        reg_covar = _REG_COVAR * variances.min(initial=1, where=variances > 0)  # so that it swamps no column

        def mixture(k: int) -> GaussianMixture:
            return GaussianMixture(k, reg_covar=reg_covar, max_iter=300, random_state=self.random_state)

        return self._fit_groups(rows, mixture, _ROWS_PER_COLUMN * (rows.d + 1))

    def _scores(self, model: Any, rows: Rows) -> Floats:
        return model.score_samples(rows.matrix)
