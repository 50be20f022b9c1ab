import numpy as np

from .common import _Sampled, lookup


class GaussianMixtureFull(_Sampled):
    """`GaussianMixture.fit`, 10 steps, full"""

    estimator, kind, dense_only = "mixture.GaussianMixture", "full", True
    most_values = 500_000

    def prepare(self, library):
        options = {"covariance_type": self.kind, "max_iter": 10, "tol": 0, "reg_covar": 1e-2, "random_state": 0}
        self.model = lookup(library, self.estimator)(n_components=min(self.k, 2000 // self.X.shape[1], 16), **options)
        return self.use

    def use(self):
        return self.model.fit(self.X)

    def quality(self, model):
        return -model.score(self.X)


class GaussianMixtureDiagonal(GaussianMixtureFull):
    """`GaussianMixture.fit`, 10 steps, diag"""

    kind = "diag"


class BayesianGaussianMixture(GaussianMixtureFull):
    """`BayesianGaussianMixture.fit`, 10 steps, tied"""

    estimator, kind = "mixture.BayesianGaussianMixture", "tied"


class GaussianMixtureScores(GaussianMixtureFull):
    """`GaussianMixture.score_samples`, full"""

    def prepare(self, library):
        super().prepare(library)
        self.model.set_params(max_iter=1).fit(self.X)
        return lambda: self.model.score_samples(self.X)

    def quality(self, scores):
        return -np.mean(scores, dtype=float)
