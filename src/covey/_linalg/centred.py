"""Rows less their mean, as an operator: no centred copy is made."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array

from covey._core._rows import Rows
from covey._core.arrays import Flags, Floats
from covey._core.memory import require_memory
from covey._core.validation import check_rows, check_squares
from covey._linalg._gram import centred_products
from covey._linalg._moments import column_moments
from covey._linalg._products import multiply
from covey._linalg._round_trip import is_read_in_place, scatter_times, sparse_scatter_times
from covey._linalg._scatter import mean_and_scatter
from covey._linalg._sparse_gram import sparse_products
from covey._linalg.eigen import factorising

_NARROW = 96  # the most columns whose products need no panels
_SAMPLE = 128  # rows that place the origin
_FAR = 1e4  # a squared mean over this many variances costs digits
_ROWS_AT_ONCE = 1 << 16
_VALUES_AT_ONCE = 1 << 22
_WORTH_SINGLE = 3e6  # multiplications


class Centred:
    """The rows need not have been scanned: their values are checked only if the moments show a fault."""

    def __init__(self, rows: Rows) -> None:
        self.n, self.d, self.given, self.rows = rows.n, rows.d, rows, rows
        self.wide = rows.n < rows.d  # whether to work among the rows
        self._moments: tuple[Floats, Floats] | None = None
        if rows.sparse:  # a column that is far from zero is full, so centring it stores little more
            means, variances = column_moments(rows)
            self._keep_moments(means, variances * rows.n)
            self.rows, self._rest = _less_far_means(rows, means, means**2 > _FAR * variances)
            if self.rows is not rows:  # what rounding left of those means
                self._rest = column_moments(self.rows)[0]

    def _keep_moments(self, mean: Floats, spreads: Floats) -> None:
        if not 1e-280 < spreads.sum() < 1e280:
            check_squares(check_rows(self.given.matrix), floor=True)
        self._moments = mean, spreads

    def _known_moments(self) -> tuple[Floats, Floats]:
        if self._moments is None:
            self._keep_moments(*mean_and_scatter(self.rows, None, "squares")[1:])
        assert self._moments is not None
        return self._moments

    @property
    def mean(self) -> Floats:
        return self._known_moments()[0]

    @property
    def total(self) -> float:
        """The sum of all the squares."""
        return float(self.spreads.sum())

    @property
    def spreads(self) -> Floats:
        """The sum of the squares in each column."""
        return self._known_moments()[1]

    def gram(self, of_rows: bool, single: bool = False) -> Floats:
        """Return the products among the columns, or `of_rows`. With `single`, their short sums are in float32."""
        side = self.n if of_rows else self.d
        require_memory(24 * side * side, f"A {side:,} x {side:,} matrix and its eigenvectors", "Ask for fewer.")
        if self.rows.sparse:
            return self._sparse_gram(of_rows)
        if of_rows:
            return centred_products(self.rows, self.mean, True, "float32" if single else "float64")[0]
        mean, gram = mean_and_gram(self.rows, single)
        if not single or np.isfinite(gram.trace()):
            self._keep_moments(mean, gram.diagonal().copy())
        return gram

    def triangle(self) -> Floats:
        """Return at most d rows whose products among the columns are the same, found without squaring."""
        return triangle_about(self.rows.matrix, self.mean)

    def _sparse_gram(self, of_rows: bool) -> Floats:
        if of_rows:
            return double_centred(sparse_products(self._mirror))
        gram = sparse_products(self.rows)
        gram -= np.outer(self._rest, self.n * self._rest)
        return gram

    @cached_property
    def _mirror(self) -> Rows:
        return Rows(self.rows.matrix.T.tocsr())

    def times(self, right: Floats, single: bool = False) -> Floats:
        if self.rows.sparse:
            return multiply(self.rows, right, offset=-(self._rest @ right))
        return multiply(self.rows, right, self.mean, single=single)

    def transposed_times(self, right: Floats, single: bool = False) -> Floats:
        if self.rows.sparse:
            return multiply(self._mirror, right) - np.outer(np.einsum("ij->j", right), self._rest).T
        parts = [slice(first, first + _ROWS_AT_ONCE) for first in range(0, self.n, _ROWS_AT_ONCE)]
        X, total = self.rows.matrix, np.zeros((self.d, right.shape[1]))
        for part in parts:
            total += multiply(Rows(X[part], False), right[part], self.mean, transposed=True, single=single)
        return total

    def gram_times(self, right: Floats, of_rows: bool, single: bool = False) -> Floats:
        """Return `gram(of_rows, single) @ right`, without forming that."""
        if not self.rows.sparse and of_rows:
            return self.times(self.transposed_times(right, single), single)
        if not self.rows.sparse:
            return scatter_times(self.rows, self.mean, right, single)
        if of_rows:  # columns that sum to zero take nothing from the mean
            return _less_means(sparse_scatter_times(self._mirror, _less_means(right), np.zeros(right.shape[1])))
        return sparse_scatter_times(self.rows, right, -(self._rest @ right))

    @property
    def block_size(self) -> int:
        """How many columns `gram_times` takes in little more time than one."""
        return 2 if self.rows.sparse or is_read_in_place(self.rows) else 4

    def steps_for_gram(self) -> float:
        """About how many calls of `gram_times`, for a block, take as long as to form and solve `gram`."""
        short = min(self.n, self.d)
        if self.rows.sparse:  # in nanoseconds
            X = self.rows.matrix
            lengths = (np.bincount(X.indices, minlength=self.d) if self.wide else np.diff(X.indptr)).astype(np.float64)
            solving = (0.05 * short + 40) * short**2
            return float((lengths**2).sum() / 2 + solving) / (2 * X.nnz + 20 * len(lengths) + 80_000)
        if is_read_in_place(self.rows):
            return short / 16
        return short / (60 if self.rows.dtype == np.float32 and not self.wide else 30)


def _less_means(columns: Floats) -> Floats:
    columns = np.array(columns, order="F")  # NumPy is slow along short rows
    columns -= columns.sum(axis=0) / len(columns)
    return columns


def mean_and_gram(rows: Rows, single: bool = False) -> tuple[Floats, Floats]:
    """Return the mean of dense rows, and the products among their columns about it."""
    if rows.d <= _NARROW:
        return mean_and_scatter(rows)[1:]
    sample = rows.matrix[:: 1 + rows.n // _SAMPLE]
    origin = mean_and_scatter(Rows(sample, False), None, "means")[1].astype(sample.dtype).astype(np.float64)
    seem_whole = Rows(sample[::8], False).are_whole()  # as pixels and counts are: 16 bits are then exact, and quicker
    if seem_whole and (found := centred_products(rows, origin.round(), False, "whole")):
        return origin.round() + found[1], found[0]
    gram, shift = centred_products(rows, origin, False, "float32" if single else "float64")
    return origin + shift, gram


def triangle_about(X: Floats, origin: Floats | float) -> Floats:
    """Reduce dense rows, less the origin, by QR, some at a time."""
    d = X.shape[1]
    root, size = np.empty((0, d)), max(4 * d, _VALUES_AT_ONCE // d)
    for first in range(0, len(X), size):
        root = np.vstack([root, X[first : first + size] - origin])
        if len(root) > d:
            root = factorising(d, partial(scipy.linalg.qr, root, mode="raw", check_finite=False))[1]
    return root


def centred_product(
    rows: Rows, mean: Floats, variance: float, right: Floats, dtype: np.dtype[Any], whitened: bool = False
) -> Floats:
    """Return `(rows - mean) @ right` for new rows. `variance` is the total of the rows that gave the mean.

    If the result is `whitened`, its columns of little variance need their digits too.
    """
    single = not rows.sparse and suits_single(rows, right, dtype)
    if rows.sparse:
        rows, mean = _less_far_means(rows, mean, mean**2 > _FAR * variance)
        if 0 < 8 * rows.matrix.nnz < rows.d == len(right):  # then most of `right` need not be laid out
            X = rows.matrix
            used = Rows(csr_array((X.data, np.arange(X.nnz), X.indptr), (rows.n, X.nnz)))
            return multiply(used, right[X.indices], offset=-mean @ right, dtype=dtype)
    elif whitened or _is_cheap_to_centre(rows, right) or not _is_near_zero(mean, variance, single, right):
        return multiply(rows, right, mean, single=single, dtype=dtype)
    return multiply(rows, right, offset=-np.einsum("i,ij->j", mean, right), single=single, dtype=dtype)


def _is_cheap_to_centre(rows: Rows, right: Floats) -> bool:
    return rows.n < max(64, 4 * right.shape[1])


def _is_near_zero(mean: Floats, variance: float, single: bool, right: Floats) -> bool:
    """Whether the mean can be taken out after the product, at the cost of a few bits."""
    return mean.shape == right.shape[:1] and bool((mean * mean).sum() <= variance * (4 if single else _FAR))


def suits_single(rows: Rows, right: Floats, dtype: np.dtype[Any]) -> bool:
    """Whether a product is large enough to gain from float32 sums, and its result no more precise."""
    work = rows.n * len(right) * max(right.shape[1], 16)  # a thinner product is spent reading the rows
    return dtype == np.float32 and (work > _WORTH_SINGLE or right.dtype == np.float32)


def _less_far_means(rows: Rows, means: Floats, far: Flags) -> tuple[Rows, Floats]:
    """Return sparse rows with the means taken from the `far` columns, and the means that are left."""
    if not far.any():
        return rows, means
    shifts = csr_array(np.ones((rows.n, 1))) @ csr_array(np.where(far, means, 0)[None])
    return check_rows(rows.matrix - shifts), np.where(far, 0, means)


def double_centred(matrix: Floats) -> Floats:
    """Take out the means of the columns, and then of the rows, in place."""
    matrix -= matrix.mean(axis=0)
    matrix -= matrix.mean(axis=1, keepdims=True)
    return matrix
