"""Kernel functions between rows, on the tile engine."""

from typing import NamedTuple

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Floats, Indices
from covey._spatial._dense_tiles import DenseTiles
from covey._spatial._kernel_tiles import KernelTiles, TableTiles, apply_kernel
from covey._spatial._sparse_tiles import SparseTiles
from covey._spatial._tiles import Tiles

_METRICS = {"rbf": "sqeuclidean", "laplacian": "manhattan", "chi2": "chi2", "additive_chi2": "chi2"}


class Kernel(NamedTuple):
    """For "precomputed", the rows are the kernel's values, and their columns stand for the other set."""

    name: str
    gamma: float = 0.0
    coef0: float = 0.0
    degree: int = 0
    rounding: tuple[float, float] | None = None  # (a, b) gives (value - a) * b, to the nearest float32

    @property
    def metric(self) -> str:
        return _METRICS.get(self.name, "product")

    def tiles(self, rows: Rows, others: Rows, width: int) -> Tiles:
        """Return tiles from `rows` to at most `width` of `others` at a time. Both are sparse, or neither."""
        if self.name == "precomputed":
            return KernelTiles(TableTiles(rows, width), self)
        if rows.sparse:
            return KernelTiles(SparseTiles(rows, others, self.metric, width), self)
        return KernelTiles(DenseTiles(rows, others, self.metric, width, False), self)

    def diagonal(self, rows: Rows) -> Floats:
        """Return each row's kernel with itself."""
        if self.name == "precomputed":
            return apply_kernel(self, rows.matrix.diagonal())
        return apply_kernel(self, np.zeros(rows.n) if self.name in _METRICS else rows.squared_lengths())

    def sums(self, rows: Rows, others: Rows, weights: Floats, ids: Indices | None = None) -> Floats:
        """Return each row's kernels with `others`, or with those `ids` of them, weighted and summed."""
        width = 8192 if self.name == "precomputed" else 512 if rows.d <= 64 else 256
        return self.tiles(rows, others, min(width, len(weights))).weighted_sums(weights, ids)


class KernelSum:
    """A weighted sum of the kernels with some fixed rows, made ready for many small calls."""

    def __init__(self, kernel: Kernel, others: Rows, weights: Floats) -> None:
        self.kernel, self.others, self.weights = kernel, others, weights
        if others.sparse:  # sorting their values by column takes longer than a few rows do
            self._held = SparseTiles.holding(others, np.arange(others.n, dtype=np.int32), kernel.metric)

    def of(self, rows: Rows) -> Floats:
        if not rows.sparse:
            return self.kernel.sums(rows, self.others, self.weights)
        return KernelTiles(self._held.for_rows(rows), self.kernel).weighted_sums(self.weights)
