import numpy as np

from .common import _Sampled, lookup


class SelectK(_Sampled):
    """`select_k` from 2 to 6, against a loop"""

    most_rows, repeat = 5000, (2, 10, 2.0)

    def prepare(self, library):
        ks, kmeans = range(2, 7), lookup(library, "cluster.KMeans")
        if library == "covey":
            return lambda: lookup(library, "selection.select_k")(self.X, ks, kmeans(random_state=0)).scores
        score = lookup(library, "metrics.silhouette_score")
        return lambda: [score(self.X, kmeans(k, random_state=0).fit_predict(self.X)) for k in ks]

    def quality(self, scores):
        return 1 - np.mean(scores)


class LabelPropagation(_Sampled):
    """`LabelPropagation.fit`, rbf"""

    most_rows, name, kernel = 2000, "LabelPropagation", "rbf"

    def prepare(self, library):
        means = lookup("covey", "cluster.KMeans")(min(self.k, 5), random_state=0).fit(self.X)
        y = np.where(np.arange(self.X.shape[0]) % 19, -1, means.labels_)
        model = lookup(library, f"semi_supervised.{self.name}")(self.kernel, gamma=2 * len(y) / means.inertia_)
        return lambda: model.fit(self.X, y)

    def quality(self, model):
        """How unsure it is."""
        return 2 - model.label_distributions_.max(axis=1).mean()


class LabelSpreading(LabelPropagation):
    """`LabelSpreading.fit`, rbf"""

    name = "LabelSpreading"


class LabelPropagationByNeighbours(LabelPropagation):
    """`LabelPropagation.fit`, knn"""

    most_rows, kernel = 8000, "knn"
