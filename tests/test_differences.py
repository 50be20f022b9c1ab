"""A test for each row of docs/differences.md, against float64 brute force.

Most rows about estimators other than k-means and the searches have theirs among those estimators' own tests.
"""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import (
    blobs,
    dense,
    distances_in_order,
    lloyd_by_definition,
    nearest_by_definition,
    silhouettes_by_definition,
    squared_distances,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from covey.cluster import DBSCAN, HDBSCAN, KMeans, MiniBatchKMeans, kmeans_plusplus
from covey.ensemble import IsolationForest
from covey.metrics import silhouette_samples
from covey.neighbors import LocalOutlierFactor, NearestNeighbors, kneighbors_graph

each_class = pytest.mark.parametrize("cls", [KMeans, MiniBatchKMeans])
each_form = pytest.mark.parametrize("form", [np.asarray, sp.csr_array])

FAR = {
    "map": (blobs(1000, 2) * 1e-3 + [51.5, -170.2]).astype(np.float32),
    "timestamps": blobs(1000, 6) + 1.7e9,
    "wide": (blobs(1000, 300) + 3e4).astype(np.float32),
}
each_far = pytest.mark.parametrize("X", FAR.values(), ids=FAR)


@each_class
@each_form
@each_far
def test_columns_far_from_zero(cls, form, X):
    model = cls(8, random_state=0).fit(form(X))
    squares = squared_distances(X, model.cluster_centers_)
    assert_array_equal(model.predict(form(X)), squares.argmin(axis=1))
    assert_allclose(model.transform(form(X)), np.sqrt(squares), rtol=1e-5)
    assert model.inertia_ == pytest.approx(squares.min(axis=1).sum(), rel=1e-12)


@each_form
@each_far
def test_silhouette_far_from_zero(form, X):
    labels = squared_distances(X, X[:4]).argmin(axis=1)
    expected = silhouettes_by_definition(cdist(dense(X), dense(X)), labels)
    assert_allclose(silhouette_samples(form(X), labels), expected, atol=5e-7)


def test_silhouette_of_small_angles():
    angles = blobs(300, 1) * 1e-9
    labels = (angles[:, 0] > 0).astype(int)
    expected = silhouettes_by_definition(cdist(angles, angles, "sqeuclidean"), labels)
    X = np.hstack([np.ones_like(angles), angles])
    assert_allclose(silhouette_samples(X, labels, metric="cosine"), expected, atol=1e-12)


@each_class
def test_long_float32_sums(cls):
    X = (blobs(300_000, 2, centres=2, spread=1e4) * 3e-4).astype(np.float32)
    weights = np.random.default_rng(0).integers(1, 9, len(X)).astype(np.float32)
    model = cls(2, random_state=0).fit(X, sample_weight=weights)
    expected = dense(weights) @ squared_distances(X, model.cluster_centers_).min(axis=1)
    assert model.inertia_ == pytest.approx(expected, rel=1e-12)
    assert -model.score(X, sample_weight=weights) == pytest.approx(expected, rel=1e-12)


def test_a_huge_row_leaves_no_trace_in_the_clusters_it_passes_through():
    X = np.vstack([blobs(200, 1, centres=1, spread=0), [[4e17], [6e17], [8e17]]])
    start = [[0.0], [1.1e18]]
    model = KMeans(2, init=start, tol=0).fit(X)
    assert_allclose(model.cluster_centers_, lloyd_by_definition(X, start, model.n_iter_), rtol=1e-12)
    assert abs(model.cluster_centers_[0, 0]) < 1


@each_class
@pytest.mark.parametrize(("fit_as", "ask_as"), [(np.float32, np.float64), (np.float64, np.float32)])
def test_rows_of_the_other_dtype(cls, fit_as, ask_as):
    X = blobs(200, 3).astype(np.float32)
    model = cls(4, random_state=0).fit(X.astype(fit_as))
    assert_array_equal(model.predict(X.astype(ask_as)), model.labels_)


@pytest.mark.parametrize(
    "call",
    [
        lambda X: KMeans(4, random_state=0).fit(X).labels_,
        lambda X: MiniBatchKMeans(4, random_state=0).fit(X).labels_,
        lambda X: kmeans_plusplus(X, 4, random_state=0)[1],
        lambda X: silhouette_samples(X, np.arange(len(X)) % 3),
    ],
)
@pytest.mark.parametrize("d", [3, 30])
def test_extreme_units_give_the_same_answer_or_are_refused(call, d):
    X = blobs(300, d)
    for power in -460, 480:
        assert_array_equal(call(X * 2.0**power), call(X))
    for unit, cause in (1e-300, "too small"), (1e300, "too large"):
        with pytest.raises(ValueError, match=cause):
            call(X * unit)


@each_form
@pytest.mark.parametrize("n", [1, 100])
def test_predict_gives_a_tie_to_the_first_centre(form, n):
    centres = np.array([[9.0, 9.0], [0.1, 1.0], [0.1, -1.0], [0.1, 1.0]])
    model = KMeans(1).fit(centres)
    model.cluster_centers_ = centres
    assert_array_equal(model.predict(form(np.tile([0.3, 0.0], (n, 1)))), 1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_centre_without_rows_ends_within_the_data():
    X = np.array([[0.0], [100.0], [101.0], [102.0], [103.0]])
    model = KMeans(3, init=[[-10.0], [101.0], [500.0]], max_iter=1).fit(X)
    assert X.min() <= model.cluster_centers_.min() <= model.cluster_centers_.max() <= X.max()


def test_labels_follow_a_last_refill():
    X = np.array([[26.0], [4.0], [25.0], [17.0], [12.0]])
    model = KMeans(2, init=[[-4.0], [-18.0]]).fit(X, sample_weight=[0, 1, 2, 1, 2])
    assert_allclose(model.cluster_centers_, [[18.2], [4]])
    assert_array_equal(model.labels_, [0, 1, 0, 0, 0])
    assert model.inertia_ == pytest.approx(170.8)


@each_class
def test_64_bit_indices(cls):
    X = sp.csr_array(blobs(50, 3))
    expected = cls(3, random_state=0).fit_predict(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    assert_array_equal(cls(3, random_state=0).fit_predict(X), expected)


def test_seeds_of_integer_rows_are_float64():
    assert kmeans_plusplus(np.arange(20, dtype=np.uint8)[:, None], 3, random_state=0)[0].dtype == np.float64


def test_a_start_is_drawn_again_when_it_misses_every_weighted_row():
    X, weights = blobs(50_000, 2), np.zeros(50_000)
    X[7], weights[7] = [0.5, 2], 1  # values whose running mean needs no rounding
    model = MiniBatchKMeans(1, init_size=10, random_state=0).fit(X, sample_weight=weights)
    assert_array_equal(model.cluster_centers_, X[[7]])


@each_class
def test_negative_weights_are_refused(cls):
    with pytest.raises(ValueError, match="negative"):
        cls(1, init=[[0.0]]).fit([[0.0], [1.0]], sample_weight=[2, -1])


def test_a_rows_distance_to_itself_never_counts():
    X, labels = blobs(30, 2), np.arange(30) % 3
    expected = silhouettes_by_definition(cdist(X, X) + 1, labels)
    assert_allclose(silhouette_samples(X, labels, metric=lambda a, b: np.linalg.norm(a - b) + 1), expected)


def test_a_refit_without_labels_drops_the_old_ones():
    model = MiniBatchKMeans(2, random_state=0).fit(blobs(30, 2))
    assert not hasattr(model.set_params(compute_labels=False).fit(blobs(20, 2)), "labels_")


@each_form
@each_far
def test_neighbours_far_from_zero(form, X):
    distances, _ = NearestNeighbors(algorithm="brute").fit(form(X)).kneighbors()
    assert_allclose(distances, np.sort(cdist(dense(X), dense(X)))[:, 1:6], rtol=1e-12)


def test_tied_and_unsorted_neighbours_go_by_row():
    model = NearestNeighbors(n_neighbors=3).fit([[1], [-1], [0], [1], [-1]])
    assert_array_equal(model.kneighbors([[0]])[1], [[2, 0, 1]])
    assert_array_equal(model.radius_neighbors([[0]])[1][0], [0, 1, 2, 3, 4])


def test_a_computed_radius_keeps_the_row_at_that_distance():
    assert np.sqrt(3) ** 2 < 3
    assert_array_equal(DBSCAN(np.sqrt(3), min_samples=2).fit_predict([[0, 0, 0], [1, 1, 1]]), [0, 0])
    unit = 2.0**100
    assert_array_equal(DBSCAN(np.sqrt(3) * unit, min_samples=2).fit_predict([[0, 0, 0], [unit] * 3]), [0, 0])


def test_weights_that_sum_to_min_samples_but_for_rounding():
    assert np.cumsum(np.full(6, 1 / 6))[-1] < 1
    assert not DBSCAN(9, min_samples=1).fit_predict(np.arange(6)[:, None], sample_weight=np.full(6, 1 / 6)).any()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "precomputed", "braycurtis"])
def test_identical_rows_share_a_label(metric):
    X = np.round(blobs(700, 2, spread=4))
    _, firsts, kinds = np.unique(X, axis=0, return_index=True, return_inverse=True)
    labels = HDBSCAN(8, metric=metric).fit_predict(cdist(X, X) if metric == "precomputed" else X)
    assert_array_equal(labels, labels[firsts[kinds]])
    assert_array_equal(np.unique(labels[labels >= 0]), np.arange(labels.max() + 1))


def test_factors_beside_a_repeated_row():
    X = np.vstack([np.zeros((40, 2)), np.random.default_rng(0).normal(size=(300, 2)), [[30, 30]]])
    factors = -LocalOutlierFactor().fit(X).negative_outlier_factor_
    assert_allclose(factors[:40], 1)
    assert factors[:-1].max() < 5 < factors[-1]


def test_factors_in_tiny_units():
    X = blobs(300, 3)
    assert_allclose(*(LocalOutlierFactor().fit(X * unit).negative_outlier_factor_ for unit in (1, 1e-12)), rtol=1e-9)


def test_a_graph_without_its_diagonal_and_in_any_order():
    X = blobs(100, 3)
    graph = kneighbors_graph(X, 5, mode="distance").sorted_indices()
    found = NearestNeighbors(metric="precomputed").fit(graph).kneighbors()
    assert_array_equal(found, nearest_by_definition(distances_in_order(X, X), 5, skip_own=True))


@each_form
@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree", "brute"])
def test_every_algorithm_suits_every_metric(form, algorithm):
    X = form(blobs(200, 3))
    assert_array_equal(*(HDBSCAN(metric="cosine", algorithm=name).fit_predict(X) for name in (algorithm, "auto")))


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_a_metrics_scales_are_estimated_from_the_fitted_rows(metric):
    X = blobs(200, 3)
    scales = {"V": X.var(axis=0, ddof=1)} if metric == "seuclidean" else {"VI": np.linalg.inv(np.cov(X.T))}
    distances, _ = NearestNeighbors(metric=metric).fit(X).kneighbors(X[:9] + 1)
    assert_allclose(distances, np.sort(cdist(X[:9] + 1, X, metric, **scales))[:, :5], rtol=1e-12)


def test_nan_in_a_sparse_matrix_is_missing():
    X = blobs(400, 5) * np.random.default_rng(0).choice([0, 1, np.nan], (400, 5))
    dense_scores, sparse_scores = (
        IsolationForest(random_state=0).fit(x).score_samples(x) for x in (X, sp.csr_array(X))
    )
    assert_array_equal(sparse_scores, dense_scores)
