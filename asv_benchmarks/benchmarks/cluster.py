import numpy as np
import scipy.sparse as sp
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.preprocessing import normalize

from .common import PEER, _Call, lookup


def spread_rows(X, k):
    """Starting centres that no library has a hand in."""
    rows = X[np.random.default_rng(0).permutation(X.shape[0])[: 2 * k]]
    rows = rows.toarray() if sp.issparse(rows) else rows
    return rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])[:k]]


def fit_from(library, centres, X, steps):
    if library == PEER:
        model = lookup(PEER, "clustering.kmeans")
        algorithm = "elkan" if X.shape[1] > 100 else "lloyd"  # whichever is its quicker
        return model(len(centres), C=centres, n_init=1, max_iter=steps, tol=0.0, algorithm=algorithm).fit(X)
    return lookup(library, "cluster.KMeans")(len(centres), init=centres, max_iter=steps, tol=0).fit(X)


def centres_of(model):
    return model.cluster_centers_ if hasattr(model, "cluster_centers_") else model.cluster_centres


class _FindsCentres(_Call):
    def quality(self, centres):
        """The inertia, in float64."""
        return np.square(pairwise_distances_argmin_min(self.X.astype(float), centres.astype(float))[1]).sum()


class KMeansFit(_FindsCentres):
    """`KMeans.fit`, defaults"""

    def prepare(self, library):
        return lambda: lookup(library, "cluster.KMeans")(self.k, random_state=0).fit(self.X).cluster_centers_


class KMeansSteps(_FindsCentres):
    """`KMeans.fit`, 30 steps from given centres"""

    libraries = ("covey", "sklearn", PEER)

    def prepare(self, library):
        start = spread_rows(self.X, self.k)
        return lambda: centres_of(fit_from(library, start, self.X, 30))


class KMeansCosine(_Call):
    """`KMeans.fit`, cosine"""

    def prepare(self, library):
        start = normalize(spread_rows(self.X, self.k))
        if library == "sklearn":  # the nearest that it has
            return lambda: fit_from(library, start, normalize(self.X), 30)
        model = lookup(library, "cluster.KMeans")(self.k, init=start, max_iter=30, tol=0, metric="cosine")
        return lambda: model.fit(self.X)

    def quality(self, model):
        X, centres = self.X.astype(float), model.cluster_centers_.astype(float)
        return pairwise_distances_argmin_min(X, centres, metric="cosine")[1].sum()


class KMeansFunction(_FindsCentres):
    """`k_means`, 3 random starts"""

    def prepare(self, library):
        options = {"init": "random", "n_init": 3, "max_iter": 30, "random_state": 0}
        return lambda: lookup(library, "cluster.k_means")(self.X, self.k, **options)[0]


class KMeansPlusPlus(_FindsCentres):
    """`kmeans_plusplus`"""

    def prepare(self, library):
        return lambda: lookup(library, "cluster.kmeans_plusplus")(self.X, self.k, random_state=0)[0]


class MiniBatchFit(_FindsCentres):
    """`MiniBatchKMeans.fit`"""

    def prepare(self, library):
        model = lookup(library, "cluster.MiniBatchKMeans")(self.k, random_state=0)
        return lambda: model.fit(self.X).cluster_centers_


class MiniBatchPartialFit(_FindsCentres):
    """`MiniBatchKMeans.partial_fit`, 20 batches"""

    def prepare(self, library):
        rng, n = np.random.default_rng(0), self.X.shape[0]
        batches = [self.X[rng.integers(n, size=min(n, 1024))] for _ in range(20)]

        def stream():
            model = lookup(library, "cluster.MiniBatchKMeans")(self.k, random_state=0)
            for batch in batches:
                model.partial_fit(batch)
            return model.cluster_centers_

        return stream


class _UsesModel(_Call):
    def prepare(self, library):
        start = spread_rows(self.X, self.k)
        self.model = fit_from(library, start, self.X[:: max(1, self.X.shape[0] // 2000)].copy(), 3)
        return self.use


class KMeansPredict(_UsesModel):
    """`KMeans.predict`"""

    libraries = ("covey", "sklearn", PEER)

    def use(self):
        return self.model.predict(self.X)

    def quality(self, labels):
        """The inertia of these labels, in float64."""
        X, centres = self.X[: len(labels)].astype(float), centres_of(self.model).astype(float)
        dots = (X @ centres.T)[np.arange(len(labels)), labels]
        return (X * X).sum() - 2 * dots.sum() + (centres * centres).sum(axis=1)[labels].sum()


class KMeansPredictOneRow(KMeansPredict):
    """`KMeans.predict`, one row"""

    def prepare(self, library):
        self.row = self.X[:1]
        return super().prepare(library)

    def use(self):
        return self.model.predict(self.row)


class KMeansTransform(_UsesModel):
    """`KMeans.transform`"""

    libraries = ("covey", "sklearn", PEER)

    def use(self):
        return self.model.transform(self.X)

    def quality(self, distances):
        return np.square(distances.min(axis=1), dtype=float).sum()


class KMeansScore(_UsesModel):
    """`KMeans.score`"""

    def use(self):
        return self.model.score(self.X)

    def quality(self, score):
        return -score
