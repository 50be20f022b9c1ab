"""Scores of a clustering that need only its sums of squares, and the bend in a curve."""

import math
from typing import Any

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats
from covey._linalg._moments import group_means
from covey._spatial.centres import search_among


def inertia_of(model: Any, rows: Rows, labels: Data) -> float:
    """Return the model's own inertia, or else the sum of squared distances from the means of its clusters."""
    if hasattr(model, "inertia_"):
        return float(model.inertia_)
    names, groups = np.unique(labels, return_inverse=True)
    numbers = groups.astype(np.int32)
    return search_among(rows, group_means(rows, numbers, len(names))[0]).inertia(numbers)


def information_of(criterion: str, inertia: float, labels: Data, d: int) -> float:
    """Return the BIC or AIC of round Gaussians of one size, each row belonging to one (Pelleg and Moore, 2000)."""
    sizes, n = np.unique(labels, return_counts=True)[1], len(labels)
    if inertia <= 0:
        return -math.inf
    deviance = n * d * (math.log(2 * math.pi * inertia / (n * d)) + 1) - 2 * float(sizes @ np.log(sizes / n))
    return deviance + len(sizes) * (d + 1) * (math.log(n) if criterion == "bic" else 2)


def deepest_bend(x: Floats, y: Floats) -> int:
    """Return the place where a curve lies farthest below the line between its ends (Satopää and others, 2011)."""
    return int((np.interp(x, x[[0, -1]], y[[0, -1]]) - y).argmax())


def elbow_of(ks: Floats, inertias: Floats) -> int:
    """Without clusters, the inertia falls as a power of k. In logarithms that is a line, and the elbow bends it."""
    if (inertias <= 0).any():
        return int((inertias <= 0).argmax())
    return deepest_bend(np.log(ks), np.log(inertias))
