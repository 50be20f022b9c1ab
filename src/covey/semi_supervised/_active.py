"""Active learning by uncertainty sampling (Lewis and Gale, 1994)."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from scipy.special import entr

from covey._core.arrays import Data, Floats, Indices
from covey._core.base import public
from covey._core.params import CALLABLE, Constraint, integer, one_of
from covey.semi_supervised._labels import Targets, check_labels
from covey.semi_supervised._rounds import GrowingClassifier, greatest


def _narrowness(probabilities: Floats) -> Floats:
    second, first = np.sort(np.pad(probabilities, [(0, 0), (1, 0)]), axis=1)[:, -2:].T
    return second - first


_UNCERTAINTIES: dict[str, Callable[[Floats], Floats]] = {
    "least_confidence": lambda probabilities: -probabilities.max(axis=1),
    "margin": _narrowness,
    "entropy": lambda probabilities: entr(probabilities).sum(axis=1),
}


@public
class ActiveLearner(GrowingClassifier):
    """Ask for the labels of the rows that a classifier is least sure of, and learn from them, round after round.

    The attributes are those of `SelfTrainingClassifier`.

    Parameters
    ----------
    estimator : classifier with `predict_proba`
        A clone is fitted.
    oracle : callable
        Given the positions in X of some rows, the least sure first, it returns their labels. A row that it answers
        with -1 is not asked about again. If the fit fails, its answers are lost unless it keeps them.
    strategy : {"least_confidence", "margin", "entropy"}, default="margin"
        The least sure rows have the lowest top probability, the smallest gap between their top two, or the
        greatest entropy.
    batch_size : int, default=10
        How many rows a round asks about.
    max_iter : int or None, default=10
        The most rounds.
    verbose : bool, default=False
        Whether to print a line for each.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from covey.semi_supervised import ActiveLearner
    >>> X, y = [[0], [1], [4], [8], [9]], [0, -1, -1, -1, 1]
    >>> learner = ActiveLearner(LogisticRegression(), lambda rows: [1], batch_size=1, max_iter=1)
    >>> learner.fit(X, y).transduction_.tolist()
    [0, -1, 1, -1, 1]
    """

    _constraints: ClassVar[dict[str, Constraint]] = GrowingClassifier._constraints | {
        "oracle": CALLABLE,
        "strategy": one_of(*_UNCERTAINTIES),
        "batch_size": integer(1),
    }

    def __init__(
        self,
        estimator: Any,
        oracle: Callable[[Indices], Data],
        *,
        strategy: str = "margin",
        batch_size: int = 10,
        max_iter: int | None = 10,
        verbose: int = False,
    ) -> None:
        self.estimator = estimator
        self.oracle = oracle
        self.strategy = strategy
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.verbose = verbose

    def _choose(self, probabilities: Floats) -> Indices:
        uncertainties = _UNCERTAINTIES[self.strategy](probabilities)
        chosen = greatest(uncertainties, self.batch_size)
        return chosen[np.lexsort([chosen, -uncertainties[chosen]])]

    def _labels_for(self, ids: Indices, probabilities: Floats) -> Targets:
        return check_labels(self.oracle(ids.copy()), len(ids), "The oracle's answer")[0]
