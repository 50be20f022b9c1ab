"""Find similar items by looking only in the clusters nearest to a query."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from covey.cluster import ClusterSimilarity
from covey.neighbors import NearestNeighbors

items, queries = np.split(load_digits().data, [1600])
similarity = ClusterSimilarity(40, random_state=0).fit(items)
clusters = similarity.transform(items).argmax(axis=1)


def similar_to(query, count=8, n_clusters=3):
    nearest = similarity.transform([query])[0].argsort()[-n_clusters:]
    candidates = np.flatnonzero(np.isin(clusters, nearest))
    return candidates[np.linalg.norm(items[candidates] - query, axis=1).argsort()[:count]]


found = np.array([similar_to(query) for query in queries])
exact = NearestNeighbors(n_neighbors=8).fit(items).kneighbors(queries, return_distance=False)
recall = np.mean([np.isin(wanted, got) for wanted, got in zip(exact, found, strict=True)])
print(f"Looking in 3 of 40 clusters finds {recall:.0%} of the true neighbours.")

_, axes = plt.subplots(4, 9, figsize=(7, 3.4), layout="constrained", subplot_kw={"xticks": [], "yticks": []})
for row, query, ids in zip(axes, queries, found, strict=False):
    for ax, pixels in zip(row, [query, *items[ids]], strict=True):
        ax.imshow(pixels.reshape(8, 8), cmap="Purples" if pixels is query else "Greys")
axes[0, 0].set_title("query")
axes[0, 1].set_title("similar")
plt.show()
