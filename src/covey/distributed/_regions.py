"""Cuts space into regions of about equal numbers of rows, and deals the rows to them with a halo."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from covey._core.arrays import Flags, Floats, Indices


class Cut(NamedTuple):
    column: int
    at: float
    below: "Cut | int"  # another cut, or the number of a region
    above: "Cut | int"


def cut_space(sample: Floats, count: int, reach: float, first: int = 0) -> tuple[Cut | int, int]:
    """Return at most `count` regions, numbered from `first`, and the next number. None is cut into mostly halo."""
    if count < 2 or len(sample) < 2:
        return first, first + 1
    share = count // 2 / count
    ats = np.quantile(sample, share, axis=0, method="higher")
    sides = np.maximum((sample < ats + reach).mean(axis=0) / share, (sample >= ats - reach).mean(axis=0) / (1 - share))
    column = int((sides - 1e-3 * sample.std(axis=0) / (sample.std(axis=0).max() or 1)).argmin())
    if sides[column] > 1.8:
        return first, first + 1
    low = sample[:, column] < ats[column]
    below, middle = cut_space(sample[low], count // 2, reach, first)
    above, last = cut_space(sample[~low], count - count // 2, reach, middle)
    return Cut(column, float(ats[column]), below, above), last


def dealt(points: Floats, node: Cut | int, reach: float, ids: Indices, own: Flags) -> Iterator[tuple[Indices, Flags]]:
    """Yield, for each region in turn, those of the rows `ids` that lie within `reach` of it, and whether inside."""
    if not isinstance(node, Cut):
        yield ids, own
        return
    gaps = points[:, node.column][ids] - np.float64(node.at)
    for side, near, inside in (node.below, gaps <= reach, gaps < 0), (node.above, gaps >= -reach, gaps >= 0):
        yield from dealt(points, side, reach, ids[near], (own & inside)[near])
