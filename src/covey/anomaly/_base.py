"""What the detectors of this package share: a model of the ordinary rows, and a line through its scores."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats
from covey._core.base import fit_method, seeded_clone
from covey._core.outliers import CONTAMINATION, Detector, offset_for
from covey._core.params import RANDOM_STATE, Constraint
from covey._core.progress import begin_fit
from covey._core.random import Seed
from covey._core.validation import check_rows

_MOST_GROUPS = 8
_SMALLEST_GROUP = 0.2  # of the mean group's rows
_MOST_ROUNDS = 5


class ModelDetector(Detector):
    _constraints: ClassVar[dict[str, Constraint]] = {"contamination": CONTAMINATION, "random_state": RANDOM_STATE}
    _takes_sparse: ClassVar[bool] = True

    estimator: Any
    contamination: float
    random_state: Seed

    @abstractmethod
    def _scores(self, model: Any, rows: Rows) -> Floats: ...

    def _fit_model(self, rows: Rows) -> Any:
        return seeded_clone(self.estimator, self.random_state).fit(rows.matrix)

    def _fit_groups(self, rows: Rows, model_of: Callable[[int], Any], rows_per_group: int) -> Any:
        """Fit `model_of(k)` so that no group is spent on a few rows, which it would then make look ordinary."""
        X, spare = rows.matrix, self.contamination * rows.n
        for _ in range(_MOST_ROUNDS):
            model = model_of(min(_MOST_GROUPS, max(1, X.shape[0] // rows_per_group)))
            groups = model.fit_predict(X)
            sizes = np.bincount(groups)
            stray = (sizes <= min(_SMALLEST_GROUP * sizes[sizes > 0].mean(), spare))[groups]
            if not stray.any():
                break
            X, spare = X[~stray], spare - stray.sum()
        return model

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Model X, and draw the line below which `contamination` of its scores lie. `y` is not used."""
        rows = self._rows(X, reset=True)
        task = begin_fit(self, X, y, None)
        self.estimator_ = self._fit_model(rows)
        self.offset_ = offset_for(self.score_samples(rows), self.contamination)
        task.end(dict)
        return self

    def score_samples(self, X: Data) -> Floats:
        """Return each row's score: the lower, the less ordinary."""
        self._require_fitted("estimator_")
        return np.asarray(self._scores(self.estimator_, self._rows(X)), np.float64)

    def _rows(self, X: Data, reset: bool = False) -> Rows:
        return check_rows(X, self, reset=reset, sparse="csr" if self._takes_sparse else None)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        return tags
