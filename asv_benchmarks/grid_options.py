"""The rarer parameters, extreme sizes and other forms of input that grid.py times."""

import numpy as np
from grid_cases import MIDDLING, SMALL, Case, each
from scipy.sparse import diags_array
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import kneighbors_graph


def distances(X):
    matrix = pairwise_distances(X)
    return (matrix + matrix.T) / 2


def affinities(X):
    squares = distances(X) ** 2
    return np.exp(-squares / squares.mean())


def graph(X):
    return kneighbors_graph(X, 40, mode="distance", include_self=True)


def flags(X):
    return np.median(X, axis=0) < X


def integers(X):
    return (X / X.std() * 40).astype(np.int64)


def places(X):
    """Latitudes and longitudes in radians."""
    return np.arctan(X)


def links(X):
    """A connectivity matrix that is quick to make, so that the clustering is what is timed."""
    return diags_array([1.0, 1.0], offsets=[1, int(len(X) ** 0.5)], shape=(len(X), len(X))).tocsr()


ON_DISTANCES = SMALL | {"columns": 40, "given": distances, "metric": "precomputed"}
ON_AFFINITIES = SMALL | {"columns": 40, "given": affinities}
ON_GRAPH = MIDDLING | {"columns": 40, "given": graph, "metric": "precomputed"}
ON_FLAGS = SMALL | {"given": flags}
ON_PLACES = {"columns": 2, "given": places, "metric": "haversine"}

OPTIONS = [
    *each("n_clusters", [1, 90], "cluster.KMeans", "predict transform score", **MIDDLING, sparse=True, max_iter=10),
    Case("cluster.KMeans", "predict transform", given=integers, weighted=True, max_iter=10),
    *each("batch_size", [16, 20_000], "cluster.MiniBatchKMeans", **MIDDLING, sparse=True, weighted=True),
    Case("cluster.MiniBatchKMeans", **MIDDLING, n_clusters=90, init="random", compute_labels=False, tol=1e-3),
    *each("min_samples", [1, 80], "cluster.DBSCAN", **MIDDLING, eps=0.01, weighted=True),
    Case("cluster.DBSCAN", **ON_DISTANCES, eps=0.02),
    Case("cluster.DBSCAN", **ON_GRAPH),
    Case("cluster.DBSCAN", **ON_PLACES, eps=0.002),
    Case("cluster.DBSCAN", **ON_FLAGS, metric="jaccard", eps=0.02),
    Case("cluster.HDBSCAN", **ON_DISTANCES),
    Case("cluster.HDBSCAN", **ON_PLACES, **MIDDLING),
    Case("cluster.HDBSCAN", **SMALL, min_samples=80, store_centers="both", allow_single_cluster=True),
    *each("linkage", ["single", "average", "complete"], "cluster.AgglomerativeClustering", **ON_DISTANCES),
    *each(
        "linkage",
        ["ward", "single", "average", "complete"],
        "cluster.AgglomerativeClustering",
        **MIDDLING,
        connectivity=links,
    ),
    Case("cluster.AgglomerativeClustering", **SMALL, n_clusters=None, distance_threshold=0.3),
    Case("cluster.Birch", "partial_fit", **MIDDLING, threshold=0.002, branching_factor=8),
    Case("cluster.MeanShift", **SMALL),
    Case("cluster.AffinityPropagation", **ON_AFFINITIES, affinity="precomputed", damping=0.9),
    Case("cluster.SpectralClustering", **ON_AFFINITIES, affinity="precomputed", n_clusters=30),
    Case("cluster.SpectralClustering", **SMALL, eigen_solver="lobpcg", affinity="laplacian", n_clusters=2),
    *each("init_params", ["random", "k-means++"], "mixture.GaussianMixture", "bic", columns=40, n_components=2),
    *each(
        "covariance_type",
        ["full", "spherical"],
        "mixture.GaussianMixture",
        "predict_proba",
        **MIDDLING,
        columns=40,
        n_components=60,
    ),
    Case("mixture.BayesianGaussianMixture", "score_samples", **SMALL, covariance_type="tied", n_components=3),
    *each("n_neighbors", [1, 95], "neighbors.NearestNeighbors", "kneighbors kneighbors_graph", **MIDDLING, sparse=True),
    Case("neighbors.NearestNeighbors", "radius_neighbors", **SMALL, sparse=True, radius=0.6),
    Case("neighbors.NearestNeighbors", "kneighbors radius_neighbors", **ON_DISTANCES, radius=0.02),
    Case("neighbors.NearestNeighbors", "kneighbors", **ON_PLACES),
    *each("metric", ["jaccard", "dice", "yule", "hamming"], "neighbors.NearestNeighbors", "kneighbors", **ON_FLAGS),
    *each("metric", ["nan_euclidean", "seuclidean"], "metrics.silhouette_samples", **SMALL),
    *each("p", [0.5, 1.5], "neighbors.NearestNeighbors", "kneighbors", **SMALL, algorithm="brute"),
    *each(
        "metric",
        ["manhattan", "cosine"],
        "neighbors.NearestNeighbors",
        "kneighbors",
        **MIDDLING,
        columns=0,
        sparse=True,
    ),
    Case("neighbors.LocalOutlierFactor", **ON_DISTANCES),
    Case("neighbors.LocalOutlierFactor", **ON_GRAPH),
    Case("ensemble.IsolationForest", "predict", **MIDDLING, weighted=True, bootstrap=True, contamination=0.05),
    Case("ensemble.IsolationForest", "predict", sparse=True, n_estimators=2, max_samples=1.0),
    *each("nu", [0.002, 0.9], "svm.OneClassSVM", "predict", **SMALL, sparse=True, weighted=True),
    Case("svm.OneClassSVM", "predict", **ON_AFFINITIES, kernel="precomputed"),
    Case("covariance.MinCovDet", "mahalanobis score", **SMALL, columns=40, support_fraction=0.95),
    Case("decomposition.PCA", **MIDDLING, columns=40, n_components="mle"),
    Case("decomposition.PCA", "inverse_transform score_samples", whiten=True, columns=150),
    *each("svd_solver", ["randomized", "arpack", "covariance_eigh"], "decomposition.PCA", least=30, n_components=25),
    Case("decomposition.PCA", "transform", columns=0, sparse=True, n_components=40),
    *each("eigen_solver", ["dense", "randomized"], "decomposition.KernelPCA", **SMALL, kernel="rbf", n_components=30),
    Case("decomposition.KernelPCA", **SMALL, kernel="sigmoid", n_components=2, fit_inverse_transform=True),
    Case("decomposition.KernelPCA", "transform", **ON_AFFINITIES, kernel="precomputed", n_components=2),
    Case("manifold.TSNE", **ON_DISTANCES, init="random", max_iter=250, n_components=1),
    Case("manifold.Isomap", **SMALL, columns=40, n_neighbors=None, radius=0.3, n_components=12),
    Case("manifold.Isomap", "transform", **ON_DISTANCES, n_neighbors=15),
    Case("manifold.LocallyLinearEmbedding", "transform", **SMALL, least=30, n_neighbors=60, n_components=12),
    Case("manifold.ClassicalMDS", **ON_DISTANCES, n_components=30),
    Case("manifold.SpectralEmbedding", **ON_AFFINITIES, affinity="precomputed", n_components=30),
    Case("manifold.trustworthiness", **ON_DISTANCES, n_neighbors=30),
    Case("metrics.silhouette_samples", **ON_DISTANCES),
    Case("metrics.silhouette_samples", **ON_FLAGS, metric="jaccard"),
    Case("metrics.silhouette_score", sparse=True, sample_size=90),
    Case("semi_supervised.LabelSpreading", "predict_proba", **MIDDLING, kernel="knn", n_neighbors=60, alpha=0.99),
]
