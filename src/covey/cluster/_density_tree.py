"""The clusters that HDBSCAN picks from its merge tree, and how firmly each row belongs to them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covey._core.arrays import Floats, Indices, Labels
from covey.cluster._condense import condense, most_stable, nearest_chosen, raised_to

CONDENSED = np.dtype([("parent", np.intp), ("child", np.intp), ("lambda_val", np.float64), ("child_size", np.intp)])


@dataclass(frozen=True)
class Selection:
    min_cluster_size: int
    method: str
    allow_single_cluster: bool
    epsilon: float
    max_cluster_size: float

    def among(self, clusters: NDArray[Any]) -> NDArray[np.bool_]:
        if self.method == "eom":
            chosen = most_stable(clusters, self.allow_single_cluster, self.max_cluster_size)
        else:
            chosen = np.ones(len(clusters), bool)
            chosen[0] = chosen[clusters["parent"][1:]] = False
        return raised_to(clusters, chosen, self.epsilon, self.allow_single_cluster) if self.epsilon else chosen


@dataclass(frozen=True)
class DensityTree:
    """Plain arrays, which a model saves as a dict. A level is 1 / distance."""

    clusters: NDArray[Any]
    # For each row:
    homes: Labels  # the last cluster that holds it
    levels: Floats  # at which it leaves that
    # For each label, and then for noise:
    floors: Floats  # the lowest level at which a row belongs
    tops: Floats  # the level of full strength

    def strengths(self, labels: Indices, levels: Floats) -> Floats:
        """How firmly rows that stay until these levels belong to their clusters, from 0 to 1."""
        tops = self.tops.take(labels)
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.where(levels < tops, levels / tops, labels >= 0)

    def outlier_scores(self) -> Floats:
        peaks = self.clusters["peak"].take(self.homes)
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.where(self.levels < peaks, 1 - self.levels / peaks, 0)

    def as_table(self, rows: Indices, n_rows: int) -> NDArray[Any]:
        """List each cluster and row under its parent. The rows are `rows`, and clusters count on from `n_rows`."""
        children = self.clusters[1:]
        table = np.empty(len(children) + len(rows), CONDENSED)
        table["parent"] = np.concatenate([children["parent"], self.homes]) + np.intp(n_rows)
        table["child"] = np.concatenate([np.arange(len(children)) + n_rows + 1, rows])
        table["lambda_val"] = np.concatenate([children["birth"], self.levels])
        table["child_size"] = np.concatenate([children["size"], np.ones_like(rows)])
        return table[np.lexsort([table["lambda_val"], table["parent"]])]


def pick_clusters(linkage: Floats, selection: Selection, firsts: Labels | None) -> tuple[DensityTree, Indices]:
    """Return the tree and each row's label. `firsts` gives each row's first copy, whose lot it shares."""
    clusters, homes, levels = condense(linkage, selection.min_cluster_size)
    chosen = selection.among(clusters)
    floors, tops = clusters["birth"][chosen], clusters["death"][chosen]
    labels = nearest_chosen(clusters, chosen).astype(np.intp).take(homes)
    if chosen[0]:  # the root holds every row, so only the last to leave it count
        floors[0] = np.inf if len(floors) > 1 else 1 / selection.epsilon if selection.epsilon else tops[0]
        labels[(labels == 0) & (levels < floors[0])] = -1
    if firsts is not None:
        speakers = _speakers(labels, firsts)
        before = np.bincount(labels + 1, minlength=len(floors) + 1)[1:] > 0
        labels, homes, levels = labels[speakers], homes[speakers], levels[speakers]
        kept = (np.bincount(labels + 1, minlength=len(floors) + 1)[1:] > 0) | ~before
        labels, floors, tops = np.append(np.cumsum(kept) - 1, -1)[labels], floors[kept], tops[kept]
    return DensityTree(clusters, homes, levels, np.append(floors, np.inf), np.append(tops, 0)), labels


def _speakers(labels: Indices, firsts: Labels) -> Labels:
    """For each row, the first of its copies that is in a cluster, or else the first of all."""
    n = len(labels)
    speakers = np.full(n, n, np.int32)
    rescuers = np.flatnonzero((labels >= 0) & (labels[firsts] < 0)).astype(np.int32)
    np.minimum.at(speakers, firsts[rescuers], rescuers)
    return np.where(speakers[firsts] < n, speakers[firsts], firsts)
