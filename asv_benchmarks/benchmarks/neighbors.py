import numpy as np

from .common import _Sampled, lookup


class _Searches(_Sampled):
    most_rows = 20_000  # scikit-learn's time is quadratic on the wide data
    threaded = True

    def prepare(self, library):
        self.metric = "euclidean" if isinstance(self.X, np.ndarray) else "cosine"
        n_jobs = -1 if self.threaded and self.X.shape[0] > 1000 else None  # whichever scikit-learn is quicker with
        self.model = lookup(library, self.estimator)(metric=self.metric, n_jobs=n_jobs, **self.options())
        return self.use

    def options(self):
        return {}

    def typical_distance(self):
        """That of the tenth neighbour, a little off any distance in the data."""
        model = lookup("covey", "neighbors.NearestNeighbors")(n_neighbors=10, metric=self.metric).fit(self.X)
        return 1.001 * float(np.median(model.kneighbors(self.X[:150])[0][:, -1])) + 1e-9


class KNeighbors(_Searches):
    """`NearestNeighbors`, `fit` and `kneighbors`"""

    estimator = "neighbors.NearestNeighbors"

    def use(self):
        return self.model.fit(self.X).kneighbors(n_neighbors=10)[0]

    def quality(self, distances):
        return distances.sum(dtype=float)


class KNeighborsOneRow(KNeighbors):
    """`NearestNeighbors.kneighbors`, one row"""

    threaded = False

    def prepare(self, library):
        use = super().prepare(library)
        self.row = self.X[:1].copy()
        self.model.fit(self.X).kneighbors(self.X[:1000].copy())  # as in a service that has been running
        use()
        return use

    def use(self):
        return self.model.kneighbors(self.row, n_neighbors=10)[0]


class RadiusGraph(_Searches):
    """`NearestNeighbors`, `fit` and `radius_neighbors_graph`"""

    estimator = "neighbors.NearestNeighbors"

    def options(self):
        return {"radius": self.typical_distance()}

    def use(self):
        return self.model.fit(self.X).radius_neighbors_graph(mode="distance")

    def quality(self, graph):
        return graph.data.sum(dtype=float)


class LocalOutlierFactor(_Searches):
    """`LocalOutlierFactor.fit`"""

    estimator = "neighbors.LocalOutlierFactor"

    def use(self):
        return self.model.fit(self.X).negative_outlier_factor_

    def quality(self, scores):
        return -np.median(scores)


class DBSCAN(_Searches):
    """`DBSCAN.fit`"""

    estimator = "cluster.DBSCAN"

    def options(self):
        return {"eps": self.typical_distance(), "min_samples": 10}

    def use(self):
        return self.model.fit_predict(self.X)

    def quality(self, labels):
        return 1 + np.count_nonzero(labels < 0)


class HDBSCAN(DBSCAN):
    """`HDBSCAN.fit`"""

    estimator, most_rows = "cluster.HDBSCAN", 4000

    def options(self):
        return {"min_cluster_size": 15, "copy": True}
