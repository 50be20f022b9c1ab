"""Breaks the first step's ties the way that scikit-learn's rounding does.

Starting centres are rows of the data, so on integers or rounded readings many rows lie exactly
between two of them. Either choice is right, but it steers the whole run. scikit-learn's choice
falls out of the last bits of `|c|^2 - 2 x.c`, so the tied rows, and only those, are put through
the same BLAS call, down to its shape: that picks the kernel, and kernels round differently.
"""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
from scipy.linalg.blas import dgemm

from covey._core._rows import Rows
from covey._core.arrays import Floats, Indices, Labels
from covey._core.threads import one_blas_thread
from covey._spatial._centres import CentreSearch

_TIED = 1e-11  # squared distances this close, relatively, count as equal
_ONE_THREAD = 1 << 18  # the most multiplications for which OpenBLAS wakes no threads
_MOST_VALUES = 1 << 16  # in the centres
_CHUNK = 256  # rows in each of scikit-learn's calls, but for the last


class TieBreaker:
    """Watches `search` until `apply` is called. `origin()` is what scikit-learn takes from the rows."""

    def __init__(self, search: CentreSearch, rows: Rows, origin: Callable[[], Floats | float]) -> None:
        self.search, self.rows, self.origin = search, rows, origin
        self.close = np.zeros(rows.n, bool)
        search.watch_ties(self.close)

    def apply(
        self, centres: Floats, labels: Labels, ids: Indices | None = None, first: int = 0, total: int | None = None
    ) -> None:
        """Change in place the `labels` of the rows `ids` (or of all), each to a centre just as near.

        If scikit-learn would label them along with others, they are those from `first` on among `total`.
        """
        self.search.watch_ties(None)
        total = total or len(labels)
        places = (self.close if ids is None else self.close[ids]).nonzero()[0]
        if not len(places) or centres.size > _MOST_VALUES:
            return
        tied = places if ids is None else ids[places]
        with one_blas_thread if min(_CHUNK, total) * centres.size > _ONE_THREAD else nullcontext():
            picks = self._picks(tied, first + places, total, centres)
        ours, theirs = np.empty((2, len(tied)))
        self.search.inertia(labels[places], None, tied, ours)
        self.search.inertia(picks, None, tied, theirs)
        sound = theirs <= ours * (1 + _TIED)
        labels[places[sound]] = picks[sound]

    def _picks(self, ids: Indices, places: Indices, n: int, centres: Floats) -> Labels:
        """The rows `ids` are at those `places` among `n`. Those of whole chunks are packed into as few as they fill."""
        origin = self.origin()
        centres = centres - origin
        norms = np.einsum("ij,ij->i", centres, centres)

        def nearest(chunk: Indices) -> Indices:
            scores = dgemm(-2.0, centres.T, (self.rows.dense(chunk) - origin).T, trans_a=True).T
            return (scores + norms).argmin(axis=1)

        last = n - n % _CHUNK
        packed, picks = int(places.searchsorted(last)), np.empty(len(ids), np.int32)
        for first in range(0, packed, _CHUNK):
            part = slice(first, min(first + _CHUNK, packed))
            picks[part] = nearest(np.resize(ids[part], _CHUNK))[: part.stop - first]
        if packed < len(ids):
            chunk = np.full(n - last, ids[0])
            chunk[places[packed:] - last] = ids[packed:]
            picks[packed:] = nearest(chunk)[places[packed:] - last]
        return picks
