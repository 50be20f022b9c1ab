"""Unroll a Swiss roll. PCA can only flatten it."""

import matplotlib.pyplot as plt
from scipy.stats import spearmanr
from sklearn.datasets import make_swiss_roll

from covey.decomposition import PCA
from covey.manifold import TSNE, Isomap, LocallyLinearEmbedding, trustworthiness
from covey.plot import EmbeddingDisplay

X, along = make_swiss_roll(2000, noise=0.1, random_state=0)
models = [PCA(2), Isomap(n_neighbors=10), LocallyLinearEmbedding(n_neighbors=12, method="modified"), TSNE()]

_, axes = plt.subplots(2, 2, figsize=(9, 7), layout="constrained")
for ax, model in zip(axes.flat, models, strict=True):
    places = model.fit_transform(X)
    EmbeddingDisplay.from_embedding(places, along, ax=ax).ax_.set_title(type(model).__name__)
    order = max(abs(spearmanr(column, along).statistic) for column in places.T)
    print(f"{ax.get_title()}: rank correlation {order:.3f}, trustworthiness {trustworthiness(X, places):.3f}")
plt.show()
