"""Measures, on a sample, how many principal axes make a Euclidean search quickest."""

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Floats
from covey._spatial._nearest import nearest_rows
from covey._spatial._projection import Projection, orthonormalised, products
from covey._spatial._search import Search

_SAMPLE, _PROBES, _NEIGHBOURS = 768, 24, 16
_SIZES = (8, 16, 32, 48, 64, 96, 128, 192, 256)
_LEAST_WORK = 2e9  # pairs times columns; below it, finding the axes takes longer than it saves


def best_projection(rows: Rows, scan: Search) -> Projection | None:
    """Return the projection that screens the pairs of `rows` most cheaply, or None if the rows themselves do."""
    if rows.n * rows.n * rows.d < _LEAST_WORK or rows.n < 2 * _SAMPLE:
        return None
    ids = np.random.default_rng(0).choice(rows.n, 2 * _SAMPLE, replace=False).astype(np.intp)
    projection = Projection(rows)
    most = min(rows.d, 64 if rows.n < 3000 else 96 if rows.n < 10_000 else 128 if rows.n < 50_000 else 256)
    axes = _principal_axes(projection.centred(rows, np.sort(ids[:_SAMPLE])), most)
    reaches = nearest_rows(scan, rows.subset(ids[-_PROBES:]), _NEIGHBOURS)[0][:, -1] * projection.scale
    costs = _costs(products(projection.centred(rows, ids[_SAMPLE:]), axes), reaches, rows.d)
    size = min(costs, key=costs.__getitem__)
    if costs[size] > 0.9 * rows.d / 16:
        return None
    projection.use_axes(axes[:size])
    return projection


def _principal_axes(sample: Floats, count: int) -> Floats:
    """Rough leading axes, as rows. Two power steps are enough: any orthonormal axes give the same neighbours."""
    sample = sample - sample.mean(axis=0)
    columns, axes = np.ascontiguousarray(sample.T), sample[:: len(sample) // count][:count]
    for _ in range(2):
        axes = orthonormalised(products(products(axes, sample), columns))
    return axes


def _costs(projected: Floats, reaches: Floats, d: int) -> dict[int, float]:
    """Cycles a pair for each number of axes: the screen, and measuring those that it lets through."""
    probes, others = projected[-_PROBES:], projected[:-_PROBES]
    costs = {}
    for size in (size for size in _SIZES if size <= projected.shape[1]):
        a, b = probes[:, :size], others[:, :size]
        squares = np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b) - 2 * products(a, b)
        costs[size] = size / 16 + float(np.mean(squares <= reaches[:, None] ** 2)) * (60 + 0.4 * d)
    return costs
