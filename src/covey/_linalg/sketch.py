"""The randomised singular value decomposition (Halko, Martinsson and Tropp, 2011)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.random import RandomState

from covey._core.arrays import Floats
from covey._core.detached import detached
from covey._core.threads import one_blas_thread

Times = Callable[[Floats], Floats]  # a matrix times some columns


class Triplets(NamedTuple):
    left: Floats  # columns
    values: Floats
    right: Floats  # columns


def power_steps(iterated_power: int | str, k: int, side: int) -> int:
    """The steps for `k` components of a matrix whose shorter side is `side`."""
    if isinstance(iterated_power, str):
        return 7 if k < 0.1 * side else 4
    return iterated_power


def random_start(stream: RandomState, side: int, size: int) -> Floats:
    return stream.normal(size=(side, size))


def sketched_svd(
    times: Times, transposed_times: Times, gram_times: Times, start: Floats, k: int, steps: int
) -> Triplets:
    """Return `k` triplets of a matrix with no fewer rows than columns. `gram_times` does both products at once.

    The result depends only on the span of the columns, so it matters little how they are kept apart.
    """
    with one_blas_thread:
        block = start
        for _ in range(steps):
            block = orthonormal(gram_times(block), passes=1)
        basis = times(block)
        basis = detached(partial(orthonormal, basis), basis.size)
        reduced = transposed_times(basis)
        right, values, left = detached(lambda: np.linalg.svd(reduced, full_matrices=False), reduced.size)
        return Triplets(basis @ left[:k].T, values[:k], right[:, :k])


def orthonormal(columns: Floats, passes: int = 2) -> Floats:
    """Return orthonormal columns with the same span. Cholesky's way is quicker, but fails if they are dependent.

    One pass leaves them only roughly so.
    """
    found = columns / max(np.abs(columns).max(), 1e-300)
    try:
        for _ in range(passes):
            root = np.linalg.cholesky(gram := found.T @ found)
            if (root.diagonal() ** 2 < 1e-9 * gram.diagonal()).any():
                raise np.linalg.LinAlgError
            found = found @ np.linalg.inv(root).T
    except np.linalg.LinAlgError:
        return scipy.linalg.qr(columns, mode="economic", check_finite=False)[0]
    return found
