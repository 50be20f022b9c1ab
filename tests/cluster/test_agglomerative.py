"""Agglomerative clustering, by replaying each merge and against scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.cluster
from helpers import AWKWARD, SEEDS, assert_equal_to_rounding, awkward_rows, blobs, peak_bytes
from hypothesis import given
from hypothesis import strategies as st
from listed import fitted_attributes
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.metrics import adjusted_rand_score

from covey.cluster import AgglomerativeClustering, _merge_tree, linkage_tree, ward_tree
from covey.neighbors import kneighbors_graph

LINKAGES = ["ward", "single", "average", "complete"]
each_linkage = pytest.mark.parametrize("linkage", LINKAGES)


@pytest.fixture(params=["one chain", "many chains"])
def _either_size(request, monkeypatch):
    """Small inputs too go the way of large ones."""
    if request.param == "many chains":
        monkeypatch.setattr(_merge_tree, "_MOST_FOR_ONE_CHAIN", 1)


def replay(X, tree, linkage, rtol=1e-9):
    """Check that each merge has the height of the definition, and that no other pair was nearer."""
    n, X = len(X), X.astype(float)
    X = X - np.where(np.ptp(X, axis=0) < np.abs(X[0]) / 2, X[0], 0)
    pairs, members = cdist(X, X), {i: [i] for i in range(n)}
    heights, places = pairs + np.diag(np.full(n, np.inf)), list(range(n))
    for left, right, height, size in tree:
        a, b = places[int(left)], places[int(right)]
        assert height == pytest.approx(heights[a, b], rel=rtol, abs=0)
        assert height <= heights.min() * (1 + rtol)
        own = members[a] = members[a] + members.pop(b)
        assert len(own) == size
        heights[b] = heights[:, b] = np.inf
        places.append(a)
        for c, other in members.items():
            if c != a and linkage == "ward":
                gap = (
                    (X[own] - X[own[0]]).mean(axis=0)
                    - (X[other] - X[other[0]]).mean(axis=0)
                    + (X[own[0]] - X[other[0]])
                )
                heights[a, c] = heights[c, a] = np.sqrt(2 * gap @ gap / (1 / len(own) + 1 / len(other)))
            elif c != a:
                reduce = {"single": np.min, "average": np.mean, "complete": np.max}[linkage]
                heights[a, c] = heights[c, a] = reduce(pairs[np.ix_(own, other)])


@given(
    kind=st.sampled_from(AWKWARD),
    n=st.integers(2, 70),
    d=st.sampled_from([1, 2, 3, 9, 40, 130]),
    linkage=st.sampled_from(LINKAGES),
    most=st.sampled_from([1, 1, 1000]),
    seed=SEEDS,
)
def test_every_merge_is_of_a_nearest_pair(kind, n, d, linkage, most, seed):
    X = awkward_rows(kind, n, d, seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_merge_tree, "_MOST_FOR_ONE_CHAIN", most)
        tree = AgglomerativeClustering(linkage=linkage).fit(X).linkage_matrix_
    replay(X, tree, linkage, 1e-6 if kind == "far apart" else 1e-9)


@each_linkage
@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("kind", ["lattice", "line", "widening", "equal", "simplex"])
def test_ties_and_long_chains(linkage, kind):
    X = {
        "lattice": np.indices((9, 9)).reshape(2, -1).T,
        "line": np.arange(70)[:, None],
        "widening": 1.3 ** np.arange(70)[:, None],
        "equal": np.ones((40, 2)),
        "simplex": np.eye(50),
    }[kind]
    replay(X, AgglomerativeClustering(linkage=linkage).fit(X).linkage_matrix_, linkage)


def assert_as_scikit_learn(X, **options):
    options = {"n_clusters": 7, "compute_distances": True} | options
    ours, theirs = (
        fitted_attributes(c(**options).fit(X))
        for c in (AgglomerativeClustering, sklearn.cluster.AgglomerativeClustering)
    )
    assert hierarchy.is_valid_linkage(ours.pop("linkage_matrix_"))
    assert list(ours) == list(theirs)
    assert ours["labels_"].dtype == theirs["labels_"].dtype
    assert_equal_to_rounding(ours.values(), theirs.values(), rtol=1e-11)


@each_linkage
@pytest.mark.parametrize(("n", "d"), [(300, 3), (700, 120), (2500, 2), (2500, 6), (1500, 50), (1100, 280)])
def test_same_tree_as_scikit_learn(linkage, n, d):
    assert_as_scikit_learn(blobs(n, d), linkage=linkage)


@each_linkage
@pytest.mark.parametrize("kind", ["grid", "decimal", "repeated"])
def test_on_small_data_ties_fall_as_in_scikit_learn(linkage, kind):
    assert_as_scikit_learn(awkward_rows(kind, 400, 3, 0), linkage=linkage)


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("linkage", LINKAGES[1:])
@pytest.mark.parametrize(
    "metric", ["l1", "l2", "cosine", "chebyshev", "sqeuclidean", "correlation", "canberra", "braycurtis", "minkowski"]
)
def test_metrics(linkage, metric):
    assert_as_scikit_learn(np.abs(blobs(150, 5)), linkage=linkage, metric=metric)


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("linkage", LINKAGES[1:])
def test_precomputed_and_callable(linkage):
    X = blobs(600, 3)
    for distances in cdist(X, X), np.triu(cdist(X, X)), np.float32(cdist(X[:40], X[:40])):
        assert_as_scikit_learn(distances, linkage=linkage, metric="precomputed")
    assert_as_scikit_learn(X, linkage=linkage, metric=lambda rows: cdist(rows, rows, "cityblock"))


@pytest.mark.parametrize("linkage", LINKAGES[1:])
@pytest.mark.parametrize("metric", ["hamming", "jaccard", "seuclidean", "mahalanobis"])
def test_other_metrics_give_scipys_heights(linkage, metric):
    X = blobs(120, 30) > 0 if metric in ("hamming", "jaccard") else blobs(120, 4)
    tree = AgglomerativeClustering(linkage=linkage, metric=metric).fit(X).linkage_matrix_
    assert_allclose(tree[:, 2], hierarchy.linkage(X, linkage, metric)[:, 2], rtol=1e-10)


@each_linkage
@pytest.mark.parametrize(
    "options", [{}, {"n_clusters": 120}, {"compute_full_tree": False}, {"n_clusters": None, "distance_threshold": 1.5}]
)
@pytest.mark.parametrize("graph", ["neighbours", "parts", "image"])
@pytest.mark.filterwarnings("ignore:.*(falls into|connected components)")
def test_connectivity(linkage, options, graph):
    X = np.round(blobs(400, 1, spread=1) * 3) if graph == "image" else blobs(400, 3, spread=1)
    connectivity = grid_to_graph(20, 20) if graph == "image" else kneighbors_graph(X, 2 if graph == "parts" else 8)
    assert_as_scikit_learn(X, linkage=linkage, connectivity=connectivity, **options)


def test_edges_are_measured_without_copying_the_columns_of_a_data_frame():
    X, model = blobs(1000, 1000), AgglomerativeClustering(linkage="single", connectivity=grid_to_graph(25, 40))
    expected, columns = model.fit(X).children_, np.asfortranarray(X)
    assert peak_bytes(lambda: model.fit(columns)) < X.nbytes / 2
    assert_array_equal(model.children_, expected)


@pytest.mark.parametrize("metric", ["manhattan", "cosine", "precomputed", lambda a, b: np.abs(a - b).max()])
def test_connectivity_under_other_metrics(metric):
    X = blobs(150, 3, 3, spread=30)
    graph = kneighbors_graph(X, 4).toarray()
    with pytest.warns(UserWarning, match=r"parts|components"):
        assert_as_scikit_learn(
            cdist(X, X) if metric == "precomputed" else X,
            linkage="average",
            metric=metric,
            connectivity=lambda _: graph,
        )


@pytest.mark.parametrize("n_clusters", [None, 5])
@each_linkage
def test_the_functions(linkage, n_clusters):
    X = blobs(80, 2, spread=0)
    options = {"connectivity": n_clusters and kneighbors_graph(X, 6), "n_clusters": n_clusters, "return_distance": True}
    function, options = (ward_tree, options) if linkage == "ward" else (linkage_tree, options | {"linkage": linkage})
    assert_equal_to_rounding(function(X, **options), getattr(sklearn.cluster, function.__name__)(X, **options), 1e-12)


@each_linkage
def test_scipy_takes_the_linkage_matrix(linkage):
    X = blobs(200, 3)
    model = AgglomerativeClustering(None, distance_threshold=2.5, linkage=linkage).fit(X)
    assert adjusted_rand_score(hierarchy.fcluster(model.linkage_matrix_, 2.5, "distance"), model.labels_) == 1
    assert sorted(hierarchy.dendrogram(model.linkage_matrix_, no_plot=True)["leaves"]) == list(range(200))


def test_the_tree_is_cached(tmp_path):
    X = blobs(50, 2)
    for k in 3, 4:
        assert_array_equal(
            AgglomerativeClustering(k, memory=str(tmp_path)).fit_predict(X), AgglomerativeClustering(k).fit_predict(X)
        )
    assert len(list(tmp_path.rglob("output.pkl"))) == 1


def test_average_linkage_takes_one_condensed_matrix():
    X = blobs(3000, 2)
    assert peak_bytes(lambda: AgglomerativeClustering(linkage="average").fit(X)) < 1.1 * 4 * 3000**2


@each_linkage
def test_values_whose_squares_overflow_are_refused(linkage):
    with pytest.raises(ValueError, match="too large"):
        AgglomerativeClustering(linkage=linkage).fit(blobs(20, 2) * 1e200)


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("linkage", LINKAGES[1:])
def test_distances_that_are_not_numbers_are_refused(linkage):
    X = np.r_[np.zeros((2, 4)), blobs(20, 4) > 0]
    for metric in ["cosine"] if linkage == "single" else ["cosine", "dice"]:  # single linkage joins equal rows first
        with pytest.raises(ValueError, match=r"zeros|NaN"):
            AgglomerativeClustering(linkage=linkage, metric=metric).fit(X)


def test_what_cannot_work_is_refused():
    X = blobs(10, 2)
    with pytest.raises(MemoryError, match=r"4,000\.0 GB.*Ward"):
        AgglomerativeClustering(linkage="complete").fit(np.arange(1e6)[:, None])
    for options, cause in [
        ({"n_clusters": 11}, "n_clusters=11"),
        ({"distance_threshold": 1}, "set the other to None"),
        ({"metric": "l1"}, "Ward"),
        ({"connectivity": sp.eye(9)}, "connectivity has shape"),
        ({"linkage": "single", "metric": "precomputed"}, "square"),
    ]:
        with pytest.raises(ValueError, match=cause):
            AgglomerativeClustering(**options).fit(X)
