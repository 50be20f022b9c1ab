"""The eigenpairs of a symmetric matrix that lie nearest to zero, as the leading ones of its inverse."""

from contextlib import nullcontext

import numpy as np
import scipy.linalg
from scipy.sparse import csc_array, eye, issparse
from scipy.sparse.linalg import splu

from covey._core.arrays import Data, Floats, Labels
from covey._core.memory import memory_limit, require_memory
from covey._core.threads import one_blas_thread
from covey._linalg._lapack import factorise_in_place, solve_with_factor
from covey._linalg._ordering import elimination_order
from covey._linalg.eigen import Eigenpairs, Product, factorising, leading_eigenpairs

Plan = tuple[Labels, int]  # what `elimination_order` gives for a sparse matrix

_FULL_ENOUGH = 1 / 3  # the share of a triangle from which a dense factor is quicker


def eigenpairs_near_zero(
    matrix: Data,
    k: int,
    *,
    shift: float,
    tol: float,
    known: Floats | None = None,
    plan: Plan | None = None,
    most_steps: int = 300,
) -> Eigenpairs:
    """Return the `k` eigenpairs nearest to `-shift`, nearest first, by factorising. A dense matrix is overwritten."""
    n, size = matrix.shape[0], k + 2

    def search() -> Eigenpairs:  # SciPy frees a sparse factorisation only on the thread that made it
        solve = _sparse_solver(matrix, shift, plan) if issparse(matrix) else _dense_solver(matrix, shift)
        most = most_steps * size
        return leading_eigenpairs(solve, n, k, tol=tol, most_rows=most, size=size, known=known, by_magnitude=True)

    with one_blas_thread if issparse(matrix) else nullcontext():  # so that the bits do not depend on its threads
        found = factorising(n, search)
    return found._replace(values=1 / found.values - shift)


def _sparse_solver(matrix: Data, shift: float, plan: Plan | None) -> Product:
    n = matrix.shape[0]
    shifted = csc_array(matrix + shift * eye(n))
    order, entries = plan or elimination_order(shifted)
    require_memory(20 * entries, f"Factorising the graph of {n:,} rows", "Use fewer rows or fewer neighbours.")
    if entries > _FULL_ENOUGH * n * n / 2 and 8 * n * n < memory_limit() / 4:
        return _dense_solver(matrix.toarray(order="C"), shift)
    shifted, back = shifted[:, order].T.tocsc()[:, order], np.argsort(order)
    shifted.indices, shifted.indptr = shifted.indices.astype(np.int32), shifted.indptr.astype(np.int32)
    factors = splu(shifted, "NATURAL", diag_pivot_thresh=0.01, options={"SymmetricMode": True})
    return lambda block: factors.solve(block.take(order, axis=1).T).T.take(back, axis=1)


def _dense_solver(matrix: Floats, shift: float) -> Product:
    matrix, diagonal = np.ascontiguousarray(matrix), matrix.diagonal() + shift
    np.fill_diagonal(matrix, diagonal)
    if factorise_in_place(matrix.T):
        return lambda block: solve_with_factor(matrix.T, block.T).T
    whole = np.tril(matrix, -1)  # it is not definite; this triangle is as it was
    pivoted = scipy.linalg.lu_factor(whole + whole.T + np.diag(diagonal), overwrite_a=True, check_finite=False)
    return lambda block: scipy.linalg.lu_solve(pivoted, block.T, check_finite=False).T
