"""A few extreme eigenpairs of a symmetric matrix, by block Lanczos with restarts.

A block of vectors finds repeated and close eigenvalues, which one vector misses or takes long to part.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.sparse import csc_array, eye, issparse
from scipy.sparse.linalg import splu

from covey._core.arrays import Data, Floats
from covey._core.threads import one_blas_thread

Product = Callable[[Floats], Floats]  # of the matrix with each row of a block

_ROUNDING = 2.0**-48
_MOST_FOR_LAPACK = 200  # rows
_MOST_INVERTED_STEPS = 300


class Eigenpairs(NamedTuple):
    values: Floats
    vectors: Floats  # one in each row
    converged: bool = True


def is_small(n: int, k: int) -> bool:
    """Whether all the eigenpairs of the dense matrix are as quick to find as `k` of them."""
    return n <= max(_MOST_FOR_LAPACK, 12 * k + 50)


def leading_eigenpairs(
    product: Product,
    n: int,
    k: int,
    *,
    tol: float,
    most_steps: int,
    known: Floats | None = None,
    by_magnitude: bool = False,
    together: int = 1,
) -> Eigenpairs:
    """Return the `k` greatest eigenpairs, other than the orthonormal rows `known`, where `is_small` is false.

    Each has a residual of at most `tol` times its value, or as small as rounding allows. The search is given up if
    that seems more than `most_steps` away. `product` takes `together` rows in the time of one.
    """
    with one_blas_thread:
        return _search(product, n, k, k + 2 + -(k + 2) % together, tol, most_steps, known, by_magnitude)


def _search(
    product: Product, n: int, k: int, size: int, tol: float, most_steps: int, known: Floats | None, by_magnitude: bool
) -> Eigenpairs:
    fixed = 0 if known is None else len(known)
    room = min(max(8 * size, 60), n - fixed - size)
    basis, images, projected = np.empty((fixed + room, n)), np.empty((room, n)), np.empty((room, room))
    basis[:fixed] = 0 if known is None else known
    block: Floats = np.random.default_rng(0).random((size, n)) - 0.5
    used, errors = 0, []
    while True:
        block = _orthonormal(block, basis[: fixed + used])
        new = slice(used, used := used + len(block))
        basis[fixed:][new], images[new] = block, product(block)
        projected[new, :used] = images[new] @ basis[fixed : fixed + used].T
        values, axes = np.linalg.eigh(projected[:used, :used])
        order = np.argsort(-np.abs(values) if by_magnitude else -values)
        values, axes = values[order], axes.T[order]
        vectors = axes[:size] @ basis[fixed : fixed + used]
        residuals = axes[:size] @ images[:used] - values[:size, None] * vectors
        if known is not None:
            residuals -= residuals @ known.T @ known
        allowed = tol * np.abs(values[:size]) + _ROUNDING * np.abs(values).max() + 1e-300
        excess = np.sqrt(np.einsum("ij,ij->i", residuals, residuals)) / allowed
        errors.append(excess[:k].max())
        if errors[-1] <= 1 or not len(block) or _seems_hopeless(errors, most_steps):
            return Eigenpairs(values[:k], vectors[:k], bool(errors[-1] <= 1))
        block = residuals[excess > 1]
        if used + len(block) > room:
            kept = axes[: room // 2]
            basis[fixed : fixed + len(kept)], images[: len(kept)] = (
                kept @ basis[fixed : fixed + used],
                kept @ images[:used],
            )
            used = len(kept)
            projected[:used, :used] = np.diag(values[:used])


def _seems_hopeless(errors: list[float], most_steps: int) -> bool:
    """Whether, at twice the latest rate, the error would not fall to 1 in time."""
    steps = len(errors)
    if steps >= most_steps or steps < most_steps // 3 + 2:
        return steps >= most_steps
    rate = np.log(errors[steps // 2] / min(errors[-3:])) / (steps - steps // 2)
    return bool(2 * rate * (most_steps - steps) < np.log(errors[-1]))


def _orthonormal(block: Floats, basis: Floats) -> Floats:
    """Return orthonormal rows for what the block adds to the basis."""
    for _ in range(2):  # the second pass removes what rounding left in the first
        block = block / np.sqrt(np.einsum("ij,ij->i", block, block))[:, None]
        block -= block @ basis.T @ basis
        squares, axes = np.linalg.eigh(block @ block.T)
        kept = squares > 1e-12
        block = (axes[:, kept] / np.sqrt(squares[kept])).T @ block
    return block


def eigenpairs_near_zero(matrix: Data, k: int, *, shift: float, tol: float, known: Floats | None = None) -> Eigenpairs:
    """Return the `k` eigenpairs nearest to `-shift`, nearest first, by factorising. A dense matrix is overwritten."""
    found = leading_eigenpairs(
        _solver(matrix, shift),
        matrix.shape[0],
        k,
        tol=tol,
        most_steps=_MOST_INVERTED_STEPS,
        known=known,
        by_magnitude=True,
    )
    return found._replace(values=1 / found.values - shift)


def _solver(matrix: Data, shift: float) -> Product:
    n = matrix.shape[0]
    if issparse(matrix):
        shifted = csc_array(matrix + shift * eye(n))
        shifted.indices, shifted.indptr = shifted.indices.astype(np.int32), shifted.indptr.astype(np.int32)
        factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0.01, options={"SymmetricMode": True})
        return lambda block: factors.solve(block.T).T
    diagonal = matrix.diagonal() + shift
    np.fill_diagonal(matrix, diagonal)
    try:
        root = scipy.linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    except np.linalg.LinAlgError:  # it is not definite; the other triangle is as it was
        whole = np.tril(matrix, -1)
        pivoted = scipy.linalg.lu_factor(whole + whole.T + np.diag(diagonal), overwrite_a=True, check_finite=False)
        return lambda block: scipy.linalg.lu_solve(pivoted, block.T, check_finite=False).T
    return lambda block: scipy.linalg.cho_solve(root, block.T, check_finite=False).T
