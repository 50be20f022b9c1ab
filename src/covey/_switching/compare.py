"""Both libraries, side by side, on a user's own data."""

import inspect
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone

from covey._core.arrays import Data
from covey._core.base import seeded_clone
from covey._core.params import ARRAY_LIKE, NONE, POSITIVE, check_params, estimator_with
from covey._switching.agreement import Question, question_for
from covey._switching.patch import counterparts
from covey._switching.trial import Trial, run_trial

_CONSTRAINTS = {"estimator": estimator_with("fit"), "X": ARRAY_LIKE, "timeout": POSITIVE | NONE}


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found. Printing it gives a small table.

    Attributes
    ----------
    call : str
        What was timed.
    seconds, peak_bytes : dict
        For "covey" and "scikit-learn": the time, and the most memory in use beyond the data.
    failures : dict
        For a library that did not finish, the reason. Its figures are then those until it stopped.
    speedup : float or None
        scikit-learn's time over covey's, if both finished.
    agreement : float or None
        From 0 to 1, which is the same answer, if both finished.
    measure : str
        What `agreement` is a share of.
    """

    call: str
    seconds: dict[str, float]
    peak_bytes: dict[str, int]
    failures: dict[str, str]
    speedup: float | None
    agreement: float | None
    measure: str

    def __repr__(self) -> str:
        lines = [self.call]
        for library, seconds in self.seconds.items():
            failure = f"  did not finish: {self.failures[library]}" if library in self.failures else ""
            lines.append(f"  {library:13}{seconds:10.4f} s{self.peak_bytes[library] / 1e6:8,.0f} MB{failure}")
        if self.agreement is not None:
            share = np.floor(1e4 * self.agreement + 1e-3) / 1e4  # so that only full agreement shows as 100%
            lines.append(f"  covey is {self.speedup:.1f} times as fast. {share:.2%} {self.measure}.")
        return "\n".join(lines)


def compare(estimator: Any, X: Data, y: Data = None, *, timeout: float | None = None, **fit_params: Any) -> Comparison:
    """Run an estimator on X with covey and with scikit-learn, and report the time, the memory and the agreement.

    Each runs in a process of its own, so that running out of memory is reported and does not end yours.

    Parameters
    ----------
    estimator : estimator or Pipeline
        Of either library. It is not changed. Where its `random_state` is None, both runs take 0.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,), default=None
        The labels, for an estimator that needs them.
    timeout : float or None, default=None
        The seconds after which a run is stopped.
    **fit_params
        Passed to the fit, such as `sample_weight`.

    Returns
    -------
    Comparison
        The figures.

    Examples
    --------
    >>> import covey
    >>> from sklearn.cluster import KMeans
    >>> covey.compare(KMeans(2), [[0], [1], [8], [9]]).agreement
    1.0
    """
    check_params("compare", _CONSTRAINTS, locals())
    seeded = seeded_clone(estimator, 0, only_unset=True)
    models = {"covey": _translated(seeded, 1), "scikit-learn": _translated(seeded, 0)}
    if _classes_in(models["covey"]) == _classes_in(models["scikit-learn"]):
        raise ValueError(f"compare needs an estimator that both libraries have; there is none in {estimator!r}.")
    question = question_for(models["scikit-learn"])
    trials = {
        library: run_trial(partial(_answer, question, model, X, y, fit_params, get_config()), timeout)
        for library, model in models.items()
    }
    return _comparison(f"{type(estimator).__name__}: {question.call}, on {_size_of(X)}", question, trials)


def _classes_in(model: Any) -> list[type]:
    return [type(part) for part in (model, *model.get_params().values())]


def _translated(thing: Any, side: int) -> Any:
    """Return a copy in which each estimator is scikit-learn's (side 0) or covey's (side 1), if both have it."""
    if type(thing) in (list, tuple):
        return type(thing)(_translated(part, side) for part in thing)
    if isinstance(thing, type) or not hasattr(thing, "get_params"):
        return thing
    params = {name: _translated(value, side) for name, value in thing.get_params(deep=False).items()}
    pair = counterparts().get(type(thing).__name__, ())
    if type(thing) not in pair or type(thing) is pair[side]:
        return clone(thing).set_params(**params)
    known, own = (inspect.signature(cls).parameters for cls in (pair[side], type(thing)))
    for name in params.keys() - known.keys():
        if params.pop(name) != own[name].default:
            raise ValueError(f"scikit-learn's {type(thing).__name__} has no parameter {name!r}, so it cannot be run.")
    return pair[side](**params)


def _answer(question: Question, model: Any, X: Data, y: Data, params: dict[str, Any], config: dict[str, Any]) -> Any:
    with config_context(**config):
        return question.ask(clone(model), X, y, **params)


def _size_of(X: Data) -> str:
    return " x ".join(f"{side:,}" for side in getattr(X, "shape", None) or np.shape(X))


def _comparison(call: str, question: Question, trials: dict[str, Trial]) -> Comparison:
    ours, theirs = trials.values()
    failures = {library: trial.failure for library, trial in trials.items() if trial.failure}
    return Comparison(
        call,
        {library: trial.seconds for library, trial in trials.items()},
        {library: trial.peak_bytes for library, trial in trials.items()},
        failures,
        None if failures else theirs.seconds / ours.seconds,
        None if failures else question.agreement(ours.answer, theirs.answer),
        question.measure,
    )
