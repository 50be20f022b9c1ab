"""Choose the number of clusters in four ways, and look at the result."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs

from covey.plot import RegionsDisplay, SilhouetteDisplay
from covey.selection import select_k

X, _ = make_blobs(3000, centers=[[0, 0], [5, 4], [-5, 4], [-4, -4], [6, -3]], random_state=0)
found = {
    name: select_k(X, range(1, 11), criterion=name, random_state=0) for name in ("silhouette", "elbow", "bic", "aic")
}
print({name: each.best_k for name, each in found.items()})

layout = [["silhouette"] * 2 + ["elbow"] * 2 + ["bic"] * 2, ["blades"] * 3 + ["cells"] * 3]
_, axes = plt.subplot_mosaic(layout, figsize=(9, 6.5), height_ratios=[2, 3], layout="constrained")
for name, each in found.items():
    each.plot(axes.get(name, axes["bic"]))
SilhouetteDisplay.from_estimator(found["silhouette"].best_model, X, ax=axes["blades"])
RegionsDisplay.from_estimator(found["silhouette"].best_model, X, ax=axes["cells"])
plt.show()
