"""The search for the rows whose covariance has the least determinant (Rousseeuw and Van Driessen, 1999).

The stages, their sizes and their draws are scikit-learn's.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from covey._core._rows import Rows
from covey._core.arrays import Flags, Floats, Indices
from covey._core.memory import require_memory
from covey._linalg._moments import column_variances
from covey._linalg._scatter import mean_and_scatter
from covey.covariance._concentration import Concentration
from covey.covariance._distances import invert, squared_distances, whitened_squares

_MOST_FOR_ONE_PART = 500
_PART, _MERGED = 300, 1500  # rows
_KEPT = 10  # trials that go on to the next stage
_FIRST_STEPS, _MOST_STEPS = 2, 30
_VALUES_AT_ONCE = 1 << 21  # in the covariances of the trials that run together


class Estimate(NamedTuple):
    location: Floats
    covariance: Floats
    support: Flags
    distances: Floats  # squared


class _Candidates(NamedTuple):
    locations: Floats
    covariances: Floats

    def pick(self, which: Indices | slice) -> "_Candidates":
        return _Candidates(self.locations[which], self.covariances[which])


def least_determinant(rows: Rows, h: int, stream: RandomState) -> Estimate:
    """Return the estimate from the best `h` rows that the search finds."""
    varying = column_variances(rows) > 0
    if rows.d == 1 or not varying.any():
        return _shortest_half(rows, h)
    if varying.all():
        return _search(rows, h, stream)
    # A constant column would make every determinant zero, and so the first trial as good as any.
    found = _search(Rows(rows.matrix[:, varying]), h, stream)
    location, covariance = rows.matrix[0].astype(np.float64), np.zeros((rows.d, rows.d))
    location[varying], covariance[np.ix_(varying, varying)] = found[:2]
    return found._replace(location=location, covariance=covariance)


def _shortest_half(rows: Rows, h: int) -> Estimate:
    """In one column, the best rows are neighbours in sorted order."""
    values, support = rows.matrix[:, 0].astype(np.float64), np.ones(rows.n, bool)
    if h < rows.n:
        ordered = np.sort(values)
        lengths = ordered[h:] - ordered[:-h]
        starts = np.flatnonzero(lengths == lengths.min())
        middle = (ordered[starts] + ordered[starts + h]).mean() / 2
        gaps = np.abs(values - middle)
        support = gaps <= np.partition(gaps, h - 1)[h - 1]
        if np.count_nonzero(support) > h:  # the two ends often tie, and this sort decides for scikit-learn
            support[np.argsort(gaps)[h:]] = False
    _, location, scatter = mean_and_scatter(rows, support.astype(np.float64))
    if h < rows.n:
        location[0] = middle
    return Estimate(location, scatter / h, support, squared_distances(rows, location, invert(scatter / h)[0]))


def _search(rows: Rows, h: int, stream: RandomState) -> Estimate:
    n, everyone = rows.n, np.arange(rows.n)
    if n <= _MOST_FOR_ONE_PART:
        return _best(rows, everyone, h, _first_candidates(rows, everyone, 1, h, 30, stream))
    parts = n // _PART
    size, shuffled = n // parts, stream.permutation(everyone)
    n_trials = max(_KEPT, 500 // parts)
    candidates = _first_candidates(rows, shuffled[: parts * size], parts, math.ceil(size * (h / n)), n_trials, stream)
    merged = stream.permutation(everyone)[:_MERGED]
    h_merged = math.ceil(len(merged) * (h / n))
    if n < _MERGED:
        return _best(rows, merged, h_merged, candidates)
    logs = _improve(Concentration(rows, merged, 1, h_merged, len(candidates.locations)), candidates)
    best = np.argsort(logs)[: _KEPT if n > _MERGED else 1]
    repeats = np.append(False, (logs[best[1:]] == logs[best[:-1]]) & np.isfinite(logs[best[1:]]))
    return _best(rows, everyone, h, candidates.pick(best[~repeats]))


def _blank(count: int, d: int) -> _Candidates:
    require_memory(
        8 * count * d * d, f"The covariances of {count:,} trials", "Fit a sample of the rows, or fewer columns."
    )
    return _Candidates(np.empty((count, d)), np.empty((count, d, d)))


def _first_candidates(rows: Rows, ids: Indices, parts: int, h: int, n_trials: int, stream: RandomState) -> _Candidates:
    """Take a few steps from random supports in each part of the rows `ids`, and keep each part's best."""
    size, d = len(ids) // parts, rows.d
    kept = _blank(parts * _KEPT, d)
    at_once = max(1, _VALUES_AT_ONCE // (n_trials * (d * d + size)))
    for first in range(0, parts, at_once):
        count = min(at_once, parts - first)
        supports = np.array([stream.permutation(size)[:h] for _ in range(count * n_trials)], np.intp)
        trials = _blank(len(supports), d)
        search = Concentration(
            rows, ids[first * size : (first + count) * size].astype(np.intp), count, h, len(supports)
        )
        logs = search.run(np.arange(count).repeat(n_trials), supports, *trials, _FIRST_STEPS)
        best = np.argsort(logs.reshape(count, n_trials))[:, :_KEPT] + n_trials * np.arange(count)[:, None]
        for into, values in zip(kept, trials.pick(best.ravel()), strict=True):
            into[first * _KEPT : (first + count) * _KEPT] = values
    return kept


def _improve(search: Concentration, candidates: _Candidates, at_once: int | None = None) -> Floats:
    """Step each candidate, in place, until it settles. Return their log determinants."""
    count, d = candidates.locations.shape
    at_once = at_once or max(_KEPT, _VALUES_AT_ONCE // (d * d))
    batches = (candidates.pick(slice(first, first + at_once)) for first in range(0, count, at_once))
    return np.concatenate([search.run(np.zeros(len(b.locations), np.intp), None, *b, _MOST_STEPS) for b in batches])


def _best(rows: Rows, ids: Indices, h: int, candidates: _Candidates) -> Estimate:
    """Settle a few candidates on all the rows, in the order `ids`, and return the winner."""
    count = len(candidates.locations)
    search = Concentration(rows, ids, 1, h, count)
    winner = int(np.argsort(_improve(search, candidates, count))[0])
    support = np.empty(rows.n, bool)
    support[ids], factor = search.outcome(winner)
    location, covariance = candidates.locations[winner].copy(), candidates.covariances[winner].copy()
    return Estimate(location, covariance, support, whitened_squares(rows, location, factor))
