"""Shows BIRCH's flat tree as linked objects, under scikit-learn's names."""

from typing import Any

import numpy as np

from covey._core.arrays import Floats
from covey.cluster._cf_tree import FIELDS


class NodeView:
    """The node of this number or, for None, an empty one before the first leaf."""

    def __init__(self, tree: dict[str, Any], number: int | None) -> None:
        size, self._next = map(int, (0, 0) if number is None else tree["links"][number])
        self._tree, self._entries = tree, tree["entries"][number or 0, :size].copy()
        self.centroids_ = self._entries[:, FIELDS["mean"]]
        self.is_leaf = not (self._entries[:, FIELDS["child"]] >= 0).any()

    @property
    def subclusters_(self) -> list["SubclusterView"]:
        return [SubclusterView(self._tree, entry) for entry in self._entries]

    @property
    def next_leaf_(self) -> "NodeView | None":
        return None if self._next < 0 else NodeView(self._tree, self._next)


class SubclusterView:
    def __init__(self, tree: dict[str, Any], entry: Floats) -> None:
        self._tree, self._child = tree, int(entry[FIELDS["child"]])
        self.n_samples_, self.centroid_ = int(entry[FIELDS["count"]]), entry[FIELDS["mean"]]
        self.linear_sum_, self.sq_norm_ = self.n_samples_ * self.centroid_, self.centroid_ @ self.centroid_
        self.squared_sum_ = entry[FIELDS["scatter"]] + self.n_samples_ * self.sq_norm_
        self.radius = np.sqrt(entry[FIELDS["scatter"]] / self.n_samples_)

    @property
    def child_(self) -> NodeView | None:
        return None if self._child < 0 else NodeView(self._tree, self._child)
