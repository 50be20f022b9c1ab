"""The random stream. Draws follow scikit-learn's, so that a seed means the same in both libraries."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral

import numpy as np
from numpy.random import RandomState
from sklearn.utils import check_random_state

from covey._core.arrays import Floats, Indices

Seed = int | RandomState | None

_spare: list[RandomState] = []


@contextmanager
def random_stream(seed: Seed) -> Iterator[RandomState]:
    """Lend the stream for `seed`. Whoever keeps a stream for later needs `check_random_state`.

    Making a RandomState takes as long as a small fit and seeding one does not, so they are reused.
    """
    if not isinstance(seed, (int, Integral)):
        yield check_random_state(seed)
        return
    try:
        stream = _spare.pop()
    except IndexError:
        stream = RandomState()
    stream.seed(seed)
    yield stream
    _spare.append(stream)


def probabilities(n: int, weights: Floats | None) -> Floats:
    return np.full(n, 1 / n) if weights is None else weights / weights.sum()


class RowSampler:
    """Draws the rows that `stream.choice(n, size, p=...)` would, building the distribution once."""

    def __init__(self, n: int, weights: Floats | None) -> None:
        self._uniform = weights is None
        self.ends = probabilities(n, weights)
        self.ends.cumsum(out=self.ends)
        self.ends /= self.ends[-1]

    def draw(self, stream: RandomState, size: int) -> Indices:
        ends, points = self.ends, stream.random_sample(size)
        if not self._uniform or size < 64:
            return ends.searchsorted(points, side="right")
        # Equal weights put a point in row n * point, unless rounding moved that row's ends.
        rows = (points * len(ends)).astype(np.intp)
        missed = (points >= ends[rows]) | (points < ends[rows - 1])
        rows[missed] = ends.searchsorted(points[missed], side="right")
        return rows
