"""The keys of a `ProxySearch`, for the Canberra metric and for a function that passes for a metric."""

import math
from collections.abc import Callable

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Floats
from covey._spatial._copies import Copies, find_copies
from covey._spatial._proxy_search import Caller, Canberra, ProxySearch
from covey._spatial._search import Search

Function = Callable[..., float]

_ROUNDING = 1e-6  # as a share of the greatest key; a function may work in float32
_MOST_LOGARITHM = 8
_SPAN = 18 * _MOST_LOGARITHM  # of the Canberra keys


def canberra_search(rows: Rows) -> Search:
    """Between values of one sign, the Canberra term is tanh of the gap between half their logarithms.

    Those are the keys, clipped, and moved so far out to the side of their sign that another sign always shows.
    """
    units = np.abs(rows.matrix[:: rows.n // 64 + 1]).mean(axis=0, dtype=np.float64).clip(1e-300)

    def keys_of(queries: Rows) -> Rows:
        with np.errstate(all="ignore"):
            keys = np.log(np.abs(queries.matrix) / units) / 2
        keys.clip(-_MOST_LOGARITHM, _MOST_LOGARITHM, out=keys)
        keys += _SPAN / 2 - _MOST_LOGARITHM
        keys *= np.sign(queries.matrix)
        return Rows(keys)

    return ProxySearch(rows, find_copies(rows), keys_of(rows), keys_of, rows.d * _SPAN * 2.0**-51, Canberra, _SPAN)


def pivot_search(rows: Rows, function: Function) -> Search | None:
    """A row's keys are its distances to a few pivots. None means that the function is no metric.

    By the triangle inequality, no key of two rows differs by more than their distance.
    """
    pivots, keys = _choose(rows, function)
    slack = float(np.abs(keys).max()) * _ROUNDING
    if not _seems_a_metric(pivots, keys, slack):
        return None

    def keys_of(queries: Rows) -> Rows:
        found = np.column_stack([_distances(queries, rows, pivot, function) for pivot in pivots])
        if not (np.abs(found) < 1e150).all():
            raise ValueError(
                "metric gave NaN or infinity for a row of X, though for no fitted row. To search among such "
                "distances, use algorithm='brute'."
            )
        return Rows(found)

    return ProxySearch(rows, Copies(rows.n), Rows(keys), keys_of, slack, Caller, function)


def _distances(queries: Rows, points: Rows, pivot: int, function: Function) -> Floats:
    point = points.numbers[pivot]
    return np.fromiter((function(query, point) for query in queries.numbers), np.float64, queries.n)


def _choose(rows: Rows, function: Function) -> tuple[list[int], Floats]:
    """Each pivot is the farthest row from those before. The last two lie close beside others, to test the function."""
    pivots, columns = [0], [_distances(rows, rows, 0, function)]
    n_far = min(max(int(math.log2(rows.n)) - 7, 3), rows.d + 3, 8)
    while len(pivots) < n_far + 2:
        if len(pivots) < n_far:
            pivots.append(int(np.min(columns, axis=0).argmax()))
        else:
            beside = columns[0 if len(pivots) == n_far else n_far - 1]
            pivots.append(int(np.where(beside > 0, beside, np.inf).argmin()))
        columns.append(_distances(rows, rows, pivots[-1], function))
    return pivots, np.column_stack(columns)


def _seems_a_metric(pivots: list[int], keys: Floats, slack: float) -> bool:
    """Whether it is one among the pivots, and in every triangle of two pivots and a row."""
    among = keys[pivots]
    if not (slack < 1e140 and keys.min() >= 0 and np.abs(among - among.T).max() <= slack) or among.diagonal().any():
        return False
    for i, to_pivots in enumerate(among):
        to_own = keys[:, [i]]
        if (np.abs(keys - to_own) > to_pivots + slack).any() or (keys + to_own < to_pivots - slack).any():
            return False
    return True
