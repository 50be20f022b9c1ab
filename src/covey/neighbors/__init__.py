"""Nearest neighbours, their graphs, and the local outlier factor."""

from covey.neighbors._graphs import kneighbors_graph, radius_neighbors_graph
from covey.neighbors._lof import LocalOutlierFactor
from covey.neighbors._nearest_neighbors import NearestNeighbors

__all__ = ["LocalOutlierFactor", "NearestNeighbors", "kneighbors_graph", "radius_neighbors_graph"]
