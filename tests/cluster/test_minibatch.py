import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.cluster
from helpers import assert_equal_to_rounding, assert_identical, assert_nearest, blobs, documents, squared_distances
from listed import outputs
from numpy.testing import assert_allclose, assert_array_equal

from covey.cluster import MiniBatchKMeans

DATA = {"narrow": blobs(5000, 3), "wide": blobs(2000, 70), "sparse": documents(2500, 300)}
each_data = pytest.mark.parametrize("X", DATA.values(), ids=DATA)


def both(**params):
    return [cls(12, random_state=0, **params) for cls in (MiniBatchKMeans, sklearn.cluster.MiniBatchKMeans)]


def assert_same(ours, theirs):
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, rtol=1e-9, atol=1e-12)
    for name in "n_steps_", "n_iter_", "labels_":
        assert_array_equal(getattr(ours, name, -1), getattr(theirs, name, -1))
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-11)


@each_data
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"init": "random", "batch_size": 100},
        {"tol": 1e-3, "max_no_improvement": None, "max_iter": 5},
        {"reassignment_ratio": 0.5, "batch_size": 200, "init_size": 500, "n_init": 2},
        {"compute_labels": False, "max_no_improvement": 0},
    ],
    ids=str,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_fit_is_scikit_learns(X, params, weighted):
    weights = np.random.default_rng(0).random(X.shape[0]) if weighted else None
    assert_same(*(model.fit(X, sample_weight=weights) for model in both(**params)))


@each_data
@pytest.mark.parametrize("fit_first", [False, True])
def test_partial_fit_is_scikit_learns(X, fit_first):
    models, weights = both(reassignment_ratio=0.3), np.random.default_rng(0).random(250)
    for model in models:
        if fit_first:
            model.fit(X)
        for start in range(0, 2000, 250):
            model.partial_fit(X[start : start + 250], sample_weight=weights)
    assert_same(*models)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_each_centre_is_the_mean_of_all_rows_sent_to_it(form):
    X = blobs(900, 4)
    model, centres, sent = MiniBatchKMeans(5, init=X[:5], reassignment_ratio=0), X[:5], []
    for batch in np.split(X, 9):
        sent.extend(squared_distances(batch, centres).argmin(axis=1))
        centres = model.partial_fit(form(batch)).cluster_centers_
        assert_nearest(batch, centres, model.labels_)
    assert_allclose(centres, [X[np.equal(sent, j)].mean(axis=0) for j in range(5)], atol=1e-13)


def test_small_steps_are_not_lost_in_float32():
    model = MiniBatchKMeans(1).partial_fit(np.float32([[1000.0]]), sample_weight=[1e5])
    for _ in range(300):
        model.partial_fit(np.float32([[1001.0]]))
    assert model.cluster_centers_.dtype == np.float32
    assert model.cluster_centers_[0, 0] == np.float32(1000 + 300 / 100_300)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_partial_fit_goes_on_from_centres_that_were_edited(dtype):
    model = MiniBatchKMeans(1).partial_fit(np.array([[0.1, 2.0]], dtype))
    model.cluster_centers_[0, 1] = 6
    assert model.partial_fit(np.array([[0.1, 2.0]], dtype)).cluster_centers_[0, 1] == 4


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 0), (np.float32, 2e-7)])
def test_a_failed_step_leaves_the_model(dtype, rtol):
    X = blobs(40, 2).astype(dtype)
    model, twin = (MiniBatchKMeans(3, random_state=0).partial_fit(X) for _ in range(2))
    with pytest.raises(ValueError, match="reassign every centre"):
        model.set_params(reassignment_ratio=2).partial_fit(X + 1)
    assert_identical(outputs(model, X), outputs(twin, X))
    model.set_params(reassignment_ratio=0.01)
    assert_equal_to_rounding(outputs(model.partial_fit(X), X), outputs(twin.partial_fit(X), X), rtol)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_a_few_weighted_rows_among_many_of_none(init):
    X, weights = blobs(50_000, 2), np.zeros(50_000)
    weights[:40] = 1
    for seed in range(8):
        model = MiniBatchKMeans(2, init=init, init_size=600, random_state=seed).fit(X, sample_weight=weights)
        assert model.inertia_ < X[:40].var(axis=0).sum() * 40
