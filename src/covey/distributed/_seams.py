"""DBSCAN within regions, and across the seams between them.

Each region clusters its own rows with a halo of others. A row that is core there is truly core, and for its own rows
the converse holds too. So its clusters join those of other regions just where they reach a halo row that is truly
core. The client joins them, seeing only the numbers of such rows.
"""

import copy
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from covey import cluster
from covey._core._rows import Rows
from covey._core.arrays import Flags, Floats, Indices

_NONE = np.iinfo(np.intp).max  # sorts after every label


class Piece(NamedTuple):
    """Rows of a region, in order."""

    matrix: Floats
    weights: Floats | None
    ids: Indices
    own: Flags  # or else in the halo
    shared: Flags  # whether another region has the row too


class _Seam(NamedTuple):
    """What the client needs of a region. Each pair of arrays holds rows' numbers and the region's own clusters."""

    firsts: Indices  # each cluster's first core row
    cores: tuple[Indices, Indices]  # own core rows that other regions have too
    links: tuple[Indices, Indices]  # halo rows, with each cluster that has a core row within eps
    wanted: Indices  # halo rows whose labels its border rows may need


class _Names(NamedTuple):
    """What a region needs of the client: the labels of its clusters, and of the rows that it wanted."""

    clusters: Indices
    wanted: Indices
    labels: Indices


class _Labels(NamedTuple):
    ids: Indices  # the own rows
    clusters: Indices  # the region's own, for the core rows among those, and otherwise -1
    borders: Indices  # the places of the others, once for each neighbour that may be core
    neighbours: Indices  # that neighbour's cluster if it is core here, or else minus one less its number


def cluster_region(model: cluster.DBSCAN, pieces: list[Piece]) -> tuple[_Seam, _Labels]:
    joined: list[Any] = [None if parts[0] is None else np.concatenate(parts) for parts in zip(*pieces, strict=True)]
    matrix, weights, ids, own, several = joined
    clusters, model = np.full(len(ids), -1), copy.copy(model)
    if len(ids) and (weights is None or weights.any()):
        cores = model.fit(matrix, sample_weight=weights).core_sample_indices_
        clusters[cores] = model.labels_[cores]
    is_core, (asking, neighbours) = clusters >= 0, _doubtful_pairs(model, matrix, clusters >= 0, own)
    firsts = ids[np.diff(np.maximum.accumulate(clusters), prepend=-1) > 0]
    halo, linked = np.flatnonzero(is_core & ~own), ~own[asking] & is_core[neighbours]
    links = ids[np.concatenate([halo, asking[linked]])], clusters[np.concatenate([halo, neighbours[linked]])]
    given, asking, neighbours = is_core & own & several, asking[own[asking]], neighbours[own[asking]]
    known = np.where(is_core[neighbours], clusters[neighbours], -1 - ids[neighbours])
    seam = _Seam(firsts, (ids[given], clusters[given]), links, np.unique(-1 - known[known < 0]))
    return seam, _Labels(ids[own], clusters[own], (np.cumsum(own) - 1)[asking], known)


def _doubtful_pairs(model: cluster.DBSCAN, matrix: Floats, is_core: Flags, own: Flags) -> tuple[Indices, Indices]:
    """Pair each row that is not core here with those of its neighbours that are or may be. It has few."""
    asking, possible = np.flatnonzero(~is_core), np.flatnonzero(is_core | ~own)
    if not (len(asking) and len(possible)):
        return asking[:0], possible[:0]
    index, radius = model._index_for(Rows(matrix[possible]), model.p), np.array([float(model.eps)])
    starts, found, _ = index.within(Rows(matrix[asking]), radius, with_distances=False, by_distance=False)
    return asking.repeat(np.diff(starts)), possible[found]


def join_seams(seams: tuple[_Seam, ...]) -> list[_Names]:
    """Number the clusters as one machine would: by their first core rows."""
    starts = np.cumsum([0, *(len(seam.firsts) for seam in seams)])
    firsts = np.concatenate([seam.firsts for seam in seams])
    cores, links = (
        np.hstack([np.add(getattr(seam, name), [[0], [start]]) for seam, start in zip(seams, starts, strict=False)])
        for name in ("cores", "links")
    )
    cores = cores[:, np.argsort(cores[0])]
    others = _look_up(cores[0], cores[1], links[0])
    edges = links[1][others != _NONE], others[others != _NONE]
    count, parts = connected_components(coo_array((np.ones(len(edges[0])), edges), (len(firsts),) * 2), directed=False)
    earliest = np.full(count, _NONE)
    np.minimum.at(earliest, parts, firsts)
    labels = earliest.argsort().argsort()[parts]
    owns = np.split(labels, starts[1:-1])
    return [
        _Names(own, seam.wanted, _look_up(cores[0], labels[cores[1]], seam.wanted))
        for seam, own in zip(seams, owns, strict=True)
    ]


def _look_up(keys: Indices, values: Indices, wanted: Indices) -> Indices:
    """The keys are sorted. One that is missing gives `_NONE`."""
    places = keys.searchsorted(wanted)
    return np.where(np.append(keys, -1)[places] == wanted, np.append(values, _NONE)[places], _NONE)


def name_rows(firsts: Indices, rows: _Labels, names: _Names) -> list[Indices]:
    """Return, for each block, the numbers of its rows, and twice their labels plus one for a core row."""
    of_clusters = np.append(names.clusters, _NONE)
    labels, in_halo = of_clusters[rows.clusters], rows.neighbours < 0
    offers = of_clusters[np.maximum(rows.neighbours, -1)]
    offers[in_halo] = _look_up(names.wanted, names.labels, -1 - rows.neighbours[in_halo])
    np.minimum.at(labels, rows.borders, offers)
    coded = 2 * np.where(labels == _NONE, -1, labels) + (rows.clusters >= 0)
    return np.split(np.array([rows.ids, coded]), rows.ids.searchsorted(firsts[1:]), axis=1)
