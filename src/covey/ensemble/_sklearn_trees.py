"""Shows covey's trees as scikit-learn's. This is the one place that uses its private tree container."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from covey._core.arrays import Indices
from covey._core.random import Seed


def blank_tree(depth: int, seed: Seed) -> Any:
    from sklearn.tree import ExtraTreeRegressor  # slow to import, and seldom needed

    return ExtraTreeRegressor(max_depth=depth, max_features=1, random_state=seed)


def sklearn_tree(nodes: NDArray[np.void], columns: Indices, d: int, depth: int, seed: int) -> Any:
    """Return a fitted tree that, as in scikit-learn's forest, takes only its own columns of X."""
    from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF, TREE_UNDEFINED, Tree

    own_numbers = np.zeros(d, np.intp)
    own_numbers[columns] = np.arange(len(columns))
    cut, here = nodes["column"] >= 0, np.arange(len(nodes))
    table = np.zeros(len(nodes), NODE_DTYPE)
    table["left_child"] = np.where(cut, here + 1, TREE_LEAF)
    table["right_child"] = np.where(cut, here + nodes["right"], TREE_LEAF)
    table["feature"] = np.where(cut, own_numbers[nodes["column"]], TREE_UNDEFINED)
    table["threshold"] = np.where(cut, nodes["threshold"], TREE_UNDEFINED)
    table["n_node_samples"], table["weighted_n_node_samples"] = nodes["count"], nodes["weight"]
    table["missing_go_to_left"] = nodes["missing_left"]

    tree = blank_tree(depth, seed)
    tree.n_features_in_, tree.n_outputs_, tree.max_features_ = len(columns), 1, 1
    tree.tree_ = Tree(len(columns), np.ones(1, np.intp), 1)
    sizes = {"max_depth": nodes["depth"].max(), "node_count": len(nodes)}
    tree.tree_.__setstate__(sizes | {"nodes": table, "values": np.zeros((len(nodes), 1, 1))})
    return tree
