"""Measures the longest that Ctrl-C would wait at any moment of each estimator's fit, on large inputs.

A timer sends a signal every 10 ms. Python handles it just where it would handle Ctrl-C, so the longest gap between two
is the answer. It needs `setitimer`, which Windows lacks. An argument is a regular expression for the lines to run.
"""

import re
import signal
import sys
import time
import warnings

import numpy as np
from grid import make_rows

from covey import anomaly, cluster, covariance, decomposition, ensemble, manifold, mixture, neighbors, svm
from covey import semi_supervised as semi

LONGEST = 12  # seconds, after which a fit is interrupted

FITS = [
    (cluster.KMeans(50, max_iter=10), 10_000_000, 8),
    (cluster.MiniBatchKMeans(50), 10_000_000, 8),
    (cluster.ClusterSimilarity(), 10_000_000, 8),
    (cluster.DBSCAN(0.001), 10_000_000, 2),
    (cluster.HDBSCAN(), 5_000_000, 2),
    (cluster.AgglomerativeClustering(), 2_000_000, 2),
    (cluster.AgglomerativeClustering(linkage="single"), 5_000_000, 2),
    (cluster.AgglomerativeClustering(linkage="average"), 30_000, 8),
    (cluster.Birch(threshold=0.2), 2_000_000, 8),
    (cluster.MeanShift(), 100_000, 2),
    (cluster.AffinityPropagation(max_iter=20), 12_000, 8),
    (cluster.SpectralClustering(), 15_000, 8),
    (cluster.SpectralClustering(affinity="nearest_neighbors"), 300_000, 2),
    (mixture.GaussianMixture(8, max_iter=5), 10_000_000, 8),
    (mixture.GaussianMixture(2, max_iter=2), 12_000, 3000),
    (mixture.BayesianGaussianMixture(n_components=8, max_iter=5), 10_000_000, 8),
    (neighbors.NearestNeighbors(), 10_000_000, 8),
    (neighbors.LocalOutlierFactor(), 5_000_000, 2),
    (ensemble.IsolationForest(contamination=0.1), 10_000_000, 8),
    (ensemble.IsolationForest(n_estimators=4, max_samples=1.0), 10_000_000, 8),
    (svm.OneClassSVM(nu=0.05), 100_000, 8),
    (covariance.EllipticEnvelope(), 3_000_000, 8),
    (covariance.MinCovDet(), 5000, 500),
    (decomposition.PCA(), 12_000, 3000),
    (decomposition.PCA(4, svd_solver="randomized"), 10_000_000, 8),
    (decomposition.KernelPCA(kernel="rbf"), 4000, 8),
    (decomposition.KernelPCA(400, kernel="rbf"), 4000, 8),
    (decomposition.KernelPCA(2, kernel="rbf", fit_inverse_transform=True), 12_000, 8),
    (manifold.TSNE(max_iter=250), 500_000, 2),
    (manifold.Isomap(n_neighbors=10), 15_000, 8),
    (manifold.LocallyLinearEmbedding(), 300_000, 2),
    (manifold.LocallyLinearEmbedding(n_neighbors=12, method="ltsa"), 300_000, 2),
    (manifold.LocallyLinearEmbedding(n_neighbors=12, method="modified"), 300_000, 2),
    (manifold.LocallyLinearEmbedding(n_neighbors=12), 10_000, 8),
    (manifold.ClassicalMDS(metric="manhattan"), 15_000, 8),
    (manifold.SpectralEmbedding(), 15_000, 8),
    (anomaly.DensityDetector(), 3_000_000, 8),
    (anomaly.ReconstructionDetector(), 10_000_000, 8),
    (anomaly.CentroidDetector(), 10_000_000, 8),
    (semi.LabelPropagation(max_iter=30), 15_000, 8),
    (semi.LabelSpreading("knn"), 3_000_000, 2),
    (semi.ClusterLabeler(n_init=1), 3_000_000, 8),
    (semi.SelfTrainingClassifier(semi.LabelSpreading("knn")), 1_000_000, 2),
    (semi.ActiveLearner(semi.LabelSpreading("knn"), np.sign, max_iter=2), 1_000_000, 2),
]


def longest_wait(estimator, X, y):
    """Return the seconds of the fit, those of its longest gap, and the line on which that ended."""
    start = last = time.perf_counter()
    worst = (0.0, "")

    def note(_, frame):
        nonlocal last, worst
        now = time.perf_counter()
        worst, last = max(worst, (now - last, f"{frame.f_globals['__name__']}:{frame.f_lineno}")), now
        if now - start > LONGEST:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, note)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        estimator.fit(X, y)
    except KeyboardInterrupt:
        pass
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return last - start, *worst


def main():
    warnings.simplefilter("ignore")
    inputs = {}
    for estimator, n, d in FITS:
        if re.search("".join(sys.argv[1:]), label := f"{' '.join(repr(estimator).split()):.75} {n}x{d}"):
            if (n, d) not in inputs:
                inputs[n, d] = make_rows(n, d, "float64", 1)
            y = np.where(np.arange(n) % 7 < 2, np.arange(n) % 7, -1)
            took, gap, where = longest_wait(estimator, inputs[n, d], y)
            print(f"{label:90}{took:6.1f} s, waiting at most {gap:5.2f} s at {where}", flush=True)


if __name__ == "__main__":
    main()
