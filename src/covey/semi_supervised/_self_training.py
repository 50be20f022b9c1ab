"""Self-training (Yarowsky, 1995)."""

from typing import Any, ClassVar

import numpy as np

from covey._core.arrays import Flags, Floats, Indices
from covey._core.base import public, warn
from covey._core.params import Constraint, integer, interval, one_of
from covey.semi_supervised._labels import Targets
from covey.semi_supervised._rounds import GrowingClassifier, greatest


@public
class SelfTrainingClassifier(GrowingClassifier):
    """Let a classifier label the rows that it is surest of, and learn from those too, round after round.

    Parameters
    ----------
    estimator : classifier with `predict_proba`
        A clone is fitted.
    threshold : float, default=0.75
        For "threshold", a row is labelled if its likeliest class has a higher probability than this.
    criterion : {"threshold", "k_best"}, default="threshold"
        How a round chooses its rows. "k_best" needs no calibrated probabilities.
    k_best : int, default=10
        For "k_best", how many rows a round labels.
    max_iter : int or None, default=10
        The most rounds.
    verbose : bool, default=False
        Whether to print a line for each.

    Attributes
    ----------
    estimator_ : classifier
        Fitted on all the rows that have labels in the end.
    classes_ : ndarray of shape (n_classes,)
        Its classes.
    transduction_ : ndarray of shape (n_samples,)
        Those labels, and -1 for the other rows.
    labeled_iter_ : ndarray of shape (n_samples,)
        The round in which each row got its label: 0 if it was given, and -1 if it has none.
    n_iter_ : int
        The rounds that were run.
    termination_condition_ : {"all_labeled", "max_iter", "no_change", "stopped"}
        Why they ended. The last is for a callback's request.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had string names.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from covey.semi_supervised import SelfTrainingClassifier
    >>> model = SelfTrainingClassifier(LogisticRegression()).fit([[0], [1], [8], [9]], [0, -1, -1, 1])
    >>> model.transduction_.tolist()
    [0, 0, 1, 1]
    """

    _constraints: ClassVar[dict[str, Constraint]] = GrowingClassifier._constraints | {
        "threshold": interval(0, 1, "left"),
        "criterion": one_of("threshold", "k_best"),
        "k_best": integer(1),
    }

    def __init__(
        self,
        estimator: Any = None,
        threshold: float = 0.75,
        criterion: str = "threshold",
        k_best: int = 10,
        max_iter: int | None = 10,
        verbose: int = False,
    ) -> None:
        self.estimator = estimator
        self.threshold = threshold
        self.criterion = criterion
        self.k_best = k_best
        self.max_iter = max_iter
        self.verbose = verbose

    def _check_start(self, labels: Targets, known: Flags) -> None:
        super()._check_start(labels, known)
        if labels.dtype.kind in "US":
            raise ValueError("An array of strings cannot hold -1 for an unlabelled row. Give y the dtype object.")
        if known.all():
            warn("Every row has a label already: none in y is -1.", UserWarning)
        if self.criterion == "k_best" and self.k_best > (missing := len(known) - known.sum()):
            warn(f"k_best={self.k_best} is over the {missing} unlabelled rows, so one round takes all.", UserWarning)

    def _choose(self, probabilities: Floats) -> Indices:
        best = probabilities.max(axis=1)
        return greatest(best, self.k_best) if self.criterion == "k_best" else np.flatnonzero(best > self.threshold)

    def _labels_for(self, ids: Indices, probabilities: Floats) -> Targets:
        return self.classes_[probabilities.argmax(axis=1)].astype(self.transduction_.dtype)
