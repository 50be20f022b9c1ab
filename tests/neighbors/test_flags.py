import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.neighbors
from helpers import assert_identical, nearest_by_definition, silhouettes_by_definition
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.exceptions import DataConversionWarning

from covey.metrics import silhouette_samples
from covey.neighbors import LocalOutlierFactor, NearestNeighbors


def flags(n, d, seed=0):
    """Rows of every density, from empty to full."""
    return np.random.default_rng(seed).random((n, d)) < np.linspace(0, 1, n)[:, None]


# The widths lie on each side of a half byte, a byte, a packed value and a run of 63 of those.
@pytest.mark.parametrize("d", [1, 4, 5, 8, 9, 32, 33, 2016, 2017, 5000])
@pytest.mark.parametrize("metric", ["hamming", "jaccard", "russellrao"])
def test_flags_are_counted_exactly_at_every_width(metric, d):
    X, queries = flags(70, d), flags(11, d, seed=1)
    model = NearestNeighbors(n_neighbors=69, metric=metric).fit(X)
    assert_identical(model.kneighbors(queries), nearest_by_definition(cdist(queries, X, metric), 69))
    assert_identical(model.kneighbors(), nearest_by_definition(cdist(X, X, metric), 69, skip_own=True))


FORMS = {
    "bytes": lambda X: X.astype(np.uint8),
    "big-endian": lambda X: X.astype(">i4"),
    "float32": lambda X: X.astype(np.float32),
    "negative zeros": lambda X: np.where(X, 1.0, -0.0),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_flags_may_be_held_in_any_way(metric, form):
    X = flags(60, 45)
    model = pickle.loads(pickle.dumps(NearestNeighbors(metric=metric).fit(FORMS[form](X))))
    assert_identical(model.kneighbors(FORMS[form](X[:9])), nearest_by_definition(cdist(X[:9], X, metric), 5))


def test_boolean_metrics_read_any_other_integer_as_true():
    X = flags(60, 45)
    counts = X * np.random.default_rng(0).choice([-1, 2, 256, 1 << 40], X.shape)
    with pytest.warns(DataConversionWarning):
        model = NearestNeighbors(metric="yule").fit(counts)
    assert_allclose(model.kneighbors(X)[0], np.sort(cdist(X, X, "yule"))[:, :5], rtol=1e-14)


@pytest.mark.parametrize("other", [2, -1])
def test_hamming_tells_other_values_from_ones(other):
    binary = flags(60, 45).astype(int)
    mixed = binary.copy()
    mixed[-1, :20] = other
    for X, queries in (binary, mixed), (mixed, binary):
        model, expected = NearestNeighbors(metric="hamming").fit(X), cdist(queries, X, "hamming")
        assert_identical(model.kneighbors(queries), nearest_by_definition(expected, 5))
        assert_identical(model.kneighbors(sp.csr_array(queries)), nearest_by_definition(expected, 5))


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_silhouettes_of_flags(metric):
    X, labels = flags(300, 70), np.arange(300) // 100
    expected = silhouettes_by_definition(cdist(X, X, metric), labels)
    assert_allclose(silhouette_samples(X, labels, metric=metric), expected, atol=1e-13)


def test_outlier_factors_of_flags():
    X = flags(200, 3000)[20:-20]
    ours, theirs = (
        kind(10, metric="jaccard").fit(X) for kind in (LocalOutlierFactor, sklearn.neighbors.LocalOutlierFactor)
    )
    assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_, rtol=1e-9, strict=True)
    assert ours.n_features_in_ == 3000


def test_a_search_of_flags_takes_less_memory_than_they_do():
    X = flags(4000, 2048)
    tracemalloc.start()
    NearestNeighbors(metric="jaccard").fit(X).kneighbors(X[:3])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < X.nbytes
