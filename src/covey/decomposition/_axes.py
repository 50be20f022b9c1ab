"""The principal axes of centred rows, by the quickest route that keeps their digits."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from covey._core._rows import Rows
from covey._core.arrays import Floats
from covey._linalg._products import multiply
from covey._linalg.centred import Centred
from covey._linalg.eigen import (
    Eigenpairs,
    are_few,
    dense_eigenpairs,
    factorising,
    is_small,
    leading_eigenpairs,
    whole_spectrum,
)
from covey._linalg.sketch import Times, random_start, sketched_svd

Count = int | Callable[[Floats], int]  # of the axes to keep, or a function of all the squares that gives it

_WIDEST_SPAN = 1e7  # of the eigenvalues of products, beyond which the least has under nine digits
_WIDEST_SINGLE_SPAN = 1e3
_PATIENCE = 1.5  # above 1, since giving up a search also loses its steps so far
_WORTH_SINGLE = 2e7  # multiplications
_SINGLE_ERROR = 2.2e-7  # the typical share that a float32 sum of 256 terms is off


class Axes(NamedTuple):
    squares: Floats  # the sum of squares along each, greatest first
    vectors: Floats  # rows
    rest: float  # the sum of the other squares
    scores: Floats | None = None  # of the rows, if they are not just the projections


def exact_axes(data: Centred, count: Count, *, by_squares: bool) -> Axes:
    """Return the leading axes. `by_squares` allows the errors of a covariance matrix in the least of them."""
    if not by_squares and isinstance(count, int) and count and not is_small(min(data.n, data.d), count):
        axes = (_sparse_by_products if data.rows.sparse else _dense_by_products)(data, count)
        if axes:
            return axes
    wide = data.wide
    if _suits_single(data, count) and (axes := _in_single(data, count)):
        return _from_left(data, axes) if wide else axes
    gram = data.gram(of_rows=wide)
    axes = _of_gram(gram, count, rank=data.n - 1, tol=_residual_for(data))
    if not _keeps_digits(axes, data):
        if not data.rows.sparse and wide and _has_few_faint(data, axes):
            return _faint_apart(data, axes, count)
        if not data.rows.sparse and (wide or not by_squares):
            return _of_root(data.triangle(), count)
        if not wide and _are_unequal_units(gram.diagonal()):
            return _of_root(root_of(gram), count)
    return _from_left(data, axes) if wide else axes


def _residual_for(data: Centred) -> float:
    return 1e-8 if data.rows.dtype == np.float32 else 1e-12


def _kept(count: Count, squares: Floats) -> int:
    return count if isinstance(count, int) else count(squares)


def _cut(squares: Floats, vectors: Floats, k: int) -> Axes:
    return Axes(squares[:k], vectors[:k], float(squares[k:].sum()))


def _of_gram(gram: Floats, count: Count, rank: int, tol: float) -> Axes:
    side = len(gram)
    if isinstance(count, int) and side > 32 and are_few(side, count):
        found = _leading_of_gram(gram, count, tol)
        if (rest := gram.trace() - found.values.sum()) * _WIDEST_SPAN > gram.trace():
            return Axes(found.values, found.vectors, rest)

    def squares(values: Floats) -> Floats:
        return np.maximum(values, 0) * (np.arange(side) < rank)

    values, vectors = whole_spectrum(gram, lambda values: _kept(count, squares(values)))
    return _cut(squares(values), vectors, len(vectors))


def _leading_of_gram(gram: Floats, k: int, tol: float) -> Eigenpairs:
    if not is_small(side := len(gram), k):
        rows, rows_worth_trying = Rows(gram, False), 30 + min(side, side**3 // 1_200_000)
        found = _leading(lambda right: multiply(rows, right), side, k, tol, most_rows=rows_worth_trying)
        if found.converged:
            return found
    return dense_eigenpairs(gram, k)


def _leading(times: Times, side: int, k: int, tol: float, most_rows: int, block_size: int = 4) -> Eigenpairs:
    size = 1 if k == 1 and block_size == 2 else block_size * (1 if k <= 40 else 2)
    return leading_eigenpairs(lambda block: times(block.T).T, side, k, tol=tol, most_rows=most_rows, size=size)


def _keeps_digits(axes: Axes, data: Centred) -> bool:
    squares = axes.squares[: data.n - 1]  # centring leaves n rows one dimension fewer
    least = min(squares.min(initial=math.inf), axes.rest if len(squares) < min(data.n - 1, data.d) else math.inf)
    return bool(least * _WIDEST_SPAN > squares.max(initial=0))


def _suits_single(data: Centred, count: Count) -> bool:
    """If the least of many axes are too faint for it, a solve is wasted. Only tall rows repay that risk."""
    side = min(data.n, data.d)
    few = are_few(side, count) if isinstance(count, int) else not data.wide
    return (
        data.rows.dtype == np.float32
        and not data.rows.sparse
        and side > 96
        and data.n * data.d * side > _WORTH_SINGLE
        and (few or data.n > 30 * data.d)
    )


def _in_single(data: Centred, count: Count) -> Axes | None:
    """Try float32 products, and keep the result if the errors to be expected of them are small."""
    gram, terms = data.gram(of_rows=data.wide, single=True), max(data.n, data.d)
    spreads = gram.diagonal()
    if not (np.isfinite(spreads).all() and spreads.max() > 1e-20 * terms):
        return None
    axes = _of_gram(gram, count, rank=data.n - 1, tol=1e-7)
    errors = _SINGLE_ERROR * math.sqrt(256 / terms) * np.einsum("ij,ij,j->i", axes.vectors, axes.vectors, spreads)
    small = (errors <= 1e-4 * axes.squares + 1e-16 * spreads.max()).all() and not _are_unequal_units(spreads)
    return axes if small and not 0 < axes.rest < 1e-4 * spreads.sum() else None


def _are_unequal_units(spreads: Floats) -> bool:
    return bool(spreads.max() > 100 * _WIDEST_SPAN * spreads[spreads > 0].min(initial=math.inf))


def root_of(gram: Floats) -> Floats:
    """Return R with R.T @ R = gram, by way of the correlations, so that each column keeps its digits."""
    sizes = np.sqrt(np.maximum(gram.diagonal(), 0))
    units = np.where(sizes > 0, sizes, 1)
    values, vectors, _ = dense_eigenpairs(gram / units / units[:, None], len(gram))
    return np.sqrt(np.maximum(values, 0))[:, None] * vectors * sizes


def _of_root(root: Floats, count: Count) -> Axes:
    order = np.argsort(-np.abs(root).max(axis=0), kind="stable")  # large columns first, or they swamp the small
    vectors, values, _ = factorising(root.shape[1], lambda: np.linalg.svd(root.T[order], full_matrices=False))
    return _cut(values**2, vectors[np.argsort(order)].T, _kept(count, values**2))


def _from_left(data: Centred, left: Axes) -> Axes:
    """Turn the eigenvectors among the rows into axes. Those of no variance are any that are left."""
    rank = int((left.squares > 1e-13 * left.squares.max(initial=0)).sum())
    vectors = np.empty((len(left.squares), data.d))
    vectors[:rank] = data.transposed_times(left.vectors[:rank].T).T
    _normalise(vectors[:rank])
    return left._replace(vectors=completed(vectors, rank))


def _normalise(vectors: Floats) -> None:
    """By their own lengths: the least eigenvalues, which are those squared, have fewer digits."""
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]


def _count_firm(axes: Axes) -> int:
    return int((axes.squares * _WIDEST_SPAN > axes.squares[0]).sum())


def _has_few_faint(data: Centred, left: Axes) -> bool:
    all_found = len(left.squares) == data.n < 2 * _count_firm(left)
    return all_found and not _are_unequal_units(data.spreads)


def _faint_apart(data: Centred, left: Axes, count: Count) -> Axes:
    """Turn all the eigenvectors among the rows into axes, and find again those that squaring left few digits."""
    firm, vectors = _count_firm(left), data.transposed_times(left.vectors.T).T
    known, faint = vectors[:firm], vectors[firm:]
    _normalise(known)
    rest = _of_root(factorising(data.n, lambda: _less_along(known, _less_along(known, faint))), len(faint))
    squares = np.concatenate([left.squares[:firm], rest.squares])
    rank = int((squares > 1e-30 * squares[0]).sum())  # mere rounding may have no direction beyond the others
    vectors[firm:rank] = factorising(data.n, lambda: _beyond(known, _beyond(known, rest.vectors[: rank - firm])))
    return _cut(squares, completed(vectors, rank), _kept(count, squares))


def completed(vectors: Floats, rank: int) -> Floats:
    """Fill the rows after the first `rank`, which are orthonormal, so that all are."""
    if rank < len(vectors):
        noise, known = np.random.default_rng(0).normal(size=vectors[rank:].shape), vectors[:rank]
        vectors[rank:] = factorising(len(vectors), lambda: _beyond(known, _beyond(known, noise)))
    return vectors


def _beyond(known: Floats, block: Floats) -> Floats:
    return np.linalg.qr(_less_along(known, block).T)[0].T


def _less_along(known: Floats, block: Floats) -> Floats:
    return block - block @ known.T @ known


def _by_products(data: Centred, k: int, of_rows: bool, most_rows: int) -> Axes | None:
    """Find the eigenpairs of the products among the rows or the columns, without forming those."""
    times, side = partial(data.gram_times, of_rows=of_rows), data.n if of_rows else data.d
    values, vectors, converged = _leading(times, side, k, _residual_for(data), most_rows, data.block_size)
    return Axes(np.maximum(values, 0), vectors, max(data.total - values.sum(), 0)) if converged else None


def _sparse_by_products(data: Centred, k: int) -> Axes | None:
    if data.steps_for_gram() < 15 + 1.5 * k:
        return None
    of_rows = data.d > 2 * data.n  # otherwise shorter vectors do not repay transposing the rows
    axes = _by_products(data, k, of_rows, 4000 + 4 * min(data.n, data.d))
    return _from_left(data, axes) if axes and of_rows else axes


def _dense_by_products(data: Centred, k: int) -> Axes | None:
    """It is given up once it seems to cost more than forming the products."""
    if not (steps := data.steps_for_gram()) or (rows := data.block_size * steps) < 4 * (10 + k):
        return None
    saving = 1 - min(data.n, data.d) / max(data.n, data.d) / 2  # of a step's time, once they are formed
    axes = _by_products(data, k, False, int(_PATIENCE * rows / saving))
    return axes if axes and _keeps_digits(axes, data) else None


def sketched_axes(data: Centred, k: int, size: int, steps: int, stream: RandomState) -> Axes:
    """Return the axes that `steps` powers of `size` random directions give."""
    wide, side = data.wide, data.n if data.wide else data.d
    inner, outer = (data.transposed_times, data.times) if wide else (data.times, data.transposed_times)
    start = random_start(stream, side, size)
    for step, widest_span in _ways_to_step(data, worth_forming=side < 4 * steps * size):
        left, values, right = sketched_svd(inner, outer, step, start, k, steps)
        if values[-1] ** 2 * widest_span >= values[0] ** 2:
            break
    scores, vectors = (right, left) if wide else (left, right)
    return Axes(values**2, vectors.T, max(data.total - float(values @ values), 0), scores * values)


def _ways_to_step(data: Centred, worth_forming: bool) -> Iterator[tuple[Times, float]]:
    """Yield products with the Gram matrix, quickest first, each with the span of variances that it keeps well."""
    if data.rows.dtype == np.float32 and data.n * data.d > 1e5 and 1e-15 < data.total < 1e25:
        yield _gram_product(data, worth_forming, single=True), _WIDEST_SINGLE_SPAN
    if worth_forming:
        yield _gram_product(data, formed=True, single=False), _WIDEST_SPAN
    yield _gram_product(data, formed=False, single=False), _WIDEST_SPAN


def _gram_product(data: Centred, formed: bool, single: bool) -> Times:
    if formed:
        return partial(multiply, Rows(data.gram(data.wide, single), False))
    return partial(data.gram_times, of_rows=data.wide, single=single)
