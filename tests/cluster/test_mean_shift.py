"""Mean shift, against the definition and against scikit-learn."""

import numpy as np
import pytest
import sklearn.cluster
from helpers import SEEDS, assert_equal_to_rounding, awkward_data, blobs, distances_in_order
from hypothesis import given
from hypothesis import strategies as st
from listed import fitted_attributes
from numpy.testing import assert_allclose, assert_array_equal

from covey.cluster import MeanShift, estimate_bandwidth, get_bin_seeds


@pytest.mark.parametrize(
    ("d", "options"),
    [
        (1, {"bandwidth": 0.3}),
        (2, {}),
        (2, {"bandwidth": 0.8, "bin_seeding": True, "min_bin_freq": 2, "cluster_all": False}),
        (3, {"bandwidth": 2, "max_iter": 0}),
        (3, {"bandwidth": 2, "seeds": [[0, 0, 0], [1, 2, 0], [99, 0, 0]], "max_iter": 3}),
        (40, {"bandwidth": 8.5, "cluster_all": False}),
    ],
)
def test_same_answer_as_scikit_learn(d, options):
    X = blobs(200, d)
    ours, theirs = (cls(**options).fit(X) for cls in (MeanShift, sklearn.cluster.MeanShift))
    assert_equal_to_rounding(fitted_attributes(ours).values(), fitted_attributes(theirs).values(), rtol=1e-12)
    assert_array_equal(ours.predict(X + 0.3), theirs.predict(X + 0.3), strict=True)


@given(X=awkward_data, share=st.floats(0, 1), seed=SEEDS)
def test_a_step_goes_to_the_mean_of_the_rows_within_the_bandwidth(X, share, seed):
    seeds = X[[seed % len(X)]]
    distances = distances_in_order(seeds, X)[0]
    bandwidth = 1.0000001 * np.quantile(distances, share) or 1e-300
    model = MeanShift(bandwidth=bandwidth, seeds=seeds, max_iter=0).fit(X.astype(float))
    inside = X[distances <= bandwidth].astype(float)
    assert_allclose(model.cluster_centers_[0], inside.mean(axis=0), rtol=0, atol=1e-13 * np.abs(inside).max())


@given(X=awkward_data, quantile=st.sampled_from([0, 0.005, 0.015, 0.3, 1]))
def test_the_bandwidth_is_the_mean_distance_of_a_neighbour(X, quantile):
    expected = np.sort(distances_in_order(X, X))[:, max(1, int(len(X) * quantile)) - 1].mean()
    assert estimate_bandwidth(X, quantile=quantile) == pytest.approx(expected, rel=1e-11, abs=0)


def test_the_bandwidth_of_wide_rows():
    X = blobs(333, 130)
    assert estimate_bandwidth(X) == pytest.approx(np.sort(distances_in_order(X, X))[:, 98].mean(), rel=1e-12)


def test_a_sample_and_the_grid_are_scikit_learns():
    X = blobs(500, 3)
    assert estimate_bandwidth(X, n_samples=90) == pytest.approx(sklearn.cluster.estimate_bandwidth(X, n_samples=90))
    assert_array_equal(get_bin_seeds(X, 1.3, 2), sklearn.cluster.get_bin_seeds(X, 1.3, 2), strict=True)
    with pytest.warns(UserWarning, match="cell of its own"):
        assert get_bin_seeds(X, 1e-5) is X


def test_many_peaks_are_kept_apart_densest_first():
    X = np.random.default_rng(0).random((6000, 2))
    centres = MeanShift(bandwidth=0.01).fit(X).cluster_centers_
    assert len(centres) > 1500
    assert np.sort(distances_in_order(centres, centres))[:, 1].min() > 0.01
    assert distances_in_order(X, centres).min(axis=1).max() < 0.04


@pytest.mark.parametrize("bin_seeding", [False, True])
def test_rows_far_from_zero(bin_seeding):
    X = np.round(blobs(400, 2) * 1024) / 1024
    near, far = (MeanShift(bandwidth=2, bin_seeding=bin_seeding).fit(rows) for rows in (X, X + 1.7e9))
    assert_allclose(far.cluster_centers_ - 1.7e9, near.cluster_centers_, atol=1e-5)
    assert_array_equal(far.predict(X + 1.7e9), near.labels_)


def test_equal_rows_and_seeds_that_find_nothing():
    assert_array_equal(MeanShift().fit(np.full((20, 2), 3.0)).cluster_centers_, [[3, 3]])
    with pytest.raises(ValueError, match="No row is within"):
        MeanShift(bandwidth=1, seeds=[[99, 99]]).fit(blobs(20, 2))
    with pytest.raises(ValueError, match="No row is within"):
        MeanShift(bandwidth=1, bin_seeding=True, min_bin_freq=99).fit(blobs(20, 2))
