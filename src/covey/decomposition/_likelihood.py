"""The evidence for each number of principal components (Minka, 2000)."""

import numpy as np
from scipy.special import gammaln

from covey._core.arrays import Floats

_NOTHING = 1e-15  # of the greatest variance


def likeliest_rank(variances: Floats, n: int) -> int:
    """Return the rank, below the number of `variances`, that Laplace's approximation favours."""
    d = len(variances)
    if d == 1 or not variances[0]:
        return 0
    spectrum = variances / variances[0]  # the choice does not depend on the unit
    ranks = np.arange(1, min(d, 1 + int((spectrum >= _NOTHING).sum())))
    kept = spectrum[: len(ranks)]
    noise = np.maximum(spectrum[::-1].cumsum()[::-1][ranks] / (d - ranks), _NOTHING)
    halves, freedom = (d + 1 - ranks) / 2, d * ranks - ranks * (ranks + 1) / 2
    prior = (gammaln(halves) - halves * np.log(np.pi) - np.log(2)).cumsum()
    fit = -n / 2 * (np.log(kept).cumsum() + (d - ranks) * np.log(noise))
    volume = (freedom + ranks) / 2 * np.log(2 * np.pi / n) - _curvatures(spectrum, noise) / 2
    return int(ranks[np.argmax(prior + fit + volume)])


def _curvatures(spectrum: Floats, noise: Floats) -> Floats:
    """For each rank, the log-determinant of the Hessian over the rotations. Equal variances count as barely apart."""
    d, among_kept, out = len(spectrum), 0.0, np.empty(len(noise))
    for last, level in enumerate(noise):
        value, earlier = spectrum[last], spectrum[:last]
        among_kept += _logs(value - spectrum[last + 1 :], value) + _logs(1 / value - 1 / earlier, 1 / value)
        out[last] = among_kept + (d - last - 1) * _logs(1 / level - 1 / spectrum[: last + 1], 1 / level)
    return out


def _logs(gaps: Floats, size: float) -> float:
    return float(np.log(np.maximum(gaps, _NOTHING * size)).sum())
