"""The loop that self-training and active learning share: fit, judge the unlabelled rows, label some."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from covey._core.arrays import Data, Flags, Floats, Indices
from covey._core.base import Estimator, fit_method
from covey._core.params import NONE, VERBOSE, Constraint, integer
from covey._core.progress import Task, begin_fit
from covey.semi_supervised._labels import Targets, check_labels, room_for

_ROUTED = ("fit", "predict", "predict_proba", "predict_log_proba", "decision_function", "score")


def _inner_has(method: str) -> Callable[[Any], bool]:
    return lambda self: callable(getattr(getattr(self, "estimator_", self.estimator), method))


class GrowingClassifier(ClassifierMixin, MetaEstimatorMixin, Estimator, ABC):
    """Subclasses choose the rows of each round, and find their labels."""

    _constraints: ClassVar[dict[str, Constraint]] = {
        "estimator": Constraint("an estimator with fit", lambda v: hasattr(v, "fit")),
        "max_iter": integer(0) | NONE,
        "verbose": VERBOSE,
    }

    estimator: Any
    max_iter: int | None
    verbose: int

    @abstractmethod
    def _choose(self, probabilities: Floats) -> Indices:
        """Return the places, among the candidates, of those to label."""

    @abstractmethod
    def _labels_for(self, ids: Indices, probabilities: Floats) -> Targets:
        """Return a label for each chosen row, or -1 to leave it out for good."""

    def _check_start(self, labels: Targets, known: Flags) -> None:
        if not known.any():
            raise ValueError("Every label in y is -1. Label a few rows first; ClusterLabeler can pick them.")

    @fit_method
    def fit(self, X: Data, y: Data, **params: Any) -> Self:
        """Fit the estimator on the labelled rows, and on more each round. In `y`, -1 marks a row that has no label.

        With metadata routing on, `params` go to the estimator's `fit`, cut to the labelled rows.
        """
        routed, self.estimator_ = self._routed("fit", params), clone(self.estimator)
        rows = validate_data(self, X, accept_sparse=["csr", "csc", "lil", "dok"], ensure_all_finite=False)
        labels, known = check_labels(y, rows.shape[0])
        self._check_start(labels, known)
        self.transduction_, self.labeled_iter_, self.n_iter_ = labels.copy(), np.where(known, 0, -1), 0
        task = begin_fit(self, X, y, None, self.max_iter)
        self.termination_condition_ = self._grow(rows, np.flatnonzero(~known), routed, task)
        self._refit(rows, routed)
        task.end(dict)
        return self

    def _grow(self, rows: Data, candidates: Indices, params: dict[str, Any], task: Task) -> str:
        """Run the rounds, and return why they ended."""
        ending = None
        while len(candidates) and self.n_iter_ != self.max_iter:
            if ending:
                return ending
            part, self.n_iter_ = task.begin("round"), self.n_iter_ + 1
            self._refit(rows, params)
            probabilities = self.estimator_.predict_proba(rows[candidates])
            if len(chosen := self._choose(probabilities)):
                self._record(candidates[chosen], self._labels_for(candidates[chosen], probabilities[chosen]))
                candidates = np.delete(candidates, chosen)
            ending = "stopped" if part.end(dict) else None if len(chosen) else "no_change"
        return "max_iter" if len(candidates) else "all_labeled"

    def _record(self, ids: Indices, labels: Targets) -> None:
        if labels.dtype != self.transduction_.dtype:
            self.transduction_ = room_for(self.transduction_, labels)
        self.transduction_[ids] = labels
        self.labeled_iter_[labelled := ids[self.transduction_[ids] != -1]] = self.n_iter_
        if self.verbose:
            print(f"Round {self.n_iter_}: labelled {len(labelled)} more rows.")

    def _refit(self, rows: Data, params: dict[str, Any]) -> None:
        ids = np.flatnonzero(self.labeled_iter_ >= 0)
        cut = {name: np.asarray(v)[ids] for name, v in params.items() if np.shape(v)[:1] == rows.shape[:1]}
        self.classes_ = self.estimator_.fit(rows[ids], self.transduction_[ids], **params | cut).classes_

    def _routed(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        if get_config()["enable_metadata_routing"]:
            return dict(process_routing(self, method, **params).estimator[method])
        if params:
            raise ValueError(f"{method} can pass on {sorted(params)} only with enable_metadata_routing=True.")
        return {}

    def _ask(self, method: str, X: Data, *args: Any, **params: Any) -> Any:
        self._require_fitted("estimator_")
        rows = validate_data(self, X, accept_sparse=True, ensure_all_finite=False, reset=False)
        return getattr(self.estimator_, method)(rows, *args, **self._routed(method, params))

    @available_if(_inner_has("predict"))
    def predict(self, X: Data, **params: Any) -> Targets:
        """Return the fitted estimator's class for each row."""
        return self._ask("predict", X, **params)

    @available_if(_inner_has("predict_proba"))
    def predict_proba(self, X: Data, **params: Any) -> Floats:
        """Return its probability of each class."""
        return self._ask("predict_proba", X, **params)

    @available_if(_inner_has("predict_log_proba"))
    def predict_log_proba(self, X: Data, **params: Any) -> Floats:
        """Return the logarithms of those."""
        return self._ask("predict_log_proba", X, **params)

    @available_if(_inner_has("decision_function"))
    def decision_function(self, X: Data, **params: Any) -> Floats:
        """Return its decision values."""
        return self._ask("decision_function", X, **params)

    @available_if(_inner_has("score"))
    def score(self, X: Data, y: Data, **params: Any) -> float:
        """Return its score against the labels `y`."""
        return self._ask("score", X, y, **params)

    def get_metadata_routing(self) -> Any:
        """Return the routing: each method passes metadata to the estimator's of the same name."""
        mapping = MethodMapping()
        for method in _ROUTED:
            mapping.add(caller=method, callee=method)
        return MetadataRouter(owner=self).add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.estimator is not None and get_tags(self.estimator).input_tags.sparse
        return tags


def greatest(values: Floats, count: int) -> Indices:
    """Return the places of the `count` greatest values, in no order."""
    return np.argpartition(-values, count)[:count] if count < len(values) else np.arange(len(values))
