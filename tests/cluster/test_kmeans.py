import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.cluster
from helpers import assert_nearest, blobs, documents, lloyd_by_definition, peak_bytes, squared_distances
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from covey.cluster import KMeans, k_means

# Rows, columns and clusters that between them reach each way of pruning and each width of loop.
SHAPES = [
    (60, 1, 3),
    (9000, 2, 150),
    (6000, 3, 16),
    (5000, 10, 70),
    (1500, 67, 9),
    (2000, 70, 66),
    (1200, 300, 7),
]


def assert_same_as_scikit_learn(X, weights=None, **params):
    ours, theirs = (cls(**params).fit(X, sample_weight=weights) for cls in (KMeans, sklearn.cluster.KMeans))
    assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    assert ours.n_iter_ == theirs.n_iter_
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, rtol=1e-9, atol=1e-11)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-11)
    assert_allclose(ours.transform(X) ** 2, theirs.transform(X) ** 2, atol=1e-10)  # it rounds the squares
    assert ours.score(X, None, weights) == pytest.approx(theirs.score(X, None, weights), rel=1e-11)


@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("weighted", [False, True])
def test_steps_follow_the_definition(n, d, k, form, weighted):
    X = blobs(n, d, spread=1)
    weights = np.random.default_rng(0).random(n) if weighted else None
    model = KMeans(k, init=X[:k], max_iter=12, tol=0).fit(form(X), sample_weight=weights)
    assert_allclose(model.cluster_centers_, lloyd_by_definition(X, X[:k], 12, weights), atol=1e-12)
    squares = squared_distances(X, model.cluster_centers_)
    assert_array_equal(model.labels_, squares.argmin(axis=1))
    assert_array_equal(model.predict(form(X)), model.labels_)
    assert_array_equal(model.predict(form(X[:3])), model.labels_[:3])
    assert_allclose(model.transform(form(X)), np.sqrt(squares), rtol=1e-11)
    assert model.inertia_ == pytest.approx(squares.min(axis=1) @ (weights if weighted else np.ones(n)), rel=1e-12)


@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
@pytest.mark.parametrize(
    "params", [{}, {"algorithm": "elkan", "n_init": 2}, {"init": "random", "n_init": 3, "tol": 1e-2}], ids=str
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")  # rows of no weight refill nothing
def test_same_as_scikit_learn(n, d, k, params):
    weights = np.random.default_rng(0).integers(0, 4, n) if "init" in params else None
    assert_same_as_scikit_learn(blobs(n, d), weights, n_clusters=k, random_state=1, **params)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    ("X", "k"),
    [(load_digits().data, 10), (load_iris().data, 8), (documents(800, 6000), 6)],
    ids=["digits", "iris", "documents"],
)
def test_same_as_scikit_learn_where_rows_tie(X, k, seed):
    assert_same_as_scikit_learn(X, n_clusters=k, random_state=seed)


@pytest.mark.parametrize("seed", range(40))
def test_empty_clusters_are_refilled_as_in_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(2, size=(120, 2))
    assert_same_as_scikit_learn(X, n_clusters=20, init=12 * rng.normal(size=(20, 2)))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_callable_start_sees_what_it_does_in_scikit_learn(form):
    def around_zero(X, n_clusters, random_state):
        return random_state.normal(size=(n_clusters, X.shape[1]))

    assert_same_as_scikit_learn(form(blobs(300, 3) + 2), n_clusters=4, init=around_zero, random_state=0)


def test_a_shared_stream_is_left_where_scikit_learn_leaves_it():
    streams = np.random.RandomState(0), np.random.RandomState(0)
    for cls, stream in zip((KMeans, sklearn.cluster.KMeans), streams, strict=True):
        cls(6, n_init=2, random_state=stream).fit(blobs(200, 2))
    assert streams[0].random_sample() == streams[1].random_sample()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(
    st.sampled_from([*SHAPES, (5, 2, 5), (13, 5, 1), (65, 17, 33)]),
    st.sampled_from(["grid", "far groups", "offset", "outlier", "mixed units"]),
    st.sampled_from([1e-30, 1, 1e20]),
    st.sampled_from([np.float32, np.float64]),
    st.booleans(),
    st.integers(0, 1000),
)
def test_labels_are_nearest_on_awkward_data(shape, kind, unit, dtype, sparse, seed):
    (n, d, k), rng = shape, np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    if kind == "grid":
        X = np.round(X)
    elif kind == "far groups":
        X += 1e5 * rng.normal(size=(3, d))[rng.integers(3, size=n)]
    elif kind == "offset":
        X += 1e5
    elif kind == "outlier":
        X[rng.integers(n)] *= 1e12
    else:
        X *= 10.0 ** rng.integers(-6, 6, d)
    X = (X * unit).astype(dtype)
    data = sp.csr_array(X) if sparse else X
    model = KMeans(k, max_iter=6, tol=0, random_state=seed).fit(data)
    assert model.cluster_centers_.dtype == dtype
    assert_nearest(X, model.cluster_centers_, model.labels_)
    assert_array_equal(model.predict(data), model.labels_)
    tolerance = 1e-5 if dtype == np.float32 else 1e-11
    assert_allclose(model.transform(data), np.sqrt(squared_distances(X, model.cluster_centers_)), rtol=tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("d", "k"), [(28, 2), (61, 4), (112, 5), (127, 8), (129, 12), (500, 11), (1536, 3)])
def test_long_rows_near_the_borders_of_few_centres_by_definition(d, k, dtype):
    rng = np.random.default_rng(d)
    model = KMeans(k, random_state=0).fit((rng.normal(size=(k, d)) + 3).astype(dtype))
    centres = model.cluster_centers_.astype(np.float64)
    ends = centres[rng.integers(k, size=(2, 1003))]
    shares = 0.5 + rng.choice([-1, 1], (1003, 1)) * 10 ** rng.uniform(-9, -1, (1003, 1))
    aside = rng.normal(size=(1003, d)) * 10 ** rng.uniform(-1, 2, (1003, 1))
    aside -= aside @ np.linalg.pinv(centres) @ centres  # so that it favours no centre
    X = (shares * ends[0] + (1 - shares) * ends[1] + aside).astype(dtype)
    assert_nearest(X, centres, model.predict(X))


@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
def test_a_start_of_another_scale_than_the_data(n, d, k):
    X = blobs(n, d)
    for factor in 1e-40, 1e40:
        model = KMeans(k, init=X[:k] * factor, max_iter=k + 2, tol=0).fit(X)
        assert_nearest(X, model.cluster_centers_, model.labels_)


@pytest.mark.parametrize(("n", "d", "k"), [(1, 5, 3), (9000, 2, 1), (3000, 4, 40), (3000, 21, 5), (500, 131, 9)])
@pytest.mark.parametrize(("flaw", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "too large")])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_flaw_in_any_place_of_new_rows_is_named(n, d, k, flaw, cause, order):
    model = KMeans(k, random_state=0).fit(blobs(100, d, 3))
    for dtype in [np.float64] if np.isfinite(flaw) else [np.float64, np.float32]:
        for place in (0, 0), (-1, -1), (n // 2, d // 2), (slice(None), 0):
            X = np.array(blobs(n, d, 3), dtype, order=order)
            X[place] = flaw
            for method in model.predict, model.score, model.transform:
                with pytest.raises(ValueError, match=cause):
                    method(X)


@pytest.mark.parametrize("k", [64, 65, 203])
def test_sparse_rows_of_any_length_against_many_centres(k):
    rng = np.random.default_rng(k)
    X = rng.normal(size=(300, 40)) * (rng.random((300, 40)) < np.linspace(0, 1, 300)[:, None])
    model = KMeans(k, max_iter=2, random_state=0).fit(X)
    assert_allclose(model.transform(sp.csr_array(X)) ** 2, squared_distances(X, model.cluster_centers_), atol=1e-12)


def test_rows_far_outside_the_training_data():
    model = KMeans(9, random_state=0).fit(blobs(300, 6))
    far = blobs(40, 6) * np.logspace(0, 100, 40)[:, None]
    assert_nearest(far, model.cluster_centers_, model.predict(far))


@given(st.integers(1, 6), st.integers(0, 1000))
def test_whole_weights_equal_repeated_rows(k, seed):
    X, counts = blobs(80, 3, seed=seed), np.random.default_rng(seed).integers(1, 4, 80)
    weighted = KMeans(k, init=X[:k], tol=0).fit(X, sample_weight=counts)
    repeated = KMeans(k, init=X[:k], tol=0).fit(X.repeat(counts, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=1e-14)


def test_fewer_distinct_rows_than_clusters():
    X = np.array([[0.1, 0.7], [0.3, 0.2], [5.9, 1.1]]).repeat(7, axis=0)
    with pytest.warns(ConvergenceWarning, match="Only 3 of the 5") as caught:
        model = KMeans(5, random_state=0).fit(X)
    assert caught[0].filename == __file__
    assert model.inertia_ == 0
    assert_array_equal(model.cluster_centers_[model.labels_], X)


@pytest.mark.parametrize("algorithm", ["lloyd", "elkan"])
@pytest.mark.parametrize("d", [2, 64])
def test_no_array_of_rows_by_clusters(algorithm, d):
    X, k = blobs(20_000, d), 1000
    with threadpool_limits(2, user_api="openmp"):
        peak = peak_bytes(lambda: KMeans(k, max_iter=3, algorithm=algorithm, random_state=0).fit(X))
    assert peak < len(X) * k / 2  # bytes


def test_the_function_form():
    X = blobs(100, 2)
    model = KMeans(3, random_state=0, metric="cosine").fit(X)
    centres, labels, inertia, n_iter = k_means(X, 3, random_state=0, metric="cosine", return_n_iter=True)
    assert_array_equal(centres, model.cluster_centers_)
    assert_array_equal(labels, model.labels_)
    assert (inertia, n_iter) == (model.inertia_, model.n_iter_)


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"n_clusters": 11}, "too few rows"),
        ({"n_clusters": 2, "init": np.ones((3, 2))}, "init has shape"),
        ({"n_clusters": 1, "init": [[np.nan, 0]]}, "init contains NaN"),
        ({"n_clusters": 2, "init": lambda X, k, random_state: X[:1]}, "init has shape"),
    ],
)
def test_parameters_that_do_not_suit_the_data(params, cause):
    with pytest.raises(ValueError, match=cause):
        KMeans(**params).fit(blobs(10, 2))


def test_of_repeated_centres_the_first_wins():
    X = blobs(900, 3)
    model = KMeans(6, random_state=0).fit(X)
    model.cluster_centers_ = X[[4, 4, 9, 4, 2, 9]]
    squares = squared_distances(X, model.cluster_centers_)
    assert_array_equal(model.predict(X), squares.argmin(axis=1).astype(np.int32), strict=True)
    assert model.score(X) == pytest.approx(-squares.min(axis=1).sum(), rel=1e-12)
