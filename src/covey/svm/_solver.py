"""Solves the one-class problem: the least a.K.a, with each a from 0 to its weight and their sum fixed.

The start, the float32 kernel values and the shrinking are those of LIBSVM, so the steps are its steps.
"""

import math

import numpy as np

from covey._core._pool import JobLimit
from covey._core._rows import Rows
from covey._core.arrays import Flags, Floats
from covey._core.memory import memory_limit
from covey._spatial._tiles import Tiles
from covey._spatial.kernels import Kernel
from covey.svm._kernel_rows import KernelRows
from covey.svm._smo import PADDING, Stepper

_SHRINK_INTERVAL = 1000  # steps
_ROUNDING = 2.0**-46
_LEAST_SPREAD = 2.0**-14  # of the kernel's values, as a share of their size, for float32 to hold them as they are
_LEAST_RANGE = 0.1  # of the scores, for `tol` to be absolute


class Solver:
    """The arrays list the active variables first. The others are at a bound, and their gradients are stale."""

    def __init__(self, rows: Rows, kernel: Kernel, weights: Floats, nu: float, tol: float, cache_bytes: float) -> None:
        self.ids = np.flatnonzero(weights > 0)
        self.n = self._n_active = len(self.ids)
        self.n_steps = 0
        self._rows, self._upper = rows, weights[self.ids]
        self._total = (self._upper * nu).cumsum()[-1]
        self.alpha = np.subtract.accumulate(np.append(self._total, self._upper))[:-1].clip(0, self._upper)
        self._set_units(kernel, tol)
        # As they were when all variables were last active.
        self._settled_alpha: Floats = np.zeros(self.n)
        self._settled_gradient: Floats = np.zeros(self.n)
        self._gradient = np.zeros(self.n + PADDING)
        if cache_bytes > 1e9:
            cache_bytes = min(cache_bytes, memory_limit() / 2)
        self._cache = KernelRows(self._parts(), self.n, cache_bytes)
        self._stepper = Stepper(self._cache, self.alpha, self._upper, self._gradient, self._diagonal, self._tolerance)
        self._near_end = False
        self._activate_all(0)

    def _set_units(self, kernel: Kernel, tol: float) -> None:
        """Shift and scale kernel values that float32 would ruin, which leaves the solution as it is."""
        diagonal = kernel.diagonal(self._rows)[self.ids]
        probes = np.append(diagonal, kernel.sums(self._rows, self._rows, np.ones(1), self.ids[:1])[self.ids])
        size = _checked(np.abs(probes).max())
        spread = float(np.ptp(probes))
        self._shift = probes[0] if spread < _LEAST_SPREAD * size else 0.0
        self._scale = 1.0 if 2.0**-40 < spread < 2.0**40 else 2.0 ** -max(math.frexp(spread)[1], -1000)
        self._kernel = kernel._replace(rounding=(self._shift, self._scale))
        diagonal = self._kernel.diagonal(self._rows)[self.ids] if self._shift else diagonal * self._scale
        self._diagonal = np.append(diagonal, np.zeros(PADDING))
        reach = self._total * spread
        self._noise = _ROUNDING * _checked(self._total * size)
        self._tolerance = max(tol * reach if reach < _LEAST_RANGE else tol, self._noise) * self._scale
        self._constant = spread == 0

    def _parts(self) -> list[Tiles]:
        rows, n = self._rows, self.n
        least, most_parts = (2048, 8) if rows.sparse else (1024 if rows.d <= 64 else 256, 64)
        width = min(n, max(least, n // most_parts + 1))
        with JobLimit(1):
            return [self._kernel.tiles(rows, rows, width) for _ in range(0, n, width)]

    def solve(self, most_steps: int, shrinking: bool, verbose: bool) -> bool:
        """Return whether the weights became optimal."""
        due = interval = min(self.n, _SHRINK_INTERVAL)
        while self.n_steps < most_steps:
            if due == 0:
                due = interval
                if shrinking:
                    self._shrink()
                if verbose:
                    print(f"Step {self.n_steps}: {self._n_active} of {self.n} rows are active")
            wanted = min(due, most_steps - self.n_steps)
            done = self._stepper.run(wanted)
            self.n_steps, due = self.n_steps + done, due - done
            if done < wanted:
                if self._n_active == self.n:
                    return True
                self._activate_all(self._n_active)
                due = 1
        return False

    def _activate_all(self, n_current: int) -> None:
        """Bring all gradients after the first `n_current` up to date, from the weights that have changed."""
        changes = self.alpha - self._settled_alpha
        changed, gradient = np.flatnonzero(changes), self._settled_gradient
        self._cache.activate(self.ids)
        self._cache.add_rows(self.ids[changed], changes[changed], gradient, n_current)
        gradient[:n_current] = self._gradient[:n_current]
        _checked(gradient.sum())
        self._gradient[: self.n], self._n_active = gradient, self.n

    def _active(self) -> tuple[Floats, Flags, Flags]:
        """The active gradients, and which of those variables can rise and fall."""
        active = slice(self._n_active)
        return self._gradient[active], self.alpha[active] < self._upper[active], self.alpha[active] > 0

    def _shrink(self) -> None:
        """Set aside the variables that are at a bound and have no partner to leave it with."""
        gradient, rises, falls = self._active()
        least, greatest = gradient[rises].min(initial=np.inf), gradient[falls].max(initial=-np.inf)
        if not self._near_end and greatest - least <= 10 * self._tolerance:
            self._near_end = True
            if self._n_active < self.n:
                self._activate_all(self._n_active)
                gradient, rises, falls = self._active()
        kept = (rises | (gradient >= least)) & (falls | (gradient <= greatest))
        count = int(np.count_nonzero(kept))
        if count in (0, self._n_active):
            return
        if self._n_active == self.n:
            self._settled_alpha, self._settled_gradient = self.alpha.copy(), gradient.copy()
        holes, movers = np.flatnonzero(~kept[:count]), count + np.flatnonzero(kept[count:])[::-1]
        settled = self._settled_alpha, self._settled_gradient
        for array in self.ids, self.alpha, self._upper, self._gradient, self._diagonal, *settled:
            array[holes], array[movers] = array[movers], array[holes]
        self._n_active = count
        self._cache.shrink(self.ids[:count], holes, movers)

    def offset(self) -> float:
        """Return the score of the rows on the boundary."""
        gradient, rises, falls = self._active()
        on_boundary = gradient[rises & falls]
        if not len(on_boundary):
            on_boundary = np.array(
                [pick(gradient[side]) for pick, side in [(np.min, rises), (np.max, falls)] if side.any()]
            )
        offset = on_boundary.mean() / self._scale + self._shift * self._total
        # Where all rows are alike, none is an outlier.
        return offset - max(self._noise, 1e-300) if self._constant else offset


def _checked(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError("The kernel's values overflow. Rescale X, or lower gamma, degree or sample_weight.")
    return float(value)
