"""Clustering."""

from covey.cluster._affinity_propagation import AffinityPropagation, affinity_propagation
from covey.cluster._agglomerative import AgglomerativeClustering, linkage_tree, ward_tree
from covey.cluster._birch import Birch
from covey.cluster._dbscan import DBSCAN, dbscan
from covey.cluster._hdbscan import HDBSCAN
from covey.cluster._kmeans import KMeans, k_means
from covey.cluster._mean_shift import MeanShift, estimate_bandwidth, get_bin_seeds, mean_shift
from covey.cluster._minibatch import MiniBatchKMeans
from covey.cluster._seeding import kmeans_plusplus
from covey.cluster._similarity import ClusterSimilarity
from covey.cluster._spectral import SpectralClustering, spectral_clustering

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "AffinityPropagation",
    "AgglomerativeClustering",
    "Birch",
    "ClusterSimilarity",
    "KMeans",
    "MeanShift",
    "MiniBatchKMeans",
    "SpectralClustering",
    "affinity_propagation",
    "dbscan",
    "estimate_bandwidth",
    "get_bin_seeds",
    "k_means",
    "kmeans_plusplus",
    "linkage_tree",
    "mean_shift",
    "spectral_clustering",
    "ward_tree",
]
