"""Declared constraints on parameters."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

# The built-in type comes first, since asking an abstract one is slow.
_INTEGERS: Any = (int, Integral)
_REALS: Any = (float, Real)


class InvalidParameterError(ValueError, TypeError):
    """A parameter has a wrong type or value. Like scikit-learn's, it is both kinds of error."""


@dataclass(frozen=True)
class Constraint:
    """A test of a value, and the words for what passes it. Combine them with `|`."""

    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Constraint") -> "Constraint":
        first, second = self.accepts, other.accepts
        return Constraint(f"{self.description} or {other.description}", lambda v: first(v) or second(v))


def integer(low: float, high: float = math.inf) -> Constraint:
    span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    return Constraint(f"an integer {span}", lambda v: isinstance(v, _INTEGERS) and low <= v <= high)


def real(low: float) -> Constraint:
    return Constraint(f"a finite number of at least {low}", lambda v: isinstance(v, _REALS) and low <= v < math.inf)


def interval(low: float, high: float, closed: str) -> Constraint:
    """A number between two ends, of which the "left", the "right", "both" or "neither" may be met."""
    left, right = closed in ("left", "both"), closed in ("right", "both")
    return Constraint(
        f"a number in {'[' if left else '('}{low}, {high}{']' if right else ')'}",
        lambda v: isinstance(v, _REALS) and (low < v < high or (left and v == low) or (right and v == high)),
    )


def one_of(*options: str) -> Constraint:
    return Constraint(f"one of {', '.join(map(repr, options))}", lambda v: isinstance(v, str) and v in options)


def estimator_with(*methods: str) -> Constraint:
    return Constraint(
        f"an estimator with {', '.join(methods)}",
        lambda v: not isinstance(v, type) and all(hasattr(v, name) for name in ("get_params", *methods)),
    )


def _is_array_like(value: Any) -> bool:
    return not np.isscalar(value) and any(hasattr(value, name) for name in ("__len__", "shape", "__array__"))


NONE = Constraint("None", lambda v: v is None)
BOOLEAN = Constraint("a bool", lambda v: isinstance(v, (bool, np.bool_)))
CALLABLE = Constraint("a callable", callable)
ARRAY_LIKE = Constraint("an array", _is_array_like)
DICT = Constraint("a dict", lambda v: isinstance(v, dict))
POSITIVE = interval(0, math.inf, "neither")
N_JOBS = NONE | Constraint("an integer other than 0", lambda v: isinstance(v, _INTEGERS) and v != 0)
VERBOSE = integer(0) | BOOLEAN
RANDOM_STATE = (
    NONE | integer(0, 2**32 - 1) | Constraint("a RandomState", lambda v: isinstance(v, np.random.RandomState))
)


def check_params(owner: str, constraints: Mapping[str, Constraint], values: Mapping[str, Any]) -> None:
    """Raise InvalidParameterError for the first of `values` that breaks its constraint."""
    for name, constraint in constraints.items():
        if not constraint.accepts(values[name]):
            raise InvalidParameterError(
                f"{owner} needs {name!r} to be {constraint.description}; it is {values[name]!r}."
            )
