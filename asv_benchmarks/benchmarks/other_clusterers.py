import numpy as np

from .common import _Sampled, lookup


class Ward(_Sampled):
    """`AgglomerativeClustering.fit`, Ward"""

    estimator, dense_only, most_rows = "cluster.AgglomerativeClustering", True, 4000

    def options(self):
        return {"n_clusters": self.k}

    def prepare(self, library):
        self.spread = float(np.sqrt(self.X.var(axis=0, dtype=float).sum()))
        model = lookup(library, self.estimator)(**self.options())
        return lambda: model.fit(self.X).labels_

    def quality(self, labels):
        """The sum of squares within the clusters."""
        return sum(self.X[labels == c].var(axis=0, dtype=float).sum() * np.sum(labels == c) for c in np.unique(labels))


class SingleLinkage(Ward):
    """`AgglomerativeClustering.fit`, single"""

    def options(self):
        return {"n_clusters": self.k, "linkage": "single"}


class AverageLinkage(Ward):
    """`AgglomerativeClustering.fit`, average"""

    def options(self):
        return {"n_clusters": self.k, "linkage": "average"}


class Birch(Ward):
    """`Birch.fit`"""

    estimator, most_rows = "cluster.Birch", 10_000

    def options(self):
        return {"n_clusters": 3, "threshold": 0.3 * self.spread}


class MeanShift(Ward):
    """`MeanShift.fit`"""

    estimator, most_rows = "cluster.MeanShift", 300

    def options(self):
        return {"bandwidth": 0.7 * self.spread}


class AffinityPropagation(Ward):
    """`AffinityPropagation.fit`"""

    estimator, most_rows = "cluster.AffinityPropagation", 1200

    def options(self):
        return {"damping": 0.8, "random_state": 0}


class SpectralClustering(Ward):
    """`SpectralClustering.fit`, rbf"""

    estimator, most_rows = "cluster.SpectralClustering", 2500

    def options(self):
        return {"n_clusters": min(self.k, 8), "gamma": 2 / self.spread**2, "random_state": 0}


class SpectralEmbedding(_Sampled):
    """`SpectralEmbedding.fit`"""

    dense_only, most_rows = True, 2000

    def prepare(self, library):
        model = lookup(library, "manifold.SpectralEmbedding")(random_state=0)
        return lambda: model.fit(self.X)

    def quality(self, model):
        """How far the graph's edges are stretched."""
        edges, places = model.affinity_matrix_.tocoo(), model.embedding_
        return 1e-9 + edges.data @ ((places[edges.row] - places[edges.col]) ** 2).sum(axis=1)
