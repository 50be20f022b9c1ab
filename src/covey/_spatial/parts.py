"""Joins the parts of a graph of rows."""

import numpy as np

from covey._core.arrays import Floats, Indices
from covey._core.memory import require_memory
from covey._spatial.index import NeighbourIndex


def bridges(index: NeighbourIndex, parts: Indices) -> tuple[Indices, Indices, Floats]:
    """Return the two nearest rows of each two parts, and their distances."""
    sizes, by_part = np.bincount(parts), np.argsort(parts, kind="stable")
    require_memory(40 * len(sizes) ** 2, f"Joining {len(sizes):,} parts", "Use a graph with more edges.")
    ends, found = sizes.cumsum(), []
    for part, end in enumerate(ends[:-1]):
        own, later = by_part[end - sizes[part] : end], by_part[end:]
        distances, nearest = _nearest_among(index, later, own)
        firsts = np.lexsort((distances, parts[later]))[ends[part:-1] - end]
        found.append((later[firsts], own[nearest[firsts]], distances[firsts]))
    sources, targets, lengths = map(np.concatenate, zip(*found, strict=True))
    return sources, targets, lengths


def _nearest_among(index: NeighbourIndex, queries: Indices, points: Indices) -> tuple[Floats, Indices]:
    if index.metric == "precomputed":
        table = index.matrix[np.ix_(queries, points)]
        return table.min(axis=1), table.argmin(axis=1)
    distances, nearest = index.subset(points).nearest(index.checked(index.matrix[queries]), 1)
    return distances[:, 0], nearest[:, 0]
