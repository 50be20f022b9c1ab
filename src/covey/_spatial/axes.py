"""Measures, on a sample, how many principal axes make a Euclidean search quickest."""

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Floats
from covey._spatial._projection import Projection, orthonormalised, products

_SAMPLE, _PROBES, _NEIGHBOURS = 512, 32, 16
_SIZES = (8, 16, 32, 48, 64, 96, 128, 192, 256)
_LEAST_WORK = 2e9  # pairs times columns; below it, finding the axes takes longer than it saves


def best_projection(rows: Rows) -> Projection | None:
    """Return the projection that screens the pairs of `rows` most cheaply, or None if the rows themselves do."""
    if rows.n * rows.n * rows.d < _LEAST_WORK or rows.n < 2 * _SAMPLE:
        return None
    n_fitted, n_tried = min(max(_SAMPLE, rows.n // 5), 4 * _SAMPLE), max(_SAMPLE, rows.n // _NEIGHBOURS)
    ids = np.random.default_rng(0).choice(rows.n, n_fitted + n_tried, replace=False).astype(np.intp)
    projection = Projection(rows)
    most = min(rows.d, 64 if rows.n < 8000 else 128 if rows.n < 50_000 else 256)
    axes = _principal_axes(projection.centred(rows, ids[:n_fitted]), most)
    costs = _costs(projection.centred(rows, ids[n_fitted:]), axes, rank=_NEIGHBOURS * n_tried // rows.n)
    size = min(costs, key=costs.__getitem__)
    if costs[size] > 0.9 * rows.d / 16:
        return None
    projection.use_axes(axes[:size])
    return projection


def _principal_axes(sample: Floats, count: int) -> Floats:
    """Rough leading axes, as rows. Two power steps are enough: any orthonormal axes give the same neighbours."""
    sample = sample - sample.mean(axis=0)
    columns, axes = np.ascontiguousarray(sample.T), sample[:count]
    for _ in range(2):
        axes = orthonormalised(products(products(axes, sample), columns))
    return axes


def _squares(rows: Floats) -> Floats:
    """Squared distances from each of the other rows to the probes, which come first."""
    norms = np.einsum("ij,ij->i", rows, rows)
    return norms[_PROBES:, None] + norms[:_PROBES] - 2 * products(rows[_PROBES:], rows[:_PROBES])


def _costs(sample: Floats, axes: Floats, rank: int) -> dict[int, float]:
    """Cycles a pair for each number of axes, if a query looks as far as its neighbour of this `rank` in the sample."""
    limits, projected = (
        np.partition(_squares(sample), max(rank - 1, 0), axis=0)[max(rank - 1, 0)],
        products(sample, axes),
    )
    passing = {size: np.mean(_squares(projected[:, :size]) <= limits) for size in _SIZES if size <= len(axes)}
    return {size: size / 16 + float(share) * (80 + 0.2 * sample.shape[1]) for size, share in passing.items()}
