"""The data, and the base that gives each public call its time, memory and quality."""

import importlib
import importlib.util
import warnings
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_iris, load_sample_image

from covey._switching.patch import counterparts

PEER = "aoclda"  # AMD's AOCL, the fastest other k-means that we know of
LIBRARIES = ["covey", "sklearn", *([PEER] if importlib.util.find_spec(PEER) else [])]

# Loaded here, once, so that each benchmark's forked process starts with them.
importlib.import_module("covey.selection")
counterparts()


def overlapping_groups(n, d, dtype):
    """Groups in a space of few directions, with noise in all. Made in parts, to keep the peak low."""
    rng = np.random.default_rng(0)
    centres, directions = 1.5 * rng.normal(size=(40, 8)), rng.normal(size=(8, d))
    X = np.empty((n, d), dtype)
    for part in np.array_split(X, 200):
        latent = centres[rng.integers(40, size=len(part))] + rng.normal(size=(len(part), 8))
        part[:] = np.einsum("ij,jk", latent, directions) + rng.normal(size=part.shape)
    return X


def documents(n, d, words=50):
    """Unit rows of word counts: common words, and words of one of twenty topics."""
    rng = np.random.default_rng(0)
    topical = rng.integers(20, size=(n, 1)) * (rng.random((n, words)) < 0.4)
    columns = ((30 * rng.pareto(0.6, (n, words))).astype(np.int64) + 97 * topical) % d
    places = np.arange(n, dtype=np.int32).repeat(words), columns.ravel().astype(np.int32)
    X = sp.csr_array((rng.random(n * words), places), shape=(n, d))
    X.data /= np.sqrt(X.multiply(X).sum(axis=1)).repeat(np.diff(X.indptr))
    return X


@dataclass(frozen=True)
class Dataset:
    load: object
    k: int


DATASETS = {
    "iris": Dataset(lambda: load_iris().data, 3),
    "photo": Dataset(lambda: load_sample_image("china.jpg").reshape(-1, 3).astype(np.float32), 32),
    "table": Dataset(lambda: overlapping_groups(300_000, 12, np.float64), 64),
    "embeddings": Dataset(lambda: overlapping_groups(30_000, 384, np.float32), 100),
    "text": Dataset(lambda: documents(20_000, 30_000), 20),
}


def lookup(library, path):
    module, name = path.rsplit(".", 1)
    return getattr(importlib.import_module(f"{library}.{module}"), name)


class _Call:
    """Subclasses give `prepare`, which returns the call to measure, and `quality` of its result."""

    params = (list(DATASETS), LIBRARIES)
    param_names = ("data", "library")
    libraries = ("covey", "sklearn")
    timeout = 300
    rounds = 1
    repeat = (3, 10, 2.0)

    def setup(self, data, library):
        self.X, self.k = self.cut(DATASETS[data].load()), DATASETS[data].k
        if library not in self.libraries or (library == PEER and sp.issparse(self.X)):
            raise NotImplementedError  # which asv takes as "does not apply"
        warnings.simplefilter("ignore")
        self.call = self.prepare(library)

    def cut(self, X):
        return X

    def time_call(self, data, library):
        self.call()

    def peakmem_call(self, data, library):
        self.call()

    def peakmem_setup(self, data, library):
        """The peak without the call, to take from the one with it."""

    def track_quality(self, data, library):
        """Lower is better, so that asv flags a loss."""
        return float(self.quality(self.call()))

    track_quality.unit = "loss"


class _Sampled(_Call):
    """For calls on which scikit-learn would take too long with all the data."""

    most_rows = most_columns = most_values = None
    dense_only = False

    def cut(self, X):
        if self.dense_only and sp.issparse(X):
            raise NotImplementedError
        most_rows = self.most_values // X.shape[1] + 2000 if self.most_values else self.most_rows
        if most_rows is None:
            return X
        return X[:, : self.most_columns][np.random.default_rng(0).permutation(X.shape[0])[:most_rows]]
