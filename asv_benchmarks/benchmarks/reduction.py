import numpy as np
import scipy.sparse as sp

from .common import _Sampled, lookup


def spread_of(X):
    """The mean squared distance from the mean."""
    return 1.0 if sp.issparse(X) else float(X.var(axis=0, dtype=float).sum())


class PCA(_Sampled):
    """`PCA.fit_transform`"""

    def model(self, library):
        return lookup(library, "decomposition.PCA")(min(self.X.shape[1] - 1, 10), random_state=0)

    def prepare(self, library):
        model = self.model(library)
        return lambda: model.fit_transform(self.X)

    def quality(self, places):
        """The inverse of the variance that is kept."""
        return 1 / spread_of(places)


class PCATransform(PCA):
    """`PCA.transform`"""

    def prepare(self, library):
        model = self.model(library).fit(self.X[:2000])
        return lambda: model.transform(self.X)


class KernelPCA(PCA):
    """`KernelPCA.fit_transform`, rbf"""

    most_rows = 3000

    def model(self, library):
        return lookup(library, "decomposition.KernelPCA")(5, kernel="rbf", gamma=0.5 / spread_of(self.X))


class Isomap(PCA):
    """`Isomap.fit_transform`"""

    most_rows = 2000

    def model(self, library):
        return lookup(library, "manifold.Isomap")(n_neighbors=12)


class ClassicalMDS(PCA):
    """`ClassicalMDS.fit_transform`"""

    dense_only, most_rows = True, 1500

    def model(self, library):
        return lookup(library, "manifold.ClassicalMDS")()


class LocallyLinearEmbedding(PCA):
    """`LocallyLinearEmbedding.fit_transform`"""

    dense_only, most_rows = True, 2500

    def cut(self, X):
        """Without repeated rows, which scikit-learn takes for their own neighbours."""
        return np.unique(super().cut(X), axis=0)

    def model(self, library):
        return lookup(library, "manifold.LocallyLinearEmbedding")(n_neighbors=30, random_state=0)

    def quality(self, places):
        return 1 - lookup("covey", "manifold.trustworthiness")(self.X, places)


class TSNE(_Sampled):
    """`TSNE.fit`"""

    most_rows, repeat = 1000, 3

    def prepare(self, library):
        model = lookup(library, "manifold.TSNE")(random_state=0)
        return lambda: model.fit(self.X)

    def quality(self, model):
        return model.kl_divergence_


class Trustworthiness(_Sampled):
    """`trustworthiness`"""

    most_rows = 3000

    def prepare(self, library):
        places = lookup("covey", "decomposition.PCA")(2).fit_transform(self.X)
        return lambda: lookup(library, "manifold.trustworthiness")(self.X, places)

    def quality(self, trust):
        return 1 - trust
