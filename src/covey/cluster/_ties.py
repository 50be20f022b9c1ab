"""Breaks the first step's ties the way that scikit-learn's rounding does.

Starting centres are rows of the data, so on integers or rounded readings many rows lie exactly
between two of them. Either choice is right, but it steers the whole run. scikit-learn's choice
falls out of the last bits of `|c|^2 - 2 x.c`, so the tied rows, and only those, are put through
the same BLAS call.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dgemm

from covey._core._rows import Rows
from covey._core.arrays import Floats, Indices, Labels
from covey._spatial._centres import CentreSearch

_TIED = 1e-11  # squared distances this close, relatively, count as equal
_ONE_THREAD = 1 << 18  # the most multiplications for which OpenBLAS wakes no threads
_WHOLE_TILE = 4  # rows; BLAS rounds any that are left over differently


class TieBreaker:
    """Watches `search` until `apply` is called. `origin()` is what scikit-learn takes from the rows."""

    def __init__(self, search: CentreSearch, rows: Rows, origin: Callable[[], Floats | float]) -> None:
        self.search, self.rows, self.origin = search, rows, origin
        self.close = np.zeros(rows.n, bool)
        search.watch_ties(self.close)

    def apply(self, centres: Floats, labels: Labels, ids: Indices | None = None) -> None:
        """Change in place the `labels` of the rows `ids` (or of all), each to a centre just as near."""
        self.search.watch_ties(None)
        places = (self.close if ids is None else self.close[ids]).nonzero()[0]
        if not len(places) or _WHOLE_TILE * centres.size > _ONE_THREAD:
            return
        tied = places if ids is None else ids[places]
        picks = self._picks(tied, centres)
        ours, theirs = np.empty((2, len(tied)))
        self.search.inertia(labels[places], None, tied, ours)
        self.search.inertia(picks, None, tied, theirs)
        sound = theirs <= ours * (1 + _TIED)
        labels[places[sound]] = picks[sound]

    def _picks(self, ids: Indices, centres: Floats) -> Labels:
        origin = self.origin()
        centres = centres - origin
        norms = np.einsum("ij,ij->i", centres, centres)
        step = min(_ONE_THREAD // centres.size, 2048) // _WHOLE_TILE * _WHOLE_TILE
        padded = np.concatenate([ids, ids[:1].repeat(-len(ids) % _WHOLE_TILE)])
        picks = np.empty(len(padded), np.int32)
        for first in range(0, len(padded), step):
            block = self.rows.dense(padded[first : first + step]) - origin
            scores = dgemm(-2.0, centres.T, block.T, trans_a=True).T + norms
            picks[first : first + step] = scores.argmin(axis=1)
        return picks[: len(ids)]
