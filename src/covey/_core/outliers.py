"""scikit-learn's interface for outlier detectors, written once."""

from abc import ABC, abstractmethod

import numpy as np
from sklearn.base import OutlierMixin

from covey._core.arrays import Data, Floats, Indices
from covey._core.base import Estimator
from covey._core.params import interval

CONTAMINATION = interval(0, 0.5, "right")


class Detector(OutlierMixin, Estimator, ABC):
    """A subclass scores rows, and its `fit` sets `offset_`: the score below which a row is an outlier."""

    offset_: float

    @abstractmethod
    def score_samples(self, X: Data) -> Floats: ...

    def decision_function(self, X: Data) -> Floats:
        """Return `score_samples` less `offset_`, which is negative for an outlier."""
        scores = self.score_samples(X)
        if np.shape(self.offset_) not in ((), (1,)):
            raise ValueError(f"offset_ must be one number; it has shape {np.shape(self.offset_)}.")
        return scores - self.offset_

    def predict(self, X: Data) -> Indices:
        """Return -1 for each outlier, and 1 for the other rows."""
        return np.where(self.decision_function(X) < 0, -1, 1)


def offset_for(scores: Floats, contamination: float) -> float:
    """Return the score below which that share of the scores lies."""
    return np.float64(np.percentile(scores, 100 * contamination))
