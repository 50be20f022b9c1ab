"""Clustering."""

from covey.cluster._dbscan import DBSCAN, dbscan
from covey.cluster._hdbscan import HDBSCAN
from covey.cluster._kmeans import KMeans, k_means
from covey.cluster._minibatch import MiniBatchKMeans
from covey.cluster._seeding import kmeans_plusplus

__all__ = ["DBSCAN", "HDBSCAN", "KMeans", "MiniBatchKMeans", "dbscan", "k_means", "kmeans_plusplus"]
