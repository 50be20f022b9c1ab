import numpy as np
from joblib import parallel_config

from .common import _Sampled, lookup


class IsolationForest(_Sampled):
    """`IsolationForest`, `fit` and `score_samples`"""

    estimator, options = "ensemble.IsolationForest", {"random_state": 0}

    def prepare(self, library):
        self.model = lookup(library, self.estimator)(**self.options)
        return self.use

    def use(self):
        with parallel_config("threading", n_jobs=-1 if self.X.shape[0] > 1000 else 1):  # for scikit-learn's scoring
            return self.model.fit(self.X).score_samples(self.X)

    def quality(self, scores):
        return np.abs(scores).mean()


class DeepIsolationForest(IsolationForest):
    """`IsolationForest`, the same with 10 trees of all the rows"""

    options = {"n_estimators": 10, "max_samples": 1.0, "random_state": 0}


class IsolationForestOneRow(IsolationForest):
    """`IsolationForest.score_samples`, one row"""

    most_rows = 2000

    def prepare(self, library):
        super().prepare(library)()
        row = self.X[:1].copy()
        return lambda: self.model.score_samples(row)


class OneClassSVM(IsolationForest):
    """`OneClassSVM`, `fit` and `score_samples`"""

    estimator, options, most_rows = "svm.OneClassSVM", {"nu": 0.1}, 6000


class EllipticEnvelope(IsolationForest):
    """`EllipticEnvelope`, `fit` and `score_samples`"""

    estimator, options, dense_only = "covariance.EllipticEnvelope", {"random_state": 0}, True
    most_rows, most_columns = 2000, 48


class DensityDetector(_Sampled):
    """`DensityDetector.fit`, refitted"""

    libraries, dense_only, most_rows, most_columns = ("covey",), True, 50_000, 48  # scikit-learn has none of these

    def prepare(self, library):
        model = lookup(library, "anomaly.DensityDetector")(refit=True, random_state=0)
        return lambda: model.fit(self.X)

    def quality(self, model):
        return -model.offset_


class CentroidDetector(DensityDetector):
    """`CentroidDetector.fit`"""

    dense_only, most_columns = False, None

    def prepare(self, library):
        model = lookup(library, "anomaly.CentroidDetector")(random_state=0)
        return lambda: model.fit(self.X)


class ReconstructionDetector(DensityDetector):
    """`ReconstructionDetector.fit`"""

    def prepare(self, library):
        model = lookup(library, "anomaly.ReconstructionDetector")(lookup("sklearn", "decomposition.PCA")(2))
        return lambda: model.fit(self.X)
