"""How the density clusterers grow with the rows, far beyond what scikit-learn can be timed on."""

import numpy as np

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
