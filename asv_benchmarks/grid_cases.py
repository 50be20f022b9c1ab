"""The calls and inputs of grid.py."""

import inspect
from functools import partial

import numpy as np
from sklearn.metrics import pairwise_distances

DENSE = [(100, 2), (100, 30), (100, 1000), (1500, 3), (1500, 40), (1500, 1000), (20_000, 7), (20_000, 150)]
DENSE += [(1_000_000, 2), (300_000, 20)]
SHAPES = [(n, d, False) for n, d in DENSE] + [(100, 3000, True), (1500, 3000, True), (20_000, 8000, True)]


class Case:
    """A class or function with its parameters, the methods to time after a fit, and the inputs that it can take.

    `rows` and `columns` are the most, and `least` the fewest columns.
    `given` turns the rows into what it takes instead, such as their distances.
    """

    def __init__(self, path, methods="", *, rows=10**6, columns=1000, least=0, sparse=False, given=None, **params):
        self.path, self.methods, self.params, self.given = path, methods.split(), params, given
        self.rows, self.columns, self.least, self.sparse = rows, columns, least, sparse

    def __str__(self):
        shown = (f"{name}={getattr(value, '__name__', value)}" for name, value in self.params.items())
        shown = [*shown, *([f"on_{self.given.__name__}"] if self.given else [])]
        return f"{self.path.rpartition('.')[2]}({','.join(shown)})"

    def suits(self, n, d, sparse):
        return n <= self.rows and (self.sparse if sparse else self.least <= d <= self.columns)

    def methods_at(self, n):
        return ["fit", *self.methods, *[f"{name}:one" for name in self.methods if n == 1500]]

    def first_call(self, thing, X):
        """Return the fit, or the call of a function."""
        names, n = inspect.signature(thing).parameters, X.shape[0]
        params = self.params | ({"random_state": 0} if "random_state" in names else {})
        params |= {"n_jobs": -1} if "n_jobs" in names and n > 1500 and "Forest" not in self.path else {}
        for name in params.keys() & {"eps", "radius", "threshold", "bandwidth"}:  # given as a share of all pairs
            metric = params.get("metric", "euclidean")
            distances = X[:300] if metric == "precomputed" else pairwise_distances(X[:300], metric=metric)
            params[name] = float(np.quantile(distances[distances > 1e-6], params[name] * min(1, 20_000 / n)))
        labels = np.arange(n) % 5
        weights = {"sample_weight": 1 + labels / 2} if params.pop("weighted", False) else {}
        if inspect.isclass(thing):
            few = np.where(np.arange(n) % 7 == 0, labels, -1)
            return partial(thing(**params).fit, X, few if "Label" in self.path else None, **weights)
        second = {"labels": labels, "X_embedded": np.sin(np.arange(2 * n)).reshape(n, 2)}
        return partial(thing, X, **{name: value for name, value in second.items() if name in names}, **params)


def each(name, values, *args, **params):
    return [Case(*args, **params, **{name: value}) for value in values]


def city_blocks(a, b):
    return np.abs(a - b).sum()


METRICS = ["manhattan", "chebyshev", "cosine", "correlation", "canberra", "braycurtis", "sqeuclidean", "hamming"]
COVARIANCES = ["full", "tied", "diag", "spherical"]
SMALL, MIDDLING = {"rows": 1500}, {"rows": 20_000}

CASES = [
    Case("cluster.KMeans", "predict transform score", sparse=True, n_clusters=10),
    Case("cluster.KMeans", "predict", sparse=True, n_clusters=2, init="random", n_init=2),
    Case("cluster.KMeans", sparse=True, n_clusters=80, algorithm="elkan", max_iter=25),
    Case("cluster.MiniBatchKMeans", "partial_fit", sparse=True, n_clusters=20),
    Case("cluster.kmeans_plusplus", sparse=True, n_clusters=30),
    Case("cluster.DBSCAN", sparse=True, eps=0.002),
    *each("metric", METRICS[:3:2], "cluster.DBSCAN", **MIDDLING, eps=0.02),
    Case("cluster.DBSCAN", **MIDDLING, columns=40, eps=0.02, metric="canberra"),
    Case("cluster.DBSCAN", **SMALL, columns=3, eps=0.02, metric=city_blocks),
    Case("cluster.HDBSCAN", **MIDDLING, sparse=True),
    *each("metric", METRICS[:3], "cluster.HDBSCAN", **SMALL),
    Case("cluster.AgglomerativeClustering", **MIDDLING),
    *each("linkage", ["single", "average", "complete"], "cluster.AgglomerativeClustering", **SMALL),
    *each("metric", ["manhattan", "cosine"], "cluster.AgglomerativeClustering", **SMALL, linkage="average"),
    Case("cluster.Birch", "predict transform", **MIDDLING, sparse=True, threshold=0.05, n_clusters=None),
    *each("bin_seeding", [False, True], "cluster.MeanShift", "predict", **SMALL, columns=40, bandwidth=0.2),
    Case("cluster.estimate_bandwidth", **SMALL),
    Case("cluster.AffinityPropagation", "predict", **SMALL, sparse=True),
    *each("assign_labels", ["kmeans", "discretize", "cluster_qr"], "cluster.SpectralClustering", **SMALL),
    Case("cluster.SpectralClustering", **MIDDLING, sparse=True, affinity="nearest_neighbors"),
    *each("covariance_type", COVARIANCES[:2], "mixture.GaussianMixture", "predict", columns=150, n_components=5),
    *each("covariance_type", COVARIANCES[2:], "mixture.GaussianMixture", "predict_proba score", n_components=5),
    Case("mixture.GaussianMixture", "score_samples", **SMALL),
    *each(
        "covariance_type", COVARIANCES[::2], "mixture.BayesianGaussianMixture", **MIDDLING, columns=150, n_components=4
    ),
    Case("neighbors.NearestNeighbors", "kneighbors radius_neighbors", sparse=True, radius=0.005),
    *each("metric", METRICS, "neighbors.NearestNeighbors", "kneighbors", **MIDDLING),
    Case("neighbors.NearestNeighbors", "kneighbors", **SMALL, columns=3, metric=city_blocks),
    Case("neighbors.kneighbors_graph", columns=2, n_neighbors=5, metric="canberra"),
    *each("metric", METRICS[:3:2], "neighbors.kneighbors_graph", **SMALL, sparse=True, n_neighbors=50),
    Case("neighbors.kneighbors_graph", **SMALL, n_neighbors=5, p=3),
    Case("neighbors.radius_neighbors_graph", **MIDDLING, sparse=True, radius=0.01, mode="distance"),
    Case("neighbors.LocalOutlierFactor", "predict", **MIDDLING, sparse=True, novelty=True),
    Case("ensemble.IsolationForest", "predict", sparse=True),
    Case("ensemble.IsolationForest", "score_samples", **MIDDLING, max_samples=0.8, max_features=0.5, n_estimators=20),
    Case("svm.OneClassSVM", "predict", **MIDDLING, sparse=True, nu=0.05),
    *each("kernel", ["linear", "poly", "sigmoid"], "svm.OneClassSVM", "score_samples", **SMALL, sparse=True),
    Case("covariance.EllipticEnvelope", "predict", **MIDDLING, columns=40),
    Case("decomposition.PCA", "transform score", n_components=2),
    Case("decomposition.PCA", "transform"),
    *each("n_components", [1, 2, 9], "decomposition.PCA", "transform", sparse=True, columns=0),
    Case("decomposition.PCA", "transform", n_components=1, svd_solver="arpack"),
    *each("svd_solver", ["full", "randomized"], "decomposition.PCA", n_components=2, whiten=True),
    Case("decomposition.PCA", **MIDDLING, n_components=0.9),
    *each(
        "kernel",
        ["linear", "rbf", "poly", "cosine"],
        "decomposition.KernelPCA",
        "transform",
        **SMALL,
        sparse=True,
        n_components=3,
    ),
    Case("decomposition.KernelPCA", **SMALL, kernel="rbf"),
    Case("manifold.TSNE", **SMALL, max_iter=250),
    Case("manifold.TSNE", rows=100, method="exact", n_components=3, init="random"),
    Case("manifold.Isomap", "transform", **SMALL, n_neighbors=15),
    *each(
        "method",
        ["standard", "modified", "hessian", "ltsa"],
        "manifold.LocallyLinearEmbedding",
        **SMALL,
        n_neighbors=12,
    ),
    Case("manifold.LocallyLinearEmbedding", "transform", **SMALL),
    Case("manifold.ClassicalMDS", **SMALL),
    *each("affinity", ["nearest_neighbors", "rbf"], "manifold.SpectralEmbedding", **SMALL),
    Case("manifold.trustworthiness", **SMALL, sparse=True),
    Case("metrics.silhouette_score", **MIDDLING, sparse=True),
    *each("metric", METRICS, "metrics.silhouette_samples", **SMALL),
    *each("kernel", ["rbf", "knn"], "semi_supervised.LabelSpreading", "predict", **SMALL, sparse=True),
    *each("kernel", ["rbf", "knn"], "semi_supervised.LabelPropagation", **SMALL, max_iter=100),
]
