"""BIRCH, by its invariants and against scikit-learn."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.cluster
from helpers import assert_equal_to_rounding, assert_identical, assert_nearest, awkward_data, blobs
from hypothesis import given
from hypothesis import strategies as st
from listed import fitted_attributes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from covey.cluster import DBSCAN, Birch, KMeans


def answers(model, X):
    """In an order of their own: which half of a split comes first is decided by rounding in scikit-learn."""
    order = model.subcluster_centers_[:, 0].argsort()
    numbers = np.unique(model.subcluster_labels_[order], return_index=True)[1]
    labels = [numbers[part] for part in (model.subcluster_labels_[order], model.labels_, model.predict(X * 1.1))]
    return [model.subcluster_centers_[order], model.transform(X * 1.1)[:, order], *labels]


@pytest.mark.parametrize(("n", "d", "threshold"), [(3000, 2, 0.1), (1000, 5, 1.0), (300, 70, 6.0)])
@pytest.mark.parametrize("branching_factor", [3, 50])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_same_answer_as_scikit_learn(n, d, threshold, branching_factor, form):
    X, options = form(blobs(n, d)), {"threshold": threshold, "branching_factor": branching_factor}
    ours, theirs = (answers(cls(**options).fit(X), X) for cls in (Birch, sklearn.cluster.Birch))
    assert_equal_to_rounding(ours, theirs, rtol=1e-10)


def leaves_below(node, most, threshold):
    """Check a subtree, and return its leaves' subclusters."""
    assert 0 < len(node.subclusters_) <= most
    if node.is_leaf:
        assert all(each.radius <= threshold * (1 + 1e-9) for each in node.subclusters_)
        return node.subclusters_
    found = []
    for entry in node.subclusters_:
        below = leaves_below(entry.child_, most, threshold)
        assert entry.n_samples_ == sum(each.n_samples_ for each in below)
        found += below
    return found


@given(X=awkward_data, most=st.integers(3, 12), share=st.floats(0.01, 0.5))
def test_the_tree_sums_up_the_rows(X, most, share):
    X = X.astype(float)
    spread = np.sqrt((X - X[0]).var(axis=0).sum()) or 1
    model = Birch(threshold=share * spread, branching_factor=most, n_clusters=None).fit(X)
    leaves = leaves_below(model.root_, most, model.threshold)
    counts, centres, radii = (
        np.array([getattr(e, name) for e in leaves]) for name in ("n_samples_", "centroid_", "radius")
    )
    mean = (X - X[0]).mean(axis=0)
    assert counts.sum() == len(X)
    assert_allclose(np.average(centres - X[0], axis=0, weights=counts), mean, rtol=0, atol=1e-5 * spread)
    total = counts @ (radii**2 + ((centres - X[0] - mean) ** 2).sum(axis=1))
    assert total == pytest.approx(((X - X[0] - mean) ** 2).sum(), rel=1e-5, abs=0)
    assert_array_equal(np.unique(centres, axis=0), np.unique(model.subcluster_centers_, axis=0))
    assert_nearest(X, model.subcluster_centers_, model.labels_)


def test_rows_far_from_zero_make_the_same_subclusters():
    X = np.round(blobs(2000, 2) * 1024) / 1024
    near, far = Birch().fit(X), Birch().fit(X + 1.7e9)
    assert_allclose(far.subcluster_centers_ - 1.7e9, near.subcluster_centers_, atol=1e-5)
    assert_array_equal(far.labels_, near.labels_)


def test_batches_build_the_tree_that_one_fit_does():
    X, model = blobs(900, 3), Birch(branching_factor=6, n_clusters=None)
    for part in np.split(X, [1, 2, 5, 9, 400]):
        model = pickle.loads(pickle.dumps(model.partial_fit(part)))
    whole = Birch(branching_factor=6, n_clusters=4).fit(X)
    model.set_params(n_clusters=4).partial_fit()
    assert_identical([model.subcluster_centers_, model.predict(X)], [whole.subcluster_centers_, whole.labels_])


def test_a_large_tree_pickles():
    X = blobs(60_000, 2)
    model = Birch(threshold=0.005, branching_factor=5, n_clusters=None).fit(X)
    assert len(model.subcluster_centers_) > 40_000
    assert_identical(fitted_attributes(pickle.loads(pickle.dumps(model))).values(), fitted_attributes(model).values())


@pytest.mark.parametrize("clusterer", [KMeans(4, random_state=0), DBSCAN(1.2), sklearn.cluster.MeanShift(bandwidth=3)])
def test_any_final_clusterer(clusterer):
    model = Birch(n_clusters=clusterer).fit(blobs(500, 2))
    assert not hasattr(clusterer, "labels_")
    assert_array_equal(model.subcluster_labels_, sklearn.clone(clusterer).fit_predict(model.subcluster_centers_))


def test_few_subclusters_and_no_labels():
    with pytest.warns(ConvergenceWarning, match="1 subclusters"):
        model = Birch(threshold=99).fit(blobs(50, 2))
    assert not hasattr(model.set_params(n_clusters=1, compute_labels=False).fit(blobs(50, 2)), "labels_")


def test_a_radius_of_just_the_threshold_is_within_it():
    assert len(Birch(n_clusters=None).fit([[7], [7], [7], [8], [8], [8]]).subcluster_centers_) == 1
