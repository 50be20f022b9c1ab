"""The silhouettes of several labellings of the same rows, from one pass over their distances."""

from collections.abc import Callable, Iterator

import numpy as np

from covey._core._rows import Rows
from covey._core.arrays import Data, Floats, Indices
from covey._core.memory import memory_limit
from covey._spatial._tiles import Tiles
from covey._spatial.metrics import Metric, without_gaps
from covey._spatial.tiles import callable_tiles, tiles_among
from covey.metrics._shared_sums import SharedSums
from covey.metrics._silhouette import silhouette_ratios, silhouette_score

Report = Callable[[int, int], None]  # given the work done, and all of it

_BLOCK = 256  # rows
_MOST_CLUSTERS = 1024  # in one pass, which holds a sum for each and each row


def silhouette_scores(rows: Rows, labellings: list[Data], metric: Metric, report: Report) -> Floats:
    """Return the score of each labelling, or NaN for one with a single cluster or a cluster for each row."""
    clusters = np.array([np.unique(labels, return_inverse=True)[1] for labels in labellings])
    counts, scores = clusters.max(axis=1) + 1, np.full(len(clusters), np.nan)
    # Under these metrics a score measures no distances, so there is nothing to share.
    room = 0 if metric in ("cosine", "precomputed") else min(_MOST_CLUSTERS, memory_limit() / (96 * rows.n))
    groups = list(_groups(np.flatnonzero((counts > 1) & (counts < rows.n)), counts, room))
    for number, group in enumerate(groups):

        def report_part(done: int, total: int, before: int = number) -> None:
            report(before * total + done, len(groups) * total)

        if len(group) > 1:
            scores[group] = _in_one_pass(rows, clusters[group], metric, report_part)
        else:
            scores[group] = silhouette_score(rows.numbers, clusters[group[0]], metric=metric)
            report_part(rows.n**2, rows.n**2)
    return scores


def _groups(labellings: Indices, counts: Indices, room: float) -> Iterator[list[int]]:
    group: list[int] = []
    for labelling in labellings:
        if group and counts[[*group, labelling]].sum() > room:
            yield group
            group = []
        group.append(labelling)
    if group:
        yield group


def _in_one_pass(rows: Rows, clusters: Indices, metric: Metric, report: Report) -> Floats:
    counts, order = clusters.max(axis=1) + 1, np.lexsort(clusters[::-1])
    clusters, firsts = clusters[:, order], np.cumsum(counts) - counts
    shared = SharedSums(_tiles(rows, metric), order, np.ascontiguousarray(clusters.T + firsts))
    for block in range(shared.n_blocks):
        shared.meet_later_blocks(block)
        report(rows.n**2 - max(rows.n - (block + 1) * _BLOCK, 0) ** 2, rows.n**2)
    return np.array([_score(*each) for each in zip(np.split(shared.sums, firsts[1:]), clusters, strict=True)])


def _tiles(rows: Rows, metric: Metric) -> Tiles:
    if callable(metric):
        return callable_tiles(rows.numbers, rows.numbers, metric, {}, min(rows.n, _BLOCK), halve=True)
    return tiles_among(rows.in_row_order(), *without_gaps(metric, {}), min(rows.n, _BLOCK))


def _score(sums: Floats, clusters: Indices) -> float:
    """From each cluster's summed distance to each row, which it overwrites."""
    sizes, own = np.bincount(clusters), (clusters, np.arange(len(clusters)))
    within = sums[own]
    sums /= sizes[:, None]
    sums[own] = np.inf
    return float(silhouette_ratios(within, sums.min(axis=0), sizes[clusters]).mean())
