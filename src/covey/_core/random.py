"""The random stream. Draws follow scikit-learn's, so that a seed means the same in both libraries."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral

import numpy as np
from numpy.random import RandomState
from sklearn.utils import check_random_state

from covey._core.arrays import Floats, Indices

Seed = int | RandomState | None

_FEW_ROWS = 1000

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


def _probabilities(n: int, weights: Floats | None) -> Floats:
    return np.full(n, 1 / n) if weights is None else weights / weights.sum()


class RowSampler:
    """Draws the rows that `stream.choice(n, size, p=...)` would, building the distribution at most once."""

    def __init__(self, n: int, weights: Floats | None) -> None:
        self._n, self._weights = n, weights

    @functools.cached_property
    def ends(self) -> Floats:
        ends = _probabilities(self._n, self._weights)
        ends.cumsum(out=ends)
        return np.divide(ends, ends[-1], out=ends)

    def draw(self, stream: RandomState, size: int) -> Indices:
        n, points = self._n, stream.random_sample(size)
        if self._weights is not None or n < _FEW_ROWS:
            return self.ends.searchsorted(points, side="right")
        # Equal weights put a point in row n * point, unless it is within the rounding of that row's ends.
        rows = (places := points * n).astype(np.intp)
        if (close := np.abs(places - rows - 0.5) >= 0.5 - 2.0**-51 * n * n).any():
            rows[close] = self.ends.searchsorted(points[close], side="right")
        return rows

    def draw_distinct(self, stream: RandomState, size: int) -> Indices:
        """With `replace=False`. That starts with a plain draw, and is done if no row came twice."""
        if self._n >= max(_FEW_ROWS, size * size):
            state, rows = stream.get_state(legacy=False), self.draw(stream, size)
            if len(np.unique(rows)) == size:
                return rows
            stream.set_state(state)
        return stream.choice(self._n, size, replace=False, p=_probabilities(self._n, self._weights))
