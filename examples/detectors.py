"""Compare the outlier detectors on two moons amid scattered rows."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons
from sklearn.metrics import roc_auc_score

from covey.anomaly import CentroidDetector, DensityDetector
from covey.covariance import EllipticEnvelope
from covey.ensemble import IsolationForest
from covey.neighbors import LocalOutlierFactor
from covey.plot import AnomalyDisplay
from covey.svm import OneClassSVM

SHARE = 0.05
scattered = np.random.default_rng(0).uniform([-2, -1.5], [3, 2], (50, 2))
X = np.vstack([make_moons(950, noise=0.06, random_state=0)[0], scattered])
is_scattered = np.arange(1000) >= 950

detectors = [
    IsolationForest(contamination=SHARE, random_state=0),
    LocalOutlierFactor(contamination=SHARE, novelty=True),
    OneClassSVM(nu=SHARE),
    EllipticEnvelope(contamination=SHARE, random_state=0),
    DensityDetector(contamination=SHARE, refit=True, random_state=0),
    CentroidDetector(contamination=SHARE, random_state=0),
]
_, axes = plt.subplots(3, 2, figsize=(9, 10), layout="constrained")
for ax, detector in zip(axes.flat, detectors, strict=True):
    AnomalyDisplay.from_estimator(detector.fit(X), X, ax=ax)
    ax.set_title(f"{type(detector).__name__}: ROC-AUC {roc_auc_score(is_scattered, -detector.score_samples(X)):.2f}")
    print(ax.get_title())
plt.show()
