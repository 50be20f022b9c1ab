import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.metrics
from helpers import blobs, dense, documents, peak_bytes, silhouettes_by_definition
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.exceptions import DataConversionWarning
from threadpoolctl import threadpool_limits

from covey._spatial.metrics import METRICS
from covey.metrics import silhouette_samples, silhouette_score

LABELS = np.random.default_rng(0).choice(5, 600, p=[0.6, 0.2, 0.1, 0.09, 0.01])
BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")


@given(
    st.lists(st.sampled_from([1, 2, 3, 31, 100, 255, 256, 257, 600]), min_size=2, max_size=7),
    st.sampled_from([1, 3, 9, 25, 70]),
    st.sampled_from(["euclidean", "sqeuclidean", "cityblock", "chebyshev", "canberra", "hamming"]),
    st.sampled_from([(0, 1), (1.7e9, 1), (0, 1e-100)]),
    st.integers(0, 1000),
)
def test_by_definition(sizes, d, metric, frame, seed):
    labels = np.random.default_rng(seed).permutation(np.arange(len(sizes) + 1).repeat([*sizes, 2]))
    X = np.round(blobs(len(labels), d, spread=10.0 ** (seed % 5), seed=seed), 1) * frame[1] + frame[0]
    expected = silhouettes_by_definition(cdist(X, X, metric), labels)
    assert_allclose(silhouette_samples(X, labels, metric=metric), expected, atol=1e-12)


@given(
    st.sampled_from([1, 2, 9, 40]),
    st.integers(2, 25),
    st.sampled_from(["euclidean", "cosine"]),
    st.sampled_from([0, 1.7e9]),
    st.sampled_from([np.asarray, sp.csr_array]),
    st.integers(0, 1000),
)
def test_real_clusters_where_centroids_spare_distances(d, k, metric, offset, form, seed):
    X = blobs(1100, d + (metric == "cosine"), centres=k, seed=seed) + offset * (metric == "euclidean")
    labels = cdist(X, X[:k], metric).argmin(axis=1)
    labels[-1], labels[-20:-1] = k, labels[:19]  # a cluster of one, and some strays
    zero = np.arange(1100) % 97 == 0 if metric == "cosine" else np.zeros(1100, bool)
    distances = cdist(X, X, metric)
    X[zero], distances[zero], distances[:, zero] = 0, 1, 1
    expected = silhouettes_by_definition(distances, labels)
    assert_allclose(silhouette_samples(form(X), labels, metric=metric), expected, atol=1e-9 if d == 1 else 1e-11)


def test_many_rows():
    X, labels = blobs(9000, 9), np.random.default_rng(0).zipf(1.5, 9000) % 400
    assert_allclose(silhouette_samples(X, labels), sklearn.metrics.silhouette_samples(X, labels), atol=1e-12)


@pytest.mark.parametrize("d", [5, 40, 700])
@pytest.mark.parametrize(("spread", "unit"), [(1, 1), (1e4, 1), (1, 1e-30), (1, 1e30)])
def test_float32_is_right_to_its_last_digits(d, spread, unit):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(600, d)) + spread * rng.normal(size=(3, d))[LABELS % 3]) * unit
    X[::3] = X[1::3]
    X = X.astype(np.float32)
    expected = silhouettes_by_definition(cdist(dense(X), dense(X)), LABELS)
    assert_allclose(silhouette_samples(X, LABELS), expected, atol=5e-7)


def suited_to(metric, dtype):
    X = blobs(600, 2 if metric == "haversine" else 12, spread=0.5) / 3
    return X > 0 if metric in BOOLEAN else np.round(X, 1).astype(dtype)


# These two are aliases that the newest SciPy and scikit-learn no longer know.
@pytest.mark.parametrize("metric", [name for name in METRICS if name not in ("matching", "sokalmichener")])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_metric_is_scikit_learns(metric, dtype):
    X = suited_to(metric, dtype)
    ours = silhouette_samples(X, LABELS, metric=metric)
    assert ours.dtype == sklearn.metrics.silhouette_samples(X, LABELS, metric=metric).dtype
    expected = sklearn.metrics.silhouette_samples(X if metric in BOOLEAN else dense(X), LABELS, metric=metric)
    assert_allclose(ours, expected, atol=1e-9 if dtype == np.float64 else 1e-7)


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("minkowski", {"p": 1}),
        ("minkowski", {"p": 3}),
        ("minkowski", {"p": 0.4}),
        ("minkowski", {"p": 17.5, "w": np.arange(12.0)}),
        ("minkowski", {"p": np.inf}),
        ("minkowski", {"p": 2, "w": np.arange(12.0)}),
        ("euclidean", {"squared": True, "n_jobs": 1, "working_memory": 1}),
        ("seuclidean", {"V": np.arange(1.0, 13)}),
        ("mahalanobis", {"VI": np.eye(12) + 0.5}),
        ("mahalanobis", {"VI": np.diag(np.arange(12.0))}),
        ("nan_euclidean", {"missing_values": 0.0}),
        (lambda a, b, power: np.abs(a - b).max() ** power, {"power": 2}),
    ],
)
def test_metric_parameters(metric, params):
    X, labels = suited_to(metric, np.float64)[:300], LABELS[:300]
    expected = sklearn.metrics.silhouette_samples(X, labels, metric=metric, **params)
    assert_allclose(silhouette_samples(X, labels, metric=metric, **params), expected, atol=1e-12)


@pytest.mark.parametrize("p", [2.5, 4])
def test_minkowski_silhouettes_match_the_definition_in_any_units_that_are_allowed(p):
    X, labels = np.round(suited_to("minkowski", np.float64)[:200]), LABELS[:200]
    expected = silhouettes_by_definition((np.abs(X[:, None] - X) ** p).sum(axis=2) ** (1 / p), labels)
    for unit in 1e-60, 1, 1e60:
        assert_allclose(silhouette_samples(X * unit, labels, metric="minkowski", p=p), expected, atol=1e-12)
    for unit in 1e-130, 1e130:
        with pytest.raises(ValueError, match="too extreme"):
            silhouette_samples(X * unit, labels, metric="minkowski", p=p)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_sparse_rows_give_the_dense_answer(metric, offset):
    X = documents(600, 400).toarray() * np.random.default_rng(0).choice([-1, 1], (600, 400))
    X[:, 7] += offset
    X[::9], X[5] = X[0], 0
    expected = silhouette_samples(X, LABELS, metric=metric)
    assert_allclose(silhouette_samples(sp.csr_array(X), LABELS, metric=metric), expected, atol=1e-11)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_rows_without_a_direction(metric):
    X = blobs(600, 4)
    X[::50] = 0
    expected = sklearn.metrics.silhouette_samples(X, LABELS, metric=metric)
    assert_allclose(silhouette_samples(X, LABELS, metric=metric), expected, atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array])
def test_precomputed(form):
    distances = np.random.default_rng(0).random((600, 600)) * (1 - np.eye(600))
    expected = silhouettes_by_definition(distances, LABELS)
    assert_allclose(silhouette_samples(form(distances), LABELS, metric="precomputed"), expected, atol=1e-13)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_sampling_takes_scikit_learns_rows(metric):
    X = blobs(600, 3)
    data, options = cdist(X, X) if metric == "precomputed" else X, {"sample_size": 200, "random_state": 3}
    expected = sklearn.metrics.silhouette_score(data, LABELS, metric=metric, **options)
    assert silhouette_score(data, LABELS, metric=metric, **options) == pytest.approx(expected, abs=1e-13)


@pytest.mark.parametrize("form", [list, pd.Series, pd.Categorical, np.array])
def test_labels_of_any_kind(form):
    X = blobs(600, 3)
    assert_array_equal(silhouette_samples(X, form([f"c{i}" for i in LABELS])), silhouette_samples(X, LABELS))


@pytest.mark.parametrize("metric", ["euclidean", "braycurtis"])
def test_memory_stays_small_with_many_clusters(metric):
    X = blobs(8000, 4)
    with threadpool_limits(2, user_api="openmp"):
        assert peak_bytes(lambda: silhouette_score(X, np.arange(8000) // 2, metric=metric)) < 5e6


def test_a_callable_gets_integer_rows_as_they_are():
    X = np.arange(60, dtype=np.uint64)[:, None] + np.uint64(2**63)
    bits = [[int(a ^ b).bit_count() for a in X[:, 0]] for b in X[:, 0]]
    values = silhouette_samples(X, LABELS[:60], metric=lambda a, b: int(a[0] ^ b[0]).bit_count())
    assert_allclose(values, silhouettes_by_definition(np.array(bits), LABELS[:60]), atol=1e-14)


def test_an_error_in_the_metric_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        silhouette_score(blobs(600, 2), LABELS, metric=lambda a, b: 1 // 0)
    with pytest.raises(TypeError, match="nonsense"):
        silhouette_score(blobs(600, 2), LABELS, nonsense=1)


def test_boolean_metrics_warn_of_other_values():
    with pytest.warns(DataConversionWarning):
        silhouette_score(blobs(600, 9).round(), LABELS, metric="jaccard")


@pytest.mark.parametrize(
    ("X", "labels", "metric", "cause"),
    [
        (np.eye(3), [0, 0, 0], "euclidean", "at least 2 clusters"),
        (np.eye(3), [0, 1, 2], "euclidean", "fewer than rows"),
        (np.eye(3), [0, 1], "euclidean", "2 labels"),
        (np.eye(3), [0, 1, np.nan], "euclidean", "labels contains NaN"),
        (np.eye(3), [0, 1, 1], "nearest", "'metric'"),
        (np.eye(3), [0, 1, 1], "haversine", "latitude"),
        (np.eye(3), [0, 1, 1], "precomputed", "diagonal"),
        (np.eye(3) - 1, [0, 1, 1], "precomputed", "negative"),
        (np.zeros((3, 2)), [0, 1, 1], "precomputed", "square"),
        (sp.eye_array(3), [0, 1, 1], "yule", "dense"),
    ],
)
def test_bad_input(X, labels, metric, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        silhouette_score(X, labels, metric=metric)
