import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.cluster
from helpers import (
    AWKWARD,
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
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score

from covey._spatial import _outgoing
from covey.cluster import DBSCAN, HDBSCAN
from covey.neighbors import kneighbors_graph

options = st.fixed_dictionaries(
    {"min_cluster_size": st.integers(2, 12), "min_samples": st.none() | st.integers(1, 12)},
    optional={
        "alpha": st.sampled_from([0.5, 1.3]),
        "metric": st.sampled_from(["manhattan", "chebyshev"]),
        "cluster_selection_method": st.just("leaf"),
        "allow_single_cluster": st.just(True),
    },
)


def theirs(X, **options):
    return sklearn.cluster.HDBSCAN(copy=True, **options).fit(X)


def merges_of(model):
    return np.array(model._single_linkage_tree_.tolist())


def assert_heights_are_minimal(model, distances, min_samples, alpha=1):
    cores = np.sort(distances, axis=1)[:, min_samples - 1]
    reach = np.maximum(np.maximum.outer(cores, cores), distances / alpha)
    expected = hierarchy.linkage(squareform(reach, checks=False), "single")
    assert_array_equal(hierarchy.cophenet(model.single_linkage_tree_), hierarchy.cophenet(expected))


@given(awkward_data, options)
def test_the_tree_is_single_linkage_under_mutual_reachability(X, options):
    model, distances = HDBSCAN(**options).fit(X), distances_in_order(X, X, options.get("metric", "euclidean"))
    assert hierarchy.is_valid_linkage(model.single_linkage_tree_)
    min_samples = options["min_samples"] or options["min_cluster_size"]
    assert_heights_are_minimal(model, distances, min_samples, options.get("alpha", 1))


def assert_same_but_for_copies(ours, reference, X):
    _, firsts, kinds, counts = np.unique(X, axis=0, return_index=True, return_inverse=True, return_counts=True)
    alone = counts[kinds] == 1
    assert_array_equal(ours.single_linkage_tree_, merges_of(reference))
    assert_array_equal(ours.labels_, ours.labels_[firsts[kinds]])
    assert_array_equal(ours.labels_[alone], reference.labels_[alone], strict=True)
    assert_allclose(ours.probabilities_[alone], reference.probabilities_[alone], rtol=1e-14)


@given(awkward_data, options)
def test_even_ties_fall_as_in_scikit_learn(X, options):
    assert_same_but_for_copies(HDBSCAN(**options).fit(X), theirs(X, algorithm="kd_tree", **options), X)


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize(("d", "min_samples"), [(2, 4), (3, 70), (20, 6)])
def test_many_rows(kind, d, min_samples):
    X, options = awkward_rows(kind, 2500, d, 3), {"min_cluster_size": 15, "min_samples": min_samples}
    assert_same_but_for_copies(HDBSCAN(**options).fit(X), theirs(X, algorithm="kd_tree", **options), X)


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (blobs(1500, 2), {"max_cluster_size": 60}),
        (blobs(600, 2, centres=1), {"allow_single_cluster": True, "min_cluster_size": 200}),
        (blobs(1500, 40), {"metric": "cosine", "alpha": 2.0}),
        (blobs(1500, 3), {"metric": "cosine"}),
        (blobs(900, 5), {"metric": "correlation"}),
        (blobs(900, 3), {"metric": "sqeuclidean"}),
        (blobs(900, 3), {"metric": "canberra"}),
        (blobs(900, 3), {"metric": "minkowski", "metric_params": {"p": 3}}),
        (blobs(900, 2) / 10, {"metric": "haversine"}),
        (blobs(150, 2), {"metric": lambda a, b: abs(a - b).sum()}),
        (sp.csr_array(blobs(900, 8)), {"metric": "manhattan"}),
        (documents(900, 200, words=20), {"metric": "cosine"}),
        (distances_in_order(blobs(600, 2), blobs(600, 2)), {"metric": "precomputed", "alpha": 3.0}),
        (kneighbors_graph(blobs(600, 2, spread=1), 30, mode="distance"), {"metric": "precomputed"}),
    ],
)
def test_scikit_learns_answers(X, options):
    X = X.maximum(X.T) if sp.issparse(X) and options["metric"] == "precomputed" else X
    ours, reference = HDBSCAN(**options).fit(X), theirs(X, **options)
    assert_array_equal(ours.labels_, reference.labels_, strict=True)
    assert_allclose(ours.probabilities_, reference.probabilities_, rtol=1e-7)
    for cut in np.quantile(ours.single_linkage_tree_[:, 2], [0.3, 0.9]) * (1 + 1e-7):
        assert_array_equal(ours.dbscan_clustering(cut, 3), reference.dbscan_clustering(cut, 3), strict=True)


@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_clusters_that_part_below_epsilon_stay_together(method):
    clumps = np.array([0, 1, 3, 4, 100, 101, 103, 104, 300, 301]).repeat(20)
    X = clumps[:, None] + np.tile(np.linspace(0, 0.02, 20), 10)[:, None]
    for epsilon, groups in (0.5, clumps), (1.5, np.arange(200) // 40), (10, clumps // 100), (1e3, clumps // 300):
        labels = HDBSCAN(15, cluster_selection_epsilon=epsilon, cluster_selection_method=method).fit_predict(X)
        assert adjusted_rand_score(labels, groups) == 1
    one = HDBSCAN(15, cluster_selection_epsilon=1e3, cluster_selection_method=method, allow_single_cluster=True)
    assert not one.fit_predict(X).any()


def test_a_cut_gives_dbscans_core_rows():
    X = blobs(2000, 2)
    cut, flat = HDBSCAN(min_samples=6).fit(X).dbscan_clustering(0.25, 1), DBSCAN(0.25, min_samples=6).fit(X)
    cores = flat.core_sample_indices_
    assert adjusted_rand_score(cut[cores], flat.labels_[cores]) == 1


def test_a_spoiled_tree_is_not_cut():
    model = HDBSCAN().fit(blobs(50, 2))
    model.single_linkage_tree_[3, 0] = 1e9
    with pytest.raises(ValueError, match="single_linkage_tree_"):
        model.dbscan_clustering(1.0)


def test_the_tree_stays_minimal_when_ties_are_too_many_to_keep(monkeypatch):
    monkeypatch.setattr(_outgoing, "TIED_EDGES", 0)
    for X in np.eye(150), blobs(600, 2):
        assert_heights_are_minimal(HDBSCAN(min_samples=90).fit(X), distances_in_order(X, X), 90)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_rows_that_are_not_finite(form):
    X = blobs(300, 2)
    X[[0, 40]], X[7, 1], X[299] = [np.inf, 1], np.nan, [np.inf, -np.inf]
    finite = np.isfinite(X).all(axis=1)
    model, clean = HDBSCAN(store_centers="both").fit(form(X)), HDBSCAN(store_centers="both").fit(form(X[finite]))
    assert_identical([model.labels_[~finite]], [np.array([-2, -3, -2, -3], np.int32)])
    assert_array_equal(model.probabilities_[~finite], [0, np.nan, 0, np.nan])
    assert_array_equal(model.outlier_scores_[~finite], [1, np.nan, 1, np.nan])
    for name in "labels_", "probabilities_", "outlier_scores_":
        assert_array_equal(getattr(model, name)[finite], getattr(clean, name))
    assert_identical([model.centroids_, model.medoids_], [clean.centroids_, clean.medoids_])
    assert hierarchy.is_valid_linkage(model.single_linkage_tree_)
    assert_array_equal(model.dbscan_clustering(0.5)[finite], clean.dbscan_clustering(0.5))
    assert_array_equal(model.predict(form(X)), model.labels_)
    assert_array_equal(model.predict(form(X[~finite])), model.labels_[~finite])
    table = model.condensed_tree_
    assert_array_equal(np.sort(table["child"][table["child_size"] == 1]), np.flatnonzero(finite))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "canberra"])
def test_centres_are_scikit_learns(metric):
    X, options = blobs(3000, 4, centres=3), {"min_cluster_size": 40, "store_centers": "both", "metric": metric}
    ours, reference = HDBSCAN(**options).fit(X), theirs(X, **options)
    assert_allclose(ours.centroids_, reference.centroids_, rtol=1e-9)
    assert_array_equal(ours.medoids_, reference.medoids_)
    assert not hasattr(ours.set_params(store_centers="medoid").fit(X), "centroids_")


@given(awkward_data, options)
def test_the_condensed_tree_accounts_for_every_row_and_gives_the_outlier_scores(X, options):
    X = np.unique(X, axis=0) if len(np.unique(X, axis=0)) >= 12 else blobs(50, 2)
    model, n = HDBSCAN(**options).fit(X), len(X)
    table = model.condensed_tree_
    rows, clusters = np.sort(table[table["child"] < n], order="child"), table[table["child"] >= n]
    assert_array_equal(rows["child"], np.arange(n))
    assert (clusters["child_size"] >= options["min_cluster_size"]).all()
    assert_array_equal(
        np.bincount(table["parent"] - n, table["child_size"]), [n, *np.sort(clusters, order="child")["child_size"]]
    )
    peaks = dict.fromkeys(table["parent"], 0)
    for parent, child, level, _ in table[::-1]:
        peaks[parent] = max(peaks[parent], level, peaks.get(child, 0))
    expected = [1 - level / peaks[parent] for parent, _, level, _ in rows]
    assert_allclose(model.outlier_scores_, expected, atol=1e-14)


def test_planted_outliers_score_highest_even_beside_repeated_rows():
    X = np.vstack([[[40, 0], [0, -50]], np.random.default_rng(0).normal(size=(300, 2)), np.zeros((30, 2))])
    scores = HDBSCAN(10).fit(X).outlier_scores_
    assert scores[:2].min() > scores[2:].max()
    assert not scores[-30:].any()


@given(awkward_data, options)
def test_predict_gives_fitted_rows_their_own_labels_and_strengths(X, options):
    model = HDBSCAN(**options).fit(X)
    assert_identical(model.predict(X.copy(), return_strength=True), [model.labels_, model.probabilities_])


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_predict_places_new_rows(metric):
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(400, 2)), rng.normal(size=(400, 2)) + np.array([12, 0])])
    new = np.array([[0.1, 0], [2.5, 0], [12.1, 0], [6, 40]])
    X, new = (distances_in_order(rows, X) for rows in (X, new)) if metric == "precomputed" else (X, new)
    model = HDBSCAN(40, metric=metric).fit(X)
    labels, strengths = model.predict(new, return_strength=True)
    assert_array_equal(labels, [model.labels_[0], model.labels_[0], model.labels_[-1], -1])
    assert strengths[0] > 0.9 > strengths[1] > strengths[3] == 0


def test_cosine_takes_linear_memory():
    X = blobs(15_000, 40)
    assert peak_bytes(lambda: HDBSCAN(metric="cosine").fit(X)) < 2000 * len(X)


def test_groups_at_an_infinite_distance_are_warned_of():
    X = blobs(80, 2, centres=1)
    distances = np.where(np.equal.outer(np.arange(80) < 40, np.arange(80) < 40), distances_in_order(X, X), np.inf)
    with pytest.warns(UserWarning, match="no finite distance"):
        assert_array_equal(HDBSCAN(30, metric="precomputed").fit_predict(distances), np.arange(80) // 40)


@pytest.mark.parametrize(
    ("options", "X", "cause"),
    [
        ({}, blobs(4, 2), "min_samples"),
        ({}, np.full((9, 2), np.nan), "finite rows"),
        ({"metric": "precomputed"}, np.triu(np.ones((9, 9))), "symmetric"),
        ({"metric": "precomputed"}, np.full((9, 9), np.nan), "NaN"),
        ({"metric": "precomputed", "store_centers": "both"}, np.ones((9, 9)), "store_centers"),
        ({"metric": "precomputed"}, sp.csr_array(np.triu(np.ones((9, 9)))), "symmetric"),
        ({"metric": "precomputed"}, sp.eye_array(9, format="csr"), "stores 1 distances"),
        ({"metric": "precomputed"}, sp.block_diag([np.ones((6, 6))] * 2, "csr"), "2 parts"),
    ],
)
def test_bad_fits(options, X, cause):
    with pytest.raises(ValueError, match=cause):
        HDBSCAN(**options).fit(X)
