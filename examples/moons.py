"""Cluster two moons by density, with DBSCAN at a suggested radius and with HDBSCAN."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

from covey.cluster import DBSCAN, HDBSCAN
from covey.plot import CondensedTreeDisplay, DBSCANDisplay, DendrogramDisplay, KDistanceDisplay
from covey.selection import suggest_eps

X, _ = make_moons(1000, noise=0.07, random_state=0)
dbscan = DBSCAN(suggest_eps(X)).fit(X)
hdbscan = HDBSCAN(min_cluster_size=25).fit(X)
for model in dbscan, hdbscan:
    print(f"{model}: {model.labels_.max() + 1} clusters, and {(model.labels_ < 0).sum()} rows of noise")

_, axes = plt.subplots(2, 2, figsize=(9, 7), layout="constrained")
KDistanceDisplay.from_estimator(dbscan, X, ax=axes[0, 0])
DBSCANDisplay.from_estimator(dbscan, X, ax=axes[0, 1])
CondensedTreeDisplay.from_estimator(hdbscan, ax=axes[1, 0])
DendrogramDisplay.from_estimator(hdbscan, ax=axes[1, 1])
plt.show()
