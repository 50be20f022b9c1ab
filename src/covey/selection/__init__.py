"""Choosing the number of clusters, and DBSCAN's radius."""

from covey.selection._eps import k_distances, suggest_eps
from covey.selection._select_k import KSelection, select_k

__all__ = ["KSelection", "k_distances", "select_k", "suggest_eps"]
