"""Model a density with a Gaussian mixture, and flag the rows where it is lowest."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs

from covey.anomaly import DensityDetector
from covey.plot import AnomalyDisplay, MixtureDisplay
from covey.selection import select_k

slanted = make_blobs(2000, centers=[[0, 0], [4, -3]], random_state=0)[0] @ [[0.4, 0.9], [0.7, 0.6]]
X = np.vstack([slanted, make_blobs(500, centers=[[4, -2]], cluster_std=0.7, random_state=0)[0]])

mixture = select_k(X, range(1, 8), criterion="bic", random_state=0).best_model
detector = DensityDetector(mixture, contamination=0.02).fit(X)
print(f"{mixture.n_components} components, with weights {mixture.weights_.round(2)}.")
print(f"The density at the origin is {np.exp(mixture.score_samples([[0, 0]])[0]):.3f}.")

_, (left, right) = plt.subplots(1, 2, figsize=(9, 4.6), layout="constrained")
MixtureDisplay.from_estimator(mixture, X, ax=left)
AnomalyDisplay.from_estimator(detector, X, ax=right)
plt.show()
