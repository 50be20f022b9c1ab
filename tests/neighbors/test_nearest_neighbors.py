import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
import sklearn.neighbors
from helpers import (
    AWKWARD,
    SEEDS,
    assert_identical,
    awkward_data,
    awkward_rows,
    blobs,
    distances_in_order,
    documents,
    if_thorough,
    nearest_by_definition,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric, pairwise_distances

from covey._spatial.flags import BOOLEAN_METRICS
from covey.neighbors import NearestNeighbors, kneighbors_graph, radius_neighbors_graph

plain_metrics = st.sampled_from(["euclidean", "manhattan", "chebyshev"])


def assert_within(found, distances, radius, skip_own=False, by_distance=False):
    for i, (values, ids) in enumerate(zip(*found, strict=True)):
        expected = np.flatnonzero(distances[i] <= np.broadcast_to(radius, len(distances))[i])
        expected = expected[expected != i] if skip_own else expected
        expected = expected[np.argsort(distances[i, expected], kind="stable")] if by_distance else expected
        assert ids.tolist() == expected.tolist()
        assert values.tolist() == distances[i, expected].tolist()


def assert_nearest_to_rounding(found, distances, atol=1e-13):
    values, ids = found
    assert_allclose(values, np.sort(distances, axis=1)[:, : ids.shape[1]], rtol=1e-11, atol=atol)
    assert_allclose(values, np.take_along_axis(distances, ids, axis=1), rtol=1e-11, atol=atol)
    assert (np.diff(np.sort(ids, axis=1)) > 0).all()


@given(awkward_data, plain_metrics, st.floats(0, 1))
def test_nearest_rows_are_exact_and_ties_go_by_row(X, metric, share):
    points, queries = X[5:], X[::2].copy()
    model, k = NearestNeighbors(metric=metric).fit(points), 1 + int(share**3 * (len(points) - 2))
    among, across = distances_in_order(points, points, metric), distances_in_order(queries, points, metric)
    assert_identical(model.kneighbors(None, k), nearest_by_definition(among, k, skip_own=True))
    assert_identical(model.kneighbors(points, k), nearest_by_definition(among, k))
    assert_identical(model.kneighbors(queries, k), nearest_by_definition(across, k))


@given(awkward_data, plain_metrics, st.floats(0, 1), st.booleans())
def test_a_row_exactly_at_the_radius_is_a_neighbour(X, metric, share, by_distance):
    distances = distances_in_order(X, X, metric)
    radius = np.sort(distances, axis=None)[int(share**3 * (distances.size - 1))]
    radius = np.nextafter(radius, np.inf) if radius * radius * 2**12 % 1 and radius == round(radius, 6) else radius
    model = NearestNeighbors(metric=metric, radius=radius).fit(X)
    assert_within(model.radius_neighbors(sort_results=by_distance), distances, radius, True, by_distance)
    assert_within(model.radius_neighbors(X.copy(), sort_results=by_distance), distances, radius, False, by_distance)


def test_each_row_may_have_its_own_radius():
    X = awkward_rows("repeated", 300, 2, 0)
    radii, distances, model = np.linspace(0.01, 2, 300), distances_in_order(X, X), NearestNeighbors().fit(X)
    assert_within(model.radius_neighbors(X, radii), distances, radii)
    assert_within(model.radius_neighbors(None, radii), distances, radii, skip_own=True)


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize(
    ("d", "metric"), [(9, "euclidean"), (24, "euclidean"), (24, "manhattan"), if_thorough(9, "chebyshev")]
)
def test_searches_of_many_rows_are_exact(kind, d, metric):
    """Enough rows for pairs of blocks to be met once each, where the boxes prune little."""
    X = awkward_rows(kind, 1500, d, 1)
    distances, model = distances_in_order(X, X, metric), NearestNeighbors(metric=metric).fit(X)
    assert_identical(model.kneighbors(None, 11), nearest_by_definition(distances, 11, skip_own=True))
    for length in 4, 60:  # long lists are found one at a time
        radius = np.median(np.sort(distances)[:, length]) * (1 + 1e-9)
        assert_within(model.radius_neighbors(None, radius), distances, radius, skip_own=True)


def one_hot(n, seed=0):
    """Few distinct distances, each shared by hundreds of rows."""
    return np.eye(6)[np.minimum(np.random.default_rng(seed).zipf(1.6, (n, 9)), 6) - 1].reshape(n, -1)


TIED = {
    "one-hot": lambda X: X,
    "narrow": lambda X: X[:, :30].astype(np.float32),
    "halves": lambda X: X / 2,
    "far": lambda X: X + 500,
    "coarse": lambda X: X * 90 + X[::-1],  # its estimates are not good to a unit
    "two groups": lambda X: X + 400 * (np.arange(len(X)) % 2)[:, None],
}


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("kind", TIED)
def test_ties_among_whole_numbers_go_by_row(kind, metric):
    X, others = TIED[kind](one_hot(1100)), TIED[kind](one_hot(300, seed=1))
    model, among = NearestNeighbors(metric=metric).fit(X), distances_in_order(X, X, metric)
    for k in 1, 7, 90:
        assert_identical(model.kneighbors(None, k), nearest_by_definition(among, k, skip_own=True))
    for queries in others, others + np.eye(*others.shape) / 4:
        assert_identical(model.kneighbors(queries), nearest_by_definition(distances_in_order(queries, X, metric), 5))


def low_rank(n, d, rank, seed=0):
    rng = np.random.default_rng(seed)
    return blobs(n, rank, seed=seed) @ rng.normal(size=(rank, d)) + 0.3 * rng.normal(size=(n, d))


WIDE = {
    "projected": lambda: low_rank(3000, 260, 12),
    "projected float32": lambda: low_rank(3000, 260, 12).astype(np.float32),
    "projected whole numbers": lambda: np.round(low_rank(3000, 260, 5) / 4).astype(np.float32),
    "projected far": lambda: low_rank(3000, 260, 12) + 1e9,
    "structureless": lambda: np.random.default_rng(0).random((1500, 70), np.float32),
    "far apart": lambda: awkward_rows("far apart", 1200, 50, 0),
    "huge float32": lambda: blobs(1200, 50).astype(np.float32) * np.float32(1e30),
    "tiny float32": lambda: blobs(1200, 50).astype(np.float32) * np.float32(1e-30),
}


@pytest.mark.parametrize("kind", WIDE)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_every_search_of_wide_rows_gives_the_same_bits(kind, metric):
    """One query is measured against all, a few go through tiles, and many through keys built for them."""
    X = WIDE[kind]()
    model = NearestNeighbors(n_neighbors=9, metric=metric).fit(X)
    answers = [model.kneighbors(X[:count].copy()) for count in (1, 40, 500, 1)] + [model.kneighbors(X)]
    assert metric == "cosine" or bool(model._index.search().projection) == ("projected" in kind)
    for values, ids in answers:
        assert_identical([values, ids], [part[: len(ids)] for part in answers[-1]])
    exact = X.astype(float) / (1 if metric == "euclidean" else np.linalg.norm(X.astype(float), axis=1, keepdims=True))
    distances = cdist(exact[:200], exact) if metric == "euclidean" else cdist(exact[:200], exact, "sqeuclidean") / 2
    values, ids = answers[-1]
    tolerance = 1e-6 if values.dtype == np.float32 or kind in ("projected far", "far apart") else 1e-12
    assert_allclose(values[:200], np.sort(distances)[:, :9], rtol=tolerance)
    assert_allclose(values[:200], np.take_along_axis(distances, ids[:200], axis=1), rtol=tolerance)


@given(awkward_data.filter(lambda X: 1e-20 < abs(X).max() < 1e12), st.sampled_from([0.3, 0.7, 1.5, 3, 7.5, 12]))
@pytest.mark.filterwarnings("ignore:.*triangle")
def test_minkowski_powers(X, p):
    distances = (np.abs(X[:60, None].astype(float) - X) ** p).sum(axis=2) ** (1 / p)
    assert_nearest_to_rounding([part[:60] for part in NearestNeighbors(p=p).fit(X).kneighbors(X, 7)], distances, atol=0)


@pytest.mark.parametrize("p", [0.01, 0.5, 1.5, 3, 20.5])
@pytest.mark.parametrize("d", [6, 9, 67])
@pytest.mark.filterwarnings("ignore:With p=")
def test_estimates_of_powers_lead_to_the_same_answer(p, d):
    rng = np.random.default_rng(d)
    near_ties = rng.permuted(np.tile(rng.random(d), (200, 1)), axis=1) * (1 + 1e-15 * rng.integers(9, size=(200, 1)))
    X = np.vstack([np.zeros(d), near_ties, rng.integers(3, size=(200, d)), 1e-310 * rng.random((40, d))])
    model = NearestNeighbors(p=p, algorithm="brute").fit(X)
    for queries in X[:1].copy(), X[-1:].copy(), X:  # the first two are too few for a tree
        distances, ids = model.kneighbors(queries, len(X))  # which leaves nothing out
        assert_allclose(distances, np.sort(cdist(queries, X, "minkowski", p=p)), rtol=1e-11, atol=1e-300)
        for k in 5, 100:
            assert_identical(model.kneighbors(queries, k), (distances[:, :k], ids[:, :k]))
        counts = np.diff(model.radius_neighbors_graph(queries, distances[0, 100]).indptr)
        assert_array_equal(counts, (distances <= distances[0, 100]).sum(axis=1))


def test_queries_far_outside_the_fitted_rows():
    X = blobs(500, 6)
    queries = X[:70] * np.logspace(0, 100, 70)[:, None]
    expected = nearest_by_definition(distances_in_order(queries, X), 5)
    assert_identical(NearestNeighbors().fit(X).kneighbors(queries), expected)


METRICS = {
    "braycurtis": {},
    "canberra": {},
    "correlation": {},
    "cosine": {},
    "hamming": {},
    "haversine": {},
    "mahalanobis": {"VI": np.eye(6) + 0.1},
    "minkowski": {"p": 3, "w": np.arange(6.0)},
    "seuclidean": {"V": np.arange(1.0, 7)},
    "sqeuclidean": {},
} | {name: {} for name in BOOLEAN_METRICS if name in sklearn.neighbors.VALID_METRICS["brute"]}


@pytest.mark.parametrize("metric", METRICS)
def test_each_named_metric(metric):
    X = blobs(700, 2 if metric == "haversine" else 6) / 8
    X = np.round(X) if metric == "hamming" else np.c_[X, -X] > 0 if metric in BOOLEAN_METRICS else X
    model = NearestNeighbors(n_neighbors=8, metric=metric, metric_params=METRICS[metric], p=None).fit(X)
    if metric == "braycurtis":  # for negative values, scikit-learn's neighbours differ from its pairwise distances
        distances = DistanceMetric.get_metric(metric).pairwise(X[:90], X)
    else:
        distances = pairwise_distances(X[:90], X, metric=metric, **METRICS[metric])
    assert_nearest_to_rounding(model.kneighbors(X[:90].copy()), distances)
    assert_nearest_to_rounding([part[:90] for part in model.kneighbors(X)], distances)
    radius = np.quantile(distances, 0.05) + 1e-9
    assert_array_equal(model.radius_neighbors_graph(X[:90], radius).toarray(), distances <= radius)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("d", [2, 9, 80])
def test_rows_of_zeros_are_at_cosine_distance_one_from_all(form, d):
    X = documents(200, d).toarray() if d == 80 else blobs(200, d)
    X[[3, 50, 51]] = 0
    distances = pairwise_distances(X[:60].copy(), X, metric="cosine")
    for points in X, X[60:]:
        model = NearestNeighbors(n_neighbors=100, metric="cosine").fit(form(points))
        assert_nearest_to_rounding(model.kneighbors(form(X[:60])), distances[:, -len(points) :])
        assert not model.radius_neighbors_graph(form(X[3:4]), 0.9).nnz
    model = NearestNeighbors(n_neighbors=100, metric="cosine").fit(form(X))
    assert_nearest_to_rounding([part[:60] for part in model.kneighbors(model._fit_X)], distances)
    assert model._index.search().n <= 198


def test_missing_values():
    X = blobs(300, 5) + 1e6
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.15, np.nan, X)
    for points, queries in (gappy, gappy[:40]), (X, gappy[:40]), (gappy, X[:40]):
        gaps = queries[:, None] - points
        with np.errstate(invalid="ignore"):
            distances = np.sqrt(5 * np.nansum(gaps**2, axis=2) / np.isfinite(gaps).sum(axis=2))
        model = NearestNeighbors(metric="nan_euclidean").fit(points)
        assert_nearest_to_rounding(model.kneighbors(queries), distances)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_sparse_rows_and_queries_of_either_kind(metric):
    X = documents(5000, 3000)[np.r_[0:5000, 0:50]]
    queries = X[:120]
    distances = pairwise_distances(queries, X, metric=metric)
    for points, rows in (X, queries), (X, queries.toarray()), (X[:300].toarray(), queries):
        found = NearestNeighbors(metric=metric).fit(points).kneighbors(rows)
        assert_nearest_to_rounding(found, distances[:, : points.shape[0]], atol=1e-7)
        assert found[0][:, 0].max() == 0


def test_a_function_sees_rows_in_their_own_type_and_in_order():
    X = np.random.default_rng(0).integers(0, 256, (70, 2))

    def bits_lost(a, b, cost):
        return cost * sum(int(x & ~y).bit_count() for x, y in zip(a, b, strict=True))

    distances = np.array([[bits_lost(a, b, 2.0) for b in X] for a in X])
    model = NearestNeighbors(metric=bits_lost, metric_params={"cost": 2.0}, algorithm="brute").fit(X)
    assert_identical(model.kneighbors(), nearest_by_definition(distances, 5, skip_own=True))
    assert_identical(model.kneighbors(X[:9]), nearest_by_definition(distances[:9], 5))


@pytest.mark.parametrize(("name", "params"), [("manhattan", {}), ("seuclidean", {"V": [1, 2, 3]})])
def test_scikit_learns_metric_and_tree_objects(name, params):
    X, metric = blobs(200, 3), DistanceMetric.get_metric(name, **params)
    model = NearestNeighbors(metric=metric).fit(sklearn.neighbors.KDTree(X))
    assert_nearest_to_rounding(NearestNeighbors(metric=metric).fit(model).kneighbors(X), metric.pairwise(X))


def test_an_error_in_a_function_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        NearestNeighbors(metric=lambda a, b: 1 / 0).fit(blobs(50, 2)).kneighbors()


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32])
def test_precomputed_distances(form):
    X = awkward_rows("grid", 150, 2, 0)
    distances = form(distances_in_order(X, X, "manhattan"))
    model = NearestNeighbors(metric="precomputed").fit(distances)
    assert_identical(model.kneighbors(), nearest_by_definition(distances, 5, skip_own=True))
    assert_identical(model.kneighbors(distances[:7], 80), nearest_by_definition(distances[:7], 80))
    assert_within(model.radius_neighbors(radius=2), distances, 2, skip_own=True)


@pytest.mark.parametrize("include_self", [True, False])
def test_a_precomputed_graph_stands_for_its_rows(include_self):
    X = awkward_rows("repeated", 200, 3, 0)
    graph = kneighbors_graph(X, 60, mode="distance", include_self=include_self)
    model, direct = NearestNeighbors(metric="precomputed").fit(graph.tocoo()), NearestNeighbors().fit(X)
    assert_identical(model.kneighbors(None, 30), direct.kneighbors(None, 30))
    with pytest.raises(ValueError, match="stores fewer than 61"):
        model.kneighbors(None, 61)


@given(SEEDS, st.sampled_from(["connectivity", "distance"]), st.sampled_from([True, False, "auto"]))
def test_graphs_are_scikit_learns(seed, mode, include_self):
    X, options = blobs(60, 3, seed=seed), {"mode": mode, "include_self": include_self}
    for function, size in (kneighbors_graph, 4), (radius_neighbors_graph, 1.5):
        ours, theirs = function(X, size, **options), getattr(sklearn.neighbors, function.__name__)(X, size, **options)
        assert (type(ours), ours.dtype, ours.nnz) == (type(theirs), theirs.dtype, theirs.nnz)
        assert_array_equal(ours.toarray(), theirs.toarray())


def test_graphs_follow_the_sparse_interface_setting():
    with sklearn.config_context(sparse_interface="sparray"):
        assert isinstance(kneighbors_graph(blobs(9, 2), 2), sp.csr_array)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "nan_euclidean", "canberra", "correlation"])
@pytest.mark.parametrize("d", [3, 20])
def test_float32_answers_have_scikit_learns_types(metric, d):
    X = blobs(50, d).astype(np.float32)
    ours, theirs = (kind(metric=metric).fit(X) for kind in (NearestNeighbors, sklearn.neighbors.NearestNeighbors))
    assert [part.dtype for part in ours.kneighbors(X)] == [part.dtype for part in theirs.kneighbors(X)]
    assert [p[0].dtype for p in ours.radius_neighbors(X)] == [p[0].dtype for p in theirs.radius_neighbors(X)]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_million_copies_are_one_point(form):
    X = np.zeros((1_000_000, 6))
    X[::1000, 0] = np.arange(1000)
    model = NearestNeighbors(n_neighbors=2).fit(form(X))
    assert model._index.search().n == 1000
    assert_array_equal(model.kneighbors()[1][[0, 1, 999_999, 1000]], [[1, 2], [0, 2], [0, 1], [0, 1]])


def test_results_that_cannot_fit_are_refused():
    model = NearestNeighbors().fit(np.random.default_rng(0).random((1_000_000, 1)))
    with pytest.raises(MemoryError, match=r"GB.*smaller radius"):
        model.radius_neighbors(radius=0.5)
    with pytest.raises(MemoryError, match=r"GB.*fewer rows"):
        model.kneighbors(n_neighbors=900_000)
    with pytest.raises(MemoryError, match=r"GB.*smaller radius"):
        NearestNeighbors().fit(np.zeros((1_000_000, 1))).radius_neighbors()


@pytest.mark.parametrize(
    ("options", "X", "cause"),
    [
        ({"metric": "haversine"}, blobs(9, 3), "latitude"),
        ({"metric": "precomputed"}, np.ones((4, 5)), "square"),
        ({"metric": "precomputed"}, -np.ones((4, 4)), "Negative"),
        ({"metric": "canberra"}, sp.csr_array(blobs(9, 3)), "dense rows"),
        ({"metric": "seuclidean", "metric_params": {"V": [1, 2]}}, blobs(9, 3), "shape"),
        ({"metric_params": {"w": [1, -1, 1]}}, blobs(9, 3), "negative"),
        ({"metric": "pyfunc"}, blobs(9, 3), "func"),
        ({}, blobs(9, 3) * 1e200, "too large"),
        ({}, blobs(9, 3) * 1e-200, "too small"),
        ({"p": 50}, blobs(9, 3) * 1e10, "too extreme"),
    ],
)
def test_bad_fits(options, X, cause):
    with pytest.raises(ValueError, match=cause):
        NearestNeighbors(**options).fit(X)


def test_bad_queries():
    model = NearestNeighbors().fit(blobs(9, 3))
    for call, cause in [
        (lambda: model.kneighbors(n_neighbors=9), "from 1 to 8"),
        (lambda: model.kneighbors(n_neighbors=0), "from 1 to 8"),
        (lambda: model.radius_neighbors(radius=-1), "radius"),
        (lambda: model.radius_neighbors(radius=np.nan), "radius"),
        (lambda: model.radius_neighbors(radius=[1, 2]), "radius"),
        (lambda: model.kneighbors_graph(mode="weights"), "mode"),
        (lambda: kneighbors_graph(model, 2, p=1), "p is 1"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    with pytest.raises(TypeError, match="integer"):
        model.kneighbors(n_neighbors=2.5)


def test_repeated_entries_of_a_precomputed_graph_are_summed():
    graph = sp.csr_array(([2.0, 3.0, 2.0, 1.0, 1.0], [1, 2, 1, 0, 0], [0, 3, 4, 5]), shape=(3, 3))
    distances, neighbours = NearestNeighbors(n_neighbors=1, metric="precomputed").fit(graph).kneighbors(graph)
    assert (distances[0, 0], neighbours[0, 0]) == (3, 2)
