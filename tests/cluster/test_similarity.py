import numpy as np
import pytest
from helpers import blobs, squared_distances
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.cluster import KMeans

from covey.cluster import ClusterSimilarity

X = np.round(blobs(500, 3) * 1024) / 1024


def test_affinities_by_definition():
    weights = np.random.default_rng(0).random(len(X))
    means = KMeans(6, random_state=0).fit(X, sample_weight=weights)
    squares = squared_distances(X, means.cluster_centers_)
    for gamma, value in (0.3, 0.3), ("scale", weights.sum() / means.inertia_ / 2):
        model = ClusterSimilarity(6, gamma=gamma, random_state=0).fit(X, sample_weight=weights)
        assert_allclose(model.transform(X), np.exp(-value * squares))
        assert_allclose(model.set_params(normalize=True).transform(X), softmax(-value * squares, axis=1))


@pytest.mark.parametrize("moved", [X * 2.0**-60, X + 1.7e9])
def test_the_default_holds_in_any_units(moved):
    model = ClusterSimilarity(random_state=0)
    assert_allclose(model.fit_transform(moved), model.fit_transform(X), atol=1e-6)


def test_a_far_row_is_wholly_in_its_nearest_cluster():
    model = ClusterSimilarity(2, normalize=True, random_state=0).fit([[0], [10]])
    assert_array_equal(model.transform([[1e6]]), [model.cluster_centers_[:, 0] == 10])
