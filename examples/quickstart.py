"""Reduce a photograph to 32 colours with covey and with scikit-learn."""

import sys
import time

import numpy as np
import sklearn.cluster
from sklearn.datasets import load_sample_image

import covey.cluster

pixels = load_sample_image("china.jpg").reshape(-1, 3)
print(f"Reducing {len(pixels):,} pixels to 32 colours")

pictures, seconds = {}, {}
for name, KMeans in ("covey", covey.cluster.KMeans), ("scikit-learn", sklearn.cluster.KMeans):
    start = time.perf_counter()
    model = KMeans(n_clusters=32, random_state=0).fit(pixels)
    seconds[name] = time.perf_counter() - start
    pictures[name] = model.cluster_centers_[model.labels_]
    print(f"{name:>12}: {seconds[name]:.3f} s")

same = np.isclose(pictures["covey"], pictures["scikit-learn"]).all(axis=1)
print(f"covey was {seconds['scikit-learn'] / seconds['covey']:.1f} times as fast.")
print("They agree on every pixel." if same.all() else f"They differ on {(~same).sum():,} pixels.")
sys.exit(0 if same.all() else 1)
