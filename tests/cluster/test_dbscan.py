import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.cluster
from helpers import (
    AWKWARD,
    SEEDS,
    assert_identical,
    awkward_data,
    awkward_rows,
    blobs,
    distances_in_order,
    documents,
    peak_bytes,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import load_iris

from covey.cluster import DBSCAN, dbscan
from covey.neighbors import kneighbors_graph, radius_neighbors_graph


def by_definition(near, min_samples, weights=None):
    """The core rows and the labels, from the matrix of which rows are neighbours."""
    cores = np.flatnonzero(near @ (np.ones(len(near)) if weights is None else weights) >= min_samples)
    clusters = connected_components(sp.csr_array(near[np.ix_(cores, cores)]))[1] if len(cores) else cores
    lowest = np.where(near[:, cores], clusters, len(near)).min(axis=1, initial=len(near))
    return cores, np.where(lowest < len(near), lowest, -1).astype(np.intp)


def a_distance(distances, share):
    """One of the distances, and not a short decimal whose square is rounded."""
    values = np.sort(distances[distances > 0])
    eps = values[int(share * (len(values) - 1))] if len(values) else 1.0
    return np.nextafter(eps, np.inf) if eps * eps * 2**12 % 1 and eps == round(eps, 6) else eps


@given(awkward_data, st.sampled_from(["euclidean", "manhattan", "chebyshev"]), st.floats(0, 1), st.floats(0, 2))
def test_labels_follow_the_definition_with_rows_exactly_at_eps(X, metric, share, crowding):
    distances = distances_in_order(X, X, metric)
    eps = a_distance(distances, share**4)
    min_samples = 1 + int(crowding * (distances <= eps).sum(axis=1).mean())
    assert_identical(
        dbscan(X, eps, min_samples=min_samples, metric=metric), by_definition(distances <= eps, min_samples)
    )


@given(awkward_data, SEEDS, st.integers(-3, 0))
def test_weights_of_any_sign(X, seed, lowest):
    distances, weights = distances_in_order(X, X), np.random.default_rng(seed).integers(lowest, 12, len(X)) / 4
    eps = a_distance(distances, 0.03)
    assert_identical(dbscan(X, eps, min_samples=9, sample_weight=weights), by_definition(distances <= eps, 9, weights))


@pytest.mark.parametrize("parts", [3, 7, 10, 49])
def test_equal_parts_of_a_weight_add_up_to_it(parts):
    X = np.arange(parts)[:, None] / 100
    assert len(dbscan(X, 1, min_samples=1, sample_weight=np.full(parts, 1 / parts))[0]) == parts
    assert len(dbscan(X, 1, min_samples=1, sample_weight=np.full(parts, 0.999999999 / parts))[0]) == 0


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("d", [2, 24])
@pytest.mark.parametrize("share", [0.004, 0.12])
def test_many_rows_with_few_and_with_many_neighbours(kind, d, share):
    """In many columns, the first are listed in one scan and the second are too many to list."""
    X = awkward_rows(kind, 2000, d, 2)
    distances = distances_in_order(X, X)
    eps, min_samples = a_distance(distances[:100], share), int(2000 * share)
    assert_identical(dbscan(X, eps, min_samples=min_samples), by_definition(distances <= eps, min_samples))


@pytest.mark.parametrize(
    ("X", "options"),
    [
        *[(load_iris().data, {"eps": eps / 10}) for eps in range(2, 9)],
        (blobs(20_000, 2), {"eps": 0.08, "min_samples": 12}),
        (np.round(blobs(3000, 3) * 5).astype(np.int32), {"eps": 2}),
        (blobs(3000, 2) / 10, {"eps": 0.02, "metric": "haversine"}),
        (blobs(2000, 60).astype(np.float32), {"eps": 0.065, "metric": "cosine"}),
        (blobs(2000, 3) * (np.arange(2000) % 9 > 0)[:, None], {"eps": 0.001, "metric": "cosine"}),
        (blobs(2000, 4), {"eps": 0.6, "metric": "minkowski", "p": 3}),
        (blobs(2000, 4), {"eps": 0.3, "metric": "canberra"}),
        (blobs(2000, 4), {"eps": 1.6, "metric": "canberra", "min_samples": 300}),
        (blobs(200, 2), {"metric": lambda a, b: abs(a - b).max()}),
        (documents(2000, 200, words=4), {"eps": 0.1, "metric": "cosine"}),
        (documents(2000, 200, words=4), {"eps": 1.2, "min_samples": 500}),
        (distances_in_order(blobs(400, 2), blobs(400, 2)), {"metric": "precomputed"}),
        (np.random.default_rng(0).random((300, 300)), {"eps": 0.01, "metric": "precomputed"}),
        (radius_neighbors_graph(blobs(900, 2), 0.6, mode="distance"), {"eps": 0.4, "metric": "precomputed"}),
        (kneighbors_graph(blobs(900, 2), 4, mode="distance"), {"eps": 0.4, "metric": "precomputed"}),
        (blobs(50, 2), {"eps": 1e-3}),
    ],
)
def test_scikit_learns_answers(X, options):
    def attributes(kind):
        model = kind(**options).fit(X)
        rows = model.components_
        return model.labels_, model.core_sample_indices_, rows.toarray() if sp.issparse(rows) else rows

    assert_identical(attributes(DBSCAN), attributes(sklearn.cluster.DBSCAN))


@pytest.mark.parametrize("d", [2, 40])
def test_memory_does_not_grow_with_eps(d):
    X = blobs(12_000, d)
    assert peak_bytes(lambda: DBSCAN(1000).fit(X)) < 3 * X.nbytes + 200 * len(X)


@given(awkward_data, st.floats(0, 1))
def test_predict_takes_the_nearest_core_row_within_eps(X, share):
    fitted, distances = X[::2], distances_in_order(X, X[::2])
    eps = a_distance(distances, share**4)
    model = DBSCAN(eps, min_samples=3).fit(fitted)
    cores = model.core_sample_indices_
    near = np.c_[distances[:, cores], np.full(len(X), np.nextafter(eps, np.inf))]
    expected = np.append(model.labels_[cores], -1)[np.where(near <= eps, near, np.inf).argmin(axis=1)]
    expected[near.min(axis=1) > eps] = -1
    assert_array_equal(model.predict(X), expected, strict=True)
    given = DBSCAN(eps, min_samples=3, metric="precomputed").fit(distances[::2])
    assert_array_equal(given.predict(distances), expected, strict=True)


def test_predict_keeps_to_the_parameters_of_the_fit():
    X = blobs(500, 3) * [1, 10, 100]
    model = DBSCAN(0.3, metric="seuclidean").fit(X)
    before = model.predict(X)
    assert_array_equal(before < 0, model.labels_ < 0)
    assert_array_equal(model.set_params(eps=9, metric="cosine").predict(X), before)
