"""How fits grow with the rows, far beyond what scikit-learn can be timed on."""

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

from .common import lookup


def towns(n):
    """Points of the plane in clumps of a thousand. The area grows with them, so the density stays."""
    rng, count = np.random.default_rng(0), n // 1000
    centres, X = 12 * np.sqrt(count) * rng.random((count, 2)), np.empty((n, 2))
    for part in np.array_split(X, 100):
        part[:] = centres[rng.integers(count, size=len(part))] + rng.normal(size=part.shape)
    return X


class _Growth:
    param_names = ("rows",)
    timeout = 300
    rounds = 1
    number = 1
    repeat = 5

    def setup(self, rows):
        self.X = towns(rows)

    def time_fit(self, rows):
        self.model().fit(self.X)

    def peakmem_fit(self, rows):
        self.model().fit(self.X)


class DBSCAN(_Growth):
    """`DBSCAN(0.25, min_samples=10)`"""

    params = (1_000_000, 10_000_000)

    def model(self):
        return lookup("covey", "cluster.DBSCAN")(0.25, min_samples=10)


class HDBSCAN(_Growth):
    """`HDBSCAN(50, min_samples=10)`"""

    params = (200_000, 2_000_000)

    def model(self):
        return lookup("covey", "cluster.HDBSCAN")(50, min_samples=10)


class Ward(_Growth):
    """`AgglomerativeClustering(50)`"""

    params = (100_000, 1_000_000)

    def model(self):
        return lookup("covey", "cluster.AgglomerativeClustering")(50)


class SingleLinkage(Ward):
    """`AgglomerativeClustering(50, linkage="single")`"""

    def model(self):
        return super().model().set_params(linkage="single")


class MeanShift(_Growth):
    """`MeanShift(bandwidth=1.5)`"""

    params = (10_000, 100_000)

    def model(self):
        return lookup("covey", "cluster.MeanShift")(bandwidth=1.5)


class TSNE(_Growth):
    """`TSNE()`"""

    params, repeat = (20_000, 200_000), 1

    def model(self):
        return lookup("covey", "manifold.TSNE")()


class SegmentColors(_Growth):
    """`segment_colors(image, 8)`"""

    params = (1_200_000, 12_000_000)

    def setup(self, rows):
        """An enlarged photograph, with the grain of a sensor."""
        self.image = np.array(Image.fromarray(load_sample_image("china.jpg")).resize((4000, rows // 4000)))
        self.image ^= np.random.default_rng(0).integers(8, size=self.image.shape, dtype=np.uint8)

    def time_fit(self, rows):
        lookup("covey", "image.segment_colors")(self.image, 8)

    def peakmem_fit(self, rows):
        self.time_fit(rows)
