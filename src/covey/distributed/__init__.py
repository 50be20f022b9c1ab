"""The same estimators on Dask arrays and data frames, for data beyond one machine's memory."""

# Dask is imported only where it is given data, so that a saved model loads without it.
from covey.distributed._dbscan import DBSCAN
from covey.distributed._forest import IsolationForest
from covey.distributed._kmeans import KMeans
from covey.distributed._lazy import lazily
from covey.distributed._mixture import GaussianMixture
from covey.distributed._pca import PCA

__all__ = ["DBSCAN", "PCA", "GaussianMixture", "IsolationForest", "KMeans", "lazily"]
