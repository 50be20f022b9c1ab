"""Lloyd's algorithm: label each row with its nearest centre, move each centre to its rows' mean."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Floats, Labels
from covey._core.progress import Task
from covey.cluster._partition import Partition
from covey.cluster._sums import squared_shifts


@dataclass
class Solution:
    centres: Floats
    labels: Labels
    inertia: float
    n_iter: int

    def attributes(self) -> dict[str, Any]:
        return {
            "cluster_centers_": self.centres,
            "labels_": self.labels,
            "inertia_": self.inertia,
            "n_iter_": self.n_iter,
        }


class Lloyd:
    """One run from `centres`, which it overwrites. With `spherical`, the centres are kept at unit length."""

    def __init__(self, rows: Partition, centres: Floats, spherical: bool, dtype: np.dtype) -> None:
        self.dtype = dtype  # of the centres that it hands over
        self.rows, self.centres, self.spherical, self.n_iter = rows, centres, spherical, 0

    def run(self, max_iter: int, tol: float, task: Task, verbose: bool) -> Solution:
        """Iterate until no label changes, or the centres' squared moves sum to at most `tol`."""
        shifts, labelled_by = None, np.empty_like(self.centres)
        while self.n_iter < max_iter:
            step = task.begin("iteration")
            moved = self.rows.relabel(self.centres, shifts)
            if verbose:
                print(f"Iteration {self.n_iter}: inertia {self._inertia()}, {moved} rows changed cluster")
            self._next_centres(labelled_by, last=self.n_iter + 1 == max_iter)
            labelled_by, self.centres = self.centres, labelled_by
            shifts, shift = squared_shifts(labelled_by, self.centres)
            self.n_iter += 1
            if step.end(self._so_far):
                break
            if not moved or shift <= tol:
                if verbose:
                    reason = f"the centres moved by only {shift}" if moved else "no row changed cluster"
                    print(f"Converged after {self.n_iter} iterations: {reason}")
                break
        return self._finish(labelled_by)

    def _next_centres(self, out: Floats, last: bool) -> None:
        totals = self.rows.means(out)
        if np.count_nonzero(totals) < len(totals):  # `all` would take a tenth of a small fit
            self._fill_empty(out, totals, last)
        if self.spherical:
            unit_centres(out, self.centres, out)

    def _fill_empty(self, centres: Floats, totals: Floats, last: bool) -> None:
        """Give each empty cluster a far row. Any that stay empty, or become so, join the heaviest."""
        refilled = self._give_far_rows(centres, totals)
        heaviest, idle = totals.argmax(), np.flatnonzero(totals <= 0)
        centres[idle] = centres[heaviest]
        if refilled and not last and (idle < heaviest).any():
            # With a lower number they would take all its rows, and the clusters would end up
            # numbered unlike scikit-learn's. So they wait out a step where scikit-learn has them.
            origin, stretch = self.rows.origin(), min(totals[heaviest], 1e3 * self.rows.n)
            centres[idle[idle < heaviest]] = origin + stretch * (centres[heaviest] - origin)

    def _give_far_rows(self, centres: Floats, totals: Floats) -> bool:
        empty = np.flatnonzero(totals == 0)
        far = self.rows.farthest(len(empty))
        if far.squares.max() == 0:
            return False
        for cluster, point, weight, donor in zip(empty, far.points, far.weights, far.labels, strict=True):
            centres[cluster], totals[cluster] = point, weight
            totals[donor] -= weight
            if totals[donor] > 0:
                centres[donor] += (centres[donor] - point) * (weight / totals[donor])
        return True

    def _inertia(self) -> float:
        inertia = self.rows.inertia()
        return inertia / 2 if self.spherical else inertia

    def _finish(self, labelled_by: Floats) -> Solution:
        """Label the rows by the centres as they are handed over, so that `predict` agrees."""
        centres = self.centres.astype(self.dtype, copy=False)
        rounded = centres.astype(np.float64, copy=False)
        final = unit_centres(rounded) if self.spherical else rounded
        shifts, shift = squared_shifts(labelled_by, final)
        if shift > 0 or self.n_iter == 1:
            self.rows.relabel(final, shifts)
        return Solution(centres, self.rows.labels, self._inertia(), self.n_iter)

    def _so_far(self) -> dict[str, Any]:
        return {"cluster_centers_": self.centres.astype(self.dtype), "n_iter_": self.n_iter}


def unit_centres(centres: Floats, fallback: Floats | None = None, out: Floats | None = None) -> Floats:
    """Return the centres at unit length. One of no length is taken from `fallback`, or is an error."""
    factors = np.asarray(Rows(centres, False).unit().factors)
    out = np.multiply(centres, factors[:, None], out=out)
    if not factors.all():
        if fallback is None:
            raise ValueError("With metric='cosine', no centre may be all zeros: it would have no direction.")
        out[factors == 0] = fallback[factors == 0]
    return out
