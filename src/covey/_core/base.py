"""The base of every estimator: checked parameters, fits that are all or nothing, lasting pickles."""

import functools
import os
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.exceptions import NotFittedError

from covey._core._changes import is_rounding_of
from covey._core.arrays import Floats
from covey._core.params import Constraint, check_params
from covey._core.progress import has_callbacks

PICKLE_FORMAT = 1

_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep

Shape = tuple[int | str, ...]
Function = TypeVar("Function", bound=Callable[..., Any])


class Estimator(CallbackSupportMixin, BaseEstimator):
    """Subclasses declare `_constraints` and wrap each method that learns in `fit_method`."""

    _constraints: ClassVar[Mapping[str, Constraint]]
    _derived: dict[Any, Any]  # what a model works out when first needed; a fit starts it anew, and it is not saved

    def _require_fitted(self, attribute: str) -> None:
        if not hasattr(self, attribute):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def _require_shapes(self, **shapes: Shape) -> None:
        """Check fitted attributes, which users may have replaced. A letter stands for one size throughout."""
        sizes: dict[str, int] = {}
        for name, wanted in shapes.items():
            value = getattr(self, name)
            found = value.shape if hasattr(value, "shape") else np.shape(value)
            if found == wanted:
                continue
            for size, letter in zip(found, wanted, strict=False):
                if isinstance(letter, str):
                    sizes.setdefault(letter, size)
            if found != (needed := tuple([sizes.get(size, size) for size in wanted])):  # type: ignore[arg-type]
                others = " and ".join(["X", *(other for other in shapes if other != name)])
                raise ValueError(f"{name} has shape {found}, where {others} call for {needed}.")

    def _round(self, dtype: np.dtype[Any], *names: str) -> None:
        """Give these float64 attributes the type of the input, and keep their digits for `_precise`."""
        self._unrounded = {name: getattr(self, name) for name in names if dtype == np.float32}
        with np.errstate(over="ignore"):
            self.__dict__.update({name: value.astype(dtype) for name, value in self._unrounded.items()})

    def _precise(self, name: str) -> Floats:
        """Return a fitted attribute in float64: as it was before `_round`, unless a user has changed it."""
        value, unrounded = getattr(self, name), vars(self).get("_unrounded", {}).get(name)
        if unrounded is not None and is_rounding_of(value, unrounded):
            return unrounded
        return np.asarray(value, np.float64)

    def __getstate__(self) -> dict[str, Any]:
        state = {**super().__getstate__(), "_covey_format": PICKLE_FORMAT}
        return state | {"_derived": {}} if "_derived" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        saved = state.pop("_covey_format")
        if saved > PICKLE_FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {saved}, and this covey reads up to format "
                f"{PICKLE_FORMAT}. Upgrade covey to load it."
            )
        super().__setstate__(state)


def fit_method(method: Function) -> Function:
    """Check the parameters first, and put the earlier model back if the method fails.

    For that to work, the method replaces fitted arrays and never writes into them.
    """
    heard = with_callbacks(method)

    @functools.wraps(method)
    def wrapper(self: Estimator, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        check_params(type(self).__name__, self._constraints, before)
        try:
            return (heard if has_callbacks(self) else method)(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Function, wrapper)


def public(thing: Function) -> Function:
    """Name a class or function after the package that exports it, so its pickles outlive its file."""
    thing.__module__ = thing.__module__.rpartition(".")[0]
    return thing


def seeded_clone(estimator: Any, seed: Any, *, only_unset: bool = False) -> Any:
    """Return a clone in which `seed`, unless it is None, is the `random_state` of each part that has one."""
    model = clone(estimator)
    seeds = {name: value for name, value in model.get_params().items() if name.rpartition("__")[2] == "random_state"}
    replaced = (name for name, value in seeds.items() if seed is not None and (value is None or not only_unset))
    return model.set_params(**dict.fromkeys(replaced, seed))


def warn(message: str, category: type[Warning]) -> None:
    """Warn, pointing at the first caller outside covey."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
