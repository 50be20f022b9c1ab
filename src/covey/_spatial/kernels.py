"""Kernel functions between rows, on the tile engine."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from covey._core._rows import Rows
from covey._core.arrays import Floats, Indices, is_same_array
from covey._core.validation import check_rows, check_squares
from covey._linalg._products import multiply
from covey._linalg.symmetric import Computed
from covey._spatial._dense_tiles import DenseTiles
from covey._spatial._kernel_tiles import KernelTiles, TableTiles, apply_kernel
from covey._spatial._sparse_tiles import SparseTiles
from covey._spatial._tiles import Tiles
from covey._spatial.tiles import each_row

KERNELS = ("rbf", "laplacian", "linear", "cosine", "poly", "polynomial", "sigmoid", "chi2", "additive_chi2")

_VALUES_AT_ONCE = 1 << 19
_WORTH_HALVING = 128  # columns
_METRICS = {"rbf": "sqeuclidean", "laplacian": "manhattan", "chi2": "chi2", "additive_chi2": "chi2"}


class Kernel(NamedTuple):
    """For "precomputed", the rows are the kernel's values, and their columns stand for the other set."""

    name: str
    gamma: float = 0.0
    coef0: float = 0.0
    degree: int = 0
    rounding: tuple[float, float] | None = None  # (a, b) gives (value - a) * b, to the nearest float32
    single: bool = False  # whether products may be summed in float32

    @property
    def metric(self) -> str:
        return _METRICS.get(self.name, "product")

    def tiles(self, rows: Rows, others: Rows, width: int) -> Tiles:
        """Return tiles from `rows` to at most `width` of `others` at a time. Both are sparse, or neither."""
        if self.name == "precomputed":
            return KernelTiles(TableTiles(rows, width), self)
        if rows.sparse:
            return KernelTiles(SparseTiles(rows, others, self.metric, width), self)
        return KernelTiles(DenseTiles(rows, others, self.metric, width, self.single), self)

    def fill(self, rows: Rows, others: Rows, out: Floats, symmetric: bool = False) -> None:
        if not _are_few(rows, others):
            self.tiles(rows, others, min(others.n, 4096 if rows.sparse or rows.d <= 64 else 520)).matrix(out, symmetric)
            return
        self.tiles(others, rows, rows.n).matrix(flipped := np.empty((others.n, rows.n)))
        out[:] = flipped.T

    def diagonal(self, rows: Rows) -> Floats:
        """Return each row's kernel with itself."""
        if self.name == "precomputed":
            return apply_kernel(self, rows.matrix.diagonal())
        return apply_kernel(self, np.zeros(rows.n) if self.name in _METRICS else rows.squared_lengths())

    def sums(self, rows: Rows, others: Rows, weights: Floats, ids: Indices | None = None) -> Floats:
        """Return each row's kernels with `others`, or with those `ids` of them, weighted and summed."""
        if ids is None and _are_few(rows, others):
            self.fill(rows, others, values := np.empty((rows.n, others.n)))
            return np.einsum("ij,j->i", values, weights)
        width = 8192 if self.name == "precomputed" else 512 if rows.d <= 64 else 256
        return self.tiles(rows, others, min(width, len(weights))).weighted_sums(weights, ids)


def _are_few(rows: Rows, others: Rows) -> bool:
    """Whether to hold the rows and stream the others. Holding many wide rows takes longer than meeting a few."""
    return not rows.sparse and rows.d >= 64 and rows.n <= 16 and others.n > 8 * rows.n + 32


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


class NamedKernel(NamedTuple):
    """A kernel as users give it: one of `KERNELS`, or a symmetric function of two rows and `params`."""

    name: str | Callable[..., float]
    gamma: float = 0.0
    degree: float = 1
    coef0: float = 0.0
    params: dict[str, Any] | None = None
    single: bool = False  # as in `Kernel`

    def prepared(self, rows: Rows, like: Rows | None = None) -> Rows:
        """Return checked rows as the other methods take them, and as sparse as those that they are `like`."""
        if callable(self.name):
            return rows
        if like is not None and rows.sparse != like.sparse:
            rows = Rows(rows.matrix.toarray() if rows.sparse else csr_array(rows.matrix))
        if self.name == "cosine":
            return rows.unit()
        check_squares(rows)
        if "chi2" in self.name and (rows.sparse or rows.matrix.min() < 0):
            error = TypeError if rows.sparse else ValueError
            raise error(f"The kernel {self.name!r} needs dense X with no negative value.")
        return rows

    def fill(self, rows: Rows, others: Rows, out: Floats, symmetric: bool = False) -> None:
        """If `symmetric`, the others are the first of the rows."""
        if callable(self.name):
            self._call(rows, others, out)
            return
        whole = self.degree == int(self.degree)
        name = "linear" if self.name == "cosine" else self.name.removesuffix("nomial")
        kernel = Kernel(name, self.gamma, self.coef0, int(self.degree) if whole else 1, single=self.single)
        if name == "additive_chi2":
            kernel = Kernel(name, -1, 0, 1)
        kernel.fill(rows, others, out, symmetric)
        if name == "poly" and not whole:
            with np.errstate(invalid="ignore"):  # the caller refuses NaN
                np.power(out, self.degree, out=out)

    def _call(self, rows: Rows, others: Rows, out: Floats) -> None:
        """Among the same rows, the function sees each pair once."""
        assert callable(self.name)
        firsts, seconds = (each_row(side.numbers, np.arange(side.n)) for side in (rows, others))
        pairs = (
            itertools.combinations_with_replacement(firsts, 2) if rows is others else itertools.product(firsts, seconds)
        )
        values = np.fromiter((self.name(a, b, **self.params or {}) for a, b in pairs), np.float64)
        if rows is others:
            above, beside = np.triu_indices(rows.n)
            out[above, beside] = out[beside, above] = values
        else:
            out[:] = values.reshape(out.shape)

    def fill_strip(self, rows: Rows, first: int, out: Floats) -> None:
        """Write some columns of the kernel among the rows, from the diagonal down."""
        self.fill(rows.between(first, rows.n), rows.between(first, first + out.shape[1]), out, symmetric=True)

    def among(self, rows: Rows) -> Floats:
        self.fill_strip(rows, 0, matrix := np.empty((rows.n, rows.n)))
        return matrix

    def times(self, rows: Rows, others: Rows, right: Floats) -> Floats:
        """Return the kernel between `rows` and `others`, times `right`, without holding all of it."""
        if rows.d >= _WORTH_HALVING and not rows.sparse and is_same_array(rows.matrix, others.matrix):
            return Computed(rows.n, partial(self.fill_strip, rows), share=0).times(right)
        height = min(rows.n, _VALUES_AT_ONCE // min(others.n, 520))
        width = min(others.n, max(520, _VALUES_AT_ONCE // height))
        out, room = np.zeros((rows.n, right.shape[1])), np.empty(height * width)
        for start in range(0, others.n, width):
            held = others.between(start, start + width)
            for first in range(0, rows.n, height):
                part = rows.between(first, first + height)
                self.fill(part, held, values := room[: part.n * held.n].reshape(part.n, held.n))
                out[first : first + height] += multiply(Rows(values, False), right[start : start + width])
        return check_rows(out, name="The kernel").matrix if out.size else out
