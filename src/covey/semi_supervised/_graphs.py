"""Graphs over the rows, and the passing of labels along them."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices
from covey._core.detached import detached
from covey._core.memory import memory_limit
from covey._core.validation import check_rows
from covey._linalg._products import multiply
from covey._linalg.symmetric import Computed
from covey._spatial.kernels import NamedKernel
from covey.semi_supervised._leaps import MOST_TERMS, leap
from covey.semi_supervised._steps import take_step

Times = Callable[[Floats], Floats]

_MOST_FOR_A_SQUARE = 500  # rows
_PLAIN_STEPS = 8  # before a leap is considered


class Graph:
    """With `alpha` it spreads labels, and with 0 it propagates them. A class of -1 is an unlabelled row."""

    def __init__(self, classes: Indices, alpha: float) -> None:
        self.classes, self.alpha, self.n_steps = classes, alpha, 0
        self.shares = np.equal.outer(classes, np.arange(classes.max() + 1)).astype(np.float64)
        self.earlier, self.moved = np.zeros_like(self.shares), float(self.shares.sum())

    def settle(self, most_steps: int, tol: float) -> None:
        """Take steps until one moves the shares by under `tol` in all."""
        while self.n_steps < most_steps and not self.moved < tol:
            self._advance(most_steps - self.n_steps, tol)

    def _advance(self, most_steps: int, tol: float) -> None:
        self.shares, self.earlier, self.n_steps = self.earlier, self.shares, self.n_steps + 1
        self.moved = self._step(self.earlier, self.shares)

    def _step(self, old: Floats, new: Floats) -> float:
        raise NotImplementedError


class _SparseGraph(Graph):
    def __init__(self, graph: Data, classes: Indices, alpha: float) -> None:
        """Divides each edge by its row's sum or, to spread, by the roots of the column sums at both ends."""
        super().__init__(classes, alpha)
        n, targets, weights = graph.shape[0], graph.indices, graph.data.astype(np.float64)
        sources = np.arange(n).repeat(np.diff(graph.indptr))
        if alpha:
            weights[sources == targets] = 0
            factors = _inverse_roots(np.bincount(targets, weights, n).astype(np.float64))
            weights *= factors[sources] * factors[targets]
        else:
            sums = np.bincount(sources, weights, n)
            weights /= np.where(sums != 0, sums, 1)[sources]
        self._edges = Rows(csr_array((weights, targets, graph.indptr), graph.shape))

    def _step(self, old: Floats, new: Floats) -> float:
        return take_step(self._edges, old, new, self.classes, self.alpha)


class _DenseGraph(Graph):
    def __init__(self, times: Times, degrees: Floats | None, classes: Indices, alpha: float) -> None:
        super().__init__(classes, alpha)
        self._times, self._factors = times, None if degrees is None else _inverse_roots(degrees)[:, None]

    def _step(self, old: Floats, new: Floats) -> float:
        new[:] = self._times(old) if self._factors is None else self._factors * self._times(self._factors * old)
        return take_step(None, old, new, self.classes, self.alpha)


class _GaussianPropagation(_DenseGraph):
    """Once labels reach no more rows, each step is linear. The kernel is positive definite, so steps can be leapt."""

    def _advance(self, most_steps: int, tol: float) -> None:
        if not self._may_leap():
            super()._advance(most_steps, tol)
            return
        free = (self.classes < 0) & self.shares.any(axis=1)
        factors = free[:, None] / self._times(np.ones((len(free), 1)))
        count, total, last = leap(lambda gap: factors * self._times(gap), self.shares - self.earlier, most_steps, tol)
        self.shares = np.maximum(self.shares + total, 0)
        self.earlier, self.moved, self.n_steps = self.shares - last, float(np.abs(last).sum()), self.n_steps + count

    def _may_leap(self) -> bool:
        if self.n_steps < _PLAIN_STEPS or MOST_TERMS * self.shares.nbytes > memory_limit() / 4:
            return False
        return np.array_equal(self.shares.any(axis=1), self.earlier.any(axis=1))


def graph_of(affinities: Data, classes: Indices, alpha: float) -> Graph:
    """For a matrix of any kind."""
    graph, n = check_rows(affinities, name="The kernel", any_order=True), len(classes)
    if (graph.n, graph.d) != (n, n):
        raise ValueError(f"The kernel gave shape {(graph.n, graph.d)} for {n} rows.")
    if graph.sparse:
        return detached(lambda: _SparseGraph(graph.matrix, classes, alpha), graph.matrix.nnz)
    if alpha:
        graph = Rows(graph.matrix.astype(np.float64), False)
        np.fill_diagonal(graph.matrix, 0)
    return _DenseGraph(lambda right: multiply(graph, right), graph.matrix.sum(0) if alpha else None, classes, alpha)


def gaussian_graph(kernel: NamedKernel, rows: Rows, classes: Indices, alpha: float) -> Graph:
    """For the kernel among prepared rows. Half of a large one is held, or less if memory is short."""

    def fill(first: int, strip: Floats) -> None:
        kernel.fill_strip(rows, first, strip)
        np.fill_diagonal(strip[: strip.shape[1]], 0 if alpha else 1)

    times: Times
    if rows.n <= _MOST_FOR_A_SQUARE:
        fill(0, square := np.empty((rows.n, rows.n)))
        times = partial(multiply, Rows(square, False))
    else:
        times = Computed(rows.n, fill).times
    if alpha:
        return _DenseGraph(times, times(np.ones((rows.n, 1)))[:, 0], classes, alpha)
    return _GaussianPropagation(times, None, classes, alpha)


def _inverse_roots(degrees: Floats) -> Floats:
    if degrees.min() < 0:
        raise ValueError("The kernel gives a row a negative sum of affinities, so labels cannot be spread by it.")
    return 1 / np.sqrt(np.where(degrees > 0, degrees, 1))
