import numpy as np

from .common import _Call, lookup

MOST_ROWS = 10_000  # the work is quadratic


class SilhouetteScore(_Call):
    """`silhouette_score`"""

    function, metric = "silhouette_score", "euclidean"

    def prepare(self, library):
        X = self.X[np.random.default_rng(0).permutation(self.X.shape[0])[:MOST_ROWS]]
        labels = lookup("covey", "cluster.KMeans")(min(self.k, 10), random_state=0).fit_predict(X)
        return lambda: lookup(library, f"metrics.{self.function}")(X, labels, metric=self.metric)

    def quality(self, values):
        return 1 - np.mean(values, dtype=float)


class SilhouetteSamples(SilhouetteScore):
    """`silhouette_samples`, cosine"""

    function, metric = "silhouette_samples", "cosine"
