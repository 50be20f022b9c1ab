"""Yes-or-no columns, packed 32 to a value, between which the tile engine counts the differences."""

import numpy as np
from scipy.sparse import issparse

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats
from covey._spatial._dense_tiles import DenseTiles

BOOLEAN_METRICS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule")

_FILLER = 0x40  # in the high half of each byte, it makes any eight of them an ordinary float64


def reads_as_flags(metric: object, X: Data) -> bool:
    """Whether a metric that has no parameters depends only on which values of X are zero."""
    if issparse(X):
        return False
    return metric in BOOLEAN_METRICS or (metric == "hamming" and _is_binary(X[:1]) and _is_binary(X))


def _is_binary(X: Data) -> bool:
    return X.dtype == bool or bool(np.count_nonzero(X == 1) == np.count_nonzero(X))


def packed(X: Data) -> Floats:
    """Return rows that hold, in the low half of each byte, which of four columns of X are not zero."""
    eights = np.packbits(X if X.dtype.kind in "biu" else X != 0, axis=1)
    n, count = eights.shape
    fours = np.full((n, -(-count // 4) * 8), _FILLER, np.uint8)
    fours[:, :count] |= eights & 15
    fours[:, count : 2 * count] |= eights >> 4
    return fours.view(np.float64)


def count_flags(rows: Rows) -> Floats:
    """Return how many flags each packed row has."""
    blank = Rows(np.full((1, 8 * rows.d), _FILLER, np.uint8).view(np.float64))
    return DenseTiles(rows, blank, "flags", 1, False).weighted_sums(np.ones(1))
