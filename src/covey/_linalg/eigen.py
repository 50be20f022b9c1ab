"""A few extreme eigenpairs of a symmetric matrix, by block Lanczos with restarts.

A block of vectors finds repeated and close eigenvalues, which one vector misses or takes long to part.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from covey._core.arrays import Floats
from covey._core.detached import Result, detached
from covey._core.threads import one_blas_thread
from covey._linalg._householder import Reduction
from covey._linalg._krylov import Krylov
from covey._linalg._lapack import pivoted_root
from covey._linalg._tridiagonal import all_eigenpairs, greatest_eigenpairs
from covey._linalg.sketch import orthonormal

Product = Callable[[Floats], Floats]  # of the matrix with each row of a block

_ROUNDING = 2.0**-48
_MOST_FOR_LAPACK = 200  # rows
_MOST_FOR_ONE_THREAD = 600


class Eigenpairs(NamedTuple):
    values: Floats
    vectors: Floats  # one in each row
    converged: bool = True


def is_small(n: int, k: int) -> bool:
    """Whether all the eigenpairs of the dense matrix are as quick to find as `k` of them."""
    return n <= max(_MOST_FOR_LAPACK, 12 * k + 50)


def are_few(n: int, k: int) -> bool:
    """Whether bisection finds `k` eigenpairs sooner than all of them can be found."""
    return 0 < 6 * k <= n


def dense_eigenpairs(matrix: Floats, k: int) -> Eigenpairs:
    """Return the `k` greatest eigenpairs, from the lower triangle."""
    with _quiet_blas(n := len(matrix)):
        form = Reduction(matrix)
        if are_few(n, k):
            values, vectors = detached(lambda: greatest_eigenpairs(form.diagonal, form.beside, k), 8 * k * n)
            if len(values) == k:  # LAPACK can lose some among many that are equal
                return Eigenpairs(values[::-1], form.restore(vectors)[::-1])
        values, vectors = _spectrum_of(form, lambda _: k)
        return Eigenpairs(values[:k], vectors)


def whole_spectrum(matrix: Floats, count: Callable[[Floats], int]) -> tuple[Floats, Floats]:
    """Return all the eigenvalues, greatest first, and as many eigenvectors as `count` makes of those."""
    with _quiet_blas(len(matrix)):
        return _spectrum_of(Reduction(matrix), count)


def _spectrum_of(form: Reduction, count: Callable[[Floats], int]) -> tuple[Floats, Floats]:
    values, vectors = all_eigenpairs(form.diagonal, form.beside)
    order = np.argsort(values, kind="stable")[::-1]
    return values[order], form.restore(vectors[order[: count(values[order])]])


def low_rank_eigenpairs(matrix: Floats, size: float) -> Eigenpairs | None:
    """Return the eigenpairs of a semi-definite matrix, but for those that rounding at `size` could give.

    Return None if they are over half of all, or none.
    """
    root = factorising(len(matrix), lambda: pivoted_root(matrix, 4 * _ROUNDING * size))
    if not 0 < 2 * root.shape[1] <= len(matrix):
        return None

    def solve() -> Eigenpairs:
        basis = orthonormal(root).T
        reduced = basis @ root
        values, axes = np.linalg.eigh(reduced @ reduced.T)
        return Eigenpairs(values[::-1], axes.T[::-1].copy() @ basis)

    return factorising(len(root), solve)


def factorising(side: int, call: Callable[[], Result]) -> Result:
    """Make a call that factorises a matrix of this width.

    For a middling one, BLAS's threads gain little and would change its bits. A large one takes long.
    """
    if side > _MOST_FOR_ONE_THREAD:
        return detached(call)
    with _quiet_blas(side):
        return call()


def _quiet_blas(side: int) -> AbstractContextManager[None]:
    return one_blas_thread if side > 32 else nullcontext()  # it starts no threads for a tiny matrix


def with_largest_positive(vectors: Floats) -> Floats:
    """Return the rows, each with the sign that makes its largest entry positive."""
    return vectors * signs_of_largest(vectors)[:, None]


def signs_of_largest(vectors: Floats) -> Floats:
    return np.where(vectors[np.arange(len(vectors)), np.abs(vectors).argmax(axis=1)] < 0, -1.0, 1.0)


def leading_eigenpairs(
    product: Product,
    n: int,
    k: int,
    *,
    tol: float,
    most_rows: int,
    size: int,
    known: Floats | None = None,
    by_magnitude: bool = False,
) -> Eigenpairs:
    """Return the `k` greatest eigenpairs, other than the orthonormal rows `known`, where `is_small` is false.

    Each has a residual of at most `tol` times its value, or as small as rounding allows. The search is given up if
    that seems to need products of over `most_rows` rows in all. It takes `size` rows at a time. A small block needs
    fewer in all but finds only so many copies of an eigenvalue, so if it finds that many, a larger one tries again.
    """
    with one_blas_thread:
        found = _search(product, Krylov(n, k, size, known), k, tol, most_rows // size, by_magnitude)
        if size < k and found.converged:
            values, runs = found.values, found.values[: k - size] - found.values[size - 1 : -1]
            if (np.abs(runs) <= 1e3 * (tol * np.abs(values[: k - size]) + _ROUNDING * abs(values[0]))).any():
                return _search(product, Krylov(n, k, k + 2, known), k, tol, most_rows // size, by_magnitude)
        return found


def _search(product: Product, space: Krylov, k: int, tol: float, most_steps: int, by_magnitude: bool) -> Eigenpairs:
    errors: dict[int, float] = {}  # by step, as logarithms of multiples of what is allowed
    step, due = 0, k // space.size + 1
    while True:
        space.extend(product(space.block))
        step, full = step + 1, space.used + space.size > space.room
        if step < due and not full:
            continue
        projected = space.projected[: space.used, : space.used]
        values, axes = _ritz_pairs(projected, space.room // 2 if full else k, by_magnitude)
        reach = max(abs(values[0]), -projected.diagonal().min())  # about the size of the largest eigenvalue
        residuals = np.square(axes[:k, -space.size :] @ space.spill).sum(axis=1) ** 0.5
        errors[step] = math.log((residuals / (tol * np.abs(values[:k]) + (_ROUNDING * reach + 1e-300))).max() + 1e-9)
        if errors[step] <= 0 or _seems_hopeless(errors, most_steps):
            return Eigenpairs(values[:k] * space.unit, space.vectors(axes[:k]), errors[step] <= 0)
        skip = min(_steps_to_skip(errors, space.size), step // 2 + 1)
        if space.used**2 + 12_000 > space.n * space.size:  # then looking costs as much as a step
            until_full = (space.room - space.used) // space.size
            due = step + (until_full if skip < until_full <= skip + 2 else skip)  # a restart looks anyway
        else:
            due = step + skip // 2
        if full:
            space.restart(values, axes)


def _ritz_pairs(projected: Floats, count: int, by_magnitude: bool) -> tuple[Floats, Floats]:
    values, axes, _ = dense_eigenpairs(projected, len(projected) if by_magnitude else count)
    order = np.argsort(-np.abs(values), kind="stable")[:count] if by_magnitude else slice(None)
    return values[order], axes[order]


def _steps_to_skip(errors: dict[int, float], size: int) -> int:
    """Rather fewer than are left at the latest rate, which tends to rise, most of all at first."""
    steps = list(errors)[-2:]
    rate = (errors[steps[0]] - errors[steps[-1]]) / max(steps[-1] - steps[0], 1)
    return int(errors[steps[-1]] / max(1.3 * rate, size / (1.5 if steps[-1] < 8 else 4)) + 0.8)


def _seems_hopeless(errors: dict[int, float], most_steps: int) -> bool:
    """Whether, at twice the latest rate, the error would not fall to what is allowed in time."""
    steps = list(errors)
    last, middle = steps[-1], steps[(len(steps) - 1) // 2]
    if last >= most_steps or last < most_steps // 3 + 2 or last == middle:
        return last >= most_steps
    rate = (errors[middle] - min(errors[step] for step in steps[-3:])) / (last - middle)
    return bool(2 * rate * (most_steps - last) < errors[last])
