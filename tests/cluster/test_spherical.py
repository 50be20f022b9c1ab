import numpy as np
import pytest
import scipy.sparse as sp
from helpers import blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from covey.cluster import KMeans

each_form = pytest.mark.parametrize("form", [np.asarray, sp.csr_array])


def unit(X):
    return X / np.linalg.norm(X, axis=1, keepdims=True)


@each_form
@pytest.mark.parametrize(("n", "d", "k"), [(5000, 3, 40), (500, 20, 6), (1200, 300, 9)])
def test_steps_follow_the_definition(form, n, d, k):
    X, weights = blobs(n, d, spread=0.3), np.random.default_rng(0).random(n)
    centres = unit(X[:k])
    for _ in range(8):
        labels = (X @ centres.T).argmax(axis=1)
        centres = unit(np.stack([weights[labels == j] @ unit(X[labels == j]) for j in range(k)]))
    model = KMeans(k, init=X[:k], max_iter=8, tol=0, metric="cosine").fit(form(X), sample_weight=weights)
    distances = cdist(X, centres, "cosine")
    assert_allclose(model.cluster_centers_, centres, atol=1e-13)
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert_array_equal(model.predict(form(X)), model.labels_)
    assert_allclose(model.transform(form(X)), distances, atol=1e-13)
    assert model.inertia_ == pytest.approx(weights @ distances.min(axis=1), rel=1e-11)
    assert model.score(form(X), sample_weight=weights) == pytest.approx(-model.inertia_, rel=1e-12)


@each_form
def test_only_directions_count(form):
    X = blobs(400, 5)
    lengths = 10.0 ** np.random.default_rng(0).integers(-290, 290, (400, 1))
    plain, stretched = (KMeans(6, random_state=0, metric="cosine").fit(form(x)) for x in (X, X * lengths))
    assert_array_equal(stretched.labels_, plain.labels_)
    assert_allclose(stretched.cluster_centers_, plain.cluster_centers_, atol=1e-14)


@each_form
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_rows_of_zeros_move_no_centre(form, init):
    X = blobs(200, 4)
    padded = form(np.vstack([X, np.zeros((50, 4))]))
    plain, model = (KMeans(5, init=init, tol=0, random_state=0, metric="cosine").fit(x) for x in (X, padded))
    assert_allclose(model.cluster_centers_, plain.cluster_centers_, atol=1e-14)
    assert_array_equal(model.labels_, [*plain.labels_, *[0] * 50])
    assert_array_equal(model.predict(padded), model.labels_)
    assert_array_equal(model.transform(padded)[200:], 1)
    assert -model.score(padded) == pytest.approx(model.inertia_) == plain.inertia_ + 50


def test_opposite_rows_leave_their_centre_where_it_was():
    model = KMeans(1, init=[[0.0, 2.0]], metric="cosine").fit([[1.0, 0.0], [-3.0, 0.0]])
    assert_array_equal(model.cluster_centers_, [[0, 1]])
    assert model.inertia_ == 2


def test_nothing_to_point_at():
    with pytest.raises(ValueError, match="not all zeros"):
        KMeans(2, metric="cosine").fit(np.zeros((5, 2)))
    with pytest.raises(ValueError, match="no direction"):
        KMeans(2, init=[[1, 0], [0, 0]], metric="cosine").fit(blobs(5, 2))
