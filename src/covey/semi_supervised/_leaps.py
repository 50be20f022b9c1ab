"""Many steps of a linear iteration for the price of few.

If each change is T times the last, and T's eigenvalues lie in [0, 1], the t-th is a sum of Chebyshev polynomials in
2T - 1 with binomial weights. Those beyond degree sqrt(32 t) are lost in rounding (Sachdeva and Vishnoi, 2014).
"""

import math
from collections.abc import Callable

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Floats, Indices
from covey._linalg._products import multiply

MOST_TERMS = 192
_STEPS_PER_SQUARE = 1 / 32  # of the degree
_LOOK_EVERY = 6  # terms


def leap(times: Callable[[Floats], Floats], change: Floats, most: int, tol: float) -> tuple[int, Floats, Floats]:
    """Follow the changes after this one, up to the first whose magnitudes sum to under `tol`.

    Return how many they were, at most `most`, their total, and the last.
    """
    most = min(most, _reach(MOST_TERMS - 1))
    terms = np.empty((min(most + 1, MOST_TERMS), *change.shape))
    terms[0], flat, seen = change, terms.reshape(len(terms), -1), 0
    for degree in range(1, len(terms)):
        image = 2 * times(terms[degree - 1]) - terms[degree - 1]
        terms[degree] = image if degree == 1 else 2 * image - terms[degree - 2]
        if degree % _LOOK_EVERY and _reach(degree) < most:
            continue
        known, steps = Rows(flat[: degree + 1].T, False), np.arange(seen, min(_reach(degree), most)) + 1
        sizes = np.abs(multiply(known, _weights(steps, degree).T)).sum(axis=0)
        seen = int(steps[(sizes < tol).argmax()] if sizes.min() < tol else steps[-1])
        if sizes.min() < tol or seen == most:
            break
    weights = _weights(np.arange(seen) + 1, degree)
    total, last = multiply(known, np.column_stack([weights.sum(axis=0), weights[-1]])).T
    return seen, total.reshape(change.shape), last.reshape(change.shape)


def _reach(degree: int) -> int:
    """The highest power that terms up to this degree give."""
    return max(degree, math.floor(_STEPS_PER_SQUARE * degree**2))


def _weights(powers: Indices, degree: int) -> Floats:
    """A row for each power t: the chances that 2t tosses of a coin end 0, 1, 2... heads from an even score."""
    t, j = powers[:, None], np.arange(1, degree + 1)
    weights = np.column_stack([np.ones(len(powers)), 2 * np.cumprod(np.maximum(t - j + 1, 0) / (t + j), axis=1)])
    return weights / weights.sum(axis=1, keepdims=True)
