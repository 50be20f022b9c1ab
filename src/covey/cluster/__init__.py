"""Clustering."""

from covey.cluster._kmeans import KMeans, k_means
from covey.cluster._minibatch import MiniBatchKMeans
from covey.cluster._seeding import kmeans_plusplus

__all__ = ["KMeans", "MiniBatchKMeans", "k_means", "kmeans_plusplus"]
