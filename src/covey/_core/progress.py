"""Reports a fit's progress to scikit-learn's callbacks."""

from collections.abc import Callable
from typing import Any

from covey._core.arrays import Data

Attributes = Callable[[], dict[str, Any]]


class Task:
    """One node in a fit's tree of tasks. This base has no listeners, and does nothing."""

    def begin(self, name: str, max_subtasks: int = 0) -> "Task":
        """Start the next subtask."""
        return self

    def end(self, attributes: Attributes) -> bool:
        """Finish this task, and return whether a callback asks for the loop around it to stop.

        `attributes` gives the fitted attributes so far, if a callback wants a model to score.
        """
        return False


class _HeardTask(Task):
    def __init__(self, context: Any, facts: dict[str, Any]) -> None:
        self._context, self._facts = context, facts
        context.call_on_fit_task_begin(**facts)

    def begin(self, name: str, max_subtasks: int = 0) -> Task:
        return _HeardTask(self._context.subcontext(task_name=name, max_subtasks=max_subtasks), self._facts)

    def end(self, attributes: Attributes) -> bool:
        return self._context.call_on_fit_task_end(reconstruction_attributes=attributes, **self._facts)


UNHEARD = Task()


def begin_fit(
    estimator: Any, X: Data, y: Data, sample_weight: Data, max_subtasks: int | None = 0, name: str = "fit"
) -> Task:
    """Start the root task of a method that is wrapped in `fit_method`."""
    if not has_callbacks(estimator):
        return UNHEARD
    metadata = {} if sample_weight is None else {"sample_weight": sample_weight}
    context = estimator._init_callback_context(task_name=name, max_subtasks=max_subtasks)
    return _HeardTask(context, {"estimator": estimator, "X": X, "y": y, "metadata": metadata})


def has_callbacks(estimator: Any) -> bool:
    # The protocol has no public way to ask, and setting it up for nobody would slow small fits.
    return hasattr(estimator, "_skl_callbacks")
