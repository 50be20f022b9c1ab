"""A few extreme eigenpairs of a symmetric matrix, by block Lanczos with restarts.

A block of vectors finds repeated and close eigenvalues, which one vector misses or takes long to part.
"""

import itertools
import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from covey._core.arrays import Floats
from covey._core.detached import Result, detached
from covey._core.threads import one_blas_thread
from covey._linalg._gram_schmidt import take_out
from covey._linalg._lapack import greatest_eigenpairs, pivoted_root
from covey._linalg._tridiagonal import Tridiagonal
from covey._linalg.sketch import orthonormal

Product = Callable[[Floats], Floats]  # of the matrix with each row of a block

_ROUNDING = 2.0**-48
_MOST_FOR_LAPACK = 200  # rows
_MOST_FOR_ONE_THREAD = 600
_MOST_FOR_SCIPY = 46_000  # its LAPACK counts work space in 32 bits, and NumPy's in 64


class Eigenpairs(NamedTuple):
    values: Floats
    vectors: Floats  # one in each row
    converged: bool = True


def is_small(n: int, k: int) -> bool:
    """Whether all the eigenpairs of the dense matrix are as quick to find as `k` of them."""
    return n <= max(_MOST_FOR_LAPACK, 12 * k + 50)


def are_few(n: int, k: int) -> bool:
    """Whether LAPACK finds `k` eigenpairs sooner than all of them."""
    return n > 32 and k < n // 6


def dense_eigenpairs(matrix: Floats, k: int) -> Eigenpairs:
    """Return the `k` greatest eigenpairs, by LAPACK from the lower triangle."""
    n = len(matrix)
    if are_few(n, k) and (found := factorising(n, lambda: _few_eigenpairs(matrix, k))):
        return found
    values, vectors = whole_spectrum(matrix, lambda _: k)
    return Eigenpairs(values[:k], vectors)


def _few_eigenpairs(matrix: Floats, k: int) -> Eigenpairs | None:
    """Return None if LAPACK loses some, as it can among many that are equal."""
    values, vectors = greatest_eigenpairs(matrix, k)
    return Eigenpairs(values[::-1], vectors[::-1]) if len(values) == k else None


def whole_spectrum(matrix: Floats, count: Callable[[Floats], int]) -> tuple[Floats, Floats]:
    """Return all the eigenvalues, greatest first, and as many eigenvectors as `count` makes of those."""

    def solve() -> tuple[Floats, Floats]:
        if len(matrix) > _MOST_FOR_SCIPY:
            values, vectors = np.linalg.eigh(matrix)
            return values[::-1], vectors.T[::-1][: count(values[::-1])]
        solved = Tridiagonal(matrix)
        return solved.values, solved.vectors(count(solved.values), on_pool=len(matrix) <= _MOST_FOR_ONE_THREAD)

    return factorising(len(matrix), solve)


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

    BLAS starts no threads for a tiny one. For a middling one they gain little, and would change its bits.
    A large one takes long.
    """
    if side > _MOST_FOR_ONE_THREAD:
        return detached(call)
    with one_blas_thread if side > 32 else nullcontext():
        return call()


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
        found = _search(_Krylov(product, n, k, size, known), k, tol, most_rows // size, by_magnitude)
        if size < k and found.converged:
            values, runs = found.values, found.values[: k - size] - found.values[size - 1 : -1]
            if (np.abs(runs) <= 1e3 * (tol * np.abs(values[: k - size]) + _ROUNDING * abs(values[0]))).any():
                return _search(_Krylov(product, n, k, k + 2, known), k, tol, most_rows // size, by_magnitude)
        return found


class _Krylov:
    """An orthonormal basis, the matrix in its terms and in units of `unit`, and the next block to multiply."""

    def __init__(self, product: Product, n: int, k: int, size: int, known: Floats | None) -> None:
        self.product, self.size, self.fixed = product, size, 0 if known is None else len(known)
        self.room = min(max(8 * size, 5 * k, 60), n - self.fixed - size)
        self.basis, self.projected = np.empty((self.fixed + self.room, n)), np.empty((self.room, self.room))
        self.basis[: self.fixed] = 0 if known is None else known
        self.used, self.unit, self.draws = 0, 0.0, np.random.default_rng(0)
        self.coupled = 0  # but for rounding, the block's images have nothing along the rows before this one
        self.block = self._orthonormal(self.draws.random((size, n)) - 0.5)

    def extend(self) -> None:
        """Add the block. What its images have beyond the basis is `spill` times the next block."""
        new = slice(self.used, self.used + self.size)
        self.basis[self.fixed :][new], self.used = self.block, new.stop
        images, basis = self.product(self.block), self.basis[: self.fixed + self.used]
        self.unit = self.unit or float(np.abs(images).max()) or 1.0  # keeps squares in range
        images = np.divide(images, self.unit, order="C")
        first = take_out(images, basis[self.fixed + self.coupled :])
        along = take_out(images, basis)
        self.projected[new, : self.used] = along[:, self.fixed :]
        self.projected[new, self.coupled : self.used] += first
        self.block, self.coupled = self._orthonormal(images, float(np.vdot(along, along))), new.start
        self.spill = images @ self.block.T

    def _orthonormal(self, block: Floats, removed: float = math.inf) -> Floats:
        """Return orthonormal rows beyond the basis that span the block's. Where those fall short, noise fills in.

        `removed` is the sum of the squares that the block has just lost along the basis.
        """
        basis, sound = self.basis[: self.fixed + self.used], False
        for attempt in itertools.count():
            if attempt % 2 and not sound:  # removes what rounding left, now that it has been magnified
                take_out(block, basis)
            squares, axes = np.linalg.eigh(block @ block.T)
            block = (axes / np.sqrt(np.maximum(squares, 1e-15 * squares[-1] + 1e-280))).T @ block
            if attempt == 0:
                least = squares[0] / (max(squares[-1], removed) + 1e-250)
                if least > 0.03:
                    break
                sound = least > 1e-3
            if attempt % 2 and squares[0] > 0.25:
                break
            if attempt >= 3 and (empty := squares < 1e-10).any():
                block[empty] = self.draws.random(block[empty].shape) - 0.5
        return block

    def ritz_pairs(self, count: int, by_magnitude: bool) -> tuple[Floats, Floats]:
        """Return at least the first `count`."""
        projected = self.projected[: self.used, : self.used]
        if not by_magnitude and 6 * count <= self.used and (found := _few_eigenpairs(projected, count)):
            return found.values, found.vectors
        values, axes = np.linalg.eigh(projected)
        order = np.argsort(-np.abs(values) if by_magnitude else -values)
        return values[order], axes.T[order]

    def reach(self, values: Floats) -> float:
        """About the size of the largest eigenvalue, which need not be among these."""
        return max(np.abs(values).max(), -self.projected.diagonal()[: self.used].min())

    def vectors(self, axes: Floats) -> Floats:
        return axes @ self.basis[self.fixed : self.fixed + self.used]

    def restart(self, values: Floats, axes: Floats) -> None:
        kept = self.room // 2
        self.basis[self.fixed : self.fixed + kept] = self.vectors(axes[:kept])
        self.projected[:kept, :kept], self.used = np.diag(values[:kept]), kept
        self.coupled = 0


def _search(space: _Krylov, k: int, tol: float, most_steps: int, by_magnitude: bool) -> Eigenpairs:
    errors: dict[int, float] = {}  # by step, as logarithms of multiples of what is allowed
    step, due = 0, k // space.size + 1
    while True:
        space.extend()
        step, full = step + 1, space.used + space.size > space.room
        if step < due and not full:
            continue
        values, axes = space.ritz_pairs(space.room if full else k, by_magnitude)
        residuals = np.linalg.norm(axes[:k, -space.size :] @ space.spill, axis=1)
        allowed = tol * np.abs(values[:k]) + _ROUNDING * space.reach(values) + 1e-300
        errors[step] = np.log((residuals / allowed).max() + 1e-9)
        if errors[step] <= 0 or _seems_hopeless(errors, most_steps):
            return Eigenpairs(values[:k] * space.unit, space.vectors(axes[:k]), bool(errors[step] <= 0))
        if space.used**2 + 6000 > space.basis.shape[1] * space.size:  # then looking costs as much as a step
            due = step + min(_steps_to_skip(errors, space.size), step // 2)
        if full:
            space.restart(values, axes)


def _steps_to_skip(errors: dict[int, float], size: int) -> int:
    """Rather fewer than are left at the latest rate, which tends to rise."""
    steps = list(errors)[-2:]
    rate = (errors[steps[0]] - errors[steps[-1]]) / max(steps[-1] - steps[0], 1)
    return int(errors[steps[-1]] / max(1.3 * rate, size / 1.5) + 0.8)


def _seems_hopeless(errors: dict[int, float], most_steps: int) -> bool:
    """Whether, at twice the latest rate, the error would not fall to what is allowed in time."""
    steps = list(errors)
    last, middle = steps[-1], steps[(len(steps) - 1) // 2]
    if last >= most_steps or last < most_steps // 3 + 2 or last == middle:
        return last >= most_steps
    rate = (errors[middle] - min(errors[step] for step in steps[-3:])) / (last - middle)
    return bool(2 * rate * (most_steps - last) < errors[last])
