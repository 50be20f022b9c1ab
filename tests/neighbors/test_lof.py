import numpy as np
import pytest
import sklearn.neighbors
from helpers import awkward_data, awkward_rows, blobs, distances_in_order, documents, nearest_by_definition
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from covey.neighbors import LocalOutlierFactor, kneighbors_graph


def factors_by_definition(X, k):
    """With scikit-learn's guard, and distinct neighbours where the k-distance is zero."""
    distances, neighbours = nearest_by_definition(distances_in_order(X, X), k, skip_own=True)
    distinct = np.sort(distances_in_order(X, np.unique(X, axis=0)), axis=1)[:, : k + 1][:, -1]
    k_distances = np.where(distances[:, -1] > 0, distances[:, -1], distinct)
    guard = 1e-10 if np.median(k_distances) > 1e-6 or not k_distances.any() else 0
    densities = 1 / (np.maximum(distances, k_distances[neighbours]).mean(axis=1) + guard)
    return densities[neighbours].mean(axis=1) / densities


@given(awkward_data, st.integers(1, 11))
def test_factors_follow_the_definition(X, k):
    factors = -LocalOutlierFactor(k).fit(X).negative_outlier_factor_
    assert factors.dtype == X.dtype
    assert_allclose(factors, factors_by_definition(X, k), rtol=1e-7 if X.dtype == np.float32 else 1e-11)


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (blobs(900, 2), {}),
        (blobs(900, 9), {"contamination": 0.1, "p": 1}),
        (blobs(900, 40), {"n_neighbors": 70, "metric": "cosine"}),
        (blobs(900, 3)[np.r_[0:900, 300:400]], {"p": 3}),
        (documents(900, 60, words=20), {"n_neighbors": 3}),
    ],
)
def test_scikit_learns_answers(X, options):
    new, X = X[:100], X[100:]
    kinds = LocalOutlierFactor, sklearn.neighbors.LocalOutlierFactor
    ours, theirs = (kind(novelty=True, **options).fit(X) for kind in kinds)
    assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_, rtol=1e-10)
    assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=1e-10)
    assert_array_equal(ours.predict(new), theirs.predict(new), strict=True)
    assert_array_equal(*(kind(**options).fit_predict(X) for kind in kinds), strict=True)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed", lambda a, b: np.sqrt(((a - b) ** 2).sum())])
def test_repeated_rows_get_the_same_factors_however_distances_are_given(metric):
    X = awkward_rows("repeated", 150, 2, 0)
    model = LocalOutlierFactor(8, metric=metric).fit(distances_in_order(X, X) if metric == "precomputed" else X)
    assert_allclose(-model.negative_outlier_factor_, factors_by_definition(X, 8), rtol=1e-11)


def test_rows_in_one_direction_are_copies_under_the_cosine():
    X = np.vstack([blobs(200, 3, centres=1), np.outer(np.linspace(1, 2, 40), blobs(1, 3, centres=1))])
    assert LocalOutlierFactor(metric="cosine").fit(X).negative_outlier_factor_.min() > -20


def test_a_graph_that_stores_only_a_rows_copies():
    X = np.vstack([blobs(200, 2, centres=1), blobs(1, 2, centres=1).repeat(30, axis=0)])
    graph = kneighbors_graph(X, 10, mode="distance")
    assert LocalOutlierFactor(10, metric="precomputed").fit(graph).negative_outlier_factor_.min() > -20


def test_new_rows_beside_a_repeated_one_are_ordinary():
    X = np.vstack([np.zeros((50, 2)), np.random.default_rng(0).normal(size=(300, 2))])
    assert_array_equal(LocalOutlierFactor(novelty=True).fit(X).predict([[0, 0], [0.01, 0], [9, 9]]), [1, 1, -1])


def test_equal_rows_are_all_ordinary():
    assert_allclose(LocalOutlierFactor(3).fit(np.ones((9, 2))).negative_outlier_factor_, -1)


def test_too_many_neighbours_are_cut_down():
    with pytest.warns(UserWarning, match="n_neighbors is 20"):
        assert LocalOutlierFactor().fit(blobs(9, 2)).n_neighbors_ == 8


@pytest.mark.parametrize("novelty", [True, False])
def test_each_mode_has_only_its_own_methods(novelty):
    names = "predict", "decision_function", "score_samples", "fit_predict"
    assert [hasattr(LocalOutlierFactor(novelty=novelty), name) for name in names] == [novelty] * 3 + [not novelty]
