"""Find segments in a data frame of customers, here made up, and describe each."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from covey.cluster import KMeans
from covey.decomposition import PCA
from covey.plot import EmbeddingDisplay
from covey.selection import select_k

rng = np.random.default_rng(0)
habits = np.array([[5, 40, 25], [12, 14, 160], [45, 5, 40], [220, 2, 90]])
customers = pd.DataFrame(
    habits[rng.integers(4, size=20_000)] * rng.lognormal(sigma=0.25, size=(20_000, 3)),
    columns=["days since order", "orders a year", "mean basket"],
)

# Such amounts are skewed and in unlike units, so k-means gets their scaled logarithms.
pipeline = make_pipeline(FunctionTransformer(np.log), StandardScaler(), KMeans(n_init=3))
found = select_k(customers, range(2, 9), pipeline, random_state=0)
segments = found.best_model.predict(customers)
print(customers.groupby(segments).median().round().assign(customers=np.bincount(segments)))

_, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
found.plot(left)
EmbeddingDisplay.from_embedding(PCA(2).fit_transform(found.best_model[:-1].transform(customers)), segments, ax=right)
plt.show()
