"""The rows' side of Lloyd's algorithm: their labels, and what the iteration asks of them."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Floats, Labels
from covey._linalg._moments import column_means
from covey._spatial.centres import centre_search
from covey.cluster._assignment import Assignment
from covey.cluster._hamerly import Hamerly
from covey.cluster._sums import ClusterSums
from covey.cluster._ties import TieBreaker
from covey.cluster._yinyang import Yinyang


class FarRows(NamedTuple):
    squares: Floats  # of their distances from their centres
    points: Floats
    weights: Floats
    labels: Labels


class Partition(Protocol):
    """Rows under labels, wherever they are held."""

    n: int

    @property
    def labels(self) -> Any: ...

    def relabel(self, centres: Floats, shifts: Floats | None) -> int:
        """Return how many rows moved. `shifts` are the centres' squared moves since the last call, if there was one."""

    def means(self, out: Floats) -> Floats:
        """Write each cluster's mean, or zero if it has no weight, and return the weights."""

    def inertia(self) -> float: ...

    def farthest(self, count: int) -> FarRows: ...

    def origin(self) -> Floats | float:
        """The point about which scikit-learn works."""


class LocalPartition:
    def __init__(self, rows: Rows, weights: Floats | None, k: int) -> None:
        self.rows, self.weights, self.n, self.search = rows, weights, rows.n, centre_search(rows, k)
        self.assignment = _bounds_for(rows, k)(self.search)
        self.sums, self.labels = ClusterSums(self.assignment, weights), self.assignment.labels

    def relabel(self, centres: Floats, shifts: Floats | None) -> int:
        if shifts is None:
            return self.label_first(centres, self.origin, 0, self.n)
        return self.assignment.update(centres, shifts)

    def label_first(self, centres: Floats, origin: Callable[[], Floats | float], first: int, total: int) -> int:
        """These rows are those from `first` on, among `total` that have this origin."""
        ties = TieBreaker(self.search, self.rows, origin)
        moved = self.assignment.update(centres)
        ties.apply(centres, self.labels, first=first, total=total)
        return moved

    def means(self, out: Floats) -> Floats:
        self.sums.follow()
        self.sums.means(out)
        return self.sums.weights

    def inertia(self) -> float:
        return self.search.inertia(self.labels, self.weights)

    def farthest(self, count: int) -> FarRows:
        squares = np.empty(self.n)
        self.search.inertia(self.labels, each=squares)
        if self.rows.factors is not None:
            squares[self.rows.factors == 0] = 0  # a row of zeros has no direction to give
        ids = np.argpartition(squares, -min(count, self.n))[::-1][:count].copy()
        weights = np.ones(len(ids)) if self.weights is None else self.weights[ids]
        return FarRows(squares[ids], self.rows.dense(ids), weights, self.labels[ids])

    def origin(self) -> Floats | float:
        return 0.0 if self.rows.sparse else column_means(self.rows)


def _bounds_for(rows: Rows, k: int) -> type[Assignment]:
    # Group bounds cost some bookkeeping for each row and group, which only wide rows repay.
    wide = any(rows.d >= columns and k >= clusters for columns, clusters in ((64, 128), (128, 32), (256, 6)))
    return Yinyang if wide and not rows.sparse and rows.n >= 1000 else Hamerly
