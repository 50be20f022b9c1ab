"""Hierarchies of clusters. Only their tops are drawn, so the rows can be any number."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from covey._core.arrays import Data, Floats, Indices
from covey._core.base import public
from covey._core.params import check_params, integer
from covey.plot._display import PLAIN, Display, attribute_of, colours_of, last_step

_MOST_STEPS = 150  # in the outline of a cluster
_MIXED, _NOISE = -1, -2  # the labels of nodes that have no one cluster


@public
@dataclass(eq=False)
class DendrogramDisplay(Display):
    """The top of a hierarchy, less noise, coloured by cluster.

    A leaf of several rows shows their number, in brackets.

    Parameters
    ----------
    linkage : ndarray of shape (n_samples - 1, 4)
        The merges, in SciPy's format.
    labels : ndarray of shape (n_samples,) or None, default=None
        Each row's cluster.
    names : array-like of shape (n_samples,) or None, default=None
        What to call a leaf of one row. None is its position.
    max_leaves : int, default=30
        The most leaves to draw.
    """

    linkage: Floats
    _: KW_ONLY
    labels: Indices | None = None
    names: Data = None
    max_leaves: int = 30

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, names: Data = None, max_leaves: int = 30, ax: Axes | None = None
    ) -> Self:
        """Draw the tree of a fitted `AgglomerativeClustering` or `HDBSCAN`."""
        linkage = attribute_of(estimator, "linkage_matrix_", "single_linkage_tree_")
        return cls(linkage, labels=last_step(estimator)[0].labels_, names=names, max_leaves=max_leaves).plot(ax)

    def _draw(self, ax: Axes) -> None:
        check_params("DendrogramDisplay", {"max_leaves": integer(2)}, vars(self))
        n, tree = len(self.linkage) + 1, _Top(self.linkage, self.labels, self.max_leaves)
        if self.names is not None and len(self.names) != n:
            raise ValueError(f"There are {len(self.names)} names for {n} rows.")
        leaves, links, owners = tree.leaves(), [], []
        tips = {node: (float(x), 0.0) for x, node in enumerate(leaves)}
        for node, (left, right) in sorted(tree.forks.items()):
            a, b, height = tips[left], tips[right], self.linkage[node - n, 2]
            tips[node] = (a[0] + b[0]) / 2, height
            links += [[a, (a[0], height)], [b, (b[0], height)], [(a[0], height), (b[0], height)]]
            owners += [tree.labels[left], tree.labels[right], tree.labels[node]]
        self.lines_ = ax.add_collection(LineCollection(links, colors=colours_of(np.array(owners, int))))
        names = np.arange(n) if self.names is None else np.asarray(self.names)
        ticks = [str(names[node]) if node < n else f"({self.linkage[node - n, 3]:,.0f})" for node in leaves]
        ax.set_xticks(range(len(leaves)), ticks, rotation=90, fontsize="small", **PLAIN)
        top = max(height for _, height in tips.values())
        ax.set(xlim=(-0.6, len(leaves) - 0.4), ylim=(0, 1.04 * top or 1), ylabel="distance")


class _Top:
    """The merges to draw: first those between clusters, then the highest. Those that only add noise are passed over."""

    def __init__(self, linkage: Floats, labels: Indices | None, most_leaves: int) -> None:
        self.n, self.pairs = len(linkage) + 1, linkage[:, :2].astype(np.intp)
        given = np.zeros(self.n, int) if labels is None else np.asarray(labels)
        self.labels = np.where(given < 0, _NOISE if given.max() >= 0 else _MIXED, given).tolist()
        for left, right in zip(*self.pairs.T.tolist(), strict=True):
            a, b = self.labels[left], self.labels[right]
            self.labels.append(a if b in (a, _NOISE) else b if a == _NOISE else _MIXED)
        self.root = self._past_noise(self.n + int(np.isfinite(linkage[:, 2]).sum()) - 1)
        self.forks: dict[int, list[int]] = {}
        tips = [self.root]
        while len(tips) < most_leaves and (merged := [node for node in tips if node >= self.n]):
            tips.remove(node := max(merged, key=lambda node: (self.labels[node] == _MIXED, node)))
            self.forks[node] = [self._past_noise(int(child)) for child in self.pairs[node - self.n]]
            tips += self.forks[node]

    def _past_noise(self, node: int) -> int:
        while node >= self.n:
            left, right = self.pairs[node - self.n].tolist()
            if _NOISE not in (self.labels[left], self.labels[right]):
                break
            node = left if self.labels[right] == _NOISE else right
        return node

    def leaves(self) -> list[int]:
        """In an order in which no branches cross."""
        leaves, waiting = [], [self.root]
        while waiting:
            if (node := waiting.pop()) in self.forks:
                waiting += self.forks[node][::-1]
            else:
                leaves.append(node)
        return leaves


@public
@dataclass(eq=False)
class CondensedTreeDisplay(Display):
    """HDBSCAN's clusters as the distance shrinks, each as wide as the rows that it still holds.

    The chosen clusters and their parts are coloured.

    Parameters
    ----------
    tree : structured ndarray
        The `condensed_tree_`.
    labels : ndarray of shape (n_samples,)
        Each row's cluster.
    max_clusters : int, default=100
        How many of the largest to draw.
    """

    tree: NDArray[Any]
    labels: Indices
    _: KW_ONLY
    max_clusters: int = 100

    @classmethod
    def from_estimator(cls, estimator: Any, *, max_clusters: int = 100, ax: Axes | None = None) -> Self:
        """Draw the tree of a fitted `HDBSCAN`."""
        tree = attribute_of(estimator, "condensed_tree_")
        return cls(tree, attribute_of(estimator, "labels_"), max_clusters=max_clusters).plot(ax)

    def _chosen(self, branches: NDArray[Any]) -> Indices:
        """The label that all of each cluster's rows have, or -1."""
        n, rows = len(self.labels), self.tree[self.tree["child"] < len(self.labels)]
        lowest, highest = np.full(len(branches) + 1, n), np.full(len(branches) + 1, -1)
        np.minimum.at(lowest, rows["parent"] - n, self.labels[rows["child"]])
        np.maximum.at(highest, rows["parent"] - n, self.labels[rows["child"]])
        for child, parent in reversed(list(enumerate(branches["parent"] - n, 1))):
            lowest[parent], highest[parent] = min(lowest[parent], lowest[child]), max(highest[parent], highest[child])
        return np.where(lowest == highest, lowest, -1)

    def _outline(self, cluster: int, birth: float, size: int, limits: tuple[float, float]) -> tuple[Floats, Floats]:
        """Some distances in a cluster's life, and half the rows that it holds at each."""
        node = len(self.labels) + cluster
        leaving = self.tree[slice(*self.tree["parent"].searchsorted([node, node + 1]))]
        levels = np.append(birth, leaving["lambda_val"]).clip(*limits)
        halves = (size - np.append(0, leaving["child_size"].cumsum())) / 2
        steps = np.geomspace(levels[0], levels[-1], _MOST_STEPS)
        return 1 / steps, halves[np.maximum(levels.searchsorted(steps * (1 - 1e-12)) - 1, 0)]

    def _draw(self, ax: Axes) -> None:
        check_params("CondensedTreeDisplay", {"max_clusters": integer(1)}, vars(self))
        n, levels = len(self.labels), self.tree["lambda_val"]
        usable = levels[(levels > 0) & np.isfinite(levels)]
        low, high = (0.8 * usable.min(), 1.2 * usable.max()) if len(usable) else (1, 2)
        branches = np.sort(self.tree[self.tree["child"] >= n], order="child")
        sizes = np.append((self.tree["child"] < n).sum(), branches["child_size"])
        births, parents = np.append(low, branches["lambda_val"]), np.append(0, branches["parent"] - n)
        colours, middles, sides = colours_of(self._chosen(branches)), {0: 0.0}, np.full(len(sizes), -1)
        for cluster in np.argsort(-sizes, kind="stable")[: self.max_clusters].tolist():  # so parents come first
            if cluster:  # the larger child keeps to the left of its parent's room, and the other to the right
                parent = parents[cluster]
                middles[cluster] = middles[parent] + sides[parent] * (sizes[parent] - sizes[cluster]) / 2
                sides[parent] = 1
                ax.plot([middles[parent], middles[cluster]], [1 / max(births[cluster], low)] * 2, color="0.2", lw=0.6)
            heights, halves = self._outline(cluster, births[cluster], sizes[cluster], (low, high))
            edges = middles[cluster] - halves, middles[cluster] + halves
            ax.fill_betweenx(heights, *edges, facecolor=colours[cluster], edgecolor="0.2", linewidth=0.6)
        ax.set(yscale="log", ylabel="distance", xticks=[], xlabel=f"rows: {sizes[0]:,} at the top")
