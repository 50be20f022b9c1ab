"""PCA on Dask."""

from functools import cached_property
from typing import Any

import numpy as np

from covey import decomposition
from covey._core.arrays import Data, Floats
from covey._core.base import public
from covey._core.memory import require_memory
from covey._core.validation import check_squares
from covey._linalg.centred import Centred, triangle_about
from covey.decomposition._axes import root_of
from covey.distributed._blocks import Block, Blocks, Moments
from covey.distributed._lazy import LazyScores, LazyTransform, snapshot
from covey.distributed._tasks import is_dask


@public
class PCA(LazyTransform, LazyScores, decomposition.PCA):
    """`covey.decomposition.PCA`, with the same parameters and attributes, that also takes Dask collections.

    On those, every solver works from a matrix of columns by columns, which one machine must hold.

    Examples
    --------
    >>> import dask.array as da
    >>> from covey.distributed import PCA
    >>> PCA(1).fit(da.from_array([[0, 0], [3, 4], [6, 8]], chunks=2)).components_.round(6).tolist()
    [[0.6, 0.8]]
    """

    def _centred(self, X: Data) -> Centred:
        return _SpreadCentred(Blocks(X, self)) if is_dask(X) else super()._centred(X)

    def fit_transform(self, X: Data, y: Data = None) -> Data:
        """Fit to X and return its coordinates; for a Dask collection, as a lazy array."""
        return self.fit(X).transform(X) if is_dask(X) else super().fit_transform(X)

    def inverse_transform(self, X: Data) -> Data:
        """Return the rows that lie at these coordinates; for a Dask collection, as a lazy array."""
        return self._ask("inverse_transform", X)

    def score(self, X: Data, y: Data = None) -> float:
        """Return the mean of `score_samples`. `y` is not used."""
        if not is_dask(X):
            return super().score(X)
        self._require_fitted("components_")
        blocks = Blocks(X, self, reset=False)
        return float(blocks.reduce(_log_likelihood, np.add, snapshot(self))) / blocks.n


class _SpreadCentred(Centred):
    """Its products are with a square matrix that has the rows' singular values and axes."""

    def __init__(self, blocks: Any) -> None:
        d = blocks.d
        check_squares(blocks, floor=True)
        require_memory(100 * d * d, f"Merging the blocks' {d:,} x {d:,} matrices", "Reduce the columns first.")
        self.n, self.d, self.given, self.rows, self.wide = blocks.n, d, blocks, blocks, False
        self._blocks: Blocks = blocks
        self._found: Moments = blocks.moments("products")
        self._moments = self._found.mean, self._found.scatter.diagonal()

    def gram(self, of_rows: bool, single: bool = False) -> Floats:
        return self._found.scatter

    def triangle(self) -> Floats:
        return self._blocks.reduce(_triangle, _stacked, self.mean)

    @cached_property
    def _root(self) -> Floats:
        return root_of(self._found.scatter)

    def times(self, right: Floats, single: bool = False) -> Floats:
        return self._root @ right

    def transposed_times(self, right: Floats, single: bool = False) -> Floats:
        return self._root.T @ right

    def gram_times(self, right: Floats, of_rows: bool, single: bool = False) -> Floats:
        return self.transposed_times(self.times(right))

    def steps_for_gram(self) -> float:
        return 0


def _triangle(block: Block, mean: Floats) -> Floats:
    return triangle_about(block.matrix, mean)


def _stacked(one: Floats, other: Floats) -> Floats:
    return triangle_about(np.vstack([one, other]), 0)


def _log_likelihood(block: Block, model: PCA) -> float:
    return model.score(block.rows) * len(block.matrix)
