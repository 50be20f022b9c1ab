"""The eigenvectors of a graph's Laplacian that vary least along its edges."""

from functools import cached_property, partial

import numpy as np
from numpy.random import RandomState
from scipy.sparse import csr_array, diags, issparse
from scipy.sparse.csgraph import breadth_first_order
from sklearn.exceptions import ConvergenceWarning

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats
from covey._core.base import warn
from covey._core.detached import detached
from covey._linalg._ordering import elimination_order
from covey._linalg._products import multiply
from covey._linalg.eigen import (
    Eigenpairs,
    dense_eigenpairs,
    is_small,
    leading_eigenpairs,
    with_largest_positive,
)
from covey._linalg.inverse import Plan, eigenpairs_near_zero
from covey._linalg.symmetric import mirrored_blocks
from covey._spatial._dense_tiles import DenseTiles

_SHIFT = 1e-6  # as a share of the diagonal, to make a Laplacian definite
_DENSE_ENOUGH = 0.15  # the share of stored values from which BLAS is quicker
_BAND = 256  # rows
_FEWEST_STEPS = 50  # in which Lanczos is likely to settle a sparse graph


def embed_graph(
    adjacency: Data, k: int, *, normed: bool, tol: float, solver: str | None, stream: RandomState, own: bool
) -> Floats:
    """Return `k` eigenvectors as columns, from the least eigenvalue up.

    If the matrix is the caller's `own`, it is symmetric, float64, and may be written to for a while.
    """
    n = adjacency.shape[0]
    if adjacency.shape != (n, n):
        raise ValueError(f"The affinities must be square; they have shape {adjacency.shape}.")
    if k > n:
        raise ValueError(f"The graph has n_samples={n} nodes, too few for {k} eigenvectors.")
    _draw_as_scikit_learn(stream, solver, n, k, issparse(adjacency))
    if issparse(adjacency) and (adjacency.nnz > _DENSE_ENOUGH * n * n or is_small(n, k)):
        adjacency, own = (adjacency if own else _symmetrised(adjacency)).toarray().astype(np.float64, copy=False), True
    weights = adjacency if own else detached(lambda: _symmetrised(adjacency), adjacency.size)
    if issparse(weights):
        vectors = _Graph(csr_array(weights - diags(weights.diagonal())), normed).eigenvectors(k, tol)
    else:
        diagonal = weights.diagonal().copy()
        np.fill_diagonal(weights, 0)
        vectors = _Graph(weights, normed).eigenvectors(k, tol)
        np.fill_diagonal(weights, diagonal)
    return with_largest_positive(vectors).T


def _draw_as_scikit_learn(stream: RandomState, solver: str | None, n: int, k: int, sparse: bool) -> None:
    """Spend the draws that start its solvers, so that whatever follows gets the same ones."""
    if solver in (None, "arpack") or (solver == "amg" and (n < 5 * k or not sparse)):
        stream.random_sample(n)
    elif solver == "amg" or n > 5 * k:
        stream.standard_normal((n, k + 1))


def _symmetrised(adjacency: Data) -> Data:
    """Return a float64 copy."""
    if issparse(adjacency):
        weights, mirror = csr_array(adjacency, dtype=np.float64), csr_array(adjacency.T, dtype=np.float64)
        worst, weights = abs(weights - mirror).max(), (weights + mirror) / 2
    else:
        weights, worst = np.array(adjacency, np.float64, order="C"), 0.0
        for below, above in mirrored_blocks(weights):
            if not np.array_equal(below, above):
                worst = max(worst, np.abs(below - above).max())
                below[:] = above[:] = (below + above) / 2
    if worst > 1e-10:
        warn("The affinities are not symmetric, so each is averaged with its mirror image.", UserWarning)
    return weights


class _Graph:
    """Symmetric weights with no diagonal. Its Laplacian is `diagonal - scales * weights * scales`."""

    def __init__(self, weights: Data, normed: bool) -> None:
        self.weights, self.n, self.sparse = weights, weights.shape[0], issparse(weights)
        self.rows = Rows(weights, False)
        degrees = self._times(np.ones((1, self.n)))[:, 0]
        if not np.isfinite(degrees).all() or (normed and degrees.min() < 0):
            raise ValueError("Each row's affinities must have a finite sum that is not negative.")
        self.scales = 1 / np.sqrt(np.where(degrees > 0, degrees, 1)) if normed else np.ones(self.n)
        self.diagonal = np.ones(self.n) if normed else degrees
        self.signed = bool(weights.min() < 0)
        self.size = float(np.abs(self.diagonal).max()) or 1.0
        trivial = np.sqrt(degrees / degrees.max()) if normed and degrees.any() else np.ones(self.n)
        self.trivial = trivial[None] / np.sqrt((trivial**2).sum())  # the eigenvector of zero
        if not self._is_connected():
            warn("The graph is not connected, so the embedding first tells its parts apart.", UserWarning)

    def _is_connected(self) -> bool:
        if self.sparse:
            return len(breadth_first_order(self.weights, 0, return_predecessors=False)) == self.n
        unseen, front = np.arange(1, self.n), np.zeros(1, np.intp)
        while len(unseen) and len(front):
            near = np.zeros(self.n, bool)
            for first in range(0, len(front), _BAND):
                near |= self.weights[front[first : first + _BAND]].any(axis=0)
                if near[unseen].all():
                    break
            front, unseen = unseen[near[unseen]], unseen[~near[unseen]]
        return not len(unseen)

    def _times(self, block: Floats) -> Floats:
        """The weights times each row of the block, as columns."""
        if self.sparse:
            return multiply(self.rows, block.T)
        out = np.empty((self.n, len(block)))
        DenseTiles(self.rows, Rows(block, False), "product", len(block), False).matrix(out)
        return out

    def _smooth(self, block: Floats) -> Floats:
        """Multiply by `size` less the Laplacian, whose greatest eigenvalues are the ones wanted."""
        return self._times(block * self.scales).T * self.scales + (self.size - self.diagonal) * block

    def _laplacian(self) -> Data:
        if self.sparse:
            return diags(self.diagonal) - diags(self.scales) @ self.weights @ diags(self.scales)
        laplacian = self.weights * -self.scales
        laplacian *= self.scales[:, None]
        np.fill_diagonal(laplacian, self.diagonal)
        return laplacian

    def _lifted(self) -> Floats:
        """The dense Laplacian, with the trivial eigenvalue raised above all the others."""
        return self._laplacian() + 4 * self.size * self.trivial.T * self.trivial

    @cached_property
    def _plan(self) -> Plan | None:
        """That of a sparse factorisation, unless it is so full that even to plan it takes many Lanczos steps."""
        most_visits = self.weights.nnz + 70 * self.n
        return detached(lambda: elimination_order(self.weights, most_visits), most_visits)

    def _steps_for_a_factorisation(self, k: int) -> int:
        """How many Lanczos steps cost as much, or 0 if they are too few to be worth a try."""
        if not self.sparse:
            return 12 + self.n // (10 * (k + 8))
        step = (k + 2) * (self.weights.nnz / 3 + 12 * self.n * (k + 2))
        if self._plan is None:  # it costs no more than a dense one
            return int(min(300 + self.n / 20, (self.n / 40 + 40) * self.n**2 / step))
        entries = self._plan[1]
        steps = int(entries * (200 + 50 * k + 0.15 * entries**0.5) / step)
        return steps if steps >= _FEWEST_STEPS else 0

    def _others(self, k: int, tol: float) -> Eigenpairs:
        """Find the eigenpairs after the trivial one."""
        if is_small(self.n, k + 1):
            values, vectors, _ = dense_eigenpairs(self._lifted(), self.n)
            order = self.n - 1 - np.argsort(np.abs(values[::-1]))[:k]  # of equal ones, the last first
            return Eigenpairs(values[order], vectors[order])
        if not self.signed and (steps := self._steps_for_a_factorisation(k)):
            size = k + 2 + (0 if self.sparse else -(k + 2) % 8)
            found = leading_eigenpairs(
                self._smooth, self.n, k, tol=tol, most_rows=steps * size, size=size, known=self.trivial
            )
            if found.converged:
                return found._replace(values=self.size - found.values)
        shift, plan = _SHIFT * self.size, self._plan if self.sparse else None
        invert = partial(eigenpairs_near_zero, k=k, shift=shift, tol=100 * tol, known=self.trivial, plan=plan)
        if self.sparse or self.signed or self.n > 100 * k:
            return invert(self._laplacian())
        # Inverting parts only the eigenvalues near zero, so it gets as many steps as a direct solve would cost.
        if (found := invert(self._laplacian(), most_steps=self.n // k)).converged:
            return found
        values, vectors, _ = dense_eigenpairs(-self._lifted(), k)
        return Eigenpairs(-values, vectors)

    def eigenvectors(self, k: int, tol: float) -> Floats:
        if k == 1:
            return self.trivial * self.scales
        values, vectors, converged = self._others(k - 1, tol)
        if not converged:
            warn(
                "The eigenvectors did not converge: their eigenvalues can hardly be told from the next.",
                ConvergenceWarning,
            )
        # Scaling magnifies the errors at weakly linked nodes. One more step gives them their neighbours' values.
        smooth = np.abs(values) < self.size / 2
        if self.scales.max() > 100 * self.scales.min() and smooth.any():
            vectors[smooth] = self._smooth(vectors[smooth]) / (self.size - values[smooth, None])
        return np.vstack([self.trivial, vectors]) * self.scales
